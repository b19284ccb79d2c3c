#include "core/collective/nonlinear.h"

#include <string.h>

/* ---- Tangents ---- */

void adjx_duals_join(const adjx_derivatives_t *derivatives, const char *operands,
                     const char *tangents, char *duals, size_t count)
{
    const size_t operand = derivatives->reduction->operand_bytes;
    const size_t shadow = adjx_shadow_bytes(derivatives);
    for (size_t i = 0; i < count; i++, duals += operand + shadow) {
        memcpy(duals, operands + i * operand, operand);
        memcpy(duals + operand, tangents + i * shadow, shadow);
    }
}

void adjx_duals_split(const adjx_derivatives_t *derivatives, const char *duals, char *operands,
                      char *tangents, size_t count)
{
    const size_t operand = derivatives->reduction->operand_bytes;
    const size_t shadow = adjx_shadow_bytes(derivatives);
    for (size_t i = 0; i < count; i++, duals += operand + shadow) {
        memcpy(operands + i * operand, duals, operand);
        memcpy(tangents + i * shadow, duals + operand, shadow);
    }
}

ADJX_INLINE void combine_duals(const adjx_derivatives_t *derivatives, bool descending,
                               const char *left, char *right, size_t count)
{
    const size_t dual = adjx_dual_bytes(derivatives);
    adjx_push_forward(derivatives, descending, left, right, count);
    for (size_t at = 0; at < count * dual; at += dual)
        adjx_reduction_combine(derivatives->reduction, descending, left + at, right + at, 1);
}

static void combine_ascending(const void *derivatives, const char *left, char *right, size_t count)
{
    combine_duals(derivatives, false, left, right, count);
}

static void combine_descending(const void *derivatives, const char *left, char *right, size_t count)
{
    combine_duals(derivatives, true, left, right, count);
}

adjx_status_t adjx_duals_for_mpi(const adjx_derivatives_t *derivatives, bool descending,
                                 adjx_batch_t *batch, adjx_mpi_reduction_t *for_mpi)
{
    return adjx_batch_reduction(batch, descending ? combine_descending : combine_ascending,
                                derivatives, adjx_dual_bytes(derivatives),
                                derivatives->reduction->op->commutes, for_mpi);
}

/* ---- Adjoints ---- */

/* How many points are worked on at a time. */
static size_t block_of(const adjx_derivatives_t *derivatives)
{
    return adjx_max(ADJX_MAX_OPERAND_SPAN / adjx_point_bytes(derivatives), 1);
}

size_t adjx_chain_room(const adjx_derivatives_t *derivatives, size_t count)
{
    return adjx_min(block_of(derivatives), count) * adjx_point_bytes(derivatives);
}

void adjx_chain_pull_back(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                          char *room, char *adjoints)
{
    for (size_t first = 0; first < chain->count; first += block_of(derivatives)) {
        const size_t count = adjx_min(block_of(derivatives), chain->count - first);
        const size_t at = first * adjx_point_bytes(derivatives);
        char *const shadows = adjoints + first * adjx_shadow_bytes(derivatives);
        if (chain->suffix != NULL) {
            memcpy(room, chain->operands + at, count * adjx_point_bytes(derivatives));
            if (chain->prefix != NULL && derivatives->is_second_order)
                combine_ascending(derivatives, chain->prefix + at, room, count);
            else if (chain->prefix != NULL)
                adjx_reduction_combine(derivatives->reduction, false, chain->prefix + at, room,
                                       count);
            adjx_pull_back(derivatives, room, chain->suffix + at, true, shadows, count);
        }
        if (chain->prefix != NULL)
            adjx_pull_back(derivatives, chain->prefix + at, chain->operands + at, false, shadows,
                           count);
    }
}

static adjx_derivatives_t of_a_column(const adjx_derivatives_t *derivatives)
{
    adjx_derivatives_t column = *derivatives;
    column.width = derivatives->is_second_order ? derivatives->width : 1;
    return column;
}

