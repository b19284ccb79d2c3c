#include "core/object/match.h"

#include "core/base/pool.h"
#include "core/protocol/credit.h"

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
    adjx_list_init(&matcher->unexpected_in_order);
}

void adjx_matcher_destroy(adjx_matcher_t *matcher)
{
    /* The data of a rendezvous stays with UCX, where adjx_finalize discards it. */
    ADJX_LIST_EACH (link, &matcher->unexpected_in_order)
        adjx_unexpected_free(adjx_unexpected_of(link, ADJX_PATTERN_ANY));
    adjx_queue_map_destroy(&matcher->posted);
    adjx_queue_map_destroy(&matcher->unexpected);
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

adjx_status_t adjx_matcher_keep_unexpected(adjx_matcher_t *matcher, uint32_t peer,
                                           const adjx_header_t *header, size_t packet_bytes)
{
    if (!adjx_queue_map_reserve(&matcher->unexpected, ADJX_PATTERN_ANY))
        return FAIL_QUEUES(matcher->unexpected);
    adjx_unexpected_t *const unexpected =
        adjx_pool_get(offsetof(adjx_unexpected_t, header) + packet_bytes);
    if (unexpected == NULL)
        return ADJX_FAIL_MEMORY(packet_bytes, "a message that came before its receive");
    unexpected->packet_bytes = (uint32_t)packet_bytes;
    unexpected->peer = peer;
    adjx_credit_hold(peer, adjx_packet_load(header, packet_bytes) + ADJX_CREDIT_OVERHEAD);
    memcpy((char *)unexpected + offsetof(adjx_unexpected_t, header), header, packet_bytes);
    adjx_list_append(&matcher->unexpected_in_order, &unexpected->links[ADJX_PATTERN_ANY]);
    for (unsigned pattern = 0; pattern < ADJX_PATTERN_ANY; pattern++)
        if (matcher->is_indexed[pattern])
            adjx_queue_map_push(&matcher->unexpected, key_for(header, pattern),
                                &unexpected->links[pattern]);
    return ADJX_OK;
}

static ADJX_COLD adjx_status_t build_index(adjx_matcher_t *matcher, unsigned pattern)
{
    /* A pattern has no more keys than the exact one. */
    if (!adjx_queue_map_reserve(&matcher->unexpected, matcher->unexpected.keys))
        return FAIL_QUEUES(matcher->unexpected);
    ADJX_LIST_EACH (link, &matcher->unexpected_in_order) {
        adjx_unexpected_t *const unexpected = adjx_unexpected_of(link, ADJX_PATTERN_ANY);
        adjx_queue_map_push(&matcher->unexpected, key_for(&unexpected->header, pattern),
                            &unexpected->links[pattern]);
    }
    matcher->is_indexed[pattern] = true;
    return ADJX_OK;
}

adjx_status_t adjx_matcher_find_unexpected(adjx_matcher_t *matcher, int source, int tag,
                                           adjx_unexpected_t **unexpected)
{
    *unexpected = NULL;
    if (adjx_list_is_empty(&matcher->unexpected_in_order))
        return ADJX_OK;
    const unsigned pattern = pattern_of(source, tag);
    if (pattern == ADJX_PATTERN_ANY) {
        *unexpected = adjx_unexpected_of(matcher->unexpected_in_order.next, pattern);
        return ADJX_OK;
    }
    if (!matcher->is_indexed[pattern])
        ADJX_TRY(build_index(matcher, pattern));
    *unexpected = adjx_unexpected_of(
        adjx_queue_map_first(&matcher->unexpected, key_of(source, tag)), pattern);
    return ADJX_OK;
}

void adjx_matcher_remove_unexpected(adjx_matcher_t *matcher, const adjx_unexpected_t *unexpected)
{
    adjx_list_remove(&unexpected->links[ADJX_PATTERN_ANY]);
    for (unsigned pattern = 0; pattern < ADJX_PATTERN_ANY; pattern++)
        if (matcher->is_indexed[pattern])
            adjx_queue_map_remove(&matcher->unexpected, key_for(&unexpected->header, pattern),
                                  &unexpected->links[pattern]);
}

void adjx_unexpected_free(adjx_unexpected_t *unexpected)
{
    if (unexpected->header.source != (uint32_t)ADJX_PROC_NULL)
        adjx_credit_release(unexpected->peer,
                            adjx_packet_load(&unexpected->header, unexpected->packet_bytes) +
                                ADJX_CREDIT_OVERHEAD);
    adjx_pool_put(unexpected, offsetof(adjx_unexpected_t, header) + unexpected->packet_bytes);
}
