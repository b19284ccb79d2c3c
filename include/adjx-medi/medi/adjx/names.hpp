// MPI's names that have no derivative, with an A in front.
#ifndef ADJX_MEDI_NAMES_HPP
#define ADJX_MEDI_NAMES_HPP

#include "requests.hpp"

#include <cassert>
#include <string>
#include <utility>

#define AMPI_VERSION MPI_VERSION
#define AMPI_SUBVERSION MPI_SUBVERSION
#define MEDI_UNUSED(name) (void)(name)
#define MEDI_OPTIONAL_CONST const
#define mediAssert(condition) assert(condition)
#ifndef MEDI_HeaderOnly
#define MEDI_HeaderOnly true
#endif

namespace adjx
{
namespace ampi
{

template <class Argument>
using is_datatype = std::is_base_of<layout, typename std::remove_pointer<Argument>::type>;

template <class Argument>
typename std::enable_if<!is_datatype<Argument>::value, Argument>::type native(Argument argument)
{
    return argument;
}

inline MPI_Datatype native(const layout *type)
{
    return type->mpi;
}

inline MPI_Request *native(medi::AMPI_Request *request)
{
    *request = medi::AMPI_REQUEST_NULL;
    return &request->request;
}

} // namespace ampi
} // namespace adjx

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
// clang-format off
// NOLINTBEGIN(cert-err58-cpp)

// MeDiPack has the types and constants as macros, so they are in no namespace.
#define ADJX_TYPE(name) using AMPI_##name = MPI_##name;
ADJX_TYPE(Aint) ADJX_TYPE(Count) ADJX_TYPE(Fint) ADJX_TYPE(Offset) ADJX_TYPE(Status) ADJX_TYPE(Comm)
ADJX_TYPE(Errhandler) ADJX_TYPE(File) ADJX_TYPE(Group) ADJX_TYPE(Info) ADJX_TYPE(Win)
ADJX_TYPE(User_function) ADJX_TYPE(Comm_copy_attr_function) ADJX_TYPE(Comm_delete_attr_function)
ADJX_TYPE(Comm_errhandler_function) ADJX_TYPE(Type_copy_attr_function)
ADJX_TYPE(Type_delete_attr_function) ADJX_TYPE(File_errhandler_function)
#undef ADJX_TYPE

