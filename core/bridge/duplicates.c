/* MPI_Comm_idup in a file with adjx/mpi.h. Making a twin takes several blocking collectives, so a
 * thread makes it, and the program's request completes when that is done. Open MPI can deadlock if
 * the program makes another communicator meanwhile. */
#include "core/base/array.h"
#include "core/bridge/errors.h"
#include "transports/host.h"

#include <pthread.h>

typedef struct {
    MPI_Comm made;
    MPI_Request duplication;
    MPI_Request adoption;
    pthread_t thread;
    int result;
} job_t;

static void *adopt(void *data)
{
    job_t *const job = data;
    job->result = PMPI_Wait(&job->duplication, MPI_STATUS_IGNORE);
    if (job->result == MPI_SUCCESS)
        job->result = adjx_mpi_adopt(job->made);
    (void)PMPI_Grequest_complete(job->adoption);
    return NULL;
}

static int on_query(void *job, MPI_Status *status)
{
    adjx_bridge_fill_status(&(adjx_envelope_t){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
                            status);
    return ((const job_t *)job)->result;
}

/* The thread must have left MPI before the program finalizes it. */
static int on_free(void *data)
{
    job_t *const job = data;
    if (pthread_join(job->thread, NULL) != 0)
        (void)pthread_detach(job->thread);
    free(job);
    return MPI_SUCCESS;
}

static int on_cancel(void *job, int is_complete)
{
    (void)job, (void)is_complete;
    return MPI_SUCCESS;
}

static adjx_status_t start(MPI_Comm made, MPI_Request *request)
{
    job_t *job = NULL;
    ADJX_TRY(adjx_array_create(&job, 1, sizeof *job, "a communicator"));
    *job = (job_t){made, *request, .result = MPI_SUCCESS};
    const adjx_status_t status =
        ADJX_MPI(PMPI_Grequest_start, on_query, on_free, on_cancel, job, &job->adoption);
    if (status != ADJX_OK) {
        free(job);
        return status;
    }
    *request = job->adoption;
    return pthread_create(&job->thread, NULL, adopt, job) == 0
               ? ADJX_OK
               : ADJX_FAIL(ADJX_ERR_NO_MEMORY, "no thread could be started; use MPI_Comm_dup");
}

int adjx_link_adopt_later(int result, MPI_Comm parent, const MPI_Comm *made, MPI_Request *request)
{
    if (result != MPI_SUCCESS || !adjx_link_carries_comm(parent))
        return result;
    /* Alone in the job, a rank can wait for nobody. */
    if (adjx_host.size == 1)
        return adjx_link_adopt_child(PMPI_Wait(request, MPI_STATUS_IGNORE), parent, made);
    if (!adjx_bridge_has_threads)
        return result;
    adjx_current_call = "MPI_Comm_idup";
    adjx_bridge_end_job_on(start(*made, request));
    return MPI_SUCCESS;
}
