/* An AD tool often gives a shadow to a buffer of bytes or integers. That is harmless, unless the
 * buffer really holds real numbers, whose derivatives would then be dropped. The shadow tells:
 * Enzyme leaves an integer's shadow zero, or a copy of the integer. */
#pragma once

#include "core/bridge/bridge.h"

typedef struct {
    const void *buffer;
    void *shadow;
    ptrdiff_t first; /* in items */
    size_t count;
    bool is_output;
} adjx_mpi_part_t;

adjx_status_t adjx_hidden_reals_examine(const adjx_mpi_call_t *call, const adjx_mpi_type_t *type,
                                        adjx_mpi_part_t part);

ADJX_INLINE bool adjx_may_hide_reals(const adjx_mpi_type_t *type, const void *buffer,
                                     const void *shadow)
{
    return ADJX_UNLIKELY(shadow != NULL) && shadow != buffer && !type->has_reals;
}

/* Before a call is run, without the lock. In reverse mode, an output is examined again when the
 * call is reversed. */
ADJX_INLINE adjx_status_t adjx_hidden_reals_check(const adjx_mpi_call_t *call,
                                                  const adjx_mpi_type_t *type, adjx_mpi_part_t part)
{
    return adjx_may_hide_reals(type, part.buffer, part.shadow)
               ? adjx_hidden_reals_examine(call, type, part)
               : ADJX_OK;
}

/* Before the call that made these entries is reversed. Its buffers need not exist any more. */
adjx_status_t adjx_hidden_reals_check_adjoints(adjx_entry_t begin, adjx_entry_t end);
