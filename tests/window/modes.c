/* Ranks that pass one fence in different modes. */
#include "kinds.h"

TEST(window, a_fence_fails_on_all_ranks_if_one_has_paused, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    if (rank == 1)
        OK(adjx_tape_pause(tape));
    FAILS(adjx_win_fence(0, window.win), ADJX_ERR_MISMATCH,
          "rank 0 is recording and rank 1 is not");
    OK(adjx_win_free(&window.win));
}

/* Rank 1's put would leave a stale tangent in rank 0's shadow. */
TEST(window, a_fence_fails_on_all_ranks_if_one_has_no_tangents, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    double x[2] = {1, 1};
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, rank == 0));
    OK(adjx_win_fence(0, window.win));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, 1 - rank, 0, 1, ADJX_F64, window.win));
    FAILS(adjx_win_fence(0, window.win), ADJX_ERR_MISMATCH,
          "rank 0 is in tangent mode and rank 1 is not");
    OK(adjx_win_free(&window.win));
}
