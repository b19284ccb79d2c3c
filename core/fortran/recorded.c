#include "core/fortran/recorded.h"

#include "core/base/array.h"
#include "core/message/message.h"

typedef struct {
    adjx_entry_t post;
    adjx_kept_t shadow;
} note_t;

typedef struct {
    adjx_shadow_checker_t checker;
    note_t *notes; /* in the order of their posts */
    size_t count;
    size_t capacity;
    uint32_t least_room; /* no note has less */
} notes_t;

adjx_status_t adjx_kept_check(const adjx_kept_t *kept, size_t width)
{
    const adjx_argument_t *const argument = &kept->argument;
    if (adjx_kept_has_ended(kept))
        return ADJX_FAIL(ADJX_ERR_STATE,
                         "the " ADJX_ARGUMENT_FORMAT
                         " that %s was given no longer exists: " ADJX_LIFETIME_CAUSES,
                         ADJX_ARGUMENT_NAME(argument), argument->call);
    if (kept->room < width)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the " ADJX_ARGUMENT_FORMAT " that %s was given has room for %u "
                         "direction(s), and needs %zu; give the shadow the kind of its buffer, "
                         "and that many times its size",
                         ADJX_ARGUMENT_NAME(argument), argument->call, kept->room, width);
    return ADJX_OK;
}

/* The index of the first note whose post is `post` or a later one. */
static size_t first_note(const notes_t *list, adjx_entry_t post)
{
    size_t low = 0;
    size_t high = list->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (list->notes[middle].post < post)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A reversed completion uses the shadow of the output, and a reversed post that of the input. */
static bool is_side(const note_t *note, bool is_output)
{
    return is_output ? note->shadow.footprint.is_output : note->shadow.footprint.is_input;
}

static adjx_status_t check_entry(const notes_t *list, const adjx_sweep_t *sweep, adjx_entry_t entry)
{
    const adjx_entry_t post = adjx_tape_post_of(sweep->tape, entry);
    for (size_t i = first_note(list, post); i < list->count && list->notes[i].post == post; i++)
        if (is_side(&list->notes[i], entry != post))
            ADJX_TRY(adjx_kept_check(&list->notes[i].shadow, sweep->width));
    return ADJX_OK;
}

static adjx_status_t check(const adjx_sweep_t *sweep, adjx_entry_t end)
{
    const notes_t *const list = (const notes_t *)sweep->tape->checker;
    if (sweep->width <= list->least_room && !adjx_lifetimes_have_ended())
        return ADJX_OK;
    if (sweep->is_by_entry) {
        for (adjx_entry_t entry = sweep->begin; entry < end; entry++)
            if (adjx_sweep_given(sweep, entry) == NULL)
                ADJX_TRY(check_entry(list, sweep, entry));
        return ADJX_OK;
    }
    for (size_t i = first_note(list, sweep->begin); i < list->count && list->notes[i].post < end;
         i++)
        ADJX_TRY(adjx_kept_check(&list->notes[i].shadow, sweep->width));
    return ADJX_OK;
}

static void drop(adjx_tape_object_t *tape, adjx_entry_t mark)
{
    notes_t *const list = (notes_t *)tape->checker;
    while (list->count > 0 && list->notes[list->count - 1].post >= mark)
        adjx_lifetime_release(list->notes[--list->count].shadow.lifetime);
    if (mark != 0)
        return;
    free(list->notes);
    free(list);
    tape->checker = NULL;
}

static adjx_status_t append(adjx_tape_object_t *tape, const note_t *note)
{
    notes_t *list = (notes_t *)tape->checker;
    if (list == NULL) {
        ADJX_TRY(adjx_array_create(&list, 1, sizeof *list, "a shadow's check"));
        *list = (notes_t){.checker = {check, drop}, .least_room = UINT32_MAX};
        tape->checker = &list->checker;
    }
    ADJX_TRY(adjx_array_reserve(&list->notes, &list->capacity, list->count + 1, sizeof *note,
                                "a shadow's check"));
    /* A sendrecv may have posted its receive before its send. */
    size_t place = list->count++;
    for (; place > 0 && list->notes[place - 1].post > note->post; place--)
        list->notes[place] = list->notes[place - 1];
    list->notes[place] = *note;
    list->least_room = (uint32_t)adjx_min(list->least_room, note->shadow.room);
    adjx_lifetime_retain(note->shadow.lifetime);
    return ADJX_OK;
}

adjx_status_t adjx_recorded_add(adjx_tape_object_t *tape, adjx_entry_t mark, adjx_entry_t end,
                                const adjx_kept_t *shadow)
{
    for (adjx_entry_t entry = mark; entry < end; entry++) {
        if (adjx_tape_is_completion(tape, entry))
            continue;
        const uint8_t rule = adjx_tape_record(tape, entry)->rule;
        note_t note = {entry, *shadow};
        note.shadow.footprint.is_input &= rule != ADJX_RULE_RECEIVE;
        note.shadow.footprint.is_output &= rule != ADJX_RULE_SEND;
        if (is_side(&note, false) || is_side(&note, true))
            ADJX_TRY(append(tape, &note));
    }
    return ADJX_OK;
}

static void shorten_to_arrived(const adjx_message_record_t *receive, adjx_footprint_t *footprint)
{
    const adjx_layout_t *const layout = adjx_record_layout(receive);
    const size_t item_bytes = adjx_max(layout->active_bytes, 1);
    const size_t items = (receive->active_bytes + item_bytes - 1) / item_bytes;
    adjx_layout_span(layout, adjx_min(items, receive->count), &footprint->begin, &footprint->end);
}

adjx_footprint_t adjx_recorded_footprint(const adjx_tape_object_t *tape, adjx_entry_t entry,
                                         bool is_output, bool as_arrived)
{
    const notes_t *const list = (const notes_t *)tape->checker;
    if (list == NULL || entry >= tape->count)
        return (adjx_footprint_t){0};
    const adjx_entry_t post = adjx_tape_post_of(tape, entry);
    const adjx_record_t *const record = adjx_tape_record(tape, entry);
    for (size_t i = first_note(list, post); i < list->count && list->notes[i].post == post; i++) {
        if (!is_side(&list->notes[i], is_output))
            continue;
        adjx_footprint_t footprint = list->notes[i].shadow.footprint;
        if (as_arrived && record->rule == ADJX_RULE_RECEIVE)
            shorten_to_arrived((const adjx_message_record_t *)record, &footprint);
        return footprint;
    }
    return (adjx_footprint_t){0};
}
