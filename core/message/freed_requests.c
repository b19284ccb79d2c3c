/* Telling when an operation whose request was freed has finished with its buffer. */
#include "core/message/message.h"

/* Only a send is told apart by its addresses. Any other operation counts for every buffer. */
static bool may_use(const adjx_request_object_t *request, const void *buffer)
{
    const bool is_send = request->kind->may_be_freed_while_recorded;
    const adjx_message_request_t *const send = (const adjx_message_request_t *)request;
    return !is_send || send->buffer == buffer || send->shadow == buffer;
}

static adjx_status_t buffer_is_in_use(const void *buffer, int *is_in_use)
{
    ADJX_REQUIRE(buffer);
    ADJX_REQUIRE(is_in_use);
    adjx_driver_catch_up();
    *is_in_use = 0;
    for (uint32_t index = 0; index < adjx_requests.capacity && *is_in_use == 0; index++) {
        const adjx_request_object_t *const request = adjx_handle_object(&adjx_requests, index);
        *is_in_use = request != NULL && request->is_orphan && may_use(request, buffer);
    }
    return ADJX_OK;
}

adjx_status_t adjx_buffer_is_in_use(const void *buffer, int *is_in_use)
{
    ADJX_RETURN_LOCKED(buffer_is_in_use(buffer, is_in_use));
}
