/* Faults that users of other systems have met, each with its right answer. */
#include "harness.h"

static const size_t both_protocols[] = {1, LARGE};

static void wait_in_order(adjx_request_t *requests, int order)
{
    if (order == 2) {
        OK(adjx_waitall(2, requests, NULL));
        return;
    }
    OK(adjx_wait(&requests[order], NULL));
    OK(adjx_wait(&requests[1 - order], NULL));
}

/* Orders: first then second, second then first, waitall, and blocking receives. */
TEST(message, gradients_are_not_swapped, 2)
{
    for (int variant = 0; variant < 2 * 3 * 4; variant++) {
        const size_t n = both_protocols[variant % 2];
        const int order = rank == 0 ? variant / 2 % 3 : variant / 6;
        double *const values[] = {ramp(n, 7 * (1 - rank), 0), ramp(n, 8 * (1 - rank), 0)};
        double *const shadows[] = {ramp(n, 2 * rank, 0), ramp(n, 3 * rank, 0)};
        adjx_request_t requests[2] = {ADJX_REQUEST_NULL, ADJX_REQUEST_NULL};
        set_context("variant %d", variant);
        for (int i = 0; i < 2; i++) {
            if (rank == 0)
                OK(adjx_isend(values[i], shadows[i], n, ADJX_F64, 1, 5, comm, &requests[i]));
            else if (order == 3)
                OK(adjx_recv(values[i], shadows[i], n, ADJX_F64, 0, 5, comm, NULL));
            else
                OK(adjx_irecv(values[i], shadows[i], n, ADJX_F64, 0, 5, comm, &requests[i]));
        }
        wait_in_order(requests, order % 3);
        OK(adjx_tape_reverse(tape));
        for (int i = 0; i < 2; i++) {
            EXPECT_ARRAYS(values[i], ramp(n, 7 + i, 0), n, 0);
            EXPECT_ARRAYS(shadows[i], ramp(n, rank == 0 ? 2 + i : 0, 0), n, 0);
        }
        clear_tape();
    }
}

TEST(message, short_message, 2)
{
    double x[5] = {4, 5, 6};
    double dx[5] = {0};
    double y[5] = {-1, -1, -1, -1, -1};
    double dy[5] = {1, 2, 3, 4, 5};
    adjx_envelope_t envelope = {0};
    if (rank == 0)
        OK(adjx_send(x, dx, 3, ADJX_F64, 1, 9, comm));
    else
        OK(adjx_recv(y, dy, 5, ADJX_F64, 0, 9, comm, &envelope));
    OK(adjx_tape_reverse(tape));
    if (rank == 0) {
        EXPECT_VALUES(dx, 1, 2, 3, 0, 0);
        return;
    }
    EXPECT(envelope.count == 3 && envelope.source == 0 && envelope.tag == 9 && !envelope.cancelled);
    EXPECT_VALUES(y, 4, 5, 6, -1, -1);
    EXPECT_VALUES(dy, 0, 0, 0, 4, 5);
}

TEST(message, long_message, 2)
{
    const size_t lengths[] = {5, LARGE};
    const char *const sizes[] = {"has 5 items (40 bytes), and y has room for 3", "has 50001 items"};
    for (int i = 0; i < 2; i++) {
        double y[5] = {-1, -1, -1, -1, -1};
        double *const shadow = ramp(lengths[i], 0, 0);
        adjx_envelope_t envelope;
        if (rank == 0) {
            OK(adjx_send(ramp(lengths[i], 1, 1), shadow, lengths[i], ADJX_F64, 1, 0, comm));
        } else {
            FAILS(adjx_recv(y, shadow, 3, ADJX_F64, 0, 0, comm, &envelope), ADJX_ERR_TRUNCATED,
                  sizes[i]);
            EXPECT(envelope.status == ADJX_ERR_TRUNCATED && envelope.bytes == 8 * lengths[i]);
            EXPECT_VALUES(y, -1, -1, -1, -1, -1);
        }
        FAILS(adjx_tape_reverse(tape), ADJX_ERR_TRUNCATED, "adjoint");
        FAILS(adjx_tape_reverse(tape), ADJX_ERR_TRUNCATED, "adjoint");
        clear_tape();
    }
}

