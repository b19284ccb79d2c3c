/* A process is half bridged if some of its files have adjx/mpi.h, others do not, and libadjx_mpi is
 * missing. Then a message that adjx carries never meets MPI's own receive, nor the reverse. */
#pragma once

#include "core/bridge/call.h"

/* From now on, a wait for such a message ends the job. */
void adjx_half_bridged_watch(void);

/* For a call that a fault has ended. What looks like a deadlock may be a wait for a message that
 * MPI holds, and then this ends the job with that explanation. */
void adjx_half_bridged_explain_fault(const adjx_mpi_call_t *call);

/* While MPI_Init starts adjx, a long wait for the other ranks is reported once: they may run a
 * program without the bridge. */
void adjx_half_bridged_watch_start(bool is_starting);

/* Says what was found, and how to bridge the whole process. */
void adjx_half_bridged_end_job(const char *finding) ADJX_COLD;
