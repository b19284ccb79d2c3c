/* No point-to-point data goes through MPI, and a profiler sees none of the library's own calls.
 * These definitions count every call of the test program and of libadjx. */
#include "harness.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

static atomic_int point_to_point_calls;
static atomic_int allreduce_calls;
static atomic_int profiled_calls;

/* The MPI_ name is a profiler's, and the PMPI_ name is where every call ends up. */
#define COUNTED(name, counter, parameters, arguments) \
    int MPI_##name parameters                         \
    {                                                 \
        profiled_calls++;                             \
        return PMPI_##name arguments;                 \
    }                                                 \
    int PMPI_##name parameters                        \
    {                                                 \
        static void *_Atomic found;                   \
        __typeof__(PMPI_##name) *real = NULL;         \
        if (found == NULL)                            \
            found = dlsym(RTLD_NEXT, "PMPI_" #name);  \
        memcpy(&real, &(void *){found}, sizeof real); \
        (counter)++;                                  \
        return real arguments;                        \
    }
#define SEND(name)                                                                               \
    COUNTED(name, point_to_point_calls,                                                          \
            (const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm on), \
            (buf, count, datatype, dest, tag, on))
#define POST(name, qualifier)                                                          \
    COUNTED(name, point_to_point_calls,                                                \
            (qualifier void *buf, int count, MPI_Datatype datatype, int peer, int tag, \
             MPI_Comm on, MPI_Request *request),                                       \
            (buf, count, datatype, peer, tag, on, request))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
SEND(Send)
SEND(Ssend)
SEND(Bsend)
SEND(Rsend)
POST(Isend, const)
POST(Issend, const)
POST(Send_init, const)
POST(Irecv, )
POST(Recv_init, )
COUNTED(Recv, point_to_point_calls,
        (void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm on,
         MPI_Status *status),
        (buf, count, datatype, source, tag, on, status))
COUNTED(Iprobe, point_to_point_calls,
        (int source, int tag, MPI_Comm on, int *flag, MPI_Status *status),
        (source, tag, on, flag, status))
COUNTED(Allreduce, allreduce_calls,
        (const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm on),
        (in, out, count, datatype, op, on))
COUNTED(Iallreduce, allreduce_calls,
        (const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm on,
         MPI_Request *request),
        (in, out, count, datatype, op, on, request))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

TEST(message, no_mpi_point_to_point_call_in_either_sweep, 0)
{
    double *const values = ramp(LARGE, 1, 1);
    double *const shadows = ramp(LARGE, 1, 0);
    point_to_point_calls = allreduce_calls = profiled_calls = 0;
    for (size_t n = 1; n <= LARGE; n += LARGE - 1)
        OK(adjx_sendrecv_replace(values, shadows, n, ADJX_F64, (rank + 1) % size, 0,
                                 (rank + size - 1) % size, 0, comm, NULL));
    double *const seeds = ramp(LARGE, 1, 0);
    OK(adjx_allreduce(values, shadows, ramp(LARGE, 0, 0), seeds, LARGE, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(shadows, ramp(LARGE, 1 + size, 0), LARGE, 0);
    EXPECT_ARRAYS(seeds, ramp(LARGE, 0, 0), LARGE, 0);
    EXPECT(point_to_point_calls == 0);
    /* So the counter does see the library's calls. The third compares the ranks' widths. */
    EXPECT(allreduce_calls == 3);
    EXPECT(profiled_calls == 0);
}
