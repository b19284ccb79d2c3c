/* The blocking sum allreduce of real numbers, which solvers call in every iteration. It makes the
 * same MPI calls as the general path, so ranks may differ in which they take. */
#pragma once

#include "core/tape/mode.h"

/* Called with the driver's lock, which it releases if it returns true. Otherwise it has changed
 * nothing: anything unusual, and every bad argument, is left to the general path. `mode` is NULL
 * for the communicator's. */
bool adjx_sum_shortcut(const adjx_buffers_t *buffers, size_t count, adjx_type_t type,
                       adjx_comm_t handle, const adjx_mode_object_t *mode, adjx_status_t *status);
