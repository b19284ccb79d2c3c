#include "core/window/target.h"

#include "core/collective/operator.h"
#include "core/comm/trace.h"
#include "core/window/owner.h"
#include "progress/call.h"
#include "progress/thread.h"
#include "transports/mpi/host.h"
#include "transports/ucx/peer.h"

#include <stdlib.h>

/* RMA requests that wait for a thread of the application, or for its adjoint code to pause. */
static adjx_link_t deferred = ADJX_LIST_INIT(deferred);
size_t adjx_rma_fetches;

static adjx_window_object_t *window_at(uint32_t index)
{
    return index != 0 ? adjx_handle_object(&adjx_windows, index) : NULL;
}

static adjx_cursor_t cursor_for(const adjx_window_object_t *window, const adjx_rma_header_t *rma,
                                size_t half)
{
    return adjx_part_cursor(window, window_at(rma->shadow_window), window->comm->group.rank,
                            adjx_rma_target_layout(rma), rma->offset, half, rma->width);
}

static char *data_of(const adjx_rma_header_t *rma)
{
    return (char *)(uintptr_t)rma + adjx_rma_header_bytes(adjx_rma_target_layout(rma));
}

static void free_all(adjx_link_t *requests)
{
    ADJX_LIST_EACH (link, requests)
        adjx_arrival_free((adjx_arrival_t *)link);
    adjx_list_init(requests);
}

/* ---- Additions ---- */

/* Any operator but a sum of reals is MPI's to apply. */
static adjx_status_t combine_values(const adjx_window_object_t *window,
                                    const adjx_rma_header_t *rma)
{
    const adjx_cursor_t cursor = cursor_for(window, rma, 0);
    const size_t bytes = rma->bytes[0];
    adjx_op_t op = (adjx_op_t)(uintptr_t)rma->op;
    if (op == ADJX_SUM && cursor.layout->active_bytes != 0) {
        adjx_action_apply(ADJX_ACTION_ADD, adjx_cursor_at(cursor.layout, cursor.item, 1),
                          data_of(rma), bytes);
        return ADJX_OK;
    }
    adjx_reduction_t reduction;
    adjx_mpi_reduction_t for_mpi;
    ADJX_TRY(adjx_reduction_resolve(op, cursor.layout, &reduction));
    ADJX_TRY(adjx_reduction_for_mpi(&reduction, false, NULL, &for_mpi));
    _Alignas(max_align_t) char slice[4096];
    adjx_cursor_t writer = cursor;
    adjx_cursor_t reader = cursor;
    for (size_t at = 0; at < bytes; at += sizeof slice) {
        const size_t length =
            adjx_cursor_move(&reader, ADJX_MOVE_PACK, slice, adjx_min(bytes - at, sizeof slice));
        ADJX_TRY(ADJX_MPI(MPI_Reduce_local, data_of(rma) + at, slice, (int)(length / for_mpi.bytes),
                          for_mpi.type, for_mpi.op));
        (void)adjx_cursor_move(&writer, ADJX_MOVE_UNPACK, slice, length);
    }
    return ADJX_OK;
}

static int compare_additions(const void *a, const void *b)
{
    const adjx_arrival_t *const left = *(adjx_arrival_t *const *)a;
    const adjx_arrival_t *const right = *(adjx_arrival_t *const *)b;
    const int by_rank = adjx_rma_header_of(left)->origin - adjx_rma_header_of(right)->origin;
    return by_rank != 0 ? by_rank
                        : (left->header.token > right->header.token) -
                              (left->header.token < right->header.token);
}

static adjx_status_t add(const adjx_window_object_t *window, const adjx_rma_header_t *rma)
{
    if (rma->bytes[1] != 0)
        adjx_action_apply(ADJX_ACTION_ADD, cursor_for(window, rma, 1), data_of(rma) + rma->bytes[0],
                          rma->bytes[1]);
    return rma->bytes[0] != 0 ? combine_values(window, rma) : ADJX_OK;
}

