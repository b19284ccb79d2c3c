/* Usage: level [LEVEL]. A plain MPI program that prints the thread level that it is told. Without
 * an argument it calls MPI_Init. With EXPECT_RAISED set, MPI must really allow all threads. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int provided = -1;
    int queried = -1;
    if (argc > 1)
        MPI_Init_thread(NULL, NULL, (int)strtol(argv[1], NULL, 10), &provided);
    else
        MPI_Init(NULL, NULL);
    MPI_Query_thread(&queried);
    printf("C asked for %s, was given %d, and finds %d\n", argc > 1 ? argv[1] : "nothing", provided,
           queried);
    const bool *const is_multiple = dlsym(RTLD_DEFAULT, "ompi_mpi_thread_multiple");
    const bool is_wrong = getenv("EXPECT_RAISED") != NULL && (is_multiple == NULL || !*is_multiple);
    return MPI_Finalize() != MPI_SUCCESS || is_wrong;
}
