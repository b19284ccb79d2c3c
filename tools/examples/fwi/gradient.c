/* The misfit, and its gradient by checkpointing.
 *
 * A shot runs once with the tape paused, and keeps two wave fields at the start of each segment.
 * From the last segment to the first, it then runs again, recorded, and is reversed. Segments of
 * sqrt(2 steps) make the fields for checkpoints and for one segment equally many. */
#include "fwi.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct solver {
    const domain_t *domain;
    int shots;
    int steps;
    int segment_steps;
    int segments;
    medium_t medium;
    double *states;      /* segment_steps + 2 fields */
    double *checkpoints; /* two for each segment */
    double *shadows;     /* three, in rotation */
    double *observed;    /* by this group's shot, step and receiver */
    adjx_tape_t tape;
    size_t tape_bytes;
};

typedef enum {
    OBSERVE,
    COMPARE,
    RECORD
} pass_t;

typedef struct {
    const domain_t *domain;
    field_t field;
    const double *observed;
} comparison_t;

/* The state after `step` steps. Only a recorded segment keeps more than three. */
static field_t state(const solver_t *solver, int step, pass_t pass)
{
    const int kept = pass == RECORD ? solver->segment_steps + 2 : 3;
    return (field_t){solver->states + (size_t)((step + 1) % kept) * solver->domain->items,
                     solver->shadows + (size_t)((step + 1) % 3) * solver->domain->items};
}

static adjx_status_t seed_residuals(void *data)
{
    const comparison_t *const comparison = data;
    for (size_t i = 0; i < comparison->domain->receiver_count; i++) {
        const ptrdiff_t place = comparison->domain->receivers[i];
        comparison->field.shadows[place] +=
            comparison->field.values[place] - comparison->observed[i];
    }
    return ADJX_OK;
}

/* Returns this block's part of the step's misfit. */
static double take_step(const solver_t *solver, int shot, int step, pass_t pass)
{
    const domain_t *const domain = solver->domain;
    const field_t next = state(solver, step + 1, pass);
    const ptrdiff_t source = place_of(domain, source_cell(shot, solver->shots));
    double *const observed =
        solver->observed +
        ((size_t)(shot / domain->groups) * (size_t)solver->steps + (size_t)step) *
            domain->receiver_count;
    advance(&solver->medium, state(solver, step - 1, pass), state(solver, step, pass), next,
            solver->tape);
    if (source >= 0)
        next.values[source] += wavelet(step);
    double sum = 0;
    for (size_t i = 0; i < domain->receiver_count; i++) {
        if (pass == OBSERVE)
            observed[i] = next.values[domain->receivers[i]];
        const double residual = next.values[domain->receivers[i]] - observed[i];
        sum += residual * residual / 2;
    }
    const comparison_t comparison = {domain, next, observed};
    check(adjx_tape_push(solver->tape, seed_residuals, &comparison, sizeof comparison));
    return sum;
}

static void copy_checkpoint(const solver_t *solver, int segment, pass_t pass)
{
    const size_t items = solver->domain->items;
    for (int i = 0; i < 2; i++) {
        double *const saved = solver->checkpoints + (size_t)(2 * segment + i) * items;
        double *const live = state(solver, segment * solver->segment_steps - i, pass).values;
        memcpy(pass == RECORD ? live : saved, pass == RECORD ? saved : live, items * sizeof *live);
    }
}

static double run_segment(const solver_t *solver, int shot, int segment, pass_t pass)
{
    double sum = 0;
    copy_checkpoint(solver, segment, pass);
    for (int step = segment * solver->segment_steps;
         step < (segment + 1) * solver->segment_steps && step < solver->steps; step++)
        sum += take_step(solver, shot, step, pass);
    return sum;
}

static double run_shot(const solver_t *solver, int shot, pass_t pass)
{
    double sum = 0;
    memset(solver->states, 0, 3 * solver->domain->items * sizeof(double));
    check(adjx_tape_pause(solver->tape));
    for (int segment = 0; segment < solver->segments; segment++)
        sum += run_segment(solver, shot, segment, pass);
    check(adjx_tape_resume(solver->tape));
    return sum;
}

