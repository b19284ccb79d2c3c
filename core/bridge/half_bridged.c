#include "core/bridge/half_bridged.h"

#include "core/base/settings.h"
#include "core/bridge/errors.h"
#include "core/bridge/hooks.h"
#include "core/comm/comm.h"
#include "core/request/request.h"
#include "transports/mpi/host.h"
#include "transports/shim/shim.h"

#include <dlfcn.h>
#include <stdio.h>

#define LOOK_INTERVAL ADJX_SECOND
#define REMEDY                                                                                    \
    "a file or a library was built without adjx/mpi.h; link adjx::mpi (pkg-config adjx-mpi), or " \
    "use adjx_run --bridge"

enum {
    LOOKS_UNTIL_SURE = 4,
    LOOKS_UNTIL_WARNING = 10,
    RECEIVES_KEPT = 32
};

/* MPI's own latest receives, as the shim has seen them. Threads may tear an entry; each field is
 * then still one that some receive had. */
static struct {
    _Atomic(const void *) comm;
    atomic_int source;
    atomic_int tag;
} receives[RECEIVES_KEPT];
static atomic_uint receive_count;
static bool sees_receives;

/* Findings that have lasted from one look to the next, in a thread that has waited throughout. */
typedef struct {
    uint64_t last_look;
    unsigned findings;
} watchdog_t;

static bool is_due(watchdog_t *watchdog)
{
    const uint64_t now = adjx_now();
    if (now - watchdog->last_look < LOOK_INTERVAL)
        return false;
    if (now - watchdog->last_look > LOOK_INTERVAL + ADJX_GAP_TOLERANCE * 10)
        watchdog->findings = 0;
    watchdog->last_look = now;
    return true;
}

static unsigned note(watchdog_t *watchdog, bool is_found)
{
    return watchdog->findings = is_found ? watchdog->findings + 1 : 0;
}

void adjx_half_bridged_end_job(const char *finding)
{
    adjx_current_call = "adjx/mpi.h";
    adjx_bridge_end_job_on(ADJX_FAIL(ADJX_ERR_STATE, "%s, so " REMEDY, finding));
}

/* ---- adjx waits, and MPI holds the message ---- */

static bool mpi_holds(int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    int is_found = 0;
    return source != MPI_PROC_NULL &&
           PMPI_Iprobe(source, tag, comm, &is_found, status) == MPI_SUCCESS && is_found;
}

static bool is_pending(adjx_request_t handle)
{
    adjx_driver_enter();
    const adjx_request_object_t *const request = adjx_handle_find(&adjx_requests, handle);
    const bool is_open = request != NULL && request->pending != 0;
    adjx_driver_leave();
    return is_open;
}

static bool waits_for_mpi(const adjx_mpi_call_t *call, MPI_Status *status)
{
    const int kind = call->kind;
    if (kind == ADJX_MPI_RECV || kind == ADJX_MPI_SENDRECV || kind == ADJX_MPI_SENDRECV_REPLACE ||
        kind == ADJX_MPI_PROBE || kind == ADJX_MPI_MPROBE)
        return mpi_holds(call->y.rank, call->y.tag, call->comm, status);
    for (int i = 0; kind > ADJX_MPI_STARTALL && kind < ADJX_MPI_PUT && i < call->count; i++) {
        const adjx_mpi_handle_t *const handle = adjx_bridge_handle(call->requests[i]);
        if (handle != NULL && handle->is_receive && is_pending(handle->request) &&
            adjx_bridge_twin(handle->comm->mpi) == handle->comm &&
            mpi_holds(handle->rank, handle->tag, handle->comm->mpi, status))
            return true;
    }
    return false;
}

static void end_job_for_sender(const MPI_Status *status)
{
    adjx_text_t text = {"", 0};
    adjx_text_add(&text, "rank %d sent the message with tag %d through MPI itself",
                  status->MPI_SOURCE, status->MPI_TAG);
    adjx_half_bridged_end_job(text.text);
}

void adjx_half_bridged_explain_fault(const adjx_mpi_call_t *call)
{
    MPI_Status status = {0};
    if (!adjx_host.is_interposed && waits_for_mpi(call, &status))
        end_job_for_sender(&status);
}

