#include "transports/mpi/group.h"

#include "transports/mpi/bootstrap.h"
#include "transports/mpi/host.h"
#include "transports/mpi/topology.h"
#include "transports/ucx/peer.h"

#include <stdlib.h>

#define FOREIGN UINT32_MAX

/* Fills `peers` with ranks in MPI_COMM_WORLD, or FOREIGN. `scratch` holds two ints for each rank.
 */
static adjx_status_t translate_ranks(const adjx_group_t *group, int *scratch, bool *has_foreign)
{
    int *const ranks = scratch;
    int *const world_ranks = scratch + group->members.size;
    for (int rank = 0; rank < group->members.size; rank++)
        ranks[rank] = rank;
    MPI_Group members = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    (void)MPI_Comm_group(group->mpi, &members);
    (void)MPI_Comm_group(adjx_host.world, &world);
    const adjx_status_t status = ADJX_MPI(MPI_Group_translate_ranks, members, group->members.size,
                                          ranks, world, world_ranks);
    (void)MPI_Group_free(&members);
    (void)MPI_Group_free(&world);
    for (int rank = 0; status == ADJX_OK && rank < group->members.size; rank++) {
        *has_foreign |= world_ranks[rank] == MPI_UNDEFINED;
        group->members.peers[rank] =
            world_ranks[rank] == MPI_UNDEFINED ? FOREIGN : (uint32_t)world_ranks[rank];
    }
    return status;
}

/* For a communicator merged from several jobs. Each process numbers those of the other jobs, and
 * tells them their numbers. `scratch` holds 8 bytes for each rank. */
static adjx_status_t meet_foreign(const adjx_group_t *group, void *scratch, void (*lock)(void),
                                  void (*unlock)(void))
{
    const uint64_t own_identity = adjx_peer_own_identity();
    uint64_t *const identities = scratch;
    ADJX_TRY(ADJX_MPI(MPI_Allgather, &own_identity, 1, MPI_UINT64_T, identities, 1, MPI_UINT64_T,
                      group->mpi));
    adjx_address_book_t book = {0};
    adjx_status_t status = adjx_bootstrap_gather(group->mpi, &book);
    lock();
    for (int rank = 0; status == ADJX_OK && rank < group->members.size; rank++)
        if (group->members.peers[rank] == FOREIGN)
            status = adjx_peer_add(identities[rank], book.addresses + (size_t)rank * book.stride,
                                   &group->members.peers[rank]);
    unlock();
    free(book.addresses);
    ADJX_TRY(adjx_host_agree(group->mpi, status));
    uint32_t *const aliases = scratch;
    ADJX_TRY(ADJX_MPI(MPI_Alltoall, group->members.peers, 1, MPI_UINT32_T, aliases, 1, MPI_UINT32_T,
                      group->mpi));
    lock();
    for (int rank = 0; rank < group->members.size; rank++)
        if (group->members.peers[rank] >= (uint32_t)adjx_host.size)
            adjx_peer_set_alias(group->members.peers[rank], aliases[rank]);
    unlock();
    return ADJX_OK;
}

static adjx_status_t find_peers(adjx_group_t *group, void (*lock)(void), void (*unlock)(void))
{
    int relation = MPI_UNEQUAL;
    ADJX_TRY(ADJX_MPI(MPI_Comm_compare, group->mpi, adjx_host.world, &relation));
    if (relation == MPI_CONGRUENT && !group->is_inter)
        return ADJX_OK;

    const size_t bytes = (size_t)group->members.size * sizeof *group->members.peers;
    group->members.peers = malloc(bytes);
    void *const scratch = malloc(2 * bytes);
    bool has_foreign = false;
    adjx_status_t status = group->members.peers != NULL && scratch != NULL
                               ? translate_ranks(group, scratch, &has_foreign)
                               : ADJX_FAIL_MEMORY(3 * bytes, "the communicator's ranks");
    status = adjx_host_agree(group->mpi, status);
    if (status == ADJX_OK && has_foreign)
        status = meet_foreign(group, scratch, lock, unlock);
    free(scratch);
    if (status == ADJX_OK)
        group->peers = group->members.peers + group->members.first_remote;
    return status;
}

