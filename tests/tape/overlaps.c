/* Shadows that overlap give what the tape's order says, whichever protocol carries them. */
#include "harness.h"

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

/* Each protocol twice, because a region's first message only has the peer map it. */
static void at_every_size(void (*check)(size_t n, double *shadow))
{
    const size_t lengths[] = {1, 200, 512, 4096, 32768, 140000};
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        const size_t n = lengths[i / 4];
        double *const shadow = (i % 4 < 2 ? test_memory : test_shared_memory)(n * sizeof(double));
        set_context("%zu doubles, round %zu", n, i % 4);
        memcpy(shadow, ramp(n, rank + 1, 0), n * sizeof(double));
        check(n, shadow);
        clear_tape();
    }
}

static void shift(size_t n, double *shadow)
{
    adjx_request_t requests[2];
    OK(adjx_irecv(ramp(n, 0, 0), shadow, n, ADJX_F64, PREVIOUS, 0, comm, &requests[0]));
    OK(adjx_isend(ramp(n, 0, 0), shadow, n, ADJX_F64, NEXT, 0, comm, &requests[1]));
    OK(adjx_waitall(2, requests, NULL));
}

static void shift_backwards(size_t n, double *shadow)
{
    shift(n, shadow);
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(shadow, ramp(n, NEXT + 1, 0), n, 0);
}

TEST(tape, a_send_and_a_receive_share_a_shadow, 0)
{
    at_every_size(shift_backwards);
}

/* The later completion takes the seed, and leaves the other message none. */
static void receive_twice(size_t n, double *shadow)
{
    double *const dx = ramp(2 * n, 0, 0);
    adjx_request_t requests[4];
    for (int i = 0; i < 2; i++) {
        OK(adjx_irecv(ramp(n, 0, 0), shadow, n, ADJX_F64, PREVIOUS, i, comm, &requests[i]));
        OK(adjx_isend(ramp(n, 0, 0), dx + i * n, n, ADJX_F64, NEXT, i, comm, &requests[2 + i]));
    }
    OK(adjx_waitall(4, requests, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(dx, ramp(n, 0, 0), n, 0);
    EXPECT_ARRAYS(dx + n, ramp(n, NEXT + 1, 0), n, 0);
}

TEST(tape, two_receives_share_a_shadow, 0)
{
    at_every_size(receive_twice);
}

static void compute_and_reduce_meanwhile(size_t n, double *shadow)
{
    for (int reduces = 0; reduces < 2; reduces++) {
        double *const dx = ramp(n, 0, 0);
        double other[3] = {0, 0, 7};
        adjx_request_t requests[2];
        shadow[n - 1] = rank + 1;
        OK(adjx_isend(ramp(n, 0, 0), dx, n, ADJX_F64, NEXT, 0, comm, &requests[0]));
        OK(adjx_irecv(ramp(n, 0, 0), shadow, n, ADJX_F64, PREVIOUS, 0, comm, &requests[1]));
        if (reduces)
            OK(adjx_allreduce(&other[0], &shadow[n - 1], &other[1], &other[2], 1, ADJX_F64,
                              ADJX_SUM, comm));
        else
            push_axpy(&other[2], size, &shadow[n - 1]);
        OK(adjx_waitall(2, requests, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(dx[n - 1], NEXT + 1);
        EXPECT_EQUAL(shadow[n - 1], 7 * size);
        clear_tape();
    }
}

TEST(tape, a_callback_or_a_collective_shares_the_shadow_of_an_open_receive, 0)
{
    at_every_size(compute_and_reduce_meanwhile);
}

static void shift_forwards(size_t n, double *shadow)
{
    /* The message is there before its receive is posted. */
    adjx_request_t requests[2];
    if (rank == 1)
        OK(adjx_probe(0, 0, comm, NULL));
    shift(n, shadow);
    EXPECT_ARRAYS(shadow, ramp(n, PREVIOUS + 1, 0), n, 0);
    OK(adjx_sendrecv(ramp(n, 0, 0), shadow, n, ADJX_F64, PREVIOUS, 0, ramp(n, 0, 0), shadow, n,
                     ADJX_F64, NEXT, 0, comm, NULL));
    EXPECT_ARRAYS(shadow, ramp(n, rank + 1, 0), n, 0);

    OK(adjx_iallreduce(ramp(n, 0, 0), shadow, ramp(n, 0, 0), shadow, n, ADJX_F64, ADJX_SUM, comm,
                       &requests[0]));
    OK(adjx_iscan(ramp(n, 0, 0), shadow, ramp(n, 0, 0), shadow, n, ADJX_F64, ADJX_SUM, comm,
                  &requests[1]));
    OK(adjx_wait(&requests[1], NULL));
    EXPECT_ARRAYS(shadow, ramp(n, (rank + 1) * (rank + 2) / 2.0, 0), n, 0);
    OK(adjx_wait(&requests[0], NULL));
    EXPECT_ARRAYS(shadow, ramp(n, size * (size + 1) / 2.0, 0), n, 0);
}

TEST(tape, tangents_are_read_at_the_post_and_written_at_the_completion, 0)
{
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1));
    at_every_size(shift_forwards);
}

/* The last receive of the text wins the shared shadow, whichever rank is first in the list. */
TEST(tape, fields_of_a_plan_share_a_shadow, 3)
{
    static const char text[] =
        "field x: f64[1]\nfield u: f64[1]\nfield v: f64[1]\n"
        "send x[0:1] to (rank + 1) % size\nsend x[0:1] to (rank - 1) % size\n"
        "recv u[0:1] from (rank - 1) % size\nrecv v[0:1] from (rank + 1) % size\n";
    double values[3] = {0};
    double dx = 0;
    double shared = rank + 1;
    void *const fields[] = {&values[0], &values[1], &values[2]};
    adjx_plan_t plan = ADJX_PLAN_NULL;
    adjx_binding_t binding = ADJX_BINDING_NULL;
    OK(adjx_plan_compile(text, sizeof text - 1, NULL, comm, &plan));
    OK(adjx_plan_bind(plan, 0, NULL, comm, &binding));
    OK(adjx_apply(binding, fields, (void *[]){&dx, &shared, &shared}));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, PREVIOUS + 1);
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1));
    OK(adjx_apply(binding, fields, (void *[]){&dx, &shared, &shared}));
    EXPECT_EQUAL(shared, rank + 1);
    OK(adjx_binding_free(&binding));
    OK(adjx_plan_free(&plan));
}
