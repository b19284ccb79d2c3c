/* Where the caller reverses or executes entries one by one, this checks their order: an operation's
 * completion is reversed before its post, and executed after it. */
#pragma once

#include "core/tape/tape.h"

adjx_status_t adjx_check_not_replaying(const adjx_record_t *record, adjx_entry_t entry);
adjx_status_t adjx_check_not_reversing(const adjx_record_t *record, adjx_entry_t entry);

/* Fails if the entry's request is still open. */
adjx_status_t adjx_check_closed(const adjx_tape_object_t *tape, adjx_entry_t entry);

/* Moves each operation in the range to its next half, if those are the ones asked for and their
 * shadows are known. Otherwise it changes nothing. `shadows` is as in adjx_tape_reverse_entries. */
adjx_status_t adjx_entries_advance(adjx_tape_object_t *tape, adjx_entry_t begin, adjx_entry_t end,
                                   void *const *shadows);
