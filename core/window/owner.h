/* Orders a rank's own use of its part of a window against other ranks' accesses under locks.
 *
 * The owner of a part loads and stores there itself, and sends from and receives into it. A program
 * may order those against other ranks' accesses by means that no tape sees, such as a plain
 * MPI_Barrier. So the owner notes the gap between two entries of its own tape in which each
 * recorded access arrived. Its sweep keeps that order:
 *
 *   - the access's adjoint is held until the owner has reversed the entries above the gap;
 *   - the owner waits for that adjoint before it reverses the entries below the gap.
 *
 * Both waits reverse an order that really happened, so they cannot deadlock. An access that arrives
 * while the owner is inside a blocking collective, a fence or a lock call is concurrent with that
 * call. The whole call then counts as the gap. */
#pragma once

#include "core/window/ticket.h"

/* Starts and stops ordering sweeps for a window. */
void adjx_owner_add_window(adjx_window_object_t *window);
void adjx_owner_remove_window(const adjx_window_object_t *window);

/* The tape on which this rank records the window's current epoch, or NULL. */
adjx_tape_object_t *adjx_owner_tape(const adjx_window_object_t *window);

/* Puts a new ticket in the gap at the top of the owner's tape. Fails if the owner has already begun
 * to reverse its own use of the window. */
adjx_status_t adjx_owner_add_ticket(adjx_ticket_t *ticket, const adjx_rma_header_t *rma);
void adjx_owner_remove_ticket(adjx_ticket_t *ticket);

/* Whether the owner has reversed all that it recorded after the ticket's access arrived. */
bool adjx_owner_has_passed(const adjx_ticket_t *ticket);

/* For a ticket that the owner has not passed: whether it may do so without a further call. */
bool adjx_owner_may_pass_in_callback(const adjx_ticket_t *ticket);

/* For an adjoint that is about to be applied. Fails if it belongs to another sweep than the
 * owner's. */
adjx_status_t adjx_owner_note_adjoint(adjx_ticket_t *ticket, const adjx_rma_header_t *rma);

/* For a thread that polls and finds no packet. May release adjoints, which the caller serves. */
void adjx_owner_on_poll(void);

/* The hooks of adjx_rule_t with these names. */
adjx_status_t adjx_owner_between_entries(adjx_sweep_t *sweep, adjx_entry_t end, bool is_start);
void adjx_owner_before_drop(adjx_tape_object_t *tape, adjx_entry_t mark, bool is_freed);
