/* MPI's operators. One that adjx lacks stays with MPI, as long as no derivative is at stake. */
#pragma once

#include "core/bridge/bridge.h"

/* That includes the pair operators, which adjx applies as its own users'. */
bool adjx_bridge_is_users_op(MPI_Op op);

/* *op is ADJX_OP_NULL for a reduction that stays with MPI. All ranks choose alike. */
adjx_status_t adjx_bridge_choose_op(const adjx_mpi_call_t *call, adjx_op_t *op);