static void reverse_shot(solver_t *solver, int shot)
{
    memset(solver->shadows, 0, 3 * solver->domain->items * sizeof(double));
    for (int segment = solver->segments - 1; segment >= 0; segment--) {
        size_t bytes = 0;
        (void)run_segment(solver, shot, segment, RECORD);
        check(adjx_tape_bytes(solver->tape, &bytes));
        solver->tape_bytes = bytes > solver->tape_bytes ? bytes : solver->tape_bytes;
        check(adjx_tape_reverse(solver->tape));
        check(adjx_tape_truncate(solver->tape, 0));
    }
}

static cell_t cell_at(int index)
{
    return (cell_t){index / COLUMNS, index % COLUMNS};
}

static void set_medium(const solver_t *solver, const double *speeds)
{
    for (int i = 0; i < CELLS; i++) {
        const ptrdiff_t place = place_of(solver->domain, cell_at(i));
        if (place < 0)
            continue;
        solver->medium.keep[place] = 1 / (1 + damping(cell_at(i)));
        solver->medium.stiffness[place] = pow(speeds[i] * STEP_OVER_CELL, 2);
        solver->medium.dstiffness[place] = 0;
    }
}

static void sum_over_ranks(const domain_t *domain, double *values, size_t count)
{
    check(adjx_allreduce(ADJX_IN_PLACE, NULL, values, NULL, count, ADJX_F64, ADJX_SUM,
                         domain->world));
}

double misfit(solver_t *solver, const double *speeds, double *gradient)
{
    const domain_t *const domain = solver->domain;
    double sum = 0;
    set_medium(solver, speeds);
    for (int shot = domain->group; shot < solver->shots; shot += domain->groups) {
        sum += run_shot(solver, shot, COMPARE);
        if (gradient != NULL)
            reverse_shot(solver, shot);
    }
    sum_over_ranks(domain, &sum, 1);
    if (gradient == NULL)
        return sum;
    for (int i = 0; i < CELLS; i++) {
        const ptrdiff_t place = place_of(domain, cell_at(i));
        gradient[i] =
            place >= 0 ? solver->medium.dstiffness[place] * 2 * speeds[i] * pow(STEP_OVER_CELL, 2)
                       : 0;
    }
    sum_over_ranks(domain, gradient, CELLS);
    return sum;
}

solver_t *create_solver(const domain_t *domain, int shots, int steps)
{
    static solver_t solver;
    const int segment_steps = (int)ceil(sqrt(2.0 * steps));
    const int segments = (steps + segment_steps - 1) / segment_steps;
    const size_t items = domain->items;
    solver = (solver_t){domain,
                        shots,
                        steps,
                        segment_steps,
                        segments,
                        .medium = {domain, zeros(items), zeros(items), zeros(items)},
                        .states = zeros((size_t)(segment_steps + 2) * items),
                        .checkpoints = zeros(2 * (size_t)segments * items),
                        .shadows = zeros(3 * items),
                        .observed = zeros((size_t)(shots / domain->groups + 1) * (size_t)steps *
                                          domain->receiver_count)};
    check(adjx_tape_create(&solver.tape));
    check(adjx_comm_record(domain->comm, solver.tape));
    double *const speeds = zeros(CELLS);
    true_speeds(speeds);
    set_medium(&solver, speeds);
    free(speeds);
    for (int shot = domain->group; shot < shots; shot += domain->groups)
        (void)run_shot(&solver, shot, OBSERVE);
    return &solver;
}

void destroy_solver(solver_t *solver)
{
    double *const arrays[] = {
        solver->medium.keep, solver->medium.stiffness, solver->medium.dstiffness, solver->states,
        solver->checkpoints, solver->shadows,          solver->observed};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
    check(adjx_tape_free(&solver->tape));
}

size_t fields_held(const solver_t *solver)
{
    return (size_t)solver->segment_steps + 2 + 2 * (size_t)solver->segments + 3;
}

size_t tape_bytes_held(const solver_t *solver)
{
    return solver->tape_bytes;
}
