/* Reduce operators: how they combine operands, and their partial derivatives. */
#pragma once

#include "core/types/layout.h"
#include "transports/mpi/batch.h"

typedef struct adjx_operator adjx_operator_t;

/* An operator applied to a type. An operand is an element, or a whole item for a pair or a user's
 * operator. Operands are packed, and may be unaligned. */
typedef struct {
    adjx_operator_t *op;
    const adjx_layout_t *layout;
    size_t operand_bytes;
    size_t reals; /* active real numbers in an operand */
} adjx_reduction_t;

/* An item, or its matrix of derivatives, is worked on in a buffer on the stack. */
#define ADJX_MAX_OPERAND_REALS 64
#define ADJX_MAX_OPERAND_SPAN 4096

typedef struct {
    _Alignas(max_align_t) char bytes[ADJX_MAX_OPERAND_SPAN];
} adjx_items_t;

struct adjx_operator {
    const char *name;
    unsigned takes; /* which types */
    bool commutes;
    bool is_linear;
    MPI_Op native;         /* for the elements of a passive type */
    MPI_Op native_on_real; /* for those of an active one */
    /* right = left op right, for one operand. */
    void (*combine)(const adjx_reduction_t *reduction, const char *left, char *right);
    /* As adjx_op_derivative_t. */
    void (*differentiate)(const adjx_reduction_t *reduction, const char *left, const char *right,
                          double *by_left, double *by_right);
    adjx_op_apply_t user_apply;
    adjx_op_derivative_t user_derivative;
    adjx_op_rules_t rules; /* a user's: its `data`, and the rest unless it has the two above */
    bool averages;
    bool is_bilinear; /* the other built-in ones have no second derivative */
    size_t references;
    uint32_t index;
};

extern adjx_handle_table_t adjx_operators;

adjx_status_t adjx_operators_open(void);
void adjx_operators_close(void);
void adjx_operator_release(adjx_operator_t *op);

/* Checks that the operator takes the type. It takes no reference. */
adjx_status_t adjx_reduction_resolve(adjx_op_t op, const adjx_layout_t *layout,
                                     adjx_reduction_t *reduction);

/* For a nonlinear one. The adjoint of a scan needs whole matrices. */
adjx_status_t adjx_reduction_check_derivatives(const adjx_reduction_t *reduction,
                                               bool is_second_order, bool needs_matrices);

/* right = left op right for `count` operands; or if descending, right op left. */
void adjx_reduction_combine(const adjx_reduction_t *reduction, bool descending, const char *left,
                            char *right, size_t count);

/* How MPI applies it to values; `descending` swaps left and right. `reduction` must outlive the
 * batch. */
adjx_status_t adjx_reduction_for_mpi(const adjx_reduction_t *reduction, bool descending,
                                     adjx_batch_t *batch, adjx_mpi_reduction_t *for_mpi);

/* The sum of real numbers of this size. */
adjx_mpi_reduction_t adjx_sum_for_mpi(size_t real_bytes);

ADJX_INLINE double adjx_load_real(const char *at, size_t real_bytes)
{
    double wide = 0;
    float narrow = 0;
    if (real_bytes == sizeof wide) {
        __builtin_memcpy(&wide, at, sizeof wide);
        return wide;
    }
    __builtin_memcpy(&narrow, at, sizeof narrow);
    return (double)narrow;
}

ADJX_INLINE void adjx_store_real(char *at, size_t real_bytes, double value)
{
    const float narrow = (float)value;
    if (real_bytes == sizeof value)
        __builtin_memcpy(at, &value, sizeof value);
    else
        __builtin_memcpy(at, &narrow, sizeof narrow);
}
