/* UCX's types, for the files of transports/ alone. */
#pragma once

#include "core/base/error.h"

#include <ucp/api/ucp.h>

extern ucp_worker_h adjx_ucp_worker;

#define ADJX_FAIL_UCX(status, what)                                                             \
    ADJX_FAIL(ADJX_ERR_TRANSPORT, "UCX cannot %s: %s; check UCX_TLS and UCX_NET_DEVICES", what, \
              ucs_status_string(status))

/* The endpoint of a connected peer. */
ucp_ep_h adjx_peer_endpoint(uint32_t peer);
