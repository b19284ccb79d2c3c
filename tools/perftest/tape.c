/* The costs of recording and of many open requests. Each rank talks to itself, which leaves out the
 * noise of the other core. Times are for one message: its send and its receive. */
#include "by_hand.h"

static uint64_t send_to_self(bench_t *bench, adjx_comm_t comm)
{
    const uint64_t start = ticks();
    for (size_t i = 0; i < bench->window; i++) {
        check(adjx_send(bench->x, bench->dx, 1, ADJX_F64, bench->rank, 0, comm));
        check(adjx_recv(bench->y, bench->dy, 1, ADJX_F64, bench->rank, 0, comm, NULL));
    }
    return ticks() - start;
}

/* A new tape, so that the cost of its fresh memory counts. */
static void renew_tape(bench_t *bench)
{
    check(adjx_tape_free(&bench->tape));
    check(adjx_tape_create(&bench->tape));
    check(adjx_comm_record(bench->recorder, bench->tape));
    bench->x[0] = 1;
}

static uint64_t recorded(bench_t *bench)
{
    return send_to_self(bench, bench->recorder);
}

static uint64_t plain(bench_t *bench)
{
    return send_to_self(bench, bench->comm);
}

static void verify_value(const bench_t *bench)
{
    expect_data(bench->y[0], 1);
}

static void record_window(bench_t *bench)
{
    (void)recorded(bench);
}

/* Only the newest receive has a seed: it zeroes dy for the older ones. */
static uint64_t reversed(bench_t *bench)
{
    return time_reverse(bench, 1);
}

static void verify_reversed(const bench_t *bench)
{
    verify_adjoint(bench, 1, 1);
}

/* Every receive has its own tag, and the messages come in the opposite order. */
static uint64_t outstanding(bench_t *bench, int source, bool receives_first)
{
    bench->x[0] = 1;
    const uint64_t start = ticks();
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < bench->window; i++) {
            if (receives_first == (pass == 0))
                check(adjx_irecv(bench->y, bench->dy, 1, ADJX_F64, source, (int)i, bench->recorder,
                                 &bench->requests[i]));
            else
                check(adjx_send(bench->x, bench->dx, 1, ADJX_F64, bench->rank,
                                (int)(bench->window - 1 - i), bench->recorder));
        }
    }
    check(adjx_waitall(bench->window, bench->requests, NULL));
    check(adjx_tape_reverse(bench->tape));
    check(adjx_tape_truncate(bench->tape, 0));
    return ticks() - start;
}

static uint64_t expected(bench_t *bench)
{
    return outstanding(bench, bench->rank, true);
}

static uint64_t early(bench_t *bench)
{
    return outstanding(bench, bench->rank, false);
}

static uint64_t wildcard(bench_t *bench)
{
    return outstanding(bench, ADJX_ANY_SOURCE, true);
}

const benchmark_t tape_benchmarks[] = {
    {"record_cost",
     "a message to self, recorded on a growing tape and plain",
     WINDOW,
     verify_value,
     {{"recorded", recorded, .begin = renew_tape}, {"plain", plain, .begin = renew_tape}},
     .takes_any_job = true},
    {"reverse_cost",
     "reversing a tape of -O messages to self",
     WINDOW,
     verify_reversed,
     {{"adjx", reversed, .begin = record_window}},
     .takes_any_job = true},
    {"outstanding",
     "both sweeps of -O open receives, matched in reverse order",
     WINDOW,
     verify_value,
     {{"expected", .step = expected}, {"early", .step = early}, {"wildcard", .step = wildcard}},
     .takes_any_job = true},
    {0},
};
