/* Messages move while their rank makes no call, if and only if there is a progress thread. */
#include "harness.h"

#include <sys/wait.h>

enum {
    READY,
    SENT
};

static const size_t sixteen_mebibytes = 2 << 20;

static bool has_thread(void)
{
    return info.progress != ADJX_PROGRESS_INLINE;
}

static adjx_status_t compute_until_sent(void *data)
{
    (void)data;
    raise_flag(READY);
    EXPECT(await_flag(SENT, has_thread() ? MUST_COME : MUST_NOT_COME) == has_thread());
    return ADJX_OK;
}

TEST(progress, primal_reaches_a_computing_rank, 2)
{
    const size_t n = sixteen_mebibytes;
    double *const values = ramp(n, 0, 1 - rank);
    adjx_request_t request;
    if (rank == 0) {
        EXPECT(await_flag(READY, MUST_COME));
        OK(adjx_send(values, NULL, n, ADJX_F64, 1, 0, comm));
        raise_flag(SENT);
        return;
    }
    OK(adjx_irecv(values, NULL, n, ADJX_F64, 0, 0, comm, &request));
    OK(compute_until_sent(NULL));
    OK(adjx_wait(&request, NULL));
    EXPECT_ARRAYS(values, ramp(n, 0, 1), n, 0);
}

TEST(progress, adjoint_reaches_a_computing_rank, 2)
{
    const size_t n = sixteen_mebibytes;
    double *const values = ramp(n, 0, 0);
    double *const shadow = ramp(n, 0, rank);
    adjx_request_t request;
    if (rank == 0) {
        OK(adjx_isend(values, shadow, n, ADJX_F64, 1, 0, comm, &request));
        OK(adjx_tape_push(tape, compute_until_sent, NULL, 0));
        OK(adjx_wait(&request, NULL));
    } else {
        OK(adjx_recv(values, shadow, n, ADJX_F64, 0, 0, comm, NULL));
    }
    MPI_Barrier(world);
    EXPECT(rank == 0 || await_flag(READY, MUST_COME));
    OK(adjx_tape_reverse(tape));
    raise_flag(SENT);
    EXPECT_ARRAYS(shadow, ramp(n, 0, 1 - rank), n, 0);
}

PEEKS static adjx_status_t watch_the_shadow_gain(void *data)
{
    const volatile double *const last = *(double **)data;
    for (int found = 0; *last == 0;)
        if (!has_thread())
            OK(adjx_iprobe(0, 0, comm, &found, NULL));
    return ADJX_OK;
}

TEST(progress, exclusive_shadows_gain_in_the_background, 2)
{
    double *const shadow = ramp(LARGE, rank, rank);
    adjx_request_t request;
    OK(adjx_comm_exclusive(comm, 1));
    if (rank == 0) {
        OK(adjx_isend(ramp(LARGE, 0, 0), shadow, LARGE, ADJX_F64, 1, 0, comm, &request));
        OK(adjx_tape_push(tape, watch_the_shadow_gain, &(double *){shadow + LARGE - 1},
                          sizeof(double *)));
        OK(adjx_wait(&request, NULL));
    } else {
        OK(adjx_recv(ramp(LARGE, 0, 0), shadow, LARGE, ADJX_F64, 0, 0, comm, NULL));
    }
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(shadow, ramp(LARGE, 1 - rank, 1 - rank), LARGE, 0);
}

TEST(progress, a_stream_of_tiny_sends_leaves_while_its_rank_computes, 2)
{
    enum {
        COUNT = 20
    };
    double *const values = ramp(COUNT, 0, 1 - rank);
    adjx_request_t requests[COUNT] = {ADJX_REQUEST_NULL};
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_sendrecv_replace(NULL, NULL, 0, ADJX_F64, 1 - rank, 1, 1 - rank, 1, comm,
                             NULL)); /* connects */
    for (int i = 0; i < COUNT; i++)
        OK(rank == 0 ? adjx_isend(&values[i], NULL, 1, ADJX_F64, 1, 0, comm, &requests[i])
                     : adjx_recv(&values[i], NULL, 1, ADJX_F64, 0, 0, comm, NULL));
    if (rank == 1)
        raise_flag(SENT);
    EXPECT(await_flag(SENT, MUST_COME));
    OK(adjx_waitall(COUNT, requests, NULL));
    EXPECT_ARRAYS(values, ramp(COUNT, 0, 1), COUNT, 0);
}

TEST(progress, messages_move_while_a_rank_waits_in_mpi, 2)
{
    double *const values = ramp(LARGE, 0, 1 - rank);
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (rank == 0)
        OK(adjx_send(values, NULL, LARGE, ADJX_F64, 1, 0, comm));
    else
        OK(adjx_irecv(values, NULL, LARGE, ADJX_F64, 0, 0, comm, &request));
    MPI_Barrier(world);
    OK(adjx_wait(&request, NULL));
    EXPECT_ARRAYS(values, ramp(LARGE, 0, 1), LARGE, 0);
}

TEST(progress, mpi_moves_while_a_rank_waits_in_adjx, 2)
{
    double *const values = ramp(1 << 20, 0, 1 - rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Send(values, 1 << 20, MPI_DOUBLE, 1, 0, world);
        OK(adjx_send(NULL, NULL, 0, ADJX_F64, 1, 0, comm));
        return;
    }
    MPI_Irecv(values, 1 << 20, MPI_DOUBLE, 0, 0, world, &request);
    OK(adjx_recv(NULL, NULL, 0, ADJX_F64, 0, 0, comm, NULL));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(values[12345], 12345);
}

