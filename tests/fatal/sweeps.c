/* Ranks that disagree in a sweep, where that is a fault. */
#include "fatal.h"

/* Rank 1 leaves out sweep 2. A rank that does not depend on it hears in its next wait. */
static void skip_a_sweep(void)
{
    OK(adjx_tape_set_label(tapes[0], 1));
    OK(adjx_tape_reverse(tapes[0]));
    MPI_Barrier(referee);
    OK(adjx_tape_set_label(tapes[0], rank == 1 ? 3 : 2));
    heard = adjx_tape_reverse(tapes[0]);
    if (heard == ADJX_OK && rank == 2)
        heard = adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL);
    ALL_HEAR(heard, "so one has skipped a sweep");
    FAILS(heard, heard, "sweep 2");
    FAILS(heard, heard, "sweep 3");
}

static void skip_a_sum(size_t count)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, x, x + count, count, ADJX_F64, ADJX_SUM, comm));
    skip_a_sweep();
}

SCENARIO(plain_labels_of_a_message)
{
    OK(adjx_comm_record(comm, tapes[0]));
    shift(1);
    skip_a_sweep();
}

SCENARIO(plain_labels_of_a_small_sum)
{
    skip_a_sum(1);
}

SCENARIO(plain_labels_of_a_large_sum)
{
    skip_a_sum(LARGE / 2);
}

SCENARIO(check_labels_of_a_sum)
{
    skip_a_sum(1);
}

SCENARIO(plain_labels_of_a_window)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    skip_a_sweep();
}

SCENARIO(plain_labels_of_a_plan)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_apply(halo, (void *[]){x}, (void *[]){y}));
    skip_a_sweep();
}

SCENARIO(plain_widths_of_a_nonblocking_collective)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_iallreduce(x, x + 4, y, y + 4, 1, ADJX_F64, ADJX_SUM, comm, &request));
    OK(adjx_wait(&request, NULL));
    ALL_HEAR(adjx_tape_reverse_vector(tapes[0], rank == 0 ? 2 : 1), "and rank 0 has width 2");
}
