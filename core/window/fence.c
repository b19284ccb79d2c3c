/* Fences. On the tape, the completions of an epoch's accesses lie between the post and the
 * completion of the fence that closes it. Reversed, both of those synchronise, so the adjoints of
 * the accesses run in an epoch of their own and need nothing of the fence before. */
#include "core/collective/setup.h"
#include "core/window/target.h"
#include "progress/call.h"

#include <inttypes.h>

typedef struct {
    adjx_request_object_t request;
    adjx_window_object_t *window;
    size_t width;
} fence_request_t;

typedef struct {
    adjx_record_t head;
    adjx_window_object_t *window;
    uint64_t number; /* among the window's fences */
} fence_record_t;

/* What the ranks tell each other at a fence. Each word becomes its maximum over the ranks. */
typedef struct {
    int64_t has_additions;
    int64_t has_failed;
    int64_t has_leftovers;
    int64_t has_derivatives;
    int64_t is_forwards;
    int64_t is_backwards;
    int64_t is_freeing;
    /* Forwards, each of these is one more than a rank in that mode, or 0 if there is none. */
    int64_t recording_rank;
    int64_t unrecorded_rank;
    int64_t tangent_rank;
    int64_t tangentless_rank;
    /* Backwards, the greatest and the least number of the fences that the ranks reverse. */
    int64_t number;
    int64_t number_negated;
    adjx_terms_t terms;
} news_t;

/* How this rank passes a fence. */
typedef struct {
    size_t width;
    const fence_record_t *record; /* NULL if the fence is on no tape */
    const adjx_sweep_t *sweep;    /* NULL forwards */
} pass_t;

static adjx_status_t share(const adjx_window_object_t *window, news_t *news)
{
    const adjx_wait_reason_t reason = adjx_collective_wait_reason(
        window->comm,
        news->is_freeing ? "the window's other ranks to free it"
                         : "the window's other ranks, at a fence",
        ADJX_SERIES_FENCES, ++window->comm->collectives[ADJX_SERIES_FENCES]);
    /* Direct loads and stores must not cross the fence either. */
    atomic_thread_fence(memory_order_seq_cst);
    ADJX_TRY(adjx_setup_maximum(window->mpi, &reason, news, sizeof *news / sizeof(int64_t)));
    if (ADJX_LIKELY(!news->is_freeing) || (!news->is_forwards && !news->is_backwards))
        return ADJX_OK;
    adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_MISMATCH,
                                    "some ranks are freeing a window while others are at a fence; "
                                    "make the same calls on all ranks"));
    return adjx_driver_health();
}

adjx_status_t adjx_window_gather_to_free(const adjx_window_object_t *window)
{
    return share(window, &(news_t){.is_freeing = true});
}

void adjx_window_note_width(adjx_window_object_t *window, size_t width)
{
    if (!window->has_widths)
        window->widths = (adjx_term_t)ADJX_TERM_OPEN;
    window->has_widths = true;
    adjx_term_add(&window->widths, (int32_t)width, window->comm->group.rank);
}

/* Forwards, a width matters only to a rank with a shadow, and only in an epoch in which tangents
 * travel. */
static news_t take_news(adjx_window_object_t *window, const pass_t *pass)
{
    const adjx_sweep_t *const sweep = pass->sweep;
    const size_t width = pass->width;
    const int rank = window->comm->group.rank;
    /* Backwards, leftovers cannot be told from this sweep's own additions. */
    news_t news = {.has_additions = window->has_sent_additions,
                   .has_failed =
                       sweep != NULL && (sweep->failure.status != ADJX_OK || window->has_leftovers),
                   .has_leftovers = window->has_leftovers,
                   .has_derivatives = sweep != NULL || window->has_widths,
                   .is_forwards = sweep == NULL,
                   .is_backwards = sweep != NULL,
                   .terms = ADJX_TERMS_OPEN};
    if (window->has_widths && !window->has_leftovers)
        news.terms.width = window->widths;
    if (sweep != NULL || (width != 0 && window->parts[rank].has_shadow))
        adjx_term_add(&news.terms.width, (int32_t)width, rank);
    if (sweep != NULL) {
        adjx_term_add(&news.terms.label, sweep->tape->label, rank);
        news.number = (int64_t)pass->record->number;
        news.number_negated = -news.number;
    } else {
        *(pass->record != NULL ? &news.recording_rank : &news.unrecorded_rank) = rank + 1;
        *(width != 0 ? &news.tangent_rank : &news.tangentless_rank) = rank + 1;
    }
    window->has_sent_additions = window->has_leftovers = window->has_widths = false;
    for (int other = 0; window->unfenced_by != NULL && other < window->comm->group.size; other++)
        window->parts[other].has_loose_additions = false;
    window->unfenced_by = NULL;
    return news;
}

