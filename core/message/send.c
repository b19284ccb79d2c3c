/* Sends, forwards: their values, and their tangents. adjoint_receive.c has their reverse. */
#include "core/base/counters.h"
#include "core/message/adjoint_receive.h"
#include "core/message/buffer_check.h"
#include "core/message/send_rendezvous.h"
#include "core/message/signature_check.h"
#include "core/protocol/ack.h"
#include "core/protocol/credit.h"
#include "core/protocol/region.h"
#include "core/protocol/threshold.h"
#include "core/types/cursor.h"

/* Starts just short of 2^32, so that every program would show a token cut to 32 bits. */
uint64_t adjx_next_token = UINT32_MAX - 16;

size_t adjx_recorded_sends;

static void on_departed(void *departure, adjx_status_t status)
{
    adjx_request_part_done(
        &ADJX_CONTAINER_OF(departure, adjx_message_request_t, departure)->request, status);
}

/* Packs the message straight into the peer's open frame. */
ADJX_INLINE adjx_status_t send_eager(adjx_message_request_t *send, uint32_t peer,
                                     adjx_header_t header, size_t value_bytes, size_t tangent_bytes)
{
    const size_t lead = sizeof header + (send->width != 0 ? sizeof(adjx_extension_t) : 0);
    const size_t bytes = lead + value_bytes + tangent_bytes;
    adjx_ack_t *match = NULL;
    adjx_header_t *packet = NULL;
    if (ADJX_UNLIKELY(send->mode == ADJX_SEND_SYNCHRONOUS))
        ADJX_TRY(adjx_ack_create(peer, &match));
    const adjx_status_t status = adjx_packet_begin(peer, bytes, &packet);
    if (ADJX_UNLIKELY(status != ADJX_OK)) {
        adjx_ack_destroy(match);
        return status;
    }
    if (ADJX_UNLIKELY(match != NULL)) {
        send->request.pending++;
        adjx_ack_await(match, adjx_ack_id(header.token, ADJX_VALUES), adjx_request_on_part_done,
                       send);
        header.flags |= ADJX_PACKET_WAITS;
    }
    *packet = header;
    adjx_outbox_commit(peer, bytes);
    if (ADJX_LIKELY(!send->is_buffered)) {
        send->request.pending++;
        send->departure.done = on_departed;
        adjx_outbox_notify(peer, &send->departure);
    }
    adjx_counters.eager_sends++;
    adjx_move(ADJX_MOVE_PACK, send->layout, send->buffer, 0, (char *)packet + lead, value_bytes);
    if (ADJX_UNLIKELY(send->width != 0)) {
        *(adjx_extension_t *)(packet + 1) =
            (adjx_extension_t){value_bytes, tangent_bytes, .width = send->width};
        adjx_move(ADJX_MOVE_PACK, send->layout, send->shadow, send->width,
                  (char *)packet + lead + value_bytes, tangent_bytes);
    }
    return ADJX_OK;
}

/* A message that may wait for its receive is eager only if it has credit, and if its receiver
 * could not simply copy it from where it lies. */
static bool is_worth_copying(const adjx_message_request_t *send, uint32_t peer, size_t bytes)
{
    return adjx_credit_is_left(peer) &&
           (!send->layout->is_dense ||
            (!adjx_peer_is_self(peer) && adjx_locate_for(peer, send->buffer, bytes) == 0));
}

/* Chooses the protocol. */
ADJX_INLINE adjx_status_t transmit(adjx_message_request_t *send, uint32_t peer,
                                   adjx_header_t header, size_t value_bytes, size_t tangent_bytes)
{
    const bool is_small = value_bytes <= ADJX_EAGER_BYTES;
    const bool is_eager =
        value_bytes + tangent_bytes <= adjx_threshold(peer, ADJX_THRESHOLD_EAGER) &&
        (ADJX_LIKELY(is_small) || is_worth_copying(send, peer, value_bytes));
    /* Neither tangents nor a threshold may make a small send wait for its receive. */
    const bool needs_no_match = is_small && send->mode != ADJX_SEND_SYNCHRONOUS;
    const bool withholds = ADJX_UNLIKELY(!adjx_credit_is_left(peer)) && needs_no_match;
    send->is_buffered = send->mode == ADJX_SEND_BUFFERED || (!is_eager && needs_no_match);
    if (ADJX_LIKELY(!withholds))
        adjx_credit_spend(peer, is_small || is_eager ? value_bytes + tangent_bytes : 0);
    if (ADJX_LIKELY(is_eager && !withholds))
        return send_eager(send, peer, header, value_bytes, tangent_bytes);
    return adjx_send_by_rendezvous(
        send, peer, header, (adjx_extension_t){value_bytes, tangent_bytes, .width = send->width},
        withholds);
}

