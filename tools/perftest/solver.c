#include "solver.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEIGHBOURS = 4 /* on the rank; the source of a ghost has one more on the other rank */
};

typedef struct {
    size_t iterations;
    int *neighbours;
    double *diagonal;
    double *weights;
    double *x;
    double *dr;
    double *dq;
    /* Of every iteration, for the adjoint. The first residual is the right-hand side. */
    double *ps;
    double *qs;
    double *rs;
} state_t;

solver_t solver;
static state_t state;

static double *of_iteration(double *history, size_t iteration)
{
    return history + iteration * solver.owned;
}

/* out += A in, for the part of the symmetric matrix that lies on this rank. */
static void add_product(double *restrict out, const double *restrict in)
{
    for (size_t i = 0; i < solver.owned; i++) {
        const int *const around = state.neighbours + NEIGHBOURS * i;
        out[i] += state.diagonal[i] * in[i] -
                  (in[around[0]] + in[around[1]] + in[around[2]] + in[around[3]]);
    }
}

VECTORISED static double dot(const double *a, const double *b)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < solver.owned; i++)
        sum += a[i] * b[i];
    return sum;
}

/* out = a + factor * b */
VECTORISED static void combine(double *out, const double *a, double factor, const double *b)
{
#pragma omp simd
    for (size_t i = 0; i < solver.owned; i++)
        out[i] = a[i] + factor * b[i];
}

static void begin(size_t unused)
{
    (void)unused;
    memcpy(solver.p, state.rs, solver.owned * sizeof(double));
    solver.residuals[0].part = dot(state.rs, state.rs);
}

static void begin_adjoint(size_t unused)
{
    (void)unused;
    combine(state.dr, state.dr, 2 * solver.residuals[0].dpart, state.rs);
    combine(state.dr, state.dr, 1, solver.dp);
}

static void multiply(size_t iteration)
{
    double *const q = of_iteration(state.qs, iteration);
    memcpy(of_iteration(state.ps, iteration), solver.p, solver.owned * sizeof(double));
    memset(q, 0, solver.owned * sizeof(double));
    add_product(q, solver.p);
    for (size_t i = 0; i < solver.ghosts; i++)
        q[solver.sources[i]] -= solver.p[solver.owned + i];
    solver.curvatures[iteration].part = dot(solver.p, q);
}

static void multiply_adjoint(size_t iteration)
{
    const double dpart = solver.curvatures[iteration].dpart;
    combine(solver.dp, solver.dp, dpart, of_iteration(state.qs, iteration));
    combine(state.dq, state.dq, dpart, of_iteration(state.ps, iteration));
    add_product(solver.dp, state.dq);
    for (size_t i = 0; i < solver.ghosts; i++)
        solver.dp[solver.owned + i] -= state.dq[solver.sources[i]];
    memset(state.dq, 0, solver.owned * sizeof(double));
}

static void descend(size_t iteration)
{
    const double alpha = solver.residuals[iteration].total / solver.curvatures[iteration].total;
    double *const r = of_iteration(state.rs, iteration + 1);
    combine(state.x, state.x, alpha, solver.p);
    combine(r, of_iteration(state.rs, iteration), -alpha, of_iteration(state.qs, iteration));
    solver.residuals[iteration + 1].part = dot(r, r);
}

static void descend_adjoint(size_t iteration)
{
    global_sum_t *const curvature = &solver.curvatures[iteration];
    const double alpha = solver.residuals[iteration].total / curvature->total;
    combine(state.dr, state.dr, 2 * solver.residuals[iteration + 1].dpart,
            of_iteration(state.rs, iteration + 1));
    const double dalpha = dot(state.weights, of_iteration(state.ps, iteration)) -
                          dot(state.dr, of_iteration(state.qs, iteration));
    combine(state.dq, state.dq, -alpha, state.dr);
    combine(solver.dp, solver.dp, alpha, state.weights);
    solver.residuals[iteration].dtotal += dalpha / curvature->total;
    curvature->dtotal -= dalpha * alpha / curvature->total;
}

static void turn(size_t iteration)
{
    const global_sum_t *const old = &solver.residuals[iteration];
    combine(solver.p, of_iteration(state.rs, iteration + 1), old[1].total / old->total, solver.p);
}

static void turn_adjoint(size_t iteration)
{
    global_sum_t *const old = &solver.residuals[iteration];
    const double beta = old[1].total / old->total;
    const double dbeta = dot(solver.dp, of_iteration(state.ps, iteration));
    combine(state.dr, state.dr, 1, solver.dp);
    combine(solver.dp, state.dq, beta, solver.dp); /* dq is 0 here */
    old[1].dtotal += dbeta / old->total;
    old->dtotal -= dbeta * beta / old->total;
}

const phase_t solver_begin = {begin, begin_adjoint};
const phase_t solver_multiply = {multiply, multiply_adjoint};
const phase_t solver_descend = {descend, descend_adjoint};
const phase_t solver_turn = {turn, turn_adjoint};

static double *vectors(size_t count)
{
    return allocate(count * solver.owned, sizeof(double));
}

void solver_create(const bench_t *bench)
{
    const size_t owned = OWNED_PER_GHOST * bench->count;
    const size_t far = owned / 7 + 1;
    solver = (solver_t){owned,
                        bench->count,
                        draw_sources(bench->count),
                        bench->y,
                        bench->dy,
                        allocate(bench->window, sizeof(global_sum_t)),
                        allocate(bench->window + 1, sizeof(global_sum_t))};
    state = (state_t){bench->window,
                      allocate(NEIGHBOURS * owned, sizeof(int)),
                      vectors(1),
                      vectors(1),
                      vectors(1),
                      vectors(1),
                      vectors(1),
                      vectors(bench->window),
                      vectors(bench->window),
                      vectors(bench->window + 1)};
    for (size_t i = 0; i < owned; i++) {
        const size_t steps[NEIGHBOURS] = {1, owned - 1, far, owned - far};
        for (size_t j = 0; j < NEIGHBOURS; j++)
            state.neighbours[NEIGHBOURS * i + j] = (int)((i + steps[j]) % owned);
        state.diagonal[i] = 5.5 + (double)(i * i % 1009) / 2;
        state.weights[i] = seed_value(bench, i);
        state.rs[i] = initial_value(bench, i);
    }
}

uint64_t solver_start(void)
{
    memset(state.x, 0, solver.owned * sizeof(double));
    memset(state.dr, 0, solver.owned * sizeof(double));
    memset(solver.dp, 0, (solver.owned + solver.ghosts) * sizeof(double));
    memset(solver.curvatures, 0, state.iterations * sizeof(global_sum_t));
    memset(solver.residuals, 0, (state.iterations + 1) * sizeof(global_sum_t));
    return start_gradient();
}

void solver_free(void)
{
    void *const blocks[] = {solver.sources, solver.curvatures, solver.residuals, state.neighbours,
                            state.diagonal, state.weights,     state.x,          state.dr,
                            state.dq,       state.ps,          state.qs,         state.rs};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
}

/* Scaling the right-hand side scales the solution alike, so Euler's identity holds. */
void solver_verify(const bench_t *bench)
{
    (void)bench;
    expect_equal_sums(dot(state.dr, state.rs), dot(state.weights, state.x));
    solver_free();
}
