/* A plain MPI program. Rank 1 posts a receive and computes until rank 0's send has completed, which
 * only the daemon can bring about. Usage: unchanged FLAG_FILE [pmpi|funneled] */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20
};

static double data[COUNT];

int main(int argc, char **argv)
{
    int rank = 0;
    int provided = 0;
    const char *const entry = argc > 2 ? argv[2] : "";
    MPI_Request request = MPI_REQUEST_NULL;
    if (strcmp(entry, "funneled") == 0)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    else
        (strcmp(entry, "pmpi") == 0 ? PMPI_Init : MPI_Init)(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* In the second round the message is there before its receive. */
    for (int round = 0; round < 2; round++) {
        data[COUNT - 1] = rank == 0 ? 7 + round : 0;
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            MPI_Send(data, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
            FILE *const flag = fopen(argv[1], "w");
            if (flag == NULL || fclose(flag) != 0)
                return 1;
            continue;
        }
        if (round == 1)
            MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
        while (unlink(argv[1]) != 0)
            (void)sched_yield();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (data[COUNT - 1] != 7 + round)
            return 1;
    }
    return MPI_Finalize();
}
