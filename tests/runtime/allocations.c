/* Steady patterns allocate nothing. */
#include "allocator.h"
#include "harness.h"

static void exchange(double *data, size_t n)
{
    OK(adjx_sendrecv(data, data + n, n, ADJX_F64, 1 - rank, 0, data + 2 * n, data + 3 * n, n,
                     ADJX_F64, 1 - rank, 0, comm, NULL));
}

/* How far one rank runs ahead varies, so the high-water mark may come late. Until then, every
 * allocation is staging that is kept. */
TEST(allocations, repeated_sweeps_allocate_only_up_to_a_high_water_mark, 2)
{
    const size_t lengths[] = {1, 100, EAGER, LARGE};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        exchange(ramp(4 * lengths[i], 0, 0), lengths[i]);
    EXPECT(allocation_count() > 0); /* so the counter works */
    const int before = allocation_count();
    for (int sweep = 0; sweep < 2000; sweep++) {
        OK(adjx_tape_reverse(tape));
    }
    /* A rank is at most one exchange ahead: two of everything for each length, and two tables. */
    EXPECT(allocation_count() - before <= 6 * (int)COUNT_OF(lengths) + 2);
}

TEST(allocations, small_messages_allocate_nothing, 2)
{
    double value = 0;
    int after_warm_up = 0;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (int i = 0; i < 20000; i++) {
        adjx_request_t requests[2];
        if (i == 100)
            after_warm_up = allocation_count();
        OK(adjx_irecv(&value, NULL, 1, ADJX_F64, 1 - rank, 0, comm, &requests[0]));
        MPI_Barrier(world);
        OK(adjx_isend(&(double){i}, NULL, 1, ADJX_F64, 1 - rank, 0, comm, &requests[1]));
        OK(adjx_waitall(2, requests, NULL));
        EXPECT_EQUAL(value, i);
    }
    EXPECT(allocation_count() == after_warm_up);
}

/* A rank is at most one exchange ahead, so it needs room for two messages each way. */
TEST(allocations, a_binding_allocates_only_up_to_a_high_water_mark, 2)
{
    const size_t lengths[] = {1, 100, 2000, LARGE};
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const adjx_cartesian_t block = {sizeof block, 2,      {3, lengths[i]},
                                        {1, 1},       {2, 1}, .is_periodic = {1, 1}};
        void *const fields[] = {ramp(5 * (lengths[i] + 2), 0, 0)};
        adjx_binding_t binding = ADJX_BINDING_NULL;
        OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &binding));
        const int before = allocation_count();
        const adjx_stats_t held = stats();
        for (int round = 0; round < 300; round++) {
            OK(adjx_apply_begin(binding, fields, NULL));
            OK(adjx_apply_end(binding));
            if (round % 3 == 0)
                OK(adjx_transpose(binding, fields, NULL));
        }
        set_context("%zu values", lengths[i]);
        EXPECT(allocation_count() - before <= 8);
        EXPECT(stats().staging_bytes - held.staging_bytes <=
               8 * (2 * lengths[i] * sizeof(double) + (64 << 10)));
        MPI_Barrier(world);
        OK(adjx_binding_free(&binding));
    }
}
