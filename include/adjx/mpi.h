/* Turns the MPI point-to-point, persistent and collective calls of a C or C++ source into adjx
 * calls. Include it after mpi.h, or compile with -include adjx/mpi.h, in every file of a program
 * that makes such calls; then link adjx. MPI_Init starts adjx. docs/enzyme.md has the details.
 *
 * It includes no header of the C library, so a file's own feature macros still take effect. */
#ifndef ADJX_MPI_H
#define ADJX_MPI_H

/* MPI's old C++ classes would go round this header. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif

#include "mpi_stage.h"

/* Enzyme must see handles go straight to the stage. GCC cannot always be forced to inline. */
#ifdef __clang__
#define ADJX_MPI_INLINE __attribute__((always_inline)) static __inline__
#else
#define ADJX_MPI_INLINE static __inline__
#endif

/* Each call is staged, and then run with nothing but its buffers. A missing buffer is the token.
 * Enzyme takes no constant pointer there, so each buffer is a choice between itself and the token.
 */
#define ADJX_MPI_CALL(name, parameters, stage, x, y)                                    \
    ADJX_MPI_INLINE int adjx_MPI_##name parameters                                      \
    {                                                                                   \
        const int is_staged = (stage, adjx_mpi_is_staged());                            \
        adjx_mpi_run(is_staged ? (const void *)(x) : ADJX_MPI_NO_BUFFER,                \
                     is_staged ? (void *)(y) : ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER); \
        return adjx_mpi_result();                                                       \
    }
#define ADJX_MPI_LIST(...) __VA_ARGS__

/* ---- Sending and receiving ---- */

#define ADJX_MPI_MESSAGE int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define ADJX_MPI_STAGE_MESSAGE(call, form, side, request, status)   \
    adjx_mpi_stage(call, form, comm, MPI_OP_NULL, request, status), \
        adjx_mpi_stage_side(side, count, 0, 0, type, rank, tag)
#define ADJX_MPI_SENDS(blocking, nonblocking, call)                                              \
    ADJX_MPI_CALL(blocking, (const void *x, ADJX_MPI_MESSAGE),                                   \
                  ADJX_MPI_STAGE_MESSAGE(call, ADJX_MPI_BLOCKING, ADJX_MPI_X, 0, 0), x,          \
                  ADJX_MPI_NO_BUFFER)                                                            \
    ADJX_MPI_CALL(nonblocking, (const void *x, ADJX_MPI_MESSAGE, MPI_Request *request),          \
                  ADJX_MPI_STAGE_MESSAGE(call, ADJX_MPI_NONBLOCKING, ADJX_MPI_X, request, 0), x, \
                  ADJX_MPI_NO_BUFFER)                                                            \
    ADJX_MPI_CALL(blocking##_init, (const void *x, ADJX_MPI_MESSAGE, MPI_Request *request),      \
                  ADJX_MPI_STAGE_MESSAGE(call, ADJX_MPI_PERSISTENT, ADJX_MPI_X, request, 0), x,  \
                  ADJX_MPI_NO_BUFFER)

ADJX_MPI_SENDS(Send, Isend, ADJX_MPI_SEND)
ADJX_MPI_SENDS(Ssend, Issend, ADJX_MPI_SSEND)
ADJX_MPI_SENDS(Bsend, Ibsend, ADJX_MPI_BSEND)
ADJX_MPI_SENDS(Rsend, Irsend, ADJX_MPI_SEND)

ADJX_MPI_CALL(Recv, (void *y, ADJX_MPI_MESSAGE, MPI_Status *status),
              ADJX_MPI_STAGE_MESSAGE(ADJX_MPI_RECV, ADJX_MPI_BLOCKING, ADJX_MPI_Y, 0, status),
              ADJX_MPI_NO_BUFFER, y)
ADJX_MPI_CALL(Irecv, (void *y, ADJX_MPI_MESSAGE, MPI_Request *request),
              ADJX_MPI_STAGE_MESSAGE(ADJX_MPI_RECV, ADJX_MPI_NONBLOCKING, ADJX_MPI_Y, request, 0),
              ADJX_MPI_NO_BUFFER, y)
ADJX_MPI_CALL(Recv_init, (void *y, ADJX_MPI_MESSAGE, MPI_Request *request),
              ADJX_MPI_STAGE_MESSAGE(ADJX_MPI_RECV, ADJX_MPI_PERSISTENT, ADJX_MPI_Y, request, 0),
              ADJX_MPI_NO_BUFFER, y)

