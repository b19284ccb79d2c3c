/* Each MPI communicator's twin. */
#include "core/base/array.h"
#include "core/bridge/errors.h"
#include "core/bridge/half_bridged.h"
#include "core/collective/job.h"
#include "core/comm/comm.h"
#include "core/diagnosis/leaks.h"
#include "transports/mpi/host.h"

#include <pthread.h>

/* The attribute tells when a communicator is freed. Looking it up would add a third to a small
 * message, so the map serves for that. */
static int key = MPI_KEYVAL_INVALID;
static adjx_address_map_t twins;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A communicator that this thread is freeing. MPI deletes the twin's attribute before those that
 * the communicator inherited, and their callbacks may still communicate on it. */
typedef struct freeing {
    MPI_Comm mpi;
    adjx_mpi_comm_t *twin;
    const struct freeing *outer;
} freeing_t;

static ADJX_THREAD_LOCAL const freeing_t *being_freed;

ADJX_THREAD_LOCAL bool adjx_bridge_passes_next_call;

static adjx_status_t set_twin(MPI_Comm mpi, adjx_mpi_comm_t *comm)
{
    (void)pthread_mutex_lock(&lock);
    const adjx_status_t status = adjx_address_map_set(&twins, mpi, comm);
    (void)pthread_mutex_unlock(&lock);
    return status;
}

adjx_mpi_comm_t *adjx_bridge_twin(MPI_Comm mpi)
{
    adjx_mpi_comm_t *const twin = adjx_address_map_get(&twins, mpi);
    if (ADJX_LIKELY(twin != NULL))
        return twin;
    const freeing_t *freeing = being_freed;
    while (freeing != NULL && freeing->mpi != mpi)
        freeing = freeing->outer;
    return freeing != NULL ? freeing->twin : NULL;
}

bool adjx_bridge_is_inter(MPI_Comm mpi)
{
    int is_inter = 0;
    return PMPI_Comm_test_inter(mpi, &is_inter) == MPI_SUCCESS && is_inter;
}

int adjx_bridge_remote_size(MPI_Comm mpi)
{
    int size = 0;
    (void)(adjx_bridge_is_inter(mpi) ? PMPI_Comm_remote_size : PMPI_Comm_size)(mpi, &size);
    return size;
}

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
    (void)keyval, (void)state;
    (void)set_twin(mpi, NULL);
    if (mpi == MPI_COMM_SELF)
        adjx_bridge_close_handles();
    if (adjx_bridge_twin(mpi) == NULL)
        comm->mpi = MPI_COMM_WORLD;
    adjx_bridge_release_comm(comm);
    return MPI_SUCCESS;
}

int adjx_link_free_comm(int (*free_in_mpi)(MPI_Comm *), MPI_Comm *comm)
{
    adjx_mpi_comm_t *const twin = comm != NULL ? adjx_bridge_twin(*comm) : NULL;
    if (twin == NULL)
        return free_in_mpi(comm);
    const freeing_t freeing = {*comm, twin, being_freed};
    twin->references++;
    being_freed = &freeing;
    const int result = free_in_mpi(comm);
    being_freed = freeing.outer;
    if (adjx_bridge_twin(freeing.mpi) != twin)
        twin->mpi = MPI_COMM_WORLD;
    adjx_bridge_release_comm(twin);
    return result;
}

static adjx_status_t start(void)
{
    ADJX_TRY(adjx_init_counted(NULL));
    adjx_keeps_handles = true;
    if (!adjx_host.is_interposed)
        adjx_half_bridged_watch();
    return ADJX_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_freed, &key, NULL);
}

adjx_status_t adjx_bridge_open_comm(MPI_Comm mpi, adjx_comm_t *handle)
{
    ADJX_TRY(adjx_comm_from_mpi(mpi, handle));
    adjx_driver_enter();
    ((adjx_comm_object_t *)adjx_handle_find(&adjx_comms, *handle))->is_bridged = true;
    return adjx_call_end(ADJX_OK);
}

adjx_status_t adjx_bridge_attach_twin(MPI_Comm mpi, adjx_comm_t handle, bool is_equipped)
{
    adjx_mpi_comm_t *comm = NULL;
    ADJX_TRY(adjx_array_create(&comm, 1, sizeof *comm, "a communicator"));
    *comm = (adjx_mpi_comm_t){handle, mpi, 1, is_equipped};
    ADJX_TRY(set_twin(mpi, comm));
    return ADJX_MPI(MPI_Comm_set_attr, mpi, key, comm);
}

/* Under the lock. The calls that make communicators cannot be diagnosed, so this wait goes first.
 */
static adjx_status_t await_all_ranks(adjx_comm_object_t *comm, MPI_Comm mpi)
{
    adjx_job_t job;
    adjx_job_init(&job, false);
    job.reason = adjx_collective_wait_reason(comm, adjx_call_name(), ADJX_SERIES_PRIMALS,
                                             adjx_comm_begin_collective(comm, ADJX_SET_UP_CALL));
    adjx_status_t status =
        adjx_job_add(&job, &(adjx_pattern_call_t){.pattern = ADJX_BARRIER, .comm = mpi});
    if (status == ADJX_OK) {
        adjx_job_detach(&job);
        status = adjx_job_wait(&job);
    }
    (void)adjx_job_release(&job);
    return status;
}

