#pragma once

#include "core/base/compiler.h"

#include <time.h>

#define ADJX_MICROSECOND UINT64_C(1000)
#define ADJX_MILLISECOND UINT64_C(1000000)
#define ADJX_SECOND UINT64_C(1000000000)

/* Monotonic nanoseconds. */
ADJX_INLINE uint64_t adjx_now(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * ADJX_SECOND + (uint64_t)now.tv_nsec;
}

/* Counts the time during which a polling loop ran. A gap between readings that outgrows the one
 * before by more than this means that the process was stopped, and its peers may have been too. On
 * a busy machine all gaps are long, and those count. */
#define ADJX_GAP_TOLERANCE (50 * ADJX_MILLISECOND)

/* Zeroed, it starts at its first reading. */
typedef struct {
    uint64_t last_reading;
    uint64_t last_gap;
    uint64_t elapsed;
} adjx_stopwatch_t;

ADJX_INLINE uint64_t adjx_stopwatch_read(adjx_stopwatch_t *stopwatch)
{
    const uint64_t now = adjx_now();
    const uint64_t gap = stopwatch->last_reading != 0 ? now - stopwatch->last_reading : 0;
    stopwatch->elapsed += adjx_min(gap, stopwatch->last_gap + ADJX_GAP_TOLERANCE);
    stopwatch->last_gap = gap;
    stopwatch->last_reading = now;
    return stopwatch->elapsed;
}
