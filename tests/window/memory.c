/* adjx memory, and the direct paths that messages in it take. */
#include "harness.h"

#include <stdio.h>

static void swap(double *data, size_t n, adjx_type_t type, size_t count, size_t width,
                 bool sends_first)
{
    adjx_request_t requests[2];
    for (int i = 0; i < 2; i++) {
        if (i != sends_first)
            OK(adjx_isend(data, data + 2 * n, count, type, 1 - rank, 0, comm, &requests[i]));
        else
            OK(adjx_irecv(data + n, data + (2 + width) * n, n, ADJX_F64, 1 - rank, 0, comm,
                          &requests[i]));
    }
    OK(adjx_waitall(2, requests, NULL));
}

/* `data` holds x, y, dx and dy. Every `step`th double of x is sent. */
static void swap_and_check(double *data, size_t n, size_t step, size_t width, bool sends_first,
                           double mark)
{
    adjx_type_t type = ADJX_F64;
    double *const dx = data + 2 * n;
    double *const dy = dx + n * width;
    if (step != 1)
        OK(adjx_type_create_resized(ADJX_F64, 0, (ptrdiff_t)(8 * step), &type));
    for (size_t i = 0; i < n; i++)
        data[i] = mark + (double)(2 * i + rank);
    for (size_t i = 0; i < n * width; i++) {
        dx[i] = 1;
        dy[i] = mark + (double)(2 * i + rank);
    }
    swap(data, n, type, n / step, width, sends_first);
    OK(adjx_tape_reverse_vector(tape, width));
    for (size_t i = 0; i < n / step; i++) {
        EXPECT(data[n + i] == mark + (double)(2 * i * step + 1 - rank));
        for (size_t k = 0; k < width; k++)
            EXPECT(dy[i * width + k] == 0 &&
                   dx[i * step * width + k] == 1 + mark + (double)(2 * (i * width + k) + 1 - rank));
    }
    clear_tape();
    if (step != 1)
        OK(adjx_type_free(&type));
}

/* An offer is withdrawn if the peer is late, which a busy machine can make it. */
TEST(window, large_messages_take_the_direct_path_by_themselves, 2)
{
    for (int variant = 0; variant < 8; variant++) {
        const size_t width = 1 + variant / 4;
        double *const data = test_shared_memory(6 * sizeof(double) * LARGE);
        set_context("variant %d", variant);
        for (int round = 0; round < 3; round++)
            swap_and_check(data, LARGE, 1 + variant / 2 % 2, width, variant % 2, round);
        const adjx_stats_t before = stats();
        swap_and_check(data, LARGE, 1 + variant / 2 % 2, width, variant % 2, 9);
        const adjx_stats_t after = stats();
        EXPECT(after.direct_sends - before.direct_sends == shares_memory());
        EXPECT(after.direct_adjoints + after.withdrawn_adjoints - before.direct_adjoints -
                   before.withdrawn_adjoints ==
               shares_memory());
    }
}

static adjx_status_t await_first_flag(void *data)
{
    (void)data;
    for (int found = 0; !await_flag(0, 0);)
        OK(adjx_iprobe(0, 0, comm, &found, NULL));
    return ADJX_OK;
}

/* With the flag at the receiver, the sender must read the offer in place; at the sender, the
 * receiver must withdraw it to get on. */
