/* MPI's sends, receives and probes. */
#include "core/bridge/bridge.h"

static adjx_status_t check_count(const adjx_mpi_side_t *side)
{
    return ADJX_LIKELY(side->count >= 0)
               ? ADJX_OK
               : ADJX_FAIL(ADJX_ERR_ARGUMENT, "count is %d; use 0 or more", side->count);
}

static adjx_status_t send(const adjx_mpi_call_t *call, adjx_comm_t comm, adjx_mpi_handle_t *handle)
{
    typedef adjx_status_t (*blocking_t)(const void *, void *, size_t, adjx_type_t, int, int,
                                        adjx_comm_t);
    typedef adjx_status_t (*with_request_t)(const void *, void *, size_t, adjx_type_t, int, int,
                                            adjx_comm_t, adjx_request_t *);
    static const blocking_t blocking[] = {adjx_send, adjx_ssend, adjx_bsend};
    static const with_request_t nonblocking[] = {adjx_isend, adjx_issend, adjx_ibsend};
    static const with_request_t persistent[] = {adjx_send_init, adjx_ssend_init, adjx_bsend_init};
    const adjx_buffers_t *const buffers = &call->buffers;
    const adjx_mpi_side_t *const x = &call->x;
    const size_t mode = (size_t)call->kind - ADJX_MPI_SEND;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(check_count(x));
    ADJX_TRY(adjx_bridge_type_for(x->type, buffers->x, buffers->dx, &type));
    if (handle == NULL)
        return blocking[mode](buffers->x, buffers->dx, (size_t)x->count, type.type, x->rank, x->tag,
                              comm);
    handle->may_be_active = type.has_reals || adjx_bridge_is_opaque(&type);
    return (call->form == ADJX_MPI_PERSISTENT ? persistent : nonblocking)[mode](
        buffers->x, buffers->dx, (size_t)x->count, type.type, x->rank, x->tag, comm,
        &handle->request);
}

static adjx_status_t send_and_receive(const adjx_mpi_call_t *call, adjx_type_t y_type,
                                      adjx_comm_t comm, adjx_envelope_t *envelope)
{
    const adjx_buffers_t *const buffers = &call->buffers;
    const adjx_mpi_side_t *const x = &call->x;
    const adjx_mpi_side_t *const y = &call->y;
    adjx_mpi_type_t x_type = {0};
    if (call->kind == ADJX_MPI_SENDRECV_REPLACE)
        return adjx_sendrecv_replace(buffers->y, buffers->dy, (size_t)y->count, y_type, x->rank,
                                     x->tag, y->rank, y->tag, comm, envelope);
    ADJX_TRY(check_count(x));
    ADJX_TRY(adjx_bridge_type_for(x->type, buffers->x, buffers->dx, &x_type));
    return adjx_sendrecv(buffers->x, buffers->dx, (size_t)x->count, x_type.type, x->rank, x->tag,
                         buffers->y, buffers->dy, (size_t)y->count, y_type, y->rank, y->tag, comm,
                         envelope);
}

/* `probed` is NULL unless a matching probe has chosen the message. */
static adjx_status_t receive(const adjx_mpi_call_t *call, adjx_comm_t comm,
                             adjx_mpi_handle_t *probed, adjx_mpi_handle_t *handle)
{
    void *const buffer = call->buffers.y;
    void *const shadow = call->buffers.dy;
    const adjx_mpi_side_t *const y = &call->y;
    const size_t count = (size_t)y->count;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(check_count(y));
    ADJX_TRY(adjx_bridge_type_for(y->type, buffer, shadow, &type));
    if (handle != NULL) {
        handle->is_receive = true;
        handle->may_be_active = type.has_reals || adjx_bridge_is_opaque(&type);
        if (probed != NULL)
            return adjx_imrecv(buffer, shadow, count, type.type, &probed->message,
                               &handle->request);
        return (call->form == ADJX_MPI_PERSISTENT ? adjx_recv_init : adjx_irecv)(
            buffer, shadow, count, type.type, y->rank, y->tag, comm, &handle->request);
    }
    adjx_envelope_t envelope = {.source = ADJX_ANY_SOURCE, .tag = ADJX_ANY_TAG};
    adjx_status_t status = ADJX_OK;
    if (probed != NULL)
        status = adjx_mrecv(buffer, shadow, count, type.type, &probed->message, &envelope);
    else if (call->kind == ADJX_MPI_RECV || call->kind == ADJX_MPI_MRECV)
        status = adjx_recv(buffer, shadow, count, type.type, y->rank, y->tag, comm, &envelope);
    else
        status = send_and_receive(call, type.type, comm, &envelope);
    adjx_bridge_fill_status(&envelope, call->statuses);
    return status;
}

