/* Alltoallw and distributed arrays. */
#include "harness.h"

enum {
    ROWS = 4,
    COLUMNS = 3
};

/* From slabs of two rows to slabs of two columns and of one. With the values as seeds, da = a. */
TEST(collective, pencil_transpose, 2)
{
    const size_t columns = 2 - (size_t)rank;
    double *const a = ramp(2 * (size_t)COLUMNS, 2 * COLUMNS * rank, 1);
    double da[2 * COLUMNS] = {0};
    double b[ROWS * 2];
    double db[ROWS * 2];
    adjx_type_t slabs[2];
    for (size_t to = 0; to < 2; to++)
        OK(adjx_type_create_subarray(2, (size_t[]){2, COLUMNS}, (size_t[]){2, 2 - to},
                                     (size_t[]){0, 2 * to}, ADJX_ORDER_C, ADJX_F64, &slabs[to]));
    OK(adjx_alltoallw(a, da, (size_t[]){1, 1}, (ptrdiff_t[]){0, 0}, slabs, b, db,
                      (size_t[]){2 * columns, 2 * columns},
                      (ptrdiff_t[]){0, (ptrdiff_t)(2 * columns * sizeof *b)},
                      (adjx_type_t[]){ADJX_F64, ADJX_F64}, comm));
    for (size_t to = 0; to < 2; to++)
        OK(adjx_type_free(&slabs[to]));
    for (size_t row = 0; row < ROWS; row++)
        for (size_t column = 0; column < columns; column++)
            EXPECT_EQUAL(b[row * columns + column],
                         (double)(row * COLUMNS + 2 * (size_t)rank + column));
    memcpy(db, b, ROWS * columns * sizeof *b);
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(da, a, 2 * (size_t)COLUMNS, 0);
}

/* Doubles go up an open chain, and a float with an integer goes down. */
TEST(collective, neighbours_with_types_of_their_own, 0)
{
    typedef struct {
        double number;
        float single;
        int32_t index;
    } cell_t;
    cell_t x = {rank + 0.5, (float)rank, -rank};
    cell_t y = {-1, -1, 1};
    cell_t dx = {0};
    cell_t dy = {rank + 1, (float)rank + 2, 0};
    MPI_Comm line = MPI_COMM_NULL;
    adjx_comm_t chain = ADJX_COMM_NULL;
    adjx_request_t request = ADJX_REQUEST_NULL;
    MPI_Cart_create(world, 1, &size, (int[]){0}, 0, &line);
    OK(adjx_comm_from_mpi(line, &chain));
    OK(adjx_comm_record(chain, tape));
    /* The displacements count from the float. */
    OK(adjx_neighbor_alltoallw_init(&x.single, &dx.single, (size_t[]){1, 1}, (ptrdiff_t[]){0, -8},
                                    (adjx_type_t[]){ADJX_F32_I32, ADJX_F64}, &y, &dy,
                                    (size_t[]){1, 1}, (ptrdiff_t[]){0, 8},
                                    (adjx_type_t[]){ADJX_F64, ADJX_F32_I32}, chain, &request));
    OK(adjx_start(&request));
    FAILS(adjx_request_free(&request), ADJX_ERR_STATE, "collective");
    OK(adjx_wait(&request, NULL));
    OK(adjx_request_free(&request));
    OK(adjx_tape_reverse(tape));
    const bool is_last = rank == size - 1;
    EXPECT_EQUAL(y.number, rank > 0 ? rank - 0.5 : -1);
    EXPECT(y.single == (float)(is_last ? -1 : rank + 1) && y.index == (is_last ? 1 : -rank - 1));
    EXPECT_EQUAL(dx.number, is_last ? 0 : rank + 2);
    EXPECT_EQUAL(dx.single, rank > 0 ? rank + 1 : 0);
    OK(adjx_comm_free(&chain));
    MPI_Comm_free(&line);
}

TEST(collective, typed_parts_are_checked, 1)
{
    double x[2] = {1, 2};
    double y[2] = {0, 0};
    const size_t one = 1;
    const ptrdiff_t zero = 0;
    FAILS(adjx_alltoallw(x, NULL, &one, &zero, NULL, y, NULL, &one, &zero, &(adjx_type_t){ADJX_F64},
                         comm),
          ADJX_ERR_ARGUMENT, "types of x are NULL");
    FAILS(adjx_alltoallw(x, NULL, &one, &zero, &(adjx_type_t){ADJX_F64}, y, NULL, &one, &zero,
                         &(adjx_type_t){ADJX_F32}, comm),
          ADJX_ERR_ARGUMENT, "own part has 8 bytes");
    FAILS(adjx_gather(x, NULL, sizeof x, ADJX_BYTE, y, NULL, 2, ADJX_F64, 0, comm),
          ADJX_ERR_ARGUMENT, "same elements");
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_gather(x, NULL, sizeof x, ADJX_BYTE, y, NULL, 2, ADJX_F64, 0, comm));
    EXPECT_VALUES(y, 1, 2);
}

/* Rows 0 to 2 of 5, and columns 2, 3 and 6 of 7. */
TEST(collective, a_distributed_array_has_its_ranks_share, 1)
{
    double *const x = ramp(35, 0, 1);
    double *const dx = ramp(35, 0, 0);
    double y[9];
    double *const dy = ramp(9, 1, 1);
    const size_t sizes[] = {5, 7};
    const size_t grid[] = {2, 2};
    const adjx_distribution_t how[] = {ADJX_DISTRIBUTE_BLOCK, ADJX_DISTRIBUTE_CYCLIC};
    adjx_type_t share = ADJX_TYPE_NULL;
    FAILS(adjx_type_create_darray(4, 2, sizes, how, NULL, grid, ADJX_ORDER_C, ADJX_F64, &share),
          ADJX_ERR_ARGUMENT, "rank is 4");
    FAILS(adjx_type_create_darray(1, 2, sizes, how, (size_t[]){2, 2}, grid, ADJX_ORDER_C, ADJX_F64,
                                  &share),
          ADJX_ERR_ARGUMENT, "do not cover");
    OK(adjx_type_create_darray(1, 2, sizes, how, (size_t[]){0, 2}, grid, ADJX_ORDER_C, ADJX_F64,
                               &share));
    OK(adjx_allgather(x, dx, 1, share, y, dy, 9, ADJX_F64, comm));
    OK(adjx_type_free(&share));
    EXPECT_VALUES(y, 2, 3, 6, 9, 10, 13, 16, 17, 20);
    OK(adjx_tape_reverse(tape));
    for (size_t i = 0; i < 9; i++)
        EXPECT_EQUAL(dx[(size_t)y[i]], (double)i + 1);
}
