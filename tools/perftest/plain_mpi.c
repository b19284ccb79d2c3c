/* An MPI program that knows nothing of adjx, to run with and without its help. It prints, in
 * microseconds, the medians of an 8-byte half round trip and of a 1 MiB send to a rank that
 * computes for 20 ms. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SAMPLES = 21,
    ROUND_TRIPS = 10000,
    DOUBLES = 1 << 17
};

static double data[DOUBLES];
static int rank;

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double ping_pong(int sample)
{
    const double start = MPI_Wtime();
    data[0] = rank == 0 ? sample : -1;
    for (int half = 0; half < 2 * ROUND_TRIPS; half++) {
        if (half % 2 == rank)
            MPI_Send(data, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / (2 * ROUND_TRIPS);
}

static double send_to_computing_rank(int sample)
{
    MPI_Request request = MPI_REQUEST_NULL;
    data[0] = rank == 0 ? sample : -1;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (rank == 0) {
        MPI_Send(data, DOUBLES, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        return MPI_Wtime() - start;
    }
    MPI_Irecv(data, DOUBLES, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
    while (MPI_Wtime() - start < 0.02) {
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return 0;
}

static double median_of(double (*measure)(int sample))
{
    double samples[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        samples[sample] = measure(sample);
        if (data[0] != sample)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    qsort(samples, SAMPLES, sizeof *samples, compare);
    return 1e6 * samples[SAMPLES / 2];
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double latency = median_of(ping_pong);
    const double send = median_of(send_to_computing_rank);
    if (rank == 0)
        printf("%.4f %.1f\n", latency, send);
    return MPI_Finalize();
}
