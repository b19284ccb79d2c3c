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

/* It takes longer than the thread's shortest sleep. */
#define LONG_TRANSFER_BYTES ((size_t)512 << 10)

ADJX_THREAD_LOCAL bool adjx_wire_is_driver;

static struct {
    _Atomic(adjx_transfer_t *) finished;
    _Atomic ucs_status_t failure;
    size_t open_transfers;
    size_t long_transfers;
    uint32_t burst_peer;
    unsigned burst_length; /* at STREAM_LENGTH, that peer's backlog is held */
    adjx_handle_table_t bulk_slots;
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
    return create_transfer(ADJX_CACHE_LINE - ADJX_PACKET_LEAD + bytes);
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
        adjx_handle_remove(&wire.bulk_slots, transfer->slot);
    adjx_pool_put(transfer, transfer->block_bytes);
}

ADJX_INLINE void end_transfer(adjx_transfer_t *transfer)
{
    if (transfer->done != NULL)
        transfer->done(transfer);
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
 * When a peer's queue is full, one packet waits in UCX and the rest in a backlog. They then leave
 * in bundles, so a receiver that is behind pays UCX's costs once for many. */

ADJX_INLINE size_t packet_bytes(const adjx_transfer_t *packet)
{
    return packet->block_bytes - (ADJX_CACHE_LINE - ADJX_PACKET_LEAD);
}

ADJX_INLINE void start_packet(adjx_transfer_t *packet, uint32_t peer)
{
    ucp_request_param_t params;
    set_params(&params, packet, 0);
    packet->is_packet = true;
    packet->slot = peer;
    const void *const request = ucp_tag_send_nbx(adjx_peer_endpoint(peer), adjx_packet_data(packet),
                                                 packet_bytes(packet), PACKET_TAG, &params);
    if (request != NULL && !UCS_PTR_IS_ERR(request))
        adjx_peer_backlog(peer)->is_blocked = true;
    after_start(packet, request);
}

void adjx_packet_send(adjx_transfer_t *packet, uint32_t peer)
{
    adjx_backlog_t *const backlog = adjx_peer_backlog(peer);
    if (ADJX_LIKELY(!backlog->is_blocked && backlog->first == NULL)) {
        start_packet(packet, peer);
        return;
    }
    *(backlog->first == NULL ? &backlog->first : &backlog->last->next) = packet;
    backlog->last = packet;
}

static void on_bundle_sent(const adjx_transfer_t *bundle)
{
    for (adjx_transfer_t *packet = bundle->owner, *next = NULL; packet != NULL; packet = next) {
        next = packet->next;
        packet->status = bundle->status;
        end_transfer(packet);
    }
}

static size_t bundled_bytes(const adjx_transfer_t *packet)
{
    return sizeof(uint32_t) + adjx_round_up(packet_bytes(packet), sizeof(uint32_t));
}

/* Takes the oldest packet, or a bundle of the oldest few. */
static adjx_transfer_t *take_from(adjx_backlog_t *backlog)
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
        *word = (uint32_t)packet_bytes(packet);
        word[bundled_bytes(packet) / sizeof *word - 1] = 0;
        memcpy(word + 1, adjx_packet_data(packet), *word);
        word += bundled_bytes(packet) / sizeof *word;
    }
    return bundle;
}

static void send_backlog(uint32_t peer)
{
    adjx_backlog_t *const backlog = adjx_peer_backlog(peer);
    backlog->is_blocked = false;
    while (!backlog->is_blocked && backlog->first != NULL)
        start_packet(take_from(backlog), peer);
}

static ADJX_NOINLINE void release_burst(void)
{
    wire.open_transfers--;
    send_backlog(wire.burst_peer);
}

void adjx_wire_end_burst(void)
{
    const bool is_held = wire.burst_length == STREAM_LENGTH;
    wire.burst_length = 0;
    if (ADJX_UNLIKELY(is_held))
        release_burst();
}

void adjx_wire_note_burst(uint32_t peer)
{
    if (peer != wire.burst_peer)
        adjx_wire_end_burst();
    wire.burst_peer = peer;
    if (++wire.burst_length == STREAM_LENGTH) {
        adjx_peer_backlog(peer)->is_blocked = true;
        wire.open_transfers++;
    }
}

bool adjx_packet_try_send(uint32_t peer, const void *data, size_t bytes)
{
    static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    ucp_ep_h endpoint = adjx_peer_endpoint(peer);
    return endpoint != NULL && !adjx_peer_backlog(peer)->is_blocked &&
           ucp_tag_send_nbx(endpoint, data, bytes, PACKET_TAG, &at_once) == NULL;
}

/* ---- Bulk ---- */

static uint64_t key_of(const adjx_transfer_t *bulk, uint32_t peer)
{
    return (uint64_t)adjx_peer_alias(peer) << SLOT_BITS | bulk->slot;
}

adjx_status_t adjx_transfer_make_key(adjx_transfer_t *bulk, uint32_t peer, uint64_t *key)
{
    ADJX_TRY(adjx_handle_insert(&wire.bulk_slots, bulk, &bulk->slot));
    if (bulk->slot >> SLOT_BITS != 0)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "%d large messages are in flight from this rank; complete some",
                         (1 << SLOT_BITS) - 1);
    *key = key_of(bulk, peer);
    return ADJX_OK;
}

void adjx_transfer_send(adjx_transfer_t *bulk, uint32_t peer, const void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, bulk, 0);
    bulk->is_long = bytes >= LONG_TRANSFER_BYTES;
    after_start(bulk,
                ucp_tag_send_sync_nbx(adjx_peer_endpoint(peer), data, bytes,
                                      TRANSFER_TAG | key_of(bulk, peer) << CONTEXT_BITS, &params));
}

void adjx_transfer_receive(adjx_transfer_t *bulk, uint64_t key, void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, bulk, 0);
    bulk->is_long = bytes >= LONG_TRANSFER_BYTES;
    params.cb.recv = on_received;
    after_start(bulk, ucp_tag_recv_nbx(adjx_ucp_worker, data, bytes,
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
        if (transfer->is_packet)
            send_backlog(transfer->slot);
        end_transfer(transfer);
        transfer = next;
    }
}

ADJX_INLINE unsigned poll_worker(void)
{
    adjx_wire_end_burst();
    const unsigned moved = adjx_worker_progress() != 0 ? ADJX_MOVED_WORKER : 0;
    if (ADJX_LIKELY(atomic_load_explicit(&wire.finished, memory_order_relaxed) == NULL))
        return moved;
    end_finished_transfers();
    return moved | ADJX_MOVED_OURS;
}

unsigned adjx_wire_progress(void)
{
    adjx_inbox_refill();
    return poll_worker();
}

const void *adjx_wire_await(unsigned polls, size_t *bytes)
{
    adjx_wire_end_burst();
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
    wire.open_transfers = wire.long_transfers = 0;
    adjx_handle_table_destroy(&wire.bulk_slots);
}
