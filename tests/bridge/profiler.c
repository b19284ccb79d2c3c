/* A PMPI tool. It counts calls, and rank 0 prints the counts at MPI_Finalize. */
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>

#define BUFFER void *data, int count, MPI_Datatype type
#define ENVELOPE int rank, int tag, MPI_Comm comm
#define REDUCTION const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm

/* The program's calls, and those that adjx is most likely to make for itself. */
#define CALLS(X)                                                                                   \
    X(Allreduce, (REDUCTION), (in, out, count, type, op, comm))                                    \
    X(Iallreduce, (REDUCTION, MPI_Request * request), (in, out, count, type, op, comm, request))   \
    X(Bcast, (BUFFER, int root, MPI_Comm comm), (data, count, type, root, comm))                   \
    X(Isend, (const BUFFER, ENVELOPE, MPI_Request *request),                                       \
      (data, count, type, rank, tag, comm, request))                                               \
    X(Recv, (BUFFER, ENVELOPE, MPI_Status * status), (data, count, type, rank, tag, comm, status)) \
    X(Wait, (MPI_Request * request, MPI_Status * status), (request, status))                       \
    X(Test, (MPI_Request * request, int *flag, MPI_Status *status), (request, flag, status))       \
    X(Comm_rank, (MPI_Comm comm, int *rank), (comm, rank))                                         \
    X(Comm_size, (MPI_Comm comm, int *size), (comm, size))                                         \
    X(Comm_dup, (MPI_Comm comm, MPI_Comm * made), (comm, made))                                    \
    X(Comm_split, (MPI_Comm comm, int colour, int key, MPI_Comm *made), (comm, colour, key, made)) \
    X(Comm_free, (MPI_Comm * comm), (comm))                                                        \
    X(Comm_set_attr, (MPI_Comm comm, int key, void *value), (comm, key, value))                    \
    X(Type_commit, (MPI_Datatype * type), (type))                                                  \
    X(Type_free, (MPI_Datatype * type), (type))                                                    \
    X(Type_get_extent, (MPI_Datatype type, MPI_Aint * bound, MPI_Aint * extent),                   \
      (type, bound, extent))

static atomic_bool has_started;
static atomic_int early_calls;

#define COUNTED(name, parameters, arguments) \
    static atomic_int name##_calls;          \
    int MPI_##name parameters                \
    {                                        \
        name##_calls++;                      \
        early_calls += !has_started;         \
        return PMPI_##name arguments;        \
    }
CALLS(COUNTED) /* NOLINT(readability-inconsistent-declaration-parameter-name) */

int MPI_Init(int *argc, char ***argv)
{
    const int result = PMPI_Init(argc, argv);
    has_started = 1;
    return result;
}

/* As real tools do, it communicates for itself. */
int MPI_Finalize(void)
{
    int rank = 0;
    int early = early_calls;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Allreduce(MPI_IN_PLACE, &early, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    const int result = PMPI_Finalize();
#define PRINTED(name, ...) printf(#name " %d\n", name##_calls);
    if (rank == 0) {
        printf("before MPI_Init %d\n", early);
        CALLS(PRINTED)
    }
    return result;
}
