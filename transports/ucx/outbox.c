#include "transports/ucx/outbox.h"

#include "core/base/counters.h"
#include "core/base/pool.h"
#include "core/base/settings.h"
#include "transports/ucx/tags.h"

_Static_assert(sizeof(adjx_frame_t) == ADJX_CACHE_LINE + ADJX_PACKETS_OFFSET,
               "packets follow the head, and the first payload is aligned");

/* Frames to one peer. That is half the inbox, so that one sender seldom fills it. */
#define MOST_IN_FLIGHT 16U

/* More tiny messages than a halo sends to one neighbour. */
#define SHORTEST_BURST 8U

/* Holding more would keep the receiver idle. */
#define MOST_LINGERING 64U

adjx_outbox_t adjx_outbox;

/* The unflushed peers form a queue through their streams. */
static uint32_t first_unflushed;
static uint32_t last_unflushed;

/* ---- Sending ---- */

/* Fills in the head of the open frame, after which nothing can be added to it. */
ADJX_INLINE void seal(uint32_t peer)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    adjx_frame_head_t *const head = &stream->last->head;
    head->mark = ADJX_FRAME_MARK;
    head->sender = adjx_peer_alias(peer) % ADJX_MAX_PEERS;
    head->bytes = (uint32_t)(stream->tail - stream->last->packets);
    head->spent = (uint32_t)adjx_peer_account(peer)->spent;
    head->granted = adjx_peer_account(peer)->granted_to_peer;
    stream->tail = stream->end = NULL;
}

ADJX_INLINE void tell_waiters(const adjx_frame_t *frame)
{
    const adjx_status_t status = frame->transfer.status;
    adjx_wire_unfinished--;
    for (adjx_waiter_t *waiter = frame->waiters, *next = NULL; waiter != NULL; waiter = next) {
        next = waiter->next;
        waiter->done(waiter, status);
    }
    if (frame->transfer.done != NULL)
        frame->transfer.done(frame->transfer.owner, status);
}

/* A bare frame has no sequence number. So it may go only if it enters shared memory at once, behind
 * all earlier frames. */
ADJX_INLINE bool send_bare(uint32_t peer, const void *packet, size_t bytes)
{
    static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    return adjx_peer_stream(peer)->in_flight == 0 &&
           ucp_tag_send_nbx(adjx_peer_endpoint(peer), packet, bytes, SHARED_FRAME_TAG, &at_once) ==
               NULL;
}

ADJX_INLINE bool send_as_bare(const adjx_frame_t *frame, uint32_t peer)
{
    const uint32_t *const length = (const void *)frame->packets;
    return frame->head.location == 0 && frame->head.bytes != 0 &&
           adjx_framed_bytes(*length) == frame->head.bytes &&
           adjx_outbox_takes_bare(peer, *length) && send_bare(peer, length + 1, *length);
}

bool adjx_outbox_takes_bare(uint32_t peer, size_t bytes)
{
    return bytes <= ADJX_MOST_BARE_BYTES && adjx_peer_shares_memory(peer) &&
           adjx_peer_endpoint(peer) != NULL;
}

bool adjx_outbox_send_now(uint32_t peer, const void *packet, size_t bytes)
{
    const bool is_sent = adjx_peer_stream(peer)->first == NULL && send_bare(peer, packet, bytes);
    adjx_counters.frames += is_sent;
    return is_sent;
}

/* Returns whether UCX will finish it later. */
ADJX_INLINE bool send_with_head(adjx_frame_t *frame, uint32_t peer)
{
    ucp_request_param_t params;
    adjx_wire_set_params(&params, &frame->transfer);
    /* UCX's TCP transport would otherwise spend a round trip on a frame of over 20 KiB. */
    if (adjx_peer_uses_tcp(peer))
        params.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
    frame->head.sequence = adjx_peer_stream(peer)->sent++;
    return adjx_wire_is_under_way(
        &frame->transfer,
        ucp_tag_send_nbx(adjx_peer_endpoint(peer), &frame->head,
                         sizeof frame->head + (frame->head.location == 0 ? frame->head.bytes : 0U),
                         adjx_peer_shares_memory(peer) ? SHARED_FRAME_TAG : FRAME_TAG, &params));
}

