/* The order in which a target has seen the recorded accesses under locks. Each has a ticket there
 * for as long as its origin's tape holds it, and its adjoint waits for the next ticket's.
 *
 * A recorded collective orders both sweeps by itself. So tickets wait for each other only in a
 * chain of those between the same two meetings. A chain closes when its reversal begins. */
#pragma once

#include "core/window/order.h"

/* Fails for an access that comes too late: it conflicts with a closed chain of its own round. */
adjx_status_t adjx_ticket_issue(adjx_window_object_t *window, const adjx_arrival_t *arrival);

/* These return the adjoints that may now be applied, or NULL. The first keeps one that may not. */
adjx_arrival_t *adjx_ticket_await_turn(adjx_arrival_t *adjoint);
adjx_arrival_t *adjx_ticket_pass_turn(const adjx_arrival_t *adjoint);
void adjx_ticket_take_back(const adjx_header_t *header, adjx_arrival_t *freed[2]);

void adjx_tickets_abandon(adjx_window_object_t *window);
void adjx_tickets_close(void);
