#include "core/collective/job.h"

#include "core/base/pool.h"
#include "progress/call.h"

struct adjx_scratch_block {
    adjx_scratch_block_t *next;
    size_t bytes;
    _Alignas(ADJX_CACHE_LINE) char data[];
};

static adjx_link_t running = ADJX_LIST_INIT(running);

adjx_status_t adjx_scratch_get(adjx_scratch_block_t **scratch, size_t bytes, char **data)
{
    adjx_scratch_block_t *const block = adjx_pool_get(sizeof *block + bytes);
    if (ADJX_UNLIKELY(block == NULL))
        return ADJX_FAIL_MEMORY(bytes, "a collective");
    block->next = *scratch;
    block->bytes = bytes;
    *scratch = block;
    *data = block->data;
    return ADJX_OK;
}

void adjx_scratch_release(adjx_scratch_block_t **scratch)
{
    while (*scratch != NULL) {
        adjx_scratch_block_t *const block = *scratch;
        *scratch = block->next;
        adjx_pool_put(block, sizeof *block + block->bytes);
    }
}

adjx_status_t adjx_job_add(adjx_job_t *job, const adjx_pattern_call_t *call)
{
    ADJX_TRY(adjx_driver_allow_collective());
    adjx_wait_t wait = {.describe = adjx_wait_reason_copy, .object = &job->reason};
    adjx_driver_step_into_mpi();
    adjx_wait_in_mpi = job->batch.is_blocking ? &wait : NULL;
    const adjx_status_t status = adjx_pattern_start(&job->batch, call);
    adjx_wait_in_mpi = NULL;
    adjx_driver_return_from_mpi();
    return status;
}

void adjx_job_detach(adjx_job_t *job)
{
    if (job->batch.is_blocking)
        return;
    job->is_running = true;
    adjx_list_append(&running, &job->link);
    adjx_expectations_begin(1);
    adjx_driver.polled_expectations++;
}

static void stop_running(adjx_job_t *job)
{
    job->is_running = false;
    adjx_list_remove(&job->link);
    adjx_expectations_end(1);
    adjx_driver.polled_expectations--;
}

adjx_status_t adjx_job_wait(const adjx_job_t *job)
{
    ADJX_WAIT_FOR(adjx_wait_reason_copy, &job->reason, !job->is_running);
    return ADJX_LIKELY(job->status == ADJX_OK) ? ADJX_OK : adjx_driver_health();
}

bool adjx_job_release(adjx_job_t *job)
{
    bool is_done = !job->is_running;
    if (job->is_running)
        stop_running(job);
    else if (!job->batch.is_blocking)
        (void)adjx_batch_test(&job->batch, &is_done);
    if (is_done) {
        adjx_batch_release(&job->batch);
        adjx_scratch_release(&job->scratch);
    }
    return is_done;
}

/* Testing one job moves them all, so they take turns. */
unsigned adjx_jobs_poll(void)
{
    if (adjx_list_is_empty(&running) || !adjx_driver_may_call_mpi())
        return 0;
    adjx_job_t *const job = (adjx_job_t *)running.next;
    bool is_done = false;
    if (job->check == NULL || !job->check->is_running)
        job->status = adjx_batch_test(&job->batch, &is_done);
    adjx_fault_on_failure(job->status);
    if (!is_done) {
        adjx_list_remove(&job->link);
        adjx_list_append(&running, &job->link);
        return 0;
    }
    stop_running(job);
    if (job->done != NULL)
        job->done(job);
    return ADJX_MOVED_OURS;
}
