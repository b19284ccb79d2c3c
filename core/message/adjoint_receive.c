#include "core/message/adjoint_receive.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/object/subject.h"
#include "core/protocol/chunk.h"
#include "core/protocol/credit.h"
#include "core/protocol/parcel.h"
#include "core/protocol/region.h"
#include "progress/call.h"

#define IN_PEERS_MEMORY (ADJX_PACKET_CHUNK | ADJX_PACKET_OFFER)

/* Both by token. A peer may be several sweeps ahead, so a token may have several adjoints. */
static adjx_queue_map_t waiting_fragments;
static adjx_queue_map_t open_receives;

/* An exchange's tokens are adjacent, so most open receives find their place here. No token is 0. */
static adjx_adjoint_receive_t nearby[64];

/* No tape holds a send whose token has a lower number. */
static uint64_t least_live_token;

ADJX_INLINE adjx_adjoint_receive_t *place_for(uint64_t token)
{
    return &nearby[token % ADJX_COUNT_OF(nearby)];
}

/* A sweep meets tokens in descending order. Behind a peer that is far ahead, their buckets have
 * left the caches. */
ADJX_INLINE void prefetch_after(uint64_t token)
{
    enum {
        MANY = 1024,
        DISTANCE = 16
    };
    if (ADJX_UNLIKELY(waiting_fragments.keys > MANY))
        __builtin_prefetch(
            &waiting_fragments.buckets[adjx_queue_map_home(&waiting_fragments, token - DISTANCE)]);
}

/* Returns whether all of the data was taken. */
ADJX_INLINE bool add(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header, adjx_move_t move,
                     const void *data, size_t bytes)
{
    adjoint->has_begun = true;
    adjoint->found_label = header->label;
    adjoint->is_done = (header->flags & ADJX_PACKET_LAST) != 0;
    if (ADJX_UNLIKELY(header->failure != ADJX_OK)) {
        adjoint->status = header->failure;
        adjoint->is_final = (header->flags & ADJX_PACKET_FINAL) != 0;
    }
    if (adjoint->cursor.item == NULL || adjoint->status != ADJX_OK || bytes == 0)
        return false;
    if (ADJX_UNLIKELY(header->last_direction + 1U != adjoint->cursor.width ||
                      bytes > adjoint->room || (adjoint->is_done && bytes != adjoint->room) ||
                      adjx_cursor_move(&adjoint->cursor, move, data, bytes) != bytes)) {
        adjoint->status = ADJX_ERR_MISMATCH;
        adjoint->is_misfit = true;
        adjoint->found_width = header->last_direction + 1U;
        return false;
    }
    adjoint->room -= bytes;
    return true;
}

static adjx_status_t add_chunk(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                               const adjx_shared_place_t *place)
{
    char *data = NULL;
    ADJX_TRY(adjx_location_resolve(header->sender, place->location, &data));
    adjx_slot_t *const chunk = (adjx_slot_t *)(void *)data;
    (void)add(adjoint, header, ADJX_MOVE_ADD, chunk->data, place->bytes);
    adjx_slot_release(chunk, place->state);
    return ADJX_OK;
}

/* A withdrawn offer counts for nothing: its adjoint follows in other fragments. */
static adjx_status_t add_offer(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                               const adjx_shared_place_t *place)
{
    char *data = NULL;
    uint64_t open = place->state + ADJX_OFFER_OPEN;
    ADJX_TRY(adjx_location_resolve(header->sender, place->cell, &data));
    adjx_cell_t *const cell = (adjx_cell_t *)(void *)data;
    if (!atomic_compare_exchange_strong(&cell->state, &open, place->state + ADJX_OFFER_CLAIMED))
        return ADJX_OK;
    const adjx_status_t status = adjx_location_resolve(header->sender, place->location, &data);
    if (status == ADJX_OK && !add(adjoint, header, ADJX_MOVE_ADD_AND_ZERO, data, place->bytes))
        memset(data, 0, place->bytes);
    atomic_store_explicit(&cell->state, place->state + ADJX_OFFER_DONE, memory_order_release);
    return status;
}

ADJX_INLINE void add_fragment(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                              const void *data, size_t bytes)
{
    if ((header->flags & IN_PEERS_MEMORY) == 0)
        (void)add(adjoint, header, ADJX_MOVE_ADD, data, bytes);
    else
        adjx_fault_on_failure(((header->flags & ADJX_PACKET_CHUNK) != 0 ? add_chunk : add_offer)(
            adjoint, header, data));
}

static void add_waiting_fragments(adjx_adjoint_receive_t *adjoint)
{
    while (!adjoint->is_done) {
        adjx_arrival_t *const fragment =
            (adjx_arrival_t *)adjx_queue_map_first(&waiting_fragments, adjoint->token);
        if (fragment == NULL || !fragment->has_data)
            return;
        adjx_queue_map_remove(&waiting_fragments, adjoint->token, &fragment->link);
        add_fragment(adjoint, &fragment->header, fragment->data, fragment->bytes);
        adjx_arrival_free(fragment);
    }
}

adjx_adjoint_receive_t *adjx_adjoint_receive_find(uint64_t token)
{
    if (ADJX_LIKELY(place_for(token)->token == token))
        return place_for(token);
    return (adjx_adjoint_receive_t *)adjx_queue_map_first(&open_receives, token);
}

