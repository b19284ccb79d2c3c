#include "core/message/adjoint_send.h"

#include "core/base/counters.h"
#include "core/base/settings.h"
#include "core/message/deferred_read.h"
#include "core/message/lookahead.h"
#include "core/message/signature_check.h"
#include "core/protocol/chunk.h"
#include "core/protocol/credit.h"
#include "core/protocol/region.h"
#include "core/protocol/threshold.h"

/* ---- Packets ---- */

static void on_departed(void *unused, adjx_status_t status)
{
    (void)unused;
    (void)status;
    adjx_departing_adjoints--;
}

/* Adds a packet of the adjoint to the frame. Its payload must be written before the next flush. */
ADJX_INLINE void commit(const adjx_outgoing_adjoint_t *adjoint, adjx_header_t *header,
                        uint8_t flags, size_t payload_bytes)
{
    *header = (adjx_header_t){.kind = ADJX_PACKET_ADJOINT,
                              .flags = flags,
                              .last_direction = (uint16_t)(adjoint->cursor.width - 1),
                              .label = adjoint->label,
                              .sender = adjx_peer_alias(adjoint->peer) % ADJX_MAX_PEERS,
                              .token = adjoint->token};
    adjx_outbox_commit(adjoint->peer, sizeof *header + payload_bytes);
    adjx_transfer_t *const frame = &adjx_outbox_frame(adjoint->peer)->transfer;
    if (frame->done == NULL) {
        frame->done = on_departed;
        adjx_departing_adjoints++;
    }
}

