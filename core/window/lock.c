/* Passive-target synchronisation: lock, unlock, flush and sync.
 *
 * A sweep takes no locks, because tickets order it. The program's own loads and stores have none,
 * so a recorded lock, unlock or sync leaves a mark with a ticket in each part that they can reach.
 */
#include "core/window/access.h"
#include "core/window/owner.h"
#include "progress/call.h"

typedef enum {
    LOCK,
    UNLOCK,
    FLUSH,
    SYNC
} verb_t;

typedef struct {
    adjx_window_object_t *window;
    verb_t verb;
    int first; /* the ranks that it is for */
    int end;
    int lock_type;
    bool is_for_all;
    bool is_unchecked;
} step_t;

typedef struct {
    int rank;
    uint64_t ticket;
} mark_t;

typedef struct {
    adjx_request_object_t request;
    step_t step;
} lock_request_t;

typedef struct {
    adjx_record_t head;
    step_t step;
    size_t room;
    size_t count;
    mark_t marks[];
} lock_record_t;

/* Sends a mark, and waits for the target to have dealt with it. */
static adjx_status_t send_mark(adjx_window_object_t *window, int rank, bool writes, unsigned flags,
                               int32_t label, uint64_t *ticket)
{
    const adjx_access_t access = {
        .target = {window, .layout = adjx_handle_find(&adjx_layouts, ADJX_BYTE), .rank = rank},
        .action = writes ? ADJX_ACTION_WRITE : ADJX_ACTION_READ,
        .flags = flags | ADJX_RMA_LOCKED | ADJX_RMA_MARK,
        .label = label,
        .ticket = *ticket,
    };
    const char *what = (flags & ADJX_RMA_ACQUIRES) != 0 ? "a lock on" : "an answer from";
    if ((flags & ADJX_RMA_REVERSES) != 0)
        what = "the adjoints of later accesses to";
    adjx_detached_access_t *detached = NULL;
    ADJX_TRY(adjx_detached_access_start(&access, &detached));
    const adjx_status_t status = adjx_detached_access_await(detached, what);
    *ticket = detached->access.ticket;
    adjx_detached_access_drop(detached);
    return status;
}

static void return_tickets(lock_record_t *record)
{
    for (; record->count > 0; record->count--)
        adjx_ticket_return(record->step.window, record->marks[record->count - 1].rank,
                           record->marks[record->count - 1].ticket);
}

/* ---- Forwards ---- */

static adjx_status_t check_state(const step_t *step)
{
    const adjx_window_object_t *const window = step->window;
    const bool is_locked =
        step->is_for_all ? window->locked_parts != 0 : window->parts[step->first].lock_type != 0;
    if (step->verb == SYNC || step->first == step->end)
        return ADJX_OK;
    if (step->verb == LOCK && !adjx_list_is_empty(&window->open_accesses))
        return ADJX_FAIL(ADJX_ERR_STATE, "the window has accesses that no fence has completed; "
                                         "end their epoch first");
    if (step->verb == LOCK && is_locked)
        return ADJX_FAIL(ADJX_ERR_STATE, "this rank already holds a lock there; unlock it first");
    if (step->verb != LOCK && !is_locked)
        return ADJX_FAIL(ADJX_ERR_STATE, "this rank holds no lock there; take one first");
    if (step->verb == UNLOCK && step->is_for_all != window->is_locked_all)
        return ADJX_FAIL(ADJX_ERR_STATE, "pair a lock_all with an unlock_all, and a lock with an "
                                         "unlock");
    return ADJX_OK;
}

static adjx_status_t start(adjx_request_object_t *request)
{
    const step_t *const step = &((lock_request_t *)request)->step;
    adjx_record_t *head = NULL;
    size_t room = 0;
    ADJX_TRY(check_state(step));
    step->window->has_been_locked = true;
    if (request->tape != NULL || adjx_mode_tape(request->mode) == NULL)
        return ADJX_OK;
    for (int rank = step->first; rank < step->end && step->verb != FLUSH; rank++)
        room += step->window->parts[rank].is_direct;
    ADJX_TRY(adjx_request_record_post(request, ADJX_RULE_LOCK,
                                      sizeof(lock_record_t) + room * sizeof(mark_t), &head));
    if (head != NULL) {
        *(lock_record_t *)head = (lock_record_t){*head, *step, room, 0};
        step->window->references++;
        adjx_window_note_sync(request);
    }
    return ADJX_OK;
}

