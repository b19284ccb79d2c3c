/* A peek that finds a request complete lets the caller use its data before the wait. The completion
 * keeps the entry that the wait gives it, so ids do not depend on peeks. But a sweep holds it back,
 * and reverses it at the place of the peek. */
#pragma once

#include "core/tape/tape.h"

/* Notes that the request posted at `post` is complete here, at the end of the tape. */
adjx_status_t adjx_peek_note(adjx_tape_object_t *tape, adjx_entry_t post);

/* These take a record that has ADJX_RECORD_PEEKED. Its place is the id of the next entry. */
adjx_entry_t adjx_peek_place(const adjx_record_t *record);
void adjx_peek_hold(adjx_tape_object_t *tape, const adjx_record_t *record);
void adjx_peek_forget(adjx_tape_object_t *tape, const adjx_record_t *record);

/* The peeks so far, on any tape, and what that count became with the one at tape->held_place. */
extern uint64_t adjx_peek_count;
uint64_t adjx_peek_next_serial(const adjx_tape_object_t *tape);

/* Lets go of the held completion at tape->held_place, and returns the id of its post. */
adjx_entry_t adjx_peek_release_next(adjx_tape_object_t *tape);

void adjx_peeks_close(void);
