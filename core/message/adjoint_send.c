#include "core/message/adjoint_send.h"

#include "core/base/clock.h"
#include "core/base/counters.h"
#include "core/base/prefetch.h"
#include "core/protocol/chunk.h"
#include "core/protocol/region.h"
#include "progress/task.h"
#include "transports/peer.h"

/* How long a full staging may stay full before the rest goes in bulk. */
#define CHUNK_PATIENCE (200 * ADJX_MICROSECOND)

/* On one tape. Every reversed message is compared with each of them. */
#define MOST_LOANS 128

/* A shadow that is still being read, in one of three ways. */
typedef struct {
    adjx_chore_t chore; /* runs while chunks are being filled */
    adjx_link_t by_lender;
    adjx_link_t in_tape;
    adjx_span_t span;
    adjx_outflow_t rest;
    adjx_cell_t *cell; /* while it is on offer */
    uint64_t offer;
    uint64_t stalled_since;
    bool is_in_chunks;
} loan_t;

static adjx_queue_map_t loans;

/* ---- Packets ---- */

static void on_departed(const adjx_transfer_t *transfer)
{
    adjx_tape_adjoint_departed(transfer->owner);
}

ADJX_INLINE void count_departure(adjx_tape_object_t *tape, adjx_transfer_t *transfer)
{
    if (tape == NULL)
        return;
    tape->departing++;
    transfer->owner = tape;
    transfer->done = on_departed;
}

/* The caller fills in what follows the header, and sends it. */
ADJX_INLINE adjx_status_t begin_packet(const adjx_outflow_t *outflow, uint8_t flags, size_t bytes,
                                       adjx_transfer_t **packet, adjx_header_t **header)
{
    *packet = adjx_packet_create(sizeof **header + bytes);
    if (ADJX_UNLIKELY(*packet == NULL))
        return ADJX_FAIL_MEMORY(bytes, "an adjoint");
    *header = adjx_packet_data(*packet);
    **header = (adjx_header_t){.kind = ADJX_PACKET_ADJOINT,
                               .flags = flags,
                               .label = outflow->tape != NULL ? outflow->tape->label : 0,
                               .width = (uint32_t)outflow->cursor.width,
                               .token = outflow->token};
    return ADJX_OK;
}

ADJX_INLINE void send_packet(const adjx_outflow_t *outflow, adjx_transfer_t *packet)
{
    count_departure(outflow->tape, packet);
    adjx_packet_send(packet, outflow->peer);
}

ADJX_INLINE adjx_status_t send_eager(const adjx_outflow_t *outflow, adjx_status_t failure)
{
    adjx_transfer_t *packet = NULL;
    adjx_header_t *header = NULL;
    adjx_cursor_t cursor = outflow->cursor;
    ADJX_TRY(begin_packet(outflow, ADJX_PACKET_LAST, outflow->bytes, &packet, &header));
    header->failure = (uint16_t)failure;
    if (ADJX_UNLIKELY(outflow->tape == NULL))
        header->flags |= ADJX_PACKET_FINAL;
    (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, header + 1, outflow->bytes);
    send_packet(outflow, packet);
    adjx_counters.eager_adjoints++;
    return ADJX_OK;
}

/* ---- Loans ---- */

/* NULL if the shadow cannot be lent, which only makes the adjoint go another way. */
static loan_t *open_loan(const adjx_outflow_t *outflow)
{
    loan_t *const loan = outflow->lender != NULL && outflow->tape->loan_count < MOST_LOANS &&
                                 adjx_queue_map_reserve(&loans, 1)
                             ? adjx_pool_get(sizeof *loan)
                             : NULL;
    if (loan == NULL)
        return NULL;
    loan->rest = *outflow;
    loan->span = adjx_record_span(outflow->lender, outflow->lender->shadow, outflow->cursor.width);
    adjx_list_append(&outflow->tape->loans, &loan->in_tape);
    outflow->tape->loan_count++;
    loan->cell = NULL;
    loan->stalled_since = 0;
    loan->is_in_chunks = false;
    adjx_queue_map_push(&loans, (uintptr_t)outflow->lender, &loan->by_lender);
    outflow->lender->flags |= ADJX_MESSAGE_LENT;
    return loan;
}

