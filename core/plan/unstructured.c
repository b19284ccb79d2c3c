/* The halo of a mesh, from each rank's list of ghosts. Owners learn here who wants what. */
#include "core/base/array.h"
#include "core/collective/setup.h"
#include "core/plan/halo.h"
#include "transports/mpi/host.h"

#include <limits.h>

#define PURPOSE "an unstructured halo"

/* Indices, grouped by rank. */
typedef struct {
    int *counts;
    int *firsts;
    int64_t *indices;
} groups_t;

typedef struct {
    groups_t wanted;   /* by us, as their owners number them */
    groups_t asked;    /* of us */
    int64_t *landings; /* where each of `wanted` goes */
} traffic_t;

static adjx_status_t create_counts(size_t ranks, groups_t *groups)
{
    ADJX_TRY(adjx_array_create(&groups->counts, ranks, sizeof(int), PURPOSE));
    return adjx_array_create(&groups->firsts, ranks, sizeof(int), PURPOSE);
}

static adjx_status_t create_indices(size_t ranks, groups_t *groups)
{
    size_t total = 0;
    for (size_t rank = 0; rank < ranks && total <= INT_MAX; total += (size_t)groups->counts[rank++])
        groups->firsts[rank] = (int)total;
    if (total > INT_MAX)
        return ADJX_FAIL(ADJX_ERR_LIMIT, "more than %d ghosts are copies of this rank's items",
                         INT_MAX);
    return adjx_array_create(&groups->indices, total, sizeof(int64_t), PURPOSE);
}

static adjx_status_t sort_by_owner(size_t owned, size_t count, const adjx_ghost_t *ghosts, int size,
                                   traffic_t *traffic)
{
    groups_t *const wanted = &traffic->wanted;
    if (count > INT_MAX || owned > UINT32_MAX - count)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "there are %zu owned items and %zu ghosts; a rank has fewer than 2^31 "
                         "ghosts, and 2^32 items in all",
                         owned, count);
    if (count != 0)
        ADJX_REQUIRE(ghosts);
    ADJX_TRY(create_counts((size_t)size, wanted));
    ADJX_TRY(create_counts((size_t)size, &traffic->asked));
    for (size_t i = 0; i < count; i++) {
        if (ghosts[i].owner < 0 || ghosts[i].owner >= size)
            return ADJX_FAIL(ADJX_ERR_ARGUMENT, "ghosts[%zu].owner is %d; use a rank from 0 to %d",
                             i, ghosts[i].owner, size - 1);
        wanted->counts[ghosts[i].owner]++;
    }
    ADJX_TRY(create_indices((size_t)size, wanted));
    ADJX_TRY(adjx_array_create(&traffic->landings, count, sizeof(int64_t), PURPOSE));
    int *const filled = traffic->asked.counts;
    for (size_t i = 0; i < count; i++) {
        const int at = wanted->firsts[ghosts[i].owner] + filled[ghosts[i].owner]++;
        wanted->indices[at] = (int64_t)ghosts[i].index;
        traffic->landings[at] = (int64_t)(owned + i);
    }
    return ADJX_OK;
}

static adjx_status_t tell_owners(const adjx_group_t *group, traffic_t *traffic)
{
    const groups_t *const wanted = &traffic->wanted;
    groups_t *const asked = &traffic->asked;
    ADJX_TRY(
        ADJX_MPI(MPI_Alltoall, wanted->counts, 1, MPI_INT, asked->counts, 1, MPI_INT, group->mpi));
    ADJX_TRY(adjx_host_share_failure(group->mpi, create_indices((size_t)group->size, asked)));
    return ADJX_MPI(MPI_Alltoallv, wanted->indices, wanted->counts, wanted->firsts, MPI_INT64_T,
                    asked->indices, asked->counts, asked->firsts, MPI_INT64_T, group->mpi);
}

static adjx_status_t add_clauses(adjx_schedule_t *schedule, adjx_step_kind_t kind,
                                 const groups_t *groups, const int64_t *indices)
{
    for (int rank = 0; rank < schedule->size; rank++)
        for (size_t field = 0; groups->counts[rank] != 0 && field < schedule->field_count; field++)
            ADJX_TRY(adjx_schedule_add_clause(
                schedule, &(adjx_clause_t){.kind = kind,
                                           .field = field,
                                           .peer = rank,
                                           .is_indexed = true,
                                           .indices = indices + groups->firsts[rank],
                                           .index_count = (size_t)groups->counts[rank]}));
    return ADJX_OK;
}

static adjx_status_t check_asked(const groups_t *asked, int size, size_t owned)
{
    for (int rank = 0; rank < size; rank++)
        for (int i = asked->firsts[rank]; i < asked->firsts[rank] + asked->counts[rank]; i++)
            if ((size_t)asked->indices[i] >= owned)
                return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                                 "a ghost of rank %d has index %zu, and this rank owns %zu items",
                                 rank, (size_t)asked->indices[i], owned);
    return ADJX_OK;
}

static adjx_status_t make_schedule(const traffic_t *traffic, size_t owned, size_t ghost_count,
                                   size_t field_count, const adjx_type_t *types,
                                   adjx_schedule_t *schedule)
{
    const int64_t items = (int64_t)(owned + ghost_count);
    ADJX_TRY(check_asked(&traffic->asked, schedule->size, owned));
    ADJX_TRY(adjx_halo_add_fields(schedule, 1, &items, field_count, types));
    ADJX_TRY(add_clauses(schedule, ADJX_STEP_RECV, &traffic->wanted, traffic->landings));
    return add_clauses(schedule, ADJX_STEP_SEND, &traffic->asked, traffic->asked.indices);
}

static void destroy_groups(const groups_t *groups)
{
    free(groups->counts);
    free(groups->firsts);
    free(groups->indices);
}

adjx_status_t adjx_halo_unstructured(size_t owned, size_t ghost_count, const adjx_ghost_t *ghosts,
                                     size_t field_count, const adjx_type_t *types, adjx_comm_t comm,
                                     adjx_binding_t *binding)
{
    adjx_comm_object_t *object = NULL;
    ADJX_TRY(adjx_setup_begin(__func__, comm, &object));
    const adjx_group_t *const group = &object->group;
    adjx_schedule_t schedule = {"the unstructured halo", .rank = group->rank, .size = group->size};
    traffic_t traffic = {0};
    const adjx_status_t local = sort_by_owner(owned, ghost_count, ghosts, group->size, &traffic);
    adjx_status_t status = adjx_host_share_failure(group->mpi, local);
    if (local == ADJX_OK && status == ADJX_OK)
        status = tell_owners(group, &traffic);
    if (local == ADJX_OK && status == ADJX_OK)
        status = adjx_binding_create(
            object, &schedule,
            make_schedule(&traffic, owned, ghost_count, field_count, types, &schedule), binding);
    destroy_groups(&traffic.wanted);
    destroy_groups(&traffic.asked);
    free(traffic.landings);
    return status;
}
