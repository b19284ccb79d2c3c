/* The gradient of the product of a vector with one component on each rank, by allreduce. */
#include "report.h"

int main(int argc, char **argv)
{
    int rank = 0;
    adjx_comm_t comm = ADJX_COMM_NULL;
    adjx_tape_t tape = ADJX_TAPE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check(adjx_init(NULL));
    check(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    check(adjx_tape_create(&tape));
    check(adjx_comm_record(comm, tape));

    double x = component(rank), dx = 0, product = 0, dproduct = 0;
    check(adjx_allreduce(&x, &dx, &product, &dproduct, 1, ADJX_F64, ADJX_PROD, comm));

    dproduct = rank == 0; /* seeds add up over the ranks, so set one */
    check(adjx_tape_reverse(tape));

    const int wrong = report("Product by allreduce", comm, product, dx);
    MPI_Finalize();
    return wrong;
}
