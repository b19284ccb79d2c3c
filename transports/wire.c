#include "transports/wire.h"

#include "core/base/handle_table.h"
#include "core/base/pool.h"
#include "transports/host.h"
#include "transports/peer.h"
#include "transports/ucx.h"
#include "transports/worker.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A tag, from the top: 1 bit for bulk, 21 for the sender, 22 for its slot, and 20 bits of ones.
 * pml/ucx keeps its context id in those 20 and never gives out that value, so no MPI receive
 * matches us. All our masks are full: UCX hashes only those. */
#define CONTEXT_BITS 20
#define SLOT_BITS 22
#define PACKET_TAG ((UINT64_C(1) << CONTEXT_BITS) - 1)
#define BULK_TAG (UINT64_C(1) << 63 | PACKET_TAG)
#define KIND_MASK BULK_TAG
#define FULL_MASK UINT64_MAX

/* Twice what UCX takes from shared memory in one poll. More packets wait inside UCX, in order. */
#define INBOX_DEPTH 32U

_Static_assert(1 + ADJX_PEER_BITS + SLOT_BITS + CONTEXT_BITS == 64, "the tag budget");
_Static_assert(sizeof(adjx_transfer_t) + ADJX_PACKET_LEAD <= ADJX_CACHE_LINE,
               "packets follow their transfer");

typedef struct {
    _Alignas(ADJX_CACHE_LINE) void *request;
    size_t bytes;
    atomic_bool filled;
    char padding[ADJX_CACHE_LINE - ADJX_PACKET_LEAD - 2 * sizeof(size_t) - sizeof(atomic_bool)];
    char packet[ADJX_PACKET_BYTES];
} inbox_slot_t;

ADJX_THREAD_LOCAL bool adjx_wire_is_driver;

static struct {
    inbox_slot_t *inbox;
    atomic_uint consumed; /* these two count freely, and wrap */
    unsigned posted;
    _Atomic(adjx_transfer_t *) finished;
    _Atomic ucs_status_t failure;
    size_t open_transfers;
    adjx_handle_table_t bulk_slots;
    void (*on_foreign_news)(void);
} wire;

static void note_failure(ucs_status_t status)
{
    atomic_store_explicit(&wire.failure, status, memory_order_relaxed);
}

adjx_status_t adjx_wire_health(void)
{
    const ucs_status_t failure = atomic_load_explicit(&wire.failure, memory_order_relaxed);
    return ADJX_LIKELY(failure == UCS_OK) ? ADJX_OK : ADJX_FAIL_UCX(failure, "move a message");
}

/* The fence orders the note before the look at whether the thread sleeps. */
static ADJX_NOINLINE void announce_news(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    wire.on_foreign_news();
}

/* ---- The inbox ---- */

static void on_packet(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                      void *user_data)
{
    inbox_slot_t *const slot = user_data;
    (void)request;
    if (ADJX_UNLIKELY(status != UCS_OK) && status != UCS_ERR_CANCELED)
        note_failure(status);
    slot->bytes = status == UCS_OK ? info->length : 0;
    atomic_store_explicit(&slot->filled, true, memory_order_release);
    if (ADJX_UNLIKELY(!adjx_wire_is_driver))
        announce_news();
}

ADJX_INLINE unsigned consumed(void)
{
    return atomic_load_explicit(&wire.consumed, memory_order_relaxed);
}

static void refill_inbox(void)
{
    while (wire.posted - consumed() < INBOX_DEPTH) {
        inbox_slot_t *const slot = &wire.inbox[wire.posted % INBOX_DEPTH];
        if (slot->request != NULL)
            ucp_request_free(slot->request);
        /* Before 1.16, UCX does not report the length of a receive that completes at once. */
        ucp_request_param_t params;
        params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                              UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        params.cb.recv = on_packet;
        params.user_data = slot;
        params.memory_type = UCS_MEMORY_TYPE_HOST;
        slot->request = ucp_tag_recv_nbx(adjx_ucp_worker, slot->packet, sizeof slot->packet,
                                         PACKET_TAG, FULL_MASK, &params);
        if (ADJX_UNLIKELY(UCS_PTR_IS_ERR(slot->request))) {
            note_failure(UCS_PTR_STATUS(slot->request));
            slot->request = NULL;
            return;
        }
        wire.posted++;
    }
}

