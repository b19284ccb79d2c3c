/* Calls the rules in the order that Enzyme does, with no plugin. */
#pragma once

#include <adjx/enzyme.h>

#include <math.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define NONE ADJX_MPI_NO_BUFFER

static int rank;
static void *enzyme_tape[16];
static size_t depth;
static int is_forward_mode;

static inline void expect(double got, double wanted)
{
    if (fabs(got - wanted) <= 1e-14 * fabs(wanted))
        return;
    printf("rank %d got %g, not %g\n", rank, got, wanted);
    MPI_Abort(WORLD, 3);
}

static inline void run(const void *x, void *dx, void *y, void *dy)
{
    if (is_forward_mode)
        adjx_enzyme_tangent(x, dx, y, dy, NONE, NONE);
    else
        enzyme_tape[depth++] = adjx_enzyme_forward(x, dx, y, dy, NONE, NONE);
    expect(adjx_mpi_result(), MPI_SUCCESS);
}

static inline void reverse(void)
{
    while (depth > 0)
        adjx_enzyme_reverse(NONE, NONE, NONE, NONE, NONE, NONE, enzyme_tape[--depth]);
}

/* `shadows` is the list in the same place of the shadow object. */
static inline void start(int count, MPI_Request *requests, MPI_Request *shadows)
{
    adjx_mpi_stage_requests(ADJX_MPI_STARTALL, count, requests, NULL, NULL, NULL, NULL);
    run(requests, shadows, NONE, NONE);
}

static inline void run_on_requests(int call, int count, MPI_Request *requests)
{
    adjx_mpi_stage_requests(call, count, requests, NULL, NULL, NULL, MPI_STATUSES_IGNORE);
    run(NONE, NONE, NONE, NONE);
}
