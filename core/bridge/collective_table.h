/* MPI's collectives: the kind, the names of the blocking and the nonblocking call, the pattern, and
 * whether the parts may differ in size. The rows are separated by commas. */
#pragma once

/* clang-format off */
#define ADJX_COLLECTIVE_TABLE(X) \
    X(BARRIER, Barrier, Ibarrier, BARRIER, false), \
    X(BCAST, Bcast, Ibcast, BROADCAST, false), \
    X(REDUCE, Reduce, Ireduce, REDUCE, false), \
    X(ALLREDUCE, Allreduce, Iallreduce, ALLREDUCE, false), \
    X(SCAN, Scan, Iscan, SCAN, false), \
    X(EXSCAN, Exscan, Iexscan, EXSCAN, false), \
    X(REDUCE_SCATTER_BLOCK, Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER, false), \
    X(REDUCE_SCATTER, Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER, true), \
    X(GATHER, Gather, Igather, GATHER, false), \
    X(GATHERV, Gatherv, Igatherv, GATHER, true), \
    X(SCATTER, Scatter, Iscatter, SCATTER, false), \
    X(SCATTERV, Scatterv, Iscatterv, SCATTER, true), \
    X(ALLGATHER, Allgather, Iallgather, ALLGATHER, false), \
    X(ALLGATHERV, Allgatherv, Iallgatherv, ALLGATHER, true), \
    X(ALLTOALL, Alltoall, Ialltoall, ALLTOALL, false), \
    X(ALLTOALLV, Alltoallv, Ialltoallv, ALLTOALL, true), \
    X(NEIGHBOR_ALLGATHER, Neighbor_allgather, Ineighbor_allgather, NEIGHBOURS, false), \
    X(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, Ineighbor_allgatherv, NEIGHBOURS, true), \
    X(NEIGHBOR_ALLTOALL, Neighbor_alltoall, Ineighbor_alltoall, NEIGHBOURS, false), \
    X(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, Ineighbor_alltoallv, NEIGHBOURS, true), \
    X(ALLTOALLW, Alltoallw, Ialltoallw, ALLTOALL, true), \
    X(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOURS, true)
/* clang-format on */