ADJX_INLINE adjx_header_t make_header(adjx_message_request_t *send)
{
    const adjx_comm_object_t *const comm = send->request.comm;
    send->token = adjx_next_token++;
    if (ADJX_UNLIKELY(send->layout->element == ADJX_ELEMENT_MIXED))
        send->token |= (uint64_t)adjx_message_signature(send, send->count * send->layout->bytes)
                       << ADJX_TOKEN_NUMBER_BITS;
    return (adjx_header_t){
        .kind = (uint8_t)send->layout->element,
        .flags = (uint8_t)((send->is_recorded ? ADJX_PACKET_RECORDED : 0) |
                           (send->width != 0 ? ADJX_PACKET_TANGENT : 0) | send->activity),
        .context = comm->context,
        .source = (uint32_t)comm->group.rank,
        .tag = send->tag,
        .token = send->token,
    };
}

/* What only some sends need first. */
static ADJX_COLD adjx_status_t prepare(adjx_message_request_t *send, uint32_t peer, uint64_t token)
{
    const size_t bytes = send->count * send->layout->bytes;
    ADJX_TRY(adjx_peer_connect(peer));
    /* A receiver that cannot take a recorded message says so, perhaps from its progress thread. */
    if (send->is_recorded)
        ADJX_TRY(adjx_packet_introduce(peer));
    if (adjx_is_tracing)
        adjx_trace_add(ADJX_TRACE_SEND, peer, send->tag, token, bytes);
    if (!adjx_is_checking)
        return ADJX_OK;
    /* A blocking call gives its caller no time to change anything. */
    send->is_guarded = send->request.index != 0 && send->request.post != ADJX_UNDEFINED &&
                       bytes > adjx_fleeting_bytes;
    send->checksum = send->is_guarded ? adjx_buffer_checksum(send) : 0;
    return adjx_signature_check_announce(send, peer, token);
}

static adjx_status_t start(adjx_request_object_t *request)
{
    adjx_message_request_t *const send = (adjx_message_request_t *)request;
    ADJX_TRY(adjx_message_begin(send, ADJX_RULE_SEND));
    send->is_guarded = send->has_changed = false;
    if (ADJX_UNLIKELY(send->rank == ADJX_PROC_NULL))
        return ADJX_OK;
    const uint32_t peer = adjx_group_peer(&request->comm->group, send->rank);
    const adjx_header_t header = make_header(send);
    if (ADJX_UNLIKELY(
            !(send->is_recorded ? adjx_peer_knows_us(peer) : adjx_peer_is_connected(peer)) ||
            (adjx_is_tracing | adjx_is_checking)))
        ADJX_TRY(prepare(send, peer, header.token));
    /* A grant may be in the inbox. */
    if (ADJX_UNLIKELY(!adjx_credit_is_left(peer)))
        adjx_driver_catch_up();
    if (send->is_recorded) {
        ((adjx_message_record_t *)request->record)->token = header.token;
        ((adjx_message_record_t *)request->record)->failure = ADJX_OK;
    }
    /* Nothing else slows a caller whose buffered sends pile up. */
    adjx_pool_keeps_limit = send->mode == ADJX_SEND_BUFFERED;
    const adjx_status_t status =
        transmit(send, peer, header, send->count * send->layout->bytes,
                 ADJX_UNLIKELY(send->width != 0) && send->shadow != NULL
                     ? send->count * send->layout->active_bytes * send->width
                     : 0);
    adjx_pool_keeps_limit = false;
    return status;
}

