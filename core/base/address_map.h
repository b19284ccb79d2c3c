/* From addresses to pointers. Any thread may read with no lock, while one at a time writes. */
#pragma once

#include "core/base/error.h"

#include <stdatomic.h>

typedef struct adjx_address_table {
    struct adjx_address_table *outgrown; /* kept, because a reader may still be in it */
    size_t mask;
    size_t keys;
    struct {
        _Atomic(const void *) key;
        _Atomic(void *) value;
    } slots[];
} adjx_address_table_t;

/* Zeroed, it is empty. A key stays for good, so suit it to addresses that are used again. */
typedef struct {
    _Atomic(adjx_address_table_t *) table;
} adjx_address_map_t;

/* It cannot fail for a key that the map has had. */
adjx_status_t adjx_address_map_set(adjx_address_map_t *map, const void *key, void *value);

/* The key's slot, or else the empty one that it would take. */
ADJX_INLINE size_t adjx_address_slot(const adjx_address_table_t *table, const void *key,
                                     const void **found)
{
    for (size_t slot = (uintptr_t)key * UINT64_C(0x9E3779B97F4A7C15) >> 32;; slot++) {
        *found = atomic_load_explicit(&table->slots[slot & table->mask].key, memory_order_acquire);
        if (*found == key || *found == NULL)
            return slot & table->mask;
    }
}

/* NULL if the key has no value. */
ADJX_INLINE void *adjx_address_map_get(const adjx_address_map_t *map, const void *key)
{
    const adjx_address_table_t *const table =
        atomic_load_explicit(&map->table, memory_order_acquire);
    const void *found = NULL;
    const size_t slot = table != NULL ? adjx_address_slot(table, key, &found) : 0;
    return found != NULL ? atomic_load_explicit(&table->slots[slot].value, memory_order_acquire)
                         : NULL;
}
