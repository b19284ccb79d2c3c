#include "core/message/loan.h"

#include "core/base/counters.h"
#include "core/protocol/chunk.h"
#include "core/protocol/region.h"
#include "core/protocol/threshold.h"
#include "progress/task.h"

/* How long a pipeline waits for a peer that takes nothing, before it packs the rest into staging.
 */
#define PIPELINE_PATIENCE (200 * ADJX_MICROSECOND)

/* On one tape. Every reversed message is compared with each of them. */
#define MOST_LOANS 128

typedef struct {
    adjx_task_t task; /* of a pipeline */
    adjx_link_t by_lender;
    adjx_link_t in_tape;
    adjx_message_record_t *lender;
    adjx_tape_object_t *tape;
    adjx_span_t span;
    adjx_outgoing_adjoint_t rest;
    adjx_cell_t *cell; /* NULL unless it is on offer */
    uint64_t offer;    /* the serial number in the cell */
    uint64_t stalled_since;
} loan_t;

static adjx_queue_map_t loans;

static loan_t *open_loan(const adjx_outgoing_adjoint_t *adjoint, adjx_message_record_t *lender,
                         adjx_tape_object_t *tape)
{
    loan_t *const loan = tape->loan_count < MOST_LOANS && adjx_queue_map_reserve(&loans, 1)
                             ? adjx_pool_get(sizeof *loan)
                             : NULL;
    if (loan == NULL)
        return NULL;
    *loan = (loan_t){.lender = lender,
                     .tape = tape,
                     .span = adjx_record_span(lender, adjoint->cursor.item, adjoint->cursor.width),
                     .rest = *adjoint};
    adjx_list_append(&tape->loans, &loan->in_tape);
    tape->loan_count++;
    adjx_queue_map_push(&loans, (uintptr_t)lender, &loan->by_lender);
    lender->flags |= ADJX_MESSAGE_LENT;
    return loan;
}

static void close_loan(loan_t *loan)
{
    if (loan->task.step != NULL)
        adjx_task_end(&loan->task);
    if (loan->cell != NULL)
        adjx_cell_return(loan->rest.peer, loan->cell);
    adjx_queue_map_remove(&loans, (uintptr_t)loan->lender, &loan->by_lender);
    adjx_list_remove(&loan->in_tape);
    loan->tape->loan_count--;
    loan->lender->flags &= (uint8_t)~ADJX_MESSAGE_LENT;
    adjx_pool_put(loan, sizeof *loan);
}

/* ---- Pipelines ----
 * Packing a fragment alternates with adding those that arrive, so both stay in the caches. */

/* A sweep must not wait for a peer where the forward run did not, so mostly it waits only a
 * little. If the primal send had to wait for this rank, this rank may wait for the peer to poll. */
static bool should_pause(loan_t *loan)
{
    const uint32_t peer = loan->rest.peer;
    const bool is_congested = adjx_outbox_is_congested(peer);
    if (!is_congested && (!adjx_peer_stream(peer)->maps_chunks || adjx_chunk_is_free())) {
        loan->stalled_since = 0;
        return false;
    }
    if (loan->stalled_since == 0)
        loan->stalled_since = adjx_now();
    return (is_congested && (loan->lender->flags & ADJX_MESSAGE_SENDER_WAITS) != 0) ||
           adjx_now() - loan->stalled_since < PIPELINE_PATIENCE;
}

static void step_pipeline(adjx_task_t *task)
{
    loan_t *const loan = (loan_t *)task;
    if (should_pause(loan))
        return;
    adjx_fault_on_failure(adjx_adjoint_send_fragment(&loan->rest));
    if (loan->rest.bytes == 0)
        close_loan(loan);
}

/* ---- Offers ---- */

/* Where the peer finds the shadow, or 0. An offer to this process saves only one pass. */
static uint64_t locate_shadow(const adjx_outgoing_adjoint_t *adjoint)
{
    const uint32_t peer = adjoint->peer;
    if (!adjoint->cursor.layout->is_dense ||
        adjoint->bytes < adjx_threshold(peer, ADJX_THRESHOLD_OFFER))
        return 0;
    if (adjx_peer_is_self(peer))
        return adjoint->bytes > ADJX_EAGER_BYTES ? (uintptr_t)adjoint->cursor.item : 0;
    return adjx_chunks_reach(peer) ? adjx_locate_for(peer, adjoint->cursor.item, adjoint->bytes)
                                   : 0;
}

