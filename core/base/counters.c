#include "core/base/counters.h"

adjx_stats_t adjx_counters;
