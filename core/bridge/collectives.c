/* MPI's collectives, as descriptors. */
#include "core/base/array.h"
#include "core/bridge/bridge.h"
#include "core/bridge/reductions.h"
#include "transports/host.h"

/* Arguments that MPI ignores on a rank may hold anything, so they are never looked at. */
static bool uses_x(const adjx_mpi_call_t *call, bool is_root)
{
    if (call->kind == ADJX_MPI_SCATTER || call->kind == ADJX_MPI_SCATTERV)
        return is_root;
    return call->kind != ADJX_MPI_BARRIER &&
           (call->kind < ADJX_MPI_GATHER || call->buffers.x != MPI_IN_PLACE);
}

static bool uses_y(const adjx_mpi_call_t *call, bool is_root)
{
    if (call->kind == ADJX_MPI_GATHER || call->kind == ADJX_MPI_GATHERV)
        return is_root;
    return call->kind >= ADJX_MPI_GATHER && call->buffers.y != MPI_IN_PLACE;
}

static adjx_status_t count_parts(const adjx_mpi_call_t *call, int *sent, int *received)
{
    int topology = MPI_UNDEFINED;
    int rank = 0;
    if (call->kind < ADJX_MPI_NEIGHBOR_ALLGATHER) {
        ADJX_TRY(ADJX_MPI(MPI_Comm_size, call->comm, sent));
        *received = *sent;
        return ADJX_OK;
    }
    ADJX_TRY(ADJX_MPI(MPI_Topo_test, call->comm, &topology));
    (void)MPI_Comm_rank(call->comm, &rank);
    if (topology == MPI_DIST_GRAPH)
        return ADJX_MPI(MPI_Dist_graph_neighbors_count, call->comm, received, sent, &(int){0});
    if (topology == MPI_GRAPH)
        ADJX_TRY(ADJX_MPI(MPI_Graph_neighbors_count, call->comm, rank, sent));
    if (topology == MPI_CART)
        ADJX_TRY(ADJX_MPI(MPI_Cartdim_get, call->comm, sent));
    *received = *sent *= topology == MPI_CART ? 2 : 1;
    return ADJX_OK;
}

/* *arrays is the caller's to free. */
static adjx_status_t describe_side(const adjx_mpi_side_t *side, size_t parts, const void *buffer,
                                   const void *shadow, adjx_shape_t *shape, size_t **arrays)
{
    adjx_mpi_type_t type = {0};
    ADJX_TRY(adjx_bridge_type_for(side->type, buffer, shadow, &type));
    *shape = (adjx_shape_t){type.type, (size_t)side->count, NULL, NULL};
    if (side->counts == NULL)
        return ADJX_OK;
    ADJX_TRY(adjx_array_create(arrays, 2 * parts, sizeof **arrays, "a collective's counts"));
    for (size_t i = 0; i < parts; i++) {
        (*arrays)[i] = (size_t)side->counts[i];
        (*arrays)[parts + i] = side->displs != NULL ? (size_t)side->displs[i] : 0;
    }
    shape->counts = *arrays;
    shape->displs = side->displs != NULL ? *arrays + parts : NULL;
    return ADJX_OK;
}

static adjx_status_t describe(const adjx_mpi_call_t *call, adjx_descriptor_t *descriptor,
                              size_t *arrays[2])
{
    const adjx_buffers_t *const buffers = &call->buffers;
    int rank = 0;
    int sent = 0;
    int received = 0;
    (void)MPI_Comm_rank(call->comm, &rank);
    if (call->x.counts != NULL || call->y.counts != NULL)
        ADJX_TRY(count_parts(call, &sent, &received));
    if (uses_x(call, rank == call->x.rank))
        ADJX_TRY(describe_side(&call->x, (size_t)sent, buffers->x, buffers->dx, &descriptor->x,
                               &arrays[0]));
    if (uses_y(call, rank == call->x.rank))
        ADJX_TRY(describe_side(&call->y, (size_t)received, buffers->y, buffers->dy, &descriptor->y,
                               &arrays[1]));
    return ADJX_OK;
}

static adjx_status_t submit(const adjx_mpi_call_t *call, adjx_mpi_comm_t *comm,
                            const adjx_descriptor_t *descriptor)
{
    adjx_mpi_handle_t *handle = NULL;
    if (call->form != ADJX_MPI_BLOCKING) {
        ADJX_REQUIRE(call->requests);
        ADJX_TRY(adjx_bridge_create_handle(comm, &handle));
    }
    return adjx_bridge_give_request(call, handle,
                                    adjx_bridge_submit(call, descriptor, handle, NULL));
}

adjx_status_t adjx_bridge_run_collective(adjx_mpi_call_t *call)
{
    adjx_descriptor_t descriptor = {sizeof descriptor, (adjx_kind_t)call->kind,
                                    .rank = call->x.rank};
    if (call->kind >= ADJX_MPI_REDUCE && call->kind <= ADJX_MPI_REDUCE_SCATTER) {
        ADJX_TRY(adjx_bridge_choose_op(call, &descriptor.op));
        if (descriptor.op == ADJX_OP_NULL)
            return adjx_bridge_reduce_in_mpi(call);
    }
    adjx_mpi_comm_t *comm = NULL;
    size_t *arrays[2] = {NULL, NULL};
    ADJX_TRY(adjx_bridge_find_comm(call->comm, call->form == ADJX_MPI_BLOCKING, &comm));
    descriptor.comm = comm->comm;
    adjx_status_t status = describe(call, &descriptor, arrays);
    if (status == ADJX_OK)
        status = submit(call, comm, &descriptor);
    free(arrays[0]);
    free(arrays[1]);
    return status;
}
