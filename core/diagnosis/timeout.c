#include "core/diagnosis/timeout.h"

#include "core/base/settings.h"
#include "core/diagnosis/alarm.h"
#include "core/diagnosis/deadlock.h"
#include "core/diagnosis/roll_call.h"
#include "core/object/trace.h"
#include "progress/call.h"
#include "transports/host.h"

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
    if (subject.need == ADJX_NEEDS_COLLECTIVE)
        adjx_roll_call_join(&subject);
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
    double wanted[] = {adjx_settings.check, adjx_settings.timeout};
    ADJX_TRY(
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, wanted, 2, MPI_DOUBLE, MPI_MAX, adjx_host.world));
    adjx_is_checking = wanted[0] >= ADJX_CHECK_ON;
    adjx_sends_synchronously = wanted[0] >= ADJX_CHECK_SYNC;
    adjx_is_diagnosing = adjx_is_checking || wanted[1] != 0;
    if (adjx_settings.timeout == 0)
        adjx_settings.timeout = wanted[1];
    adjx_driver.on_long_wait = on_long_wait;
    adjx_driver.tell_peers = adjx_alarm_raise;
    adjx_alarm_open();
    adjx_roll_call_open();
    adjx_deadlock_open();
    return ADJX_OK;
}
