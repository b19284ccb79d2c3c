/* The part of adjx/mpi.h that takes MPI's names over. It renames symbols, and defines no macro that
 * another header, such as PETSc's, could replace. */
#ifndef ADJX_MPI_NAMES_H
#define ADJX_MPI_NAMES_H

#include "mpi_stage.h"

#ifndef __PRAGMA_REDEFINE_EXTNAME
#error "adjx/mpi.h needs GCC or Clang. With another compiler, link adjx::mpi and leave it out."
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* If MPI's header is a system header, g++ renames a function only when it is declared again. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wredundant-decls"
#define ADJX_MPI_PRAGMA(text) _Pragma(#text)
#define ADJX_MPI_RENAME(prefix, name)                                                \
    __attribute__((visibility("default"))) __typeof__(prefix##name) adjx_MPI_##name; \
    ADJX_MPI_PRAGMA(redefine_extname prefix##name adjx_MPI_##name)                   \
    __typeof__(prefix##name) prefix##name;

ADJX_MPI_RENAME(MPI_, Init)
ADJX_MPI_RENAME(MPI_, Init_thread)
ADJX_MPI_RENAME(MPI_, Comm_free)
ADJX_MPI_RENAME(MPI_, Comm_disconnect)
#define ADJX_MPI_ROW(prefix, name, ...) ADJX_MPI_RENAME(prefix, name)
#define ADJX_MPI_PASSIVE(name, ...) ADJX_MPI_RENAME(MPI_, name)
#define ADJX_MPI_CONSTRUCTOR(name, ...) ADJX_MPI_RENAME(MPI_, name)
#include "mpi_calls.h"
#pragma GCC diagnostic pop

#ifdef __cplusplus
}
#endif

/* These would hand MPI a request that is adjx's, or a message that adjx would never see. */
#pragma GCC poison PMPI_Send PMPI_Isend
#pragma GCC poison PMPI_Send_init PMPI_Ssend PMPI_Issend PMPI_Ssend_init PMPI_Bsend PMPI_Ibsend
#pragma GCC poison PMPI_Bsend_init PMPI_Rsend PMPI_Irsend PMPI_Rsend_init PMPI_Recv PMPI_Irecv
#pragma GCC poison PMPI_Recv_init PMPI_Sendrecv PMPI_Sendrecv_replace PMPI_Mrecv PMPI_Imrecv
#pragma GCC poison PMPI_Probe PMPI_Iprobe PMPI_Mprobe PMPI_Improbe PMPI_Start PMPI_Startall
#pragma GCC poison PMPI_Request_free PMPI_Cancel PMPI_Wait PMPI_Test PMPI_Waitall PMPI_Testall
#pragma GCC poison PMPI_Waitany PMPI_Testany PMPI_Waitsome PMPI_Testsome

#endif
