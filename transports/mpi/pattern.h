/* MPI's collectives over packed bytes of any size. */
#pragma once

#include "transports/mpi/batch.h"

/* name, transpose, whether it reduces, its name in messages. A scan's transpose runs over
 * descending ranks. */
#define ADJX_PATTERN_TABLE(X)                              \
    X(BARRIER, BARRIER, false, "barrier")                  \
    X(BROADCAST, REDUCE, false, "bcast")                   \
    X(REDUCE, BROADCAST, true, "reduce")                   \
    X(ALLREDUCE, ALLREDUCE, true, "allreduce")             \
    X(GATHER, SCATTER, false, "gather")                    \
    X(SCATTER, GATHER, false, "scatter")                   \
    X(ALLGATHER, REDUCE_SCATTER, false, "allgather")       \
    X(REDUCE_SCATTER, ALLGATHER, true, "reduce_scatter")   \
    X(ALLTOALL, ALLTOALL, false, "alltoall")               \
    X(NEIGHBOURS, NEIGHBOURS, false, "neighbour exchange") \
    X(SCAN, SCAN, true, "scan")                            \
    X(EXSCAN, EXSCAN, true, "exscan")

typedef enum {
#define ADJX_ENUMERATE(name, transpose, reduces, word) ADJX_##name,
    ADJX_PATTERN_TABLE(ADJX_ENUMERATE)
#undef ADJX_ENUMERATE
} adjx_pattern_t;

typedef struct {
    adjx_pattern_t transpose;
    bool reduces;
    const char *name;
} adjx_pattern_info_t;

extern const adjx_pattern_info_t adjx_patterns[];

ADJX_INLINE bool adjx_pattern_has_root(adjx_pattern_t pattern)
{
    return pattern == ADJX_BROADCAST || pattern == ADJX_REDUCE || pattern == ADJX_GATHER ||
           pattern == ADJX_SCATTER;
}

/* Parts that lie end to end: one, or one for each rank or edge. */
typedef struct {
    char *data;
    size_t parts;
    size_t unit_bytes;
    size_t count;         /* units in every part */
    const size_t *counts; /* or else in each */
} adjx_packed_t;

typedef struct {
    adjx_pattern_t pattern;
    MPI_Comm comm;
    bool is_inter; /* then `rank` is MPI_ROOT, and `size` is the other group's */
    int rank;
    int size;
    int root;
    size_t edges;      /* of the communicator's topology, in and out */
    bool is_irregular; /* some rank has `counts` */
    adjx_packed_t in;  /* a reduction or scan may have in.data == out.data */
    adjx_packed_t out;
    adjx_mpi_reduction_t reduction;
} adjx_pattern_call_t;

/* MPI counts in int. Anything larger than this is split, or described by a derived type. */
extern size_t adjx_largest_mpi_bytes;

/* Runs the collective if the batch is blocking, and otherwise starts it. */
adjx_status_t adjx_pattern_start(adjx_batch_t *batch, const adjx_pattern_call_t *call);

ADJX_INLINE size_t adjx_packed_part_bytes(const adjx_packed_t *packed, size_t part)
{
    return (packed->counts != NULL ? packed->counts[part] : packed->count) * packed->unit_bytes;
}

/* Where a part begins; for part == parts, the size of the whole. */
ADJX_INLINE size_t adjx_packed_offset(const adjx_packed_t *packed, size_t part)
{
    size_t units = packed->counts == NULL ? part * packed->count : 0;
    for (size_t i = 0; packed->counts != NULL && i < part; i++)
        units += packed->counts[i];
    return units * packed->unit_bytes;
}

ADJX_INLINE size_t adjx_packed_bytes(const adjx_packed_t *packed)
{
    return adjx_packed_offset(packed, packed->parts);
}
