/* Arranging ranks in a grid. Stored plans depend on the rule, so it never changes: the prime
 * factors, largest first, each multiply the shortest side; the sides are then sorted, longest
 * first. */
#pragma once

#include "core/base/compiler.h"

/* Adds the work that it took to *steps. */
uint32_t adjx_grid_side(uint32_t ranks, size_t dimensions, size_t axis, uint64_t *steps);
