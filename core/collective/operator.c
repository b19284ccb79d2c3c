#include "core/collective/operator.h"

#include "core/base/sized.h"
#include "core/types/cursor.h"
#include "progress/call.h"
#include "transports/mpi/host.h"
#include "transports/mpi/ordering.h"

#include <math.h>
#include <stdlib.h>

enum {
    TAKES_INTEGERS = 1,
    TAKES_REALS = 2,
    TAKES_COMPLEX = 4,
    TAKES_BYTES = 8,
    TAKES_PAIRS = 16,
    TAKES_ANY_ITEM = 32
};

adjx_handle_table_t adjx_operators = ADJX_HANDLE_TABLE_INIT(ADJX_HANDLE_OP);
static MPI_Op real_min;
static MPI_Op real_max;

/* ---- Product ---- */

static void multiply(const adjx_reduction_t *reduction, const char *left, char *right)
{
    const size_t bytes = reduction->layout->active_part_bytes;
    const double a = adjx_load_real(left, bytes);
    const double c = adjx_load_real(right, bytes);
    if (reduction->reals == 1) {
        adjx_store_real(right, bytes, a * c);
        return;
    }
    const double b = adjx_load_real(left + bytes, bytes);
    const double d = adjx_load_real(right + bytes, bytes);
    adjx_store_real(right, bytes, a * c - b * d);
    adjx_store_real(right + bytes, bytes, a * d + b * c);
}

/* The matrix of multiplying by `factor`. */
static void factor_matrix(const adjx_reduction_t *reduction, const char *factor, double *matrix)
{
    const size_t bytes = reduction->layout->active_part_bytes;
    matrix[0] = adjx_load_real(factor, bytes);
    if (reduction->reals == 2) {
        matrix[2] = adjx_load_real(factor + bytes, bytes);
        matrix[1] = -matrix[2];
        matrix[3] = matrix[0];
    }
}

static void differentiate_product(const adjx_reduction_t *reduction, const char *left,
                                  const char *right, double *by_left, double *by_right)
{
    factor_matrix(reduction, right, by_left);
    factor_matrix(reduction, left, by_right);
}

/* ---- Minimum and maximum ---- */

ADJX_INLINE bool right_beats(double left, double right, bool is_max)
{
    return !isnan(left) && (isnan(right) || (is_max ? right > left : right < left));
}

