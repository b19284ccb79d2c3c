/* MPI's sends, receives and probes. */
#include "core/bridge/bridge.h"
#include "core/message/message.h"
#include "core/runtime/descriptor.h"

static adjx_status_t check_count(const adjx_mpi_side_t *side)
{
    return ADJX_LIKELY(side->count >= 0)
               ? ADJX_OK
               : ADJX_FAIL(ADJX_ERR_ARGUMENT, "count is %d; use 0 or more", side->count);
}

static adjx_status_t send(const adjx_mpi_call_t *call, adjx_comm_t comm, adjx_mpi_handle_t *handle)
{
    static __typeof__(adjx_send_init) *const persistent[] = {adjx_send_init, adjx_ssend_init,
                                                             adjx_bsend_init};
    const adjx_buffers_t *const buffers = &call->buffers;
    const adjx_mpi_side_t *const x = &call->x;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(check_count(x));
    ADJX_TRY(adjx_bridge_type_for(x->type, buffers->x, buffers->dx, &type));
    if (handle != NULL)
        handle->may_be_active = type.has_reals || adjx_bridge_is_opaque(&type);
    if (handle != NULL && call->form == ADJX_MPI_PERSISTENT)
        return persistent[call->kind - ADJX_MPI_SEND](buffers->x, buffers->dx, (size_t)x->count,
                                                      type.type, x->rank, x->tag, comm,
                                                      &handle->request);
    const adjx_descriptor_t descriptor = {
        sizeof descriptor, (adjx_kind_t)call->kind, .comm = comm,
        .rank = x->rank,   .tag = x->tag,           .x = {type.type, .count = (size_t)x->count}};
    return adjx_bridge_submit(call, &descriptor, handle, NULL);
}

static adjx_status_t send_and_receive(const adjx_mpi_call_t *call, adjx_type_t y_type,
                                      adjx_comm_t comm, adjx_envelope_t *envelope)
{
    const adjx_buffers_t *const buffers = &call->buffers;
    const adjx_mpi_side_t *const x = &call->x;
    const adjx_mpi_side_t *const y = &call->y;
    const bool replaces = call->kind == ADJX_MPI_SENDRECV_REPLACE;
    const adjx_message_arguments_t incoming = {buffers->y, buffers->dy, (size_t)y->count,
                                               y_type,     y->rank,     y->tag};
    adjx_message_arguments_t outgoing = {buffers->y, buffers->dy, (size_t)y->count,
                                         y_type,     x->rank,     x->tag};
    if (!replaces) {
        adjx_mpi_type_t x_type = {0};
        ADJX_TRY(check_count(x));
        ADJX_TRY(adjx_bridge_type_for(x->type, buffers->x, buffers->dx, &x_type));
        outgoing = (adjx_message_arguments_t){buffers->x,  buffers->dx, (size_t)x->count,
                                              x_type.type, x->rank,     x->tag};
    }
    adjx_mode_call_t frame;
    ADJX_TRY(adjx_mode_call_begin(replaces ? "MPI_Sendrecv_replace" : "MPI_Sendrecv", &call->mode,
                                  &frame));
    const adjx_status_t status =
        adjx_message_exchange(&outgoing, replaces ? ADJX_SEND_COPIED : ADJX_SEND_STANDARD,
                              &incoming, comm, &frame.mode, envelope);
    return adjx_mode_call_end(&frame, status, NULL, NULL);
}

/* `probed` is NULL unless a matching probe has chosen the message. */
static adjx_status_t receive(const adjx_mpi_call_t *call, adjx_comm_t comm,
                             adjx_mpi_handle_t *probed, adjx_mpi_handle_t *handle)
{
    void *const buffer = call->buffers.y;
    void *const shadow = call->buffers.dy;
    const adjx_mpi_side_t *const y = &call->y;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(check_count(y));
    ADJX_TRY(adjx_bridge_type_for(y->type, buffer, shadow, &type));
    if (handle != NULL) {
        handle->is_receive = true;
        handle->may_be_active = type.has_reals || adjx_bridge_is_opaque(&type);
        if (call->form == ADJX_MPI_PERSISTENT)
            return adjx_recv_init(buffer, shadow, (size_t)y->count, type.type, y->rank, y->tag,
                                  comm, &handle->request);
    }
    const adjx_descriptor_t descriptor = {sizeof descriptor,
                                          ADJX_KIND_RECV,
                                          .comm = comm,
                                          .rank = y->rank,
                                          .tag = y->tag,
                                          .y = {type.type, .count = (size_t)y->count},
                                          .message =
                                              probed != NULL ? probed->message : ADJX_MESSAGE_NULL};
    adjx_envelope_t envelope = {.source = ADJX_ANY_SOURCE, .tag = ADJX_ANY_TAG};
    const adjx_status_t status = call->kind == ADJX_MPI_RECV || call->kind == ADJX_MPI_MRECV
                                     ? adjx_bridge_submit(call, &descriptor, handle, &envelope)
                                     : send_and_receive(call, type.type, comm, &envelope);
    /* A receive that failed after it had begun has used up the message too. */
    if (probed != NULL && (status == ADJX_OK || envelope.status != ADJX_OK))
        probed->message = ADJX_MESSAGE_NULL;
    if (handle == NULL)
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
    return adjx_bridge_give_request(call, handle,
                                    call->kind <= ADJX_MPI_BSEND
                                        ? send(call, comm->comm, handle)
                                        : receive(call, comm->comm, probed, handle));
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
