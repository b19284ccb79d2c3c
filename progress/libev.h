/* libev, opened privately at run time. Linking it would crash MPI_Init: libev.so exports libevent's
 * event_* names, which Open MPI and PMIx import. */
#pragma once

#include "core/base/error.h"

#include <ev.h>

#define ADJX_LIBEV_FUNCTIONS(X) \
    X(ev_loop_new)              \
    X(ev_loop_destroy)          \
    X(ev_run)                   \
    X(ev_break)                 \
    X(ev_io_start)              \
    X(ev_io_stop)

typedef struct {
#define ADJX_DECLARE(name) __typeof__(name) *(name);
    ADJX_LIBEV_FUNCTIONS(ADJX_DECLARE)
#undef ADJX_DECLARE
} adjx_libev_t;

extern adjx_libev_t adjx_libev;

adjx_status_t adjx_libev_load(void);
