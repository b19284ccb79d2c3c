#include "core/protocol/heap.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/protocol/region.h"
#include "core/types/layout.h"

#define SMALLEST_REGION ((size_t)4 << 20)
#define LARGEST_POOLED_REGION ((size_t)256 << 20)

/* A stretch of a region. Kept outside it, where a peer's stray write cannot reach. */
typedef struct extent {
    adjx_link_t link; /* in `vacant`, or in `taken` by address */
    struct extent *before;
    struct extent *after;
    adjx_region_t *region;
    char *start;
    size_t bytes;
    bool is_taken;
} extent_t;

static adjx_link_t vacant[ADJX_POOL_CLASSES]; /* by size class; valid once there is a region */
static adjx_queue_map_t taken;
static size_t heap_bytes;
size_t adjx_heap_callers_blocks;

static bool is_whole_region(const extent_t *extent)
{
    return extent->before == NULL && extent->after == NULL;
}

/* It goes first, while it is still in the cache. */
static void list_as_vacant(extent_t *extent)
{
    adjx_list_append(vacant[adjx_pool_class(extent->bytes)].next, &extent->link);
}

/* Keeps `spare`, so that a loop of allocating and freeing maps nothing anew. */
static void release_empty_regions(const extent_t *spare)
{
    for (size_t size_class = adjx_pool_class(SMALLEST_REGION); size_class < ADJX_POOL_CLASSES;
         size_class++) {
        ADJX_LIST_EACH (link, &vacant[size_class]) {
            extent_t *const extent = (extent_t *)link;
            if (extent == spare || !is_whole_region(extent) || extent->region->unanswered != 0)
                continue;
            heap_bytes -= extent->bytes;
            adjx_list_remove(link);
            adjx_region_destroy(extent->region);
            adjx_pool_put(extent, sizeof *extent);
        }
    }
}

/* Only in the request's own class can an extent be too small, and there only the first is tried. */
static extent_t *find_vacant(size_t bytes)
{
    for (adjx_link_t *list = &vacant[adjx_pool_class(bytes)]; list < vacant + ADJX_POOL_CLASSES;
         list++)
        if (!adjx_list_is_empty(list) && ((extent_t *)list->next)->bytes >= bytes)
            return (extent_t *)list->next;
    return NULL;
}

static adjx_status_t add_region(size_t bytes, extent_t **found)
{
    release_empty_regions(NULL);
    const size_t least = adjx_round_up(bytes, SMALLEST_REGION);
    const size_t roomy =
        adjx_round_up(adjx_min(2 * heap_bytes + 4 * bytes, LARGEST_POOLED_REGION), SMALLEST_REGION);
    adjx_region_t *region = NULL;
    if (roomy <= least || adjx_region_create(roomy, &region) != ADJX_OK)
        ADJX_TRY(adjx_region_create(least, &region));
    *found = adjx_pool_get(sizeof **found);
    if (*found == NULL) {
        adjx_region_destroy(region);
        return ADJX_FAIL_MEMORY(sizeof **found, "shared memory's index");
    }
    **found =
        (extent_t){.region = region, .start = region->segment.base, .bytes = region->segment.bytes};
    list_as_vacant(*found);
    heap_bytes += region->segment.bytes;
    return ADJX_OK;
}

adjx_status_t adjx_heap_allocate(size_t bytes, void **memory)
{
    if (bytes > ADJX_MAX_BYTES || !adjx_queue_map_reserve(&taken, 1))
        return ADJX_FAIL_MEMORY(bytes, "shared memory");
    bytes = adjx_round_up(adjx_max(bytes, 1), ADJX_CACHE_LINE);
    for (size_t size_class = 0; heap_bytes == 0 && size_class < ADJX_POOL_CLASSES; size_class++)
        adjx_list_init(&vacant[size_class]);
    extent_t *extent = find_vacant(bytes);
    if (extent == NULL)
        ADJX_TRY(add_region(bytes, &extent));
    extent_t *const rest = extent->bytes > bytes ? adjx_pool_get(sizeof *rest) : NULL;
    if (rest != NULL) {
        *rest = (extent_t){.before = extent,
                           extent->after,
                           extent->region,
                           extent->start + bytes,
                           extent->bytes - bytes};
        if (extent->after != NULL)
            extent->after->before = rest;
        extent->after = rest;
        extent->bytes = bytes;
        list_as_vacant(rest);
    }
    adjx_list_remove(&extent->link);
    extent->is_taken = true;
    adjx_queue_map_push(&taken, (uintptr_t)extent->start, &extent->link);
    *memory = extent->start;
    return ADJX_OK;
}

/* Neither is in a list. */
static void absorb_next(extent_t *extent)
{
    extent_t *const next = extent->after;
    extent->bytes += next->bytes;
    extent->after = next->after;
    if (next->after != NULL)
        next->after->before = extent;
    adjx_pool_put(next, sizeof *next);
}

static extent_t *vacate(extent_t *extent)
{
    extent->is_taken = false;
    if (extent->after != NULL && !extent->after->is_taken) {
        adjx_list_remove(&extent->after->link);
        absorb_next(extent);
    }
    if (extent->before != NULL && !extent->before->is_taken) {
        extent = extent->before;
        adjx_list_remove(&extent->link);
        absorb_next(extent);
    }
    list_as_vacant(extent);
    return extent;
}

void adjx_heap_free(void *memory)
{
    const extent_t *const extent =
        vacate((extent_t *)adjx_queue_map_pop(&taken, (uintptr_t)memory));
    if (is_whole_region(extent))
        release_empty_regions(extent->bytes <= LARGEST_POOLED_REGION ? extent : NULL);
}

/* The pool and the regions go next, and take the extents and their memory with them. */
void adjx_heap_close(void)
{
    adjx_queue_map_destroy(&taken);
    heap_bytes = adjx_heap_callers_blocks = 0;
}

size_t adjx_heap_block_bytes(const void *memory)
{
    const extent_t *const extent =
        (const extent_t *)adjx_queue_map_first(&taken, (uintptr_t)memory);
    return extent != NULL ? extent->bytes : 0;
}