static adjx_status_t fail_for_modes(int64_t rank, const char *mode, int64_t other_rank)
{
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "at a fence, rank %d is %s and rank %d is not; put all ranks in the same mode",
                     (int)rank - 1, mode, (int)other_rank - 1);
}

static adjx_status_t check_news(const news_t *news)
{
    if (news->is_forwards && news->is_backwards)
        return ADJX_FAIL(ADJX_ERR_MISMATCH, "some ranks are reversing a fence while others run one "
                                            "forwards; record and reverse fences on all ranks");
    if (news->recording_rank != 0 && news->unrecorded_rank != 0)
        return fail_for_modes(news->recording_rank, adjx_mode_name(true, 0), news->unrecorded_rank);
    if (!news->has_derivatives)
        return ADJX_OK;
    if (news->tangent_rank != 0 && news->tangentless_rank != 0)
        return fail_for_modes(news->tangent_rank, adjx_mode_name(false, 1), news->tangentless_rank);
    ADJX_TRY(adjx_terms_check(&news->terms, "fence"));
    if (news->number == -news->number_negated)
        return ADJX_OK;
    /* The ranks are out of step for good. */
    adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_MISMATCH,
                                    "one rank reverses fence %" PRId64 " of a window while another "
                                    "reverses fence %" PRId64 ", so one has skipped a sweep; "
                                    "reverse the same tapes and ranges on all ranks",
                                    -news->number_negated, news->number));
    return adjx_driver_health();
}

/* Collective: waits for this rank's accesses, and then applies everyone's additions. *has_failed
 * tells whether any rank has. */
static adjx_status_t synchronise(adjx_window_object_t *window, const pass_t *pass, bool *has_failed)
{
    static const adjx_wait_reason_t reason = {.what = "the targets of this epoch's accesses"};
    ADJX_WAIT_FOR(adjx_wait_reason_copy, &reason, window->unanswered == 0);
    news_t news = take_news(window, pass);
    ADJX_TRY(share(window, &news));
    adjx_status_t status = check_news(&news);
    if (news.has_additions) {
        if (!news.has_failed && status == ADJX_OK)
            status = adjx_additions_apply(window, !news.has_leftovers);
        adjx_additions_discard(window);
        /* Nobody may go on until every target has applied them. */
        news.has_failed |= status != ADJX_OK;
        ADJX_TRY(share(window, &news));
    }
    *has_failed = news.has_failed;
    return status;
}

static bool has_loose_additions(const adjx_window_object_t *window)
{
    for (int rank = 0; rank < window->comm->group.size; rank++)
        if (window->parts[rank].has_loose_additions)
            return true;
    return false;
}

/* After a whole sweep: fails if its callbacks made additions that nothing has applied. */
static adjx_status_t check_fenced(adjx_sweep_t *sweep, bool is_whole_tape)
{
    const adjx_tape_object_t *const tape = sweep->tape;
    adjx_status_t status = ADJX_OK;
    if (ADJX_LIKELY(!tape->has_added_to_windows) || !is_whole_tape)
        return ADJX_OK;
    for (uint32_t index = 0; index < adjx_windows.capacity; index++) {
        adjx_window_object_t *const window = adjx_handle_object(&adjx_windows, index);
        if (window == NULL || window->unfenced_by != tape || !has_loose_additions(window))
            continue;
        window->has_leftovers = true;
        status = ADJX_FAIL(ADJX_ERR_STATE,
                           "nothing applied what adjx_win_add_to_shadow added, so the gradient is "
                           "incomplete; record the fence that opens the epoch");
    }
    return status;
}

/* ---- Forwards ---- */

static adjx_status_t start(adjx_request_object_t *request)
{
    adjx_window_object_t *const window = ((fence_request_t *)request)->window;
    adjx_record_t *head = NULL;
    if (request->tape == NULL)
        ADJX_TRY(adjx_request_record_post(request, ADJX_RULE_FENCE, sizeof(fence_record_t), &head));
    if (head != NULL) {
        ((fence_record_t *)head)->window = window;
        window->references++;
        adjx_window_note_sync(request);
    }
    return ADJX_OK;
}