static adjx_status_t probe_in_vain(void *unused)
{
    int flag = 0;
    (void)unused;
    MPI_Barrier(world);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    EXPECT(!flag);
    return ADJX_OK;
}

TEST(progress, mpi_wildcards_see_nothing_of_ours, 0)
{
    double stolen = 0;
    int flag = 0;
    MPI_Request request;
    MPI_Irecv(&stolen, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &request);
    for (size_t n = 1; n <= LARGE; n += LARGE - 1) {
        double *const shadow = ramp(n, rank, 0);
        /* Between these two, the message is unreceived, and in the sweep its adjoint is. */
        OK(adjx_bsend(ramp(n, 1, 1), shadow, n, ADJX_F64, (rank + 1) % size, 0, comm));
        OK(probe_in_vain(NULL));
        OK(adjx_tape_push(tape, probe_in_vain, NULL, 0));
        OK(adjx_recv(ramp(n, 0, 0), shadow, n, ADJX_F64, (rank + size - 1) % size, 0, comm, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT_ARRAYS(shadow, ramp(n, (rank + 1) % size, 0), n, 0);
        clear_tape();
    }
    MPI_Status status;
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    EXPECT(flag);
}

TEST(progress, child_process_in_mid_exchange, 0)
{
    double *const dx = ramp(LARGE, 0, 0);
    adjx_request_t requests[2];
    OK(adjx_irecv(ramp(LARGE, 0, 0), ramp(LARGE, rank, 1), LARGE, ADJX_F64,
                  (rank + size - 1) % size, 0, comm, &requests[0]));
    OK(adjx_isend(ramp(LARGE, 0, 1), dx, LARGE, ADJX_F64, (rank + 1) % size, 0, comm,
                  &requests[1]));
    EXPECT(system("true") == 0);         /* NOLINT(cert-env33-c): the shell is what is tested */
    const int status = system("exit 7"); /* NOLINT(cert-env33-c) */
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    OK(adjx_waitall(2, requests, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(dx, ramp(LARGE, (rank + 1) % size, 1), LARGE, 0);
}

static void spin(double duration)
{
    for (const double end = seconds() + duration; seconds() < end;) {
    }
}

/* Synchronous sends, so each one waits for the thread's answer. Gaps straddle its decision to
 * sleep. After a lost wake-up, the answer waits for the thread's timer of 64 ms. A busy machine
 * delays many answers by a time slice, but seldom by that much. */
static void send_with_random_gaps(double *values, int count)
{
    uint64_t state = 1;
    int stalls = 0;
    for (int i = 0; i < count; i++) {
        const uint64_t draw = next_random(&state);
        spin(1e-7 * (double)(draw / 100 % (draw % 100 == 0 ? 3000 : 100)));
        const double start = seconds();
        OK(adjx_ssend(&values[i], NULL, 1, ADJX_F64, 1, 0, comm));
        stalls += seconds() - start > 0.06;
        EXPECT(stalls < 50);
    }
}

TEST(wakeup, no_wake_up_is_lost, 2)
{
    const int count = info.worker_has_wakeup ? 100000 : 10000;
    double *const values = ramp(count, 0, 1 - rank);
    adjx_request_t *const requests = test_memory(count * sizeof(adjx_request_t));
    if (rank == 0) {
        EXPECT(await_flag(READY, MUST_COME));
        send_with_random_gaps(values, count);
        raise_flag(SENT);
        return;
    }
    for (int i = 0; i < count; i++)
        OK(adjx_irecv(&values[i], NULL, 1, ADJX_F64, 0, 0, comm, &requests[i]));
    raise_flag(READY);
    while (!await_flag(SENT, MUST_COME)) { /* the job's time-out bounds this */
    }
    OK(adjx_waitall(count, requests, NULL));
    EXPECT_ARRAYS(values, ramp(count, 0, 1), count, 0);
}

TEST(wakeup, unexpected_messages_reach_a_rank_that_never_calls, 2)
{
    enum {
        COUNT = 5000 /* half a window of flow control, which is free whatever went before */
    };
    double *const values = ramp(COUNT, 0, 1 - rank);
    if (rank == 1)
        OK(compute_until_sent(NULL));
    for (int i = 0; i < COUNT; i++) {
        if (rank == 0)
            OK(adjx_send(&values[i], NULL, 1, ADJX_F64, 1, 0, comm));
        else
            OK(adjx_recv(&values[i], NULL, 1, ADJX_F64, 0, 0, comm, NULL));
    }
    raise_flag(SENT);
    EXPECT_ARRAYS(values, ramp(COUNT, 0, 1), COUNT, 0);
}

/* Only the first post after the thread has parked may make a system call to wake it. */
TEST(wakeup, kicks_never_outnumber_wake_ups, 2)
{
    const adjx_stats_t before = stats();
    double x = 0;
    double y = 0;
    for (int i = 0; i < 20000; i++) {
        adjx_request_t requests[2];
        OK(adjx_irecv(&y, NULL, 1, ADJX_F64, 1 - rank, 0, comm, &requests[0]));
        OK(adjx_isend(&x, NULL, 1, ADJX_F64, 1 - rank, 0, comm, &requests[1]));
        OK(adjx_waitall(2, requests, NULL));
    }
    const adjx_stats_t after = stats();
    EXPECT(after.thread_kicks - before.thread_kicks <=
           after.thread_wakeups - before.thread_wakeups + 2);
}
