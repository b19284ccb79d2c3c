/* The packets of adjx_tape_agree. */
#pragma once

#include "core/protocol/packet.h"

adjx_status_t adjx_agreement_on_packet(const adjx_header_t *header);
void adjx_agreements_close(void);
