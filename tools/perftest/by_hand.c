#include "by_hand.h"

#include <math.h>
#include <string.h>

__attribute__((noinline)) uint64_t start_gradient(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return ticks();
}

__attribute__((noinline)) uint64_t stop_gradient(uint64_t start)
{
    return ticks() - start;
}

void write_seeds(const bench_t *bench, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bench->dy[i] = 1 + bench->x[i];
}

VECTORISED void add_into(double *restrict sum, const double *restrict term, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += term[i];
}

void add_and_clear(const bench_t *bench, size_t count)
{
    add_into(bench->dx, bench->staging, count);
    memset(bench->dy, 0, count * sizeof(double));
}

uint64_t time_reverse(const bench_t *bench, size_t count)
{
    write_seeds(bench, count);
    const uint64_t start = ticks();
    check(adjx_tape_reverse(bench->tape));
    return ticks() - start;
}

void verify_adjoint(const bench_t *bench, size_t count, double terms)
{
    expect_ramp(bench->dx, 0, count, terms * (double)bench->step, terms * (double)bench->step);
    expect_ramp(bench->dy, 0, count, 0, 0);
}

void expect_equal_sums(double got, double wanted)
{
    double sums[] = {got, wanted};
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (!(fabs(sums[0] - sums[1]) <= 1e-9 * fabs(sums[1])))
        expect_data(sums[0], sums[1]);
}

int *draw_sources(size_t count)
{
    uint64_t state = 1;
    int *const sources = allocate(count, sizeof(int));
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const size_t place = (state >> 33) % (i + 1);
        sources[i] = sources[place];
        sources[place] = (int)(OWNED_PER_GHOST * i + (state >> 62));
    }
    return sources;
}
