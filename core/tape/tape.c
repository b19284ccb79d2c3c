/* Tapes as storage: creating, inspecting, truncating and freeing them. */
#include "core/tape/tape.h"

#include "core/request/request.h"
#include "core/tape/peek.h"
#include "progress/call.h"

#include <stdlib.h>
#include <sys/mman.h>

const adjx_rule_t *adjx_rules[ADJX_RULE_END] = {[ADJX_RULE_CALLBACK] = &adjx_callback_rule};

adjx_handle_table_t adjx_tapes = ADJX_HANDLE_TABLE_INIT(ADJX_HANDLE_TAPE);

bool adjx_has_windows;

size_t adjx_waiting_adjoints;

static uint64_t latest_epoch;

static adjx_status_t grow_entries(adjx_tape_object_t *tape)
{
    const size_t capacity = adjx_max(2 * tape->capacity, 512);
    const size_t bytes = capacity * sizeof *tape->entries;
    /* mremap moves pages without copying them, so an entry costs the same on a tape of any size. */
    void *const entries =
        tape->entries == NULL
            ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
            : mremap(tape->entries, tape->capacity * sizeof *tape->entries, bytes, MREMAP_MAYMOVE);
    if (entries == MAP_FAILED)
        return ADJX_FAIL_MEMORY(bytes, "the tape's entries");
    (void)madvise(entries, bytes, MADV_HUGEPAGE);
    tape->entries = entries;
    tape->capacity = capacity;
    return ADJX_OK;
}

ADJX_COLD adjx_status_t adjx_tape_make_room(adjx_tape_object_t *tape, size_t bytes)
{
    if (tape->is_busy)
        return ADJX_FAIL_BUSY();
    if (!adjx_tape_has_room(tape, ADJX_MOST_RESERVED, 0))
        ADJX_TRY(grow_entries(tape));
    return adjx_tape_has_room(tape, 0, bytes) || adjx_arena_advance(&tape->records, bytes)
               ? ADJX_OK
               : ADJX_FAIL_MEMORY(bytes, "a tape entry");
}

/* Ends what is still under way for a record that is being dropped. */
static ADJX_COLD void abandon(adjx_tape_object_t *tape, const adjx_record_t *record)
{
    if (record->replay != 0) {
        adjx_request_object_t *const request = adjx_handle_object(&adjx_requests, record->replay);
        /* A receive that stayed posted would take a later message. */
        if (request->kind->cancel != NULL)
            request->kind->cancel(request);
        adjx_request_disown(request);
    }
    if ((record->flags & ADJX_RECORD_REVERSING) != 0) {
        tape->half_reversed--;
        adjx_expectations_end(1);
    }
    if ((record->flags & ADJX_RECORD_PEEKED) != 0)
        adjx_peek_forget(tape, record);
}

void adjx_tape_drop_entries(adjx_tape_object_t *tape, adjx_entry_t mark)
{
    if (ADJX_UNLIKELY(tape->gaps != NULL))
        adjx_rules[ADJX_RULE_LOCK]->before_drop(tape, mark, false);
    const adjx_entry_word_t *const entries = tape->entries;
    void *const oldest = mark < tape->count ? (void *)entries[mark] : NULL;
    /* A waiting adjoint is a fault if its send is among those dropped. */
    if (tape->half_reversed != 0 || adjx_waiting_adjoints != 0)
        tape->owners_end = tape->count;
    tape->is_busy = true;
    for (adjx_entry_t end = tape->owners_end; end > mark; end--) {
        if ((entries[end - 1] & 1) != 0)
            continue;
        adjx_record_t *const record = (adjx_record_t *)entries[end - 1];
        tape->count = end;
        if (ADJX_UNLIKELY((record->replay |
                           (record->flags & (ADJX_RECORD_REVERSING | ADJX_RECORD_PEEKED))) != 0))
            abandon(tape, record);
        adjx_rules[record->rule]->release(record);
    }
    tape->count = adjx_min(tape->count, mark);
    tape->owners_end = adjx_min(tape->owners_end, mark);
    tape->epoch = ++latest_epoch;
    tape->is_busy = false;
    tape->has_late_shadows &= mark != 0;
    if (ADJX_UNLIKELY(tape->checker != NULL))
        tape->checker->drop(tape, mark);
    if (oldest != NULL)
        adjx_arena_rewind(&tape->records, oldest);
}

ADJX_COLD void adjx_tape_withdraw_post(adjx_tape_object_t *tape)
{
    adjx_tape_drop_entries(tape, tape->count - 1);
    tape->open_posts--;
}

adjx_status_t adjx_tape_check_bounds(const adjx_tape_object_t *tape, adjx_entry_t begin,
                                     adjx_entry_t end)
{
    if (begin > end || end > tape->count)
        return ADJX_FAIL(
            ADJX_ERR_ARGUMENT,
            "the range is %zu to %zu, and the tape has %zu entries; take marks from adjx_tape_mark",
            begin, end, tape->count);
    return ADJX_OK;
}

adjx_status_t adjx_tape_check_range(const adjx_tape_object_t *tape, adjx_entry_t begin,
                                    adjx_entry_t end)
{
    ADJX_TRY(adjx_tape_check_bounds(tape, begin, end));
    if (begin == 0 && end == tape->count && tape->open_posts == 0)
        return ADJX_OK;
    size_t open = 0;
    for (adjx_entry_t entry = begin; entry < end; entry++) {
        const adjx_entry_t post = adjx_tape_post_of(tape, entry);
        const adjx_record_t *const record = adjx_tape_record(tape, entry);
        if (post < begin)
            return ADJX_FAIL(ADJX_ERR_STATE,
                             "the request posted at entry %zu was still open at mark %zu; complete "
                             "requests before taking a mark",
                             post, begin);
        if (record->rule == ADJX_RULE_CALLBACK)
            continue;
        if ((record->flags & ADJX_RECORD_COMPLETED) == 0)
            return ADJX_FAIL(ADJX_ERR_STATE,
                             "the request posted at entry %zu is still open; wait for it first",
                             post);
        open = post == entry ? open + 1 : open - 1;
    }
    if (open != 0)
        return ADJX_FAIL(ADJX_ERR_STATE,
                         "%zu request(s) of the range were still open at mark %zu; complete "
                         "requests before taking a mark",
                         open, end);
    return ADJX_OK;
}

static adjx_status_t tape_create(adjx_tape_t *tape)
{
    ADJX_REQUIRE(tape);
    adjx_tape_object_t *const object = calloc(1, sizeof *object);
    if (object == NULL)
        return ADJX_FAIL_MEMORY(sizeof *object, "a tape");
    object->epoch = ++latest_epoch;
    adjx_list_init(&object->held);
    adjx_list_init(&object->loans);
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

static void destroy(adjx_tape_object_t *tape)
{
    adjx_comms_stop_recording(tape);
    if (tape->gaps != NULL)
        adjx_rules[ADJX_RULE_LOCK]->before_drop(tape, 0, true);
    if (tape->open_posts != 0)
        adjx_requests_forget_tape(tape);
    const bool has_saved_much = tape->saved_bytes > ADJX_POOL_KEPT_BYTES;
    adjx_tape_drop_entries(tape, 0);
    if (has_saved_much)
        adjx_pool_trim();
    adjx_arena_destroy(&tape->records);
    if (tape->entries != NULL)
        (void)munmap(tape->entries, tape->capacity * sizeof *tape->entries);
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
        adjx_tape_drop_entries(tape, mark);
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