static void send_and_hold(int holder)
{
    double *const values = test_shared_memory(LARGE * sizeof(double));
    double *const shadow = test_shared_memory(LARGE * sizeof(double));
    adjx_request_t request;
    OK(adjx_comm_exclusive(comm, rank == 1));
    if (rank == 0)
        OK(adjx_isend(values, shadow, LARGE, ADJX_F64, 1, 0, comm, &request));
    else
        OK(adjx_irecv(values, shadow, LARGE, ADJX_F64, 0, 0, comm, &request));
    if (rank == holder)
        OK(adjx_tape_push(tape, await_first_flag, NULL, 0));
    OK(adjx_wait(&request, NULL));
    OK(adjx_tape_pause(tape));
    for (int i = 0; i < 2; i++) /* so that the invitations have been answered */
        OK(adjx_sendrecv_replace(NULL, NULL, 0, ADJX_F64, 1 - rank, 1, 1 - rank, 1, comm, NULL));
    memcpy(shadow, ramp(LARGE, 1, rank), LARGE * sizeof(double));
    const adjx_stats_t before = stats();
    OK(adjx_tape_reverse(tape));
    raise_flag(0);
    EXPECT_ARRAYS(shadow, ramp(LARGE, 2 - 2 * rank, 1 - rank), LARGE, 0);
    if (rank == 1 && shares_memory())
        EXPECT(stats().direct_adjoints - before.direct_adjoints == (holder == 1) &&
               stats().withdrawn_adjoints - before.withdrawn_adjoints == (holder == 0));
}

TEST(window, an_offer_is_read_in_place, 2)
{
    send_and_hold(1);
}

TEST(window, an_unclaimed_offer_is_withdrawn, 2)
{
    send_and_hold(0);
}

TEST(window, small_arrays_share_a_few_regions, 0)
{
    enum {
        ARRAYS = 20000
    };
    unsigned char **const arrays = test_memory(ARRAYS * sizeof *arrays);
    const uint64_t before = stats().shared_bytes;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = pass; i < ARRAYS; i += 1 + pass) {
            OK(adjx_mem_free(arrays[i]));
            OK(adjx_mem_alloc((size_t)(i + 100 * pass) % 300 + 1, (void **)&arrays[i]));
            memset(arrays[i], i, (size_t)(i + 100 * pass) % 300 + 1);
        }
    }
    EXPECT(stats().shared_bytes - before <= 32 << 20);
    for (int i = 0; i < ARRAYS; i++) {
        EXPECT((uintptr_t)arrays[i] % 64 == 0 && arrays[i][0] == i % 256 &&
               arrays[i][(i + 100 * (i % 2)) % 300] == i % 256);
        OK(adjx_mem_free(arrays[i]));
    }
    FAILS(adjx_mem_free(arrays[0]), ADJX_ERR_ARGUMENT, "was freed");
    FAILS(adjx_mem_alloc(SIZE_MAX, (void **)&arrays[0]), ADJX_ERR_NO_MEMORY, "cannot allocate");
    FAILS(adjx_mem_alloc((size_t)1 << 45, (void **)&arrays[0]), ADJX_ERR_NO_MEMORY,
          "cannot allocate");
}

static int count_mappings(void)
{
    FILE *const maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    EXPECT(maps != NULL);
    for (int c = 0; (c = fgetc(maps)) != EOF;)
        lines += c == '\n';
    EXPECT(fclose(maps) == 0);
    return lines;
}

/* Every hundredth block is too large to be kept, so its region goes, and the next takes its
 * address. */
TEST(churn, ten_thousand_rounds_leak_nothing_and_see_no_stale_mapping, 2)
{
    enum {
        N = 2100 /* over the threshold `offer`, so that the adjoints are read in place */
    };
    adjx_stats_t early = {0};
    int early_mappings = 0;
    for (int round = 0; round <= 10000; round++) {
        double *data = NULL;
        OK(adjx_mem_alloc(round % 100 == 50 ? 300 << 20
                                            : 4 * sizeof(double) * N + 64 * (size_t)(round % 7),
                          (void **)&data));
        for (int again = 0; again < (round % 100 == 50 ? 3 : 1); again++)
            swap_and_check(data, N, 1, 1, round % 2, round + again);
        OK(adjx_mem_free(data));
        if (round == 1000) {
            early = stats();
            early_mappings = count_mappings();
        }
    }
    const adjx_stats_t late = stats();
    EXPECT(late.shared_bytes == early.shared_bytes && late.mappings == early.mappings);
    EXPECT(late.staging_bytes <= early.staging_bytes + 65536 &&
           count_mappings() <= early_mappings + 2);
    EXPECT(late.direct_sends - early.direct_sends > 8000 &&
           late.direct_adjoints > early.direct_adjoints);
}
