/* Staging a call, running it in one of three modes, and reversing it. */
#include "core/bridge/bridge.h"
#include "core/object/trace.h"
#include "core/runtime/descriptor.h"

#include <stdio.h>

/* A run's entries, as one pointer: the first id above their count. */
#define COUNT_BITS 24

typedef struct {
    adjx_mpi_call_t call;
    int result;
    adjx_tape_t tape;
    size_t unreversed; /* entries */
    size_t guards;
    uint64_t differentiations; /* that are known to have ended */
} thread_t;

static _Thread_local thread_t this_thread;
static const char *distrusted_file;

/* ---- Failures ---- */

int adjx_bridge_error_code(adjx_status_t status)
{
    static const int codes[] = {
        [ADJX_OK] = MPI_SUCCESS,
        [ADJX_ERR_ARGUMENT] = MPI_ERR_ARG,
        [ADJX_ERR_HANDLE] = MPI_ERR_ARG,
        [ADJX_ERR_UNSUPPORTED] = MPI_ERR_UNSUPPORTED_OPERATION,
        [ADJX_ERR_NO_MEMORY] = MPI_ERR_NO_MEM,
        [ADJX_ERR_TRUNCATED] = MPI_ERR_TRUNCATE,
        [ADJX_ERR_MISMATCH] = MPI_ERR_TYPE,
    };
    return status == ADJX_OK || (status < ADJX_COUNT_OF(codes) && codes[status] != 0)
               ? codes[status]
               : MPI_ERR_OTHER;
}

int adjx_bridge_raise(MPI_Comm comm, int code)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    comm = comm != MPI_COMM_NULL ? comm : MPI_COMM_WORLD;
    (void)MPI_Comm_get_errhandler(comm, &handler);
    if (handler == MPI_ERRORS_ARE_FATAL)
        (void)fprintf(stderr, "adjx: %s\n", adjx_error_message());
    (void)MPI_Errhandler_free(&handler);
    (void)MPI_Comm_call_errhandler(comm, code);
    return code;
}

/* Where going on would give a wrong derivative, and nobody can be handed a status. */
static void end_job_on(adjx_status_t status)
{
    if (ADJX_LIKELY(status == ADJX_OK))
        return;
    (void)fprintf(stderr, "adjx: %s\n", adjx_error_message());
    adjx_trace_rescue();
    (void)MPI_Abort(MPI_COMM_WORLD, 1);
}

void adjx_mpi_distrust(const char *file)
{
    distrusted_file = file;
}

void adjx_mpi_guard(int is_up)
{
    thread_t *const thread = &this_thread;
    adjx_current_call = "adjx_enzyme_end";
    if (!is_up && thread->guards == 0)
        end_job_on(ADJX_FAIL(ADJX_ERR_STATE, "no adjx_enzyme_begin came before it"));
    thread->differentiations += thread->guards == 0;
    thread->guards += is_up ? 1 : (size_t)-1;
    if (thread->guards == 0 && thread->unreversed != 0)
        end_job_on(
            ADJX_FAIL(ADJX_ERR_STATE,
                      "%zu recorded step(s) were never reversed, so the gradient is incomplete",
                      thread->unreversed));
}

/* ---- Staging ---- */

void adjx_mpi_stage(int call, int form, MPI_Comm comm, MPI_Op op, MPI_Request *request,
                    MPI_Status *status)
{
    adjx_mpi_call_t *const staged = &this_thread.call;
    staged->kind = call;
    staged->form = form;
    staged->comm = comm;
    staged->op = op;
    staged->requests = request;
    staged->statuses = status;
}

void adjx_mpi_stage_side(int side, int count, const int *counts, const int *displs,
                         MPI_Datatype type, int rank, int tag)
{
    *(side == ADJX_MPI_X ? &this_thread.call.x : &this_thread.call.y) =
        (adjx_mpi_side_t){count, counts, displs, type, rank, tag};
}

void adjx_mpi_stage_mrecv(int form, int count, MPI_Datatype type, MPI_Message *message,
                          MPI_Request *request, MPI_Status *status)
{
    adjx_mpi_stage(ADJX_MPI_MRECV, form, MPI_COMM_WORLD, MPI_OP_NULL, request, status);
    adjx_mpi_stage_side(ADJX_MPI_Y, count, NULL, NULL, type, MPI_PROC_NULL, 0);
    this_thread.call.message = message;
}

void adjx_mpi_stage_requests(int call, int count, MPI_Request *requests, int *flag, int *completed,
                             int *indices, MPI_Status *statuses)
{
    adjx_mpi_call_t *const staged = &this_thread.call;
    adjx_mpi_stage(call, ADJX_MPI_BLOCKING, MPI_COMM_WORLD, MPI_OP_NULL, requests, statuses);
    staged->count = count;
    staged->flag = flag;
    staged->completed = completed;
    staged->indices = indices;
}

int adjx_mpi_is_staged(void)
{
    return 1;
}

/* ---- Running ---- */

