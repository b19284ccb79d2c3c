/* MPI's calls that end requests. A list may also hold requests of MPI's own, such as a file's. */
#include "core/bridge/errors.h"
#include "core/bridge/stand_ins.h"
#include "core/diagnosis/timeout.h"
#include "core/object/request.h"
#include "transports/host.h"

/* ---- Statuses ---- */

static void clear_status(MPI_Status *status)
{
    adjx_bridge_fill_status(&(adjx_envelope_t){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
                            status);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = MPI_SUCCESS;
}

static MPI_Status *status_at(const adjx_mpi_call_t *call, int place)
{
    return call->statuses != MPI_STATUSES_IGNORE ? &call->statuses[place] : MPI_STATUS_IGNORE;
}

/* ---- Completing ---- */

ADJX_INLINE void note_completion(adjx_mpi_call_t *call, adjx_mpi_handle_t *handle,
                                 MPI_Request *request, adjx_status_t outcome)
{
    if (ADJX_UNLIKELY(outcome != ADJX_OK) && handle->comm != NULL)
        call->comm = handle->comm->mpi;
    if (ADJX_UNLIKELY(call->tangents != NULL))
        adjx_stand_in_complete(handle);
    handle->is_active = handle->is_finished = false;
    if (handle->request != ADJX_REQUEST_NULL)
        return;
    adjx_bridge_destroy_handle(handle);
    *request = MPI_REQUEST_NULL;
}

/* Waits if `done` is NULL, and otherwise tests. */
ADJX_INLINE adjx_status_t finish(adjx_mpi_handle_t *handle, int *done)
{
    if (ADJX_LIKELY(!handle->is_finished))
        return done != NULL ? adjx_test(&handle->request, done, &handle->envelope)
                            : adjx_wait(&handle->request, &handle->envelope);
    if (done != NULL)
        *done = 1;
    return handle->envelope.status == ADJX_OK
               ? ADJX_OK
               : ADJX_FAIL(handle->envelope.status,
                           "the request has failed, as MPI_Request_get_status reported");
}

static adjx_status_t complete(adjx_mpi_call_t *call, MPI_Request *request, int *done,
                              MPI_Status *status)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(*request);
    if (handle == NULL)
        return adjx_bridge_native(call, done != NULL ? MPI_Test(request, done, status)
                                                     : MPI_Wait(request, status));
    if (done != NULL)
        *done = 0;
    const adjx_status_t outcome = finish(handle, done);
    if (done == NULL || *done) {
        adjx_bridge_fill_status(&handle->envelope, status);
        note_completion(call, handle, request, outcome);
    }
    return outcome;
}

/* The program may use the data from now on, so for adjx this is the completion. */
static adjx_status_t get_status(adjx_mpi_call_t *call)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(call->only_request);
    if (handle == NULL)
        return adjx_bridge_native(
            call, MPI_Request_get_status(call->only_request, call->flag, call->statuses));
    *call->flag = 0;
    const adjx_status_t outcome = finish(handle, call->flag);
    handle->is_finished = *call->flag && handle->is_active;
    if (handle->is_finished && call->tangents != NULL)
        adjx_stand_in_complete(handle);
    if (*call->flag)
        adjx_bridge_fill_status(&handle->envelope, call->statuses);
    if (handle->comm != NULL)
        call->comm = handle->comm->mpi;
    return outcome;
}

/* In a call that completes several, each status holds its own code. */
static void note_outcome(adjx_mpi_call_t *call, adjx_status_t outcome, MPI_Status *status,
                         adjx_failure_t *first)
{
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = adjx_bridge_error_code(outcome);
    if (ADJX_UNLIKELY(outcome != ADJX_OK)) {
        adjx_failure_keep(first, outcome);
        call->has_failed_in_status = true;
    }
}

static adjx_status_t wait_together(adjx_mpi_call_t *call, adjx_mpi_handle_t *const *handles,
                                   adjx_request_t *requests)
{
    adjx_envelope_t envelopes[ADJX_LONGEST_BATCH];
    const bool has_statuses = call->statuses != MPI_STATUSES_IGNORE;
    /* A failure in a differentiated call ends the job, so nobody asks whose it was. */
    const bool has_envelopes = has_statuses || !adjx_bridge_differentiates(call);
    for (int i = 0; i < call->count && has_envelopes; i++)
        adjx_envelope_clear(&envelopes[i], ADJX_ERR_STATE);
    const adjx_status_t outcome =
        adjx_waitall((size_t)call->count, requests, has_envelopes ? envelopes : NULL);
    call->has_failed_in_status = outcome != ADJX_OK;
    for (int i = 0; i < call->count; i++) {
        if (has_statuses) {
            adjx_bridge_fill_status(&envelopes[i], &call->statuses[i]);
            call->statuses[i].MPI_ERROR = adjx_bridge_error_code(envelopes[i].status);
        }
        if (handles[i] != NULL) {
            handles[i]->request = requests[i];
            note_completion(call, handles[i], &call->requests[i],
                            has_envelopes ? envelopes[i].status : outcome);
        }
    }
    return outcome;
}

static adjx_status_t wait_all(adjx_mpi_call_t *call)
{
    adjx_mpi_handle_t *handles[ADJX_LONGEST_BATCH];
    adjx_request_t requests[ADJX_LONGEST_BATCH];
    if (adjx_bridge_collect(call, true, handles, requests))
        return wait_together(call, handles, requests);
    adjx_failure_t first;
    first.status = ADJX_OK;
    for (int i = 0; i < call->count; i++)
        note_outcome(call, complete(call, &call->requests[i], NULL, status_at(call, i)),
                     status_at(call, i), &first);
    return first.status == ADJX_OK ? ADJX_OK : adjx_failure_raise(&first);
}

