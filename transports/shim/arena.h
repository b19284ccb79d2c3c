/* A jemalloc arena whose pages lie in a file that peers can map. */
#pragma once

/* The flags for mallocx that choose the arena, or 0 if there is none. The first call creates it. */
int adjx_arena_flags(void);
