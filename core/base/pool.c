#include "core/base/pool.h"

#include "core/base/arena.h"
#include "core/base/counters.h"
#include "core/base/error.h"
#include "core/base/settings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

adjx_free_block_t *adjx_pool_free_blocks[ADJX_POOL_CLASSES];

/* Small blocks lie side by side, on huge pages once there are many. */
static adjx_arena_t small_blocks;

static size_t class_bytes(size_t size_class)
{
    if (size_class < ADJX_POOL_LINEAR_BYTES / ADJX_CACHE_LINE)
        return (size_class + 1) * ADJX_CACHE_LINE;
    return (9 + size_class % 8) << (size_class / 8 + 5);
}

void *adjx_allocate_aligned(size_t bytes)
{
    void *block = NULL;
    if (posix_memalign(&block, bytes >= HUGE_PAGE ? HUGE_PAGE : ADJX_CACHE_LINE, bytes) != 0)
        return NULL;
    if (bytes >= HUGE_PAGE)
        (void)madvise(block, bytes & ~(HUGE_PAGE - 1), MADV_HUGEPAGE);
    return block;
}

static void *allocate_block(size_t bytes)
{
    const double limit = adjx_settings.staging_mib * (1 << 20);
    adjx_staging_is_full = limit != 0 && (double)(adjx_counters.staging_bytes + bytes) > limit;
    if (adjx_staging_is_full)
        return NULL;
    return bytes <= ADJX_POOL_LINEAR_BYTES ? adjx_arena_push(&small_blocks, bytes)
                                           : adjx_allocate_aligned(bytes);
}

void *adjx_pool_allocate(size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    const size_t rounded = class_bytes(adjx_pool_class(bytes));
    void *block = allocate_block(rounded);
    if (block == NULL) {
        adjx_pool_trim();
        block = allocate_block(rounded);
    }
    if (block != NULL)
        adjx_counters.staging_bytes += rounded;
    return block;
}

void adjx_pool_trim(void)
{
    for (size_t size_class = ADJX_POOL_LINEAR_BYTES / ADJX_CACHE_LINE;
         size_class < ADJX_POOL_CLASSES; size_class++) {
        while (adjx_pool_free_blocks[size_class] != NULL) {
            adjx_free_block_t *const block = adjx_pool_free_blocks[size_class];
            adjx_pool_free_blocks[size_class] = block->next;
            adjx_counters.staging_bytes -= class_bytes(size_class);
            free(block);
        }
    }
}

void adjx_pool_close(void)
{
    adjx_pool_trim();
    adjx_arena_destroy(&small_blocks);
    memset(adjx_pool_free_blocks, 0, sizeof adjx_pool_free_blocks);
}
