/* Finding a job in which every rank waits, where probes cannot follow the waits: a receive from any
 * rank, a wait for any request of a list, or an MPI call that the program has made itself.
 *
 * A survey is a packet that travels round all ranks, and that a rank passes on only while it is
 * stalled. If surveys find every rank in the same wait for some time, one rank says on stderr who
 * waits where. That is no proof, because adjx cannot see MPI's own messages, so the waits go on. */
#pragma once

#include "core/comm/wait_reason.h"
#include "core/protocol/packet.h"

void adjx_survey_open(void);

/* For a stalled wait. `reason` is NULL in adjx_finalize. */
void adjx_survey_start(const adjx_wait_t *wait, const adjx_wait_reason_t *reason);
void adjx_survey_look(const adjx_wait_t *wait, const adjx_wait_reason_t *reason);

void adjx_survey_on_packet(const adjx_header_t *header);