static size_t matrix_bytes(const adjx_derivatives_t *derivatives)
{
    const adjx_derivatives_t column = of_a_column(derivatives);
    return derivatives->reduction->reals * adjx_shadow_bytes(&column);
}

size_t adjx_map_bytes(const adjx_derivatives_t *derivatives)
{
    return matrix_bytes(derivatives) + adjx_shadow_bytes(derivatives);
}

void adjx_maps_build(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                     const char *seeds, bool is_inclusive, char *maps)
{
    const adjx_derivatives_t column = of_a_column(derivatives);
    const size_t shadow = adjx_shadow_bytes(derivatives);
    memset(maps, 0, chain->count * adjx_map_bytes(derivatives));
    /* The first rank's map is composed last, so nobody sees it. */
    for (size_t i = 0; chain->prefix != NULL && i < chain->count;
         i++, seeds += shadow, maps += shadow) {
        const char *const left = chain->prefix + i * adjx_point_bytes(derivatives);
        const char *const right = chain->operands + i * adjx_point_bytes(derivatives);
        for (size_t real = 0; real < derivatives->reduction->reals; real++) {
            adjx_store_real(maps + adjx_shadow_offset(&column, real, 0), adjx_real_bytes(&column),
                            1);
            adjx_pull_back(&column, left, right, true, maps, 1);
            maps += adjx_shadow_bytes(&column);
        }
        memcpy(maps, seeds, shadow);
        if (is_inclusive)
            adjx_pull_back(derivatives, left, right, true, maps, 1);
    }
}

/* Direction 0 is the matrix itself. */
static void load_matrix(const adjx_derivatives_t *column, const char *map, size_t direction,
                        adjx_matrix_t *matrix)
{
    const size_t reals = column->reduction->reals;
    for (size_t j = 0; j < reals; j++, map += adjx_shadow_bytes(column))
        for (size_t i = 0; i < reals; i++)
            matrix->at[i * reals + j] = adjx_load_real(
                map + adjx_shadow_offset(column, i, direction), adjx_real_bytes(column));
}

/* right = right after left. */
void adjx_maps_compose(const void *context, const char *left, char *right, size_t count)
{
    const adjx_derivatives_t *const derivatives = context;
    const adjx_derivatives_t column = of_a_column(derivatives);
    const size_t shift = matrix_bytes(derivatives);
    const size_t map = adjx_map_bytes(derivatives);
    adjx_matrix_t outer;
    adjx_matrix_t slope;
    for (size_t i = 0; i < count; i++, left += map, right += map) {
        load_matrix(&column, right, 0, &outer);
        adjx_multiply_all(derivatives, &outer, ADJX_PRODUCT_ADDS, left + shift, right + shift);
        for (size_t direction = 0; direction < column.width; direction++) {
            if (direction != 0) {
                load_matrix(&column, right, direction, &slope);
                adjx_multiply(derivatives, &slope, ADJX_PRODUCT_ADDS, left + shift, 0,
                              right + shift, direction);
            }
            for (size_t at = 0; at < shift; at += adjx_shadow_bytes(&column)) {
                adjx_multiply(&column, &outer, 0, left + at, direction, right + at, direction);
                if (direction != 0)
                    adjx_multiply(&column, &slope, ADJX_PRODUCT_ADDS, left + at, 0, right + at,
                                  direction);
            }
        }
    }
}

void adjx_maps_add(const adjx_derivatives_t *derivatives, const char *maps, char *adjoints,
                   size_t count)
{
    const size_t bytes = adjx_real_bytes(derivatives);
    const size_t shadow = adjx_shadow_bytes(derivatives);
    for (size_t i = 0; i < count; i++, maps += shadow, adjoints += shadow) {
        maps += matrix_bytes(derivatives);
        for (size_t at = 0; at < shadow; at += bytes)
            adjx_store_real(adjoints + at, bytes,
                            adjx_load_real(adjoints + at, bytes) +
                                adjx_load_real(maps + at, bytes));
    }
}
