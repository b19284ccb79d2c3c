#include "core/message/payload.h"

#include "core/protocol/heap.h"
#include "core/protocol/region.h"
#include "core/types/cursor.h"
#include "progress/task.h"

#define COPY_SLICE_BYTES ((size_t)256 << 10)

struct adjx_receipt {
    adjx_link_t link;
    adjx_message_request_t *send; /* NULL if it does not wait */
    void *copy;                   /* in adjx memory; NULL if there is none */
};

static adjx_queue_map_t receipts;

/* ---- Receipts ---- */

adjx_status_t adjx_receipt_create(uint32_t peer, adjx_receipt_t **receipt)
{
    ADJX_TRY(adjx_packet_introduce(peer));
    *receipt = adjx_queue_map_reserve(&receipts, 2) ? adjx_pool_get(sizeof **receipt) : NULL;
    if (*receipt == NULL)
        return ADJX_FAIL_MEMORY(sizeof **receipt, "a send that waits for its receiver");
    **receipt = (adjx_receipt_t){0};
    return ADJX_OK;
}

static void destroy_receipt(adjx_receipt_t *receipt)
{
    if (receipt->copy != NULL)
        adjx_heap_free(receipt->copy);
    adjx_pool_put(receipt, sizeof *receipt);
}

void adjx_receipt_await(adjx_receipt_t *receipt, adjx_message_request_t *send, uint64_t token,
                        adjx_payload_part_t part)
{
    adjx_queue_map_push(&receipts, 2 * token + part, &receipt->link);
    if (send->is_buffered)
        return;
    receipt->send = send;
    send->request.pending++;
    adjx_driver.expectations++;
}

adjx_status_t adjx_receipt_send(uint32_t peer, uint64_t token, adjx_payload_part_t part)
{
    return adjx_packet_post(
        peer, &(adjx_header_t){.kind = ADJX_PACKET_ACK, .token = 2 * token + part}, NULL, 0);
}

void adjx_receipt_on_packet(const adjx_header_t *header)
{
    adjx_receipt_t *const receipt = (adjx_receipt_t *)adjx_queue_map_pop(&receipts, header->token);
    if (receipt == NULL)
        return;
    if (receipt->send != NULL) {
        adjx_driver.expectations--;
        adjx_request_part_done(&receipt->send->request, ADJX_OK);
    }
    destroy_receipt(receipt);
}

void adjx_payloads_close(void)
{
    adjx_queue_map_destroy(&receipts);
}

/* ---- Sending ---- */

static void on_sent(const adjx_transfer_t *transfer)
{
    adjx_request_part_done(transfer->owner, transfer->status);
}

void adjx_send_await_transfer(adjx_message_request_t *send, adjx_transfer_t *transfer)
{
    if (send->is_buffered)
        return;
    transfer->done = on_sent;
    transfer->owner = send;
    send->request.pending++;
}

/* Sets the key only if the peer can read the payload, or a packed copy of it, in place. */
static adjx_status_t try_direct(const adjx_message_request_t *send, uint32_t peer, bool needs_copy,
                                adjx_payload_t *payload)
{
    void *copy = NULL;
    uint64_t location = adjx_locate_for(peer, payload->data, needs_copy ? 1 : payload->bytes);
    if (location != 0 && needs_copy)
        location = adjx_heap_allocate(payload->bytes, &copy) == ADJX_OK
                       ? adjx_locate_for(peer, copy, payload->bytes)
                       : 0;
    const adjx_status_t status =
        location != 0 ? adjx_receipt_create(peer, &payload->receipt) : ADJX_OK;
    if (payload->receipt == NULL) {
        if (copy != NULL)
            adjx_heap_free(copy);
        return status;
    }
    if (copy != NULL)
        adjx_move(ADJX_MOVE_PACK, send->layout, payload->data, payload->width, copy,
                  payload->bytes);
    payload->receipt->copy = copy;
    payload->key = location;
    return ADJX_OK;
}

adjx_status_t adjx_payload_prepare(const adjx_message_request_t *send, uint32_t peer,
                                   adjx_payload_t *payload)
{
    if (payload->bytes == 0)
        return ADJX_OK;
    const bool needs_copy =
        !send->layout->is_dense || send->is_buffered || send->mode == ADJX_SEND_COPIED ||
        (payload->width != 0 && send->copies_tangents) || payload->bytes <= adjx_fleeting_bytes;
    ADJX_TRY(try_direct(send, peer, needs_copy, payload));
    if (payload->receipt != NULL)
        return ADJX_OK;
    payload->transfer = adjx_transfer_create(needs_copy ? payload->bytes : 0);
    if (payload->transfer == NULL)
        return ADJX_FAIL_MEMORY(payload->bytes, "a copy of the message");
    if (needs_copy) {
        adjx_move(ADJX_MOVE_PACK, send->layout, payload->data, payload->width,
                  adjx_transfer_staging(payload->transfer), payload->bytes);
        payload->data = adjx_transfer_staging(payload->transfer);
    }
    return adjx_transfer_make_key(payload->transfer, peer, &payload->key);
}

