/* Memory follows what the program holds now, and time follows the number of things. */
#include "harness.h"
#include "usage.h"

#include <sys/resource.h>

#define MIB ((size_t)1 << 20)

TEST(growth, the_pool_does_not_keep_every_size, 2)
{
    const size_t most = 16 * MIB / sizeof(double);
    double *const x = ramp(most, rank, 0);
    double *const y = ramp(most, 0, 0);
    double *const dx = ramp(most, 0, 0);
    double *const dy = ramp(most, 0, 0);
    const double before = mib_of("VmRSS:");
    double highest = 0;
    for (size_t count = 1024; count <= most; count += count / 20) {
        OK(adjx_allreduce(x, dx, y, dy, count, ADJX_F64, ADJX_MAX, comm));
        EXPECT_EQUAL(y[count - 1], 1);
        highest = fmax(highest, mib_of("VmRSS:") - before);
        clear_tape();
    }
    /* The largest step alone saves two arrays of 16 MiB, and MPI needs another. */
    printf("it grew by %.0f MiB\n", highest);
    EXPECT(highest < 96);
}

static void wait_for_staging_below(size_t bytes)
{
    int found = 0;
    const double deadline = seconds() + MUST_COME;
    while (stats().staging_bytes >= bytes && seconds() < deadline)
        OK(adjx_iprobe(ADJX_ANY_SOURCE, 99, comm, &found, NULL));
    EXPECT(stats().staging_bytes < bytes);
}

TEST(growth, what_a_tape_saves_is_the_tapes, 2)
{
    const size_t count = MIB / sizeof(double);
    double *const x = ramp(2 * count, rank, 0);
    double *const y = ramp(2 * count, 0, 0);
    size_t bytes = 0;
    const double before = mib_of("VmRSS:");
    for (int i = 0; i < 200; i++)
        OK(adjx_allreduce(x, x + count, y, y + count, count, ADJX_F64, ADJX_MAX, comm));
    OK(adjx_tape_bytes(tape, &bytes));
    EXPECT(bytes >= 400 * MIB && bytes < 410 * MIB);
    EXPECT(stats().staging_bytes < 96 * MIB);
    OK(adjx_tape_free(&tape));
    wait_for_staging_below(16 * MIB);
    EXPECT(mib_of("VmRSS:") - before < 32);
}

TEST(growth, memory_goes_back_after_a_burst, 2)
{
    enum {
        COUNT = 20000
    };
    double *const x = ramp(EAGER, 0, 0);
    const double before = mib_of("VmRSS:");
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (int tag = 0; tag < COUNT && rank == 0; tag++)
        OK(adjx_send(x, NULL, EAGER, ADJX_F64, 1, tag, comm));
    for (int tag = COUNT - 1; tag >= 0 && rank == 1; tag--) {
        OK(adjx_recv(x, NULL, EAGER, ADJX_F64, 0, tag, comm, NULL));
        EXPECT(tag < COUNT - 1 || stats().staging_bytes > 150 * MIB);
    }
    wait_for_staging_below(16 * MIB);
    EXPECT(mib_of("VmRSS:") - before < 32);
}

TEST(growth, a_region_fits_where_malloc_would, 1)
{
    void *memory = NULL;
    struct rlimit old;
    (void)test_shared_memory(64); /* the first block also starts a UCX context */
    EXPECT(getrlimit(RLIMIT_AS, &old) == 0);
    const struct rlimit tight = {(rlim_t)(mib_of("VmSize:") + 200) * MIB, old.rlim_max};
    EXPECT(setrlimit(RLIMIT_AS, &tight) == 0);
    const adjx_status_t status = adjx_mem_alloc(112 * MIB, &memory);
    EXPECT(setrlimit(RLIMIT_AS, &old) == 0);
    OK(status);
    ((char *)memory)[112 * MIB - 1] = 1;
    OK(adjx_mem_free(memory));
}

/* These sizes take a fraction of a second in linear time, and many minutes in quadratic time. So
 * the job's time-out is the test. */

TEST(growth, many_windows_are_freed_in_linear_time, 2)
{
    enum {
        COUNT = 8000
    };
    adjx_win_t *const windows = test_memory(COUNT * sizeof(adjx_win_t));
    const uint64_t mappings = stats().mappings;
    for (size_t i = 0; i < COUNT; i++) {
        double *base = NULL;
        OK(adjx_win_allocate(64, 8, comm, &base, NULL, &windows[i]));
    }
    EXPECT(stats().mappings - mappings < 8);
    for (size_t i = 0; i < COUNT; i++)
        OK(adjx_win_free(&windows[i]));
}

TEST(growth, holes_do_not_slow_allocation, 1)
{
    enum {
        COUNT = 800000
    };
    void **const blocks = test_memory(COUNT * sizeof *blocks);
    for (size_t i = 0; i < COUNT; i++)
        OK(adjx_mem_alloc(64, &blocks[i]));
    for (size_t i = 0; i < COUNT; i += 2)
        OK(adjx_mem_free(blocks[i]));
    for (size_t i = 0; i < COUNT; i += 2)
        OK(adjx_mem_alloc(256, &blocks[i]));
    for (size_t i = 0; i < COUNT; i++)
        *(size_t *)blocks[i] = i;
    for (size_t i = 0; i < COUNT; i++) {
        EXPECT(*(size_t *)blocks[i] == i);
        OK(adjx_mem_free(blocks[i]));
    }
}

TEST(checked_growth, open_receives_do_not_slow_the_check, 1)
{
    enum {
        COUNT = 400000
    };
    double *const y = ramp(COUNT, 0, 0);
    adjx_request_t *const requests = test_memory(COUNT * sizeof(adjx_request_t));
    adjx_request_t clash = ADJX_REQUEST_NULL;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    for (int i = 0; i < COUNT; i++)
        OK(adjx_irecv(&y[i], NULL, 1, ADJX_F64, 0, i, comm, &requests[i]));
    FAILS(adjx_irecv(&y[COUNT / 2], NULL, 1, ADJX_F64, 0, 0, comm, &clash), ADJX_ERR_ARGUMENT,
          "overlaps");
    for (int i = 0; i < COUNT; i++)
        OK(adjx_send(&(double){i}, NULL, 1, ADJX_F64, 0, i, comm));
    OK(adjx_waitall(COUNT, requests, NULL));
    EXPECT_ARRAYS(y, ramp(COUNT, 0, 1), COUNT, 0);
}
