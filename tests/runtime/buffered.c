/* A plain MPI program, for the daemon: bursts of buffered sends. Usage: buffered BURSTS [i] */
#include <mpi.h>
#include <stdlib.h>

enum {
    BURST = 1024,
    COUNT = 2500
};

static double data[COUNT];

int main(int argc, char **argv)
{
    int rank = 0;
    int bytes = 2 * BURST * (int)(sizeof data + MPI_BSEND_OVERHEAD);
    void *buffer = malloc((size_t)bytes);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Buffer_attach(buffer, bytes);
    for (long burst = strtol(argv[1], NULL, 10); burst > 0; burst--) {
        for (int i = 0; i < BURST; i++) {
            MPI_Request request = MPI_REQUEST_NULL;
            data[COUNT - 1] = rank == 0 ? i : -1;
            if (rank == 1)
                MPI_Recv(data, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            else if (argc > 2)
                PMPI_Ibsend(data, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request);
            else
                MPI_Bsend(data, COUNT, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (data[COUNT - 1] != i)
                MPI_Abort(MPI_COMM_WORLD, 1);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Buffer_detach(&buffer, &bytes);
    free(buffer);
    return MPI_Finalize();
}
