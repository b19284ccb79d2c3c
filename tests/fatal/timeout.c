/* Waits that ADJX_TIMEOUT ends. */
#include "fatal.h"

SCENARIO(timeout_messages)
{
    OK(adjx_issend(x, NULL, 1, ADJX_F64, next, 1, comm, &request));
    char words[128];
    (void)snprintf(
        words, sizeof words,
        "for a message from rank %d with tag 2; open requests: a send to rank %d with tag 1",
        previous, next);
    FAILS(adjx_recv(y, NULL, 1, ADJX_F64, previous, 2, comm, NULL), ADJX_ERR_TIMEOUT, words);
    FAILS(adjx_wait(&request, NULL), ADJX_ERR_TIMEOUT, words);
}

SCENARIO(timeout_sweep)
{
    OK(adjx_comm_record(comm, tapes[0]));
    shift(4);
    if (rank == 0)
        FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_TIMEOUT,
              "the adjoint of the send to rank 1 with tag 4");
}

SCENARIO(timeout_collective)
{
    if (rank == 0)
        FAILS(sum(1, ADJX_F64, ADJX_SUM), ADJX_ERR_TIMEOUT,
              "the allreduce; not yet in it: rank 1, 2");
}

SCENARIO(timeout_fence)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    if (rank == 1)
        FAILS(adjx_win_fence(0, window), ADJX_ERR_TIMEOUT, "at a fence");
}

SCENARIO(timeout_window_free)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    if (rank == 1)
        FAILS(adjx_win_free(&window), ADJX_ERR_TIMEOUT, "to free it");
}

SCENARIO(timeout_other_waits)
{
    size_t index = 0;
    if (rank == 0) {
        FAILS(adjx_ssend(x, NULL, 1, ADJX_F64, 1, 1, comm), ADJX_ERR_TIMEOUT,
              "a send to rank 1 with tag 1");
    } else if (rank == 1) {
        FAILS(adjx_probe(2, 2, comm, NULL), ADJX_ERR_TIMEOUT, "rank 2 with tag 2");
    } else {
        OK(adjx_irecv(y, NULL, 1, ADJX_F64, 0, 3, comm, &request));
        FAILS(adjx_waitany(1, &request, &index, NULL), ADJX_ERR_TIMEOUT, "rank 0 with tag 3");
    }
}

SCENARIO(timeout_reversals)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    OK(adjx_comm_record(comm, tapes[0]));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_comm_record(comm, tapes[1]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    if (rank == 0)
        FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_TIMEOUT, "the allreduce's adjoint");
    else if (rank == 1)
        FAILS(adjx_tape_reverse(tapes[1]), ADJX_ERR_TIMEOUT, "fence");
    else
        FAILS(adjx_transpose(halo, (void *[]){x}, NULL), ADJX_ERR_TIMEOUT,
              "a plan's transposed message from rank");
}

SCENARIO(timeout_init)
{
    OK(adjx_finalize());
    if (rank == 2)
        FAILS(adjx_init(NULL), ADJX_ERR_TIMEOUT, "the other ranks to call adjx_init");
}

/* One way on each of two ranks. */
SCENARIO(timeout_set_up)
{
    MPI_Comm spare = MPI_COMM_NULL;
    adjx_plan_t plan = ADJX_PLAN_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &spare);
    if (rank == 0)
        FAILS(adjx_comm_from_mpi(spare, &comm), ADJX_ERR_TIMEOUT, "the communicator's other ranks");
    else if (rank == 1)
        FAILS(adjx_plan_compile("let a = 1", 9, NULL, comm, &plan), ADJX_ERR_TIMEOUT,
              "adjx_plan_compile");
}

SCENARIO(timeout_finalize)
{
    if (rank == 2)
        FAILS(adjx_finalize(), ADJX_ERR_TIMEOUT, "the other ranks to finalize");
}