/* Applies and frees the waiting additions: all of them, or with `origin` only its adjoints. */
static adjx_status_t apply_waiting(adjx_window_object_t *window, bool includes_adjoints,
                                   const int32_t *origin)
{
    size_t room = 0;
    size_t count = 0;
    ADJX_LIST_EACH (link, &window->additions)
        room += sizeof(adjx_arrival_t *);
    adjx_arrival_t **const sorted = adjx_pool_get(room);
    if (sorted == NULL)
        return ADJX_FAIL_MEMORY(room, "ordering the accumulates");
    ADJX_LIST_EACH (link, &window->additions) {
        const adjx_rma_header_t *const rma = adjx_rma_header_of((adjx_arrival_t *)link);
        if (origin == NULL || (rma->origin == *origin && rma->bytes[0] == 0))
            sorted[count++] = (adjx_arrival_t *)link;
    }
    qsort(sorted, count, sizeof(adjx_arrival_t *), compare_additions);
    adjx_status_t status = ADJX_OK;
    for (size_t i = 0; i < count && status == ADJX_OK; i++) {
        if (includes_adjoints || adjx_rma_header_of(sorted[i])->bytes[0] != 0)
            status = add(window, adjx_rma_header_of(sorted[i]));
        adjx_list_remove(&sorted[i]->link);
        adjx_arrival_free(sorted[i]);
    }
    adjx_pool_put(sorted, room);
    return status;
}

adjx_status_t adjx_additions_apply(adjx_window_object_t *window, bool includes_adjoints)
{
    return apply_waiting(window, includes_adjoints, NULL);
}

void adjx_additions_discard(adjx_window_object_t *window)
{
    free_all(&window->additions);
}

/* ---- Serving ---- */

static bool waits_for_fence(const adjx_rma_header_t *rma)
{
    return rma->action == ADJX_ACTION_ADD && (rma->flags & ADJX_RMA_LOCKED) == 0;
}

/* A reversed mark stands for the origin's own loads, so it brings their adjoints in. */
static bool reverses_mark(const adjx_rma_header_t *rma)
{
    return (rma->flags & ADJX_RMA_MARK) != 0 && (rma->flags & ADJX_RMA_REVERSES) != 0;
}

static adjx_status_t apply(adjx_window_object_t *window, const adjx_arrival_t *arrival, char *reply)
{
    const adjx_rma_header_t *const rma = adjx_rma_header_of(arrival);
    const adjx_action_t action = (adjx_action_t)rma->action;
    if ((rma->flags & ADJX_RMA_RECORDED) != 0)
        ADJX_TRY(adjx_ticket_issue(window, arrival));
    if (reverses_mark(rma))
        return apply_waiting(window, true, &rma->origin);
    if (action == ADJX_ACTION_ADD)
        return waits_for_fence(rma) ? ADJX_OK : add(window, rma);
    char *packed = adjx_action_reads(action) ? reply : data_of(rma);
    for (size_t half = 0; half < 2; packed += rma->bytes[half++])
        if (rma->bytes[half] != 0)
            adjx_action_apply(action, cursor_for(window, rma, half), packed, rma->bytes[half]);
    return ADJX_OK;
}

static adjx_status_t find_window(const adjx_rma_header_t *rma, adjx_window_object_t **window)
{
    *window = window_at(rma->window);
    if (*window != NULL && (rma->shadow_window == 0 || window_at(rma->shadow_window) != NULL))
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "rank %d accessed a window that is gone here; reverse a tape equally often on "
                     "all ranks",
                     rma->origin);
}

