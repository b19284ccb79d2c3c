/* A receiver's word that it has matched a message, or has read data in shared memory. */
#pragma once

#include "core/protocol/packet.h"

typedef struct adjx_ack adjx_ack_t;

/* For a connected peer. Then either await it or destroy it. */
adjx_status_t adjx_ack_create(uint32_t peer, adjx_ack_t **ack);

/* Takes NULL. One that is awaited is destroyed without calling its `done`. */
void adjx_ack_destroy(adjx_ack_t *ack);

/* The block of adjx memory is freed with the acknowledgement. */
void adjx_ack_attach(adjx_ack_t *ack, void *block);

/* The sender chooses `id`, and never reuses it. `done` may be NULL. */
void adjx_ack_await(adjx_ack_t *ack, uint64_t id, adjx_done_t done, void *owner);

adjx_status_t adjx_ack_send(uint32_t peer, uint64_t id);
void adjx_ack_on_packet(const adjx_header_t *header);
void adjx_acks_close(void);
