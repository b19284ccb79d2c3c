/* Compiled plans behind their handles. They never change and need no running adjx, so they have a
 * lock of their own. */
#pragma once

#include "core/plan/compiler/image.h"

typedef struct {
    adjx_program_t program;
    adjx_bytes_t image;
    uint32_t index;
} adjx_plan_object_t;

adjx_status_t adjx_plan_find(adjx_plan_t handle, adjx_plan_object_t **plan);
