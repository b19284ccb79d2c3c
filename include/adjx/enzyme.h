/* Lets Enzyme differentiate a plain MPI program, through adjx/mpi.h. Compile with
 *     -fplugin=ClangEnzyme-NN.so -mllvm -enzyme-global-activity=1 -include adjx/enzyme.h
 * Without the plugin the header is only adjx/mpi.h. See docs/enzyme.md. */
#ifndef ADJX_ENZYME_H
#define ADJX_ENZYME_H

#include "mpi.h"

/* Optional, around a call of __enzyme_autodiff or __enzyme_fwddiff. In between, an MPI call that
 * Enzyme did not differentiate ends the job with a message. */
static __inline__ void adjx_enzyme_begin(void)
{
    adjx_mpi_guard(1);
}

static __inline__ void adjx_enzyme_end(void)
{
    adjx_mpi_guard(0);
}

/* The rules for adjx_mpi_run. Enzyme needs their bodies, and a shadow after each pointer. */

/* NOLINTBEGIN(readability-non-const-parameter) */
static __inline__ void adjx_enzyme_tangent(const void *x, void *dx, void *y, void *dy,
                                           double *token, double *dtoken)
{
    (void)token, (void)dtoken;
    adjx_mpi_run_tangent(x, dx, y, dy);
}

static __inline__ void *adjx_enzyme_forward(const void *x, void *dx, void *y, void *dy,
                                            double *token, double *dtoken)
{
    (void)token, (void)dtoken;
    return adjx_mpi_run_recorded(x, dx, y, dy);
}

static __inline__ void adjx_enzyme_reverse(const void *x, void *dx, void *y, void *dy,
                                           double *token, double *dtoken, void *entries)
{
    (void)x, (void)dx, (void)y, (void)dy, (void)token, (void)dtoken;
    adjx_mpi_reverse(entries);
}
/* NOLINTEND(readability-non-const-parameter) */

#ifdef __clang__
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): Enzyme's names */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpedantic"

#define ADJX_ENZYME_REGISTER __attribute__((used)) static void *
ADJX_ENZYME_REGISTER __enzyme_register_derivative_adjx[] = {(void *)adjx_mpi_run,
                                                            (void *)adjx_enzyme_tangent};
ADJX_ENZYME_REGISTER __enzyme_register_gradient_adjx[] = {
    (void *)adjx_mpi_run, (void *)adjx_enzyme_forward, (void *)adjx_enzyme_reverse};

/* Enzyme refuses any call that it has not been told about. These touch no floating-point data. */
/* clang-format off */
#define ADJX_ENZYME_INACTIVE(X) \
    X(adjx_mpi_stage) X(adjx_mpi_stage_side) X(adjx_mpi_stage_mrecv) X(adjx_mpi_stage_requests) \
    X(adjx_mpi_is_staged) X(adjx_mpi_result) X(adjx_mpi_probe) X(adjx_mpi_cancel) \
    X(adjx_mpi_adopt) X(adjx_MPI_Comm_dup) X(adjx_MPI_Comm_dup_with_info) X(adjx_MPI_Comm_split) \
    X(adjx_MPI_Comm_split_type) X(adjx_MPI_Comm_create) X(adjx_MPI_Comm_create_group) \
    X(adjx_MPI_Intercomm_merge) X(adjx_MPI_Cart_create) X(adjx_MPI_Cart_sub) \
    X(adjx_MPI_Graph_create) X(adjx_MPI_Dist_graph_create) \
    X(adjx_MPI_Dist_graph_create_adjacent) X(MPI_Dims_create) X(MPI_Cart_shift) \
    X(MPI_Cart_coords) X(MPI_Cart_rank) X(MPI_Cart_get) X(MPI_Get_elements) \
    X(MPI_Test_cancelled) X(MPI_Type_contiguous) X(MPI_Type_vector) X(MPI_Type_create_hvector) \
    X(MPI_Type_indexed) X(MPI_Type_create_hindexed) X(MPI_Type_create_indexed_block) \
    X(MPI_Type_create_struct) X(MPI_Type_create_subarray) X(MPI_Type_create_resized) \
    X(MPI_Type_commit) X(MPI_Type_free) X(MPI_Type_size) X(MPI_Type_get_extent) X(MPI_Op_free)
