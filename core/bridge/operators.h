/* Operators from MPI_Op_create. MPI applies them, except in a differentiated call. */
#pragma once

#include "core/bridge/bridge.h"

/* Fails unless the operator has been given a derivative. */
adjx_status_t adjx_bridge_find_operator(MPI_Op mpi, MPI_Datatype type, adjx_op_t *op);
