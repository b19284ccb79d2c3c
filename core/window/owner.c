#include "core/window/owner.h"

#include "core/base/array.h"
#include "core/collective/collective.h"
#include "core/window/access.h"
#include "core/window/target.h"
#include "progress/call.h"

/* Where on the owner's tape an access arrived. */
typedef struct {
    /* The entries from here on were recorded later. In a call, this is the call's post. */
    adjx_entry_t entry;
    bool is_in_call;
    /* The entry below is a barrier that the origin had passed too, so the sweep need not wait. */
    bool follows_barrier;
} place_t;

/* The accesses to one window that arrived at one place. */
typedef struct adjx_gap {
    place_t place;
    const adjx_tape_object_t *tape;
    const adjx_window_object_t *window; /* valid only while the gap has tickets */
    adjx_link_t tickets;
    uint64_t barriers; /* that the origins had recorded on the window's communicator */
    uint64_t passes;   /* how many of the owner's sweeps have reached the gap */
    size_t awaited;    /* tickets that have been reversed less often than that */
    int32_t label;     /* of the latest of those sweeps */
    /* A rank whose adjoint was applied when nothing was above the gap yet, or ADJX_PROC_NULL. */
    int early_rank;
    uint16_t context; /* of the window's communicator */
} gap_t;

/* A tape's gaps, sorted by place. */
typedef struct adjx_gaps {
    gap_t **items;
    size_t count;
    size_t capacity;
    adjx_entry_t stopped_at; /* where the latest call that reversed entries ended, or NOWHERE */
} gaps_t;

#define NOWHERE ((adjx_entry_t)ADJX_UNDEFINED)

#define REMEDY \
    "record a barrier on the window's communicator after the last access, unlock and sync"

static adjx_link_t windows = ADJX_LIST_INIT(windows);
static size_t tapes_with_gaps;

static void update_has_windows(void)
{
    adjx_has_windows = !adjx_list_is_empty(&windows) || tapes_with_gaps != 0;
}

void adjx_owner_add_window(adjx_window_object_t *window)
{
    adjx_list_append(&windows, &window->in_windows);
    update_has_windows();
}

void adjx_owner_remove_window(const adjx_window_object_t *window)
{
    adjx_list_remove(&window->in_windows);
    update_has_windows();
}

/* ---- Reading the owner's tape ---- */

/* The barrier that opens an epoch names its tape, even if calls bring their own modes. */
adjx_tape_object_t *adjx_owner_tape(const adjx_window_object_t *window)
{
    const adjx_comm_object_t *const comm = window->comm;
    adjx_tape_object_t *const opened = comm->barrier_tape != ADJX_TAPE_NULL
                                           ? adjx_handle_find(&adjx_tapes, comm->barrier_tape)
                                           : NULL;
    return opened != NULL && opened->count != 0 ? opened : comm->mode.tape;
}

static bool is_barrier(const adjx_record_t *record)
{
    return record->rule == ADJX_RULE_FENCE || record->rule == ADJX_RULE_SUM ||
           (record->rule == ADJX_RULE_COLLECTIVE &&
            ((const adjx_collective_record_t *)record)->collective.is_blocking);
}

static bool is_barrier_of(const adjx_record_t *record, uint16_t context)
{
    return is_barrier(record) && record->context == context;
}

/* Accesses and locks have tickets of their own. */
static bool has_ticket(const adjx_record_t *record)
{
    return record->rule == ADJX_RULE_ACCESS || record->rule == ADJX_RULE_LOCK;
}

/* Whether an entry may use the owner's part, going from `first` towards `last` as far as a barrier
 * of the window's communicator. */
static bool may_use_part(const adjx_tape_object_t *tape, adjx_entry_t first, adjx_entry_t last,
                         uint16_t context)
{
    adjx_entry_t entry = first;
    while (entry != last && has_ticket(adjx_tape_record(tape, entry)))
        entry = first < last ? entry + 1 : entry - 1;
    const adjx_record_t *const record = adjx_tape_record(tape, entry);
    return !has_ticket(record) && !is_barrier_of(record, context);
}

/* The post of the blocking collective, fence or lock call that the owner is inside, or NOWHERE. */
static adjx_entry_t find_running_call(const adjx_tape_object_t *tape)
{
    const adjx_entry_t posts[] = {tape->count - 1, tape->last_window_sync};
    for (size_t i = 0; i < ADJX_COUNT_OF(posts); i++) {
        if (posts[i] >= tape->count)
            continue;
        const adjx_record_t *const record = adjx_tape_record(tape, posts[i]);
        if ((record->flags & ADJX_RECORD_COMPLETED) == 0 &&
            (record->rule == ADJX_RULE_LOCK || is_barrier(record)))
            return posts[i];
    }
    return NOWHERE;
}

