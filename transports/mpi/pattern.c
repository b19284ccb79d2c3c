#include "transports/mpi/pattern.h"

#include "transports/mpi/host.h"

#include <limits.h>

const adjx_pattern_info_t adjx_patterns[] = {
#define DESCRIBE(name, transpose, reduces, word) {ADJX_##transpose, reduces, word},
    ADJX_PATTERN_TABLE(DESCRIBE)
#undef DESCRIBE
};

size_t adjx_largest_mpi_bytes = (size_t)1 << 30;

/* Returns from the function with the blocking or the nonblocking form. */
#define RETURN_CALL(batch, blocking, nonblocking, ...)      \
    do {                                                    \
        if ((batch)->is_blocking)                           \
            return ADJX_MPI(blocking, __VA_ARGS__);         \
        MPI_Request *request = NULL;                        \
        ADJX_TRY(adjx_batch_request(batch, &request));      \
        return ADJX_MPI(nonblocking, __VA_ARGS__, request); \
    } while (0)

/* ---- Reductions ---- */

ADJX_INLINE adjx_status_t reduce_segment(adjx_batch_t *batch, const adjx_pattern_call_t *call,
                                         const void *in, void *out, int count)
{
    MPI_Datatype type = call->reduction.type;
    MPI_Op op = call->reduction.op;
    const void *const from = in == out ? MPI_IN_PLACE : in;
    if (call->pattern == ADJX_ALLREDUCE)
        RETURN_CALL(batch, MPI_Allreduce, MPI_Iallreduce, from, out, count, type, op, call->comm);
    if (call->pattern == ADJX_SCAN)
        RETURN_CALL(batch, MPI_Scan, MPI_Iscan, from, out, count, type, op, call->comm);
    if (call->pattern == ADJX_EXSCAN)
        RETURN_CALL(batch, MPI_Exscan, MPI_Iexscan, from, out, count, type, op, call->comm);
    RETURN_CALL(batch, MPI_Reduce, MPI_Ireduce, from, out, count, type, op, call->root, call->comm);
}

/* `out` is NULL away from a root. */
ADJX_INLINE adjx_status_t reduce(adjx_batch_t *batch, const adjx_pattern_call_t *call,
                                 const char *in, char *out, size_t bytes)
{
    const size_t operand = call->reduction.bytes;
    for (size_t at = 0; at < bytes;) {
        const size_t count = adjx_max(adjx_min(bytes - at, adjx_largest_mpi_bytes) / operand, 1);
        ADJX_TRY(reduce_segment(batch, call, in + at, out != NULL ? out + at : NULL, (int)count));
        at += count * operand;
    }
    return ADJX_OK;
}

static adjx_status_t reduce_to_each_rank(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    adjx_pattern_call_t to_one = *call;
    const char *in = call->in.data;
    for (to_one.root = 0; to_one.root < call->size; to_one.root++) {
        const size_t bytes = adjx_packed_part_bytes(&call->in, (size_t)to_one.root);
        ADJX_TRY(
            reduce(batch, &to_one, in, to_one.root == call->rank ? call->out.data : NULL, bytes));
        in += bytes;
    }
    return ADJX_OK;
}

/* Counts in units of `unit` bytes, followed by their displacements. */
static adjx_status_t list_counts(adjx_batch_t *batch, const adjx_packed_t *packed, size_t unit,
                                 int **counts)
{
    void *memory = NULL;
    ADJX_TRY(adjx_batch_memory(batch, 2 * packed->parts * sizeof(int), &memory));
    *counts = memory;
    int displacement = 0;
    for (size_t part = 0; part < packed->parts; part++) {
        (*counts)[part] = (int)(adjx_packed_part_bytes(packed, part) / unit);
        (*counts)[packed->parts + part] = displacement;
        displacement += (*counts)[part];
    }
    return ADJX_OK;
}

static adjx_status_t reduce_scatter(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    const adjx_mpi_reduction_t *const reduction = &call->reduction;
    const size_t bytes = adjx_packed_bytes(&call->in);
    if (bytes == 0 || bytes > adjx_largest_mpi_bytes)
        return reduce_to_each_rank(batch, call);
    int *counts = NULL;
    ADJX_TRY(list_counts(batch, &call->in, reduction->bytes, &counts));
    RETURN_CALL(batch, MPI_Reduce_scatter, MPI_Ireduce_scatter, call->in.data, call->out.data,
                counts, reduction->type, reduction->op, call->comm);
}

