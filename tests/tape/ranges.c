/* Marks, ranges, single entries, replays, checkpoints and failed sweeps. */
#include "harness.h"

static void shift(double *values, double *shadows, size_t count, adjx_comm_t on)
{
    OK(adjx_sendrecv_replace(values, shadows, count, ADJX_F64, (rank + 1) % size, 0,
                             (rank + size - 1) % size, 0, on, NULL));
}

TEST(tape, ranges_reverse_and_truncate, 0)
{
    double value = rank;
    double shadow = rank;
    size_t bytes[2];
    shift(&value, &shadow, 1, comm);
    const adjx_entry_t mark = entries_of(tape);
    OK(adjx_tape_bytes(tape, &bytes[0]));
    shift(&value, &shadow, 1, comm);
    shift(&value, &shadow, 1, comm);
    OK(adjx_tape_reverse_range(tape, mark, entries_of(tape), 1));
    OK(adjx_flush(tape));
    EXPECT_EQUAL(shadow, (rank + 2) % size);
    OK(adjx_tape_truncate(tape, mark));
    OK(adjx_tape_bytes(tape, &bytes[1]));
    EXPECT(mark == 4 && bytes[1] == bytes[0]);
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(shadow, (rank + 3) % size);
}

TEST(tape, cutting_through_a_request_is_refused, 0)
{
    double values[2] = {1, 0};
    double shadows[2] = {0, 5};
    adjx_request_t request;
    OK(adjx_irecv(&values[1], &shadows[1], 1, ADJX_F64, rank, 0, comm, &request));
    OK(adjx_send(&values[0], &shadows[0], 1, ADJX_F64, rank, 0, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_STATE, "entry 0 is still open");
    FAILS(adjx_tape_truncate(tape, 0), ADJX_ERR_STATE, "still open");
    FAILS(adjx_tape_reverse_entry(tape, 0, NULL, NULL, 1), ADJX_ERR_STATE, "still open");
    OK(adjx_wait(&request, NULL));
    FAILS(adjx_tape_reverse_range(tape, 1, 4, 1), ADJX_ERR_STATE, "still open at mark 1");
    FAILS(adjx_tape_reverse_range(tape, 0, 3, 1), ADJX_ERR_STATE, "still open at mark 3");
    FAILS(adjx_tape_truncate(tape, 2), ADJX_ERR_STATE, "still open at mark 2");
    FAILS(adjx_tape_reverse_range(tape, 0, 5, 1), ADJX_ERR_ARGUMENT, "has 4 entries");
    FAILS(adjx_tape_reverse_vector(tape, 0), ADJX_ERR_ARGUMENT, "width is 0");
    EXPECT_VALUES(shadows, 0, 5);
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(shadows, 5, 0);
}

TEST(tape, entries_take_at_most_64_bytes, 0)
{
    double *const values = ramp(LARGE, 0, 1);
    size_t before = 0;
    for (size_t i = 0; i < 300; i++) {
        adjx_request_t request;
        size_t bytes = 0;
        OK(adjx_isend(values, NULL, i % 2 == 0 ? LARGE : 1, ADJX_F64, ADJX_PROC_NULL, 0, comm,
                      &request));
        OK(adjx_tape_bytes(tape, &bytes));
        EXPECT(bytes > before && bytes - before <= 64);
        OK(adjx_wait(&request, NULL));
        OK(adjx_tape_bytes(tape, &before));
        EXPECT(before - bytes <= 64);
    }
}

typedef struct {
    int *destroyed;
    size_t *width;
    long double aligned;
} witness_t;

static adjx_status_t note_width(void *data, size_t width)
{
    EXPECT((uintptr_t)data % _Alignof(witness_t) == 0);
    *((witness_t *)data)->width += width;
    return ADJX_OK;
}

static void note_destroyed(void *data)
{
    ++*((witness_t *)data)->destroyed;
}

TEST(tape, pause_and_destructors, 0)
{
    int destroyed = 0;
    size_t width = 0;
    double value = 0;
    const witness_t witness = {&destroyed, &width, 0};
    for (int i = 0; i < 3; i++)
        OK(adjx_tape_push_full(tape, note_width, note_destroyed, &witness, sizeof witness));
    OK(adjx_tape_pause(tape));
    OK(adjx_tape_pause(tape));
    OK(adjx_tape_resume(tape));
    shift(&value, &value, 1, comm);
    OK(adjx_tape_push_full(tape, note_width, note_destroyed, &witness, sizeof witness));
    OK(adjx_tape_resume(tape));
    FAILS(adjx_tape_resume(tape), ADJX_ERR_STATE, "not paused");
    EXPECT(entries_of(tape) == 3 && destroyed == 1);
    OK(adjx_tape_reverse_vector(tape, 7));
    OK(adjx_tape_truncate(tape, 2));
    EXPECT(width == 21 && destroyed == 2);
    OK(adjx_tape_free(&tape));
    EXPECT(destroyed == 4);
    shift(&value, &value, 1, comm); /* plain again */
}

/* Each shadow is given at the last moment, and is gone straight afterwards. */
TEST(tape, late_shadows_by_entry, 0)
{
    enum {
        WIDTH = 2
    };
    for (size_t n = 1; n <= LARGE; n += LARGE - 1) {
        adjx_request_t requests[2];
        adjx_entry_kind_t kind;
        adjx_entry_t post = 9;
        OK(adjx_irecv(ramp(n, 0, 0), ADJX_SHADOW_LATE, n, ADJX_F64, (rank + size - 1) % size, 0,
                      comm, &requests[0]));
        OK(adjx_isend(ramp(n, 0, 1), ADJX_SHADOW_LATE, n, ADJX_F64, (rank + 1) % size, 0, comm,
                      &requests[1]));
        OK(adjx_waitall(2, requests, NULL));
        OK(adjx_tape_get_entry(tape, 2, &kind, &post));
        EXPECT(kind == ADJX_ENTRY_COMPLETION && post == 0);
        FAILS(adjx_tape_reverse(tape), ADJX_ERR_STATE, "ADJX_SHADOW_LATE");
        FAILS(adjx_tape_reverse_entry(tape, 1, NULL, NULL, WIDTH), ADJX_ERR_STATE,
              "completion first");
        FAILS(adjx_tape_reverse_entry(tape, 2, NULL, NULL, WIDTH), ADJX_ERR_ARGUMENT,
              "pass it as dy");

        double *const reused = ramp(n * WIDTH, rank, 1);
        OK(adjx_tape_reverse_entry(tape, 3, NULL, NULL, WIDTH));
        OK(adjx_tape_reverse_entry(tape, 2, NULL, reused, WIDTH));
        FAILS(adjx_tape_reverse_entry(tape, 2, NULL, reused, WIDTH), ADJX_ERR_STATE,
              "already reversed");
        EXPECT_ARRAYS(reused, ramp(n * WIDTH, 0, 0), n * WIDTH, 0);
        memcpy(reused, ramp(n * WIDTH, 100, 0), n * WIDTH * sizeof *reused);
        OK(adjx_tape_reverse_entry(tape, 1, reused, NULL, WIDTH));
        OK(adjx_tape_reverse_entry(tape, 0, NULL, NULL, WIDTH));
        OK(adjx_flush(tape));
        EXPECT_ARRAYS(reused, ramp(n * WIDTH, 100 + (rank + 1) % size, 1), n * WIDTH, 0);
        clear_tape();
    }
}

/* y = the product over the ranks of what came round the ring. */
TEST(tape, entries_execute_again_at_a_new_point, 0)
{
    double v[3] = {1};
    double d[3] = {0};
    OK(adjx_bsend(&v[0], &d[0], 1, ADJX_F64, (rank + 1) % size, 0, comm));
    OK(adjx_recv(&v[1], &d[1], 1, ADJX_F64, ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, NULL));
    OK(adjx_allreduce(&v[1], &d[1], &v[2], &d[2], 1, ADJX_F64, ADJX_PROD, comm));
    FAILS(adjx_tape_execute_entry(tape, 1, NULL, NULL, NULL, NULL, 0), ADJX_ERR_STATE,
          "post first");
    for (size_t width = 0; width < 2; width++) {
        double w[3] = {rank == 0 ? 5 + (double)width : 2};
        double t[3] = {rank == 0};
        for (adjx_entry_t entry = 0; entry < 6; entry++) {
            const size_t from = entry / 4;
            OK(adjx_tape_execute_entry(tape, entry, &w[from], &t[from], &w[from + 1], &t[from + 1],
                                       width));
        }
        const double others = pow(2, size - 1);
        const double product = (5 + (double)width) * others;
        EXPECT(w[2] == product && t[2] == (width == 0 ? 0 : others) && entries_of(tape) == 6);
        d[0] = 0;
        d[2] = rank == 0;
        OK(adjx_tape_reverse(tape));
        EXPECT_VALUES(d, product / w[0], 0, 0);
    }
}

typedef struct {
    double *shadow;
    double slope;
} scale_t;

static adjx_status_t reverse_scale(void *data)
{
    *((scale_t *)data)->shadow *= ((scale_t *)data)->slope;
    return ADJX_OK;
}

/* Three times: pass u round the ring, and take its sine. */
static void run_segment(double *u, double *du)
{
    for (int step = 0; step < 3; step++) {
        OK(adjx_bsend(u, du, 1, ADJX_F64, (rank + 1) % size, 0, comm));
        OK(adjx_recv(u, du, 1, ADJX_F64, (rank + size - 1) % size, 0, comm, NULL));
        OK(adjx_tape_push(tape, reverse_scale, &(scale_t){du, cos(*u)}, sizeof(scale_t)));
        *u = sin(*u);
    }
}

/* Nothing holds the ranks together, so one recomputes while its neighbour still reverses. */
TEST(tape, checkpointing, 0)
{
    enum {
        SEGMENTS = 40
    };
    double checkpoints[SEGMENTS];
    double u = 0.3 + 0.1 * rank;
    double du = 1 + rank;
    OK(adjx_tape_pause(tape));
    for (int segment = 0; segment < SEGMENTS; segment++) {
        checkpoints[segment] = u;
        run_segment(&u, &du);
    }
    OK(adjx_tape_resume(tape));
    for (int segment = SEGMENTS - 1; segment >= 0; segment--) {
        run_segment(&checkpoints[segment], &du);
        OK(adjx_tape_reverse_range(tape, 0, entries_of(tape), 1));
        clear_tape();
    }
    OK(adjx_flush(tape));
    double exact = 1 + (rank + 3 * SEGMENTS) % size;
    u = 0.3 + 0.1 * rank;
    for (int step = 0; step < 3 * SEGMENTS; step++) {
        exact *= cos(u);
        u = sin(u);
    }
    EXPECT_NEAR(du / exact, 1, 1e-13);
}

static adjx_status_t fail_on_demand(void *data)
{
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_STATE, "being reversed");
    FAILS(adjx_send(NULL, NULL, 0, ADJX_F64, ADJX_PROC_NULL, 0, comm), ADJX_ERR_STATE,
          "being reversed");
    return **(bool **)data ? ADJX_ERR_CALLBACK : ADJX_OK;
}

