/* The table of the MPI calls that adjx carries. Its includer defines what a row becomes:
 *
 *   ADJX_MPI_ROW(prefix, name, parameters, arguments, subject, stage, x, y)   may have derivatives
 *   ADJX_MPI_PASSIVE(name, parameters, arguments, subject, expression)        has none
 *   ADJX_MPI_CONSTRUCTOR(name, parameters, arguments, hook, ...)       MPI's, and hook(code, ...)
 *
 * The subject is what decides whether a call is adjx's: COMM(comm), REQUESTS(count, requests),
 * MESSAGE(message), WINDOW(win) or NOTHING(). A list that a macro goes on with ends in a comma.
 * There is no include guard. */

#define ADJX_MPI_LIST(...) __VA_ARGS__
#define ADJX_MPI_NONE ADJX_MPI_NO_BUFFER
#define ADJX_MPI_CALL(...) ADJX_MPI_ROW(MPI_, __VA_ARGS__)

/* Before Open MPI 5, persistent collectives are an extension. */
#if OMPI_MAJOR_VERSION >= 5
#define ADJX_MPI_PERSISTENT_CALL ADJX_MPI_CALL
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define ADJX_MPI_PERSISTENT_CALL(...) ADJX_MPI_ROW(MPIX_, __VA_ARGS__)
#else
#define ADJX_MPI_PERSISTENT_CALL(...)
#endif

/* clang-format off */

/* ---- Sending and receiving ---- */

