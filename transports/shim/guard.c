/* Two places in pml/ucx are unsafe beside a foreign thread that polls its worker. The progress
 * thread polls only inside this guard, and both places wait for it.
 *
 * Starting a persistent request checks for completion and then links the request, with no lock in
 * between, so a completion at that moment is lost. Some collectives start requests too.
 *
 * Blocking calls test a request on their stack with no lock, and UCX marks a request complete just
 * before it stores the status. They could read a stale status, and return under that store. */
#include "transports/shim/guard.h"

#include "transports/shim/interpose.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <ucp/api/ucp.h>

ADJX_EXPORT int mca_pml_ucx_start(size_t count, MPI_Request *requests);

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint waiting;
static atomic_bool is_polling;
static ADJX_THREAD_LOCAL unsigned depth;
static const char *pml_library;

bool adjx_guard_try_enter(void)
{
    /* A mutex is unfair: a thread that polls would starve the application. */
    if (atomic_load_explicit(&waiting, memory_order_relaxed) != 0 ||
        pthread_mutex_trylock(&guard) != 0)
        return false;
    depth = 1;
    atomic_store(&is_polling, true);
    return true;
}

void adjx_guard_leave(void)
{
    atomic_store_explicit(&is_polling, false, memory_order_release);
    depth = 0;
    (void)pthread_mutex_unlock(&guard);
}

void adjx_guard_locate_pml(const void *address)
{
    Dl_info found;
    if (dladdr(address, &found) != 0)
        pml_library = found.dli_fname;
}

static void shut_out_the_thread(void)
{
    if (depth++ != 0)
        return;
    atomic_fetch_add_explicit(&waiting, 1, memory_order_relaxed);
    (void)pthread_mutex_lock(&guard);
}

static int let_the_thread_in(int result)
{
    if (--depth == 0) {
        (void)pthread_mutex_unlock(&guard);
        atomic_fetch_sub_explicit(&waiting, 1, memory_order_relaxed);
    }
    return result;
}

/* The component's own function is guarded where Open MPI lets it be interposed, and the MPI calls
 * where it does not. Fortran bindings and profilers enter at PMPI_. */
#define GUARDED(name, library, parameters, arguments) \
    ADJX_EXPORT int name parameters                   \
    {                                                 \
        ADJX_FIND_REAL(name, library)                 \
        shut_out_the_thread();                        \
        return let_the_thread_in(real arguments);     \
    }

GUARDED(mca_pml_ucx_start, pml_library, (size_t count, MPI_Request *requests), (count, requests))
GUARDED(MPI_Start, ADJX_LIBMPI, (MPI_Request * request), (request))
GUARDED(PMPI_Start, ADJX_LIBMPI, (MPI_Request * request), (request))
GUARDED(MPI_Startall, ADJX_LIBMPI, (int count, MPI_Request array_of_requests[]),
        (count, array_of_requests))
GUARDED(PMPI_Startall, ADJX_LIBMPI, (int count, MPI_Request array_of_requests[]),
        (count, array_of_requests))

/* Once the poll that may have completed the request has ended, its status is safe to read. */
#define READ_AFTER_THE_POLL(name, parameters, arguments)               \
    ADJX_EXPORT ucs_status_t name parameters                           \
    {                                                                  \
        ADJX_FIND_REAL(name, ADJX_LIBUCP)                              \
        if (real arguments == UCS_INPROGRESS)                          \
            return UCS_INPROGRESS;                                     \
        atomic_thread_fence(memory_order_acquire);                     \
        if (atomic_load_explicit(&is_polling, memory_order_acquire)) { \
            shut_out_the_thread();                                     \
            (void)let_the_thread_in(0);                                \
        }                                                              \
        return real arguments;                                         \
    }

READ_AFTER_THE_POLL(ucp_request_check_status, (void *request), (request))
READ_AFTER_THE_POLL(ucp_request_test, (void *request, ucp_tag_recv_info_t *info), (request, info))
