/* The gradient of the product of a vector with one component on each rank. The components go round
 * a ring by isend, irecv and waitall, and every rank multiplies them as they pass. */
#include "report.h"

typedef struct {
    double value, shadow;
} active_t;

typedef struct {
    active_t *product, *factor;
    double old_product, old_factor;
} multiplication_t;

static adjx_status_t reverse_multiplication(void *data)
{
    const multiplication_t *const step = data;
    step->factor->shadow += step->old_product * step->product->shadow;
    step->product->shadow *= step->old_factor;
    return ADJX_OK;
}

static void multiply(active_t *product, active_t *factor, adjx_tape_t tape)
{
    const multiplication_t step = {product, factor, product->value, factor->value};
    check(adjx_tape_push(tape, reverse_multiplication, &step, sizeof step));
    product->value *= factor->value;
}

int main(int argc, char **argv)
{
    int rank = 0, size = 0;
    adjx_comm_t comm = ADJX_COMM_NULL;
    adjx_tape_t tape = ADJX_TAPE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(adjx_init(NULL));
    check(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    check(adjx_tape_create(&tape));
    check(adjx_comm_record(comm, tape));

    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    active_t passing[2] = {{component(rank), 0}, {0, 0}}, product = {1, 0};
    multiply(&product, &passing[0], tape);
    for (int step = 1; step < size; step++) {
        active_t *const in = &passing[step % 2], *const out = &passing[1 - step % 2];
        adjx_request_t both[2];
        check(adjx_irecv(&in->value, &in->shadow, 1, ADJX_F64, previous, 0, comm, &both[0]));
        check(adjx_isend(&out->value, &out->shadow, 1, ADJX_F64, next, 0, comm, &both[1]));
        check(adjx_waitall(2, both, NULL));
        multiply(&product, in, tape);
    }

    product.shadow = rank == 0;
    check(adjx_tape_reverse(tape));

    const int wrong = report("Product by ring", comm, product.value, passing[0].shadow);
    MPI_Finalize();
    return wrong;
}
