/* The tags on the worker, and what the wire, the outbox and the inbox share. */
#pragma once

#include "transports/ucx/outbox.h"
#include "transports/ucx/ucx.h"

/* A tag, from the top: 1 bit for a transfer, 21 for the sender, 22 for its slot, and 20 bits of
 * ones. pml/ucx keeps its context id in those 20 and never gives out that value, so no MPI receive
 * matches us. All our masks are full: UCX hashes only those. */
#define CONTEXT_BITS 20
#define SLOT_BITS 22
#define FRAME_TAG ((UINT64_C(1) << CONTEXT_BITS) - 1)
#define TRANSFER_TAG (UINT64_C(1) << 63 | FRAME_TAG)
/* An adapter that matches tags may be filling a receive, which a frame through shared memory must
 * then not take. So those have a tag of their own. */
#define SHARED_FRAME_TAG (UINT64_C(1) << CONTEXT_BITS | FRAME_TAG)
#define KIND_MASK TRANSFER_TAG
#define FULL_MASK UINT64_MAX

_Static_assert(1 + ADJX_PEER_BITS + SLOT_BITS + CONTEXT_BITS == 64, "the tag budget");

/* What adjx_wire_open_transfers returns. */
extern size_t adjx_wire_unfinished;

/* For UCX callbacks, in any thread. */
void adjx_wire_note_failure(ucs_status_t status) ADJX_COLD;
void adjx_wire_announce_news(void) ADJX_NOINLINE;

/* The parameters of a send whose end adjx_wire_progress will see. */
void adjx_wire_set_params(ucp_request_param_t *params, adjx_transfer_t *transfer);

/* Takes what UCX returned for it. If this is false the operation is over, and has its status. */
bool adjx_wire_is_under_way(adjx_transfer_t *transfer, const void *request);

/* For a frame that was under way, and has finished. */
void adjx_outbox_end_frame(adjx_frame_t *frame);

adjx_status_t adjx_inbox_open(void);
void adjx_inbox_close(void);
void adjx_inbox_refill(void);
bool adjx_inbox_is_filled(void);

/* Takes over a frame from this process to itself, which needs no transport. */
void adjx_inbox_add_own(adjx_frame_t *frame);

/* Posts more receives if frames wait because all are matched to frames that have not finished. */
void adjx_inbox_widen(void);
