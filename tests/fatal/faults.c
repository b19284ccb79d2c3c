/* Faults with neither diagnosis. */
#include "fatal.h"

#define CAUSE "bytes for an arriving message"

/* Rank 1 has no room to unpack 16 TiB. Neither buffer is ever touched. */
static void overwhelm_rank_1(void)
{
    const size_t count = (size_t)1 << 41;
    adjx_type_t spaced = ADJX_TYPE_NULL;
    OK(adjx_type_create_resized(ADJX_F64, 0, 16, &spaced));
    if (rank == 1)
        OK(adjx_irecv(y, NULL, count, spaced, 0, 0, comm, &request));
    MPI_Barrier(referee);
    if (rank == 0)
        OK(adjx_isend(x, NULL, count, ADJX_F64, 1, 0, comm, &request));
}

SCENARIO(fault_in_an_arrival)
{
    overwhelm_rank_1();
    FAILS(adjx_recv(NULL, NULL, 0, ADJX_BYTE, 0, 1, comm, NULL),
          rank == 1 ? ADJX_ERR_NO_MEMORY : ADJX_ERR_PEER, CAUSE);
}

/* The other ranks join none of these, so a call that entered MPI would stay there. */
SCENARIO(fault_before_collectives)
{
    const char *const cause = CAUSE;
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
    fault_in_an_arrival();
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

/* Rank 1 runs out of memory in the referee's barrier, which rank 0 reaches only when told so. */
SCENARIO(fault_inside_mpi)
{
    overwhelm_rank_1();
    if (rank == 0)
        FAILS(adjx_recv(y, NULL, 1, ADJX_F64, 1, 0, comm, NULL), ADJX_ERR_PEER, CAUSE);
}

SCENARIO(fault_fence_meets_free)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    heard = rank == 1 ? adjx_win_free(&window) : adjx_win_fence(0, window);
    FAILS(heard, heard == ADJX_ERR_PEER ? heard : ADJX_ERR_MISMATCH,
          "freeing a window while others are at a fence");
}
