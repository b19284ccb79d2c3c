#include "raw_ucx.h"

#include <stdlib.h>
#include <ucp/api/ucp.h>

enum {
    TAG = 0x1337
};

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static const ucp_request_param_t defaults;

static void check_ucx(ucs_status_t status)
{
    if (status != UCS_OK)
        die("UCX failed: %s", ucs_status_string(status));
}

void raw_open(bench_t *bench)
{
    if (context != NULL)
        return;
    const ucp_params_t context_params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                               .thread_mode = UCS_THREAD_MODE_SINGLE};
    check_ucx(ucp_init(&context_params, NULL, &context));
    check_ucx(ucp_worker_create(context, &worker_params, &worker));

    enum {
        ADDRESS_ROOM = 1 << 16
    };
    ucp_address_t *mine = NULL;
    size_t bytes = 0;
    void *const theirs = allocate(ADDRESS_ROOM, 1);
    check_ucx(ucp_worker_get_address(worker, &mine, &bytes));
    MPI_Sendrecv(mine, (int)bytes, MPI_BYTE, bench->peer, 0, theirs, ADDRESS_ROOM, MPI_BYTE,
                 bench->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const ucp_ep_params_t endpoint_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                             .address = theirs};
    check_ucx(ucp_ep_create(worker, &endpoint_params, &endpoint));
    ucp_worker_release_address(worker, mine);
    free(theirs);
}

void raw_close(void)
{
    if (context == NULL)
        return;
    raw_wait(ucp_ep_close_nbx(endpoint, &defaults));
    MPI_Request barrier = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; !done; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE))
        (void)ucp_worker_progress(worker);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

void *raw_send(const double *data, size_t count)
{
    return ucp_tag_send_nbx(endpoint, data, count * sizeof *data, TAG, &defaults);
}

void *raw_send_sync(const double *data, size_t count)
{
    return ucp_tag_send_sync_nbx(endpoint, data, count * sizeof *data, TAG, &defaults);
}

void *raw_receive(double *data, size_t count)
{
    return ucp_tag_recv_nbx(worker, data, count * sizeof *data, TAG, UINT64_MAX, &defaults);
}

void raw_wait(void *request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check_ucx(UCS_PTR_STATUS(request));
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        (void)ucp_worker_progress(worker);
    ucp_request_free(request);
}
