/* The input or the output of a collective on one rank: parts of one type at places in a buffer. */
#pragma once

#include "core/collective/job.h"
#include "core/types/cursor.h"

/* Shared by a request and its tape record. The counts are followed by the places. */
typedef struct {
    size_t references;
    size_t parts;
    size_t counts[];
} adjx_part_list_t;

typedef struct {
    adjx_layout_t *layout;  /* NULL where the rank has no such side */
    adjx_part_list_t *list; /* NULL for equal parts, end to end */
    size_t parts;
    size_t count;    /* of each equal part */
    ptrdiff_t first; /* their place, in items */
    size_t items;
    bool is_contiguous; /* the buffer is its own packed form */
} adjx_side_t;

adjx_status_t adjx_part_list_create(size_t parts, adjx_part_list_t **list);

ADJX_INLINE ptrdiff_t *adjx_part_places(adjx_part_list_t *list)
{
    return (ptrdiff_t *)(list->counts + list->parts);
}

void adjx_side_retain(const adjx_side_t *side);
void adjx_side_release(const adjx_side_t *side);

/* Moves the whole side. `width` is 0 for values. */
void adjx_side_move(const adjx_side_t *side, adjx_move_t move, const void *buffer, size_t width,
                    const char *packed);

/* The side's packed form, with no data yet. */
ADJX_INLINE adjx_packed_t adjx_side_packed(const adjx_side_t *side, size_t width)
{
    if (side->layout == NULL)
        return (adjx_packed_t){0};
    return (adjx_packed_t){NULL, side->parts,
                           width == 0 ? side->layout->bytes : side->layout->active_bytes * width,
                           side->count, side->list != NULL ? side->list->counts : NULL};
}

ADJX_INLINE char *adjx_side_place(const adjx_side_t *side, const void *buffer, size_t width,
                                  ptrdiff_t place)
{
    return (char *)((uintptr_t)buffer +
                    (uintptr_t)(place * side->layout->extent * (ptrdiff_t)adjx_max(width, 1)));
}
