#include "core/message/intake.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "progress/driver.h"

typedef struct {
    adjx_link_t link;
    adjx_header_t header;
    bool has_arrived;
    size_t bytes;
    _Alignas(ADJX_CACHE_LINE) char data[];
} piece_t;

/* Both by token. A peer may be several sweeps ahead, so a token may have several adjoints. */
static adjx_queue_map_t waiting_pieces;
static adjx_queue_map_t open_intakes;

ADJX_INLINE void add_piece(adjx_intake_t *intake, const adjx_header_t *header, const void *data,
                           size_t bytes)
{
    if (ADJX_UNLIKELY(header->failure != ADJX_OK)) {
        intake->status = header->failure;
    } else if (intake->cursor.item != NULL && intake->status == ADJX_OK && bytes != 0) {
        if (ADJX_UNLIKELY(header->width != intake->cursor.width || bytes > intake->room ||
                          adjx_cursor_move(&intake->cursor, ADJX_MOVE_ADD, data, bytes) != bytes)) {
            intake->status = ADJX_ERR_MISMATCH;
            intake->is_misfit = true;
            intake->found_width = header->width;
        }
        intake->room -= bytes;
    }
    intake->is_done = (header->flags & ADJX_PACKET_LAST) != 0;
    if (intake->is_done && intake->is_open) {
        adjx_queue_map_remove(&open_intakes, intake->token, &intake->link);
        intake->is_open = false;
    }
}

static void add_waiting_pieces(adjx_intake_t *intake)
{
    while (!intake->is_done) {
        piece_t *const piece = (piece_t *)adjx_queue_map_first(&waiting_pieces, intake->token);
        if (piece == NULL || !piece->has_arrived)
            return;
        adjx_queue_map_remove(&waiting_pieces, intake->token, &piece->link);
        add_piece(intake, &piece->header, piece->data, piece->bytes);
        adjx_pool_put(piece, sizeof *piece + piece->bytes);
    }
}

static void on_bulk_arrived(const adjx_transfer_t *transfer)
{
    piece_t *const piece = transfer->owner;
    piece->has_arrived = true;
    piece->header.failure = (uint16_t)transfer->status;
    adjx_intake_t *const intake =
        (adjx_intake_t *)adjx_queue_map_first(&open_intakes, piece->header.token);
    if (intake != NULL)
        add_waiting_pieces(intake);
}

static ADJX_NOINLINE adjx_status_t keep_piece(const adjx_header_t *header, size_t bytes)
{
    const bool is_bulk = (header->flags & ADJX_PACKET_BULK) != 0;
    adjx_transfer_t *const bulk = is_bulk ? adjx_bulk_create(0) : NULL;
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
    adjx_bulk_receive(bulk, adjx_header_extension(header)->value_key, piece->data, bytes);
    return ADJX_OK;
}

adjx_status_t adjx_intake_on_piece(const adjx_header_t *header, size_t packet_bytes)
{
    const size_t bytes = adjx_packet_value_bytes(header, packet_bytes);
    adjx_intake_t *const intake =
        (adjx_intake_t *)adjx_queue_map_first(&open_intakes, header->token);
    if (intake == NULL || (header->flags & ADJX_PACKET_BULK) != 0 ||
        adjx_queue_map_first(&waiting_pieces, header->token) != NULL)
        return keep_piece(header, bytes);
    add_piece(intake, header, header + 1, bytes);
    return ADJX_OK;
}

static adjx_status_t wait_until_done(const adjx_intake_t *intake)
{
    ADJX_WAIT_UNTIL(intake->is_done);
    return ADJX_OK;
}

adjx_status_t adjx_intake_run(adjx_intake_t *intake)
{
    add_waiting_pieces(intake);
    if (intake->is_done)
        return ADJX_OK;
    if (ADJX_UNLIKELY(!adjx_queue_map_reserve(&open_intakes, 1))) {
        /* The adjoint would be left over for the next sweep. */
        adjx_failure_keep(&adjx_driver.fault,
                          ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "awaiting an adjoint"));
        return ADJX_ERR_NO_MEMORY;
    }
    adjx_queue_map_push(&open_intakes, intake->token, &intake->link);
    intake->is_open = true;
    const adjx_status_t status = wait_until_done(intake);
    if (ADJX_UNLIKELY(intake->is_open))
        adjx_queue_map_remove(&open_intakes, intake->token, &intake->link);
    return status;
}

void adjx_intakes_close(void)
{
    size_t position = 0;
    for (piece_t *piece = NULL;
         (piece = (piece_t *)adjx_queue_map_pop_any(&waiting_pieces, &position)) != NULL;)
        adjx_pool_put(piece, sizeof *piece + piece->bytes);
    adjx_queue_map_destroy(&waiting_pieces);
    adjx_queue_map_destroy(&open_intakes);
}
