/* Receiving an adjoint. It comes as one or more pieces that carry the message's token. Pieces wait
 * in memory of ours, in order, until an intake for that token is open to add them. */
#pragma once

#include "core/base/list.h"
#include "core/message/packet.h"
#include "core/types/cursor.h"

typedef struct {
    adjx_link_t link;
    uint64_t token;
    adjx_cursor_t cursor; /* on NULL, the adjoint is dropped */
    size_t room;
    adjx_status_t status;
    uint32_t found_width;
    bool is_misfit; /* the failure was found here, not sent by the peer */
    bool is_open;
    bool is_done;
} adjx_intake_t;

ADJX_INLINE void adjx_intake_init(adjx_intake_t *intake, uint64_t token, adjx_cursor_t cursor,
                                  size_t room)
{
    *intake = (adjx_intake_t){.token = token, .cursor = cursor, .room = room};
}

/* Adds the next adjoint with the intake's token, waiting for it if need be. What went wrong with
 * the adjoint itself is left in intake->status. */
adjx_status_t adjx_intake_run(adjx_intake_t *intake);

adjx_status_t adjx_intake_on_piece(const adjx_header_t *header, size_t packet_bytes);
void adjx_intakes_close(void);
