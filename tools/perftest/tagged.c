/* Primal and tangent messages between two ranks. x[0] carries the step's number. */
#include "raw_ucx.h"

#define PING_PONG(name, send, receive)         \
    static uint64_t name(bench_t *bench)       \
    {                                          \
        bench->x[0] = (double)bench->step;     \
        const uint64_t start = ticks();        \
        if (bench->rank == 0) {                \
            send;                              \
            receive;                           \
        } else {                               \
            receive;                           \
            send;                              \
        }                                      \
        expect_data(bench->y[0], bench->x[0]); \
        return ticks() - start;                \
    }

#define ADJX_OUT bench->x, bench->dx, bench->count, ADJX_F64, bench->peer, 0, bench->comm
#define ADJX_IN bench->y, bench->dy, bench->count, ADJX_F64, bench->peer, 0, bench->comm
#define MPI_WITH(buffer) \
    bench->buffer, (int)bench->count, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD

static void verify_values(const bench_t *bench)
{
    expect_ramp(bench->y, 1, bench->count, 0, 1);
}

PING_PONG(adjx_latency, check(adjx_send(ADJX_OUT)), check(adjx_recv(ADJX_IN, NULL)))
PING_PONG(ucx_latency, raw_wait(raw_send(bench->x, bench->count)),
          raw_wait(raw_receive(bench->y, bench->count)))
PING_PONG(mpi_latency, MPI_Send(MPI_WITH(x)), MPI_Recv(MPI_WITH(y), MPI_STATUS_IGNORE))

PING_PONG(adjx_synchronous, check(adjx_ssend(ADJX_OUT)), check(adjx_recv(ADJX_IN, NULL)))
PING_PONG(ucx_synchronous, raw_wait(raw_send_sync(bench->x, bench->count)),
          raw_wait(raw_receive(bench->y, bench->count)))
PING_PONG(mpi_synchronous, MPI_Ssend(MPI_WITH(x)), MPI_Recv(MPI_WITH(y), MPI_STATUS_IGNORE))

/* ---- Persistent requests ---- */

static void adjx_create_requests(bench_t *bench)
{
    check(adjx_send_init(ADJX_OUT, &bench->requests[0]));
    check(adjx_recv_init(ADJX_IN, &bench->requests[1]));
}

static void adjx_free_requests(bench_t *bench)
{
    check(adjx_request_free(&bench->requests[0]));
    check(adjx_request_free(&bench->requests[1]));
}

static void adjx_start_and_wait(adjx_request_t *request)
{
    check(adjx_start(request));
    check(adjx_wait(request, NULL));
}

static void mpi_create_requests(bench_t *bench)
{
    MPI_Send_init(MPI_WITH(x), &bench->mpi_requests[0]);
    MPI_Recv_init(MPI_WITH(y), &bench->mpi_requests[1]);
}

static void mpi_free_requests(bench_t *bench)
{
    MPI_Request_free(&bench->mpi_requests[0]);
    MPI_Request_free(&bench->mpi_requests[1]);
}

