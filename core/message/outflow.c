#include "core/message/outflow.h"

#include "core/base/counters.h"
#include "transports/peer.h"

/* A shadow that UCX is reading. It lives in the transfer's staging. */
typedef struct {
    adjx_link_t link;
    adjx_message_record_t *lender;
    void *shadow;
    size_t bytes;
} loan_t;

static adjx_link_t loans = ADJX_LIST_INIT(loans);

static void on_departed(const adjx_transfer_t *transfer)
{
    adjx_tape_adjoint_departed(transfer->owner);
}

static void on_loan_returned(const adjx_transfer_t *transfer)
{
    const loan_t *const loan = adjx_bulk_staging(transfer);
    adjx_list_remove(&loan->link);
    if (loan->lender != NULL) {
        memset(loan->shadow, 0, loan->bytes);
        loan->lender->flags &= (uint8_t)~ADJX_MESSAGE_LENT;
    }
    on_departed(transfer);
}

void adjx_outflow_forget_lender(const adjx_message_record_t *lender)
{
    ADJX_LIST_EACH (link, &loans)
        if (((loan_t *)link)->lender == lender)
            ((loan_t *)link)->lender = NULL;
}

ADJX_INLINE void count_departure(adjx_tape_object_t *tape, adjx_transfer_t *transfer,
                                 adjx_transfer_done_t done)
{
    if (tape == NULL)
        return;
    tape->departing++;
    transfer->owner = tape;
    transfer->done = done;
}

ADJX_INLINE adjx_header_t header_of(const adjx_outflow_t *outflow, uint8_t flags)
{
    return (adjx_header_t){.kind = ADJX_PACKET_ADJOINT,
                           .flags = flags,
                           .source = adjx_peer_alias(outflow->peer),
                           .width = (uint32_t)outflow->cursor.width,
                           .token = outflow->token};
}

ADJX_INLINE adjx_status_t send_eager(const adjx_outflow_t *outflow, adjx_status_t failure)
{
    const size_t bytes = sizeof(adjx_header_t) + outflow->bytes;
    adjx_transfer_t *const packet = adjx_packet_create(bytes);
    if (ADJX_UNLIKELY(packet == NULL))
        return ADJX_FAIL_MEMORY(bytes, "an adjoint");
    adjx_header_t *const header = adjx_packet_data(packet);
    adjx_cursor_t cursor = outflow->cursor;
    *header = header_of(outflow, ADJX_PACKET_LAST);
    header->failure = (uint16_t)failure;
    (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, header + 1, outflow->bytes);
    count_departure(outflow->tape, packet, on_departed);
    adjx_packet_send(packet, outflow->peer, bytes);
    adjx_counters.eager_adjoints++;
    return ADJX_OK;
}

static ADJX_NOINLINE adjx_status_t send_bulk(const adjx_outflow_t *outflow)
{
    const bool lends = outflow->lender != NULL && outflow->cursor.layout->is_dense;
    adjx_transfer_t *const bulk = adjx_bulk_create(lends ? sizeof(loan_t) : outflow->bytes);
    if (bulk == NULL)
        return ADJX_FAIL_MEMORY(outflow->bytes, "a copy of an adjoint");
    uint64_t key = 0;
    adjx_status_t status = adjx_bulk_make_key(bulk, outflow->peer, &key);
    const adjx_header_t header = header_of(outflow, ADJX_PACKET_BULK | ADJX_PACKET_LAST);
    const adjx_extension_t extension = {.value_bytes = outflow->bytes, .value_key = key};
    if (status == ADJX_OK)
        status = adjx_packet_post(outflow->peer, &header, &extension, sizeof extension);
    if (status != ADJX_OK) {
        adjx_transfer_abandon(bulk);
        return status;
    }

    adjx_cursor_t cursor = outflow->cursor;
    if (lends) {
        loan_t *const loan = adjx_bulk_staging(bulk);
        *loan = (loan_t){.lender = outflow->lender, .shadow = cursor.item, .bytes = outflow->bytes};
        adjx_list_append(&loans, &loan->link);
        outflow->lender->flags |= ADJX_MESSAGE_LENT;
    } else {
        (void)adjx_cursor_move(&cursor, ADJX_MOVE_PACK_AND_ZERO, adjx_bulk_staging(bulk),
                               outflow->bytes);
    }
    count_departure(outflow->tape, bulk, lends ? on_loan_returned : on_departed);
    adjx_bulk_send(bulk, outflow->peer, lends ? cursor.item : adjx_bulk_staging(bulk),
                   outflow->bytes);
    adjx_counters.bulk_adjoints++;
    return ADJX_OK;
}

adjx_status_t adjx_outflow_start(const adjx_outflow_t *outflow)
{
    ADJX_TRY(adjx_peer_connect(outflow->peer));
    return outflow->bytes <= ADJX_EAGER_BYTES ? send_eager(outflow, ADJX_OK) : send_bulk(outflow);
}

adjx_status_t adjx_outflow_refuse(adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                  adjx_status_t failure)
{
    const adjx_outflow_t nothing = {.tape = tape, .peer = peer, .token = token};
    ADJX_TRY(adjx_peer_connect(peer));
    return send_eager(&nothing, failure);
}
