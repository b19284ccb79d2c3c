#include "report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void check(adjx_status_t status)
{
    if (status == ADJX_OK)
        return;
    (void)fprintf(stderr, "%s\n", adjx_error_message());
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

double component(int rank)
{
    return rank == 2 ? 0 : rank + 2;
}

static double product_of_others(int rank, int size)
{
    double product = 1;
    for (int other = 0; other < size; other++)
        product *= other == rank ? 1 : component(other);
    return product;
}

static int print_table(const double *gradients, int size)
{
    int wrong = 0;
    printf("  rank  component   gradient  closed form\n");
    for (int rank = 0; rank < size; rank++) {
        const double exact = product_of_others(rank, size);
        const int agrees = fabs(gradients[rank] - exact) <= 1e-13 * fabs(exact);
        printf("  %4d %10g %10g %12g%s\n", rank, component(rank), gradients[rank], exact,
               agrees ? "" : "  WRONG");
        wrong |= !agrees;
    }
    return wrong;
}

int report(const char *title, adjx_comm_t comm, double product, double gradient)
{
    int rank = 0;
    int size = 0;
    check(adjx_comm_rank(comm, &rank));
    check(adjx_comm_size(comm, &size));
    double *const gradients = calloc((size_t)size, sizeof *gradients);
    if (gradients == NULL)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Gather(&gradient, 1, MPI_DOUBLE, gradients, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    int wrong = 0;
    if (rank == 0) {
        adjx_info_t info = ADJX_INFO_INIT;
        const char *transport = NULL;
        check(adjx_get_info(&info));
        check(adjx_comm_transport(comm, 1 % size, &transport, NULL));
        printf("%s: %g (%s worker, %s transport)\n", title, product,
               info.worker == ADJX_WORKER_BORROWED ? "borrowed" : "own", transport);
        wrong = print_table(gradients, size);
    }
    free(gradients);
    return wrong;
}
