/* The whole gradient of cube.h's program, forwards and backwards, for -O time steps. A message's
 * tag is the face through which it leaves its sender. */
#include "cube.h"

#include <string.h>

enum {
    REQUESTS = 2 * CUBE_FACES /* the receives come first */
};

/* ---- What both uses of adjx share ---- */

static void push(const bench_t *bench, adjx_status_t (*reverse)(void *step), size_t step)
{
    check(adjx_tape_push(bench->tape, reverse, &step, sizeof step));
}

static uint64_t adjx_gradient(bench_t *bench, void (*record_step)(bench_t *bench, size_t step))
{
    const uint64_t start = cube_start(bench);
    for (size_t step = 0; step < bench->window; step++) {
        record_step(bench, step);
        if (cube_sums_after(step))
            check(adjx_allreduce(&cube.sum.part, &cube.sum.dpart, &cube.sum.total, &cube.sum.dtotal,
                                 1, ADJX_F64, ADJX_SUM, bench->recorder));
    }
    check(adjx_tape_reverse(bench->tape));
    check(adjx_tape_truncate(bench->tape, 0));
    return stop_gradient(start);
}

/* ---- adjx's calls in place of MPI's, with the faces packed by hand ---- */

static void calls_set_up(bench_t *bench)
{
    cube_create(bench);
    const size_t count = cube.message_length;
    for (size_t face = 0, at = 0; face < CUBE_FACES; face++, at += count) {
        const int neighbour = cube.neighbours[face];
        check(adjx_recv_init(cube.incoming + at, cube.dincoming + at, count, ADJX_F64, neighbour,
                             (int)(face ^ 1), bench->recorder, &bench->requests[face]));
        check(adjx_send_init(cube.outgoing + at, cube.doutgoing + at, count, ADJX_F64, neighbour,
                             (int)face, bench->recorder, &bench->requests[CUBE_FACES + face]));
    }
}

static void calls_tear_down(bench_t *bench)
{
    for (size_t i = 0; i < REQUESTS; i++)
        check(adjx_request_free(&bench->requests[i]));
}

/* A reversed send adds to its shadow, so the shadow must be 0 before the next one. */
static adjx_status_t reverse_pack(void *step)
{
    cube_pack_adjoint(*(const size_t *)step);
    memset(cube.doutgoing, 0, CUBE_FACES * cube.message_length * sizeof(double));
    return ADJX_OK;
}

static adjx_status_t reverse_unpack_and_step(void *step)
{
    cube_step_adjoint(*(const size_t *)step);
    cube_unpack_adjoint(*(const size_t *)step);
    return ADJX_OK;
}

static void record_with_calls(bench_t *bench, size_t step)
{
    cube_pack(step);
    push(bench, reverse_pack, step);
    check(adjx_startall(REQUESTS, bench->requests));
    check(adjx_waitall(REQUESTS, bench->requests, NULL));
    cube_unpack(step);
    cube_step(step);
    push(bench, reverse_unpack_and_step, step);
}

static uint64_t calls_gradient(bench_t *bench)
{
    return adjx_gradient(bench, record_with_calls);
}

/* ---- adjx's plan ---- */

static adjx_binding_t halo;

static void plan_set_up(bench_t *bench)
{
    cube_create(bench);
    adjx_cartesian_t block = ADJX_CARTESIAN_INIT;
    block.dimensions = CUBE_AXES;
    for (size_t axis = 0; axis < CUBE_AXES; axis++) {
        block.cells[axis] = cube.edge;
        block.widths[axis] = 1;
        block.ranks[axis] = cube.ranks[axis];
        block.is_periodic[axis] = 1;
    }
    const adjx_type_t types[CUBE_FIELDS] = {ADJX_F64, ADJX_F64, ADJX_F64};
    check(adjx_halo_cartesian(&block, CUBE_FIELDS, types, bench->recorder, &halo));
}

static void plan_tear_down(bench_t *bench)
{
    (void)bench;
    check(adjx_binding_free(&halo));
}

static adjx_status_t reverse_step(void *step)
{
    cube_step_adjoint(*(const size_t *)step);
    return ADJX_OK;
}