static void part_from_lender(loan_t *loan)
{
    adjx_queue_map_remove(&loans, (uintptr_t)loan->rest.lender, &loan->by_lender);
    adjx_list_remove(&loan->in_tape);
    loan->rest.tape->loan_count--;
    loan->rest.lender->flags &= (uint8_t)~ADJX_MESSAGE_LENT;
    loan->rest.lender = NULL;
}

/* Returns what was left to send, with its lender. */
static adjx_outflow_t close_loan(loan_t *loan)
{
    const adjx_outflow_t rest = loan->rest;
    if (loan->is_in_chunks)
        adjx_chore_end(&loan->chore);
    if (loan->cell != NULL)
        adjx_staging_return_cell(loan->cell);
    if (rest.lender != NULL)
        part_from_lender(loan);
    adjx_pool_put(loan, sizeof *loan);
    return rest;
}

/* ---- Bulk ---- */

static void on_shadow_read(const adjx_transfer_t *transfer)
{
    const adjx_outflow_t read = close_loan(transfer->owner);
    if (read.lender != NULL)
        memset(read.cursor.item, 0, read.bytes);
    adjx_tape_adjoint_departed(read.tape);
}

static ADJX_NOINLINE adjx_status_t send_bulk(const adjx_outflow_t *outflow)
{
    loan_t *const loan =
        outflow->may_wait_for_peer && outflow->cursor.layout->is_dense ? open_loan(outflow) : NULL;
    adjx_transfer_t *const bulk = adjx_bulk_create(loan != NULL ? 0 : outflow->bytes);
    adjx_transfer_t *packet = NULL;
    adjx_header_t *header = NULL;
    uint64_t key = 0;
    adjx_status_t status = bulk != NULL ? adjx_bulk_make_key(bulk, outflow->peer, &key)
                                        : ADJX_FAIL_MEMORY(outflow->bytes, "a copy of an adjoint");
    if (status == ADJX_OK)
        status = begin_packet(outflow, ADJX_PACKET_BULK | ADJX_PACKET_LAST,
                              sizeof(adjx_piece_place_t), &packet, &header);
    if (status != ADJX_OK) {
        adjx_transfer_abandon(bulk);
        if (loan != NULL)
            (void)close_loan(loan);
        return status;
    }
    *(adjx_piece_place_t *)(header + 1) =
        (adjx_piece_place_t){.bytes = outflow->bytes, .data = key};
    send_packet(outflow, packet);

    adjx_cursor_t cursor = outflow->cursor;
    count_departure(outflow->tape, bulk);
    if (loan != NULL) {
        bulk->owner = loan;
        bulk->done = on_shadow_read;
    } else {
        (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, adjx_bulk_staging(bulk),
                               outflow->bytes);
    }
    adjx_bulk_send(bulk, outflow->peer, loan != NULL ? cursor.item : adjx_bulk_staging(bulk),
                   outflow->bytes);
    adjx_counters.bulk_adjoints++;
    return ADJX_OK;
}

/* ---- Chunks ---- */

/* Sends the next chunk, unless the staging is full. */
static adjx_status_t send_chunk(adjx_outflow_t *rest, bool *is_full)
{
    adjx_transfer_t *packet = NULL;
    adjx_header_t *header = NULL;
    ADJX_TRY(begin_packet(rest, ADJX_PACKET_CHUNK, sizeof(adjx_piece_place_t), &packet, &header));
    adjx_chunk_t *const chunk = adjx_staging_take_chunk();
    *is_full = chunk == NULL;
    if (*is_full) {
        adjx_transfer_abandon(packet);
        return ADJX_OK;
    }
    adjx_prefetch_to_write(chunk->data, rest->bytes);
    const size_t bytes = adjx_cursor_move(&rest->cursor, ADJX_MOVE_PACK_AND_ZERO, chunk->data,
                                          adjx_min(rest->bytes, ADJX_CHUNK_BYTES));
    rest->bytes -= bytes;
    if (rest->bytes == 0) {
        header->flags |= ADJX_PACKET_LAST;
        adjx_counters.chunked_adjoints++;
    }
    *(adjx_piece_place_t *)(header + 1) =
        (adjx_piece_place_t){bytes, adjx_staging_location(chunk),
                             .state = atomic_load_explicit(&chunk->turn, memory_order_relaxed),
                             .peer = adjx_peer_alias(rest->peer)};
    send_packet(rest, packet);
    return ADJX_OK;
}

