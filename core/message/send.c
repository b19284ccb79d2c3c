/* Sends: the primal and tangent protocols, and the adjoint rule. */
#include "core/base/counters.h"
#include "core/base/prefetch.h"
#include "core/base/settings.h"
#include "core/message/adjoint_receive.h"
#include "core/message/adjoint_send.h"
#include "core/message/buffer_check.h"
#include "core/message/lookahead.h"
#include "core/message/run.h"
#include "core/message/send_rendezvous.h"
#include "core/message/signature_check.h"
#include "core/protocol/ack.h"
#include "core/protocol/bundle.h"
#include "core/protocol/chunk.h"
#include "core/protocol/credit.h"
#include "core/protocol/threshold.h"
#include "core/types/cursor.h"
#include "transports/peer.h"

/* Starts just short of 2^32, so that every program would show a token cut to 32 bits. */
uint64_t adjx_next_token = UINT32_MAX - 16;

size_t adjx_recorded_sends;

/* ---- Forwards ---- */

ADJX_INLINE adjx_status_t send_eager(adjx_message_request_t *send, uint32_t peer,
                                     adjx_header_t header, size_t value_bytes, size_t tangent_bytes)
{
    const size_t lead = sizeof header + (send->width != 0 ? sizeof(adjx_extension_t) : 0);
    const size_t bytes = lead + value_bytes + tangent_bytes;
    adjx_ack_t *match = NULL;
    if (send->mode == ADJX_SEND_SYNCHRONOUS)
        ADJX_TRY(adjx_ack_create(peer, &match));
    const bool may_chunk =
        bytes >= adjx_threshold(peer, ADJX_THRESHOLD_MESSAGE_CHUNK) && adjx_chunks_reach(peer);
    void *room = NULL;
    adjx_transfer_t *packet = may_chunk ? adjx_chunk_for_packet(peer, bytes, &room) : NULL;
    if (packet != NULL)
        adjx_prefetch_to_write(room, bytes);
    else
        packet = adjx_packet_create(bytes);
    if (ADJX_UNLIKELY(packet == NULL)) {
        adjx_ack_destroy(match);
        return ADJX_FAIL_MEMORY(bytes, "a packet");
    }

    if (match != NULL) {
        send->request.pending++;
        adjx_ack_await(match, adjx_ack_id(header.token, ADJX_VALUES), adjx_request_on_part_done,
                       send);
        header.flags |= ADJX_PACKET_WAITS;
    }
    adjx_header_t *const data = room != NULL ? room : adjx_packet_data(packet);
    *data = header;
    adjx_move(ADJX_MOVE_PACK, send->layout, send->buffer, 0, (char *)data + lead, value_bytes);
    if (send->width != 0) {
        *(adjx_extension_t *)(data + 1) =
            (adjx_extension_t){value_bytes, tangent_bytes, .width = send->width};
        adjx_move(ADJX_MOVE_PACK, send->layout, send->shadow, send->width,
                  (char *)data + lead + value_bytes, tangent_bytes);
    }
    if (!send->is_buffered) {
        packet->done = adjx_request_on_part_done;
        packet->owner = send;
        send->request.pending++;
    }
    adjx_packet_send(packet, peer);
    adjx_counters.eager_sends++;
    return ADJX_OK;
}

