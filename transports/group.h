/* The processes of an MPI communicator, as peers. */
#pragma once

#include "core/base/error.h"

/* One side of a topology, without its null neighbours. */
typedef struct {
    size_t edges;
    size_t *blocks; /* by edge: its place among the neighbours that MPI lists */
} adjx_neighbours_t;

/* The MPI communicators are private, and return errors. Adjoints have their own, so they never meet
 * the collectives of a recomputation. */
typedef struct {
    MPI_Comm mpi;
    MPI_Comm transposed; /* every edge of the topology turned round */
    MPI_Comm descending; /* the ranks in reverse order */
    bool has_topology;
    adjx_neighbours_t sources;
    adjx_neighbours_t destinations;
    int rank;
    int size;
    uint32_t *peers; /* by rank; NULL where ranks are those of MPI_COMM_WORLD */
} adjx_group_t;

/* Collective. Called without the driver's lock, which `lock` and `unlock` take and release. */
adjx_status_t adjx_group_open(MPI_Comm from, void (*lock)(void), void (*unlock)(void),
                              adjx_group_t *group);
void adjx_group_close(adjx_group_t *group);

ADJX_INLINE uint32_t adjx_group_peer(const adjx_group_t *group, int rank)
{
    return group->peers == NULL ? (uint32_t)rank : group->peers[rank];
}