static void publish(adjx_request_object_t *request)
{
    adjx_message_request_t *const send = (adjx_message_request_t *)request;
    send->has_changed =
        ADJX_UNLIKELY(send->is_guarded) && send->checksum != adjx_buffer_checksum(send);
}

static adjx_status_t conclude(adjx_request_object_t *request, adjx_envelope_t *envelope)
{
    const adjx_message_request_t *const send = (const adjx_message_request_t *)request;
    adjx_status_t status = ADJX_LIKELY(request->status == ADJX_OK) ? ADJX_OK : adjx_driver_health();
    if (ADJX_UNLIKELY(send->has_changed) && status == ADJX_OK)
        status = ADJX_FAIL(ADJX_ERR_STATE,
                           "the buffer of the send to rank %d with tag %d changed between its post "
                           "and its completion; wait before writing to it",
                           send->rank, send->tag);
    adjx_envelope_clear(envelope, status);
    adjx_outbox.burst = 0;
    return status;
}

static void describe(const adjx_request_object_t *request, adjx_subject_t *subject)
{
    const adjx_message_request_t *const send = (const adjx_message_request_t *)request;
    *subject =
        (adjx_subject_t){"a send to",
                         request->comm,
                         send->rank,
                         send->tag,
                         .need = request->pending != 0 ? ADJX_NEEDS_RECEIVE : ADJX_NEEDS_NOTHING,
                         .number = send->token};
}

static void destroy(adjx_request_object_t *request)
{
    adjx_layout_release(((adjx_message_request_t *)request)->layout);
}

static const adjx_request_class_t send_class = {
    start, conclude, destroy, describe, .may_be_freed_while_recorded = true, .publish = publish};

adjx_status_t adjx_send_create(const adjx_message_arguments_t *arguments, adjx_send_mode_t mode,
                               adjx_comm_object_t *comm, adjx_request_object_t **request)
{
    adjx_layout_t *layout = NULL;
    ADJX_TRY(adjx_layout_find(arguments->type, "type", &layout));
    if (ADJX_LIKELY(arguments->rank != ADJX_PROC_NULL)) {
        ADJX_TRY(adjx_comm_check_rank(comm, arguments->rank, "dest"));
        ADJX_TRY(adjx_check_buffer(arguments->buffer, "x", arguments->count, layout));
    }
    if (ADJX_UNLIKELY(arguments->tag < 0))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "tag is %d; send with a tag from 0 to %d",
                         arguments->tag, INT32_MAX);
    ADJX_TRY(adjx_message_create(&send_class, comm, layout, arguments, request));
    if (ADJX_UNLIKELY(adjx_sends_synchronously) && mode == ADJX_SEND_STANDARD)
        mode = ADJX_SEND_SYNCHRONOUS;
    ((adjx_message_request_t *)*request)->mode = (uint8_t)mode;
    return ADJX_OK;
}

/* ---- On the tape ---- */

static adjx_status_t repeat(adjx_record_t *record, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    adjx_message_record_t *const send = (adjx_message_record_t *)record;
    adjx_adjoint_receive_retire(send); /* the repeated send gets a new token */
    ADJX_TRY(adjx_message_repeat(&send_class, send, buffers->x, "x", buffers->dx, width, request));
    ((adjx_message_request_t *)*request)->mode =
        (record->flags & ADJX_RECORD_FREED_EARLY) != 0 ? (uint8_t)ADJX_SEND_BUFFERED : send->mode;
    return ADJX_OK;
}

static void release(adjx_record_t *record)
{
    adjx_adjoint_receive_retire((adjx_message_record_t *)record);
    if (--adjx_recorded_sends == 0)
        adjx_adjoint_receive_retire_below(adjx_next_token);
    adjx_message_release_record(record);
}

const adjx_rule_t adjx_send_rule = {
    .reverse_completion = adjx_send_reverse_completion,
    .reverse_post = adjx_send_reverse_post,
    .repeat = repeat,
    .release = release,
    .before_range = adjx_signature_check_before_range,
    .after_range = adjx_signature_check_after_range,
};
