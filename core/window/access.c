#include "core/window/access.h"

#include "core/collective/operator.h"
#include "core/message/message.h"
#include "core/protocol/parcel.h"
#include "progress/call.h"
#include "transports/host.h"
#include "transports/peer.h"

#include <stdlib.h>

/* An access as it travels. The target's layout follows, and then any data. A reply is data alone.
 */
typedef struct {
    uint64_t offset;
    uint64_t width;
    uint64_t bytes[2];
    uint64_t op;
    int32_t origin;
    uint32_t window;
    uint64_t action;
} order_t;

static adjx_queue_map_t unanswered; /* by token */

static size_t layout_bytes(const adjx_layout_t *layout)
{
    return sizeof *layout + layout->run_count * sizeof *layout->runs;
}

static bool reads(adjx_action_t action)
{
    return action >= ADJX_ACTION_READ;
}

static void send(adjx_parcel_t *parcel, uint32_t peer, uint8_t kind, uint64_t token)
{
    *parcel->header =
        (adjx_header_t){.kind = kind, .source = adjx_peer_alias(peer), .token = token};
    adjx_parcel_send(parcel, peer, NULL, NULL);
}

static const order_t *order_in(const adjx_arrival_t *arrival)
{
    return (const order_t *)(const void *)arrival->data;
}

/* ---- At the target ---- */

/* Half 0 is the values, and half 1 the shadows. */
static adjx_cursor_t cursor_in(const adjx_window_part_t *part, const adjx_layout_t *layout,
                               size_t offset, size_t half, size_t width)
{
    if (half == 0)
        return adjx_cursor_at(layout, part->values + offset, 0);
    return adjx_cursor_at(layout, part->shadow != NULL ? part->shadow + offset * width : NULL,
                          width);
}

static void act(adjx_action_t action, adjx_cursor_t cursor, char *packed, size_t bytes)
{
    if (cursor.item == NULL && reads(action))
        memset(packed, 0, bytes);
    else if (cursor.item != NULL && action == ADJX_ACTION_TAKE)
        (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, packed, bytes);
    else if (cursor.item != NULL && action == ADJX_ACTION_ADD)
        (void)adjx_cursor_move(&cursor, ADJX_MOVE_ADD, packed, bytes);
    else if (cursor.item != NULL)
        (void)adjx_cursor_move(&cursor, reads(action) ? ADJX_MOVE_PACK : ADJX_MOVE_UNPACK, packed,
                               bytes);
}

static adjx_cursor_t cursor_for(const adjx_window_object_t *window, const order_t *order,
                                size_t half)
{
    return cursor_in(&window->parts[window->comm->group.rank], (const adjx_layout_t *)(order + 1),
                     order->offset, half, order->width);
}

static char *data_of(const order_t *order)
{
    return (char *)(uintptr_t)(order + 1) + layout_bytes((const adjx_layout_t *)(order + 1));
}

static adjx_status_t serve(adjx_arrival_t *arrival)
{
    const order_t *const order = order_in(arrival);
    adjx_window_object_t *const window = adjx_handle_object(&adjx_windows, order->window);
    const adjx_action_t action = (adjx_action_t)order->action;
    const adjx_header_t request = arrival->header;
    const size_t reply_bytes = reads(action) ? order->bytes[0] + order->bytes[1] : 0;
    adjx_parcel_t reply = {0};
    adjx_status_t status = window != NULL
                               ? adjx_parcel_open(&reply, request.source, 0, reply_bytes)
                               : ADJX_FAIL(ADJX_ERR_MISMATCH,
                                           "rank %d accessed a window that is gone here; reverse a "
                                           "tape equally often on all ranks",
                                           order->origin);
    if (status == ADJX_OK && action == ADJX_ACTION_ADD) {
        adjx_list_append(&window->additions, &arrival->link);
    } else {
        char *packed = reads(action) ? reply.data : data_of(order);
        for (size_t half = 0; status == ADJX_OK && half < 2; packed += order->bytes[half++])
            if (order->bytes[half] != 0)
                act(action, cursor_for(window, order, half), packed, order->bytes[half]);
        adjx_arrival_free(arrival);
    }
    ADJX_TRY(status);
    send(&reply, request.source, ADJX_PACKET_ACCESS_REPLY, request.token);
    return ADJX_OK;
}

/* Any operator but a sum of reals is MPI's to apply. */
static adjx_status_t combine_values(const adjx_window_object_t *window, const order_t *order)
{
    const adjx_cursor_t cursor = cursor_for(window, order, 0);
    const size_t bytes = order->bytes[0];
    adjx_op_t op = (adjx_op_t)(uintptr_t)order->op;
    if (op == ADJX_SUM && cursor.layout->active_bytes != 0) {
        act(ADJX_ACTION_ADD, adjx_cursor_at(cursor.layout, cursor.item, 1), data_of(order), bytes);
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
        ADJX_TRY(ADJX_MPI(MPI_Reduce_local, data_of(order) + at, slice,
                          (int)(length / for_mpi.bytes), for_mpi.type, for_mpi.op));
        (void)adjx_cursor_move(&writer, ADJX_MOVE_UNPACK, slice, length);
    }
    return ADJX_OK;
}

static int compare_additions(const void *a, const void *b)
{
    const adjx_arrival_t *const left = *(adjx_arrival_t *const *)a;
    const adjx_arrival_t *const right = *(adjx_arrival_t *const *)b;
    const int by_rank = order_in(left)->origin - order_in(right)->origin;
    return by_rank != 0 ? by_rank
                        : (left->header.token > right->header.token) -
                              (left->header.token < right->header.token);
}

