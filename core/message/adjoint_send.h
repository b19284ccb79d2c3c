/* Sending an adjoint: read a receive's shadow, zero it, and get it to the message's sender.
 *
 *   offer   in adjx memory that the peer maps: the peer adds and zeroes it in one pass
 *   chunks  to a peer on the node: packed into shared chunks, from which the peer adds
 *   bundle  if it is small, and others start with it: packed into their common packet
 *   parcel  otherwise: in the packet, or by rendezvous from the shadow itself or from a copy
 */
#pragma once

#include "core/message/message.h"
#include "core/types/cursor.h"

typedef struct {
    adjx_tape_object_t *tape;
    const adjx_message_record_t *receive; /* valid only during adjx_adjoint_send_start */
    uint32_t peer;
    uint64_t token;
    adjx_cursor_t cursor;
    size_t bytes; /* 0 for a passive receive */
    /* If set, the shadow may be read later. The record has ADJX_MESSAGE_LENT until it is zeroed. */
    adjx_message_record_t *lender;
    bool may_wait_for_peer;
    bool caller_computes; /* callbacks will run before the shadow is needed back */
} adjx_adjoint_send_t;

/* Counts the reversed posts of receives. The adjoints that start between two of them belong to one
 * exchange. Only the first to each peer waits for credit, because the forward run had room for all,
 * and the peer may have to send its own before it adds any. */
extern uint64_t adjx_adjoint_exchanges;

/* If it fails, the adjoint is incomplete, and adjx_adjoint_send_refuse must end it. */
adjx_status_t adjx_adjoint_send_start(const adjx_adjoint_send_t *adjoint);

/* For a receive's completion, with the shadow given for it or NULL. Sends a small adjoint at once
 * or in the peer's bundle, or changes nothing and returns false. */
bool adjx_adjoint_send_small(const adjx_message_record_t *receive, void *given,
                             const adjx_sweep_t *sweep);

/* Readies the shared paths for the adjoint of a receive that has just completed. */
void adjx_adjoint_send_prepare(uint32_t peer, const void *shadow, size_t bytes);

/* Waits until a lent shadow is read and zeroed. Even if it fails, the loan is over. */
adjx_status_t adjx_adjoint_send_recall(adjx_message_record_t *lender);

/* A receive on the tape whose lent shadow overlaps `span`, or NULL. */
adjx_message_record_t *adjx_adjoint_send_find_lender(adjx_tape_object_t *tape, adjx_span_t span);

/* Before a shadow is read or added to: recalls every loan that overlaps it. */
adjx_status_t adjx_adjoint_send_recall_span(adjx_tape_object_t *tape, adjx_span_t span);

/* Sends `failure` in place of an adjoint. With no tape, it stands for every sweep. */
adjx_status_t adjx_adjoint_send_refuse(adjx_tape_object_t *tape, uint32_t peer, uint64_t token,
                                       adjx_status_t failure);

void adjx_adjoint_sends_close(void);
