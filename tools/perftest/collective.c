/* A sum allreduce, recorded and reversed. */
#include "by_hand.h"

static uint64_t adjx_recorded(bench_t *bench)
{
    const uint64_t start = ticks();
    check(adjx_allreduce(bench->x, bench->dx, bench->y, bench->dy, bench->count, ADJX_F64, ADJX_SUM,
                         bench->recorder));
    return ticks() - start;
}

static uint64_t mpi_primal(bench_t *bench)
{
    const uint64_t start = ticks();
    MPI_Allreduce(bench->x, bench->y, (int)bench->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return ticks() - start;
}

static void verify_sum(const bench_t *bench)
{
    expect_ramp(bench->y, 0, bench->count, 0, bench->size);
}

static void record_once(bench_t *bench)
{
    (void)adjx_recorded(bench);
}

static uint64_t adjx_reversed(bench_t *bench)
{
    return time_reverse(bench, bench->count);
}

static uint64_t mpi_reversed(bench_t *bench)
{
    write_seeds(bench, bench->count);
    const uint64_t start = ticks();
    MPI_Allreduce(bench->dy, bench->staging, (int)bench->count, MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    add_and_clear(bench, bench->count);
    return ticks() - start;
}

static void verify_reversed(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, bench->size);
}

const benchmark_t collective_benchmarks[] = {
    {"allreduce_lat",
     "a recorded sum allreduce",
     ONE_EXCHANGE,
     verify_sum,
     {{"adjx", .step = adjx_recorded}, {"mpi", .step = mpi_primal}},
     .takes_any_job = true},
    {"adj_allreduce_lat",
     "the reverse of a sum allreduce",
     ONE_EXCHANGE,
     verify_reversed,
     {{"adjx", adjx_reversed, .begin = record_once}, {"mpi", .step = mpi_reversed}},
     .takes_any_job = true},
    {0},
};
