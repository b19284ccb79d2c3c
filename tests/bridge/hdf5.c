/* Usage: hdf5 FILE. Each rank writes its columns of a compressed dataset, which makes the ranks
 * exchange chunks, and reads it all. On 3 ranks. */
#include "expect.h"

#include <hdf5.h>

enum {
    RANKS = 3,
    ROWS = 64,
    EACH = 20,
    COLUMNS = RANKS * EACH
};

static void write_columns(hid_t file, hid_t collectively, int rank)
{
    static double mine[ROWS][EACH];
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < EACH; i++)
            mine[row][i] = row * COLUMNS + rank * EACH + i;
    const hid_t whole = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL);
    const hid_t part = H5Screate_simple(2, (hsize_t[]){ROWS, EACH}, NULL);
    const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(layout, 2, (hsize_t[]){16, 16});
    H5Pset_deflate(layout, 1);
    const hid_t field =
        H5Dcreate2(file, "field", H5T_NATIVE_DOUBLE, whole, H5P_DEFAULT, layout, H5P_DEFAULT);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, (hsize_t[]){0, (hsize_t)rank * EACH}, NULL,
                        (hsize_t[]){ROWS, EACH}, NULL);
    EXPECT(H5Dwrite(field, H5T_NATIVE_DOUBLE, part, whole, collectively, mine) >= 0);
    H5Dclose(field);
}

int main(int argc, char **argv)
{
    static double all[ROWS * COLUMNS];
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const hid_t in_parallel = H5Pcreate(H5P_FILE_ACCESS);
    const hid_t collectively = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(in_parallel, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(collectively, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, in_parallel);
    write_columns(file, collectively, rank);
    EXPECT(H5Fclose(file) >= 0);
    file = H5Fopen(argv[1], H5F_ACC_RDONLY, in_parallel);
    const hid_t field = H5Dopen2(file, "field", H5P_DEFAULT);
    EXPECT(H5Dread(field, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, collectively, all) >= 0);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        EXPECT(all[i] == i);
    if (rank == 0)
        printf("the field takes %llu bytes\n", (unsigned long long)H5Dget_storage_size(field));
    H5close();
    return MPI_Finalize();
}
