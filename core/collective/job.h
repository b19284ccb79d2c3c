/* One run of a collective, forwards or backwards: its MPI calls and its scratch memory. */
#pragma once

#include "core/base/list.h"
#include "core/comm/wait_reason.h"
#include "transports/mpi/pattern.h"

/* Pool blocks that are returned together. */
typedef struct adjx_scratch_block adjx_scratch_block_t;

adjx_status_t adjx_scratch_get(adjx_scratch_block_t **scratch, size_t bytes, char **data);
void adjx_scratch_release(adjx_scratch_block_t **scratch);

typedef struct adjx_job {
    adjx_link_t link;
    adjx_batch_t batch;
    adjx_scratch_block_t *scratch;
    void (*done)(struct adjx_job *job); /* may be NULL; runs only after adjx_job_detach */
    adjx_wait_reason_t reason;          /* set by its owner, before the first call is added */
    /* May be NULL. Until that job is done this one is not tested, because Open MPI ends the whole
     * program on a collective whose sizes differ. */
    const struct adjx_job *check;
    adjx_status_t status;
    bool is_running;
} adjx_job_t;

ADJX_INLINE void adjx_job_init(adjx_job_t *job, bool is_blocking)
{
    *job = (adjx_job_t){.batch = {.is_blocking = is_blocking && !adjx_is_diagnosing}};
}

/* Lets go of the driver's lock during the MPI call, so Open MPI's polling moves our messages. */
adjx_status_t adjx_job_add(adjx_job_t *job, const adjx_pattern_call_t *call);

/* After the last call is added: a nonblocking job goes on in the background. */
void adjx_job_detach(adjx_job_t *job);

adjx_status_t adjx_job_wait(const adjx_job_t *job);

/* Returns false, and keeps the job's memory for good, if MPI may still be writing to it. */
bool adjx_job_release(adjx_job_t *job);

/* Tests the background jobs, if this thread may. Returns ADJX_MOVED_ bits. */
unsigned adjx_jobs_poll(void);
