/* What adjx decides from a UCX context's transports. The shim uses this too, and links no UCX. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

typedef __typeof__(ucp_context_print_info) *adjx_context_printer_t;

/* `name` is such as " tcp/". UCX only prints a context's transports. */
static inline bool adjx_context_has(ucp_context_h context, adjx_context_printer_t print,
                                    const char *name)
{
    char *report = NULL;
    size_t length = 0;
    FILE *const stream = open_memstream(&report, &length);
    if (stream == NULL)
        return false;
    print(context, stream);
    const bool has = fclose(stream) == 0 && strstr(report, name) != NULL;
    free(report);
    return has;
}

/* UCP_FEATURE_WAKEUP makes UCX pass over transports that have no events, and these two are too
 * valuable to lose: EFA's, and the one between AMD's GPUs. */
static inline bool adjx_wakeup_costs_a_transport(ucp_context_h context,
                                                 adjx_context_printer_t print)
{
    return adjx_context_has(context, print, " srd/") ||
           adjx_context_has(context, print, " rocm_ipc/");
}

/* Call it before the context's worker is made, which is when UCX reads the setting. With UCX's 8K,
 * one large frame takes eight system calls. 64K is the most that a peer with UCX's defaults can
 * receive. Without TCP in the context, UCX would warn of an unused variable. */
static inline void adjx_widen_tcp_segments(ucp_context_h context, adjx_context_printer_t print)
{
    if (getenv("UCX_TCP_RX_SEG_SIZE") == NULL && adjx_context_has(context, print, " tcp/"))
        (void)setenv("UCX_TCP_TX_SEG_SIZE", "64K", 0);
}
