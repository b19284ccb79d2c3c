/* After a time-out in a collective: finding the ranks that have not reached it. */
#pragma once

#include "core/comm/wait_reason.h"
#include "core/protocol/packet.h"

void adjx_roll_call_open(void);

/* Adds the ranks that have not begun the collective to the text. */
void adjx_roll_call(const adjx_wait_reason_t *reason, adjx_text_t *text);

/* For a rank that waits in the collective: helps, if another rank's roll call has reached it. */
void adjx_roll_call_join(const adjx_wait_reason_t *reason);

adjx_status_t adjx_roll_call_on_packet(const adjx_header_t *header);
