/* Any thread inside MPI may run an operator of ours, and MPI ends the request only afterwards.
 * ThreadSanitizer cannot see Open MPI's atomics, so these tell it. Elsewhere they are empty. */
#pragma once

#include "transports/mpi/host.h"

#if defined(__SANITIZE_THREAD__)
#define ADJX_FINDS_RACES
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define ADJX_FINDS_RACES
#endif
#endif

#ifdef ADJX_FINDS_RACES
#include <sanitizer/tsan_interface.h>
#endif

/* One address stands for all requests, because an operator is not told which one it serves. */
ADJX_INLINE void adjx_ordering_operator_ended(void)
{
#ifdef ADJX_FINDS_RACES
    __tsan_release(&adjx_host);
#endif
}

ADJX_INLINE void adjx_ordering_request_ended(void)
{
#ifdef ADJX_FINDS_RACES
    __tsan_acquire(&adjx_host);
#endif
}
