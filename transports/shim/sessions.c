/* In Open MPI 5, pml/ucx cannot make a communicator from a group alone, which is the only way to
 * get one from a session. Open MPI chooses its PML once, in the first call that starts it. */
#include "transports/shim/sessions.h"

#include "transports/shim/interpose.h"

#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>

bool adjx_session_came_first;

#if OMPI_MAJOR_VERSION == 5

void *MPI_mca_UCP_get_worker(void);

/* If this call starts MPI, it is not too late to take back adjx_run's choice of pml/ucx. */
ADJX_EXPORT int PMPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    ADJX_FIND_REAL(PMPI_Session_init, ADJX_LIBMPI)
    if (MPI_mca_UCP_get_worker() == NULL && adjx_is_set_to("OMPI_MCA_pml", "ucx")) {
        adjx_session_came_first = true;
        (void)setenv("OMPI_MCA_pml", "^ucx", 1);
    }
    return real(info, errhandler, session);
}

/* Open MPI's own message, which comes next, does not say who chose the PML. */
static void explain(const char *call)
{
    static atomic_flag has_explained = ATOMIC_FLAG_INIT;
    if (MPI_mca_UCP_get_worker() != NULL && !atomic_flag_test_and_set(&has_explained))
        (void)fprintf(stderr,
                      "adjx: %s fails on pml/ucx, which adjx_run chooses for a program that starts "
                      "with MPI_Init; give adjx_run the option --mca pml ob1\n",
                      call);
}

#define EXPLAINED(name, parameters, arguments)   \
    ADJX_EXPORT int PMPI_##name parameters       \
    {                                            \
        ADJX_FIND_REAL(PMPI_##name, ADJX_LIBMPI) \
        explain("MPI_" #name);                   \
        return real arguments;                   \
    }                                            \
    ADJX_PROFILED(name, parameters, arguments)

ADJX_PROFILED(Session_init, (MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session),
              (info, errhandler, session))
EXPLAINED(Comm_create_from_group,
          (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler errhandler,
           MPI_Comm *newcomm),
          (group, tag, info, errhandler, newcomm))
EXPLAINED(Intercomm_create_from_groups,
          (MPI_Group local_group, int local_leader, MPI_Group remote_group, int remote_leader,
           const char *tag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm *newintercomm),
          (local_group, local_leader, remote_group, remote_leader, tag, info, errhandler,
           newintercomm))

#endif
