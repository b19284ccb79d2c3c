/* MPI's calls on requests. A list may also hold requests of MPI's own, such as MPI_Comm_idup's. */
#include "core/base/array.h"
#include "core/bridge/bridge.h"
#include "core/diagnosis/timeout.h"
#include "core/object/request.h"
#include "core/runtime/descriptor.h"
#include "transports/host.h"

/* A longer list is handled a request at a time. */
#define LONGEST_BATCH 128

/* ---- Handles and statuses ---- */

adjx_status_t adjx_bridge_create_handle(adjx_mpi_comm_t *comm, adjx_mpi_handle_t **handle)
{
    *handle = malloc(sizeof **handle);
    if (*handle == NULL)
        return ADJX_FAIL_MEMORY(sizeof **handle, "a request");
    **handle = (adjx_mpi_handle_t){.comm = comm};
    comm->references++;
    return ADJX_OK;
}

void adjx_bridge_destroy_handle(adjx_mpi_handle_t *handle)
{
    if (handle != NULL)
        adjx_bridge_release_comm(handle->comm);
    free(handle);
}

adjx_status_t adjx_bridge_give_request(const adjx_mpi_call_t *call, adjx_mpi_handle_t *handle,
                                       adjx_status_t status)
{
    if (handle != NULL && status == ADJX_OK) {
        handle->epoch = call->epoch;
        handle->is_active = call->form == ADJX_MPI_NONBLOCKING;
        *call->requests = adjx_bridge_wrap(handle);
    } else {
        adjx_bridge_destroy_handle(handle);
    }
    return status;
}

void adjx_bridge_fill_status(const adjx_envelope_t *envelope, MPI_Status *status)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = envelope->source;
    status->MPI_TAG = envelope->tag;
    (void)MPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)envelope->bytes);
    (void)MPI_Status_set_cancelled(status, envelope->cancelled);
}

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

ADJX_INLINE void deactivate(MPI_Request *request)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(*request);
    handle->is_active = false;
    if (handle->request != ADJX_REQUEST_NULL)
        return;
    adjx_bridge_destroy_handle(handle);
    *request = MPI_REQUEST_NULL;
}

static void note_completion(adjx_mpi_call_t *call, MPI_Request *request,
                            const adjx_envelope_t *envelope, MPI_Status *status)
{
    adjx_bridge_fill_status(envelope, status);
    if (envelope->status != ADJX_OK)
        call->comm = adjx_bridge_unwrap(*request)->comm->mpi;
    deactivate(request);
}

/* Waits if `done` is NULL, and otherwise tests. */
static adjx_status_t complete(adjx_mpi_call_t *call, MPI_Request *request, int *done,
                              MPI_Status *status)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(*request);
    if (handle == NULL)
        return adjx_bridge_native(call, done != NULL ? MPI_Test(request, done, status)
                                                     : MPI_Wait(request, status));
    adjx_envelope_t envelope = {0};
    const adjx_status_t outcome = done != NULL ? adjx_test(&handle->request, done, &envelope)
                                               : adjx_wait(&handle->request, &envelope);
    if (done == NULL || *done)
        note_completion(call, request, &envelope, status);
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

/* Whether the list can go to adjx in one call. Null requests may stand in it if `takes_null`. */
static bool collect(const adjx_mpi_call_t *call, bool takes_null, adjx_request_t *requests)
{
    for (int i = 0; i < call->count && i < LONGEST_BATCH; i++) {
        const adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(call->requests[i]);
        if (handle == NULL && !(takes_null && call->requests[i] == MPI_REQUEST_NULL))
            return false;
        requests[i] = handle != NULL ? handle->request : ADJX_REQUEST_NULL;
    }
    return call->count > 0 && call->count <= LONGEST_BATCH;
}

/* For a call whose failure ends the job, so that no status needs its own code. */
static adjx_status_t wait_together(adjx_mpi_call_t *call, adjx_request_t *requests)
{
    adjx_envelope_t envelopes[LONGEST_BATCH];
    const bool has_statuses = call->statuses != MPI_STATUSES_IGNORE;
    ADJX_TRY(adjx_waitall((size_t)call->count, requests, has_statuses ? envelopes : NULL));
    for (int i = 0; i < call->count; i++) {
        adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(call->requests[i]);
        if (has_statuses) {
            adjx_bridge_fill_status(&envelopes[i], &call->statuses[i]);
            call->statuses[i].MPI_ERROR = MPI_SUCCESS;
        }
        if (handle != NULL) {
            handle->request = requests[i];
            deactivate(&call->requests[i]);
        }
    }
    return ADJX_OK;
}

