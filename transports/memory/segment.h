/* Memory that processes of one user on one node can map. The kernel removes it with its last user,
 * so a crash leaves nothing behind. Used under the driver's lock. */
#pragma once

#include "core/base/error.h"

typedef enum {
    ADJX_SEGMENT_PRIVATE, /* no peer can map it */
    ADJX_SEGMENT_SYSV,
    ADJX_SEGMENT_HEAP /* the file behind adjx_run --shared-heap */
} adjx_segment_kind_t;

/* What a peer needs to map a segment. */
typedef struct {
    uint64_t bytes;
    /* Proves that the right one was mapped: a number that is also stored in a System V segment, or
     * the inode of a heap's file. */
    uint64_t stamp;
    int32_t id;      /* a System V segment's, or the descriptor of a heap's file */
    int32_t process; /* that holds this descriptor */
    uint64_t kind;   /* an adjx_segment_kind_t */
} adjx_segment_card_t;

/* A segment of ours, or a peer's as mapped here. */
typedef struct {
    char *base;
    size_t bytes;
    struct adjx_attachment *attachment; /* NULL in our own shared heap */
} adjx_segment_t;

/* The memory need not be zeroed. A forked child gets a copy of it if `holds_user_data`, and
 * otherwise nothing. */
adjx_status_t adjx_segment_create(size_t bytes, bool holds_user_data, adjx_segment_t *segment,
                                  adjx_segment_card_t *card);

/* Describes the heap of adjx_run --shared-heap, which outlasts adjx. False if there is none. */
bool adjx_segment_find_heap(adjx_segment_t *segment, adjx_segment_card_t *card);

/* For a card from this node. False where the segment cannot be reached. A forked child can read the
 * memory, but not write to it. */
bool adjx_segment_attach(const adjx_segment_card_t *card, adjx_segment_t *segment);

/* Unmaps a segment that was created or attached. */
void adjx_segment_close(const adjx_segment_t *segment);
