#include "core/bridge/errors.h"

#include "core/bridge/collective_table.h"
#include "core/bridge/half_bridged.h"
#include "core/comm/trace.h"

#include <stdio.h>

#define FORMS(kind, blocking, nonblocking) \
    [ADJX_MPI_##kind] = {"MPI_" #blocking, "MPI_" #nonblocking, "MPI_" #blocking "_init"}
#define ONE(kind, name) [ADJX_MPI_##kind] = {"MPI_" #name}

#define COLLECTIVE_FORMS(kind, blocking, nonblocking, ...) FORMS(kind, blocking, nonblocking)
#define PLAIN(name) "undifferentiated MPI_" name
#define PLAIN_FORMS(kind, blocking, nonblocking, ...) \
    [ADJX_MPI_##kind] = {PLAIN(#blocking), PLAIN(#nonblocking), PLAIN(#blocking "_init")}

const char *const adjx_bridge_plain_names[ADJX_MPI_NEIGHBOR_ALLTOALLW + 1][3] = {
    ADJX_COLLECTIVE_TABLE(PLAIN_FORMS)};

const char *const adjx_bridge_names[ADJX_MPI_KINDS_END][3] = {
    FORMS(SEND, Send, Isend),
    FORMS(SSEND, Ssend, Issend),
    FORMS(BSEND, Bsend, Ibsend),
    FORMS(RSEND, Rsend, Irsend),
    FORMS(RECV, Recv, Irecv),
    FORMS(MRECV, Mrecv, Imrecv),
    FORMS(SENDRECV, Sendrecv, Isendrecv),
    FORMS(SENDRECV_REPLACE, Sendrecv_replace, Isendrecv_replace),
    FORMS(PROBE, Probe, Iprobe),
    FORMS(MPROBE, Mprobe, Improbe),
    ADJX_COLLECTIVE_TABLE(COLLECTIVE_FORMS),
    [ADJX_MPI_REFUSAL] = {"adjx/enzyme.h"},
    ONE(GET_ADDRESS, Get_address),
    ONE(PACK, Pack),
    ONE(UNPACK, Unpack),
    ONE(START, Start),
    ONE(STARTALL, Startall),
    ONE(REQUEST_FREE, Request_free),
    ONE(REQUEST_GET_STATUS, Request_get_status),
    ONE(CANCEL, Cancel),
    ONE(WAIT, Wait),
    ONE(TEST, Test),
    ONE(WAITALL, Waitall),
    ONE(TESTALL, Testall),
    ONE(WAITANY, Waitany),
    ONE(TESTANY, Testany),
    ONE(WAITSOME, Waitsome),
    ONE(TESTSOME, Testsome),
    ONE(PUT, Put),
    ONE(GET, Get),
    ONE(ACCUMULATE, Accumulate),
    ONE(FETCH_AND_OP, Fetch_and_op),
    ONE(WIN_FENCE, Win_fence),
    ONE(WIN_LOCK, Win_lock),
    ONE(WIN_LOCK_ALL, Win_lock_all),
    ONE(WIN_UNLOCK, Win_unlock),
    ONE(WIN_UNLOCK_ALL, Win_unlock_all),
    ONE(WIN_FLUSH, Win_flush),
    ONE(WIN_FLUSH_ALL, Win_flush_all),
    ONE(WIN_FLUSH_LOCAL, Win_flush_local),
    ONE(WIN_FLUSH_LOCAL_ALL, Win_flush_local_all),
    ONE(WIN_SYNC, Win_sync),
    ONE(WIN_CREATE, Win_create),
    ONE(WIN_ALLOCATE, Win_allocate),
    ONE(WIN_ALLOCATE_SHARED, Win_allocate_shared),
    ONE(WIN_FREE, Win_free),
    ONE(WIN_SHARED_QUERY, Win_shared_query),
};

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
    comm = comm != MPI_COMM_NULL && comm != NULL ? comm : MPI_COMM_WORLD;
    (void)MPI_Comm_get_errhandler(comm, &handler);
    if (handler == MPI_ERRORS_ARE_FATAL)
        (void)fprintf(stderr, "adjx: %s\n", adjx_error_message());
    (void)MPI_Errhandler_free(&handler);
    (void)MPI_Comm_call_errhandler(comm, code);
    return code;
}

void adjx_bridge_end_job(const char *preface)
{
    (void)fprintf(stderr, "adjx: %s%s\n", preface, adjx_error_message());
    adjx_trace_rescue();
    (void)MPI_Abort(MPI_COMM_WORLD, 1);
}

/* ---- Arguments ----
 * They are looked at here only once adjx has refused them. Each function returns the class of the
 * first mistake that it finds and describes, or 0. */

#define MISTAKE(class, ...) (adjx_error_describe(__VA_ARGS__), class)

static int explain_data(const adjx_mpi_side_t *side, const void *buffer)
{
    if (side->count < 0)
        return MISTAKE(MPI_ERR_COUNT, "a count is %d; use 0 or more", side->count);
    if (side->type == MPI_DATATYPE_NULL || side->type == NULL)
        return MISTAKE(MPI_ERR_TYPE, "a datatype is MPI_DATATYPE_NULL; pass one");
    if (buffer == NULL && side->count != 0)
        return MISTAKE(MPI_ERR_BUFFER, "a buffer is NULL, with a count of %d; pass one",
                       side->count);
    return 0;
}

static int explain_envelope(const adjx_mpi_side_t *side, bool is_receive, int size)
{
    if (side->tag < -is_receive)
        return MISTAKE(MPI_ERR_TAG, "tag is %d; use 0 or more%s", side->tag,
                       is_receive ? ", or MPI_ANY_TAG" : "");
    if (side->rank >= size || (side->rank < -is_receive && side->rank != MPI_PROC_NULL))
        return MISTAKE(MPI_ERR_RANK, "%s is %d; use a rank from 0 to %d",
                       is_receive ? "source" : "dest", side->rank, size - 1);
    return 0;
}

static int explain_message(const adjx_mpi_call_t *call, int size)
{
    const int kind = call->kind;
    const bool only_sends = kind < ADJX_MPI_RECV || kind == ADJX_MPI_RSEND;
    int class = 0;
    if (only_sends || kind == ADJX_MPI_SENDRECV)
        class = explain_data(&call->x, call->buffers.x);
    if (class == 0 &&
        (only_sends || kind == ADJX_MPI_SENDRECV || kind == ADJX_MPI_SENDRECV_REPLACE))
        class = explain_envelope(&call->x, false, size);
    if (class != 0 || only_sends)
        return class;
    class = explain_envelope(&call->y, true, size);
    return class != 0 || kind >= ADJX_MPI_PROBE ? class : explain_data(&call->y, call->buffers.y);
}

static int explain_collective(const adjx_mpi_call_t *call, int size)
{
    bool uses_x = false;
    bool uses_y = false;
    if ((call->x.rank < 0 || call->x.rank >= size) && !adjx_bridge_is_in_roots_group(call))
        return MISTAKE(MPI_ERR_ROOT, "root is %d; use a rank from 0 to %d", call->x.rank, size - 1);
    adjx_bridge_find_sides(call, &uses_x, &uses_y);
    const int class = uses_x ? explain_data(&call->x, call->buffers.x) : 0;
    return class != 0 || !uses_y ? class : explain_data(&call->y, call->buffers.y);
}

static int class_of(const adjx_mpi_call_t *call, adjx_status_t status)
{
    if (call->kind >= ADJX_MPI_PUT)
        return 0;
    if (call->kind >= ADJX_MPI_STARTALL)
        return status == ADJX_ERR_STATE || status == ADJX_ERR_HANDLE ? MPI_ERR_REQUEST : 0;
    if (status != ADJX_ERR_ARGUMENT)
        return 0;
    if (call->comm == MPI_COMM_NULL || call->comm == NULL)
        return MPI_ERR_COMM;
    if (call->form != ADJX_MPI_BLOCKING && call->kind <= ADJX_MPI_RSEND && call->requests == NULL)
        return MPI_ERR_REQUEST;
    const int size = adjx_bridge_remote_size(call->comm);
    return adjx_bridge_is_collective(call->kind) ? explain_collective(call, size)
                                                 : explain_message(call, size);
}

/* Whether the status is that of a fault, such as a deadlock, and no mistake in this call alone. */
static bool is_fault(adjx_status_t status)
{
    if (!adjx_is_running || adjx_wire_is_driver)
        return false;
    adjx_driver_enter();
    const bool is_so = adjx_driver.fault.status == status;
    adjx_driver_leave();
    return is_so;
}

int adjx_bridge_fail(const adjx_mpi_call_t *call, adjx_status_t status)
{
    int class = call->native_code == MPI_SUCCESS ? class_of(call, status) : 0;
    if (is_fault(status)) {
        adjx_half_bridged_explain_fault(call);
        class = status == ADJX_ERR_MISMATCH ? MPI_ERR_OTHER : class;
    }
    if (adjx_bridge_differentiates(call))
        adjx_bridge_end_job("");
    if (call->native_code != MPI_SUCCESS)
        return call->has_failed_in_status ? MPI_ERR_IN_STATUS : call->native_code;
    /* The handler gets the code of the first request that failed, even where the caller does not.
     */
    const int code =
        adjx_bridge_raise(call->comm, class != 0 ? class : adjx_bridge_error_code(status));
    return call->has_failed_in_status ? MPI_ERR_IN_STATUS : code;
}
