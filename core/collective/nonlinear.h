/* Derivatives of reductions that are not sums, in memory that does not depend on the rank count.
 *
 * The operator is associative, so rank r sees the result as (prefix op x) op suffix, where prefix
 * reduces the lower ranks and suffix the higher ones. Two exclusive scans give those, and the chain
 * rule does the rest: nothing is divided, and a tie goes to the left.
 *
 * In a scan, the adjoint of rank r's prefix is an affine function of that of rank r + 1's. Affine
 * functions compose, so one scan over descending ranks gives them all.
 *
 * For second order, the same runs on duals. */
#pragma once

#include "core/collective/derivatives.h"

void adjx_duals_join(const adjx_derivatives_t *derivatives, const char *operands,
                     const char *tangents, char *duals, size_t count);
void adjx_duals_split(const adjx_derivatives_t *derivatives, const char *duals, char *operands,
                      char *tangents, size_t count);

/* As adjx_reduction_for_mpi. `derivatives` must outlive the batch. */
adjx_status_t adjx_duals_for_mpi(const adjx_derivatives_t *derivatives, bool descending,
                                 adjx_batch_t *batch, adjx_mpi_reduction_t *for_mpi);

/* This rank's place in the reduction, as arrays of points. The first rank has no prefix, and the
 * last no suffix. */
typedef struct {
    const char *prefix;
    const char *operands;
    const char *suffix;
    size_t count;
} adjx_chain_t;

/* Turns the adjoints of (prefix op x) op suffix into those of x, working in `room` of that size. */
size_t adjx_chain_room(const adjx_derivatives_t *derivatives, size_t count);
void adjx_chain_pull_back(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                          char *room, char *adjoints);

/* A map is a matrix followed by a shadow: h -> matrix h + shadow. Each column of the matrix is a
 * shadow of width 1, or for second order one that also holds the column's tangents. */
size_t adjx_map_bytes(const adjx_derivatives_t *derivatives);
void adjx_maps_build(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                     const char *seeds, bool is_inclusive, char *maps);
void adjx_maps_compose(const void *context, const char *left, char *right, size_t count);

/* Adds each map's value at 0 to `adjoints`. */
void adjx_maps_add(const adjx_derivatives_t *derivatives, const char *maps, char *adjoints,
                   size_t count);
