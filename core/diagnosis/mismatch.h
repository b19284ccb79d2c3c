/* Ranks that have all begun a collective can still wait for ever, if they did not make the same
 * call. So a rank that is stalled in a collective sends a summary of its call with its probe, and
 * each rank that the probe reaches compares that with the call that it made itself. */
#pragma once

#include "core/comm/wait_reason.h"

/* One rank's part in a collective, or in the adjoint of one. */
typedef struct {
    uint64_t number; /* in its series */
    uint32_t primal; /* the number of the primal collective; 0 if it is not known */
    uint16_t context;
    uint8_t series;
    adjx_call_summary_t call; /* of the primal collective */
} adjx_collective_id_t;

/* For a wait that needs a collective. */
adjx_collective_id_t adjx_collective_id_of(const adjx_wait_reason_t *reason);

/* Fails if this rank made another call. `wait` says who waits in the collective, for the message.
 */
adjx_status_t adjx_mismatch_check(const adjx_collective_id_t *theirs, const char *wait);
