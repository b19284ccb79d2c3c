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
    write_seeds(bench, bench->count);
    const uint64_t start = ticks();
    check(adjx_tape_reverse(bench->tape));
    return ticks() - start;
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
    add_into(bench->dx, bench->staging, bench->count);
    memset(bench->dy, 0, bench->count * sizeof(double));
    return ticks() - start;
}

static uint64_t ucx_reversed(bench_t *bench)
{
    write_seeds(bench, bench->count);
    const uint64_t start = ticks();
    void *const receive = raw_receive(bench->staging, bench->count);
    raw_wait(raw_send(bench->dy, bench->count));
    raw_wait(receive);
    add_into(bench->dx, bench->staging, bench->count);
    memset(bench->dy, 0, bench->count * sizeof(double));
    return ticks() - start;
}

static void verify_exchange(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, 1);
}

const benchmark_t adjoint_benchmarks[] = {
    {"adj_lat", "the reverse of irecv, isend, waitall", ONE_EXCHANGE, verify_exchange,
     .variants = {{"adjx", adjx_reversed, .begin = record_receive_first},
                  {"ucx", ucx_reversed, .begin = raw_open},
                  {"mpi", .step = mpi_reversed}}},
    {"adj_send_first_lat", "the reverse of isend, irecv, waitall", ONE_EXCHANGE, verify_exchange,
     .variants = {{"adjx", adjx_reversed, .begin = record_send_first},
                  {"mpi", .step = mpi_reversed}}},
    {0},
};
