/* Fences. On the tape, the completions of an epoch's accesses lie between the post and the
 * completion of the fence that closes it. Reversed, both of those synchronise, so the adjoints of
 * the accesses run in an epoch of their own and need nothing of the fence before. */
#include "core/call.h"
#include "core/window/access.h"

typedef struct {
    adjx_request_object_t request;
    adjx_window_object_t *window;
} fence_request_t;

typedef struct {
    adjx_record_t head;
    adjx_window_object_t *window;
} fence_record_t;

enum {
    HAS_ADDITIONS = 1,
    HAS_FAILED = 2,
    IS_FORWARDS = 4,
    IS_BACKWARDS = 8,
    HAS_LEFTOVERS = 16,
    IS_FREEING = 32
};

static adjx_status_t combine_flags(const adjx_window_object_t *window, int *flags)
{
    /* Direct loads and stores must not cross the fence either. */
    atomic_thread_fence(memory_order_seq_cst);
    ADJX_TRY(adjx_watch_combine(window->mpi,
                                (*flags & IS_FREEING) != 0 ? "the window's other ranks to free it"
                                                           : "the window's other ranks, at a fence",
                                flags));
    if (ADJX_LIKELY((*flags & IS_FREEING) == 0) || *flags == IS_FREEING)
        return ADJX_OK;
    adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_MISMATCH,
                                    "some ranks are freeing a window while others are at a fence; "
                                    "make the same calls on all ranks"));
    return adjx_driver_health();
}

adjx_status_t adjx_window_gather_to_free(const adjx_window_object_t *window)
{
    return combine_flags(window, &(int){IS_FREEING});
}

adjx_status_t adjx_window_synchronise(adjx_window_object_t *window, bool backwards,
                                      bool *has_failed)
{
    static const adjx_subject_t subject = {.what = "the targets of this epoch's accesses"};
    ADJX_WAIT_FOR(adjx_subject_copy, &subject, window->unanswered == 0);
    int flags = (window->has_sent_additions ? HAS_ADDITIONS : 0) | (*has_failed ? HAS_FAILED : 0) |
                (backwards ? IS_BACKWARDS : IS_FORWARDS);
    /* Backwards, leftovers cannot be told from this sweep's own additions. */
    if (window->has_leftovers)
        flags |= backwards ? HAS_FAILED : HAS_LEFTOVERS;
    window->has_sent_additions = window->has_leftovers = false;
    window->unfenced_by = NULL;
    ADJX_TRY(combine_flags(window, &flags));
    const bool directions_differ = (flags & IS_FORWARDS) != 0 && (flags & IS_BACKWARDS) != 0;
    adjx_status_t status = ADJX_OK;
    if ((flags & HAS_ADDITIONS) != 0) {
        if ((flags & HAS_FAILED) == 0 && !directions_differ)
            status = adjx_additions_apply(window, (flags & HAS_LEFTOVERS) == 0);
        adjx_additions_discard(window);
        /* Nobody may go on until every target has applied them. */
        flags |= status != ADJX_OK ? HAS_FAILED : 0;
        ADJX_TRY(combine_flags(window, &flags));
    }
    *has_failed = (flags & HAS_FAILED) != 0;
    if (directions_differ)
        return ADJX_FAIL(ADJX_ERR_MISMATCH, "some ranks are reversing a fence while others run one "
                                            "forwards; record and reverse fences on all ranks");
    return status;
}

adjx_status_t adjx_windows_check_fenced(const adjx_tape_object_t *tape)
{
    adjx_status_t status = ADJX_OK;
    for (uint32_t index = 0; index < adjx_windows.capacity; index++) {
        adjx_window_object_t *const window = adjx_handle_object(&adjx_windows, index);
        if (window == NULL || window->unfenced_by != tape)
            continue;
        window->has_leftovers = true;
        status = ADJX_FAIL(ADJX_ERR_STATE,
                           "no fence was reversed after adjx_win_add_to_shadow, so the gradient is "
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
    }
    return ADJX_OK;
}

static adjx_status_t conclude(adjx_request_object_t *request, adjx_envelope_t *envelope)
{
    adjx_window_object_t *const window = ((fence_request_t *)request)->window;
    bool has_failed = false;
    (void)envelope;
    ADJX_TRY(adjx_window_complete_accesses(window));
    ADJX_TRY(adjx_window_synchronise(window, false, &has_failed));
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

static adjx_status_t create(adjx_window_object_t *window, adjx_request_object_t **request)
{
    *request = adjx_request_create(&fence_class, window->comm, sizeof(fence_request_t));
    if (*request == NULL)
        return ADJX_FAIL_MEMORY(sizeof(fence_request_t), "a request");
    ((fence_request_t *)*request)->window = window;
    window->references++;
    return ADJX_OK;
}

static adjx_status_t fence(int assertions, adjx_win_t win)
{
    const int known =
        ADJX_MODE_NOSTORE | ADJX_MODE_NOPUT | ADJX_MODE_NOPRECEDE | ADJX_MODE_NOSUCCEED;
    adjx_window_object_t *window = NULL;
    adjx_request_object_t *request = NULL;
    ADJX_TRY(adjx_window_find(win, &window));
    if ((assertions & ~known) != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "assertions is %d; use 0 or ADJX_MODE_ constants",
                         assertions);
    if (!adjx_window_accesses_are_on(window,
                                     window->comm->tape != NULL && window->comm->tape->pauses == 0
                                         ? window->comm->tape
                                         : NULL))
        return ADJX_FAIL(ADJX_ERR_STATE, "the epoch's accesses are on a tape that this fence would "
                                         "not be on; keep recording until after the fence");
    ADJX_TRY(create(window, &request));
    ADJX_TRY(adjx_request_run(request, NULL));
    /* While an epoch is open, an access may come at any time. */
    const bool opens = (assertions & ADJX_MODE_NOSUCCEED) == 0;
    adjx_driver.expectations += (size_t)opens - (size_t)window->is_in_epoch;
    window->is_in_epoch = opens;
    return ADJX_OK;
}

adjx_status_t adjx_win_fence(int assertions, adjx_win_t win)
{
    ADJX_RETURN_LOCKED(fence(assertions, win));
}

/* ---- Backwards ---- */

static adjx_status_t reverse(adjx_record_t *head, adjx_sweep_t *sweep)
{
    bool has_failed = sweep->failure.status != ADJX_OK;

    ADJX_TRY(adjx_window_synchronise(((fence_record_t *)head)->window, true, &has_failed));
    return has_failed ? ADJX_FAIL(ADJX_ERR_PEER, "a fence has no adjoint, because another rank's "
                                                 "sweep failed; read that rank's message")
                      : ADJX_OK;
}

static adjx_status_t repeat(adjx_record_t *head, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    (void)buffers, (void)width;
    return create(((fence_record_t *)head)->window, request);
}

static void release(adjx_record_t *head)
{
    adjx_window_release(((fence_record_t *)head)->window);
}

const adjx_rule_t adjx_fence_rule = {reverse, reverse, repeat, release, NULL};
