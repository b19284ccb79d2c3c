/* What adjx_get_stats reports. Written under the driver's lock. */
#pragma once

#include "adjx.h"

extern adjx_stats_t adjx_counters;
