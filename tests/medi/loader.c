/* Usage: loader MODULE. Starts MPI on 2 ranks, and only then loads adjx, as mpi4py would. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank = 0;
    double (*product_gradient)(void) = NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void *const module = dlopen(argv[1], RTLD_NOW);
    if (module == NULL)
        return fprintf(stderr, "%s\n", dlerror());
    *(void **)&product_gradient = dlsym(module, "product_gradient");
    if (product_gradient() != 3 - rank)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return MPI_Finalize();
}
