/* Right programs with long waits. They run with a short ADJX_STALL_DELAY, and must stay silent. */
#include "harness.h"

#include <pthread.h>
#include <unistd.h>

/* Many times the delay. */
#define LONG_TIME 0.6

static void compute_for(double duration)
{
    for (const double start = seconds(); seconds() - start < duration;) {
    }
}

TEST(slow, a_slow_rank_is_no_deadlock, 3)
{
    double x = rank;
    for (const double start = seconds(); rank == 0 && seconds() - start < LONG_TIME;)
        OK(adjx_iprobe(ADJX_ANY_SOURCE, 9, comm, &(int){0}, NULL));
    if (rank != 0)
        OK(adjx_recv(&x, NULL, 1, ADJX_F64, rank - 1, 0, comm, NULL));
    if (rank != 2)
        OK(adjx_send(&x, NULL, 1, ADJX_F64, rank + 1, 0, comm));
    EXPECT_EQUAL(x, 0);
}

/* The ranks wait in a circle all the time that the flood takes to arrive. */
TEST(slow, a_probe_does_not_overtake_a_flood, 3)
{
    enum {
        MESSAGES = 100000,
        LENGTH = 256
    };
    double *const values = ramp(LENGTH, 0, 1);
    adjx_request_t *const requests = test_memory(MESSAGES * sizeof(adjx_request_t));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        OK(adjx_isend(values, NULL, LENGTH, ADJX_F64, 2, 0, comm, &requests[i]));
    if (rank == 0)
        OK(adjx_bsend(NULL, NULL, 0, ADJX_BYTE, 2, 1, comm));
    OK(adjx_recv(NULL, NULL, 0, ADJX_BYTE, (rank + 1) % 3, 1, comm, NULL));
    if (rank != 0)
        OK(adjx_send(NULL, NULL, 0, ADJX_BYTE, rank - 1, 1, comm));
    for (int i = 0; rank == 2 && i < MESSAGES; i++)
        OK(adjx_recv(values, NULL, LENGTH, ADJX_F64, 0, 0, comm, NULL));
    OK(adjx_waitall(MESSAGES, requests, NULL));
    EXPECT_ARRAYS(values, ramp(LENGTH, 0, 1), LENGTH, 0);
}

/* Rank 0 works alone before each of the others' kinds of wait. */
TEST(slow, one_rank_works_alone, 3)
{
    double x = rank + 1;
    double dx = 0;
    double y = 0;
    double dy = rank == 0;
    double received = 0;
    if (rank == 0) {
        compute_for(LONG_TIME);
        OK(adjx_send(&x, &dx, 1, ADJX_F64, 1, 0, comm));
    } else if (rank == 1) {
        OK(adjx_recv(&received, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, NULL));
    }
    MPI_Barrier(world);
    usleep(rank == 0 ? (useconds_t)(1e6 * LONG_TIME) : 0);
    OK(adjx_allreduce(&x, &dx, &y, &dy, 1, ADJX_F64, ADJX_SUM, comm));
    compute_for(rank == 0 ? LONG_TIME : 0);
    OK(adjx_tape_reverse(tape));
    EXPECT(y == 6 && dx == 1 && received == (rank == 1));
}

/* Ranks 1 and 2 are in MPI nearly whenever adjx looks, but not in one call. */
static void work_in_plain_mpi(double step)
{
    MPI_Comm group = MPI_COMM_NULL;
    MPI_Comm_split(world, rank == 0, 0, &group);
    const double start = seconds();
    for (double elapsed = 0; rank != 0 && elapsed < LONG_TIME;) {
        compute_for(step * rank);
        elapsed = seconds() - start;
        MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MIN, group);
    }
    double x = rank;
    if (rank == 0)
        OK(adjx_recv(&x, NULL, 1, ADJX_F64, 1, 0, comm, NULL));
    if (rank == 1)
        OK(adjx_send(&x, NULL, 1, ADJX_F64, 0, 0, comm));
    EXPECT_EQUAL(x, rank == 2 ? 2 : 1);
    MPI_Comm_free(&group);
}

