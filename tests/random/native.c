/* MPI's own messages, which share the worker and the progress thread with adjx's. */
#include "program.h"

static int payload(const traffic_t *traffic, int sender, int i)
{
    return 1000 * traffic->round + sender + 7 * i;
}

void end_traffic(traffic_t *traffic)
{
    int me = 0;
    int ranks = 0;
    if (traffic->buffers == NULL)
        return;
    MPI_Comm_rank(traffic->comm, &me);
    MPI_Comm_size(traffic->comm, &ranks);
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): an earlier call posted them
    MPI_Waitall(2, traffic->requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < traffic->count; i++)
        EXPECT(traffic->buffers[traffic->count + i] ==
               payload(traffic, (me + ranks - 1) % ranks, i));
    for (int i = 0; i < 2; i++)
        if (traffic->requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&traffic->requests[i]);
    free(traffic->buffers);
    traffic->buffers = NULL;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): end_traffic waits
void exchange_natively(traffic_t *traffic, int style)
{
    end_traffic(traffic);
    MPI_Comm comm = traffic->comm;
    MPI_Request *const requests = traffic->requests;
    int me = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    const int next = (me + 1) % ranks;
    const int count = traffic->count = (int[]){1, 300, 20000}[style % 3];
    int *const out = traffic->buffers = malloc(2 * sizeof(int) * count);
    EXPECT(out != NULL);
    traffic->round++;
    for (int i = 0; i < count; i++)
        out[i] = payload(traffic, me, i);

    requests[0] = requests[1] = MPI_REQUEST_NULL;
    switch (style / 3 % 5) {
    case 0:
        MPI_Irecv(out + count, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
        MPI_Issend(out, count, MPI_INT, next, 0, comm, &requests[1]);
        break;
    case 1:
        MPI_Irecv(out + count, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
        MPI_Send(out, count, MPI_INT, next, 0, comm);
        break;
    case 2:
        MPI_Isend(out, count, MPI_INT, next, 0, comm, &requests[1]);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        MPI_Recv(out + count, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
        break;
    case 3:
        MPI_Recv_init(out + count, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
        MPI_Send_init(out, count, MPI_INT, next, 0, comm, &requests[1]);
        MPI_Startall(2, requests);
        break;
    default:
        MPI_Sendrecv(out, count, MPI_INT, next, 0, out + count, count, MPI_INT, MPI_ANY_SOURCE, 0,
                     comm, MPI_STATUS_IGNORE);
    }
    int sum = me;
    if (style / 15 % 2 == 0) {
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT(sum == ranks * (ranks - 1) / 2);
    }
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
