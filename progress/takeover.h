/* What the progress thread does when it wakes, and how it then sleeps. */
#pragma once

#include "core/base/clock.h"

#define ADJX_LONGEST_SLEEP (64 * ADJX_MILLISECOND)

typedef struct {
    uint64_t nanoseconds; /* 0 for no timer */
    bool on_worker;       /* the worker is armed: wake on its descriptor too */
    bool parked;          /* callers must kick the thread when they leave work behind */
} adjx_sleep_t;

void adjx_takeover_reset(void);

/* A kick sets the timer to this and wakes nobody, so a shorter exchange is never disturbed. */
uint64_t adjx_shortest_sleep(void);

/* Drives the worker if nobody else does. */
adjx_sleep_t adjx_takeover_look(bool woken_by_worker);

/* One turn of a thread that never sleeps. It has its own core, so it need not keep clear of MPI. */
void adjx_takeover_spin(void);

/* Whether something came up since the look began that a parked thread would miss. */
bool adjx_takeover_missed_work(const adjx_sleep_t *sleep);

/* Called by a kick: Open MPI's polls so far are no sign that it still polls. */
void adjx_takeover_forget_mpi(void);

/* In any thread: the program has posted something that needs the worker polled. */
void adjx_takeover_expect_more(void);

/* A caller has stayed away from work in flight for so long. If the thread could have taken over in
 * that time, it will come as soon as it can next time. */
void adjx_takeover_note_absence(uint64_t nanoseconds);
