#include "core/base/pool.h"

#include "core/base/clock.h"
#include "core/base/counters.h"
#include "core/base/error.h"
#include "core/base/list.h"
#include "core/base/settings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

adjx_free_block_t *adjx_pool_free_blocks[ADJX_POOL_CLASSES];

bool adjx_pool_keeps_limit;

/* Aligned to its size, so that a block's address leads to it. */
typedef struct {
    _Alignas(ADJX_CACHE_LINE) adjx_link_t link;
    size_t used_bytes; /* from its start */
    size_t blocks;
    size_t idle_blocks; /* counted anew before slabs are freed */
} slab_t;

static adjx_link_t slabs = ADJX_LIST_INIT(slabs);

/* Free blocks that have not been used since the pool last aged. */
static adjx_free_block_t *idle_blocks[ADJX_POOL_CLASSES];

#define FIRST_LARGE_CLASS (adjx_pool_class(ADJX_POOL_SMALL_BYTES) + 1)
#define CLASSES_PER_DOUBLING 8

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

/* ---- Giving back ---- */

/* After a burst, free() alone may leave the pages in the middle of its heap. */
static void give_back(void *memory, size_t bytes)
{
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t begin = adjx_round_up((uintptr_t)memory, page);
    (void)madvise((void *)begin, ((uintptr_t)memory + bytes - begin) / page * page, MADV_DONTNEED);
    ADJX_UNPOISON(memory, bytes);
    free(memory);
}

static void *pop(adjx_free_block_t **list)
{
    adjx_free_block_t *const block = *list;
    if (block != NULL)
        *list = block->next;
    return block;
}

static void *take_free(size_t size_class)
{
    return pop(adjx_pool_free_blocks[size_class] != NULL ? &adjx_pool_free_blocks[size_class]
                                                         : &idle_blocks[size_class]);
}

static void free_large(char *block, size_t size_class)
{
    adjx_counters.staging_bytes -= class_bytes(size_class);
    give_back(block - ADJX_CACHE_LINE, ADJX_CACHE_LINE + class_bytes(size_class));
}

/* Frees large blocks of the classes below `end`, until they add up to `bytes`. */
static void free_some_large(size_t end, size_t bytes)
{
    for (size_t size_class = end, freed = 0; size_class-- > FIRST_LARGE_CLASS;)
        for (void *block = NULL; freed < bytes && (block = take_free(size_class)) != NULL;
             freed += class_bytes(size_class))
            free_large(block, size_class);
}

static slab_t *slab_of(const void *block)
{
    return (slab_t *)((uintptr_t)block & ~(HUGE_PAGE - 1));
}

static void free_slab(slab_t *slab)
{
    adjx_counters.staging_bytes -= slab->used_bytes - sizeof *slab;
    adjx_list_remove(&slab->link);
    give_back(slab, HUGE_PAGE);
}

static void free_idle_slabs(void)
{
    for (size_t size_class = 0; size_class < FIRST_LARGE_CLASS; size_class++)
        for (adjx_free_block_t *block = idle_blocks[size_class]; block != NULL; block = block->next)
            slab_of(block)->idle_blocks++;
    for (size_t size_class = 0; size_class < FIRST_LARGE_CLASS; size_class++) {
        for (adjx_free_block_t **place = &idle_blocks[size_class]; *place != NULL;) {
            if (slab_of(*place)->idle_blocks == slab_of(*place)->blocks)
                *place = (*place)->next;
            else
                place = &(*place)->next;
        }
    }
    ADJX_LIST_EACH (link, &slabs) {
        slab_t *const slab = (slab_t *)link;
        if (slab->idle_blocks == slab->blocks)
            free_slab(slab);
        else
            slab->idle_blocks = 0;
    }
}

static void free_idle_blocks(void)
{
    free_idle_slabs();
    for (size_t size_class = FIRST_LARGE_CLASS; size_class < ADJX_POOL_CLASSES; size_class++)
        for (void *block = NULL; (block = pop(&idle_blocks[size_class])) != NULL;)
            free_large(block, size_class);
}

