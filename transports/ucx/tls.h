/* UCX's setting TLS: the transports that the user allows, or after a ^ those that they forbid. */
#pragma once

#include <stdbool.h>
#include <ucp/api/ucp.h>

bool adjx_tls_allows_shared_memory(void);

/* The sysv transport opens its segments to the user's whole group, and only the shim can prevent
 * that. So a context of adjx's own uses the posix transport, whose files are private. */
ucs_status_t adjx_tls_leave_out_sysv(ucp_config_t *config);
