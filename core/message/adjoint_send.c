#include "core/message/adjoint_send.h"

#include "core/base/clock.h"
#include "core/base/counters.h"
#include "core/base/prefetch.h"
#include "core/protocol/bundle.h"
#include "core/protocol/chunk.h"
#include "core/protocol/credit.h"
#include "core/protocol/parcel.h"
#include "core/protocol/region.h"
#include "progress/task.h"
#include "transports/peer.h"

/* How long all chunks may stay in use before the rest goes as a parcel. */
#define CHUNK_PATIENCE (200 * ADJX_MICROSECOND)

/* On one tape. Every reversed message is compared with each of them. */
#define MOST_LOANS 128

/* A shadow that is still being read, in one of three ways. */
typedef struct {
    adjx_task_t task; /* runs while chunks are being filled */
    adjx_link_t by_lender;
    adjx_link_t in_tape;
    adjx_span_t span;
    adjx_adjoint_send_t rest;
    adjx_cell_t *cell; /* while it is on offer */
    uint64_t offer;
    uint64_t stalled_since;
    bool is_in_chunks;
} loan_t;

static adjx_queue_map_t loans;

uint64_t adjx_adjoint_exchanges;

/* ---- Parcels ---- */

static void on_departed(void *tape, adjx_status_t status)
{
    (void)status;
    adjx_tape_adjoint_departed(tape);
}

ADJX_INLINE adjx_header_t make_header(const adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                      size_t width, uint8_t flags)
{
    return (adjx_header_t){.kind = ADJX_PACKET_ADJOINT,
                           .flags = flags,
                           .last_direction = (uint16_t)(width - 1),
                           .label = tape != NULL ? tape->label : 0,
                           .sender = adjx_peer_alias(peer) % ADJX_MAX_PEERS,
                           .token = token};
}

ADJX_INLINE void write_header(const adjx_adjoint_send_t *adjoint, const adjx_parcel_t *parcel,
                              uint8_t flags)
{
    *parcel->header =
        make_header(adjoint->tape, adjoint->peer, adjoint->token, adjoint->cursor.width, flags);
}

ADJX_INLINE void send(const adjx_adjoint_send_t *adjoint, adjx_parcel_t *parcel)
{
    if (adjoint->tape != NULL)
        adjoint->tape->departing++;
    adjx_parcel_send(parcel, adjoint->peer, adjoint->tape != NULL ? on_departed : NULL,
                     adjoint->tape);
}

/* For a fragment in shared memory. */
ADJX_INLINE void send_place(const adjx_adjoint_send_t *adjoint, adjx_parcel_t *parcel,
                            uint8_t flags, adjx_shared_place_t place)
{
    write_header(adjoint, parcel, flags);
    *(adjx_shared_place_t *)(void *)parcel->data = place;
    send(adjoint, parcel);
}

ADJX_INLINE adjx_status_t send_copy(const adjx_adjoint_send_t *adjoint)
{
    adjx_parcel_t parcel;
    adjx_cursor_t cursor = adjoint->cursor;
    ADJX_TRY(adjx_parcel_open(&parcel, adjoint->peer, 0, adjoint->bytes));
    write_header(adjoint, &parcel, ADJX_PACKET_LAST);
    (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, parcel.data, adjoint->bytes);
    (*(adjx_parcel_is_large(&parcel) ? &adjx_counters.bulk_adjoints
                                     : &adjx_counters.eager_adjoints))++;
    send(adjoint, &parcel);
    return ADJX_OK;
}

/* If UCX takes it straight from the stack. */
ADJX_INLINE bool send_tiny(const adjx_header_t *header, uint32_t peer, void *shadow, size_t bytes)
{
    adjx_tiny_packet_t packet;
    packet.header = *header;
    adjx_move_block(ADJX_MOVE_PACK, shadow, packet.payload, bytes, 0);
    if (!adjx_packet_try_send(peer, &packet, sizeof packet.header + bytes))
        return false;
    adjx_move_block(ADJX_MOVE_ZERO, shadow, packet.payload, bytes, 0);
    return true;
}

ADJX_INLINE bool make_room(uint32_t peer, size_t bytes, adjx_tape_object_t *tape)
{
    if (adjx_bundle_has_room(peer, bytes, tape))
        return true;
    if (!adjx_wire_is_gathering || !adjx_peer_is_connected(peer) ||
        !adjx_bundle_open(peer, bytes, on_departed, tape))
        return false;
    tape->departing++;
    return true;
}

