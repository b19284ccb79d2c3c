#include "core/collective/derivatives.h"

#include "core/types/cursor.h"

/* One direction of an operand's shadow, as a shadow of width 1. */
static void gather_direction(const adjx_derivatives_t *derivatives, const char *shadow,
                             size_t direction, char *packed)
{
    const size_t bytes = adjx_real_bytes(derivatives);
    for (size_t real = 0; real < derivatives->reduction->reals; real++)
        memcpy(packed + real * bytes, shadow + adjx_shadow_offset(derivatives, real, direction),
               bytes);
}

/* ---- Operators with a Jacobian ---- */

typedef struct {
    adjx_matrix_t by[2]; /* the right operand, and the left */
} partials_t;

ADJX_INLINE void differentiate(const adjx_reduction_t *reduction, const char *left,
                               const char *right, partials_t *partials)
{
    partials->by[0].at[0] = partials->by[1].at[0] = 0;
    for (size_t i = 1; i < reduction->reals * reduction->reals; i++)
        partials->by[0].at[i] = partials->by[1].at[i] = 0;
    reduction->op->differentiate(reduction, left, right, partials->by[1].at, partials->by[0].at);
}

static void push_through_jacobian(const adjx_derivatives_t *derivatives, bool descending,
                                  const char *left, char *right, size_t count)
{
    const size_t operand = derivatives->reduction->operand_bytes;
    const size_t dual = adjx_dual_bytes(derivatives);
    partials_t partials;
    for (size_t i = 0; i < count; i++, left += dual, right += dual) {
        differentiate(derivatives->reduction, descending ? right : left, descending ? left : right,
                      &partials);
        adjx_multiply_all(derivatives, &partials.by[descending], 0, right + operand,
                          right + operand);
        adjx_multiply_all(derivatives, &partials.by[!descending], ADJX_PRODUCT_ADDS, left + operand,
                          right + operand);
    }
}

/* A product's Jacobian is linear in its operands, so its tangent is the Jacobian at their tangents.
 */
static void add_bilinear_term(const adjx_derivatives_t *derivatives, const char *left,
                              const char *right, bool to_left, size_t direction, char *adjoints)
{
    const size_t operand = derivatives->reduction->operand_bytes;
    char tangents[2][2 * sizeof(double)];
    partials_t partials;
    gather_direction(derivatives, left + operand, direction, tangents[0]);
    gather_direction(derivatives, right + operand, direction, tangents[1]);
    differentiate(derivatives->reduction, tangents[0], tangents[1], &partials);
    adjx_multiply(derivatives, &partials.by[to_left], ADJX_PRODUCT_TRANSPOSES | ADJX_PRODUCT_ADDS,
                  adjoints, 0, adjoints, direction);
}

static void pull_through_jacobian(const adjx_derivatives_t *derivatives, const char *left,
                                  const char *right, bool to_left, char *adjoints, size_t count)
{
    const bool curves = derivatives->is_second_order && derivatives->reduction->op->is_bilinear;
    const size_t point = adjx_point_bytes(derivatives);
    partials_t partials;
    for (size_t i = 0; i < count; i++, left += point, right += point) {
        differentiate(derivatives->reduction, left, right, &partials);
        /* Direction 0 goes last, because the others need its seed. */
        for (size_t direction = derivatives->width; direction-- > 0;) {
            adjx_multiply(derivatives, &partials.by[to_left], ADJX_PRODUCT_TRANSPOSES, adjoints,
                          direction, adjoints, direction);
            if (curves && direction != 0)
                add_bilinear_term(derivatives, left, right, to_left, direction, adjoints);
        }
        adjoints += adjx_shadow_bytes(derivatives);
    }
}

/* ---- Operators with rules, which see a few items at a time in their own layout ---- */

typedef struct {
    const adjx_derivatives_t *derivatives;
    size_t count;
} chunk_t;

static chunk_t next_chunk(const adjx_derivatives_t *derivatives, size_t remaining)
{
    const adjx_reduction_t *const reduction = derivatives->reduction;
    return (chunk_t){derivatives,
                     reduction->layout->is_dense
                         ? adjx_min(remaining, ADJX_MAX_OPERAND_SPAN / reduction->operand_bytes)
                         : 1};
}

static void clear(chunk_t chunk, adjx_items_t *items)
{
    memset(items, 0, chunk.count * (size_t)chunk.derivatives->reduction->layout->end_byte);
}

static void read_operands(chunk_t chunk, const char *from, size_t stride, adjx_items_t *items)
{
    const adjx_reduction_t *const reduction = chunk.derivatives->reduction;
    for (size_t i = 0; i < chunk.count; i++)
        adjx_move(ADJX_MOVE_UNPACK, reduction->layout, items->bytes + i * reduction->operand_bytes,
                  0, from + i * stride, reduction->operand_bytes);
}

static void read_direction(chunk_t chunk, const char *shadows, size_t stride, size_t direction,
                           adjx_items_t *items)
{
    const adjx_reduction_t *const reduction = chunk.derivatives->reduction;
    adjx_items_t packed;
    clear(chunk, items);
    for (size_t i = 0; i < chunk.count; i++) {
        gather_direction(chunk.derivatives, shadows + i * stride, direction, packed.bytes);
        adjx_move(ADJX_MOVE_UNPACK, reduction->layout, items->bytes + i * reduction->operand_bytes,
                  1, packed.bytes, reduction->layout->active_bytes);
    }
}

