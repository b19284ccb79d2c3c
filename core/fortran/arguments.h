/* Buffers as gfortran passes them to the Fortran module: as descriptors, which show a section with
 * gaps, and a temporary that the compiler has made. Neither has an address that adjx could keep.
 * Inputs are copied instead, and anything else that would be kept is refused.
 *
 * These serve the module of the same release alone. Their names end as gfortran's externals do. */
#pragma once

#include "adjx.h"

typedef struct adjx_fortran_array adjx_fortran_array_t;

/* The numbers are also in tools/cmake/fortran_interfaces.py. */
typedef enum {
    ADJX_FORM_BLOCKING = 0,    /* keeps its shadows while recording */
    ADJX_FORM_NONBLOCKING = 1, /* also keeps what it writes */
    ADJX_FORM_PERSISTENT = 2   /* keeps everything */
} adjx_fortran_form_t;

enum {
    ADJX_FORTRAN_ARRAYS = 4 /* x, dx, y and dy */
};

/* One call. The module fills in the first part, and passes `addresses` on. */
typedef struct {
    int form;
    const void *owner;       /* the handle whose mode the call follows, or NULL */
    const adjx_mode_t *mode; /* the call's own, or NULL */
    adjx_type_t types[2];    /* of x and of y; null if not known */
    size_t counts[2];        /* the least that the call may touch of each */
    void *addresses[ADJX_FORTRAN_ARRAYS];
    void *copies[ADJX_FORTRAN_ARRAYS];
} adjx_fortran_call_t;

#pragma GCC visibility push(default)

/* `names` holds the call's name and then those of x and y, each ended by a null character. An
 * absent array is NULL. */
adjx_status_t adjx_fortran_enter_(adjx_fortran_call_t *call, const char *names,
                                  const adjx_fortran_array_t *x, const adjx_fortran_array_t *dx,
                                  const adjx_fortran_array_t *y, const adjx_fortran_array_t *dy);

/* After every enter. Copies the results back into sections with gaps. */
void adjx_fortran_leave_(adjx_fortran_call_t *call, const adjx_fortran_array_t *dx,
                         const adjx_fortran_array_t *y, const adjx_fortran_array_t *dy);

#pragma GCC visibility pop