bool adjx_adjoint_send_small(const adjx_message_record_t *receive, void *given,
                             const adjx_sweep_t *sweep)
{
    adjx_tape_object_t *const tape = sweep->tape;
    const bool goes_alone = !adjx_wire_is_gathering && adjx_wire_open_transfers() == 0;
    if (goes_alone && receive->arrived_bytes > ADJX_TINY_BYTES)
        return false;
    void *const shadow = adjx_sweep_shadow(sweep, receive->shadow, given);
    if (receive->rank == ADJX_PROC_NULL || receive->failure != ADJX_OK || shadow == NULL ||
        tape->loan_count != 0)
        return false;
    const adjx_layout_t *const layout = adjx_record_layout(receive);
    const uint32_t peer = adjx_group_peer(&adjx_record_comm(&receive->head)->group, receive->rank);
    const size_t data_bytes =
        adjx_layout_active_bytes(layout, receive->arrived_bytes) * sweep->width;
    const size_t bytes = sizeof(adjx_header_t) + data_bytes;
    if (!adjx_bundle_takes(peer, data_bytes) || !adjx_credit_is_quiet(peer, data_bytes))
        return false;
    const adjx_header_t header =
        make_header(tape, peer, receive->token, sweep->width, ADJX_PACKET_LAST);
    if (make_room(peer, bytes, tape)) {
        adjx_header_t *const packet = adjx_bundle_append(peer, bytes);
        *packet = header;
        adjx_move(ADJX_MOVE_PACK_AND_ZERO, layout, shadow, sweep->width, packet + 1, data_bytes);
    } else if (data_bytes > ADJX_TINY_BYTES || !layout->is_dense ||
               !send_tiny(&header, peer, shadow, data_bytes)) {
        return false;
    }
    adjx_peer_account(peer)->exchange = adjx_adjoint_exchanges;
    adjx_credit_spend_quietly(peer, data_bytes);
    adjx_counters.eager_adjoints++;
    return true;
}

/* ---- Loans ---- */