/* In `extreme` the sign breaks a tie of zeros, so the result is the same in any order. */
#define DEFINE_EXTREME(name, is_max)                                                           \
    static bool right_is_##name(const adjx_reduction_t *reduction, const char *left,           \
                                const char *right)                                             \
    {                                                                                          \
        const size_t bytes = reduction->layout->active_part_bytes;                             \
        return right_beats(adjx_load_real(left, bytes), adjx_load_real(right, bytes), is_max); \
    }                                                                                          \
    static void take_##name(const adjx_reduction_t *reduction, const char *left, char *right)  \
    {                                                                                          \
        if (!right_is_##name(reduction, left, right))                                          \
            memcpy(right, left, reduction->operand_bytes);                                     \
    }                                                                                          \
    static void differentiate_##name(const adjx_reduction_t *reduction, const char *left,      \
                                     const char *right, double *by_left, double *by_right)     \
    {                                                                                          \
        *(right_is_##name(reduction, left, right) ? by_right : by_left) = 1;                   \
    }                                                                                          \
    static void mpi_##name(void *left, void *right, int *count, MPI_Datatype *type)            \
    {                                                                                          \
        if (*type == MPI_DOUBLE)                                                               \
            extreme(left, right, (size_t)*count, sizeof(double), is_max);                      \
        else                                                                                   \
            extreme(left, right, (size_t)*count, sizeof(float), is_max);                       \
    }

ADJX_INLINE void extreme(const char *left, char *right, size_t count, size_t bytes, bool is_max)
{
    for (size_t at = 0; at < count * bytes; at += bytes) {
        const double a = adjx_load_real(left + at, bytes);
        const double b = adjx_load_real(right + at, bytes);
        const bool keeps_right = a == b ? (signbit(b) == 0) == is_max : right_beats(a, b, is_max);
        adjx_store_real(right + at, bytes, keeps_right ? b : a);
    }
    adjx_ordering_operator_ended();
}

DEFINE_EXTREME(min, false) /* NOLINT(readability-non-const-parameter): MPI's signature */
DEFINE_EXTREME(max, true)  /* NOLINT(readability-non-const-parameter): MPI's signature */

/* ---- The user's operators, which see items in their own layout ---- */

static void unpack_operands(const adjx_reduction_t *reduction, const char *left, const char *right,
                            adjx_items_t items[2])
{
    adjx_move(ADJX_MOVE_UNPACK, reduction->layout, &items[0], 0, left, reduction->operand_bytes);
    adjx_move(ADJX_MOVE_UNPACK, reduction->layout, &items[1], 0, right, reduction->operand_bytes);
}

static void apply_users(const adjx_reduction_t *reduction, const char *left, char *right)
{
    adjx_items_t items[2];
    unpack_operands(reduction, left, right, items);
    if (reduction->op->user_apply != NULL)
        reduction->op->user_apply(&items[0], &items[1], reduction->op->rules.data);
    else
        reduction->op->rules.combine(&items[0], &items[1], 1, reduction->op->rules.data);
    adjx_move(ADJX_MOVE_PACK, reduction->layout, &items[1], 0, right, reduction->operand_bytes);
}

static void differentiate_users(const adjx_reduction_t *reduction, const char *left,
                                const char *right, double *by_left, double *by_right)
{
    adjx_items_t items[2];
    unpack_operands(reduction, left, right, items);
    reduction->op->user_derivative(&items[0], &items[1], by_left, by_right,
                                   reduction->op->rules.data);
}

/* ---- The table ---- */

static adjx_status_t publish(const adjx_operator_t *description, adjx_operator_t **op)
{
    *op = malloc(sizeof **op);
    if (*op == NULL)
        return ADJX_FAIL_MEMORY(sizeof **op, "an operator");
    **op = *description;
    (*op)->references = 1;
    const adjx_status_t status = adjx_handle_insert(&adjx_operators, *op, &(*op)->index);
    if (status != ADJX_OK)
        free(*op);
    return status;
}

adjx_status_t adjx_operators_open(void)
{
    ADJX_TRY(adjx_batches_open());
    /* What MPI's own minimum makes of a NaN depends on the order of the operands. */
    ADJX_TRY(ADJX_MPI(MPI_Op_create, mpi_min, 1, &real_min));
    ADJX_TRY(ADJX_MPI(MPI_Op_create, mpi_max, 1, &real_max));
    const unsigned ordered = TAKES_INTEGERS | TAKES_REALS;
    const unsigned bits = TAKES_INTEGERS | TAKES_BYTES;
    /* In the order of the public constants. */
    const adjx_operator_t built_in[] = {
        {"ADJX_SUM", ordered | TAKES_COMPLEX, .commutes = true, .is_linear = true, MPI_SUM,
         MPI_SUM},
        {"ADJX_PROD", ordered | TAKES_COMPLEX, .commutes = true, .native = MPI_PROD, MPI_PROD,
         multiply, differentiate_product, .is_bilinear = true},
        {"ADJX_MIN", ordered, .native = MPI_MIN, real_min, take_min, differentiate_min},
        {"ADJX_MAX", ordered, .native = MPI_MAX, real_max, take_max, differentiate_max},
        {"ADJX_MINLOC", TAKES_PAIRS, .combine = take_min, differentiate_min},
        {"ADJX_MAXLOC", TAKES_PAIRS, .combine = take_max, differentiate_max},
        {"ADJX_LAND", TAKES_INTEGERS, .native = MPI_LAND},
        {"ADJX_LOR", TAKES_INTEGERS, .native = MPI_LOR},
        {"ADJX_LXOR", TAKES_INTEGERS, .native = MPI_LXOR},
        {"ADJX_BAND", bits, .native = MPI_BAND},
        {"ADJX_BOR", bits, .native = MPI_BOR},
        {"ADJX_BXOR", bits, .native = MPI_BXOR},
        {"ADJX_AVG", TAKES_REALS | TAKES_COMPLEX, .commutes = true, .is_linear = true, MPI_SUM,
         MPI_SUM, .averages = true},
    };
    for (size_t i = 0; i < ADJX_COUNT_OF(built_in); i++) {
        adjx_operator_t *op = NULL;
        ADJX_TRY(publish(&built_in[i], &op));
        adjx_operators.slots[op->index].generation = ADJX_GENERATION_CONSTANT;
    }
    return ADJX_OK;
}

void adjx_operators_close(void)
{
    for (uint32_t index = 0; index < adjx_operators.capacity; index++)
        free(adjx_handle_object(&adjx_operators, index));
    adjx_handle_table_destroy(&adjx_operators);
    MPI_Op *const created[] = {&real_min, &real_max};
    for (size_t i = 0; i < ADJX_COUNT_OF(created); i++)
        if (*created[i] != NULL && *created[i] != MPI_OP_NULL)
            (void)MPI_Op_free(created[i]);
    adjx_batches_close();
}

void adjx_operator_release(adjx_operator_t *op)
{
    if (--op->references != 0)
        return;
    adjx_handle_remove(&adjx_operators, op->index);
    free(op);
}

static adjx_status_t create_users(adjx_op_apply_t apply, adjx_op_derivative_t derivative,
                                  const adjx_op_rules_t *rules, adjx_op_t *op)
{
    ADJX_REQUIRE(op);
    const adjx_operator_t description = {"the user's operator",
                                         TAKES_ANY_ITEM,
                                         rules->commutes != 0,
                                         .combine = apply_users,
                                         derivative != NULL ? differentiate_users : NULL,
                                         apply,
                                         derivative,
                                         *rules};
    adjx_operator_t *object = NULL;
    ADJX_TRY(publish(&description, &object));
    *op = adjx_handle_of(&adjx_operators, object->index);
    return ADJX_OK;
}

adjx_status_t adjx_op_create(adjx_op_apply_t apply, adjx_op_derivative_t derivative, int commutes,
                             void *data, adjx_op_t *op)
{
    const adjx_op_rules_t rules = {.data = data, .commutes = commutes};
    ADJX_RETURN_LOCKED(apply != NULL ? create_users(apply, derivative, &rules, op)
                                     : ADJX_FAIL_NULL("apply"));
}

static adjx_status_t create_from_rules(const adjx_op_rules_t *given, adjx_op_t *op)
{
    static const adjx_sized_t type = {sizeof *given, "rules", "ADJX_OP_RULES_INIT",
                                      ADJX_ERR_ARGUMENT};
    adjx_op_rules_t rules;
    ADJX_TRY(adjx_sized_read(&type, given, &rules));
    if (rules.combine == NULL)
        return ADJX_FAIL_NULL("rules->combine");
    if ((rules.tangent == NULL) != (rules.adjoint == NULL) || rules.reserved != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "rules has only one of tangent and adjoint, or sets reserved; start from "
                         "ADJX_OP_RULES_INIT, and give both or neither");
    return create_users(NULL, NULL, &rules, op);
}

adjx_status_t adjx_op_create_from_rules(const adjx_op_rules_t *rules, adjx_op_t *op)
{
    ADJX_RETURN_LOCKED(create_from_rules(rules, op));
}

static adjx_status_t op_free(adjx_op_t *op)
{
    ADJX_REQUIRE(op);
    adjx_operator_t *const object = adjx_handle_find(&adjx_operators, *op);
    if (object == NULL)
        return ADJX_FAIL_HANDLE(*op, "op");
    if (object->takes != TAKES_ANY_ITEM)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "op is %s; free only operators that you created",
                         object->name);
    adjx_handle_retire(&adjx_operators, object->index);
    adjx_operator_release(object);
    *op = ADJX_OP_NULL;
    return ADJX_OK;
}

