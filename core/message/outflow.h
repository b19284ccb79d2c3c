/* Sending an adjoint: read a receive's shadow, zero it, and get it to the message's sender. */
#pragma once

#include "core/message/message.h"
#include "core/types/cursor.h"

typedef struct {
    adjx_tape_object_t *tape;
    uint32_t peer;
    uint64_t token;
    adjx_cursor_t cursor;
    size_t bytes; /* 0 for a passive receive */
    /* If set, the shadow may be read later. The record has ADJX_MESSAGE_LENT until it is zeroed. */
    adjx_message_record_t *lender;
} adjx_outflow_t;

/* If it fails, nothing was sent and the shadow is untouched. */
adjx_status_t adjx_outflow_start(const adjx_outflow_t *outflow);

/* Sends `failure` in place of an adjoint. `tape` may be NULL. */
adjx_status_t adjx_outflow_refuse(adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                  adjx_status_t failure);

/* For a record that must go while its shadow is lent, which only a fault can cause. */
void adjx_outflow_forget_lender(const adjx_message_record_t *lender);