#define ADJX_NAME(name) const auto AMPI_##name __attribute__((unused)) = MPI_##name;
ADJX_NAME(SUCCESS) ADJX_NAME(BOTTOM) ADJX_NAME(PROC_NULL) ADJX_NAME(ANY_SOURCE) ADJX_NAME(ANY_TAG)
ADJX_NAME(UNDEFINED) ADJX_NAME(ROOT) ADJX_NAME(BSEND_OVERHEAD) ADJX_NAME(KEYVAL_INVALID)
ADJX_NAME(STATUS_IGNORE) ADJX_NAME(STATUSES_IGNORE) ADJX_NAME(ERRORS_ARE_FATAL)
ADJX_NAME(ERRORS_RETURN) ADJX_NAME(COMM_WORLD) ADJX_NAME(COMM_SELF) ADJX_NAME(COMM_NULL)
ADJX_NAME(COMM_TYPE_SHARED) ADJX_NAME(GROUP_NULL) ADJX_NAME(GROUP_EMPTY) ADJX_NAME(DATATYPE_NULL)
ADJX_NAME(ERRHANDLER_NULL) ADJX_NAME(FILE_NULL) ADJX_NAME(INFO_NULL) ADJX_NAME(INFO_ENV)
ADJX_NAME(WIN_NULL) ADJX_NAME(MESSAGE_NULL) ADJX_NAME(MESSAGE_NO_PROC) ADJX_NAME(IDENT)
ADJX_NAME(CONGRUENT) ADJX_NAME(SIMILAR) ADJX_NAME(UNEQUAL) ADJX_NAME(TAG_UB) ADJX_NAME(IO)
ADJX_NAME(HOST) ADJX_NAME(WTIME_IS_GLOBAL) ADJX_NAME(APPNUM) ADJX_NAME(LASTUSEDCODE)
ADJX_NAME(UNIVERSE_SIZE) ADJX_NAME(GRAPH) ADJX_NAME(CART) ADJX_NAME(DIST_GRAPH)
ADJX_NAME(UNWEIGHTED) ADJX_NAME(WEIGHTS_EMPTY) ADJX_NAME(COMM_NULL_COPY_FN) ADJX_NAME(COMM_DUP_FN)
ADJX_NAME(COMM_NULL_DELETE_FN) ADJX_NAME(TYPE_NULL_COPY_FN) ADJX_NAME(TYPE_DUP_FN)
ADJX_NAME(TYPE_NULL_DELETE_FN) ADJX_NAME(MAX_DATAREP_STRING) ADJX_NAME(MAX_ERROR_STRING)
ADJX_NAME(MAX_INFO_KEY) ADJX_NAME(MAX_INFO_VAL) ADJX_NAME(MAX_LIBRARY_VERSION_STRING)
ADJX_NAME(MAX_OBJECT_NAME) ADJX_NAME(MAX_PORT_NAME) ADJX_NAME(MAX_PROCESSOR_NAME)
ADJX_NAME(THREAD_SINGLE) ADJX_NAME(THREAD_FUNNELED) ADJX_NAME(THREAD_SERIALIZED)
ADJX_NAME(THREAD_MULTIPLE) ADJX_NAME(ORDER_C) ADJX_NAME(ORDER_FORTRAN) ADJX_NAME(MODE_APPEND)
ADJX_NAME(MODE_CREATE) ADJX_NAME(MODE_DELETE_ON_CLOSE) ADJX_NAME(MODE_EXCL) ADJX_NAME(MODE_RDONLY)
ADJX_NAME(MODE_RDWR) ADJX_NAME(MODE_SEQUENTIAL) ADJX_NAME(MODE_UNIQUE_OPEN) ADJX_NAME(MODE_WRONLY)
ADJX_NAME(SEEK_CUR) ADJX_NAME(SEEK_END) ADJX_NAME(SEEK_SET) ADJX_NAME(DISPLACEMENT_CURRENT)
ADJX_NAME(LOCK_EXCLUSIVE) ADJX_NAME(LOCK_SHARED) ADJX_NAME(ARGV_NULL) ADJX_NAME(ARGVS_NULL)
ADJX_NAME(ERRCODES_IGNORE) ADJX_NAME(ERR_BUFFER) ADJX_NAME(ERR_COUNT) ADJX_NAME(ERR_TYPE)
ADJX_NAME(ERR_TAG) ADJX_NAME(ERR_COMM) ADJX_NAME(ERR_RANK) ADJX_NAME(ERR_REQUEST)
ADJX_NAME(ERR_ROOT) ADJX_NAME(ERR_GROUP) ADJX_NAME(ERR_OP) ADJX_NAME(ERR_TOPOLOGY)
ADJX_NAME(ERR_DIMS) ADJX_NAME(ERR_ARG) ADJX_NAME(ERR_UNKNOWN) ADJX_NAME(ERR_TRUNCATE)
ADJX_NAME(ERR_OTHER) ADJX_NAME(ERR_INTERN) ADJX_NAME(ERR_PENDING) ADJX_NAME(ERR_IN_STATUS)
ADJX_NAME(ERR_ACCESS) ADJX_NAME(ERR_AMODE) ADJX_NAME(ERR_ASSERT) ADJX_NAME(ERR_BAD_FILE)
ADJX_NAME(ERR_BASE) ADJX_NAME(ERR_CONVERSION) ADJX_NAME(ERR_DISP) ADJX_NAME(ERR_DUP_DATAREP)
ADJX_NAME(ERR_FILE_EXISTS) ADJX_NAME(ERR_FILE_IN_USE) ADJX_NAME(ERR_FILE) ADJX_NAME(ERR_INFO_KEY)
ADJX_NAME(ERR_INFO_NOKEY) ADJX_NAME(ERR_INFO_VALUE) ADJX_NAME(ERR_INFO) ADJX_NAME(ERR_IO)
ADJX_NAME(ERR_KEYVAL) ADJX_NAME(ERR_LOCKTYPE) ADJX_NAME(ERR_NAME) ADJX_NAME(ERR_NO_MEM)
ADJX_NAME(ERR_NOT_SAME) ADJX_NAME(ERR_NO_SPACE) ADJX_NAME(ERR_NO_SUCH_FILE) ADJX_NAME(ERR_PORT)
ADJX_NAME(ERR_QUOTA) ADJX_NAME(ERR_READ_ONLY) ADJX_NAME(ERR_SERVICE) ADJX_NAME(ERR_SIZE)
ADJX_NAME(ERR_SPAWN) ADJX_NAME(ERR_UNSUPPORTED_DATAREP) ADJX_NAME(ERR_UNSUPPORTED_OPERATION)
ADJX_NAME(ERR_WIN) ADJX_NAME(ERR_LASTCODE)

