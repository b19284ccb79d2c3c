/* What a long wait does: it looks for a deadlock, and ends at ADJX_TIMEOUT. */
#pragma once

#include "core/object/subject.h"

/* Collective. */
adjx_status_t adjx_timeout_open(void);

/* For a loop of tests, without the lock. *wait starts zeroed. */
adjx_status_t adjx_timeout_check(adjx_wait_t *wait);
