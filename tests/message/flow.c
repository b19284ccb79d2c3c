/* Flow control holds senders back, and never ends or stalls a program that MPI would run. */
#include "harness.h"

/* Of 8 KiB each: several default windows. */
enum {
    MANY = 1500
};

static void send_numbered(int count, int tag, double *dx)
{
    double *const x = ramp(EAGER, 0, 0);
    for (int i = 0; i < count; i++) {
        x[EAGER - 1] = i;
        OK(adjx_send(x, dx, EAGER, ADJX_F64, 1 - rank, tag, comm));
    }
}

static void receive_numbered(int count, int tag, double *dy)
{
    double *const y = ramp(EAGER, 0, 0);
    for (int i = 0; i < count; i++) {
        OK(adjx_recv(y, dy, EAGER, ADJX_F64, 1 - rank, tag, comm, NULL));
        EXPECT_EQUAL(y[EAGER - 1], i);
    }
}

static adjx_status_t seed(void *data)
{
    **(double **)data = 1;
    return ADJX_OK;
}

TEST(flow, both_ranks_may_send_everything_first, 2)
{
    double *const dx = ramp(EAGER, 0, 0);
    double *const dy = ramp(EAGER, 0, 0);
    send_numbered(MANY, 0, dx);
    for (int i = 0; i < MANY; i++) {
        OK(adjx_recv(ramp(EAGER, 0, 0), dy, EAGER, ADJX_F64, 1 - rank, 0, comm, NULL));
        OK(adjx_tape_push(tape, seed, &dy, sizeof dy));
    }
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx[0], MANY);
}

TEST(flow, a_rank_that_waits_in_mpi_keeps_accepting, 2)
{
    if (rank == 0)
        send_numbered(MANY, 0, NULL);
    MPI_Barrier(world);
    if (rank == 1)
        receive_numbered(MANY, 0, NULL);
}

TEST(flow, a_rank_that_tests_keeps_accepting, 2)
{
    int found = 0;
    if (rank == 0) {
        send_numbered(MANY, 0, NULL);
        send_numbered(1, 1, NULL);
        return;
    }
    while (!found)
        OK(adjx_iprobe(0, 1, comm, &found, NULL));
    receive_numbered(1, 1, NULL);
    receive_numbered(MANY, 0, NULL);
}

TEST(flow, a_later_message_matches_while_earlier_ones_are_held_back, 2)
{
    double *const x = ramp(EAGER + MANY, 0, 1);
    adjx_request_t *const requests = test_memory(MANY * sizeof(adjx_request_t));
    const uint64_t withheld = stats().withheld_sends;
    if (rank == 0) {
        for (int i = 0; i < MANY; i++)
            OK(adjx_isend(x + i, NULL, EAGER, ADJX_F64, 1, i == MANY - 1, comm, &requests[i]));
        EXPECT(stats().withheld_sends > withheld);
        raise_flag(0);
        OK(adjx_waitall(MANY, requests, NULL));
        return;
    }
    EXPECT(await_flag(0, MUST_COME));
    for (int i = -1; i < MANY - 1; i++) {
        OK(adjx_recv(x, NULL, EAGER, ADJX_F64, 0, i < 0, comm, NULL));
        EXPECT_EQUAL(x[0], i < 0 ? MANY - 1 : i);
    }
}

/* With ADJX_STAGING_MIB=4. */
TEST(staging, a_limit_slows_senders_and_refuses_only_bsend, 2)
{
    const size_t count = (size_t)1 << 20;
    if (rank == 1) {
        EXPECT(await_flag(0, MUST_COME));
        receive_numbered(20000, 0, NULL);
        EXPECT(stats().staging_bytes < (size_t)6 << 20);
        return;
    }
    FAILS(adjx_bsend(ramp(count, 0, 0), NULL, count, ADJX_F64, 1, 0, comm), ADJX_ERR_NO_MEMORY,
          "ADJX_STAGING_MIB");
    raise_flag(0);
    send_numbered(20000, 0, NULL);
}

/* These two need inline progress, and a UCX that sends packets by rendezvous. */

TEST(window_of_packets, packets_do_not_wait_for_each_other, 2)
{
    enum {
        COUNT = 512
    };
    double *const x = ramp(COUNT + 1, rank == 0, rank == 0);
    adjx_request_t requests[2];
    OK(adjx_sendrecv_replace(ramp(COUNT, 0, 0), NULL, COUNT, ADJX_F64, 1 - rank, 0, 1 - rank, 0,
                             comm, NULL));
    MPI_Barrier(world);
    for (int i = 0; i < 2; i++) {
        if (rank == 0) {
            OK(adjx_isend(x + i, NULL, COUNT, ADJX_F64, 1, 0, comm, &requests[i]));
            continue;
        }
        OK(adjx_recv(x, NULL, COUNT, ADJX_F64, 0, 0, comm, NULL));
        EXPECT_EQUAL(x[COUNT - 1], COUNT + i);
    }
    if (rank == 1) {
        raise_flag(0);
        return;
    }
    EXPECT(await_flag(0, MUST_COME));
    OK(adjx_waitall(2, requests, NULL));
}

TEST(slow_sender, an_unfinished_packet_holds_up_no_other_peer, 3)
{
    double *const x = ramp(EAGER, rank, 0);
    adjx_request_t request = ADJX_REQUEST_NULL;
    for (int step = 1; step < 3; step++)
        OK(adjx_sendrecv_replace(ramp(1, 0, 0), NULL, 1, ADJX_F64, (rank + step) % 3, 0,
                                 (rank + 3 - step) % 3, 0, comm, NULL));
    MPI_Barrier(world);
    if (rank == 0) {
        OK(adjx_isend(x, NULL, EAGER, ADJX_F64, 2, 0, comm, &request));
        raise_flag(0);
        EXPECT(await_flag(1, MUST_COME));
        OK(adjx_wait(&request, NULL));
    } else if (rank == 1) {
        EXPECT(await_flag(0, MUST_COME));
        OK(adjx_send(x, NULL, 1, ADJX_F64, 2, 0, comm));
    } else {
        OK(adjx_recv(x, NULL, 1, ADJX_F64, 1, 0, comm, NULL));
        EXPECT_EQUAL(x[0], 1);
        raise_flag(1);
        OK(adjx_recv(x, NULL, EAGER, ADJX_F64, 0, 0, comm, NULL));
        EXPECT_EQUAL(x[EAGER - 1], 0);
    }
}