static adjx_status_t join_groups(MPI_Comm from, adjx_group_t *group)
{
    adjx_members_t *const members = &group->members;
    (void)MPI_Comm_remote_size(from, &group->remote_size);
    ADJX_TRY(ADJX_MPI(MPI_Comm_split, from, 0, group->rank, &group->between[0]));
    (void)MPI_Comm_set_errhandler(group->between[0], MPI_ERRORS_RETURN);
    ADJX_TRY(ADJX_MPI(MPI_Comm_dup, group->between[0], &group->between[1]));
    ADJX_TRY(ADJX_MPI(MPI_Intercomm_merge, group->between[0], 0, &group->mpi));
    (void)MPI_Comm_set_errhandler(group->mpi, MPI_ERRORS_RETURN);
    (void)MPI_Comm_rank(group->mpi, &members->rank);
    members->size = group->size + group->remote_size;
    members->first_remote = members->rank == group->rank ? group->size : 0;
    ADJX_TRY(ADJX_MPI(MPI_Comm_dup, group->mpi, &group->transposed));
    ADJX_TRY(ADJX_MPI(MPI_Comm_split, group->mpi, members->first_remote, 0, &group->local));
    return ADJX_MPI(MPI_Comm_split, group->local, 0, group->size - group->rank, &group->descending);
}

static adjx_status_t create_communicators(MPI_Comm from, adjx_group_t *group)
{
    (void)MPI_Comm_rank(from, &group->rank);
    (void)MPI_Comm_size(from, &group->size);
    if (group->is_inter)
        return join_groups(from, group);
    group->members.rank = group->rank;
    group->members.size = group->remote_size = group->size;
    /* A split, unlike a duplicate, copies none of the application's attributes. */
    ADJX_TRY(ADJX_MPI(MPI_Comm_split, from, 0, group->rank, &group->mpi));
    (void)MPI_Comm_set_errhandler(group->mpi, MPI_ERRORS_RETURN);
    ADJX_TRY(
        ADJX_MPI(MPI_Comm_split, group->mpi, 0, group->size - group->rank, &group->descending));
    int topology = MPI_UNDEFINED;
    (void)MPI_Topo_test(from, &topology);
    if (topology != MPI_UNDEFINED)
        return adjx_topology_adopt(from, topology, group);
    return ADJX_MPI(MPI_Comm_dup, group->mpi, &group->transposed);
}

adjx_status_t adjx_group_open(MPI_Comm from, void (*lock)(void), void (*unlock)(void),
                              adjx_group_t *group)
{
    int is_inter = 0;
    if (from == MPI_COMM_NULL || from == NULL)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "from is MPI_COMM_NULL; pass a communicator");
    ADJX_TRY(ADJX_MPI(MPI_Comm_test_inter, from, &is_inter));
    *group = (adjx_group_t){ADJX_GROUP_WITHOUT_COMMS, .is_inter = is_inter != 0};
    adjx_status_t status = create_communicators(from, group);
    if (status == ADJX_OK)
        status = ADJX_MPI(MPI_Comm_dup, group->mpi, &group->checks);
    if (status == ADJX_OK)
        status = find_peers(group, lock, unlock);
    if (status != ADJX_OK)
        adjx_group_close(group);
    return status;
}

void adjx_group_close(adjx_group_t *group)
{
    MPI_Comm *const communicators[] = {&group->mpi,       &group->transposed, &group->descending,
                                       &group->checks,    &group->local,      &group->between[0],
                                       &group->between[1]};
    for (size_t i = 0; i < ADJX_COUNT_OF(communicators); i++)
        if (*communicators[i] != MPI_COMM_NULL)
            (void)MPI_Comm_free(communicators[i]);
    free(group->sources.blocks);
    free(group->destinations.blocks);
    free(group->members.peers);
}
