/* A parcel is a packet with data of any size, which its receiver takes whenever it comes: an access
 * to a window, or a plan's message. After the header comes a head of the sender's choosing. The
 * data follows that up to a threshold. Above it, the packet has a key for a rendezvous instead. */
#pragma once

#include "core/protocol/arrival.h"
#include "core/protocol/rendezvous.h"

/* ---- Sending ---- */

typedef struct {
    adjx_header_t *header; /* the head follows it */
    char *data;
    size_t packet_bytes;
    adjx_rendezvous_t rendezvous; /* all zeros unless the parcel is large */
    uint64_t ack_id;
} adjx_parcel_t;

/* For a connected peer. Fill in the header, the head and the data, and then send the parcel or
 * abandon its rendezvous. Meanwhile, adjx_outbox_commit's rules hold. With `may_share`, large data
 * may be put in shared memory, and the receiver must then end the arrival with adjx_parcel_release.
 */
adjx_status_t adjx_parcel_open(adjx_parcel_t *parcel, uint32_t peer, size_t head_bytes,
                               size_t bytes, bool may_share);

/* Whether its data goes by a UCX transfer, so that later packets may overtake it. */
ADJX_INLINE bool adjx_parcel_has_transfer(const adjx_parcel_t *parcel)
{
    return parcel->rendezvous.transfer != NULL;
}

/* `waiter` may be NULL. It is told once all of the parcel has left. */
void adjx_parcel_send(const adjx_parcel_t *parcel, uint32_t peer, adjx_waiter_t *waiter);

/* ---- Receiving ---- */

/* The view of a parcel from the peer in header->source. Its payload begins with the head. */
adjx_status_t adjx_parcel_view(const adjx_header_t *header, size_t packet_bytes, size_t head_bytes,
                               adjx_arrival_t *view);

/* For a kept parcel without its data. Unless this fails, `on_fetched` runs now or later. */
adjx_status_t adjx_parcel_fetch(adjx_arrival_t *arrival, void (*on_fetched)(adjx_arrival_t *));

/* Lets the sender finish, and frees a parcel that was kept. It must not be being fetched. */
void adjx_parcel_release(adjx_arrival_t *arrival);
