/* The order in which a target has seen the recorded accesses under locks. Each has a ticket there
 * for as long as its origin's tape holds it, and its adjoint waits for the next ticket's.
 *
 * A recorded barrier orders both sweeps by itself, and on a window's communicator every recorded
 * fence and blocking collective is one. So tickets wait for each other only in a chain of those
 * between the same two barriers. A chain closes when its reversal begins. */
#pragma once

#include "core/window/rma_header.h"

/* Bytes of this rank's part. */
typedef struct {
    size_t begin;
    size_t end;
} adjx_byte_range_t;

typedef struct {
    adjx_link_t in_window;
    adjx_link_t in_map;
    adjx_link_t in_gap;
    adjx_window_object_t *window;
    struct adjx_gap *gap; /* on the owner's tape, see owner.h; may be NULL */
    uint64_t reversals;   /* how often its adjoint has been applied, while it has a gap */
    uint64_t key;
    uint64_t barriers; /* as in its RMA header */
    uint64_t collectives;
    adjx_byte_range_t range;
    adjx_arrival_t *adjoint; /* while it waits for its turn */
    int origin;
    adjx_action_t action;
    bool follows;  /* the ticket before it is in its chain */
    bool has_turn; /* the one after it has been reversed since this one was */
    bool is_closed;
} adjx_ticket_t;

/* Fails for an access that comes too late, after the reversal of its epoch has begun. */
adjx_status_t adjx_ticket_issue(adjx_window_object_t *window, const adjx_arrival_t *arrival);

/* These return the adjoints that may now be applied, or NULL. The first keeps one that may not. */
adjx_arrival_t *adjx_ticket_await_turn(adjx_arrival_t *adjoint);
adjx_arrival_t *adjx_ticket_take_due_adjoint(adjx_ticket_t *ticket);
void adjx_ticket_take_back(const adjx_header_t *header, adjx_arrival_t *freed[2]);

/* For an adjoint that is about to be applied. *next is the one that may follow it, or NULL. */
adjx_status_t adjx_ticket_pass_turn(const adjx_arrival_t *adjoint, adjx_arrival_t **next);

/* The rank whose sweep must go on before the ticket's adjoint is applied, or ADJX_PROC_NULL. Valid
 * only while adjx_targets_are_idle. */
int adjx_ticket_find_blocker(const adjx_ticket_t *ticket);

void adjx_tickets_abandon(adjx_window_object_t *window);
void adjx_tickets_close(void);