/* Takes over the request, and answers it. */
static adjx_status_t serve(adjx_arrival_t *arrival)
{
    const adjx_rma_header_t *const rma = adjx_rma_header_of(arrival);
    const adjx_header_t request = arrival->header;
    const size_t bytes = rma->bytes[0] + rma->bytes[1];
    adjx_window_object_t *window = NULL;
    adjx_am_t reply = {0};
    adjx_status_t status = find_window(rma, &window);
    if (status == ADJX_OK)
        status = adjx_am_open(&reply, request.source, 0,
                              adjx_action_reads((adjx_action_t)rma->action) ? bytes : 0, false);
    if (status == ADJX_OK && (status = apply(window, arrival, reply.data)) != ADJX_OK)
        adjx_rendezvous_abandon(&reply.rendezvous);
    if (status == ADJX_OK && waits_for_fence(rma))
        adjx_list_append(&window->additions, &arrival->link);
    else
        adjx_arrival_free(arrival);
    ADJX_TRY(status);
    if (ADJX_UNLIKELY(adjx_is_tracing) && bytes != 0)
        adjx_trace_add(ADJX_TRACE_ACCESS_SERVED, request.source, 0, request.token, bytes);
    *reply.header = (adjx_header_t){.kind = ADJX_PACKET_ACCESS_REPLY,
                                    .source = adjx_peer_alias(request.source),
                                    .token = request.token};
    adjx_am_send(&reply, request.source, NULL);
    return ADJX_OK;
}

/* ---- Under locks ---- */

static adjx_status_t grant_locks(adjx_window_object_t *window)
{
    adjx_lock_queue_t *const locks = &window->locks;
    while (!adjx_list_is_empty(&locks->waiting)) {
        adjx_arrival_t *const first = (adjx_arrival_t *)locks->waiting.next;
        const bool is_exclusive = adjx_rma_header_of(first)->action == ADJX_ACTION_WRITE;
        if (locks->holders != 0 && (is_exclusive || locks->is_exclusive))
            break;
        adjx_list_remove(&first->link);
        locks->holders++;
        window->parts[adjx_rma_header_of(first)->origin].holds_our_lock = true;
        locks->is_exclusive = is_exclusive;
        ADJX_TRY(serve(first));
    }
    return ADJX_OK;
}

static adjx_status_t change_lock(adjx_window_object_t *window, adjx_arrival_t *arrival)
{
    adjx_lock_queue_t *const locks = &window->locks;
    if ((adjx_rma_header_of(arrival)->flags & ADJX_RMA_ACQUIRES) != 0) {
        adjx_list_append(&locks->waiting, &arrival->link);
    } else {
        locks->holders--;
        window->parts[adjx_rma_header_of(arrival)->origin].holds_our_lock = false;
        ADJX_TRY(serve(arrival));
    }
    return grant_locks(window);
}

/* Whether another thread may be running the application's own adjoint code: in a callback, or in an
 * AD tool between two calls that reverse entries. */
static bool is_reversed_elsewhere(const adjx_window_object_t *window)
{
    const adjx_tape_object_t *const tape = adjx_owner_tape(window);
    if (tape == NULL || tape->count == 0)
        return false;
    const void *const thread = tape->is_busy ? tape->caller : window->sweeps.tool_thread;
    return thread != NULL && thread != &adjx_calling_sweep;
}

/* The application may read an element while another rank does, and so add to its shadow just when
 * that rank's adjoint comes. And an operator of MPI's needs a thread that may call MPI. */
static bool must_wait(const adjx_rma_header_t *rma)
{
    const adjx_window_object_t *const window = window_at(rma->window);
    if (window == NULL)
        return false;
    if ((rma->flags & ADJX_RMA_REVERSES) != 0)
        return (rma->action == ADJX_ACTION_ADD || reverses_mark(rma)) &&
               (adjx_thread_is_current() || is_reversed_elsewhere(window));
    return adjx_thread_is_current() && adjx_host.thread_level != MPI_THREAD_MULTIPLE &&
           ((adjx_op_t)(uintptr_t)rma->op != ADJX_SUM ||
            adjx_rma_target_layout(rma)->active_bytes == 0);
}

void adjx_target_defer(adjx_arrival_t *arrival)
{
    if (arrival != NULL)
        adjx_list_append(&deferred, &arrival->link);
}

static adjx_status_t serve_adjoint(adjx_arrival_t *arrival)
{
    adjx_arrival_t *next = NULL;
    const adjx_status_t status = adjx_ticket_pass_turn(arrival, &next);
    adjx_target_defer(next);
    if (status == ADJX_OK)
        return serve(arrival);
    adjx_arrival_free(arrival);
    return status;
}

bool adjx_targets_are_idle(void)
{
    return adjx_rma_fetches == 0 && adjx_list_is_empty(&deferred);
}

