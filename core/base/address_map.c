#include "core/base/address_map.h"

#include <stdlib.h>

static void put(adjx_address_table_t *table, const void *key, void *value)
{
    const void *found = NULL;
    const size_t slot = adjx_address_slot(table, key, &found);
    table->keys += found == NULL;
    table->slots[slot].value = value;
    table->slots[slot].key = key;
}

static adjx_status_t grow(adjx_address_map_t *map)
{
    adjx_address_table_t *const old = map->table;
    const size_t slots = old != NULL ? 2 * (old->mask + 1) : 64;
    const size_t bytes = sizeof *old + slots * sizeof *old->slots;
    adjx_address_table_t *const table = calloc(1, bytes);
    if (table == NULL)
        return ADJX_FAIL_MEMORY(bytes, "a table of handles");
    table->outgrown = old;
    table->mask = slots - 1;
    for (size_t slot = 0; old != NULL && slot <= old->mask; slot++)
        if (old->slots[slot].key != NULL)
            put(table, old->slots[slot].key, old->slots[slot].value);
    map->table = table;
    return ADJX_OK;
}

adjx_status_t adjx_address_map_set(adjx_address_map_t *map, const void *key, void *value)
{
    const adjx_address_table_t *const table = map->table;
    const void *found = NULL;
    if (table != NULL)
        (void)adjx_address_slot(table, key, &found);
    if (found == NULL && (table == NULL || 2 * table->keys > table->mask))
        ADJX_TRY(grow(map));
    put(map->table, key, value);
    return ADJX_OK;
}
