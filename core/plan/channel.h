/* One way of one link of a binding: messages in order, with persistent room for them.
 *
 * To a peer that maps our memory, a message is packed into one of two slots, which the peer unpacks
 * in place; a packet only announces it. Otherwise, or while both slots are still unread, it travels
 * as a parcel. So sending never waits. */
#pragma once

#include "core/base/list.h"
#include "core/protocol/parcel.h"
#include "core/protocol/slot.h"

#define ADJX_CHANNEL_SLOTS 2

typedef enum {
    ADJX_APPLY,
    ADJX_TRANSPOSE,
    ADJX_DIRECTIONS
} adjx_direction_t;

/* What both ends must agree on. */
typedef struct __attribute__((packed, aligned(4))) {
    uint32_t serial; /* of the operation, or of the one that is being reversed */
    uint32_t width;
    uint8_t mode;
    int32_t label; /* of the sweep; 0 in none */
} adjx_stamp_t;

/* The head of a plan's parcel. Sequence numbers wrap, and serve as the turns of slots. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t bytes;
    uint64_t slot; /* its location; 0 if the data is in the parcel */
    uint32_t sequence;
    uint32_t consumed; /* of our messages the other way, so that we seldom look at a slot */
    int32_t rank;
    adjx_stamp_t stamp;
    uint8_t direction;
    uint8_t has_failed;
} adjx_note_t;

ADJX_INLINE const adjx_note_t *adjx_note_of(const adjx_arrival_t *arrival)
{
    return (const adjx_note_t *)(const void *)arrival->head;
}

typedef struct {
    uint32_t peer;
    bool is_to_self; /* then a message is packed straight into its arrival */

    /* Outwards */
    adjx_slot_t *slots[ADJX_CHANNEL_SLOTS];
    uint64_t locations[ADJX_CHANNEL_SLOTS];
    uint32_t lent_until[ADJX_CHANNEL_SLOTS]; /* the turn that frees the slot */
    bool is_lent[ADJX_CHANNEL_SLOTS];
    size_t slot_bytes;
    uint32_t sent;
    /* The message that is being packed */
    char *outgoing;
    uint64_t slot;
    adjx_parcel_t parcel;
    adjx_arrival_t *own;
    /* Inwards */
    adjx_link_t arrivals;
    uint32_t consumed;
    uint32_t unwanted; /* messages to drop, of an operation that was abandoned */
    const char *incoming;
} adjx_channel_t;

void adjx_channel_init(adjx_channel_t *channel, uint32_t peer, bool is_to_self);

/* The memory that slots for messages of this size take; 0 if they would not be used. */
size_t adjx_channel_slots_bytes(const adjx_channel_t *channel, size_t bytes);

/* `memory` is adjx memory of that size, at `location` for the peer. */
void adjx_channel_take_slots(adjx_channel_t *channel, size_t bytes, char *memory,
                             uint64_t location);

/* Whether the peer may still read a slot. */
bool adjx_channel_is_lending(adjx_channel_t *channel);

/* Chains the pool blocks that messages of this size will need to *spares, so that none is allocated
 * later. adjx_spares_return hands them all back. */
adjx_status_t adjx_channel_reserve(const adjx_channel_t *channel, size_t sent_bytes,
                                   size_t received_bytes, adjx_transfer_t **spares);
adjx_status_t adjx_spares_add(size_t count, size_t block_bytes, adjx_transfer_t **spares);
void adjx_spares_return(adjx_transfer_t *spares);

/* Sets `outgoing`. Then pack and send, or abandon. */
adjx_status_t adjx_channel_open(adjx_channel_t *channel, size_t bytes);
void adjx_channel_abandon(adjx_channel_t *channel);

/* Fills in the note's slot and numbers. `done` runs once the message has left. */
void adjx_channel_send(adjx_channel_t *channel, adjx_header_t header, adjx_note_t note,
                       adjx_done_t done, void *owner);

void adjx_channel_send_to_self(adjx_channel_t *channel, adjx_note_t note);

/* Describes the message behind a packet, and is valid as long as the packet. */
adjx_status_t adjx_channel_view(const adjx_header_t *header, size_t packet_bytes,
                                adjx_arrival_t *view);

/* Queues a lasting copy. If its data has yet to come, `on_fetched` gets it then, and its owner is
 * NULL if nobody wants it any more. */
adjx_status_t adjx_channel_keep(adjx_channel_t *channel, const adjx_arrival_t *view, void *owner,
                                void (*on_fetched)(adjx_arrival_t *));

/* Takes what the note says about our slots. */
void adjx_channel_hear(adjx_channel_t *channel, const adjx_note_t *note);

/* Lets the sender use the slot again, and unlinks and frees an arrival that was kept. */
void adjx_channel_release(adjx_arrival_t *arrival);

/* Drops every arrival; one whose data is still coming goes when it has come. */
void adjx_channel_clear(adjx_channel_t *channel);