static place_t find_place(const adjx_tape_object_t *tape, const adjx_comm_object_t *comm,
                          const adjx_rma_header_t *rma)
{
    const adjx_entry_t post = find_running_call(tape);
    const adjx_entry_t latest = post != NOWHERE ? post : tape->count - 1;
    if (tape->count != 0 && rma->barriers == comm->meetings &&
        is_barrier_of(adjx_tape_record(tape, latest), comm->context))
        /* If the owner has yet to leave the barrier, its completion is the next entry. */
        return (place_t){tape->count + (post != NOWHERE), .follows_barrier = true};
    return post != NOWHERE ? (place_t){post, .is_in_call = true} : (place_t){.entry = tape->count};
}

/* ---- Gaps ---- */

static adjx_ticket_t *ticket_at(adjx_link_t *link)
{
    return ADJX_CONTAINER_OF(link, adjx_ticket_t, in_gap);
}

/* The index of the first gap at `entry` or above. */
static size_t find_gaps_from(const gaps_t *gaps, adjx_entry_t entry)
{
    size_t low = 0;
    for (size_t high = gaps->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (gaps->items[middle]->place.entry < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool can_join(const gap_t *gap, const gap_t *wanted)
{
    return gap->place.is_in_call == wanted->place.is_in_call &&
           gap->place.follows_barrier == wanted->place.follows_barrier &&
           (adjx_list_is_empty(&gap->tickets) ||
            (gap->window == wanted->window && gap->barriers == wanted->barriers &&
             gap->passes == 0));
}

static adjx_status_t insert_gap(gaps_t *gaps, size_t index, const gap_t *wanted)
{
    static const char purpose[] = "the order of a window's accesses";
    ADJX_TRY(adjx_array_reserve(&gaps->items, &gaps->capacity, gaps->count + 1, sizeof(gap_t *),
                                purpose));
    gap_t *const gap = adjx_pool_get(sizeof *gap);
    if (gap == NULL)
        return ADJX_FAIL_MEMORY(sizeof *gap, purpose);
    *gap = *wanted;
    adjx_list_init(&gap->tickets);
    memmove(gaps->items + index + 1, gaps->items + index,
            (gaps->count++ - index) * sizeof(gap_t *));
    gaps->items[index] = gap;
    return ADJX_OK;
}

static adjx_status_t open_gap(adjx_tape_object_t *tape, const gap_t *wanted, gap_t **opened)
{
    if (tape->gaps == NULL) {
        ADJX_TRY(adjx_array_create(&tape->gaps, 1, sizeof(gaps_t), "a window's accesses"));
        tape->gaps->stopped_at = NOWHERE;
        tapes_with_gaps++;
    }
    gaps_t *const gaps = tape->gaps;
    const size_t end = find_gaps_from(gaps, wanted->place.entry + 1);
    size_t index = find_gaps_from(gaps, wanted->place.entry);
    while (index < end && !can_join(gaps->items[index], wanted))
        index++;
    if (index == end)
        ADJX_TRY(insert_gap(gaps, index, wanted));
    gap_t *const gap = *opened = gaps->items[index];
    gap->window = wanted->window;
    gap->context = wanted->context;
    gap->barriers = wanted->barriers;
    gap->passes = 0;
    return ADJX_OK;
}

/* Lets go of the adjoints that were held for the owner. The caller serves them. */
static void close_gap(gap_t *gap)
{
    ADJX_LIST_EACH (link, &gap->tickets) {
        ticket_at(link)->gap = NULL;
        adjx_target_defer(adjx_ticket_take_due_adjoint(ticket_at(link)));
    }
    adjx_pool_put(gap, sizeof *gap);
}

/* ---- Tickets ---- */

/* Whether the origin has yet to begin a sweep that the owner has begun. */
static bool is_behind(const adjx_window_object_t *window, const adjx_rma_header_t *rma)
{
    const adjx_window_sweeps_t *const sweeps = &window->sweeps;
    return rma->barriers == sweeps->barriers && rma->collectives <= sweeps->collectives &&
           rma->sweeps < sweeps->count;
}

adjx_status_t adjx_owner_add_ticket(adjx_ticket_t *ticket, const adjx_rma_header_t *rma)
{
    const adjx_window_object_t *const window = ticket->window;
    const adjx_comm_object_t *const comm = window->comm;
    adjx_tape_object_t *const tape = adjx_owner_tape(window);
    /* The owner's own accesses are on its tape already. A replay adds no entries. And under the
     * bridge, the owner's loads and stores are in an AD tool's code, which no tape holds. */
    if (rma->origin == comm->group.rank || (rma->flags & ADJX_RMA_REPLAYED) != 0 ||
        (comm->is_bridged && comm->mode.tape == NULL))
        return ADJX_OK;
    if (is_behind(window, rma))
        return window->sweeps.has_used_part
                   ? ADJX_FAIL(ADJX_ERR_STATE,
                               "rank %d accessed or synchronised rank %d's part of a window after "
                               "that rank had begun its sweep; " REMEDY,
                               rma->origin, comm->group.rank)
                   : ADJX_OK;
    if (tape == NULL)
        return ADJX_OK;
    const gap_t wanted = {find_place(tape, comm, rma),
                          tape,
                          window,
                          .barriers = rma->barriers,
                          .early_rank = ADJX_PROC_NULL,
                          .context = comm->context};
    ADJX_TRY(open_gap(tape, &wanted, &ticket->gap));
    adjx_list_append(&ticket->gap->tickets, &ticket->in_gap);
    return ADJX_OK;
}

static bool is_awaited(const adjx_ticket_t *ticket)
{
    return ticket->reversals < ticket->gap->passes;
}

void adjx_owner_remove_ticket(adjx_ticket_t *ticket)
{
    if (ticket->gap == NULL)
        return;
    ticket->gap->awaited -= is_awaited(ticket);
    adjx_list_remove(&ticket->in_gap);
}

bool adjx_owner_has_passed(const adjx_ticket_t *ticket)
{
    const gap_t *const gap = ticket->gap;
    return gap == NULL || is_awaited(ticket) || gap->place.entry >= gap->tape->count;
}

adjx_status_t adjx_owner_note_adjoint(adjx_ticket_t *ticket, const adjx_rma_header_t *rma)
{
    gap_t *const gap = ticket->gap;
    if (gap == NULL)
        return ADJX_OK;
    const bool was_awaited = is_awaited(ticket);
    ticket->reversals++;
    if (!was_awaited) {
        gap->early_rank = ticket->origin;
        return ADJX_OK;
    }
    gap->awaited -= !is_awaited(ticket);
    if (rma->label == gap->label)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "rank %d reverses an access to a window in sweep %d, and its target, rank %d, "
                     "is in sweep %d, so one has skipped a sweep; reverse on every rank, even with "
                     "seeds of 0",
                     ticket->origin, rma->label, ticket->window->comm->group.rank, gap->label);
}

/* ---- The owner's sweep ---- */

/* Tells the windows that use this tape that a call begins to reverse the entries below `end`. */
static void note_start(const adjx_sweep_t *sweep, adjx_entry_t end)
{
    const adjx_tape_object_t *const tape = sweep->tape;
    ADJX_LIST_EACH (link, &windows) {
        adjx_window_object_t *const window =
            ADJX_CONTAINER_OF(link, adjx_window_object_t, in_windows);
        const adjx_comm_object_t *const comm = window->comm;
        adjx_window_sweeps_t *const sweeps = &window->sweeps;
        if (adjx_owner_tape(window) != tape)
            continue;
        sweeps->tool_thread = sweep->is_by_entry && sweep->begin != 0 ? &adjx_calling_sweep : NULL;
        if (end != tape->count)
            continue;
        sweeps->count = adjx_window_sweep_count(window) + 1;
        sweeps->barriers = comm->meetings;
        sweeps->collectives = adjx_window_collectives(window);
        sweeps->has_used_part =
            end != sweep->begin && may_use_part(tape, end - 1, sweep->begin, comm->context);
    }
}

/* The origins cannot tell that the owner's shadow is incomplete, so any failure is a fault. */
static adjx_status_t pass_gap(gap_t *gap, const adjx_sweep_t *sweep)
{
    const adjx_tape_object_t *const tape = sweep->tape;
    if (gap->early_rank != ADJX_PROC_NULL && gap->place.entry < tape->count &&
        may_use_part(tape, gap->place.entry, tape->count - 1, gap->context)) {
        adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_STATE,
                                        "rank %d reversed an access to this rank's part of a "
                                        "window while this rank was still recording; " REMEDY,
                                        gap->early_rank));
        return adjx_driver_health();
    }
    if (sweep->failure.status != ADJX_OK && !adjx_list_is_empty(&gap->tickets))
        return adjx_ticket_fail(&sweep->failure);
    gap->early_rank = ADJX_PROC_NULL;
    gap->label = tape->label;
    gap->passes++;
    gap->awaited = 0;
    ADJX_LIST_EACH (link, &gap->tickets) {
        gap->awaited += is_awaited(ticket_at(link));
        adjx_target_defer(adjx_ticket_take_due_adjoint(ticket_at(link)));
    }
    return ADJX_OK;
}

