/* The whole gradient of solver.h's program, forwards and backwards. */
#include "solver.h"

#include <stdlib.h>
#include <string.h>

/* ---- adjx ---- */

typedef struct {
    const phase_t *phase;
    size_t iteration;
} recorded_phase_t;

static adjx_binding_t halo;

static void adjx_set_up(bench_t *bench)
{
    solver_create(bench);
    adjx_ghost_t *const ghosts = allocate(solver.ghosts, sizeof *ghosts);
    for (size_t i = 0; i < solver.ghosts; i++)
        ghosts[i] = (adjx_ghost_t){bench->peer, (size_t)solver.sources[i]};
    check(adjx_halo_unstructured(solver.owned, solver.ghosts, ghosts, 1, (adjx_type_t[]){ADJX_F64},
                                 bench->recorder, &halo));
    free(ghosts);
}

static void adjx_tear_down(bench_t *bench)
{
    (void)bench;
    check(adjx_binding_free(&halo));
}

static adjx_status_t reverse_phase(void *data)
{
    const recorded_phase_t *const recorded = data;
    recorded->phase->backwards(recorded->iteration);
    return ADJX_OK;
}

/* `dot` is what the phase leaves to be summed, if anything. */
static void record(const bench_t *bench, const phase_t *phase, size_t iteration, global_sum_t *dot)
{
    const recorded_phase_t recorded = {phase, iteration};
    phase->forwards(iteration);
    check(adjx_tape_push(bench->tape, reverse_phase, &recorded, sizeof recorded));
    if (dot != NULL)
        check(adjx_allreduce(&dot->part, &dot->dpart, &dot->total, &dot->dtotal, 1, ADJX_F64,
                             ADJX_SUM, bench->recorder));
}

static uint64_t adjx_gradient(bench_t *bench)
{
    const uint64_t start = solver_start();
    record(bench, &solver_begin, 0, &solver.residuals[0]);
    for (size_t i = 0; i < bench->window; i++) {
        check(adjx_apply(halo, (void *[]){solver.p}, (void *[]){solver.dp}));
        record(bench, &solver_multiply, i, &solver.curvatures[i]);
        record(bench, &solver_descend, i, &solver.residuals[i + 1]);
        record(bench, &solver_turn, i, NULL);
    }
    check(adjx_tape_reverse(bench->tape));
    check(adjx_tape_truncate(bench->tape, 0));
    return stop_gradient(start);
}

/* ---- The expert's MPI, with the ghosts in place as a buffer ---- */

static void mpi_set_up(bench_t *bench)
{
    solver_create(bench);
    const int count = (int)solver.ghosts;
    MPI_Request *const requests = bench->mpi_requests;
    MPI_Recv_init(solver.p + solver.owned, count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &requests[0]);
    MPI_Send_init(bench->staging, count, MPI_DOUBLE, bench->previous, 0, MPI_COMM_WORLD,
                  &requests[1]);
    MPI_Recv_init(bench->staging, count, MPI_DOUBLE, bench->previous, 0, MPI_COMM_WORLD,
                  &requests[2]);
    MPI_Send_init(solver.dp + solver.owned, count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &requests[3]);
}

static void mpi_tear_down(bench_t *bench)
{
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&bench->mpi_requests[i]);
}

static void fill_ghosts(const bench_t *bench)
{
    for (size_t i = 0; i < solver.ghosts; i++)
        bench->staging[i] = solver.p[solver.sources[i]];
    MPI_Startall(2, bench->mpi_requests);
    MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
}

static void return_ghosts(const bench_t *bench)
{
    MPI_Startall(2, bench->mpi_requests + 2);
    MPI_Waitall(2, bench->mpi_requests + 2, MPI_STATUSES_IGNORE);
    for (size_t i = 0; i < solver.ghosts; i++)
        solver.dp[solver.sources[i]] += bench->staging[i];
    memset(solver.dp + solver.owned, 0, solver.ghosts * sizeof(double));
}

static void run_and_sum(const phase_t *phase, size_t iteration, global_sum_t *dot)
{
    phase->forwards(iteration);
    MPI_Allreduce(&dot->part, &dot->total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void sum_and_reverse(const phase_t *phase, size_t iteration, global_sum_t *dot)
{
    MPI_Allreduce(&dot->dtotal, &dot->dpart, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    phase->backwards(iteration);
}

static uint64_t mpi_gradient(bench_t *bench)
{
    const uint64_t start = solver_start();
    run_and_sum(&solver_begin, 0, &solver.residuals[0]);
    for (size_t i = 0; i < bench->window; i++) {
        fill_ghosts(bench);
        run_and_sum(&solver_multiply, i, &solver.curvatures[i]);
        run_and_sum(&solver_descend, i, &solver.residuals[i + 1]);
        solver_turn.forwards(i);
    }
    for (size_t i = bench->window; i-- > 0;) {
        solver_turn.backwards(i);
        sum_and_reverse(&solver_descend, i, &solver.residuals[i + 1]);
        sum_and_reverse(&solver_multiply, i, &solver.curvatures[i]);
        return_ghosts(bench);
    }
    sum_and_reverse(&solver_begin, 0, &solver.residuals[0]);
    return stop_gradient(start);
}

/* ---- The arithmetic alone: each rank solves its own block, with ghosts of 0 ---- */

static void arithmetic_set_up(bench_t *bench)
{
    solver_create(bench);
}

static void arithmetic_tear_down(bench_t *bench)
{
    (void)bench;
    solver_free();
}

static void run_alone(const phase_t *phase, size_t iteration, global_sum_t *dot)
{
    phase->forwards(iteration);
    dot->total = dot->part;
}

static void reverse_alone(const phase_t *phase, size_t iteration, global_sum_t *dot)
{
    dot->dpart = dot->dtotal;
    phase->backwards(iteration);
}

static uint64_t arithmetic_alone(bench_t *bench)
{
    const uint64_t start = solver_start();
    run_alone(&solver_begin, 0, &solver.residuals[0]);
    for (size_t i = 0; i < bench->window; i++) {
        run_alone(&solver_multiply, i, &solver.curvatures[i]);
        run_alone(&solver_descend, i, &solver.residuals[i + 1]);
        solver_turn.forwards(i);
    }
    for (size_t i = bench->window; i-- > 0;) {
        solver_turn.backwards(i);
        reverse_alone(&solver_descend, i, &solver.residuals[i + 1]);
        reverse_alone(&solver_multiply, i, &solver.curvatures[i]);
    }
    reverse_alone(&solver_begin, 0, &solver.residuals[0]);
    return stop_gradient(start);
}

const benchmark_t solver_benchmarks[] = {
    {"gradient_cg",
     "an iteration of a conjugate-gradient solve's gradient, with -s bytes of ghosts",
     WINDOW,
     solver_verify,
     {{"adjx", adjx_gradient, adjx_set_up, .end = adjx_tear_down},
      {"mpi", mpi_gradient, mpi_set_up, .end = mpi_tear_down},
      {"arithmetic", arithmetic_alone, arithmetic_set_up, arithmetic_tear_down,
       .is_unverified = true}},
     .buffers = OWNED_PER_GHOST + 1,
     .takes_any_job = true},
    {0},
};
