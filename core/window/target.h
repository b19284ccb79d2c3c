/* Serving the orders that come to this rank's part of a window. Between fences, additions wait for
 * the next one, and are then applied in a fixed order, so the bits are the same over any transport.
 */
#pragma once

#include "core/window/order.h"

/* Orders that wait for a thread of the application, or for another's callback to end. */
extern adjx_link_t adjx_deferred_orders;

/* Takes over an order that has all its data. */
adjx_status_t adjx_target_take(adjx_arrival_t *arrival);
adjx_status_t adjx_target_take_back(const adjx_header_t *ticket);

/* Serves the deferred orders that this thread may. Returns whether there were any. */
bool adjx_targets_catch_up(void);

/* By origin rank, and then in the order started. Calls MPI. */
adjx_status_t adjx_additions_apply(adjx_window_object_t *window, bool includes_adjoints);
void adjx_additions_discard(adjx_window_object_t *window);

/* Drops the orders that wait in a window. */
void adjx_target_abandon(adjx_window_object_t *window);
void adjx_targets_close(void);
