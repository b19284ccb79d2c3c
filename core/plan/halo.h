/* What the halo helpers share. */
#pragma once

#include "core/plan/binding.h"

/* Adds a field of these extents for each type. An item's elements are one more dimension. */
adjx_status_t adjx_halo_add_fields(adjx_schedule_t *schedule, size_t dimensions,
                                   const int64_t *extents, size_t count, const adjx_type_t *types);
