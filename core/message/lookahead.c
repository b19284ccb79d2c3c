#include "core/message/lookahead.h"

enum {
    HORIZON = 64
};

typedef struct {
    uintptr_t begin;
    uintptr_t end;
} span_t;

static span_t span_of(const adjx_message_record_t *record, size_t width)
{
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    if (record->shadow != NULL)
        adjx_layout_span(adjx_record_layout(record), record->count, &begin, &end);
    return (span_t){(uintptr_t)record->shadow + (uintptr_t)begin * width,
                    (uintptr_t)record->shadow + (uintptr_t)end * width};
}

void adjx_look_ahead(adjx_sweep_t *sweep)
{
    span_t busy[HORIZON];
    size_t count = 0;
    /* One look covers every post up to where it stopped. */
    if (sweep->entry > sweep->looked_to || sweep->is_one_entry || sweep->failure.status != ADJX_OK)
        return;
    adjx_entry_t entry = sweep->entry + 1;
    for (; entry > sweep->begin && count < HORIZON; entry--) {
        adjx_message_record_t *const record =
            (adjx_message_record_t *)adjx_tape_record(sweep->tape, entry - 1);
        const bool is_send = record->head.rule == ADJX_RULE_SEND;
        const bool is_completion = adjx_tape_is_completion(sweep->tape, entry - 1);
        if (!is_send && (record->head.rule != ADJX_RULE_RECEIVE || is_completion))
            break;
        if (is_completion || record->rank == ADJX_PROC_NULL ||
            (!is_send && (record->flags & ADJX_MESSAGE_LENT) == 0))
            continue;
        const span_t span = span_of(record, sweep->width);
        bool is_free = true;
        for (size_t i = 0; i < count; i++)
            is_free &= span.end <= busy[i].begin || busy[i].end <= span.begin;
        if (is_send && is_free)
            adjx_send_open_intake(record, record->shadow, sweep->width);
        busy[count++] = span;
    }
    sweep->looked_to = entry - (entry > 0);
}

bool adjx_sweep_computes_before_post(const adjx_sweep_t *sweep)
{
    const adjx_entry_t post = adjx_tape_post_of(sweep->tape, sweep->entry);
    for (adjx_entry_t entry = sweep->entry;
         entry > post && sweep->entry - entry < 4 * (size_t)HORIZON; entry--)
        if (adjx_tape_record(sweep->tape, entry)->rule == ADJX_RULE_CALLBACK)
            return true;
    return sweep->is_one_entry;
}
