/* What the progress thread costs and what it gains. */
#include "perftest.h"

#include <unistd.h>

static double process_seconds(void)
{
    struct timespec used;
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static uint64_t millionths(double share)
{
    return share > 0 ? (uint64_t)(1e6 * share) : 0;
}

/* The whole process counts, so the sleeping caller's own wake-up is in the figure too. */
static uint64_t sleep_and_count(bench_t *bench)
{
    (void)bench;
    const double start = MPI_Wtime();
    const double used = process_seconds();
    (void)usleep(100000);
    return millionths((process_seconds() - used) / (MPI_Wtime() - start));
}

static void post_receive(bench_t *bench)
{
    check(adjx_irecv(bench->y, NULL, bench->count, ADJX_F64, bench->peer, 0, bench->comm,
                     &bench->requests[0]));
}

static void answer_receive(bench_t *bench)
{
    check(adjx_send(bench->x, NULL, bench->count, ADJX_F64, bench->peer, 0, bench->comm));
    check(adjx_wait(&bench->requests[0], NULL));
}

static void exchange_once(bench_t *bench)
{
    post_receive(bench);
    answer_receive(bench);
}

static void verify_exchange(const bench_t *bench)
{
    expect_ramp(bench->y, 0, bench->count, 0, 1);
}

const benchmark_t progress_benchmarks[] = {
    {"idle_cpu", "the share of a core used while the caller sleeps", SHARE, verify_exchange,
     .variants = {{"idle", sleep_and_count, .begin = exchange_once},
                  {"posted", sleep_and_count, post_receive, .end = answer_receive}}},
    {0},
};
