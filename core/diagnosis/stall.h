/* What a long wait does. After ADJX_STALL_DELAY it counts as stalled, and looks for a deadlock by
 * probes (deadlock.h) and surveys (survey.h). At ADJX_TIMEOUT it ends. */
#pragma once

#include "core/comm/wait_reason.h"

/* In nanoseconds. Constant while adjx runs. */
extern uint64_t adjx_stall_delay;

/* Collective. */
adjx_status_t adjx_stall_open(void);

/* An id for a wait, greater than all of this process's before, and unlike any other process's. */
uint64_t adjx_stall_new_id(void);

/* For adjx_finalize's wait for the other ranks, again and again. *wait starts zeroed. Fails if they
 * will never come. */
adjx_status_t adjx_stall_look_while_leaving(adjx_wait_t *wait);
