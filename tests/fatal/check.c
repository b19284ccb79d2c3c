/* Mistakes that ADJX_CHECK finds. */
#include "fatal.h"

SCENARIO(check_order)
{
    ALL_HEAR(rank == 1 ? adjx_bcast(x, NULL, 1, ADJX_F64, 0, comm) : sum(1, ADJX_F64, ADJX_SUM),
             "in the same order");
}

SCENARIO(check_root)
{
    ALL_HEAR(adjx_bcast(x, NULL, 1, ADJX_F64, rank == 2, comm),
             "adjx_bcast: in this rank's bcast, rank");
    FAILS(heard, heard, "use one root");
}

SCENARIO(check_operator)
{
    OK(adjx_iallreduce(x, NULL, y, NULL, 1, ADJX_F64, rank == 1 ? ADJX_MAX : ADJX_SUM, comm,
                       &request));
    ALL_HEAR(adjx_wait(&request, NULL), "ADJX_MAX");
}

SCENARIO(check_type)
{
    ALL_HEAR(sum(1, rank == 1 ? ADJX_I64 : ADJX_F64, ADJX_SUM), "use the same types");
}

SCENARIO(check_counts)
{
    ALL_HEAR(adjx_allgatherv(x, NULL, 1, ADJX_F64, y, NULL, (size_t[]){1, 1, rank == 0 ? 2 : 1},
                             NULL, ADJX_F64, comm),
             "rank 0: adjx_allgatherv: in this rank's allgather (v), rank 2 gives 8 bytes, and "
             "this rank expects 16");
}

SCENARIO(check_mode)
{
    OK(adjx_comm_record(comm, rank == 0 ? tapes[0] : ADJX_TAPE_NULL));
    ALL_HEAR(sum(1, ADJX_F64, ADJX_SUM), "recording");
}

SCENARIO(check_collective_tapes)
{
    for (int i = 0; i < 2; i++) {
        OK(adjx_comm_record(comm, tapes[i]));
        OK(sum(1, ADJX_F64, ADJX_SUM));
    }
    ALL_HEAR(adjx_tape_reverse(tapes[rank == 1]), "reverse the same tapes");
}

SCENARIO(check_dropped_tape)
{
    OK(adjx_comm_record(comm, tapes[0]));
    shift(5);
    if (rank == 1)
        OK(adjx_tape_truncate(tapes[0], 0));
    ALL_HEAR(rank == 0 ? adjx_tape_reverse(tapes[0]) : adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL),
             "rank 1 has taken that receive off its tape");
}

SCENARIO(check_early_end)
{
    if (rank == 0)
        FAILS(adjx_recv(y, NULL, 1, ADJX_F64, 1, 3, comm, NULL), ADJX_ERR_MISMATCH,
              "rank 1 has called adjx_finalize");
    (void)adjx_finalize();
}

SCENARIO(check_leaks)
{
    adjx_type_t type = ADJX_TYPE_NULL;
    void *memory = NULL;
    OK(adjx_type_contiguous(2, ADJX_F64, &type));
    OK(adjx_mem_alloc(8, &memory));
    OK(adjx_irecv(y, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 3, comm, &request));
    FAILS(adjx_finalize(), ADJX_ERR_STATE,
          "adjx_finalize: never freed: 1 communicator(s), 2 tape(s), 1 type(s), 1 block(s) of adjx "
          "memory, 1 request(s); "
          "still open: a message from any rank with tag 3");
    OK(adjx_init(NULL));
    OK(adjx_finalize());
}

SCENARIO(check_reals_as_bytes)
{
    OK(adjx_comm_record(comm, tapes[0]));
    const size_t counts[] = {1, 1, 1};
    const size_t bytes[] = {8, 8, 8};
    ALL_HEAR(rank == 1 ? adjx_alltoallv(x, x + 4, bytes, NULL, ADJX_BYTE, y, y + 4, bytes, NULL,
                                        ADJX_BYTE, comm)
                       : adjx_alltoallv(x, x + 4, counts, NULL, ADJX_F64, y, y + 4, counts, NULL,
                                        ADJX_F64, comm),
             "their derivatives would be lost");
}

