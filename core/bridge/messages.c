/* MPI's sends, receives and probes. */
#include "core/bridge/hidden_reals.h"
#include "core/bridge/interleaved.h"
#include "core/message/message.h"

/* `handle` is NULL in a blocking call. */
ADJX_INLINE adjx_status_t describe(const adjx_mpi_call_t *call, bool is_receive,
                                   adjx_mpi_handle_t *handle, adjx_message_arguments_t *arguments)
{
    const bool uses_y = is_receive || call->kind == ADJX_MPI_SENDRECV_REPLACE;
    const adjx_mpi_side_t *const side = is_receive ? &call->y : &call->x;
    const void *buffer = uses_y ? call->buffers.y : call->buffers.x;
    void *shadow = uses_y ? call->buffers.dy : call->buffers.dx;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(adjx_bridge_describe(call, side->type, &buffer, &shadow, &type));
    *arguments = (adjx_message_arguments_t){buffer,    shadow,     (size_t)side->count,
                                            type.type, side->rank, side->tag};
    if (handle != NULL) {
        handle->is_receive = is_receive;
        handle->rank = side->rank;
        handle->tag = side->tag;
    }
    if (handle == NULL || ADJX_LIKELY(call->form != ADJX_MPI_PERSISTENT)) {
        const size_t count =
            side->rank != MPI_PROC_NULL || call->kind == ADJX_MPI_MRECV ? arguments->count : 0;
        if (ADJX_UNLIKELY(call->tangents != NULL))
            ADJX_TRY(adjx_interleave_for_message(call, type.type, count,
                                                 adjx_interleaved_planes(call, uses_y), is_receive,
                                                 handle, &arguments->shadow));
        return adjx_hidden_reals_check(call, &type,
                                       (adjx_mpi_part_t){buffer, shadow, 0, count, is_receive});
    }
    if (call->tangents != NULL)
        handle->planes = adjx_interleaved_planes(call, uses_y);
    handle->is_persistent = true;
    handle->buffer = buffer;
    handle->count = side->rank != MPI_PROC_NULL ? side->count : 0;
    handle->type = type;
    handle->shadow = handle->current_shadow = shadow;
    handle->epoch = call->epoch;
    return ADJX_OK;
}

static adjx_status_t send(const adjx_mpi_call_t *call, adjx_comm_t comm, adjx_mpi_handle_t *handle)
{
    static __typeof__(adjx_send_init) *const persistent[] = {adjx_send_init, adjx_ssend_init,
                                                             adjx_bsend_init};
    const adjx_send_mode_t send_mode = call->kind == ADJX_MPI_RSEND
                                           ? ADJX_SEND_STANDARD
                                           : (adjx_send_mode_t)(call->kind - ADJX_MPI_SEND);
    adjx_message_arguments_t x;
    adjx_mode_object_t mode;
    ADJX_TRY(describe(call, false, handle, &x));
    if (handle != NULL && call->form == ADJX_MPI_PERSISTENT)
        return persistent[send_mode](x.buffer, x.shadow, x.count, x.type, x.rank, x.tag, comm,
                                     &handle->request);
    ADJX_TRY(adjx_bridge_enter(call, &mode));
    return adjx_call_end(
        adjx_message_send(send_mode, &x, comm, &mode, handle != NULL ? &handle->request : NULL));
}

/* A request stands for one operation, so the nonblocking form buffers its send. */
static adjx_status_t exchange(const adjx_mpi_call_t *call, const adjx_message_arguments_t *y,
                              adjx_comm_t comm, adjx_request_t *request, adjx_envelope_t *envelope)
{
    adjx_message_arguments_t x;
    adjx_mode_object_t mode;
    ADJX_TRY(describe(call, false, NULL, &x));
    ADJX_TRY(adjx_bridge_enter(call, &mode));
    if (request == NULL)
        return adjx_call_end(adjx_message_exchange(
            &x, call->kind == ADJX_MPI_SENDRECV ? ADJX_SEND_STANDARD : ADJX_SEND_COPIED, y, comm,
            &mode, envelope));
    const adjx_status_t sent = adjx_message_send(ADJX_SEND_BUFFERED, &x, comm, &mode, NULL);
    return adjx_call_end(sent == ADJX_OK ? adjx_message_receive(y, comm, &mode, request, NULL)
                                         : sent);
}

/* `probed` is NULL unless a matching probe has chosen the message. */
static adjx_status_t receive(const adjx_mpi_call_t *call, adjx_comm_t comm,
                             adjx_mpi_handle_t *probed, adjx_mpi_handle_t *handle)
{
    adjx_request_t *const request = handle != NULL ? &handle->request : NULL;
    adjx_message_arguments_t y;
    adjx_mode_object_t mode;
    ADJX_TRY(describe(call, true, handle, &y));
    if (call->form == ADJX_MPI_PERSISTENT)
        return adjx_recv_init((void *)(uintptr_t)y.buffer, y.shadow, y.count, y.type, y.rank, y.tag,
                              comm, request);
    adjx_envelope_t envelope = {.source = ADJX_ANY_SOURCE, .tag = ADJX_ANY_TAG};
    adjx_status_t status = ADJX_OK;
    if (call->kind == ADJX_MPI_RECV || call->kind == ADJX_MPI_MRECV) {
        ADJX_TRY(adjx_bridge_enter(call, &mode));
        status = adjx_call_end(
            probed != NULL
                ? adjx_message_receive_probed(&y, &probed->message, &mode, request, &envelope)
                : adjx_message_receive(&y, comm, &mode, request, &envelope));
    } else {
        status = exchange(call, &y, comm, request, &envelope);
    }
    if (handle == NULL)
        adjx_bridge_fill_status(&envelope, call->statuses);
    return status;
}

