/* Put, get and accumulate: their primal, tangent and adjoint. The closing fence completes them. */
#include "core/collective/operator.h"
#include "core/window/access.h"
#include "progress/call.h"

typedef struct {
    adjx_target_t target;
    adjx_layout_t *layout; /* of the origin */
    size_t count;
    adjx_action_t action;
    adjx_op_t op;
} operation_t;

typedef struct {
    adjx_request_object_t request;
    adjx_link_t in_window;
    operation_t operation;
    void *buffer;
    void *shadow;
    void *tangents; /* a get's, until its fence, because another buffer may share its shadow */
    adjx_access_t access;
} rma_request_t;

/* An adjoint on its way. It frees itself if it has no record to go back to. */
typedef struct {
    adjx_access_t access;
    bool is_wanted;
    bool is_done;
    size_t bytes;
    _Alignas(ADJX_CACHE_LINE) char fetched[];
} reversal_t;

typedef struct {
    adjx_record_t head;
    operation_t operation;
    void *shadow;
    reversal_t *reversal;
} rma_record_t;

static void retain(const operation_t *operation)
{
    operation->target.window->references++;
    operation->target.layout->references++;
    operation->layout->references++;
}

static void release_operation(const operation_t *operation)
{
    adjx_layout_release(operation->layout);
    adjx_layout_release(operation->target.layout);
    adjx_window_release(operation->target.window);
}

static size_t shadow_bytes(const operation_t *operation, size_t width)
{
    return operation->count * operation->layout->active_bytes * width;
}

/* ---- Forwards ---- */

static void on_access_done(adjx_access_t *access)
{
    adjx_request_part_done(&ADJX_CONTAINER_OF(access, rma_request_t, access)->request, ADJX_OK);
}

static adjx_status_t record_post(rma_request_t *rma)
{
    adjx_record_t *head = NULL;
    ADJX_TRY(
        adjx_request_record_post(&rma->request, ADJX_RULE_ACCESS, sizeof(rma_record_t), &head));
    if (head == NULL)
        return ADJX_OK;
    *(rma_record_t *)head = (rma_record_t){*head, rma->operation, rma->shadow, NULL};
    retain(&rma->operation);
    adjx_tape_note_shadow(rma->request.tape, head, rma->shadow,
                          rma->operation.action == ADJX_ACTION_READ ? ADJX_RECORD_LATE_DY
                                                                    : ADJX_RECORD_LATE_DX);
    return ADJX_OK;
}

static adjx_status_t start(adjx_request_object_t *request)
{
    rma_request_t *const rma = (rma_request_t *)request;
    const operation_t *const operation = &rma->operation;
    const size_t width = rma->access.width;
    ADJX_TRY(adjx_window_check_width(operation->target.window, width));
    if (width != 0 && rma->shadow == ADJX_SHADOW_LATE)
        return ADJX_FAIL_LATE_TANGENT();
    if (request->tape == NULL)
        ADJX_TRY(record_post(rma));
    if (operation->op != ADJX_SUM && operation->layout->active_bytes != 0 &&
        (width != 0 || request->tape != NULL))
        return ADJX_FAIL(
            ADJX_ERR_UNSUPPORTED,
            "only ADJX_SUM has a derivative in an accumulate; use it, or a collective");
    const size_t tangent_bytes = shadow_bytes(operation, width);
    if (operation->action == ADJX_ACTION_READ && rma->shadow != NULL && tangent_bytes != 0 &&
        (rma->tangents = adjx_pool_get(tangent_bytes)) == NULL)
        return ADJX_FAIL_MEMORY(tangent_bytes, "the tangents of a get");
    rma->access = (adjx_access_t){
        .target = operation->target,
        .action = operation->action,
        .op = operation->op,
        .width = width,
        .halves = {{adjx_cursor_at(operation->layout, rma->buffer, 0),
                    operation->count * operation->layout->bytes},
                   {rma->tangents != NULL ? adjx_cursor_of_bytes(rma->tangents)
                                          : adjx_cursor_at(operation->layout, rma->shadow, width),
                    tangent_bytes}},
        .done = on_access_done,
    };
    request->pending = 1;
    return adjx_access_start(&rma->access);
}

static adjx_status_t conclude(adjx_request_object_t *request, adjx_envelope_t *envelope)
{
    const rma_request_t *const rma = (const rma_request_t *)request;
    (void)envelope;
    if (rma->tangents != NULL)
        adjx_move(ADJX_MOVE_UNPACK, rma->operation.layout, rma->shadow, rma->access.width,
                  rma->tangents, rma->access.halves[1].bytes);
    return ADJX_OK;
}

