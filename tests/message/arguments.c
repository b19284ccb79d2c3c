/* Bad arguments give a status and a message that names the cause, and change nothing. */
#include "harness.h"

TEST(message, bad_arguments_are_named, 0)
{
    double x = 1;
    adjx_request_t request = ADJX_REQUEST_NULL;
    FAILS(adjx_send(&x, NULL, 1, ADJX_F64, size, 0, comm), ADJX_ERR_ARGUMENT, "adjx_send: dest is");
    FAILS(adjx_send(&x, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm), ADJX_ERR_ARGUMENT,
          "dest is -1");
    FAILS(adjx_recv(&x, NULL, 1, ADJX_F64, -7, 0, comm, NULL), ADJX_ERR_ARGUMENT, "source is -7");
    FAILS(adjx_send(&x, NULL, 1, ADJX_F64, 0, ADJX_ANY_TAG, comm), ADJX_ERR_ARGUMENT, "tag is -1");
    FAILS(adjx_irecv(&x, NULL, 1, ADJX_F64, 0, -2, comm, &request), ADJX_ERR_ARGUMENT, "tag is -2");
    FAILS(adjx_send(NULL, NULL, 1, ADJX_F64, 0, 0, comm), ADJX_ERR_ARGUMENT, "x is NULL");
    FAILS(adjx_send(ADJX_IN_PLACE, NULL, 1, ADJX_F64, 0, 0, comm), ADJX_ERR_ARGUMENT,
          "ADJX_IN_PLACE");
    FAILS(adjx_recv(NULL, NULL, 1, ADJX_F64, 0, 0, comm, NULL), ADJX_ERR_ARGUMENT, "y is NULL");
    FAILS(adjx_send(&x, NULL, (size_t)-3, ADJX_F64, 0, 0, comm), ADJX_ERR_ARGUMENT,
          "-3 as a signed");
    FAILS(adjx_isend(&x, NULL, 1, ADJX_F64, 0, 0, comm, NULL), ADJX_ERR_ARGUMENT,
          "request is NULL");
    FAILS(adjx_send(&x, NULL, 1, ADJX_TYPE_NULL, 0, 0, comm), ADJX_ERR_HANDLE, "type is the null");
    FAILS(adjx_send(&x, NULL, 1, (adjx_type_t)MPI_DOUBLE, 0, 0, comm), ADJX_ERR_HANDLE,
          "not an adjx handle");
    FAILS(adjx_sendrecv(&x, NULL, 1, ADJX_F64, 0, 0, NULL, NULL, 1, ADJX_F64, 0, 0, comm, NULL),
          ADJX_ERR_ARGUMENT, "y is NULL");
    FAILS(adjx_wait(NULL, NULL), ADJX_ERR_ARGUMENT, "request is NULL");
    FAILS(adjx_waitall(2, NULL, NULL), ADJX_ERR_ARGUMENT, "requests is NULL");
    FAILS(adjx_tape_push(tape, NULL, NULL, 0), ADJX_ERR_ARGUMENT, "adjoint is NULL");
    FAILS(adjx_comm_from_mpi(MPI_COMM_NULL, &(adjx_comm_t){0}), ADJX_ERR_ARGUMENT, "MPI_COMM_NULL");
    FAILS(adjx_comm_tangent(comm, 1), ADJX_ERR_STATE, "recording");
    FAILS(adjx_init(NULL), ADJX_ERR_STATE, "already running");
    EXPECT(strncmp(adjx_error_message(), "rank ", 5) == 0);
    EXPECT(entries_of(tape) == 0 && request == ADJX_REQUEST_NULL);
    MPI_Barrier(world);
    int found = 1;
    OK(adjx_iprobe(ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, &found, NULL));
    EXPECT(!found);
}

/* Each freed handle's slot is taken again before the stale copy is tried. */
TEST(message, freed_handles_are_caught, 0)
{
    double x = 1;
    adjx_request_t request;
    OK(adjx_isend(&x, NULL, 1, ADJX_F64, ADJX_PROC_NULL, 0, comm, &request));
    adjx_request_t stale_request = request;
    OK(adjx_wait(&request, NULL));
    OK(adjx_isend(&x, NULL, 1, ADJX_F64, ADJX_PROC_NULL, 0, comm, &request));
    FAILS(adjx_wait(&stale_request, NULL), ADJX_ERR_HANDLE, "was freed");
    adjx_request_t both[] = {request, stale_request};
    FAILS(adjx_waitall(2, both, NULL), ADJX_ERR_HANDLE, "was freed");
    OK(adjx_wait(&request, NULL));

    adjx_tape_t stale_tape = tape;
    adjx_comm_t stale_comm = comm;
    OK(adjx_tape_free(&tape));
    OK(adjx_comm_free(&comm));
    EXPECT(tape == ADJX_TAPE_NULL && comm == ADJX_COMM_NULL);
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_from_mpi(world, &comm));
    FAILS(adjx_tape_reverse(stale_tape), ADJX_ERR_HANDLE, "tape");
    FAILS(adjx_comm_record(comm, stale_tape), ADJX_ERR_HANDLE, "tape");
    FAILS(adjx_send(&x, NULL, 1, ADJX_F64, 0, 0, stale_comm), ADJX_ERR_HANDLE, "comm");
    FAILS(adjx_comm_free(&stale_comm), ADJX_ERR_HANDLE, "was freed");
}

TEST(message, mismatched_elements_fail_both_sweeps, 2)
{
    double x[2] = {1, 2};
    float y[4] = {0};
    if (rank == 0)
        OK(adjx_send(x, NULL, 2, ADJX_F64, 1, 0, comm));
    else
        FAILS(adjx_recv(y, NULL, 4, ADJX_F32, 0, 0, comm, NULL), ADJX_ERR_MISMATCH,
              "holds ADJX_F64");
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, "no adjoint");
}

TEST(message, mismatched_modes_fail_and_do_not_hang, 2)
{
    for (int variant = 0; variant < 3; variant++) {
        const int plain_rank = variant > 0;
        adjx_request_t request;
        double x = 1;
        double dx = 0;
        OK(adjx_comm_record(comm, rank == plain_rank ? ADJX_TAPE_NULL : tape));
        if (rank == 0)
            OK(adjx_send(&x, &dx, 1, ADJX_F64, 1, 0, comm));
        else if (variant < 2)
            FAILS(adjx_recv(&x, &dx, 1, ADJX_F64, 0, 0, comm, NULL), ADJX_ERR_MISMATCH,
                  "same mode");
        else
            EXPECT(adjx_irecv(&x, &dx, 1, ADJX_F64, 0, 0, comm, &request) == ADJX_OK &&
                   adjx_request_free(&request) == ADJX_OK);
        for (int sweep = 0; rank != plain_rank && sweep < 2; sweep++)
            FAILS(adjx_tape_reverse(tape), ADJX_ERR_MISMATCH, "no adjoint");
        clear_tape();
        MPI_Barrier(world);
    }
}