/* The blocks keep their order, so those in steady use stay in few slabs. */
static void mark_free_blocks_idle(void)
{
    for (size_t size_class = 0; size_class < ADJX_POOL_CLASSES; size_class++) {
        adjx_free_block_t **end = &adjx_pool_free_blocks[size_class];
        while (*end != NULL)
            end = &(*end)->next;
        *end = idle_blocks[size_class];
        idle_blocks[size_class] = adjx_pool_free_blocks[size_class];
        adjx_pool_free_blocks[size_class] = NULL;
    }
}

void adjx_pool_age(void)
{
    static uint64_t last;
    if (ADJX_LIKELY(adjx_counters.staging_bytes <= ADJX_POOL_KEPT_BYTES) ||
        adjx_now() - last < ADJX_SECOND)
        return;
    free_idle_blocks();
    mark_free_blocks_idle();
    last = adjx_now();
}

void adjx_pool_trim(void)
{
    mark_free_blocks_idle();
    free_idle_blocks();
}

void adjx_pool_close(void)
{
    mark_free_blocks_idle();
    free_some_large(ADJX_POOL_CLASSES, SIZE_MAX);
    ADJX_LIST_EACH (link, &slabs)
        free_slab((slab_t *)link);
    memset(idle_blocks, 0, sizeof idle_blocks);
}

/* ---- Growing ---- */

static void *allocate_small(size_t bytes)
{
    slab_t *slab = (slab_t *)slabs.previous;
    if (adjx_list_is_empty(&slabs) || slab->used_bytes + bytes > HUGE_PAGE) {
        slab = adjx_allocate_aligned(HUGE_PAGE);
        if (slab == NULL)
            return NULL;
        *slab = (slab_t){.used_bytes = sizeof *slab};
        adjx_list_append(&slabs, &slab->link);
        ADJX_POISON(slab + 1, HUGE_PAGE - sizeof *slab);
    }
    slab->blocks++;
    slab->used_bytes += bytes;
    return (char *)slab + slab->used_bytes - bytes;
}

/* A program whose sizes grow would otherwise leave blocks of every size behind. A steady one stops
 * allocating all the same, because a block never displaces a larger one. */
static void *allocate_large(size_t size_class)
{
    const size_t bytes = class_bytes(size_class);
    if (adjx_counters.staging_bytes + bytes > ADJX_POOL_KEPT_BYTES)
        free_some_large(size_class, bytes);
    size_t *const start = adjx_allocate_aligned(ADJX_CACHE_LINE + bytes);
    if (start == NULL)
        return NULL;
    size_t *const block = start + ADJX_CACHE_LINE / sizeof *start;
    block[-1] = size_class;
    return block;
}

static void *allocate(size_t size_class)
{
    const size_t bytes = class_bytes(size_class);
    const double limit = adjx_pool_keeps_limit ? adjx_settings.staging_mib * (1 << 20) : 0;
    adjx_staging_is_full = limit != 0 && (double)(adjx_counters.staging_bytes + bytes) > limit;
    if (adjx_staging_is_full)
        return NULL;
    void *const block =
        size_class < FIRST_LARGE_CLASS ? allocate_small(bytes) : allocate_large(size_class);
    adjx_counters.staging_bytes += block != NULL ? bytes : 0;
    return block;
}

void *adjx_pool_allocate(size_t bytes)
{
    if (bytes > SIZE_MAX / 16)
        return NULL;
    const size_t size_class = adjx_pool_class(bytes);
    const size_t end = size_class + (size_class < FIRST_LARGE_CLASS ? 1 : CLASSES_PER_DOUBLING);
    void *block = NULL;
    for (size_t larger = size_class; larger < end && block == NULL; larger++)
        block = take_free(larger);
    if (block == NULL)
        block = allocate(size_class);
    if (block == NULL) {
        adjx_pool_trim();
        block = allocate(size_class);
    }
    if (block != NULL)
        ADJX_UNPOISON(block, adjx_max(bytes, sizeof(adjx_free_block_t)));
    return block;
}