ADJX_NOINLINE void adjx_outbox_flush_peer(uint32_t peer)
{
    for (adjx_stream_t *stream = NULL;
         (stream = adjx_peer_stream(peer))->first != NULL && stream->in_flight < MOST_IN_FLIGHT;) {
        adjx_frame_t *const frame = stream->first;
        if (frame == stream->last && stream->tail != NULL)
            seal(peer);
        stream->first = (adjx_frame_t *)frame->transfer.next;
        adjx_counters.frames++;
        if (adjx_peer_is_self(peer)) {
            adjx_inbox_add_own(frame);
            tell_waiters(frame);
        } else if (!send_as_bare(frame, peer) && send_with_head(frame, peer)) {
            stream->in_flight++;
        } else {
            tell_waiters(frame);
            adjx_pool_put(frame, frame->transfer.block_bytes);
        }
    }
}

void adjx_outbox_end_frame(adjx_frame_t *frame)
{
    adjx_peer_stream(frame->transfer.slot)->in_flight--;
    adjx_outbox_flush_peer(frame->transfer.slot);
    tell_waiters(frame);
    adjx_pool_put(frame, frame->transfer.block_bytes);
}

void adjx_outbox_flush_all(void)
{
    while (adjx_outbox.unflushed != 0) {
        const uint32_t peer = first_unflushed;
        first_unflushed = adjx_peer_stream(peer)->next_unflushed;
        adjx_outbox.unflushed--;
        adjx_peer_stream(peer)->is_unflushed = false;
        adjx_outbox_flush_peer(peer);
    }
}

/* ---- Opening ---- */

bool adjx_outbox_open(uint32_t peer, size_t bytes, char *shared, uint64_t location)
{
    ADJX_ASSERT(bytes % sizeof(uint64_t) == 0 && bytes <= ADJX_MOST_FRAME_BYTES);
    if (ADJX_UNLIKELY(adjx_peer_stream(peer)->first != NULL))
        adjx_outbox_flush_peer(peer);
    const size_t block_bytes = sizeof(adjx_frame_t) + (shared == NULL ? bytes : 0);
    adjx_frame_t *const frame = adjx_pool_get(block_bytes);
    if (ADJX_UNLIKELY(frame == NULL))
        return false;
    frame->transfer = (adjx_transfer_t){.block_bytes = block_bytes, .slot = peer, .is_frame = true};
    frame->waiters = NULL;
    frame->packets = shared != NULL ? shared : (char *)(frame + 1);
    frame->head.location = location;

    adjx_stream_t *const stream = adjx_peer_stream(peer);
    if (ADJX_UNLIKELY(stream->tail != NULL))
        seal(peer);
    if (ADJX_LIKELY(stream->first == NULL))
        stream->first = frame;
    else
        stream->last->transfer.next = &frame->transfer;
    stream->last = frame;
    stream->tail = frame->packets;
    stream->end = frame->packets + bytes;
    adjx_wire_unfinished++;
    if (!stream->is_unflushed) {
        stream->is_unflushed = true;
        *(adjx_outbox.unflushed++ == 0 ? &first_unflushed
                                       : &adjx_peer_stream(last_unflushed)->next_unflushed) = peer;
        last_unflushed = peer;
    }
    return true;
}

/* ---- Across calls ---- */

void adjx_outbox_linger(void)
{
    adjx_outbox.lingers = adjx_settings.progress != ADJX_PROGRESS_INLINE;
}

bool adjx_outbox_continues_burst(uint32_t peer)
{
    static uint32_t burst_peer;
    adjx_outbox.burst = peer == burst_peer ? adjx_outbox.burst + 1 : 1;
    burst_peer = peer;
    if (adjx_outbox.burst <= SHORTEST_BURST)
        return false;
    if (adjx_outbox.burst % MOST_LINGERING != 0)
        adjx_outbox_linger();
    return true;
}
