/* The processes of an MPI communicator, as peers. */
#pragma once

#include "core/base/error.h"

/* One side of a topology, without its null neighbours. */
typedef struct {
    size_t edges;
    size_t *blocks; /* by edge: its place among the neighbours that MPI lists */
} adjx_neighbours_t;

/* All processes of a communicator. Those of an intercommunicator are one group after the other. */
typedef struct {
    int rank;
    int size;
    int first_remote;
    uint32_t *peers; /* by rank; NULL where ranks are those of MPI_COMM_WORLD */
} adjx_members_t;

/* The MPI communicators are private, and return errors. Adjoints have their own, so they never meet
 * the collectives of a recomputation. */
typedef struct {
    MPI_Comm mpi;        /* of all members */
    MPI_Comm transposed; /* the same, with every edge of the topology turned round */
    MPI_Comm descending; /* this group's ranks in reverse order */
    /* A duplicate of `mpi`, for the check or barrier that precedes a primal collective in some
     * modes. On `mpi`, that could match the data of a rank that is in another mode. Recorded
     * replicated calls use it too, so that they match no call that is not recorded. */
    MPI_Comm checks;
    /* Only if is_inter: this group's ranks, and the intercommunicators for primals and adjoints. */
    MPI_Comm local;
    MPI_Comm between[2];
    bool is_inter;
    bool has_topology;
    adjx_neighbours_t sources;
    adjx_neighbours_t destinations;
    int rank;
    int size;
    int remote_size;       /* of the group that messages go to, which may be this one */
    const uint32_t *peers; /* that group's among the members' */
    adjx_members_t members;
} adjx_group_t;

/* Begins the initialiser of a group that has no MPI communicators yet. */
#define ADJX_GROUP_WITHOUT_COMMS                                               \
    MPI_COMM_NULL, MPI_COMM_NULL, MPI_COMM_NULL, MPI_COMM_NULL, MPI_COMM_NULL, \
    {                                                                          \
        MPI_COMM_NULL, MPI_COMM_NULL                                           \
    }

/* Collective. Called without the driver's lock, which `lock` and `unlock` take and release. */
adjx_status_t adjx_group_open(MPI_Comm from, void (*lock)(void), void (*unlock)(void),
                              adjx_group_t *group);
void adjx_group_close(adjx_group_t *group);

ADJX_INLINE uint32_t adjx_group_peer(const adjx_group_t *group, int rank)
{
    return group->peers == NULL ? (uint32_t)rank : group->peers[rank];
}

ADJX_INLINE uint32_t adjx_member_peer(const adjx_members_t *members, int rank)
{
    return members->peers == NULL ? (uint32_t)rank : members->peers[rank];
}

/* What carries the data of a collective. */
ADJX_INLINE MPI_Comm adjx_group_carrier(const adjx_group_t *group, bool is_adjoint)
{
    if (ADJX_UNLIKELY(group->is_inter))
        return group->between[is_adjoint];
    return is_adjoint ? group->transposed : group->mpi;
}
