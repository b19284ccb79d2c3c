#include "core/types/cursor.h"

/* Moves what it can of the current run. Returns the bytes moved. */
ADJX_INLINE size_t walk_run(adjx_cursor_t *cursor, adjx_move_t move, char *packed, size_t bytes)
{
    const adjx_run_t *const run = &cursor->layout->runs[cursor->run];
    const size_t scale = adjx_max(cursor->width, 1);
    const size_t part_bytes = adjx_elements[run->element].part_bytes;
    const size_t block_bytes = run->block_bytes * scale;
    const ptrdiff_t stride = run->stride * (ptrdiff_t)scale;
    char *const first = cursor->item + run->offset * (ptrdiff_t)scale;
    const size_t blocks = run->blocks;

    size_t block = cursor->block;
    size_t moved = 0;
    /* A run of one block is not worth the engine's call. */
    if (cursor->within_block == 0 && blocks > 1 && bytes >= block_bytes &&
        move != ADJX_MOVE_ADD_AND_ZERO) {
        const size_t count = adjx_min(blocks - block, bytes / block_bytes);
        const adjx_plane_t plane = {.count = count,
                                    .stride = stride,
                                    .rows = 1,
                                    .block_bytes = block_bytes,
                                    .part_bytes = part_bytes};
        adjx_plane_movers(&plane)[move](&plane, first + (ptrdiff_t)block * stride,
                                        move == ADJX_MOVE_ZERO ? first : packed);
        block += count;
        moved = count * block_bytes;
    }
    if (moved == 0) {
        moved = adjx_min(bytes, block_bytes - cursor->within_block);
        if (cursor->width != 0)
            moved &= ~(part_bytes - 1);
        adjx_move_block(move, first + (ptrdiff_t)block * stride + cursor->within_block, packed,
                        moved, part_bytes);
        cursor->within_block += moved;
        if (cursor->within_block == block_bytes) {
            cursor->within_block = 0;
            block++;
        }
    }
    cursor->block = block;
    return moved;
}

ADJX_INLINE size_t walk(adjx_cursor_t *shared, adjx_move_t move, char *packed, size_t bytes)
{
    /* A local copy stays in registers, though the moves write through char pointers. */
    adjx_cursor_t cursor = *shared;
    const adjx_layout_t *const layout = cursor.layout;
    size_t moved = 0;
    while (moved < bytes) {
        const adjx_run_t *const run = &layout->runs[cursor.run];
        if (cursor.block < run->blocks &&
            (cursor.width == 0 || adjx_elements[run->element].can_be_active)) {
            const size_t step = walk_run(
                &cursor, move, move == ADJX_MOVE_ZERO ? packed : packed + moved, bytes - moved);
            moved += step;
            if (step == 0)
                break;
            if (cursor.block < run->blocks)
                continue;
        }
        cursor.block = 0;
        if (++cursor.run == layout->run_count) {
            cursor.run = 0;
            cursor.item += layout->extent * (ptrdiff_t)adjx_max(cursor.width, 1);
        }
    }
    *shared = cursor;
    return moved;
}

/* One copy of the loops for each move. */
ADJX_NOINLINE size_t adjx_cursor_walk(adjx_cursor_t *cursor, adjx_move_t move, char *packed,
                                      size_t bytes)
{
    switch (move) {
    case ADJX_MOVE_PACK:
        return walk(cursor, ADJX_MOVE_PACK, packed, bytes);
    case ADJX_MOVE_UNPACK:
        return walk(cursor, ADJX_MOVE_UNPACK, packed, bytes);
    case ADJX_MOVE_PACK_AND_ZERO:
        return walk(cursor, ADJX_MOVE_PACK_AND_ZERO, packed, bytes);
    case ADJX_MOVE_ADD:
        return walk(cursor, ADJX_MOVE_ADD, packed, bytes);
    case ADJX_MOVE_ADD_AND_ZERO:
        return walk(cursor, ADJX_MOVE_ADD_AND_ZERO, packed, bytes);
    case ADJX_MOVE_ZERO:
        return walk(cursor, ADJX_MOVE_ZERO, packed, bytes);
    }
    return 0;
}
