/* The part of adjx/enzyme.h for calls that have no derivative, and on which Enzyme would abort the
 * compiler. Each goes to MPI as it is, after a step that ends the job if it is differentiated. */
#ifndef ADJX_ENZYME_REFUSED_H
#define ADJX_ENZYME_REFUSED_H

#include "mpi.h"

/* clang-format off */
#define ADJX_ENZYME_REFUSED(X) \
    X(Rput) X(Rget) X(Raccumulate) X(Get_accumulate) X(Rget_accumulate) X(Win_post) X(Win_start) \
    X(Win_complete) X(Win_wait) X(Win_test) X(Win_create_dynamic) X(Win_attach) X(Win_detach) \
    X(Reduce_local) X(Pack_external) X(Unpack_external) X(Alloc_mem) X(Free_mem) X(File_read) \
    X(File_read_all) X(File_read_at) X(File_read_at_all)
/* clang-format on */

#ifdef __cplusplus
extern "C" {
#endif

/* The same symbols under names that Enzyme does not know: LLVM drops a leading \001. */
#define ADJX_ENZYME_HIDE(name) __typeof__(MPI_##name) adjx_hidden_##name __asm__("\001MPI_" #name);
ADJX_ENZYME_REFUSED(ADJX_ENZYME_HIDE)

#ifdef __cplusplus
}
#endif

#define ADJX_ENZYME_REFUSE(name, ...)                                          \
    (adjx_mpi_stage_refusal("MPI_" #name),                                     \
     adjx_mpi_run(ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER), \
     adjx_hidden_##name(__VA_ARGS__))

#define MPI_Rput(...) ADJX_ENZYME_REFUSE(Rput, __VA_ARGS__)
#define MPI_Rget(...) ADJX_ENZYME_REFUSE(Rget, __VA_ARGS__)
#define MPI_Raccumulate(...) ADJX_ENZYME_REFUSE(Raccumulate, __VA_ARGS__)
#define MPI_Get_accumulate(...) ADJX_ENZYME_REFUSE(Get_accumulate, __VA_ARGS__)
#define MPI_Rget_accumulate(...) ADJX_ENZYME_REFUSE(Rget_accumulate, __VA_ARGS__)
#define MPI_Win_post(...) ADJX_ENZYME_REFUSE(Win_post, __VA_ARGS__)
#define MPI_Win_start(...) ADJX_ENZYME_REFUSE(Win_start, __VA_ARGS__)
#define MPI_Win_complete(...) ADJX_ENZYME_REFUSE(Win_complete, __VA_ARGS__)
#define MPI_Win_wait(...) ADJX_ENZYME_REFUSE(Win_wait, __VA_ARGS__)
#define MPI_Win_test(...) ADJX_ENZYME_REFUSE(Win_test, __VA_ARGS__)
#define MPI_Win_create_dynamic(...) ADJX_ENZYME_REFUSE(Win_create_dynamic, __VA_ARGS__)
#define MPI_Win_attach(...) ADJX_ENZYME_REFUSE(Win_attach, __VA_ARGS__)
#define MPI_Win_detach(...) ADJX_ENZYME_REFUSE(Win_detach, __VA_ARGS__)
#define MPI_Reduce_local(...) ADJX_ENZYME_REFUSE(Reduce_local, __VA_ARGS__)
#define MPI_Pack_external(...) ADJX_ENZYME_REFUSE(Pack_external, __VA_ARGS__)
#define MPI_Unpack_external(...) ADJX_ENZYME_REFUSE(Unpack_external, __VA_ARGS__)
#define MPI_Alloc_mem(...) ADJX_ENZYME_REFUSE(Alloc_mem, __VA_ARGS__)
#define MPI_Free_mem(...) ADJX_ENZYME_REFUSE(Free_mem, __VA_ARGS__)
#define MPI_File_read(...) ADJX_ENZYME_REFUSE(File_read, __VA_ARGS__)
#define MPI_File_read_all(...) ADJX_ENZYME_REFUSE(File_read_all, __VA_ARGS__)
#define MPI_File_read_at(...) ADJX_ENZYME_REFUSE(File_read_at, __VA_ARGS__)
#define MPI_File_read_at_all(...) ADJX_ENZYME_REFUSE(File_read_at_all, __VA_ARGS__)

#endif
