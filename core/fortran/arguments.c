#include "core/fortran/arguments.h"

#include "core/message/message.h"
#include "core/window/window.h"
#include "progress/call.h"

#include <stdlib.h>
#include <string.h>

enum {
    X,
    DX,
    Y,
    DY
};

enum {
    MOST_RANK = 15,
    LAST_NUMERIC_TYPE = 4 /* integer, logical, real and complex come first */
};

/* gfortran's descriptor, as it has been since GCC 8. Strides count spans. */
struct adjx_fortran_array {
    char *base;
    size_t offset;
    size_t element_bytes;
    int version;
    uint8_t rank;
    uint8_t type;
    int16_t attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride;
        ptrdiff_t lower_bound;
        ptrdiff_t upper_bound;
    } axes[];
};

/* ---- Descriptors ---- */

static ptrdiff_t extent_of(const adjx_fortran_array_t *array, size_t axis)
{
    return array->axes[axis].upper_bound - array->axes[axis].lower_bound + 1;
}

/* 0 for a scalar, and for an array that is absent, empty or of assumed size. */
static size_t element_count(const adjx_fortran_array_t *array)
{
    size_t count = array != NULL && array->base != NULL && array->rank != 0;
    for (size_t axis = 0; count != 0 && axis < array->rank; axis++)
        count *= extent_of(array, axis) > 0 ? (size_t)extent_of(array, axis) : 0;
    return count;
}

static bool has_gaps(const adjx_fortran_array_t *array)
{
    if (element_count(array) == 0)
        return false;
    ptrdiff_t dense = (ptrdiff_t)array->element_bytes;
    for (size_t axis = 0; axis < array->rank; dense *= extent_of(array, axis++))
        if (extent_of(array, axis) != 1 && array->axes[axis].stride * array->span != dense)
            return true;
    return false;
}

/* gfortran passes a variable with lower bounds of 1, whatever its own, and a temporary with 0. */
static bool is_temporary(const adjx_fortran_array_t *array)
{
    return element_count(array) != 0 && array->axes[0].lower_bound == 0 && array->offset == 0;
}

static bool is_same_section(const adjx_fortran_array_t *a, const adjx_fortran_array_t *b)
{
    return a != NULL && b != NULL && a->base == b->base && a->rank == b->rank &&
           memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

static void move_section(const adjx_fortran_array_t *array, char *copy, bool packs)
{
    ptrdiff_t index[MOST_RANK] = {0};
    char *element = array->base;
    for (size_t left = element_count(array); left > 0; left--, copy += array->element_bytes) {
        memcpy(packs ? copy : element, packs ? element : copy, array->element_bytes);
        for (size_t axis = 0; axis < array->rank; axis++) {
            const ptrdiff_t step = array->axes[axis].stride * array->span;
            if (++index[axis] < extent_of(array, axis)) {
                element += step;
                break;
            }
            element -= (index[axis] - 1) * step;
            index[axis] = 0;
        }
    }
}

/* ---- What a call keeps ---- */

static const adjx_comm_object_t *comm_of(const void *owner)
{
    const adjx_window_object_t *const window = adjx_handle_find(&adjx_windows, owner);
    const adjx_unexpected_t *const message = adjx_handle_find(&adjx_probed_messages, owner);
    if (window != NULL)
        return window->comm;
    return message != NULL ? message->comm : adjx_handle_find(&adjx_comms, owner);
}

/* Under the lock. A replay has no communicator, and may carry tangents. */
static bool keeps_shadow(const adjx_fortran_call_t *call, size_t index)
{
    const adjx_comm_object_t *const comm = comm_of(call->owner);
    const adjx_layout_t *const layout = adjx_handle_find(&adjx_layouts, call->types[index / 2]);
    if (layout != NULL && layout->active_bytes == 0)
        return false;
    adjx_mode_object_t own = {0};
    /* The call itself reports a bad mode. */
    if (call->mode != NULL && adjx_mode_read(call->mode, &own) != ADJX_OK)
        return false;
    const adjx_mode_object_t *const mode = call->mode != NULL || comm == NULL ? &own : &comm->mode;
    return call->form == ADJX_FORM_PERSISTENT || adjx_mode_tape(mode) != NULL ||
           (call->form == ADJX_FORM_NONBLOCKING && index == DY &&
            (comm == NULL || mode->width != 0));
}

/* Without the "d" of a shadow. */
static const char *name_of(const char *names, size_t index)
{
    for (size_t skipped = 0; skipped <= index / 2; skipped++)
        names += strlen(names) + 1;
    return names;
}

/* A type's strides are meant for the whole array, so they lead out of a section's copy. */
static adjx_status_t check_fits(const adjx_fortran_call_t *call, const char *names, size_t index,
                                size_t bytes)
{
    const adjx_layout_t *const layout = adjx_handle_find(&adjx_layouts, call->types[index / 2]);
    const size_t count = call->counts[index / 2];
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    if (layout != NULL && count <= layout->max_count && (index % 2 == 0 || layout->active_bytes))
        adjx_layout_span(layout, count, &begin, &end);
    if (begin >= 0 && (size_t)end <= bytes)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                     "%s%s is a section of %zu bytes, and its count and type reach byte %td; "
                     "describe the section's own elements, or pass its first element",
                     index % 2 != 0 ? "d" : "", name_of(names, index), bytes,
                     begin < 0 ? begin : end);
}