const void *adjx_wire_peek(size_t *bytes)
{
    const inbox_slot_t *const slot = &wire.inbox[consumed() % INBOX_DEPTH];
    if (!atomic_load_explicit(&slot->filled, memory_order_acquire))
        return NULL;
    *bytes = slot->bytes;
    return slot->packet;
}

/* The slot is posted again at the next idle poll, which keeps that off the path to a reply. */
void adjx_wire_consume(void)
{
    const unsigned oldest = consumed();
    atomic_store_explicit(&wire.inbox[oldest % INBOX_DEPTH].filled, false, memory_order_relaxed);
    atomic_store_explicit(&wire.consumed, oldest + 1, memory_order_relaxed);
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

adjx_transfer_t *adjx_bulk_create(size_t staging_bytes)
{
    return create_transfer(ADJX_CACHE_LINE + staging_bytes);
}

void adjx_transfer_abandon(adjx_transfer_t *transfer)
{
    if (transfer == NULL)
        return;
    if (transfer->slot != 0)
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
    note_failure(status);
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
        announce_news();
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

void adjx_packet_send(adjx_transfer_t *packet, uint32_t peer, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, packet, UCP_OP_ATTR_FLAG_FAST_CMPL);
    after_start(packet, ucp_tag_send_nbx(adjx_peer_endpoint(peer), adjx_packet_data(packet), bytes,
                                         PACKET_TAG, &params));
}

bool adjx_packet_try_send(uint32_t peer, const void *data, size_t bytes)
{
    static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    ucp_ep_h endpoint = adjx_peer_endpoint(peer);
    return endpoint != NULL &&
           ucp_tag_send_nbx(endpoint, data, bytes, PACKET_TAG, &at_once) == NULL;
}

static uint64_t key_of(const adjx_transfer_t *bulk, uint32_t peer)
{
    return (uint64_t)adjx_peer_alias(peer) << SLOT_BITS | bulk->slot;
}

adjx_status_t adjx_bulk_make_key(adjx_transfer_t *bulk, uint32_t peer, uint64_t *key)
{
    ADJX_TRY(adjx_handle_insert(&wire.bulk_slots, bulk, &bulk->slot));
    if (bulk->slot >> SLOT_BITS != 0)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "%d large messages are in flight from this rank; complete some",
                         (1 << SLOT_BITS) - 1);
    *key = key_of(bulk, peer);
    return ADJX_OK;
}

void adjx_bulk_send(adjx_transfer_t *bulk, uint32_t peer, const void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, bulk, 0);
    after_start(bulk,
                ucp_tag_send_sync_nbx(adjx_peer_endpoint(peer), data, bytes,
                                      BULK_TAG | key_of(bulk, peer) << CONTEXT_BITS, &params));
}

void adjx_bulk_receive(adjx_transfer_t *bulk, uint64_t key, void *data, size_t bytes)
{
    ucp_request_param_t params;
    set_params(&params, bulk, 0);
    params.cb.recv = on_received;
    after_start(bulk, ucp_tag_recv_nbx(adjx_ucp_worker, data, bytes, BULK_TAG | key << CONTEXT_BITS,
                                       FULL_MASK, &params));
}

static ADJX_NOINLINE void end_finished_transfers(void)
{
    adjx_transfer_t *transfer =
        atomic_exchange_explicit(&wire.finished, NULL, memory_order_acquire);
    while (transfer != NULL) {
        adjx_transfer_t *const next = transfer->next;
        wire.open_transfers--;
        end_transfer(transfer);
        transfer = next;
    }
}