static adjx_status_t run(const adjx_mpi_call_t *call, adjx_mpi_comm_t *comm,
                         adjx_mpi_handle_t *probed)
{
    adjx_mpi_handle_t *handle = NULL;
    if (call->form != ADJX_MPI_BLOCKING) {
        ADJX_REQUIRE(call->requests);
        ADJX_TRY(adjx_bridge_create_handle(comm, &handle));
    }
    adjx_status_t status = adjx_bridge_enter_mode(call, comm);
    if (status == ADJX_OK)
        status = call->kind <= ADJX_MPI_BSEND ? send(call, comm->comm, handle)
                                              : receive(call, comm->comm, probed, handle);
    return adjx_bridge_give_request(call, handle, adjx_bridge_leave_mode(call, comm, status));
}

static adjx_status_t receive_probed(adjx_mpi_call_t *call)
{
    ADJX_REQUIRE(call->message);
    adjx_mpi_handle_t *const probed = adjx_bridge_unwrap(*call->message);
    adjx_mpi_comm_t *comm = probed != NULL ? probed->comm : NULL;
    if (probed == NULL && *call->message != MPI_MESSAGE_NO_PROC)
        return ADJX_FAIL(ADJX_ERR_HANDLE,
                         "message is not from MPI_Mprobe in a file with adjx/mpi.h");
    if (probed == NULL)
        ADJX_TRY(adjx_bridge_find_comm(MPI_COMM_WORLD, false, &comm));
    call->comm = comm->mpi;
    const adjx_status_t status = run(call, comm, probed);
    if (probed != NULL && probed->message != ADJX_MESSAGE_NULL)
        return status;
    adjx_bridge_destroy_handle(probed);
    *call->message = MPI_MESSAGE_NULL;
    return status;
}

adjx_status_t adjx_bridge_run_message(adjx_mpi_call_t *call)
{
    adjx_mpi_comm_t *comm = NULL;
    if (call->kind == ADJX_MPI_MRECV)
        return receive_probed(call);
    ADJX_TRY(adjx_bridge_find_comm(call->comm, false, &comm));
    return run(call, comm, NULL);
}

static adjx_status_t probe_and_take(int source, int tag, adjx_mpi_comm_t *comm, int *flag,
                                    MPI_Message *message, adjx_envelope_t *envelope)
{
    adjx_mpi_handle_t *handle = NULL;
    ADJX_TRY(adjx_bridge_create_handle(comm, &handle));
    const adjx_status_t status =
        flag != NULL ? adjx_improbe(source, tag, comm->comm, flag, &handle->message, envelope)
                     : adjx_mprobe(source, tag, comm->comm, &handle->message, envelope);
    *message = handle->message != ADJX_MESSAGE_NULL ? adjx_bridge_wrap(handle) : MPI_MESSAGE_NULL;
    if (handle->message == ADJX_MESSAGE_NULL)
        adjx_bridge_destroy_handle(handle);
    return status;
}

static adjx_status_t probe(int source, int tag, MPI_Comm mpi, int *flag, MPI_Message *message,
                           MPI_Status *status)
{
    adjx_mpi_comm_t *comm = NULL;
    adjx_envelope_t envelope = {0};
    ADJX_TRY(adjx_bridge_find_comm(mpi, false, &comm));
    if (message != NULL && source != MPI_PROC_NULL)
        ADJX_TRY(probe_and_take(source, tag, comm, flag, message, &envelope));
    else if (flag != NULL)
        ADJX_TRY(adjx_iprobe(source, tag, comm->comm, flag, &envelope));
    else
        ADJX_TRY(adjx_probe(source, tag, comm->comm, &envelope));
    if (message != NULL && source == MPI_PROC_NULL)
        *message = MPI_MESSAGE_NO_PROC;
    if (flag == NULL || *flag)
        adjx_bridge_fill_status(&envelope, status);
    return ADJX_OK;
}

int adjx_mpi_probe(int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                   MPI_Status *status)
{
    adjx_current_call = "adjx/mpi.h";
    return adjx_bridge_report(comm, probe(source, tag, comm, flag, message, status));
}
