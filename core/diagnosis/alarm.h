/* Making one rank's fault every rank's. */
#pragma once

#include "core/base/clock.h"
#include "core/protocol/packet.h"

/* How long a rank that has a fault goes on, for its last packets and their answers. */
#define ADJX_ANSWER_PATIENCE ADJX_SECOND

void adjx_alarm_open(void);

/* Tells of this rank's fault, as far as packets still get through. */
void adjx_alarm_raise(void);
adjx_status_t adjx_alarm_on_packet(const adjx_header_t *header);
