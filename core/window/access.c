#include "core/window/access.h"

#include "core/comm/trace.h"
#include "core/message/message.h"
#include "core/window/target.h"
#include "progress/call.h"
#include "transports/ucx/peer.h"

static adjx_queue_map_t unanswered; /* by token */

static void pack_origin(const adjx_access_t *access, size_t half, char *packed)
{
    adjx_action_apply(half == 1 && access->zeroes_origin ? ADJX_ACTION_TAKE : ADJX_ACTION_READ,
                      access->halves[half].cursor, packed, access->halves[half].bytes);
}

static adjx_status_t access_mapped_half(const adjx_access_t *access, size_t half)
{
    const adjx_target_t *const target = &access->target;
    const adjx_half_t *const origin = &access->halves[half];
    const bool is_packed = origin->cursor.item != NULL && origin->cursor.layout->is_dense;
    char *const packed = is_packed ? origin->cursor.item : adjx_pool_get(origin->bytes);
    if (packed == NULL)
        return ADJX_FAIL_MEMORY(origin->bytes, "an access to a window");
    if (!is_packed && !adjx_action_reads(access->action))
        pack_origin(access, half, packed);
    adjx_action_apply(access->action,
                      adjx_part_cursor(target->window, target->shadows, target->rank,
                                       target->layout, target->offset, half, access->width),
                      packed, origin->bytes);
    if (!is_packed && adjx_action_reads(access->action))
        adjx_action_apply(ADJX_ACTION_WRITE, origin->cursor, packed, origin->bytes);
    if (!is_packed)
        adjx_pool_put(packed, origin->bytes);
    return ADJX_OK;
}

static adjx_rma_header_t header_for(const adjx_access_t *access)
{
    const adjx_target_t *const target = &access->target;
    const adjx_comm_object_t *const comm = target->window->comm;
    return (adjx_rma_header_t){
        .offset = target->offset,
        .count = target->count,
        .bytes = {access->halves[0].bytes, access->halves[1].bytes},
        .op = (uintptr_t)access->op,
        .ticket = access->ticket,
        .barriers = comm->barriers,
        .collectives = adjx_window_collectives(target->window),
        .sweeps = adjx_window_sweep_count(target->window),
        .label = access->label,
        .width = (uint32_t)access->width,
        .origin = comm->group.rank,
        .window = target->window->parts[target->rank].index,
        .shadow_window = target->shadows != NULL ? target->shadows->parts[target->rank].index : 0,
        .action = access->action,
        .flags = access->flags,
    };
}

static adjx_status_t send_to_target(adjx_access_t *access, uint32_t peer, uint64_t token)
{
    const adjx_target_t *const target = &access->target;
    adjx_window_object_t *const window = target->window;
    ADJX_TRY(adjx_peer_connect(peer));
    ADJX_TRY(adjx_packet_introduce(peer));
    if (!adjx_queue_map_reserve(&unanswered, 1))
        return ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "an access to a window");

    const adjx_rma_header_t rma = header_for(access);
    const bool has_data = !adjx_action_reads(access->action);
    const size_t lead = adjx_rma_header_bytes(target->layout);
    adjx_am_t am;
    ADJX_TRY(
        adjx_am_open(&am, peer, 0, lead + (has_data ? rma.bytes[0] + rma.bytes[1] : 0), false));
    memcpy(am.data, &rma, sizeof rma);
    memcpy(am.data + sizeof rma, target->layout, lead - sizeof rma);
    for (size_t half = 0; has_data && half < 2; half++)
        pack_origin(access, half, am.data + lead + half * rma.bytes[0]);
    *am.header = (adjx_header_t){
        .kind = ADJX_PACKET_ACCESS, .source = adjx_peer_alias(peer), .token = token};
    access->may_be_overtaken = adjx_am_has_transfer(&am);
    adjx_am_send(&am, peer, NULL);

    access->token = token;
    adjx_queue_map_push(&unanswered, token, &access->link);
    if ((access->flags & ADJX_RMA_RECORDED) != 0)
        access->ticket = token;
    window->has_sent_additions |=
        access->action == ADJX_ACTION_ADD && (access->flags & ADJX_RMA_LOCKED) == 0;
    window->unanswered++;
    adjx_expectations_begin(1);
    return ADJX_OK;
}

static bool needs_target(const adjx_access_t *access)
{
    const adjx_target_t *const target = &access->target;
    if ((access->flags & ~(unsigned)ADJX_RMA_LOCKED) != 0)
        return true;
    return access->halves[0].bytes + access->halves[1].bytes != 0 &&
           (access->action == ADJX_ACTION_ADD ||
            (target->window->hides_shadows && access->halves[1].bytes != 0) ||
            target->window->parts[target->rank].values == NULL ||
            (target->shadows != NULL && target->shadows->parts[target->rank].values == NULL));
}

adjx_status_t adjx_access_start(adjx_access_t *access)
{
    const adjx_target_t *const target = &access->target;
    const size_t bytes = access->halves[0].bytes + access->halves[1].bytes;
    const uint64_t token = adjx_next_token++;
    const uint32_t peer = target->rank != ADJX_PROC_NULL
                              ? adjx_group_peer(&target->window->comm->group, target->rank)
                              : 0;
    if (access->halves[1].bytes != 0 && (access->flags & ADJX_RMA_LOCKED) == 0)
        adjx_window_note_width(target->window, access->width);
    if (ADJX_UNLIKELY(adjx_is_tracing) && bytes != 0)
        adjx_trace_add(access->halves[0].bytes != 0 ? ADJX_TRACE_ACCESS : ADJX_TRACE_ADJOINT_ACCESS,
                       peer, 0, token, bytes);
    if (needs_target(access))
        return send_to_target(access, peer, token);
    for (size_t half = 0; half < 2; half++)
        if (access->halves[half].bytes != 0)
            ADJX_TRY(access_mapped_half(access, half));
    if (access->done != NULL)
        access->done(access);
    return ADJX_OK;
}

