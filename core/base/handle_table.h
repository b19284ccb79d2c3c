/* Maps handles to objects. A handle is a generation above an index, so a stale one finds nothing.
 * A zeroed table is empty. Index 0 is never given out: it is the null handle. */
#pragma once

#include "core/base/error.h"

typedef struct {
    void *object;
    uint32_t generation;
    uint32_t next_free;
} adjx_handle_slot_t;

/* Part of each handle, so that a handle of one kind finds nothing in the table of another. */
typedef enum {
    ADJX_HANDLE_INTERNAL,
    ADJX_HANDLE_COMM,
    ADJX_HANDLE_TAPE,
    ADJX_HANDLE_TYPE,
    ADJX_HANDLE_REQUEST,
    ADJX_HANDLE_MESSAGE,
    ADJX_HANDLE_OP,
    ADJX_HANDLE_WIN,
    ADJX_HANDLE_PLAN,
    ADJX_HANDLE_BINDING
} adjx_handle_kind_t;

#define ADJX_HANDLE_KIND_BITS 4

typedef struct {
    adjx_handle_slot_t *slots;
    uint32_t capacity;
    uint32_t first_free;
    uint32_t generation; /* outlives adjx_finalize, so that older handles stay stale */
} adjx_handle_table_t;

#define ADJX_HANDLE_TABLE_INIT(kind) \
    {                                \
        .generation = (kind)         \
    }

/* Constants have generation 0. The others have the top bit set, a count, and then their kind. */
#define ADJX_GENERATION_CONSTANT 0U
#define ADJX_GENERATION_RETIRED 1U
#define ADJX_GENERATION_LIVE 0x80000000U

adjx_status_t adjx_handle_table_grow(adjx_handle_table_t *table);
void adjx_handle_table_destroy(adjx_handle_table_t *table);

/* Says why `handle`, passed as the argument `name`, finds nothing. */
void adjx_handle_describe(const void *handle, const char *name) ADJX_COLD;
#define ADJX_FAIL_HANDLE(handle, name) \
    (adjx_handle_describe(handle, name), (adjx_status_t)ADJX_ERR_HANDLE)

ADJX_INLINE adjx_status_t adjx_handle_insert(adjx_handle_table_t *table, void *object,
                                             uint32_t *index)
{
    if (ADJX_UNLIKELY(table->first_free == 0))
        ADJX_TRY(adjx_handle_table_grow(table));
    adjx_handle_slot_t *const slot = &table->slots[table->first_free];
    *index = table->first_free;
    table->first_free = slot->next_free;
    slot->object = object;
    table->generation += 1U << ADJX_HANDLE_KIND_BITS;
    slot->generation = table->generation | ADJX_GENERATION_LIVE;
    return ADJX_OK;
}

ADJX_INLINE void *adjx_handle_of(const adjx_handle_table_t *table, uint32_t index)
{
    return (void *)((uintptr_t)table->slots[index].generation << 32 | index);
}

ADJX_INLINE void *adjx_handle_find(const adjx_handle_table_t *table, const void *handle)
{
    const uint32_t index = (uint32_t)(uintptr_t)handle;
    if (ADJX_UNLIKELY(index >= table->capacity ||
                      table->slots[index].generation != (uintptr_t)handle >> 32))
        return NULL;
    return table->slots[index].object;
}

/* The object at an index, whether or not its handle is retired; NULL if the index is free. */
ADJX_INLINE void *adjx_handle_object(const adjx_handle_table_t *table, uint32_t index)
{
    return table->slots[index].object;
}

/* The handle goes stale, and the index stays taken. */
ADJX_INLINE void adjx_handle_retire(const adjx_handle_table_t *table, uint32_t index)
{
    table->slots[index].generation = ADJX_GENERATION_RETIRED;
}

ADJX_INLINE bool adjx_handle_is_retired(const adjx_handle_table_t *table, uint32_t index)
{
    return table->slots[index].generation == ADJX_GENERATION_RETIRED;
}

ADJX_INLINE void adjx_handle_remove(adjx_handle_table_t *table, uint32_t index)
{
    table->slots[index] = (adjx_handle_slot_t){NULL, ADJX_GENERATION_RETIRED, table->first_free};
    table->first_free = index;
}
