/* Blocks for requests and data in flight. Returned blocks are kept for reuse, so a steady pattern
 * of messages allocates nothing, and those that then lie unused go back to the system. Used under
 * the driver's lock. */
#pragma once

#include "core/base/compiler.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define ADJX_POISON(block, bytes) ASAN_POISON_MEMORY_REGION(block, bytes)
#define ADJX_UNPOISON(block, bytes) ASAN_UNPOISON_MEMORY_REGION(block, bytes)
#else
#define ADJX_POISON(block, bytes) ((void)0)
#define ADJX_UNPOISON(block, bytes) ((void)0)
#endif

/* Steps of a cache line up to 512 bytes, then eight steps to each doubling. */
#define ADJX_POOL_CLASSES 456
#define ADJX_POOL_LINEAR_BYTES 512

/* Up to this size, blocks lie side by side in slabs. The word before a larger one is its class. */
#define ADJX_POOL_SMALL_BYTES ((size_t)64 << 10)

/* A pool up to this size gives nothing back. */
#define ADJX_POOL_KEPT_BYTES ((size_t)8 << 20)

typedef struct adjx_free_block {
    struct adjx_free_block *next;
} adjx_free_block_t;

extern adjx_free_block_t *adjx_pool_free_blocks[ADJX_POOL_CLASSES];

void *adjx_pool_allocate(size_t bytes);

/* While it is set, the pool refuses to grow past ADJX_STAGING_MIB. */
extern bool adjx_pool_keeps_limit;

/* For calling now and then. Gives back the blocks that have not been used for a second or two. */
void adjx_pool_age(void);

/* Gives back all unused blocks, as far as their slabs are unused too. */
void adjx_pool_trim(void);
void adjx_pool_close(void);

/* Aligned to a cache line, on huge pages if it is large enough. Release it with free(). */
void *adjx_allocate_aligned(size_t bytes);

ADJX_INLINE size_t adjx_pool_class(size_t bytes)
{
    const size_t last = bytes - (bytes != 0);
    if (last < ADJX_POOL_LINEAR_BYTES)
        return last / ADJX_CACHE_LINE;
    const unsigned top_bit = 63U - (unsigned)__builtin_clzl(last);
    return (size_t)8 * (top_bit - 9) + (last >> (top_bit - 3));
}

/* A cache-aligned block, or NULL. */
ADJX_INLINE void *adjx_pool_get(size_t bytes)
{
    adjx_free_block_t **const list = &adjx_pool_free_blocks[adjx_pool_class(bytes)];
    adjx_free_block_t *const block = *list;
    if (ADJX_UNLIKELY(block == NULL))
        return adjx_pool_allocate(bytes);
    ADJX_UNPOISON(block, bytes);
    *list = block->next;
    __builtin_prefetch(block->next, 1);
    return block;
}

/* `bytes` is what the block was asked for with. */
ADJX_INLINE void adjx_pool_put(void *block, size_t bytes)
{
    adjx_free_block_t **const list =
        &adjx_pool_free_blocks[bytes <= ADJX_POOL_SMALL_BYTES ? adjx_pool_class(bytes)
                                                              : ((const size_t *)block)[-1]];
    adjx_free_block_t *const returned = block;
    returned->next = *list;
    *list = returned;
    ADJX_POISON(returned + 1, adjx_max(bytes, sizeof *returned) - sizeof *returned);
}
