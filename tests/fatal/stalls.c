/* Waits that can never end, with default settings. */
#include "fatal.h"

#include <pthread.h>

/* Each rank waits for an adjoint that is on another tape than its neighbour reverses. */
SCENARIO(plain_message_tapes)
{
    adjx_tape_t third = ADJX_TAPE_NULL;
    OK(adjx_tape_create(&third));
    const adjx_tape_t all[] = {tapes[0], tapes[1], third};
    for (int i = 0; i < 3; i++) {
        OK(adjx_comm_record(comm, all[i]));
        shift(i);
    }
    ALL_HEAR(adjx_tape_reverse(all[rank]),
             "rank 1 waits in adjx_tape_reverse for the adjoint of the send to rank 2 with tag 1");
}

/* Rank 0 sent tag 7 in an earlier segment, so rank 1 waits in vain when both run this one again. */
SCENARIO(plain_recomputation)
{
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank == 0)
        OK(adjx_send(x, x + 1, 1, ADJX_F64, 1, 8, comm));
    ALL_HEAR(rank == 0 ? adjx_tape_reverse(tapes[0])
                       : adjx_recv(y, y + 1, 1, ADJX_F64, 0, 7, comm, NULL),
             "rank 1 waits in adjx_recv for a message from rank 0 with tag 7");
}

SCENARIO(plain_plan_directions)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    ALL_HEAR((rank == 0 ? adjx_transpose : adjx_apply)(halo, (void *[]){x}, NULL),
             "a plan's transposed message from rank 1");
}

SCENARIO(plain_all_send_first)
{
    ALL_HEAR(adjx_send(x, NULL, LARGE, ADJX_F64, next, 6, comm),
             "rank 1 waits in adjx_send for a send to rank 2 with tag 6");
}

static void *sleep_on_lock(void *lock)
{
    pthread_mutex_lock(lock);
    return NULL;
}

/* An idle worker, such as OpenMP's, cannot end these waits. */
SCENARIO(plain_beside_an_idle_thread)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, sleep_on_lock, &lock);
    ALL_HEAR(adjx_recv(y, NULL, 1, ADJX_F64, previous, 2, comm, NULL), "this wait can never end");
}

/* Rank 1 leaves out sweep 1, so its next step meets the others' sweep. */
static adjx_status_t run_time_loop(adjx_status_t (*step)(void))
{
    adjx_status_t status = adjx_comm_record(comm, tapes[0]);
    for (int label = 0; label < 3 && status == ADJX_OK; label++) {
        status = step();
        OK(adjx_tape_set_label(tapes[0], label));
        if (status == ADJX_OK && (rank != 1 || label != 1))
            status = adjx_tape_reverse(tapes[0]);
        if (status == ADJX_OK)
            status = adjx_tape_truncate(tapes[0], 0);
    }
    return status != ADJX_OK ? status : adjx_probe(ADJX_ANY_SOURCE, 9, comm, NULL);
}

static adjx_status_t gather_on_rank_1(void)
{
    if (rank != 1)
        return adjx_send(x, x + 1, 1, ADJX_F64, 1, 0, comm);
    const adjx_status_t status = adjx_recv(y, y + 1, 1, ADJX_F64, 0, 0, comm, NULL);
    return status != ADJX_OK ? status : adjx_recv(y, y + 1, 1, ADJX_F64, 2, 0, comm, NULL);
}

static adjx_status_t add_up(void)
{
    return sum(1, ADJX_F64, ADJX_SUM);
}

SCENARIO(plain_time_loop_of_messages_skips_a_sweep)
{
    ALL_HEAR(run_time_loop(gather_on_rank_1),
             "rank 1 waits in adjx_recv for a message from rank 0");
}

ENDING(plain_time_loop_of_sums_skips_a_sweep)
{
    OK(run_time_loop(add_up));
}

/* On 4 ranks. Each rank's neighbour in one direction waits in the same collective. */
ENDING(plain_half_of_the_ranks_skip_a_sweep)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(add_up());
    OK(rank < 2 ? adjx_tape_reverse(tapes[0]) : add_up());
}

static void pause_during(int paused_rank, adjx_op_t op)
{
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank == paused_rank)
        OK(adjx_tape_pause(tapes[0]));
    OK(sum(1, ADJX_F64, op));
    if (rank == paused_rank)
        OK(adjx_tape_resume(tapes[0]));
}

/* Ranks 0 and 2 are inside MPI for good. */
SCENARIO(plain_one_rank_pauses_before_a_sum)
{
    pause_during(1, ADJX_SUM);
    OK(adjx_tape_reverse(tapes[0]));
    FAILS(adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL), ADJX_ERR_MISMATCH,
          "That rank was recording when it called the allreduce, and rank 1 was plain");
    declare_verified();
}

ENDING(plain_one_rank_pauses_and_goes_on_to_mpi)
{
    pause_during(1, ADJX_SUM);
    OK(adjx_tape_reverse(tapes[0]));
}

/* A recorded product makes other MPI calls than a plain one. */
ENDING(plain_one_rank_pauses_before_a_product)
{
    pause_during(1, ADJX_PROD);
}

/* No sweep would notice this, because the adjoint of a replicated call is local. */
ENDING(plain_one_rank_pauses_before_a_replicated_sum)
{
    OK(adjx_comm_record(comm, rank == 1 ? ADJX_TAPE_NULL : tapes[0]));
    OK(adjx_allreduce_replicated(x, x + 4, y, y + 4, 1, ADJX_F64, ADJX_SUM, comm));
}

ENDING(plain_one_rank_is_in_tangent_mode)
{
    OK(adjx_comm_tangent(comm, rank == 0));
    OK(add_up());
}

ENDING(plain_ranks_call_different_collectives)
{
    OK(rank == 0 ? adjx_barrier(comm) : add_up());
}

/* Every rank reverses as many sums, so no wait stalls. */
SCENARIO(plain_each_rank_pauses_before_another_sum)
{
    for (int paused_rank = 0; paused_rank < 3; paused_rank++)
        pause_during(paused_rank, ADJX_SUM);
    ALL_HEAR(adjx_tape_reverse(tapes[0]), "reverses the communicator's collective");
}

SCENARIO(plain_tapes_of_a_sum_of_floats)
{
    for (int i = 0; i < 2; i++) {
        OK(adjx_comm_record(comm, tapes[i]));
        OK(sum(3, ADJX_F32, ADJX_SUM));
    }
    ALL_HEAR(adjx_tape_reverse(tapes[rank == 1]), "reverse the same tapes");
}

SCENARIO(plain_tapes_of_a_broadcast)
{
    for (int i = 0; i < 2; i++) {
        OK(adjx_comm_record(comm, tapes[i]));
        OK(adjx_bcast(x, x + 1, 1, ADJX_F64, 0, comm));
    }
    ALL_HEAR(adjx_tape_reverse(tapes[rank == 1]), "reverse the same tapes");
}
