#include "core/window/owner.h"

#include "core/collective/collective.h"
#include "core/tape/peek.h"
#include "core/window/access.h"
#include "core/window/gap.h"
#include "core/window/target.h"
#include "progress/call.h"
#include "transports/mpi/host.h"

#include <stdio.h>

/* How long a callback may wait for other ranks while an adjoint is held for it. */
#define CALLBACK_PATIENCE ADJX_SECOND

#define REMEDY \
    "record a barrier on the window's communicator after the last access, unlock and sync"

static adjx_link_t windows = ADJX_LIST_INIT(windows);

static void update_has_windows(void)
{
    adjx_has_windows = !adjx_list_is_empty(&windows) || !adjx_list_is_empty(&adjx_all_gaps);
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

/* Whether its reversed completion waits for what other ranks did while the call ran. */
static bool is_blocking_call(const adjx_record_t *record)
{
    return record->rule == ADJX_RULE_LOCK || is_barrier(record);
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

/* The post of the blocking collective, fence or lock call that the owner is inside, or
 * ADJX_NO_ENTRY. */
static adjx_entry_t find_running_call(const adjx_tape_object_t *tape)
{
    const adjx_entry_t posts[] = {tape->count - 1, tape->last_window_sync};
    for (size_t i = 0; i < ADJX_COUNT_OF(posts); i++) {
        if (posts[i] >= tape->count)
            continue;
        const adjx_record_t *const record = adjx_tape_record(tape, posts[i]);
        if ((record->flags & ADJX_RECORD_COMPLETED) == 0 && is_blocking_call(record))
            return posts[i];
    }
    return ADJX_NO_ENTRY;
}

static adjx_place_t find_place(const adjx_tape_object_t *tape, const adjx_comm_object_t *comm,
                               const adjx_rma_header_t *rma)
{
    const adjx_entry_t post = find_running_call(tape);
    const adjx_entry_t latest = post != ADJX_NO_ENTRY ? post : tape->count - 1;
    if (tape->count != 0 && rma->barriers == comm->barriers &&
        is_barrier_of(adjx_tape_record(tape, latest), comm->context))
        /* If the owner has yet to leave the barrier, its completion is the next entry. */
        return (adjx_place_t){tape->count + (post != ADJX_NO_ENTRY), .follows_barrier = true,
                              .peeks = adjx_peek_count};
    return (adjx_place_t){post != ADJX_NO_ENTRY ? post : tape->count, post != ADJX_NO_ENTRY,
                          .peeks = adjx_peek_count};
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
    const adjx_gap_t wanted = {find_place(tape, comm, rma),
                               tape,
                               window,
                               .barriers = rma->barriers,
                               .early_rank = ADJX_PROC_NULL,
                               .context = comm->context};
    ADJX_TRY(adjx_gap_open(tape, &wanted, &ticket->gap));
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
    const adjx_gap_t *const gap = ticket->gap;
    return gap == NULL || is_awaited(ticket) || gap->place.entry >= gap->tape->count;
}

adjx_status_t adjx_owner_note_adjoint(adjx_ticket_t *ticket, const adjx_rma_header_t *rma)
{
    adjx_gap_t *const gap = ticket->gap;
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
        sweeps->barriers = comm->barriers;
        sweeps->collectives = adjx_window_collectives(window);
        sweeps->has_used_part =
            end != sweep->begin && may_use_part(tape, end - 1, sweep->begin, comm->context);
    }
}

/* Releases the gap's adjoints. The caller serves them. */
static adjx_status_t pass_gap(adjx_gap_t *gap)
{
    const adjx_tape_object_t *const tape = gap->tape;
    if (gap->early_rank != ADJX_PROC_NULL && gap->place.entry < tape->count &&
        may_use_part(tape, gap->place.entry, tape->count - 1, gap->context))
        return ADJX_FAIL(ADJX_ERR_STATE,
                         "rank %d reversed an access to this rank's part of a window while this "
                         "rank was still recording; " REMEDY,
                         gap->early_rank);
    gap->early_rank = ADJX_PROC_NULL;
    gap->label = tape->label;
    gap->passes++;
    gap->awaited = 0;
    ADJX_LIST_EACH (link, &gap->tickets) {
        gap->awaited += is_awaited(adjx_gap_ticket(link));
        adjx_target_defer(adjx_ticket_take_due_adjoint(adjx_gap_ticket(link)));
    }
    return ADJX_OK;
}

/* The highest gap that the sweep has yet to pass, or NULL. */
static adjx_gap_t *next_gap(const adjx_gaps_t *gaps)
{
    return gaps->passed_from != 0 ? gaps->items[gaps->passed_from - 1] : NULL;
}

/* The origins cannot tell that the owner's shadow is incomplete, so any failure is a fault. */
static adjx_status_t pass_gaps_from(const adjx_sweep_t *sweep, adjx_place_t place)
{
    adjx_gaps_t *const gaps = sweep->tape->gaps;
    for (; next_gap(gaps) != NULL && !adjx_place_precedes(next_gap(gaps)->place, place);
         gaps->passed_from--) {
        if (sweep->failure.status != ADJX_OK && !adjx_list_is_empty(&next_gap(gaps)->tickets))
            return adjx_ticket_fail(&sweep->failure);
        const adjx_status_t status = pass_gap(next_gap(gaps));
        adjx_fault_on_failure(status);
        if (status != ADJX_OK)
            return adjx_driver_health();
    }
    (void)adjx_targets_catch_up();
    return ADJX_OK;
}

static void describe_gap(const void *object, adjx_wait_reason_t *reason)
{
    const adjx_gap_t *const gap = object;
    *reason = (adjx_wait_reason_t){.what = "the adjoints of accesses to its part of a window"};
    ADJX_LIST_EACH (link, &gap->tickets) {
        const adjx_comm_object_t *const comm = gap->window->comm;
        const int rank = is_awaited(adjx_gap_ticket(link)) && adjx_targets_are_idle()
                             ? adjx_ticket_find_blocker(adjx_gap_ticket(link))
                             : ADJX_PROC_NULL;
        if (rank == ADJX_PROC_NULL || rank == comm->group.rank)
            continue;
        *reason = (adjx_wait_reason_t){"the adjoint of an access to its part of a window by", comm,
                                       rank, ADJX_PROC_NULL, .need = ADJX_NEEDS_MESSAGE};
        return;
    }
}

static adjx_status_t await_gaps_from(adjx_gaps_t *gaps, adjx_place_t place)
{
    for (; gaps->awaited_from != 0; gaps->awaited_from--) {
        const adjx_gap_t *const gap = gaps->items[gaps->awaited_from - 1];
        if (adjx_place_precedes(gap->place, place))
            break;
        if (!gap->place.follows_barrier)
            ADJX_WAIT_FOR(describe_gap, gap, gap->awaited == 0);
    }
    return ADJX_OK;
}

/* An AD tool may reverse entries in another order than the tape's. The gaps then mean nothing. */
static bool leaves_tape_order(const adjx_sweep_t *sweep, adjx_entry_t end)
{
    const adjx_entry_t stopped_at = sweep->tape->gaps->stopped_at;
    return sweep->is_by_entry && end != sweep->tape->count && stopped_at != ADJX_NO_ENTRY &&
           stopped_at != 0 && end != stopped_at;
}

static void begin_call(const adjx_sweep_t *sweep, adjx_entry_t end)
{
    adjx_tape_object_t *const tape = sweep->tape;
    note_start(sweep, end);
    if (tape->gaps != NULL && leaves_tape_order(sweep, end))
        adjx_owner_before_drop(tape, 0, true);
    /* A call may go on where the last one ended. */
    if (tape->gaps != NULL && (end != tape->gaps->stopped_at || end == tape->count))
        tape->gaps->passed_from = tape->gaps->awaited_from =
            adjx_gaps_find_from(tape->gaps, (adjx_place_t){end, .is_in_call = true});
}

/* Ends the sweep's next run of entries at the next gap. A callback directly above runs alone. */
static void set_stop(adjx_sweep_t *sweep, adjx_entry_t end)
{
    adjx_gaps_t *const gaps = sweep->tape->gaps;
    const adjx_gap_t *const gap = next_gap(gaps);
    const bool is_next = gap != NULL && gap->place.entry >= sweep->begin && gap->place.entry < end;
    sweep->stop = is_next ? gap->place.entry : sweep->begin;
    if (!is_next || !adjx_tape_is_callback(sweep->tape, sweep->stop))
        return;
    gaps->is_in_callback = sweep->stop + 1 == end;
    gaps->polling = (adjx_stopwatch_t){0};
    sweep->stop += !gaps->is_in_callback;
}

adjx_status_t adjx_owner_between_entries(adjx_sweep_t *sweep, adjx_entry_t end, bool is_start)
{
    const adjx_tape_object_t *const tape = sweep->tape;
    if (is_start)
        begin_call(sweep, end);
    if (tape->gaps == NULL)
        return ADJX_OK;
    const bool peek_is_next = tape->held_place != 0 && tape->held_place >= end;
    const adjx_place_t here = {end, .peeks = peek_is_next ? adjx_peek_next_serial(tape) : 0};
    tape->gaps->stopped_at = end;
    tape->gaps->is_in_callback = false;
    sweep->stop = sweep->begin;
    ADJX_TRY(pass_gaps_from(sweep, here));
    /* A gap at the start of a range belongs to the range below, unless there is none. */
    if (end == sweep->begin && !peek_is_next && (end != 0 || sweep->is_by_entry))
        return ADJX_OK;
    ADJX_TRY(await_gaps_from(tape->gaps, here));
    if (peek_is_next || end == 0)
        return ADJX_OK;
    if (adjx_tape_is_completion(tape, end - 1) && is_blocking_call(adjx_tape_record(tape, end - 1)))
        ADJX_TRY(pass_gaps_from(
            sweep, (adjx_place_t){adjx_tape_post_of(tape, end - 1), .is_in_call = true}));
    set_stop(sweep, end);
    return ADJX_OK;
}

/* ---- Callbacks that wait for other ranks ----
 * A program pushes the adjoint of a parallel solver after the solver has ended. A faster rank may
 * access the window in between. That rank's sweep then waits for the access's adjoint, while the
 * owner's callback waits for that rank. adjx cannot see whom a callback waits for, so after a while
 * it takes the callback as concurrent with the access. */

static const adjx_ticket_t *find_held_ticket(const adjx_gap_t *gap)
{
    ADJX_LIST_EACH (link, &gap->tickets)
        if (adjx_gap_ticket(link)->adjoint != NULL)
            return adjx_gap_ticket(link);
    return NULL;
}

static ADJX_COLD void report_waiting_callback(adjx_entry_t entry, int origin)
{
    (void)fprintf(stderr,
                  "adjx: rank %d: the callback at entry %zu waits for other ranks, while rank %d "
                  "waits for it to end, to reverse an access to a window. Such accesses now go "
                  "first; if the code that the callback reverses used their data, call "
                  "adjx_win_sync before that code\n",
                  adjx_host.rank, entry, origin);
}

static void watch_callback(adjx_gaps_t *gaps)
{
    const adjx_entry_t entry = gaps->stopped_at - 1;
    const adjx_ticket_t *held = NULL;
    size_t first = gaps->passed_from;
    for (; first != 0 && gaps->items[first - 1]->place.entry == entry; first--)
        held = held != NULL ? held : find_held_ticket(gaps->items[first - 1]);
    if (held == NULL)
        return;
    if (!held->window->sweeps.has_waiting_callbacks) {
        if (adjx_stopwatch_read(&gaps->polling) < CALLBACK_PATIENCE)
            return;
        report_waiting_callback(entry, held->origin);
        held->window->sweeps.has_waiting_callbacks = true;
    }
    gaps->is_in_callback = false;
    for (; gaps->passed_from != first; gaps->passed_from--)
        adjx_fault_on_failure(pass_gap(next_gap(gaps)));
}

bool adjx_owner_may_pass_in_callback(const adjx_ticket_t *ticket)
{
    const adjx_gaps_t *const gaps = ticket->gap->tape->gaps;
    return gaps->is_in_callback && ticket->gap->place.entry + 1 == gaps->stopped_at;
}

void adjx_owner_on_poll(void)
{
    if (adjx_calling_sweep == NULL)
        return;
    ADJX_LIST_EACH (link, &adjx_all_gaps) {
        adjx_gaps_t *const gaps = (adjx_gaps_t *)link;
        if (gaps->is_in_callback && gaps->tape->caller == &adjx_calling_sweep)
            watch_callback(gaps);
    }
}

void adjx_owner_before_drop(adjx_tape_object_t *tape, adjx_entry_t mark, bool is_freed)
{
    adjx_gaps_drop(tape, mark, is_freed);
    update_has_windows();
    (void)adjx_targets_catch_up();
}
