/* A jemalloc arena whose pages lie in a file that peers can map. */
#pragma once

#include "transports/memory/shared_heap.h"

#include <stdbool.h>

typedef struct {
    adjx_shared_heap_t heap; /* its descriptor is -1 if the program has closed or replaced that */
    size_t used_bytes;       /* the rest of the heap is only reserved */
    bool is_in_use;          /* by adjx; the library is preloaded into launchers and shells too */
} adjx_arena_t;

/* The flags for mallocx that choose the arena, or 0 if there is none. The first call creates it. */
int adjx_arena_flags(void);

bool adjx_arena_holds(const void *address);
adjx_arena_t adjx_arena_describe(void);

/* For a forked child, once private memory has replaced the file. The arena grows no further. */
void adjx_arena_stop_sharing(void);