ADJX_INLINE adjx_status_t run(const adjx_mpi_call_t *call, adjx_mpi_comm_t *comm,
                              adjx_mpi_handle_t *probed)
{
    adjx_mpi_handle_t *handle = NULL;
    if (call->form != ADJX_MPI_BLOCKING) {
        if (call->requests == NULL)
            return ADJX_FAIL_NULL("request");
        ADJX_TRY(adjx_bridge_create_handle(comm, &handle));
    }
    return adjx_bridge_give_request(call, handle,
                                    call->kind <= ADJX_MPI_BSEND || call->kind == ADJX_MPI_RSEND
                                        ? send(call, comm->comm, handle)
                                        : receive(call, comm->comm, probed, handle));
}

static adjx_status_t receive_probed(adjx_mpi_call_t *call)
{
    if (call->message == NULL)
        return ADJX_FAIL_NULL("message");
    adjx_mpi_handle_t *const probed = adjx_bridge_unwrap(*call->message);
    adjx_mpi_comm_t *comm = probed != NULL ? probed->comm : NULL;
    if (comm == NULL && *call->message != MPI_MESSAGE_NO_PROC)
        return ADJX_FAIL(ADJX_ERR_HANDLE, "message is not from MPI_Mprobe in a file with "
                                          "adjx/mpi.h; include that there, or link adjx::mpi");
    if (comm == NULL)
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

/* ---- Probes ---- */

static adjx_status_t probe(const adjx_mpi_call_t *call, adjx_comm_t comm, adjx_message_t *message,
                           adjx_envelope_t *envelope)
{
    adjx_mode_object_t mode;
    ADJX_TRY(adjx_bridge_enter(call, &mode));
    return adjx_call_end(adjx_message_probe(call->y.rank, call->y.tag, comm, call->flag, message,
                                            envelope, call->is_recorded));
}

static adjx_status_t probe_and_take(const adjx_mpi_call_t *call, adjx_mpi_comm_t *comm,
                                    adjx_envelope_t *envelope)
{
    adjx_mpi_handle_t *handle = NULL;
    ADJX_TRY(adjx_bridge_create_handle(comm, &handle));
    const adjx_status_t status = probe(call, comm->comm, &handle->message, envelope);
    const bool is_found = handle->message != ADJX_MESSAGE_NULL;
    *call->message = is_found ? adjx_bridge_wrap(handle) : MPI_MESSAGE_NULL;
    if (!is_found)
        adjx_bridge_destroy_handle(handle);
    return status;
}

adjx_status_t adjx_bridge_run_probe(const adjx_mpi_call_t *call)
{
    adjx_mpi_comm_t *comm = NULL;
    adjx_envelope_t envelope = {0};
    ADJX_TRY(adjx_bridge_find_comm(call->comm, false, &comm));
    if (call->message != NULL && call->y.rank != MPI_PROC_NULL)
        ADJX_TRY(probe_and_take(call, comm, &envelope));
    else
        ADJX_TRY(probe(call, comm->comm, NULL, &envelope));
    if (call->message != NULL && call->y.rank == MPI_PROC_NULL)
        *call->message = MPI_MESSAGE_NO_PROC;
    if (call->flag == NULL || *call->flag)
        adjx_bridge_fill_status(&envelope, call->statuses);
    return ADJX_OK;
}

/* ---- Packing ---- */

adjx_status_t adjx_bridge_run_packing(adjx_mpi_call_t *call)
{
    const adjx_buffers_t *const buffers = &call->buffers;
    const adjx_mpi_side_t *const items = &call->x;
    const bool packs = call->kind == ADJX_MPI_PACK;
    const adjx_mpi_part_t part = {packs ? buffers->x : buffers->y,
                                  packs ? buffers->dx : buffers->dy, 0, (size_t)items->count,
                                  false};
    if (part.shadow != NULL && part.shadow != part.buffer && items->count > 0) {
        adjx_mpi_type_t type = {0};
        ADJX_TRY(adjx_bridge_type_for(items->type, part.buffer, part.shadow, &type));
        if (type.has_reals || adjx_bridge_is_opaque(&type))
            return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                             "packed data has no derivative, and this buffer may be active; send "
                             "it with a derived datatype, or copy it into an array of doubles");
    }
    return adjx_bridge_native(
        call, packs ? PMPI_Pack(buffers->x, items->count, items->type, buffers->y, call->count,
                                call->indices, call->comm)
                    : PMPI_Unpack(buffers->x, call->count, call->indices, buffers->y, items->count,
                                  items->type, call->comm));
}
