#include "core/base/queue_map.h"

#include "core/base/pool.h"

#include <stdlib.h>
#include <string.h>

ADJX_NOINLINE bool adjx_queue_map_grow(adjx_queue_map_t *map, size_t extra)
{
    size_t capacity = 16;
    while (capacity <= 2 * (map->keys + extra))
        capacity *= 2;
    const size_t bytes = capacity * sizeof(adjx_bucket_t);
    const adjx_queue_map_t grown = {adjx_allocate_aligned(bytes), capacity - 1, map->keys,
                                    (unsigned)__builtin_clzl(capacity - 1)};
    if (grown.buckets == NULL)
        return false;
    memset(grown.buckets, 0, bytes);
    for (size_t i = 0; map->buckets != NULL && i <= map->mask; i++)
        if (map->buckets[i].first != NULL)
            *adjx_queue_map_probe(&grown, map->buckets[i].key) = map->buckets[i];
    free(map->buckets);
    *map = grown;
    return true;
}

/* Shifting later buckets back keeps probes short, which tombstones would not. */
void adjx_queue_map_close_gap(adjx_queue_map_t *map, adjx_bucket_t *gap)
{
    size_t hole = (size_t)(gap - map->buckets);
    for (size_t at = (hole + 1) & map->mask; map->buckets[at].first != NULL;
         at = (at + 1) & map->mask) {
        const size_t home = adjx_queue_map_home(map, map->buckets[at].key);
        if (((at - home) & map->mask) >= ((at - hole) & map->mask)) {
            map->buckets[hole] = map->buckets[at];
            map->buckets[at].first = NULL;
            hole = at;
        }
    }
}

adjx_link_t *adjx_queue_map_pop_any(adjx_queue_map_t *map, size_t *position)
{
    if (map->buckets == NULL || map->keys == 0)
        return NULL;
    while (map->buckets[*position & map->mask].first == NULL)
        ++*position;
    adjx_bucket_t *const bucket = &map->buckets[*position & map->mask];
    adjx_link_t *const link = bucket->first;
    adjx_queue_map_remove_from(map, bucket, link);
    return link;
}

void adjx_queue_map_destroy(adjx_queue_map_t *map)
{
    free(map->buckets);
    *map = (adjx_queue_map_t){0};
}
