/* An operator's derivatives, applied to arrays of operands.
 *
 * Arrays are packed. A dual is an operand followed by its tangents. A point is where a derivative
 * is taken: an operand, or for second order a dual. There, direction 0 of a shadow is an adjoint,
 * and each other direction is its tangent along the same direction of the points. */
#pragma once

#include "core/collective/operator.h"

typedef struct {
    const adjx_reduction_t *reduction;
    size_t width;
    bool is_second_order;
} adjx_derivatives_t;

ADJX_INLINE size_t adjx_real_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->layout->active_part_bytes;
}

/* Of one operand. */
ADJX_INLINE size_t adjx_shadow_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->reals * derivatives->width * adjx_real_bytes(derivatives);
}

ADJX_INLINE size_t adjx_dual_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->operand_bytes + adjx_shadow_bytes(derivatives);
}

ADJX_INLINE size_t adjx_point_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->is_second_order ? adjx_dual_bytes(derivatives)
                                        : derivatives->reduction->operand_bytes;
}

/* Shadows are [element][direction], and a complex element is two reals. */
ADJX_INLINE size_t adjx_shadow_offset(const adjx_derivatives_t *derivatives, size_t real,
                                      size_t direction)
{
    const size_t bytes = adjx_real_bytes(derivatives);
    if (adjx_elements[derivatives->reduction->layout->active_element].bytes == bytes)
        return (real * derivatives->width + direction) * bytes;
    return ((real / 2 * derivatives->width + direction) * 2 + real % 2) * bytes;
}

/* Sets the tangents of the duals at `right` to those of left op right, or if descending of right op
 * left. Their operands stay. */
void adjx_push_forward(const adjx_derivatives_t *derivatives, bool descending, const char *left,
                       char *right, size_t count);

/* Turns the adjoints of left op right into those of one of these two arrays of points. */
void adjx_pull_back(const adjx_derivatives_t *derivatives, const char *left, const char *right,
                    bool to_left, char *adjoints, size_t count);

/* ---- Small matrices, row by row ---- */

typedef struct {
    double at[ADJX_MAX_OPERAND_REALS * ADJX_MAX_OPERAND_REALS];
} adjx_matrix_t;

enum {
    ADJX_PRODUCT_ADDS = 1,
    ADJX_PRODUCT_TRANSPOSES = 2
};

/* One direction of the shadow `to` becomes the matrix times one of `from`. They may be the same.
 * A zero coefficient means "no dependence", even on an infinity or a NaN. */
ADJX_INLINE void adjx_multiply(const adjx_derivatives_t *derivatives, const adjx_matrix_t *matrix,
                               unsigned how, const char *from, size_t from_direction, char *to,
                               size_t to_direction)
{
    const size_t reals = derivatives->reduction->reals;
    const size_t bytes = adjx_real_bytes(derivatives);
    double vector[ADJX_MAX_OPERAND_REALS];
    for (size_t j = 0; j < reals; j++)
        vector[j] =
            adjx_load_real(from + adjx_shadow_offset(derivatives, j, from_direction), bytes);
    for (size_t i = 0; i < reals; i++) {
        char *const at = to + adjx_shadow_offset(derivatives, i, to_direction);
        double sum = 0;
        for (size_t j = 0; j < reals; j++) {
            const double coefficient =
                matrix->at[(how & ADJX_PRODUCT_TRANSPOSES) != 0 ? j * reals + i : i * reals + j];
            if (coefficient != 0)
                sum += coefficient * vector[j];
        }
        adjx_store_real(at, bytes,
                        (how & ADJX_PRODUCT_ADDS) != 0 ? adjx_load_real(at, bytes) + sum : sum);
    }
}

/* The same, in every direction. */
ADJX_INLINE void adjx_multiply_all(const adjx_derivatives_t *derivatives,
                                   const adjx_matrix_t *matrix, unsigned how, const char *from,
                                   char *to)
{
    for (size_t direction = 0; direction < derivatives->width; direction++)
        adjx_multiply(derivatives, matrix, how, from, direction, to, direction);
}
