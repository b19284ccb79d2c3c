/* Usage: mixed [waits] [sends] [receives]. A precompiled library does that half of an exchange, and
 * this file the other. On 2 ranks. */
#include "expect.h"
#include "precompiled.h"

#include <string.h>

static double exchange(const char *part, double mine, int peer)
{
    double theirs = 0;
    MPI_Request requests[2];
    if (strcmp(part, "waits") == 0) {
        MPI_Irecv(&theirs, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&mine, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD, &requests[1]);
        library_wait(2, requests);
        EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    } else if (strcmp(part, "sends") == 0) {
        library_send(mine, peer, 2);
        MPI_Recv(&theirs, 1, MPI_DOUBLE, peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(&mine, 1, MPI_DOUBLE, peer, 3, MPI_COMM_WORLD);
        theirs = library_receive(peer, 3);
    }
    return theirs;
}

int main(int argc, char **argv)
{
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++)
        EXPECT(exchange(argv[i], 10 * i + rank, 1 - rank) == 10 * i + 1 - rank);
    return MPI_Finalize();
}
