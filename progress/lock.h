/* The driver's lock. An atomic exchange costs a twentieth of a message's latency, and most programs
 * call adjx from one thread. So the thread that called adjx_init enters with plain stores, and
 * anyone else pays for a membarrier. A second application thread ends that favour for good. */
#pragma once

#include "transports/ucx/wire.h"

#include <stdatomic.h>

typedef struct {
    atomic_bool favourite_is_inside;
    atomic_bool other_is_inside;
    atomic_bool is_impartial;
    atomic_uint contenders;
} adjx_lock_t;

extern adjx_lock_t adjx_lock;
extern ADJX_THREAD_LOCAL bool adjx_lock_favours_me;

/* Only the first call in a process can favour its thread. */
void adjx_lock_favour_this_thread(void);

/* While nobody holds the lock. */
void adjx_lock_stop_favouring(void);

bool adjx_lock_try_as_other(void);
void adjx_lock_contend(void) ADJX_COLD;

ADJX_INLINE bool adjx_lock_try(void)
{
    if (ADJX_UNLIKELY(!adjx_lock_favours_me))
        return adjx_lock_try_as_other();
    atomic_store_explicit(&adjx_lock.favourite_is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* the other side's membarrier makes it a full one */
    if (ADJX_LIKELY(!atomic_load_explicit(&adjx_lock.other_is_inside, memory_order_acquire) &&
                    !atomic_load_explicit(&adjx_lock.is_impartial, memory_order_relaxed))) {
        adjx_wire_is_driver = true;
        return true;
    }
    atomic_store_explicit(&adjx_lock.favourite_is_inside, false, memory_order_release);
    return adjx_lock_try_as_other();
}

ADJX_INLINE void adjx_lock_release(void)
{
    adjx_wire_is_driver = false;
    if (ADJX_LIKELY(adjx_lock_favours_me))
        atomic_store_explicit(&adjx_lock.favourite_is_inside, false, memory_order_release);
    else
        atomic_store_explicit(&adjx_lock.other_is_inside, false, memory_order_release);
}

ADJX_INLINE bool adjx_lock_is_contended(void)
{
    return atomic_load_explicit(&adjx_lock.contenders, memory_order_relaxed) != 0;
}
