/* The part of adjx/enzyme.h that names what has no derivative. Enzyme refuses any call, and looks
 * for the shadow of any constant, that it has not been told about. */
#ifndef ADJX_ENZYME_INACTIVE_H
#define ADJX_ENZYME_INACTIVE_H

#include "enzyme_refused.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): Enzyme's names */
/* NOLINTBEGIN(misc-definitions-in-headers): they are weak */

#define ADJX_ENZYME_REGISTER __attribute__((used)) static void *

/* Enzyme takes time quadratic in the number of variables that are marked as used. So these are
 * weak, which leaves one of each after linking, and one list at the end keeps them all alive. */
#define ADJX_ENZYME_NOTE __attribute__((weak, visibility("hidden"))) void *

/* Since 2024, Enzyme also wants to know that such a function allocates nothing that escapes. Source
 * code has no word for that, but can liken the function to one that Enzyme knows to be so. */
#define ADJX_ENZYME_LIKENESS "cuStreamQuery"
#define ADJX_ENZYME_INACTIVE(name)                                         \
    ADJX_ENZYME_NOTE __enzyme_inactivefn_adjx_##name = (void *)name;       \
    ADJX_ENZYME_NOTE __enzyme_nofree_adjx_##name = (void *)name;           \
    ADJX_ENZYME_NOTE __enzyme_function_like_adjx_##name[] = {(void *)name, \
                                                             (void *)ADJX_ENZYME_LIKENESS};
#define ADJX_ENZYME_KEEP(name)                                      \
    &__enzyme_inactivefn_adjx_##name, &__enzyme_nofree_adjx_##name, \
        __enzyme_function_like_adjx_##name,

/* These write no floating-point data that could be active. */
/* clang-format off */
#define ADJX_ENZYME_STAGE(X) \
    X(adjx_mpi_stage) X(adjx_mpi_stage_side) X(adjx_mpi_stage_mrecv) X(adjx_mpi_stage_requests) \
    X(adjx_mpi_stage_get_status) X(adjx_mpi_stage_packing) X(adjx_mpi_is_staged) \
    X(adjx_mpi_stage_typed_side) X(adjx_mpi_result) X(adjx_mpi_adopt) X(adjx_mpi_op_set_derivative) \
    X(adjx_mpi_stage_window) X(adjx_mpi_stage_memory) X(adjx_mpi_stage_query) \
    X(adjx_mpi_stage_refusal) X(adjx_mpi_stage_address)
#define ADJX_ENZYME_CALLS(X) \
    X(Abort) X(Wtime) X(Wtick) X(Initialized) X(Finalized) X(Query_thread) X(Is_thread_main) \
    X(Get_processor_name) X(Get_version) X(Get_library_version) X(Error_string) X(Error_class) \
    X(Get_count) X(Get_elements) X(Get_elements_x) X(Test_cancelled) X(Pack_size) \
    X(Buffer_attach) X(Buffer_detach) X(Op_free) X(Op_commutative) \
    X(Comm_rank) X(Comm_size) X(Comm_free) X(Comm_compare) X(Comm_group) X(Comm_test_inter) \
    X(Comm_remote_size) X(Comm_remote_group) X(Comm_get_name) X(Comm_set_name) X(Comm_get_info) \
    X(Comm_set_info) X(Comm_create_keyval) X(Comm_free_keyval) X(Comm_delete_attr) \
    X(Comm_get_attr) X(Comm_set_errhandler) X(Comm_get_errhandler) X(Comm_call_errhandler) \
    X(Errhandler_free) X(Comm_c2f) X(Comm_f2c) X(Type_c2f) X(Type_f2c) \
    X(Group_size) X(Group_rank) X(Group_translate_ranks) X(Group_compare) X(Group_union) \
    X(Group_intersection) X(Group_difference) X(Group_incl) X(Group_excl) X(Group_range_incl) \
    X(Group_range_excl) X(Group_free) \
    X(Topo_test) X(Dims_create) X(Cart_shift) X(Cart_coords) X(Cart_rank) X(Cart_get) \
    X(Cartdim_get) X(Graphdims_get) X(Graph_get) X(Graph_neighbors) X(Graph_neighbors_count) \
    X(Dist_graph_neighbors) X(Dist_graph_neighbors_count) \
    X(Type_contiguous) X(Type_vector) X(Type_create_hvector) X(Type_indexed) \
    X(Type_create_hindexed) X(Type_create_indexed_block) X(Type_create_hindexed_block) \
    X(Type_create_struct) X(Type_create_subarray) X(Type_create_darray) X(Type_create_resized) \
    X(Type_dup) X(Type_commit) X(Type_free) X(Type_size) X(Type_size_x) X(Type_get_extent) \
    X(Type_get_true_extent) X(Type_get_envelope) X(Type_get_name) X(Type_set_name) \
    X(Compare_and_swap) X(Win_get_group) X(Win_set_errhandler) X(Win_set_name) \
    X(Info_create) X(Info_set) X(Info_get) X(Info_dup) X(Info_free) \
    X(File_open) X(File_close) X(File_sync) X(File_seek) X(File_set_view) X(File_set_size) \
    X(File_get_size) X(File_write) X(File_write_all) X(File_write_at) X(File_write_at_all) \
    X(File_write_ordered) X(File_write_shared)
