/* adjx_tape_reverse_entries, and the bundles that it and a startall send. */
#include "harness.h"

enum {
    PAIRS = 70 /* more than are gathered at once */
};

static adjx_request_t requests[2 * PAIRS];

/* Message i goes to the next rank if i is even, and otherwise to the previous one. */
static int neighbour(int i, int way)
{
    return (rank + size + (i % 2 == 0 ? way : -way)) % size;
}

static void exchange(int pairs, size_t n, double *x, double *dx, double *y, double *dy)
{
    for (int i = 0; i < pairs; i++) {
        OK(adjx_recv_init(y + i * n, dy != NULL ? dy + i * n : ADJX_SHADOW_LATE, n, ADJX_F64,
                          neighbour(i, -1), i, comm, &requests[i]));
        OK(adjx_send_init(x + i * n, dx != NULL ? dx + i * n : ADJX_SHADOW_LATE, n, ADJX_F64,
                          neighbour(i, 1), i, comm, &requests[pairs + i]));
    }
    OK(adjx_startall(2 * (size_t)pairs, requests));
    OK(adjx_waitall(2 * (size_t)pairs, requests, NULL));
    for (int i = 0; i < 2 * pairs; i++)
        OK(adjx_request_free(&requests[i]));
}

/* All sends share one late shadow, so their adjoints must add up in it. */
static void check_late_exchange(int pairs, size_t n, size_t step)
{
    void *shadows[4 * PAIRS] = {NULL};
    double *const y = ramp(pairs * n, 0, 0);
    double *const dx = ramp(n, 5, 0);
    double *const dy = ramp(pairs * n, rank, 1);
    exchange(pairs, n, ramp(pairs * n, rank, 1), NULL, y, NULL);
    double first = 5;
    for (int i = 0; i < pairs; i++) {
        EXPECT_EQUAL(y[i * n + n - 1], (double)(neighbour(i, -1) + i * n + n - 1));
        shadows[pairs + i] = dx;
        shadows[2 * pairs + i] = dy + i * n;
        first += (double)(neighbour(i, 1) + i * n);
    }
    for (size_t end = 4 * (size_t)pairs, begin = 0; end != 0; end = begin) {
        begin = end > step ? end - step : 0;
        OK(adjx_tape_reverse_entries(tape, begin, end, shadows + begin, 1));
        if (begin <= 2 * (size_t)pairs)
            EXPECT(dot(dy, dy, pairs * n) == 0);
        if (begin >= 2 * (size_t)pairs)
            EXPECT_EQUAL(dx[0], 5);
    }
    OK(adjx_flush(tape));
    EXPECT_ARRAYS(dx, ramp(n, first, pairs), n, 0);
    clear_tape();
}

TEST(tape, late_shadows_in_pieces_of_any_length, 0)
{
    const size_t counts[] = {1, 100, 300, EAGER, 5000};
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        const int pairs = counts[c] <= 300 ? PAIRS : 6;
        const size_t steps[] = {1, 5, 2 * (size_t)pairs, 4 * (size_t)pairs};
        for (size_t s = 0; s < COUNT_OF(steps); s++) {
            set_context("%zu doubles, in steps of %zu", counts[c], steps[s]);
            check_late_exchange(pairs, counts[c], steps[(s + (size_t)rank) % COUNT_OF(steps)]);
        }
    }
}

TEST(tape, a_refused_range_reverses_nothing, 0)
{
    double dx = 0;
    double dy = rank + 1;
    exchange(1, 1, &(double){1}, NULL, &(double){0}, NULL);
    FAILS(adjx_tape_reverse_entries(tape, 0, 5, NULL, 1), ADJX_ERR_ARGUMENT, "4 entries");
    FAILS(adjx_tape_reverse_entries(tape, 3, 2, NULL, 1), ADJX_ERR_ARGUMENT, "3 to 2");
    FAILS(adjx_tape_reverse_entries(tape, 0, 4, (void *[]){NULL, NULL, &dy, NULL}, 1),
          ADJX_ERR_ARGUMENT, "entry 1 needs its shadow");
    FAILS(adjx_tape_reverse_entries(tape, 0, 3, (void *[]){NULL, &dx, &dy}, 1), ADJX_ERR_STATE,
          "entry 1 is a post");
    OK(adjx_tape_reverse_entries(tape, 4, 4, NULL, 1));
    EXPECT(dx == 0 && dy == rank + 1);
    OK(adjx_tape_reverse_entries(tape, 0, 4, (void *[]){NULL, &dx, &dy, NULL}, 1));
    EXPECT(dx == (rank + 1) % size + 1 && dy == 0);
}

/* Rank 1 calls neither adjx nor MPI until rank 0 has what it was sent. */
TEST(progress, a_startall_leaves_before_it_returns, 2)
{
    double *const data = ramp(PAIRS, 0, rank);
    OK(adjx_sendrecv_replace(data, NULL, 1, ADJX_F64, 1 - rank, 0, 1 - rank, 0, comm, NULL));
    OK(adjx_barrier(comm));
    for (int i = 0; i < PAIRS; i++)
        OK(rank == 0 ? adjx_recv_init(&data[i], NULL, 1, ADJX_F64, 1, i, comm, &requests[i])
                     : adjx_send_init(&data[i], NULL, 1, ADJX_F64, 0, i, comm, &requests[i]));
    OK(adjx_startall(PAIRS, requests));
    EXPECT(rank == 0 || await_flag(0, MUST_COME));
    OK(adjx_waitall(PAIRS, requests, NULL));
    if (rank == 0)
        raise_flag(0);
    EXPECT_ARRAYS(data, ramp(PAIRS, 0, 1), PAIRS, 0);
    for (int i = 0; i < PAIRS; i++)
        OK(adjx_request_free(&requests[i]));
}

/* Rank 1 reverses one of a waitall's two completions, and then does the same. */
TEST(progress, an_adjoint_leaves_if_the_caller_stops_within_a_waitall, 2)
{
    double x[2] = {0};
    double dx[2] = {3 * rank, 4 * rank};
    for (int i = 0; i < 2; i++)
        OK(rank == 0 ? adjx_isend(&x[i], &dx[i], 1, ADJX_F64, 1, i, comm, &requests[i])
                     : adjx_irecv(&x[i], &dx[i], 1, ADJX_F64, 0, i, comm, &requests[i]));
    OK(adjx_waitall(2, requests, NULL));
    OK(adjx_barrier(comm));
    OK(adjx_tape_reverse_entries(tape, rank == 0 ? 1 : 3, 6, NULL, 1));
    if (rank == 0) {
        EXPECT_VALUES(dx, 0, 4);
        raise_flag(0);
    }
    EXPECT(await_flag(0, MUST_COME));
    OK(adjx_tape_reverse_entries(tape, 0, rank == 0 ? 1 : 3, NULL, 1));
    EXPECT_VALUES(dx, 3 - 3 * rank, 4 - 4 * rank);
}
