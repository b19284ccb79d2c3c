/* A signal would miss the threads that block it, and cut short the sleep of others. ptrace does
 * neither. Only another process may use it, so a short-lived one, the tracer, shares our memory.
 * The paused threads may hold any lock, so the tracer makes nothing but system calls. */
#include "transports/shim/pause.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    GONE, /* the kernel stores this when the tracer ends */
    PAUSING,
    WORKING,
    FORKING,
    RESUMING
};

static struct {
    _Atomic int phase;
    pid_t id;
    pid_t caller;
    char threads_folder[32];
    bool has_paused_any;
    bool was_refused;
    _Alignas(16) char stack[1 << 15];
} tracer;

static void advance(int from, int to)
{
    if (atomic_compare_exchange_strong(&tracer.phase, &from, to))
        (void)syscall(SYS_futex, &tracer.phase, FUTEX_WAKE, 1);
}

static void wait_in(int phase, const struct timespec *patience)
{
    while (
        tracer.phase == phase &&
        (syscall(SYS_futex, &tracer.phase, FUTEX_WAIT, phase, patience) == 0 || patience == NULL))
        continue;
}

/* False if the thread is paused already, or cannot be. */
static bool pause_thread(long thread)
{
    if (syscall(SYS_ptrace, PTRACE_SEIZE, thread, 0L, (long)PTRACE_O_TRACEEXIT) != 0)
        return false;
    (void)syscall(SYS_ptrace, PTRACE_INTERRUPT, thread, 0L, 0L);
    /* A signal that the thread was about to take stops it first, and must be handed back. */
    int status = 0;
    while (syscall(SYS_wait4, thread, &status, __WALL, NULL) == thread && WIFSTOPPED(status) &&
           status >> 16 == 0) {
        (void)syscall(SYS_ptrace, PTRACE_INTERRUPT, thread, 0L, 0L);
        (void)syscall(SYS_ptrace, PTRACE_CONT, thread, 0L, (long)WSTOPSIG(status));
    }
    return true;
}

/* Returns whether it paused any, which may have started more threads meanwhile. */
static bool pause_listed_threads(void)
{
    _Alignas(struct dirent64) char entries[4096];
    bool has_paused = false;
    const long folder = syscall(SYS_openat, AT_FDCWD, tracer.threads_folder, O_RDONLY | O_CLOEXEC);
    for (long bytes = 0; (bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < bytes;) {
            const struct dirent64 *const entry = (const void *)(entries + at);
            const long thread = strtol(entry->d_name, NULL, 10);
            at += entry->d_reclen;
            if (thread == 0 || thread == tracer.caller)
                continue;
            const bool is_paused = pause_thread(thread);
            has_paused |= is_paused;
            tracer.was_refused |= !is_paused;
        }
    }
    (void)syscall(SYS_close, folder);
    return has_paused;
}

/* The threads go on when the tracer ends. */
static int trace(void *unused)
{
    (void)unused;
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (pause_listed_threads())
        tracer.has_paused_any = true;
    advance(PAUSING, WORKING);
    wait_in(WORKING, NULL);
    wait_in(FORKING, &(struct timespec){.tv_sec = 5});
    return 0;
}

bool adjx_pause_threads(void (*work)(void))
{
    (void)snprintf(tracer.threads_folder, sizeof tracer.threads_folder, "/proc/%d/task", getpid());
    tracer.caller = gettid();
    tracer.has_paused_any = tracer.was_refused = false;
    tracer.phase = PAUSING;
    /* It sends no SIGCHLD, so the program's own calls to wait never see it. */
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID;
    tracer.id =
        clone(trace, tracer.stack + sizeof tracer.stack, flags, NULL, NULL, NULL, &tracer.phase);
    if (tracer.id > 0)
        wait_in(PAUSING, NULL);
    const bool is_alone = tracer.phase == WORKING && (tracer.has_paused_any || !tracer.was_refused);
    work();
    advance(WORKING, FORKING);
    return is_alone;
}

void adjx_resume_threads(void)
{
    advance(FORKING, RESUMING);
    if (tracer.id > 0)
        (void)syscall(SYS_wait4, tracer.id, NULL, __WALL, NULL);
}