static void destroy(adjx_request_object_t *request)
{
    rma_request_t *const rma = (rma_request_t *)request;
    adjx_list_remove(&rma->in_window);
    if (rma->tangents != NULL)
        adjx_pool_put(rma->tangents, rma->access.halves[1].bytes);
    release_operation(&rma->operation);
}

static const adjx_request_class_t rma_class = {start, conclude, destroy, .needs_its_wait = true};

static adjx_status_t create(const operation_t *operation, const void *buffer, void *shadow,
                            size_t width, adjx_request_object_t **request)
{
    ADJX_TRY(adjx_check_buffer(buffer, operation->action == ADJX_ACTION_READ ? "y" : "x",
                               operation->count, operation->layout));
    *request =
        adjx_request_create(&rma_class, operation->target.window->comm, sizeof(rma_request_t));
    if (*request == NULL)
        return ADJX_FAIL_MEMORY(sizeof(rma_request_t), "a request");
    rma_request_t *const rma = (rma_request_t *)*request;
    adjx_list_init(&rma->in_window);
    rma->operation = *operation;
    rma->buffer = (void *)(uintptr_t)buffer;
    rma->shadow = adjx_active_shadow(buffer, shadow, operation->layout);
    rma->tangents = NULL;
    rma->access.width = width;
    retain(operation);
    return ADJX_OK;
}

adjx_status_t adjx_window_complete_accesses(adjx_window_object_t *window)
{
    while (!adjx_list_is_empty(&window->open_accesses))
        ADJX_TRY(adjx_request_wait(
            &ADJX_CONTAINER_OF(window->open_accesses.next, rma_request_t, in_window)->request,
            NULL));
    return ADJX_OK;
}

bool adjx_window_accesses_are_on(const adjx_window_object_t *window, const adjx_tape_object_t *tape)
{
    ADJX_LIST_EACH (link, &window->open_accesses) {
        const adjx_tape_object_t *const own =
            ADJX_CONTAINER_OF(link, rma_request_t, in_window)->request.tape;
        if (own != NULL && own != tape)
            return false;
    }
    return true;
}

/* ---- Arguments ---- */

typedef struct {
    size_t count;
    adjx_type_t type;
    int target_rank;
    size_t target_disp;
    size_t target_count;
    adjx_type_t target_type;
} shape_t;

static adjx_status_t check_range(const shape_t *shape, adjx_target_t *target)
{
    const adjx_window_part_t *const part = &target->window->parts[target->rank];
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    const bool is_plausible = shape->target_disp <= ADJX_MAX_BYTES / part->disp_unit &&
                              target->count <= target->layout->max_count;
    target->offset = shape->target_disp * part->disp_unit;
    if (is_plausible)
        adjx_layout_span(target->layout, target->count, &begin, &end);
    if (!is_plausible ||
        (end != begin && ((ptrdiff_t)target->offset + begin < 0 ||
                          (ptrdiff_t)target->offset + end > (ptrdiff_t)part->bytes)))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "target_disp %zu with target_count %zu is out of range: rank %d exposes "
                         "%zu bytes, in units of %zu",
                         shape->target_disp, target->count, target->rank, part->bytes,
                         part->disp_unit);
    return ADJX_OK;
}

static adjx_status_t describe(const shape_t *shape, adjx_window_object_t *window,
                              operation_t *operation)
{
    adjx_target_t *const target = &operation->target;
    *target =
        (adjx_target_t){.window = window, .count = shape->target_count, .rank = shape->target_rank};
    operation->count = shape->count;
    ADJX_TRY(adjx_layout_find(shape->type, "type", &operation->layout));
    ADJX_TRY(adjx_layout_find(shape->target_type, "target_type", &target->layout));
    if (target->rank == ADJX_PROC_NULL) {
        operation->count = target->count = 0;
        return ADJX_OK;
    }
    ADJX_TRY(adjx_comm_check_rank(window->comm, target->rank, "target_rank"));
    ADJX_TRY(check_range(shape, target));
    const adjx_layout_t *const here = operation->layout;
    const adjx_layout_t *const there = target->layout;
    const size_t bytes = target->count * there->bytes;
    if (operation->count > here->max_count || operation->count * here->bytes != bytes ||
        shadow_bytes(operation, 1) != target->count * there->active_bytes ||
        (bytes != 0 && here->active_element != there->active_element))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the origin has %zu items of %zu bytes (%s) and the target %zu of %zu "
                         "(%s); make them agree",
                         operation->count, here->bytes, adjx_elements[here->element].name,
                         target->count, there->bytes, adjx_elements[there->element].name);
    return ADJX_OK;
}

