/* Finding waits that can never end. A rank that has waited long sends a probe to the rank that it
 * needs, which answers if it will never act: it is in adjx_finalize, for example. Under ADJX_CHECK,
 * a rank that waits too passes the probe on, and one that comes home proves a deadlock. That is the
 * edge chasing of Chandy, Misra and Haas. */
#pragma once

#include "core/object/subject.h"
#include "core/protocol/packet.h"

/* A shorter wait takes no part. */
#define ADJX_PROBE_INTERVAL (300 * ADJX_MILLISECOND)

void adjx_deadlock_open(void);

/* For a caller that has waited long. Fails once it is sure that the wait will never end. */
adjx_status_t adjx_deadlock_look(adjx_wait_t *wait, const adjx_subject_t *subject);

/* For adjx_finalize, again and again: this rank will never send, receive or join anything more.
 * Fails if that leaves a peer inside MPI for good, so that the job cannot end. */
adjx_status_t adjx_deadlock_look_while_leaving(void);

adjx_status_t adjx_deadlock_on_packet(const adjx_header_t *header);
