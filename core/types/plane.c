#include "core/types/plane.h"

#define ADD_PARTS(type)                                   \
    for (size_t at = 0; at < bytes; at += sizeof(type)) { \
        type sum = 0;                                     \
        type term = 0;                                    \
        memcpy(&sum, block + at, sizeof sum);             \
        memcpy(&term, packed + at, sizeof term);          \
        sum += term;                                      \
        memcpy(block + at, &sum, sizeof sum);             \
    }

/* With constant arguments, this is a few instructions. */
ADJX_INLINE void move_short_block(adjx_move_t move, char *restrict block, char *restrict packed,
                                  size_t bytes, size_t part_bytes)
{
    if (move == ADJX_MOVE_PACK || move == ADJX_MOVE_PACK_AND_ZERO)
        memcpy(packed, block, bytes);
    if (move == ADJX_MOVE_PACK_AND_ZERO || move == ADJX_MOVE_ZERO)
        memset(block, 0, bytes);
    if (move == ADJX_MOVE_UNPACK)
        memcpy(block, packed, bytes);
    if (move == ADJX_MOVE_ADD && part_bytes == sizeof(double))
        ADD_PARTS(double)
    if (move == ADJX_MOVE_ADD && part_bytes != sizeof(double))
        ADD_PARTS(float)
}

/* `short_bytes` is the block's size as a constant, or 0. */
ADJX_INLINE void move_blocks(adjx_move_t move, adjx_plane_t plane, char *blocks, char *packed,
                             size_t short_bytes, size_t part_bytes, bool is_indexed)
{
    const size_t bytes = short_bytes != 0 ? short_bytes : plane.block_bytes;
    const size_t pitch = move == ADJX_MOVE_ZERO ? 0 : bytes;
    for (; plane.rows > 0;
         plane.rows--, blocks += plane.row_stride, packed += plane.count * pitch) {
#pragma GCC unroll 4
        for (size_t step = 0; step < plane.count; step++) {
            const size_t i =
                is_indexed && move == ADJX_MOVE_PACK_AND_ZERO ? plane.count - 1 - step : step;
            char *const block = blocks + (is_indexed ? (ptrdiff_t)(plane.indices[i] * bytes)
                                                     : (ptrdiff_t)i * plane.stride);
            if (short_bytes != 0)
                move_short_block(move, block, packed + i * pitch, bytes, part_bytes);
            else
                adjx_move_block(move, block, packed + i * pitch, bytes, part_bytes);
        }
    }
}

#define DEFINE_MOVER(shape, move, short_bytes, part, is_indexed)                         \
    static void shape##_##move(const adjx_plane_t *plane, char *blocks, char *packed)    \
    {                                                                                    \
        move_blocks(ADJX_MOVE_##move, *plane, blocks, packed, short_bytes, sizeof(part), \
                    is_indexed);                                                         \
    }

/* Only additions tell the precisions apart. */
#define DEFINE_MOVERS(shape, short_bytes, is_indexed)                                     \
    DEFINE_MOVER(shape, PACK, short_bytes, double, is_indexed)                            \
    DEFINE_MOVER(shape, UNPACK, short_bytes, double, is_indexed)                          \
    DEFINE_MOVER(shape, PACK_AND_ZERO, short_bytes, double, is_indexed)                   \
    DEFINE_MOVER(shape, ZERO, short_bytes, double, is_indexed)                            \
    DEFINE_MOVER(shape##_double, ADD, (short_bytes) % 8 == 0 ? (short_bytes) : 0, double, \
                 is_indexed)                                                              \
    DEFINE_MOVER(shape##_float, ADD, short_bytes, float, is_indexed)

#define MOVERS(shape, part)                                                                 \
    {                                                                                       \
        [ADJX_MOVE_PACK] = shape##_PACK, [ADJX_MOVE_UNPACK] = shape##_UNPACK,               \
        [ADJX_MOVE_PACK_AND_ZERO] = shape##_PACK_AND_ZERO, [ADJX_MOVE_ZERO] = shape##_ZERO, \
        [ADJX_MOVE_ADD] = shape##_##part##_ADD                                              \
    }

/* Blocks of one to four numbers get loops of their own. 0 stands for any other size. */
#define EACH_SIZE(X) X(0) X(4) X(8) X(16) X(24) X(32)

#define DEFINE_SIZE(bytes) \
    DEFINE_MOVERS(strided##bytes, bytes, false) DEFINE_MOVERS(indexed##bytes, bytes, true)
EACH_SIZE(DEFINE_SIZE)

#define ROW(bytes)                                                                    \
    [(bytes) / 4] = {{MOVERS(strided##bytes, float), MOVERS(strided##bytes, double)}, \
                     {MOVERS(indexed##bytes, float), MOVERS(indexed##bytes, double)}},

const adjx_mover_t *adjx_plane_movers(const adjx_plane_t *plane)
{
    static const adjx_mover_t movers[][2][2][ADJX_MOVE_ZERO + 1] = {EACH_SIZE(ROW)};
    const size_t bytes = plane->block_bytes;
    const bool is_short = bytes == 4 || (bytes % 8 == 0 && bytes <= 32);
    return movers[is_short ? bytes / 4 : 0][plane->indices != NULL]
                 [plane->part_bytes == sizeof(double)];
}
