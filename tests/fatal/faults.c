/* Limits, and faults with neither diagnosis. */
#include "fatal.h"

SCENARIO(staging_limit)
{
    static char block[4000];
    if (rank == 0) {
        FAILS(adjx_bsend(x, NULL, LARGE, ADJX_F64, 1, 0, comm), ADJX_ERR_NO_MEMORY,
              "raise ADJX_STAGING_MIB");
        /* Rank 1 receives none of these, so it must keep them. */
        while ((heard = adjx_ssend(NULL, NULL, 0, ADJX_BYTE, 1, 1, comm)) == ADJX_OK)
            (void)adjx_send(block, NULL, sizeof block, ADJX_BYTE, 1, 0, comm);
    }
    while (rank != 0 &&
           (heard = adjx_recv(NULL, NULL, 0, ADJX_BYTE, 0, 1, comm, NULL)) == ADJX_OK) {
    }
    FAILS(heard, rank == 1 ? ADJX_ERR_NO_MEMORY : ADJX_ERR_PEER,
          "a message that came before its receive; raise ADJX_STAGING_MIB");
}

/* The other ranks join none of these, so a call that entered MPI would stay there. */
SCENARIO(fault_before_collectives)
{
    const char *const cause = "raise ADJX_STAGING_MIB";
    adjx_win_t window = ADJX_WIN_NULL;
    adjx_plan_t plan = ADJX_PLAN_NULL;
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    OK(sum(1, ADJX_F64, ADJX_PROD));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    MPI_Barrier(referee);
    staging_limit();
    if (rank != 1)
        return;
    FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_NO_MEMORY, cause);
    FAILS(sum(1, ADJX_F64, ADJX_SUM), ADJX_ERR_NO_MEMORY, cause);
    FAILS(sum(1, ADJX_F64, ADJX_MAX), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_barrier(comm), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_fence(0, window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_free(&window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_create(y, NULL, sizeof y, 8, comm, &window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_plan_compile("let a = 1", 9, NULL, comm, &plan), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm), ADJX_ERR_NO_MEMORY, cause);
}

/* Rank 1 runs out of staging in the referee's barrier, which rank 0 reaches only when told so. */
SCENARIO(fault_inside_mpi)
{
    static char block[4000];
    if (rank != 0)
        return;
    for (int i = 0; i < 400 && heard == ADJX_OK; i++)
        heard = adjx_send(block, NULL, sizeof block, ADJX_BYTE, 1, 0, comm);
    FAILS(adjx_recv(y, NULL, 1, ADJX_F64, 1, 0, comm, NULL), ADJX_ERR_PEER,
          "a message that came before its receive");
}

SCENARIO(fault_fence_meets_free)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    heard = rank == 1 ? adjx_win_free(&window) : adjx_win_fence(0, window);
    FAILS(heard, heard == ADJX_ERR_PEER ? heard : ADJX_ERR_MISMATCH,
          "freeing a window while others are at a fence");
}
