/* Usage: window_rules [MISTAKE]. Windows, as Enzyme would run them. On 3 ranks. */
#include "rules.h"

static void synchronise(int call, MPI_Win win, int target)
{
    adjx_mpi_stage_window(call, win, 0, MPI_OP_NULL, MPI_LOCK_EXCLUSIVE, 0);
    adjx_mpi_stage_side(ADJX_MPI_X, 0, NULL, NULL, MPI_BYTE, target, 0);
    run(NONE, NONE, NONE, NONE);
}

static void touch(int call, MPI_Op op, double *data, double *shadow, int target, MPI_Win win,
                  MPI_Win dwin)
{
    adjx_mpi_stage_window(call, win, 0, op, 0, 0);
    adjx_mpi_stage_side(ADJX_MPI_X, 1, NULL, NULL, MPI_DOUBLE, target, 0);
    adjx_mpi_stage_side(ADJX_MPI_Y, 1, NULL, NULL, MPI_DOUBLE, target, 0);
    if (call == ADJX_MPI_GET)
        run(win, dwin, data, shadow);
    else
        run(data, shadow, win, dwin);
}

static void barrier(void)
{
    adjx_mpi_stage(ADJX_MPI_BARRIER, ADJX_MPI_BLOCKING, WORLD, MPI_OP_NULL, NULL, NULL);
    run(NONE, NONE, NONE, NONE);
}

/* Each rank puts x to the next. Then all add x to rank 0's, and get the result:
 * y = x2 + x0 + x1 + x2. With `frees`, the window ends before the sweep. */
static void differentiate(MPI_Win win, MPI_Win dwin, int frees)
{
    double x = rank + 1;
    double dx = is_forward_mode ? 10 * x : 0;
    double y = 0;
    double dy = 0;
    synchronise(ADJX_MPI_WIN_FENCE, win, 0);
    touch(ADJX_MPI_PUT, MPI_OP_NULL, &x, &dx, (rank + 1) % 3, win, dwin);
    synchronise(ADJX_MPI_WIN_FENCE, win, 0);
    synchronise(ADJX_MPI_WIN_LOCK, win, 0);
    for (const double end = MPI_Wtime() + 0.002; MPI_Wtime() < end;) { /* the others wait in adjx */
    }
    touch(ADJX_MPI_ACCUMULATE, MPI_SUM, &x, &dx, 0, win, dwin);
    synchronise(ADJX_MPI_WIN_UNLOCK, win, 0);
    barrier();
    synchronise(ADJX_MPI_WIN_LOCK_ALL, win, 0);
    touch(ADJX_MPI_GET, MPI_OP_NULL, &y, &dy, 0, win, dwin);
    synchronise(ADJX_MPI_WIN_FLUSH_LOCAL, win, 0);
    expect(y, 9);
    expect(dy, is_forward_mode ? 90 : 0);
    synchronise(ADJX_MPI_WIN_UNLOCK_ALL, win, 0);
    if (frees) {
        adjx_mpi_stage_memory(ADJX_MPI_WIN_FREE, 0, 0, MPI_INFO_NULL, WORLD, &win);
        run(NONE, NONE, NONE, NONE);
    } else {
        barrier();
    }
    dy = rank + 1;
    reverse();
    if (!is_forward_mode)
        expect(dx, rank == 2 ? 12 : 6);
}

static MPI_Win allocate(void)
{
    double *memory = NULL;
    MPI_Win win = MPI_WIN_NULL;
    MPI_Win_allocate(sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &memory, &win);
    *memory = 0; /* NOLINT(clang-analyzer-core.NullDereference): the staged call sets it */
    return win;
}

static void find_the_shadow_in_each_way(void)
{
    double memory[2] = {0, 0};
    double *pointers[2] = {NULL, NULL};
    MPI_Win win = allocate();
    MPI_Win dwin = allocate();
    differentiate(win, dwin, 0);
    MPI_Win_free(&dwin);
    adjx_mpi_win_set_shadow(win, memory);
    differentiate(win, win, 1);

    memory[0] = 0;
    adjx_mpi_stage_memory(ADJX_MPI_WIN_CREATE, sizeof *memory, 1, MPI_INFO_NULL, WORLD, &win);
    run(NONE, NONE, &memory[1], &memory[0]);
    differentiate(win, NULL, 1);
    adjx_mpi_stage_memory(ADJX_MPI_WIN_ALLOCATE, sizeof *memory, 1, MPI_INFO_NULL, WORLD, &win);
    run(NONE, NONE, &pointers[0], &pointers[1]);
    expect(pointers[1] != NULL && pointers[1] != pointers[0], 1);
    differentiate(win, NULL, 1);
}

/* Each must end the job. */
static void make_mistake(const char *mistake)
{
    double data[2] = {0, 0};
    MPI_Win win = allocate();
    MPI_Win dwin = allocate();
    MPI_Win_lock_all(0, win);
    if (strcmp(mistake, "shadowless") == 0)
        touch(ADJX_MPI_GET, MPI_OP_NULL, data, data + 1, 0, win, win);
    if (strcmp(mistake, "maximum") == 0)
        touch(ADJX_MPI_ACCUMULATE, MPI_MAX, data, data + 1, 0, win, dwin);
    if (strcmp(mistake, "fetch") == 0)
        touch(ADJX_MPI_FETCH_AND_OP, MPI_SUM, data, data + 1, 0, win, dwin);
    adjx_mpi_stage_query(win, 0, &(MPI_Aint){0}, &(int){0});
    if (strcmp(mistake, "request") == 0)
        adjx_mpi_stage_refusal("MPI_Rput");
    run(NONE, NONE, data, data + 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (argc > 1)
        make_mistake(argv[1]);
    for (is_forward_mode = 0; is_forward_mode < 2; is_forward_mode++)
        find_the_shadow_in_each_way();
    return MPI_Finalize();
}
