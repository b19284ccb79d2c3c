/* Receiving an adjoint. It comes as one or more fragments that carry the message's token. Fragments
 * wait, in order, until an adjoint receive for that token is open to add them. */
#pragma once

#include "core/base/list.h"
#include "core/protocol/packet.h"
#include "core/types/cursor.h"

typedef struct {
    adjx_link_t link;
    uint64_t token;
    adjx_cursor_t cursor; /* on NULL, the adjoint is dropped */
    size_t room;
    adjx_status_t status; /* what went wrong with the adjoint itself */
    uint32_t found_width;
    int32_t found_label;
    bool is_misfit; /* the failure was found here, not sent by the peer */
    bool is_final;
    bool has_begun;
    bool is_done;
} adjx_adjoint_receive_t;

/* Opens an adjoint receive for the next adjoint with this token, and adds what has come of it. From
 * then on whoever drives adds the rest. Returns NULL when memory runs out. */
adjx_adjoint_receive_t *adjx_adjoint_receive_open(uint64_t token, const adjx_layout_t *layout,
                                                  void *shadow, size_t width, size_t room);
adjx_adjoint_receive_t *adjx_adjoint_receive_find(uint64_t token);

/* Whether any of the adjoint that an open adjoint receive waits for has come, or is coming. */
bool adjx_adjoint_receive_has_begun(uint64_t token);
void adjx_adjoint_receive_close(adjx_adjoint_receive_t *adjoint);

/* ---- Adjoints that nobody will take ----
 * One is left over if its receiver has reversed a message more often than its sender. The ranks'
 * sweeps are then out of step, so that is a fault. */

/* These say that no tape holds the send with this token, or any with an earlier one. The first
 * finds the adjoints that have come already, and the second those that are still to come. */
void adjx_adjoint_receive_retire(uint64_t token);
void adjx_adjoint_receive_retire_below(uint64_t token);

/* For adjx_finalize, once no more adjoints can come. */
adjx_status_t adjx_adjoint_receives_check_none_left(void);

adjx_status_t adjx_adjoint_receive_on_packet(const adjx_header_t *header, size_t packet_bytes);
void adjx_adjoint_receives_close(void);
