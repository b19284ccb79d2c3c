/* A time-stepping program and its adjoint, less their communication. Each rank holds 4 fields of 4
 * rows between 2 ghost rows, in x and dx. A step fills the ghost rows from a ring of ranks, applies
 * a 3-point stencil, and sums one number over the ranks, which feeds the next step. */
#pragma once

#include "by_hand.h"

enum {
    FIELDS = 4,
    ROWS = 6,
    EDGES = 2 * FIELDS,  /* messages each way */
    REQUESTS = 2 * EDGES /* the receives come first */
};

extern global_sum_t stencil_sum;

/* Where, in x or dx, the message with this tag starts and lands. */
size_t edge_of(const bench_t *bench, size_t tag);
size_t ghost_of(const bench_t *bench, size_t tag);

/* The ranks to which the message with this tag goes, and from which it comes. */
int destination_of(const bench_t *bench, size_t tag);
int source_of(const bench_t *bench, size_t tag);

/* Sets the initial values and the seeds, and returns the time. */
uint64_t stencil_start(const bench_t *bench);
void stencil_step(const bench_t *bench);
void stencil_step_adjoint(const bench_t *bench);
void stencil_verify(const bench_t *bench);

/* The gradient of the same program, written for MPI and differentiated through adjx/mpi.h. */
uint64_t bridged_gradient(bench_t *bench);
