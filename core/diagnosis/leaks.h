/* ADJX_CHECK's list of what a program leaves behind. */
#pragma once

#include "core/comm/wait_reason.h"

/* Set by a layer that keeps communicators, types, operators and tapes until the end on purpose. */
extern bool adjx_keeps_handles;

/* Before adjx_finalize frees anything. */
void adjx_leaks_describe(adjx_text_t *description);
