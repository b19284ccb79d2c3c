/* The requests that a program holds. Each is a generalized request of MPI's, which serves again
 * and again. So Fortran's bindings can convert it, and MPI tells us if it is ever given one. The
 * exception is a plain persistent collective, which has a real request of MPI's. */
#include "core/base/array.h"
#include "core/bridge/errors.h"
#include "core/bridge/strays.h"
#include "transports/host.h"

#include <pthread.h>

adjx_address_map_t adjx_bridge_handles;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static adjx_mpi_handle_t *first_free;

static int on_use(void *handle)
{
    if (((adjx_mpi_handle_t *)handle)->mpi != MPI_REQUEST_NULL)
        adjx_strays_end_job("MPI itself was given a request that adjx made");
    return MPI_SUCCESS;
}

static int on_query(void *handle, MPI_Status *status)
{
    (void)status;
    return on_use(handle);
}

static int on_cancel(void *handle, int is_complete)
{
    (void)is_complete;
    return on_use(handle);
}

static adjx_status_t set_handle(MPI_Request request, adjx_mpi_handle_t *handle)
{
    (void)pthread_mutex_lock(&lock);
    const adjx_status_t status = adjx_address_map_set(&adjx_bridge_handles, request, handle);
    (void)pthread_mutex_unlock(&lock);
    return status;
}

static void discard(adjx_mpi_handle_t *handle)
{
    MPI_Request request = handle->mpi;
    handle->mpi = MPI_REQUEST_NULL;
    (void)set_handle(request, NULL);
    (void)PMPI_Request_free(&request);
    free(handle);
}

static ADJX_NOINLINE adjx_status_t make_handle(adjx_mpi_handle_t **made)
{
    adjx_mpi_handle_t *handle = NULL;
    ADJX_TRY(adjx_array_create(&handle, 1, sizeof *handle, "a request"));
    adjx_status_t status =
        ADJX_MPI(PMPI_Grequest_start, on_query, on_use, on_cancel, handle, &handle->mpi);
    if (status != ADJX_OK) {
        free(handle);
        return status;
    }
    (void)PMPI_Grequest_complete(handle->mpi);
    status = set_handle(handle->mpi, handle);
    *made = status == ADJX_OK ? handle : NULL;
    return status;
}

adjx_status_t adjx_bridge_create_handle(adjx_mpi_comm_t *comm, adjx_mpi_handle_t **handle)
{
    (void)pthread_mutex_lock(&lock);
    *handle = first_free;
    if (ADJX_LIKELY(*handle != NULL))
        first_free = (*handle)->next_free;
    (void)pthread_mutex_unlock(&lock);
    if (ADJX_UNLIKELY(*handle == NULL))
        ADJX_TRY(make_handle(handle));
    **handle = (adjx_mpi_handle_t){.comm = comm, .mpi = (*handle)->mpi};
    comm->references++;
    return ADJX_OK;
}

adjx_status_t adjx_bridge_wrap_request(adjx_mpi_comm_t *comm, MPI_Request mpi,
                                       adjx_mpi_handle_t **handle)
{
    ADJX_TRY(adjx_array_create(handle, 1, sizeof **handle, "a request"));
    **handle = (adjx_mpi_handle_t){.comm = comm, .mpi = mpi, .wraps_mpi = true};
    comm->references++;
    const adjx_status_t status = set_handle(mpi, *handle);
    if (status != ADJX_OK)
        adjx_bridge_destroy_handle(*handle);
    return status;
}

void adjx_bridge_destroy_handle(adjx_mpi_handle_t *handle)
{
    if (handle == NULL || handle->comm == NULL)
        return;
    adjx_bridge_release_comm(handle->comm);
    handle->comm = NULL;
    if (ADJX_UNLIKELY(handle->wraps_mpi)) {
        discard(handle);
        return;
    }
    (void)pthread_mutex_lock(&lock);
    handle->next_free = first_free;
    first_free = handle;
    (void)pthread_mutex_unlock(&lock);
}

void adjx_bridge_close_handles(void)
{
    while (first_free != NULL) {
        adjx_mpi_handle_t *const handle = first_free;
        first_free = handle->next_free;
        discard(handle);
    }
}

adjx_status_t adjx_bridge_give_request(const adjx_mpi_call_t *call, adjx_mpi_handle_t *handle,
                                       adjx_status_t status)
{
    if (handle != NULL && status == ADJX_OK) {
        handle->is_active = call->form == ADJX_MPI_NONBLOCKING;
        *call->requests = handle->mpi;
    } else {
        adjx_bridge_destroy_handle(handle);
    }
    return status;
}

bool adjx_bridge_collect(const adjx_mpi_call_t *call, bool takes_null, adjx_mpi_handle_t **handles,
                         adjx_request_t *requests)
{
    if (call->count <= 0 || call->count > ADJX_LONGEST_BATCH)
        return false;
    for (int i = 0; i < call->count; i++) {
        adjx_mpi_handle_t *const handle = handles[i] = adjx_bridge_handle(call->requests[i]);
        if (handle != NULL ? handle->is_finished || handle->comm == NULL
                           : !takes_null || call->requests[i] != MPI_REQUEST_NULL)
            return false;
        requests[i] = handle != NULL ? handle->request : ADJX_REQUEST_NULL;
    }
    return true;
}

bool adjx_link_carries_requests(int count, const MPI_Request *requests)
{
    for (int i = 0; i < count && requests != NULL; i++) {
        const adjx_mpi_handle_t *const handle = adjx_bridge_handle(requests[i]);
        /* The driver starts and tests a wrapped request through MPI itself. */
        if (handle != NULL)
            return !handle->wraps_mpi || !adjx_wire_is_driver;
    }
    return false;
}

bool adjx_link_carries_message(const MPI_Message *message)
{
    return message != NULL && adjx_bridge_unwrap(*message) != NULL;
}

MPI_Fint adjx_link_message_c2f(MPI_Message message)
{
    return -2 - PMPI_Request_c2f(adjx_bridge_unwrap(message)->mpi);
}

MPI_Message adjx_link_message_f2c(MPI_Fint message)
{
    adjx_mpi_handle_t *const handle =
        message <= -2 ? adjx_bridge_handle(PMPI_Request_f2c(-2 - message)) : NULL;
    return handle != NULL ? adjx_bridge_wrap(handle) : NULL;
}
