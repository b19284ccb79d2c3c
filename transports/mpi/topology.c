#include "transports/mpi/topology.h"

#include "transports/mpi/host.h"

#include <stdlib.h>

typedef struct {
    int count;
    int *ranks; /* followed by as many weights */
} listed_t;

static void count_neighbours(MPI_Comm from, int topology, int rank, listed_t *in, listed_t *out)
{
    int is_weighted = 0;
    if (topology == MPI_DIST_GRAPH) {
        (void)MPI_Dist_graph_neighbors_count(from, &in->count, &out->count, &is_weighted);
        return;
    }
    if (topology == MPI_GRAPH) {
        (void)MPI_Graph_neighbors_count(from, rank, &in->count);
    } else {
        (void)MPI_Cartdim_get(from, &in->count);
        in->count *= 2;
    }
    out->count = in->count;
}

static void list_neighbours(MPI_Comm from, int topology, int rank, const listed_t *in,
                            const listed_t *out)
{
    if (topology == MPI_DIST_GRAPH) {
        (void)MPI_Dist_graph_neighbors(from, in->count, in->ranks, in->ranks + in->count,
                                       out->count, out->ranks, out->ranks + out->count);
        return;
    }
    if (topology == MPI_GRAPH)
        (void)MPI_Graph_neighbors(from, rank, in->count, in->ranks);
    for (int block = 0; topology == MPI_CART && block < in->count; block += 2)
        (void)MPI_Cart_shift(from, block / 2, 1, &in->ranks[block], &in->ranks[block + 1]);
    /* Edges between two ranks match in order. Where both neighbours in a dimension are one rank,
     * what goes up must arrive from below, so the upward edge is listed first. */
    for (int block = 0; block < in->count; block++)
        out->ranks[block] = in->ranks[topology == MPI_CART ? block ^ 1 : block];
}

static void keep_real_edges(listed_t *listed, int swap, adjx_neighbours_t *neighbours)
{
    int kept = 0;
    for (int i = 0; i < listed->count; i++) {
        if (listed->ranks[i] == MPI_PROC_NULL)
            continue;
        neighbours->blocks[kept] = (size_t)(i ^ swap);
        listed->ranks[kept++] = listed->ranks[i];
    }
    listed->count = kept;
    neighbours->edges = (size_t)kept;
}

static adjx_status_t create_graph(MPI_Comm base, const listed_t *in, const listed_t *out,
                                  MPI_Comm *graph)
{
    /* Volatile, or GCC takes this small integer for an array of no length. */
    const int *volatile const unweighted = MPI_UNWEIGHTED;
    ADJX_TRY(ADJX_MPI(MPI_Dist_graph_create_adjacent, base, in->count, in->ranks, unweighted,
                      out->count, out->ranks, unweighted, MPI_INFO_NULL, 0, graph));
    return ADJX_MPI(MPI_Comm_set_errhandler, *graph, MPI_ERRORS_RETURN);
}

static adjx_status_t create_graphs(MPI_Comm from, int topology, listed_t *in, listed_t *out,
                                   adjx_group_t *group)
{
    list_neighbours(from, topology, group->rank, in, out);
    keep_real_edges(in, 0, &group->sources);
    keep_real_edges(out, topology == MPI_CART, &group->destinations);
    MPI_Comm graph = MPI_COMM_NULL;
    ADJX_TRY(create_graph(group->mpi, out, in, &group->transposed));
    ADJX_TRY(create_graph(group->mpi, in, out, &graph));
    (void)MPI_Comm_free(&group->mpi);
    group->mpi = graph;
    group->has_topology = true;
    return ADJX_OK;
}

adjx_status_t adjx_topology_adopt(MPI_Comm from, int topology, adjx_group_t *group)
{
    listed_t in = {0};
    listed_t out = {0};
    count_neighbours(from, topology, group->rank, &in, &out);
    in.ranks = calloc((size_t)in.count + 1, 2 * sizeof(int));
    out.ranks = calloc((size_t)out.count + 1, 2 * sizeof(int));
    group->sources.blocks = calloc((size_t)in.count + 1, sizeof(size_t));
    group->destinations.blocks = calloc((size_t)out.count + 1, sizeof(size_t));
    const bool has_memory = in.ranks != NULL && out.ranks != NULL &&
                            group->sources.blocks != NULL && group->destinations.blocks != NULL;
    adjx_status_t status = adjx_host_agree(
        group->mpi, has_memory ? ADJX_OK
                               : ADJX_FAIL_MEMORY((size_t)(in.count + out.count) * sizeof(size_t),
                                                  "the neighbours"));
    if (has_memory && status == ADJX_OK)
        status = create_graphs(from, topology, &in, &out, group);
    free(in.ranks);
    free(out.ranks);
    return status;
}
