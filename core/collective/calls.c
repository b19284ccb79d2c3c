/* The public collective calls. Each only fills in a descriptor. */
#include "core/collective/collective.h"
#include "core/collective/sum.h"
#include "progress/call.h"

#define LIST(...) __VA_ARGS__

#define DEFINE_NONBLOCKING(name, parameters, fields, buffers)                                   \
    adjx_status_t adjx_i##name(LIST parameters adjx_comm_t comm, adjx_request_t *request)       \
    {                                                                                           \
        const adjx_descriptor_t descriptor = {.comm = comm, LIST fields};                       \
        ADJX_RETURN_LOCKED(                                                                     \
            adjx_collective_post(&descriptor, NULL, &(adjx_buffers_t){LIST buffers}, request)); \
    }                                                                                           \
    adjx_status_t adjx_##name##_init(LIST parameters adjx_comm_t comm, adjx_request_t *request) \
    {                                                                                           \
        const adjx_descriptor_t descriptor = {.comm = comm, LIST fields};                       \
        ADJX_RETURN_LOCKED(                                                                     \
            adjx_collective_persist(&descriptor, &(adjx_buffers_t){LIST buffers}, request));    \
    }

#define DEFINE(name, parameters, fields, buffers)                                     \
    adjx_status_t adjx_##name(LIST parameters adjx_comm_t comm)                       \
    {                                                                                 \
        const adjx_descriptor_t descriptor = {.comm = comm, LIST fields};             \
        ADJX_RETURN_LOCKED(                                                           \
            adjx_collective_run(&descriptor, NULL, &(adjx_buffers_t){LIST buffers})); \
    }                                                                                 \
    DEFINE_NONBLOCKING(name, parameters, fields, buffers)

adjx_status_t adjx_allreduce(const void *x, void *dx, void *y, void *dy, size_t count,
                             adjx_type_t type, adjx_op_t op, adjx_comm_t comm)
{
    adjx_status_t status = ADJX_OK;
    ADJX_TRY(adjx_call_begin(__func__));
    adjx_driver_enter();
    if (op == ADJX_SUM &&
        adjx_sum_shortcut(&(adjx_buffers_t){x, dx, y, dy}, count, type, comm, NULL, &status))
        return status;
    const adjx_descriptor_t descriptor = {
        .kind = ADJX_KIND_ALLREDUCE, .comm = comm, .op = op, .x = {.type = type, count}};
    return adjx_call_end(adjx_collective_run(&descriptor, NULL, &(adjx_buffers_t){x, dx, y, dy}));
}

/* clang-format off */
/* Parameters, each list ending in a comma, and the descriptor's fields for them. */
#define X_ONE const void *x, void *dx, size_t send_count, adjx_type_t send_type,
#define Y_ONE void *y, void *dy, size_t recv_count, adjx_type_t recv_type,
#define X_MANY const void *x, void *dx, const size_t *send_counts, const size_t *send_displs, \
               adjx_type_t send_type,
#define Y_MANY void *y, void *dy, const size_t *recv_counts, const size_t *recv_displs, \
               adjx_type_t recv_type,
#define X_TYPED const void *x, void *dx, const size_t *send_counts, const ptrdiff_t *send_displs, \
                const adjx_type_t *send_types,
#define Y_TYPED void *y, void *dy, const size_t *recv_counts, const ptrdiff_t *recv_displs, \
                const adjx_type_t *recv_types,
#define REDUCTION(counts) const void *x, void *dx, void *y, void *dy, counts, adjx_type_t type, \
                          adjx_op_t op,
#define BROADCAST void *x, void *dx, size_t count, adjx_type_t type,
#define ROOT int root,

#define X_ONE_IS .x = {send_type, send_count, NULL, NULL}
#define Y_ONE_IS .y = {recv_type, recv_count, NULL, NULL}
#define X_MANY_IS .x = {send_type, 0, send_counts, send_displs}
#define Y_MANY_IS .y = {recv_type, 0, recv_counts, recv_displs}
#define X_TYPED_IS .x = {0, 0, send_counts, (const size_t *)send_displs}, .x_types = send_types
#define Y_TYPED_IS .y = {0, 0, recv_counts, (const size_t *)recv_displs}, .y_types = recv_types
#define REDUCTION_IS(count, counts) .x = {type, count, counts, NULL}, .op = op
#define BROADCAST_IS .x = {type, count, NULL, NULL}
#define ROOT_IS .rank = root
#define KIND(name) .kind = ADJX_KIND_##name
#define REPLICATED(name) KIND(name), .flags = ADJX_FLAG_REPLICATED
#define XY (x, dx, y, dy)

