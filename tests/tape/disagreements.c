/* Ranks that differ in width or in what they take for real numbers, and can go on afterwards. */
#include "harness.h"

#define WIDTHS "rank 0 has width 2"

static size_t odd_width(void)
{
    return rank == 0 ? 2 : 1;
}

static void run_collective(adjx_kind_t kind, adjx_op_t op, size_t n, double *dx, double *dy,
                           adjx_status_t wanted)
{
    const adjx_descriptor_t descriptor = {sizeof descriptor,
                                          kind,
                                          0,
                                          comm,
                                          op,
                                          .x = {.type = ADJX_F64, .count = n},
                                          .y = {.type = ADJX_F64, .count = n}};
    double *const x = ramp(2 * n, 1, 0);
    if (kind == ADJX_KIND_ALLREDUCE)
        FAILS(adjx_allreduce(x, dx, ramp(n, 0, 0), dy, n, ADJX_F64, op, comm), wanted, NULL);
    else
        FAILS(adjx_execute(&descriptor, x, dx, kind == ADJX_KIND_BCAST ? x : ramp(2 * n, 0, 0), dy,
                           NULL),
              wanted, NULL);
}

/* With x = 1 and every seed 1, dx of rank 0's first element counts the results that it enters. */
TEST(tape, widths_that_differ_in_a_collective_fail_on_all_ranks, 2)
{
    static const struct {
        adjx_kind_t kind;
        adjx_op_t op;
        double gradient;
    } cases[] = {{ADJX_KIND_BCAST, ADJX_SUM, 1},     {ADJX_KIND_REDUCE, ADJX_SUM, 1},
                 {ADJX_KIND_ALLREDUCE, ADJX_SUM, 2}, {ADJX_KIND_ALLREDUCE, ADJX_PROD, 2},
                 {ADJX_KIND_SCAN, ADJX_PROD, 2},     {ADJX_KIND_ALLGATHER, ADJX_SUM, 2},
                 {ADJX_KIND_ALLTOALL, ADJX_SUM, 1}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const size_t n = i % 2 == 0 ? 1 : LARGE;
        double *const dx = ramp(4 * n, 0, 0);
        double *const dy = ramp(4 * n, 0, 0);
        set_context("case %zu", i);
        run_collective(cases[i / 2].kind, cases[i / 2].op, n, dx, dy, ADJX_OK);
        for (size_t width = 1; width <= 2; width++) {
            FAILS(adjx_tape_reverse_vector(tape, odd_width()), ADJX_ERR_MISMATCH, WIDTHS);
            memset(dx, 0, 4 * n * sizeof *dx);
            memcpy(dy, ramp(4 * n, 1, 0), 4 * n * sizeof *dy);
            OK(adjx_tape_reverse_vector(tape, width));
            EXPECT(rank != 0 || dx[width - 1] == cases[i / 2].gradient);
        }
        clear_tape();

        OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
        OK(adjx_comm_tangent(comm, odd_width()));
        run_collective(cases[i / 2].kind, cases[i / 2].op, n, dx, dy, ADJX_ERR_MISMATCH);
        OK(adjx_comm_tangent(comm, 0));
        OK(adjx_comm_record(comm, tape));
    }
}

/* A NaN is also how a rank announces a new width or label. */
TEST(tape, sweeps_change_their_width_and_label_among_nans, 0)
{
    double x[2] = {0};
    double y[2] = {0};
    double dx[6] = {0};
    double dy[6] = {0};
    OK(adjx_allreduce(x, dx, y, dy, 2, ADJX_F64, ADJX_SUM, comm));
    for (int sweep = 0; sweep < 24; sweep++) {
        const size_t width = 1 + sweep / 4 % 3;
        memset(dx, 0, sizeof dx);
        dy[0] = sweep % 2 != 0 && rank == 0 ? NAN : 0;
        dy[2 * width - 1] = sweep;
        OK(adjx_tape_set_label(tape, sweep / 6));
        if ((sweep + rank) % 3 == 0) {
            OK(adjx_tape_reverse_entry(tape, 1, NULL, NULL, width));
            OK(adjx_tape_reverse_entry(tape, 0, NULL, NULL, width));
        } else {
            OK(adjx_tape_reverse_vector(tape, width));
        }
        EXPECT((isnan(dx[0]) != 0) == sweep % 2 && dx[2 * width - 1] == sweep * size);
    }
}

