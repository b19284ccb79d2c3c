/* Arrays from malloc that grow by doubling. */
#pragma once

#include "core/base/error.h"

#include <stdlib.h>

/* `array` is the address of the array's pointer. On failure both stay as they were. */
ADJX_INLINE adjx_status_t adjx_array_reserve(void *array, size_t *capacity, size_t needed,
                                             size_t each, const char *purpose)
{
    if (ADJX_LIKELY(needed <= *capacity))
        return ADJX_OK;
    const size_t larger = adjx_max(2 * needed, 16);
    void *const moved = realloc(*(void **)array, larger * each);
    if (moved == NULL)
        return ADJX_FAIL_MEMORY(larger * each, purpose);
    *(void **)array = moved;
    *capacity = larger;
    return ADJX_OK;
}

/* Zeroed, and never NULL for want of items. */
ADJX_INLINE adjx_status_t adjx_array_create(void *array, size_t count, size_t each,
                                            const char *purpose)
{
    *(void **)array = calloc(adjx_max(count, 1), each);
    return *(void **)array != NULL ? ADJX_OK : ADJX_FAIL_MEMORY(count * each, purpose);
}
