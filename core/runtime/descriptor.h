#pragma once

#include "core/tape/mode.h"

/* adjx_execute and adjx_post, under the lock. `mode` is NULL for the communicator's, and `request`
 * for a blocking call. */
adjx_status_t adjx_descriptor_submit(const adjx_descriptor_t *given, const adjx_mode_object_t *mode,
                                     const adjx_buffers_t *buffers, adjx_request_t *request,
                                     adjx_envelope_t *envelope);