/* ---- Accesses that belong to no request ---- */

static void on_detached_done(adjx_access_t *access)
{
    adjx_detached_access_t *const detached = (adjx_detached_access_t *)access;
    detached->is_done = true;
    if (detached->is_wanted)
        return;
    adjx_window_object_t *const window = access->target.window;
    adjx_pool_put(detached, sizeof *detached + detached->bytes);
    adjx_window_release(window);
}

adjx_status_t adjx_detached_access_start(const adjx_access_t *access,
                                         adjx_detached_access_t **detached)
{
    const size_t fetched = adjx_action_reads(access->action) ? access->halves[1].bytes : 0;
    adjx_detached_access_t *const made = adjx_pool_get(sizeof *made + fetched);
    if (made == NULL)
        return ADJX_FAIL_MEMORY(fetched, "an access to a window");
    *made = (adjx_detached_access_t){*access, .is_wanted = true, .bytes = fetched};
    made->access.done = on_detached_done;
    if (fetched != 0)
        made->access.halves[1].cursor = adjx_cursor_of_bytes(made->fetched);
    access->target.window->references++;
    const adjx_status_t status = adjx_access_start(&made->access);
    if (status == ADJX_OK) {
        *detached = made;
    } else {
        made->is_done = true;
        adjx_detached_access_drop(made);
    }
    return status;
}

void adjx_detached_access_drop(adjx_detached_access_t *detached)
{
    detached->is_wanted = false;
    if (detached->is_done)
        on_detached_done(&detached->access);
}

adjx_status_t adjx_detached_access_await(const adjx_detached_access_t *detached, const char *what)
{
    const adjx_target_t *const target = &detached->access.target;
    const bool may_be_held =
        (detached->access.flags & (ADJX_RMA_ACQUIRES | ADJX_RMA_REVERSES)) != 0;
    const adjx_wait_reason_t reason = {what,
                                       target->window->comm,
                                       target->rank,
                                       ADJX_PROC_NULL,
                                       may_be_held ? ADJX_NEEDS_RMA_TURN : ADJX_NEEDS_NOTHING,
                                       .number = detached->access.token};
    ADJX_WAIT_FOR(adjx_wait_reason_copy, &reason, detached->is_done);
    return ADJX_OK;
}

/* ---- Tickets ---- */

void adjx_ticket_return(const adjx_window_object_t *window, int rank, uint64_t ticket)
{
    if (ticket != 0 && adjx_is_running && adjx_driver.fault.status == ADJX_OK)
        adjx_fault_on_failure(adjx_packet_tell(adjx_group_peer(&window->comm->group, rank),
                                               ADJX_PACKET_TICKET_RETURNED, ticket, NULL, 0));
}

adjx_status_t adjx_ticket_fail(const adjx_failure_t *cause)
{
    adjx_fault_on_failure(adjx_failure_raise(cause));
    return adjx_driver_health();
}

/* ---- Packets ---- */

static void take_reply(adjx_arrival_t *arrival)
{
    adjx_access_t *const access =
        (adjx_access_t *)adjx_queue_map_pop(&unanswered, arrival->header.token);
    for (size_t half = 0; adjx_action_reads(access->action) && half < 2; half++)
        adjx_action_apply(ADJX_ACTION_WRITE, access->halves[half].cursor,
                          (char *)(uintptr_t)arrival->data + half * access->halves[0].bytes,
                          access->halves[half].bytes);
    adjx_arrival_free(arrival);
    access->target.window->unanswered--;
    adjx_expectations_end(1);
    if (access->done != NULL)
        access->done(access);
}

static adjx_status_t take(adjx_arrival_t *arrival)
{
    if (arrival->header.kind == ADJX_PACKET_ACCESS)
        return adjx_target_take(arrival);
    take_reply(arrival);
    return ADJX_OK;
}

static void on_fetched(adjx_arrival_t *arrival)
{
    adjx_rma_fetches--;
    /* After a fault, or once the endpoints are closing, there is nobody to answer. */
    if (arrival->status == ADJX_OK && adjx_is_running)
        adjx_fault_on_failure(take(arrival));
    else
        adjx_arrival_free(arrival);
}

/* An epoch's accesses end at its fence or its flush, so they need no credit. */
adjx_status_t adjx_access_on_packet(const adjx_header_t *header, size_t packet_bytes)
{
    adjx_arrival_t view;
    if (header->kind == ADJX_PACKET_TICKET_RETURNED)
        return adjx_target_take_back(header);
    ADJX_TRY(adjx_am_view(header, packet_bytes, 0, &view));
    adjx_arrival_t *const arrival = adjx_arrival_keep(&view, sizeof view);
    if (arrival == NULL)
        return ADJX_FAIL_MEMORY(view.bytes, "arriving data");
    if (arrival->has_data)
        return take(arrival);
    adjx_rma_fetches++;
    return adjx_am_fetch(arrival, on_fetched);
}

void adjx_accesses_close(void)
{
    adjx_queue_map_destroy(&unanswered);
    adjx_targets_close();
}
