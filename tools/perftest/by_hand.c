#include "by_hand.h"

#include <string.h>

#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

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
