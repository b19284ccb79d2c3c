/* The whole gradient of stencil.h's program, forwards and backwards, for -O time steps. */
#include "stencil.h"

#include <string.h>

enum {
    ENTRIES_PER_STEP = 2 * REQUESTS + 2
};

/* ---- adjx ---- */

static void create_requests(bench_t *bench, bool is_late)
{
    for (size_t tag = 0; tag < EDGES; tag++) {
        const size_t ghost = ghost_of(bench, tag);
        const size_t edge = edge_of(bench, tag);
        check(adjx_recv_init(bench->x + ghost, is_late ? ADJX_SHADOW_LATE : bench->dx + ghost,
                             bench->count, ADJX_F64, source_of(bench, tag), (int)tag,
                             bench->recorder, &bench->requests[tag]));
        check(adjx_send_init(bench->x + edge, is_late ? ADJX_SHADOW_LATE : bench->dx + edge,
                             bench->count, ADJX_F64, destination_of(bench, tag), (int)tag,
                             bench->recorder, &bench->requests[EDGES + tag]));
    }
}

static void adjx_set_up(bench_t *bench)
{
    create_requests(bench, false);
}

static void adjx_set_up_late(bench_t *bench)
{
    create_requests(bench, true);
}

static void adjx_tear_down(bench_t *bench)
{
    for (size_t i = 0; i < REQUESTS; i++)
        check(adjx_request_free(&bench->requests[i]));
}

static adjx_status_t reverse_step(void *bench)
{
    stencil_step_adjoint(*(const bench_t **)bench);
    return ADJX_OK;
}

static void start_persistent(bench_t *bench)
{
    check(adjx_startall(REQUESTS, bench->requests));
}

static void post_one_by_one(bench_t *bench)
{
    for (size_t tag = 0; tag < EDGES; tag++) {
        const size_t ghost = ghost_of(bench, tag);
        check(adjx_irecv(bench->x + ghost, bench->dx + ghost, bench->count, ADJX_F64,
                         source_of(bench, tag), (int)tag, bench->recorder, &bench->requests[tag]));
    }
    for (size_t tag = 0; tag < EDGES; tag++) {
        const size_t edge = edge_of(bench, tag);
        check(adjx_isend(bench->x + edge, bench->dx + edge, bench->count, ADJX_F64,
                         destination_of(bench, tag), (int)tag, bench->recorder,
                         &bench->requests[EDGES + tag]));
    }
}

static void record(bench_t *bench, void (*start)(bench_t *bench), bool is_late)
{
    for (size_t step = 0; step < bench->window; step++) {
        start(bench);
        check(adjx_waitall(REQUESTS, bench->requests, NULL));
        stencil_step(bench);
        if (!is_late)
            check(adjx_tape_push(bench->tape, reverse_step, &bench, sizeof(bench_t *)));
        check(adjx_allreduce(&stencil_sum.part, is_late ? ADJX_SHADOW_LATE : &stencil_sum.dpart,
                             &stencil_sum.total, is_late ? ADJX_SHADOW_LATE : &stencil_sum.dtotal,
                             1, ADJX_F64, ADJX_SUM, bench->recorder));
    }
}

static uint64_t whole_gradient(bench_t *bench, void (*start_exchange)(bench_t *bench))
{
    const uint64_t start = stencil_start(bench);
    record(bench, start_exchange, false);
    check(adjx_tape_reverse(bench->tape));
    check(adjx_tape_truncate(bench->tape, 0));
    return stop_gradient(start);
}

static uint64_t adjx_gradient(bench_t *bench)
{
    return whole_gradient(bench, start_persistent);
}

static uint64_t gradient_isend(bench_t *bench)
{
    return whole_gradient(bench, post_one_by_one);
}

/* ---- adjx, as an AD tool with a tape of its own calls it ---- */

typedef void (*reverser_t)(adjx_tape_t tape, adjx_entry_t begin, size_t count,
                           void *const *shadows);

static void reverse_each_entry(adjx_tape_t tape, adjx_entry_t begin, size_t count,
                               void *const *shadows)
{
    while (count-- > 0)
        check(adjx_tape_reverse_entry(tape, begin + count, shadows[count], shadows[count], 1));
}

static void reverse_call(adjx_tape_t tape, adjx_entry_t begin, size_t count, void *const *shadows)
{
    check(adjx_tape_reverse_entries(tape, begin, begin + count, shadows, 1));
}

static uint64_t late_gradient(bench_t *bench, reverser_t reverse)
{
    void *of_startall[REQUESTS] = {NULL};
    void *of_waitall[REQUESTS] = {NULL};
    void *const of_sum[] = {&stencil_sum.dpart, &stencil_sum.dtotal};
    for (size_t tag = 0; tag < EDGES; tag++) {
        of_startall[EDGES + tag] = bench->dx + edge_of(bench, tag);
        of_waitall[tag] = bench->dx + ghost_of(bench, tag);
    }
    const uint64_t start = stencil_start(bench);
    record(bench, start_persistent, true);
    for (size_t step = bench->window; step-- > 0;) {
        const adjx_entry_t first = step * ENTRIES_PER_STEP;
        reverse(bench->tape, first + ENTRIES_PER_STEP - 2, 2, of_sum);
        stencil_step_adjoint(bench);
        reverse(bench->tape, first + REQUESTS, REQUESTS, of_waitall);
        reverse(bench->tape, first, REQUESTS, of_startall);
    }
    check(adjx_flush(bench->tape));
    check(adjx_tape_truncate(bench->tape, 0));
    return stop_gradient(start);
}

