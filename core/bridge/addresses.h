/* A datatype's displacements hold for the shadow only if they lie within one object. A
 * differentiated MPI_Get_address tells where each object's shadow is, so it can check that, and
 * place MPI_BOTTOM's. */
#pragma once

#include "core/bridge/bridge.h"

adjx_status_t adjx_addresses_note(adjx_mpi_call_t *call);

/* Fails if the datatype, at `buffer`, spans objects whose shadows are not as far apart. */
adjx_status_t adjx_addresses_check(const adjx_mpi_call_t *call, MPI_Datatype mpi,
                                   const void *buffer, const void *shadow);

/* For a datatype of absolute addresses: the shadow of `buffer`, which is the lowest. */
adjx_status_t adjx_addresses_find_shadow(const adjx_mpi_call_t *call, MPI_Datatype mpi,
                                         const void *buffer, void **shadow);
