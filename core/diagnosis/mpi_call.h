/* Watching an MPI call that the program has made itself, such as a plain MPI_Barrier. adjx sees
 * such a call only from Open MPI's polling loop, and is not told when it begins or ends. So it
 * infers that the thread has stayed in one call: its stack has not changed, and between polls
 * the thread has neither slept nor computed. */
#pragma once

#include "core/base/compiler.h"

/* All of these are for a thread in Open MPI's polling loop. */

/* The name of the call, or NULL if it can end without another rank's call, as MPI_Test can. */
const char *adjx_mpi_call_name(void);

void adjx_mpi_call_begin_watch(void);

/* Call it every few polls. Returns false once the thread is known to have left the call. */
bool adjx_mpi_call_watch(void);

/* Whether this is the watched thread, and it has stayed in its call since the watch began. */
bool adjx_mpi_call_has_stayed(void);
