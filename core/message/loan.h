/* A large adjoint need not be read when its receive's completion is reversed. The shadow is then on
 * loan, and the record has ADJX_MESSAGE_LENT, until a pipeline or the peer has read and zeroed it.
 * Before the sweep uses memory that overlaps a loan, it recalls the loan. */
#pragma once

#include "core/message/adjoint_send.h"

/* Lends the shadow if that pays and memory allows, and then sets adjoint->bytes to 0. `is_driven`
 * says that somebody will drive adjx until the recall, as a pipeline needs. */
adjx_status_t adjx_loan_try(adjx_outgoing_adjoint_t *adjoint, adjx_message_record_t *lender,
                            adjx_tape_object_t *tape, bool is_driven);

/* Waits until a lent shadow is read and zeroed. Even if this fails, the loan is over. */
adjx_status_t adjx_loan_recall(adjx_message_record_t *lender);

/* A receive on the tape whose lent shadow overlaps `span`, or NULL. */
adjx_message_record_t *adjx_loan_find_lender(const adjx_tape_object_t *tape, adjx_span_t span);

/* Recalls every loan that overlaps `span`. */
adjx_status_t adjx_loans_recall_span(const adjx_tape_object_t *tape, adjx_span_t span);

void adjx_loans_close(void);