/* NULL if the shadow cannot be lent, which only makes the adjoint go another way. */
static loan_t *open_loan(const adjx_adjoint_send_t *adjoint)
{
    loan_t *const loan = adjoint->lender != NULL && adjoint->tape->loan_count < MOST_LOANS &&
                                 adjx_queue_map_reserve(&loans, 1)
                             ? adjx_pool_get(sizeof *loan)
                             : NULL;
    if (loan == NULL)
        return NULL;
    loan->rest = *adjoint;
    loan->span = adjx_record_span(adjoint->lender, adjoint->cursor.item, adjoint->cursor.width);
    adjx_list_append(&adjoint->tape->loans, &loan->in_tape);
    adjoint->tape->loan_count++;
    loan->cell = NULL;
    loan->stalled_since = 0;
    loan->is_in_chunks = false;
    adjx_queue_map_push(&loans, (uintptr_t)adjoint->lender, &loan->by_lender);
    adjoint->lender->flags |= ADJX_MESSAGE_LENT;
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
static adjx_adjoint_send_t close_loan(loan_t *loan)
{
    const adjx_adjoint_send_t rest = loan->rest;
    if (loan->is_in_chunks)
        adjx_task_end(&loan->task);
    if (loan->cell != NULL)
        adjx_cell_return(loan->cell);
    if (rest.lender != NULL)
        part_from_lender(loan);
    adjx_pool_put(loan, sizeof *loan);
    return rest;
}

static void on_shadow_read(void *loan, adjx_status_t status)
{
    const adjx_adjoint_send_t read = close_loan(loan);
    (void)status;
    if (read.lender != NULL)
        memset(read.cursor.item, 0, read.bytes);
    adjx_tape_adjoint_departed(read.tape);
}

/* UCX may read the shadow in place if the forward run waited for the peer too. */
static ADJX_NOINLINE adjx_status_t send_parcel(const adjx_adjoint_send_t *adjoint)
{
    loan_t *const loan =
        adjoint->may_wait_for_peer && adjoint->cursor.layout->is_dense &&
                adjoint->bytes > adjx_threshold(adjoint->peer, ADJX_THRESHOLD_PACKET)
            ? open_loan(adjoint)
            : NULL;
    if (loan == NULL)
        return send_copy(adjoint);
    adjx_parcel_t parcel;
    const adjx_status_t status =
        adjx_parcel_open_large(&parcel, adjoint->peer, 0, adjoint->bytes, adjoint->cursor.item);
    if (status != ADJX_OK) {
        (void)close_loan(loan);
        return status;
    }
    write_header(adjoint, &parcel, ADJX_PACKET_LAST);
    adjoint->tape->departing++;
    adjx_parcel_send(&parcel, adjoint->peer, on_shadow_read, loan);
    adjx_counters.bulk_adjoints++;
    return ADJX_OK;
}

/* ---- Chunks ---- */

/* Sends the next chunk, unless all are in use. */
static adjx_status_t send_chunk(adjx_adjoint_send_t *rest, bool *is_full)
{
    adjx_parcel_t parcel;
    ADJX_TRY(adjx_parcel_open_small(&parcel, 0, sizeof(adjx_shared_place_t)));
    adjx_slot_t *const chunk = adjx_chunk_take();
    *is_full = chunk == NULL;
    if (*is_full) {
        adjx_parcel_abandon(&parcel);
        return ADJX_OK;
    }
    adjx_prefetch_to_write(chunk->data, rest->bytes);
    const size_t bytes = adjx_cursor_move(&rest->cursor, ADJX_MOVE_PACK_AND_ZERO, chunk->data,
                                          adjx_min(rest->bytes, ADJX_CHUNK_BYTES));
    rest->bytes -= bytes;
    adjx_counters.chunked_adjoints += rest->bytes == 0;
    send_place(
        rest, &parcel, rest->bytes == 0 ? ADJX_PACKET_CHUNK | ADJX_PACKET_LAST : ADJX_PACKET_CHUNK,
        (adjx_shared_place_t){bytes, adjx_chunk_location(chunk), .state = adjx_slot_turn(chunk)});
    return ADJX_OK;
}

static void step_chunks(adjx_task_t *task)
{
    loan_t *const loan = (loan_t *)task;
    bool is_full = false;
    adjx_fault_on_failure(send_chunk(&loan->rest, &is_full));
    if (!is_full)
        loan->stalled_since = 0;
    else if (loan->stalled_since == 0)
        loan->stalled_since = adjx_now();
    if (loan->rest.bytes != 0 && (!is_full || adjx_now() - loan->stalled_since < CHUNK_PATIENCE))
        return;
    const adjx_adjoint_send_t rest = close_loan(loan);
    if (rest.bytes != 0)
        adjx_fault_on_failure(send_parcel(&rest));
}

/* As a task, the filling alternates with adding what arrives, so both stay in the caches. */
static adjx_status_t send_chunks(const adjx_adjoint_send_t *adjoint)
{
    loan_t *const loan =
        adjoint->bytes > ADJX_CHUNK_BYTES && !adjoint->caller_computes ? open_loan(adjoint) : NULL;
    if (loan != NULL) {
        loan->is_in_chunks = true;
        adjx_task_begin(&loan->task, step_chunks);
        step_chunks(&loan->task);
        return ADJX_OK;
    }
    adjx_adjoint_send_t rest = *adjoint;
    for (bool is_full = false; rest.bytes != 0 && !is_full;)
        ADJX_TRY(send_chunk(&rest, &is_full));
    return rest.bytes != 0 ? send_parcel(&rest) : ADJX_OK;
}

/* ---- Offers ---- */

static adjx_status_t try_offer(const adjx_adjoint_send_t *adjoint, bool *is_offered)
{
    static uint64_t offers;
    const uint64_t location =
        adjoint->cursor.layout->is_dense
            ? adjx_locate_for(adjoint->peer, adjoint->cursor.item, adjoint->bytes)
            : 0;
    loan_t *const loan = location != 0 ? open_loan(adjoint) : NULL;
    if (loan == NULL)
        return ADJX_OK;
    adjx_parcel_t parcel = {0};
    loan->cell = adjx_cell_take();
    const adjx_status_t status =
        loan->cell != NULL ? adjx_parcel_open_small(&parcel, 0, sizeof(adjx_shared_place_t))
                           : ADJX_OK;
    *is_offered = parcel.packet != NULL;
    if (!*is_offered) {
        (void)close_loan(loan);
        return status;
    }
    loan->offer = 4 * ++offers;
    atomic_store_explicit(&loan->cell->state, loan->offer + ADJX_OFFER_OPEN, memory_order_release);
    send_place(adjoint, &parcel, ADJX_PACKET_OFFER | ADJX_PACKET_LAST,
               (adjx_shared_place_t){adjoint->bytes, location, adjx_chunk_location(loan->cell),
                                     loan->offer});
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
    adjx_adjoint_send_t rest = close_loan(loan);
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

static ADJX_NOINLINE adjx_status_t send_large(const adjx_adjoint_send_t *adjoint)
{
    if (!adjx_chunks_reach(adjoint->peer))
        return send_parcel(adjoint);
    bool is_offered = false;
    if (adjoint->bytes >= adjx_threshold(adjoint->peer, ADJX_THRESHOLD_OFFER))
        ADJX_TRY(try_offer(adjoint, &is_offered));
    if (is_offered)
        return ADJX_OK;
    /* By rendezvous, the peer does the copying while this rank computes. */
    const bool overlaps = adjoint->caller_computes && adjoint->may_wait_for_peer &&
                          adjoint->cursor.layout->is_dense &&
                          adjoint->bytes > adjx_threshold(adjoint->peer, ADJX_THRESHOLD_OVERLAP);
    return overlaps ? send_parcel(adjoint) : send_chunks(adjoint);
}

static ADJX_NOINLINE adjx_status_t wait_for_credit(const adjx_adjoint_send_t *adjoint)
{
    const adjx_subject_t subject = {"earlier adjoints to be added by",
                                    adjx_record_comm(&adjoint->receive->head),
                                    adjoint->receive->rank, .tag = ADJX_PROC_NULL};
    ADJX_WAIT_FOR(adjx_subject_copy, &subject, adjx_credit_is_left(adjoint->peer));
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_send_start(const adjx_adjoint_send_t *adjoint)
{
    const uint32_t peer = adjoint->peer;
    ADJX_TRY(adjx_peer_connect(peer));
    if (ADJX_UNLIKELY(!adjx_credit_is_left(peer)) &&
        adjx_peer_account(peer)->exchange != adjx_adjoint_exchanges)
        ADJX_TRY(wait_for_credit(adjoint));
    adjx_peer_account(peer)->exchange = adjx_adjoint_exchanges;
    adjx_credit_spend(peer, adjoint->bytes);
    return adjx_adjoint_is_large(adjoint->bytes) ? send_large(adjoint) : send_copy(adjoint);
}

void adjx_adjoint_send_prepare(uint32_t peer, const void *shadow, size_t bytes)
{
    if (adjx_peer_connect(peer) == ADJX_OK) {
        (void)adjx_chunks_reach(peer);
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

adjx_status_t adjx_adjoint_send_recall(adjx_message_record_t *lender)
{
    const adjx_status_t status = wait_for_return(lender);
    loan_t *const loan = status != ADJX_OK ? loan_of(lender) : NULL;
    if (loan != NULL && loan->is_in_chunks)
        (void)close_loan(loan);
    else if (loan != NULL)
        part_from_lender(loan);
    return status;
}

adjx_message_record_t *adjx_adjoint_send_find_lender(adjx_tape_object_t *tape, adjx_span_t span)
{
    ADJX_LIST_EACH (link, &tape->loans) {
        const loan_t *const loan = ADJX_CONTAINER_OF(link, loan_t, in_tape);
        if (adjx_spans_overlap(loan->span, span))
            return loan->rest.lender;
    }
    return NULL;
}

adjx_status_t adjx_adjoint_send_recall_span(adjx_tape_object_t *tape, adjx_span_t span)
{
    for (adjx_message_record_t *lender = NULL;
         (lender = adjx_adjoint_send_find_lender(tape, span)) != NULL;)
        ADJX_TRY(adjx_adjoint_send_recall(lender));
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_send_refuse(adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                       adjx_status_t failure)
{
    const adjx_adjoint_send_t nothing = {.tape = tape, .peer = peer, .token = token};
    ADJX_TRY(adjx_peer_connect(peer));
    adjx_parcel_t parcel;
    ADJX_TRY(adjx_parcel_open_small(&parcel, 0, 0));
    write_header(&nothing, &parcel,
                 tape != NULL ? ADJX_PACKET_LAST : ADJX_PACKET_LAST | ADJX_PACKET_FINAL);
    parcel.header->failure = (uint8_t)failure;
    send(&nothing, &parcel);
    return ADJX_OK;
}

void adjx_adjoint_sends_close(void)
{
    adjx_queue_map_destroy(&loans);
}
