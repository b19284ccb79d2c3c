/* Preloaded, it makes UCX answer as another build would: one without threads if OTHER_UCX is
 * "plain", and otherwise one with EFA's transport. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

static int is_plain(void)
{
    const char *const kind = getenv("OTHER_UCX");
    return kind != NULL && strcmp(kind, "plain") == 0;
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr)
{
    attr->max_thread_level = is_plain() ? UCS_THREAD_MODE_SERIALIZED : UCS_THREAD_MODE_MULTI;
    return UCS_OK;
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    __typeof__(ucp_worker_create) *const real =
        dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_create");
    ucp_worker_params_t limited = *params;
    if (is_plain() && limited.thread_mode == UCS_THREAD_MODE_MULTI)
        limited.thread_mode = UCS_THREAD_MODE_SINGLE;
    return real(context, &limited, worker_p);
}

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    __typeof__(ucp_context_print_info) *const real =
        dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_context_print_info");
    real(context, stream);
    if (!is_plain())
        (void)fputs("#      resource 9  :  md 9  dev 9  flags -- srd/efa_0:1\n", stream);
}