static adjx_status_t check_operator(const operation_t *operation)
{
    adjx_reduction_t reduction;
    ADJX_TRY(adjx_reduction_resolve(operation->op, operation->target.layout, &reduction));
    if (reduction.op->native == NULL || reduction.op->averages)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "op is %s, which an accumulate cannot apply; use a collective",
                         reduction.op->name);
    return ADJX_OK;
}

static adjx_status_t post(adjx_action_t action, const void *buffer, void *shadow,
                          const shape_t *shape, adjx_op_t op, adjx_win_t win)
{
    adjx_window_object_t *window = NULL;
    operation_t operation = {.action = action, .op = op};
    ADJX_TRY(adjx_window_find(win, &window));
    if (!window->is_in_epoch)
        return ADJX_FAIL(ADJX_ERR_STATE,
                         "the window is outside an epoch; call adjx_win_fence first");
    ADJX_TRY(describe(shape, window, &operation));
    if (action == ADJX_ACTION_READ)
        ADJX_TRY(adjx_check_writable(operation.layout, operation.count));
    else
        ADJX_TRY(adjx_check_writable(operation.target.layout, operation.target.count));
    if (action == ADJX_ACTION_ADD)
        ADJX_TRY(check_operator(&operation));

    adjx_request_object_t *request = NULL;
    adjx_request_t handle = ADJX_REQUEST_NULL;
    ADJX_TRY(create(&operation, buffer, shadow, window->comm->mode.width, &request));
    ADJX_TRY(adjx_request_launch(request, &handle));
    adjx_list_append(&window->open_accesses, &((rma_request_t *)request)->in_window);
    return ADJX_OK;
}

#define SHAPE (&(shape_t){count, type, target_rank, target_disp, target_count, target_type})

adjx_status_t adjx_put(const void *x, void *dx, size_t count, adjx_type_t type, int target_rank,
                       size_t target_disp, size_t target_count, adjx_type_t target_type,
                       adjx_win_t win)
{
    ADJX_RETURN_LOCKED(post(ADJX_ACTION_WRITE, x, dx, SHAPE, ADJX_SUM, win));
}

adjx_status_t adjx_get(void *y, void *dy, size_t count, adjx_type_t type, int target_rank,
                       size_t target_disp, size_t target_count, adjx_type_t target_type,
                       adjx_win_t win)
{
    ADJX_RETURN_LOCKED(post(ADJX_ACTION_READ, y, dy, SHAPE, ADJX_SUM, win));
}

adjx_status_t adjx_accumulate(const void *x, void *dx, size_t count, adjx_type_t type,
                              int target_rank, size_t target_disp, size_t target_count,
                              adjx_type_t target_type, adjx_op_t op, adjx_win_t win)
{
    ADJX_RETURN_LOCKED(post(ADJX_ACTION_ADD, x, dx, SHAPE, op, win));
}

/* ---- Backwards ---- */

static void free_reversal(reversal_t *reversal)
{
    adjx_pool_put(reversal, sizeof *reversal + reversal->bytes);
}

static void on_reversed(adjx_access_t *access)
{
    reversal_t *const reversal = (reversal_t *)access;
    reversal->is_done = true;
    if (reversal->is_wanted)
        return;
    adjx_window_object_t *const window = access->target.window;
    free_reversal(reversal);
    adjx_window_release(window);
}

/* A read of the target's shadow lands in the reversal, and an addition comes from `shadow`. */
static adjx_status_t start_reversal(const operation_t *operation, adjx_action_t action,
                                    const void *shadow, bool zeroes, size_t width,
                                    reversal_t **kept)
{
    ADJX_TRY(adjx_window_check_width(operation->target.window, width));
    const size_t bytes = shadow_bytes(operation, width);
    const size_t fetched = kept != NULL ? bytes : 0;
    reversal_t *const reversal = adjx_pool_get(sizeof *reversal + fetched);
    if (reversal == NULL)
        return ADJX_FAIL_MEMORY(fetched, "the adjoint of an access");
    const adjx_cursor_t origin = kept != NULL ? adjx_cursor_of_bytes(reversal->fetched)
                                              : adjx_cursor_at(operation->layout, shadow, width);
    *reversal = (reversal_t){{.target = operation->target,
                              action,
                              ADJX_SUM,
                              width,
                              {[1] = {origin, bytes}},
                              zeroes,
                              on_reversed},
                             kept != NULL,
                             false,
                             fetched};
    operation->target.window->references++;
    const adjx_status_t status = adjx_access_start(&reversal->access);
    if (status != ADJX_OK) {
        reversal->is_wanted = false;
        on_reversed(&reversal->access);
    } else if (kept != NULL) {
        *kept = reversal;
    }
    return status;
}