ADJX_INLINE unsigned poll_worker(void)
{
    const unsigned moved = adjx_worker_progress() != 0 ? ADJX_MOVED_WORKER : 0;
    if (ADJX_LIKELY(atomic_load_explicit(&wire.finished, memory_order_relaxed) == NULL))
        return moved;
    end_finished_transfers();
    return moved | ADJX_MOVED_OURS;
}

unsigned adjx_wire_progress(void)
{
    refill_inbox();
    return poll_worker();
}

const void *adjx_wire_await(unsigned polls, size_t *bytes)
{
    const inbox_slot_t *const slot = &wire.inbox[consumed() % INBOX_DEPTH];
    if (!atomic_load_explicit(&slot->filled, memory_order_acquire)) {
        refill_inbox();
        while (!atomic_load_explicit(&slot->filled, memory_order_acquire)) {
            if (polls-- == 0 || atomic_load_explicit(&wire.finished, memory_order_relaxed) != NULL)
                return NULL;
            (void)adjx_worker_progress();
        }
    }
    *bytes = slot->bytes;
    return slot->packet;
}

bool adjx_wire_has_news(void)
{
    if (wire.inbox == NULL) /* in the daemon */
        return false;
    return atomic_load(&wire.inbox[consumed() % INBOX_DEPTH].filled) ||
           atomic_load(&wire.finished) != NULL;
}

size_t adjx_wire_open_transfers(void)
{
    return wire.open_transfers;
}

/* ---- Start and end ---- */

adjx_status_t adjx_wire_open(void (*on_foreign_news)(void))
{
    const size_t bytes = INBOX_DEPTH * sizeof *wire.inbox;
    wire.inbox = adjx_allocate_aligned(bytes);
    if (wire.inbox == NULL)
        return ADJX_FAIL_MEMORY(bytes, "the inbox");
    for (unsigned i = 0; i < INBOX_DEPTH; i++) {
        wire.inbox[i].request = NULL;
        atomic_init(&wire.inbox[i].filled, false);
    }
    /* Starting just short of the wrap puts every program through it. */
    wire.posted = 0U - 2 * INBOX_DEPTH;
    atomic_store(&wire.consumed, wire.posted);
    atomic_store(&wire.failure, UCS_OK);
    wire.on_foreign_news = on_foreign_news;
    refill_inbox();
    return adjx_wire_health();
}

/* Receives and drops one message that UCX holds as unexpected. */
static bool discard_unexpected(ucp_tag_t kind)
{
    ucp_tag_recv_info_t info;
    adjx_transfer_t *const sink = adjx_bulk_create(0);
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
    return poll_worker() != 0 || discard_unexpected(BULK_TAG) || discard_unexpected(PACKET_TAG);
}

static void discard_or_yield(void)
{
    if (!discard_some())
        (void)sched_yield();
}

static void discard_until_quiet(void)
{
    while (discard_some() || (wire.open_transfers != 0 && atomic_load(&wire.failure) == UCS_OK))
        discard_or_yield();
}

adjx_status_t adjx_wire_shut_down(void)
{
    discard_until_quiet();
    ADJX_TRY(adjx_host_barrier(discard_or_yield));
    adjx_peers_disconnect(discard_or_yield);
    /* Closing an endpoint needs the peer's worker, so none may go before all have closed. */
    ADJX_TRY(adjx_host_barrier(discard_or_yield));
    discard_until_quiet();
    return ADJX_OK;
}

void adjx_wire_close(void)
{
    for (unsigned i = 0; wire.inbox != NULL && i < INBOX_DEPTH; i++) {
        void *const request = wire.inbox[i].request;
        if (request == NULL)
            continue;
        ucp_request_cancel(adjx_ucp_worker, request);
        ucp_request_free(request);
    }
    free(wire.inbox);
    wire.inbox = NULL;
    wire.open_transfers = 0;
    adjx_handle_table_destroy(&wire.bulk_slots);
}
