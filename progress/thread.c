#include "progress/thread.h"

#include "core/base/settings.h"
#include "progress/driver.h"
#include "progress/libev.h"
#include "progress/takeover.h"
#include "transports/mpi/bootstrap.h"
#include "transports/ucx/worker.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static struct {
    pthread_t id;
    pid_t process; /* 0 unless the thread runs; a forked child has no thread */
    struct ev_loop *loop;
    int timer_fd; /* libev's own timers wait at least 1 ms */
    ev_io timer;
    ev_io worker;
    int stop_fd; /* ev_async would abort if it got no descriptor */
    ev_io stop;
    atomic_bool spins;
    _Atomic uint64_t wakeups;
    _Atomic uint64_t kicks;
} thread;

static ADJX_THREAD_LOCAL bool is_progress_thread;

/* Setting the timer also clears its expiry, so it is never read. */
static void set_timer(uint64_t nanoseconds)
{
    const struct itimerspec once = {
        .it_value = {(time_t)(nanoseconds / ADJX_SECOND), (long)(nanoseconds % ADJX_SECOND)}};
    (void)timerfd_settime(thread.timer_fd, 0, &once, NULL);
}

void adjx_thread_kick(void)
{
    atomic_fetch_add_explicit(&thread.kicks, 1, memory_order_relaxed);
    adjx_takeover_forget_mpi();
    set_timer(adjx_shortest_sleep());
}

void adjx_thread_park(void)
{
    if (thread.process == 0 || atomic_load_explicit(&thread.spins, memory_order_relaxed))
        return;
    set_timer(ADJX_LONGEST_SLEEP);
    atomic_store(&adjx_driver.parked, true);
}

static void on_wake(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    atomic_fetch_add_explicit(&thread.wakeups, 1, memory_order_relaxed);
    const adjx_sleep_t sleep = adjx_takeover_look(watcher == &thread.worker);
    if (sleep.on_worker)
        adjx_libev.ev_io_start(loop, &thread.worker);
    else
        adjx_libev.ev_io_stop(loop, &thread.worker);

    /* In these orders, the thread is never unparked with a long timer, and a kick either comes
     * after the timer is set or is seen by the check. */
    if (sleep.parked) {
        set_timer(sleep.nanoseconds);
        atomic_store(&adjx_driver.parked, true);
        if (!adjx_takeover_missed_work(&sleep))
            return;
    }
    atomic_store(&adjx_driver.parked, false);
    set_timer(sleep.parked ? adjx_shortest_sleep() : sleep.nanoseconds);
}

static void on_stop(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)watcher, (void)events;
    adjx_libev.ev_break(loop, EVBREAK_ALL);
}

/* Since Linux 6.12, a thread with a short slice preempts a computing one when it wakes. Older
 * kernels favour sleepers anyway, and ignore the request. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = 500 * ADJX_MICROSECOND;
    (void)syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run(void *unused)
{
    (void)unused;
    is_progress_thread = true;
    adjx_current_call = "progress thread";
    (void)pthread_setname_np(pthread_self(), ADJX_THREAD_NAME);
    ask_for_short_slices();
    while (atomic_load_explicit(&thread.spins, memory_order_relaxed))
        adjx_takeover_spin();
    (void)adjx_libev.ev_run(thread.loop, 0);
    return NULL;
}

static int create_loop(void)
{
    thread.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    thread.stop_fd = thread.timer_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    if (thread.stop_fd < 0)
        return errno;
    /* The default loop would take SIGCHLD from the application. */
    thread.loop = adjx_libev.ev_loop_new(EVBACKEND_POLL | EVFLAG_NOENV | EVFLAG_NOSIGMASK);
    if (thread.loop == NULL)
        return ENOMEM;
    ev_io_init(&thread.timer, on_wake, thread.timer_fd, EV_READ);
    ev_io_init(&thread.worker, on_wake, adjx_worker.wakeup_fd, EV_READ);
    ev_io_init(&thread.stop, on_stop, thread.stop_fd, EV_READ);
    adjx_libev.ev_io_start(thread.loop, &thread.timer);
    adjx_libev.ev_io_start(thread.loop, &thread.stop);
    return 0;
}