TEST(message, halo_keeps_every_term, 0)
{
    double owner = 5;
    double downer = 1;
    double ghosts[3] = {0};
    double dghosts[3] = {2, 3, 4};
    adjx_request_t requests[6] = {ADJX_REQUEST_NULL};
    for (int i = 0; i < 3; i++) {
        if (rank == 0)
            OK(adjx_isend(&owner, &downer, 1, ADJX_F64, (i + 1) % size, 0, comm, &requests[i]));
        if (rank == (i + 1) % size)
            OK(adjx_irecv(&ghosts[i], &dghosts[i], 1, ADJX_F64, 0, 0, comm, &requests[3 + i]));
    }
    OK(adjx_waitall(6, requests, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(downer, rank == 0 ? 10 : 1);
    for (int i = 0; i < 3; i++)
        EXPECT_EQUAL(dghosts[i], rank == (i + 1) % size ? 0 : 2 + i);
}

/* Holds the sweep until the adjoint is certainly here, and checks that it has not been added. */
static adjx_status_t expect_untouched(void *data)
{
    const double *const dx = *(double **)data;
    MPI_Barrier(world);
    int found = 0;
    OK(adjx_iprobe(ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, &found, NULL));
    EXPECT_EQUAL(*dx, 0);
    return ADJX_OK;
}

TEST(message, send_buffer_is_read_in_flight, 2)
{
    for (int i = 0; i < 2; i++) {
        const size_t n = both_protocols[i];
        double *const x = ramp(n, 3, 0);
        double *const dx = ramp(n, 2 * rank, 0);
        double dz = 1;
        adjx_request_t request;
        if (rank == 0) {
            OK(adjx_isend(x, dx, n, ADJX_F64, 1, 0, comm, &request));
            push_axpy(&dz, 5, dx);
            OK(adjx_tape_push(tape, expect_untouched, &dx, sizeof dx));
            OK(adjx_wait(&request, NULL));
        } else {
            OK(adjx_recv(x, dx, n, ADJX_F64, 0, 0, comm, NULL));
        }
        OK(adjx_tape_reverse(tape));
        if (rank == 1)
            MPI_Barrier(world);
        EXPECT_EQUAL(dx[0], rank == 0 ? 7 : 0);
        clear_tape();
    }
}

TEST(message, buffered_sends_do_not_deadlock_in_reverse, 0)
{
    const size_t n = 1 << 20;
    double *const dx = ramp(n, 0, 0);
    double *const y = ramp(n, 0, 0);
    double *const dy = ramp(n, rank, 1);
    OK(adjx_bsend(ramp(n, rank, 2), dx, n, ADJX_F64, (rank + 1) % size, 0, comm));
    OK(adjx_recv(y, dy, n, ADJX_F64, (rank + size - 1) % size, 0, comm, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(y, ramp(n, (rank + size - 1) % size, 2), n, 0);
    EXPECT_ARRAYS(dx, ramp(n, (rank + 1) % size, 1), n, 0);
    EXPECT_ARRAYS(dy, ramp(n, 0, 0), n, 0);
}

/* A passive side passes NULL, or the buffer itself. */
TEST(message, active_meets_passive, 2)
{
    for (int variant = 0; variant < 8; variant++) {
        const size_t n = both_protocols[variant % 2];
        const bool is_passive = rank == variant / 2 % 2;
        double *const values = ramp(n, rank == 0 ? 4 : 0, 0);
        double *const shadow = ramp(n, 6, 0);
        double *const none = variant < 4 ? NULL : values;
        set_context("variant %d", variant);
        if (rank == 0)
            OK(adjx_send(values, is_passive ? none : shadow, n, ADJX_F64, 1, 0, comm));
        else
            OK(adjx_recv(values, is_passive ? none : shadow, n, ADJX_F64, 0, 0, comm, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT_ARRAYS(values, ramp(n, 4, 0), n, 0);
        EXPECT_ARRAYS(shadow, ramp(n, rank == 1 && !is_passive ? 0 : 6, 0), n, 0);
        clear_tape();
    }
}

TEST(message, sendrecv_keeps_its_tags_apart, 2)
{
    double x[3] = {1, 2, 3};
    double dx[3] = {0};
    double y[3] = {0};
    double dy[3] = {10 * rank + 1, 10 * rank + 2, 10 * rank + 3};
    OK(adjx_sendrecv(x, dx, 2 + rank, ADJX_F64, 1 - rank, 7 + 2 * rank, y, dy, 3 - rank, ADJX_F64,
                     1 - rank, 9 - 2 * rank, comm, NULL));
    OK(adjx_tape_reverse(tape));
    if (rank == 0)
        EXPECT_VALUES(dx, 11, 12, 0);
    else
        EXPECT_VALUES(dx, 1, 2, 3);
}

TEST(message, gradient_is_independent_of_the_partition, 0)
{
    const double expected[12] = {14, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 12};
    const int first = 12 * rank / size;
    const int count = 12 * (rank + 1) / size - first;
    double *const u = ramp(count + 1, first + 1, 1);
    double *const du = ramp(count + 1, 0, 0);
    double dj = 1;
    adjx_request_t requests[2];
    OK(adjx_isend(u, du, 1, ADJX_F64, (rank + size - 1) % size, 0, comm, &requests[0]));
    OK(adjx_irecv(u + count, du + count, 1, ADJX_F64, (rank + 1) % size, 0, comm, &requests[1]));
    OK(adjx_waitall(2, requests, NULL));
    for (int i = 0; i < count; i++) {
        push_axpy(&dj, u[i + 1], &du[i]);
        push_axpy(&dj, u[i], &du[i + 1]);
    }
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(du, expected + first, count, 0);
}

static adjx_status_t let_neighbours_go_in_turn(void *data)
{
    (void)data;
    for (int turn = 0; turn < 3; turn++)
        MPI_Barrier(world);
    return ADJX_OK;
}

TEST(message, sum_is_independent_of_arrival_order, 4)
{
    const double seeds[] = {0, 1e16, 1, -1e16};
    const int orders[6][3] = {{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}};
    double value = 1;
    double shadow = 0;
    for (int to = 1; rank == 0 && to < 4; to++)
        OK(adjx_send(&value, &shadow, 1, ADJX_F64, to, 0, comm));
    if (rank == 0)
        OK(adjx_tape_push(tape, let_neighbours_go_in_turn, NULL, 0));
    else
        OK(adjx_recv(&value, &shadow, 1, ADJX_F64, 0, 0, comm, NULL));
    for (int order = 0; order < 6; order++) {
        shadow = seeds[rank];
        if (rank == 0)
            OK(adjx_tape_reverse(tape));
        for (int turn = 0; rank != 0 && turn < 3; turn++) {
            if (orders[order][turn] == rank)
                OK(adjx_tape_reverse(tape));
            MPI_Barrier(world);
        }
        /* Tape order is (-1e16 + 1) + 1e16, in which the 1 is rounded away. */
        EXPECT_EQUAL(shadow, 0);
    }
}

TEST(message, null_peers_and_requests_complete_at_once, 0)
{
    double value = 3;
    double shadow = 4;
    adjx_request_t requests[3] = {ADJX_REQUEST_NULL};
    adjx_envelope_t envelopes[3];
    OK(adjx_send_init(&value, &shadow, 1, ADJX_F64, ADJX_PROC_NULL, 0, comm, &requests[0]));
    OK(adjx_recv_init(&value, &shadow, 1, ADJX_F64, ADJX_PROC_NULL, 0, comm, &requests[1]));
    OK(adjx_waitall(3, requests, envelopes));
    EXPECT(entries_of(tape) == 0 && envelopes[1].source == ADJX_ANY_SOURCE);
    OK(adjx_startall(2, requests));
    OK(adjx_waitall(3, requests, envelopes));
    EXPECT(envelopes[1].source == ADJX_PROC_NULL && envelopes[1].tag == ADJX_ANY_TAG &&
           envelopes[1].count == 0);
    OK(adjx_tape_reverse(tape));
    EXPECT(value == 3 && shadow == 4);
    OK(adjx_request_free(&requests[0]));
    OK(adjx_request_free(&requests[1]));
}

/* <Ax,y> = <x,A'y>, where A takes (x, y) to (x, the previous rank's x). */
TEST(message, dot_product_on_a_ring, 0)
{
    const size_t lengths[] = {0, 1, 7, EAGER - 1, EAGER, EAGER + 1, LARGE, 300007};
    for (unsigned variant = 0; variant < 2 * COUNT_OF(lengths); variant++) {
        const size_t n = lengths[variant / 2];
        const unsigned sends_first = variant % 2;
        double *const before = random_values(2 * n, 100 * variant + rank);
        double *const seeds = random_values(2 * n, 100 * variant + 50 + rank);
        double *const state = random_values(2 * n, 100 * variant + rank);
        double *const shadow = random_values(2 * n, 100 * variant + 50 + rank);
        adjx_request_t requests[2];
        set_context("%zu doubles", n);
        for (unsigned i = 0; i < 2; i++) {
            if (i != sends_first)
                OK(adjx_isend(state, shadow, n, ADJX_F64, (rank + 1) % size, 1, comm,
                              &requests[i]));
            else
                OK(adjx_irecv(state + n, shadow + n, n, ADJX_F64, (rank + size - 1) % size, 1, comm,
                              &requests[i]));
        }
        OK(adjx_waitall(2, requests, NULL));
        EXPECT_ARRAYS(state + n, random_values(n, 100 * variant + (rank + size - 1) % size), n, 0);
        const double forwards = global_sum(dot(state, seeds, 2 * n));
        memset(state, 0xFF, 2 * n * sizeof *state); /* the sweep must not read primal buffers */
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(global_sum(dot(before, shadow, 2 * n)), forwards);
        clear_tape();
    }
}

TEST(message, single_precision, 0)
{
    const size_t lengths[] = {1, 2, 37, LARGE};
    for (size_t variant = 0; variant < COUNT_OF(lengths); variant++) {
        const size_t n = lengths[variant];
        float *const x = test_memory(4 * n * sizeof *x);
        float *const dx = x + n;
        float *const y = dx + n;
        float *const dy = y + n;
        for (size_t i = 0; i < n; i++) {
            x[i] = (float)(rank + i);
            dx[i] = 0.5F;
            dy[i] = (float)(2 * i + rank);
        }
        OK(adjx_sendrecv(x, dx, n, ADJX_F32, (rank + 1) % size, 0, y, dy, n, ADJX_F32,
                         (rank + size - 1) % size, 0, comm, NULL));
        OK(adjx_tape_reverse(tape));
        for (size_t i = 0; i < n; i++)
            EXPECT(y[i] == (float)((rank + size - 1) % size + i) && dy[i] == 0 &&
                   dx[i] == 0.5F + (float)(2 * i + (rank + 1) % size));
        clear_tape();
    }
}

/* Tokens start just short of 2^32, and the inbox's counters just short of their wrap. */
TEST(message, counters_wrap, 0)
{
    enum {
        MESSAGES = 70000
    };
    double *const values = ramp(MESSAGES, 0, 1);
    double *const shadows = ramp(MESSAGES, rank, 1);
    for (int i = 0; i < MESSAGES; i++)
        OK(adjx_bsend(&values[i], &shadows[i], 1, ADJX_F64, (rank + 1) % size, 0, comm));
    for (int i = 0; i < MESSAGES; i++)
        OK(adjx_recv(&values[i], &shadows[i], 1, ADJX_F64, (rank + size - 1) % size, 0, comm,
                     NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(values, ramp(MESSAGES, 0, 1), MESSAGES, 0);
    EXPECT_ARRAYS(shadows, ramp(MESSAGES, (rank + 1) % size, 1), MESSAGES, 0);
}

/* Far more than a peer's queue holds, of every length, so most leave in bundles. */
TEST(message, a_backlog_keeps_order_and_contents, 0)
{
    enum {
        MESSAGES = 3000
    };
    const char *const bytes = (const char *)random_values(2000, 7);
    adjx_request_t *const requests = test_memory(MESSAGES * sizeof(adjx_request_t));
    char *const got = test_memory(9000);
    adjx_envelope_t envelope;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (size_t i = 0; i < MESSAGES; i++)
        OK(adjx_isend(bytes + i, NULL, i % 50 == 0 ? 3 * i : i % 70, ADJX_BYTE, (rank + 1) % size,
                      0, comm, &requests[i]));
    for (size_t i = 0; i < MESSAGES; i++) {
        OK(adjx_recv(got, NULL, 9000, ADJX_BYTE, (rank + size - 1) % size, 0, comm, &envelope));
        EXPECT(envelope.count == (i % 50 == 0 ? 3 * i : i % 70) &&
               memcmp(got, bytes + i, envelope.count) == 0);
    }
    adjx_request_t stale = requests[1];
    OK(adjx_request_free(&requests[1]));
    FAILS(adjx_wait(&stale, NULL), ADJX_ERR_HANDLE, "was freed");
    OK(adjx_waitall(MESSAGES, requests, NULL));
}

TEST(message, communicators_keep_messages_apart, 0)
{
    MPI_Comm reversed;
    adjx_comm_t other;
    MPI_Comm_split(world, 0, size - rank, &reversed);
    OK(adjx_comm_from_mpi(reversed, &other));
    MPI_Comm_free(&reversed);
    OK(adjx_comm_record(other, tape));
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    double values[4] = {rank, 100 + rank};
    double shadows[4] = {0, 0, 10 + rank, 20 + rank};
    OK(adjx_bsend(&values[0], &shadows[0], 1, ADJX_F64, next, 0, comm));
    OK(adjx_bsend(&values[1], &shadows[1], 1, ADJX_F64, size - 1 - next, 0, other));
    OK(adjx_recv(&values[3], &shadows[3], 1, ADJX_F64, size - 1 - previous, 0, other, NULL));
    OK(adjx_recv(&values[2], &shadows[2], 1, ADJX_F64, previous, 0, comm, NULL));
    OK(adjx_comm_free(&other));
    OK(adjx_comm_free(&comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(values, rank, 100 + rank, previous, 100 + previous);
    EXPECT_VALUES(shadows, 10 + next, 20 + next, 0, 0);
}