DEFINE(barrier, (), (KIND(BARRIER)), (NULL, NULL, NULL, NULL))
DEFINE(bcast, (BROADCAST ROOT), (KIND(BCAST), BROADCAST_IS, ROOT_IS), (x, dx, x, dx))
DEFINE(reduce, (REDUCTION(size_t count) ROOT),
       (KIND(REDUCE), REDUCTION_IS(count, NULL), ROOT_IS), XY)
DEFINE_NONBLOCKING(allreduce, (REDUCTION(size_t count)),
                   (KIND(ALLREDUCE), REDUCTION_IS(count, NULL)), XY)
DEFINE(scan, (REDUCTION(size_t count)), (KIND(SCAN), REDUCTION_IS(count, NULL)), XY)
DEFINE(exscan, (REDUCTION(size_t count)), (KIND(EXSCAN), REDUCTION_IS(count, NULL)), XY)
DEFINE(reduce_scatter_block, (REDUCTION(size_t recv_count)),
       (KIND(REDUCE_SCATTER_BLOCK), REDUCTION_IS(recv_count, NULL)), XY)
DEFINE(reduce_scatter, (REDUCTION(const size_t *recv_counts)),
       (KIND(REDUCE_SCATTER), REDUCTION_IS(0, recv_counts)), XY)
DEFINE(gather, (X_ONE Y_ONE ROOT), (KIND(GATHER), X_ONE_IS, Y_ONE_IS, ROOT_IS), XY)
DEFINE(gatherv, (X_ONE Y_MANY ROOT), (KIND(GATHERV), X_ONE_IS, Y_MANY_IS, ROOT_IS), XY)
DEFINE(scatter, (X_ONE Y_ONE ROOT), (KIND(SCATTER), X_ONE_IS, Y_ONE_IS, ROOT_IS), XY)
DEFINE(scatterv, (X_MANY Y_ONE ROOT), (KIND(SCATTERV), X_MANY_IS, Y_ONE_IS, ROOT_IS), XY)
DEFINE(allgather, (X_ONE Y_ONE), (KIND(ALLGATHER), X_ONE_IS, Y_ONE_IS), XY)
DEFINE(allgatherv, (X_ONE Y_MANY), (KIND(ALLGATHERV), X_ONE_IS, Y_MANY_IS), XY)
DEFINE(alltoall, (X_ONE Y_ONE), (KIND(ALLTOALL), X_ONE_IS, Y_ONE_IS), XY)
DEFINE(alltoallv, (X_MANY Y_MANY), (KIND(ALLTOALLV), X_MANY_IS, Y_MANY_IS), XY)
DEFINE(neighbor_allgather, (X_ONE Y_ONE), (KIND(NEIGHBOR_ALLGATHER), X_ONE_IS, Y_ONE_IS), XY)
DEFINE(neighbor_allgatherv, (X_ONE Y_MANY), (KIND(NEIGHBOR_ALLGATHERV), X_ONE_IS, Y_MANY_IS), XY)
DEFINE(neighbor_alltoall, (X_ONE Y_ONE), (KIND(NEIGHBOR_ALLTOALL), X_ONE_IS, Y_ONE_IS), XY)
DEFINE(neighbor_alltoallv, (X_MANY Y_MANY), (KIND(NEIGHBOR_ALLTOALLV), X_MANY_IS, Y_MANY_IS), XY)
DEFINE(alltoallw, (X_TYPED Y_TYPED), (KIND(ALLTOALLW), X_TYPED_IS, Y_TYPED_IS), XY)
DEFINE(neighbor_alltoallw, (X_TYPED Y_TYPED),
       (KIND(NEIGHBOR_ALLTOALLW), X_TYPED_IS, Y_TYPED_IS), XY)

DEFINE(bcast_replicated, (BROADCAST ROOT),
       (REPLICATED(BCAST), BROADCAST_IS, ROOT_IS), (x, dx, x, dx))
DEFINE(allreduce_replicated, (REDUCTION(size_t count)),
       (REPLICATED(ALLREDUCE), REDUCTION_IS(count, NULL)), XY)
DEFINE(allgather_replicated, (X_ONE Y_ONE), (REPLICATED(ALLGATHER), X_ONE_IS, Y_ONE_IS), XY)
DEFINE(allgatherv_replicated, (X_ONE Y_MANY), (REPLICATED(ALLGATHERV), X_ONE_IS, Y_MANY_IS), XY)
/* clang-format on */
