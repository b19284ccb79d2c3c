/* ADJX_CHECK's list of what a program leaves behind. */
#pragma once

#include "core/base/error.h"

/* Set by a layer that keeps communicators, types, operators and tapes until the end on purpose. */
extern bool adjx_keeps_handles;

/* Before adjx_finalize frees anything. */
adjx_status_t adjx_leaks_find(void);
