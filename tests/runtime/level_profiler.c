/* A PMPI tool that prints what it sees of the thread level. */
#include <mpi.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv)
{
    puts("the profiler sees MPI_Init");
    return PMPI_Init(argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    const int result = PMPI_Init_thread(argc, argv, required, provided);
    printf("the profiler sees MPI_Init_thread ask for %d and get %d\n", required, *provided);
    return result;
}

int MPI_Query_thread(int *provided)
{
    const int result = PMPI_Query_thread(provided);
    printf("the profiler sees MPI_Query_thread find %d\n", *provided);
    return result;
}
