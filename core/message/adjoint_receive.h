/* Receiving an adjoint. It comes as one or more pieces that carry the message's token. Pieces wait,
 * in order, until an intake for that token is open to add them. */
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
} adjx_intake_t;

/* Opens an intake for the next adjoint with this token, and adds what has come of it. From then on
 * whoever drives adds the rest. Returns NULL when memory runs out. */
adjx_intake_t *adjx_intake_open(uint64_t token, adjx_cursor_t cursor, size_t room);
adjx_intake_t *adjx_intake_find(uint64_t token);

/* Whether any of the adjoint that an open intake waits for has come, or is coming. */
bool adjx_intake_has_begun(uint64_t token);
void adjx_intake_close(adjx_intake_t *intake);

adjx_status_t adjx_intake_on_piece(const adjx_header_t *header, size_t packet_bytes);
void adjx_intakes_close(void);
