#include "core/plan/channel.h"

#include "core/base/counters.h"
#include "core/base/pool.h"
#include "core/base/prefetch.h"
#include "core/protocol/credit.h"
#include "core/protocol/region.h"
#include "transports/peer.h"

#include <string.h>

/* The data in a packet starts at the next cache line. */
#define NOTE_ROOM ((size_t)ADJX_CACHE_LINE)

_Static_assert(sizeof(adjx_note_t) <= sizeof((adjx_arrival_t){0}.head), "an arrival holds a note");

void adjx_channel_init(adjx_channel_t *channel, uint32_t peer, bool is_to_self)
{
    /* Just short of the wrap, so that every program crosses it. */
    *channel = (adjx_channel_t){
        .peer = peer, .is_to_self = is_to_self, .sent = UINT32_MAX - 2, .consumed = UINT32_MAX - 2};
    adjx_list_init(&channel->arrivals);
}

static size_t slot_pitch(size_t bytes)
{
    return sizeof(adjx_slot_t) + adjx_round_up(bytes, ADJX_CACHE_LINE);
}

size_t adjx_channel_slots_bytes(const adjx_channel_t *channel, size_t bytes)
{
    return !channel->is_to_self && adjx_peer_may_share(channel->peer) &&
                   bytes >= adjx_threshold(channel->peer, ADJX_THRESHOLD_SLOT)
               ? ADJX_CHANNEL_SLOTS * slot_pitch(bytes)
               : 0;
}

void adjx_channel_take_slots(adjx_channel_t *channel, size_t bytes, char *memory, uint64_t location)
{
    channel->slot_bytes = bytes;
    for (size_t i = 0; i < ADJX_CHANNEL_SLOTS; i++) {
        channel->slots[i] = (adjx_slot_t *)(void *)(memory + i * slot_pitch(bytes));
        channel->locations[i] = location + i * slot_pitch(bytes);
        atomic_store(&channel->slots[i]->turn, channel->sent);
    }
}

ADJX_INLINE bool is_slot_free(adjx_channel_t *channel, size_t slot)
{
    if (channel->is_lent[slot])
        channel->is_lent[slot] = adjx_slot_turn(channel->slots[slot]) != channel->lent_until[slot];
    return !channel->is_lent[slot];
}

bool adjx_channel_is_lending(adjx_channel_t *channel)
{
    return !is_slot_free(channel, 0) || !is_slot_free(channel, 1);
}

void adjx_channel_hear(adjx_channel_t *channel, const adjx_note_t *note)
{
    for (size_t slot = 0; slot < ADJX_CHANNEL_SLOTS; slot++)
        channel->is_lent[slot] &= (int32_t)(note->consumed - channel->lent_until[slot]) < 0;
}

static size_t head_bytes(size_t data_bytes)
{
    return data_bytes != 0 ? NOTE_ROOM : sizeof(adjx_note_t);
}

/* A transfer stands in for any pool block: its size class is all that matters. */
adjx_status_t adjx_spares_add(size_t count, size_t block_bytes, adjx_transfer_t **spares)
{
    for (; count > 0; count--) {
        adjx_transfer_t *const spare =
            adjx_transfer_create(adjx_max(block_bytes, ADJX_CACHE_LINE) - ADJX_CACHE_LINE);
        if (spare == NULL)
            return ADJX_FAIL_MEMORY(block_bytes, "a plan's messages");
        spare->next = *spares;
        *spares = spare;
    }
    return ADJX_OK;
}

adjx_status_t adjx_channel_reserve(const adjx_channel_t *channel, size_t sent_bytes,
                                   size_t received_bytes, adjx_transfer_t **spares)
{
    if (channel->is_to_self)
        return adjx_spares_add(1, adjx_arrival_block_bytes(sizeof(adjx_note_t), sent_bytes),
                               spares);
    /* Flow control asks and grants, and both packets may have to wait at the other end. */
    ADJX_TRY(adjx_packet_introduce(channel->peer));
    ADJX_TRY(adjx_spares_add(2, (size_t)2 * ADJX_CACHE_LINE, spares));
    if (sent_bytes != 0) {
        const size_t bytes = channel->slot_bytes != 0 ? 0 : sent_bytes;
        adjx_parcel_t parcel;
        ADJX_TRY(adjx_parcel_open(&parcel, channel->peer, head_bytes(bytes), bytes));
        parcel.packet->next = *spares;
        *spares = parcel.packet;
        if (adjx_parcel_is_large(&parcel)) {
            parcel.rendezvous.transfer->next = *spares;
            *spares = parcel.rendezvous.transfer;
        }
    }
    if (received_bytes == 0)
        return ADJX_OK;
    /* A neighbour that waits for us is at most one exchange ahead. */
    const bool comes_in_slot = adjx_channel_slots_bytes(channel, received_bytes) != 0;
    ADJX_TRY(adjx_spares_add(2, ADJX_CACHE_LINE, spares));
    return adjx_spares_add(
        2, adjx_arrival_block_bytes(sizeof(adjx_note_t), comes_in_slot ? 0 : received_bytes),
        spares);
}

