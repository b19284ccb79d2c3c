/* First-in, first-out queues of intrusive links, found by a 64-bit key in constant time.
 * A zeroed map is empty. It allocates only when it outgrows its largest size so far. */
#pragma once

#include "core/base/list.h"

typedef struct {
    uint64_t key;
    adjx_link_t *first; /* of a ring with no separate head; NULL in a free bucket */
} adjx_bucket_t;

typedef struct {
    adjx_bucket_t *buckets; /* linear probing, at most half full */
    size_t mask;
    size_t keys;
    unsigned shift; /* 64 less the bits of the mask */
} adjx_queue_map_t;

/* Makes room for `extra` more keys, so that as many pushes cannot fail. */
bool adjx_queue_map_grow(adjx_queue_map_t *map, size_t extra);
void adjx_queue_map_close_gap(adjx_queue_map_t *map, adjx_bucket_t *gap);
void adjx_queue_map_destroy(adjx_queue_map_t *map);

/* Removes and returns the first link of some queue, or NULL. *position starts at 0. */
adjx_link_t *adjx_queue_map_pop_any(adjx_queue_map_t *map, size_t *position);

/* Tags and tokens come in sequence, so four neighbours share a cache line. */
ADJX_INLINE size_t adjx_queue_map_home(const adjx_queue_map_t *map, uint64_t key)
{
    const uint64_t mixed = ((key >> 2) * UINT64_C(0x9E3779B97F4A7C15)) >> map->shift;
    return (size_t)(mixed ^ (key & 3));
}

/* The key's bucket, or the free one where it would go. */
ADJX_INLINE adjx_bucket_t *adjx_queue_map_probe(const adjx_queue_map_t *map, uint64_t key)
{
    size_t at = adjx_queue_map_home(map, key);
    while (map->buckets[at].first != NULL && map->buckets[at].key != key)
        at = (at + 1) & map->mask;
    return &map->buckets[at];
}

ADJX_INLINE bool adjx_queue_map_reserve(adjx_queue_map_t *map, size_t extra)
{
    return ADJX_LIKELY(2 * (map->keys + extra) <= map->mask) || adjx_queue_map_grow(map, extra);
}

ADJX_INLINE adjx_link_t *adjx_queue_map_first(const adjx_queue_map_t *map, uint64_t key)
{
    return map->keys == 0 ? NULL : adjx_queue_map_probe(map, key)->first;
}

/* Needs a reservation. */
ADJX_INLINE void adjx_queue_map_push(adjx_queue_map_t *map, uint64_t key, adjx_link_t *link)
{
    adjx_bucket_t *const bucket = adjx_queue_map_probe(map, key);
    if (bucket->first != NULL) {
        adjx_list_append(bucket->first, link);
        return;
    }
    adjx_list_init(link);
    *bucket = (adjx_bucket_t){key, link};
    map->keys++;
}

ADJX_INLINE void adjx_queue_map_remove_from(adjx_queue_map_t *map, adjx_bucket_t *bucket,
                                            const adjx_link_t *link)
{
    if (link->next != link) {
        if (bucket->first == link)
            bucket->first = link->next;
        adjx_list_remove(link);
        return;
    }
    bucket->first = NULL;
    if (--map->keys != 0 &&
        map->buckets[(size_t)(bucket + 1 - map->buckets) & map->mask].first != NULL)
        adjx_queue_map_close_gap(map, bucket);
}

ADJX_INLINE void adjx_queue_map_remove(adjx_queue_map_t *map, uint64_t key, const adjx_link_t *link)
{
    adjx_queue_map_remove_from(map, adjx_queue_map_probe(map, key), link);
}

ADJX_INLINE adjx_link_t *adjx_queue_map_pop(adjx_queue_map_t *map, uint64_t key)
{
    if (map->keys == 0)
        return NULL;
    adjx_bucket_t *const bucket = adjx_queue_map_probe(map, key);
    adjx_link_t *const link = bucket->first;
    if (link != NULL)
        adjx_queue_map_remove_from(map, bucket, link);
    return link;
}