/* It runs between the two halves of the reversed fence, so every rank's shadow is at rest. */
static adjx_status_t reverse_completion(adjx_record_t *head, adjx_sweep_t *sweep)
{
    rma_record_t *const record = (rma_record_t *)head;
    const operation_t *const operation = &record->operation;
    if (sweep->failure.status != ADJX_OK)
        return ADJX_OK;
    if (operation->action != ADJX_ACTION_READ)
        return start_reversal(
            operation, operation->action == ADJX_ACTION_WRITE ? ADJX_ACTION_TAKE : ADJX_ACTION_READ,
            NULL, false, sweep->width, &record->reversal);
    const void *const dy = adjx_sweep_shadow(sweep, record->shadow, sweep->given);
    return dy != NULL ? start_reversal(operation, ADJX_ACTION_ADD, dy, true, sweep->width, NULL)
                      : ADJX_OK;
}

static void drop_reversal(rma_record_t *record)
{
    record->reversal->is_wanted = false;
    if (record->reversal->is_done)
        on_reversed(&record->reversal->access);
    record->reversal = NULL;
}

static adjx_status_t reverse_post(adjx_record_t *head, adjx_sweep_t *sweep)
{
    rma_record_t *const record = (rma_record_t *)head;
    const reversal_t *const reversal = record->reversal;
    if (reversal == NULL)
        return ADJX_OK;
    ADJX_WAIT_UNTIL(reversal->is_done);
    void *const dx = adjx_sweep_shadow(sweep, record->shadow, sweep->given);
    const bool fits = reversal->access.width == sweep->width;
    if (dx != NULL && fits)
        adjx_move(ADJX_MOVE_ADD, record->operation.layout, dx, sweep->width, reversal->fetched,
                  reversal->bytes);
    drop_reversal(record);
    return fits ? ADJX_OK
                : ADJX_FAIL(
                      ADJX_ERR_MISMATCH,
                      "width is %zu, and the completion was reversed with another; use one width",
                      sweep->width);
}

static adjx_status_t repeat(adjx_record_t *head, const adjx_buffers_t *buffers, size_t width,
                            adjx_request_object_t **request)
{
    const operation_t *const operation = &((rma_record_t *)head)->operation;
    if (operation->action == ADJX_ACTION_READ)
        return create(operation, buffers->y, buffers->dy, width, request);
    return create(operation, buffers->x, buffers->dx, width, request);
}

static void release(adjx_record_t *head)
{
    rma_record_t *const record = (rma_record_t *)head;
    if (record->reversal != NULL)
        drop_reversal(record);
    release_operation(&record->operation);
}

const adjx_rule_t adjx_access_rule = {
    .reverse_completion = reverse_completion,
    .reverse_post = reverse_post,
    .repeat = repeat,
    .release = release,
};

static adjx_status_t add_to_shadow(const void *adjoint, const shape_t *shape, adjx_win_t win)
{
    const adjx_sweep_t *const sweep = adjx_calling_sweep;
    adjx_window_object_t *const window = adjx_window_find_held(win);
    operation_t operation = {.action = ADJX_ACTION_READ};
    if (sweep == NULL)
        return ADJX_FAIL(ADJX_ERR_STATE, "no sweep is running; call this from a tape's callback");
    if (window == NULL)
        return ADJX_FAIL_HANDLE(win, "win");
    ADJX_TRY(describe(shape, window, &operation));
    ADJX_TRY(adjx_check_buffer(adjoint, "adjoint", operation.count, operation.layout));
    ADJX_TRY(start_reversal(&operation, ADJX_ACTION_ADD, adjoint, false, sweep->width, NULL));
    sweep->tape->has_added_to_windows = true;
    window->unfenced_by = sweep->tape;
    return ADJX_OK;
}

adjx_status_t adjx_win_add_to_shadow(const void *adjoint, size_t count, adjx_type_t type,
                                     int target_rank, size_t target_disp, size_t target_count,
                                     adjx_type_t target_type, adjx_win_t win)
{
    ADJX_RETURN_LOCKED(add_to_shadow(adjoint, SHAPE, win));
}
