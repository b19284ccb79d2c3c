/* One access and its closing fence. Both libraries expose y, in memory that they allocate. */
#include "by_hand.h"

#include <string.h>

static adjx_win_t window;
static MPI_Win mpi_window;
static double *exposed;
static double *exposed_shadow;

static void open_on(const bench_t *bench, adjx_comm_t comm)
{
    check(adjx_win_allocate(bench->count * sizeof(double), sizeof(double), comm, &exposed,
                            &exposed_shadow, &window));
    check(adjx_win_fence(0, window));
}

static void adjx_open(bench_t *bench)
{
    open_on(bench, bench->comm);
}

static void adjx_close(bench_t *bench)
{
    memcpy(bench->y, exposed, bench->count * sizeof(double));
    check(adjx_win_free(&window));
}

static void mpi_open(bench_t *bench)
{
    MPI_Win_allocate((MPI_Aint)(bench->count * sizeof(double)), sizeof(double), MPI_INFO_NULL,
                     MPI_COMM_WORLD, &exposed, &mpi_window);
    MPI_Win_fence(0, mpi_window);
}

static void mpi_close(bench_t *bench)
{
    memcpy(bench->y, exposed, bench->count * sizeof(double));
    MPI_Win_free(&mpi_window);
}

static uint64_t adjx_put_and_fence(bench_t *bench)
{
    const uint64_t start = ticks();
    check(adjx_put(bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0, bench->count,
                   ADJX_F64, window));
    check(adjx_win_fence(0, window));
    return ticks() - start;
}

static uint64_t mpi_put_and_fence(bench_t *bench)
{
    const uint64_t start = ticks();
    MPI_Put(bench->x, (int)bench->count, MPI_DOUBLE, bench->peer, 0, (int)bench->count, MPI_DOUBLE,
            mpi_window);
    MPI_Win_fence(0, mpi_window);
    return ticks() - start;
}

static void verify_put(const bench_t *bench)
{
    expect_ramp(bench->y, 0, bench->count, 0, 1);
}

static void record_put(bench_t *bench)
{
    open_on(bench, bench->recorder);
    check(adjx_tape_truncate(bench->tape, 0));
    (void)adjx_put_and_fence(bench);
}

static uint64_t adjx_reversed(bench_t *bench)
{
    bench_t on_window = *bench;
    on_window.dy = exposed_shadow;
    return time_reverse(&on_window, bench->count);
}

/* By hand: get the target's shadow, and zero one's own once the peer has read it. */
static uint64_t mpi_reversed(bench_t *bench)
{
    bench_t on_window = *bench;
    on_window.dy = exposed;
    write_seeds(&on_window, bench->count);
    const uint64_t start = ticks();
    MPI_Win_fence(0, mpi_window);
    MPI_Get(bench->staging, (int)bench->count, MPI_DOUBLE, bench->peer, 0, (int)bench->count,
            MPI_DOUBLE, mpi_window);
    MPI_Win_fence(0, mpi_window);
    add_and_clear(&on_window, bench->count);
    return ticks() - start;
}

static void verify_reversed(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, 1);
}

const benchmark_t window_benchmarks[] = {
    {"put_lat", "a put and its fence", ONE_EXCHANGE, verify_put,
     .variants = {{"adjx", adjx_put_and_fence, adjx_open, .end = adjx_close},
                  {"mpi", mpi_put_and_fence, mpi_open, .end = mpi_close}}},
    {"adj_put_lat", "the reverse of a put and its fence", ONE_EXCHANGE, verify_reversed,
     .variants = {{"adjx", adjx_reversed, record_put, .end = adjx_close},
                  {"mpi", mpi_reversed, mpi_open, .end = mpi_close}}},
    {0},
};
