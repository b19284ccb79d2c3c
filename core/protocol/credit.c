#include "core/protocol/credit.h"

#include "core/base/queue_map.h"
#include "core/base/settings.h"
#include "core/protocol/threshold.h"
#include "progress/call.h"
#include "progress/crowding.h"
#include "transports/mpi/host.h"

/* What all senders together can make a rank hold, unless the job is too large for that. */
#define DEFAULT_STAGING ((uint64_t)64 << 20)
#define LEAST_DEFAULT_WINDOW ((uint64_t)32 << 10)

/* How long a rank waits before it accepts more, with the default window. */
#define DEFAULT_PATIENCE (50 * ADJX_MILLISECOND)
#define LEAST_PATIENCE (100 * ADJX_MICROSECOND)

/* For so many times that long, the rank goes on accepting more. A program that has needed more is
 * likely to need it at its next step too. */
#define ALLOWANCE_LIFE 100

/* After so many times that long, a rank grants credit even though its waits do get somewhere. Its
 * other traffic may be going on only until the senders have finished. */
#define LONGEST_REFUSAL 200

static struct {
    uint64_t patience;
    uint64_t largest_window;
    uint64_t spare_window;    /* the bytes that are left to add to senders' windows */
    adjx_queue_map_t waiters; /* by peer */
    size_t requests;          /* that wait for their grants */
    uint64_t waited;          /* since those senders' data was last taken, or any grant was due */
    uint64_t last_idle;
    uint64_t refusing_since;
} credit;

/* `extra` is what the receiver has added. Holding back messages to self would save nothing. */
static uint64_t window_of(uint32_t peer, uint64_t extra)
{
    return adjx_peer_is_self(peer) ? UINT64_MAX / 4
                                   : adjx_threshold(peer, ADJX_THRESHOLD_CREDIT) + extra;
}

/* ---- The sender ---- */

ADJX_NOINLINE bool adjx_credit_is_in_window(uint32_t peer)
{
    const adjx_account_t *const account = adjx_peer_account(peer);
    return account->spent - account->granted < window_of(peer, account->extra_window);
}

ADJX_NOINLINE void adjx_credit_review(uint32_t peer)
{
    adjx_account_t *const account = adjx_peer_account(peer);
    const uint64_t window = window_of(peer, account->extra_window);
    account->asked = adjx_max(account->asked, account->granted);
    if (account->spent - account->asked > window / 2 && adjx_is_running) {
        account->asked = account->spent;
        adjx_fault_on_failure(
            adjx_packet_ask(peer, ADJX_PACKET_CREDIT_REQUEST, account->asked, NULL, 0));
    }
    account->next_check = adjx_min(account->asked + window / 2 + 1, account->granted + window);
}

adjx_status_t adjx_credit_reserve_waiter(void)
{
    return adjx_queue_map_reserve(&credit.waiters, 1)
               ? ADJX_OK
               : ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "a send that waits for its receiver");
}

void adjx_credit_enqueue(uint32_t peer, adjx_credit_waiter_t *waiter)
{
    adjx_queue_map_push(&credit.waiters, peer, &waiter->link);
}

void adjx_credit_dequeue(uint32_t peer, const adjx_credit_waiter_t *waiter)
{
    adjx_queue_map_remove(&credit.waiters, peer, &waiter->link);
}

ADJX_INLINE void take_grant(uint32_t peer, uint64_t position)
{
    adjx_peer_account(peer)->granted = adjx_max(adjx_peer_account(peer)->granted, position);
    for (adjx_link_t *link = NULL;
         (link = adjx_queue_map_first(&credit.waiters, peer)) != NULL && adjx_credit_is_left(peer);)
        ((adjx_credit_waiter_t *)link)->resume((adjx_credit_waiter_t *)link);
}

/* ---- The receiver ---- */

static void grant(uint32_t peer)
{
    adjx_account_t *const account = adjx_peer_account(peer);
    if (adjx_is_running)
        adjx_fault_on_failure(adjx_packet_tell(peer, ADJX_PACKET_CREDIT, account->request,
                                               &account->extra_window_of_peer, sizeof(uint64_t)));
    account->granted_to_peer = (uint32_t)account->request;
    account->request = 0;
    if (--credit.requests == 0)
        adjx_driver.on_idle = NULL;
}

static void on_idle(void)
{
    const uint64_t now = adjx_now();
    /* A caller that computes between its tests waits too, but one long gap proves nothing. */
    credit.waited += adjx_min(now - credit.last_idle, credit.patience / 8);
    credit.last_idle = now;
    const bool is_stalled = credit.waited >= credit.patience;
    if (!is_stalled && now - credit.refusing_since < LONGEST_REFUSAL * credit.patience)
        return;
    credit.waited = 0;
    credit.refusing_since = now;
    for (uint32_t peer = 0; credit.requests != 0; peer++) {
        adjx_account_t *const account = adjx_peer_account(peer);
        if (account->request == 0)
            continue;
        if (is_stalled) {
            account->allowance = 2 * account->held;
            account->allowance_ends = now + ALLOWANCE_LIFE * credit.patience;
        }
        grant(peer);
    }
}

