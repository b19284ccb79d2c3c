#include "transports/ucx/posts.h"

#include "transports/shim/interpose.h"

#include <ucp/api/ucp.h>

static void (*notify)(void);

void adjx_posts_observe(void (*on_post)(void))
{
    notify = on_post;
}

static bool is_under_way(void *request)
{
    return UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS;
}

#define WATCHED(name, parameters, arguments)         \
    ADJX_EXPORT ucs_status_ptr_t name parameters     \
    {                                                \
        ADJX_FIND_REAL(name, ADJX_LIBUCP)            \
        void *const request = real arguments;        \
        if (notify != NULL && is_under_way(request)) \
            notify();                                \
        return request;                              \
    }

WATCHED(ucp_tag_send_nb,
        (ucp_ep_h ep, const void *buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
         ucp_send_callback_t cb),
        (ep, buffer, count, datatype, tag, cb))
WATCHED(ucp_tag_send_sync_nb,
        (ucp_ep_h ep, const void *buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
         ucp_send_callback_t cb),
        (ep, buffer, count, datatype, tag, cb))
WATCHED(ucp_tag_send_nbx,
        (ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
         const ucp_request_param_t *param),
        (ep, buffer, count, tag, param))
WATCHED(ucp_tag_recv_nb,
        (ucp_worker_h worker, void *buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
         ucp_tag_t tag_mask, ucp_tag_recv_callback_t cb),
        (worker, buffer, count, datatype, tag, tag_mask, cb))
WATCHED(ucp_tag_recv_nbx,
        (ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag, ucp_tag_t tag_mask,
         const ucp_request_param_t *param),
        (worker, buffer, count, tag, tag_mask, param))
WATCHED(ucp_tag_msg_recv_nb,
        (ucp_worker_h worker, void *buffer, size_t count, ucp_datatype_t datatype,
         ucp_tag_message_h message, ucp_tag_recv_callback_t cb),
        (worker, buffer, count, datatype, message, cb))
