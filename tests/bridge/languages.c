/* Messages, requests and probed messages cross between C and each Fortran binding. */
#include "expect.h"

#define WORLD MPI_COMM_WORLD

void start_in_fortran(void);
double receive_with_mpif(int source);
void post_with_mpi(const double *value, int dest, MPI_Fint *request);
void wait_with_f08(MPI_Fint *request, int *source);
double receive_probed_with_f08(MPI_Fint *message);
double sum_in_place_with_f08(double value);

int main(void)
{
    int rank = 0;
    int size = 0;
    int source = -1;
    double theirs = -1;
    MPI_Fint handle = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    start_in_fortran();
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    const double mine = rank;

    MPI_Send(&mine, 1, MPI_DOUBLE, next, 1, WORLD);
    EXPECT(receive_with_mpif(previous) == previous);

    MPI_Irecv(&theirs, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 2, WORLD, &request);
    MPI_Fint receive = MPI_Request_c2f(request);
    post_with_mpi(&mine, next, &handle);
    wait_with_f08(&receive, &source);
    EXPECT(theirs == previous && source == previous);
    EXPECT(MPI_Request_f2c(receive) == MPI_REQUEST_NULL);
    request = MPI_Request_f2c(handle);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Send(&mine, 1, MPI_DOUBLE, next, 3, WORLD);
    MPI_Mprobe(previous, 3, WORLD, &message, MPI_STATUS_IGNORE);
    handle = MPI_Message_c2f(message);
    EXPECT(receive_probed_with_f08(&handle) == previous);
    EXPECT(MPI_Message_f2c(handle) == MPI_MESSAGE_NULL);

    const double sum = sum_in_place_with_f08(mine);
    EXPECT(2 * sum == size * (size - 1));
    if (rank == 0)
        printf("the ranks add up to %g\n", sum);
    return MPI_Finalize();
}