static adjx_status_t check_not_kept(const adjx_fortran_call_t *call, const char *names,
                                    size_t index, bool is_section)
{
    bool is_kept =
        call->form == ADJX_FORM_PERSISTENT || (call->form == ADJX_FORM_NONBLOCKING && index == Y);
    ADJX_TRY(adjx_call_begin(names));
    if (index == DX || index == DY) {
        adjx_driver_enter();
        is_kept = keeps_shadow(call, index);
        adjx_driver_leave();
    }
    if (!is_kept)
        return ADJX_OK;
    return ADJX_FAIL(
        ADJX_ERR_ARGUMENT,
        "%s%s is %s, and adjx must keep its address; pass a contiguous variable, or a first "
        "element with a type such as adjx_type_vector's",
        index % 2 != 0 ? "d" : "", name_of(names, index),
        is_section
            ? "a section with gaps"
            : "the compiler's temporary copy of an expression, a component or a vector subscript");
}

/* ---- Calls ---- */

static adjx_status_t take(adjx_fortran_call_t *call, const char *names,
                          const adjx_fortran_array_t *array, size_t index)
{
    const bool is_section = has_gaps(array);
    const bool is_fleeting = is_section || is_temporary(array);
    /* A scalar may be an expression, or the first element of a long variable. */
    if (call->form == ADJX_FORM_NONBLOCKING && index <= DX && (is_fleeting || array->rank == 0))
        adjx_fleeting_bytes =
            adjx_max(adjx_fleeting_bytes, is_fleeting ? SIZE_MAX : array->element_bytes);
    /* A binding's replay takes a list of addresses, which it copies. */
    if (is_fleeting && (call->owner != NULL || call->form == ADJX_FORM_PERSISTENT ||
                        array->type <= LAST_NUMERIC_TYPE))
        ADJX_TRY(check_not_kept(call, names, index, is_section));
    call->addresses[index] = array->base;
    if (!is_section)
        return ADJX_OK;
    const size_t bytes = element_count(array) * array->element_bytes;
    ADJX_TRY(adjx_call_begin(names));
    adjx_driver_enter();
    ADJX_TRY(adjx_call_end(check_fits(call, names, index, bytes)));
    call->addresses[index] = call->copies[index] = malloc(bytes);
    if (call->copies[index] == NULL)
        return ADJX_FAIL_MEMORY(bytes, "a copy of an array section");
    move_section(array, call->copies[index], true);
    return ADJX_OK;
}

adjx_status_t adjx_fortran_enter_(adjx_fortran_call_t *call, const char *names,
                                  const adjx_fortran_array_t *x, const adjx_fortran_array_t *dx,
                                  const adjx_fortran_array_t *y, const adjx_fortran_array_t *dy)
{
    const adjx_fortran_array_t *const arrays[] = {x, dx, y, dy};
    for (size_t index = X; index <= DY; index++) {
        /* A shadow that is its own buffer stays passive. */
        if (index % 2 != 0 && call->copies[index - 1] != NULL &&
            is_same_section(arrays[index - 1], arrays[index]))
            call->addresses[index] = call->addresses[index - 1];
        else if (arrays[index] != NULL)
            ADJX_TRY(take(call, names, arrays[index], index));
    }
    return ADJX_OK;
}

void adjx_fortran_leave_(adjx_fortran_call_t *call, const adjx_fortran_array_t *dx,
                         const adjx_fortran_array_t *y, const adjx_fortran_array_t *dy)
{
    /* Only a reversed post writes to dx. It has no owner, and a replay does not block. */
    const bool writes_dx = call->owner == NULL && call->form == ADJX_FORM_BLOCKING;
    const adjx_fortran_array_t *const written[] = {NULL, writes_dx ? dx : NULL, y, dy};
    adjx_fleeting_bytes = 0;
    for (size_t index = X; index <= DY; index++) {
        if (call->copies[index] != NULL && written[index] != NULL)
            move_section(written[index], call->copies[index], false);
        free(call->copies[index]);
    }
}