static int create_thread(void)
{
    /* A fault whose signal is blocked kills the process without running a handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked;
    sigset_t previous;
    (void)sigfillset(&blocked);
    for (size_t i = 0; i < ADJX_COUNT_OF(faults); i++)
        (void)sigdelset(&blocked, faults[i]);
    (void)pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int error = pthread_create(&thread.id, NULL, run, NULL);
    (void)pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

static void release_resources(void)
{
    atomic_store(&adjx_driver.parked, false);
    if (thread.loop != NULL)
        adjx_libev.ev_loop_destroy(thread.loop);
    if (thread.timer_fd >= 0)
        (void)close(thread.timer_fd);
    if (thread.stop_fd >= 0)
        (void)close(thread.stop_fd);
    thread.loop = NULL;
    thread.timer_fd = thread.stop_fd = -1;
    thread.process = 0;
}

/* A list shorter than the node's ranks repeats. */
static adjx_status_t pin(const char *list)
{
    size_t cpus[CPU_SETSIZE];
    size_t count = 0;
    char *end = NULL;
    for (const char *at = list; end == NULL || *end != '\0'; at = end + 1) {
        cpus[count] = strtoul(at, &end, 10);
        if (end == at || (*end != ',' && *end != '\0') || cpus[count] >= CPU_SETSIZE ||
            ++count == CPU_SETSIZE)
            return ADJX_FAIL(
                ADJX_ERR_SETTING,
                "ADJX_PROGRESS_CPUS is \"%.64s\"; give CPU numbers with commas between them", list);
    }
    const size_t cpu = cpus[adjx_bootstrap_place_on_node() % count];
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (pthread_setaffinity_np(thread.id, sizeof set, &set) != 0)
        return ADJX_FAIL(
            ADJX_ERR_SETTING,
            "ADJX_PROGRESS_CPUS names CPU %zu, which this process cannot use; choose another", cpu);
    return ADJX_OK;
}

adjx_status_t adjx_thread_start(void)
{
    ADJX_TRY(adjx_libev_load());
    adjx_takeover_reset();
    atomic_store(&thread.wakeups, 0);
    atomic_store(&thread.kicks, 0);
    atomic_store(&thread.spins, adjx_settings.progress == ADJX_PROGRESS_SPIN);
    int error = create_loop();
    if (error == 0) {
        set_timer(ADJX_MILLISECOND);
        atomic_store(&adjx_driver.parked, !atomic_load(&thread.spins));
        error = create_thread();
    }
    if (error != 0) {
        release_resources();
        return ADJX_FAIL(
            ADJX_ERR_LIMIT,
            "cannot start the progress thread: %s; raise the limit, or set ADJX_PROGRESS=inline",
            strerror(error));
    }
    thread.process = getpid();
    const adjx_status_t status =
        adjx_settings.progress_cpus != NULL ? pin(adjx_settings.progress_cpus) : ADJX_OK;
    if (status != ADJX_OK)
        adjx_thread_stop();
    return status;
}

/* Also a destructor: a program may exit without MPI_Finalize, and UCX's destructors come next. */
__attribute__((destructor)) void adjx_thread_stop(void)
{
    if (thread.process != getpid())
        return;
    (void)eventfd_write(thread.stop_fd, 1);
    atomic_store(&thread.spins, false);
    /* Counts as a caller that wants the lock, which ends a long drive. */
    atomic_fetch_add(&adjx_lock.contenders, 1);
    (void)pthread_join(thread.id, NULL);
    atomic_fetch_sub(&adjx_lock.contenders, 1);
    release_resources();
}

bool adjx_thread_is_current(void)
{
    return is_progress_thread;
}

uint64_t adjx_thread_wakeups(void)
{
    return atomic_load_explicit(&thread.wakeups, memory_order_relaxed);
}

uint64_t adjx_thread_kicks(void)
{
    return atomic_load_explicit(&thread.kicks, memory_order_relaxed);
}
