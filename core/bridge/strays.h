/* A process is half bridged if some of its files have adjx/mpi.h, others do not, and libadjx_mpi is
 * missing. Then a message that adjx carries never meets MPI's own receive, nor the reverse. */
#pragma once

#include "core/base/compiler.h"

/* From now on, a wait for such a message ends the job. */
void adjx_strays_watch(void);

/* While MPI_Init starts adjx, a long wait for the other ranks is reported once: they may run a
 * program without the bridge. */
void adjx_strays_watch_start(bool is_starting);

/* Says what was found, and how to bridge the whole process. */
void adjx_strays_end_job(const char *finding) ADJX_COLD;
