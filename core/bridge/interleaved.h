/* Second order, from a tool that takes tangents of a gradient. It keeps a buffer's tangent, its
 * adjoint and that adjoint's tangent in three arrays, where adjx has one shadow of width 2. So each
 * buffer gets an interleaved copy as that shadow, and callbacks on the tape copy to and from it. */
#pragma once

#include "core/bridge/bridge.h"
#include "core/collective/side.h"

/* The same three for x, or for y. One that is passive is NULL. */
adjx_mpi_planes_t adjx_interleaved_planes(const adjx_mpi_call_t *call, bool is_y);

/* These come before the post, without the lock. They leave *shadow alone if there are no reals.
 * `handle` is NULL in a blocking call. */
adjx_status_t adjx_interleave_for_message(const adjx_mpi_call_t *call, adjx_type_t type,
                                          size_t count, adjx_mpi_planes_t planes, bool is_receive,
                                          adjx_mpi_handle_t *handle, void **shadow);
adjx_status_t adjx_interleave_for_collective(const adjx_mpi_call_t *call,
                                             const adjx_descriptor_t *descriptor,
                                             adjx_mpi_handle_t *handle, adjx_buffers_t *buffers);

/* The handle's request has completed in this call. */
void adjx_interleaved_complete(adjx_mpi_handle_t *handle);

/* After each call of second order. */
adjx_status_t adjx_interleaved_end_call(void);

adjx_status_t adjx_refuse_second_order(const char *what) ADJX_COLD;