static void on_pause(void)
{
    static _Thread_local watchdog_t watchdog;
    MPI_Status status = {0};
    if (adjx_bridge_running == NULL || !is_due(&watchdog) ||
        note(&watchdog, waits_for_mpi(adjx_bridge_running, &status)) < LOOKS_UNTIL_SURE)
        return;
    end_job_for_sender(&status);
}

/* ---- MPI waits, and adjx holds the message ---- */

static void on_receive(const void *comm, int source, int tag)
{
    if (adjx_bridge_running != NULL || source == MPI_PROC_NULL)
        return;
    const unsigned place = receive_count++ % RECEIVES_KEPT;
    atomic_store_explicit(&receives[place].comm, comm, memory_order_relaxed);
    atomic_store_explicit(&receives[place].source, source, memory_order_relaxed);
    atomic_store_explicit(&receives[place].tag, tag, memory_order_relaxed);
}

static adjx_unexpected_t *held_in(adjx_comm_object_t *comm, int source, int tag)
{
    adjx_unexpected_t *held = NULL;
    if (comm != NULL && comm->is_bridged)
        (void)adjx_matcher_find_unexpected(&comm->matcher, source, tag, &held);
    return held;
}

/* Without the shim, any message might be the one. */
static adjx_unexpected_t *find_held(void)
{
    adjx_unexpected_t *held = NULL;
    for (uint32_t index = 0; !sees_receives && index < adjx_comms.capacity && held == NULL; index++)
        held = held_in(adjx_handle_object(&adjx_comms, index), MPI_ANY_SOURCE, MPI_ANY_TAG);
    for (size_t i = 0; i < RECEIVES_KEPT && held == NULL; i++) {
        const adjx_mpi_comm_t *const twin = adjx_bridge_twin((MPI_Comm)(uintptr_t)receives[i].comm);
        if (twin != NULL)
            held = held_in(adjx_handle_find(&adjx_comms, twin->comm), receives[i].source,
                           receives[i].tag);
    }
    return held;
}

static void on_mpi_pause(void)
{
    static watchdog_t watchdog;
    static bool has_warned;
    if (adjx_bridged_call != NULL || !is_due(&watchdog))
        return;
    const adjx_unexpected_t *const held = find_held();
    const unsigned looks = note(&watchdog, held != NULL);
    if (held == NULL)
        return;
    adjx_text_t text = {"", 0};
    adjx_text_add(&text, "MPI itself %s for the message with tag %d that rank %d sent through adjx",
                  sees_receives ? "waits" : "seems to wait", held->arrival.header.tag,
                  (int)held->arrival.header.source);
    if (sees_receives ? looks >= LOOKS_UNTIL_SURE : adjx_is_overdue((looks - 1) * LOOK_INTERVAL))
        adjx_half_bridged_end_job(text.text);
    if (looks == LOOKS_UNTIL_WARNING && !has_warned)
        (void)fprintf(stderr, "adjx: rank %d: %s; if it does, " REMEDY "\n", adjx_host.rank,
                      text.text);
    has_warned |= looks == LOOKS_UNTIL_WARNING;
}

void adjx_half_bridged_watch(void)
{
    adjx_shim_t *const shim = dlsym(RTLD_DEFAULT, ADJX_SHIM_SYMBOL);
    sees_receives = shim != NULL;
    if (shim != NULL)
        shim->on_receive = on_receive;
    adjx_driver.on_pause = on_pause;
    adjx_driver.on_mpi_pause = on_mpi_pause;
}

/* ---- Other ranks have no bridge ---- */

/* All ranks leave MPI's own MPI_Init together, so none is late because it computes. The margin is
 * for a machine that is busy starting the job. */
#define MARGIN_SECONDS 3

static int on_poll_at_start(void)
{
    static adjx_stopwatch_t stopwatch;
    static bool has_warned;
    const double seconds = (double)adjx_stopwatch_read(&stopwatch) / ADJX_SECOND;
    if (has_warned || adjx_host.is_open || seconds < adjx_settings.stall_delay + MARGIN_SECONDS)
        return 0;
    has_warned = true;
    (void)fprintf(stderr,
                  "adjx: rank %d: MPI_Init has waited %.0f s for the other ranks to start adjx; "
                  "all ranks of a job must use the bridge, so give adjx_run --bridge to every "
                  "program of the job\n",
                  adjx_host.rank, seconds);
    return 0;
}

void adjx_half_bridged_watch_start(bool is_starting)
{
    (void)adjx_bridge_set_hook(on_poll_at_start, is_starting);
}
