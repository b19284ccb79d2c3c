/* What ADJX_CHECK catches, where the job can go on afterwards. */
#include "harness.h"

TEST(checked, integer_fields_of_other_kinds, 2)
{
    double item[2] = {0};
    adjx_type_t type = ADJX_TYPE_NULL;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (int is_swapped = 0; is_swapped < 2; is_swapped++) {
        const adjx_type_t fields[] = {ADJX_I64, ADJX_U64, ADJX_I64};
        OK(adjx_type_create_struct(2, NULL, (ptrdiff_t[]){0, 8}, fields + (is_swapped && rank == 1),
                                   &type));
        if (rank == 0)
            OK(adjx_send(item, NULL, 1, type, 1, 4, comm));
        else
            FAILS(adjx_recv(item, NULL, 1, type, 0, 4, comm, NULL),
                  is_swapped ? ADJX_ERR_MISMATCH : ADJX_OK,
                  is_swapped ? "adjx_recv: the message from rank 0 with tag 4" : NULL);
        OK(adjx_type_free(&type));
    }
}

TEST(checked, overlapping_receives, 1)
{
    double y[8] = {0};
    adjx_request_t requests[3];
    adjx_type_t alternate = ADJX_TYPE_NULL;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_type_vector(3, 1, 2, ADJX_F64, &alternate));
    OK(adjx_irecv(y, NULL, 1, alternate, 0, 1, comm, &requests[0]));
    FAILS(adjx_irecv(y + 4, NULL, 2, ADJX_F64, 0, 2, comm, &requests[1]), ADJX_ERR_ARGUMENT,
          "adjx_irecv: the buffer for a message from rank 0 with tag 2 overlaps that of an open "
          "receive, for a message from rank 0 with tag 1");
    OK(adjx_irecv(y + 1, NULL, 1, alternate, 0, 3, comm, &requests[1]));
    OK(adjx_irecv(y + 6, NULL, 2, ADJX_F64, 0, 4, comm, &requests[2]));
    FAILS(adjx_recv(y + 7, NULL, 1, ADJX_F64, 0, 5, comm, NULL), ADJX_ERR_ARGUMENT, "tag 4");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        OK(adjx_cancel(&requests[i]));
    OK(adjx_waitall(3, requests, NULL));
    OK(adjx_type_free(&alternate));
}

TEST(checked, a_send_buffer_changed_in_flight, 2)
{
    const size_t lengths[] = {1, LARGE};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        double *const x = ramp(lengths[i], 0, 1);
        adjx_request_t request = ADJX_REQUEST_NULL;
        OK(adjx_isend(x, NULL, lengths[i], ADJX_F64, 1 - rank, 6, comm, &request));
        OK(adjx_recv(ramp(lengths[i], 0, 0), NULL, lengths[i], ADJX_F64, 1 - rank, 6, comm, NULL));
        x[lengths[i] - 1] += rank;
        FAILS(adjx_wait(&request, NULL), rank == 1 ? ADJX_ERR_STATE : ADJX_OK,
              rank == 1 ? "adjx_wait: the buffer of the send to rank 0 with tag 6 changed" : NULL);
    }
}

TEST(checked, persistent_requests_are_checked_at_each_start, 1)
{
    double x = 1;
    double y = 0;
    adjx_request_t requests[3];
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_send_init(&x, NULL, 1, ADJX_F64, 0, 1, comm, &requests[0]));
    OK(adjx_recv_init(&y, NULL, 1, ADJX_F64, 0, 1, comm, &requests[1]));
    OK(adjx_recv_init(&y, NULL, 1, ADJX_F64, 0, 2, comm, &requests[2]));
    OK(adjx_start(&requests[1]));
    FAILS(adjx_start(&requests[2]), ADJX_ERR_ARGUMENT, "tag 2 overlaps");
    OK(adjx_start(&requests[0]));
    OK(adjx_wait(&requests[1], NULL));
    x = 2;
    FAILS(adjx_wait(&requests[0], NULL), ADJX_ERR_STATE, "the send to rank 0 with tag 1 changed");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        OK(adjx_request_free(&requests[i]));
}

TEST(checked, buffers_are_free_after_a_peek, 1)
{
    double x = 1;
    double y = 0;
    adjx_request_t requests[2];
    OK(adjx_isend(&x, NULL, 1, ADJX_F64, 0, 0, comm, &requests[0]));
    OK(adjx_irecv(&y, NULL, 1, ADJX_F64, 0, 0, comm, &requests[1]));
    for (int i = 0; i < 2; i++)
        for (int done = 0; !done;)
            OK(adjx_request_is_complete(requests[i], &done));
    x = 2;
    OK(adjx_sendrecv(&x, NULL, 1, ADJX_F64, 0, 0, &y, NULL, 1, ADJX_F64, 0, 0, comm, NULL));
    OK(adjx_waitall(2, requests, NULL));
    EXPECT_EQUAL(y, 2);
}

/* Rank 0 cuts its tape after two messages, and rank 1 after one. */
TEST(checked, a_message_crosses_a_checkpoint_boundary, 2)
{
    double x = 0;
    double dx = 0;
    for (int tag = 0; tag < 3; tag++)
        OK(rank == 0 ? adjx_send(&x, &dx, 1, ADJX_F64, 1, tag, comm)
                     : adjx_recv(&x, &dx, 1, ADJX_F64, 0, tag, comm, NULL));
    const adjx_entry_t mark = rank == 0 ? 4 : 2;
    FAILS(adjx_tape_reverse_range(tape, mark, 6, 1), rank == 0 ? ADJX_ERR_MISMATCH : ADJX_OK,
          rank == 0 ? "the send to rank 1 with tag 2 is reversed among 1 message(s) with that "
                      "rank, and there among 2"
                    : NULL);
    FAILS(adjx_tape_reverse_range(tape, 0, mark, 1), rank == 0 ? ADJX_ERR_MISMATCH : ADJX_OK,
          rank == 0 ? "checkpoint boundary" : NULL);
}

/* Seeds of 1 + 1e-13 and 1 - 1e-13 are the same but for rounding. */
TEST(checked, replicated_seeds_may_differ_by_rounding, 0)
{
    double x = 1;
    double dx = 0;
    double y = 0;
    double dy = 1 + (rank % 2 == 0 ? 1e-13 : -1e-13);
    OK(adjx_allreduce_replicated(&x, &dx, &y, &dy, 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_NEAR(dx, 1, 1e-12);
}
