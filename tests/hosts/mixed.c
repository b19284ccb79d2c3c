/* Two ranks on each of two hosts. */
#include "harness.h"

#include <unistd.h>

static bool is_here(int other)
{
    return other / 2 == rank / 2;
}

TEST(hosts, transports_follow_the_hosts, 4)
{
    char names[4][64] = {""};
    EXPECT(gethostname(names[rank], sizeof names[rank] - 1) == 0);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof names[0], MPI_CHAR, world);
    for (int other = 0; other < size; other++) {
        const char *transport = NULL;
        int is_on_node = -1;
        OK(adjx_comm_transport(comm, other, &transport, &is_on_node));
        EXPECT((strcmp(names[other], names[rank]) == 0) == is_here(other));
        EXPECT(is_on_node == is_here(other) && (strcmp(transport, "tcp") != 0) == is_here(other));
    }
}

TEST(hosts, the_shared_query_answers_both_ways, 4)
{
    adjx_win_t window = ADJX_WIN_NULL;
    double *own = NULL;
    OK(adjx_win_allocate_shared(sizeof *own, sizeof *own, comm, &own, NULL, &window));
    *own = 100 + rank;
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    for (int other = 0; other < size; other++) {
        const double *theirs = NULL;
        size_t bytes = 1;
        OK(adjx_win_shared_query(window, other, &bytes, NULL, &theirs, NULL));
        EXPECT(is_here(other) ? bytes == sizeof *own && *theirs == 100 + other
                              : bytes == 0 && theirs == NULL);
    }
    OK(adjx_win_free(&window));
}

/* Round a ring, one neighbour shares memory and the other does not. */
TEST(hosts, one_exchange_mixes_direct_and_tcp_paths, 4)
{
    const size_t n = LARGE;
    const adjx_cartesian_t block = {sizeof block, 1, {n}, {n}, {4}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    double *const u = ramp(3 * n, rank, 0);
    double *const du = ramp(3 * n, 1 + rank, 0);
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    /* The first exchange invites the neighbour to map this rank's memory. */
    OK(adjx_apply(halo, (void *[]){u}, (void *[]){ramp(3 * n, 0, 0)}));
    OK(adjx_tape_reverse(tape));
    OK(adjx_tape_truncate(tape, 0));
    const adjx_stats_t before = stats();
    OK(adjx_apply(halo, (void *[]){u}, (void *[]){du}));
    OK(adjx_tape_reverse(tape));
    EXPECT(stats().plan_messages - before.plan_messages == 4 &&
           stats().direct_plan_messages - before.direct_plan_messages == 2);
    EXPECT(u[0] == (rank + 3) % 4 && u[3 * n - 1] == (rank + 1) % 4);
    EXPECT_ARRAYS(du + n, ramp(n, 3 + rank + (rank + 1) % 4 + (rank + 3) % 4, 0), n, 0);
    OK(adjx_binding_free(&halo));
}
