/* The calls that take any operation as a descriptor. */
#include "core/base/sized.h"
#include "core/collective/collective.h"
#include "core/message/message.h"

static adjx_status_t read_descriptor(const adjx_descriptor_t *given, adjx_descriptor_t *descriptor)
{
    static const adjx_sized_t type = {sizeof *given, "descriptor", "ADJX_DESCRIPTOR_INIT",
                                      ADJX_ERR_ARGUMENT};
    ADJX_TRY(adjx_sized_read(&type, given, descriptor));
    if (descriptor->kind < ADJX_KIND_SEND || descriptor->kind > ADJX_KIND_NEIGHBOR_ALLTOALLV)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "descriptor->kind is %d; use an ADJX_KIND_ constant",
                         (int)descriptor->kind);
    if (descriptor->kind <= ADJX_KIND_RECV && descriptor->flags != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "descriptor->flags is %#x; a send or a receive takes none",
                         descriptor->flags);
    return ADJX_OK;
}

static adjx_status_t create_message(const adjx_descriptor_t *descriptor,
                                    const adjx_buffers_t *buffers, adjx_request_object_t **request)
{
    static const adjx_send_mode_t modes[] = {
        [ADJX_KIND_SEND] = ADJX_SEND_STANDARD,
        [ADJX_KIND_SSEND] = ADJX_SEND_SYNCHRONOUS,
        [ADJX_KIND_BSEND] = ADJX_SEND_BUFFERED,
    };
    adjx_comm_object_t *comm = NULL;
    ADJX_TRY(adjx_comm_find(descriptor->comm, &comm));
    if (descriptor->kind == ADJX_KIND_RECV)
        return adjx_receive_create(
            &(adjx_message_arguments_t){buffers->y, buffers->dy, descriptor->y.count,
                                        descriptor->y.type, descriptor->rank, descriptor->tag},
            comm, request);
    return adjx_send_create(&(adjx_message_arguments_t){buffers->x, buffers->dx,
                                                        descriptor->x.count, descriptor->x.type,
                                                        descriptor->rank, descriptor->tag},
                            modes[descriptor->kind], comm, request);
}

static adjx_status_t execute(const adjx_descriptor_t *given, const adjx_buffers_t *buffers,
                             adjx_envelope_t *envelope)
{
    adjx_descriptor_t descriptor;
    ADJX_TRY(read_descriptor(given, &descriptor));
    if (descriptor.kind > ADJX_KIND_RECV) {
        const adjx_status_t status = adjx_collective_run(&descriptor, buffers);
        adjx_envelope_clear(envelope, status);
        return status;
    }
    adjx_request_object_t *object = NULL;
    ADJX_TRY(create_message(&descriptor, buffers, &object));
    return adjx_request_run(object, envelope);
}

static adjx_status_t post(const adjx_descriptor_t *given, const adjx_buffers_t *buffers,
                          adjx_request_t *request)
{
    adjx_descriptor_t descriptor;
    ADJX_TRY(read_descriptor(given, &descriptor));
    if (descriptor.kind > ADJX_KIND_RECV)
        return adjx_collective_post(&descriptor, buffers, request);
    adjx_request_object_t *object = NULL;
    ADJX_TRY(create_message(&descriptor, buffers, &object));
    return adjx_request_launch(object, request);
}

adjx_status_t adjx_execute(const adjx_descriptor_t *descriptor, const void *x, void *dx, void *y,
                           void *dy, adjx_envelope_t *envelope)
{
    const adjx_buffers_t buffers = {x, dx, y, dy};
    ADJX_RETURN_LOCKED(execute(descriptor, &buffers, envelope));
}

adjx_status_t adjx_post(const adjx_descriptor_t *descriptor, const void *x, void *dx, void *y,
                        void *dy, adjx_request_t *request)
{
    const adjx_buffers_t buffers = {x, dx, y, dy};
    ADJX_RETURN_LOCKED(post(descriptor, &buffers, request));
}