static void record_with_plan(bench_t *bench, size_t step)
{
    check(adjx_apply(halo, cube.fields[step % 2], cube.shadows[step % 2]));
    cube_step(step);
    push(bench, reverse_step, step);
}

static uint64_t plan_gradient(bench_t *bench)
{
    return adjx_gradient(bench, record_with_plan);
}

/* ---- The expert's MPI. Adjoints arrive straight in the buffer that is then unpacked. ---- */

static void create_mpi_requests(double *incoming, const double *outgoing, MPI_Request *requests)
{
    const int count = (int)cube.message_length;
    for (size_t face = 0, at = 0; face < CUBE_FACES; face++, at += cube.message_length) {
        MPI_Recv_init(incoming + at, count, MPI_DOUBLE, cube.neighbours[face], (int)(face ^ 1),
                      MPI_COMM_WORLD, &requests[face]);
        MPI_Send_init(outgoing + at, count, MPI_DOUBLE, cube.neighbours[face], (int)face,
                      MPI_COMM_WORLD, &requests[CUBE_FACES + face]);
    }
}

static void mpi_set_up(bench_t *bench)
{
    cube_create(bench);
    create_mpi_requests(cube.incoming, cube.outgoing, bench->mpi_requests);
    create_mpi_requests(cube.doutgoing, cube.dincoming, bench->mpi_requests + REQUESTS);
}

static void mpi_tear_down(bench_t *bench)
{
    for (int i = 0; i < 2 * REQUESTS; i++)
        MPI_Request_free(&bench->mpi_requests[i]);
}

static uint64_t mpi_gradient(bench_t *bench)
{
    MPI_Request *const forwards = bench->mpi_requests;
    MPI_Request *const backwards = forwards + REQUESTS;
    const uint64_t start = cube_start(bench);
    for (size_t step = 0; step < bench->window; step++) {
        cube_pack(step);
        MPI_Startall(REQUESTS, forwards);
        MPI_Waitall(REQUESTS, forwards, MPI_STATUSES_IGNORE);
        cube_unpack(step);
        cube_step(step);
        if (cube_sums_after(step))
            MPI_Allreduce(&cube.sum.part, &cube.sum.total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    for (size_t step = bench->window; step-- > 0;) {
        if (cube_sums_after(step)) {
            MPI_Allreduce(&cube.sum.dtotal, &cube.sum.dpart, 1, MPI_DOUBLE, MPI_SUM,
                          MPI_COMM_WORLD);
            cube.sum.dtotal = 0;
        }
        cube_step_adjoint(step);
        cube_unpack_adjoint(step);
        MPI_Startall(REQUESTS, backwards);
        MPI_Waitall(REQUESTS, backwards, MPI_STATUSES_IGNORE);
        cube_pack_adjoint(step);
    }
    return stop_gradient(start);
}

/* ---- The arithmetic alone. Packing counts as communication, since a plan does it. ---- */

static uint64_t arithmetic_alone(bench_t *bench)
{
    const uint64_t start = cube_start(bench);
    for (size_t step = 0; step < bench->window; step++)
        cube_step(step);
    for (size_t step = bench->window; step-- > 0;)
        cube_step_adjoint(step);
    return stop_gradient(start);
}

#define AGAINST_MPI(...)                                                                   \
    WINDOW, cube_verify,                                                                   \
        {{"adjx", __VA_ARGS__},                                                            \
         {"mpi", mpi_gradient, mpi_set_up, .end = mpi_tear_down},                          \
         {"arithmetic", arithmetic_alone, cube_create, cube_free, .is_unverified = true}}, \
        .takes_any_job = true

const benchmark_t cube_benchmarks[] = {
    {"gradient_cube", "a time step of a 3-D stencil's gradient, with faces packed by hand; see -e",
     AGAINST_MPI(calls_gradient, calls_set_up, .end = calls_tear_down)},
    {"gradient_cube_plan", "the same with adjx_halo_cartesian",
     AGAINST_MPI(plan_gradient, plan_set_up, .end = plan_tear_down)},
    {0},
};