static bool has_room_for(uint32_t peer)
{
    const adjx_account_t *const account = adjx_peer_account(peer);
    return account->held <= window_of(peer, account->extra_window_of_peer) ||
           (account->held <= account->allowance && adjx_now() < account->allowance_ends);
}

void adjx_credit_reconsider(uint32_t peer)
{
    credit.waited = 0;
    if (has_room_for(peer))
        grant(peer);
}

/* In a large job each window starts small, in case all ranks send to one. A sender that has to ask
 * is a real neighbour, and gets its window doubled while there is any to spare. */
static void widen_window(uint32_t peer)
{
    adjx_account_t *const account = adjx_peer_account(peer);
    const uint64_t window = window_of(peer, account->extra_window_of_peer);
    const uint64_t wanted = adjx_min(2 * window, adjx_max(credit.largest_window, window));
    const uint64_t added = adjx_min(wanted - window, credit.spare_window);
    account->extra_window_of_peer += added;
    credit.spare_window -= added;
}

/* A later request replaces one that waits. */
static void take_request(uint32_t peer, uint64_t position)
{
    adjx_account_t *const account = adjx_peer_account(peer);
    credit.requests += account->request == 0;
    account->request = position;
    widen_window(peer);
    /* Asked once: an allowance may end at any moment, and a request must be granted or watched. */
    if (has_room_for(peer)) {
        credit.waited = 0;
        grant(peer);
    } else if (adjx_driver.on_idle == NULL) {
        adjx_driver.on_idle = on_idle;
        credit.waited = 0;
        credit.last_idle = credit.refusing_since = adjx_now();
    }
}

adjx_status_t adjx_credit_on_packet(const adjx_header_t *header)
{
    if (header->kind == ADJX_PACKET_CREDIT_REQUEST) {
        take_request(header->source, header->token);
        return ADJX_OK;
    }
    memcpy(&adjx_peer_account(header->source)->extra_window, header + 1, sizeof(uint64_t));
    take_grant(header->source, header->token);
    return ADJX_OK;
}

/* A head has only the low bits of each count. */
void adjx_credit_on_frame(const adjx_frame_head_t *head)
{
    adjx_account_t *const account = adjx_peer_account(head->sender);
    if (account->held <= window_of(head->sender, account->extra_window_of_peer))
        account->granted_to_peer = head->spent;
    take_grant(head->sender, account->spent - (uint32_t)((uint32_t)account->spent - head->granted));
}

/* ---- Start and end ---- */

/* A receiver holds up to two windows of each sender's. A limit must also leave room for its own. */
adjx_status_t adjx_credit_open(void)
{
    const uint64_t senders = adjx_max((size_t)adjx_host.size - 1, 1);
    adjx_threshold_t *const wanted = &adjx_thresholds[ADJX_THRESHOLD_CREDIT];
    const uint64_t larger = adjx_max(wanted->shared, wanted->network);
    const uint64_t even_share = DEFAULT_STAGING / (2 * senders);
    /* If the ranks are too many for a whole window each, half of the staging is kept to spare. */
    const bool spares =
        larger <= ADJX_DEFAULT_CREDIT && even_share < larger && adjx_settings.staging_mib == 0;
    uint64_t window = spares ? adjx_max(even_share / 2, LEAST_DEFAULT_WINDOW) : larger;
    credit.largest_window = larger;
    credit.spare_window = spares ? DEFAULT_STAGING / 4 : 0;
    if (adjx_settings.staging_mib != 0)
        window = adjx_max((uint64_t)(adjx_settings.staging_mib * (1 << 20)) / (4 * senders), 1);
    credit.patience =
        adjx_max(DEFAULT_PATIENCE * adjx_min(larger, ADJX_DEFAULT_CREDIT) / ADJX_DEFAULT_CREDIT,
                 LEAST_PATIENCE);
    /* There a sender may be silent only because it has no core. */
    if (adjx_node_is_crowded())
        credit.patience *= 4;
    /* Any number of doublings must fit into a wait, or this rank would time itself out. */
    if (adjx_settings.timeout != 0 && adjx_settings.timeout < 100)
        credit.patience = adjx_min(
            credit.patience,
            adjx_max((uint64_t)(adjx_settings.timeout * ADJX_SECOND / 100), LEAST_PATIENCE));
    ADJX_TRY(
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &window, 1, MPI_UINT64_T, MPI_MIN, adjx_host.world));
    wanted->shared = adjx_min(wanted->shared, window);
    wanted->network = adjx_min(wanted->network, window);
    return ADJX_OK;
}

void adjx_credit_close(void)
{
    adjx_queue_map_destroy(&credit.waiters);
    credit.requests = 0;
    adjx_driver.on_idle = NULL;
}
