/* Wildcards, probes, cancelling, persistent requests, and the wait and test families. */
#include "harness.h"

#include <limits.h>

/* The senders race, so only the envelope says whose gradient is whose. */
TEST(message, wildcard_adjoints_return_to_the_real_sender, 0)
{
    double x[2] = {rank, 100 + rank};
    double dx[2] = {0};
    double *const y = ramp(2 * (size_t)size, 0, 0);
    double *const dy = ramp(2 * (size_t)size, 0, 0);
    adjx_request_t *const requests = test_memory(sizeof(adjx_request_t) * 2 * size);
    adjx_envelope_t *const envelopes = test_memory(sizeof(adjx_envelope_t) * 2 * size);
    for (int i = 0; rank == 0 && i < 2 * size; i++)
        OK(adjx_irecv(&y[i], &dy[i], 1, ADJX_F64, ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm,
                      &requests[i]));
    OK(adjx_send(&x[0], &dx[0], 1, ADJX_F64, 0, 32767, comm));
    OK(adjx_send(&x[1], &dx[1], 1, ADJX_F64, 0, info.max_tag, comm));
    OK(adjx_waitall(2 * (size_t)size, requests, envelopes));
    for (int i = 0; rank == 0 && i < 2 * size; i++) {
        EXPECT_EQUAL(y[i], envelopes[i].source + (envelopes[i].tag == INT_MAX ? 100 : 0));
        dy[i] = 2 * y[i] + 1;
    }
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(dx, 2 * rank + 1, 2 * rank + 201);
}

/* Receives of all four patterns take messages in the order posted, before or after they arrive. */
TEST(message, oldest_receive_wins, 0)
{
    const int sources[] = {ADJX_ANY_SOURCE, rank, ADJX_ANY_SOURCE, rank};
    const int tags[] = {4, 4, ADJX_ANY_TAG, ADJX_ANY_TAG};
    for (int variant = 0; variant < 8; variant++) {
        double values[8] = {1, 2, 3, 4};
        adjx_request_t requests[4];
        for (int pass = 0; pass < 2; pass++) {
            for (int i = 0; i < 4; i++) {
                if (pass == variant / 4)
                    OK(adjx_bsend(&values[i], NULL, 1, ADJX_F64, rank, i == 3 ? 5 : 4, comm));
                else
                    OK(adjx_irecv(&values[4 + i], NULL, 1, ADJX_F64, sources[(i + variant) % 4],
                                  i == 3 ? 5 : tags[(i + variant) % 4], comm, &requests[i]));
            }
            if (pass == 0 && variant < 4)
                OK(adjx_probe(rank, 5, comm, NULL));
        }
        OK(adjx_waitall(4, requests, NULL));
        EXPECT_VALUES(values + 4, 1, 2, 3, 4);
    }
}

