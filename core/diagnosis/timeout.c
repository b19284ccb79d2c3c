#include "core/diagnosis/timeout.h"

#include "core/base/array.h"
#include "core/base/clock.h"
#include "core/base/settings.h"
#include "core/collective/check.h"
#include "core/diagnosis/alarm.h"
#include "core/diagnosis/deadlock.h"
#include "core/diagnosis/roll_call.h"
#include "core/object/request.h"
#include "core/object/trace.h"
#include "progress/call.h"
#include "transports/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    REQUESTS_LISTED = 6
};

bool adjx_is_checking;
bool adjx_is_diagnosing;

/* ---- Describing ---- */

void adjx_subject_copy(const void *object, adjx_subject_t *subject)
{
    *subject = *(const adjx_subject_t *)object;
}

const char *adjx_mode_name(bool is_recorded, uint32_t width)
{
    if (width != 0)
        return "in tangent mode";
    return is_recorded ? "recording" : "plain";
}

void adjx_text_add(adjx_text_t *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int added =
        vsnprintf(text->text + text->length, sizeof text->text - text->length, format, arguments);
    va_end(arguments);
    text->length = adjx_min(text->length + (size_t)added, sizeof text->text - 1);
}

void adjx_text_add_subject(adjx_text_t *text, const adjx_subject_t *subject)
{
    const bool is_pattern =
        subject->need == ADJX_NEEDS_COLLECTIVE && subject->series != ADJX_SERIES_FENCES;
    adjx_text_add(text, "%s%s%s", is_pattern ? "the " : "", subject->what,
                  subject->series == ADJX_SERIES_ADJOINTS ? "'s adjoint" : "");
    if (subject->comm == NULL || subject->rank == ADJX_PROC_NULL)
        return;
    if (subject->rank == ADJX_ANY_SOURCE)
        adjx_text_add(text, " any rank");
    else
        adjx_text_add(text, " rank %d", subject->rank);
    if (subject->rank >= 0 &&
        adjx_group_peer(&subject->comm->group, subject->rank) != (uint32_t)subject->rank)
        adjx_text_add(text, " (%u in the job)",
                      adjx_group_peer(&subject->comm->group, subject->rank));
    if (subject->tag >= 0)
        adjx_text_add(text, " with tag %d", subject->tag);
}

size_t adjx_text_add_requests(adjx_text_t *text, const char *heading, const void *except)
{
    size_t count = 0;
    for (uint32_t index = 0; index < adjx_requests.capacity; index++) {
        const adjx_request_object_t *const request = adjx_handle_object(&adjx_requests, index);
        if (request == NULL || request == except || request == &adjx_finished_send ||
            !request->is_active || request->is_orphan || count++ >= REQUESTS_LISTED)
            continue;
        adjx_subject_t subject = {0};
        adjx_request_describe(request, &subject);
        adjx_text_add(text, "%s", count == 1 ? heading : ", ");
        adjx_text_add_subject(text, &subject);
    }
    if (count > REQUESTS_LISTED)
        adjx_text_add(text, " and %zu more", count - REQUESTS_LISTED);
    return count;
}

/* ---- Timing out ---- */

static ADJX_COLD adjx_status_t time_out(const adjx_wait_t *wait, const adjx_subject_t *subject)
{
    adjx_text_t text = {"", 0};
    adjx_text_add_subject(&text, subject);
    if (subject->need == ADJX_NEEDS_COLLECTIVE)
        adjx_roll_call(subject, &text);
    (void)adjx_text_add_requests(&text, "; open requests: ", wait->object);
    adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_TIMEOUT,
                                    "waited %g s for %s; end the job, or raise ADJX_TIMEOUT",
                                    adjx_settings.timeout, text.text));
    adjx_trace_rescue();
    /* The others' own lists will say more than ours would. */
    adjx_driver.has_told_peers = true;
    return adjx_driver_health();
}

