/* Running a tape's entries forwards again. */
#include "core/request/request.h"
#include "core/sweep/entry_order.h"
#include "progress/call.h"

static adjx_status_t execute_post(adjx_tape_object_t *tape, adjx_entry_t entry,
                                  const adjx_buffers_t *buffers, size_t width)
{
    adjx_record_t *const record = adjx_tape_record(tape, entry);
    ADJX_TRY(adjx_check_not_replaying(record, entry));
    ADJX_TRY(adjx_check_not_reversing(record, entry));
    adjx_request_object_t *request = NULL;
    ADJX_TRY(adjx_rules[record->rule]->repeat(record, buffers, width, &request));
    request->tape = tape;
    request->record = record;
    request->post = ADJX_UNDEFINED;
    adjx_request_t handle = ADJX_REQUEST_NULL;
    ADJX_TRY(adjx_request_launch(request, &handle));
    record->replay = request->index;
    tape->was_replayed = true;
    return ADJX_OK;
}

static adjx_status_t execute_completion(adjx_record_t *record, adjx_entry_t entry)
{
    if (record->replay == 0)
        return ADJX_FAIL(ADJX_ERR_STATE, "entry %zu is a completion; execute its post first",
                         entry);
    adjx_request_object_t *const request = adjx_handle_object(&adjx_requests, record->replay);
    ADJX_TRY(adjx_request_await(request));
    record->replay = 0;
    return adjx_request_complete(request, NULL);
}

static adjx_status_t execute_entry(adjx_tape_t handle, adjx_entry_t entry,
                                   const adjx_buffers_t *buffers, size_t width)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find_idle(handle, &tape));
    ADJX_TRY(adjx_tape_check_entry(tape, entry));
    ADJX_TRY(adjx_check_closed(tape, entry));
    ADJX_TRY(adjx_check_width(width, 0));
    if (adjx_tape_is_callback(tape, entry))
        return ADJX_OK;
    if (adjx_tape_is_completion(tape, entry))
        return execute_completion(adjx_tape_record(tape, entry), entry);
    return execute_post(tape, entry, buffers, width);
}

adjx_status_t adjx_tape_execute_entry(adjx_tape_t tape, adjx_entry_t entry, const void *x, void *dx,
                                      void *y, void *dy, size_t width)
{
    const adjx_buffers_t buffers = {x, dx, y, dy};
    ADJX_RETURN_LOCKED(execute_entry(tape, entry, &buffers, width));
}
