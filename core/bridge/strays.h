/* A process is half bridged if some of its files have adjx/mpi.h, others do not, and libadjx_mpi is
 * missing. Then a message that adjx carries never meets MPI's own receive, nor the reverse. */
#pragma once

#include "core/base/compiler.h"

/* From now on, a wait for such a message ends the job. */
void adjx_strays_watch(void);

/* Says what was found, and how to bridge the whole process. */
void adjx_strays_end_job(const char *finding) ADJX_COLD;
