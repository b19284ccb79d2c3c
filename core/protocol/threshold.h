/* The sizes at which a sender changes its protocol. Receivers follow whatever it chooses. */
#pragma once

#include "transports/ucx/peer.h"

/* threshold.c says what each means. */
typedef enum {
    ADJX_THRESHOLD_EAGER,
    ADJX_THRESHOLD_PACKET,
    ADJX_THRESHOLD_OFFER,
    ADJX_THRESHOLD_SLOT,
    ADJX_THRESHOLD_CREDIT,
    ADJX_THRESHOLD_END
} adjx_threshold_id_t;

#define ADJX_DEFAULT_CREDIT ((size_t)2 << 20)

extern adjx_threshold_t adjx_thresholds[ADJX_THRESHOLD_END];

/* The defaults, changed by the setting. */
adjx_status_t adjx_thresholds_load(void);

/* For a connected peer. */
ADJX_INLINE size_t adjx_threshold(uint32_t peer, adjx_threshold_id_t id)
{
    return adjx_peer_shares_memory(peer) ? adjx_thresholds[id].shared : adjx_thresholds[id].network;
}