TEST(tape, widths_that_differ_in_a_window_fail_on_all_ranks, 2)
{
    double cell[1] = {0};
    double dcell[2] = {0};
    double x = 0;
    double dx[2] = {0};
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create_vector(cell, dcell, sizeof cell, sizeof cell, 2, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(&x, dx, 1, ADJX_F64, 1 - rank, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(0, window));
    FAILS(adjx_tape_reverse_vector(tape, odd_width()), ADJX_ERR_MISMATCH, WIDTHS);
    dx[0] = 0;
    dcell[0] = 3 + rank;
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx[0], 4 - rank);

    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, odd_width()));
    OK(adjx_win_fence(0, window));
    if (rank == 0)
        OK(adjx_get(&x, dx, 1, ADJX_F64, 1, 0, 1, ADJX_F64, window));
    FAILS(adjx_win_fence(ADJX_MODE_NOSUCCEED, window), ADJX_ERR_MISMATCH, WIDTHS);
    OK(adjx_win_free(&window));
}

#define LOST "derivatives would be lost"

TEST(tape, reals_that_travel_as_bytes_with_a_shadow_are_refused, 2)
{
    double item[2] = {1, 2};
    double shadow[2] = {0};
    adjx_type_t mixed = ADJX_TYPE_NULL;
    OK(adjx_type_create_struct(2, NULL, (ptrdiff_t[]){0, 8}, (adjx_type_t[]){ADJX_F64, ADJX_I64},
                               &mixed));
    const struct {
        size_t count;
        adjx_type_t type;
    } ends[][2] = {{{1, ADJX_F64}, {8, ADJX_BYTE}},
                   {{8, ADJX_BYTE}, {1, ADJX_F64}},
                   {{1, mixed}, {2, ADJX_I64}}};
    for (size_t i = 0; i < 2 * COUNT_OF(ends); i++) {
        const bool is_recorded = i < COUNT_OF(ends);
        const size_t count = ends[i % COUNT_OF(ends)][rank].count;
        adjx_type_t type = ends[i % COUNT_OF(ends)][rank].type;
        set_context("case %zu", i);
        OK(adjx_comm_record(comm, is_recorded ? tape : ADJX_TAPE_NULL));
        OK(adjx_comm_tangent(comm, !is_recorded));
        /* Integers never match real numbers, and bytes do unless they have a shadow. */
        for (int is_passive = i % COUNT_OF(ends) != 2; is_passive >= 0; is_passive--) {
            if (rank == 0)
                OK(adjx_send(item, shadow, count, type, 1, 0, comm));
            else
                FAILS(adjx_recv(item, is_passive ? NULL : shadow, count, type, 0, 0, comm, NULL),
                      is_passive ? ADJX_OK : ADJX_ERR_MISMATCH, is_passive ? NULL : LOST);
            FAILS(adjx_tape_reverse(tape), is_passive || !is_recorded ? ADJX_OK : ADJX_ERR_MISMATCH,
                  NULL);
            clear_tape();
        }
    }
    OK(adjx_type_free(&mixed));
}