TEST(message, probes_size_a_message_and_take_it, 0)
{
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    double *const dx = ramp(LARGE, 0, 0);
    double *const y = ramp(LARGE, 0, 0);
    double second[2] = {0, 50};
    adjx_envelope_t envelope;
    adjx_message_t message;
    size_t count = 0;
    int found = 1;
    OK(adjx_iprobe(previous, 99, comm, &found, NULL));
    EXPECT(!found);
    OK(adjx_bsend(ramp(LARGE, rank, 1), dx, LARGE, ADJX_F64, next, 3, comm));
    OK(adjx_bsend(&(double){8}, dx, 1, ADJX_F64, next, 3, comm));
    OK(adjx_probe(ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, &envelope));
    EXPECT(envelope.source == previous && envelope.tag == 3 && envelope.count == LARGE);
    OK(adjx_get_count(&envelope, ADJX_COMPLEX_F64, &count));
    EXPECT(count == ADJX_UNDEFINED);

    OK(adjx_mprobe(previous, 3, comm, &message, NULL));
    OK(adjx_recv(&second[0], &second[1], 1, ADJX_F64, previous, 3, comm, NULL));
    adjx_message_t stale = message;
    FAILS(adjx_mrecv(NULL, NULL, LARGE, ADJX_F64, &message, NULL), ADJX_ERR_ARGUMENT, "y is NULL");
    OK(adjx_mrecv(y, ramp(LARGE, 1, 1), LARGE, ADJX_F64, &message, NULL));
    FAILS(adjx_mrecv(y, NULL, LARGE, ADJX_F64, &stale, NULL), ADJX_ERR_HANDLE, "message");
    OK(adjx_tape_reverse(tape));
    EXPECT(message == ADJX_MESSAGE_NULL && second[0] == 8 && dx[0] == 51);
    EXPECT_ARRAYS(y, ramp(LARGE, previous, 1), LARGE, 0);
    EXPECT_ARRAYS(dx + 1, ramp(LARGE, 2, 1), LARGE - 1, 0);
    FAILS(adjx_tape_execute_entry(tape, entries_of(tape) - 2, NULL, NULL, y, NULL, 0),
          ADJX_ERR_UNSUPPORTED, "adjx_mprobe");

    OK(adjx_improbe(ADJX_PROC_NULL, 0, comm, &found, &message, NULL));
    OK(adjx_mrecv(NULL, NULL, 1, ADJX_F64, &message, &envelope));
    EXPECT(found && envelope.source == ADJX_PROC_NULL && envelope.count == 0);
}

TEST(message, cancelled_receive_takes_nothing, 0)
{
    double values[3] = {0, 0, 7};
    double shadows[3] = {1, 2, 0};
    adjx_request_t requests[3];
    adjx_envelope_t envelopes[3];
    OK(adjx_irecv(&values[0], &shadows[0], 1, ADJX_F64, rank, 0, comm, &requests[0]));
    OK(adjx_irecv(&values[1], &shadows[1], 1, ADJX_F64, rank, 0, comm, &requests[1]));
    OK(adjx_cancel(&requests[0]));
    OK(adjx_ssend(&values[2], &shadows[2], 1, ADJX_F64, rank, 0, comm));
    OK(adjx_cancel(&requests[1])); /* too late */
    OK(adjx_isend(NULL, NULL, 0, ADJX_F64, ADJX_PROC_NULL, 0, comm, &requests[2]));
    FAILS(adjx_cancel(&requests[2]), ADJX_ERR_ARGUMENT, "only receives");
    OK(adjx_waitall(3, requests, envelopes));
    EXPECT(envelopes[0].cancelled && !envelopes[1].cancelled);
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(values, 0, 7, 7);
    EXPECT_VALUES(shadows, 1, 0, 2);
}

TEST(message, synchronous_send_waits_for_its_receive, 0)
{
    for (size_t n = 0; n <= LARGE; n += LARGE) {
        adjx_request_t request;
        int done = 1;
        OK(adjx_issend(ramp(n, 0, 1), NULL, n, ADJX_F64, rank, 0, comm, &request));
        OK(adjx_probe(rank, 0, comm, NULL));
        OK(adjx_test(&request, &done, NULL));
        EXPECT(!done);
        OK(adjx_recv(ramp(n, 0, 0), NULL, n, ADJX_F64, rank, 0, comm, NULL));
        OK(adjx_wait(&request, NULL));
    }
}

/* The requests are gone before the sweep. */
TEST(message, each_start_is_an_entry, 0)
{
    double values[2] = {rank + 1, 0};
    double shadows[2] = {0};
    double total = 1;
    adjx_request_t requests[2];
    OK(adjx_recv_init(&values[1], &shadows[1], 1, ADJX_F64, (rank + size - 1) % size, 0, comm,
                      &requests[0]));
    OK(adjx_ssend_init(&values[0], &shadows[0], 1, ADJX_F64, (rank + 1) % size, 0, comm,
                       &requests[1]));
    for (int round = 1; round <= 3; round++) {
        OK(adjx_startall(2, requests));
        FAILS(adjx_start(&requests[0]), ADJX_ERR_STATE, "already active");
        FAILS(adjx_request_free(&requests[0]), ADJX_ERR_STATE, "wait for it first");
        OK(adjx_waitall(2, requests, NULL));
        push_axpy(&total, round * (rank + 1), &shadows[1]);
    }
    EXPECT(entries_of(tape) == 15);
    FAILS(adjx_startall(2, (adjx_request_t[]){requests[0], requests[0]}), ADJX_ERR_STATE,
          "request 1");
    OK(adjx_request_free(&requests[0]));
    OK(adjx_request_free(&requests[1]));
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(shadows, 6 * ((rank + 1) % size + 1), 0);
}

