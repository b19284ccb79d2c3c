#include "core/diagnosis/mpi_call.h"

#include "core/base/clock.h"
#include "core/base/hash.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unwind.h>

/* Of the thread's own processor time: how often its stack is read, and how much longer than usual a
 * gap between polls may be before it counts as computing. */
#define SAMPLE_INTERVAL (5 * ADJX_MILLISECOND)
#define POLL_JITTER (20 * ADJX_MICROSECOND)

enum {
    MOST_FRAMES = 64,
    MOST_STACK_BYTES = 32 << 10
};

/* Times are the watched thread's processor time, so other processes on its core do not count. */
static struct {
    pthread_t thread;
    bool is_on;
    long sleeps;
    uint64_t stack; /* a hash of its contents; 0 before the first sample */
    uint64_t began;
    uint64_t last_poll;
    uint64_t last_sample;
    uint64_t shortest_gap;
    uint64_t computed;
} watch;

static uint64_t thread_time(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * ADJX_SECOND + (uint64_t)time.tv_nsec;
}

static long thread_sleeps(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

typedef struct {
    uintptr_t polling_function; /* Open MPI's opal_progress */
    int frames_above;           /* the frames met since that one's; negative before it */
    uintptr_t begin;
    uintptr_t end;
} stack_range_t;

/* The function that polls may count its rounds, so the range begins with its caller's frame. */
static _Unwind_Reason_Code extend_range(struct _Unwind_Context *frame, void *data)
{
    stack_range_t *const range = data;
    const uintptr_t bottom = _Unwind_GetCFA(frame);
    if (range->frames_above >= 0 || _Unwind_GetRegionStart(frame) == range->polling_function)
        range->frames_above++;
    if (range->frames_above == 2)
        range->begin = bottom;
    if (range->frames_above >= 2)
        range->end = adjx_min(bottom, range->begin + MOST_STACK_BYTES);
    return _URC_NO_REASON;
}

/* A program that makes one call after another counts its iterations, or changes its data. Either
 * shows in its own frames, or in the registers that MPI's frames have saved. */
__attribute__((no_sanitize("address", "thread"))) static uint64_t hash_stack(void)
{
    stack_range_t range = {(uintptr_t)dlsym(RTLD_DEFAULT, "opal_progress"), -1, 0, 0};
    (void)_Unwind_Backtrace(extend_range, &range);
    uint64_t hash = 1;
    for (uintptr_t at = range.begin; at + sizeof hash <= range.end; at += sizeof hash)
        hash = adjx_hash(hash, *(const volatile uint64_t *)at);
    return hash;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Tests, accesses under locks, files, and calls that wait for another job. */
static bool can_end_alone(const char *call)
{
    static const char *const prefixes[] = {
        "MPI_Test",        "MPI_Iprobe",      "MPI_Improbe",     "MPI_Request",   "MPI_Parrived",
        "MPI_Win_test",    "MPI_Win_lock",    "MPI_Win_unlock",  "MPI_Win_flush", "MPI_Win_sync",
        "MPI_Put",         "MPI_Get",         "MPI_Accumulate",  "MPI_Fetch",     "MPI_Compare",
        "MPI_Rput",        "MPI_Rget",        "MPI_Raccumulate", "MPI_File",      "MPI_Comm_spawn",
        "MPI_Comm_accept", "MPI_Comm_connect"};
    for (size_t i = 0; i < ADJX_COUNT_OF(prefixes); i++)
        if (starts_with(call, prefixes[i]))
            return true;
    return false;
}

/* The outermost frame of MPI's or adjx's is the program's call. adjx's set-up calls, such as
 * adjx_comm_from_mpi, wait inside MPI too. */
const char *adjx_mpi_call_name(void)
{
    void *frames[MOST_FRAMES];
    const char *adjx_call = NULL;
    for (int frame = backtrace(frames, MOST_FRAMES); frame-- > 0;) {
        Dl_info found;
        if (dladdr(frames[frame], &found) == 0 || found.dli_sname == NULL)
            continue;
        const char *const name = found.dli_sname + starts_with(found.dli_sname, "PMPI_");
        if (starts_with(name, "MPI_") && can_end_alone(name))
            return NULL;
        if (starts_with(name, "MPI_"))
            return adjx_call != NULL ? adjx_call : name;
        if (adjx_call == NULL && starts_with(name, "adjx_"))
            adjx_call = name;
    }
    return NULL;
}

void adjx_mpi_call_begin_watch(void)
{
    watch.thread = pthread_self();
    watch.is_on = true;
    watch.sleeps = thread_sleeps();
    watch.stack = watch.computed = 0;
    watch.shortest_gap = SAMPLE_INTERVAL;
    watch.began = watch.last_poll = watch.last_sample = thread_time();
}

static bool is_watched(void)
{
    return watch.is_on && pthread_equal(watch.thread, pthread_self());
}

static bool has_computed(void)
{
    return watch.computed > (watch.last_poll - watch.began) / 4 + SAMPLE_INTERVAL / 2;
}

bool adjx_mpi_call_watch(void)
{
    if (!is_watched())
        return watch.is_on;
    const uint64_t now = thread_time();
    const uint64_t gap = now - watch.last_poll;
    watch.last_poll = now;
    watch.shortest_gap = adjx_min(watch.shortest_gap, gap);
    if (gap > 4 * watch.shortest_gap + POLL_JITTER)
        watch.computed += gap;
    if (watch.stack == 0 || now - watch.last_sample >= SAMPLE_INTERVAL) {
        const uint64_t stack = hash_stack();
        watch.is_on = (watch.stack == 0 || watch.stack == stack) && !has_computed();
        watch.stack = stack;
        watch.last_poll = watch.last_sample = thread_time();
    }
    return watch.is_on;
}

bool adjx_mpi_call_has_stayed(void)
{
    return is_watched() && watch.last_sample - watch.began >= 2 * SAMPLE_INTERVAL &&
           thread_sleeps() == watch.sleeps;
}