static void take_driver_lock(void)
{
    adjx_driver_enter();
}

static void release_driver_lock(void)
{
    adjx_driver_leave();
}

static adjx_status_t replace_group(const adjx_mpi_comm_t *comm)
{
    adjx_group_t group;
    adjx_driver_enter();
    adjx_comm_object_t *const object = adjx_handle_find(&adjx_comms, comm->comm);
    ADJX_TRY(adjx_call_end(await_all_ranks(object, comm->mpi)));
    ADJX_TRY(adjx_group_open(comm->mpi, take_driver_lock, release_driver_lock, &group));
    adjx_driver_enter();
    adjx_group_t replaced = object->group;
    object->group = group;
    adjx_driver_leave();
    adjx_group_close(&replaced);
    return ADJX_OK;
}

adjx_status_t adjx_bridge_equip(adjx_mpi_comm_t *comm)
{
    if (comm == NULL || comm->is_equipped)
        return ADJX_OK;
    MPI_Comm outer = adjx_host_borrowed_comm;
    adjx_host_borrowed_comm = comm->mpi;
    const adjx_status_t status = replace_group(comm);
    adjx_host_borrowed_comm = outer;
    comm->is_equipped = status == ADJX_OK;
    return status;
}

static adjx_status_t adopt(MPI_Comm mpi)
{
    adjx_comm_t handle = ADJX_COMM_NULL;
    if (mpi == MPI_COMM_WORLD)
        ADJX_TRY(start());
    if (key == MPI_KEYVAL_INVALID)
        return ADJX_FAIL(
            ADJX_ERR_STATE,
            "MPI_Init was called in a file without adjx/mpi.h; include it there, or call "
            "adjx_mpi_adopt(MPI_COMM_WORLD)");
    ADJX_TRY(adjx_bridge_open_comm(mpi, &handle));
    return adjx_bridge_attach_twin(mpi, handle, true);
}

adjx_status_t adjx_bridge_find_comm(MPI_Comm mpi, bool may_adopt, adjx_mpi_comm_t **comm)
{
    if (ADJX_UNLIKELY(mpi == MPI_COMM_NULL || mpi == NULL))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "comm is MPI_COMM_NULL; pass a communicator");
    *comm = adjx_bridge_twin(mpi);
    if (ADJX_UNLIKELY(*comm == NULL) && may_adopt) {
        ADJX_TRY(adopt(mpi));
        if (mpi == MPI_COMM_WORLD)
            ADJX_TRY(adopt(MPI_COMM_SELF));
        *comm = adjx_bridge_twin(mpi);
    }
    if (ADJX_LIKELY(*comm != NULL))
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_UNSUPPORTED, "comm comes from another job, or from a file without "
                                           "adjx/mpi.h; have all its ranks call adjx_mpi_adopt");
}

int adjx_mpi_adopt(MPI_Comm comm)
{
    adjx_mpi_comm_t *twin = NULL;
    adjx_current_call = __func__;
    if (comm == MPI_COMM_NULL)
        return MPI_SUCCESS;
    adjx_status_t status = adjx_bridge_find_comm(comm, true, &twin);
    if (status == ADJX_OK)
        status = adjx_bridge_equip(twin);
    return status == ADJX_OK ? MPI_SUCCESS
                             : adjx_bridge_raise(comm, adjx_bridge_error_code(status));
}

int adjx_mpi_start(int result_of_init)
{
    if (result_of_init != MPI_SUCCESS)
        return result_of_init;
    adjx_half_bridged_watch_start(true);
    const int result = adjx_mpi_adopt(MPI_COMM_WORLD);
    adjx_half_bridged_watch_start(false);
    return result;
}

bool adjx_link_carries_comm(MPI_Comm comm)
{
    if (ADJX_UNLIKELY(adjx_bridge_passes_next_call)) {
        adjx_bridge_passes_next_call = false;
        return false;
    }
    return adjx_bridge_twin(comm) != NULL && comm != adjx_host_borrowed_comm && adjx_is_running;
}

/* Under libadjx_mpi, adjx's own private communicators come this way too, and must stay MPI's. An
 * intercommunicator with no twin may lead to a job that has no adjx. */
int adjx_link_adopt_child(int result, MPI_Comm parent, const MPI_Comm *made)
{
    if (result != MPI_SUCCESS || *made == MPI_COMM_NULL)
        return result;
    const bool stays =
        !adjx_link_carries_comm(parent) && (adjx_host.is_interposed || adjx_bridge_is_inter(*made));
    return stays ? MPI_SUCCESS : adjx_mpi_adopt(*made);
}

void adjx_link_announce(bool interposes)
{
    adjx_host.has_bridge_library = true;
    adjx_host.is_interposed = interposes;
}
