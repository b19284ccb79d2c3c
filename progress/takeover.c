/* The thread usually shares a core with its caller, so every wake-up is paid for by the
 * application, and an armed worker costs the next sender a system call. Hence four ways to sleep:
 *
 *   watch   callers keep leaving work behind and coming back: a timer that backs off to 4 ms
 *   armed   work is in flight and nobody else drives: the worker's descriptor
 *   poll    the same, but the worker cannot be armed: a timer that backs off while nothing moves
 *   idle    nothing is in flight: a timer that backs off far, for packets that nobody expects
 *
 * Its shortest sleep is its patience. That doubles whenever it wakes to find that the caller needed
 * no help. It halves if the caller is away from work in flight, and starts afresh if the caller has
 * been away for a whole sleep.
 */
#include "progress/takeover.h"

#include "core/base/pool.h"
#include "progress/driver.h"
#include "transports/ucx/worker.h"

#include <sched.h>

#define USEFUL_WORK (20 * ADJX_MICROSECOND)
#define LEAST_PATIENCE (40 * ADJX_MICROSECOND)
#define MOST_PATIENCE (4 * ADJX_MILLISECOND)

/* Of the worker's. Each brings at most a few dozen KiB. */
#define MOST_EVENTS_FOR_MPI 512

static struct {
    uint64_t departures;
    _Atomic uint64_t events_for_mpi; /* in the thread's polls, since it had a reason to go on */
    _Atomic uint64_t mpi_polls;
    _Atomic uint64_t patience;
    uint64_t watch_interval;
    uint64_t quiet_interval;
    bool is_confirming;
} seen;

/* Where ranks outnumber cores, every exchange waits for the scheduler and would look abandoned. */
static void set_patience(uint64_t wanted)
{
    const uint64_t least = adjx_driver.is_crowded ? MOST_PATIENCE : LEAST_PATIENCE;
    atomic_store_explicit(&seen.patience, adjx_max(adjx_min(wanted, MOST_PATIENCE), least),
                          memory_order_relaxed);
}

static void lose_patience(void)
{
    set_patience(0);
    seen.watch_interval = adjx_shortest_sleep();
}

void adjx_takeover_note_absence(uint64_t nanoseconds)
{
    if (nanoseconds > LEAST_PATIENCE)
        set_patience(0);
}

uint64_t adjx_shortest_sleep(void)
{
    return atomic_load_explicit(&seen.patience, memory_order_relaxed);
}

static uint64_t longest_watch(void)
{
    return adjx_driver.is_crowded ? 16 * ADJX_MILLISECOND
                                  : adjx_max(ADJX_MILLISECOND, adjx_shortest_sleep());
}

/* The daemon cannot see its callers leave, so it learns nothing. */
static void gain_patience(bool caller_is_active)
{
    if (!caller_is_active || adjx_driver.is_for_mpi)
        return;
    set_patience(2 * adjx_shortest_sleep());
    seen.watch_interval = adjx_max(seen.watch_interval, adjx_shortest_sleep());
}

/* A sweep alone counts only once one of its callbacks has lasted a whole sleep. */
static bool has_work_in_flight(void)
{
    return adjx_driver.expectations - adjx_driver.sweeps + adjx_wire_open_transfers() != 0;
}

void adjx_takeover_reset(void)
{
    seen.departures = atomic_load(&adjx_driver.departures);
    adjx_takeover_expect_more();
    lose_patience();
    seen.quiet_interval = longest_watch();
}

void adjx_takeover_forget_mpi(void)
{
    atomic_store_explicit(&seen.mpi_polls, adjx_worker_mpi_polls(), memory_order_relaxed);
}

static uint64_t back_off(uint64_t *interval, uint64_t longest)
{
    const uint64_t current = adjx_min(*interval, longest);
    *interval = 2 * current;
    return current;
}

static adjx_sleep_t watch(bool on_worker)
{
    seen.quiet_interval = seen.watch_interval;
    return (adjx_sleep_t){back_off(&seen.watch_interval, longest_watch()), on_worker, false};
}

static adjx_sleep_t park(uint64_t longest)
{
    seen.watch_interval = adjx_shortest_sleep();
    return (adjx_sleep_t){back_off(&seen.quiet_interval, longest), false, true};
}

/* Callers leave without a fence, and may leave another rank's packet in the inbox. The timer bounds
 * what either can cost. */
static adjx_sleep_t sleep_armed(void)
{
    seen.watch_interval = adjx_shortest_sleep();
    return (adjx_sleep_t){ADJX_LONGEST_SLEEP, true, true};
}

void adjx_takeover_expect_more(void)
{
    atomic_store_explicit(&seen.events_for_mpi, 0, memory_order_relaxed);
}

/* All that holds back a sender in pml/ucx is a receiver that does not poll. So the thread stops
 * once it seems only to be piling up messages that the program has not asked for. */
static bool is_hoarding(void)
{
    if (atomic_load_explicit(&seen.events_for_mpi, memory_order_relaxed) < MOST_EVENTS_FOR_MPI ||
        adjx_wire_has_long_transfers())
        return false;
    if (adjx_worker_has_unexpected_for_mpi())
        return true;
    adjx_takeover_expect_more();
    return false;
}

