/* Usage: overlap FILE. A nonblocking reduction of several rounds ends on rank 0 while the others
 * stay out of MPI. Rank 0 tells them by making the file. Under MPI alone this never ends. */
#include "expect.h"

#include <sched.h>
#include <unistd.h>

enum {
    COUNT = 100000
};

int main(int argc, char **argv)
{
    static double x[COUNT];
    static double sum[COUNT];
    int rank = 0;
    int size = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < COUNT; i++)
        x[i] = i * rank;
    (void)unlink(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(x, sum, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    while (rank != 0 && access(argv[1], F_OK) != 0)
        sched_yield();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0)
        EXPECT(fclose(fopen(argv[1], "w")) == 0);
    for (int i = 0; i < COUNT; i++)
        EXPECT(2 * sum[i] == i * size * (size - 1));
    return MPI_Finalize();
}
