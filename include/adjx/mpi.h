/* Turns the MPI point-to-point, persistent and collective calls of a C or C++ source into adjx
 * calls. Include it before the first of them, or compile with -include adjx/mpi.h. MPI_Init starts
 * adjx. Link adjx::mpi too if any file or library makes such calls without this header.
 * The calls get other symbols, so a PMPI profiler does not see them. docs/bridge.md has the
 * details.
 *
 * It includes no header of the C library, so a file's own feature macros still take effect. */
#ifndef ADJX_MPI_H
#define ADJX_MPI_H

/* MPI's old C++ classes are not needed, and would need a library of their own. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif

#include "mpi_names.h"

/* An AD tool must see each call staged, and then run with nothing but its buffers. A missing buffer
 * is the token. Enzyme takes no constant pointer there, so each buffer is a choice between itself
 * and the token. The brackets round a name keep another header's macro of that name out. */
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wstatic-in-inline"
#define ADJX_MPI_ROW(prefix, name, parameters, arguments, subject, stage, x, y)               \
    extern __inline__ __attribute__((gnu_inline, always_inline)) int(prefix##name) parameters \
    {                                                                                         \
        const int is_staged = (stage, adjx_mpi_is_staged());                                  \
        adjx_mpi_run(is_staged ? (const void *)(x) : ADJX_MPI_NO_BUFFER,                      \
                     is_staged ? (void *)(y) : ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER);       \
        return adjx_mpi_result();                                                             \
    }
#define ADJX_MPI_PASSIVE(...)
#define ADJX_MPI_CONSTRUCTOR(...)
#include "mpi_calls.h" /* NOLINT(readability-inconsistent-declaration-parameter-name) */
#pragma clang diagnostic pop
#endif

#endif