TEST(tape, a_collective_of_reals_and_bytes_is_refused, 2)
{
    double values[2] = {0};
    double shadows[2] = {0};
    const size_t count = rank == 0 ? 1 : 8;
    adjx_type_t type = rank == 0 ? ADJX_F64 : ADJX_BYTE;
    OK(adjx_bcast(values, shadows, count, type, 0, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, LOST);
    clear_tape();
    OK(adjx_gatherv(rank == 0 ? ADJX_IN_PLACE : values, shadows, count, type, values, shadows,
                    (size_t[]){1, 1}, NULL, type, 0, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, LOST);
    clear_tape();
    double received[4] = {0};
    const size_t counts[] = {count, count};
    OK(adjx_alltoallv(values, shadows, counts, NULL, type, received, received + 2, counts, NULL,
                      type, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, LOST);
    clear_tape();
    MPI_Comm ring = MPI_COMM_NULL;
    adjx_comm_t neighbours = ADJX_COMM_NULL;
    MPI_Cart_create(world, 1, &size, (int[]){1}, 0, &ring);
    OK(adjx_comm_from_mpi(ring, &neighbours));
    OK(adjx_comm_record(neighbours, tape));
    OK(adjx_neighbor_alltoall(values, shadows, 1, ADJX_F64, received, received + 2, 8, ADJX_BYTE,
                              neighbours));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, LOST);
    OK(adjx_comm_free(&neighbours));
    MPI_Comm_free(&ring);
}

/* The second value goes one rank on, as a real number or as bytes. */
static adjx_status_t pass_on(double *values, double *shadows, adjx_comm_t on, adjx_tape_t unused,
                             void *type)
{
    (void)unused;
    const adjx_status_t status =
        adjx_allreduce(ADJX_IN_PLACE, NULL, values, shadows, 1, ADJX_F64, ADJX_PROD, on);
    return status != ADJX_OK
               ? status
               : adjx_sendrecv_replace(values + 1, shadows + 1, type == ADJX_F64 ? 1 : 8, type,
                                       (rank + 1) % size, 0, (rank + size - 1) % size, 0, on, NULL);
}

TEST(tape, finite_differences_see_what_both_modes_lose, 2)
{
    const double values[] = {rank + 2, 5};
    double error = 0;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_dot_product_test(pass_on, ADJX_BYTE, values, 2, comm, &error));
    EXPECT(error < 1e-14);
    OK(adjx_finite_difference_test(pass_on, ADJX_BYTE, values, 2, 0, comm, &error));
    EXPECT(error > 1e-4);
    OK(adjx_finite_difference_test(pass_on, ADJX_F64, values, 2, 0, comm, &error));
    EXPECT(error < 1e-9);
    /* Central differences of a quadratic are exact at any step. */
    OK(adjx_finite_difference_test(pass_on, ADJX_F64, values, 2, 0.5, comm, &error));
    EXPECT(error < 1e-14);
    FAILS(adjx_finite_difference_test(pass_on, ADJX_F64, values, 2, -1, comm, &error),
          ADJX_ERR_ARGUMENT, "step is -1");
}

static adjx_status_t give_up(double *values, double *shadows, adjx_comm_t on, adjx_tape_t unused,
                             void *status)
{
    (void)unused;
    values[0] = shadows[0] = NAN;
    OK(adjx_barrier(on));
    return rank == 0 ? *(adjx_status_t *)status : ADJX_OK;
}

TEST(tape, finite_differences_see_one_loss_among_many, 2)
{
    const size_t count = 250000;
    const double *const values = ramp(count, 2, 0);
    double error = 0;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_finite_difference_test(pass_on, ADJX_BYTE, values, count, 0, comm, &error));
    EXPECT(error > 1e-4);
    OK(adjx_finite_difference_test(pass_on, ADJX_F64, values, count, 0, comm, &error));
    EXPECT(error < 1e-9);
    OK(adjx_finite_difference_test(give_up, &(adjx_status_t){ADJX_OK}, values, 1, 0, comm, &error));
    EXPECT(error > 1);
    FAILS(adjx_finite_difference_test(give_up, &(adjx_status_t){ADJX_ERR_CALLBACK}, values, 1, 0,
                                      comm, &error),
          rank == 0 ? ADJX_ERR_CALLBACK : ADJX_ERR_PEER, "adjx_finite_difference_test: ");
}

/* Messages chain the ranks together, but for one link. */
TEST(tape, ranks_agree_as_far_as_their_tapes_connect_them, 0)
{
    for (int cut = 0; cut <= size; cut++) {
        const int first = rank < cut ? 0 : cut;
        const int end = rank < cut ? cut : size;
        OK(adjx_sendrecv_replace(NULL, NULL, 0, ADJX_F64,
                                 rank + 1 < end ? rank + 1 : ADJX_PROC_NULL, 0,
                                 rank > first ? rank - 1 : ADJX_PROC_NULL, 0, comm, NULL));
        int value = -rank;
        OK(adjx_tape_agree(tape, &value));
        EXPECT(value == 1 - end);
        OK(adjx_barrier(comm));
        value = rank == cut % size ? -5 : 3;
        OK(adjx_tape_agree(tape, &value));
        EXPECT(value == -5);
        clear_tape();
    }
}
