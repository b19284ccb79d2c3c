#include "core/plan/piece.h"

#include "core/base/array.h"

static bool is_run(const int64_t *indices, size_t count)
{
    size_t i = 1;
    while (i < count && indices[i] == indices[i - 1] + 1)
        i++;
    return i == count;
}

static adjx_status_t lay_out_list(const adjx_clause_t *clause, adjx_piece_t *piece)
{
    const size_t row_bytes = piece->bytes / clause->index_count;
    piece->depth = 1;
    if (is_run(clause->indices, clause->index_count)) {
        piece->offset = (size_t)clause->indices[0] * row_bytes;
        piece->block_bytes = piece->bytes;
        piece->counts[0] = 1;
        return ADJX_OK;
    }
    piece->block_bytes = piece->strides[0] = row_bytes;
    piece->counts[0] = clause->index_count;
    ADJX_TRY(adjx_array_create(&piece->indices, clause->index_count, sizeof *piece->indices,
                               "an index list"));
    for (size_t i = 0; i < clause->index_count; i++)
        piece->indices[i] = (uint32_t)clause->indices[i];
    return ADJX_OK;
}

/* Dimensions join the block, or the loop inside them, wherever they continue it. */
static void lay_out_box(const adjx_field_t *field, const adjx_clause_t *clause, adjx_piece_t *piece)
{
    size_t pitch = piece->block_bytes = adjx_elements[field->element].bytes;
    for (size_t axis = field->dimensions; axis-- > 0; pitch *= (size_t)field->extents[axis]) {
        const size_t count = adjx_slice_length(&clause->slices[axis]);
        piece->offset += (size_t)clause->slices[axis].begin * pitch;
        if (count == 1)
            continue;
        const size_t stride = (size_t)clause->slices[axis].step * pitch;
        const size_t inner = piece->depth - 1;
        if (piece->depth == 0 && stride == piece->block_bytes) {
            piece->block_bytes *= count;
        } else if (piece->depth != 0 && stride == piece->counts[inner] * piece->strides[inner]) {
            piece->counts[inner] *= count;
        } else {
            piece->counts[piece->depth] = count;
            piece->strides[piece->depth++] = stride;
        }
    }
    if (piece->depth == 0)
        piece->counts[piece->depth++] = 1;
}

adjx_status_t adjx_piece_create(const adjx_schedule_t *schedule, const adjx_clause_t *clause,
                                adjx_piece_t *piece)
{
    const adjx_field_t *const field = &schedule->fields[clause->field];
    const adjx_element_info_t *const element = &adjx_elements[field->element];
    *piece = (adjx_piece_t){.bytes = clause->count * element->bytes,
                            .field = (uint32_t)clause->field,
                            .part_bytes = element->part_bytes,
                            .can_be_active = element->can_be_active,
                            .adds = clause->kind == ADJX_STEP_ADD};
    if (clause->is_indexed)
        return lay_out_list(clause, piece);
    lay_out_box(field, clause, piece);
    return ADJX_OK;
}

/* Steps the loops from `level` outwards. Returns false past their end. */
ADJX_INLINE bool step_loops(const adjx_piece_t *piece, size_t level, size_t *counters,
                            size_t *offset)
{
    for (; level < piece->depth; level++) {
        *offset += piece->strides[level];
        if (++counters[level] < piece->counts[level])
            return true;
        *offset -= piece->counts[level] * piece->strides[level];
        counters[level] = 0;
    }
    return false;
}

/* ---- Moving ---- */

/* The two innermost loops. */
typedef struct {
    char *field;
    char *packed;
    const uint32_t *indices;
    size_t count;
    size_t stride;
    size_t rows;
    size_t row_stride;
    size_t block_bytes;
    size_t part_bytes;
} plane_t;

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
ADJX_INLINE void move_blocks(adjx_move_t move, plane_t plane, size_t short_bytes, size_t part_bytes,
                             bool is_indexed)
{
    const size_t bytes = short_bytes != 0 ? short_bytes : plane.block_bytes;
    for (; plane.rows > 0;
         plane.rows--, plane.field += plane.row_stride, plane.packed += plane.count * bytes) {
#pragma GCC unroll 4
        for (size_t step = 0; step < plane.count; step++) {
            const size_t i =
                is_indexed && move == ADJX_MOVE_PACK_AND_ZERO ? plane.count - 1 - step : step;
            char *const block =
                plane.field + (is_indexed ? plane.indices[i] * bytes : i * plane.stride);
            if (short_bytes != 0)
                move_short_block(move, block, plane.packed + i * bytes, bytes, part_bytes);
            else
                adjx_move_block(move, block, plane.packed + i * bytes, bytes, part_bytes);
        }
    }
}

