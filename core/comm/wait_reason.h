/* What a wait or a request is for, and how messages to the user say that. */
#pragma once

#include "core/comm/comm.h"
#include "progress/driver.h"

/* Each is the same on all ranks. While either is set, no collective blocks inside MPI. */
extern bool adjx_is_checking;
extern bool adjx_is_diagnosing; /* for ADJX_CHECK or for ADJX_TIMEOUT */

extern bool adjx_sends_synchronously; /* ADJX_CHECK=sync */

/* What another rank must do, in a further call of its own, before a wait can end. */
typedef enum {
    ADJX_NEEDS_NOTHING,
    ADJX_NEEDS_MESSAGE,
    ADJX_NEEDS_ADJOINT,
    ADJX_NEEDS_RECEIVE,    /* unless that rank has matched the message already */
    ADJX_NEEDS_COLLECTIVE, /* of any rank that has not begun it */
    ADJX_NEEDS_RMA_TURN,   /* an unlock or an adjoint, of a rank that only the target knows */
    ADJX_NEEDS_ANY_RANK    /* any of several ranks could end the wait, as with a wildcard */
} adjx_need_t;

/* What a wait or a request is for. */
typedef struct adjx_wait_reason {
    const char *what; /* such as "a message from"; the rank and tag follow */
    const adjx_comm_object_t *comm;
    int rank; /* ADJX_PROC_NULL for a collective */
    int tag;  /* ADJX_PROC_NULL if there is none */
    adjx_need_t need;
    adjx_series_t series;
    uint64_t number; /* a message's token, or a collective's place in its series, from 1 */
} adjx_wait_reason_t;

ADJX_INLINE adjx_wait_reason_t adjx_collective_wait_reason(const adjx_comm_object_t *comm,
                                                           const char *name, adjx_series_t series,
                                                           uint64_t number)
{
    return (adjx_wait_reason_t){
        name, comm, ADJX_PROC_NULL, ADJX_PROC_NULL, ADJX_NEEDS_COLLECTIVE, series, number};
}

/* For ADJX_WAIT_FOR, where the object is a reason itself. */
void adjx_wait_reason_copy(const void *object, adjx_wait_reason_t *reason);

/* Ends a message about ranks whose sweeps do not fit together. */
#define ADJX_REMEDY_FOR_SWEEPS                                                                    \
    "reverse the same tapes equally often on all ranks, even with seeds of 0, and pause them at " \
    "the same places"

const char *adjx_mode_name(bool is_recorded, uint32_t width);

/* A message in the making. What does not fit is cut off. */
typedef struct {
    char text[ADJX_MESSAGE_BYTES - 256];
    size_t length;
} adjx_text_t;

void adjx_text_add(adjx_text_t *text, const char *format, ...) ADJX_PRINTF(2, 3);
void adjx_text_add_reason(adjx_text_t *text, const adjx_wait_reason_t *reason);

/* A sentence of advice, for a text that lists waits which cannot end. */
const char *adjx_remedy_for_waits(const adjx_text_t *waits);
