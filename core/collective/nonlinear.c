#include "core/collective/nonlinear.h"

#include <string.h>

typedef struct {
    double by_left[ADJX_MAX_OPERAND_REALS * ADJX_MAX_OPERAND_REALS];
    double by_right[ADJX_MAX_OPERAND_REALS * ADJX_MAX_OPERAND_REALS];
} partials_t;

typedef struct {
    double at[ADJX_MAX_OPERAND_REALS];
} vector_t;

ADJX_INLINE size_t real_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->layout->active_part_bytes;
}

/* Shadows are [element][direction], and a complex element is two reals. */
ADJX_INLINE size_t shadow_offset(const adjx_derivatives_t *derivatives, size_t real,
                                 size_t direction)
{
    const size_t bytes = real_bytes(derivatives);
    if (adjx_elements[derivatives->reduction->layout->active_element].bytes == bytes)
        return (real * derivatives->width + direction) * bytes;
    return ((real / 2 * derivatives->width + direction) * 2 + real % 2) * bytes;
}

ADJX_INLINE void load(const adjx_derivatives_t *derivatives, const char *shadow, size_t direction,
                      vector_t *vector)
{
    for (size_t i = 0; i < derivatives->reduction->reals; i++)
        vector->at[i] = adjx_load_real(shadow + shadow_offset(derivatives, i, direction),
                                       real_bytes(derivatives));
}

/* A zero coefficient means "no dependence", even on an infinity or a NaN. */
ADJX_INLINE double dot(const double *coefficients, size_t stride, const vector_t *vector,
                       size_t reals)
{
    double sum = 0;
    for (size_t j = 0; j < reals; j++)
        if (coefficients[j * stride] != 0)
            sum += coefficients[j * stride] * vector->at[j];
    return sum;
}

typedef enum {
    SET = 0,
    ADD = 1,
    TRANSPOSED = 2
} product_t;

/* to = matrix from, in every direction. `to` may be `from`. */
ADJX_INLINE void multiply(const adjx_derivatives_t *derivatives, const double *matrix, unsigned how,
                          const char *from, char *to)
{
    const size_t reals = derivatives->reduction->reals;
    for (size_t direction = 0; direction < derivatives->width; direction++) {
        vector_t vector;
        load(derivatives, from, direction, &vector);
        for (size_t i = 0; i < reals; i++) {
            char *const at = to + shadow_offset(derivatives, i, direction);
            const double product = (how & TRANSPOSED) != 0
                                       ? dot(matrix + i, reals, &vector, reals)
                                       : dot(matrix + i * reals, 1, &vector, reals);
            adjx_store_real(at, real_bytes(derivatives),
                            (how & ADD) != 0 ? adjx_load_real(at, real_bytes(derivatives)) + product
                                             : product);
        }
    }
}

ADJX_INLINE void differentiate(const adjx_reduction_t *reduction, const char *left,
                               const char *right, partials_t *partials)
{
    partials->by_left[0] = partials->by_right[0] = 0;
    for (size_t i = 1; i < reduction->reals * reduction->reals; i++)
        partials->by_left[i] = partials->by_right[i] = 0;
    reduction->op->differentiate(reduction, left, right, partials->by_left, partials->by_right);
}

size_t adjx_shadow_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->reals * derivatives->width * real_bytes(derivatives);
}

/* ---- Tangents ---- */

size_t adjx_dual_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->operand_bytes + adjx_shadow_bytes(derivatives);
}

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

void adjx_duals_combine(const void *context, const char *left, char *right, size_t count)
{
    const adjx_derivatives_t *const derivatives = context;
    const adjx_reduction_t *const reduction = derivatives->reduction;
    const size_t operand = reduction->operand_bytes;
    const size_t dual = adjx_dual_bytes(derivatives);
    partials_t partials;
    for (size_t i = 0; i < count; i++, left += dual, right += dual) {
        differentiate(reduction, left, right, &partials);
        multiply(derivatives, partials.by_right, SET, right + operand, right + operand);
        multiply(derivatives, partials.by_left, ADD, left + operand, right + operand);
        reduction->op->combine(reduction, left, right);
    }
}

/* ---- Adjoints ---- */