// The bridge's calls give each new communicator its twin.
#define ADJX_BRIDGED(name)                                                        \
    extern "C" __attribute__((visibility("default"))) decltype(MPI_##name) adjx_MPI_##name; \
    namespace medi { constexpr auto AMPI_##name = adjx_MPI_##name; }
ADJX_BRIDGED(Init) ADJX_BRIDGED(Init_thread) ADJX_BRIDGED(Comm_dup) ADJX_BRIDGED(Comm_dup_with_info)
ADJX_BRIDGED(Comm_split) ADJX_BRIDGED(Comm_split_type) ADJX_BRIDGED(Comm_create)
ADJX_BRIDGED(Comm_create_group) ADJX_BRIDGED(Intercomm_create) ADJX_BRIDGED(Intercomm_merge)
ADJX_BRIDGED(Cart_create) ADJX_BRIDGED(Cart_sub) ADJX_BRIDGED(Graph_create)
ADJX_BRIDGED(Dist_graph_create) ADJX_BRIDGED(Dist_graph_create_adjacent)
#undef ADJX_BRIDGED

namespace medi
{

ADJX_NAME(Abort) ADJX_NAME(Finalize) ADJX_NAME(Initialized) ADJX_NAME(Finalized)
ADJX_NAME(Query_thread) ADJX_NAME(Is_thread_main) ADJX_NAME(Wtime) ADJX_NAME(Wtick)
ADJX_NAME(Get_version) ADJX_NAME(Get_library_version) ADJX_NAME(Get_processor_name)
ADJX_NAME(Get_address) ADJX_NAME(Alloc_mem) ADJX_NAME(Free_mem) ADJX_NAME(Buffer_attach)
ADJX_NAME(Buffer_detach) ADJX_NAME(Error_class) ADJX_NAME(Error_string) ADJX_NAME(Add_error_class)
ADJX_NAME(Add_error_code) ADJX_NAME(Add_error_string) ADJX_NAME(Errhandler_free)
ADJX_NAME(Status_c2f) ADJX_NAME(Status_f2c) ADJX_NAME(Status_set_cancelled) ADJX_NAME(Comm_rank)
ADJX_NAME(Comm_size) ADJX_NAME(Comm_free) ADJX_NAME(Comm_compare) ADJX_NAME(Comm_group)
ADJX_NAME(Comm_remote_group) ADJX_NAME(Comm_remote_size) ADJX_NAME(Comm_test_inter)
ADJX_NAME(Comm_get_name) ADJX_NAME(Comm_set_name) ADJX_NAME(Comm_get_info) ADJX_NAME(Comm_set_info)
ADJX_NAME(Comm_create_keyval) ADJX_NAME(Comm_free_keyval) ADJX_NAME(Comm_get_attr)
ADJX_NAME(Comm_set_attr) ADJX_NAME(Comm_delete_attr) ADJX_NAME(Comm_create_errhandler)
ADJX_NAME(Comm_get_errhandler) ADJX_NAME(Comm_set_errhandler) ADJX_NAME(Comm_call_errhandler)
ADJX_NAME(Comm_get_parent) ADJX_NAME(Group_compare) ADJX_NAME(Group_difference)
ADJX_NAME(Group_excl) ADJX_NAME(Group_free) ADJX_NAME(Group_incl) ADJX_NAME(Group_intersection)
ADJX_NAME(Group_range_excl) ADJX_NAME(Group_range_incl) ADJX_NAME(Group_rank) ADJX_NAME(Group_size)
ADJX_NAME(Group_translate_ranks) ADJX_NAME(Group_union) ADJX_NAME(Dims_create) ADJX_NAME(Topo_test)
ADJX_NAME(Cart_coords) ADJX_NAME(Cart_get) ADJX_NAME(Cart_map) ADJX_NAME(Cart_rank)
ADJX_NAME(Cart_shift) ADJX_NAME(Cartdim_get) ADJX_NAME(Graph_get) ADJX_NAME(Graph_map)
ADJX_NAME(Graph_neighbors) ADJX_NAME(Graph_neighbors_count) ADJX_NAME(Graphdims_get)
ADJX_NAME(Dist_graph_neighbors) ADJX_NAME(Dist_graph_neighbors_count) ADJX_NAME(Info_create)
ADJX_NAME(Info_delete) ADJX_NAME(Info_dup) ADJX_NAME(Info_free) ADJX_NAME(Info_get)
ADJX_NAME(Info_get_nkeys) ADJX_NAME(Info_get_nthkey) ADJX_NAME(Info_get_valuelen)
ADJX_NAME(Info_set) ADJX_NAME(Type_create_keyval) ADJX_NAME(Type_free_keyval) ADJX_NAME(File_open)
ADJX_NAME(File_close) ADJX_NAME(File_delete) ADJX_NAME(File_sync) ADJX_NAME(File_seek)
ADJX_NAME(File_seek_shared) ADJX_NAME(File_preallocate) ADJX_NAME(File_get_size)
ADJX_NAME(File_set_size) ADJX_NAME(File_get_amode) ADJX_NAME(File_get_group)
ADJX_NAME(File_get_info) ADJX_NAME(File_set_info) ADJX_NAME(File_get_position)
ADJX_NAME(File_get_position_shared) ADJX_NAME(File_get_byte_offset) ADJX_NAME(File_get_atomicity)
ADJX_NAME(File_set_atomicity) ADJX_NAME(File_create_errhandler) ADJX_NAME(File_get_errhandler)
ADJX_NAME(File_set_errhandler) ADJX_NAME(File_call_errhandler) ADJX_NAME(File_read_all_end)
ADJX_NAME(File_read_at_all_end) ADJX_NAME(File_read_ordered_end) ADJX_NAME(File_write_all_end)
ADJX_NAME(File_write_at_all_end) ADJX_NAME(File_write_ordered_end)
#undef ADJX_NAME

// These take a datatype or give a request.
#define ADJX_TYPED(name)                                                  \
    template <class... Arguments> int AMPI_##name(Arguments... arguments) \
    {                                                                     \
        return MPI_##name(adjx::ampi::native(arguments)...);              \
    }
ADJX_TYPED(Type_size) ADJX_TYPED(Type_size_x) ADJX_TYPED(Type_get_extent)
ADJX_TYPED(Type_get_extent_x) ADJX_TYPED(Type_get_true_extent) ADJX_TYPED(Type_get_true_extent_x)
ADJX_TYPED(Type_get_envelope) ADJX_TYPED(Type_get_name) ADJX_TYPED(Type_set_name)
ADJX_TYPED(Type_get_attr) ADJX_TYPED(Type_set_attr) ADJX_TYPED(Type_delete_attr)
ADJX_TYPED(Get_elements) ADJX_TYPED(Get_elements_x) ADJX_TYPED(Status_set_elements)
ADJX_TYPED(Status_set_elements_x) ADJX_TYPED(Comm_idup) ADJX_TYPED(File_set_view)
ADJX_TYPED(File_get_type_extent) ADJX_TYPED(File_read) ADJX_TYPED(File_read_all)
ADJX_TYPED(File_read_at) ADJX_TYPED(File_read_at_all) ADJX_TYPED(File_read_shared)
ADJX_TYPED(File_read_ordered) ADJX_TYPED(File_read_all_begin) ADJX_TYPED(File_read_at_all_begin)
ADJX_TYPED(File_read_ordered_begin) ADJX_TYPED(File_iread) ADJX_TYPED(File_iread_all)
ADJX_TYPED(File_iread_at) ADJX_TYPED(File_iread_at_all) ADJX_TYPED(File_iread_shared)
ADJX_TYPED(File_write) ADJX_TYPED(File_write_all) ADJX_TYPED(File_write_at)
ADJX_TYPED(File_write_at_all) ADJX_TYPED(File_write_shared) ADJX_TYPED(File_write_ordered)
ADJX_TYPED(File_write_all_begin) ADJX_TYPED(File_write_at_all_begin)
ADJX_TYPED(File_write_ordered_begin) ADJX_TYPED(File_iwrite) ADJX_TYPED(File_iwrite_all)
ADJX_TYPED(File_iwrite_at) ADJX_TYPED(File_iwrite_at_all) ADJX_TYPED(File_iwrite_shared)
#undef ADJX_TYPED

// NOLINTEND(cert-err58-cpp)
// clang-format on
#pragma GCC diagnostic pop

        // For a program whose MPI was started by other code, such as mpi4py. It is collective.
        inline void
        AMPI_Init_common()
    {
        if (adjx_mpi_adopt(MPI_COMM_WORLD) != MPI_SUCCESS)
            adjx::ampi::fail(adjx_error_message());
    }

    inline int getCommRank(MPI_Comm comm)
    {
        int rank = 0;
        MPI_Comm_rank(comm, &rank);
        return rank;
    }

    inline int getCommSize(MPI_Comm comm)
    {
        int size = 0;
        MPI_Comm_size(comm, &size);
        return size;
    }

} // namespace medi

#endif
