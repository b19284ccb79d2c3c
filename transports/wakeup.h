/* Whether a context can afford UCP_FEATURE_WAKEUP. The shim uses this too, and links no UCX. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

/* The feature makes UCX pass over transports that have no events, and these two are too valuable to
 * lose: EFA's, and the one between AMD's GPUs. UCX only prints a context's transports. */
static inline bool adjx_wakeup_costs_a_transport(ucp_context_h context,
                                                 __typeof__(ucp_context_print_info) *print)
{
    char *report = NULL;
    size_t length = 0;
    FILE *const stream = open_memstream(&report, &length);
    if (stream == NULL)
        return false;
    print(context, stream);
    const bool costs = fclose(stream) == 0 &&
                       (strstr(report, " srd/") != NULL || strstr(report, " rocm_ipc/") != NULL);
    free(report);
    return costs;
}
