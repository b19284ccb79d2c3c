#include "transports/wire.h"

#include "core/base/clock.h"
#include "core/base/handle_table.h"
#include "core/base/pool.h"
#include "transports/host.h"
#include "transports/tags.h"
#include "transports/worker.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

_Static_assert(sizeof(adjx_transfer_t) + ADJX_PACKET_LEAD <= ADJX_CACHE_LINE,
               "packets follow their transfer");

/* More tiny messages than a halo sends to one neighbour. */
#define STREAM_LENGTH 8U

/* More would keep the receiver idle, and leave the caches. */
#define MOST_GATHERED 64U

/* To one peer. Half the inbox, so that one sender seldom fills it. */
#define MOST_IN_FLIGHT 16U

/* What UCX's shared-memory transports can take without a descriptor. */
#define SHORT_PACKET_BYTES 92

#define POLLS_PER_WIDENING 256U

/* It takes longer than the thread's shortest sleep. */
#define LONG_TRANSFER_BYTES ((size_t)512 << 10)

ADJX_THREAD_LOCAL bool adjx_wire_is_driver;
bool adjx_wire_is_gathering;

static struct {
    _Atomic(adjx_transfer_t *) finished;
    _Atomic ucs_status_t failure;
    size_t open_transfers;
    size_t long_transfers;
    uint32_t burst_peer;
    unsigned burst_length; /* at STREAM_LENGTH, that peer's backlog is held */
    uint32_t first_held;   /* a peer */
    uint32_t last_held;
    size_t held_peers;
    size_t gathered; /* packets */
    adjx_handle_table_t keys;
    void (*on_foreign_news)(void);
} wire;

void adjx_wire_note_failure(ucs_status_t status)
{
    atomic_store_explicit(&wire.failure, status, memory_order_relaxed);
}

adjx_status_t adjx_wire_health(void)
{
    const ucs_status_t failure = atomic_load_explicit(&wire.failure, memory_order_relaxed);
    return ADJX_LIKELY(failure == UCS_OK) ? ADJX_OK : ADJX_FAIL_UCX(failure, "move a message");
}

/* The fence orders the note before the look at whether the thread sleeps. */
void adjx_wire_announce_news(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    wire.on_foreign_news();
}

/* ---- Transfers ---- */

ADJX_INLINE adjx_transfer_t *create_transfer(size_t block_bytes)
{
    adjx_transfer_t *const transfer = adjx_pool_get(block_bytes);
    if (ADJX_LIKELY(transfer != NULL))
        *transfer = (adjx_transfer_t){.block_bytes = block_bytes};
    return transfer;
}

adjx_transfer_t *adjx_packet_create(size_t bytes)
{
    return create_transfer(ADJX_CACHE_LINE - ADJX_PACKET_LEAD + bytes + ADJX_TRAILER_BYTES);
}

adjx_transfer_t *adjx_transfer_create(size_t staging_bytes)
{
    return create_transfer(ADJX_CACHE_LINE + staging_bytes);
}

void adjx_transfer_abandon(adjx_transfer_t *transfer)
{
    if (transfer == NULL)
        return;
    if (!transfer->is_packet && transfer->slot != 0)
        adjx_handle_remove(&wire.keys, transfer->slot);
    adjx_pool_put(transfer, transfer->block_bytes);
}

ADJX_INLINE void end_transfer(adjx_transfer_t *transfer)
{
    if (transfer->done != NULL)
        transfer->done(transfer->owner, transfer->status);
    adjx_transfer_abandon(transfer);
}

static void set_outcome(adjx_transfer_t *transfer, ucs_status_t status)
{
    /* Only a receive that discards is ever truncated. */
    if (status == UCS_OK || status == UCS_ERR_MESSAGE_TRUNCATED)
        return;
    transfer->status = ADJX_ERR_TRANSPORT;
    adjx_wire_note_failure(status);
}

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    adjx_transfer_t *const transfer = user_data;
    ucp_request_free(request);
    set_outcome(transfer, status);
    transfer->next = atomic_load_explicit(&wire.finished, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&wire.finished, &transfer->next, transfer,
                                                  memory_order_release, memory_order_relaxed)) {
    }
    if (!adjx_wire_is_driver)
        adjx_wire_announce_news();
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *user_data)
{
    (void)info;
    on_sent(request, status, user_data);
}

ADJX_INLINE void after_start(adjx_transfer_t *transfer, const void *request)
{
    if (request != NULL && !UCS_PTR_IS_ERR(request)) {
        wire.open_transfers++;
        wire.long_transfers += transfer->is_long;
        return;
    }
    if (ADJX_UNLIKELY(request != NULL))
        set_outcome(transfer, UCS_PTR_STATUS(request));
    end_transfer(transfer);
}

