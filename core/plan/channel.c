#include "core/plan/channel.h"

#include "core/base/counters.h"
#include "core/base/pool.h"
#include "core/base/prefetch.h"
#include "core/protocol/region.h"
#include "transports/peer.h"

#include <string.h>

/* Below this, data is quicker in the packet, whose cache lines the peer reads anyway. */
#define SLOT_BYTES 256

/* The data of a packet, or of a kept arrival, starts at the next cache line. */
#define NOTE_ROOM ((size_t)ADJX_CACHE_LINE)
#define ARRIVAL_ROOM adjx_round_up(sizeof(adjx_arrival_t), ADJX_CACHE_LINE)

_Static_assert(sizeof(adjx_note_t) <= NOTE_ROOM, "the note fits its room");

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
    return bytes >= SLOT_BYTES && !channel->is_to_self && adjx_peer_may_share(channel->peer)
               ? ADJX_CHANNEL_SLOTS * slot_pitch(bytes)
               : 0;
}

void adjx_channel_take_slots(adjx_channel_t *channel, size_t bytes, char *memory, uint64_t location)
{
    channel->slot_bytes = bytes;
    for (size_t i = 0; i < ADJX_CHANNEL_SLOTS; i++) {
        channel->slots[i] = (adjx_slot_t *)(void *)(memory + i * slot_pitch(bytes));
        channel->locations[i] = location + i * slot_pitch(bytes);
        atomic_store(&channel->slots[i]->released, channel->sent);
    }
}

