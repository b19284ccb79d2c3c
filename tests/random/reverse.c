/* Reverses a program's tape: in one sweep, or in smaller pieces as an AD tool would. */
#include "program.h"

enum {
    MOST_ENTRIES = 1 << 14
};

struct ledger {
    void *shadows[MOST_ENTRIES]; /* NULL unless the entry was recorded with a late shadow */
    bool begins_call[MOST_ENTRIES];
};

ledger_t *create_ledger(void)
{
    ledger_t *const ledger = calloc(1, sizeof *ledger);
    EXPECT(ledger != NULL);
    ledger->begins_call[0] = true;
    return ledger;
}

adjx_entry_t note_call(ledger_t *ledger, adjx_tape_t of)
{
    if (ledger == NULL)
        return 0;
    const adjx_entry_t next = entries_of(of);
    EXPECT(next < MOST_ENTRIES);
    ledger->begins_call[next] = true;
    return next;
}

void note_shadow(ledger_t *ledger, adjx_entry_t entry, double *shadow)
{
    EXPECT(entry < MOST_ENTRIES);
    ledger->shadows[entry] = shadow;
}

/* Where the piece that ends before entry `end` begins. */
static adjx_entry_t find_piece(reversal_t reversal, const ledger_t *ledger, adjx_entry_t end,
                               uint64_t *state)
{
    adjx_entry_t begin = end - 1;
    if (reversal == IN_PIECES) {
        const size_t most = next_random(state) % 4 == 0 ? end : 2;
        begin -= next_random(state) % most % end;
    }
    while (reversal == BY_CALL && !ledger->begins_call[begin])
        begin--;
    return begin;
}

void reverse(const program_t *program, int of_rank, adjx_tape_t of, const ledger_t *ledger)
{
    uint64_t state = program->seed * MOST_RANKS + (uint64_t)of_rank;
    if (program->reversal == WHOLE) {
        OK(adjx_tape_reverse_vector(of, program->width));
        return;
    }
    EXPECT(entries_of(of) <= MOST_ENTRIES);
    for (adjx_entry_t end = entries_of(of), begin = 0; end != 0; end = begin) {
        begin = find_piece(program->reversal, ledger, end, &state);
        void *const *const shadows = &ledger->shadows[begin];
        if (program->reversal == BY_ENTRY) /* a post takes only dx, and a completion only dy */
            OK(adjx_tape_reverse_entry(of, begin, *shadows, *shadows, program->width));
        else
            OK(adjx_tape_reverse_entries(of, begin, end, shadows, program->width));
    }
    OK(adjx_flush(of));
}