/* Only the fields in the mask are set: clearing the whole struct shows in the latency. */
ADJX_INLINE void set_params(ucp_request_param_t *params, adjx_transfer_t *transfer, uint32_t flags)
{
    params->op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                           UCP_OP_ATTR_FIELD_MEMORY_TYPE | flags;
    params->cb.send = on_sent;
    params->user_data = transfer;
    params->memory_type = UCS_MEMORY_TYPE_HOST;
}

/* ---- Packets ----
 * A few packets to each peer may be in flight in UCX, and the rest wait in a backlog. They then
 * leave in bundles, so a receiver that is behind pays UCX's costs once for many. */

ADJX_INLINE size_t packet_bytes(const adjx_transfer_t *packet)
{
    return packet->block_bytes - (ADJX_CACHE_LINE - ADJX_PACKET_LEAD) - ADJX_TRAILER_BYTES -
           packet->unfilled;
}

ADJX_INLINE bool send_at_once(uint32_t peer, const void *data, size_t bytes, ucp_tag_t tag)
{
    static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    return ucp_tag_send_nbx(adjx_peer_endpoint(peer), data, bytes, tag, &at_once) == NULL;
}

ADJX_INLINE size_t append_trailer(uint32_t peer, unsigned char *data, size_t bytes)
{
    const trailer_t trailer = {adjx_peer_alias(peer), adjx_peer_stream(peer)->sent};
    data[0] |= HAS_TRAILER;
    memcpy(data + bytes, &trailer, sizeof trailer);
    return bytes + sizeof trailer;
}

ADJX_INLINE void start_packet(adjx_transfer_t *packet, uint32_t peer)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    const bool is_shared = adjx_peer_shares_memory(peer);
    void *const data = adjx_packet_data(packet);
    packet->is_packet = true;
    if (is_shared && packet_bytes(packet) <= SHORT_PACKET_BYTES && stream->in_flight == 0 &&
        send_at_once(peer, data, packet_bytes(packet), SHARED_PACKET_TAG)) {
        end_transfer(packet);
        return;
    }
    ucp_request_param_t params;
    set_params(&params, packet, 0);
    packet->slot = peer;
    const void *const request = ucp_tag_send_nbx(
        adjx_peer_endpoint(peer), data, append_trailer(peer, data, packet_bytes(packet)),
        is_shared ? SHARED_PACKET_TAG : PACKET_TAG, &params);
    stream->sent++;
    stream->in_flight += request != NULL && !UCS_PTR_IS_ERR(request);
    after_start(packet, request);
}

ADJX_INLINE bool has_room(const adjx_stream_t *stream)
{
    return stream->in_flight < MOST_IN_FLIGHT && !stream->is_held;
}

static void hold(uint32_t peer)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    if (stream->is_held)
        return;
    stream->is_held = true;
    *(wire.held_peers++ == 0 ? &wire.first_held : &adjx_peer_stream(wire.last_held)->next_held) =
        peer;
    wire.last_held = peer;
    wire.open_transfers++;
}

static void release_held(void);

ADJX_INLINE void enqueue(adjx_stream_t *stream, adjx_transfer_t *packet)
{
    *(stream->first == NULL ? &stream->first : &stream->last->next) = packet;
    stream->last = packet;
    stream->unfilled = NULL;
}

void adjx_packet_hold(adjx_transfer_t *packet, uint32_t peer)
{
    if (ADJX_UNLIKELY(++wire.gathered > MOST_GATHERED))
        release_held();
    hold(peer);
    enqueue(adjx_peer_stream(peer), packet);
}

void adjx_packet_send(adjx_transfer_t *packet, uint32_t peer)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    if (adjx_wire_is_gathering)
        adjx_packet_hold(packet, peer);
    else if (ADJX_LIKELY(has_room(stream) && stream->first == NULL))
        start_packet(packet, peer);
    else
        enqueue(stream, packet);
}

static void on_bundle_sent(void *first, adjx_status_t status)
{
    for (adjx_transfer_t *packet = first, *next = NULL; packet != NULL; packet = next) {
        next = packet->next;
        packet->status = (uint8_t)status;
        end_transfer(packet);
    }
}

static size_t bundled_bytes(const adjx_transfer_t *packet)
{
    return adjx_bundled_bytes(packet_bytes(packet));
}

