#include "precompiled.h"

void library_wait(int count, MPI_Request *requests)
{
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

void library_send(double value, int dest, int tag)
{
    MPI_Send(&value, 1, MPI_DOUBLE, dest, tag, MPI_COMM_WORLD);
}

double library_receive(int source, int tag)
{
    double value = 0;
    MPI_Recv(&value, 1, MPI_DOUBLE, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}