/* `record` is NULL unless recording. */
static adjx_status_t visit(const step_t *step, int rank, lock_record_t *record, bool is_replay)
{
    adjx_window_object_t *const window = step->window;
    adjx_window_part_t *const part = &window->parts[rank];
    const int lock_type = step->verb == LOCK ? step->lock_type : part->lock_type;
    unsigned flags = 0;
    uint64_t ticket = 0;
    if (step->verb == UNLOCK || step->verb == FLUSH)
        ADJX_TRY(adjx_window_flush_part(part));
    if (record != NULL && part->is_direct && record->count < record->room)
        flags |= ADJX_RMA_RECORDED | (is_replay ? ADJX_RMA_REPLAYED : 0);
    if (step->verb == LOCK && !step->is_unchecked)
        flags |= ADJX_RMA_ACQUIRES;
    if (step->verb == UNLOCK && part->is_granted)
        flags |= ADJX_RMA_RELEASES;
    if (flags != 0)
        ADJX_TRY(send_mark(window, rank, step->verb == SYNC || lock_type == ADJX_LOCK_EXCLUSIVE,
                           flags, 0, &ticket));
    if (record != NULL && ticket != 0)
        record->marks[record->count++] = (mark_t){rank, ticket};
    if (step->verb == LOCK || step->verb == UNLOCK) {
        part->lock_type = step->verb == LOCK ? lock_type : 0;
        part->is_granted = (flags & ADJX_RMA_ACQUIRES) != 0;
        window->locked_parts += step->verb == LOCK ? 1 : (size_t)-1;
        window->is_locked_all = step->verb == LOCK && step->is_for_all;
    }
    return ADJX_OK;
}

/* Ranks that all lock in ascending order cannot deadlock. */
static adjx_status_t conclude(adjx_request_object_t *request, adjx_envelope_t *envelope)
{
    const step_t *const step = &((lock_request_t *)request)->step;
    lock_record_t *const record = request->tape != NULL ? (lock_record_t *)request->record : NULL;
    (void)envelope;
    if (record != NULL)
        return_tickets(record);
    /* Direct loads and stores must not cross the call. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int rank = step->first; rank < step->end; rank++)
        ADJX_TRY(visit(step, rank, record, request->post == ADJX_UNDEFINED));
    /* A program may wait for a store in a loop of these. */
    if (step->verb == SYNC || step->verb == FLUSH)
        ADJX_TRY(adjx_driver_poll());
    if (step->verb == SYNC)
        adjx_driver_give_way();
    atomic_thread_fence(memory_order_seq_cst);
    return ADJX_OK;
}

static void destroy(adjx_request_object_t *request)
{
    adjx_window_release(((lock_request_t *)request)->step.window);
}

static const adjx_request_class_t lock_class = {start, conclude, destroy, .needs_its_wait = true};

static adjx_status_t create(const step_t *step, adjx_request_object_t **request)
{
    *request = adjx_request_create(&lock_class, step->window->comm, sizeof(lock_request_t));
    if (*request == NULL)
        return ADJX_FAIL_MEMORY(sizeof(lock_request_t), "a request");
    ((lock_request_t *)*request)->step = *step;
    step->window->references++;
    return ADJX_OK;
}

static adjx_status_t describe(const adjx_descriptor_t *descriptor, step_t *step)
{
    const int place = (int)descriptor->kind - ADJX_KIND_WIN_LOCK;
    *step = (step_t){.verb = (verb_t)(place / 2),
                     .is_for_all = place % 2 != 0 || descriptor->kind == ADJX_KIND_WIN_SYNC,
                     .is_unchecked = descriptor->assertions != 0};
    step->lock_type = step->is_for_all ? ADJX_LOCK_SHARED : descriptor->lock_type;
    ADJX_TRY(adjx_window_find(descriptor->win, &step->window));
    if (step->verb == LOCK && step->lock_type != ADJX_LOCK_SHARED &&
        step->lock_type != ADJX_LOCK_EXCLUSIVE)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "lock_type is %d; use ADJX_LOCK_SHARED or ADJX_LOCK_EXCLUSIVE",
                         step->lock_type);
    if ((descriptor->assertions & ~ADJX_MODE_NOCHECK) != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "assertions is %d; use 0 or ADJX_MODE_NOCHECK",
                         descriptor->assertions);
    if (step->is_for_all) {
        step->end = step->window->comm->group.size;
    } else if (descriptor->rank != ADJX_PROC_NULL) {
        ADJX_TRY(adjx_comm_check_rank(step->window->comm, descriptor->rank, "rank"));
        step->first = descriptor->rank;
        step->end = descriptor->rank + 1;
    }
    return ADJX_OK;
}

