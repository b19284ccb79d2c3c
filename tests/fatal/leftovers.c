/* Derivatives that nobody takes, with default settings. */
#include "fatal.h"

#include <stdlib.h>
#include <unistd.h>

#define LOST "rank 1 has reversed a message more often than this rank"

static void send_to_rank_1(void)
{
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank == 0)
        OK(adjx_send(x, x + 1, 1, ADJX_F64, 1, 0, comm));
    if (rank == 1)
        OK(adjx_recv(y, y + 1, 1, ADJX_F64, 0, 0, comm, NULL));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
}

/* The receiver sweeps with the seeds 10 and 20, and the sender misses the first sweep. */
static void miss_the_first_sweep(void)
{
    send_to_rank_1();
    for (int seed = 10; seed <= 20; seed += 10) {
        y[1] = seed;
        if (rank != 0 || seed == 20)
            OK(adjx_tape_reverse(tapes[0]));
    }
    /* This message comes behind the adjoints. */
    if (rank < 2)
        OK(adjx_sendrecv(NULL, NULL, 0, ADJX_BYTE, 1 - rank, 1, NULL, NULL, 0, ADJX_BYTE, 1 - rank,
                         1, comm, NULL));
    MPI_Barrier(referee);
}

SCENARIO(plain_adjoint_is_left_when_the_tape_is_freed)
{
    miss_the_first_sweep();
    if (rank == 0)
        FAILS(adjx_tape_free(&tapes[0]), ADJX_ERR_MISMATCH, LOST);
}

SCENARIO(plain_adjoint_is_left_when_the_tape_is_truncated)
{
    miss_the_first_sweep();
    if (rank == 0)
        FAILS(adjx_tape_truncate(tapes[0], 0), ADJX_ERR_MISMATCH, LOST);
}

SCENARIO(plain_adjoint_comes_after_the_tape_is_gone)
{
    send_to_rank_1();
    if (rank == 0)
        OK(adjx_tape_free(&tapes[0]));
    MPI_Barrier(referee);
    if (rank == 0)
        FAILS(adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL), ADJX_ERR_MISMATCH, LOST);
    else
        (void)adjx_tape_reverse(tapes[0]); /* it may hear of the fault already */
}

/* The program goes on after MPI_Finalize, and would succeed. tests/launch fails a job that writes
 * to stderr, and here only the exit status may count. */
static void finalize_and_exit(void)
{
    (void)dup2(STDOUT_FILENO, STDERR_FILENO);
    MPI_Finalize();
    exit(0);
}

ENDING(plain_adjoint_is_left_in_mpi_finalize)
{
    miss_the_first_sweep();
    finalize_and_exit();
}

ENDING(plain_tangent_is_left_in_mpi_finalize)
{
    OK(adjx_comm_tangent(comm, 1));
    if (rank == 0)
        OK(adjx_send(x, x + 1, 1, ADJX_F64, 1, 0, comm));
    shift(1);
    finalize_and_exit();
}

/* Rank 0 ignores its fault, and the others wait for it in an MPI call of their own. */
ENDING(plain_fault_is_ignored_until_mpi_finalize)
{
    if (rank != 0)
        MPI_Barrier(referee);
    (void)adjx_recv(y, NULL, 1, ADJX_F64, 0, 0, comm, NULL);
    finalize_and_exit();
}
