/* MPI's matching rules for one communicator, in constant time with or without wildcards.
 *
 * A receive waits in the queue of its (source, tag), wildcards included, so a message checks at
 * most four queues. An unexpected message waits in the queue of each pattern that could ask for it.
 */
#pragma once

#include "core/base/queue_map.h"
#include "core/protocol/packet.h"

enum {
    ADJX_PATTERN_ANY_TAG = 1,
    ADJX_PATTERN_ANY_SOURCE = 2,
    ADJX_PATTERN_ANY = 3,
    ADJX_PATTERNS = 4
};

typedef struct {
    adjx_link_t link;
    uint64_t order;
} adjx_posted_t;

/* A message that arrived before its receive. */
typedef struct {
    adjx_link_t links[ADJX_PATTERNS];
    uint32_t packet_bytes;
    uint32_t peer; /* its sender, whose credit it counts against */
    /* These serve a message that a matching probe has taken. */
    struct adjx_comm_object *comm;
    uint64_t receives_before;
    uint32_t index;
    adjx_header_t header; /* the rest of the packet follows */
} adjx_unexpected_t;

typedef struct {
    adjx_queue_map_t posted;
    adjx_queue_map_t unexpected;
    adjx_link_t unexpected_in_order; /* the queue of ADJX_PATTERN_ANY */
    uint64_t receives;
    size_t posted_wildcards;
    /* Unexpected messages join the queues of a partial wildcard only once one has been used. */
    bool is_indexed[ADJX_PATTERN_ANY];
} adjx_matcher_t;

void adjx_matcher_init(adjx_matcher_t *matcher);
void adjx_matcher_destroy(adjx_matcher_t *matcher);

adjx_status_t adjx_matcher_post(adjx_matcher_t *matcher, int source, int tag,
                                adjx_posted_t *receive);
void adjx_matcher_withdraw(adjx_matcher_t *matcher, int source, int tag,
                           const adjx_posted_t *receive);

/* Removes and returns the oldest receive that takes this message, or NULL. */
adjx_posted_t *adjx_matcher_take_posted(adjx_matcher_t *matcher, const adjx_header_t *header);

adjx_status_t adjx_matcher_keep_unexpected(adjx_matcher_t *matcher, uint32_t peer,
                                           const adjx_header_t *header, size_t packet_bytes);

/* The oldest unexpected message that a receive would take, or NULL. */
adjx_status_t adjx_matcher_find_unexpected(adjx_matcher_t *matcher, int source, int tag,
                                           adjx_unexpected_t **unexpected);
void adjx_matcher_remove_unexpected(adjx_matcher_t *matcher, const adjx_unexpected_t *unexpected);
void adjx_unexpected_free(adjx_unexpected_t *unexpected);

ADJX_INLINE bool adjx_matcher_is_empty(const adjx_matcher_t *matcher)
{
    return matcher->posted.keys + matcher->unexpected.keys == 0;
}

/* The message that a link in the queue of `pattern` belongs to. NULL for NULL. */
ADJX_INLINE adjx_unexpected_t *adjx_unexpected_of(adjx_link_t *link, unsigned pattern)
{
    return link != NULL ? ADJX_CONTAINER_OF(link - pattern, adjx_unexpected_t, links) : NULL;
}
