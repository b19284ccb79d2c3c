/* Making a communicator: its ranks agree on a context that none of them uses. */
#include "core/collective/setup.h"
#include "progress/call.h"
#include "transports/mpi/host.h"

#include <stdlib.h>

/* Contexts are given out in a circle, so that a late packet is unlikely to meet a new owner. */
static int next_context;

static void lock(void)
{
    adjx_driver_enter();
}

static void unlock(void)
{
    adjx_driver_leave();
}

static int first_free_context(int from)
{
    lock();
    while (from < ADJX_MAX_COMMS && adjx_comm_by_context[from] != NULL)
        from++;
    unlock();
    return from;
}

/* Claims `context` on all ranks or on none. Another thread may be claiming it too. */
static adjx_status_t try_context(adjx_comm_object_t *comm, int context, bool *is_ours)
{
    lock();
    const int is_free = adjx_comm_by_context[context] == NULL;
    if (is_free)
        adjx_comm_by_context[context] = comm;
    unlock();
    int is_free_everywhere = 0;
    const adjx_status_t status = ADJX_MPI(MPI_Allreduce, &is_free, &is_free_everywhere, 1, MPI_INT,
                                          MPI_LAND, comm->group.mpi);
    *is_ours = status == ADJX_OK && is_free_everywhere;
    lock();
    if (*is_ours)
        next_context = context + 1;
    else if (is_free)
        adjx_comm_by_context[context] = NULL;
    unlock();
    return status;
}

static adjx_status_t agree_on_context(adjx_comm_object_t *comm)
{
    lock();
    int context = next_context;
    unlock();
    for (int lap = 0; lap < 2;) {
        context = first_free_context(context);
        ADJX_TRY(
            ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &context, 1, MPI_INT, MPI_MAX, comm->group.mpi));
        if (context == ADJX_MAX_COMMS) {
            context = 0;
            lap++;
            continue;
        }
        bool is_ours = false;
        comm->context = (uint16_t)context;
        ADJX_TRY(try_context(comm, context++, &is_ours));
        if (is_ours)
            return ADJX_OK;
    }
    return ADJX_FAIL(
        ADJX_ERR_LIMIT,
        "all %d communicator contexts are in use; free some communicators and their tapes",
        ADJX_MAX_COMMS);
}

static adjx_status_t open_group(MPI_Comm from, adjx_group_t *group)
{
    lock();
    ADJX_TRY(adjx_call_end(
        adjx_is_diagnosing && from != MPI_COMM_NULL && from != NULL
            ? adjx_setup_maximum(from,
                                 &(adjx_wait_reason_t){.what = "the communicator's other ranks"},
                                 &(int64_t){0}, 1)
            : adjx_driver_allow_collective()));
    return adjx_group_open(from, lock, unlock, group);
}

adjx_status_t adjx_comm_from_mpi(MPI_Comm from, adjx_comm_t *comm)
{
    ADJX_TRY(adjx_call_begin(__func__));
    ADJX_REQUIRE(comm);
    adjx_comms_bury_dead();
    adjx_group_t group;
    adjx_host_borrowed_comm = from;
    const adjx_status_t opened = open_group(from, &group);
    adjx_host_borrowed_comm = NULL;
    ADJX_TRY(opened);

    adjx_comm_object_t *object = NULL;
    adjx_comm_t handle = ADJX_COMM_NULL;
    lock();
    const adjx_status_t created = adjx_comm_create(&group, &object, &handle);
    unlock();
    adjx_status_t status = adjx_host_agree(group.mpi, created);
    if (created == ADJX_OK && status == ADJX_OK)
        status = agree_on_context(object);
    if (status == ADJX_OK) {
        *comm = handle;
        return ADJX_OK;
    }
    lock();
    if (created == ADJX_OK)
        adjx_handle_remove(&adjx_comms, object->index);
    unlock();
    free(object);
    adjx_group_close(&group);
    return status;
}

adjx_status_t adjx_comm_from_fortran(int from, adjx_comm_t *comm)
{
    ADJX_TRY(adjx_call_begin(__func__));
    return adjx_comm_from_mpi(MPI_Comm_f2c(from), comm);
}
