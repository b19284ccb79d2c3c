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

ADJX_INLINE bool adds(adjx_move_t move)
{
    return move == ADJX_MOVE_ADD || move == ADJX_MOVE_ADD_AND_ZERO;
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
    if (adds(move) && part_bytes == sizeof(double))
        ADD_PARTS(double)
    if (adds(move) && part_bytes != sizeof(double))
        ADD_PARTS(float)
    if (move == ADJX_MOVE_ADD_AND_ZERO)
        memset(packed, 0, bytes);
}

/* `short_bytes` is the block's size as a constant, or 0. */
ADJX_INLINE void move_blocks(adjx_move_t move, adjx_plane_t plane, size_t short_bytes,
                             size_t part_bytes, bool is_indexed)
{
    const size_t bytes = short_bytes != 0 ? short_bytes : plane.block_bytes;
    const size_t pitch = move == ADJX_MOVE_ZERO ? 0 : bytes;
    for (; plane.rows > 0;
         plane.rows--, plane.blocks += plane.row_stride, plane.packed += plane.count * pitch) {
#pragma GCC unroll 4
        for (size_t step = 0; step < plane.count; step++) {
            const size_t i =
                is_indexed && move == ADJX_MOVE_PACK_AND_ZERO ? plane.count - 1 - step : step;
            char *const block = plane.blocks + (is_indexed ? (ptrdiff_t)(plane.indices[i] * bytes)
                                                           : (ptrdiff_t)i * plane.stride);
            if (short_bytes != 0)
                move_short_block(move, block, plane.packed + i * pitch, bytes, part_bytes);
            else
                adjx_move_block(move, block, plane.packed + i * pitch, bytes, part_bytes);
        }
    }
}

ADJX_INLINE void move_sized(adjx_move_t move, adjx_plane_t plane, size_t short_bytes)
{
    const bool has_doubles = plane.part_bytes == sizeof(double);
    if (adds(move) && !has_doubles && plane.indices != NULL)
        move_blocks(move, plane, short_bytes, sizeof(float), true);
    else if (adds(move) && !has_doubles)
        move_blocks(move, plane, short_bytes, sizeof(float), false);
    else if (plane.indices != NULL)
        move_blocks(move, plane, short_bytes, sizeof(double), true);
    else
        move_blocks(move, plane, short_bytes, sizeof(double), false);
}

/* The sizes of one to four numbers get loops of their own. */
#define DEFINE_MOVE(name, move)                                     \
    static void name(const adjx_plane_t *plane)                     \
    {                                                               \
        if (plane->block_bytes == 8)                                \
            move_sized(move, *plane, 8);                            \
        else if (plane->block_bytes == 16)                          \
            move_sized(move, *plane, 16);                           \
        else if (plane->block_bytes == 24)                          \
            move_sized(move, *plane, 24);                           \
        else if (plane->block_bytes == 32)                          \
            move_sized(move, *plane, 32);                           \
        else if (plane->block_bytes == 4 && !adds(move))            \
            move_sized(move, *plane, 4);                            \
        else if (plane->block_bytes == 4 && plane->indices != NULL) \
            move_blocks(move, *plane, 4, 4, true);                  \
        else if (plane->block_bytes == 4)                           \
            move_blocks(move, *plane, 4, 4, false);                 \
        else                                                        \
            move_sized(move, *plane, 0);                            \
    }

DEFINE_MOVE(pack_plane, ADJX_MOVE_PACK)
DEFINE_MOVE(unpack_plane, ADJX_MOVE_UNPACK)
DEFINE_MOVE(pack_and_zero_plane, ADJX_MOVE_PACK_AND_ZERO)
DEFINE_MOVE(add_plane, ADJX_MOVE_ADD)
DEFINE_MOVE(add_and_zero_plane, ADJX_MOVE_ADD_AND_ZERO)
DEFINE_MOVE(zero_plane, ADJX_MOVE_ZERO)

void adjx_move_plane(adjx_move_t move, const adjx_plane_t *plane)
{
    static void (*const movers[])(const adjx_plane_t *plane) = {
        [ADJX_MOVE_PACK] = pack_plane,
        [ADJX_MOVE_UNPACK] = unpack_plane,
        [ADJX_MOVE_PACK_AND_ZERO] = pack_and_zero_plane,
        [ADJX_MOVE_ADD] = add_plane,
        [ADJX_MOVE_ADD_AND_ZERO] = add_and_zero_plane,
        [ADJX_MOVE_ZERO] = zero_plane,
    };
    movers[move](plane);
}