static void mpi_start_and_wait(MPI_Request *request)
{
    MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

PING_PONG(adjx_persistent, adjx_start_and_wait(&bench->requests[0]),
          adjx_start_and_wait(&bench->requests[1]))
PING_PONG(mpi_persistent, mpi_start_and_wait(&bench->mpi_requests[0]),
          mpi_start_and_wait(&bench->mpi_requests[1]))

/* ---- Tangents: by hand, the values and the tangents are two messages ---- */

static void fill_tangents(bench_t *bench)
{
    for (size_t i = 0; i < bench->count; i++)
        bench->dx[i] = 1 + 2 * (double)i;
}

static void enter_tangent_mode(bench_t *bench)
{
    fill_tangents(bench);
    check(adjx_comm_tangent(bench->comm, 1));
}

static void leave_tangent_mode(bench_t *bench)
{
    check(adjx_comm_tangent(bench->comm, 0));
}

static void mpi_send_both(bench_t *bench)
{
    MPI_Isend(MPI_WITH(x), &bench->mpi_requests[0]);
    MPI_Isend(MPI_WITH(dx), &bench->mpi_requests[1]);
    MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
}

static void mpi_receive_both(bench_t *bench)
{
    MPI_Irecv(MPI_WITH(y), &bench->mpi_requests[0]);
    MPI_Irecv(MPI_WITH(dy), &bench->mpi_requests[1]);
    MPI_Waitall(2, bench->mpi_requests, MPI_STATUSES_IGNORE);
}

PING_PONG(mpi_tangent, mpi_send_both(bench), mpi_receive_both(bench))

static void verify_tangents(const bench_t *bench)
{
    verify_values(bench);
    expect_ramp(bench->dy, 0, bench->count, 1, 2);
}

/* ---- Streams: rank 0 sends a window of messages from one buffer, and rank 1 receives them ---- */

#define POSTING_STREAM(name, post, wait_all)       \
    static uint64_t name(bench_t *bench)           \
    {                                              \
        bench->x[0] = (double)bench->step;         \
        const uint64_t start = ticks();            \
        for (size_t i = 0; i < bench->window; i++) \
            post;                                  \
        wait_all;                                  \
        if (bench->rank == 1)                      \
            expect_data(bench->y[0], bench->x[0]); \
        return ticks() - start;                    \
    }

#define STREAM(name, post_send, post_receive, wait_all) \
    POSTING_STREAM(name, bench->rank == 0 ? (void)(post_send) : (void)(post_receive), wait_all)

static void raw_wait_all(const bench_t *bench)
{
    for (size_t i = 0; i < bench->window; i++)
        raw_wait(bench->ucx_requests[i]);
}

STREAM(adjx_stream, check(adjx_isend(ADJX_OUT, &bench->requests[i])),
       check(adjx_irecv(ADJX_IN, &bench->requests[i])),
       check(adjx_waitall(bench->window, bench->requests, NULL)))
STREAM(ucx_stream, bench->ucx_requests[i] = raw_send(bench->x, bench->count),
       bench->ucx_requests[i] = raw_receive(bench->y, bench->count), raw_wait_all(bench))
STREAM(mpi_stream, MPI_Isend(MPI_WITH(x), &bench->mpi_requests[i]),
       MPI_Irecv(MPI_WITH(y), &bench->mpi_requests[i]),
       MPI_Waitall((int)bench->window, bench->mpi_requests, MPI_STATUSES_IGNORE))

STREAM(adjx_sync_stream, check(adjx_issend(ADJX_OUT, &bench->requests[i])),
       check(adjx_irecv(ADJX_IN, &bench->requests[i])),
       check(adjx_waitall(bench->window, bench->requests, NULL)))
STREAM(mpi_sync_stream, MPI_Issend(MPI_WITH(x), &bench->mpi_requests[i]),
       MPI_Irecv(MPI_WITH(y), &bench->mpi_requests[i]),
       MPI_Waitall((int)bench->window, bench->mpi_requests, MPI_STATUSES_IGNORE))
POSTING_STREAM(adjx_persistent_stream, check(adjx_start(&bench->requests[i])),
               check(adjx_waitall(bench->window, bench->requests, NULL)))
POSTING_STREAM(mpi_persistent_stream, MPI_Start(&bench->mpi_requests[i]),
               MPI_Waitall((int)bench->window, bench->mpi_requests, MPI_STATUSES_IGNORE))
STREAM(mpi_tangent_stream,
       (MPI_Isend(MPI_WITH(x), &bench->mpi_requests[2 * i]),
        MPI_Isend(MPI_WITH(dx), &bench->mpi_requests[2 * i + 1])),
       (MPI_Irecv(MPI_WITH(y), &bench->mpi_requests[2 * i]),
        MPI_Irecv(MPI_WITH(dy), &bench->mpi_requests[2 * i + 1])),
       MPI_Waitall(2 * (int)bench->window, bench->mpi_requests, MPI_STATUSES_IGNORE))

static void adjx_create_window(bench_t *bench)
{
    for (size_t i = 0; i < bench->window; i++)
        check(bench->rank == 0 ? adjx_send_init(ADJX_OUT, &bench->requests[i])
                               : adjx_recv_init(ADJX_IN, &bench->requests[i]));
}

static void adjx_free_window(bench_t *bench)
{
    for (size_t i = 0; i < bench->window; i++)
        check(adjx_request_free(&bench->requests[i]));
}

static void mpi_create_window(bench_t *bench)
{
    for (size_t i = 0; i < bench->window; i++)
        (void)(bench->rank == 0 ? MPI_Send_init(MPI_WITH(x), &bench->mpi_requests[i])
                                : MPI_Recv_init(MPI_WITH(y), &bench->mpi_requests[i]));
}

static void mpi_free_window(bench_t *bench)
{
    for (size_t i = 0; i < bench->window; i++)
        MPI_Request_free(&bench->mpi_requests[i]);
}

static void verify_tangent_stream(const bench_t *bench)
{
    if (bench->rank == 1)
        verify_tangents(bench);
}

static void verify_stream(const bench_t *bench)
{
    if (bench->rank == 1)
        verify_values(bench);
}

const benchmark_t tagged_benchmarks[] = {
    {"tag_lat", "half a round trip of send and recv", ROUND_TRIP, verify_values,
     .variants = {{"adjx", .step = adjx_latency},
                  {"ucx", ucx_latency, .begin = raw_open},
                  {"mpi", .step = mpi_latency}}},
    {"tag_bw", "bandwidth and message rate of isend and irecv", WINDOW, verify_stream,
     .variants = {{"adjx", .step = adjx_stream},
                  {"ucx", ucx_stream, .begin = raw_open},
                  {"mpi", .step = mpi_stream}}},
    {"tag_sync_lat", "half a round trip of ssend and recv", ROUND_TRIP, verify_values,
     .variants = {{"adjx", .step = adjx_synchronous},
                  {"ucx", ucx_synchronous, .begin = raw_open},
                  {"mpi", .step = mpi_synchronous}}},
    {"persistent_lat", "half a round trip of start and wait", ROUND_TRIP, verify_values,
     .variants = {{"adjx", adjx_persistent, adjx_create_requests, .end = adjx_free_requests},
                  {"mpi", mpi_persistent, mpi_create_requests, .end = mpi_free_requests}}},
    {"tangent_lat", "half a round trip of values with their tangents", ROUND_TRIP, verify_tangents,
     .variants = {{"adjx", adjx_latency, enter_tangent_mode, .end = leave_tangent_mode},
                  {"mpi", mpi_tangent, .begin = fill_tangents}}},
    {"tag_sync_bw", "bandwidth and rate of issend and irecv", WINDOW, verify_stream,
     .variants = {{"adjx", .step = adjx_sync_stream}, {"mpi", .step = mpi_sync_stream}}},
    {"persistent_bw", "bandwidth and rate of persistent requests", WINDOW, verify_stream,
     .variants = {{"adjx", adjx_persistent_stream, adjx_create_window, .end = adjx_free_window},
                  {"mpi", mpi_persistent_stream, mpi_create_window, .end = mpi_free_window}}},
    {"tangent_bw", "bandwidth and rate of values with their tangents", WINDOW,
     verify_tangent_stream,
     .variants = {{"adjx", adjx_stream, enter_tangent_mode, .end = leave_tangent_mode},
                  {"mpi", mpi_tangent_stream, .begin = fill_tangents}}},
    {"tag_shared_lat", "tag_lat, with adjx's buffers from adjx_mem_alloc", ROUND_TRIP,
     verify_values,
     .variants = {{"adjx", adjx_latency, .uses_adjx_memory = true}, {"mpi", .step = mpi_latency}}},
    {0},
};