/* ---- Parts of different sizes ----
 * These go through alltoallw, whose blocks can lie anywhere. A rank of a gatherv cannot know
 * whether the root's buffer is too large for MPI_Gatherv, and all must make the same call. */

typedef struct {
    MPI_Aint *wide_offsets;
    MPI_Datatype *types;
    int *counts;
    int *offsets;
} blocks_t;

static adjx_status_t allocate_blocks(adjx_batch_t *batch, size_t count, blocks_t *blocks)
{
    void *memory = NULL;
    ADJX_TRY(adjx_batch_memory(
        batch, count * (sizeof(MPI_Aint) + sizeof(MPI_Datatype) + 2 * sizeof(int)), &memory));
    blocks->wide_offsets = memory;
    blocks->types = (MPI_Datatype *)(void *)(blocks->wide_offsets + count);
    blocks->counts = (int *)(void *)(blocks->types + count);
    blocks->offsets = blocks->counts + count;
    for (size_t i = 0; i < count; i++)
        blocks->types[i] = MPI_BYTE;
    return ADJX_OK;
}

static adjx_status_t set_block(adjx_batch_t *batch, const blocks_t *blocks, size_t block,
                               size_t offset, size_t bytes)
{
    if (bytes == 0)
        return ADJX_OK;
    if (offset + bytes > adjx_largest_mpi_bytes) {
        blocks->counts[block] = 1;
        return adjx_batch_block_type(batch, offset, bytes, &blocks->types[block]);
    }
    blocks->counts[block] = (int)bytes;
    blocks->offsets[block] = (int)offset;
    blocks->wide_offsets[block] = (MPI_Aint)offset;
    return ADJX_OK;
}

/* A side that `is_whole` is one part, which goes to the root or, in an allgather, to everyone. */
static adjx_status_t list_blocks(adjx_batch_t *batch, const adjx_pattern_call_t *call,
                                 const adjx_packed_t *side, bool is_whole, blocks_t *blocks)
{
    const size_t count = call->pattern == ADJX_NEIGHBOURS ? side->parts : (size_t)call->size;
    /* On a topology, Open MPI 4.1's ialltoallw reads one type for each edge. */
    ADJX_TRY(allocate_blocks(batch, adjx_max(count, call->edges), blocks));
    for (size_t block = 0; is_whole && block < count; block++)
        if (call->pattern == ADJX_ALLGATHER || block == (size_t)call->root)
            ADJX_TRY(set_block(batch, blocks, block, 0, adjx_packed_bytes(side)));
    for (size_t part = 0, offset = 0; !is_whole && part < side->parts; part++) {
        ADJX_TRY(set_block(batch, blocks, part, offset, adjx_packed_part_bytes(side, part)));
        offset += adjx_packed_part_bytes(side, part);
    }
    return ADJX_OK;
}

static adjx_status_t exchange_blocks(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    blocks_t in;
    blocks_t out;
    ADJX_TRY(list_blocks(batch, call, &call->in,
                         call->pattern == ADJX_GATHER || call->pattern == ADJX_ALLGATHER, &in));
    ADJX_TRY(list_blocks(batch, call, &call->out, call->pattern == ADJX_SCATTER, &out));
    if (call->pattern == ADJX_NEIGHBOURS)
        RETURN_CALL(batch, MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, call->in.data,
                    in.counts, in.wide_offsets, in.types, call->out.data, out.counts,
                    out.wide_offsets, out.types, call->comm);
    RETURN_CALL(batch, MPI_Alltoallw, MPI_Ialltoallw, call->in.data, in.counts, in.offsets,
                in.types, call->out.data, out.counts, out.offsets, out.types, call->comm);
}

static adjx_status_t allgather_irregular(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    int *counts = NULL;
    ADJX_TRY(list_counts(batch, &call->out, 1, &counts));
    RETURN_CALL(batch, MPI_Allgatherv, MPI_Iallgatherv, call->in.data, counts[call->rank], MPI_BYTE,
                call->out.data, counts, counts + call->size, MPI_BYTE, call->comm);
}

/* ---- Parts of one size ---- */

static adjx_status_t exchange_equal_parts(adjx_batch_t *batch, const adjx_pattern_call_t *call,
                                          int bytes)
{
    void *const in = call->in.data;
    void *const out = call->out.data;
    if (call->pattern == ADJX_GATHER)
        RETURN_CALL(batch, MPI_Gather, MPI_Igather, in, bytes, MPI_BYTE, out, bytes, MPI_BYTE,
                    call->root, call->comm);
    if (call->pattern == ADJX_SCATTER)
        RETURN_CALL(batch, MPI_Scatter, MPI_Iscatter, in, bytes, MPI_BYTE, out, bytes, MPI_BYTE,
                    call->root, call->comm);
    if (call->pattern == ADJX_ALLGATHER)
        RETURN_CALL(batch, MPI_Allgather, MPI_Iallgather, in, bytes, MPI_BYTE, out, bytes, MPI_BYTE,
                    call->comm);
    RETURN_CALL(batch, MPI_Alltoall, MPI_Ialltoall, in, bytes, MPI_BYTE, out, bytes, MPI_BYTE,
                call->comm);
}

