/* The small collectives with which adjx sets up its own objects. */
#pragma once

#include "core/comm/wait_reason.h"

/* Collective, under the lock. Sets each word to its maximum over the ranks, in a wait that
 * ADJX_TIMEOUT can end. */
adjx_status_t adjx_setup_maximum(MPI_Comm mpi, const adjx_wait_reason_t *reason, void *words,
                                 size_t count);

/* Collective, under the lock, before MPI calls that block. While watching, waits for all ranks. */
adjx_status_t adjx_setup_gather(adjx_comm_object_t *comm);

/* The start of a collective call that runs without the lock. */
adjx_status_t adjx_setup_begin(const char *call, adjx_comm_t handle, adjx_comm_object_t **comm);
