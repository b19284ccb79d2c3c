/* The reverse of an exchange in which two ranks swap a buffer. */
#include "by_hand.h"
#include "raw_ucx.h"

#include <string.h>

static void record_receive_first(bench_t *bench)
{
    check(adjx_irecv(bench->y, bench->dy, bench->count, ADJX_F64, bench->peer, 0, bench->recorder,
                     &bench->requests[0]));
    check(adjx_isend(bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0, bench->recorder,
                     &bench->requests[1]));
    check(adjx_waitall(2, bench->requests, NULL));
}

static void record_send_first(bench_t *bench)
{
    check(adjx_isend(bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0, bench->recorder,
                     &bench->requests[0]));
    check(adjx_irecv(bench->y, bench->dy, bench->count, ADJX_F64, bench->peer, 0, bench->recorder,
                     &bench->requests[1]));
    check(adjx_waitall(2, bench->requests, NULL));
}

static uint64_t adjx_reversed(bench_t *bench)
{
    return time_reverse(bench, bench->count);
}

static uint64_t mpi_reversed(bench_t *bench)
{
    write_seeds(bench, bench->count);
    const uint64_t start = ticks();
    MPI_Irecv(bench->staging, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
              &bench->mpi_requests[0]);
    MPI_Isend(bench->dy, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
              &bench->mpi_requests[1]);
    MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
    add_and_clear(bench, bench->count);
    return ticks() - start;
}

static uint64_t ucx_reversed(bench_t *bench)
{
    write_seeds(bench, bench->count);
    const uint64_t start = ticks();
    void *const receive = raw_receive(bench->staging, bench->count);
    raw_wait(raw_send(bench->dy, bench->count));
    raw_wait(receive);
    add_and_clear(bench, bench->count);
    return ticks() - start;
}

static void verify_exchange(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, 1);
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
                  {"mpi", .step = mpi_reversed}}},
    {"adj_send_first_lat", "the reverse of isend, irecv, waitall", ONE_EXCHANGE, verify_exchange,
     .variants = {{"adjx", adjx_reversed, .begin = record_send_first},
                  {"mpi", .step = mpi_reversed}}},
    {"adj_shared_lat", "adj_lat, with adjx's buffers from adjx_mem_alloc", ONE_EXCHANGE,
     verify_exchange,
     .variants = {{"adjx", adjx_reversed, record_receive_first, .uses_adjx_memory = true},
                  {"mpi", .step = mpi_reversed}}},
    {"adj_bw",
     "bandwidth and rate of adjoints",
     WINDOW,
     verify_stream,
     {{"adjx", adjx_stream, .begin = record_stream}, {"mpi", .step = mpi_stream}},
     .buffers = ONE_FOR_EACH_MESSAGE},
    {0},
};