static adjx_status_t pass_gaps_at(const adjx_sweep_t *sweep, adjx_entry_t entry, bool is_in_call)
{
    const gaps_t *const gaps = sweep->tape->gaps;
    for (size_t i = find_gaps_from(gaps, entry);
         i < gaps->count && gaps->items[i]->place.entry == entry; i++)
        if (gaps->items[i]->place.is_in_call == is_in_call)
            ADJX_TRY(pass_gap(gaps->items[i], sweep));
    (void)adjx_targets_catch_up();
    return ADJX_OK;
}

static void describe_gap(const void *object, adjx_subject_t *subject)
{
    const gap_t *const gap = object;
    *subject = (adjx_subject_t){.what = "the adjoints of accesses to its part of a window"};
    ADJX_LIST_EACH (link, &gap->tickets) {
        const adjx_comm_object_t *const comm = gap->window->comm;
        const int rank = is_awaited(ticket_at(link)) && adjx_targets_are_idle()
                             ? adjx_ticket_find_blocker(ticket_at(link))
                             : ADJX_PROC_NULL;
        if (rank == ADJX_PROC_NULL || rank == comm->group.rank)
            continue;
        *subject = (adjx_subject_t){"the adjoint of an access to its part of a window by", comm,
                                    rank, ADJX_PROC_NULL, .need = ADJX_NEEDS_MESSAGE};
        return;
    }
}

