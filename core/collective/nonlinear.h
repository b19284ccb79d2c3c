/* Derivatives of reductions that are not sums, in memory that does not depend on the rank count.
 *
 * The operator is associative, so rank r sees the result as (prefix op x) op suffix, where prefix
 * reduces the lower ranks and suffix the higher ones. Two exclusive scans give those, and the chain
 * rule does the rest: nothing is divided, and a tie goes to the left.
 *
 * In a scan, the adjoint of rank r's prefix is an affine function of that of rank r + 1's. Affine
 * functions compose, so one scan over descending ranks gives them all.
 *
 * Arrays are packed: `count` operands, or their shadows. */
#pragma once

#include "core/collective/operator.h"

typedef struct {
    const adjx_reduction_t *reduction;
    size_t width;
} adjx_derivatives_t;

/* Of one operand. */
size_t adjx_shadow_bytes(const adjx_derivatives_t *derivatives);

/* A dual is an operand followed by its tangents. */
size_t adjx_dual_bytes(const adjx_derivatives_t *derivatives);
void adjx_duals_join(const adjx_derivatives_t *derivatives, const char *operands,
                     const char *tangents, char *duals, size_t count);
void adjx_duals_split(const adjx_derivatives_t *derivatives, const char *duals, char *operands,
                      char *tangents, size_t count);
void adjx_duals_combine(const void *context, const char *left, char *right, size_t count);

/* This rank's place in the reduction. The first rank has no prefix, and the last no suffix. */
typedef struct {
    const char *prefix;
    const char *operands;
    const char *suffix;
    size_t count;
} adjx_chain_t;

/* Turns the adjoints of (prefix op x) op suffix into those of x. */
void adjx_chain_pull_back(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                          char *adjoints);

/* A map is a matrix followed by a shadow: h -> matrix h + shadow. */
size_t adjx_map_bytes(const adjx_derivatives_t *derivatives);
void adjx_maps_build(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                     const char *seeds, bool is_inclusive, char *maps);
void adjx_maps_compose(const void *context, const char *left, char *right, size_t count);

/* Adds each map's value at 0 to `adjoints`. */
void adjx_maps_add(const adjx_derivatives_t *derivatives, const char *maps, char *adjoints,
                   size_t count);
