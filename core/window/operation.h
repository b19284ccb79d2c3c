/* A put, a get or an accumulate, as its arguments describe it. */
#pragma once

#include "core/window/access.h"

typedef struct {
    adjx_target_t target;
    adjx_layout_t *layout; /* of the origin */
    size_t count;
    adjx_action_t action;
    adjx_op_t op;
    bool is_locked; /* its epoch is a lock's, and not a fence's */
} adjx_rma_operation_t;

/* Checks all but the epoch. */
adjx_status_t adjx_rma_describe(const adjx_descriptor_t *descriptor, adjx_window_object_t *window,
                                adjx_rma_operation_t *operation);

/* Whether the target's shadow suits derivatives of this width. */
adjx_status_t adjx_rma_check_width(const adjx_rma_operation_t *operation, size_t width);

void adjx_rma_retain(const adjx_rma_operation_t *operation);
void adjx_rma_release(const adjx_rma_operation_t *operation);

ADJX_INLINE size_t adjx_rma_shadow_bytes(const adjx_rma_operation_t *operation, size_t width)
{
    return operation->count * operation->layout->active_bytes * width;
}
