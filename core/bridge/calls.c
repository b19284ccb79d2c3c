/* The functions that adjx/mpi.h gives MPI's names to. */
#include "core/bridge/bridge.h"
#include "core/bridge/rows.h"

ADJX_DEFINE_EXPORTED(adjx_MPI_Init, (int *argc, char ***argv))
{
    return adjx_mpi_start(MPI_Init(argc, argv));
}

ADJX_DEFINE_EXPORTED(adjx_MPI_Init_thread, (int *argc, char ***argv, int required, int *provided))
{
    return adjx_mpi_start(MPI_Init_thread(argc, argv, required, provided));
}

ADJX_DEFINE_EXPORTED(adjx_MPI_Comm_free, (MPI_Comm * comm))
{
    return adjx_link_free_comm(MPI_Comm_free, comm);
}

ADJX_DEFINE_EXPORTED(adjx_MPI_Comm_disconnect, (MPI_Comm * comm))
{
    return adjx_link_free_comm(MPI_Comm_disconnect, comm);
}

#define ADJX_MPI_ROW(prefix, name, parameters, arguments, reason, stage, x, y) \
    ADJX_DEFINE_EXPORTED(adjx_MPI_##name, parameters)                          \
    {                                                                          \
        adjx_mpi_call_t call;                                                  \
        (void)(stage);                                                         \
        return adjx_bridge_run_plain(&call, x, y);                             \
    }

#define ADJX_MPI_PASSIVE(name, parameters, arguments, reason, expression) \
    ADJX_DEFINE_EXPORTED(adjx_MPI_##name, parameters)                     \
    {                                                                     \
        return expression;                                                \
    }

#define ADJX_MPI_CONSTRUCTOR(name, parameters, arguments, hook, ...) \
    ADJX_DEFINE_EXPORTED(adjx_MPI_##name, parameters)                \
    {                                                                \
        return hook(MPI_##name arguments, __VA_ARGS__);              \
    }

#include "adjx/mpi_calls.h"