static unsigned step_and_count(void)
{
    const uint64_t before = adjx_worker.events;
    const unsigned step = adjx_driver_step();
    if (step != 0 && (adjx_driver.is_for_mpi || (step & ADJX_MOVED_OURS) == 0))
        atomic_fetch_add_explicit(&seen.events_for_mpi, adjx_worker.events - before,
                                  memory_order_relaxed);
    return step;
}

/* Works until nothing moves or a caller wants the lock. Returns ADJX_MOVED_ bits. */
static unsigned drive(bool *is_drained)
{
    const uint64_t start = adjx_now();
    unsigned moved = 0;
    *is_drained = false;
    while (!*is_drained && !adjx_lock_is_contended() && !is_hoarding() &&
           adjx_worker_try_enter_guard()) {
        const unsigned step = step_and_count();
        adjx_worker_leave_guard();
        moved |= step;
        *is_drained = step == 0;
    }
    /* Testing a nonblocking collective made Open MPI poll, in this thread. */
    if (adjx_driver.polled_expectations != 0)
        adjx_takeover_forget_mpi();
    if ((moved & ADJX_MOVED_OURS) != 0 && adjx_now() - start > USEFUL_WORK)
        lose_patience();
    return moved;
}

/* Open MPI may hold the worker's spinlock on this core. Touching the worker would then spin for a
 * whole time slice, and Open MPI is moving our messages anyway. */
static adjx_sleep_t stay_clear_of_mpi(bool is_mid_poll, bool caller_is_active)
{
    if (!caller_is_active && !adjx_driver_has_work() && !adjx_wire_has_news())
        return park(ADJX_LONGEST_SLEEP);
    /* It may have stopped long ago: look again soon, but not twice running. */
    seen.is_confirming = !is_mid_poll && !seen.is_confirming;
    return seen.is_confirming ? (adjx_sleep_t){adjx_shortest_sleep(), false, false} : watch(false);
}

static adjx_sleep_t look_as_driver(bool woken_by_worker, bool caller_is_active)
{
    const uint64_t polls = adjx_worker_mpi_polls();
    const bool is_mid_poll = polls % 2 != 0;
    const bool mpi_has_polled =
        atomic_exchange_explicit(&seen.mpi_polls, polls, memory_order_relaxed) != polls;
    if (caller_is_active && !has_work_in_flight()) {
        gain_patience(true);
        return watch(false);
    }
    if (mpi_has_polled || is_mid_poll)
        return stay_clear_of_mpi(is_mid_poll, caller_is_active);
    seen.is_confirming = false;
    if (has_work_in_flight() && !caller_is_active)
        lose_patience();
    else if (has_work_in_flight())
        set_patience(adjx_shortest_sleep() / 2);
    adjx_pool_age();

    bool is_drained = false;
    const unsigned moved = drive(&is_drained);
    if (adjx_driver.fault.status != ADJX_OK)
        return (adjx_sleep_t){0, false, false};
    if (!is_drained)
        return is_hoarding() ? park(ADJX_LONGEST_SLEEP) : watch(false);
    if (caller_is_active)
        return watch(!woken_by_worker && adjx_driver_has_work() && adjx_worker_arm());
    if (moved != 0 || woken_by_worker)
        seen.quiet_interval = adjx_shortest_sleep();
    /* A packet that nobody expected may well have successors. */
    if (!adjx_driver_has_work() && (moved & ADJX_MOVED_OURS) == 0)
        return park(ADJX_LONGEST_SLEEP);
    return adjx_driver.polled_expectations == 0 && adjx_worker_arm() ? sleep_armed()
                                                                     : park(longest_watch());
}

/* If the caller has been inside since the last look, it will kick on its way out. */
static adjx_sleep_t leave_it_to_the_caller(bool caller_is_active)
{
    gain_patience(caller_is_active);
    if (caller_is_active)
        return watch(false);
    seen.quiet_interval = ADJX_LONGEST_SLEEP;
    return park(ADJX_LONGEST_SLEEP);
}

/* Whether a caller has left work behind since the last look. */
static bool note_departures(void)
{
    const uint64_t departures = atomic_load(&adjx_driver.departures);
    if (departures == seen.departures)
        return false;
    seen.departures = departures;
    adjx_takeover_expect_more();
    return true;
}

adjx_sleep_t adjx_takeover_look(bool woken_by_worker)
{
    const bool caller_is_active = note_departures();
    if (adjx_lock_is_contended() || !adjx_lock_try())
        return leave_it_to_the_caller(caller_is_active);
    const adjx_sleep_t sleep = adjx_driver.callers_in_mpi != 0
                                   ? leave_it_to_the_caller(caller_is_active)
                                   : look_as_driver(woken_by_worker, caller_is_active);
    adjx_lock_release();
    return sleep;
}

void adjx_takeover_spin(void)
{
    bool is_drained = false;
    (void)note_departures();
    if (!adjx_lock_is_contended() && adjx_lock_try()) {
        (void)drive(&is_drained);
        adjx_lock_release();
    }
    /* It leaves a gap for callers, and gives way if the core is not spare after all. */
    (void)sched_yield();
}

bool adjx_takeover_missed_work(const adjx_sleep_t *sleep)
{
    return atomic_load(&adjx_driver.departures) != seen.departures ||
           (sleep->on_worker && adjx_wire_has_news());
}
