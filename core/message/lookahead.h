/* Reading the tape ahead of a sweep. Between adjacent entries none of the caller's code runs, so
 * adjoints there can be added as they come, as long as their shadows do not overlap. */
#pragma once

#include "core/message/message.h"

/* For a post that has to wait: opens the adjoint receives of the sends that come next. */
void adjx_look_ahead(adjx_sweep_t *sweep);

/* For a completion: whether the sweep will reach its post without running a callback or another
 * kind of operation, and without returning to its caller. */
bool adjx_sweep_has_only_messages_before_post(adjx_sweep_t *sweep);