ADJX_MPI_CALL(Sendrecv,
              (const void *x, int x_count, MPI_Datatype x_type, int dest, int x_tag, void *y,
               ADJX_MPI_MESSAGE, MPI_Status *status),
              (ADJX_MPI_STAGE_MESSAGE(ADJX_MPI_SENDRECV, ADJX_MPI_BLOCKING, ADJX_MPI_Y, 0, status),
               adjx_mpi_stage_side(ADJX_MPI_X, x_count, 0, 0, x_type, dest, x_tag)),
              x, y)
ADJX_MPI_CALL(Sendrecv_replace,
              (void *y, int count, MPI_Datatype type, int dest, int x_tag, int rank, int tag,
               MPI_Comm comm, MPI_Status *status),
              (ADJX_MPI_STAGE_MESSAGE(ADJX_MPI_SENDRECV_REPLACE, ADJX_MPI_BLOCKING, ADJX_MPI_Y, 0,
                                      status),
               adjx_mpi_stage_side(ADJX_MPI_X, count, 0, 0, type, dest, x_tag)),
              ADJX_MPI_NO_BUFFER, y)

ADJX_MPI_CALL(Mrecv,
              (void *y, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status),
              adjx_mpi_stage_mrecv(ADJX_MPI_BLOCKING, count, type, message, 0, status),
              ADJX_MPI_NO_BUFFER, y)
ADJX_MPI_CALL(Imrecv,
              (void *y, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request),
              adjx_mpi_stage_mrecv(ADJX_MPI_NONBLOCKING, count, type, message, request, 0),
              ADJX_MPI_NO_BUFFER, y)

/* ---- Requests ---- */

#define ADJX_MPI_ON_REQUESTS(name, parameters, call, ...)                                  \
    ADJX_MPI_CALL(name, parameters, adjx_mpi_stage_requests(ADJX_MPI_##call, __VA_ARGS__), \
                  ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER)
#define ADJX_MPI_REQUESTS int count, MPI_Request requests[]

ADJX_MPI_ON_REQUESTS(Start, (MPI_Request * request), STARTALL, 1, request, 0, 0, 0, 0)
ADJX_MPI_ON_REQUESTS(Startall, (ADJX_MPI_REQUESTS), STARTALL, count, requests, 0, 0, 0, 0)
ADJX_MPI_ON_REQUESTS(Request_free, (MPI_Request * request), REQUEST_FREE, 1, request, 0, 0, 0, 0)
ADJX_MPI_ON_REQUESTS(Wait, (MPI_Request * request, MPI_Status *status), WAIT, 1, request, 0, 0, 0,
                     status)
ADJX_MPI_ON_REQUESTS(Test, (MPI_Request * request, int *flag, MPI_Status *status), TEST, 1, request,
                     flag, 0, 0, status)
ADJX_MPI_ON_REQUESTS(Waitall, (ADJX_MPI_REQUESTS, MPI_Status *statuses), WAITALL, count, requests,
                     0, 0, 0, statuses)
ADJX_MPI_ON_REQUESTS(Testall, (ADJX_MPI_REQUESTS, int *flag, MPI_Status *statuses), TESTALL, count,
                     requests, flag, 0, 0, statuses)
ADJX_MPI_ON_REQUESTS(Waitany, (ADJX_MPI_REQUESTS, int *index, MPI_Status *status), WAITANY, count,
                     requests, 0, 0, index, status)
ADJX_MPI_ON_REQUESTS(Testany, (ADJX_MPI_REQUESTS, int *index, int *flag, MPI_Status *status),
                     TESTANY, count, requests, flag, 0, index, status)
ADJX_MPI_ON_REQUESTS(Waitsome,
                     (ADJX_MPI_REQUESTS, int *completed, int *indices, MPI_Status *statuses),
                     WAITSOME, count, requests, 0, completed, indices, statuses)
ADJX_MPI_ON_REQUESTS(Testsome,
                     (ADJX_MPI_REQUESTS, int *completed, int *indices, MPI_Status *statuses),
                     TESTSOME, count, requests, 0, completed, indices, statuses)

/* ---- Collectives ---- */

/* A shape is a count, counts, displacements and a type. */
#define ADJX_MPI_STAGE_COLLECTIVE(call, form, request, op, root, x_shape, y_shape) \
    adjx_mpi_stage(ADJX_MPI_##call, form, comm, op, request, 0),                   \
        adjx_mpi_stage_side(ADJX_MPI_X, ADJX_MPI_LIST x_shape, root, 0),           \
        adjx_mpi_stage_side(ADJX_MPI_Y, ADJX_MPI_LIST y_shape, root, 0)
#define ADJX_MPI_COLLECTIVE(blocking, nonblocking, call, parameters, op, root, x_shape, y_shape, \
                            x, y)                                                                \
    ADJX_MPI_CALL(                                                                               \
        blocking, (ADJX_MPI_LIST parameters MPI_Comm comm),                                      \
        ADJX_MPI_STAGE_COLLECTIVE(call, ADJX_MPI_BLOCKING, 0, op, root, x_shape, y_shape), x, y) \
    ADJX_MPI_CALL(nonblocking, (ADJX_MPI_LIST parameters MPI_Comm comm, MPI_Request * request),  \
                  ADJX_MPI_STAGE_COLLECTIVE(call, ADJX_MPI_NONBLOCKING, request, op, root,       \
                                            x_shape, y_shape),                                   \
                  x, y)

#define ADJX_MPI_NO_SHAPE (0, 0, 0, MPI_DATATYPE_NULL)
#define ADJX_MPI_REDUCTION(blocking, nonblocking, call)                                          \
    ADJX_MPI_COLLECTIVE(blocking, nonblocking, call,                                             \
                        (const void *x, void *y, int count, MPI_Datatype type, MPI_Op op, ), op, \
                        0, (count, 0, 0, type), ADJX_MPI_NO_SHAPE, x, y)

ADJX_MPI_COLLECTIVE(Barrier, Ibarrier, BARRIER, (), MPI_OP_NULL, 0, ADJX_MPI_NO_SHAPE,
                    ADJX_MPI_NO_SHAPE, ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER)
ADJX_MPI_COLLECTIVE(Bcast, Ibcast, BCAST, (void *x, int count, MPI_Datatype type, int root, ),
                    MPI_OP_NULL, root, (count, 0, 0, type), ADJX_MPI_NO_SHAPE, x, x)
ADJX_MPI_COLLECTIVE(Reduce, Ireduce, REDUCE,
                    (const void *x, void *y, int count, MPI_Datatype type, MPI_Op op, int root, ),
                    op, root, (count, 0, 0, type), ADJX_MPI_NO_SHAPE, x, y)
ADJX_MPI_COLLECTIVE(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER,
                    (const void *x, void *y, const int *counts, MPI_Datatype type, MPI_Op op, ), op,
                    0, (0, counts, 0, type), ADJX_MPI_NO_SHAPE, x, y)
ADJX_MPI_REDUCTION(Allreduce, Iallreduce, ALLREDUCE)
ADJX_MPI_REDUCTION(Scan, Iscan, SCAN)
ADJX_MPI_REDUCTION(Exscan, Iexscan, EXSCAN)
ADJX_MPI_REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER_BLOCK)

