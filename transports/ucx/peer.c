#include "transports/ucx/peer.h"

#include "core/base/array.h"
#include "core/base/clock.h"
#include "core/base/counters.h"
#include "core/base/queue_map.h"
#include "transports/mpi/bootstrap.h"
#include "transports/mpi/host.h"
#include "transports/ucx/ucx.h"
#include "transports/ucx/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

typedef struct {
    ucp_ep_h endpoint; /* NULL until first contact */
    uint32_t alias;
    bool is_connected;
    bool knows_us;
    bool shares_memory;
    bool uses_tcp;
    bool was_unreachable;
    adjx_stream_t stream;
    adjx_account_t account;
    const char *transport;
} peer_t;

/* The pages of peers that are never contacted are never touched. */
static peer_t *peers;
static uint32_t peer_count;

/* A peer from another job. */
typedef struct {
    adjx_link_t by_identity;
    uint32_t peer;
} foreign_t;

static adjx_queue_map_t foreign_peers;
static uint64_t own_identity;

/* UCX frees a closed endpoint's other half only with its worker. So endpoints on Open MPI's worker
 * are kept, by rank, for the next adjx_init, and go with that worker. */
static ucp_ep_h *kept;

/* In adjx_peer_try_connect's failures. */
static uint64_t time_lost;

#define FAIL_TOO_MANY() \
    ADJX_FAIL(ADJX_ERR_LIMIT, "adjx can address %d processes; use fewer", ADJX_MAX_PEERS)

adjx_status_t adjx_peers_open(void)
{
    if (adjx_host.size > ADJX_MAX_PEERS)
        return FAIL_TOO_MANY();
    peers = calloc((size_t)adjx_host.size, sizeof *peers);
    if (peers == NULL)
        return ADJX_FAIL_MEMORY((size_t)adjx_host.size * sizeof *peers, "peers");
    peer_count = (uint32_t)adjx_host.size;
    peers[adjx_host.rank] = (peer_t){.alias = (uint32_t)adjx_host.rank,
                                     .is_connected = true,
                                     .knows_us = true,
                                     .shares_memory = true,
                                     .transport = "self"};
    time_lost = 0;
    own_identity = adjx_now();
    (void)!getrandom(&own_identity, sizeof own_identity, 0);
    if (adjx_worker.borrowed && kept == NULL)
        return adjx_array_create(&kept, peer_count, sizeof(ucp_ep_h), "peers");
    return ADJX_OK;
}

static adjx_status_t finish(void *request, adjx_status_t (*step)(void), adjx_stopwatch_t *stopwatch)
{
    if (!UCS_PTR_IS_PTR(request))
        return ADJX_OK;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ADJX_TRY(step());
        ADJX_TRY(adjx_host_check_ending(stopwatch));
    }
    ucp_request_free(request);
    return ADJX_OK;
}

adjx_status_t adjx_peers_disconnect(adjx_status_t (*step)(void))
{
    adjx_stopwatch_t stopwatch = {0};
    const ucp_request_param_t flush = {0};
    for (uint32_t peer = 0; peer < peer_count; peer++) {
        ucp_ep_h endpoint = peers[peer].endpoint;
        if (endpoint == NULL)
            continue;
        peers[peer].endpoint = NULL;
        peers[peer].is_connected = false;
        const bool is_kept = adjx_worker.borrowed && peer < (uint32_t)adjx_host.size;
        if (is_kept)
            kept[peer] = endpoint;
        ADJX_TRY(finish(is_kept ? ucp_ep_flush_nbx(endpoint, &flush)
                                : ucp_ep_close_nbx(endpoint, &flush),
                        step, &stopwatch));
    }
    return ADJX_OK;
}

void adjx_peers_close(void)
{
    size_t position = 0;
    for (adjx_link_t *foreign = NULL;
         (foreign = adjx_queue_map_pop_any(&foreign_peers, &position)) != NULL;)
        free(foreign);
    adjx_queue_map_destroy(&foreign_peers);
    free(peers);
    peers = NULL;
    peer_count = 0;
}

uint32_t adjx_peer_count(void)
{
    return peer_count;
}

/* Keeps one copy of each name, for good. */
static const char *intern(const char *name)
{
    static char names[16][32];
    for (size_t i = 0; i < ADJX_COUNT_OF(names); i++) {
        if (names[i][0] == '\0')
            (void)snprintf(names[i], sizeof names[i], "%s", name);
        if (strcmp(names[i], name) == 0)
            return names[i];
    }
    return "unknown";
}

#if UCP_API_VERSION >= UCP_VERSION(1, 14)
/* In a context for tags alone, the first lane is the one for packets. */
static const char *find_transport(ucp_ep_h endpoint)
{
    ucp_transport_entry_t lane = {0};
    ucp_ep_attr_t attributes = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                                .transports = {&lane, 1, sizeof lane}};
    return ucp_ep_query(endpoint, &attributes) == UCS_OK && lane.transport_name != NULL
               ? intern(lane.transport_name)
               : "unknown";
}
#else
/* This UCX only prints its choice, in lines such as
 *   #   lane[0]:  2:sysv/memory.0 md[2]  -> md[2]/sysv/sysdev[255] am am_bw#0 */
static const char *find_transport(ucp_ep_h endpoint)
{
    char report[4096] = "";
    char *rest = NULL;
    FILE *const stream = fmemopen(report, sizeof report - 1, "w");
    if (stream != NULL) {
        ucp_ep_print_info(endpoint, stream);
        (void)fclose(stream);
    }
    for (const char *line = strtok_r(report, "\n", &rest); line != NULL;
         line = strtok_r(NULL, "\n", &rest)) {
        char name[32];
        const char *const role = strstr(line, " am");
        if (role != NULL && (role[3] == ' ' || role[3] == '\0') &&
            sscanf(line, "# lane[%*[0-9]]: %*[0-9]:%31[^/]", name) == 1)
            return intern(name);
    }
    return "unknown";
}
#endif

