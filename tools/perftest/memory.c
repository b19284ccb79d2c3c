/* What the program's own memory costs, for comparing jobs with and without --shared-heap. */
#include "perftest.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t touch_new_block(bench_t *bench)
{
    const size_t page = (size_t)getpagesize();
    const size_t bytes = (bench->count * sizeof(double) + page - 1) / page * page;
    char *const block = allocate(bytes, 1);
    /* The first gives back shared pages, and the second private ones. */
    (void)madvise(block, bytes, MADV_REMOVE);
    (void)madvise(block, bytes, MADV_DONTNEED);
    const uint64_t start = ticks();
    for (size_t at = 0; at < bytes; at += page)
        ((volatile char *)block)[at]++;
    const uint64_t taken = ticks() - start;
    bench->y[0] = block[bytes - page];
    free(block);
    return taken;
}

static void verify_page_was_new(const bench_t *bench)
{
    expect_data(bench->y[0], 1);
}

const benchmark_t memory_benchmarks[] = {
    {"first_touch", "writing to each page of a new block from malloc", ONE_EXCHANGE,
     verify_page_was_new, .variants = {{"malloc", .step = touch_new_block}}},
    {0},
};
