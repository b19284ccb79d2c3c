/* What ADJX_TRACE asks for. It costs one untaken branch when it is off. */
#pragma once

#include "core/base/error.h"

typedef enum {
    ADJX_TRACE_SEND,
    ADJX_TRACE_RECEIVE,
    ADJX_TRACE_ADJOINT_SENT,
    ADJX_TRACE_ADJOINT_ADDED,
    ADJX_TRACE_ACCESS,
    ADJX_TRACE_ADJOINT_ACCESS,
    ADJX_TRACE_ACCESS_SERVED,
    ADJX_TRACE_PLAN_SEND,
    ADJX_TRACE_PLAN_RECEIVE,
    ADJX_TRACE_PLAN_ADJOINT_SENT,
    ADJX_TRACE_PLAN_ADJOINT_ADDED
} adjx_trace_kind_t;

extern bool adjx_is_tracing;

/* `peer` is the other end. The message's sender and token link its events. */
void adjx_trace_add(adjx_trace_kind_t kind, uint32_t peer, int tag, uint64_t token,
                    size_t bytes) ADJX_COLD;

/* Both are collective. */
adjx_status_t adjx_trace_open(void);
adjx_status_t adjx_trace_write(void);

/* After a fault the job may never reach adjx_finalize, so this rank writes its own part of the
 * trace: rank 0 to the file, and rank r to the file's name with ".r" added. Only the first call
 * counts. */
void adjx_trace_rescue(void) ADJX_COLD;
