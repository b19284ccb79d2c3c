/* A packet with data that its receiver takes whenever it comes: an adjoint, an access to a window,
 * or a plan's message. The packet holds a header and its sender's own head. The data follows in it
 * up to a threshold, and by rendezvous above that. */
#pragma once

#include "core/base/list.h"
#include "core/base/pool.h"
#include "core/protocol/credit.h"
#include "core/protocol/rendezvous.h"
#include "core/protocol/threshold.h"

/* Follows the head, in place of the data. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t bytes;
    uint64_t key;
} adjx_parcel_key_t;

/* ---- Sending ---- */

typedef struct {
    adjx_header_t *header; /* the head follows it */
    char *data;
    adjx_transfer_t *packet; /* NULL unless the parcel is open */
    adjx_rendezvous_t rendezvous;
} adjx_parcel_t;

/* By rendezvous at any size. With `in_place`, that is the data, and it must outlast the parcel. */
adjx_status_t adjx_parcel_open_large(adjx_parcel_t *parcel, uint32_t peer, size_t head_bytes,
                                     size_t bytes, const void *in_place);

ADJX_INLINE adjx_status_t adjx_parcel_open_small(adjx_parcel_t *parcel, size_t head_bytes,
                                                 size_t bytes)
{
    parcel->rendezvous.transfer = NULL;
    parcel->packet = adjx_packet_create(sizeof(adjx_header_t) + head_bytes + bytes);
    if (ADJX_UNLIKELY(parcel->packet == NULL))
        return ADJX_FAIL_MEMORY(bytes, "a packet");
    parcel->header = adjx_packet_data(parcel->packet);
    parcel->data = (char *)(parcel->header + 1) + head_bytes;
    return ADJX_OK;
}

/* For a connected peer. Fill in the header, the head and the data; then send it, or abandon it. */
ADJX_INLINE adjx_status_t adjx_parcel_open(adjx_parcel_t *parcel, uint32_t peer, size_t head_bytes,
                                           size_t bytes)
{
    return bytes <= adjx_threshold(peer, ADJX_THRESHOLD_PACKET)
               ? adjx_parcel_open_small(parcel, head_bytes, bytes)
               : adjx_parcel_open_large(parcel, peer, head_bytes, bytes, NULL);
}

ADJX_INLINE bool adjx_parcel_is_large(const adjx_parcel_t *parcel)
{
    return parcel->rendezvous.transfer != NULL;
}

/* `done` may be NULL. It runs once all of the parcel has left. */
ADJX_INLINE void adjx_parcel_send(adjx_parcel_t *parcel, uint32_t peer, adjx_done_t done,
                                  void *owner)
{
    adjx_transfer_t *const packet = parcel->packet;
    parcel->packet = NULL;
    if (adjx_parcel_is_large(parcel)) {
        parcel->header->flags |= ADJX_PACKET_RENDEZVOUS;
        adjx_packet_send(packet, peer);
        adjx_rendezvous_launch(&parcel->rendezvous, peer, 0, done, owner);
        return;
    }
    packet->done = done;
    packet->owner = owner;
    adjx_packet_send(packet, peer);
}

/* Does nothing unless it is open. */
void adjx_parcel_abandon(adjx_parcel_t *parcel);

/* ---- Receiving ---- */

/* A parcel at its receiver: a view of the packet, or a copy that outlasts the packet. */
typedef struct adjx_arrival {
    adjx_link_t link;
    void *owner;
    const char *data;
    size_t bytes;
    size_t block_bytes; /* 0 in a view */
    size_t held;        /* counts against its sender's credit while it is kept */
    adjx_remote_t remote;
    void (*on_fetched)(struct adjx_arrival *arrival);
    adjx_status_t status; /* of the fetch */
    bool has_data;
    adjx_header_t header;
    _Alignas(uint64_t) char head[48];
} adjx_arrival_t;

/* The pool block of a kept arrival. It ends after the head that is in use, and then the data. */
ADJX_INLINE size_t adjx_arrival_block_bytes(size_t head_bytes, size_t bytes)
{
    const size_t alignment = bytes < ADJX_CACHE_LINE ? sizeof(uint64_t) : ADJX_CACHE_LINE;
    return adjx_round_up(offsetof(adjx_arrival_t, head) + head_bytes, alignment) + bytes;
}

/* Leaves the head to the caller. */
ADJX_INLINE void adjx_arrival_view(uint32_t peer, const adjx_header_t *header, size_t packet_bytes,
                                   size_t head_bytes, adjx_arrival_t *view)
{
    view->header = *header;
    view->data = (const char *)(header + 1) + head_bytes;
    view->has_data = (header->flags & ADJX_PACKET_RENDEZVOUS) == 0;
    const adjx_parcel_key_t *const key = (const adjx_parcel_key_t *)(const void *)view->data;
    view->bytes = view->has_data ? packet_bytes - sizeof *header - head_bytes : key->bytes;
    view->remote = (adjx_remote_t){peer, view->has_data ? 0 : key->key, 0};
    view->block_bytes = view->held = 0;
    view->status = ADJX_OK;
}

/* Copies the view with so much of its head, and its data if it has any. Otherwise the copy has room
 * for them. */
ADJX_INLINE adjx_status_t adjx_arrival_keep(const adjx_arrival_t *view, size_t head_bytes,
                                            adjx_arrival_t **kept)
{
    const size_t block_bytes = adjx_arrival_block_bytes(head_bytes, view->bytes);
    adjx_arrival_t *const arrival = adjx_pool_get(block_bytes);
    if (ADJX_UNLIKELY(arrival == NULL))
        return ADJX_FAIL_MEMORY(view->bytes, "arriving data");
    char *const room = (char *)arrival + block_bytes - view->bytes;
    arrival->data = view->bytes != 0 ? room : view->data;
    arrival->owner = NULL;
    arrival->bytes = view->bytes;
    arrival->block_bytes = block_bytes;
    arrival->held = view->held;
    arrival->remote = view->remote;
    arrival->status = view->status;
    arrival->has_data = view->has_data;
    arrival->header = view->header;
    memcpy(arrival->head, view->head, head_bytes);
    if (view->has_data && view->bytes != 0)
        adjx_move_block(ADJX_MOVE_UNPACK, room, (char *)(uintptr_t)view->data, view->bytes, 0);
    adjx_credit_hold(view->remote.peer, view->held);
    *kept = arrival;
    return ADJX_OK;
}

/* For a kept arrival without its data. Unless this fails, `on_fetched` runs now or later. */
adjx_status_t adjx_arrival_fetch(adjx_arrival_t *arrival, void (*on_fetched)(adjx_arrival_t *));

/* For a kept one. */
ADJX_INLINE void adjx_arrival_free(adjx_arrival_t *arrival)
{
    adjx_credit_release(arrival->remote.peer, arrival->held);
    adjx_pool_put(arrival, arrival->block_bytes);
}
