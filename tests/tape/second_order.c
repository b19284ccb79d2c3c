/* Hessian-vector products against closed forms. A shadow is an adjoint and one tangent. */
#include "harness.h"

static void enter_second_order(size_t width)
{
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_second_order(comm, tape, width));
}

/* Seeds J = y^2, given y's tangent in dy[1]. */
static void seed_square(double y, double dy[2])
{
    dy[0] = 2 * y;
    dy[1] *= 2;
}

TEST(tape, the_square_of_a_sum_has_a_constant_hessian, 2)
{
    double x = rank + 1;
    double dx[2] = {0, 1};
    double sum = 0;
    double dsum[2] = {0, 0};
    enter_second_order(2);
    OK(adjx_allreduce_replicated(&x, dx, &sum, dsum, 1, ADJX_F64, ADJX_SUM, comm));
    dx[1] = 0;
    seed_square(sum, dsum);
    OK(adjx_tape_reverse_vector(tape, 2));
    EXPECT_VALUES(dx, 6, 4);
}

/* Direction 1 + r is rank r's unit vector, so each rank gets its row of the Hessian. */
TEST(tape, a_product_with_zeros_has_a_symmetric_hessian, 3)
{
    static const double points[][3] = {{2, 3, 5}, {0, 3, 5}, {0, 0, 5}, {0, 0, 0}};
    enter_second_order(4);
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        const double *const x = points[i];
        double dx[4] = {0, rank == 0, rank == 1, rank == 2};
        double product = 0;
        double dproduct[4];
        OK(adjx_reduce(&x[rank], dx, &product, dproduct, 1, ADJX_F64, ADJX_PROD, 1, comm));
        memset(dx, 0, sizeof dx);
        memcpy(dproduct, (double[]){1, 0, 0, 0}, sizeof dproduct);
        OK(adjx_tape_reverse_vector(tape, 4));
        EXPECT_EQUAL(dx[0], x[(rank + 1) % 3] * x[(rank + 2) % 3]);
        for (int r = 0; r < 3; r++)
            EXPECT_EQUAL(dx[1 + r], r == rank ? 0 : x[3 - r - rank]);
        clear_tape();
    }
}

TEST(tape, a_tie_gives_the_lowest_rank_both_orders, 3)
{
    double x = rank == 0 ? 1 : 3;
    double dx[2] = {0, 10 * rank};
    double most = 0;
    double dmost[2] = {0, 0};
    enter_second_order(2);
    OK(adjx_allreduce_replicated(&x, dx, &most, dmost, 1, ADJX_F64, ADJX_MAX, comm));
    dx[1] = 0;
    seed_square(most, dmost);
    OK(adjx_tape_reverse_vector(tape, 2));
    EXPECT_VALUES(dx, rank == 1 ? 6 : 0, rank == 1 ? 20 : 0);
}

typedef enum {
    BY_MESSAGE,
    BY_WINDOW,
    BY_HALO,
    WAYS
} way_t;

/* The second half of u becomes the first half of the previous rank's. */
static void shift(way_t way, double *u, double *du, size_t count)
{
    const int previous = (rank + size - 1) % size;
    if (way == BY_MESSAGE) {
        OK(adjx_sendrecv(u, du, count, ADJX_F64, (rank + 1) % size, 0, u + count, du + 2 * count,
                         count, ADJX_F64, previous, 0, comm, NULL));
    } else if (way == BY_WINDOW) {
        adjx_win_t window = ADJX_WIN_NULL;
        OK(adjx_win_create_vector(u, du, count * sizeof *u, sizeof *u, 2, comm, &window));
        OK(adjx_win_fence(0, window));
        OK(adjx_get(u + count, du + 2 * count, count, ADJX_F64, previous, 0, count, ADJX_F64,
                    window));
        OK(adjx_win_fence(0, window));
        OK(adjx_win_free(&window));
    } else {
        adjx_binding_t halo = ADJX_BINDING_NULL;
        adjx_ghost_t *const ghosts = test_memory(count * sizeof *ghosts);
        for (size_t i = 0; i < count; i++)
            ghosts[i] = (adjx_ghost_t){previous, i};
        OK(adjx_halo_unstructured(count, count, ghosts, 1, &(adjx_type_t){ADJX_F64}, comm, &halo));
        OK(adjx_apply(halo, (void *[]){u}, (void *[]){du}));
        OK(adjx_binding_free(&halo));
    }
}

/* J is the sum of the squares that arrive, so its gradient is 2u and its Hessian is twice the
 * identity. */
TEST(tape, messages_windows_and_halos_carry_second_order, 0)
{
    enter_second_order(2);
    for (size_t turn = 0; turn < 2 * (size_t)WAYS; turn++) {
        const size_t count = turn < WAYS ? SMALL : 5 * EAGER;
        double *const u = ramp(2 * count, rank, 1);
        double *const du = ramp(4 * count, 100 * rank, 1);
        shift((way_t)(turn % WAYS), u, du, count);
        memset(du, 0, 2 * count * sizeof *du);
        for (size_t i = count; i < 2 * count; i++)
            seed_square(u[i], du + 2 * i);
        OK(adjx_tape_reverse_vector(tape, 2));
        for (size_t i = 0; i < count; i++)
            EXPECT_VALUES(du + 2 * i, 2 * u[i], 2 * (100.0 * rank + 2 * (double)i + 1));
        clear_tape();
    }
}

TEST(tape, second_order_is_a_mode_of_its_own, 1)
{
    double x[2] = {3, 0};
    double dx[4] = {0, 5, 0, 0};
    adjx_mode_t mode = ADJX_MODE_INIT;
    FAILS(adjx_comm_second_order(comm, tape, 2), ADJX_ERR_STATE, "make it plain");
    enter_second_order(2);
    FAILS(adjx_comm_second_order(comm, tape, 1), ADJX_ERR_ARGUMENT, "width is 1");
    FAILS(adjx_comm_record(comm, tape), ADJX_ERR_STATE, "second order");
    OK(adjx_comm_get_mode(comm, &mode));
    EXPECT(mode.tape == tape && mode.width == 2 && mode.order == 2);
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));

    const adjx_descriptor_t product = {sizeof product, ADJX_KIND_ALLREDUCE, .comm = comm, ADJX_PROD,
                                       .x = {.type = ADJX_F64, 1}};
    OK(adjx_tape_pause(tape));
    OK(adjx_execute_with_mode(&product, &mode, x, dx, x + 1, dx + 2, NULL, NULL, NULL));
    OK(adjx_tape_resume(tape));
    EXPECT(dx[3] == 5 && entries_of(tape) == 0);
    OK(adjx_execute_with_mode(&product, &mode, x, dx, x + 1, dx + 2, NULL, NULL, NULL));
    EXPECT(entries_of(tape) == 2);
    OK(adjx_comm_get_mode(comm, &mode));
    EXPECT(mode.tape == ADJX_TAPE_NULL && mode.width == 0 && mode.order == 0);
}