/* Each side of a movement has equal or ragged parts, and it has a root or none. */
#define ADJX_MPI_EQUAL(side) int side##_count, MPI_Datatype side##_type
#define ADJX_MPI_EQUAL_SHAPE(side) (side##_count, 0, 0, side##_type)
#define ADJX_MPI_RAGGED(side) \
    const int *side##_counts, const int *side##_displs, MPI_Datatype side##_type
#define ADJX_MPI_RAGGED_SHAPE(side) (0, side##_counts, side##_displs, side##_type)
#define ADJX_MPI_ROOTED(blocking, nonblocking, call, x_parts, y_parts)                      \
    ADJX_MPI_COLLECTIVE(                                                                    \
        blocking, nonblocking, call,                                                        \
        (const void *x, ADJX_MPI_##x_parts(x), void *y, ADJX_MPI_##y_parts(y), int root, ), \
        MPI_OP_NULL, root, ADJX_MPI_##x_parts##_SHAPE(x), ADJX_MPI_##y_parts##_SHAPE(y), x, y)
#define ADJX_MPI_ROOTLESS(blocking, nonblocking, call, x_parts, y_parts)                          \
    ADJX_MPI_COLLECTIVE(blocking, nonblocking, call,                                              \
                        (const void *x, ADJX_MPI_##x_parts(x), void *y, ADJX_MPI_##y_parts(y), ), \
                        MPI_OP_NULL, 0, ADJX_MPI_##x_parts##_SHAPE(x),                            \
                        ADJX_MPI_##y_parts##_SHAPE(y), x, y)

ADJX_MPI_ROOTED(Gather, Igather, GATHER, EQUAL, EQUAL)
ADJX_MPI_ROOTED(Gatherv, Igatherv, GATHERV, EQUAL, RAGGED)
ADJX_MPI_ROOTED(Scatter, Iscatter, SCATTER, EQUAL, EQUAL)
ADJX_MPI_ROOTED(Scatterv, Iscatterv, SCATTERV, RAGGED, EQUAL)
ADJX_MPI_ROOTLESS(Allgather, Iallgather, ALLGATHER, EQUAL, EQUAL)
ADJX_MPI_ROOTLESS(Allgatherv, Iallgatherv, ALLGATHERV, EQUAL, RAGGED)
ADJX_MPI_ROOTLESS(Alltoall, Ialltoall, ALLTOALL, EQUAL, EQUAL)
ADJX_MPI_ROOTLESS(Alltoallv, Ialltoallv, ALLTOALLV, RAGGED, RAGGED)
ADJX_MPI_ROOTLESS(Neighbor_allgather, Ineighbor_allgather, NEIGHBOR_ALLGATHER, EQUAL, EQUAL)
ADJX_MPI_ROOTLESS(Neighbor_allgatherv, Ineighbor_allgatherv, NEIGHBOR_ALLGATHERV, EQUAL, RAGGED)
ADJX_MPI_ROOTLESS(Neighbor_alltoall, Ineighbor_alltoall, NEIGHBOR_ALLTOALL, EQUAL, EQUAL)
ADJX_MPI_ROOTLESS(Neighbor_alltoallv, Ineighbor_alltoallv, NEIGHBOR_ALLTOALLV, RAGGED, RAGGED)

/* ---- Calls that carry no derivative ---- */

#define ADJX_MPI_PASSIVE(name, parameters, expression) \
    static __inline__ int adjx_MPI_##name parameters   \
    {                                                  \
        return expression;                             \
    }

ADJX_MPI_PASSIVE(Init, (int *argc, char ***argv), adjx_mpi_start(MPI_Init(argc, argv)))
ADJX_MPI_PASSIVE(Init_thread, (int *argc, char ***argv, int required, int *provided),
                 adjx_mpi_start(MPI_Init_thread(argc, argv, required, provided)))
ADJX_MPI_PASSIVE(Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status),
                 adjx_mpi_probe(source, tag, comm, 0, 0, status))
ADJX_MPI_PASSIVE(Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status),
                 adjx_mpi_probe(source, tag, comm, flag, 0, status))
ADJX_MPI_PASSIVE(Mprobe,
                 (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
                 adjx_mpi_probe(source, tag, comm, 0, message, status))
ADJX_MPI_PASSIVE(Improbe,
                 (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                  MPI_Status *status),
                 adjx_mpi_probe(source, tag, comm, flag, message, status))
ADJX_MPI_PASSIVE(Cancel, (MPI_Request * request), adjx_mpi_cancel(request))

#define ADJX_MPI_CONSTRUCTOR(name, parameters, ...)                                               \
    static __inline__ int adjx_MPI_##name(MPI_Comm comm, ADJX_MPI_LIST parameters MPI_Comm *made) \
    {                                                                                             \
        const int result = MPI_##name(__VA_ARGS__, made);                                         \
        return result == MPI_SUCCESS ? adjx_mpi_adopt(*made) : result;                            \
    }

ADJX_MPI_CONSTRUCTOR(Comm_dup, (), comm)
ADJX_MPI_CONSTRUCTOR(Comm_dup_with_info, (MPI_Info info, ), comm, info)
ADJX_MPI_CONSTRUCTOR(Comm_split, (int colour, int key, ), comm, colour, key)
ADJX_MPI_CONSTRUCTOR(Comm_split_type, (int kind, int key, MPI_Info info, ), comm, kind, key, info)
ADJX_MPI_CONSTRUCTOR(Comm_create, (MPI_Group group, ), comm, group)
ADJX_MPI_CONSTRUCTOR(Comm_create_group, (MPI_Group group, int tag, ), comm, group, tag)
ADJX_MPI_CONSTRUCTOR(Intercomm_merge, (int high, ), comm, high)
ADJX_MPI_CONSTRUCTOR(Cart_create, (int axes, const int *sizes, const int *periods, int reorder, ),
                     comm, axes, sizes, periods, reorder)
ADJX_MPI_CONSTRUCTOR(Cart_sub, (const int *kept, ), comm, kept)
ADJX_MPI_CONSTRUCTOR(Graph_create, (int nodes, const int *ends, const int *edges, int reorder, ),
                     comm, nodes, ends, edges, reorder)
ADJX_MPI_CONSTRUCTOR(Dist_graph_create,
                     (int count, const int *sources, const int *degrees, const int *targets,
                      const int *weights, MPI_Info info, int reorder, ),
                     comm, count, sources, degrees, targets, weights, info, reorder)
ADJX_MPI_CONSTRUCTOR(Dist_graph_create_adjacent,
                     (int in, const int *sources, const int *in_weights, int out,
                      const int *targets, const int *out_weights, MPI_Info info, int reorder, ),
                     comm, in, sources, in_weights, out, targets, out_weights, info, reorder)

#include "mpi_names.h"

#endif