void adjx_chain_pull_back(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                          char *adjoints)
{
    const adjx_reduction_t *const reduction = derivatives->reduction;
    const size_t operand = reduction->operand_bytes;
    partials_t partials;
    char through_x[ADJX_MAX_OPERAND_SPAN];
    for (size_t at = 0; at < chain->count * operand; at += operand) {
        if (chain->suffix != NULL) {
            memcpy(through_x, chain->operands + at, operand);
            if (chain->prefix != NULL)
                reduction->op->combine(reduction, chain->prefix + at, through_x);
            differentiate(reduction, through_x, chain->suffix + at, &partials);
            multiply(derivatives, partials.by_left, TRANSPOSED, adjoints, adjoints);
        }
        if (chain->prefix != NULL) {
            differentiate(reduction, chain->prefix + at, chain->operands + at, &partials);
            multiply(derivatives, partials.by_right, TRANSPOSED, adjoints, adjoints);
        }
        adjoints += adjx_shadow_bytes(derivatives);
    }
}

static size_t matrix_bytes(const adjx_derivatives_t *derivatives)
{
    return derivatives->reduction->reals * derivatives->reduction->reals * real_bytes(derivatives);
}

size_t adjx_map_bytes(const adjx_derivatives_t *derivatives)
{
    return matrix_bytes(derivatives) + adjx_shadow_bytes(derivatives);
}

void adjx_maps_build(const adjx_derivatives_t *derivatives, const adjx_chain_t *chain,
                     const char *seeds, bool is_inclusive, char *maps)
{
    const adjx_reduction_t *const reduction = derivatives->reduction;
    const size_t reals = reduction->reals;
    const size_t shadow = adjx_shadow_bytes(derivatives);
    /* The first rank's map is composed last, so nobody sees it. */
    if (chain->prefix == NULL) {
        memset(maps, 0, chain->count * adjx_map_bytes(derivatives));
        return;
    }
    partials_t partials;
    for (size_t i = 0; i < chain->count; i++, seeds += shadow, maps += shadow) {
        differentiate(reduction, chain->prefix + i * reduction->operand_bytes,
                      chain->operands + i * reduction->operand_bytes, &partials);
        for (size_t row = 0; row < reals; row++)
            for (size_t column = 0; column < reals; column++, maps += real_bytes(derivatives))
                adjx_store_real(maps, real_bytes(derivatives),
                                partials.by_left[column * reals + row]);
        if (is_inclusive)
            multiply(derivatives, partials.by_left, TRANSPOSED, seeds, maps);
        else
            memcpy(maps, seeds, shadow);
    }
}

/* right = right after left. */
void adjx_maps_compose(const void *context, const char *left, char *right, size_t count)
{
    const adjx_derivatives_t *const derivatives = context;
    const size_t reals = derivatives->reduction->reals;
    const size_t bytes = real_bytes(derivatives);
    const size_t matrix = matrix_bytes(derivatives);
    const size_t map = adjx_map_bytes(derivatives);
    double outer[ADJX_MAX_OPERAND_REALS * ADJX_MAX_OPERAND_REALS];
    for (size_t i = 0; i < count; i++, left += map, right += map) {
        for (size_t row = 0; row < reals; row++)
            for (size_t column = 0; column < reals; column++)
                outer[row * reals + column] =
                    adjx_load_real(right + (row * reals + column) * bytes, bytes);
        multiply(derivatives, outer, ADD, left + matrix, right + matrix);
        for (size_t column = 0; column < reals; column++) {
            vector_t inner;
            for (size_t row = 0; row < reals; row++)
                inner.at[row] = adjx_load_real(left + (row * reals + column) * bytes, bytes);
            for (size_t row = 0; row < reals; row++)
                adjx_store_real(right + (row * reals + column) * bytes, bytes,
                                dot(outer + row * reals, 1, &inner, reals));
        }
    }
}

void adjx_maps_add(const adjx_derivatives_t *derivatives, const char *maps, char *adjoints,
                   size_t count)
{
    const size_t bytes = real_bytes(derivatives);
    const size_t shadow = adjx_shadow_bytes(derivatives);
    for (size_t i = 0; i < count; i++, maps += shadow, adjoints += shadow) {
        maps += matrix_bytes(derivatives);
        for (size_t at = 0; at < shadow; at += bytes)
            adjx_store_real(adjoints + at, bytes,
                            adjx_load_real(adjoints + at, bytes) +
                                adjx_load_real(maps + at, bytes));
    }
}
