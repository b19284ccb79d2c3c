/* Locks that cannot end well. */
#include "hear_of.h"

static adjx_win_t window;

static void open_window(void)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
}

static adjx_status_t put_to_rank_0(void)
{
    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 0, 0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window));
    return adjx_win_unlock(0, window);
}

/* Rank 1 has taken the seed that belongs to rank 2's put. */
SCENARIO(plain_access_after_the_sweep_began)
{
    open_window();
    if (rank == 1) {
        OK(put_to_rank_0());
        OK(adjx_tape_reverse(tapes[0]));
    }
    MPI_Barrier(referee);
    if (rank == 2)
        heard = put_to_rank_0();
    hear_of("record a barrier");
}

static adjx_status_t fail(void *data)
{
    (void)data;
    return ADJX_ERR_CALLBACK;
}

SCENARIO(plain_failed_sweep_with_locks)
{
    open_window();
    OK(put_to_rank_0());
    if (rank == 1)
        OK(adjx_tape_push(tapes[0], fail, NULL, 0));
    MPI_Barrier(referee);
    heard = adjx_tape_reverse(tapes[0]);
    hear_of("the gradient is incomplete");
}

static adjx_status_t succeed(void *data)
{
    (void)data;
    return ADJX_OK;
}

/* Rank 0's callback stands for a store, and has been reversed when the put arrives. */
SCENARIO(plain_access_after_the_owners_sweep)
{
    open_window();
    if (rank == 0) {
        OK(adjx_tape_push(tapes[0], succeed, NULL, 0));
        OK(adjx_tape_reverse(tapes[0]));
    }
    MPI_Barrier(referee);
    if (rank == 1)
        heard = put_to_rank_0();
    hear_of("after that rank had begun its sweep");
}

/* Rank 0's callback stands for a load of what was put, and the put has been reversed already. */
SCENARIO(plain_load_after_the_origins_sweep)
{
    open_window();
    if (rank == 1) {
        OK(put_to_rank_0());
        OK(adjx_tape_reverse(tapes[0]));
    }
    MPI_Barrier(referee);
    if (rank == 0) {
        OK(adjx_tape_push(tapes[0], succeed, NULL, 0));
        heard = adjx_tape_reverse(tapes[0]);
    }
    hear_of("while this rank was still recording");
}

/* Rank 1 skips sweep 1. */
SCENARIO(plain_skipped_sweep_with_locks)
{
    open_window();
    if (rank == 1)
        OK(put_to_rank_0());
    MPI_Barrier(referee);
    OK(adjx_tape_push(tapes[0], succeed, NULL, 0));
    MPI_Barrier(referee);
    OK(adjx_tape_set_label(tapes[0], rank == 1 ? 2 : 1));
    heard = adjx_tape_reverse(tapes[0]);
    hear_of("one has skipped a sweep");
}

/* Two tapes have an epoch each. Rank 1 skips the later one, and no sweep has a label. */
SCENARIO(plain_skipped_sweep_with_fences)
{
    open_window();
    for (int i = 0; i < 2; i++) {
        OK(adjx_comm_record(comm, tapes[i]));
        OK(adjx_win_fence(0, window));
        OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
        OK(adjx_win_fence(0, window));
    }
    heard = adjx_tape_reverse(tapes[rank != 1]);
    hear_of("reverses fence 2 of a window while another reverses fence 4");
}

/* Ranks 0 and 1 each hold the lock that the other asks for. One of the two is on a third rank. */
SCENARIO(plain_locks_in_opposite_orders)
{
    open_window();
    if (rank != 2)
        OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, rank + 1, 0, window));
    MPI_Barrier(referee);
    if (rank != 2)
        heard = adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 2 - rank, 0, window);
    hear_of("a lock on rank 2, behind rank 1");
}

/* Rank 2 put last, and skips its sweep. Rank 1's adjoint waits for it. */
SCENARIO(plain_later_access_is_never_reversed)
{
    open_window();
    for (int turn = 1; turn <= 2; turn++) {
        if (rank == turn)
            OK(put_to_rank_0());
        MPI_Barrier(referee);
    }
    if (rank == 1)
        heard = adjx_tape_reverse(tapes[0]);
    else
        heard = adjx_probe(1, 0, comm, NULL);
    hear_of("the adjoints of later accesses to rank 0, behind rank 2");
}

/* Rank 0's callback must follow the adjoint of rank 1's put, and rank 1 skips its sweep. */
SCENARIO(plain_owner_waits_for_a_skipped_sweep)
{
    open_window();
    OK(adjx_tape_push(tapes[0], succeed, NULL, 0));
    MPI_Barrier(referee);
    if (rank == 1)
        OK(put_to_rank_0());
    MPI_Barrier(referee);
    heard = rank == 0 ? adjx_tape_reverse(tapes[0]) : adjx_probe(0, 0, comm, NULL);
    hear_of("an access to its part of a window by rank 1");
}

SCENARIO(timeout_lock)
{
    open_window();
    if (rank == 1)
        OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 2, 0, window));
    MPI_Barrier(referee);
    if (rank == 0)
        FAILS(adjx_win_lock_all(0, window), ADJX_ERR_TIMEOUT, "a lock on rank 2");
}
