#include "core/base/handle_table.h"

#include <stdlib.h>

_Static_assert(sizeof(void *) == 8, "a handle needs 64 bits");

adjx_status_t adjx_handle_table_grow(adjx_handle_table_t *table)
{
    const uint32_t old_capacity = table->capacity;
    if (old_capacity > UINT32_MAX / 2)
        return ADJX_FAIL(ADJX_ERR_LIMIT, "%u handles of one kind are alive; free some",
                         old_capacity);
    const uint32_t capacity = old_capacity == 0 ? 64 : 2 * old_capacity;
    adjx_handle_slot_t *const slots = realloc(table->slots, capacity * sizeof *slots);
    if (slots == NULL)
        return ADJX_FAIL_MEMORY(capacity * sizeof *slots, "handles");
    for (uint32_t i = old_capacity; i < capacity; i++)
        slots[i] =
            (adjx_handle_slot_t){NULL, ADJX_GENERATION_RETIRED, i + 1 < capacity ? i + 1 : 0};
    table->slots = slots;
    table->capacity = capacity;
    table->first_free = old_capacity == 0 ? 1 : old_capacity;
    return ADJX_OK;
}

void adjx_handle_table_destroy(adjx_handle_table_t *table)
{
    free(table->slots);
    *table = (adjx_handle_table_t){.generation = table->generation};
}

void adjx_handle_describe(const void *handle, const char *name)
{
    if (handle == NULL)
        adjx_error_describe("%s is the null handle; create it first, and do not use it once freed",
                            name);
    else
        adjx_error_describe(
            "%s (%p) was freed, or is not an adjx handle of that kind; pass a live one", name,
            handle);
}
