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
