#include "core/sweep/entry_order.h"

#include "core/tape/peek.h"
#include "progress/driver.h"

adjx_status_t adjx_check_not_replaying(const adjx_record_t *record, adjx_entry_t entry)
{
    if (ADJX_LIKELY(record->replay == 0))
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_STATE,
                     "the post of entry %zu is being executed again; execute its completion first",
                     entry);
}

adjx_status_t adjx_check_not_reversing(const adjx_record_t *record, adjx_entry_t entry)
{
    if (ADJX_LIKELY((record->flags & ADJX_RECORD_REVERSING) == 0))
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_STATE,
                     "the completion of entry %zu is already reversed; reverse its post first",
                     entry);
}

adjx_status_t adjx_check_closed(const adjx_tape_object_t *tape, adjx_entry_t entry)
{
    const adjx_record_t *const record = adjx_tape_record(tape, entry);
    if (ADJX_LIKELY((record->flags & ADJX_RECORD_COMPLETED) != 0) ||
        record->rule == ADJX_RULE_CALLBACK)
        return ADJX_OK;
    if (adjx_bridged_call != NULL)
        return ADJX_FAIL(
            ADJX_ERR_STATE,
            "its request is still open; wait for it inside the differentiated function");
    return ADJX_FAIL(ADJX_ERR_STATE,
                     "the request posted at entry %zu is still open; wait for it first", entry);
}

/* A shadow that is given now cannot be held until the place of the peek. */
static ADJX_COLD adjx_status_t check_no_callback_since_peek(const adjx_tape_object_t *tape,
                                                            adjx_entry_t completion)
{
    const adjx_entry_t place = adjx_peek_place(adjx_tape_record(tape, completion));
    for (adjx_entry_t entry = place; entry < completion; entry++)
        if (adjx_tape_is_callback(tape, entry))
            return ADJX_FAIL(ADJX_ERR_STATE,
                             "the callback at entry %zu may use what adjx_request_is_complete "
                             "found complete; reverse entry %zu after entry %zu, or use adjx_test",
                             entry, completion, place);
    return ADJX_OK;
}

/* `is_next` if no other entry of the call goes first. */
static ADJX_NOINLINE adjx_status_t check_order(const adjx_tape_object_t *tape, adjx_entry_t entry,
                                               const void *shadow, bool is_next)
{
    const adjx_record_t *const record = adjx_tape_record(tape, entry);
    const bool is_completion = adjx_tape_is_completion(tape, entry);
    ADJX_TRY(adjx_check_closed(tape, entry));
    ADJX_TRY(adjx_check_not_replaying(record, entry));
    if (is_completion)
        ADJX_TRY(adjx_check_not_reversing(record, entry));
    else if (ADJX_UNLIKELY((record->flags & ADJX_RECORD_REVERSING) == 0))
        return adjx_bridged_call != NULL
                   ? ADJX_FAIL(ADJX_ERR_STATE,
                               "the wait for its request was not differentiated; move that out of "
                               "any precompiled or inactive function")
                   : ADJX_FAIL(ADJX_ERR_STATE, "entry %zu is a post; reverse its completion first",
                               entry);

    const bool is_late =
        (record->flags & (is_completion ? ADJX_RECORD_LATE_DY : ADJX_RECORD_LATE_DX)) != 0;
    if (ADJX_UNLIKELY(shadow == ADJX_SHADOW_LATE || (shadow == NULL && is_late)))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "entry %zu needs its shadow now; pass it as %s, or in shadows", entry,
                         is_completion ? "dy" : "dx");

    if (ADJX_UNLIKELY((record->flags & ADJX_RECORD_PEEKED) != 0) && is_completion &&
        shadow != NULL && !(is_next && tape->last_reversed == adjx_peek_place(record)))
        ADJX_TRY(check_no_callback_since_peek(tape, entry));
    const adjx_rule_t *const rule = adjx_rules[record->rule];
    return rule->check_order != NULL ? rule->check_order(record, is_completion && is_next, shadow)
                                     : ADJX_OK;
}

/* check_order's answer for the usual entries, which need no second look. */
ADJX_INLINE bool is_plainly_in_order(const adjx_record_t *record, bool is_completion,
                                     const void *shadow)
{
    const unsigned wanted = ADJX_RECORD_COMPLETED | (is_completion ? 0 : ADJX_RECORD_REVERSING);
    const unsigned late = is_completion ? ADJX_RECORD_LATE_DY : ADJX_RECORD_LATE_DX;
    if ((uintptr_t)shadow <= (uintptr_t)ADJX_SHADOW_LATE &&
        (shadow != NULL || (record->flags & late) != 0))
        return false;
    return (record->flags & (ADJX_RECORD_COMPLETED | ADJX_RECORD_REVERSING | ADJX_RECORD_PEEKED)) ==
               wanted &&
           record->replay == 0 && record->rule != ADJX_RULE_PLAN;
}

/* Returns false for an entry that is left as it was. */
ADJX_INLINE bool advance_plainly(adjx_entry_word_t word, bool is_completion, const void *shadow)
{
    adjx_record_t *const record = (adjx_record_t *)word;
    if (ADJX_UNLIKELY(!is_plainly_in_order(record, is_completion, shadow)))
        return false;
    record->flags ^= ADJX_RECORD_REVERSING;
    return true;
}

static ADJX_COLD void undo_advance(const adjx_tape_object_t *tape, adjx_entry_t begin,
                                   adjx_entry_t end)
{
    for (adjx_entry_t entry = begin; entry < end; entry++)
        if (!adjx_tape_is_callback(tape, entry))
            adjx_tape_record(tape, entry)->flags ^= ADJX_RECORD_REVERSING;
}

ADJX_INLINE adjx_status_t advance(adjx_tape_object_t *tape, adjx_entry_t begin, adjx_entry_t end,
                                  void *const *shadows)
{
    const adjx_entry_word_t *const entries = tape->entries;
    size_t half_reversed = tape->half_reversed;
    for (adjx_entry_t entry = end; entry-- > begin;) {
        const void *const shadow = shadows != NULL ? shadows[entry - begin] : NULL;
        const bool is_completion = (entries[entry] & 1) != 0;
        if (is_completion && advance_plainly(entries[entries[entry] >> 1], true, shadow)) {
            half_reversed++;
        } else if (!is_completion && advance_plainly(entries[entry], false, shadow)) {
            half_reversed--;
        } else if (!adjx_tape_is_callback(tape, entry)) {
            const adjx_status_t status = check_order(tape, entry, shadow, entry + 1 == end);
            if (status != ADJX_OK) {
                undo_advance(tape, entry + 1, end);
                return status;
            }
            adjx_tape_record(tape, entry)->flags ^= ADJX_RECORD_REVERSING;
            half_reversed += is_completion ? 1 : (size_t)-1;
        }
    }
    adjx_expectations_begin(half_reversed);
    adjx_expectations_end(tape->half_reversed);
    tape->half_reversed = half_reversed;
    if (begin != end)
        tape->last_reversed = begin;
    return ADJX_OK;
}

adjx_status_t adjx_entries_advance(adjx_tape_object_t *tape, adjx_entry_t begin, adjx_entry_t end,
                                   void *const *shadows)
{
    /* Without shadows the loop is much shorter. */
    return shadows == NULL ? advance(tape, begin, end, NULL) : advance(tape, begin, end, shadows);
}
