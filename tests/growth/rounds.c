/* Starting and ending adjx again and again leaves nothing behind. */
#include "usage.h"

#include <adjx.h>

static adjx_status_t run_once(int rank, int size)
{
    adjx_comm_t comm = ADJX_COMM_NULL;
    double x = rank;
    adjx_status_t status = adjx_init(NULL);
    if (status == ADJX_OK)
        status = adjx_comm_from_mpi(MPI_COMM_WORLD, &comm);
    if (status == ADJX_OK)
        status = adjx_sendrecv_replace(&x, NULL, 1, ADJX_F64, (rank + 1) % size, 0, ADJX_ANY_SOURCE,
                                       0, comm, NULL);
    return status == ADJX_OK && x == (rank + size - 1) % size ? adjx_finalize() : ADJX_ERR_STATE;
}

int main(void)
{
    int rank = 0;
    int size = 0;
    double mib = 0;
    int descriptors = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 110; round++) {
        if (round == 10) {
            mib = mib_of("VmRSS:");
            descriptors = descriptor_count();
        }
        if (run_once(rank, size) != ADJX_OK)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    mib = mib_of("VmRSS:") - mib;
    descriptors = descriptor_count() - descriptors;
    printf("100 rounds have added %.2f MiB and %d descriptors\n", mib, descriptors);
    MPI_Finalize();
    return mib < 1.5 && descriptors <= 2 ? 0 : 1;
}