void adjx_payload_launch(adjx_message_request_t *send, uint32_t peer, uint64_t token,
                         adjx_payload_part_t part, const adjx_payload_t *payload)
{
    if (payload->receipt != NULL)
        adjx_receipt_await(payload->receipt, send, token, part);
    if (payload->transfer != NULL) {
        adjx_send_await_transfer(send, payload->transfer);
        adjx_transfer_send(payload->transfer, peer, payload->data, payload->bytes);
    }
}

void adjx_payload_abandon(const adjx_payload_t *payload)
{
    if (payload->receipt != NULL)
        destroy_receipt(payload->receipt);
    adjx_transfer_abandon(payload->transfer);
}

/* ---- Receiving ---- */

typedef struct {
    adjx_task_t task;
    adjx_message_request_t *receive;
    adjx_cursor_t cursor;
    uint64_t location;
    size_t bytes;
    adjx_payload_part_t part;
} fetch_t;

static uint32_t sender_of(const adjx_message_request_t *receive)
{
    return adjx_group_peer(&receive->request.comm->group, (int)receive->found.source);
}

static void end_fetch(fetch_t *fetch, adjx_status_t status)
{
    adjx_request_part_done(&fetch->receive->request, status);
    adjx_pool_put(fetch, sizeof *fetch);
}

static void on_fetched(const adjx_transfer_t *transfer)
{
    fetch_t *const fetch = transfer->owner;
    if (!fetch->cursor.layout->is_dense && transfer->status == ADJX_OK)
        (void)adjx_cursor_move(&fetch->cursor, ADJX_MOVE_UNPACK, adjx_transfer_staging(transfer),
                               fetch->bytes);
    end_fetch(fetch, transfer->status);
}

static void copy_slice(adjx_task_t *task)
{
    fetch_t *const fetch = (fetch_t *)task;
    const uint32_t peer = sender_of(fetch->receive);
    char *data = NULL;
    adjx_status_t status = adjx_location_resolve(peer, fetch->location, &data);
    if (status == ADJX_OK) {
        const size_t moved = adjx_cursor_move(&fetch->cursor, ADJX_MOVE_UNPACK, data,
                                              adjx_min(fetch->bytes, COPY_SLICE_BYTES));
        fetch->location += moved;
        fetch->bytes -= moved;
    }
    if (status == ADJX_OK && fetch->bytes == 0)
        status = adjx_receipt_send(peer, fetch->receive->found.token, fetch->part);
    adjx_fault_on_failure(status);
    if (status == ADJX_OK && fetch->bytes == 0) {
        adjx_task_end(task);
        end_fetch(fetch, ADJX_OK);
    }
}

adjx_status_t adjx_payload_fetch(adjx_message_request_t *receive, uint64_t key,
                                 adjx_payload_part_t part, size_t bytes)
{
    const bool is_direct = (key & ADJX_LOCATION_BIT) != 0;
    const adjx_cursor_t cursor = part == ADJX_PAYLOAD_VALUES
                                     ? adjx_cursor_at(receive->layout, receive->buffer, 0)
                                     : adjx_receive_tangents(receive);
    if (bytes == 0)
        return is_direct ? adjx_receipt_send(sender_of(receive), receive->found.token, part)
                         : adjx_packet_discard_key(key);
    const bool is_dense = cursor.layout->is_dense;
    adjx_transfer_t *const transfer = is_direct ? NULL : adjx_transfer_create(is_dense ? 0 : bytes);
    fetch_t *const fetch = is_direct || transfer != NULL ? adjx_pool_get(sizeof *fetch) : NULL;
    if (fetch == NULL) {
        adjx_transfer_abandon(transfer);
        return ADJX_FAIL_MEMORY(bytes, "an arriving message");
    }
    *fetch = (fetch_t){.receive = receive, cursor, key, bytes, part};
    receive->request.pending++;
    if (transfer == NULL) {
        adjx_task_begin(&fetch->task, copy_slice);
        return ADJX_OK;
    }
    transfer->done = on_fetched;
    transfer->owner = fetch;
    adjx_transfer_receive(transfer, key,
                          is_dense ? fetch->cursor.item : adjx_transfer_staging(transfer), bytes);
    return ADJX_OK;
}
