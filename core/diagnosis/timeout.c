#include "core/diagnosis/timeout.h"

#include "core/base/settings.h"
#include "core/comm/trace.h"
#include "core/diagnosis/roll_call.h"
#include "core/request/request.h"
#include "progress/call.h"

/* A shorter wait takes no part in another rank's roll call. */
#define ROLL_CALL_DELAY (300 * ADJX_MILLISECOND)

static ADJX_COLD adjx_status_t time_out(const adjx_wait_t *wait, const adjx_wait_reason_t *reason)
{
    adjx_text_t text = {"", 0};
    adjx_text_add_reason(&text, reason);
    if (reason->need == ADJX_NEEDS_COLLECTIVE)
        adjx_roll_call(reason, &text);
    (void)adjx_text_add_requests(&text, "; open requests: ", wait->object);
    adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_TIMEOUT,
                                    "waited %g s for %s; end the job, or raise ADJX_TIMEOUT",
                                    adjx_settings.timeout, text.text));
    adjx_trace_rescue();
    /* The others' own lists will say more than ours would. */
    adjx_driver.has_told_peers = true;
    return adjx_driver_health();
}

bool adjx_timeout_watches(const adjx_wait_t *wait)
{
    const uint64_t elapsed = wait->stopwatch.elapsed;
    return adjx_is_overdue(elapsed) || (adjx_settings.timeout != 0 && elapsed >= ROLL_CALL_DELAY);
}

adjx_status_t adjx_timeout_look(const adjx_wait_t *wait, const adjx_wait_reason_t *reason)
{
    if (reason->need == ADJX_NEEDS_COLLECTIVE)
        adjx_roll_call_join(reason);
    return adjx_is_overdue(wait->stopwatch.elapsed) ? time_out(wait, reason) : ADJX_OK;
}

adjx_status_t adjx_timeout_check(adjx_wait_t *wait)
{
    enum {
        ROUNDS_PER_LOOK = 16
    };
    static const adjx_wait_reason_t reason = {.what = "any request of a list",
                                              .need = ADJX_NEEDS_ANY_RANK};
    if (ADJX_LIKELY(++wait->idle_rounds % ROUNDS_PER_LOOK != 0))
        return ADJX_OK;
    wait->describe = adjx_wait_reason_copy;
    wait->object = &reason;
    adjx_driver_enter();
    return adjx_call_end(adjx_driver.on_long_wait(wait));
}