static uint64_t gradient_by_entry(bench_t *bench)
{
    return late_gradient(bench, reverse_each_entry);
}

static uint64_t gradient_by_call(bench_t *bench)
{
    return late_gradient(bench, reverse_call);
}

/* ---- The expert's MPI ---- */

static void mpi_set_up(bench_t *bench)
{
    const int count = (int)bench->count;
    MPI_Request *const forwards = bench->mpi_requests;
    MPI_Request *const backwards = forwards + REQUESTS;
    for (size_t i = 0; i < EDGES; i++) {
        const int tag = (int)i;
        MPI_Recv_init(bench->x + ghost_of(bench, i), count, MPI_DOUBLE, source_of(bench, i), tag,
                      MPI_COMM_WORLD, &forwards[i]);
        MPI_Send_init(bench->x + edge_of(bench, i), count, MPI_DOUBLE, destination_of(bench, i),
                      tag, MPI_COMM_WORLD, &forwards[EDGES + i]);
        MPI_Recv_init(bench->staging + i * bench->count, count, MPI_DOUBLE,
                      destination_of(bench, i), tag, MPI_COMM_WORLD, &backwards[i]);
        MPI_Send_init(bench->dx + ghost_of(bench, i), count, MPI_DOUBLE, source_of(bench, i), tag,
                      MPI_COMM_WORLD, &backwards[EDGES + i]);
    }
}

static void mpi_tear_down(bench_t *bench)
{
    for (int i = 0; i < 2 * REQUESTS; i++)
        MPI_Request_free(&bench->mpi_requests[i]);
}

static uint64_t mpi_gradient(bench_t *bench)
{
    MPI_Request *const forwards = bench->mpi_requests;
    MPI_Request *const backwards = forwards + REQUESTS;
    const uint64_t start = stencil_start(bench);
    for (size_t step = 0; step < bench->window; step++) {
        MPI_Startall(REQUESTS, forwards);
        MPI_Waitall(REQUESTS, forwards, MPI_STATUSES_IGNORE);
        stencil_step(bench);
        MPI_Allreduce(&stencil_sum.part, &stencil_sum.total, 1, MPI_DOUBLE, MPI_SUM,
                      MPI_COMM_WORLD);
    }
    for (size_t step = 0; step < bench->window; step++) {
        MPI_Allreduce(&stencil_sum.dtotal, &stencil_sum.dpart, 1, MPI_DOUBLE, MPI_SUM,
                      MPI_COMM_WORLD);
        stencil_sum.dtotal = 0;
        stencil_step_adjoint(bench);
        MPI_Startall(REQUESTS, backwards);
        MPI_Waitall(REQUESTS, backwards, MPI_STATUSES_IGNORE);
        for (size_t i = 0; i < EDGES; i++) {
            add_into(bench->dx + edge_of(bench, i), bench->staging + i * bench->count,
                     bench->count);
            memset(bench->dx + ghost_of(bench, i), 0, bench->count * sizeof(double));
        }
    }
    return stop_gradient(start);
}

/* ---- The arithmetic alone ---- */

static uint64_t arithmetic_alone(bench_t *bench)
{
    const uint64_t start = stencil_start(bench);
    for (size_t step = 0; step < bench->window; step++)
        stencil_step(bench);
    for (size_t step = 0; step < bench->window; step++)
        stencil_step_adjoint(bench);
    return stop_gradient(start);
}

#define AGAINST_MPI(...)                                           \
    WINDOW, stencil_verify,                                        \
        {{"adjx", __VA_ARGS__},                                    \
         {"mpi", mpi_gradient, mpi_set_up, .end = mpi_tear_down},  \
         {"arithmetic", arithmetic_alone, .is_unverified = true}}, \
        .buffers = (size_t)FIELDS * ROWS, .takes_any_job = true

const benchmark_t gradient_benchmarks[] = {
    {"gradient", "a time step of a stencil's gradient, with rows of -s bytes",
     AGAINST_MPI(adjx_gradient, adjx_set_up, .end = adjx_tear_down)},
    {"gradient_isend", "the same with irecv and isend, where MPI keeps its persistent requests",
     AGAINST_MPI(.step = gradient_isend)},
    {"gradient_by_entry", "the same with late shadows, reversed entry by entry",
     AGAINST_MPI(gradient_by_entry, adjx_set_up_late, .end = adjx_tear_down)},
    {"gradient_by_call", "the same with late shadows, reversed call by call",
     AGAINST_MPI(gradient_by_call, adjx_set_up_late, .end = adjx_tear_down)},
    {"gradient_bridged", "the same from MPI's calls, through adjx/mpi.h",
     AGAINST_MPI(.step = bridged_gradient)},
    {0},
};
