/* Waits for a rank that has gone on to adjx_finalize, with and without ADJX_CHECK. */
#include "fatal.h"

/* Rank 0 waits and must hear these words. The others finalize. */
#define ALONE(call, words)         \
    do {                           \
        if (rank == 0) {           \
            ALL_HEAR(call, words); \
            declare_verified();    \
        }                          \
        (void)adjx_finalize();     \
    } while (0)

/* Ranks 0 and 2 are inside MPI for good, so only rank 1 can tell. */
#define WITHOUT_RANK_1(call, words)                                                               \
    do {                                                                                          \
        if (rank == 1) {                                                                          \
            FAILS(adjx_finalize(), ADJX_ERR_MISMATCH, words "; rank 1 has called adjx_finalize"); \
            declare_verified();                                                                   \
        }                                                                                         \
        OK(call);                                                                                 \
    } while (0)

SCENARIO(plain_sender_has_finalized)
{
    ALONE(adjx_recv(y, NULL, 1, ADJX_F64, 1, 3, comm, NULL),
          "a message from rank 1 with tag 3; rank 1 has called adjx_finalize");
}

SCENARIO(check_receiver_has_finalized)
{
    ALONE(adjx_send(x, NULL, LARGE, ADJX_F64, 1, 3, comm),
          "adjx_send for a send to rank 1 with tag 3; rank 1 has called adjx_finalize");
}

SCENARIO(plain_receiver_has_freed_the_communicator)
{
    if (rank == 0)
        ALL_HEAR(adjx_ssend(x, NULL, 1, ADJX_F64, 1, 3, comm), "rank 1 has freed the communicator");
    OK(adjx_comm_free(&comm));
}

SCENARIO(check_collective_is_skipped)
{
    if (rank != 2)
        ALL_HEAR(sum(1, ADJX_F64, ADJX_SUM),
                 "adjx_allreduce for the allreduce; rank 2 has called adjx_finalize");
    OK(adjx_comm_free(&comm));
    ALL_HEAR(adjx_finalize(), "rank 2 has called adjx_finalize");
}

/* The probe must pass rank 1, which has done its part and freed the communicator. */
SCENARIO(plain_collective_is_skipped_further_round)
{
    if (rank != 2)
        OK(adjx_gather(x, NULL, 1, ADJX_F64, y, NULL, 1, ADJX_F64, 0, comm));
    OK(adjx_comm_free(&comm));
    heard = adjx_finalize();
    if (rank == 2) {
        FAILS(heard, ADJX_ERR_MISMATCH,
              "adjx_gather for the gather; rank 2 has called adjx_finalize");
        declare_verified();
    }
}

SCENARIO(plain_collective_is_skipped)
{
    WITHOUT_RANK_1(sum(1, ADJX_F64, ADJX_SUM), "adjx_allreduce for the allreduce");
}

SCENARIO(plain_fence_is_skipped)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    WITHOUT_RANK_1(adjx_win_fence(0, window), "at a fence");
}

SCENARIO(plain_plan_is_skipped)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    ALONE(adjx_apply(halo, (void *[]){x}, NULL),
          "a plan's message from rank 1; rank 1 has called adjx_finalize");
}

/* Without labels, a skipped sweep shows when the others reach their last one. */
SCENARIO(plain_last_sweep_of_a_message)
{
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank < 2)
        OK(rank == 0 ? adjx_send(x, x + 1, 1, ADJX_F64, 1, 4, comm)
                     : adjx_recv(y, y + 1, 1, ADJX_F64, 0, 4, comm, NULL));
    OK(adjx_tape_reverse(tapes[0]));
    ALONE(adjx_tape_reverse(tapes[0]),
          "the adjoint of the send to rank 1 with tag 4; rank 1 has called adjx_finalize");
}

SCENARIO(check_last_sweep_of_a_collective)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_tape_reverse(tapes[0]));
    ALONE(adjx_tape_reverse(tapes[0]),
          "adjx_tape_reverse for the allreduce's adjoint; rank 1 has called adjx_finalize");
}

SCENARIO(plain_last_sweep_of_a_collective)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_tape_reverse(tapes[0]));
    WITHOUT_RANK_1(adjx_tape_reverse(tapes[0]), "the allreduce's adjoint");
}
