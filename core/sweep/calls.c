/* The public calls that create, inspect, truncate and free tapes. */
#include "core/request/request.h"
#include "core/tape/peek.h"
#include "progress/call.h"

#include <stdlib.h>

static adjx_status_t tape_create(adjx_tape_t *tape)
{
    ADJX_REQUIRE(tape);
    adjx_tape_object_t *const object = malloc(sizeof *object);
    if (object == NULL)
        return ADJX_FAIL_MEMORY(sizeof *object, "a tape");
    adjx_tape_init(object);
    const adjx_status_t status = adjx_handle_insert(&adjx_tapes, object, &object->index);
    if (status == ADJX_OK)
        *tape = adjx_handle_of(&adjx_tapes, object->index);
    else
        free(object);
    return status;
}

adjx_status_t adjx_tape_create(adjx_tape_t *tape)
{
    ADJX_RETURN_LOCKED(tape_create(tape));
}

/* First ends the posts that are being executed again. */
static void drop_entries(adjx_tape_object_t *tape, adjx_entry_t mark)
{
    for (adjx_entry_t entry = mark; tape->was_replayed && entry < tape->count; entry++) {
        const uint32_t index = adjx_tape_record(tape, entry)->replay;
        if (index == 0 || adjx_tape_is_completion(tape, entry))
            continue;
        adjx_request_object_t *const request = adjx_handle_object(&adjx_requests, index);
        /* A receive that stayed posted would take a later message. */
        if (request->kind->cancel != NULL)
            request->kind->cancel(request);
        adjx_request_disown(request);
    }
    adjx_tape_drop_entries(tape, mark);
}

static void destroy(adjx_tape_object_t *tape)
{
    adjx_comms_stop_recording(tape);
    if (tape->gaps != NULL)
        adjx_rules[ADJX_RULE_LOCK]->before_drop(tape, 0, true);
    if (tape->open_posts != 0)
        adjx_requests_forget_tape(tape);
    const bool has_saved_much = tape->saved_bytes > ADJX_POOL_KEPT_BYTES;
    drop_entries(tape, 0);
    if (has_saved_much)
        adjx_pool_trim();
    adjx_tape_free_storage(tape);
    adjx_handle_remove(&adjx_tapes, tape->index);
    free(tape);
}

/* Dropping a send whose adjoint has come, and was never taken, is a fault. This takes in what has
 * arrived, so that the call which drops the entries is the one to report it. */
static adjx_status_t drop_and_check(adjx_tape_object_t *tape, adjx_entry_t mark, bool destroys)
{
    const bool was_healthy = adjx_driver.fault.status == ADJX_OK;
    if (tape->count > mark)
        adjx_driver_catch_up();
    if (destroys)
        destroy(tape);
    else
        drop_entries(tape, mark);
    return was_healthy && adjx_driver.fault.status != ADJX_OK ? adjx_driver_health() : ADJX_OK;
}

static adjx_status_t tape_free(adjx_tape_t *tape)
{
    ADJX_REQUIRE(tape);
    adjx_tape_object_t *object = NULL;
    ADJX_TRY(adjx_tape_find_idle(*tape, &object));
    *tape = ADJX_TAPE_NULL;
    return drop_and_check(object, 0, true);
}

adjx_status_t adjx_tape_free(adjx_tape_t *tape)
{
    ADJX_RETURN_LOCKED(tape_free(tape));
}

void adjx_tapes_close(void)
{
    for (uint32_t index = 0; index < adjx_tapes.capacity; index++)
        if (adjx_handle_object(&adjx_tapes, index) != NULL)
            destroy(adjx_handle_object(&adjx_tapes, index));
    adjx_handle_table_destroy(&adjx_tapes);
    adjx_peeks_close();
}

static adjx_status_t tape_truncate(adjx_tape_t handle, adjx_entry_t mark)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find_idle(handle, &tape));
    ADJX_TRY(adjx_tape_check_range(tape, mark, tape->count));
    return drop_and_check(tape, mark, false);
}

adjx_status_t adjx_tape_truncate(adjx_tape_t tape, adjx_entry_t mark)
{
    ADJX_RETURN_LOCKED(tape_truncate(tape, mark));
}

static adjx_status_t tape_mark(adjx_tape_t handle, adjx_entry_t *mark)
{
    ADJX_REQUIRE(mark);
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find(handle, &tape));
    *mark = tape->count;
    return ADJX_OK;
}

adjx_status_t adjx_tape_mark(adjx_tape_t tape, adjx_entry_t *mark)
{
    ADJX_RETURN_LOCKED(tape_mark(tape, mark));
}

static adjx_status_t set_paused(adjx_tape_t handle, bool pause)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find(handle, &tape));
    if (!pause && tape->pauses == 0)
        return ADJX_FAIL(ADJX_ERR_STATE, "the tape is not paused; pair each resume with a pause");
    tape->pauses = pause ? tape->pauses + 1 : tape->pauses - 1;
    return ADJX_OK;
}

adjx_status_t adjx_tape_pause(adjx_tape_t tape)
{
    ADJX_RETURN_LOCKED(set_paused(tape, true));
}

adjx_status_t adjx_tape_resume(adjx_tape_t tape)
{
    ADJX_RETURN_LOCKED(set_paused(tape, false));
}

static adjx_status_t set_label(adjx_tape_t handle, int label)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find_idle(handle, &tape));
    tape->label = label;
    return ADJX_OK;
}

adjx_status_t adjx_tape_set_label(adjx_tape_t tape, int label)
{
    ADJX_RETURN_LOCKED(set_label(tape, label));
}

static adjx_status_t tape_bytes(adjx_tape_t handle, size_t *bytes)
{
    ADJX_REQUIRE(bytes);
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find(handle, &tape));
    *bytes =
        tape->count * sizeof *tape->entries + adjx_arena_used(&tape->records) + tape->saved_bytes;
    return ADJX_OK;
}

adjx_status_t adjx_tape_bytes(adjx_tape_t tape, size_t *bytes)
{
    ADJX_RETURN_LOCKED(tape_bytes(tape, bytes));
}

static adjx_status_t get_entry(adjx_tape_t handle, adjx_entry_t entry, adjx_entry_kind_t *kind,
                               adjx_entry_t *post)
{
    adjx_tape_object_t *tape = NULL;
    ADJX_TRY(adjx_tape_find(handle, &tape));
    ADJX_TRY(adjx_tape_check_entry(tape, entry));
    if (post != NULL)
        *post = adjx_tape_post_of(tape, entry);
    if (kind != NULL && adjx_tape_is_completion(tape, entry))
        *kind = ADJX_ENTRY_COMPLETION;
    else if (kind != NULL)
        *kind = adjx_tape_record(tape, entry)->rule == ADJX_RULE_CALLBACK ? ADJX_ENTRY_CALLBACK
                                                                          : ADJX_ENTRY_POST;
    return ADJX_OK;
}

adjx_status_t adjx_tape_get_entry(adjx_tape_t tape, adjx_entry_t entry, adjx_entry_kind_t *kind,
                                  adjx_entry_t *post)
{
    ADJX_RETURN_LOCKED(get_entry(tape, entry, kind, post));
}