adjx_status_t adjx_additions_apply(adjx_window_object_t *window, bool includes_adjoints)
{
    size_t count = 0;
    ADJX_LIST_EACH (link, &window->additions)
        count++;
    adjx_arrival_t **const sorted = adjx_pool_get(count * sizeof(adjx_arrival_t *));
    if (sorted == NULL)
        return ADJX_FAIL_MEMORY(count * sizeof(adjx_arrival_t *), "ordering the accumulates");
    count = 0;
    ADJX_LIST_EACH (link, &window->additions)
        sorted[count++] = (adjx_arrival_t *)link;
    qsort(sorted, count, sizeof(adjx_arrival_t *), compare_additions);
    adjx_status_t status = ADJX_OK;
    for (size_t i = 0; i < count && status == ADJX_OK; i++) {
        const order_t *const order = order_in(sorted[i]);
        if (order->bytes[0] != 0)
            status = combine_values(window, order);
        if (order->bytes[1] != 0 && (includes_adjoints || order->bytes[0] != 0))
            act(ADJX_ACTION_ADD, cursor_for(window, order, 1), data_of(order) + order->bytes[0],
                order->bytes[1]);
    }
    adjx_pool_put(sorted, count * sizeof(adjx_arrival_t *));
    return status;
}

void adjx_additions_discard(adjx_window_object_t *window)
{
    ADJX_LIST_EACH (link, &window->additions)
        adjx_arrival_free((adjx_arrival_t *)link);
    adjx_list_init(&window->additions);
}

/* ---- At the origin ---- */

static void pack_origin(const adjx_access_t *access, size_t half, char *packed)
{
    act(half == 1 && access->zeroes_origin ? ADJX_ACTION_TAKE : ADJX_ACTION_READ,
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
    if (!is_packed && !reads(access->action))
        pack_origin(access, half, packed);
    act(access->action,
        cursor_in(&target->window->parts[target->rank], target->layout, target->offset, half,
                  access->width),
        packed, origin->bytes);
    if (!is_packed && reads(access->action))
        act(ADJX_ACTION_WRITE, origin->cursor, packed, origin->bytes);
    if (!is_packed)
        adjx_pool_put(packed, origin->bytes);
    return ADJX_OK;
}

static adjx_status_t send_order(adjx_access_t *access)
{
    const adjx_target_t *const target = &access->target;
    adjx_window_object_t *const window = target->window;
    const uint32_t peer = adjx_group_peer(&window->comm->group, target->rank);
    ADJX_TRY(adjx_peer_connect(peer));
    ADJX_TRY(adjx_packet_introduce(peer));
    if (!adjx_queue_map_reserve(&unanswered, 1))
        return ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "an access to a window");

    const order_t order = {target->offset,
                           access->width,
                           {access->halves[0].bytes, access->halves[1].bytes},
                           (uintptr_t)access->op,
                           window->comm->group.rank,
                           window->parts[target->rank].index,
                           access->action};
    const size_t lead = sizeof order + layout_bytes(target->layout);
    const size_t bytes = lead + (reads(access->action) ? 0 : order.bytes[0] + order.bytes[1]);
    const uint64_t token = adjx_next_token++;
    adjx_parcel_t parcel;
    ADJX_TRY(adjx_parcel_open(&parcel, peer, 0, bytes));
    char *const data = parcel.data;
    memcpy(data, &order, sizeof order);
    memcpy(data + sizeof order, target->layout, layout_bytes(target->layout));
    for (size_t half = 0; !reads(access->action) && half < 2; half++)
        pack_origin(access, half, data + lead + half * order.bytes[0]);
    send(&parcel, peer, ADJX_PACKET_ACCESS, token);

    adjx_queue_map_push(&unanswered, token, &access->link);
    window->has_sent_additions |= access->action == ADJX_ACTION_ADD;
    window->unanswered++;
    adjx_expectations_begin(1);
    return ADJX_OK;
}

adjx_status_t adjx_access_start(adjx_access_t *access)
{
    const adjx_target_t *const target = &access->target;
    const bool is_empty = access->halves[0].bytes + access->halves[1].bytes == 0;
    if (access->halves[1].bytes != 0)
        adjx_window_note_width(target->window, access->width);
    if (!is_empty &&
        (access->action == ADJX_ACTION_ADD || target->window->parts[target->rank].values == NULL))
        return send_order(access);
    for (size_t half = 0; half < 2; half++)
        if (access->halves[half].bytes != 0)
            ADJX_TRY(access_mapped_half(access, half));
    if (access->done != NULL)
        access->done(access);
    return ADJX_OK;
}

static void take_reply(adjx_arrival_t *arrival)
{
    adjx_access_t *const access =
        (adjx_access_t *)adjx_queue_map_pop(&unanswered, arrival->header.token);
    for (size_t half = 0; reads(access->action) && half < 2; half++)
        act(ADJX_ACTION_WRITE, access->halves[half].cursor,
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
        return serve(arrival);
    take_reply(arrival);
    return ADJX_OK;
}

static void on_fetched(adjx_arrival_t *arrival)
{
    /* After a fault, or once the endpoints are closing, there is nobody to answer. */
    if (arrival->status == ADJX_OK && adjx_is_running)
        adjx_fault_on_failure(take(arrival));
    else
        adjx_arrival_free(arrival);
}

/* An epoch's accesses end at its fence, so they need no credit. */
adjx_status_t adjx_access_on_packet(const adjx_header_t *header, size_t packet_bytes)
{
    adjx_arrival_t view;
    adjx_arrival_t *arrival = NULL;
    adjx_arrival_view(header->source, header, packet_bytes, 0, &view);
    ADJX_TRY(adjx_arrival_keep(&view, 0, &arrival));
    return arrival->has_data ? take(arrival) : adjx_arrival_fetch(arrival, on_fetched);
}

void adjx_accesses_close(void)
{
    adjx_queue_map_destroy(&unanswered);
}