/* Chooses the protocol. */
ADJX_INLINE adjx_status_t transmit(adjx_message_request_t *send, uint32_t peer,
                                   adjx_header_t header, size_t value_bytes, size_t tangent_bytes)
{
    const bool is_small = value_bytes <= ADJX_EAGER_BYTES;
    const bool is_eager = value_bytes + tangent_bytes <= adjx_threshold(peer, ADJX_THRESHOLD_EAGER);
    /* Neither tangents nor a threshold may make a small send wait for its receive. */
    const bool needs_no_match = is_small && send->mode != ADJX_SEND_SYNCHRONOUS;
    send->is_buffered = send->mode == ADJX_SEND_BUFFERED || (needs_no_match && !is_eager);
    const bool withholds = needs_no_match && !adjx_credit_is_left(peer);
    if (ADJX_LIKELY(!withholds))
        adjx_credit_spend(peer, is_small ? value_bytes + tangent_bytes : 0);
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

/* Such a send is complete at once, so it needs the thread in case UCX has no room for the bundle.
 */
ADJX_INLINE bool send_in_bundle(adjx_message_request_t *send)
{
    if (!adjx_wire_is_gathering || send->mode != ADJX_SEND_STANDARD || send->width != 0 ||
        send->rank == ADJX_PROC_NULL || (adjx_is_tracing | adjx_is_checking) ||
        adjx_settings.progress == ADJX_PROGRESS_INLINE)
        return false;
    const uint32_t peer = adjx_group_peer(&send->request.comm->group, send->rank);
    const size_t value_bytes = send->count * send->layout->bytes;
    const size_t bytes = sizeof(adjx_header_t) + value_bytes;
    if (!(send->is_recorded ? adjx_peer_knows_us(peer) : adjx_peer_is_connected(peer)) ||
        !adjx_bundle_takes(peer, value_bytes) || !adjx_credit_is_quiet(peer, value_bytes) ||
        !adjx_bundle_make_room(peer, bytes))
        return false;
    adjx_credit_spend_quietly(peer, value_bytes);
    adjx_header_t *const header = adjx_bundle_append(peer, bytes);
    *header = make_header(send);
    adjx_move(ADJX_MOVE_PACK, send->layout, send->buffer, 0, header + 1, value_bytes);
    adjx_counters.eager_sends++;
    return true;
}

static ADJX_NOINLINE adjx_status_t send_alone(adjx_message_request_t *send)
{
    const adjx_request_object_t *const request = &send->request;
    if (ADJX_UNLIKELY(send->rank == ADJX_PROC_NULL))
        return ADJX_OK;
    const uint32_t peer = adjx_group_peer(&request->comm->group, send->rank);
    ADJX_TRY(adjx_peer_connect(peer));
    /* A grant may be in the inbox. */
    if (ADJX_UNLIKELY(!adjx_credit_is_left(peer)))
        adjx_driver_catch_up();
    /* A receiver that cannot take a recorded message says so, perhaps from its progress thread. */
    if (send->is_recorded)
        ADJX_TRY(adjx_packet_introduce(peer));

    const adjx_header_t header = make_header(send);
    const size_t value_bytes = send->count * send->layout->bytes;
    const size_t tangent_bytes =
        send->shadow != NULL ? send->count * send->layout->active_bytes * send->width : 0;
    if (ADJX_UNLIKELY(adjx_is_tracing))
        adjx_trace_add(ADJX_TRACE_SEND, peer, send->tag, header.token, value_bytes);
    if (ADJX_UNLIKELY(adjx_is_checking)) {
        /* A blocking call gives its caller no time to change anything. */
        send->is_guarded = request->index != 0 && request->post != ADJX_UNDEFINED &&
                           value_bytes > adjx_fleeting_bytes;
        send->checksum = send->is_guarded ? adjx_buffer_checksum(send) : 0;
        ADJX_TRY(adjx_signature_check_announce(send, peer, header.token));
    }
    /* Nothing else slows a caller whose buffered sends pile up. */
    adjx_pool_keeps_limit = send->mode == ADJX_SEND_BUFFERED;
    const adjx_status_t status = transmit(send, peer, header, value_bytes, tangent_bytes);
    adjx_pool_keeps_limit = false;
    return status;
}

static adjx_status_t start(adjx_request_object_t *request)
{
    adjx_message_request_t *const send = (adjx_message_request_t *)request;
    ADJX_TRY(adjx_message_begin(send, ADJX_RULE_SEND));
    send->is_guarded = send->has_changed = false;
    if (!send_in_bundle(send))
        ADJX_TRY(send_alone(send));
    if (send->is_recorded && send->rank != ADJX_PROC_NULL) {
        ((adjx_message_record_t *)request->record)->token = send->token;
        ((adjx_message_record_t *)request->record)->failure = ADJX_OK;
    }
    return ADJX_OK;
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

/* ---- Backwards ---- */

/* An adjoint is accepted whenever it arrives, so there is usually nothing to start. */
static adjx_status_t reverse_completion(adjx_record_t *record, adjx_sweep_t *sweep)
{
    adjx_message_record_t *const send = (adjx_message_record_t *)record;
    if ((send->flags & ADJX_MESSAGE_EXCLUSIVE) != 0 && send->rank != ADJX_PROC_NULL &&
        !sweep->is_by_entry)
        adjx_send_post_adjoint_receive(send, adjx_sweep_shadow(sweep, send->shadow, NULL),
                                       sweep->width);
    return ADJX_OK;
}

static ADJX_COLD adjx_status_t describe_failure(const adjx_message_record_t *send,
                                                const adjx_adjoint_receive_t *adjoint)
{
    if (adjoint->is_misfit)
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "the adjoint of the send to rank %d with tag %d does not fit its shadow (width %zu "
            "here, %u there); use one width for both halves, and the same width and elements on "
            "both ranks",
            send->rank, send->tag, adjoint->cursor.width, adjoint->found_width);
    if (adjoint->status == ADJX_ERR_TRUNCATED || adjoint->status == ADJX_ERR_MISMATCH)
        return ADJX_FAIL(adjoint->status,
                         "the send to rank %d with tag %d has no adjoint, because its receive "
                         "failed with %s; fix that and record again",
                         send->rank, send->tag, adjx_status_name(adjoint->status));
    return ADJX_FAIL(adjoint->status,
                     "the send to rank %d with tag %d has no adjoint, because that rank's sweep or "
                     "the link to it failed; read that rank's message",
                     send->rank, send->tag);
}

void adjx_send_post_adjoint_receive(adjx_message_record_t *send, void *shadow, size_t width)
{
    const adjx_layout_t *const layout = adjx_record_layout(send);
    if ((send->flags & ADJX_MESSAGE_AWAITS_ADJOINT) == 0 && send->failure == ADJX_OK &&
        adjx_adjoint_receive_open(send->token, layout, shadow, width,
                                  send->count * layout->active_bytes * width) != NULL)
        send->flags |= ADJX_MESSAGE_AWAITS_ADJOINT;
}

static void describe_adjoint(const void *record, adjx_subject_t *subject)
{
    const adjx_message_record_t *const send = record;
    *subject =
        (adjx_subject_t){"the adjoint of the send to",
                         adjx_record_comm(&send->head),
                         send->rank,
                         send->tag,
                         .need = adjx_adjoint_receive_has_begun(send->token) ? ADJX_NEEDS_NOTHING
                                                                             : ADJX_NEEDS_ADJOINT,
                         .number = send->token};
}

/* Within two entries. Otherwise looking ahead costs a small adjoint more than it saves. */
ADJX_INLINE bool follows_a_send(const adjx_sweep_t *sweep)
{
    for (adjx_entry_t entry = sweep->entry; entry > sweep->begin && entry + 2 > sweep->entry;
         entry--)
        if (adjx_tape_record(sweep->tape, entry - 1)->rule == ADJX_RULE_SEND)
            return true;
    return false;
}

static adjx_status_t wait_for_adjoint(const adjx_message_record_t *send,
                                      const adjx_adjoint_receive_t *adjoint, adjx_sweep_t *sweep)
{
    if (!adjoint->is_done && (adjx_adjoint_is_large(adjoint->room) || follows_a_send(sweep)))
        adjx_look_ahead(sweep);
    ADJX_WAIT_FOR(describe_adjoint, send, adjoint->is_done);
    if (ADJX_UNLIKELY(adjoint->found_label != sweep->tape->label) && !adjoint->is_final)
        return adjx_fail_for_labels(adjx_record_comm(&send->head)->group.rank, sweep->tape->label,
                                    send->rank, adjoint->found_label);
    const adjx_status_t status =
        ADJX_UNLIKELY(adjx_is_checking) ? adjx_signature_check_check_range(sweep, send) : ADJX_OK;
    return ADJX_LIKELY(adjoint->status == ADJX_OK) ? status : describe_failure(send, adjoint);
}

/* dx += the receiver's adjoint. A passive sender waits too, to learn of a failure. */
static adjx_status_t reverse_post(adjx_record_t *record, adjx_sweep_t *sweep)
{
    adjx_message_record_t *const send = (adjx_message_record_t *)record;
    if (send->rank == ADJX_PROC_NULL)
        return ADJX_OK;
    if (ADJX_UNLIKELY(send->failure != ADJX_OK))
        return describe_failure(send, &(adjx_adjoint_receive_t){.status = send->failure});
    void *const shadow = adjx_sweep_shadow(sweep, send->shadow, sweep->given);
    if (ADJX_UNLIKELY(sweep->tape->loan_count != 0) &&
        (send->flags & ADJX_MESSAGE_AWAITS_ADJOINT) == 0)
        ADJX_TRY(adjx_adjoint_send_recall_span(sweep->tape,
                                               adjx_record_span(send, shadow, sweep->width)));
    adjx_send_post_adjoint_receive(send, shadow, sweep->width);
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(send->token);
    if (ADJX_UNLIKELY(adjoint == NULL)) {
        /* The adjoint would be left over for the next sweep. */
        adjx_fault_on_failure(ADJX_FAIL_MEMORY(sizeof *adjoint, "awaiting an adjoint"));
        return ADJX_ERR_NO_MEMORY;
    }
    const adjx_status_t status = wait_for_adjoint(send, adjoint, sweep);
    adjx_trace_record(ADJX_TRACE_ADJOINT_ADDED, send,
                      send->count * adjx_record_layout(send)->active_bytes * sweep->width -
                          adjoint->room);
    if (ADJX_UNLIKELY(adjoint->is_final))
        send->failure = (uint8_t)adjoint->status;
    adjx_adjoint_receive_close(adjoint);
    send->flags &= (uint8_t)~ADJX_MESSAGE_AWAITS_ADJOINT;
    return status;
}

static adjx_status_t repeat(adjx_record_t *record, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    const adjx_message_record_t *const send = (const adjx_message_record_t *)record;
    adjx_adjoint_receive_retire(send->token); /* the repeated send gets a new one */
    ADJX_TRY(adjx_message_repeat(&send_class, send, buffers->x, "x", buffers->dx, width, request));
    ((adjx_message_request_t *)*request)->mode =
        (record->flags & ADJX_RECORD_FREED_EARLY) != 0 ? (uint8_t)ADJX_SEND_BUFFERED : send->mode;
    return ADJX_OK;
}

static void release(adjx_record_t *record)
{
    adjx_adjoint_receive_retire(((const adjx_message_record_t *)record)->token);
    if (--adjx_recorded_sends == 0)
        adjx_adjoint_receive_retire_below(adjx_next_token);
    adjx_message_release_record(record);
}

const adjx_rule_t adjx_send_rule = {
    .reverse_completion = reverse_completion,
    .reverse_post = reverse_post,
    .reverse_run = adjx_messages_reverse,
    .repeat = repeat,
    .release = release,
    .before_range = adjx_signature_check_before_range,
    .after_range = adjx_signature_check_after_range,
};
