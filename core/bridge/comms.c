/* Each MPI communicator's twin, kept as its attribute. */
#include "core/base/array.h"
#include "core/bridge/bridge.h"
#include "core/diagnosis/leaks.h"
#include "progress/call.h"
#include "transports/host.h"

static int key = MPI_KEYVAL_INVALID;

/* Looking up an attribute would add a third to a small message. */
static adjx_mpi_comm_t *world;

void adjx_bridge_release_comm(adjx_mpi_comm_t *comm)
{
    if (--comm->references != 0)
        return;
    if (adjx_is_running)
        (void)adjx_comm_free(&comm->comm);
    free(comm);
}

static int on_freed(MPI_Comm mpi, int keyval, void *value, void *state)
{
    adjx_mpi_comm_t *const comm = value;
    (void)mpi, (void)keyval, (void)state;
    if (comm == world)
        world = NULL;
    comm->mpi = MPI_COMM_WORLD;
    adjx_bridge_release_comm(comm);
    return MPI_SUCCESS;
}

static adjx_mpi_comm_t *twin_of(MPI_Comm mpi)
{
    adjx_mpi_comm_t *comm = NULL;
    int is_found = 0;
    if (mpi == MPI_COMM_WORLD || key == MPI_KEYVAL_INVALID)
        return world;
    (void)MPI_Comm_get_attr(mpi, key, &comm, &is_found);
    return is_found ? comm : NULL;
}

static adjx_status_t adopt(MPI_Comm mpi)
{
    adjx_comm_t handle = ADJX_COMM_NULL;
    adjx_mpi_comm_t *comm = NULL;
    if (mpi == MPI_COMM_WORLD)
        ADJX_TRY(adjx_init_counted(NULL));
    if (mpi == MPI_COMM_WORLD)
        ADJX_TRY(ADJX_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_freed, &key, NULL));
    if (key == MPI_KEYVAL_INVALID)
        return ADJX_FAIL(
            ADJX_ERR_STATE,
            "MPI_Init was called in a file without adjx/mpi.h; include it there, or call "
            "adjx_mpi_adopt(MPI_COMM_WORLD)");
    ADJX_TRY(adjx_comm_from_mpi(mpi, &handle));
    ADJX_TRY(adjx_array_create(&comm, 1, sizeof *comm, "a communicator"));
    *comm = (adjx_mpi_comm_t){handle, mpi, 1};
    if (mpi == MPI_COMM_WORLD)
        world = comm;
    adjx_keeps_handles = true;
    return ADJX_MPI(MPI_Comm_set_attr, mpi, key, comm);
}

adjx_status_t adjx_bridge_find_comm(MPI_Comm mpi, bool may_adopt, adjx_mpi_comm_t **comm)
{
    if (ADJX_UNLIKELY(mpi == MPI_COMM_NULL))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "comm is MPI_COMM_NULL; pass a communicator");
    *comm = twin_of(mpi);
    if (ADJX_UNLIKELY(*comm == NULL) && may_adopt) {
        ADJX_TRY(adopt(mpi));
        if (mpi == MPI_COMM_WORLD)
            ADJX_TRY(adopt(MPI_COMM_SELF));
        *comm = twin_of(mpi);
    }
    if (ADJX_LIKELY(*comm != NULL))
        return ADJX_OK;
    return ADJX_FAIL(
        ADJX_ERR_UNSUPPORTED,
        "comm is an intercommunicator, or was made without adjx/mpi.h; merge it, or have "
        "all its ranks call adjx_mpi_adopt");
}

int adjx_mpi_adopt(MPI_Comm comm)
{
    adjx_mpi_comm_t *twin = NULL;
    int is_inter = 0;
    adjx_current_call = __func__;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter)
        return MPI_SUCCESS;
    return adjx_bridge_report(comm, adjx_bridge_find_comm(comm, true, &twin));
}

int adjx_mpi_start(int result_of_init)
{
    return result_of_init == MPI_SUCCESS ? adjx_mpi_adopt(MPI_COMM_WORLD) : result_of_init;
}