static adjx_status_t await_gaps_at(const gaps_t *gaps, adjx_entry_t entry)
{
    for (size_t i = find_gaps_from(gaps, entry);
         i < gaps->count && gaps->items[i]->place.entry == entry; i++) {
        const gap_t *const gap = gaps->items[i];
        if (!gap->place.follows_barrier)
            ADJX_WAIT_FOR(describe_gap, gap, gap->awaited == 0);
    }
    return ADJX_OK;
}

/* An AD tool may reverse entries in another order than the tape's. The gaps then mean nothing. */
static bool leaves_tape_order(const adjx_sweep_t *sweep, adjx_entry_t end)
{
    const adjx_entry_t stopped_at = sweep->tape->gaps->stopped_at;
    return sweep->is_by_entry && end != sweep->tape->count && stopped_at != NOWHERE &&
           stopped_at != 0 && end != stopped_at;
}

adjx_status_t adjx_owner_between_entries(adjx_sweep_t *sweep, adjx_entry_t end, bool is_start)
{
    adjx_tape_object_t *const tape = sweep->tape;
    if (is_start)
        note_start(sweep, end);
    if (is_start && tape->gaps != NULL && leaves_tape_order(sweep, end))
        adjx_owner_before_drop(tape, 0, true);
    gaps_t *const gaps = tape->gaps;
    if (gaps == NULL)
        return ADJX_OK;
    const size_t below = find_gaps_from(gaps, end);
    sweep->stop = adjx_max(sweep->begin, below != 0 ? gaps->items[below - 1]->place.entry : 0);
    /* A call that goes on where the last one ended has passed the gaps there already. */
    const bool has_passed = is_start && end == gaps->stopped_at && end != tape->count;
    gaps->stopped_at = end;
    if (!has_passed)
        ADJX_TRY(pass_gaps_at(sweep, end, false));
    if (end == sweep->begin)
        return ADJX_OK;
    ADJX_TRY(await_gaps_at(gaps, end));
    return adjx_tape_is_completion(tape, end - 1)
               ? pass_gaps_at(sweep, adjx_tape_post_of(tape, end - 1), true)
               : ADJX_OK;
}

/* The accesses of an epoch that is still being recorded stay above the entries that remain. */
static bool outlasts_drop(const gap_t *gap)
{
    if (adjx_list_is_empty(&gap->tickets) || gap->passes != 0 ||
        gap->barriers != gap->window->comm->meetings)
        return false;
    ADJX_LIST_EACH (link, &gap->tickets)
        if (ticket_at(link)->adjoint != NULL || ticket_at(link)->reversals != 0)
            return false;
    return true;
}

void adjx_owner_before_drop(adjx_tape_object_t *tape, adjx_entry_t mark, bool is_freed)
{
    gaps_t *const gaps = tape->gaps;
    size_t kept = find_gaps_from(gaps, mark);
    for (size_t i = kept; i < gaps->count; i++) {
        gap_t *const gap = gaps->items[i];
        if (is_freed || !outlasts_drop(gap)) {
            close_gap(gap);
            continue;
        }
        gap->place = (place_t){mark, .follows_barrier = gap->place.follows_barrier};
        gaps->items[kept++] = gap;
    }
    gaps->count = kept;
    if (kept == 0) {
        free((void *)gaps->items);
        free(gaps);
        tape->gaps = NULL;
        tapes_with_gaps--;
        update_has_windows();
    }
    (void)adjx_targets_catch_up();
}
