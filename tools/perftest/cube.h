/* A time-stepping program on a periodic 3-D grid of ranks and its adjoint, less their messages.
 * Each rank owns edge^3 cells of 3 fields, inside one layer of ghost cells. A step fills the ghosts
 * from the 6 neighbours, and applies a 7-point stencil. Every tenth step also sums one number over
 * the ranks, which feeds the steps after it. One face of one field has about -s bytes. */
#pragma once

#include "by_hand.h"

enum {
    CUBE_FIELDS = 3,
    CUBE_AXES = 3,
    CUBE_FACES = 2 * CUBE_AXES /* face 2 * axis is the low one, and face ^ 1 is the opposite one */
};

typedef struct {
    size_t edge;
    int ranks[CUBE_AXES];       /* along each axis of the grid */
    int neighbours[CUBE_FACES]; /* the rank beyond each face, which may be this rank */
    /* Two copies of the fields. A step reads copy `step % 2`, and writes the other. */
    void *fields[2][CUBE_FIELDS];
    void *shadows[2][CUBE_FIELDS];
    /* For packing by hand: a message holds one face of every field. The four buffers each hold
     * CUBE_FACES messages, in the order of the faces. */
    size_t message_length; /* in doubles */
    double *outgoing;
    double *doutgoing;
    double *incoming;
    double *dincoming;
    global_sum_t sum;
} cube_t;

extern cube_t cube;

void cube_create(bench_t *bench);
void cube_free(bench_t *bench);

/* Sets the initial values and the seeds, and returns start_gradient's time. */
uint64_t cube_start(const bench_t *bench);

/* Whether cube.sum is summed over the ranks after this step. */
static inline bool cube_sums_after(size_t step)
{
    return step % 10 == 9;
}

void cube_step(size_t step);
void cube_step_adjoint(size_t step);

/* Copies the outermost owned cells to `outgoing`. */
void cube_pack(size_t step);
/* Adds `doutgoing` to their shadows, and leaves `doutgoing` as it is. */
void cube_pack_adjoint(size_t step);

/* Copies `incoming` to the ghosts. */
void cube_unpack(size_t step);
/* Moves the ghosts' shadows to `dincoming`, and clears them. */
void cube_unpack_adjoint(size_t step);

/* Also frees the cube. */
void cube_verify(const bench_t *bench);