adjx_status_t adjx_op_free(adjx_op_t *op)
{
    ADJX_RETURN_REENTRANT(op_free(op));
}

/* ---- Operators on types ---- */

static unsigned class_of(const adjx_layout_t *layout)
{
    const adjx_element_info_t *const element = &adjx_elements[layout->element];
    if (layout->element == ADJX_ELEMENT_MIXED) {
        const bool is_pair = layout->run_count == 2 &&
                             layout->runs[0].element == layout->active_element &&
                             layout->active_bytes == layout->active_part_bytes;
        return is_pair ? TAKES_PAIRS : 0;
    }
    if (element->can_be_active)
        return element->bytes == element->part_bytes ? TAKES_REALS : TAKES_COMPLEX;
    return layout->element == ADJX_ELEMENT_BYTE ? TAKES_BYTES : TAKES_INTEGERS;
}

static adjx_status_t check_users_item(const adjx_layout_t *layout)
{
    if (layout->first_byte < 0 || layout->end_byte > ADJX_MAX_OPERAND_SPAN || layout->overlaps)
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "a user's operator takes items whose fields lie within bytes 0 to %d; "
                         "reduce a count of smaller items",
                         ADJX_MAX_OPERAND_SPAN);
    return ADJX_OK;
}

adjx_status_t adjx_reduction_check_derivatives(const adjx_reduction_t *reduction,
                                               bool is_second_order, bool needs_matrices)
{
    const adjx_operator_t *const op = reduction->op;
    const adjx_layout_t *const layout = reduction->layout;
    if (op->takes != TAKES_ANY_ITEM)
        return ADJX_OK;
    if (is_second_order && op->rules.hessian == NULL)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "op has no second derivative; make it with "
                                            "adjx_op_create_from_rules, and give it a hessian");
    if (op->differentiate == NULL && op->rules.adjoint == NULL)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "op has no derivative, and comm is not plain; give adjx_op_create one");
    if (layout->active_element == ADJX_ELEMENT_MIXED)
        return ADJX_FAIL(
            ADJX_ERR_ARGUMENT,
            "type has active fields of several kinds; give a user's operator one kind");
    if (reduction->reals > ADJX_MAX_OPERAND_REALS && (needs_matrices || op->differentiate != NULL))
        return ADJX_FAIL(ADJX_ERR_LIMIT,
                         "an item has %zu active numbers; with a Jacobian or in a recorded scan, a "
                         "user's operator takes at most %d",
                         reduction->reals, ADJX_MAX_OPERAND_REALS);
    return ADJX_OK;
}

