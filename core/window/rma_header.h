/* An RMA request as it travels to its target, and what both of its ends do to memory. */
#pragma once

#include "core/protocol/active_message.h"
#include "core/types/cursor.h"
#include "core/window/window.h"

typedef enum {
    ADJX_ACTION_WRITE,
    ADJX_ACTION_ADD,
    ADJX_ACTION_READ,
    ADJX_ACTION_TAKE /* read, and zero */
} adjx_action_t;

enum {
    ADJX_RMA_LOCKED = 1,    /* it is under a lock, so no fence will come to apply it */
    ADJX_RMA_RECORDED = 2,  /* it takes a ticket */
    ADJX_RMA_REVERSES = 4,  /* it waits for its ticket's turn */
    ADJX_RMA_MARK = 8,      /* it has no data, and stands for the origin's own loads and stores */
    ADJX_RMA_ACQUIRES = 16, /* a mark that takes a lock, which is exclusive if it writes */
    ADJX_RMA_RELEASES = 32, /* a mark that gives a lock back */
    ADJX_RMA_REPLAYED = 64  /* adjx_tape_execute_entry made it */
};

/* The target's layout follows, and then any data. A reply is data alone. */
typedef struct {
    uint64_t offset;
    uint64_t count;
    uint64_t bytes[2]; /* of values, and of shadows */
    uint64_t op;
    uint64_t ticket;      /* the token of the request that it reverses */
    uint64_t barriers;    /* fences and blocking collectives that the origin has recorded */
    uint64_t collectives; /* adjx_window_collectives, at the origin */
    uint32_t sweeps;      /* adjx_window_sweep_count, at the origin */
    int32_t label;        /* of the origin's sweep, for a request that reverses another */
    uint32_t width;
    int32_t origin;
    uint32_t window;
    uint32_t shadow_window; /* whose values are the shadows; 0 for the window's own */
    uint32_t action;
    uint32_t flags;
} adjx_rma_header_t;

ADJX_INLINE const adjx_rma_header_t *adjx_rma_header_of(const adjx_arrival_t *arrival)
{
    return (const adjx_rma_header_t *)(const void *)arrival->data;
}

ADJX_INLINE const adjx_layout_t *adjx_rma_target_layout(const adjx_rma_header_t *rma)
{
    return (const adjx_layout_t *)(rma + 1);
}

ADJX_INLINE size_t adjx_rma_header_bytes(const adjx_layout_t *layout)
{
    return sizeof(adjx_rma_header_t) + sizeof *layout + layout->run_count * sizeof *layout->runs;
}

ADJX_INLINE bool adjx_action_reads(adjx_action_t action)
{
    return action >= ADJX_ACTION_READ;
}

/* Half 0 is the values, and half 1 the shadows. `shadows` may be NULL. */
ADJX_INLINE adjx_cursor_t adjx_part_cursor(const adjx_window_object_t *window,
                                           const adjx_window_object_t *shadows, int rank,
                                           const adjx_layout_t *layout, size_t offset, size_t half,
                                           size_t width)
{
    char *const shadow = shadows != NULL ? shadows->parts[rank].values : window->parts[rank].shadow;
    if (half == 0)
        return adjx_cursor_at(layout, window->parts[rank].values + offset, 0);
    return adjx_cursor_at(layout, shadow != NULL ? shadow + offset * width : NULL, width);
}

/* A cursor with no memory reads as zeros, and drops what is written. */
static inline void adjx_action_apply(adjx_action_t action, adjx_cursor_t cursor, char *packed,
                                     size_t bytes)
{
    static const adjx_move_t moves[] = {[ADJX_ACTION_WRITE] = ADJX_MOVE_UNPACK,
                                        [ADJX_ACTION_ADD] = ADJX_MOVE_ADD,
                                        [ADJX_ACTION_READ] = ADJX_MOVE_PACK,
                                        [ADJX_ACTION_TAKE] = ADJX_MOVE_PACK_AND_ZERO};
    if (cursor.item != NULL)
        (void)adjx_cursor_move(&cursor, moves[action], packed, bytes);
    else if (adjx_action_reads(action))
        memset(packed, 0, bytes);
}