adjx_status_t adjx_window_synchronise(const adjx_descriptor_t *descriptor,
                                      const adjx_mode_object_t *mode)
{
    step_t step;
    adjx_request_object_t *request = NULL;
    ADJX_TRY(describe(descriptor, &step));
    ADJX_TRY(create(&step, &request));
    request->mode = adjx_comm_mode(request->comm, mode);
    return adjx_request_run(request, NULL);
}

#define RETURN_SYNCHRONISED(verb, ...)          \
    ADJX_RETURN_LOCKED(adjx_window_synchronise( \
        &(adjx_descriptor_t){.kind = ADJX_KIND_WIN_##verb, __VA_ARGS__}, NULL))

adjx_status_t adjx_win_lock(int lock_type, int rank, int assertions, adjx_win_t win)
{
    RETURN_SYNCHRONISED(LOCK, .rank = rank, .win = win, .lock_type = lock_type,
                        .assertions = assertions);
}

adjx_status_t adjx_win_lock_all(int assertions, adjx_win_t win)
{
    RETURN_SYNCHRONISED(LOCK_ALL, .win = win, .assertions = assertions);
}

adjx_status_t adjx_win_unlock(int rank, adjx_win_t win)
{
    RETURN_SYNCHRONISED(UNLOCK, .rank = rank, .win = win);
}

adjx_status_t adjx_win_unlock_all(adjx_win_t win)
{
    RETURN_SYNCHRONISED(UNLOCK_ALL, .win = win);
}

adjx_status_t adjx_win_flush(int rank, adjx_win_t win)
{
    RETURN_SYNCHRONISED(FLUSH, .rank = rank, .win = win);
}

adjx_status_t adjx_win_flush_all(adjx_win_t win)
{
    RETURN_SYNCHRONISED(FLUSH_ALL, .win = win);
}

adjx_status_t adjx_win_sync(adjx_win_t win)
{
    RETURN_SYNCHRONISED(SYNC, .win = win);
}

/* ---- Backwards ---- */

/* An unlock's accesses complete before its marks are made, and so are reversed after them. */
static adjx_status_t reverse_completion(adjx_record_t *head, adjx_sweep_t *sweep)
{
    lock_record_t *const record = (lock_record_t *)head;
    adjx_window_object_t *const window = record->step.window;
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = record->count; i-- > 0;) {
        mark_t *const mark = &record->marks[i];
        if (sweep->failure.status == ADJX_OK)
            adjx_sweep_keep_failure(sweep, send_mark(window, mark->rank, false, ADJX_RMA_REVERSES,
                                                     sweep->tape->label, &mark->ticket));
        if (sweep->failure.status != ADJX_OK)
            return adjx_ticket_fail(&sweep->failure);
        window->parts[mark->rank].has_loose_additions = false;
    }
    atomic_thread_fence(memory_order_seq_cst);
    return ADJX_OK;
}

/* A mark with no ticket applies them at once, and so in no fixed order against other ranks'. */
static adjx_status_t settle(adjx_sweep_t *sweep)
{
    for (uint32_t index = 0; index < adjx_windows.capacity; index++) {
        adjx_window_object_t *const window = adjx_handle_object(&adjx_windows, index);
        if (window == NULL || window->unfenced_by != sweep->tape || !window->has_been_locked)
            continue;
        for (int rank = 0; rank < window->comm->group.size; rank++) {
            if (window->parts[rank].has_loose_additions)
                ADJX_TRY(send_mark(window, rank, false, ADJX_RMA_REVERSES, 0, &(uint64_t){0}));
            window->parts[rank].has_loose_additions = false;
        }
    }
    return ADJX_OK;
}

static adjx_status_t reverse_post(adjx_record_t *head, adjx_sweep_t *sweep)
{
    (void)head, (void)sweep;
    return ADJX_OK;
}

static adjx_status_t repeat(adjx_record_t *head, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    (void)buffers, (void)width;
    return create(&((lock_record_t *)head)->step, request);
}

static void release(adjx_record_t *head)
{
    return_tickets((lock_record_t *)head);
    adjx_window_release(((lock_record_t *)head)->step.window);
}

const adjx_rule_t adjx_lock_rule = {
    .reverse_completion = reverse_completion,
    .reverse_post = reverse_post,
    .repeat = repeat,
    .release = release,
    .settle = settle,
    .between_entries = adjx_owner_between_entries,
    .before_drop = adjx_owner_before_drop,
};
