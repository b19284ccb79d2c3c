/* A plain MPI program for profiler.c to watch, on 2 ranks. */
#include "expect.h"

int main(int argc, char **argv)
{
    int rank = 0;
    double pair[2] = {0, 0};
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Datatype two = MPI_DATATYPE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double sum = 1;
    for (int i = 0; i < 10; i++)
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Type_contiguous(2, MPI_DOUBLE, &two);
    MPI_Type_commit(&two);
    const double mine[2] = {rank, sum};
    MPI_Isend(mine, 1, two, 1 - rank, 0, copy, &request);
    MPI_Recv(pair, 1, two, 1 - rank, 0, copy, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(pair[0] == 1 - rank && pair[1] == 2048);
    MPI_Type_free(&two);
    MPI_Comm_free(&copy);
    return MPI_Finalize();
}
