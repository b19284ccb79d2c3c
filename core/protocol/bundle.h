/* Small packets that start together are packed straight into one for each peer, while the wire
 * gathers. Its receiver handles them all at once. */
#pragma once

#include "core/protocol/packet.h"
#include "core/protocol/threshold.h"

/* It is this word, and then packets that each follow their length, as in the wire's own bundles. */
#define ADJX_BUNDLE_HEAD ((uint32_t)ADJX_PACKET_BUNDLE * UINT32_C(0x01010101))

/* Starts a bundle whose first packet has so many bytes. False when memory runs out. */
bool adjx_bundle_open(uint32_t peer, size_t bytes, adjx_done_t done, void *owner);

ADJX_INLINE bool adjx_bundle_takes(uint32_t peer, size_t payload_bytes)
{
    return payload_bytes < adjx_threshold(peer, ADJX_THRESHOLD_BUNDLE);
}

/* Whether a packet with this owner fits the connected peer's open bundle. */
ADJX_INLINE bool adjx_bundle_has_room(uint32_t peer, size_t bytes, const void *owner)
{
    const adjx_stream_t *const stream = adjx_peer_stream(peer);
    return stream->unfilled != NULL && adjx_bundled_bytes(bytes) <= *stream->unfilled &&
           stream->last->owner == owner;
}

/* The same for a primal message, which opens a bundle if it must. */
ADJX_INLINE bool adjx_bundle_make_room(uint32_t peer, size_t bytes)
{
    return adjx_bundle_has_room(peer, bytes, NULL) || adjx_bundle_open(peer, bytes, NULL, NULL);
}

/* Where to write a packet that has room. */
ADJX_INLINE adjx_header_t *adjx_bundle_append(uint32_t peer, size_t bytes)
{
    const adjx_stream_t *const stream = adjx_peer_stream(peer);
    uint16_t *const unfilled = stream->unfilled;
    uint32_t *const length = (uint32_t *)(void *)(stream->end - *unfilled);
    *unfilled = (uint16_t)(*unfilled - adjx_bundled_bytes(bytes));
    length[adjx_bundled_bytes(bytes) / sizeof *length - 1] = 0;
    *length = (uint32_t)bytes;
    return (adjx_header_t *)(length + 1);
}
