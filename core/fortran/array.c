#include "core/fortran/array.h"

#include <string.h>

enum {
    MOST_RANK = 15
};

/* Not positive for the last axis of an array of assumed size. */
static ptrdiff_t extent_of(const adjx_fortran_array_t *array, size_t axis)
{
    return array->axes[axis].upper_bound - array->axes[axis].lower_bound + 1;
}

/* 0 for a scalar, and for an array that is empty or of assumed size. */
static size_t element_count(const adjx_fortran_array_t *array)
{
    size_t count = array->base != NULL && array->rank != 0;
    for (size_t axis = 0; count != 0 && axis < array->rank; axis++)
        count *= extent_of(array, axis) > 0 ? (size_t)extent_of(array, axis) : 0;
    return count;
}

size_t adjx_fortran_array_bytes(const adjx_fortran_array_t *array)
{
    /* An array of assumed size has an upper bound of -1, whatever its lower bound is. */
    if (array->rank == 0 || array->axes[array->rank - 1].upper_bound == -1)
        return SIZE_MAX;
    return element_count(array) * array->element_bytes;
}

bool adjx_fortran_array_has_gaps(const adjx_fortran_array_t *array)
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
bool adjx_fortran_array_is_temporary(const adjx_fortran_array_t *array)
{
    return element_count(array) != 0 && array->axes[0].lower_bound == 0 && array->offset == 0;
}

bool adjx_fortran_arrays_are_same(const adjx_fortran_array_t *a, const adjx_fortran_array_t *b)
{
    return a != NULL && b != NULL && a->base == b->base && a->rank == b->rank &&
           memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

void adjx_fortran_array_copy(const adjx_fortran_array_t *array, char *packed, bool packs)
{
    ptrdiff_t index[MOST_RANK] = {0};
    char *element = array->base;
    for (size_t left = element_count(array); left > 0; left--, packed += array->element_bytes) {
        memcpy(packs ? packed : element, packs ? element : packed, array->element_bytes);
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
