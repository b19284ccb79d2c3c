/* The MPI job that adjx runs inside. */
#pragma once

#include "core/base/clock.h"
#include "core/base/error.h"

typedef struct {
    MPI_Comm world; /* a private duplicate, which returns errors */
    int rank;
    int size;
    int thread_level; /* at which MPI runs; under adjx_run the program may be told a lower one */
    bool is_open;
    bool is_interposed;      /* by libadjx_mpi, for this copy of adjx */
    bool has_bridge_library; /* libadjx_mpi uses this copy of adjx, even if it came too late to
                                interpose */
} adjx_host_t;

extern adjx_host_t adjx_host;

/* While adjx itself calls MPI on one of the program's communicators: that one. libadjx_mpi must
 * leave such calls to MPI. */
extern ADJX_THREAD_LOCAL MPI_Comm adjx_host_borrowed_comm;

/* Fills in all but `world`, without communicating. */
void adjx_host_inspect(void);

adjx_status_t adjx_host_open(void);
/* Collective: makes adjx_host.world, once every rank has come in time. */
adjx_status_t adjx_host_join(void);
void adjx_host_close(void);

adjx_status_t adjx_mpi_failure(int result, const char *call) ADJX_COLD;

ADJX_INLINE adjx_status_t adjx_mpi_status(int result, const char *call)
{
    return ADJX_LIKELY(result == MPI_SUCCESS) ? ADJX_OK : adjx_mpi_failure(result, call);
}

#define ADJX_MPI(function, ...) adjx_mpi_status(function(__VA_ARGS__), #function)

/* Collective. Returns `local` if that failed, and ADJX_ERR_PEER if another rank's did. */
adjx_status_t adjx_host_agree(MPI_Comm comm, adjx_status_t local);

/* Collective. Every rank gets the status and the message of the lowest rank that failed. */
adjx_status_t adjx_host_share_failure(MPI_Comm comm, adjx_status_t local);

/* Fails once a step of the shutdown has outlasted ADJX_TIMEOUT. */
adjx_status_t adjx_host_check_ending(adjx_stopwatch_t *stopwatch);

/* A barrier over the whole job that calls `step` until it ends, or until that fails. */
adjx_status_t adjx_host_barrier(adjx_status_t (*step)(void));

/* Has Open MPI call `hook` whenever it polls. NULL removes the hook. */
void adjx_host_set_hook(int (*hook)(void));

/* Moves the application's own MPI operations. A peer may need one of them to finish before it sends
 * what we wait for. */
void adjx_host_progress(void);

/* Whether the thread level lets this thread do that, whatever the others are doing. */
bool adjx_host_caller_may_poll(void);

/* Whether this thread of the application may complete the nonblocking collectives it started. */
bool adjx_host_caller_may_test(void);

/* Has MPI_Finalize call `callback` first, while MPI still works. */
adjx_status_t adjx_host_at_finalize(void (*callback)(void));