static void step_chunks(adjx_chore_t *chore)
{
    loan_t *const loan = (loan_t *)chore;
    bool is_full = false;
    adjx_fault_on_failure(send_chunk(&loan->rest, &is_full));
    if (!is_full)
        loan->stalled_since = 0;
    else if (loan->stalled_since == 0)
        loan->stalled_since = adjx_now();
    if (loan->rest.bytes != 0 && (!is_full || adjx_now() - loan->stalled_since < CHUNK_PATIENCE))
        return;
    const adjx_outflow_t rest = close_loan(loan);
    if (rest.bytes != 0)
        adjx_fault_on_failure(send_bulk(&rest));
}

/* As a chore, the filling alternates with adding what arrives, so both stay in the caches. */
static adjx_status_t send_chunks(const adjx_outflow_t *outflow)
{
    loan_t *const loan =
        outflow->bytes > ADJX_CHUNK_BYTES && !outflow->caller_computes ? open_loan(outflow) : NULL;
    if (loan != NULL) {
        loan->is_in_chunks = true;
        adjx_chore_begin(&loan->chore, step_chunks);
        step_chunks(&loan->chore);
        return ADJX_OK;
    }
    adjx_outflow_t rest = *outflow;
    for (bool is_full = false; rest.bytes != 0 && !is_full;)
        ADJX_TRY(send_chunk(&rest, &is_full));
    return rest.bytes != 0 ? send_bulk(&rest) : ADJX_OK;
}

/* ---- Offers ---- */

static adjx_status_t try_offer(const adjx_outflow_t *outflow, bool *is_offered)
{
    static uint64_t offers;
    const uint64_t location =
        outflow->cursor.layout->is_dense
            ? adjx_locate_for(outflow->peer, outflow->cursor.item, outflow->bytes)
            : 0;
    loan_t *const loan = location != 0 ? open_loan(outflow) : NULL;
    if (loan == NULL)
        return ADJX_OK;
    adjx_transfer_t *packet = NULL;
    adjx_header_t *header = NULL;
    loan->cell = adjx_staging_take_cell();
    const adjx_status_t status = loan->cell != NULL
                                     ? begin_packet(outflow, ADJX_PACKET_OFFER | ADJX_PACKET_LAST,
                                                    sizeof(adjx_piece_place_t), &packet, &header)
                                     : ADJX_OK;
    *is_offered = packet != NULL;
    if (!*is_offered) {
        (void)close_loan(loan);
        return status;
    }
    loan->offer = 4 * ++offers;
    atomic_store_explicit(&loan->cell->state, loan->offer + ADJX_OFFER_OPEN, memory_order_release);
    *(adjx_piece_place_t *)(header + 1) =
        (adjx_piece_place_t){outflow->bytes, location, adjx_staging_location(loan->cell),
                             loan->offer, adjx_peer_alias(outflow->peer)};
    send_packet(outflow, packet);
    return ADJX_OK;
}

static bool withdraw(const loan_t *loan)
{
    uint64_t open = loan->offer + ADJX_OFFER_OPEN;
    return atomic_compare_exchange_strong(&loan->cell->state, &open,
                                          loan->offer + ADJX_OFFER_WITHDRAWN);
}

/* The peer may not get to the offer until this rank has gone on. So wait about as long as staging
 * the shadow would take, and then stage it. */
static adjx_status_t settle_offer(loan_t *loan)
{
    const uint64_t patience = 20 * ADJX_MICROSECOND + loan->rest.bytes / 8;
    uint64_t deadline = 0;
    adjx_status_t status = ADJX_OK;
    bool is_withdrawn = false;
    for (adjx_wait_t wait = {0}; status == ADJX_OK && !is_withdrawn;) {
        const uint64_t state =
            atomic_load_explicit(&loan->cell->state, memory_order_acquire) - loan->offer;
        if (state == ADJX_OFFER_DONE)
            break;
        if (state == ADJX_OFFER_OPEN && deadline == 0)
            deadline = adjx_now() + patience;
        is_withdrawn = state == ADJX_OFFER_OPEN && adjx_now() > deadline && withdraw(loan);
        status = adjx_driver_wait_step(&wait);
    }
    if (status != ADJX_OK)
        (void)withdraw(loan);
    adjx_outflow_t rest = close_loan(loan);
    adjx_counters.direct_adjoints += !is_withdrawn;
    adjx_counters.withdrawn_adjoints += is_withdrawn;
    rest.caller_computes = false;
    if (is_withdrawn && status == ADJX_OK) {
        status = send_chunks(&rest);
        adjx_fault_on_failure(status);
    }
    return status;
}