bool adjx_adjoint_receive_has_begun(uint64_t token)
{
    return adjx_adjoint_receive_find(token)->has_begun ||
           adjx_queue_map_first(&waiting_fragments, token) != NULL;
}

static void on_fetched(adjx_arrival_t *fragment)
{
    fragment->header.failure = (uint8_t)fragment->status;
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(fragment->header.token);
    if (adjoint != NULL)
        add_waiting_fragments(adjoint);
}

/* A failure that stands in for an adjoint has been reported on its own rank, and loses nothing. */
static ADJX_COLD adjx_status_t check_not_needed(const adjx_header_t *header)
{
    if (header->failure != ADJX_OK)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "rank %u has reversed a message more often than this rank, which sent it and "
                     "has dropped it from its tape, so an adjoint is lost; " ADJX_REMEDY_FOR_SWEEPS,
                     (unsigned)header->sender);
}

void adjx_adjoint_receive_retire_below(uint64_t token)
{
    least_live_token = token;
}

void adjx_adjoint_receive_retire(uint64_t token)
{
    const adjx_arrival_t *const fragment =
        (const adjx_arrival_t *)adjx_queue_map_first(&waiting_fragments, token);
    if (ADJX_UNLIKELY(fragment != NULL))
        adjx_fault_on_failure(check_not_needed(&fragment->header));
}

adjx_status_t adjx_adjoint_receives_check_none_left(void)
{
    for (size_t i = 0; waiting_fragments.keys != 0 && i <= waiting_fragments.mask; i++)
        if (waiting_fragments.buckets[i].first != NULL)
            ADJX_TRY(check_not_needed(
                &((const adjx_arrival_t *)waiting_fragments.buckets[i].first)->header));
    return ADJX_OK;
}

static ADJX_NOINLINE adjx_status_t keep_fragment(const adjx_header_t *header, size_t packet_bytes)
{
    if (ADJX_UNLIKELY(adjx_token_number(header->token) < least_live_token))
        ADJX_TRY(check_not_needed(header));
    adjx_arrival_t view;
    adjx_arrival_t *fragment = NULL;
    adjx_arrival_view(header->sender, header, packet_bytes, 0, &view);
    view.held = ADJX_CREDIT_OVERHEAD + ((header->flags & ADJX_PACKET_CHUNK) != 0
                                            ? ((const adjx_shared_place_t *)(header + 1))->bytes
                                            : view.bytes);
    if (!adjx_queue_map_reserve(&waiting_fragments, 1))
        return ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "an arriving adjoint");
    ADJX_TRY(adjx_arrival_keep(&view, 0, &fragment));
    prefetch_after(header->token);
    adjx_queue_map_push(&waiting_fragments, header->token, &fragment->link);
    return fragment->has_data ? ADJX_OK : adjx_arrival_fetch(fragment, on_fetched);
}

adjx_status_t adjx_adjoint_receive_on_packet(const adjx_header_t *header, size_t packet_bytes)
{
    const size_t bytes = packet_bytes - sizeof *header;
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(header->token);
    if (adjoint == NULL || adjoint->is_done || (header->flags & ADJX_PACKET_RENDEZVOUS) != 0 ||
        adjx_queue_map_first(&waiting_fragments, header->token) != NULL)
        return keep_fragment(header, packet_bytes);
    add_fragment(adjoint, header, header + 1, bytes);
    return ADJX_OK;
}

adjx_adjoint_receive_t *adjx_adjoint_receive_open(uint64_t token, const adjx_layout_t *layout,
                                                  void *shadow, size_t width, size_t room)
{
    adjx_adjoint_receive_t *adjoint = place_for(token);
    const bool is_taken = adjoint->token != 0;
    if (ADJX_UNLIKELY(is_taken))
        adjoint = adjx_queue_map_reserve(&open_receives, 1) ? adjx_pool_get(sizeof *adjoint) : NULL;
    if (ADJX_UNLIKELY(adjoint == NULL))
        return NULL;
    /* Copying a cursor through the stack would stall until the packet just sent is in memory. */
    *adjoint = (adjx_adjoint_receive_t){
        .token = token, .cursor = {layout, shadow, .width = width}, .room = room};
    if (ADJX_UNLIKELY(is_taken))
        adjx_queue_map_push(&open_receives, token, &adjoint->link);
    if (waiting_fragments.keys != 0) {
        prefetch_after(token);
        add_waiting_fragments(adjoint);
    }
    return adjoint;
}

void adjx_adjoint_receive_close(adjx_adjoint_receive_t *adjoint)
{
    if (ADJX_LIKELY(adjoint == place_for(adjoint->token))) {
        adjoint->token = 0;
        return;
    }
    adjx_queue_map_remove(&open_receives, adjoint->token, &adjoint->link);
    adjx_pool_put(adjoint, sizeof *adjoint);
}

void adjx_adjoint_receives_close(void)
{
    size_t position = 0;
    for (adjx_link_t *fragment = NULL;
         (fragment = adjx_queue_map_pop_any(&waiting_fragments, &position)) != NULL;)
        adjx_arrival_free((adjx_arrival_t *)fragment);
    adjx_queue_map_destroy(&waiting_fragments);
    adjx_queue_map_destroy(&open_receives);
    memset(nearby, 0, sizeof nearby);
}
