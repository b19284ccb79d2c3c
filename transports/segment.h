/* Memory that processes on one node can map. The kernel removes it with its last user, so a crash
 * leaves nothing behind. Used under the driver's lock. */
#pragma once

#include "core/base/error.h"

/* What a peer needs to map a segment. With key_bytes 0, nobody can. */
typedef struct {
    uint64_t address;
    uint64_t bytes;
    uint64_t stamp; /* also stored in the segment, to prove that the right one was mapped */
    uint64_t domains;
    uint64_t key_bytes;
    uint64_t is_heap; /* then the key is a path, and the stamp that file's inode */
    char key[152];
} adjx_segment_card_t;

/* A segment of ours, or a peer's as mapped here. */
typedef struct {
    char *base;
    size_t bytes;
    void *handle; /* NULL in a shared heap */
} adjx_segment_t;

/* The memory need not be zeroed. */
adjx_status_t adjx_segment_create(size_t bytes, adjx_segment_t *segment, adjx_segment_card_t *card);

/* Describes the heap of adjx_run --shared-heap, which outlasts adjx. False if there is none. */
bool adjx_segment_find_heap(adjx_segment_t *segment, adjx_segment_card_t *card);

void adjx_segment_destroy(const adjx_segment_t *segment);

/* For a card from this node. False where UCX cannot give a pointer. */
bool adjx_segment_attach(const adjx_segment_card_t *card, adjx_segment_t *segment);
void adjx_segment_detach(const adjx_segment_t *segment);

void adjx_segments_close(void);