static void write_direction(chunk_t chunk, const adjx_items_t *items, bool adds, char *shadows,
                            size_t stride, size_t direction)
{
    const adjx_reduction_t *const reduction = chunk.derivatives->reduction;
    const size_t bytes = adjx_real_bytes(chunk.derivatives);
    adjx_items_t packed;
    for (size_t i = 0; i < chunk.count; i++) {
        adjx_move(ADJX_MOVE_PACK, reduction->layout, items->bytes + i * reduction->operand_bytes, 1,
                  packed.bytes, reduction->layout->active_bytes);
        for (size_t real = 0; real < reduction->reals; real++) {
            char *const at =
                shadows + i * stride + adjx_shadow_offset(chunk.derivatives, real, direction);
            adjx_store_real(at, bytes,
                            adjx_load_real(packed.bytes + real * bytes, bytes) +
                                (adds ? adjx_load_real(at, bytes) : 0));
        }
    }
}

static void push_through_rules(chunk_t chunk, const char *left, const char *right, char *result)
{
    const adjx_op_rules_t *const rules = &chunk.derivatives->reduction->op->rules;
    const size_t operand = chunk.derivatives->reduction->operand_bytes;
    const size_t dual = adjx_dual_bytes(chunk.derivatives);
    adjx_items_t operands[2];
    adjx_items_t tangents[2];
    read_operands(chunk, left, dual, &operands[0]);
    read_operands(chunk, right, dual, &operands[1]);
    for (size_t direction = 0; direction < chunk.derivatives->width; direction++) {
        read_direction(chunk, left + operand, dual, direction, &tangents[0]);
        read_direction(chunk, right + operand, dual, direction, &tangents[1]);
        rules->tangent(&operands[0], &tangents[0], &operands[1], &tangents[1], chunk.count,
                       rules->data);
        write_direction(chunk, &tangents[1], false, result + operand, dual, direction);
    }
}

static void pull_through_rules(chunk_t chunk, const char *left, const char *right, bool to_left,
                               char *adjoints)
{
    const adjx_derivatives_t *const derivatives = chunk.derivatives;
    const adjx_op_rules_t *const rules = &derivatives->reduction->op->rules;
    const size_t operand = derivatives->reduction->operand_bytes;
    const size_t point = adjx_point_bytes(derivatives);
    const size_t shadow = adjx_shadow_bytes(derivatives);
    adjx_items_t operands[2];
    adjx_items_t tangents[2];
    adjx_items_t results[2];
    adjx_items_t seed;
    read_operands(chunk, left, point, &operands[0]);
    read_operands(chunk, right, point, &operands[1]);
    if (derivatives->is_second_order)
        read_direction(chunk, adjoints, shadow, 0, &seed);
    for (size_t direction = 0; direction < derivatives->width; direction++) {
        clear(chunk, &results[0]);
        read_direction(chunk, adjoints, shadow, direction, &results[1]);
        rules->adjoint(&operands[0], &results[0], &operands[1], &results[1], chunk.count,
                       rules->data);
        write_direction(chunk, &results[!to_left], false, adjoints, shadow, direction);
        if (!derivatives->is_second_order || direction == 0)
            continue;
        clear(chunk, &results[0]);
        clear(chunk, &results[1]);
        read_direction(chunk, left + operand, point, direction, &tangents[0]);
        read_direction(chunk, right + operand, point, direction, &tangents[1]);
        rules->hessian(&operands[0], &tangents[0], &operands[1], &tangents[1], &seed, &results[0],
                       &results[1], chunk.count, rules->data);
        write_direction(chunk, &results[!to_left], true, adjoints, shadow, direction);
    }
}

/* ---- Either kind ---- */

void adjx_push_forward(const adjx_derivatives_t *derivatives, bool descending, const char *left,
                       char *right, size_t count)
{
    if (derivatives->reduction->op->differentiate != NULL) {
        push_through_jacobian(derivatives, descending, left, right, count);
        return;
    }
    for (size_t i = 0; i < count;) {
        const chunk_t chunk = next_chunk(derivatives, count - i);
        const size_t at = i * adjx_dual_bytes(derivatives);
        push_through_rules(chunk, (descending ? right : left) + at,
                           (descending ? left : right) + at, right + at);
        i += chunk.count;
    }
}

void adjx_pull_back(const adjx_derivatives_t *derivatives, const char *left, const char *right,
                    bool to_left, char *adjoints, size_t count)
{
    if (derivatives->reduction->op->differentiate != NULL) {
        pull_through_jacobian(derivatives, left, right, to_left, adjoints, count);
        return;
    }
    for (size_t i = 0; i < count;) {
        const chunk_t chunk = next_chunk(derivatives, count - i);
        const size_t at = i * adjx_point_bytes(derivatives);
        pull_through_rules(chunk, left + at, right + at, to_left,
                           adjoints + i * adjx_shadow_bytes(derivatives));
        i += chunk.count;
    }
}
