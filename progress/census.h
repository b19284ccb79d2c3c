/* What the application's other threads are doing. Two questions depend on it: whether this thread
 * may poll MPI below MPI_THREAD_MULTIPLE, and whether another could still end a wait. */
#pragma once

#include "core/base/compiler.h"

extern ADJX_THREAD_LOCAL bool adjx_census_knows_my_calls;
extern ADJX_THREAD_LOCAL bool adjx_census_knows_my_mpi;

/* A thread reports its first call of adjx, and its first use of MPI. Neither needs the lock. */
void adjx_census_note_caller(void) ADJX_COLD;
void adjx_census_note_mpi_user(void) ADJX_COLD;

bool adjx_census_has_several_callers(void);

/* The other threads that run, or will wake by themselves. One that waits for a lock, a condition or
 * a join, as idle OpenMP threads do, or for a descriptor, as the libraries' helpers do, is asleep.
 */
typedef struct {
    bool has_mpi_user;
    bool has_stranger; /* one that has not been seen in MPI */
} adjx_awake_t;

/* Reads /proc, which takes some tens of microseconds. What it cannot read counts as a stranger. */
adjx_awake_t adjx_census_find_awake(void);