/* The last rank's failure reaches the others through the ring, or through a collective. */
TEST(tape, failed_sweep_fails_everywhere_and_leaves_nothing, 0)
{
    for (int variant = 0; variant < 5; variant++) {
        const size_t n = variant == 0 ? LARGE : 1;
        double *const values = ramp(n, 1, 0);
        double *const shadows = ramp(n, 0, 0);
        bool fails = rank == size - 1;
        set_context("variant %d", variant);
        for (int step = 0; variant < 2 && step < size; step++)
            shift(values, shadows, n, comm);
        if (variant >= 2)
            OK((variant == 2 ? adjx_allreduce
                             : adjx_scan)(ADJX_IN_PLACE, NULL, values, shadows, 1, ADJX_F64,
                                          variant == 4 ? ADJX_PROD : ADJX_SUM, comm));
        OK(adjx_tape_push(tape, fail_on_demand, &(bool *){&fails}, sizeof(bool *)));
        shadows[0] = 1000;
        FAILS(adjx_tape_reverse(tape), fails ? ADJX_ERR_CALLBACK : ADJX_ERR_PEER,
              fails ? "callback at entry" : "sweep");
        fails = false;
        shadows[0] = 1;
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(shadows[0], variant < 2 ? 1 : variant == 2 ? size : size - rank);
        clear_tape();
    }
}