TEST(slow, a_group_works_in_plain_mpi, 3)
{
    work_in_plain_mpi(1e-3);
    work_in_plain_mpi(0);
}

static void add_slowly(const void *left, void *right, void *data)
{
    (void)data;
    compute_for(LONG_TIME);
    *(double *)right += *(const double *)left;
}

/* All ranks of the reduction have begun it, and the third waits in MPI. */
TEST(slow, a_collective_takes_long, 3)
{
    MPI_Comm group = MPI_COMM_NULL;
    adjx_comm_t pair = ADJX_COMM_NULL;
    adjx_op_t op = ADJX_OP_NULL;
    double total = 2;
    MPI_Comm_split(world, rank == 0, 0, &group);
    OK(adjx_comm_from_mpi(group, &pair));
    OK(adjx_op_create(add_slowly, NULL, 1, NULL, &op));
    if (rank != 0)
        OK(adjx_allreduce(&(double){1}, NULL, &total, NULL, 1, ADJX_F64, op, pair));
    MPI_Barrier(world);
    EXPECT_EQUAL(total, 2);
    OK(adjx_op_free(&op));
    OK(adjx_comm_free(&pair));
    MPI_Comm_free(&group);
}

/* Rank 2 needs only the root, so rank 0's late start makes no circle. MPI does not promise that,
 * but programs count on it. */
TEST(slow, a_scatter_waits_for_its_root_alone, 3)
{
    double part = 0;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    compute_for(rank == 1 ? LONG_TIME : 0);
    if (rank == 0)
        OK(adjx_recv(NULL, NULL, 0, ADJX_BYTE, 2, 0, comm, NULL));
    OK(adjx_scatter(ramp(3, 5, 1), NULL, 1, ADJX_F64, &part, NULL, 1, ADJX_F64, 1, comm));
    if (rank == 2)
        OK(adjx_send(NULL, NULL, 0, ADJX_BYTE, 0, 0, comm));
    EXPECT_EQUAL(part, 5 + rank);
}

static adjx_status_t take_long(void *unused)
{
    (void)unused;
    compute_for(LONG_TIME / 3);
    return ADJX_OK;
}

/* Each segment passes x down the ranks, and its adjoint comes back. The last rank is slow in its
 * sweep, and is a segment ahead while the others still wait for their adjoints. */
TEST(slow, ranks_are_in_different_checkpoint_segments, 3)
{
    double x = 1;
    double dx = 0;
    for (int segment = 2; segment >= 0; segment--) {
        adjx_entry_t end = 0;
        if (rank == 1)
            OK(adjx_tape_push(tape, take_long, NULL, 0));
        if (rank > 0)
            OK(adjx_recv(&x, &dx, 1, ADJX_F64, rank - 1, segment, comm, NULL));
        if (rank < 2)
            OK(adjx_send(&x, &dx, 1, ADJX_F64, rank + 1, segment, comm));
        if (rank > 0)
            OK(adjx_tape_push(tape, take_long, NULL, 0));
        dx += rank == 2 ? segment + 1 : 0;
        OK(adjx_tape_mark(tape, &end));
        OK(adjx_tape_reverse_range(tape, 0, end, 1));
        OK(adjx_tape_truncate(tape, 0));
    }
    OK(adjx_flush(tape));
    EXPECT_EQUAL(dx, rank == 0 ? 6 : 0);
}

static void *listen_to_any_rank(void *received)
{
    OK(adjx_recv(received, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, NULL));
    return NULL;
}

TEST(slow, a_thread_listens_while_another_computes, 3)
{
    double received = -1;
    pthread_t thread = 0;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    EXPECT(pthread_create(&thread, NULL, listen_to_any_rank, &received) == 0);
    compute_for(LONG_TIME);
    OK(adjx_send(&(double){rank}, NULL, 1, ADJX_F64, (rank + 1) % 3, 0, comm));
    EXPECT(pthread_join(thread, NULL) == 0 && received == (rank + 2) % 3);
}
