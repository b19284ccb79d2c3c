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

/* Counts the time during which a polling loop ran. A longer gap between two readings means that the
 * process was stopped, by a scheduler or a debugger, and its peers may have been too. */
#define ADJX_LONGEST_GAP (50 * ADJX_MILLISECOND)

/* Zeroed, it starts at its first reading. */
typedef struct {
    uint64_t last_reading;
    uint64_t elapsed;
} adjx_stopwatch_t;

ADJX_INLINE uint64_t adjx_stopwatch_read(adjx_stopwatch_t *stopwatch)
{
    const uint64_t now = adjx_now();
    if (stopwatch->last_reading != 0)
        stopwatch->elapsed += adjx_min(now - stopwatch->last_reading, ADJX_LONGEST_GAP);
    stopwatch->last_reading = now;
    return stopwatch->elapsed;
}
