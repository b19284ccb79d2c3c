/* Preloaded, it makes time pass between any two readings of the clock, as a preemption would. */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    static atomic_long leaps;
    const long result = syscall(SYS_clock_gettime, clock, time);
    const long nanoseconds = time->tv_nsec + 37000 * ++leaps;
    time->tv_sec += nanoseconds / 1000000000;
    time->tv_nsec = nanoseconds % 1000000000;
    return (int)result;
}