static adjx_status_t on_long_wait(adjx_wait_t *wait)
{
    const uint64_t elapsed = adjx_stopwatch_read(&wait->stopwatch);
    if (elapsed < ADJX_PROBE_INTERVAL && !adjx_is_overdue(elapsed))
        return ADJX_OK;
    adjx_subject_t subject = {.what = "other ranks"};
    if (wait->describe != NULL)
        wait->describe(wait->object, &subject);
    adjx_fault_on_failure(adjx_deadlock_look(wait, &subject));
    ADJX_TRY(adjx_driver_health());
    return adjx_is_overdue(elapsed) ? time_out(wait, &subject) : ADJX_OK;
}

adjx_status_t adjx_timeout_check(adjx_wait_t *wait)
{
    static const adjx_subject_t subject = {.what = "any request of a list"};
    if (ADJX_LIKELY(!adjx_is_diagnosing))
        return ADJX_OK;
    wait->describe = adjx_subject_copy;
    wait->object = &subject;
    adjx_driver_enter();
    return adjx_call_end(on_long_wait(wait));
}

adjx_status_t adjx_timeout_open(void)
{
    double wanted[] = {adjx_settings.check == ADJX_CHECK_ON, adjx_settings.timeout};
    ADJX_TRY(
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, wanted, 2, MPI_DOUBLE, MPI_MAX, adjx_host.world));
    adjx_is_checking = wanted[0] != 0;
    adjx_is_diagnosing = adjx_is_checking || wanted[1] != 0;
    if (adjx_settings.timeout == 0)
        adjx_settings.timeout = wanted[1];
    adjx_driver.on_long_wait = on_long_wait;
    adjx_driver.tell_peers = adjx_alarm_raise;
    adjx_deadlock_open();
    return ADJX_OK;
}

/* ---- Collectives of adjx's own ---- */

static bool is_complete(MPI_Request *request, adjx_status_t *status)
{
    int done = 0;
    adjx_driver_step_into_mpi();
    *status = ADJX_MPI(PMPI_Test, request, &done, MPI_STATUS_IGNORE);
    adjx_driver_return_from_mpi();
    return done || *status != ADJX_OK;
}

/* After a failure MPI may still write to the copy, so that stays allocated. */
static adjx_status_t combine_in_time(MPI_Comm mpi, const adjx_subject_t *subject, void *words,
                                     size_t count)
{
    const size_t bytes = count * sizeof(int64_t);
    MPI_Request request = MPI_REQUEST_NULL;
    void *const copy = adjx_pool_get(bytes);
    if (copy == NULL) {
        /* The next collective would match the one that this rank misses. */
        adjx_fault_on_failure(ADJX_FAIL_MEMORY(bytes, "a collective"));
        return adjx_driver_health();
    }
    memcpy(copy, words, bytes);
    adjx_driver_step_into_mpi();
    adjx_status_t status = ADJX_MPI(MPI_Iallreduce, MPI_IN_PLACE, copy, (int)count, MPI_INT64_T,
                                    MPI_MAX, mpi, &request);
    adjx_driver_return_from_mpi();
    ADJX_WAIT_FOR(adjx_subject_copy, subject, status != ADJX_OK || is_complete(&request, &status));
    ADJX_TRY(status);
    memcpy(words, copy, bytes);
    adjx_pool_put(copy, bytes);
    return ADJX_OK;
}

adjx_status_t adjx_setup_maximum(MPI_Comm mpi, const adjx_subject_t *subject, void *words,
                                 size_t count)
{
    ADJX_TRY(adjx_driver_allow_collective());
    if (adjx_is_diagnosing)
        return combine_in_time(mpi, subject, words, count);
    adjx_wait_t wait = {.describe = adjx_subject_copy, .object = subject};
    adjx_driver_step_into_mpi();
    adjx_wait_in_mpi = &wait;
    const adjx_status_t status =
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, words, (int)count, MPI_INT64_T, MPI_MAX, mpi);
    adjx_wait_in_mpi = NULL;
    adjx_driver_return_from_mpi();
    return status;
}

adjx_status_t adjx_setup_gather(adjx_comm_object_t *comm)
{
    ADJX_TRY(adjx_driver_allow_collective());
    return adjx_is_diagnosing ? adjx_collective_check_set_up(comm) : ADJX_OK;
}
