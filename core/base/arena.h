/* A stack of records whose addresses never change. A zeroed arena is empty. */
#pragma once

#include "core/base/compiler.h"

typedef struct adjx_arena_chunk adjx_arena_chunk_t;

typedef struct {
    char *top;
    char *end;
    adjx_arena_chunk_t *current; /* later chunks are empty, and kept for reuse */
} adjx_arena_t;

/* Moves on to a chunk with room for `bytes`. Returns false when memory runs out. */
bool adjx_arena_advance(adjx_arena_t *arena, size_t bytes);

/* Drops `record` and everything pushed after it. */
void adjx_arena_rewind(adjx_arena_t *arena, void *record);

size_t adjx_arena_used(const adjx_arena_t *arena);
void adjx_arena_destroy(adjx_arena_t *arena);

/* `bytes` is a positive multiple of 8, and must fit between `top` and `end`. */
ADJX_INLINE void *adjx_arena_push(adjx_arena_t *arena, size_t bytes)
{
    char *const record = arena->top;
    ADJX_ASSERT(bytes <= (size_t)(arena->end - record));
    arena->top = record + bytes;
    return record;
}
