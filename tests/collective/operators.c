/* Operators on items of several numbers, against finite differences of a serial fold. */
#include "harness.h"

#include <complex.h>

enum {
    COUNT = 3,
    WIDTH = 2
};

/* Items are `length` doubles, of which the first `reals` are active. */
typedef struct {
    const char *name;
    adjx_op_t op;
    adjx_type_t type;
    size_t length;
    size_t reals;
    adjx_op_apply_t apply;
} operator_t;

static void multiply_matrices(const void *left, void *right, void *data)
{
    const double *const a = left;
    double *const b = right;
    const double product[] = {a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
                              a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]};
    (void)data;
    memcpy(b, product, sizeof product);
}

static void differentiate_matrices(const void *left, const void *right, double *by_left,
                                   double *by_right, void *data)
{
    (void)data;
    for (size_t i = 0; i < 8; i++) {
        const size_t row = i / 4;
        const size_t column = i / 2 % 2;
        const size_t inner = i % 2;
        by_left[(2 * row + column) * 4 + 2 * row + inner] =
            ((const double *)right)[2 * inner + column];
        by_right[(2 * row + column) * 4 + 2 * inner + column] =
            ((const double *)left)[2 * row + inner];
    }
}

static void add_squares(const void *left, void *right, void *data)
{
    (void)data;
    *(double *)right = hypot(*(const double *)left, *(double *)right);
}

static void differentiate_squares(const void *left, const void *right, double *by_left,
                                  double *by_right, void *data)
{
    EXPECT(data == &rank);
    *by_left = *(const double *)left / hypot(*(const double *)left, *(const double *)right);
    *by_right = *(const double *)right / hypot(*(const double *)left, *(const double *)right);
}

static void multiply_complex(const void *left, void *right, void *data)
{
    (void)data;
    *(double complex *)right *= *(const double complex *)left;
}

static void take_largest_pair(const void *left, void *right, void *data)
{
    (void)data;
    if (*(const double *)left >= *(double *)right)
        memcpy(right, left, 2 * sizeof(double));
}

static size_t shadow_index(const operator_t *op, size_t i, size_t direction)
{
    return op->type == ADJX_COMPLEX_F64 ? (i / 2 * WIDTH + direction) * 2 + i % 2
                                        : i * WIDTH + direction;
}

/* A pair's index, an int32_t in the low half of a double, is its rank. */
static double *inputs_of(const operator_t *op, int of_rank, size_t direction, double step)
{
    const size_t length = op->length * COUNT * size;
    double *const values = random_values(length, of_rank);
    const double *const directions = random_values(length * WIDTH, 100 + of_rank);
    for (size_t i = 0; i < length; i++) {
        values[i] = values[i] / 4 + (of_rank + 1) / 512.0 +
                    step * directions[shadow_index(op, i, direction)];
        if (i % op->length >= op->reals)
            memcpy(&values[i], &(int64_t){of_rank}, sizeof(double));
    }
    return values;
}

static double *fold(const operator_t *op, int ranks, size_t direction, double step)
{
    double *result = inputs_of(op, 0, direction, step);
    for (int r = 1; r < ranks; r++) {
        double *const next = inputs_of(op, r, direction, step);
        for (size_t at = 0; at < op->length * COUNT * size; at += op->length)
            op->apply(result + at, next + at, NULL);
        result = next;
    }
    return result;
}

static double *run(const operator_t *op, adjx_kind_t kind, bool is_nonblocking, double *dx,
                   double *dy)
{
    const adjx_descriptor_t descriptor = {
        sizeof descriptor, kind, 0, comm, op->op, size - 1, .x = {.type = op->type, COUNT}};
    double *const y = ramp(op->length * COUNT, 0, 0);
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (is_nonblocking)
        OK(adjx_post(&descriptor, inputs_of(op, rank, 0, 0), dx, y, dy, &request));
    else
        OK(adjx_execute(&descriptor, inputs_of(op, rank, 0, 0), dx, y, dy, NULL));
    OK(adjx_wait(&request, NULL));
    return y;
}

static void check_reduction(const operator_t *op, adjx_kind_t kind, bool is_nonblocking)
{
    const size_t in_length = op->length * COUNT * size;
    const size_t out_length = op->length * COUNT;
    const int ranks = kind == ADJX_KIND_SCAN ? rank + 1 : kind == ADJX_KIND_EXSCAN ? rank : size;
    const bool has_result = ranks > 0 && (kind != ADJX_KIND_REDUCE || rank == size - 1);
    const size_t first = kind == ADJX_KIND_REDUCE_SCATTER_BLOCK ? rank * out_length : 0;
    double *const directions = random_values(in_length * WIDTH, 100 + rank);
    double *const tangents = ramp(out_length * WIDTH, 0, 0);
    double *const adjoints = ramp(in_length * WIDTH, 0, 0);
    set_context("%s, kind %d, nonblocking %d", op->name, (int)kind, is_nonblocking);

    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, WIDTH));
    const double *const with_tangents = run(op, kind, is_nonblocking, directions, tangents);
    OK(adjx_comm_tangent(comm, 0));
    OK(adjx_comm_record(comm, tape));
    const double *const recorded =
        run(op, kind, is_nonblocking, adjoints, random_values(out_length * WIDTH, 200 + rank));
    OK(adjx_tape_reverse_vector(tape, WIDTH));
    clear_tape();

    for (size_t direction = 0; has_result && direction < WIDTH; direction++) {
        const double *const wanted = fold(op, ranks, 0, 0) + first;
        const double *const above = fold(op, ranks, direction, 1e-6) + first;
        const double *const below = fold(op, ranks, direction, -1e-6) + first;
        for (size_t i = 0; i < out_length; i++) {
            const double tolerance = i % op->length < op->reals ? 1e-13 : 0;
            EXPECT_NEAR(with_tangents[i], wanted[i], tolerance);
            EXPECT_NEAR(recorded[i], wanted[i], tolerance);
            EXPECT_NEAR(tangents[shadow_index(op, i, direction)], (above[i] - below[i]) / 2e-6,
                        1e-6);
        }
    }
    EXPECT_NEAR(global_sum(dot(directions, adjoints, in_length * WIDTH)),
                global_sum(dot(tangents, random_values(out_length * WIDTH, 200 + rank),
                               out_length * WIDTH)),
                1e-11);
}

