/* gfortran's array descriptor, which the Fortran module receives for every buffer and shadow. */
#pragma once

#include "core/base/compiler.h"

typedef enum {
    ADJX_FORTRAN_INTEGER = 1,
    ADJX_FORTRAN_LOGICAL = 2,
    ADJX_FORTRAN_REAL = 3,
    ADJX_FORTRAN_COMPLEX = 4 /* characters, derived types and the rest have higher numbers */
} adjx_fortran_type_t;

/* The layout has been the same since GCC 8. */
typedef struct {
    char *base;
    size_t offset;
    size_t element_bytes;
    int version;
    uint8_t rank; /* 0 for a scalar */
    uint8_t type; /* an adjx_fortran_type_t */
    int16_t attribute;
    ptrdiff_t span; /* the bytes that a stride of 1 moves */
    struct {
        ptrdiff_t stride;
        ptrdiff_t lower_bound;
        ptrdiff_t upper_bound;
    } axes[];
} adjx_fortran_array_t;

/* The bytes of the array's elements. SIZE_MAX where the descriptor does not know: for an array of
 * assumed size, and for a scalar, which may be the first element of a longer variable. */
size_t adjx_fortran_array_bytes(const adjx_fortran_array_t *array);

bool adjx_fortran_array_has_gaps(const adjx_fortran_array_t *array);

/* Whether the compiler made the array for this very call, as it does for an expression. */
bool adjx_fortran_array_is_temporary(const adjx_fortran_array_t *array);

/* Either may be NULL. */
bool adjx_fortran_arrays_are_same(const adjx_fortran_array_t *a, const adjx_fortran_array_t *b);

/* Copies the array's elements to `packed`, or from there if `packs` is false. */
void adjx_fortran_array_copy(const adjx_fortran_array_t *array, char *packed, bool packs);
