#include "core/window/operation.h"

#include "core/collective/operator.h"

static adjx_status_t check_range(size_t target_disp, adjx_target_t *target)
{
    const adjx_window_part_t *const part = &target->window->parts[target->rank];
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    const bool is_plausible = target_disp <= ADJX_MAX_BYTES / part->disp_unit &&
                              target->count <= target->layout->max_count;
    target->offset = target_disp * part->disp_unit;
    if (is_plausible)
        adjx_layout_span(target->layout, target->count, &begin, &end);
    if (!is_plausible ||
        (end != begin && ((ptrdiff_t)target->offset + begin < 0 ||
                          (ptrdiff_t)target->offset + end > (ptrdiff_t)part->bytes)))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "target_disp %zu with target_count %zu is out of range: rank %d exposes "
                         "%zu bytes, in units of %zu",
                         target_disp, target->count, target->rank, part->bytes, part->disp_unit);
    return ADJX_OK;
}

static adjx_status_t describe_shapes(const adjx_descriptor_t *descriptor,
                                     adjx_rma_operation_t *operation)
{
    const bool gets = operation->action == ADJX_ACTION_READ;
    const adjx_shape_t *const origin = gets ? &descriptor->y : &descriptor->x;
    const adjx_shape_t *const remote = gets ? &descriptor->x : &descriptor->y;
    adjx_target_t *const target = &operation->target;
    operation->count = origin->count;
    target->count = remote->count;
    ADJX_TRY(adjx_layout_find(origin->type, "type", &operation->layout));
    ADJX_TRY(adjx_layout_find(remote->type, "target_type", &target->layout));
    if (target->rank == ADJX_PROC_NULL) {
        operation->count = target->count = 0;
        return ADJX_OK;
    }
    ADJX_TRY(adjx_comm_check_rank(target->window->comm, target->rank, "target_rank"));
    ADJX_TRY(check_range(descriptor->target_disp, target));
    const adjx_layout_t *const here = operation->layout;
    const adjx_layout_t *const there = target->layout;
    const size_t bytes = target->count * there->bytes;
    if (operation->count > here->max_count || operation->count * here->bytes != bytes ||
        adjx_rma_shadow_bytes(operation, 1) != target->count * there->active_bytes ||
        (bytes != 0 && here->active_element != there->active_element))
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the origin has %zu items of %zu bytes (%s) and the target %zu of %zu "
                         "(%s); make them agree",
                         operation->count, here->bytes, adjx_elements[here->element].name,
                         target->count, there->bytes, adjx_elements[there->element].name);
    return ADJX_OK;
}

static adjx_status_t check_operator(const adjx_rma_operation_t *operation)
{
    adjx_reduction_t reduction;
    ADJX_TRY(adjx_reduction_resolve(operation->op, operation->target.layout, &reduction));
    if (reduction.op->native == NULL || reduction.op->averages)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "op is %s, which an accumulate cannot apply; use a collective",
                         reduction.op->name);
    return ADJX_OK;
}

static adjx_status_t find_shadows(adjx_win_t dwin, adjx_target_t *target)
{
    if (dwin == ADJX_WIN_NULL)
        return ADJX_OK;
    ADJX_TRY(adjx_window_find(dwin, &target->shadows));
    if (target->shadows == target->window || target->shadows->comm != target->window->comm)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the shadow window must be another window on the same communicator");
    return ADJX_OK;
}

adjx_status_t adjx_rma_describe(const adjx_descriptor_t *descriptor, adjx_window_object_t *window,
                                adjx_rma_operation_t *operation)
{
    const bool adds = descriptor->kind == ADJX_KIND_ACCUMULATE;
    *operation = (adjx_rma_operation_t){.target = {window, .rank = descriptor->rank},
                                        .action = adds ? ADJX_ACTION_ADD : ADJX_ACTION_WRITE,
                                        .op = adds ? descriptor->op : ADJX_SUM};
    if (descriptor->kind == ADJX_KIND_GET)
        operation->action = ADJX_ACTION_READ;
    ADJX_TRY(find_shadows(descriptor->dwin, &operation->target));
    ADJX_TRY(describe_shapes(descriptor, operation));
    return adds ? check_operator(operation) : ADJX_OK;
}

adjx_status_t adjx_rma_check_width(const adjx_rma_operation_t *operation, size_t width)
{
    const adjx_target_t *const target = &operation->target;
    const size_t room = target->window->width;
    if (width == 0)
        return ADJX_OK;
    if (target->shadows != NULL && target->rank != ADJX_PROC_NULL) {
        const size_t has = target->shadows->parts[target->rank].bytes;
        const size_t needs = target->window->parts[target->rank].bytes * width;
        return has == needs ? ADJX_OK
                            : ADJX_FAIL(ADJX_ERR_ARGUMENT,
                                        "the shadow window has %zu bytes on rank %d; give it %zu",
                                        has, target->rank, needs);
    }
    if (target->shadows == NULL && width > room)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the width is %zu, and the window's shadow has room for %zu; create it "
                         "with a _vector call",
                         width, room);
    /* No fence compares the ranks' widths there. */
    if (target->shadows == NULL && operation->is_locked && width != room)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the width is %zu, and the window's is %zu; under a lock, use the same",
                         width, room);
    return ADJX_OK;
}

void adjx_rma_retain(const adjx_rma_operation_t *operation)
{
    operation->target.window->references++;
    if (operation->target.shadows != NULL)
        operation->target.shadows->references++;
    operation->target.layout->references++;
    operation->layout->references++;
}

void adjx_rma_release(const adjx_rma_operation_t *operation)
{
    adjx_layout_release(operation->layout);
    adjx_layout_release(operation->target.layout);
    if (operation->target.shadows != NULL)
        adjx_window_release(operation->target.shadows);
    adjx_window_release(operation->target.window);
}
