/* The clock of time-outs. */
#include "core/base/clock.h"
#include "harness.h"

static uint64_t read_after(adjx_stopwatch_t *stopwatch, uint64_t gap)
{
    stopwatch->last_reading -= gap;
    return adjx_stopwatch_read(stopwatch);
}

TEST(limits, a_pause_does_not_count_towards_a_time_out_but_slow_polling_does, 1)
{
    adjx_stopwatch_t stopwatch = {0};
    EXPECT(adjx_stopwatch_read(&stopwatch) == 0);
    EXPECT(read_after(&stopwatch, 3 * ADJX_SECOND) == 50 * ADJX_MILLISECOND);
    (void)read_after(&stopwatch, 3 * ADJX_SECOND);
    EXPECT(read_after(&stopwatch, 3 * ADJX_SECOND) >= 6 * ADJX_SECOND);
}