#define ADJX_MPI_MESSAGE int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define ADJX_MPI_ENVELOPE count, type, rank, tag, comm
#define ADJX_MPI_STAGE_MESSAGE(call, form, side, request, status)                         \
    adjx_mpi_stage(ADJX_MPI_##call, ADJX_MPI_##form, comm, MPI_OP_NULL, request, status), \
    adjx_mpi_stage_side(ADJX_MPI_##side, count, 0, 0, type, rank, tag)

#define ADJX_MPI_POSTED_SEND(name, call, form)                                   \
    ADJX_MPI_CALL(name, (const void *x, ADJX_MPI_MESSAGE, MPI_Request *request), \
                  (x, ADJX_MPI_ENVELOPE, request), COMM(comm),                   \
                  (ADJX_MPI_STAGE_MESSAGE(call, form, X, request, 0)), x, ADJX_MPI_NONE)
#define ADJX_MPI_SENDS(blocking, nonblocking, call)                                                \
    ADJX_MPI_CALL(blocking, (const void *x, ADJX_MPI_MESSAGE), (x, ADJX_MPI_ENVELOPE), COMM(comm), \
                  (ADJX_MPI_STAGE_MESSAGE(call, BLOCKING, X, 0, 0)), x, ADJX_MPI_NONE)             \
    ADJX_MPI_POSTED_SEND(nonblocking, call, NONBLOCKING)                                           \
    ADJX_MPI_POSTED_SEND(blocking##_init, call, PERSISTENT)

ADJX_MPI_SENDS(Send, Isend, SEND)
ADJX_MPI_SENDS(Ssend, Issend, SSEND)
ADJX_MPI_SENDS(Bsend, Ibsend, BSEND)
ADJX_MPI_SENDS(Rsend, Irsend, RSEND)

/* A call that receives ends with a status, or with a request. */
#define ADJX_MPI_END_BLOCKING MPI_Status *end
#define ADJX_MPI_END_NONBLOCKING MPI_Request *end
#define ADJX_MPI_END_PERSISTENT MPI_Request *end
#define ADJX_MPI_ENDS_BLOCKING 0, end
#define ADJX_MPI_ENDS_NONBLOCKING end, 0
#define ADJX_MPI_ENDS_PERSISTENT end, 0
#define ADJX_MPI_STAGE_RECEIVE(call, form)                                                     \
    adjx_mpi_stage(ADJX_MPI_##call, ADJX_MPI_##form, comm, MPI_OP_NULL, ADJX_MPI_ENDS_##form), \
    adjx_mpi_stage_side(ADJX_MPI_Y, count, 0, 0, type, rank, tag)

#define ADJX_MPI_RECEIVE(name, form)                                      \
    ADJX_MPI_CALL(name, (void *y, ADJX_MPI_MESSAGE, ADJX_MPI_END_##form), \
                  (y, ADJX_MPI_ENVELOPE, end), COMM(comm),                \
                  (ADJX_MPI_STAGE_RECEIVE(RECV, form)), ADJX_MPI_NONE, y)
#define ADJX_MPI_PROBED_RECEIVE(name, form)                                                      \
    ADJX_MPI_CALL(name,                                                                          \
                  (void *y, int count, MPI_Datatype type, MPI_Message *message,                  \
                   ADJX_MPI_END_##form),                                                         \
                  (y, count, type, message, end), MESSAGE(message),                              \
                  adjx_mpi_stage_mrecv(ADJX_MPI_##form, count, type, message,                    \
                                       ADJX_MPI_ENDS_##form), ADJX_MPI_NONE, y)
#define ADJX_MPI_EXCHANGES(name, form)                                                           \
    ADJX_MPI_CALL(name,                                                                          \
                  (const void *x, int x_count, MPI_Datatype x_type, int dest, int x_tag,         \
                   void *y, ADJX_MPI_MESSAGE, ADJX_MPI_END_##form),                              \
                  (x, x_count, x_type, dest, x_tag, y, ADJX_MPI_ENVELOPE, end), COMM(comm),      \
                  (ADJX_MPI_STAGE_RECEIVE(SENDRECV, form),                                       \
                   adjx_mpi_stage_side(ADJX_MPI_X, x_count, 0, 0, x_type, dest, x_tag)), x, y)   \
    ADJX_MPI_CALL(name##_replace,                                                                \
                  (void *y, int count, MPI_Datatype type, int dest, int x_tag, int rank,         \
                   int tag, MPI_Comm comm, ADJX_MPI_END_##form),                                 \
                  (y, count, type, dest, x_tag, rank, tag, comm, end), COMM(comm),               \
                  (ADJX_MPI_STAGE_RECEIVE(SENDRECV_REPLACE, form),                               \
                   adjx_mpi_stage_side(ADJX_MPI_X, count, 0, 0, type, dest, x_tag)),             \
                  ADJX_MPI_NONE, y)

ADJX_MPI_RECEIVE(Recv, BLOCKING)
ADJX_MPI_RECEIVE(Irecv, NONBLOCKING)
ADJX_MPI_RECEIVE(Recv_init, PERSISTENT)
ADJX_MPI_PROBED_RECEIVE(Mrecv, BLOCKING)
ADJX_MPI_PROBED_RECEIVE(Imrecv, NONBLOCKING)
ADJX_MPI_EXCHANGES(Sendrecv, BLOCKING)
#if OMPI_MAJOR_VERSION >= 5
ADJX_MPI_EXCHANGES(Isendrecv, NONBLOCKING)
#endif

#define ADJX_MPI_PROBE(name, parameters, arguments, flag, message)                                 \
    ADJX_MPI_PASSIVE(name,                                                                         \
                     (int source, int tag, MPI_Comm comm,                                          \
                      ADJX_MPI_LIST parameters MPI_Status *status),                                \
                     (source, tag, comm, ADJX_MPI_LIST arguments status), COMM(comm),              \
                     adjx_mpi_probe(source, tag, comm, flag, message, status))

ADJX_MPI_PROBE(Probe, (), (), 0, 0)
ADJX_MPI_PROBE(Iprobe, (int *flag, ), (flag, ), flag, 0)
ADJX_MPI_PROBE(Mprobe, (MPI_Message *message, ), (message, ), 0, message)
ADJX_MPI_PROBE(Improbe, (int *flag, MPI_Message *message, ), (flag, message, ), flag, message)

/* These take no message, and stay with MPI unless they would drop a derivative. */
ADJX_MPI_CALL(Pack,
              (const void *x, int count, MPI_Datatype type, void *y, int size, int *position,
               MPI_Comm comm),
              (x, count, type, y, size, position, comm), NOTHING(),
              adjx_mpi_stage_packing(ADJX_MPI_PACK, count, type, size, position, comm), x, y)
ADJX_MPI_CALL(Unpack,
              (const void *x, int size, int *position, void *y, int count, MPI_Datatype type,
               MPI_Comm comm),
              (x, size, position, y, count, type, comm), NOTHING(),
              adjx_mpi_stage_packing(ADJX_MPI_UNPACK, count, type, size, position, comm), x, y)

/* ---- Requests ---- */

#define ADJX_MPI_ON_REQUESTS(name, call, parameters, arguments, count, x, ...)              \
    ADJX_MPI_CALL(name, parameters, arguments, REQUESTS(count, requests),                   \
                  adjx_mpi_stage_requests(ADJX_MPI_##call, count, requests, __VA_ARGS__), x, \
                  ADJX_MPI_NONE)
#define ADJX_MPI_ON_ONE(name, call, parameters, arguments, ...)                          \
    ADJX_MPI_ON_REQUESTS(name, call, (MPI_Request *requests, ADJX_MPI_LIST parameters),  \
                         (requests, ADJX_MPI_LIST arguments), 1, ADJX_MPI_NONE, __VA_ARGS__)
#define ADJX_MPI_ON_LIST(name, call, parameters, arguments, ...)                                  \
    ADJX_MPI_ON_REQUESTS(name, call, (int count, MPI_Request *requests, ADJX_MPI_LIST parameters), \
                         (count, requests, ADJX_MPI_LIST arguments), count, ADJX_MPI_NONE,        \
                         __VA_ARGS__)

/* A start's buffer is the list itself: the requests in its shadow name the shadow buffers. */
ADJX_MPI_ON_REQUESTS(Start, START, (MPI_Request *requests), (requests), 1, requests, 0, 0, 0, 0)
ADJX_MPI_ON_REQUESTS(Startall, STARTALL, (int count, MPI_Request *requests), (count, requests),
                     count, requests, 0, 0, 0, 0)
ADJX_MPI_ON_REQUESTS(Request_free, REQUEST_FREE, (MPI_Request *requests), (requests), 1,
                     ADJX_MPI_NONE, 0, 0, 0, 0)
ADJX_MPI_ON_ONE(Wait, WAIT, (MPI_Status *status), (status), 0, 0, 0, status)
ADJX_MPI_ON_ONE(Test, TEST, (int *flag, MPI_Status *status), (flag, status), flag, 0, 0, status)
ADJX_MPI_ON_LIST(Waitall, WAITALL, (MPI_Status *statuses), (statuses), 0, 0, 0, statuses)
ADJX_MPI_ON_LIST(Testall, TESTALL, (int *flag, MPI_Status *statuses), (flag, statuses),
                 flag, 0, 0, statuses)
ADJX_MPI_ON_LIST(Waitany, WAITANY, (int *place, MPI_Status *status), (place, status),
                 0, 0, place, status)
ADJX_MPI_ON_LIST(Testany, TESTANY, (int *place, int *flag, MPI_Status *status),
                 (place, flag, status), flag, 0, place, status)
ADJX_MPI_ON_LIST(Waitsome, WAITSOME, (int *completed, int *places, MPI_Status *statuses),
                 (completed, places, statuses), 0, completed, places, statuses)
ADJX_MPI_ON_LIST(Testsome, TESTSOME, (int *completed, int *places, MPI_Status *statuses),
                 (completed, places, statuses), 0, completed, places, statuses)

ADJX_MPI_CALL(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status),
              (request, flag, status), REQUESTS(1, &request),
              adjx_mpi_stage_get_status(request, flag, status), ADJX_MPI_NONE, ADJX_MPI_NONE)
ADJX_MPI_PASSIVE(Cancel, (MPI_Request *request), (request), REQUESTS(1, request),
                 adjx_mpi_cancel(request))

/* ---- Collectives ---- */

/* A shape is a count, counts, displacements and a type. */
#define ADJX_MPI_STAGE_COLLECTIVE(call, form, request, op, root, x_shape, y_shape) \
    (adjx_mpi_stage(ADJX_MPI_##call, ADJX_MPI_##form, comm, op, request, 0),       \
     adjx_mpi_stage_side(ADJX_MPI_X, ADJX_MPI_LIST x_shape, root, 0),              \
     adjx_mpi_stage_side(ADJX_MPI_Y, ADJX_MPI_LIST y_shape, root, 0))
#define ADJX_MPI_COLLECTIVE(blocking, nonblocking, call, parameters, arguments, op, root,          \
                            x_shape, y_shape, x, y)                                                \
    ADJX_MPI_CALL(blocking, (ADJX_MPI_LIST parameters MPI_Comm comm),                              \
                  (ADJX_MPI_LIST arguments comm), COMM(comm),                                      \
                  ADJX_MPI_STAGE_COLLECTIVE(call, BLOCKING, 0, op, root, x_shape, y_shape), x, y)  \
    ADJX_MPI_CALL(nonblocking, (ADJX_MPI_LIST parameters MPI_Comm comm, MPI_Request *request),     \
                  (ADJX_MPI_LIST arguments comm, request), COMM(comm),                             \
                  ADJX_MPI_STAGE_COLLECTIVE(call, NONBLOCKING, request, op, root, x_shape,         \
                                            y_shape), x, y)                                        \
    ADJX_MPI_PERSISTENT_CALL(blocking##_init,                                                      \
                  (ADJX_MPI_LIST parameters MPI_Comm comm, MPI_Info info, MPI_Request *request),   \
                  (ADJX_MPI_LIST arguments comm, info, request), COMM(comm),                       \
                  ((void)info, ADJX_MPI_STAGE_COLLECTIVE(call, PERSISTENT, request, op, root,      \
                                                         x_shape, y_shape)), x, y)

#define ADJX_MPI_NO_SHAPE (0, 0, 0, MPI_DATATYPE_NULL)
#define ADJX_MPI_REDUCTION(blocking, nonblocking, call)                                       \
    ADJX_MPI_COLLECTIVE(blocking, nonblocking, call,                                          \
                        (const void *x, void *y, int count, MPI_Datatype type, MPI_Op op, ),  \
                        (x, y, count, type, op, ), op, 0, (count, 0, 0, type),                \
                        ADJX_MPI_NO_SHAPE, x, y)

ADJX_MPI_COLLECTIVE(Barrier, Ibarrier, BARRIER, (), (), MPI_OP_NULL, 0, ADJX_MPI_NO_SHAPE,
                    ADJX_MPI_NO_SHAPE, ADJX_MPI_NONE, ADJX_MPI_NONE)
ADJX_MPI_COLLECTIVE(Bcast, Ibcast, BCAST, (void *x, int count, MPI_Datatype type, int root, ),
                    (x, count, type, root, ), MPI_OP_NULL, root, (count, 0, 0, type),
                    ADJX_MPI_NO_SHAPE, x, x)
ADJX_MPI_COLLECTIVE(Reduce, Ireduce, REDUCE,
                    (const void *x, void *y, int count, MPI_Datatype type, MPI_Op op, int root, ),
                    (x, y, count, type, op, root, ), op, root, (count, 0, 0, type),
                    ADJX_MPI_NO_SHAPE, x, y)
ADJX_MPI_COLLECTIVE(Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER,
                    (const void *x, void *y, const int *counts, MPI_Datatype type, MPI_Op op, ),
                    (x, y, counts, type, op, ), op, 0, (0, counts, 0, type), ADJX_MPI_NO_SHAPE,
                    x, y)
ADJX_MPI_REDUCTION(Allreduce, Iallreduce, ALLREDUCE)
ADJX_MPI_REDUCTION(Scan, Iscan, SCAN)
ADJX_MPI_REDUCTION(Exscan, Iexscan, EXSCAN)
ADJX_MPI_REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER_BLOCK)

/* Each side of a movement has equal or ragged parts, and it has a root or none. */
#define ADJX_MPI_EQUAL(side) int side##_count, MPI_Datatype side##_type
#define ADJX_MPI_EQUAL_PARTS(side) side##_count, side##_type
#define ADJX_MPI_EQUAL_SHAPE(side) (side##_count, 0, 0, side##_type)
#define ADJX_MPI_RAGGED(side) \
    const int *side##_counts, const int *side##_displs, MPI_Datatype side##_type
#define ADJX_MPI_RAGGED_PARTS(side) side##_counts, side##_displs, side##_type
#define ADJX_MPI_RAGGED_SHAPE(side) (0, side##_counts, side##_displs, side##_type)
#define ADJX_MPI_MOVEMENT(blocking, nonblocking, call, x_parts, y_parts, parameters, arguments,  \
                          root)                                                                  \
    ADJX_MPI_COLLECTIVE(blocking, nonblocking, call,                                             \
                        (const void *x, ADJX_MPI_##x_parts(x), void *y, ADJX_MPI_##y_parts(y),   \
                         ADJX_MPI_LIST parameters),                                              \
                        (x, ADJX_MPI_##x_parts##_PARTS(x), y, ADJX_MPI_##y_parts##_PARTS(y),     \
                         ADJX_MPI_LIST arguments),                                               \
                        MPI_OP_NULL, root, ADJX_MPI_##x_parts##_SHAPE(x),                        \
                        ADJX_MPI_##y_parts##_SHAPE(y), x, y)
#define ADJX_MPI_ROOTED(...) ADJX_MPI_MOVEMENT(__VA_ARGS__, (int root, ), (root, ), root)
#define ADJX_MPI_ROOTLESS(...) ADJX_MPI_MOVEMENT(__VA_ARGS__, (), (), 0)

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

/* `displs` puts a side's displacements in the place for their type. */
#define ADJX_MPI_NARROW(displs) displs, 0
#define ADJX_MPI_WIDE(displs) 0, displs
#define ADJX_MPI_TYPED(row, name, call, form, offset, displs, ends, end_arguments, request)       \
    row(name,                                                                                     \
                  (const void *x, const int *x_counts, const offset *x_displs,                    \
                   const MPI_Datatype *x_types, void *y, const int *y_counts,                     \
                   const offset *y_displs, const MPI_Datatype *y_types, ADJX_MPI_LIST ends),      \
                  (x, x_counts, x_displs, x_types, y, y_counts, y_displs, y_types,                \
                   ADJX_MPI_LIST end_arguments), COMM(comm),                                      \
                  (adjx_mpi_stage(ADJX_MPI_##call, ADJX_MPI_##form, comm, MPI_OP_NULL, request, 0), \
                   adjx_mpi_stage_typed_side(ADJX_MPI_X, x_counts, displs(x_displs), x_types),    \
                   adjx_mpi_stage_typed_side(ADJX_MPI_Y, y_counts, displs(y_displs), y_types)),   \
                  x, y)
#define ADJX_MPI_TYPED_FORMS(blocking, nonblocking, call, offset, displs)                          \
    ADJX_MPI_TYPED(ADJX_MPI_CALL, blocking, call, BLOCKING, offset, displs, (MPI_Comm comm),       \
                   (comm), 0)                                                                      \
    ADJX_MPI_TYPED(ADJX_MPI_CALL, nonblocking, call, NONBLOCKING, offset, displs,                  \
                   (MPI_Comm comm, MPI_Request *request), (comm, request), request)                \
    ADJX_MPI_TYPED(ADJX_MPI_PERSISTENT_CALL, blocking##_init, call, PERSISTENT, offset, displs,    \
                   (MPI_Comm comm, MPI_Info info, MPI_Request *request), (comm, info, request),    \
                   ((void)info, request))

ADJX_MPI_TYPED_FORMS(Alltoallw, Ialltoallw, ALLTOALLW, int, ADJX_MPI_NARROW)
ADJX_MPI_TYPED_FORMS(Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW, MPI_Aint,
                    ADJX_MPI_WIDE)

/* ---- Windows ----
 * Without derivatives MPI does the work, and adjx only follows the epochs. An access has the window
 * as one buffer: its shadow is the window in the same place of the shadow object. */

#define ADJX_MPI_MAKES_WINDOW(name, call, parameters, arguments, x, y)                             \
    ADJX_MPI_CALL(name, parameters, arguments, COMM(comm),                                         \
                  adjx_mpi_stage_memory(ADJX_MPI_##call, bytes, unit, info, comm, win), x, y)
#define ADJX_MPI_ALLOCATES(name, call)                                                             \
    ADJX_MPI_MAKES_WINDOW(name, call,                                                              \
                          (MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm, void *y,        \
                           MPI_Win *win),                                                          \
                          (bytes, unit, info, comm, y, win), ADJX_MPI_NONE, y)

ADJX_MPI_MAKES_WINDOW(Win_create, WIN_CREATE,
                      (void *y, MPI_Aint bytes, int unit, MPI_Info info, MPI_Comm comm,
                       MPI_Win *win),
                      (y, bytes, unit, info, comm, win), ADJX_MPI_NONE, y)
ADJX_MPI_ALLOCATES(Win_allocate, WIN_ALLOCATE)
ADJX_MPI_ALLOCATES(Win_allocate_shared, WIN_ALLOCATE_SHARED)
ADJX_MPI_CALL(Win_free, (MPI_Win *win), (win), NOTHING(),
              adjx_mpi_stage_memory(ADJX_MPI_WIN_FREE, 0, 0, MPI_INFO_NULL, MPI_COMM_WORLD, win),
              ADJX_MPI_NONE, ADJX_MPI_NONE)
ADJX_MPI_CALL(Win_shared_query, (MPI_Win win, int rank, MPI_Aint *bytes, int *unit, void *y),
              (win, rank, bytes, unit, y), WINDOW(win),
              adjx_mpi_stage_query(win, rank, bytes, unit), ADJX_MPI_NONE, y)
ADJX_MPI_PASSIVE(Win_get_attr, (MPI_Win win, int key, void *value, int *flag),
                 (win, key, value, flag), WINDOW(win),
                 adjx_link_window_attribute(win, key, value, flag))
ADJX_MPI_CONSTRUCTOR(Win_set_info, (MPI_Win win, MPI_Info info), (win, info),
                     adjx_link_note_hints, win, info)
ADJX_MPI_CONSTRUCTOR(Win_get_info, (MPI_Win win, MPI_Info *info), (win, info),
                     adjx_link_add_hints, win, info)

/* `origin` is the side of the origin's buffer, and `target` the other. */
#define ADJX_MPI_ACCESS(name, call, buffer, parameters, arguments, op, origin, target, x, y)       \
    ADJX_MPI_CALL(name,                                                                            \
                  (buffer, int count, MPI_Datatype type, int rank, MPI_Aint disp,                  \
                   int target_count, MPI_Datatype target_type,                                     \
                   ADJX_MPI_LIST parameters MPI_Win win),                                          \
                  (data, count, type, rank, disp, target_count, target_type,                       \
                   ADJX_MPI_LIST arguments win), NOTHING(),                                        \
                  (adjx_mpi_stage_window(ADJX_MPI_##call, win, disp, op, 0, 0),                    \
                   adjx_mpi_stage_side(ADJX_MPI_##origin, count, 0, 0, type, rank, 0),             \
                   adjx_mpi_stage_side(ADJX_MPI_##target, target_count, 0, 0, target_type, rank,   \
                                       0)), x, y)

ADJX_MPI_ACCESS(Put, PUT, const void *data, (), (), MPI_OP_NULL, X, Y, data, win)
ADJX_MPI_ACCESS(Get, GET, void *data, (), (), MPI_OP_NULL, Y, X, win, data)
ADJX_MPI_ACCESS(Accumulate, ACCUMULATE, const void *data, (MPI_Op op, ), (op, ), op, X, Y, data, win)
ADJX_MPI_CALL(Fetch_and_op,
              (const void *x, void *y, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op,
               MPI_Win win),
              (x, y, type, rank, disp, op, win), NOTHING(),
              (adjx_mpi_stage_window(ADJX_MPI_FETCH_AND_OP, win, disp, op, 0, 0),
               adjx_mpi_stage_side(ADJX_MPI_X, 1, 0, 0, type, rank, 0)), x, y)

#define ADJX_MPI_SYNCHRONISES(name, call, parameters, arguments, subject, rank, lock, assertions)  \
    ADJX_MPI_CALL(name, (ADJX_MPI_LIST parameters MPI_Win win), (ADJX_MPI_LIST arguments win),     \
                  subject,                                                                         \
                  (adjx_mpi_stage_window(ADJX_MPI_##call, win, 0, MPI_OP_NULL, lock, assertions),  \
                   adjx_mpi_stage_side(ADJX_MPI_X, 0, 0, 0, MPI_BYTE, rank, 0)),                   \
                  ADJX_MPI_NONE, ADJX_MPI_NONE)

ADJX_MPI_SYNCHRONISES(Win_fence, WIN_FENCE, (int mode, ), (mode, ), WINDOW(win), 0, 0, mode)
ADJX_MPI_SYNCHRONISES(Win_lock, WIN_LOCK, (int lock, int rank, int mode, ), (lock, rank, mode, ),
                      WINDOW(win), rank, lock, mode)
ADJX_MPI_SYNCHRONISES(Win_lock_all, WIN_LOCK_ALL, (int mode, ), (mode, ), WINDOW(win), 0, 0, mode)
ADJX_MPI_SYNCHRONISES(Win_unlock, WIN_UNLOCK, (int rank, ), (rank, ), WINDOW(win), rank, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_unlock_all, WIN_UNLOCK_ALL, (), (), WINDOW(win), 0, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_flush, WIN_FLUSH, (int rank, ), (rank, ), NOTHING(), rank, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_flush_all, WIN_FLUSH_ALL, (), (), NOTHING(), 0, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_flush_local, WIN_FLUSH_LOCAL, (int rank, ), (rank, ), NOTHING(), rank, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_flush_local_all, WIN_FLUSH_LOCAL_ALL, (), (), NOTHING(), 0, 0, 0)
ADJX_MPI_SYNCHRONISES(Win_sync, WIN_SYNC, (), (), NOTHING(), 0, 0, 0)

/* ---- Communicators and operators ---- */

#define ADJX_MPI_CHILD(name, parameters, arguments)                                    \
    ADJX_MPI_CONSTRUCTOR(name, (MPI_Comm comm, ADJX_MPI_LIST parameters MPI_Comm *made), \
                         (comm, ADJX_MPI_LIST arguments made), adjx_link_adopt_child, comm, made)

ADJX_MPI_CHILD(Comm_dup, (), ())
ADJX_MPI_CHILD(Comm_dup_with_info, (MPI_Info info, ), (info, ))
ADJX_MPI_CHILD(Comm_split, (int colour, int key, ), (colour, key, ))
ADJX_MPI_CHILD(Comm_split_type, (int kind, int key, MPI_Info info, ), (kind, key, info, ))
ADJX_MPI_CHILD(Comm_create, (MPI_Group group, ), (group, ))
ADJX_MPI_CHILD(Comm_create_group, (MPI_Group group, int tag, ), (group, tag, ))
ADJX_MPI_CHILD(Intercomm_merge, (int high, ), (high, ))
ADJX_MPI_CHILD(Cart_create, (int axes, const int *sizes, const int *periods, int reorder, ),
               (axes, sizes, periods, reorder, ))
ADJX_MPI_CHILD(Cart_sub, (const int *kept, ), (kept, ))
ADJX_MPI_CHILD(Graph_create, (int nodes, const int *ends, const int *edges, int reorder, ),
               (nodes, ends, edges, reorder, ))
ADJX_MPI_CHILD(Dist_graph_create,
               (int count, const int *sources, const int *degrees, const int *targets,
                const int *weights, MPI_Info info, int reorder, ),
               (count, sources, degrees, targets, weights, info, reorder, ))
ADJX_MPI_CHILD(Dist_graph_create_adjacent,
               (int in, const int *sources, const int *in_weights, int out, const int *targets,
                const int *out_weights, MPI_Info info, int reorder, ),
               (in, sources, in_weights, out, targets, out_weights, info, reorder, ))
ADJX_MPI_CONSTRUCTOR(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *request),
                     (comm, made, request), adjx_link_adopt_later, comm, made, request)
#if OMPI_MAJOR_VERSION >= 5
ADJX_MPI_CONSTRUCTOR(Comm_idup_with_info,
                     (MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request),
                     (comm, info, made, request), adjx_link_adopt_later, comm, made, request)
ADJX_MPI_CONSTRUCTOR(Comm_create_from_group,
                     (MPI_Group group, const char *label, MPI_Info info, MPI_Errhandler handler,
                      MPI_Comm *made),
                     (group, label, info, handler, made),
                     adjx_link_adopt_child, MPI_COMM_WORLD, made)
#endif
/* The groups must choose alike, whatever their own communicators are. */
ADJX_MPI_CONSTRUCTOR(Intercomm_create,
                     (MPI_Comm comm, int leader, MPI_Comm both, int other, int tag, MPI_Comm *made),
                     (comm, leader, both, other, tag, made),
                     adjx_link_adopt_child, MPI_COMM_WORLD, made)

ADJX_MPI_CONSTRUCTOR(Op_create, (MPI_User_function *function, int commutes, MPI_Op *made),
                     (function, commutes, made), adjx_link_note_operator, function, commutes, made)

/* clang-format on */

#undef ADJX_MPI_ROW
#undef ADJX_MPI_PASSIVE
#undef ADJX_MPI_CONSTRUCTOR
