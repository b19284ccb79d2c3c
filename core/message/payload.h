/* The values or the tangents of a message too large for its packet. The packet carries a key for
 * each: a UCX bulk transfer, or a location in memory that the receiver maps and copies from. */
#pragma once

#include "core/message/message.h"
#include "core/types/cursor.h"

typedef enum {
    ADJX_PAYLOAD_VALUES,
    ADJX_PAYLOAD_TANGENTS
} adjx_payload_part_t;

/* What a sender waits to hear about: a match, or that a location has been read. */
typedef struct adjx_receipt adjx_receipt_t;

typedef struct {
    const void *data;
    size_t width;
    size_t bytes;
    uint64_t key;
    adjx_transfer_t *transfer;
    adjx_receipt_t *receipt;
} adjx_payload_t;

/* Prepare, send the packet, and then launch; or abandon, if anything before that fails. */
adjx_status_t adjx_payload_prepare(const adjx_message_request_t *send, uint32_t peer,
                                   adjx_payload_t *payload);
void adjx_payload_launch(adjx_message_request_t *send, uint32_t peer, uint64_t token,
                         adjx_payload_part_t part, const adjx_payload_t *payload);
void adjx_payload_abandon(const adjx_payload_t *payload);

/* Makes `send` wait for the transfer, unless it is buffered. */
void adjx_send_await_transfer(adjx_message_request_t *send, adjx_transfer_t *transfer);

adjx_status_t adjx_receipt_create(uint32_t peer, adjx_receipt_t **receipt);
void adjx_receipt_await(adjx_receipt_t *receipt, adjx_message_request_t *send, uint64_t token,
                        adjx_payload_part_t part);
adjx_status_t adjx_receipt_send(uint32_t peer, uint64_t token, adjx_payload_part_t part);
void adjx_receipt_on_packet(const adjx_header_t *header);

/* Where a receive's tangents go when they arrive. */
ADJX_INLINE adjx_cursor_t adjx_receive_tangents(const adjx_message_request_t *receive)
{
    if (receive->tangents != NULL)
        return adjx_cursor_of_bytes(receive->tangents);
    return adjx_cursor_at(receive->layout, receive->shadow, receive->width);
}

/* Fetches a part of the message that `receive` has found; with 0 bytes, drops it. */
adjx_status_t adjx_payload_fetch(adjx_message_request_t *receive, uint64_t key,
                                 adjx_payload_part_t part, size_t bytes);

void adjx_payloads_close(void);
