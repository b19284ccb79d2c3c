#include "stencil.h"

#define ABOVE 0.25
#define HERE 0.4
#define BELOW 0.35
#define FEEDBACK (1.0 / 1024)

global_sum_t stencil_sum;

size_t edge_of(const bench_t *bench, size_t tag)
{
    return (tag / 2 * ROWS + (tag % 2 != 0 ? ROWS - 2 : 1)) * bench->count;
}

size_t ghost_of(const bench_t *bench, size_t tag)
{
    return (tag / 2 * ROWS + (tag % 2 != 0 ? 0 : ROWS - 1)) * bench->count;
}

int destination_of(const bench_t *bench, size_t tag)
{
    return tag % 2 != 0 ? bench->peer : bench->previous;
}

int source_of(const bench_t *bench, size_t tag)
{
    return destination_of(bench, tag ^ 1);
}

uint64_t stencil_start(const bench_t *bench)
{
    for (size_t i = 0; i < bench->count * FIELDS * ROWS; i++) {
        bench->x[i] = initial_value(bench, i);
        bench->dx[i] = seed_value(bench, i);
    }
    stencil_sum = (global_sum_t){0};
    return start_gradient();
}

VECTORISED static void smooth(double *field, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        double above = field[i];
#pragma GCC unroll 4
        for (size_t row = 1; row < ROWS - 1; row++) {
            const double here = field[row * count + i];
            field[row * count + i] =
                ABOVE * above + HERE * here + BELOW * field[(row + 1) * count + i];
            above = here;
        }
    }
}

VECTORISED static void smooth_adjoint(double *field, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        double above = 0;
        field[i] += ABOVE * field[count + i];
#pragma GCC unroll 4
        for (size_t row = 1; row < ROWS - 1; row++) {
            const double here = field[row * count + i];
            const double below = row < ROWS - 2 ? field[(row + 1) * count + i] : 0;
            field[row * count + i] = BELOW * above + HERE * here + ABOVE * below;
            above = here;
        }
        field[(ROWS - 1) * count + i] += BELOW * above;
    }
}

void stencil_step(const bench_t *bench)
{
    const size_t count = bench->count;
    stencil_sum.part = 0;
    for (size_t field = 0; field < FIELDS; field++) {
        smooth(bench->x + field * ROWS * count, count);
        stencil_sum.part += bench->x[(field * ROWS + 2) * count];
    }
    bench->x[count] += FEEDBACK * stencil_sum.total;
}

void stencil_step_adjoint(const bench_t *bench)
{
    const size_t count = bench->count;
    stencil_sum.dtotal += FEEDBACK * bench->dx[count];
    for (size_t field = 0; field < FIELDS; field++) {
        bench->dx[(field * ROWS + 2) * count] += stencil_sum.dpart;
        smooth_adjoint(bench->dx + field * ROWS * count, count);
    }
    stencil_sum.dpart = 0;
}

/* The program is linear, so the dot-product test holds. */
void stencil_verify(const bench_t *bench)
{
    double forwards = 0;
    double backwards = 0;
    for (size_t i = 0; i < bench->count * FIELDS * ROWS; i++) {
        forwards += seed_value(bench, i) * bench->x[i];
        backwards += bench->dx[i] * initial_value(bench, i);
    }
    expect_equal_sums(backwards, forwards);
}
