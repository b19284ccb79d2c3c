/* Locks that cannot end well. */
#include "fatal.h"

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

static void hear_of(const char *words)
{
    heard = heard != ADJX_OK ? heard : adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL);
    FAILS(heard == ADJX_OK ? ADJX_ERR_PEER : heard, heard, words);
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

SCENARIO(timeout_lock)
{
    open_window();
    if (rank == 1)
        OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 2, 0, window));
    MPI_Barrier(referee);
    if (rank == 0)
        FAILS(adjx_win_lock_all(0, window), ADJX_ERR_TIMEOUT, "a lock on rank 2");
}
