/* Messages that have arrived, and that no receive has matched. */
#pragma once

#include "core/comm/wait_reason.h"
#include "core/protocol/packet.h"

/* These note messages that are being dropped, because their communicator is gone. */
void adjx_unreceived_keep(const adjx_header_t *header);
void adjx_unreceived_keep_all(const adjx_comm_object_t *comm);

typedef enum {
    ADJX_FATE_MATCHED, /* or its sender does not wait for that */
    ADJX_FATE_UNMATCHED,
    ADJX_FATE_DROPPED
} adjx_fate_t;

adjx_fate_t adjx_unreceived_fate(uint16_t context, int source, uint64_t token);

/* For adjx_finalize: says how many there are, if any, and names one. MPI tolerates a message that
 * nobody receives, so without ADJX_CHECK only those with a derivative count. */
void adjx_unreceived_describe(adjx_text_t *text);
void adjx_unreceived_close(void);