static adjx_status_t test_all(adjx_mpi_call_t *call)
{
    *call->flag = 1;
    for (int i = 0; i < call->count && *call->flag; i++) {
        const adjx_mpi_handle_t *const handle = adjx_bridge_handle(call->requests[i]);
        ADJX_TRY(handle != NULL ? adjx_request_is_ready(handle->request, call->flag)
                                : ADJX_MPI(MPI_Request_get_status, call->requests[i], call->flag,
                                           MPI_STATUS_IGNORE));
    }
    return *call->flag ? wait_all(call) : ADJX_OK;
}

/* A test that tells an inactive request from one that it has completed, as MPI_Test cannot. */
static adjx_status_t test_if_active(adjx_mpi_call_t *call, MPI_Request *request, bool *is_active,
                                    int *done, MPI_Status *status)
{
    const adjx_mpi_handle_t *const handle = adjx_bridge_handle(*request);
    *is_active = handle != NULL ? handle->is_active : *request != MPI_REQUEST_NULL;
    if (!*is_active)
        return ADJX_OK;
    if (handle != NULL)
        return complete(call, request, done, status);
    int index = 0;
    const adjx_status_t outcome =
        adjx_bridge_native(call, MPI_Testany(1, request, &index, done, status));
    *is_active = !*done || index != MPI_UNDEFINED;
    *done &= *is_active;
    return outcome;
}

/* Completes up to `limit` requests. *completed is MPI_UNDEFINED if none is active. */
static adjx_status_t complete_some(adjx_mpi_call_t *call, bool waits, int limit, int *completed)
{
    adjx_failure_t first;
    first.status = ADJX_OK;
    bool has_active = false;
    adjx_wait_t wait = {0};
    *completed = 0;
    do {
        if (has_active)
            ADJX_TRY(adjx_timeout_check(&wait));
        for (int i = 0; i < call->count && *completed < limit; i++) {
            int done = 0;
            bool is_active = false;
            MPI_Status *const status = status_at(call, *completed);
            const adjx_status_t outcome =
                test_if_active(call, &call->requests[i], &is_active, &done, status);
            has_active |= is_active;
            if (!done) {
                ADJX_TRY(outcome);
                continue;
            }
            note_outcome(call, outcome, status, &first);
            call->indices[(*completed)++] = i;
        }
    } while (waits && has_active && *completed == 0);
    if (!has_active)
        *completed = MPI_UNDEFINED;
    return first.status == ADJX_OK ? ADJX_OK : adjx_failure_raise(&first);
}

static adjx_status_t complete_any(adjx_mpi_call_t *call)
{
    int completed = 0;
    if (call->indices == NULL)
        return ADJX_FAIL_NULL("index");
    *call->indices = MPI_UNDEFINED;
    const adjx_status_t status = complete_some(call, call->kind == ADJX_MPI_WAITANY, 1, &completed);
    call->has_failed_in_status = false;
    if (completed == MPI_UNDEFINED)
        clear_status(call->statuses);
    if (call->flag != NULL)
        *call->flag = completed != 0;
    return status;
}

/* ---- Freeing and cancelling ---- */

static adjx_status_t free_request(adjx_mpi_call_t *call, MPI_Request *request)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(*request);
    if (handle == NULL)
        return adjx_bridge_native(call, MPI_Request_free(request));
    if (handle->is_second_order && handle->is_active && !handle->is_finished)
        return adjx_refuse_second_order("requests that are freed while active");
    if (!handle->is_finished || handle->is_persistent)
        ADJX_TRY(adjx_request_free(&handle->request));
    adjx_bridge_destroy_handle(handle);
    *request = MPI_REQUEST_NULL;
    return ADJX_OK;
}

/* MPI allows the cancelling of a send to fail, and here it always does. */
static adjx_status_t cancel(adjx_mpi_call_t *call)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(*call->requests);
    if (handle == NULL)
        return adjx_bridge_native(call, MPI_Cancel(call->requests));
    if (!handle->is_receive || !handle->is_active || handle->is_finished)
        return ADJX_OK;
    call->comm = handle->comm->mpi;
    return adjx_cancel(&handle->request);
}

adjx_status_t adjx_bridge_run_completion(adjx_mpi_call_t *call)
{
    const int kind = call->kind;
    if (call->count > 0 && call->requests == NULL)
        return ADJX_FAIL_NULL("request");
    if (call->flag == NULL && (kind == ADJX_MPI_TEST || kind == ADJX_MPI_TESTALL ||
                               kind == ADJX_MPI_TESTANY || kind == ADJX_MPI_REQUEST_GET_STATUS))
        return ADJX_FAIL_NULL("flag");
    switch (kind) {
    case ADJX_MPI_CANCEL:
        return cancel(call);
    case ADJX_MPI_REQUEST_GET_STATUS:
        return get_status(call);
    case ADJX_MPI_REQUEST_FREE:
        return free_request(call, call->requests);
    case ADJX_MPI_TEST:
        return complete(call, call->requests, call->flag, call->statuses);
    case ADJX_MPI_WAIT:
        return complete(call, call->requests, NULL, call->statuses);
    case ADJX_MPI_WAITALL:
        return wait_all(call);
    case ADJX_MPI_TESTALL:
        return test_all(call);
    case ADJX_MPI_WAITANY:
    case ADJX_MPI_TESTANY:
        return complete_any(call);
    default:
        if (call->completed == NULL)
            return ADJX_FAIL_NULL("outcount");
        return complete_some(call, call->kind == ADJX_MPI_WAITSOME, call->count, call->completed);
    }
}