static adjx_status_t send_offer(loan_t *loan, uint64_t location)
{
    static uint64_t offers;
    const uint32_t peer = loan->rest.peer;
    loan->offer = 4 * ++offers;
    atomic_store_explicit(&loan->cell->state, loan->offer + ADJX_OFFER_OPEN, memory_order_release);
    return adjx_adjoint_send_offer(
        &loan->rest, &(adjx_offer_t){loan->rest.bytes, location,
                                     adjx_cell_location(peer, loan->cell), loan->offer});
}

static bool withdraw(const loan_t *loan)
{
    uint64_t open = loan->offer + ADJX_OFFER_OPEN;
    return atomic_compare_exchange_strong(&loan->cell->state, &open,
                                          loan->offer + ADJX_OFFER_WITHDRAWN);
}

/* The peer may not get to the offer until this rank has gone on. So wait about as long as packing
 * the shadow would take, and then withdraw the offer and pack it. */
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
        /* If this process has not claimed its own offer in a round with nothing to do, it won't. */
        const bool is_in_vain = adjx_peer_is_self(loan->rest.peer) && wait.idle_rounds != 0;
        is_withdrawn =
            state == ADJX_OFFER_OPEN && (is_in_vain || adjx_now() > deadline) && withdraw(loan);
        status = adjx_driver_wait_step(&wait);
    }
    if (status != ADJX_OK)
        (void)withdraw(loan);
    adjx_counters.direct_adjoints += !is_withdrawn;
    adjx_counters.withdrawn_adjoints += is_withdrawn;
    adjx_cell_return(loan->rest.peer, loan->cell);
    loan->cell = NULL;
    if (is_withdrawn && status == ADJX_OK)
        adjx_task_begin(&loan->task, step_pipeline);
    else
        close_loan(loan);
    return status;
}

/* ---- Lending and recalling ---- */

adjx_status_t adjx_loan_try(adjx_outgoing_adjoint_t *adjoint, adjx_message_record_t *lender,
                            adjx_tape_object_t *tape, bool is_driven)
{
    const uint64_t location = locate_shadow(adjoint);
    const bool may_pipeline =
        is_driven && adjoint->bytes > adjx_threshold(adjoint->peer, ADJX_THRESHOLD_PACKET);
    loan_t *const loan = location != 0 || may_pipeline ? open_loan(adjoint, lender, tape) : NULL;
    if (loan == NULL)
        return ADJX_OK;
    adjx_status_t status = ADJX_OK;
    if (location != 0 && (loan->cell = adjx_cell_take(adjoint->peer)) != NULL) {
        status = send_offer(loan, location);
    } else if (may_pipeline) {
        adjx_task_begin(&loan->task, step_pipeline);
    } else {
        close_loan(loan);
        return ADJX_OK;
    }
    if (status != ADJX_OK)
        close_loan(loan);
    adjoint->bytes = 0;
    return status;
}

static loan_t *loan_of(const adjx_message_record_t *lender)
{
    return ADJX_CONTAINER_OF(adjx_queue_map_first(&loans, (uintptr_t)lender), loan_t, by_lender);
}

static adjx_status_t wait_for_return(const adjx_message_record_t *lender)
{
    if (loan_of(lender)->cell != NULL)
        ADJX_TRY(settle_offer(loan_of(lender)));
    const adjx_subject_t subject = {"the adjoint to be read by", adjx_record_comm(&lender->head),
                                    lender->rank, .tag = lender->tag};
    ADJX_WAIT_FOR(adjx_subject_copy, &subject, (lender->flags & ADJX_MESSAGE_LENT) == 0);
    return ADJX_OK;
}

adjx_status_t adjx_loan_recall(adjx_message_record_t *lender)
{
    ADJX_ASSERT((lender->flags & ADJX_MESSAGE_LENT) != 0);
    const adjx_status_t status = wait_for_return(lender);
    if ((lender->flags & ADJX_MESSAGE_LENT) != 0)
        close_loan(loan_of(lender));
    return status;
}

adjx_message_record_t *adjx_loan_find_lender(const adjx_tape_object_t *tape, adjx_span_t span)
{
    ADJX_LIST_EACH (link, &tape->loans) {
        const loan_t *const loan = ADJX_CONTAINER_OF(link, loan_t, in_tape);
        if (adjx_spans_overlap(loan->span, span))
            return loan->lender;
    }
    return NULL;
}

ADJX_NOINLINE adjx_status_t adjx_loans_recall_span(const adjx_tape_object_t *tape, adjx_span_t span)
{
    for (adjx_message_record_t *lender = NULL;
         (lender = adjx_loan_find_lender(tape, span)) != NULL;)
        ADJX_TRY(adjx_loan_recall(lender));
    return ADJX_OK;
}

void adjx_loans_close(void)
{
    adjx_queue_map_destroy(&loans);
}