/* A fragment ends with a whole real number, so it may be a little shorter than its room. */
adjx_status_t adjx_adjoint_send_fragment(adjx_outgoing_adjoint_t *adjoint)
{
    const uint32_t peer = adjoint->peer;
    const size_t room =
        adjx_min(adjoint->bytes,
                 adjx_max(adjx_threshold(peer, ADJX_THRESHOLD_PACKET), ADJX_LARGE_ADJOINT_BYTES));
    adjx_header_t *header = NULL;
    adjx_credit_spend(peer, room);
    ADJX_TRY(adjx_packet_begin(peer, sizeof *header + room, &header));
    const size_t bytes =
        adjx_cursor_move(&adjoint->cursor, ADJX_MOVE_PACK_AND_ZERO, header + 1, room);
    adjoint->bytes -= bytes;
    commit(adjoint, header, adjoint->bytes == 0 ? ADJX_PACKET_LAST : 0, bytes);
    if (adjoint->bytes == 0)
        (*(adjx_outbox_frame(peer)->head.location != 0 ? &adjx_counters.chunked_adjoints
                                                       : &adjx_counters.bulk_adjoints))++;
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_send_rest(adjx_outgoing_adjoint_t *adjoint)
{
    while (adjoint->bytes != 0)
        ADJX_TRY(adjx_adjoint_send_fragment(adjoint));
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_send_offer(const adjx_outgoing_adjoint_t *adjoint,
                                      const adjx_offer_t *offer)
{
    adjx_header_t *header = NULL;
    adjx_credit_spend(adjoint->peer, 0);
    ADJX_TRY(adjx_packet_begin(adjoint->peer, sizeof *header + sizeof *offer, &header));
    memcpy(header + 1, offer, sizeof *offer);
    commit(adjoint, header, ADJX_PACKET_OFFER | ADJX_PACKET_LAST, sizeof *offer);
    return ADJX_OK;
}

adjx_status_t adjx_adjoint_refuse(const adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                  adjx_status_t failure)
{
    const adjx_outgoing_adjoint_t nothing = {
        .token = token, .peer = peer, .label = tape != NULL ? tape->label : 0};
    adjx_header_t *header = NULL;
    ADJX_TRY(adjx_peer_connect(peer));
    ADJX_TRY(adjx_packet_begin(peer, sizeof *header, &header));
    commit(&nothing, header, tape != NULL ? ADJX_PACKET_LAST : ADJX_PACKET_LAST | ADJX_PACKET_FINAL,
           0);
    header->failure = (uint8_t)failure;
    return ADJX_OK;
}

void adjx_adjoint_send_prepare(uint32_t peer, const void *shadow, size_t bytes)
{
    if (adjx_peer_connect(peer) == ADJX_OK) {
        (void)adjx_chunks_reach(peer);
        (void)adjx_locate_for(peer, shadow, bytes);
    }
}

/* ---- The rule ---- */

ADJX_INLINE adjx_outgoing_adjoint_t adjoint_of(const adjx_message_record_t *receive, uint32_t peer,
                                               const adjx_sweep_t *sweep)
{
    void *const shadow = adjx_sweep_shadow(sweep, receive->shadow, sweep->given);
    return (adjx_outgoing_adjoint_t){
        adjx_cursor_at(adjx_record_layout(receive), shadow, sweep->width),
        shadow != NULL ? receive->active_bytes * sweep->width : 0, receive->token, peer,
        sweep->tape->label};
}

/* The shadow may be read later only if nothing unseen can touch it before the post is reversed. A
 * shadow that was given must be done with when the call returns. */
static ADJX_NOINLINE adjx_status_t send_large(adjx_message_record_t *receive, uint32_t peer,
                                              adjx_sweep_t *sweep)
{
    adjx_outgoing_adjoint_t adjoint = adjoint_of(receive, peer, sweep);
    const bool is_undisturbed = adjx_sweep_has_only_messages_before_post(sweep);
    const bool is_exclusive =
        sweep->given == NULL && (receive->flags & ADJX_MESSAGE_EXCLUSIVE) != 0;
    if (is_undisturbed || is_exclusive)
        ADJX_TRY(
            adjx_read_try_defer(&adjoint, receive, sweep->tape,
                                is_undisturbed || adjx_settings.progress != ADJX_PROGRESS_INLINE));
    return adjx_adjoint_send_rest(&adjoint);
}

/* What only some adjoints need first. Only the first of an exchange to each peer waits for credit.
 * The forward run had room for all, and the peer may have to send its own before it adds any. */
static ADJX_NOINLINE adjx_status_t prepare(const adjx_message_record_t *receive, uint32_t peer,
                                           const adjx_sweep_t *sweep)
{
    const adjx_outgoing_adjoint_t adjoint = adjoint_of(receive, peer, sweep);
    const adjx_wait_reason_t reason = {"earlier adjoints to be added by",
                                       adjx_record_comm(&receive->head), receive->rank,
                                       .tag = ADJX_PROC_NULL};
    ADJX_TRY(adjx_reads_wait_in(sweep->tape,
                                adjx_record_span(receive, adjoint.cursor.item, sweep->width)));
    ADJX_TRY(adjx_peer_connect(peer));
    adjx_trace_record(ADJX_TRACE_ADJOINT_SENT, receive, adjoint.bytes);
    if (adjx_is_checking)
        adjx_fault_on_failure(adjx_signature_check_announce_adjoint(sweep, peer, receive->token));
    if (adjx_peer_account(peer)->exchange != adjx_reversed_posts)
        ADJX_WAIT_FOR(adjx_wait_reason_copy, &reason, adjx_credit_is_left(peer));
    return ADJX_OK;
}

ADJX_INLINE adjx_status_t send(adjx_message_record_t *receive, uint32_t peer, adjx_sweep_t *sweep)
{
    if (ADJX_UNLIKELY(!adjx_credit_is_quiet(peer) ||
                      (sweep->tape->deferred_count | adjx_is_tracing | adjx_is_checking) != 0))
        ADJX_TRY(prepare(receive, peer, sweep));
    adjx_peer_account(peer)->exchange = adjx_reversed_posts;
    const adjx_outgoing_adjoint_t adjoint = adjoint_of(receive, peer, sweep);
    if (adjoint.bytes >= ADJX_LARGE_ADJOINT_BYTES)
        return send_large(receive, peer, sweep);
    adjx_header_t *header = NULL;
    adjx_counters.eager_adjoints++;
    adjx_credit_spend(peer, adjoint.bytes);
    ADJX_TRY(adjx_packet_begin(peer, sizeof *header + adjoint.bytes, &header));
    commit(&adjoint, header, ADJX_PACKET_LAST, adjoint.bytes);
    adjx_move(ADJX_MOVE_PACK_AND_ZERO, adjoint.cursor.layout, adjoint.cursor.item, sweep->width,
              header + 1, adjoint.bytes);
    return ADJX_OK;
}

/* Tells the sender that no adjoint will come. */
static ADJX_COLD adjx_status_t refuse(const adjx_message_record_t *receive,
                                      const adjx_sweep_t *sweep, uint32_t peer)
{
    const adjx_status_t failure = receive->failure;
    if ((receive->flags & ADJX_MESSAGE_HAS_SENDER) != 0)
        adjx_fault_on_failure(adjx_adjoint_refuse(sweep->tape, peer, receive->token,
                                                  failure != ADJX_OK ? failure : ADJX_ERR_PEER));
    if (failure == ADJX_OK)
        return ADJX_OK;
    return ADJX_FAIL(failure,
                     "the receive from rank %d with tag %d failed with %s, so it has no adjoint; "
                     "fix that and record again",
                     receive->rank, receive->tag, adjx_status_name(failure));
}

ADJX_FLATTEN adjx_status_t adjx_receive_reverse_completion(adjx_record_t *record,
                                                           adjx_sweep_t *sweep)
{
    adjx_message_record_t *const receive = (adjx_message_record_t *)record;
    if (ADJX_UNLIKELY(receive->rank == ADJX_PROC_NULL))
        return ADJX_OK;
    const uint32_t peer = adjx_group_peer(&adjx_record_comm(record)->group, receive->rank);
    if (ADJX_LIKELY(receive->failure == ADJX_OK && sweep->failure.status == ADJX_OK)) {
        const adjx_status_t status = send(receive, peer, sweep);
        if (ADJX_LIKELY(status == ADJX_OK))
            return ADJX_OK;
        adjx_failure_keep(&sweep->failure, status);
    }
    return refuse(receive, sweep, peer);
}

static ADJX_NOINLINE adjx_status_t wait_for_read(adjx_message_record_t *receive,
                                                 adjx_sweep_t *sweep)
{
    adjx_outbox_flush();
    adjx_look_ahead(sweep);
    return adjx_read_wait(receive);
}

/* From here on the caller may use dy, so it must have been read and zeroed. */
adjx_status_t adjx_receive_reverse_post(adjx_record_t *record, adjx_sweep_t *sweep)
{
    adjx_message_record_t *const receive = (adjx_message_record_t *)record;
    return ADJX_LIKELY((receive->flags & ADJX_MESSAGE_DEFERRED) == 0)
               ? ADJX_OK
               : wait_for_read(receive, sweep);
}