/* Takes the oldest packet, or a bundle of the oldest few. */
static adjx_transfer_t *take_from(adjx_stream_t *backlog)
{
    adjx_transfer_t *const first = backlog->first;
    adjx_transfer_t *last = first;
    size_t bytes = sizeof(uint32_t) + bundled_bytes(first);
    for (; last->next != NULL && bytes + bundled_bytes(last->next) <= ADJX_PACKET_BYTES;
         last = last->next)
        bytes += bundled_bytes(last->next);
    adjx_transfer_t *const bundle = last != first ? adjx_packet_create(bytes) : NULL;
    backlog->first = bundle != NULL ? last->next : first->next;
    if (bundle == NULL)
        return first;

    last->next = NULL;
    bundle->owner = first;
    bundle->done = on_bundle_sent;
    uint32_t *word = adjx_packet_data(bundle);
    *word++ = BUNDLE_MARK;
    for (adjx_transfer_t *packet = first; packet != NULL; packet = packet->next) {
        const size_t words = bundled_bytes(packet) / sizeof *word;
        *word = (uint32_t)packet_bytes(packet);
        word[words - 1] = 0;
        memcpy(word + 1, adjx_packet_data(packet), packet_bytes(packet));
        word += words;
    }
    return bundle;
}

static void send_backlog(uint32_t peer)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    while (has_room(stream) && stream->first != NULL)
        start_packet(take_from(stream), peer);
}

static ADJX_NOINLINE void release_held(void)
{
    wire.gathered = 0;
    while (wire.held_peers != 0) {
        const uint32_t peer = wire.first_held;
        wire.first_held = adjx_peer_stream(peer)->next_held;
        wire.held_peers--;
        wire.open_transfers--;
        adjx_peer_stream(peer)->is_held = false;
        adjx_peer_stream(peer)->unfilled = NULL;
        send_backlog(peer);
    }
}

void adjx_wire_release(void)
{
    adjx_wire_is_gathering = false;
    wire.burst_length = 0;
    if (ADJX_UNLIKELY(wire.held_peers != 0))
        release_held();
}

void adjx_wire_note_burst(uint32_t peer)
{
    if (peer != wire.burst_peer)
        adjx_wire_release();
    wire.burst_peer = peer;
    if (wire.burst_length < STREAM_LENGTH && ++wire.burst_length == STREAM_LENGTH)
        hold(peer);
}

bool adjx_packet_try_send(uint32_t peer, void *data, size_t bytes)
{
    adjx_stream_t *const stream = adjx_peer_stream(peer);
    if (adjx_peer_endpoint(peer) == NULL || stream->in_flight != 0 || stream->is_held)
        return false;
    if (adjx_peer_shares_memory(peer))
        return send_at_once(peer, data, bytes, SHARED_PACKET_TAG);
    const bool is_sent = send_at_once(peer, data, append_trailer(peer, data, bytes), PACKET_TAG);
    stream->sent += is_sent;
    return is_sent;
}

/* ---- Transfers under a key ---- */

static uint64_t key_of(const adjx_transfer_t *transfer, uint32_t peer)
{
    return (uint64_t)adjx_peer_alias(peer) << SLOT_BITS | transfer->slot;
}

adjx_status_t adjx_transfer_make_key(adjx_transfer_t *transfer, uint32_t peer, uint64_t *key)
{
    ADJX_TRY(adjx_handle_insert(&wire.keys, transfer, &transfer->slot));
    if (transfer->slot >> SLOT_BITS != 0)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "%d large messages are in flight from this rank; complete some",
                         (1 << SLOT_BITS) - 1);
    *key = key_of(transfer, peer);
    return ADJX_OK;
}

void adjx_transfer_pass_key(adjx_transfer_t *from, adjx_transfer_t *to)
{
    to->slot = from->slot;
    wire.keys.slots[to->slot].object = to;
    from->slot = 0;
    adjx_transfer_abandon(from);
}

void adjx_transfer_send(adjx_transfer_t *transfer, uint32_t peer, const void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, transfer, 0);
    transfer->is_long = bytes >= LONG_TRANSFER_BYTES;
    after_start(transfer, ucp_tag_send_sync_nbx(
                              adjx_peer_endpoint(peer), data, bytes,
                              TRANSFER_TAG | key_of(transfer, peer) << CONTEXT_BITS, &params));
}

void adjx_transfer_receive(adjx_transfer_t *transfer, uint64_t key, void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, transfer, 0);
    transfer->is_long = bytes >= LONG_TRANSFER_BYTES;
    params.cb.recv = on_received;
    after_start(transfer, ucp_tag_recv_nbx(adjx_ucp_worker, data, bytes,
                                           TRANSFER_TAG | key << CONTEXT_BITS, FULL_MASK, &params));
}