static adjx_status_t conclude(adjx_request_object_t *request, adjx_envelope_t *envelope)
{
    adjx_window_object_t *const window = ((fence_request_t *)request)->window;
    fence_record_t *const record = request->tape != NULL ? (fence_record_t *)request->record : NULL;
    const pass_t pass = {((fence_request_t *)request)->width, record, NULL};
    bool has_failed = false;
    (void)envelope;
    window->fences++;
    if (record != NULL) {
        record->number = window->fences;
        window->comm->barriers++;
        window->comm->barrier_tape = adjx_handle_of(&adjx_tapes, request->tape->index);
    }
    ADJX_TRY(adjx_window_complete_accesses(window));
    ADJX_TRY(synchronise(window, &pass, &has_failed));
    return has_failed
               ? ADJX_FAIL(ADJX_ERR_PEER,
                           "another rank could not apply its accumulates; read that rank's message")
               : ADJX_OK;
}

static void destroy(adjx_request_object_t *request)
{
    adjx_window_release(((fence_request_t *)request)->window);
}

static const adjx_request_class_t fence_class = {start, conclude, destroy, .needs_its_wait = true};

static adjx_status_t create(adjx_window_object_t *window, size_t width,
                            adjx_request_object_t **request)
{
    *request = adjx_request_create(&fence_class, window->comm, sizeof(fence_request_t));
    if (*request == NULL)
        return ADJX_FAIL_MEMORY(sizeof(fence_request_t), "a request");
    ((fence_request_t *)*request)->window = window;
    ((fence_request_t *)*request)->width = width;
    window->references++;
    return ADJX_OK;
}

adjx_status_t adjx_window_fence(const adjx_descriptor_t *descriptor, const adjx_mode_object_t *mode)
{
    const int assertions = descriptor->assertions;
    const int known =
        ADJX_MODE_NOSTORE | ADJX_MODE_NOPUT | ADJX_MODE_NOPRECEDE | ADJX_MODE_NOSUCCEED;
    adjx_window_object_t *window = NULL;
    adjx_request_object_t *request = NULL;
    ADJX_TRY(adjx_window_find(descriptor->win, &window));
    mode = adjx_comm_mode(window->comm, mode);
    if ((assertions & ~known) != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "assertions is %d; use 0 or ADJX_MODE_ constants",
                         assertions);
    if (window->locked_parts != 0)
        return ADJX_FAIL(ADJX_ERR_STATE, "this rank holds a lock on the window; unlock it first");
    if (!adjx_window_accesses_are_on(window, adjx_mode_tape(mode)))
        return ADJX_FAIL(ADJX_ERR_STATE, "the epoch's accesses are on a tape that this fence would "
                                         "not be on; keep recording until after the fence");
    ADJX_TRY(create(window, mode->width, &request));
    request->mode = mode;
    ADJX_TRY(adjx_request_run(request, NULL));
    /* While an epoch is open, an access may come at any time. */
    const bool opens = (assertions & ADJX_MODE_NOSUCCEED) == 0;
    adjx_expectations_begin(opens);
    adjx_expectations_end(window->is_expecting);
    window->is_in_epoch = window->is_expecting = opens;
    return ADJX_OK;
}

adjx_status_t adjx_win_fence(int assertions, adjx_win_t win)
{
    ADJX_RETURN_LOCKED(
        adjx_window_fence(&(adjx_descriptor_t){.win = win, .assertions = assertions}, NULL));
}

/* ---- Backwards ---- */

static adjx_status_t reverse(adjx_record_t *head, adjx_sweep_t *sweep)
{
    bool has_failed = false;
    const fence_record_t *const record = (const fence_record_t *)head;
    ADJX_TRY(synchronise(record->window, &(pass_t){sweep->width, record, sweep}, &has_failed));
    return has_failed ? ADJX_FAIL(ADJX_ERR_PEER, "a fence has no adjoint, because another rank's "
                                                 "sweep failed; read that rank's message")
                      : ADJX_OK;
}

static adjx_status_t repeat(adjx_record_t *head, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    (void)buffers;
    return create(((fence_record_t *)head)->window, width, request);
}

static void release(adjx_record_t *head)
{
    adjx_window_release(((fence_record_t *)head)->window);
}

const adjx_rule_t adjx_fence_rule = {
    .reverse_completion = reverse,
    .reverse_post = reverse,
    .repeat = repeat,
    .release = release,
    .after_range = check_fenced,
};