/* clang-format on */
#define ADJX_ENZYME_DECLARE_INACTIVE(name)                          \
    ADJX_ENZYME_REGISTER __enzyme_inactivefn_##name = (void *)name; \
    ADJX_ENZYME_REGISTER __enzyme_nofree_##name = (void *)name;
ADJX_ENZYME_INACTIVE(ADJX_ENZYME_DECLARE_INACTIVE)

/* MPI's constants are addresses, and Enzyme would look for their shadows. */
/* clang-format off */
#define ADJX_ENZYME_CONSTANTS(X) \
    X(comm_world) X(comm_self) X(comm_null) X(info_null) X(datatype_null) X(byte) X(packed) \
    X(char) X(signed_char) X(unsigned_char) X(short) X(unsigned_short) X(int) X(unsigned) \
    X(long) X(unsigned_long) X(long_long_int) X(unsigned_long_long) X(float) X(double) \
    X(long_double) X(int32_t) X(int64_t) X(uint32_t) X(uint64_t) X(c_bool) X(cxx_bool) \
    X(c_float_complex) X(c_double_complex) X(cxx_cplex) X(cxx_dblcplex) X(float_int) \
    X(double_int) X(2int) X(op_null) X(op_sum) X(op_prod) X(op_min) X(op_max) X(op_minloc) \
    X(op_maxloc) X(op_land) X(op_lor) X(op_lxor) X(op_band) X(op_bor) X(op_bxor)
/* clang-format on */
#define ADJX_ENZYME_DECLARE_CONSTANT(name) \
    ADJX_ENZYME_REGISTER __enzyme_inactive_global_##name = (void *)&ompi_mpi_##name;
ADJX_ENZYME_CONSTANTS(ADJX_ENZYME_DECLARE_CONSTANT)

/* Without global activity, Enzyme skips a helper that has no active argument, such as one that only
 * waits. No macro tells whether it is on, so each file differentiates such a helper and looks. */
/* Weak, so that the optimiser leaves them alone. */
__attribute__((weak)) int adjx_enzyme_sees_helpers;

/* The plugin replaces the call of this. With no plugin, there is nothing to check. */
void __enzyme_fwddiff_adjx(void *function, ...);
__attribute__((weak)) void __enzyme_fwddiff_adjx(void *function, ...)
{
    (void)function;
    adjx_enzyme_sees_helpers = 1;
}

__attribute__((noinline, optnone)) static void adjx_enzyme_probe(double *token)
{
    *token = 0;
}

static void adjx_enzyme_probe_tangent(double *token, double *dtoken)
{
    *token = *dtoken = 0;
    adjx_enzyme_sees_helpers = 1;
}

ADJX_ENZYME_REGISTER __enzyme_register_derivative_adjx_probe[] = {
    (void *)adjx_enzyme_probe, (void *)adjx_enzyme_probe_tangent};

__attribute__((noinline)) static void adjx_enzyme_helper(void)
{
    adjx_enzyme_probe(ADJX_MPI_NO_BUFFER);
}

static void adjx_enzyme_helped(void)
{
    adjx_enzyme_helper();
}

__attribute__((constructor)) static void adjx_enzyme_check_flags(void)
{
    adjx_enzyme_sees_helpers = 0;
    __enzyme_fwddiff_adjx((void *)adjx_enzyme_helped);
    if (!adjx_enzyme_sees_helpers)
        adjx_mpi_distrust(__BASE_FILE__);
}

#pragma clang diagnostic pop
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
#endif

#endif
