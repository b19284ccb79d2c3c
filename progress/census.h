/* What the application's other threads are doing. Two questions depend on that: whether this thread
 * may poll MPI below MPI_THREAD_MULTIPLE, and whether another thread could still end a wait. */
#pragma once

#include "core/base/compiler.h"

extern ADJX_THREAD_LOCAL bool adjx_census_knows_my_calls;
extern ADJX_THREAD_LOCAL bool adjx_census_knows_my_mpi;

/* Notes which threads exist now. The helper threads of MPI, PMIx and UCX are among them. */
void adjx_census_open(void);

/* A thread reports its first call of adjx, and its first use of MPI. Neither needs the lock. */
void adjx_census_note_caller(void) ADJX_COLD;
void adjx_census_note_mpi_user(void) ADJX_COLD;

/* The process's threads, other than the calling one and the progress thread. */
typedef struct {
    /* One of them runs, or will wake by itself. A thread that waits for a lock, a condition or a
     * join, as idle OpenMP threads do, is not awake. Nor is one that waits for a descriptor. */
    bool is_any_awake;
    /* One of them might still call adjx, even if the calling thread never returns. */
    bool may_any_call;
    /* One that has used adjx or MPI is running at this moment. */
    bool is_any_caller_running;
} adjx_census_t;

/* Reads /proc, which takes some tens of microseconds. A thread that cannot be read is running. */
adjx_census_t adjx_census_take(void);
