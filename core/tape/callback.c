/* Entries that hold the adjoint of the caller's own arithmetic. */
#include "core/tape/tape.h"
#include "core/types/layout.h"
#include "progress/call.h"

#include <stdalign.h>
#include <string.h>

/* The caller's data follows, aligned. */
typedef struct {
    adjx_record_t head;
    adjx_status_t (*adjoint)(void *data);
    adjx_status_t (*adjoint_with_width)(void *data, size_t width);
    void (*destroy)(void *data);
} callback_record_t;

static void *data_of(const callback_record_t *record)
{
    return (void *)adjx_round_up((uintptr_t)(record + 1), alignof(max_align_t));
}

adjx_status_t adjx_callback_run(adjx_record_t *record, size_t width)
{
    const callback_record_t *const callback = (const callback_record_t *)record;
    if (callback->adjoint != NULL)
        return callback->adjoint(data_of(callback));
    return callback->adjoint_with_width(data_of(callback), width);
}

static void release(adjx_record_t *record)
{
    const callback_record_t *const callback = (const callback_record_t *)record;
    if (callback->destroy == NULL)
        return;
    const char *const call = adjx_current_call;
    adjx_driver_leave();
    callback->destroy(data_of(callback));
    adjx_driver_enter();
    adjx_current_call = call;
}

const adjx_rule_t adjx_callback_rule = {.release = release};

static adjx_status_t push(adjx_tape_t handle, const callback_record_t *callback, const void *data,
                          size_t size)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find(handle, &tape));
    if (callback->adjoint == NULL && callback->adjoint_with_width == NULL)
        return ADJX_FAIL_NULL("adjoint");
    if (size > 0)
        ADJX_REQUIRE(data);
    if (size > ADJX_MAX_BYTES)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "size is %zu; an entry holds at most %zu bytes", size,
                         ADJX_MAX_BYTES);
    if (tape->pauses != 0 && callback->destroy == NULL)
        return ADJX_OK;

    adjx_record_t *head = NULL;
    const size_t padding = alignof(max_align_t) - alignof(callback_record_t);
    ADJX_TRY(adjx_tape_append(tape, ADJX_RULE_CALLBACK,
                              sizeof *callback + padding + adjx_round_up(size, 8), &head));
    callback_record_t *const record = (callback_record_t *)head;
    *record = *callback;
    if (size > 0)
        memcpy(data_of(record), data, size);
    if (callback->destroy != NULL)
        tape->owners_end = tape->count;
    if (tape->pauses != 0)
        adjx_tape_drop_entries(tape, tape->count - 1);
    return ADJX_OK;
}

adjx_status_t adjx_tape_push(adjx_tape_t tape, adjx_status_t (*adjoint)(void *data),
                             const void *data, size_t size)
{
    const callback_record_t callback = {{.rule = ADJX_RULE_CALLBACK}, .adjoint = adjoint};
    ADJX_RETURN_LOCKED(push(tape, &callback, data, size));
}

adjx_status_t adjx_tape_push_full(adjx_tape_t tape,
                                  adjx_status_t (*adjoint)(void *data, size_t width),
                                  void (*destroy)(void *data), const void *data, size_t size)
{
    const callback_record_t callback = {
        {.rule = ADJX_RULE_CALLBACK}, .adjoint_with_width = adjoint, .destroy = destroy};
    ADJX_RETURN_LOCKED(push(tape, &callback, data, size));
}
