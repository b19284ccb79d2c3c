/* Under ADJX_CHECK, a note goes ahead of each message and of each adjoint, and is kept here. The
 * first gives the message's sequence of elements. The second sums up the messages that the sweep's
 * range has with this peer, which are the same at both ends unless one crosses its boundary. */
#pragma once

#include "core/message/message.h"

adjx_status_t adjx_signature_check_announce(const adjx_message_request_t *send, uint32_t peer,
                                            uint64_t token);

/* Whether a matched message's elements are those that its receive expects, field by field. */
bool adjx_signature_check_agrees(const adjx_message_request_t *receive);

/* A message is held until its receive ends, or if that is recorded, leaves the tape. */
bool adjx_signature_check_holds(uint32_t peer, uint64_t token);
void adjx_signature_check_forget(uint32_t peer, uint64_t token);

/* The send rule's hooks. They set the sweep's manifests, and free them. */
void adjx_signature_check_before_range(adjx_sweep_t *sweep, adjx_entry_t begin, adjx_entry_t end);
adjx_status_t adjx_signature_check_after_range(adjx_sweep_t *sweep, bool is_whole_tape);

adjx_status_t adjx_signature_check_announce_adjoint(const adjx_sweep_t *sweep, uint32_t peer,
                                                    uint64_t token);

/* Once a send's adjoint has come. */
adjx_status_t adjx_signature_check_check_range(const adjx_sweep_t *sweep,
                                               const adjx_message_record_t *send);

adjx_status_t adjx_signature_check_on_packet(const adjx_header_t *header);
void adjx_signature_check_close(void);