ADJX_INLINE bool is_slot_free(adjx_channel_t *channel, size_t slot)
{
    if (channel->is_lent[slot])
        channel->is_lent[slot] =
            atomic_load_explicit(&channel->slots[slot]->released, memory_order_acquire) !=
            channel->lent_until[slot];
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

static bool fits_packet(uint32_t peer, size_t bytes)
{
    return bytes <= SLOT_BYTES ||
           sizeof(adjx_header_t) + NOTE_ROOM + bytes <=
               (adjx_peer_shares_memory(peer) ? ADJX_PACKET_BYTES : ADJX_LARGEST_PACKET_BYTES);
}

static size_t packet_bytes(size_t data_bytes)
{
    return sizeof(adjx_header_t) + (data_bytes != 0 ? NOTE_ROOM + data_bytes : sizeof(adjx_note_t));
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
        return adjx_spares_add(1, ARRIVAL_ROOM + sent_bytes, spares);
    const size_t lead = ADJX_CACHE_LINE - ADJX_PACKET_LEAD;
    const bool has_slots = channel->slot_bytes != 0;
    const bool is_in_packet = !has_slots && fits_packet(channel->peer, sent_bytes);
    if (sent_bytes != 0)
        ADJX_TRY(adjx_spares_add(1, lead + packet_bytes(is_in_packet ? sent_bytes : 0), spares));
    if (sent_bytes != 0 && !has_slots && !is_in_packet) {
        ADJX_TRY(adjx_spares_add(1, ADJX_CACHE_LINE + sent_bytes, spares));
        ADJX_TRY(adjx_transfer_make_key(*spares, channel->peer, &(uint64_t){0}));
    }
    if (received_bytes == 0)
        return ADJX_OK;
    /* A neighbour that waits for us is at most one exchange ahead. */
    const bool comes_in_slot = adjx_channel_slots_bytes(channel, received_bytes) != 0;
    ADJX_TRY(adjx_spares_add(2, ADJX_CACHE_LINE, spares));
    return adjx_spares_add(2, ARRIVAL_ROOM + (comes_in_slot ? 0 : received_bytes), spares);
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
    channel->own = adjx_pool_get(ARRIVAL_ROOM + bytes);
    if (ADJX_UNLIKELY(channel->own == NULL))
        return ADJX_FAIL_MEMORY(bytes, "a plan's message");
    channel->outgoing = (char *)channel->own + ARRIVAL_ROOM;
    *channel->own = (adjx_arrival_t){
        .data = channel->outgoing, .block_bytes = ARRIVAL_ROOM + bytes, .has_arrived = true};
    return ADJX_OK;
}

void adjx_channel_send_to_self(adjx_channel_t *channel, adjx_note_t note)
{
    channel->own->note = note;
    adjx_list_append(&channel->arrivals, &channel->own->link);
    channel->own = NULL;
}

adjx_status_t adjx_channel_open(adjx_channel_t *channel, size_t bytes)
{
    if (channel->is_to_self)
        return open_to_self(channel, bytes);
    const size_t slot = channel->sent % ADJX_CHANNEL_SLOTS;
    const bool has_slot = bytes != 0 && bytes <= channel->slot_bytes && is_slot_free(channel, slot);
    const bool is_in_packet = !has_slot && fits_packet(channel->peer, bytes);
    if (has_slot)
        adjx_prefetch_to_write(channel->slots[slot]->data, bytes);
    channel->packet = adjx_packet_create(packet_bytes(is_in_packet ? bytes : 0));
    if (ADJX_UNLIKELY(channel->packet == NULL))
        return ADJX_FAIL_MEMORY(bytes, "a plan's message");
    if (has_slot || is_in_packet) {
        channel->place = has_slot ? channel->locations[slot] : 0;
        channel->outgoing = has_slot ? channel->slots[slot]->data
                                     : (char *)adjx_packet_data(channel->packet) +
                                           sizeof(adjx_header_t) + NOTE_ROOM;
        return ADJX_OK;
    }
    channel->bulk = adjx_transfer_create(bytes);
    if (channel->bulk == NULL)
        return ADJX_FAIL_MEMORY(bytes, "a plan's message");
    channel->outgoing = adjx_transfer_staging(channel->bulk);
    return adjx_transfer_make_key(channel->bulk, channel->peer, &channel->place);
}

void adjx_channel_abandon(adjx_channel_t *channel)
{
    adjx_transfer_abandon(channel->packet);
    adjx_transfer_abandon(channel->bulk);
    if (channel->own != NULL)
        adjx_pool_put(channel->own, channel->own->block_bytes);
    channel->own = NULL;
    channel->packet = channel->bulk = NULL;
}

void adjx_channel_send(adjx_channel_t *channel, adjx_header_t header, adjx_note_t note,
                       adjx_transfer_done_t done, void *owner, size_t *transfers)
{
    adjx_transfer_t *const packet = channel->packet;
    adjx_transfer_t *const bulk = channel->bulk;
    const size_t slot = channel->sent % ADJX_CHANNEL_SLOTS;
    channel->packet = channel->bulk = NULL;
    note.place = channel->place;
    note.sequence = channel->sent++;
    note.consumed = channel->consumed;
    if ((note.place & ADJX_LOCATION_BIT) != 0) {
        channel->is_lent[slot] = true;
        channel->lent_until[slot] = channel->sent;
        adjx_counters.direct_plan_messages++;
    }
    adjx_counters.plan_messages++;
    adjx_header_t *const data = adjx_packet_data(packet);
    *data = header;
    *(adjx_note_t *)(data + 1) = note;
    *transfers += bulk != NULL ? 2 : 1;
    packet->done = done;
    packet->owner = owner;
    adjx_packet_send(packet, channel->peer);
    if (bulk == NULL)
        return;
    bulk->done = done;
    bulk->owner = owner;
    adjx_transfer_send(bulk, channel->peer, channel->outgoing, note.bytes);
}

/* ---- Inwards ---- */

adjx_status_t adjx_arrival_view(const adjx_header_t *header, adjx_arrival_t *view)
{
    const adjx_note_t *const note = (const adjx_note_t *)(header + 1);
    *view = (adjx_arrival_t){
        .note = *note, .data = (const char *)note + NOTE_ROOM, .has_arrived = note->place == 0};
    if ((note->place & ADJX_LOCATION_BIT) == 0)
        return ADJX_OK;
    char *slot = NULL;
    ADJX_TRY(adjx_location_resolve(header->source, note->place, &slot));
    view->slot = (adjx_slot_t *)(void *)slot;
    view->data = view->slot->data;
    view->has_arrived = true;
    adjx_prefetch_to_read(view->data, note->bytes);
    return ADJX_OK;
}

adjx_status_t adjx_channel_keep(adjx_channel_t *channel, const adjx_arrival_t *view, void *owner,
                                adjx_transfer_done_t on_arrived)
{
    const size_t block_bytes = ARRIVAL_ROOM + (view->slot == NULL ? view->note.bytes : 0);
    adjx_transfer_t *const bulk = view->has_arrived ? NULL : adjx_transfer_create(0);
    adjx_arrival_t *const kept =
        view->has_arrived || bulk != NULL ? adjx_pool_get(block_bytes) : NULL;
    if (ADJX_UNLIKELY(kept == NULL)) {
        adjx_transfer_abandon(bulk);
        return ADJX_FAIL_MEMORY(block_bytes, "a plan's arriving message");
    }
    char *const data = (char *)kept + ARRIVAL_ROOM;
    *kept = *view;
    kept->owner = owner;
    kept->block_bytes = block_bytes;
    adjx_list_append(&channel->arrivals, &kept->link);
    if (view->slot != NULL)
        return ADJX_OK;
    kept->data = data;
    if (bulk == NULL) {
        memcpy(data, view->data, view->note.bytes);
        return ADJX_OK;
    }
    bulk->done = on_arrived;
    bulk->owner = kept;
    adjx_transfer_receive(bulk, view->note.place, data, view->note.bytes);
    return ADJX_OK;
}

void adjx_arrival_release(adjx_arrival_t *arrival)
{
    if (arrival->slot != NULL)
        atomic_store_explicit(&arrival->slot->released, arrival->note.sequence + 1,
                              memory_order_release);
    if (arrival->block_bytes == 0)
        return;
    adjx_list_remove(&arrival->link);
    adjx_pool_put(arrival, arrival->block_bytes);
}

void adjx_channel_clear(adjx_channel_t *channel)
{
    ADJX_LIST_EACH (link, &channel->arrivals) {
        adjx_arrival_t *const arrival = (adjx_arrival_t *)link;
        if (arrival->has_arrived) {
            adjx_arrival_release(arrival);
            continue;
        }
        arrival->owner = NULL;
        adjx_list_remove(link);
        adjx_list_init(link);
    }
}
