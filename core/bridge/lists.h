/* Working memory for a call on a list of requests. A thread keeps it from call to call, so a list
 * of any length goes to adjx in one call, and allocates nothing once it has been seen. */
#pragma once

#include "core/bridge/bridge.h"

/* What stood in one place of the thread's latest list that was long enough to have that place. */
typedef struct {
    MPI_Request request; /* or a value that no request has, unless it is sure to keep its handle */
    adjx_mpi_handle_t *handle;
} adjx_mpi_listed_t;

/* Each array has room for `capacity` items. Only `listed` keeps its contents between calls. */
typedef struct {
    size_t capacity;
    uint64_t closings; /* adjx_bridge_closings, when this was made */
    adjx_mpi_listed_t *listed;
    adjx_request_t *ours; /* the list as adjx sees it */
    MPI_Request *mpis;    /* the list as MPI sees it */
    size_t *places;       /* in the list, of the requests that adjx has completed */
    adjx_envelope_t envelopes[];
} adjx_mpi_list_t;

/* adjx_bridge_handle for a request of a list, which also leaves the answer in `listed`. Most
 * programs start and complete the same list again and again, so this seldom needs the map. */
ADJX_INLINE adjx_mpi_handle_t *adjx_bridge_listed_handle(adjx_mpi_listed_t *listed,
                                                         MPI_Request request)
{
    if (ADJX_LIKELY(listed->request == request))
        return listed->handle;
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(request);
    const bool lasts = handle != NULL && !handle->wraps_mpi;
    *listed = (adjx_mpi_listed_t){lasts ? request : (MPI_Request)(void *)listed, handle};
    return handle;
}

/* Runs `use` with room for the call's list, and returns its status. */
adjx_status_t adjx_bridge_with_list(adjx_mpi_call_t *call,
                                    adjx_status_t (*use)(adjx_mpi_call_t *, adjx_mpi_list_t *));