typedef struct {
    double *shadows;
    double factor;
} coupling_t;

static adjx_status_t reverse_coupling(void *data)
{
    const coupling_t *const coupling = data;
    coupling->shadows[1] += coupling->factor * coupling->shadows[0];
    return ADJX_OK;
}

/* values[0] += 3 * values[1], after a shift. `data` is the factor that the adjoint uses. */
static adjx_status_t couple(double *values, double *shadows, adjx_comm_t on, adjx_tape_t recording,
                            void *data)
{
    shift(values + 1, shadows + 1, 4, on);
    values[0] += 3 * values[1];
    if (recording != ADJX_TAPE_NULL)
        return adjx_tape_push(recording, reverse_coupling, &(coupling_t){shadows, *(double *)data},
                              sizeof(coupling_t));
    shadows[0] += 3 * shadows[1];
    return ADJX_OK;
}

TEST(tape, dot_product_test_tells_right_from_wrong, 0)
{
    double error = 1;
    FAILS(adjx_dot_product_test(couple, &(double){3}, ramp(5, 1, 1), 5, comm, &error),
          ADJX_ERR_STATE, "plain");
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_dot_product_test(couple, &(double){3}, ramp(5, 1, 1), 5, comm, &error));
    EXPECT(error < 1e-15);
    OK(adjx_dot_product_test(couple, &(double){rank == 0 ? 3.001 : 3}, ramp(5, 1, 1), 5, comm,
                             &error));
    EXPECT(error > 1e-6);
}
