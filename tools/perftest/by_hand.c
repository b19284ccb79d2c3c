#include "by_hand.h"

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

void verify_adjoint(const bench_t *bench, size_t count, double terms)
{
    expect_ramp(bench->dx, 0, count, terms * (double)bench->step, terms * (double)bench->step);
    expect_ramp(bench->dy, 0, count, 0, 0);
}
