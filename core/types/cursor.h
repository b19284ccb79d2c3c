/* Moves data between a buffer with a layout and its packed form, a part at a time.
 *
 * A shadow of width k is its buffer with every offset and length multiplied by k, and its packed
 * form leaves out the elements that cannot be active. */
#pragma once

#include "core/types/layout.h"
#include "core/types/plane.h"

typedef struct {
    const adjx_layout_t *layout;
    char *item;   /* in a dense layout, the next byte */
    size_t width; /* 0 for values */
    size_t run;
    size_t block;
    size_t within_block;
} adjx_cursor_t;

ADJX_INLINE adjx_cursor_t adjx_cursor_at(const adjx_layout_t *layout, const void *buffer,
                                         size_t width)
{
    return (adjx_cursor_t){.layout = layout, .item = (char *)(uintptr_t)buffer, .width = width};
}

/* On memory that holds the packed form itself. */
ADJX_INLINE adjx_cursor_t adjx_cursor_of_bytes(const void *packed)
{
    return adjx_cursor_at(adjx_handle_object(&adjx_layouts, ADJX_ELEMENT_BYTE), packed, 0);
}

size_t adjx_cursor_walk(adjx_cursor_t *cursor, adjx_move_t move, char *packed, size_t bytes);

/* Moves the next `bytes` packed bytes, and returns how many it moved. That is fewer only in a
 * shadow, where it never stops inside a real number. */
ADJX_INLINE size_t adjx_cursor_move(adjx_cursor_t *cursor, adjx_move_t move, const void *packed,
                                    size_t bytes)
{
    char *const stream = (char *)(uintptr_t)packed;
    if (ADJX_UNLIKELY(bytes == 0))
        return 0;
    if (ADJX_UNLIKELY(!cursor->layout->is_dense)) {
        /* With a copy, the caller's cursor can stay in registers. */
        adjx_cursor_t walker = *cursor;
        bytes = adjx_cursor_walk(&walker, move, stream, bytes);
        *cursor = walker;
        return bytes;
    }
    const size_t part_bytes = cursor->layout->alignment;
    if (cursor->width != 0)
        bytes &= ~(part_bytes - 1);
    adjx_move_block(move, cursor->item, stream, bytes, part_bytes);
    cursor->item += bytes;
    return bytes;
}

/* The first `bytes` packed bytes of a buffer, in one go. */
ADJX_INLINE void adjx_move(adjx_move_t move, const adjx_layout_t *layout, const void *buffer,
                           size_t width, const void *packed, size_t bytes)
{
    if (ADJX_LIKELY(layout->is_dense && bytes != 0)) {
        adjx_move_block(move, (char *)(uintptr_t)buffer, (char *)(uintptr_t)packed,
                        width != 0 ? bytes & ~((size_t)layout->alignment - 1) : bytes,
                        layout->alignment);
        return;
    }
    adjx_cursor_t cursor = adjx_cursor_at(layout, buffer, width);
    (void)adjx_cursor_move(&cursor, move, packed, bytes);
}