TEST(collective, operators_agree_with_a_serial_fold, 0)
{
    operator_t ops[] = {
        {"matrices", NULL, NULL, 4, 4, multiply_matrices},
        {"squares", NULL, ADJX_F64, 1, 1, add_squares},
        {"complex product", ADJX_PROD, ADJX_COMPLEX_F64, 2, 2, multiply_complex},
        {"maxloc", ADJX_MAXLOC, ADJX_F64_I32, 2, 1, take_largest_pair},
    };
    OK(adjx_type_contiguous(4, ADJX_F64, &ops[0].type));
    OK(adjx_op_create(multiply_matrices, differentiate_matrices, 0, NULL, &ops[0].op));
    OK(adjx_op_create(add_squares, differentiate_squares, 1, &rank, &ops[1].op));
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        for (adjx_kind_t kind = ADJX_KIND_REDUCE; kind <= ADJX_KIND_REDUCE_SCATTER_BLOCK; kind++)
            for (int is_nonblocking = 0; is_nonblocking < 2; is_nonblocking++)
                check_reduction(&ops[i], kind, is_nonblocking);
    OK(adjx_op_free(&ops[0].op));
    OK(adjx_op_free(&ops[1].op));
    OK(adjx_type_free(&ops[0].type));
}

TEST(collective, a_tape_keeps_its_operator, 0)
{
    adjx_op_t op;
    double values[2] = {3, 0};
    double shadows[2] = {0, rank == 0};
    OK(adjx_op_create(add_squares, NULL, 1, NULL, &op));
    FAILS(adjx_allreduce(values, shadows, values + 1, shadows + 1, 1, ADJX_F64, op, comm),
          ADJX_ERR_ARGUMENT, "no derivative");
    OK(adjx_op_free(&op));
    OK(adjx_op_create(add_squares, differentiate_squares, 1, &rank, &op));
    OK(adjx_allreduce(values, shadows, values + 1, shadows + 1, 1, ADJX_F64, op, comm));
    OK(adjx_op_free(&op));
    OK(adjx_tape_reverse(tape));
    EXPECT_NEAR(shadows[0], 1 / sqrt(size), 1e-15);
}

TEST(collective, single_precision_and_integers, 0)
{
    float x[2] = {rank == 0 ? 3 : 2, (float)-rank};
    float y[2];
    float dx[2] = {0.5F, 0.5F};
    float dy[2] = {1, 1};
    int32_t numbers[2] = {rank + 1, 1 << rank};
    OK(adjx_scan(&x[0], &dx[0], &y[0], &dy[0], 1, ADJX_F32, ADJX_PROD, comm));
    OK(adjx_allreduce(&x[1], &dx[1], &y[1], &dy[1], 1, ADJX_F32, ADJX_MIN, comm));
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &numbers[0], dx, 1, ADJX_I32, ADJX_MAX, comm));
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &numbers[1], dx, 1, ADJX_I32, ADJX_BOR, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(numbers[0] == size && numbers[1] == (1 << size) - 1 && y[0] == 3 << rank &&
           y[1] == 1 - size);
    EXPECT_EQUAL(dx[0], 0.5 + 3.0 * ((1 << size) - (1 << rank)) / x[0]);
    EXPECT_EQUAL(dx[1], 0.5 + (rank == size - 1 ? size : 0));
}

static void keep_and_add(const void *left, void *right, void *data)
{
    (void)data;
    ((double *)right)[1] += ((const double *)left)[1];
}

static void differentiate_keep_and_add(const void *left, const void *right, double *by_left,
                                       double *by_right, void *data)
{
    (void)left, (void)right, (void)data;
    by_left[3] = by_right[0] = by_right[3] = 1;
}

static adjx_status_t fail_on_the_last_rank(void *data)
{
    (void)data;
    return rank == size - 1 ? ADJX_ERR_CALLBACK : ADJX_OK;
}

/* The first number of an item does not depend on lower ranks, so only the second shows the failure.
 */
TEST(collective, a_failure_shows_through_any_number_of_a_scan, 3)
{
    adjx_op_t op;
    adjx_type_t pair;
    OK(adjx_type_contiguous(2, ADJX_F64, &pair));
    OK(adjx_op_create(keep_and_add, differentiate_keep_and_add, 0, NULL, &op));
    OK(adjx_scan(ADJX_IN_PLACE, NULL, ramp(2, 1, 1), ramp(2, 1, 1), 1, pair, op, comm));
    OK(adjx_tape_push(tape, fail_on_the_last_rank, NULL, 0));
    FAILS(adjx_tape_reverse(tape), rank == 2 ? ADJX_ERR_CALLBACK : ADJX_ERR_PEER, NULL);
    OK(adjx_op_free(&op));
    OK(adjx_type_free(&pair));
}
