#include "core/message/adjoint_receive.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/protocol/chunk.h"
#include "core/protocol/region.h"
#include "progress/call.h"

#define IN_PEERS_MEMORY (ADJX_PACKET_CHUNK | ADJX_PACKET_OFFER)

/* `data` is the adjoint, or for a chunk or an offer its place. */
typedef struct {
    adjx_link_t link;
    adjx_header_t header;
    bool has_arrived;
    size_t bytes;
    _Alignas(ADJX_CACHE_LINE) char data[];
} piece_t;

/* Both by token. A peer may be several sweeps ahead, so a token may have several adjoints. */
static adjx_queue_map_t waiting_pieces;
static adjx_queue_map_t open_receives;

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
    if (ADJX_UNLIKELY(header->width != adjoint->cursor.width || bytes > adjoint->room ||
                      (adjoint->is_done && bytes != adjoint->room) ||
                      adjx_cursor_move(&adjoint->cursor, move, data, bytes) != bytes)) {
        adjoint->status = ADJX_ERR_MISMATCH;
        adjoint->is_misfit = true;
        adjoint->found_width = header->width;
        return false;
    }
    adjoint->room -= bytes;
    return true;
}

static adjx_status_t add_chunk(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                               const adjx_piece_place_t *place)
{
    char *data = NULL;
    ADJX_TRY(adjx_location_resolve(place->peer, place->data, &data));
    adjx_chunk_t *const chunk = (adjx_chunk_t *)(void *)data;
    (void)add(adjoint, header, ADJX_MOVE_ADD, chunk->data, place->bytes);
    adjx_chunk_release(chunk, place->state);
    return ADJX_OK;
}

/* A withdrawn offer counts for nothing: its adjoint follows in other pieces. */
static adjx_status_t add_offer(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                               const adjx_piece_place_t *place)
{
    char *data = NULL;
    uint64_t open = place->state + ADJX_OFFER_OPEN;
    ADJX_TRY(adjx_location_resolve(place->peer, place->cell, &data));
    adjx_cell_t *const cell = (adjx_cell_t *)(void *)data;
    if (!atomic_compare_exchange_strong(&cell->state, &open, place->state + ADJX_OFFER_CLAIMED))
        return ADJX_OK;
    const adjx_status_t status = adjx_location_resolve(place->peer, place->data, &data);
    if (status == ADJX_OK && !add(adjoint, header, ADJX_MOVE_ADD_AND_ZERO, data, place->bytes))
        memset(data, 0, place->bytes);
    atomic_store_explicit(&cell->state, place->state + ADJX_OFFER_DONE, memory_order_release);
    return status;
}

ADJX_INLINE void add_piece(adjx_adjoint_receive_t *adjoint, const adjx_header_t *header,
                           const void *data, size_t bytes)
{
    if ((header->flags & IN_PEERS_MEMORY) == 0)
        (void)add(adjoint, header, ADJX_MOVE_ADD, data, bytes);
    else
        adjx_fault_on_failure(((header->flags & ADJX_PACKET_CHUNK) != 0 ? add_chunk : add_offer)(
            adjoint, header, data));
}

static void add_waiting_pieces(adjx_adjoint_receive_t *adjoint)
{
    while (!adjoint->is_done) {
        piece_t *const piece = (piece_t *)adjx_queue_map_first(&waiting_pieces, adjoint->token);
        if (piece == NULL || !piece->has_arrived)
            return;
        adjx_queue_map_remove(&waiting_pieces, adjoint->token, &piece->link);
        add_piece(adjoint, &piece->header, piece->data, piece->bytes);
        adjx_pool_put(piece, sizeof *piece + piece->bytes);
    }
}

adjx_adjoint_receive_t *adjx_adjoint_receive_find(uint64_t token)
{
    return (adjx_adjoint_receive_t *)adjx_queue_map_first(&open_receives, token);
}

bool adjx_adjoint_receive_has_begun(uint64_t token)
{
    return adjx_adjoint_receive_find(token)->has_begun ||
           adjx_queue_map_first(&waiting_pieces, token) != NULL;
}

static void on_bulk_arrived(const adjx_transfer_t *transfer)
{
    piece_t *const piece = transfer->owner;
    piece->has_arrived = true;
    piece->header.failure = (uint16_t)transfer->status;
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(piece->header.token);
    if (adjoint != NULL)
        add_waiting_pieces(adjoint);
}

static ADJX_NOINLINE adjx_status_t keep_piece(const adjx_header_t *header, size_t payload_bytes)
{
    const adjx_piece_place_t *const place = (const adjx_piece_place_t *)(header + 1);
    const bool is_bulk = (header->flags & ADJX_PACKET_RENDEZVOUS) != 0;
    const size_t bytes = is_bulk ? place->bytes : payload_bytes;
    adjx_transfer_t *const bulk = is_bulk ? adjx_transfer_create(0) : NULL;
    piece_t *const piece = (bulk != NULL) == is_bulk && adjx_queue_map_reserve(&waiting_pieces, 1)
                               ? adjx_pool_get(sizeof *piece + bytes)
                               : NULL;
    if (piece == NULL) {
        adjx_transfer_abandon(bulk);
        return ADJX_FAIL_MEMORY(bytes, "an arriving adjoint");
    }
    piece->header = *header;
    piece->bytes = bytes;
    piece->has_arrived = !is_bulk;
    adjx_queue_map_push(&waiting_pieces, header->token, &piece->link);
    if (bulk == NULL) {
        memcpy(piece->data, header + 1, bytes);
        return ADJX_OK;
    }
    bulk->done = on_bulk_arrived;
    bulk->owner = piece;
    adjx_transfer_receive(bulk, place->data, piece->data, bytes);
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_receive_on_piece(const adjx_header_t *header, size_t packet_bytes)
{
    const size_t bytes = packet_bytes - sizeof *header;
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(header->token);
    if (adjoint == NULL || adjoint->is_done || (header->flags & ADJX_PACKET_RENDEZVOUS) != 0 ||
        adjx_queue_map_first(&waiting_pieces, header->token) != NULL)
        return keep_piece(header, bytes);
    add_piece(adjoint, header, header + 1, bytes);
    return ADJX_OK;
}

adjx_adjoint_receive_t *adjx_adjoint_receive_open(uint64_t token, adjx_cursor_t cursor, size_t room)
{
    adjx_adjoint_receive_t *const adjoint =
        adjx_queue_map_reserve(&open_receives, 1) ? adjx_pool_get(sizeof *adjoint) : NULL;
    if (ADJX_UNLIKELY(adjoint == NULL))
        return NULL;
    *adjoint = (adjx_adjoint_receive_t){.token = token, .cursor = cursor, .room = room};
    adjx_queue_map_push(&open_receives, token, &adjoint->link);
    add_waiting_pieces(adjoint);
    return adjoint;
}

void adjx_adjoint_receive_close(adjx_adjoint_receive_t *adjoint)
{
    adjx_queue_map_remove(&open_receives, adjoint->token, &adjoint->link);
    adjx_pool_put(adjoint, sizeof *adjoint);
}

void adjx_adjoint_receives_close(void)
{
    size_t position = 0;
    for (piece_t *piece = NULL;
         (piece = (piece_t *)adjx_queue_map_pop_any(&waiting_pieces, &position)) != NULL;)
        adjx_pool_put(piece, sizeof *piece + piece->bytes);
    adjx_queue_map_destroy(&waiting_pieces);
    adjx_queue_map_destroy(&open_receives);
}
