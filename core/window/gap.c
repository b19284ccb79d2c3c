#include "core/window/gap.h"

#include "core/base/array.h"
#include "core/window/target.h"

#define PURPOSE "the order of a window's accesses"

adjx_link_t adjx_all_gaps = ADJX_LIST_INIT(adjx_all_gaps);

bool adjx_place_precedes(adjx_place_t place, adjx_place_t other)
{
    if (place.entry != other.entry)
        return place.entry < other.entry;
    return place.is_in_call != other.is_in_call ? other.is_in_call : place.peeks < other.peeks;
}

size_t adjx_gaps_find_from(const adjx_gaps_t *gaps, adjx_place_t place)
{
    size_t low = 0;
    for (size_t high = gaps->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (adjx_place_precedes(gaps->items[middle]->place, place))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* For two gaps at one place. */
static bool can_join(const adjx_gap_t *gap, const adjx_gap_t *wanted)
{
    return gap->place.follows_barrier == wanted->place.follows_barrier &&
           (adjx_list_is_empty(&gap->tickets) ||
            (gap->window == wanted->window && gap->barriers == wanted->barriers &&
             gap->passes == 0));
}

/* The array has room. */
static adjx_status_t insert_gap(adjx_gaps_t *gaps, size_t index, const adjx_gap_t *wanted)
{
    adjx_gap_t *const gap = adjx_pool_get(sizeof *gap);
    if (gap == NULL)
        return ADJX_FAIL_MEMORY(sizeof *gap, PURPOSE);
    *gap = *wanted;
    adjx_list_init(&gap->tickets);
    memmove(gaps->items + index + 1, gaps->items + index,
            (gaps->count++ - index) * sizeof(adjx_gap_t *));
    gaps->items[index] = gap;
    return ADJX_OK;
}

adjx_status_t adjx_gap_open(adjx_tape_object_t *tape, const adjx_gap_t *wanted, adjx_gap_t **opened)
{
    if (tape->gaps == NULL) {
        ADJX_TRY(adjx_array_create(&tape->gaps, 1, sizeof(adjx_gaps_t), PURPOSE));
        tape->gaps->stopped_at = ADJX_NO_ENTRY;
        tape->gaps->tape = tape;
        adjx_list_append(&adjx_all_gaps, &tape->gaps->link);
    }
    adjx_gaps_t *const gaps = tape->gaps;
    ADJX_TRY(adjx_array_reserve(&gaps->items, &gaps->capacity, gaps->count + 1,
                                sizeof(adjx_gap_t *), PURPOSE));
    adjx_place_t next = wanted->place;
    next.peeks++;
    const size_t end = adjx_gaps_find_from(gaps, next);
    size_t index = adjx_gaps_find_from(gaps, wanted->place);
    while (index < end && !can_join(gaps->items[index], wanted))
        index++;
    if (index == end)
        ADJX_TRY(insert_gap(gaps, index, wanted));
    adjx_gap_t *const gap = *opened = gaps->items[index];
    gap->window = wanted->window;
    gap->context = wanted->context;
    gap->barriers = wanted->barriers;
    gap->passes = 0;
    return ADJX_OK;
}

/* ---- Dropping entries ---- */

static void close_gap(adjx_gap_t *gap)
{
    ADJX_LIST_EACH (link, &gap->tickets) {
        adjx_gap_ticket(link)->gap = NULL;
        adjx_target_defer(adjx_ticket_take_due_adjoint(adjx_gap_ticket(link)));
    }
    adjx_pool_put(gap, sizeof *gap);
}

/* The accesses of an epoch that is still being recorded stay above the entries that remain. */
static bool outlasts_drop(const adjx_gap_t *gap)
{
    if (adjx_list_is_empty(&gap->tickets) || gap->passes != 0 ||
        gap->barriers != gap->window->comm->barriers)
        return false;
    ADJX_LIST_EACH (link, &gap->tickets)
        if (adjx_gap_ticket(link)->adjoint != NULL || adjx_gap_ticket(link)->reversals != 0)
            return false;
    return true;
}

void adjx_gaps_drop(adjx_tape_object_t *tape, adjx_entry_t mark, bool is_freed)
{
    adjx_gaps_t *const gaps = tape->gaps;
    size_t kept = adjx_gaps_find_from(gaps, (adjx_place_t){.entry = mark});
    for (size_t i = kept; i < gaps->count; i++) {
        adjx_gap_t *const gap = gaps->items[i];
        if (is_freed || !outlasts_drop(gap)) {
            close_gap(gap);
            continue;
        }
        gap->place = (adjx_place_t){mark, false, gap->place.follows_barrier, gap->place.peeks};
        gaps->items[kept++] = gap;
    }
    gaps->count = gaps->passed_from = gaps->awaited_from = kept;
    gaps->stopped_at = ADJX_NO_ENTRY;
    if (kept == 0) {
        free((void *)gaps->items);
        adjx_list_remove(&gaps->link);
        free(gaps);
        tape->gaps = NULL;
    }
}
