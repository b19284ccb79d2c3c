/* MPI's calls, as adjx/mpi.h stages them, made with adjx's public calls. */
#pragma once

#include "adjx/mpi_stage.h"
#include "core/base/error.h"
#include "core/object/tape.h"

/* NOLINTBEGIN(misc-redundant-expression): that they are equal is the point */
_Static_assert(MPI_ANY_SOURCE == ADJX_ANY_SOURCE && MPI_ANY_TAG == ADJX_ANY_TAG &&
                   MPI_PROC_NULL == ADJX_PROC_NULL,
               "ranks and tags need no translation");
/* NOLINTEND(misc-redundant-expression) */
_Static_assert((int)ADJX_MPI_NEIGHBOR_ALLTOALLV == (int)ADJX_KIND_NEIGHBOR_ALLTOALLV,
               "nor do kinds");

typedef struct {
    int count;
    const int *counts;
    const int *displs;
    MPI_Datatype type;
    int rank;
    int tag;
} adjx_mpi_side_t;

/* A staged call, and how it is being run. */
typedef struct {
    int kind;
    int form;
    MPI_Comm comm; /* whose handler hears of a failure */
    MPI_Op op;
    adjx_mpi_side_t x;
    adjx_mpi_side_t y;
    MPI_Message *message;
    int count; /* of requests */
    MPI_Request *requests;
    MPI_Status *statuses;
    int *flag;
    int *completed;
    int *indices;
    adjx_buffers_t buffers;
    adjx_mode_t mode;
    bool has_failed_in_status;
    uint64_t
        epoch; /* tells one differentiation from the next, as far as that can be seen; 0 in none */
    int native_code; /* of a call that MPI itself has failed and reported */
} adjx_mpi_call_t;

/* An MPI communicator's twin. It lasts as long as that does, or any request on it. */
typedef struct {
    adjx_comm_t comm;
    MPI_Comm mpi; /* MPI_COMM_WORLD once the program has freed it */
    _Atomic size_t references;
} adjx_mpi_comm_t;

typedef struct {
    adjx_type_t type;
    bool has_reals;
    bool has_bytes;       /* or characters: with no reals beside them, they may hide some */
    bool has_other_reals; /* such as long doubles, whose derivatives cannot travel */

} adjx_mpi_type_t;

/* What a program holds as an MPI_Request or an MPI_Message. */
typedef struct {
    adjx_request_t request;
    adjx_message_t message;
    adjx_mpi_comm_t *comm;
    bool is_active;
    bool is_receive;
    bool may_be_active;
    uint64_t epoch; /* in which its shadow was given */
} adjx_mpi_handle_t;

/* `may_adopt` in a collective call, where a communicator that has no twin can be given one. */
adjx_status_t adjx_bridge_find_comm(MPI_Comm mpi, bool may_adopt, adjx_mpi_comm_t **comm);
void adjx_bridge_release_comm(adjx_mpi_comm_t *comm);

/* The type of a buffer, if a derivative that it has can travel in that type. */
adjx_status_t adjx_bridge_type_for(MPI_Datatype mpi, const void *buffer, const void *shadow,
                                   adjx_mpi_type_t *type);

/* Runs a staged call that has this descriptor, in the call's mode and form. */
adjx_status_t adjx_bridge_submit(const adjx_mpi_call_t *call, const adjx_descriptor_t *descriptor,
                                 adjx_mpi_handle_t *handle, adjx_envelope_t *envelope);

/* A handle is made before its operation. The second gives it to the program, or on failure
 * destroys it; it returns `status`, and takes NULL for a blocking call. */
adjx_status_t adjx_bridge_create_handle(adjx_mpi_comm_t *comm, adjx_mpi_handle_t **handle);
adjx_status_t adjx_bridge_give_request(const adjx_mpi_call_t *call, adjx_mpi_handle_t *handle,
                                       adjx_status_t status);
void adjx_bridge_destroy_handle(adjx_mpi_handle_t *handle);

void adjx_bridge_fill_status(const adjx_envelope_t *envelope, MPI_Status *status);

adjx_status_t adjx_bridge_run_message(adjx_mpi_call_t *call);
adjx_status_t adjx_bridge_run_collective(adjx_mpi_call_t *call);
adjx_status_t adjx_bridge_run_on_requests(adjx_mpi_call_t *call);

int adjx_bridge_error_code(adjx_status_t status);

/* Calls the error handler, and returns the code. Before a fatal one, it prints the message. */
int adjx_bridge_raise(MPI_Comm comm, int code);

ADJX_INLINE int adjx_bridge_report(MPI_Comm comm, adjx_status_t status)
{
    return ADJX_LIKELY(status == ADJX_OK) ? MPI_SUCCESS
                                          : adjx_bridge_raise(comm, adjx_bridge_error_code(status));
}

ADJX_INLINE bool adjx_bridge_differentiates(const adjx_mpi_call_t *call)
{
    return call->mode.tape != ADJX_TAPE_NULL || call->mode.width != 0;
}

ADJX_INLINE bool adjx_bridge_is_opaque(const adjx_mpi_type_t *type)
{
    return type->has_other_reals || (type->has_bytes && !type->has_reals);
}

ADJX_INLINE adjx_status_t adjx_bridge_native(adjx_mpi_call_t *call, int code)
{
    call->native_code = code != MPI_SUCCESS ? code : call->native_code;
    return code == MPI_SUCCESS ? ADJX_OK
                               : ADJX_FAIL(ADJX_ERR_TRANSPORT, "MPI failed with its code %d", code);
}

/* Open MPI's own handles are aligned pointers, so an odd one is ours. */
ADJX_INLINE void *adjx_bridge_wrap(adjx_mpi_handle_t *handle)
{
    return (char *)handle + 1;
}

ADJX_INLINE adjx_mpi_handle_t *adjx_bridge_unwrap(void *handle)
{
    return (uintptr_t)handle % 2 != 0 ? (adjx_mpi_handle_t *)(void *)((char *)handle - 1) : NULL;
}
