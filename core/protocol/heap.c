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

static adjx_link_t vacant = ADJX_LIST_INIT(vacant);
static adjx_queue_map_t taken;
static size_t heap_bytes;
size_t adjx_heap_callers_blocks;

static bool is_whole_region(const extent_t *extent)
{
    return extent->before == NULL && extent->after == NULL;
}

/* Keeps `spare`, so that a loop of allocating and freeing maps nothing anew. */
static void release_empty_regions(const extent_t *spare)
{
    ADJX_LIST_EACH (link, &vacant) {
        extent_t *const extent = (extent_t *)link;
        if (extent == spare || !is_whole_region(extent) || extent->region->unanswered != 0)
            continue;
        heap_bytes -= extent->bytes;
        adjx_list_remove(link);
        adjx_region_destroy(extent->region);
        adjx_pool_put(extent, sizeof *extent);
    }
}

static adjx_status_t find_vacant(size_t bytes, extent_t **found)
{
    ADJX_LIST_EACH (link, &vacant) {
        *found = (extent_t *)link;
        if ((*found)->bytes >= bytes)
            return ADJX_OK;
    }
    release_empty_regions(NULL);
    const size_t usual =
        adjx_min(adjx_max(2 * heap_bytes + 4 * bytes, SMALLEST_REGION), LARGEST_POOLED_REGION);
    adjx_region_t *region = NULL;
    ADJX_TRY(adjx_region_create(adjx_round_up(adjx_max(bytes, usual), SMALLEST_REGION), &region));
    *found = adjx_pool_get(sizeof **found);
    if (*found == NULL) {
        adjx_region_destroy(region);
        return ADJX_FAIL_MEMORY(sizeof **found, "shared memory's index");
    }
    **found =
        (extent_t){.region = region, .start = region->segment.base, .bytes = region->segment.bytes};
    adjx_list_append(&vacant, &(*found)->link);
    heap_bytes += region->segment.bytes;
    return ADJX_OK;
}

adjx_status_t adjx_heap_allocate(size_t bytes, void **memory)
{
    if (bytes > ADJX_MAX_BYTES || !adjx_queue_map_reserve(&taken, 1))
        return ADJX_FAIL_MEMORY(bytes, "shared memory");
    bytes = adjx_round_up(adjx_max(bytes, 1), ADJX_CACHE_LINE);
    extent_t *extent = NULL;
    ADJX_TRY(find_vacant(bytes, &extent));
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
        adjx_list_append(&extent->link, &rest->link);
    }
    adjx_list_remove(&extent->link);
    extent->is_taken = true;
    adjx_queue_map_push(&taken, (uintptr_t)extent->start, &extent->link);
    *memory = extent->start;
    return ADJX_OK;
}

/* Both are vacant. */
static void absorb_next(extent_t *extent)
{
    extent_t *const next = extent->after;
    extent->bytes += next->bytes;
    extent->after = next->after;
    if (next->after != NULL)
        next->after->before = extent;
    adjx_list_remove(&next->link);
    adjx_pool_put(next, sizeof *next);
}

static extent_t *vacate(extent_t *extent)
{
    extent->is_taken = false;
    adjx_list_append(vacant.next, &extent->link); /* first, while it is still in the cache */
    if (extent->after != NULL && !extent->after->is_taken)
        absorb_next(extent);
    if (extent->before != NULL && !extent->before->is_taken) {
        extent = extent->before;
        absorb_next(extent);
    }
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
    adjx_list_init(&vacant);
    heap_bytes = adjx_heap_callers_blocks = 0;
}

size_t adjx_heap_block_bytes(const void *memory)
{
    const extent_t *const extent =
        (const extent_t *)adjx_queue_map_first(&taken, (uintptr_t)memory);
    return extent != NULL ? extent->bytes : 0;
}
