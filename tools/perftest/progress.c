/* What the progress thread costs and what it gains. */
#include "by_hand.h"

#include <sys/prctl.h>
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

/* ---- Rank 0 sends to rank 1, which has posted its receive and computes for 20 ms ---- */

static void compute_20_ms(void)
{
    for (const double start = MPI_Wtime(); MPI_Wtime() - start < 0.02;) {
    }
}

#define TO_BUSY_PEER(name, send, post, wait) \
    static uint64_t name(bench_t *bench)     \
    {                                        \
        MPI_Barrier(MPI_COMM_WORLD);         \
        const uint64_t start = ticks();      \
        if (bench->rank == 0) {              \
            send;                            \
        } else {                             \
            post;                            \
            compute_20_ms();                 \
            wait;                            \
        }                                    \
        return ticks() - start;              \
    }

TO_BUSY_PEER(adjx_to_busy_peer,
             check(adjx_send(bench->x, NULL, bench->count, ADJX_F64, 1, 0, bench->comm)),
             post_receive(bench), check(adjx_wait(&bench->requests[0], NULL)))
TO_BUSY_PEER(mpi_to_busy_peer,
             MPI_Send(bench->x, (int)bench->count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD),
             MPI_Irecv(bench->y, (int)bench->count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                       &bench->mpi_requests[0]),
             MPI_Wait(&bench->mpi_requests[0], MPI_STATUS_IGNORE))

static void verify_on_rank_1(const bench_t *bench)
{
    if (bench->rank == 1)
        verify_exchange(bench);
}

/* ---- Overlap by the OSU formula: 1 - (overall - compute) / communication alone ----
 * The compute phase lasts as long as the communication does alone. It sleeps, as a caller does
 * while an accelerator works, and so leaves its core to the progress thread. */

static uint64_t to_compute;
static uint64_t computed;

static adjx_status_t compute(void *unused)
{
    (void)unused;
    const uint64_t start = ticks();
    if (to_compute != 0)
        (void)usleep((useconds_t)(1e6 * (double)to_compute * seconds_per_tick()));
    computed = ticks() - start;
    return ADJX_OK;
}

static uint64_t overlap(bench_t *bench, uint64_t (*exchange)(bench_t *bench))
{
    (void)prctl(PR_SET_TIMERSLACK, 1); /* or the sleep would last 50 microseconds too long */
    to_compute = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    uint64_t alone = exchange(bench);
    MPI_Allreduce(MPI_IN_PLACE, &alone, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    to_compute = alone;
    const uint64_t overall = exchange(bench);
    return millionths(1 - (double)(overall - computed) / (double)alone);
}

static uint64_t adjx_exchange_on(bench_t *bench, adjx_comm_t comm)
{
    const uint64_t start = ticks();
    check(adjx_irecv(bench->y, bench->dy, bench->count, ADJX_F64, bench->peer, 0, comm,
                     &bench->requests[0]));
    check(adjx_isend(bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0, comm,
                     &bench->requests[1]));
    check(comm == bench->recorder ? adjx_tape_push(bench->tape, compute, NULL, 0) : compute(NULL));
    check(adjx_waitall(2, bench->requests, NULL));
    return ticks() - start;
}

static uint64_t adjx_forwards(bench_t *bench)
{
    return adjx_exchange_on(bench, bench->comm);
}

static uint64_t mpi_exchange(bench_t *bench, const double *out, double *in)
{
    const uint64_t start = ticks();
    MPI_Irecv(in, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
              &bench->mpi_requests[0]);
    MPI_Isend(out, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
              &bench->mpi_requests[1]);
    check(compute(NULL));
    MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
    if (in == bench->staging)
        add_and_clear(bench, bench->count);
    return ticks() - start;
}

static uint64_t mpi_forwards(bench_t *bench)
{
    return mpi_exchange(bench, bench->x, bench->y);
}

static void record_exclusively(bench_t *bench)
{
    check(adjx_comm_exclusive(bench->recorder, 1));
    (void)adjx_exchange_on(bench, bench->recorder);
    check(adjx_comm_exclusive(bench->recorder, 0));
}

static uint64_t adjx_backwards(bench_t *bench)
{
    return time_reverse(bench, bench->count);
}

static uint64_t mpi_backwards(bench_t *bench)
{
    write_seeds(bench, bench->count);
    return mpi_exchange(bench, bench->dy, bench->staging);
}

#define OVERLAP_OF(exchange)                           \
    static uint64_t exchange##_overlap(bench_t *bench) \
    {                                                  \
        return overlap(bench, exchange);               \
    }

OVERLAP_OF(adjx_forwards)
OVERLAP_OF(mpi_forwards)
OVERLAP_OF(adjx_backwards)
OVERLAP_OF(mpi_backwards)

static void verify_two_sweeps(const bench_t *bench)
{
    verify_adjoint(bench, bench->count, 2);
}

const benchmark_t progress_benchmarks[] = {
    {"idle_cpu", "the share of a core used while the caller sleeps", SHARE, verify_exchange,
     .variants = {{"idle", sleep_and_count, .begin = exchange_once},
                  {"posted", sleep_and_count, post_receive, .end = answer_receive}}},
    {"busy_peer", "a send to a rank that computes for 20 ms", ONE_EXCHANGE, verify_on_rank_1,
     .variants = {{"adjx", .step = adjx_to_busy_peer}, {"mpi", .step = mpi_to_busy_peer}}},
    {"overlap", "the hidden share of an exchange, beside a sleeping caller", SHARE, verify_exchange,
     .variants = {{"adjx", .step = adjx_forwards_overlap}, {"mpi", .step = mpi_forwards_overlap}}},
    {"adj_overlap", "the same for its reverse, with exclusive shadows", SHARE, verify_two_sweeps,
     .variants = {{"adjx", adjx_backwards_overlap, .begin = record_exclusively},
                  {"mpi", .step = mpi_backwards_overlap}}},
    {0},
};
