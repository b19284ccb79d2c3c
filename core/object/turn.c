#include "core/object/turn.h"

#include "core/object/peek.h"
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
ADJX_INLINE adjx_status_t check_turn(const adjx_tape_object_t *tape, adjx_entry_t entry,
                                     const void *shadow, bool is_next)
{
    const adjx_record_t *const record = adjx_tape_record(tape, entry);
    const bool is_completion = adjx_tape_is_completion(tape, entry);
    ADJX_TRY(adjx_check_closed(tape, entry));
    ADJX_TRY(adjx_check_not_replaying(record, entry));
    if (is_completion)
        ADJX_TRY(adjx_check_not_reversing(record, entry));
    else if (ADJX_UNLIKELY((record->flags & ADJX_RECORD_REVERSING) == 0))
        return ADJX_FAIL(ADJX_ERR_STATE, "entry %zu is a post; reverse its completion first",
                         entry);

    const bool is_late =
        (record->flags & (is_completion ? ADJX_RECORD_LATE_DY : ADJX_RECORD_LATE_DX)) != 0;
    if (ADJX_UNLIKELY(shadow == ADJX_SHADOW_LATE || (shadow == NULL && is_late)))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "entry %zu needs its shadow now; pass it as %s", entry,
                         is_completion ? "dy" : "dx");

    if (ADJX_UNLIKELY((record->flags & ADJX_RECORD_PEEKED) != 0) && is_completion &&
        shadow != NULL && !(is_next && tape->last_reversed == adjx_peek_place(record)))
        ADJX_TRY(check_no_callback_since_peek(tape, entry));
    const adjx_rule_t *const rule = adjx_rules[record->rule];
    return rule->check_turn != NULL ? rule->check_turn(record, is_completion && is_next, shadow)
                                    : ADJX_OK;
}

/* Doing it twice undoes it. */
ADJX_INLINE void flip(adjx_tape_object_t *tape, adjx_entry_t entry)
{
    adjx_record_t *const record = adjx_tape_record(tape, entry);
    record->flags ^= ADJX_RECORD_REVERSING;
    if ((record->flags & ADJX_RECORD_REVERSING) != 0) {
        tape->half_reversed++;
        adjx_expectations_begin(1);
    } else {
        tape->half_reversed--;
        adjx_expectations_end(1);
    }
}

static ADJX_COLD void give_back_turns(adjx_tape_object_t *tape, adjx_entry_t begin,
                                      adjx_entry_t end)
{
    for (adjx_entry_t entry = begin; entry < end; entry++)
        if (!adjx_tape_is_callback(tape, entry))
            flip(tape, entry);
}

adjx_status_t adjx_take_turns(adjx_tape_object_t *tape, adjx_entry_t begin, adjx_entry_t end,
                              void *const *shadows)
{
    for (adjx_entry_t entry = end; entry-- > begin;) {
        if (adjx_tape_is_callback(tape, entry))
            continue;
        const adjx_status_t status = check_turn(
            tape, entry, shadows != NULL ? shadows[entry - begin] : NULL, entry + 1 == end);
        if (ADJX_UNLIKELY(status != ADJX_OK)) {
            give_back_turns(tape, entry + 1, end);
            return status;
        }
        flip(tape, entry);
    }
    if (begin != end)
        tape->last_reversed = begin;
    return ADJX_OK;
}
