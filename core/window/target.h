/* Serving the RMA requests that come to this rank's part of a window. Between fences, additions
 * wait for the next one, and are then applied in a fixed order, so the bits are the same over any
 * transport.
 */
#pragma once

#include "core/window/rma_header.h"

/* How many large requests and replies this rank is fetching. */
extern size_t adjx_rma_fetches;

/* Takes over a request that has all its data. */
adjx_status_t adjx_target_take(adjx_arrival_t *arrival);
adjx_status_t adjx_target_take_back(const adjx_header_t *ticket);

/* Queues an addition under a lock, or an adjoint whose turn has come. Takes NULL. */
void adjx_target_defer(adjx_arrival_t *arrival);

/* Serves the deferred requests that this thread may. Returns whether there were any. */
bool adjx_targets_catch_up(void);

/* Whether all that has come here is either served, or waits for a lock or for its turn. */
bool adjx_targets_are_idle(void);

/* For a request of `peer` that is held here, waiting for a lock or for its turn: finds a peer that
 * must make a further call before it can be served. Returns false if there is none for certain. */
bool adjx_target_find_blocker(uint32_t peer, uint64_t token, uint32_t *blocker);

/* By origin rank, and then in the order started. Calls MPI. */
adjx_status_t adjx_additions_apply(adjx_window_object_t *window, bool includes_adjoints);
void adjx_additions_discard(adjx_window_object_t *window);

/* Drops the requests that wait in a window. */
void adjx_target_abandon(adjx_window_object_t *window);
void adjx_targets_close(void);