void adjx_spares_return(adjx_transfer_t *spares)
{
    for (adjx_transfer_t *next = NULL; spares != NULL; spares = next) {
        next = spares->next;
        adjx_transfer_abandon(spares);
    }
}

/* ---- Outwards ---- */

static adjx_status_t open_to_self(adjx_channel_t *channel, size_t bytes)
{
    ADJX_TRY(
        adjx_arrival_keep(&(adjx_arrival_t){.bytes = bytes}, sizeof(adjx_note_t), &channel->own));
    channel->own->has_data = true;
    channel->outgoing = (char *)(uintptr_t)channel->own->data;
    return ADJX_OK;
}

void adjx_channel_send_to_self(adjx_channel_t *channel, adjx_note_t note)
{
    memcpy(channel->own->head, &note, sizeof note);
    adjx_list_append(&channel->arrivals, &channel->own->link);
    channel->own = NULL;
}

adjx_status_t adjx_channel_open(adjx_channel_t *channel, size_t bytes)
{
    if (channel->is_to_self)
        return open_to_self(channel, bytes);
    const size_t slot = channel->sent % ADJX_CHANNEL_SLOTS;
    if (bytes != 0 && bytes <= channel->slot_bytes && is_slot_free(channel, slot)) {
        channel->slot = channel->locations[slot];
        channel->outgoing = channel->slots[slot]->data;
        adjx_prefetch_to_write(channel->outgoing, bytes);
        return adjx_parcel_open_small(&channel->parcel, head_bytes(0), 0);
    }
    ADJX_TRY(adjx_parcel_open(&channel->parcel, channel->peer, head_bytes(bytes), bytes));
    channel->slot = 0;
    channel->outgoing = channel->parcel.data;
    return ADJX_OK;
}

void adjx_channel_abandon(adjx_channel_t *channel)
{
    adjx_parcel_abandon(&channel->parcel);
    if (channel->own != NULL)
        adjx_arrival_free(channel->own);
    channel->own = NULL;
}

void adjx_channel_send(adjx_channel_t *channel, adjx_header_t header, adjx_note_t note,
                       adjx_done_t done, void *owner)
{
    const size_t slot = channel->sent % ADJX_CHANNEL_SLOTS;
    note.slot = channel->slot;
    note.sequence = channel->sent++;
    note.consumed = channel->consumed;
    if (note.slot != 0) {
        channel->is_lent[slot] = true;
        channel->lent_until[slot] = channel->sent;
        adjx_counters.direct_plan_messages++;
    } else {
        adjx_credit_spend(channel->peer, note.bytes);
    }
    adjx_counters.plan_messages++;
    *channel->parcel.header = header;
    *(adjx_note_t *)(channel->parcel.header + 1) = note;
    adjx_parcel_send(&channel->parcel, channel->peer, done, owner);
}

/* ---- Inwards ---- */

adjx_status_t adjx_channel_view(const adjx_header_t *header, size_t packet_bytes,
                                adjx_arrival_t *view)
{
    const adjx_note_t *const note = (const adjx_note_t *)(header + 1);
    adjx_arrival_view(header->source, header, packet_bytes,
                      head_bytes(note->slot != 0 ? 0 : note->bytes), view);
    memcpy(view->head, note, sizeof *note);
    view->held = note->slot != 0 ? 0 : view->bytes + ADJX_CREDIT_OVERHEAD;
    if (note->slot == 0)
        return ADJX_OK;
    char *slot = NULL;
    ADJX_TRY(adjx_location_resolve(header->source, note->slot, &slot));
    view->data = slot + offsetof(adjx_slot_t, data);
    adjx_prefetch_to_read(view->data, note->bytes);
    return ADJX_OK;
}

adjx_status_t adjx_channel_keep(adjx_channel_t *channel, const adjx_arrival_t *view, void *owner,
                                void (*on_fetched)(adjx_arrival_t *))
{
    adjx_arrival_t *kept = NULL;
    ADJX_TRY(adjx_arrival_keep(view, sizeof(adjx_note_t), &kept));
    kept->owner = owner;
    adjx_list_append(&channel->arrivals, &kept->link);
    return kept->has_data ? ADJX_OK : adjx_arrival_fetch(kept, on_fetched);
}

void adjx_channel_release(adjx_arrival_t *arrival)
{
    if (adjx_note_of(arrival)->slot != 0)
        adjx_slot_release((adjx_slot_t *)((uintptr_t)arrival->data - offsetof(adjx_slot_t, data)),
                          adjx_note_of(arrival)->sequence);
    if (arrival->block_bytes == 0)
        return;
    adjx_list_remove(&arrival->link);
    adjx_arrival_free(arrival);
}

void adjx_channel_clear(adjx_channel_t *channel)
{
    ADJX_LIST_EACH (link, &channel->arrivals) {
        adjx_arrival_t *const arrival = (adjx_arrival_t *)link;
        if (arrival->has_data) {
            adjx_channel_release(arrival);
            continue;
        }
        arrival->owner = NULL;
        adjx_list_remove(link);
        adjx_list_init(link);
    }
}
