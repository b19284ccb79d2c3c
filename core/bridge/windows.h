/* MPI's windows stay MPI's, and have a twin on the same memory for the calls with derivatives. */
#pragma once

#include "core/bridge/bridge.h"
#include "core/window/window.h"

typedef struct {
    adjx_win_t win;
    bool is_allocated;  /* by MPI_Win_allocate, whatever MPI itself was asked for */
    bool is_mpi_shared; /* MPI has mapped every part */
    bool knows_shadow;
    bool has_no_locks; /* the hint, which MPI forgets for a shared window */
} adjx_mpi_window_t;

/* Set while adjx makes a window's call of MPI itself, so that libadjx_mpi lets it through. */
extern ADJX_THREAD_LOCAL bool adjx_bridge_is_in_window_call;

#define ADJX_IN_WINDOW_CALL(code, expression)                     \
    (adjx_bridge_is_in_window_call = true, (code) = (expression), \
     adjx_bridge_is_in_window_call = false, (code))

/* NULL if it has none, and for anything that is no window. */
adjx_mpi_window_t *adjx_bridge_window(const void *win);

/* Takes the driver's lock. */
adjx_window_object_t *adjx_bridge_enter_window(const adjx_mpi_window_t *twin);

/* Runs a descriptor in the call's mode. */
adjx_status_t adjx_bridge_submit(const adjx_mpi_call_t *call, adjx_descriptor_t descriptor,
                                 const adjx_buffers_t *buffers);
