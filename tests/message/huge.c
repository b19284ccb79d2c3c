/* More than 2^31 bytes, and more than 2^31 elements. */
#include "harness.h"

static const size_t past_two_gibibytes = ((size_t)1 << 31) + 4096;

static void mark(double *data, size_t count, double first)
{
    for (size_t i = 0; i < 64; i++)
        data[(count - 1) / 63 * i] = first + (double)i;
    data[count - 1] = first + 63;
}

static void expect_marks(const double *data, size_t count, double first, double step)
{
    for (size_t i = 0; i < 64; i++)
        EXPECT_EQUAL(data[(count - 1) / 63 * i], first + step * (double)i);
    EXPECT_EQUAL(data[count - 1], first + step * 63);
}

TEST(huge, message_past_two_gibibytes, 2)
{
    const size_t n = past_two_gibibytes / sizeof(double);
    double *const values = test_memory(past_two_gibibytes);
    double *const shadows = test_memory(past_two_gibibytes);
    adjx_envelope_t envelope = {0};
    mark(rank == 0 ? values : shadows, n, 1 + rank);
    if (rank == 0)
        OK(adjx_send(values, shadows, n, ADJX_F64, 1, 0, comm));
    else
        OK(adjx_recv(values, shadows, n, ADJX_F64, 0, 0, comm, &envelope));
    OK(adjx_tape_reverse(tape));
    EXPECT(rank == 0 || envelope.count == n);
    expect_marks(values, n, 1, 1);
    expect_marks(shadows, n, 2 - 2 * rank, 1 - rank);
}

TEST(huge, collectives_past_two_billion_elements, 2)
{
    const size_t n = past_two_gibibytes;
    uint8_t *const data = test_memory(n + 8);
    data[0] = data[n / 2] = data[n - 1] = 1 + rank;
    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, data, NULL, n, ADJX_U8, ADJX_SUM, comm));
    EXPECT(data[0] == 3 && data[n / 2] == 3 && data[n - 1] == 3 && data[n] == 0);
    data[n - 1] = 10 + rank;
    data[n + 7] = 20 + rank;
    const size_t counts[] = {n, 8};
    OK(adjx_allgatherv(ADJX_IN_PLACE, NULL, 0, ADJX_TYPE_NULL, data, NULL, counts, NULL, ADJX_U8,
                       comm));
    EXPECT(data[n - 1] == 10 && data[n + 7] == 21);
}
