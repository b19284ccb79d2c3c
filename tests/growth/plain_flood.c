/* A plain MPI program that floods a rank which sleeps, and then one which is slow. */
#include "usage.h"

#include <mpi.h>
#include <unistd.h>

int main(void)
{
    static double x[1000];
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        sleep(3); /* the lateness itself */
    for (int i = 0; i < 100000; i++) {
        if (rank != 0) {
            MPI_Send(x, 1000, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
            continue;
        }
        MPI_Recv(x, 1000, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (i < 200)
            usleep(2000);
    }
    printf("the peak of rank %d is %.0f MiB\n", rank, peak_mib());
    MPI_Finalize();
    return peak_mib() < 96 ? 0 : 1;
}