/* ---- Choosing ---- */

static ADJX_NOINLINE adjx_status_t send_large(const adjx_outflow_t *outflow)
{
    if (!adjx_staging_reaches(outflow->peer)) {
        const size_t most = adjx_peer_shares_memory(outflow->peer)
                                ? ADJX_EAGER_BYTES
                                : ADJX_LARGEST_PACKET_BYTES - sizeof(adjx_header_t);
        return outflow->bytes <= most ? send_eager(outflow, ADJX_OK) : send_bulk(outflow);
    }
    bool is_offered = false;
    if (outflow->bytes >= ADJX_DIRECT_ADJOINT_BYTES)
        ADJX_TRY(try_offer(outflow, &is_offered));
    if (is_offered)
        return ADJX_OK;
    /* In bulk, the peer does the copying while this rank computes. */
    const bool overlaps = outflow->caller_computes && outflow->may_wait_for_peer &&
                          outflow->cursor.layout->is_dense && outflow->bytes > 4 * ADJX_CHUNK_BYTES;
    return overlaps ? send_bulk(outflow) : send_chunks(outflow);
}

adjx_status_t adjx_outflow_start(const adjx_outflow_t *outflow)
{
    ADJX_TRY(adjx_peer_connect(outflow->peer));
    return outflow->bytes < ADJX_SHARED_ADJOINT_BYTES ? send_eager(outflow, ADJX_OK)
                                                      : send_large(outflow);
}

void adjx_outflow_prepare(uint32_t peer, const void *shadow, size_t bytes)
{
    if (adjx_peer_connect(peer) == ADJX_OK) {
        (void)adjx_staging_reaches(peer);
        (void)adjx_locate_for(peer, shadow, bytes);
    }
}

static loan_t *loan_of(const adjx_message_record_t *lender)
{
    adjx_link_t *const link = adjx_queue_map_first(&loans, (uintptr_t)lender);
    return link != NULL ? ADJX_CONTAINER_OF(link, loan_t, by_lender) : NULL;
}

static adjx_status_t wait_for_return(const adjx_message_record_t *lender)
{
    loan_t *const loan = loan_of(lender);
    if (loan != NULL && loan->cell != NULL)
        ADJX_TRY(settle_offer(loan));
    const adjx_subject_t subject = {"the adjoint to be read by", adjx_record_comm(&lender->head),
                                    lender->rank, .tag = lender->tag};
    ADJX_WAIT_FOR(adjx_subject_copy, &subject, (lender->flags & ADJX_MESSAGE_LENT) == 0);
    return ADJX_OK;
}

adjx_status_t adjx_outflow_recall(adjx_message_record_t *lender)
{
    const adjx_status_t status = wait_for_return(lender);
    loan_t *const loan = status != ADJX_OK ? loan_of(lender) : NULL;
    if (loan != NULL && loan->is_in_chunks)
        (void)close_loan(loan);
    else if (loan != NULL)
        part_from_lender(loan);
    return status;
}

adjx_message_record_t *adjx_outflow_find_lender(adjx_tape_object_t *tape, adjx_span_t span)
{
    ADJX_LIST_EACH (link, &tape->loans) {
        const loan_t *const loan = ADJX_CONTAINER_OF(link, loan_t, in_tape);
        if (adjx_spans_overlap(loan->span, span))
            return loan->rest.lender;
    }
    return NULL;
}

adjx_status_t adjx_outflow_recall_span(adjx_tape_object_t *tape, adjx_span_t span)
{
    for (adjx_message_record_t *lender = NULL;
         (lender = adjx_outflow_find_lender(tape, span)) != NULL;)
        ADJX_TRY(adjx_outflow_recall(lender));
    return ADJX_OK;
}

adjx_status_t adjx_outflow_refuse(adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                  adjx_status_t failure)
{
    const adjx_outflow_t nothing = {.tape = tape, .peer = peer, .token = token};
    ADJX_TRY(adjx_peer_connect(peer));
    return send_eager(&nothing, failure);
}

void adjx_outflows_close(void)
{
    adjx_queue_map_destroy(&loans);
}
