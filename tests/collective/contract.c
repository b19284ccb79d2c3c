/* Seeds, ties, zeros, passive ranks and bad arguments. */
#include "harness.h"

static double gradient_of(adjx_op_t op, double x, double seed, double *result)
{
    double dx = 0;
    OK(adjx_allreduce(&x, &dx, result, &seed, 1, ADJX_F64, op, comm));
    OK(adjx_tape_reverse(tape));
    clear_tape();
    EXPECT_EQUAL(seed, 0);
    return dx;
}

/* J = (the sum)^2 = 100, so the seed of the sum is 20. */
TEST(collective, seeds_add_up_unless_replicated, 4)
{
    double x = rank + 1;
    double sum = 0;
    EXPECT_EQUAL(gradient_of(ADJX_SUM, x, rank == 0 ? 20 : 0, &sum), 20);
    EXPECT_EQUAL(gradient_of(ADJX_SUM, x, 2 * sum, &sum), 80);
    double dx = 0;
    double seed = 2 * sum;
    OK(adjx_allreduce_replicated(&x, &dx, &sum, &seed, 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(dx == 20 && seed == 0);
}

TEST(collective, replicated_forms_take_the_seed_as_complete, 0)
{
    double x[3] = {2, 5, 6};
    double dx[3] = {1, 1, 7};
    double product[2] = {0, 3};
    double *const all = ramp(size, 0, 0);
    double *const dall = ramp(size, 10, 1);
    adjx_request_t requests[2];
    OK(adjx_iallreduce_replicated(&x[0], &dx[0], &product[0], &product[1], 1, ADJX_F64, ADJX_PROD,
                                  comm, &requests[0]));
    OK(adjx_iallgather_replicated(&x[1], &dx[1], 1, ADJX_F64, all, dall, 1, ADJX_F64, comm,
                                  &requests[1]));
    OK(adjx_bcast_replicated(&x[2], &dx[2], 1, ADJX_F64, 0, comm));
    OK(adjx_waitall(2, requests, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(dx, 1 + 3 * pow(2, size - 1), 11 + rank, rank == 0 ? 7 : 0);
    EXPECT_ARRAYS(dall, ramp(size, 0, 0), size, 0);
}

TEST(collective, in_place_replaces_the_shadow, 3)
{
    double x = 1;
    double dx = rank + 1;
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &x, &dx, 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(x == 3 && dx == 6);
}

TEST(collective, the_lowest_rank_wins_ties_and_nan_wins_all, 4)
{
    double result = 0;
    EXPECT_EQUAL(gradient_of(ADJX_MIN, ((double[]){3, 1, 1, 2})[rank], 1, &result),
                 rank == 1 ? 4 : 0);
    EXPECT_EQUAL(result, 1);
    EXPECT_EQUAL(gradient_of(ADJX_MAX, ((double[]){9, 1, NAN, NAN})[rank], 1, &result),
                 rank == 2 ? 4 : 0);
    EXPECT(isnan(result));

    struct {
        double value;
        int32_t index;
    } pair = {((double[]){3, 1, 1, 2})[rank], 50 - rank}, shadow = {1, 77};
    double x = pair.value;
    double dx = rank + 1;
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &pair, &shadow, 1, ADJX_F64_I32, ADJX_MINLOC, comm));
    OK(adjx_scan(ADJX_IN_PLACE, NULL, &x, &dx, 1, ADJX_F64, ADJX_MIN, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(pair.value == 1 && pair.index == 49 && shadow.value == (rank == 1 ? 4 : 0) &&
           shadow.index == 77);
    EXPECT_EQUAL(dx, ((double[]){1, 9, 0, 0})[rank]);
}

TEST(collective, products_with_zeros, 3)
{
    double result = 1;
    EXPECT_EQUAL(gradient_of(ADJX_PROD, ((double[]){2, 0, 5})[rank], rank == 0, &result),
                 rank == 1 ? 10 : 0);
    EXPECT_EQUAL(gradient_of(ADJX_PROD, ((double[]){0, 0, 5})[rank], rank == 0, &result), 0);
    EXPECT_EQUAL(result, 0);
}

TEST(collective, ragged_and_empty_parts, 3)
{
    const size_t counts[] = {1, 0, 2};
    double dx[2] = {0};
    double y[3];
    OK(adjx_allgatherv(rank == 1 ? NULL : ramp(2, rank, 1), dx, counts[rank], ADJX_F64, y,
                       ramp(3, rank + 1, rank + 1), counts, (size_t[]){0, 1, 1}, ADJX_F64, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(y, 0, 2, 3);
    EXPECT_ARRAYS(dx, ((double[3][2]){{6, 0}, {0, 0}, {12, 18}})[rank], 2, 0);
}

TEST(collective, forward_mode, 3)
{
    double y = 0;
    double dy[2] = {0};
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 2));
    OK(adjx_allreduce(&(double){1}, (double[]){rank + 1, 10 * (rank + 1)}, &y, dy, 1, ADJX_F64,
                      ADJX_SUM, comm));
    EXPECT_VALUES(dy, 6, 60);
}

/* The ranks describe the same doubles by different types, and give their shadows late. */
TEST(collective, late_shadows_and_different_types, 0)
{
    adjx_type_t pairs;
    OK(adjx_type_vector(2, 1, 2, ADJX_F64, &pairs));
    double *const y = ramp(2 * (size_t)size, 0, 0);
    OK(adjx_allgather((double[]){rank, rank % 2 ? 0 : 7, 7}, ADJX_SHADOW_LATE, rank % 2 ? 1 : 2,
                      rank % 2 ? pairs : ADJX_F64, y, ADJX_SHADOW_LATE, 2, ADJX_F64, comm));
    OK(adjx_type_free(&pairs));
    EXPECT_VALUES(y + 2 * (size_t)(size - 1), size - 1, 7);
    double *const dy = ramp(2 * (size_t)size, 1, 1);
    double dx[3] = {0};
    OK(adjx_tape_reverse_entry(tape, 1, NULL, dy, 1));
    EXPECT_ARRAYS(dy, ramp(2 * (size_t)size, 0, 0), 2 * (size_t)size, 0);
    OK(adjx_tape_reverse_entry(tape, 0, dx, NULL, 1));
    EXPECT(dx[0] == size * (2 * rank + 1) && dx[1 + rank % 2] == size * (2 * rank + 2) &&
           dx[2 - rank % 2] == 0);
}

/* The first call on a tape, a passive rank and a single entry each leave the short path. */
TEST(collective, sum_allreduce_on_every_path, 0)
{
    double x[2] = {1, 2};
    double y[2];
    for (int variant = 0; variant < 4; variant++) {
        double dx[2] = {1, 1};
        double dy[2] = {rank, 1};
        const bool is_passive = variant == 2 && rank == 0;
        OK(adjx_allreduce(x, is_passive ? NULL : dx, y, dy, 2, ADJX_F64, ADJX_SUM, comm));
        OK(adjx_tape_execute_entry(tape, 0, (double[]){3, 4}, NULL, y, NULL, 0));
        OK(adjx_tape_execute_entry(tape, 1, NULL, NULL, NULL, NULL, 0));
        for (adjx_entry_t entry = 2; variant == 3 && entry-- > 0;)
            OK(adjx_tape_reverse_entry(tape, entry, NULL, NULL, 1));
        if (variant != 3)
            OK(adjx_tape_reverse(tape));
        EXPECT_VALUES(y, 3 * size, 4 * size);
        EXPECT_VALUES(dx, is_passive ? 1 : 1 + size * (size - 1) / 2.0, is_passive ? 1 : 1 + size);
        EXPECT_VALUES(dy, 0, 0);
        clear_tape();
    }
}

/* Open MPI picks its algorithm for a large allreduce by whether the call is in place. That must not
 * depend on one rank's layout or activity. */
TEST(collective, in_place_with_different_layouts_and_activity, 4)
{
    const size_t stride = rank == 1 ? 2 : 1;
    double *const values = ramp(LARGE * stride, 1, 0);
    double *const tangents = ramp(LARGE * stride, 2, 0);
    adjx_type_t type;
    adjx_request_t request;
    OK(adjx_type_create_resized(ADJX_F64, 0, (ptrdiff_t)(8 * stride), &type));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1));
    OK(adjx_iallreduce(ADJX_IN_PLACE, NULL, values, rank == 2 ? NULL : tangents, LARGE, type,
                       ADJX_SUM, comm, &request));
    OK(adjx_wait(&request, NULL));
    EXPECT(values[(LARGE - 1) * stride] == 4 &&
           tangents[(LARGE - 1) * stride] == (rank == 2 ? 2 : 6));
    /* Not in place, though rank 0's tangents are. */
    double *const results = rank == 0 ? tangents : ramp(LARGE * stride, 0, 0);
    OK(adjx_iallreduce(values, tangents, ramp(LARGE * stride, 0, 0), results, LARGE, type, ADJX_SUM,
                       comm, &request));
    OK(adjx_wait(&request, NULL));
    EXPECT_EQUAL(results[(LARGE - 1) * stride], 20);
    OK(adjx_type_free(&type));
}

/* Rank 0 enters the collective only once its send is done. */
TEST(collective, messages_move_while_a_rank_is_in_a_collective, 2)
{
    double *const values = ramp(1 << 20, 0, 1 - rank);
    double sum = 1;
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (rank == 0)
        OK(adjx_ssend(values, NULL, 1 << 20, ADJX_F64, 1, 0, comm));
    else
        OK(adjx_irecv(values, NULL, 1 << 20, ADJX_F64, 0, 0, comm, &request));
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &sum, NULL, 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_wait(&request, NULL));
    OK(adjx_tape_reverse(tape));
    EXPECT(sum == 2 && values[777] == 777);
}

/* Rank 1 stays in a callback, between a reversed completion and its post, until rank 0 is done. */
static adjx_status_t compute_until_the_peer_is_done(void *data)
{
    (void)data;
    EXPECT(await_flag(0, MUST_COME));
    return ADJX_OK;
}

TEST(collective, nonblocking_collectives_overlap_in_both_sweeps, 2)
{
    const bool overlaps =
        info.progress != ADJX_PROGRESS_INLINE && info.worker == ADJX_WORKER_BORROWED;
    double *const dx = ramp(LARGE, 0, 0);
    adjx_request_t request;
    OK(adjx_iallreduce(ramp(LARGE, 0, 1), dx, ramp(LARGE, 0, 0), ramp(LARGE, 0, 1), LARGE, ADJX_F64,
                       ADJX_SUM, comm, &request));
    FAILS(adjx_request_free(&request), ADJX_ERR_STATE, "wait for it");
    if (rank == 1 && overlaps) {
        OK(adjx_tape_push(tape, compute_until_the_peer_is_done, NULL, 0));
        EXPECT(await_flag(1, MUST_COME));
    }
    OK(adjx_wait(&request, NULL));
    raise_flag(1);
    OK(adjx_tape_reverse(tape));
    raise_flag(0);
    EXPECT_ARRAYS(dx, ramp(LARGE, 0, 2), LARGE, 0);
}

static void post_sum(double *data, adjx_request_t *request)
{
    OK(adjx_iallreduce(&data[0], &data[1], &data[2], &data[3], 1, ADJX_F64, ADJX_SUM, comm,
                       request));
}

/* Rank 1 returns the message's adjoint only after the first sum's, so rank 0 must start that sum
 * before its post: whether the second sum stays, is dropped, or is on another tape. */
TEST(collective, an_overtaken_adjoint_starts_in_time, 2)
{
    adjx_tape_t other;
    OK(adjx_tape_create(&other));
    for (int variant = 0; variant < 3; variant++) {
        double data[10] = {[3] = 1, [7] = 10, [9] = 100 * rank};
        adjx_request_t request;
        if (rank == 1)
            OK(adjx_recv(&data[8], &data[9], 1, ADJX_F64, 0, 0, comm, NULL));
        post_sum(data, &request);
        if (rank == 0)
            OK(adjx_send(&data[8], &data[9], 1, ADJX_F64, 1, 0, comm));
        const adjx_entry_t mark = entries_of(tape);
        OK(adjx_comm_record(comm, variant == 2 ? other : tape));
        OK(adjx_allreduce(&data[4], &data[5], &data[6], &data[7], 1, ADJX_F64, ADJX_SUM, comm));
        OK(adjx_comm_record(comm, tape));
        OK(adjx_tape_truncate(tape, variant == 1 ? mark : entries_of(tape)));
        OK(adjx_wait(&request, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT(data[1] == 2 && data[5] == (variant == 0 ? 20 : 0) && data[9] == 100 - 100 * rank);
        clear_tape();
    }
    OK(adjx_tape_free(&other));
}

TEST(collective, an_earlier_range_does_not_reorder_a_later_sweep, 2)
{
    double data[8] = {0};
    adjx_request_t requests[2];
    post_sum(data, &requests[0]);
    if (rank == 1)
        OK(adjx_wait(&requests[0], NULL));
    const adjx_entry_t mark = entries_of(tape);
    post_sum(data + 4, &requests[1]);
    OK(adjx_wait(&requests[1], NULL));
    OK(adjx_wait(&requests[0], NULL));
    OK(adjx_tape_reverse_range(tape, mark, mark + 2, 1));
    data[3] = 1;
    data[7] = 10;
    OK(adjx_tape_reverse(tape));
    EXPECT(data[1] == 2 && data[5] == 20);
}

TEST(collective, bad_arguments_are_named_too, 0)
{
    double x[40] = {0};
    double y[40];
    FAILS(adjx_bcast(x, NULL, 1, ADJX_F64, size, comm), ADJX_ERR_ARGUMENT, "root is");
    FAILS(adjx_reduce(x, NULL, y, NULL, 1, ADJX_F64, ADJX_SUM, -1, comm), ADJX_ERR_ARGUMENT,
          "root is -1");
    FAILS(adjx_allreduce(x, NULL, y, NULL, (size_t)-1, ADJX_F64, ADJX_SUM, comm), ADJX_ERR_ARGUMENT,
          "-1 as a signed");
    FAILS(adjx_allreduce(x, NULL, y, NULL, 1, ADJX_COMPLEX_F64, ADJX_MIN, comm), ADJX_ERR_ARGUMENT,
          "ADJX_MIN, which cannot reduce a type of ADJX_COMPLEX_F64");
    FAILS(adjx_allreduce(x, NULL, y, NULL, 1, ADJX_F64, ADJX_MINLOC, comm), ADJX_ERR_ARGUMENT,
          "ADJX_F64_I32");
    FAILS(adjx_allreduce(x, NULL, y, NULL, 1, ADJX_F64_I32, ADJX_SUM, comm), ADJX_ERR_ARGUMENT,
          "mixed");
    FAILS(adjx_allreduce(x, NULL, y, NULL, 1, ADJX_F64, ADJX_BAND, comm), ADJX_ERR_ARGUMENT,
          "ADJX_BAND");
    FAILS(adjx_allreduce(x, NULL, y, NULL, 1, ADJX_F64, ADJX_OP_NULL, comm), ADJX_ERR_HANDLE, "op");
    FAILS(adjx_allreduce(x, NULL, x + 1, NULL, 2, ADJX_F64, ADJX_SUM, comm), ADJX_ERR_ARGUMENT,
          "x and y overlap");
    FAILS(adjx_allreduce(x, NULL, NULL, NULL, 1, ADJX_F64, ADJX_SUM, comm), ADJX_ERR_ARGUMENT,
          "y is NULL");
    FAILS(adjx_allgather(x, NULL, 2, ADJX_F64, y, NULL, 1, ADJX_F64, comm), ADJX_ERR_ARGUMENT,
          "16 bytes in x and 8 in y");
    FAILS(adjx_allgather(x, NULL, 2, ADJX_F32, y, NULL, 1, ADJX_F64, comm), ADJX_ERR_ARGUMENT,
          "same elements");
    FAILS(adjx_allgatherv(x, NULL, 1, ADJX_F64, y, NULL, NULL, NULL, ADJX_F64, comm),
          ADJX_ERR_ARGUMENT, "counts of y are NULL");
    FAILS(adjx_neighbor_alltoall(x, NULL, 1, ADJX_F64, y, NULL, 1, ADJX_F64, comm),
          ADJX_ERR_ARGUMENT, "no topology");
    FAILS(adjx_ibarrier(comm, NULL), ADJX_ERR_ARGUMENT, "request is NULL");
    if (size > 1) {
        const size_t counts[16] = {2, 2};
        FAILS(adjx_allgatherv(x, NULL, counts[rank], ADJX_F64, y, NULL, counts, (size_t[16]){1, 0},
                              ADJX_F64, comm),
              ADJX_ERR_ARGUMENT, "overlap at item 1");
        FAILS(adjx_reduce(ADJX_IN_PLACE, NULL, y, NULL, 1, ADJX_F64, ADJX_SUM, (rank + 1) % size,
                          comm),
              ADJX_ERR_ARGUMENT, "ADJX_IN_PLACE");
    }
    EXPECT(entries_of(tape) == 0);
    OK(adjx_barrier(comm));
}
