/* Usage: sessions alone|before_init|after_init
 * Sums over a session's communicator. With MPI_Init too, it also sums with adjx. */
#include <adjx.h>

#include <stdbool.h>
#include <string.h>

/* The linter reads this file with Open MPI 4 too. */
#if OMPI_MAJOR_VERSION >= 5

static bool sums_with_adjx(void)
{
    int size = 0;
    double sum = 0;
    adjx_comm_t comm = ADJX_COMM_NULL;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return adjx_init(NULL) == ADJX_OK && adjx_comm_from_mpi(MPI_COMM_WORLD, &comm) == ADJX_OK &&
           adjx_allreduce(&(double){1}, NULL, &sum, NULL, 1, ADJX_F64, ADJX_SUM, comm) == ADJX_OK &&
           sum == size && adjx_finalize() == ADJX_OK;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    int size = 0;
    int sum = 1;
    if (strcmp(argv[1], "after_init") == 0)
        MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (strcmp(argv[1], "before_init") == 0)
        MPI_Init(NULL, NULL);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "sessions", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Group_size(group, &size);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    const bool has_world = strcmp(argv[1], "alone") != 0;
    const bool is_right = sum == size && (!has_world || sums_with_adjx());
    if (has_world)
        MPI_Finalize();
    return MPI_Session_finalize(&session) != MPI_SUCCESS || !is_right;
}

#endif