adjx_status_t adjx_reduction_resolve(adjx_op_t op, const adjx_layout_t *layout,
                                     adjx_reduction_t *reduction)
{
    adjx_operator_t *const object = adjx_handle_find(&adjx_operators, op);
    if (ADJX_UNLIKELY(object == NULL))
        return ADJX_FAIL_HANDLE(op, "op");
    if (ADJX_UNLIKELY((object->takes & (class_of(layout) | TAKES_ANY_ITEM)) == 0) &&
        layout->bytes != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "op is %s, which cannot reduce a type of %s; %s",
                         object->name, adjx_elements[layout->element].name,
                         object->takes == TAKES_PAIRS
                             ? "use ADJX_F64_I32, or a struct of one real and an index"
                             : "choose another operator or type");
    const adjx_element_info_t *const element = &adjx_elements[layout->element];
    if (ADJX_LIKELY(object->native != NULL)) {
        *reduction = (adjx_reduction_t){
            object, layout, element->bytes,
            element->can_be_active ? 1U + (element->bytes != element->part_bytes) : 0};
        return ADJX_OK;
    }
    *reduction = (adjx_reduction_t){object, layout, adjx_max(layout->bytes, 1),
                                    layout->active_bytes / adjx_max(layout->active_part_bytes, 1)};
    return object->takes == TAKES_ANY_ITEM ? check_users_item(layout) : ADJX_OK;
}

static void combine_ascending(const void *context, const char *left, char *right, size_t count)
{
    const adjx_reduction_t *const reduction = context;
    const adjx_op_rules_t *const rules = &reduction->op->rules;
    if (rules->combine != NULL && reduction->layout->is_dense &&
        ((uintptr_t)left | (uintptr_t)right) % reduction->layout->alignment == 0) {
        rules->combine(left, right, count, rules->data);
        return;
    }
    for (size_t at = 0; at < count * reduction->operand_bytes; at += reduction->operand_bytes)
        reduction->op->combine(reduction, left + at, right + at);
}

static void combine_descending(const void *context, const char *left, char *right, size_t count)
{
    const adjx_reduction_t *const reduction = context;
    const size_t bytes = reduction->operand_bytes;
    adjx_items_t result;
    for (size_t at = 0; at < count * bytes; at += bytes) {
        memcpy(result.bytes, left + at, bytes);
        reduction->op->combine(reduction, right + at, result.bytes);
        memcpy(right + at, result.bytes, bytes);
    }
}

void adjx_reduction_combine(const adjx_reduction_t *reduction, bool descending, const char *left,
                            char *right, size_t count)
{
    (descending ? combine_descending : combine_ascending)(reduction, left, right, count);
}

adjx_status_t adjx_reduction_for_mpi(const adjx_reduction_t *reduction, bool descending,
                                     adjx_batch_t *batch, adjx_mpi_reduction_t *for_mpi)
{
    static MPI_Datatype const mpi_types[] = {MPI_BYTE,
#define MPI_TYPE_OF(name, part, parts, mpi, active) mpi,
                                             ADJX_ELEMENTS(MPI_TYPE_OF)
#undef MPI_TYPE_OF
    };
    const adjx_operator_t *const op = reduction->op;
    if (ADJX_UNLIKELY(op->native == NULL))
        return adjx_batch_reduction(batch, descending ? combine_descending : combine_ascending,
                                    reduction, reduction->operand_bytes, op->commutes, for_mpi);
    *for_mpi = (adjx_mpi_reduction_t){mpi_types[reduction->layout->element],
                                      reduction->reals != 0 ? op->native_on_real : op->native,
                                      reduction->operand_bytes};
    return ADJX_OK;
}

adjx_mpi_reduction_t adjx_sum_for_mpi(size_t real_bytes)
{
    return (adjx_mpi_reduction_t){real_bytes == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                                  real_bytes};
}
