/* Usage: petsc [macros]. PETSc solves Poisson's equation on a grid. PETSc's header also turns MPI's
 * names into macros, and with an argument only those are used. */
#include "expect.h"

#include <petscdmda.h>
#include <petscksp.h>

static void exchange_through_macros(void)
{
    int rank = 0;
    int size = 0;
    double theirs = -1;
    MPI_Request requests[2];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const double mine = rank;
    EXPECT(MPI_Recv_init(&theirs, 1, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD,
                         &requests[0]) == 0);
    EXPECT(MPI_Send_init(&mine, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
                         &requests[1]) == 0);
    EXPECT(MPI_Startall(2, requests) == 0);
    EXPECT(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == 0);
    EXPECT(theirs == (rank + 1) % size);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static PetscErrorCode assemble(DM grid, Mat matrix)
{
    const PetscScalar weights[] = {4, -1, -1, -1, -1};
    DMDALocalInfo info;
    PetscCall(DMDAGetLocalInfo(grid, &info));
    for (PetscInt j = info.ys; j < info.ys + info.ym; j++)
        for (PetscInt i = info.xs; i < info.xs + info.xm; i++) {
            const MatStencil places[] = {{.j = j, .i = i},
                                         {.j = j - 1, .i = i},
                                         {.j = j + 1, .i = i},
                                         {.j = j, .i = i - 1},
                                         {.j = j, .i = i + 1}};
            const PetscBool is_edge = i == 0 || j == 0 || i == info.mx - 1 || j == info.my - 1;
            PetscCall(MatSetValuesStencil(matrix, 1, places, is_edge ? 1 : 5, places, weights,
                                          INSERT_VALUES));
        }
    PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    return MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY);
}

/* The right-hand side is made from a solution of all ones. */
static PetscErrorCode solve(DM grid, Mat matrix)
{
    Vec x = NULL;
    Vec b = NULL;
    KSP solver = NULL;
    PetscInt iterations = 0;
    PetscReal error = 0;
    PetscCall(DMCreateGlobalVector(grid, &x));
    PetscCall(VecDuplicate(x, &b));
    PetscCall(VecSet(x, 1));
    PetscCall(MatMult(matrix, x, b));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetTolerances(solver, 1e-9, 0, PETSC_DEFAULT, 1000));
    PetscCall(KSPSetFromOptions(solver));
    PetscCall(KSPSolve(solver, b, x));
    PetscCall(KSPGetIterationNumber(solver, &iterations));
    PetscCall(VecShift(x, -1));
    PetscCall(VecNorm(x, NORM_INFINITY, &error));
    EXPECT(error < 1e-6);
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%d iterations, error %.3e\n", (int)iterations, error));
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&x));
    return VecDestroy(&b);
}

static PetscErrorCode use_petsc(void)
{
    DM grid = NULL;
    Mat matrix = NULL;
    PetscCall(PetscInitializeNoArguments());
    PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR,
                           40, 40, PETSC_DECIDE, PETSC_DECIDE, 1, 1, NULL, NULL, &grid));
    PetscCall(DMSetUp(grid));
    PetscCall(DMCreateMatrix(grid, &matrix));
    PetscCall(assemble(grid, matrix));
    PetscCall(solve(grid, matrix));
    PetscCall(MatDestroy(&matrix));
    PetscCall(DMDestroy(&grid));
    return PetscFinalize();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    exchange_through_macros();
    if (argc == 1)
        EXPECT(use_petsc() == 0);
    return MPI_Finalize();
}