TEST(message, any_and_some_report_what_is_ready, 0)
{
    double values[3] = {0};
    adjx_request_t requests[4] = {ADJX_REQUEST_NULL};
    adjx_envelope_t envelopes[4];
    size_t indices[4];
    size_t number = 0;
    int done = 0;
    for (int i = 0; i < 3; i++)
        OK(adjx_irecv(&values[i], NULL, 1, ADJX_F64, rank, i, comm, &requests[i + 1]));
    OK(adjx_testany(4, requests, &number, &done, NULL));
    EXPECT(!done && number == ADJX_UNDEFINED);
    OK(adjx_testsome(4, requests, &number, indices, NULL));
    EXPECT(number == 0 && entries_of(tape) == 3);

    OK(adjx_ssend(&(double){5}, NULL, 1, ADJX_F64, rank, 1, comm));
    OK(adjx_testall(4, requests, &done, NULL));
    EXPECT(!done && requests[2] != ADJX_REQUEST_NULL);
    OK(adjx_waitany(4, requests, &number, envelopes));
    EXPECT(number == 2 && envelopes[0].tag == 1 && requests[2] == ADJX_REQUEST_NULL);

    OK(adjx_ssend(ramp(2, 1, 1), NULL, 2, ADJX_F64, rank, 0, comm));
    OK(adjx_ssend(&(double){6}, NULL, 1, ADJX_F64, rank, 2, comm));
    FAILS(adjx_waitsome(4, requests, &number, indices, envelopes), ADJX_ERR_TRUNCATED, "tag 0");
    EXPECT(number == 2 && indices[0] == 1 && indices[1] == 3);
    EXPECT(envelopes[0].status == ADJX_ERR_TRUNCATED && envelopes[1].status == ADJX_OK);
    EXPECT_VALUES(values, 0, 5, 6);

    OK(adjx_waitsome(4, requests, &number, indices, NULL));
    EXPECT(number == ADJX_UNDEFINED);
    OK(adjx_testany(4, requests, &number, &done, NULL));
    EXPECT(done && number == ADJX_UNDEFINED);
}

TEST(message, descriptors_post_messages, 0)
{
    double values[2] = {rank, 0};
    double shadows[2] = {0, 3};
    adjx_request_t request;
    adjx_envelope_t envelope;
    adjx_descriptor_t descriptor = ADJX_DESCRIPTOR_INIT;
    descriptor.comm = comm;
    FAILS(adjx_execute(&descriptor, NULL, NULL, NULL, NULL, NULL), ADJX_ERR_ARGUMENT, "kind is 0");
    descriptor.x = descriptor.y = (adjx_shape_t){.type = ADJX_F64, .count = 1};
    descriptor.kind = ADJX_KIND_SSEND;
    descriptor.rank = (rank + 1) % size;
    OK(adjx_post(&descriptor, &values[0], &shadows[0], NULL, NULL, &request));
    descriptor.kind = ADJX_KIND_RECV;
    descriptor.rank = ADJX_ANY_SOURCE;
    OK(adjx_execute(&descriptor, NULL, NULL, &values[1], &shadows[1], &envelope));
    OK(adjx_wait(&request, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT(values[1] == (rank + size - 1) % size && envelope.source == values[1]);
    EXPECT_VALUES(shadows, 3, 0);
}
