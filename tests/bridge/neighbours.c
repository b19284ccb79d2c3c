/* Plain MPI that reads its neighbour's memory in ordinary windows, which Open MPI 4.1 refuses. */
#include "expect.h"

#include <stdlib.h>

static void read_the_neighbour(double *own, MPI_Win win, int flavour)
{
    int rank = 0;
    int size = 0;
    int unit = 0;
    int is_set = 0;
    int *found = NULL;
    MPI_Aint bytes = 0;
    double *theirs = NULL;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &found, &is_set);
    EXPECT(is_set && *found == flavour);
    MPI_Win_shared_query(win, (rank + 1) % size, &bytes, &unit, &theirs);
    EXPECT(bytes == 4096 && unit == 8);
    MPI_Win_lock_all(0, win);
    *own = 100 + rank;
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
    EXPECT(*theirs == 100 + (rank + 1) % size);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void keep_a_hint(MPI_Win win)
{
    MPI_Info info = MPI_INFO_NULL;
    char value[8] = "";
    int is_set = 0;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "no_locks", sizeof value - 1, value, &is_set);
    EXPECT(is_set && value[0] == 'f');
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    double *own = NULL;
    MPI_Win win = MPI_WIN_NULL;
    MPI_Init(&argc, &argv);
    MPI_Win_allocate(4096, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    keep_a_hint(win);
    read_the_neighbour(own, win, MPI_WIN_FLAVOR_ALLOCATE);
    own = malloc(4096);
    MPI_Win_create(own, 4096, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    read_the_neighbour(own, win, MPI_WIN_FLAVOR_CREATE);
    free(own);
    return MPI_Finalize();
}
