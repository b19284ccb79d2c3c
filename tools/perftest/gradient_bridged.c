/* The calls that Enzyme makes for stencil.h's program, when that is written in plain MPI. */
#include "stencil.h"

#include <adjx/mpi_stage.h>
#include <stdlib.h>

enum {
    CALLS_PER_STEP = 3
};

static void *run(void *x, void *dx, void *y, void *dy)
{
    void *const entries = adjx_mpi_run_recorded(x, dx, y, dy);
    if (adjx_mpi_result() != MPI_SUCCESS)
        die("%s", adjx_error_message());
    return entries;
}

static void *run_on_requests(int call, int count, MPI_Request *requests)
{
    adjx_mpi_stage_requests(call, count, requests, NULL, NULL, NULL, MPI_STATUSES_IGNORE);
    void *const list = call == ADJX_MPI_STARTALL ? (void *)requests : ADJX_MPI_NO_BUFFER;
    return run(list, list, ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER);
}

static void create_request(const bench_t *bench, int call, size_t tag, MPI_Request *request)
{
    const bool sends = call == ADJX_MPI_SEND;
    const size_t at = sends ? edge_of(bench, tag) : ghost_of(bench, tag);
    adjx_mpi_stage(call, ADJX_MPI_PERSISTENT, MPI_COMM_WORLD, MPI_OP_NULL, request, NULL);
    adjx_mpi_stage_side(sends ? ADJX_MPI_X : ADJX_MPI_Y, (int)bench->count, NULL, NULL, MPI_DOUBLE,
                        sends ? destination_of(bench, tag) : source_of(bench, tag), (int)tag);
    if (sends)
        (void)run(bench->x + at, bench->dx + at, ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER);
    else
        (void)run(ADJX_MPI_NO_BUFFER, ADJX_MPI_NO_BUFFER, bench->x + at, bench->dx + at);
}

static void *sum(void)
{
    adjx_mpi_stage(ADJX_MPI_ALLREDUCE, ADJX_MPI_BLOCKING, MPI_COMM_WORLD, MPI_SUM, NULL, NULL);
    adjx_mpi_stage_side(ADJX_MPI_X, 1, NULL, NULL, MPI_DOUBLE, 0, 0);
    adjx_mpi_stage_side(ADJX_MPI_Y, 0, NULL, NULL, MPI_DATATYPE_NULL, 0, 0);
    return run(&stencil_sum.part, &stencil_sum.dpart, &stencil_sum.total, &stencil_sum.dtotal);
}

/* The requests are timed too: they get their shadows only inside a differentiated call. */
uint64_t bridged_gradient(bench_t *bench)
{
    MPI_Request *const requests = bench->mpi_requests;
    void **const calls = allocate(CALLS_PER_STEP * bench->window, sizeof *calls);
    void **call = calls;
    adjx_mpi_adopt(MPI_COMM_WORLD);
    const uint64_t start = stencil_start(bench);
    for (size_t tag = 0; tag < EDGES; tag++) {
        create_request(bench, ADJX_MPI_RECV, tag, &requests[tag]);
        create_request(bench, ADJX_MPI_SEND, tag, &requests[EDGES + tag]);
    }
    for (size_t step = 0; step < bench->window; step++) {
        *call++ = run_on_requests(ADJX_MPI_STARTALL, REQUESTS, requests);
        *call++ = run_on_requests(ADJX_MPI_WAITALL, REQUESTS, requests);
        stencil_step(bench);
        *call++ = sum();
    }
    for (size_t i = 0; i < REQUESTS; i++)
        (void)run_on_requests(ADJX_MPI_REQUEST_FREE, 1, &requests[i]);
    while (call != calls) {
        adjx_mpi_reverse(*--call);
        stencil_step_adjoint(bench);
        adjx_mpi_reverse(*--call);
        adjx_mpi_reverse(*--call);
    }
    const uint64_t taken = stop_gradient(start);
    free(calls);
    return taken;
}