adjx_status_t adjx_peer_connect_to(uint32_t peer, const void *address)
{
    if (peers[peer].is_connected)
        return ADJX_OK;
    /* Error mode PEER would drop the shared-memory transports, and could fail the endpoint of Open
     * MPI's that this one pairs with. */
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
        .address = address,
        .err_mode = UCP_ERR_HANDLING_MODE_NONE,
    };
    ucp_ep_h endpoint = adjx_worker.borrowed && peer < (uint32_t)adjx_host.size ? kept[peer] : NULL;
    const ucs_status_t status =
        endpoint != NULL ? UCS_OK : ucp_ep_create(adjx_ucp_worker, &params, &endpoint);
    if (status != UCS_OK)
        return ADJX_FAIL(ADJX_ERR_TRANSPORT, "UCX cannot reach rank %u: %s; %s", peer,
                         ucs_status_string(status), adjx_ucx_remedy());
    peers[peer].endpoint = endpoint;
    peers[peer].is_connected = true;
    peers[peer].alias = (uint32_t)adjx_host.rank;
    peers[peer].transport = find_transport(endpoint);
    peers[peer].shares_memory =
        strstr("sysv posix xpmem", peers[peer].transport) != NULL && adjx_peer_is_on_node(peer);
    peers[peer].uses_tcp = strcmp(peers[peer].transport, "tcp") == 0;
    adjx_counters.endpoints++;
    return ADJX_OK;
}

static ADJX_COLD adjx_status_t fetch_and_connect(uint32_t peer)
{
    void *address = NULL;
    ADJX_TRY(adjx_bootstrap_fetch((int)peer, &address));
    const adjx_status_t status = adjx_peer_connect_to(peer, address);
    free(address);
    return status;
}

bool adjx_peer_is_self(uint32_t peer)
{
    return peer == (uint32_t)adjx_host.rank;
}

bool adjx_peer_is_connected(uint32_t peer)
{
    return peers[peer].is_connected;
}

adjx_status_t adjx_peer_connect(uint32_t peer)
{
    return ADJX_LIKELY(peers[peer].is_connected) ? ADJX_OK : fetch_and_connect(peer);
}

bool adjx_peer_try_connect(uint32_t peer)
{
    if (!peers[peer].is_connected && !peers[peer].was_unreachable && time_lost < ADJX_SECOND) {
        const uint64_t start = adjx_now();
        peers[peer].was_unreachable = fetch_and_connect(peer) != ADJX_OK;
        time_lost += peers[peer].was_unreachable ? adjx_now() - start : 0;
    }
    return peers[peer].is_connected;
}

uint64_t adjx_peer_own_identity(void)
{
    return own_identity;
}

static adjx_status_t number_foreign(uint64_t identity, uint32_t *peer)
{
    if (peer_count == ADJX_MAX_PEERS)
        return FAIL_TOO_MANY();
    peer_t *const grown = realloc(peers, (peer_count + 1) * sizeof *peers);
    if (grown != NULL)
        peers = grown;
    foreign_t *const foreign =
        grown != NULL && adjx_queue_map_reserve(&foreign_peers, 1) ? malloc(sizeof *foreign) : NULL;
    if (foreign == NULL)
        return ADJX_FAIL_MEMORY((peer_count + 1) * sizeof *peers, "peers");
    *peer = foreign->peer = peer_count++;
    peers[*peer] = (peer_t){.knows_us = true};
    adjx_queue_map_push(&foreign_peers, identity, &foreign->by_identity);
    return ADJX_OK;
}

adjx_status_t adjx_peer_add(uint64_t identity, const void *address, uint32_t *peer)
{
    const foreign_t *const known =
        (const foreign_t *)adjx_queue_map_first(&foreign_peers, identity);
    if (known != NULL)
        *peer = known->peer;
    else
        ADJX_TRY(number_foreign(identity, peer));
    return adjx_peer_connect_to(*peer, address);
}

void adjx_peer_set_alias(uint32_t peer, uint32_t alias)
{
    peers[peer].alias = alias;
}

uint32_t adjx_peer_alias(uint32_t peer)
{
    return peers[peer].alias;
}

ucp_ep_h adjx_peer_endpoint(uint32_t peer)
{
    return peers[peer].endpoint;
}

adjx_stream_t *adjx_peer_stream(uint32_t peer)
{
    return &peers[peer].stream;
}

adjx_account_t *adjx_peer_account(uint32_t peer)
{
    return &peers[peer].account;
}

bool adjx_peer_knows_us(uint32_t peer)
{
    return peers[peer].knows_us;
}

void adjx_peer_set_knows_us(uint32_t peer)
{
    peers[peer].knows_us = true;
}

bool adjx_peer_is_on_node(uint32_t peer)
{
    return adjx_bootstrap_is_on_node((int)peer);
}

adjx_status_t adjx_peer_transport(uint32_t peer, const char **name)
{
    ADJX_TRY(adjx_peer_connect(peer));
    *name = peers[peer].transport;
    return ADJX_OK;
}

bool adjx_peer_shares_memory(uint32_t peer)
{
    return peers[peer].shares_memory;
}

bool adjx_peer_uses_tcp(uint32_t peer)
{
    return peers[peer].uses_tcp;
}
