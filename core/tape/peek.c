#include "core/tape/peek.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"

typedef struct {
    adjx_link_t by_record;
    adjx_link_t held; /* in its tape's list, or else alone */
    adjx_entry_t post;
    adjx_entry_t place;
    uint64_t serial; /* orders the peeks that share a place */
} peek_t;

static adjx_queue_map_t peeks;

uint64_t adjx_peek_count;

static peek_t *peek_of(const adjx_record_t *record)
{
    return (peek_t *)adjx_queue_map_first(&peeks, (uintptr_t)record);
}

static peek_t *held_at(adjx_link_t *link)
{
    return ADJX_CONTAINER_OF(link, peek_t, held);
}

static void update_held_place(adjx_tape_object_t *tape)
{
    tape->held_place = adjx_list_is_empty(&tape->held) ? 0 : held_at(tape->held.next)->place;
}

adjx_status_t adjx_peek_note(adjx_tape_object_t *tape, adjx_entry_t post)
{
    peek_t *const peek = adjx_queue_map_reserve(&peeks, 1) ? adjx_pool_get(sizeof *peek) : NULL;
    if (peek == NULL)
        return ADJX_FAIL_MEMORY(sizeof *peek, "a tape entry");
    adjx_record_t *const record = adjx_tape_record(tape, post);
    *peek = (peek_t){.post = post, .place = tape->count, .serial = ++adjx_peek_count};
    adjx_list_init(&peek->held);
    adjx_queue_map_push(&peeks, (uintptr_t)record, &peek->by_record);
    record->flags |= ADJX_RECORD_PEEKED;
    tape->owners_end = adjx_max(tape->owners_end, post + 1);
    return ADJX_OK;
}

adjx_entry_t adjx_peek_place(const adjx_record_t *record)
{
    return peek_of(record)->place;
}

/* Waits usually come in the order of their peeks, so the search ends at once. */
ADJX_COLD void adjx_peek_hold(adjx_tape_object_t *tape, const adjx_record_t *record)
{
    peek_t *const peek = peek_of(record);
    adjx_link_t *older = &tape->held;
    while (older->previous != &tape->held && held_at(older->previous)->serial < peek->serial)
        older = older->previous;
    adjx_list_append(older, &peek->held);
    update_held_place(tape);
}

static void let_go(adjx_tape_object_t *tape, peek_t *peek)
{
    adjx_list_remove(&peek->held);
    adjx_list_init(&peek->held);
    update_held_place(tape);
}

uint64_t adjx_peek_next_serial(const adjx_tape_object_t *tape)
{
    return held_at(tape->held.next)->serial;
}

adjx_entry_t adjx_peek_release_next(adjx_tape_object_t *tape)
{
    peek_t *const peek = held_at(tape->held.next);
    let_go(tape, peek);
    return peek->post;
}

void adjx_peek_forget(adjx_tape_object_t *tape, const adjx_record_t *record)
{
    peek_t *const peek = (peek_t *)adjx_queue_map_pop(&peeks, (uintptr_t)record);
    let_go(tape, peek);
    adjx_pool_put(peek, sizeof *peek);
}

void adjx_peeks_close(void)
{
    adjx_queue_map_destroy(&peeks);
}
