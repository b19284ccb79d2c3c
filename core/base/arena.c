#include "core/base/arena.h"

#include "core/base/pool.h"

#include <stdlib.h>

#define FIRST_CHUNK ((size_t)4 << 10)
#define LARGEST_CHUNK ((size_t)2 << 20) /* one huge page, so one page fault */

struct adjx_arena_chunk {
    adjx_arena_chunk_t *previous;
    adjx_arena_chunk_t *next;
    size_t capacity;
    size_t used_before; /* by all earlier chunks */
    _Alignas(ADJX_CACHE_LINE) char data[];
};

static void free_from(adjx_arena_chunk_t *chunk)
{
    while (chunk != NULL) {
        adjx_arena_chunk_t *const next = chunk->next;
        free(chunk);
        chunk = next;
    }
}

static void enter(adjx_arena_t *arena, adjx_arena_chunk_t *chunk, char *top)
{
    arena->current = chunk;
    arena->top = top;
    arena->end = chunk->data + chunk->capacity;
}

ADJX_NOINLINE bool adjx_arena_advance(adjx_arena_t *arena, size_t bytes)
{
    adjx_arena_chunk_t *const current = arena->current;
    adjx_arena_chunk_t *next = current != NULL ? current->next : NULL;
    if (next == NULL || next->capacity < bytes) {
        if (bytes > SIZE_MAX / 2)
            return false;
        const size_t usual = current == NULL
                                 ? FIRST_CHUNK
                                 : adjx_min(8 * (current->capacity + sizeof *next), LARGEST_CHUNK);
        const size_t size = adjx_max(usual, bytes + sizeof *next);
        adjx_arena_chunk_t *const fresh = adjx_allocate_aligned(size);
        if (fresh == NULL)
            return false;
        /* Kept, they would pile up behind ever larger records. */
        free_from(next);
        next = fresh;
        *next = (adjx_arena_chunk_t){.previous = current, .capacity = size - sizeof *next};
        if (current != NULL)
            current->next = next;
    }
    next->used_before = adjx_arena_used(arena);
    enter(arena, next, next->data);
    return true;
}

void adjx_arena_rewind(adjx_arena_t *arena, void *record)
{
    adjx_arena_chunk_t *chunk = arena->current;
    while ((uintptr_t)record - (uintptr_t)chunk->data >= chunk->capacity)
        chunk = chunk->previous;
    enter(arena, chunk, record);
}

size_t adjx_arena_used(const adjx_arena_t *arena)
{
    if (arena->current == NULL)
        return 0;
    return arena->current->used_before + (size_t)(arena->top - arena->current->data);
}

void adjx_arena_destroy(adjx_arena_t *arena)
{
    adjx_arena_chunk_t *first = arena->current;
    while (first != NULL && first->previous != NULL)
        first = first->previous;
    free_from(first);
    *arena = (adjx_arena_t){0};
}