static adjx_status_t wait_all(adjx_mpi_call_t *call)
{
    adjx_request_t requests[LONGEST_BATCH];
    if (adjx_bridge_differentiates(call) && collect(call, true, requests))
        return wait_together(call, requests);
    adjx_failure_t first;
    first.status = ADJX_OK;
    for (int i = 0; i < call->count; i++)
        note_outcome(call, complete(call, &call->requests[i], NULL, status_at(call, i)),
                     status_at(call, i), &first);
    return first.status == ADJX_OK ? ADJX_OK : adjx_failure_raise(&first);
}

static adjx_status_t test_all(adjx_mpi_call_t *call)
{
    ADJX_REQUIRE(call->flag);
    *call->flag = 1;
    for (int i = 0; i < call->count && *call->flag; i++) {
        const adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(call->requests[i]);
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
    const adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(*request);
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
    ADJX_REQUIRE(call->indices);
    *call->indices = MPI_UNDEFINED;
    const adjx_status_t status = complete_some(call, call->kind == ADJX_MPI_WAITANY, 1, &completed);
    call->has_failed_in_status = false;
    if (completed == MPI_UNDEFINED)
        clear_status(call->statuses);
    if (call->flag != NULL)
        *call->flag = completed != 0;
    return status;
}

/* ---- Starting and freeing ---- */

static adjx_status_t check_has_shadow(const adjx_mpi_call_t *call, const adjx_mpi_handle_t *handle)
{
    if (adjx_bridge_differentiates(call) &&
        (handle == NULL || (handle->may_be_active && handle->epoch != call->epoch)))
        return ADJX_FAIL(
            ADJX_ERR_UNSUPPORTED,
            "a persistent request was made outside this call of the differentiated function, so "
            "its buffer has no shadow; call MPI_Send_init and MPI_Recv_init inside it");
    return ADJX_OK;
}

static adjx_status_t start(adjx_mpi_call_t *call, MPI_Request *request)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(*request);
    ADJX_TRY(check_has_shadow(call, handle));
    if (handle == NULL)
        return adjx_bridge_native(call, MPI_Start(request));
    call->comm = handle->comm->mpi;
    adjx_adapted_call = "MPI_Start";
    ADJX_TRY(adjx_start_with_mode(&handle->request, &call->mode, NULL));
    handle->is_active = true;
    return ADJX_OK;
}

/* As in wait_together, a failure ends the job. */
static adjx_status_t start_together(const adjx_mpi_call_t *call, const adjx_request_t *requests)
{
    adjx_mode_call_t frame;
    for (int i = 0; i < call->count; i++) {
        adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(call->requests[i]);
        ADJX_TRY(check_has_shadow(call, handle));
        handle->is_active = true;
    }
    ADJX_TRY(adjx_mode_call_begin("MPI_Startall", &call->mode, &frame));
    return adjx_mode_call_end(
        &frame, adjx_requests_start((size_t)call->count, requests, &frame.mode), NULL, NULL);
}

static adjx_status_t start_all(adjx_mpi_call_t *call)
{
    adjx_request_t requests[LONGEST_BATCH];
    if (call->count > 1 && adjx_bridge_differentiates(call) && collect(call, false, requests))
        return start_together(call, requests);
    for (int i = 0; i < call->count; i++)
        ADJX_TRY(start(call, &call->requests[i]));
    return ADJX_OK;
}

static adjx_status_t free_request(adjx_mpi_call_t *call, MPI_Request *request)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_unwrap(*request);
    if (handle == NULL)
        return adjx_bridge_native(call, MPI_Request_free(request));
    ADJX_TRY(adjx_request_free(&handle->request));
    adjx_bridge_destroy_handle(handle);
    *request = MPI_REQUEST_NULL;
    return ADJX_OK;
}

adjx_status_t adjx_bridge_run_on_requests(adjx_mpi_call_t *call)
{
    if (call->count > 0)
        ADJX_REQUIRE(call->requests);
    switch (call->kind) {
    case ADJX_MPI_STARTALL:
        return start_all(call);
    case ADJX_MPI_REQUEST_FREE:
        return free_request(call, call->requests);
    case ADJX_MPI_TEST:
        ADJX_REQUIRE(call->flag);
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
        ADJX_REQUIRE(call->completed);
        return complete_some(call, call->kind == ADJX_MPI_WAITSOME, call->count, call->completed);
    }
}

/* MPI allows the cancelling of a send to fail, and here it always does. */
int adjx_mpi_cancel(MPI_Request *request)
{
    adjx_mpi_handle_t *const handle = request != NULL ? adjx_bridge_unwrap(*request) : NULL;
    if (handle == NULL)
        return MPI_Cancel(request);
    return handle->is_receive ? adjx_bridge_report(handle->comm->mpi, adjx_cancel(&handle->request))
                              : MPI_SUCCESS;
}
