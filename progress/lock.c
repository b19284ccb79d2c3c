#include "progress/lock.h"

#include "progress/thread.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS_BEFORE_YIELDING = 64
};

adjx_lock_t adjx_lock;
ADJX_THREAD_LOCAL bool adjx_lock_favours_me;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void adjx_lock_favour_this_thread(void)
{
    static bool is_decided;
    if (is_decided || atomic_load(&adjx_lock.is_impartial))
        return;
    is_decided = true;
    adjx_lock_favours_me = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    atomic_store(&adjx_lock.is_impartial, !adjx_lock_favours_me);
}

void adjx_lock_stop_favouring(void)
{
    atomic_store(&adjx_lock.is_impartial, true);
}

ADJX_NOINLINE bool adjx_lock_try_as_other(void)
{
    const bool is_impartial = atomic_load_explicit(&adjx_lock.is_impartial, memory_order_acquire);
    if (!is_impartial &&
        (adjx_lock_favours_me ||
         atomic_load_explicit(&adjx_lock.favourite_is_inside, memory_order_relaxed)))
        return false;
    adjx_lock_favours_me = false;
    if (atomic_load_explicit(&adjx_lock.other_is_inside, memory_order_relaxed) ||
        atomic_exchange_explicit(&adjx_lock.other_is_inside, true, memory_order_acquire))
        return false;
    if (!is_impartial &&
        (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
         atomic_load_explicit(&adjx_lock.favourite_is_inside, memory_order_acquire))) {
        atomic_store_explicit(&adjx_lock.other_is_inside, false, memory_order_release);
        return false;
    }
    if (!is_impartial && !adjx_thread_is_current())
        atomic_store_explicit(&adjx_lock.is_impartial, true, memory_order_release);
    adjx_wire_is_driver = true;
    return true;
}

void adjx_lock_contend(void)
{
    atomic_fetch_add_explicit(&adjx_lock.contenders, 1, memory_order_relaxed);
    for (unsigned spins = 0; !adjx_lock_try(); spins++) {
        /* The holder is often waiting for this very core. */
        if (spins < SPINS_BEFORE_YIELDING)
            adjx_cpu_relax();
        else
            (void)sched_yield();
    }
    atomic_fetch_sub_explicit(&adjx_lock.contenders, 1, memory_order_relaxed);
}
