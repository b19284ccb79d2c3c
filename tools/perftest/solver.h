/* Conjugate gradients on an unstructured mesh and their adjoint, less the communication. Each rank
 * has -s bytes of ghosts, and four times as many unknowns. The gradient is that of a weighted sum
 * of the solution after -O iterations, by the right-hand side. */
#pragma once

#include "perftest.h"

/* A sum over the ranks, and its adjoint. */
typedef struct {
    double part;
    double dpart;
    double total;
    double dtotal;
} dot_t;

/* A phase computes up to the next communication. */
typedef struct {
    void (*forwards)(size_t iteration);
    void (*backwards)(size_t iteration);
} phase_t;

typedef struct {
    size_t owned;
    size_t ghosts;
    int *sources; /* of the ghosts, among the other rank's unknowns; the same on both ranks */
    double *p;    /* the search direction, and then its ghosts */
    double *dp;
    dot_t *curvatures; /* p.Ap of each iteration */
    dot_t *residuals;  /* r.r before each iteration, and after the last */
} solver_t;

extern solver_t solver;

/* The first ends with a term of residuals[0]. An iteration fills p's ghosts, multiplies, sums its
 * curvature, descends, sums the next residual, and turns. */
extern const phase_t solver_begin;
extern const phase_t solver_multiply;
extern const phase_t solver_descend;
extern const phase_t solver_turn;

void solver_create(const bench_t *bench);

/* Clears the shadows, and returns the time. */
uint64_t solver_start(void);

/* Also frees the solver. */
void solver_verify(const bench_t *bench);
