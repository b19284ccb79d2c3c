/* Failures, in MPI's words and classes. */
#pragma once

#include "core/bridge/bridge.h"

/* By kind and form. */
extern const char *const adjx_bridge_names[ADJX_MPI_KINDS_END][3];

/* The same for a collective that MPI runs, as the report of a deadlock names it. */
extern const char *const adjx_bridge_plain_names[ADJX_MPI_NEIGHBOR_ALLTOALLW + 1][3];

int adjx_bridge_error_code(adjx_status_t status);

/* Calls the error handler, and returns the code. Before a fatal one, it prints the message. */
int adjx_bridge_raise(MPI_Comm comm, int code);

/* Returns the code of a call that has failed. In a differentiated call it ends the job instead:
 * few programs look at a code, and the derivative would be wrong. */
int adjx_bridge_fail(const adjx_mpi_call_t *call, adjx_status_t status) ADJX_COLD;

/* Prints this thread's message after `preface`. */
void adjx_bridge_end_job(const char *preface) ADJX_COLD;

ADJX_INLINE void adjx_bridge_end_job_on(adjx_status_t status)
{
    if (ADJX_UNLIKELY(status != ADJX_OK))
        adjx_bridge_end_job("");
}
