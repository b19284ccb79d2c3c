/* The reverse of an exchange in which two ranks swap a buffer. */
#include "by_hand.h"
#include "raw_ucx.h"

#include <string.h>

/* ---- A few exchanges, each after the caller has written its seeds, which is not timed ---- */

enum {
    EXCHANGES = 4
};

static uint64_t seeding_ticks;

static adjx_status_t seed(void *bench)
{
    const uint64_t start = ticks();
    write_seeds(*(const bench_t **)bench, (*(const bench_t **)bench)->count);
    seeding_ticks += ticks() - start;
    return ADJX_OK;
}

static void record_exchanges(bench_t *bench, bool sends_first)
{
    for (int i = 0; i < EXCHANGES; i++) {
        for (int post = 0; post < 2; post++)
            check((post == 0) == sends_first
                      ? adjx_isend(bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0,
                                   bench->recorder, &bench->requests[post])
                      : adjx_irecv(bench->y, bench->dy, bench->count, ADJX_F64, bench->peer, 0,
                                   bench->recorder, &bench->requests[post]));
        check(adjx_waitall(2, bench->requests, NULL));
        check(adjx_tape_push(bench->tape, seed, &bench, sizeof(bench_t *)));
    }
}

static void record_receive_first(bench_t *bench)
{
    record_exchanges(bench, false);
}

static void record_send_first(bench_t *bench)
{
    record_exchanges(bench, true);
}

static uint64_t start_clock(void)
{
    seeding_ticks = 0;
    return ticks();
}

static uint64_t time_of_one(uint64_t start)
{
    return (ticks() - start - seeding_ticks) / EXCHANGES;
}

static uint64_t adjx_reversed(bench_t *bench)
{
    const uint64_t start = start_clock();
    check(adjx_tape_reverse(bench->tape));
    return time_of_one(start);
}

static void mpi_set_up(bench_t *bench)
{
    MPI_Recv_init(bench->staging, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &bench->mpi_requests[0]);
    MPI_Send_init(bench->dy, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &bench->mpi_requests[1]);
}

static void mpi_tear_down(bench_t *bench)
{
    MPI_Request_free(&bench->mpi_requests[0]);
    MPI_Request_free(&bench->mpi_requests[1]);
}

static uint64_t mpi_reversed(bench_t *bench)
{
    const uint64_t start = start_clock();
    for (int i = 0; i < EXCHANGES; i++) {
        (void)seed(&bench);
        MPI_Startall(2, bench->mpi_requests);
        MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
        add_and_clear(bench, bench->count);
    }
    return time_of_one(start);
}

static uint64_t ucx_reversed(bench_t *bench)
{
    const uint64_t start = start_clock();
    for (int i = 0; i < EXCHANGES; i++) {
        (void)seed(&bench);
        void *const receive = raw_receive(bench->staging, bench->count);
        raw_wait(raw_send(bench->dy, bench->count));
        raw_wait(receive);
        add_and_clear(bench, bench->count);
    }
    return time_of_one(start);
}

static void verify_exchange(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, EXCHANGES);
}

/* ---- A stream: rank 1 returns the adjoints of a window of messages, each of its own buffer ----
 */

static void record_stream(bench_t *bench)
{
    for (size_t i = 0, at = 0; i < bench->window; i++, at += bench->count) {
        if (bench->rank == 0)
            check(adjx_isend(bench->x + at, bench->dx + at, bench->count, ADJX_F64, 1, 0,
                             bench->recorder, &bench->requests[i]));
        else
            check(adjx_irecv(bench->y + at, bench->dy + at, bench->count, ADJX_F64, 0, 0,
                             bench->recorder, &bench->requests[i]));
    }
    check(adjx_waitall(bench->window, bench->requests, NULL));
}

static uint64_t adjx_stream(bench_t *bench)
{
    return time_reverse(bench, bench->rank == 1 ? bench->window * bench->count : 0);
}

static uint64_t mpi_stream(bench_t *bench)
{
    const size_t total = bench->window * bench->count;
    write_seeds(bench, bench->rank == 1 ? total : 0);
    const uint64_t start = ticks();
    for (size_t i = 0, at = 0; i < bench->window; i++, at += bench->count) {
        if (bench->rank == 0)
            MPI_Irecv(bench->staging + at, (int)bench->count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD,
                      &bench->mpi_requests[i]);
        else
            MPI_Isend(bench->dy + at, (int)bench->count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                      &bench->mpi_requests[i]);
    }
    MPI_Waitall((int)bench->window, bench->mpi_requests, MPI_STATUSES_IGNORE);
    if (bench->rank == 0)
        add_into(bench->dx, bench->staging, total);
    else
        memset(bench->dy, 0, total * sizeof(double));
    return ticks() - start;
}

static void verify_stream(const bench_t *bench)
{
    verify_adjoint(bench, bench->window * bench->count, bench->rank == 0);
}

const benchmark_t adjoint_benchmarks[] = {
    {"adj_lat", "the reverse of irecv, isend, waitall", ONE_EXCHANGE, verify_exchange,
     .variants = {{"adjx", adjx_reversed, .begin = record_receive_first},
                  {"ucx", ucx_reversed, .begin = raw_open},
                  {"mpi", mpi_reversed, mpi_set_up, .end = mpi_tear_down}}},
    {"adj_send_first_lat", "the reverse of isend, irecv, waitall", ONE_EXCHANGE, verify_exchange,
     .variants = {{"adjx", adjx_reversed, .begin = record_send_first},
                  {"mpi", mpi_reversed, mpi_set_up, .end = mpi_tear_down}}},
    {"adj_shared_lat", "adj_lat, with adjx's buffers from adjx_mem_alloc", ONE_EXCHANGE,
     verify_exchange,
     .variants = {{"adjx", adjx_reversed, record_receive_first, .uses_adjx_memory = true},
                  {"mpi", mpi_reversed, mpi_set_up, .end = mpi_tear_down}}},
    {"adj_bw",
     "bandwidth and rate of adjoints",
     WINDOW,
     verify_stream,
     {{"adjx", adjx_stream, .begin = record_stream}, {"mpi", .step = mpi_stream}},
     .buffers = ONE_FOR_EACH_MESSAGE},
    {0},
};