SCENARIO(check_reals_as_bytes_between_neighbours)
{
    MPI_Comm ring = MPI_COMM_NULL;
    adjx_comm_t neighbours = ADJX_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){3}, (int[]){1}, 0, &ring);
    OK(adjx_comm_from_mpi(ring, &neighbours));
    OK(adjx_comm_record(neighbours, tapes[0]));
    ALL_HEAR(adjx_neighbor_alltoall(x, x + 4, 1, ADJX_F64, y, y + 4, 8, ADJX_BYTE, neighbours),
             "their derivatives would be lost");
}

SCENARIO(check_message_against_collective)
{
    ALL_HEAR(rank == 2 ? adjx_recv(y, NULL, 1, ADJX_F64, 0, 4, comm, NULL)
                       : sum(1, ADJX_F64, ADJX_SUM),
             "rank 0 waits in adjx_allreduce for the allreduce");
}

/* The second message shows that the first has arrived. */
SCENARIO(check_never_received)
{
    if (rank == 0)
        OK(adjx_send(x, NULL, 1, ADJX_F64, 1, 7, comm));
    shift(8);
    OK(adjx_comm_free(&comm));
    OK(adjx_tape_free(&tapes[0]));
    OK(adjx_tape_free(&tapes[1]));
    FAILS(adjx_finalize(), rank == 1 ? ADJX_ERR_STATE : ADJX_OK,
          rank == 1 ? "never received: 1 message(s), among them a send from rank 0 with tag 7"
                    : "");
}

SCENARIO(sync_sends_before_receives)
{
    ALL_HEAR(adjx_send(x, NULL, 1, ADJX_F64, next, 0, comm), "each send waits for its receive");
}

/* Rank 0 faces the other two. */
static void use_an_intercomm(void)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0, 0, &between);
    OK(adjx_comm_from_mpi(between, &comm));
}

SCENARIO(check_root_between_groups)
{
    use_an_intercomm();
    ALL_HEAR(adjx_bcast(x, NULL, 1, ADJX_F64, (int[]){0, ADJX_PROC_NULL, ADJX_ROOT}[rank], comm),
             "use one root");
}

SCENARIO(check_deadlock_between_groups)
{
    use_an_intercomm();
    ALL_HEAR(rank == 2 ? adjx_recv(y, NULL, 1, ADJX_F64, 0, 0, comm, NULL) : adjx_barrier(comm),
             "can never end");
}

SCENARIO(check_width_of_second_order)
{
    OK(adjx_comm_second_order(comm, tapes[0], 2));
    OK(adjx_allreduce(x, x + 2, y, y + 2, 1, ADJX_F64, ADJX_PROD, comm));
    MPI_Barrier(referee);
    if (rank == 0)
        FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_MISMATCH, "recorded for second order with 2");
    else
        ALL_HEAR(adjx_tape_reverse_vector(tapes[0], 2), "recorded for second order with 2");
}

SCENARIO(check_seeds_of_a_replicated_sum)
{
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_allreduce_replicated(x, x + 4, y, y + 4, 1, ADJX_F64, ADJX_SUM, comm));
    y[4] = rank + 1;
    ALL_HEAR(adjx_tape_reverse(tapes[0]), "has another seed than this rank");
}

/* Only the root's seed differs, and the sum of its numbers does not. */
SCENARIO(check_seeds_of_a_replicated_broadcast)
{
    float values[2] = {0};
    float seeds[] = {rank == 0 ? 1 : 2, rank == 0 ? 2 : 1};
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_bcast_replicated(values, seeds, 2, ADJX_F32, 0, comm));
    ALL_HEAR(adjx_tape_reverse(tapes[0]), "has another seed than this rank");
}