/* Accumulates keep their order. Adjoints whose turn has come need none among themselves. */
bool adjx_targets_catch_up(void)
{
    bool has_served = false;
    bool holds_accumulates = false;
    adjx_owner_on_poll();
    for (adjx_link_t *kept = &deferred; adjx_is_running && kept->next != &deferred;) {
        adjx_arrival_t *const arrival = (adjx_arrival_t *)kept->next;
        const bool reverses = (adjx_rma_header_of(arrival)->flags & ADJX_RMA_REVERSES) != 0;
        if (must_wait(adjx_rma_header_of(arrival)) || (holds_accumulates && !reverses)) {
            holds_accumulates |= !reverses;
            kept = &arrival->link;
            continue;
        }
        adjx_list_remove(&arrival->link);
        adjx_fault_on_failure(reverses ? serve_adjoint(arrival) : serve(arrival));
        has_served = true;
    }
    return has_served;
}

adjx_status_t adjx_target_take(adjx_arrival_t *arrival)
{
    const adjx_rma_header_t *const rma = adjx_rma_header_of(arrival);
    adjx_window_object_t *const window = window_at(rma->window);
    if (window == NULL || (rma->flags & ADJX_RMA_LOCKED) == 0)
        return serve(arrival);
    if ((rma->flags & (ADJX_RMA_ACQUIRES | ADJX_RMA_RELEASES)) != 0)
        return change_lock(window, arrival);
    if ((rma->flags & ADJX_RMA_REVERSES) != 0)
        adjx_target_defer(adjx_ticket_await_turn(arrival));
    else if (rma->action == ADJX_ACTION_ADD)
        adjx_target_defer(arrival);
    else
        return serve(arrival);
    (void)adjx_targets_catch_up();
    return ADJX_OK;
}

adjx_status_t adjx_target_take_back(const adjx_header_t *ticket)
{
    adjx_arrival_t *freed[2];
    adjx_ticket_take_back(ticket, freed);
    adjx_target_defer(freed[0]);
    adjx_target_defer(freed[1]);
    (void)adjx_targets_catch_up();
    return ADJX_OK;
}

/* ---- For the search for deadlocks ---- */

static bool is_request(const adjx_arrival_t *arrival, uint32_t peer, uint64_t token)
{
    return arrival != NULL && arrival->header.source == peer && arrival->header.token == token;
}

/* Locks are granted in order, so every waiter needs all present holders to unlock. */
static int find_holder(const adjx_window_object_t *window)
{
    for (int rank = 0; rank < window->comm->group.size; rank++)
        if (window->parts[rank].holds_our_lock)
            return rank;
    return ADJX_PROC_NULL;
}

static int find_blocker_in(const adjx_window_object_t *window, uint32_t peer, uint64_t token)
{
    ADJX_LIST_EACH (link, &window->locks.waiting)
        if (is_request((const adjx_arrival_t *)link, peer, token))
            return find_holder(window);
    ADJX_LIST_EACH (link, &window->tickets) {
        const adjx_ticket_t *const ticket = (const adjx_ticket_t *)link;
        if (is_request(ticket->adjoint, peer, token))
            return adjx_ticket_find_blocker(ticket);
    }
    return ADJX_PROC_NULL;
}

bool adjx_target_find_blocker(uint32_t peer, uint64_t token, uint32_t *blocker)
{
    for (uint32_t index = 0; index < adjx_windows.capacity && adjx_targets_are_idle(); index++) {
        const adjx_window_object_t *const window = window_at(index);
        const int rank = window != NULL ? find_blocker_in(window, peer, token) : ADJX_PROC_NULL;
        if (rank == ADJX_PROC_NULL)
            continue;
        *blocker = adjx_group_peer(&window->comm->group, rank);
        return true;
    }
    return false;
}

/* ---- Closing ---- */

void adjx_target_abandon(adjx_window_object_t *window)
{
    free_all(&window->additions);
    free_all(&window->locks.waiting);
}

void adjx_targets_close(void)
{
    free_all(&deferred);
    adjx_rma_fetches = 0;
    adjx_tickets_close();
}
