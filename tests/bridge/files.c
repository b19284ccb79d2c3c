/* Usage: files FILE. MPI's own I/O, in one wait with messages. On 3 ranks. */
#include "expect.h"

#define WORLD MPI_COMM_WORLD

enum {
    RANKS = 3,
    EACH = 1000
};

static int rank;

static void write_and_read(const char *path)
{
    static double mine[EACH];
    static double all[RANKS * EACH];
    MPI_Datatype cyclic = MPI_DATATYPE_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Request requests[3];
    int neighbour = -1;
    for (int i = 0; i < EACH; i++)
        mine[i] = RANKS * i + rank;
    MPI_Type_create_darray(RANKS, rank, 1, (int[]){RANKS * EACH}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                           (int[]){1}, (int[]){RANKS}, MPI_ORDER_C, MPI_DOUBLE, &cyclic);
    MPI_Type_commit(&cyclic);
    EXPECT(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                         MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_DOUBLE, cyclic, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, mine, EACH, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    MPI_Irecv(&neighbour, 1, MPI_INT, (rank + 1) % RANKS, 0, WORLD, &requests[0]);
    MPI_File_iread_at(file, 0, all, RANKS * EACH, MPI_DOUBLE, &requests[1]);
    MPI_Isend(&rank, 1, MPI_INT, (rank + RANKS - 1) % RANKS, 0, WORLD, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&cyclic);
    EXPECT(neighbour == (rank + 1) % RANKS);
    for (int i = 0; i < RANKS * EACH; i++)
        EXPECT(all[i] == i);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    write_and_read(argv[1]);
    if (rank == 0)
        puts("the file holds each index");
    return MPI_Finalize();
}
