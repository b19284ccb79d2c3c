#include "core/message/blocking.h"

#include "core/message/exchange.h"
#include "core/protocol/credit.h"
#include "core/protocol/reader.h"
#include "core/types/cursor.h"

ADJX_INLINE bool is_ready(adjx_message_request_t *message, const adjx_mode_object_t *mode)
{
    const adjx_tape_object_t *const tape = adjx_mode_tape(mode);
    return (tape == NULL || adjx_tape_is_ready_for(tape, sizeof message->record)) &&
           adjx_message_prepare(message, mode) == ADJX_OK && message->is_simple;
}

ADJX_INLINE void record(adjx_message_request_t *message, const adjx_mode_object_t *mode,
                        uint64_t token)
{
    if (!message->is_recorded)
        return;
    message->record.token = token;
    adjx_message_record(message, mode->tape);
    adjx_request_leave_tape(&message->request, 0);
}

ADJX_FLATTEN bool adjx_send_at_once(const adjx_message_arguments_t *arguments,
                                    adjx_comm_object_t *comm, const adjx_mode_object_t *mode)
{
    adjx_message_request_t send;
    send.request.comm = comm;
    send.request.index = 0;
    if (arguments->count > ADJX_MOST_BARE_BYTES ||
        adjx_send_describe(arguments, ADJX_SEND_STANDARD, &send) != ADJX_OK ||
        !is_ready(&send, mode) || !adjx_credit_is_quiet(send.peer))
        return false;
    const uint64_t token = adjx_next_token | send.signature_bits;
    if (!adjx_send_alone(&send, token))
        return false;
    adjx_next_token++;
    adjx_credit_spend(send.peer, send.bytes);
    record(&send, mode, token);
    return true;
}

/* With nothing in the matcher, the next packet is this receive's if it is as expected. */
ADJX_FLATTEN bool adjx_receive_at_once(const adjx_message_arguments_t *arguments,
                                       adjx_comm_object_t *comm, const adjx_mode_object_t *mode,
                                       adjx_envelope_t *envelope)
{
    adjx_message_request_t receive;
    receive.request.comm = comm;
    receive.request.index = 0;
    if (!adjx_matcher_is_empty(&comm->matcher) ||
        adjx_receive_describe(arguments, &receive) != ADJX_OK || !is_ready(&receive, mode) ||
        !receive.has_accepted)
        return false;
    size_t bytes = 0;
    const adjx_header_t *const header = adjx_reader_await_packet(&bytes);
    if (header == NULL || !adjx_receive_expects(&receive, header, bytes - sizeof *header))
        return false;
    (void)adjx_reader_take_packet(&bytes);
    adjx_move(ADJX_MOVE_UNPACK, receive.layout, receive.buffer, 0, header + 1, receive.bytes);
    record(&receive, mode, header->token);
    adjx_reader_end_packet();
    comm->matcher.receives++;
    if (envelope != NULL)
        *envelope =
            (adjx_envelope_t){receive.rank, receive.tag, receive.bytes != 0 ? receive.count : 0,
                              .bytes = receive.bytes};
    return true;
}
