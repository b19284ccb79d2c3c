/* The adjx communicators behind one of mpi4py's. Making them is collective, and tracing must not
 * communicate. So the first collective that runs makes them, and not the first that is traced. */
#include "native.h"

#include <stdlib.h>
#include <time.h>

int64_t adjx_python_add_channels(MPI_Fint comm)
{
    channels_t *const channels = calloc(1, sizeof *channels);
    if (channels == NULL)
        return 0;
    channels->from = MPI_Comm_f2c(comm);
    MPI_Comm_rank(channels->from, &channels->rank);
    MPI_Comm_size(channels->from, &channels->size);
    (void)pthread_mutex_init(&channels->lock, NULL);
    const int64_t number = adjx_python_enter(channels);
    if (number == 0)
        free(channels);
    return number;
}

static const char *make_communicators(channels_t *channels)
{
    for (int use = 0; use < COMM_BACKWARDS; use++)
        TRY(check(adjx_comm_from_mpi(channels->from, &channels->comms[use])));
    MPI_Comm backwards = MPI_COMM_NULL;
    if (MPI_Comm_split(channels->from, 0, channels->size - channels->rank, &backwards) !=
        MPI_SUCCESS)
        return describe("MPI cannot make another communicator; free some");
    const adjx_status_t status = adjx_comm_from_mpi(backwards, &channels->comms[COMM_BACKWARDS]);
    MPI_Comm_free(&backwards);
    channels->is_open = status == ADJX_OK;
    return check(status);
}

const char *adjx_python_open_channels(int64_t number)
{
    channels_t *const channels = look_up(number);
    (void)pthread_mutex_lock(&channels->lock);
    const char *const failure = channels->is_open ? NULL : make_communicators(channels);
    (void)pthread_mutex_unlock(&channels->lock);
    return failure;
}

adjx_comm_t adjx_python_private_comm(int64_t number)
{
    const channels_t *const channels = look_up(number);
    return channels->is_open ? channels->comms[COMM_PRIVATE] : ADJX_COMM_NULL;
}

const char *prepare_channels(const call_t *call)
{
    const channels_t *const channels = channels_of(call);
    /* An open request keeps its communicator alive. */
    if (call->phase == PHASE_END)
        return NULL;
    if (channels->is_closed)
        return describe("this call's communicator has been freed, or MPI has been finalized; do "
                        "that after the last call and the last backward pass");
    if (channels->is_open || call->kind == KIND_MASK)
        return NULL;
    if (call->kind == ADJX_KIND_SEND && channels->size > 1)
        return describe("this communicator is new to adjx; call adopt(comm) on all its ranks");
    return adjx_python_open_channels(call->channels);
}

const char *adjx_python_close_channels(int64_t number)
{
    channels_t *const channels = look_up(number);
    channels->is_closed = true;
    while (channels->running_calls != 0)
        (void)nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    if (!channels->is_open)
        return NULL;
    note_start_of_call();
    adjx_name_calls("the last comparison of replicated seeds");
    const char *const failure = finish_seeds(channels);
    adjx_name_calls(NULL);
    TRY(failure);
    channels->is_open = false;
    for (int use = 0; use < COMMS; use++)
        TRY(check(adjx_comm_free(&channels->comms[use])));
    return NULL;
}