/* ---- Polling ---- */

static ADJX_NOINLINE void end_finished_transfers(void)
{
    adjx_transfer_t *transfer =
        atomic_exchange_explicit(&wire.finished, NULL, memory_order_acquire);
    while (transfer != NULL) {
        adjx_transfer_t *const next = transfer->next;
        wire.open_transfers--;
        wire.long_transfers -= transfer->is_long;
        if (transfer->is_packet) {
            adjx_peer_stream(transfer->slot)->in_flight--;
            send_backlog(transfer->slot);
        }
        end_transfer(transfer);
        transfer = next;
    }
}

ADJX_INLINE unsigned poll_worker(void)
{
    adjx_wire_release();
    const unsigned moved = adjx_worker_progress() != 0 ? ADJX_MOVED_WORKER : 0;
    if (ADJX_LIKELY(atomic_load_explicit(&wire.finished, memory_order_relaxed) == NULL))
        return moved;
    end_finished_transfers();
    return moved | ADJX_MOVED_OURS;
}

unsigned adjx_wire_progress(void)
{
    static unsigned polls;
    adjx_inbox_refill();
    const unsigned moved = poll_worker();
    /* The event that brought a packet may also have gone to one of Open MPI's polls. */
    if (ADJX_UNLIKELY(moved != 0 || ++polls % POLLS_PER_WIDENING == 0) && !adjx_inbox_is_filled())
        adjx_inbox_widen();
    return moved;
}

const void *adjx_wire_await(unsigned polls, size_t *bytes)
{
    adjx_wire_release();
    const void *packet = adjx_wire_peek(bytes);
    if (packet == NULL)
        adjx_inbox_refill();
    while (packet == NULL && polls-- != 0 &&
           atomic_load_explicit(&wire.finished, memory_order_relaxed) == NULL) {
        (void)adjx_worker_progress();
        packet = adjx_wire_peek(bytes);
    }
    return packet;
}

bool adjx_wire_has_news(void)
{
    return adjx_inbox_is_filled() || atomic_load(&wire.finished) != NULL;
}

bool adjx_wire_has_long_transfers(void)
{
    return wire.long_transfers != 0;
}

size_t adjx_wire_open_transfers(void)
{
    return wire.open_transfers;
}

/* ---- Start and end ---- */

adjx_status_t adjx_wire_open(void (*on_foreign_news)(void))
{
    atomic_store(&wire.failure, UCS_OK);
    wire.on_foreign_news = on_foreign_news;
    return adjx_inbox_open();
}

/* Receives and drops one message that UCX holds as unexpected. */
static bool discard_unexpected(ucp_tag_t kind)
{
    ucp_tag_recv_info_t info;
    adjx_transfer_t *const sink = adjx_transfer_create(0);
    ucp_tag_message_h message =
        sink != NULL ? ucp_tag_probe_nb(adjx_ucp_worker, kind, KIND_MASK, 1, &info) : NULL;
    if (message == NULL) {
        adjx_transfer_abandon(sink);
        return false;
    }
    ucp_request_param_t params;
    set_params(&params, sink, 0);
    params.cb.recv = on_received;
    after_start(sink, ucp_tag_msg_recv_nbx(adjx_ucp_worker, NULL, 0, message, &params));
    return true;
}

static bool discard_some(void)
{
    return poll_worker() != 0 || discard_unexpected(TRANSFER_TAG) || discard_unexpected(PACKET_TAG);
}

static adjx_status_t discard_or_yield(void)
{
    if (!discard_some())
        (void)sched_yield();
    return ADJX_OK;
}

static adjx_status_t discard_until_quiet(void)
{
    adjx_stopwatch_t stopwatch = {0};
    while (discard_some() || (wire.open_transfers != 0 && atomic_load(&wire.failure) == UCS_OK)) {
        ADJX_TRY(discard_or_yield());
        ADJX_TRY(adjx_host_check_ending(&stopwatch));
    }
    return ADJX_OK;
}

adjx_status_t adjx_wire_shut_down(void)
{
    ADJX_TRY(discard_until_quiet());
    ADJX_TRY(adjx_host_barrier(discard_or_yield));
    ADJX_TRY(adjx_peers_disconnect(discard_or_yield));
    /* Closing an endpoint needs the peer's worker, so none may go before all have closed. */
    ADJX_TRY(adjx_host_barrier(discard_or_yield));
    return discard_until_quiet();
}

void adjx_wire_close(void)
{
    adjx_inbox_close();
    wire.open_transfers = wire.long_transfers = wire.held_peers = 0;
    adjx_handle_table_destroy(&wire.keys);
}
