/* A footprint says which bytes of a buffer a call touches on this rank, and as which elements. */
#pragma once

#include "core/comm/comm.h"
#include "core/fortran/array.h"
#include "core/types/layout.h"

typedef struct {
    ptrdiff_t begin;   /* in bytes from the buffer's address */
    ptrdiff_t end;     /* equal to `begin` if the call ignores the buffer */
    uint16_t elements; /* bit e is set if the call's type holds the adjx_element_t e */
    uint16_t leading;  /* the same, for those that the element at the buffer's address must match */
    bool is_input;     /* the call reads the buffer */
    bool is_output;    /* the call writes the buffer */
} adjx_footprint_t;

/* An argument of a call, as messages name it: for example "adjx_send", and "d" with "x". */
typedef struct {
    const char *call;
    const char *buffer;
    bool is_shadow;
} adjx_argument_t;

#define ADJX_ARGUMENT_FORMAT "%s%s"
#define ADJX_ARGUMENT_NAME(argument) (argument)->is_shadow ? "d" : "", (argument)->buffer

ADJX_INLINE bool adjx_footprint_is_empty(const adjx_footprint_t *footprint)
{
    return footprint->begin == footprint->end;
}

/* Whether it holds real or complex numbers, so that a shadow matters. */
bool adjx_footprint_can_be_active(const adjx_footprint_t *footprint);

/* Whether the array holds real or complex numbers, and the call moves them as ADJX_BYTE. */
bool adjx_footprint_hides_reals(const adjx_footprint_t *footprint,
                                const adjx_fortran_array_t *array);

/* The next two run under the lock. They leave a footprint empty where the call's arguments are
 * wrong, because the call itself reports those. */

/* For `count` items of a message, or of the origin of an access to a window. */
adjx_footprint_t adjx_footprint_of_items(adjx_type_t type, size_t count, bool is_output);

/* Sets the footprints of x and of y. An input that lies in y counts for y. */
void adjx_footprints_of_collective(const adjx_descriptor_t *descriptor,
                                   const adjx_comm_object_t *comm, const adjx_mode_object_t *mode,
                                   const adjx_buffers_t *buffers, adjx_footprint_t footprints[2]);

/* For the memory of a window, whose elements are those of the array that holds it. */
adjx_footprint_t adjx_footprint_of_window(const adjx_fortran_array_t *base, size_t bytes);

/* How many copies of the footprint the array has room for, which for a shadow is the number of
 * directions. 0 if the array is too small or of another kind, and UINT32_MAX if its size is
 * unknown. */
uint32_t adjx_footprint_room(const adjx_footprint_t *footprint, const adjx_fortran_array_t *array);

/* Describes why that room is less than `width`. */
adjx_status_t adjx_footprint_refuse(const adjx_footprint_t *footprint,
                                    const adjx_fortran_array_t *array, size_t width,
                                    const adjx_argument_t *argument) ADJX_COLD;
