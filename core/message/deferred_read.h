/* A large adjoint need not be read when its receive's completion is reversed. Reading and zeroing
 * its shadow can be deferred, and left to a pipeline or to the peer. Until that is done, the record
 * has ADJX_MESSAGE_DEFERRED. Before the sweep uses memory that overlaps such a shadow, it waits for
 * the read. */
#pragma once

#include "core/message/adjoint_send.h"

/* Defers the read if that pays and memory allows, and then sets adjoint->bytes to 0. `is_driven`
 * says that somebody will drive adjx until the wait, as a pipeline needs. */
adjx_status_t adjx_read_try_defer(adjx_outgoing_adjoint_t *adjoint, adjx_message_record_t *receive,
                                  adjx_tape_object_t *tape, bool is_driven);

/* Waits until the shadow is read and zeroed. Even if this fails, the read is over. */
adjx_status_t adjx_read_wait(adjx_message_record_t *receive);

/* A receive on the tape whose shadow overlaps `span` and has yet to be read, or NULL. */
adjx_message_record_t *adjx_read_find(const adjx_tape_object_t *tape, adjx_span_t span);

/* Waits for every such read. */
adjx_status_t adjx_reads_wait_in(const adjx_tape_object_t *tape, adjx_span_t span);

void adjx_reads_close(void);
