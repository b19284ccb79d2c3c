/* Mistakes that default settings find, where the job can go on afterwards. */
#include "harness.h"

/* An 8-byte field of each given type. */
static adjx_type_t pair_of(adjx_type_t first, adjx_type_t second)
{
    adjx_type_t type = ADJX_TYPE_NULL;
    OK(adjx_type_create_struct(2, NULL, (ptrdiff_t[]){0, 8}, (adjx_type_t[]){first, second},
                               &type));
    return type;
}

static void pass_items(adjx_type_t type, size_t count, adjx_status_t wanted)
{
    double *const shadow = ramp((size_t)2 * LARGE, 0, 0);
    if (rank == 0)
        OK(adjx_send(ramp((size_t)2 * LARGE, 0, 0), shadow, count, type, 1, 4, comm));
    else
        FAILS(adjx_recv(ramp((size_t)2 * LARGE, 0, 0), shadow, count, type, 0, 4, comm, NULL),
              wanted, wanted != ADJX_OK ? "use the same elements, in the same order" : NULL);
    FAILS(adjx_tape_reverse(tape), wanted, NULL);
    clear_tape();
}

TEST(tape, structs_of_one_size_must_have_their_reals_in_one_place, 2)
{
    adjx_type_t type = rank == 0 ? pair_of(ADJX_I64, ADJX_F64) : pair_of(ADJX_F64, ADJX_I64);
    pass_items(type, 1, ADJX_ERR_MISMATCH);
    pass_items(type, LARGE, ADJX_ERR_MISMATCH);
    pass_items(rank == 0 ? ADJX_F64 : type, rank == 0 ? 2 : 1, ADJX_ERR_MISMATCH);
    pass_items(rank == 0 ? type : ADJX_F64, rank == 0 ? 1 : 2, ADJX_ERR_MISMATCH);
    OK(adjx_type_free(&type));
}

TEST(tape, the_same_fields_may_be_grouped_differently, 2)
{
    adjx_type_t pair = pair_of(ADJX_I64, ADJX_F64);
    adjx_type_t three = ADJX_TYPE_NULL;
    OK(adjx_type_contiguous(3, pair, &three));
    pass_items(rank == 0 ? pair : three, rank == 0 ? 6 : 2, ADJX_OK);
    pass_items(rank == 0 ? pair : three, rank == 0 ? 4 : 2, ADJX_OK);
    pass_items(rank == 0 ? ADJX_I64 : pair, 1, ADJX_OK);
    OK(adjx_type_free(&three));
    OK(adjx_type_free(&pair));
}

TEST(tape, a_collective_of_structs_with_swapped_fields_has_no_gradient, 2)
{
    adjx_type_t type = rank == 0 ? pair_of(ADJX_I64, ADJX_F64) : pair_of(ADJX_F64, ADJX_I64);
    OK(adjx_bcast(ramp(2, 0, 0), ramp(2, 1, 0), 1, type, 0, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, "real numbers in different places");
    OK(adjx_type_free(&type));
}

TEST(tape, a_reduction_with_two_operators_has_no_gradient, 2)
{
    double *const x = ramp(2, 1, 0);
    double *const y = ramp(2, 1, 0);
    OK(adjx_allreduce(x, x + 1, y, y + 1, 1, ADJX_F64, rank == 0 ? ADJX_SUM : ADJX_AVG, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, "differ in the operator");
    clear_tape();
    OK(adjx_reduce(x, x + 1, y, y + 1, 1, ADJX_F64, rank == 0 ? ADJX_MAX : ADJX_PROD, 0, comm));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, "differ in the operator");
}

static adjx_status_t fail(void *unused)
{
    (void)unused;
    return ADJX_ERR_CALLBACK;
}

/* Each rank's sweep fails in turn, while the others' seeds are NaN. */
static void fail_beside_nans(adjx_kind_t kind, adjx_op_t op, size_t n, bool is_blocking)
{
    const adjx_descriptor_t descriptor = {sizeof descriptor,
                                          kind,
                                          0,
                                          comm,
                                          op,
                                          .x = {.type = ADJX_F64, .count = n},
                                          .y = {.type = ADJX_F64, .count = n}};
    for (int culprit = 0; culprit < 2; culprit++) {
        set_context("kind %d, %zu items, rank %d fails", (int)kind, n, culprit);
        adjx_request_t request = ADJX_REQUEST_NULL;
        double *const x = ramp(n, 1, 0);
        double *const y = ramp(2 * n, 0, 0);
        OK(is_blocking
               ? adjx_execute(&descriptor, x, ramp(n, 0, 0), y, ramp(2 * n, NAN, 0), NULL)
               : adjx_post(&descriptor, x, ramp(n, 0, 0), y, ramp(2 * n, NAN, 0), &request));
        OK(adjx_wait(&request, NULL));
        if (rank == culprit)
            OK(adjx_tape_push(tape, fail, NULL, 0));
        FAILS(adjx_tape_reverse(tape), rank == culprit ? ADJX_ERR_CALLBACK : ADJX_ERR_PEER, NULL);
        clear_tape();
    }
}

TEST(tape, a_nan_does_not_hide_that_another_sweep_failed, 2)
{
    fail_beside_nans(ADJX_KIND_ALLREDUCE, ADJX_SUM, 1, true);
    fail_beside_nans(ADJX_KIND_ALLREDUCE, ADJX_SUM, LARGE, true);
    fail_beside_nans(ADJX_KIND_ALLREDUCE, ADJX_PROD, SMALL, true);
    fail_beside_nans(ADJX_KIND_ALLREDUCE, ADJX_SUM, SMALL, false);
    fail_beside_nans(ADJX_KIND_ALLGATHER, ADJX_OP_NULL, SMALL, true);
}

TEST(tape, no_seed_reads_as_a_failed_sweep, 0)
{
    double dx = 0;
    double dy = 0;
    memset(&dy, 0xFF, sizeof dy); /* a NaN with every bit set */
    OK(adjx_allreduce(&(double){1}, &dx, &(double){0}, &dy, 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(isnan(dx));
}

/* A column of a 2 by 3 matrix. Three lie side by side, and a fourth would overlap the first. */
TEST(tape, items_that_interleave_may_not_overlap_in_a_receive, 1)
{
    adjx_type_t column = ADJX_TYPE_NULL;
    adjx_type_t narrow = ADJX_TYPE_NULL;
    double matrix[7] = {0};
    OK(adjx_type_vector(2, 1, 3, ADJX_F64, &column));
    OK(adjx_type_create_resized(column, 0, 8, &narrow));
    OK(adjx_sendrecv(ramp(6, 1, 1), NULL, 6, ADJX_F64, 0, 0, matrix, NULL, 3, narrow, 0, 0, comm,
                     NULL));
    EXPECT_VALUES(matrix, 1, 3, 5, 2, 4, 6, 0);
    FAILS(adjx_recv(matrix, NULL, 4, narrow, 0, 0, comm, NULL), ADJX_ERR_ARGUMENT, "twice among");
    FAILS(adjx_allgather(ramp(8, 1, 1), NULL, 8, ADJX_F64, matrix, NULL, 4, narrow, comm),
          ADJX_ERR_ARGUMENT, "twice among");
    OK(adjx_type_free(&narrow));
    OK(adjx_type_free(&column));
}
