/* libadjx_ompi.so: preloaded, it gives a stock Open MPI the two functions of the worker patch.
 * It links neither UCX nor MPI, because adjx_run preloads it into scripts and children too. */
#include "core/base/symbol.h"
#include "transports/shim.h"

#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT void *MPI_mca_UCP_get_worker(void);
EXPORT void MPI_mca_UCP_worker_progress(void *worker);

static struct {
    __typeof__(ucp_init_version) *init;
    __typeof__(ucp_worker_create) *worker_create;
    __typeof__(ucp_worker_destroy) *worker_destroy;
    __typeof__(ucp_worker_progress) *worker_progress;
    __typeof__(PMPI_Start) *start;
    __typeof__(PMPI_Startall) *startall;
} real;

static ucp_context_h pml_context;
static ucp_worker_h pml_worker;

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint starters;

static bool try_enter_guard(void)
{
    /* A mutex is unfair: a thread that polls would starve MPI_Start. */
    return atomic_load_explicit(&starters, memory_order_relaxed) == 0 &&
           pthread_mutex_trylock(&guard) == 0;
}

static void leave_guard(void)
{
    (void)pthread_mutex_unlock(&guard);
}

EXPORT adjx_shim_t adjx_ompi_shim_v1 = {

    .try_enter_guard = try_enter_guard,
    .leave_guard = leave_guard,
};

/* RTLD_NEXT misses a library that a component or an interpreter opened privately. */
static void find_real(const char *library, const char *name, void *pointer)
{
    if (!adjx_find_function(RTLD_NEXT, name, pointer))
        (void)adjx_find_function(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name, pointer);
}

static void find_ucp(void)
{
    /* Pinned, because Open MPI unloads UCX with its components. */
    (void)dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    find_real("libucp.so.0", "ucp_init_version", &real.init);
    find_real("libucp.so.0", "ucp_worker_create", &real.worker_create);
    find_real("libucp.so.0", "ucp_worker_destroy", &real.worker_destroy);
    find_real("libucp.so.0", "ucp_worker_progress", &real.worker_progress);
    adjx_ompi_shim_v1.progress = real.worker_progress;
}

static void find_mpi(void)
{
    find_real("libmpi.so.40", "PMPI_Start", &real.start);
    find_real("libmpi.so.40", "PMPI_Startall", &real.startall);
}

/* Other components, and the application, may make contexts of their own. */
static bool is_pml_context(const ucp_params_t *params)
{
    const uint64_t fields =
        UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK | UCP_PARAM_FIELD_REQUEST_INIT;
    const uint64_t rank_and_context = (UINT64_C(1) << 40) - 1;
    return pml_context == NULL && (params->field_mask & fields) == fields &&
           (params->features & UCP_FEATURE_TAG) != 0 &&
           (params->tag_sender_mask & rank_and_context) == rank_and_context;
}

EXPORT ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                                     const ucp_params_t *params, const ucp_config_t *config,
                                     ucp_context_h *context_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_ucp);
    if (!is_pml_context(params))
        return real.init(api_major_version, api_minor_version, params, config, context_p);

    const char *const wakeup = getenv("ADJX_SHIM_WAKEUP");
    ucp_params_t extended = *params;
    if (wakeup == NULL || strcmp(wakeup, "off") != 0)
        extended.features |= UCP_FEATURE_WAKEUP;
    const ucs_status_t status =
        real.init(api_major_version, api_minor_version, &extended, config, context_p);
    if (status == UCS_OK) {
        pml_context = *context_p;
        adjx_ompi_shim_v1.has_wakeup = (extended.features & UCP_FEATURE_WAKEUP) != 0;
    }
    return status;
}

EXPORT ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                                      ucp_worker_h *worker_p)
{
    const ucs_status_t status = real.worker_create(context, params, worker_p);
    if (status == UCS_OK && context == pml_context && pml_worker == NULL)
        pml_worker = *worker_p;
    return status;
}

EXPORT void ucp_worker_destroy(ucp_worker_h worker)
{
    if (worker == pml_worker) {
        pml_worker = NULL;
        pml_context = NULL;
    }
    real.worker_destroy(worker);
}

EXPORT unsigned ucp_worker_progress(ucp_worker_h worker)
{
    if (worker != pml_worker)
        return real.worker_progress(worker);
    _Atomic uint64_t *const polls = &adjx_ompi_shim_v1.polls;
    const uint64_t inside = atomic_load_explicit(polls, memory_order_relaxed) | 1;
    atomic_store_explicit(polls, inside, memory_order_relaxed);
    const unsigned events = real.worker_progress(worker);
    atomic_store_explicit(polls, inside + 1, memory_order_relaxed);
    return events;
}

void *MPI_mca_UCP_get_worker(void)
{
    return pml_worker != NULL ? &pml_worker : NULL;
}

void MPI_mca_UCP_worker_progress(void *worker)
{
    (void)real.worker_progress(*(ucp_worker_h *)worker);
}

static void enter_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, find_mpi);
    atomic_fetch_add_explicit(&starters, 1, memory_order_relaxed);
    (void)pthread_mutex_lock(&guard);
}

static int leave_start(int result)
{
    leave_guard();
    atomic_fetch_sub_explicit(&starters, 1, memory_order_relaxed);
    return result;
}

/* Fortran bindings and profilers enter at PMPI_, and Open MPI's MPI_ names bypass those. */
EXPORT int PMPI_Start(MPI_Request *request)
{
    enter_start();
    return leave_start(real.start(request));
}

EXPORT int PMPI_Startall(int count, MPI_Request array_of_requests[])
{
    enter_start();
    return leave_start(real.startall(count, array_of_requests));
}

EXPORT int MPI_Start(MPI_Request *request)
{
    return PMPI_Start(request);
}

EXPORT int MPI_Startall(int count, MPI_Request array_of_requests[])
{
    return PMPI_Startall(count, array_of_requests);
}