static adjx_status_t exchange(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    if (call->is_irregular && call->pattern == ADJX_ALLGATHER &&
        adjx_packed_bytes(&call->out) <= adjx_largest_mpi_bytes)
        return allgather_irregular(batch, call);
    if (call->is_irregular || call->is_inter)
        return exchange_blocks(batch, call);
    const size_t bytes =
        adjx_packed_part_bytes(call->pattern == ADJX_SCATTER ? &call->out : &call->in, 0);
    if (bytes > adjx_largest_mpi_bytes / (size_t)call->size)
        return exchange_blocks(batch, call);
    return bytes == 0 ? ADJX_OK : exchange_equal_parts(batch, call, (int)bytes);
}

static adjx_status_t broadcast_segment(adjx_batch_t *batch, const adjx_pattern_call_t *call,
                                       char *data, size_t bytes)
{
    RETURN_CALL(batch, MPI_Bcast, MPI_Ibcast, data, (int)bytes, MPI_BYTE, call->root, call->comm);
}

static adjx_status_t broadcast(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    const adjx_packed_t *const side = call->rank == call->root ? &call->in : &call->out;
    const size_t bytes = adjx_packed_bytes(side);
    for (size_t at = 0; at < bytes; at += adjx_largest_mpi_bytes)
        ADJX_TRY(broadcast_segment(batch, call, side->data + at,
                                   adjx_min(bytes - at, adjx_largest_mpi_bytes)));
    return ADJX_OK;
}

/* ---- A broadcast or a reduce between two groups ----
 * The other ranks of the root's group know no size, yet must make as many calls as the others. So
 * there is always one, and never an empty one, which Open MPI would skip. */

static adjx_status_t start_between_groups(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    const bool is_input = (call->root == MPI_ROOT) == (call->pattern == ADJX_BROADCAST);
    const adjx_packed_t *const side = is_input ? &call->in : &call->out;
    const size_t bytes = adjx_packed_bytes(side);
    adjx_mpi_reduction_t unit = {MPI_BYTE, MPI_BOR, 1};
    void *data = side->data;
    size_t count = 1;
    if (bytes == 0) {
        ADJX_TRY(adjx_batch_memory(batch, 1, &data));
    } else if (call->pattern == ADJX_REDUCE) {
        unit = call->reduction;
        count = bytes / unit.bytes;
    } else if (bytes > adjx_largest_mpi_bytes) {
        ADJX_TRY(adjx_batch_block_type(batch, 0, bytes, &unit.type));
    } else {
        count = bytes;
    }
    if (count > INT_MAX)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "%zu numbers are too many to reduce between two groups; split the call",
                         count);
    if (call->pattern == ADJX_BROADCAST)
        RETURN_CALL(batch, MPI_Bcast, MPI_Ibcast, data, (int)count, unit.type, call->root,
                    call->comm);
    RETURN_CALL(batch, MPI_Reduce, MPI_Ireduce, is_input ? data : NULL, is_input ? NULL : data,
                (int)count, unit.type, unit.op, call->root, call->comm);
}

adjx_status_t adjx_pattern_start(adjx_batch_t *batch, const adjx_pattern_call_t *call)
{
    if (ADJX_UNLIKELY(call->is_inter) &&
        (call->pattern == ADJX_BROADCAST || call->pattern == ADJX_REDUCE))
        return start_between_groups(batch, call);
    if (call->pattern == ADJX_REDUCE_SCATTER)
        return reduce_scatter(batch, call);
    if (adjx_patterns[call->pattern].reduces) {
        const bool has_result = call->pattern != ADJX_REDUCE || call->rank == call->root;
        return reduce(batch, call, call->in.data, has_result ? call->out.data : NULL,
                      adjx_packed_bytes(&call->in));
    }
    if (call->pattern == ADJX_BARRIER)
        RETURN_CALL(batch, MPI_Barrier, MPI_Ibarrier, call->comm);
    return call->pattern == ADJX_BROADCAST ? broadcast(batch, call) : exchange(batch, call);
}
