/* A send whose values and tangents follow their packet, each by a rendezvous of its own. */
#pragma once

#include "core/message/message.h"

/* A send that `withholds` has no credit. Its packet leaves at once, so that the receiver can match
 * it and later messages. Its data stays until the match or a grant, and then the send completes. */
adjx_status_t adjx_send_by_rendezvous(adjx_message_request_t *send, size_t tangent_bytes,
                                      bool withholds);
