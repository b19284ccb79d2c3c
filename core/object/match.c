#include "core/object/match.h"

#include "core/base/pool.h"

#include <string.h>

#define FAIL_QUEUES(map) \
    ADJX_FAIL_MEMORY(4 * (map).keys * sizeof(adjx_bucket_t), "the matching queues")

ADJX_INLINE uint64_t key_of(int source, int tag)
{
    return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

ADJX_INLINE unsigned pattern_of(int source, int tag)
{
    return (source == ADJX_ANY_SOURCE ? ADJX_PATTERN_ANY_SOURCE : 0U) |
           (tag == ADJX_ANY_TAG ? ADJX_PATTERN_ANY_TAG : 0U);
}

/* The key of the receives with this pattern that take this message. */
ADJX_INLINE uint64_t key_for(const adjx_header_t *header, unsigned pattern)
{
    return key_of((pattern & ADJX_PATTERN_ANY_SOURCE) != 0 ? ADJX_ANY_SOURCE : (int)header->source,
                  (pattern & ADJX_PATTERN_ANY_TAG) != 0 ? ADJX_ANY_TAG : header->tag);
}

void adjx_matcher_init(adjx_matcher_t *matcher)
{
    *matcher = (adjx_matcher_t){.is_indexed = {true}};
    adjx_list_init(&matcher->early_in_order);
}

void adjx_matcher_destroy(adjx_matcher_t *matcher)
{
    /* Their bulk data stays with UCX, where adjx_finalize discards it. */
    ADJX_LIST_EACH (link, &matcher->early_in_order)
        adjx_early_free(adjx_early_of(link, ADJX_PATTERN_ANY));
    adjx_queue_map_destroy(&matcher->posted);
    adjx_queue_map_destroy(&matcher->early);
}

adjx_status_t adjx_matcher_post(adjx_matcher_t *matcher, int source, int tag,
                                adjx_posted_t *receive)
{
    if (!adjx_queue_map_reserve(&matcher->posted, 1))
        return FAIL_QUEUES(matcher->posted);
    receive->order = matcher->receives;
    matcher->posted_wildcards += pattern_of(source, tag) != 0;
    adjx_queue_map_push(&matcher->posted, key_of(source, tag), &receive->link);
    return ADJX_OK;
}

void adjx_matcher_withdraw(adjx_matcher_t *matcher, int source, int tag,
                           const adjx_posted_t *receive)
{
    matcher->posted_wildcards -= pattern_of(source, tag) != 0;
    adjx_queue_map_remove(&matcher->posted, key_of(source, tag), &receive->link);
}

static ADJX_NOINLINE adjx_posted_t *take_among_wildcards(adjx_matcher_t *matcher,
                                                         const adjx_header_t *header)
{
    adjx_posted_t *oldest = NULL;
    unsigned oldest_pattern = 0;
    for (unsigned pattern = 0; pattern < ADJX_PATTERNS; pattern++) {
        adjx_posted_t *const first =
            (adjx_posted_t *)adjx_queue_map_first(&matcher->posted, key_for(header, pattern));
        if (first != NULL && (oldest == NULL || first->order < oldest->order)) {
            oldest = first;
            oldest_pattern = pattern;
        }
    }
    if (oldest != NULL) {
        matcher->posted_wildcards -= oldest_pattern != 0;
        adjx_queue_map_remove(&matcher->posted, key_for(header, oldest_pattern), &oldest->link);
    }
    return oldest;
}

adjx_posted_t *adjx_matcher_take_posted(adjx_matcher_t *matcher, const adjx_header_t *header)
{
    if (matcher->posted_wildcards != 0)
        return take_among_wildcards(matcher, header);
    return (adjx_posted_t *)adjx_queue_map_pop(&matcher->posted, key_for(header, 0));
}

adjx_status_t adjx_matcher_keep_early(adjx_matcher_t *matcher, const adjx_header_t *header,
                                      size_t packet_bytes)
{
    if (!adjx_queue_map_reserve(&matcher->early, ADJX_PATTERN_ANY))
        return FAIL_QUEUES(matcher->early);
    adjx_early_t *const early = adjx_pool_get(offsetof(adjx_early_t, header) + packet_bytes);
    if (early == NULL)
        return ADJX_FAIL_MEMORY(packet_bytes, "a message that came before its receive");
    early->packet_bytes = packet_bytes;
    memcpy((char *)early + offsetof(adjx_early_t, header), header, packet_bytes);
    adjx_list_append(&matcher->early_in_order, &early->links[ADJX_PATTERN_ANY]);
    for (unsigned pattern = 0; pattern < ADJX_PATTERN_ANY; pattern++)
        if (matcher->is_indexed[pattern])
            adjx_queue_map_push(&matcher->early, key_for(header, pattern), &early->links[pattern]);
    return ADJX_OK;
}

static ADJX_COLD adjx_status_t build_index(adjx_matcher_t *matcher, unsigned pattern)
{
    /* A pattern has no more keys than the exact one. */
    if (!adjx_queue_map_reserve(&matcher->early, matcher->early.keys))
        return FAIL_QUEUES(matcher->early);
    ADJX_LIST_EACH (link, &matcher->early_in_order) {
        adjx_early_t *const early = adjx_early_of(link, ADJX_PATTERN_ANY);
        adjx_queue_map_push(&matcher->early, key_for(&early->header, pattern),
                            &early->links[pattern]);
    }
    matcher->is_indexed[pattern] = true;
    return ADJX_OK;
}

adjx_status_t adjx_matcher_find_early(adjx_matcher_t *matcher, int source, int tag,
                                      adjx_early_t **early)
{
    *early = NULL;
    if (adjx_list_is_empty(&matcher->early_in_order))
        return ADJX_OK;
    const unsigned pattern = pattern_of(source, tag);
    if (pattern == ADJX_PATTERN_ANY) {
        *early = adjx_early_of(matcher->early_in_order.next, pattern);
        return ADJX_OK;
    }
    if (!matcher->is_indexed[pattern])
        ADJX_TRY(build_index(matcher, pattern));
    *early = adjx_early_of(adjx_queue_map_first(&matcher->early, key_of(source, tag)), pattern);
    return ADJX_OK;
}

void adjx_matcher_remove_early(adjx_matcher_t *matcher, const adjx_early_t *early)
{
    adjx_list_remove(&early->links[ADJX_PATTERN_ANY]);
    for (unsigned pattern = 0; pattern < ADJX_PATTERN_ANY; pattern++)
        if (matcher->is_indexed[pattern])
            adjx_queue_map_remove(&matcher->early, key_for(&early->header, pattern),
                                  &early->links[pattern]);
}

void adjx_early_free(adjx_early_t *early)
{
    adjx_pool_put(early, offsetof(adjx_early_t, header) + early->packet_bytes);
}
