/* MPI sums one type at a time, so a packed shadow with both precisions is summed as doubles. */
#pragma once

#include "core/types/layout.h"

/* Of one item's shadow in one direction. `layout` may be NULL. */
size_t adjx_widened_bytes(const adjx_layout_t *layout);

/* Both work in place, in a buffer with room for the widened form. */
void adjx_widen(const adjx_layout_t *layout, size_t items, size_t width, char *packed);
void adjx_narrow(const adjx_layout_t *layout, size_t items, size_t width, char *packed);
