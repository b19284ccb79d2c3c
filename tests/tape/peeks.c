/* Data that is used after adjx_request_is_complete, and before the wait. */
#include "harness.h"

static void poll(adjx_request_t request)
{
    for (int done = 0; !done;)
        OK(adjx_request_is_complete(request, &done));
}

static void reverse_one_by_one(void)
{
    for (adjx_entry_t entry = entries_of(tape); entry-- > 0;)
        OK(adjx_tape_reverse_entry(tape, entry, NULL, NULL, 1));
    OK(adjx_flush(tape));
}

TEST(tape, a_peeked_receive_is_used_before_its_wait, 0)
{
    for (int variant = 0; variant < 8; variant++) {
        const size_t n = variant % 2 == 0 ? 1 : LARGE;
        double *const dx = ramp(n, 0, 0);
        double *const dy = ramp(n, 0, 0);
        double dJ = 1;
        adjx_request_t requests[2];
        set_context("variant %d", variant);
        OK((variant & 2 ? adjx_recv_init : adjx_irecv)(
            ramp(n, 0, 0), dy, n, ADJX_F64, (rank + size - 1) % size, 0, comm, &requests[0]));
        OK(adjx_startall((variant & 2) != 0, requests));
        OK(adjx_isend(ramp(n, 1, 0), dx, n, ADJX_F64, (rank + 1) % size, 0, comm, &requests[1]));
        poll(requests[0]);
        push_axpy(&dJ, 3, &dy[n - 1]);
        poll(requests[0]);
        EXPECT(entries_of(tape) == 3);
        OK(adjx_waitall(2, requests, NULL));
        if (variant & 4)
            reverse_one_by_one();
        else
            OK(adjx_tape_reverse(tape));
        EXPECT(dx[n - 1] == 3 && dy[n - 1] == 0);
        if (variant & 2)
            OK(adjx_request_free(&requests[0]));
        clear_tape();
    }
}

/* The result has gaps, so it reaches y through staging. */
TEST(tape, a_peeked_collective_has_delivered_its_result, 0)
{
    adjx_type_t spaced = ADJX_TYPE_NULL;
    OK(adjx_type_vector(2, 1, 2, ADJX_F64, &spaced));
    for (int width = 0; width < 2; width++) {
        double x[] = {1, 0, 2};
        double dx[] = {width, 0, 5 * width};
        double y[3] = {0};
        double dy[3] = {0};
        double dJ = rank == 0;
        adjx_request_t request = ADJX_REQUEST_NULL;
        OK(adjx_comm_record(comm, width == 0 ? tape : ADJX_TAPE_NULL));
        OK(adjx_comm_tangent(comm, width));
        OK(adjx_iallreduce(x, dx, y, dy, 1, spaced, ADJX_SUM, comm, &request));
        poll(request);
        EXPECT_VALUES(y, size, 0, 2 * size);
        EXPECT_VALUES(dy, width * size, 0, 5 * width * size);
        y[0] = -1;
        push_axpy(&dJ, 3, &dy[2]);
        OK(adjx_wait(&request, NULL));
        EXPECT_EQUAL(y[0], -1);
        if (width == 0) {
            OK(adjx_tape_reverse(tape));
            EXPECT_VALUES(dx, 0, 0, 3);
        }
    }
    OK(adjx_type_free(&spaced));
}

/* The value goes one rank on as a message, and one more through the halo. */
TEST(tape, a_peeked_receive_feeds_a_plan, 0)
{
    const adjx_cartesian_t block = {sizeof block, 1, {1}, {1}, {size}, .is_periodic = {1}};
    double x = rank;
    double dx = 0;
    double u[3] = {0};
    double du[] = {rank + 1, 0, 0};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    adjx_request_t request = ADJX_REQUEST_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    OK(adjx_irecv(&u[1], &du[1], 1, ADJX_F64, (rank + size - 1) % size, 0, comm, &request));
    OK(adjx_send(&x, &dx, 1, ADJX_F64, (rank + 1) % size, 0, comm));
    poll(request);
    OK(adjx_apply(halo, (void *[]){u}, (void *[]){du}));
    OK(adjx_wait(&request, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, (rank + 2) % size + 1);
    OK(adjx_binding_free(&halo));
}

/* An exclusive send gains its adjoint at its reversed completion, which must come after the
 * callback that overwrites x. */
TEST(tape, a_peeked_send_is_overwritten_before_its_wait, 1)
{
    double x[2] = {1, 0};
    double dx[2] = {0, 5};
    adjx_request_t request = ADJX_REQUEST_NULL;
    OK(adjx_comm_exclusive(comm, 1));
    OK(adjx_isend(&x[0], &dx[0], 1, ADJX_F64, 0, 0, comm, &request));
    poll(request);
    push_axpy(&dx[0], -1, &dx[0]);
    OK(adjx_wait(&request, NULL));
    OK(adjx_recv(&x[1], &dx[1], 1, ADJX_F64, 0, 0, comm, NULL));
    OK(adjx_tape_reverse_range(tape, 3, 5, 1));
    OK(adjx_iprobe(0, 0, comm, &(int){0}, NULL)); /* takes the adjoint in */
    OK(adjx_tape_reverse_range(tape, 0, 3, 1));
    EXPECT_VALUES(dx, 5, 0);
}

TEST(tape, a_late_shadow_is_given_at_the_place_of_its_peek, 1)
{
    double x[2] = {1, 0};
    double dx = 0;
    double dy = 0;
    double dJ = 1;
    adjx_request_t request = ADJX_REQUEST_NULL;
    OK(adjx_send(&x[0], &dx, 1, ADJX_F64, 0, 0, comm));
    OK(adjx_irecv(&x[1], ADJX_SHADOW_LATE, 1, ADJX_F64, 0, 0, comm, &request));
    poll(request);
    push_axpy(&dJ, 3, &dy);
    OK(adjx_wait(&request, NULL));
    FAILS(adjx_tape_reverse_entry(tape, 4, NULL, &dy, 1), ADJX_ERR_STATE,
          "reverse entry 4 after entry 3");
    OK(adjx_tape_reverse_entry(tape, 3, NULL, NULL, 1));
    OK(adjx_tape_reverse_entry(tape, 4, NULL, &dy, 1));
    OK(adjx_tape_reverse_entry(tape, 2, NULL, NULL, 1));
    OK(adjx_tape_reverse_range(tape, 0, 2, 1));
    EXPECT_EQUAL(dx, 3);
}