static const char *const names[][2] = {
    [ADJX_MPI_SEND] = {"MPI_Send", "MPI_Isend"},
    [ADJX_MPI_SSEND] = {"MPI_Ssend", "MPI_Issend"},
    [ADJX_MPI_BSEND] = {"MPI_Bsend", "MPI_Ibsend"},
    [ADJX_MPI_RECV] = {"MPI_Recv", "MPI_Irecv"},
    [ADJX_MPI_BARRIER] = {"MPI_Barrier", "MPI_Ibarrier"},
    [ADJX_MPI_BCAST] = {"MPI_Bcast", "MPI_Ibcast"},
    [ADJX_MPI_REDUCE] = {"MPI_Reduce", "MPI_Ireduce"},
    [ADJX_MPI_ALLREDUCE] = {"MPI_Allreduce", "MPI_Iallreduce"},
    [ADJX_MPI_SCAN] = {"MPI_Scan", "MPI_Iscan"},
    [ADJX_MPI_EXSCAN] = {"MPI_Exscan", "MPI_Iexscan"},
    [ADJX_MPI_REDUCE_SCATTER_BLOCK] = {"MPI_Reduce_scatter_block", "MPI_Ireduce_scatter_block"},
    [ADJX_MPI_REDUCE_SCATTER] = {"MPI_Reduce_scatter", "MPI_Ireduce_scatter"},
    [ADJX_MPI_GATHER] = {"MPI_Gather", "MPI_Igather"},
    [ADJX_MPI_GATHERV] = {"MPI_Gatherv", "MPI_Igatherv"},
    [ADJX_MPI_SCATTER] = {"MPI_Scatter", "MPI_Iscatter"},
    [ADJX_MPI_SCATTERV] = {"MPI_Scatterv", "MPI_Iscatterv"},
    [ADJX_MPI_ALLGATHER] = {"MPI_Allgather", "MPI_Iallgather"},
    [ADJX_MPI_ALLGATHERV] = {"MPI_Allgatherv", "MPI_Iallgatherv"},
    [ADJX_MPI_ALLTOALL] = {"MPI_Alltoall", "MPI_Ialltoall"},
    [ADJX_MPI_ALLTOALLV] = {"MPI_Alltoallv", "MPI_Ialltoallv"},
    [ADJX_MPI_NEIGHBOR_ALLGATHER] = {"MPI_Neighbor_allgather", "MPI_Ineighbor_allgather"},
    [ADJX_MPI_NEIGHBOR_ALLGATHERV] = {"MPI_Neighbor_allgatherv", "MPI_Ineighbor_allgatherv"},
    [ADJX_MPI_NEIGHBOR_ALLTOALL] = {"MPI_Neighbor_alltoall", "MPI_Ineighbor_alltoall"},
    [ADJX_MPI_NEIGHBOR_ALLTOALLV] = {"MPI_Neighbor_alltoallv", "MPI_Ineighbor_alltoallv"},
    [ADJX_MPI_MRECV] = {"MPI_Mrecv", "MPI_Imrecv"},
};

adjx_status_t adjx_bridge_submit(const adjx_mpi_call_t *call, const adjx_descriptor_t *descriptor,
                                 adjx_mpi_handle_t *handle, adjx_envelope_t *envelope)
{
    const adjx_buffers_t *const buffers = &call->buffers;
    adjx_adapted_call = names[call->kind][call->form != ADJX_MPI_BLOCKING];
    if (handle != NULL)
        return adjx_post_with_mode(descriptor, &call->mode, buffers->x, buffers->dx, buffers->y,
                                   buffers->dy, &handle->request, NULL);
    return adjx_execute_with_mode(descriptor, &call->mode, buffers->x, buffers->dx, buffers->y,
                                  buffers->dy, envelope, NULL, NULL);
}

/* MPI has a class for each kind of wrong argument. */
static int class_of_argument(const adjx_mpi_call_t *call)
{
    const bool is_receive = call->kind == ADJX_MPI_RECV;
    const adjx_mpi_side_t *const side = is_receive ? &call->y : &call->x;
    int size = 0;
    if (call->kind >= ADJX_MPI_MRECV)
        return MPI_ERR_ARG;
    if (call->comm == MPI_COMM_NULL)
        return MPI_ERR_COMM;
    (void)MPI_Comm_size(call->comm, &size);
    if (side->count < 0)
        return MPI_ERR_COUNT;
    if (call->kind > ADJX_MPI_RECV && call->kind < ADJX_MPI_SENDRECV)
        return side->rank < 0 || side->rank >= size ? MPI_ERR_ROOT : MPI_ERR_ARG;
    if (side->rank >= size || (side->rank < -is_receive && side->rank != MPI_PROC_NULL))
        return MPI_ERR_RANK;
    return side->tag < -is_receive ? MPI_ERR_TAG : MPI_ERR_ARG;
}