#define ADJX_ENZYME_CONSTANTS(X) \
    X(comm_world) X(comm_self) X(comm_null) X(info_null) X(group_null) X(group_empty) \
    X(file_null) X(errors_return) X(errors_are_fatal) X(errhandler_null) X(datatype_null) \
    X(byte) X(packed) X(char) X(signed_char) X(unsigned_char) X(wchar) X(short) X(unsigned_short) \
    X(int) X(unsigned) X(long) X(unsigned_long) X(long_long_int) X(unsigned_long_long) X(float) \
    X(double) X(long_double) X(int8_t) X(int16_t) X(int32_t) X(int64_t) X(uint8_t) X(uint16_t) \
    X(uint32_t) X(uint64_t) X(aint) X(offset) X(count) X(c_bool) X(cxx_bool) X(c_float_complex) \
    X(c_double_complex) X(cxx_cplex) X(cxx_dblcplex) X(float_int) X(double_int) X(long_int) \
    X(2int) X(op_null) X(op_sum) X(op_prod) X(op_min) X(op_max) X(op_minloc) X(op_maxloc) \
    X(op_land) X(op_lor) X(op_lxor) X(op_band) X(op_bor) X(op_bxor) X(op_replace) \
    X(op_no_op) X(win_null)
/* clang-format on */

/* Enzyme loops for ever on a store of the constant that is named ompi_request_null. This is the
 * same symbol under another name: LLVM drops a leading \001 when it writes the object file. */
extern struct ompi_predefined_request_t ompi_null_request __asm__("\001ompi_request_null");
#undef MPI_REQUEST_NULL
#define MPI_REQUEST_NULL OMPI_PREDEFINED_GLOBAL(MPI_Request, ompi_null_request)

#define ADJX_ENZYME_CONSTANT(name) ADJX_ENZYME_OBJECT(mpi_##name)
#define ADJX_ENZYME_CALL(name) ADJX_ENZYME_FUNCTION(MPI_##name)
#define ADJX_ENZYME_HIDDEN(name) ADJX_ENZYME_FUNCTION(adjx_hidden_##name)
#define ADJX_ENZYME_ALL                         \
    ADJX_ENZYME_STAGE(ADJX_ENZYME_FUNCTION)     \
    ADJX_ENZYME_REFUSED(ADJX_ENZYME_HIDDEN)     \
    ADJX_ENZYME_CALLS(ADJX_ENZYME_CALL)         \
    ADJX_ENZYME_CONSTANTS(ADJX_ENZYME_CONSTANT) \
    ADJX_ENZYME_OBJECT(null_request)            \
    ADJX_ENZYME_OBJECT(message_null) ADJX_ENZYME_OBJECT(message_no_proc)

#define ADJX_ENZYME_FUNCTION ADJX_ENZYME_INACTIVE
#define ADJX_ENZYME_OBJECT(name) \
    ADJX_ENZYME_NOTE __enzyme_inactive_global_adjx_##name = (void *)&ompi_##name;
ADJX_ENZYME_ALL
#define ADJX_MPI_ROW(...)
#define ADJX_MPI_PASSIVE(name, ...) ADJX_ENZYME_CALL(name)
#define ADJX_MPI_CONSTRUCTOR(name, ...) ADJX_ENZYME_CALL(name)
#include "mpi_calls.h"
#undef ADJX_ENZYME_FUNCTION
#undef ADJX_ENZYME_OBJECT

#define ADJX_ENZYME_FUNCTION ADJX_ENZYME_KEEP
#define ADJX_ENZYME_OBJECT(name) &__enzyme_inactive_global_adjx_##name,
#define ADJX_MPI_ROW(...)
#define ADJX_MPI_PASSIVE(name, ...) ADJX_ENZYME_CALL(name)
#define ADJX_MPI_CONSTRUCTOR(name, ...) ADJX_ENZYME_CALL(name)
__attribute__((used)) ADJX_ENZYME_NOTE adjx_enzyme_notes[] = {
#include "mpi_calls.h" /* NOLINT(readability-duplicate-include) */
    ADJX_ENZYME_ALL};

/* NOLINTEND(misc-definitions-in-headers) */
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

#endif