ADJX_INLINE void move_sized(adjx_move_t move, plane_t plane, size_t short_bytes)
{
    const bool has_doubles = plane.part_bytes == sizeof(double);
    if (move == ADJX_MOVE_ADD && !has_doubles && plane.indices != NULL)
        move_blocks(move, plane, short_bytes, sizeof(float), true);
    else if (move == ADJX_MOVE_ADD && !has_doubles)
        move_blocks(move, plane, short_bytes, sizeof(float), false);
    else if (plane.indices != NULL)
        move_blocks(move, plane, short_bytes, sizeof(double), true);
    else
        move_blocks(move, plane, short_bytes, sizeof(double), false);
}

/* The sizes of one to four numbers get loops of their own. */
#define DEFINE_MOVE(name, move)                                      \
    static void name(const plane_t *plane)                           \
    {                                                                \
        if (plane->block_bytes == 8)                                 \
            move_sized(move, *plane, 8);                             \
        else if (plane->block_bytes == 16)                           \
            move_sized(move, *plane, 16);                            \
        else if (plane->block_bytes == 24)                           \
            move_sized(move, *plane, 24);                            \
        else if (plane->block_bytes == 32)                           \
            move_sized(move, *plane, 32);                            \
        else if (plane->block_bytes == 4 && (move) != ADJX_MOVE_ADD) \
            move_sized(move, *plane, 4);                             \
        else if (plane->block_bytes == 4 && plane->indices != NULL)  \
            move_blocks(move, *plane, 4, 4, true);                   \
        else if (plane->block_bytes == 4)                            \
            move_blocks(move, *plane, 4, 4, false);                  \
        else                                                         \
            move_sized(move, *plane, 0);                             \
    }

DEFINE_MOVE(pack_plane, ADJX_MOVE_PACK)
DEFINE_MOVE(unpack_plane, ADJX_MOVE_UNPACK)
DEFINE_MOVE(pack_and_zero_plane, ADJX_MOVE_PACK_AND_ZERO)
DEFINE_MOVE(add_plane, ADJX_MOVE_ADD)

/* NOLINTNEXTLINE(readability-non-const-parameter): packing writes to it through `plane` */
void adjx_piece_move(const adjx_piece_t *piece, adjx_move_t move, char *field, char *packed,
                     size_t width)
{
    static void (*const movers[])(const plane_t *plane) = {
        [ADJX_MOVE_PACK] = pack_plane,
        [ADJX_MOVE_UNPACK] = unpack_plane,
        [ADJX_MOVE_PACK_AND_ZERO] = pack_and_zero_plane,
        [ADJX_MOVE_ADD] = add_plane,
    };
    size_t counters[ADJX_MAX_DIMENSIONS] = {0};
    size_t offset = piece->offset;
    plane_t plane = {NULL,
                     packed,
                     piece->indices,
                     piece->counts[0],
                     piece->strides[0] * width,
                     piece->depth > 1 ? piece->counts[1] : 1,
                     piece->strides[1] * width,
                     piece->block_bytes * width,
                     piece->part_bytes};
    do {
        plane.field = field + offset * width;
        movers[move](&plane);
        plane.packed += plane.rows * plane.count * plane.block_bytes;
    } while (step_loops(piece, 2, counters, &offset));
}

/* ---- Finding overlaps ---- */

static bool mark_range(uint64_t *marks, size_t begin, size_t end, bool sets)
{
    bool is_marked = false;
    for (size_t bit = begin; bit < end;) {
        const size_t count = adjx_min(end - bit, 64 - bit % 64);
        const uint64_t mask = UINT64_MAX >> (64 - count) << bit % 64;
        is_marked |= (marks[bit / 64] & mask) != 0;
        if (sets)
            marks[bit / 64] |= mask;
        bit += count;
    }
    return is_marked;
}

bool adjx_piece_mark(const adjx_piece_t *piece, size_t unit, uint64_t *marks, bool sets)
{
    size_t counters[ADJX_MAX_DIMENSIONS] = {0};
    size_t offset = piece->offset;
    bool is_marked = false;
    do {
        for (size_t i = 0; i < piece->counts[0]; i++) {
            const size_t block =
                offset + (piece->indices != NULL ? piece->indices[i] : i) * piece->strides[0];
            is_marked |= mark_range(marks, block / unit, (block + piece->block_bytes) / unit, sets);
        }
    } while (step_loops(piece, 1, counters, &offset));
    return is_marked;
}