static ADJX_COLD int report(const adjx_mpi_call_t *call, adjx_status_t status)
{
    if (call->native_code != MPI_SUCCESS)
        return call->has_failed_in_status ? MPI_ERR_IN_STATUS : call->native_code;
    if (call->has_failed_in_status)
        return adjx_bridge_raise(call->comm, MPI_ERR_IN_STATUS);
    return adjx_bridge_raise(call->comm, status == ADJX_ERR_ARGUMENT
                                             ? class_of_argument(call)
                                             : adjx_bridge_error_code(status));
}

static void run(thread_t *thread, adjx_buffers_t buffers, adjx_tape_t tape, bool has_tangents)
{
    adjx_mpi_call_t *const call = &thread->call;
    adjx_current_call = "adjx/mpi.h";
    if (ADJX_UNLIKELY(distrusted_file != NULL))
        end_job_on(
            ADJX_FAIL(ADJX_ERR_STATE,
                      "Enzyme would skip MPI calls in the helpers of %s; compile it with -mllvm "
                      "-enzyme-global-activity=1",
                      distrusted_file));
    call->buffers = buffers;
    /* An AD tool's shadows mirror the buffers, which MPI's rules already keep apart. */
    call->mode =
        (adjx_mode_t){sizeof call->mode, .tape = tape, .width = has_tangents, .is_exclusive = 1};
    call->has_failed_in_status = false;
    call->epoch =
        adjx_bridge_differentiates(call) ? 2 * thread->differentiations + has_tangents + 1 : 0;
    call->native_code = MPI_SUCCESS;
    adjx_status_t status = ADJX_OK;
    if (call->kind >= ADJX_MPI_STARTALL)
        status = adjx_bridge_run_on_requests(call);
    else if (call->kind >= ADJX_MPI_BARRIER && call->kind < ADJX_MPI_SENDRECV)
        status = adjx_bridge_run_collective(call);
    else
        status = adjx_bridge_run_message(call);
    /* Few programs look at a code, and the derivative would be wrong. */
    if (adjx_bridge_differentiates(call))
        end_job_on(status);
    thread->result = ADJX_LIKELY(status == ADJX_OK) ? MPI_SUCCESS : report(call, status);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): AD tools must think that it is written */
void adjx_mpi_run(const void *x, void *y, double *token)
{
    thread_t *const thread = &this_thread;
    (void)token;
    if (ADJX_UNLIKELY(thread->guards != 0)) {
        adjx_current_call = "adjx/enzyme.h";
        end_job_on(ADJX_FAIL(
            ADJX_ERR_STATE,
            "an MPI call after adjx_enzyme_begin was not differentiated; compile with -mllvm "
            "-enzyme-global-activity=1, and mark no function that communicates as inactive"));
    }
    run(thread, (adjx_buffers_t){x, NULL, y, NULL}, ADJX_TAPE_NULL, false);
}

void adjx_mpi_run_tangent(const void *x, void *dx, void *y, void *dy)
{
    run(&this_thread, (adjx_buffers_t){x, dx, y, dy}, ADJX_TAPE_NULL, true);
}

int adjx_mpi_result(void)
{
    return this_thread.result;
}

static adjx_status_t run_recorded(thread_t *thread, adjx_buffers_t buffers, uintptr_t *entries)
{
    adjx_entry_t begin = 0;
    adjx_entry_t end = 0;
    if (thread->tape == ADJX_TAPE_NULL)
        ADJX_TRY(adjx_tape_create(&thread->tape));
    ADJX_TRY(adjx_tape_mark(thread->tape, &begin));
    run(thread, buffers, thread->tape, false);
    ADJX_TRY(adjx_tape_mark(thread->tape, &end));
    if ((end - begin) >> COUNT_BITS != 0)
        return ADJX_FAIL(ADJX_ERR_LIMIT, "one call starts or ends %zu requests; split the list",
                         end - begin);
    thread->unreversed += end - begin;
    *entries = begin << COUNT_BITS | (end - begin);
    return ADJX_OK;
}

void *adjx_mpi_run_recorded(const void *x, void *dx, void *y, void *dy)
{
    uintptr_t entries = 0;
    end_job_on(run_recorded(&this_thread, (adjx_buffers_t){x, dx, y, dy}, &entries));
    return (void *)entries;
}

static adjx_status_t reverse(thread_t *thread, adjx_entry_t begin, size_t count)
{
    if (count == 0)
        return ADJX_OK;
    ADJX_TRY(adjx_tape_reverse_entries(thread->tape, begin, begin + count, NULL, 1));
    thread->unreversed -= count;
    if (thread->unreversed != 0)
        return ADJX_OK;
    thread->differentiations++;
    ADJX_TRY(adjx_flush(thread->tape));
    return adjx_tape_truncate(thread->tape, 0);
}

void adjx_mpi_reverse(void *entries)
{
    end_job_on(reverse(&this_thread, (uintptr_t)entries >> COUNT_BITS,
                       (uintptr_t)entries % (1 << COUNT_BITS)));
}
