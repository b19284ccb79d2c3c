/* Ending a wait at ADJX_TIMEOUT. */
#pragma once

#include "core/comm/wait_reason.h"

/* Whether the wait is long enough for the next call to have anything to do. */
bool adjx_timeout_watches(const adjx_wait_t *wait);

/* Fails, with a fault, once the wait has lasted too long. */
adjx_status_t adjx_timeout_look(const adjx_wait_t *wait, const adjx_wait_reason_t *reason);

/* For a wait that is a loop of tests, in each round and without the lock. *wait starts zeroed. */
adjx_status_t adjx_timeout_check(adjx_wait_t *wait);
