#include "core/message/run.h"

#include "core/base/settings.h"
#include "core/message/adjoint_receive.h"
#include "core/message/adjoint_send.h"

ADJX_INLINE void apply_rule(adjx_sweep_t *sweep, adjx_entry_t entry, adjx_message_record_t *record)
{
    const adjx_rule_t *const rule = adjx_rules[record->head.rule];
    adjx_sweep_move_to(sweep, entry);
    adjx_sweep_keep_failure(sweep, (sweep->post == entry
                                        ? rule->reverse_post
                                        : rule->reverse_completion)(&record->head, sweep));
}

/* Whether another completion will be reversed straight after this one. The caller's own code cannot
 * lie between two of one wait; should it still stop there, the thread sends what is held. */
ADJX_INLINE bool another_follows(const adjx_sweep_t *sweep, adjx_entry_t entry,
                                 const adjx_message_record_t *record)
{
    return adjx_tape_is_completion(sweep->tape, entry - 1) &&
           (entry > sweep->begin ||
            ((record->head.flags & ADJX_RECORD_JOINED) != 0 && sweep->is_by_entry &&
             adjx_settings.progress != ADJX_PROGRESS_INLINE));
}

ADJX_INLINE void reverse_receive_completion(adjx_sweep_t *sweep, adjx_entry_t entry,
                                            adjx_message_record_t *receive)
{
    if (another_follows(sweep, entry, receive))
        adjx_wire_gather();
    if (ADJX_UNLIKELY(adjx_is_checking | adjx_is_tracing) ||
        !adjx_adjoint_send_small(receive, adjx_sweep_given(sweep, entry), sweep))
        apply_rule(sweep, entry, receive);
}

/* Closes a send's adjoint receive, if that has been added already and nothing is wrong. */
ADJX_INLINE bool has_its_adjoint(const adjx_sweep_t *sweep, adjx_message_record_t *send)
{
    if ((send->flags & ADJX_MESSAGE_AWAITS_ADJOINT) == 0 || (adjx_is_checking | adjx_is_tracing))
        return false;
    adjx_adjoint_receive_t *const adjoint = adjx_adjoint_receive_find(send->token);
    if (!adjoint->is_done || adjoint->status != ADJX_OK ||
        adjoint->found_label != sweep->tape->label)
        return false;
    adjx_adjoint_receive_close(adjoint);
    send->flags &= (uint8_t)~ADJX_MESSAGE_AWAITS_ADJOINT;
    return true;
}

/* These two return the last entry that they reversed. */

ADJX_INLINE adjx_entry_t reverse_completions(adjx_sweep_t *sweep, adjx_entry_t floor,
                                             adjx_entry_t end)
{
    const adjx_entry_word_t *const entries = sweep->tape->entries;
    adjx_message_record_t *last = NULL;
    for (; end > floor && (entries[end - 1] & 1) != 0; end--) {
        adjx_message_record_t *const record =
            (adjx_message_record_t *)entries[entries[end - 1] >> 1];
        if ((record->head.flags & ADJX_RECORD_PEEKED) != 0)
            break;
        if (record->head.rule == ADJX_RULE_RECEIVE)
            reverse_receive_completion(sweep, end - 1, record);
        else if (record->head.rule != ADJX_RULE_SEND)
            break;
        else if ((record->flags & ADJX_MESSAGE_EXCLUSIVE) != 0 && !sweep->is_by_entry)
            apply_rule(sweep, end - 1, record);
        last = record;
    }
    if (end == sweep->begin && last != NULL && another_follows(sweep, end, last) &&
        adjx_tape_is_message(sweep->tape, end - 1))
        adjx_wire_pause_gathering();
    else
        adjx_wire_release();
    return end;
}

ADJX_INLINE adjx_entry_t reverse_posts(adjx_sweep_t *sweep, adjx_entry_t floor, adjx_entry_t end)
{
    const adjx_entry_word_t *const entries = sweep->tape->entries;
    for (; end > floor && (entries[end - 1] & 1) == 0; end--) {
        adjx_message_record_t *const record = (adjx_message_record_t *)entries[end - 1];
        if (record->head.rule == ADJX_RULE_SEND) {
            if (!has_its_adjoint(sweep, record))
                apply_rule(sweep, end - 1, record);
        } else if (record->head.rule != ADJX_RULE_RECEIVE) {
            break;
        } else if ((record->flags & ADJX_MESSAGE_LENT) != 0) {
            apply_rule(sweep, end - 1, record);
        } else {
            adjx_adjoint_exchanges++;
        }
    }
    return end;
}

adjx_entry_t adjx_messages_reverse(adjx_sweep_t *sweep, adjx_entry_t end)
{
    const adjx_entry_t floor = adjx_sweep_floor(sweep);
    if (adjx_tape_is_completion(sweep->tape, end - 1))
        end = reverse_completions(sweep, floor, end);
    return reverse_posts(sweep, floor, end);
}
