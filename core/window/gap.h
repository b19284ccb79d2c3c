/* The gaps between a tape's entries in which other ranks' accesses arrived. owner.h says what they
 * are for. */
#pragma once

#include "core/base/clock.h"
#include "core/window/ticket.h"

#define ADJX_NO_ENTRY ((adjx_entry_t)ADJX_UNDEFINED)

/* Where on the owner's tape an access arrived. */
typedef struct {
    /* The entries from here on were recorded later. In a call, this is the call's post. */
    adjx_entry_t entry;
    bool is_in_call;
    /* The entry below is a barrier that the origin had passed too, so the sweep need not wait. */
    bool follows_barrier;
    uint64_t peeks; /* adjx_peek_count then: a peek is a step of the sweep, but has no entry */
} adjx_place_t;

/* The accesses to one window that arrived at one place. */
typedef struct adjx_gap {
    adjx_place_t place;
    const adjx_tape_object_t *tape;
    const adjx_window_object_t *window; /* valid only while the gap has tickets */
    adjx_link_t tickets;
    uint64_t barriers; /* that the origins had recorded on the window's communicator */
    uint64_t passes;   /* how many of the owner's sweeps have reached the gap */
    size_t awaited;    /* tickets that have been reversed less often than that */
    int32_t label;     /* of the latest of those sweeps */
    /* A rank whose adjoint was applied when nothing was above the gap yet, or ADJX_PROC_NULL. */
    int early_rank;
    uint16_t context; /* of the window's communicator */
} adjx_gap_t;

/* A tape's gaps, sorted by place. */
typedef struct adjx_gaps {
    adjx_link_t link; /* in adjx_all_gaps */
    const adjx_tape_object_t *tape;
    adjx_gap_t **items;
    size_t count;
    size_t capacity;
    /* The sweep has released the adjoints of the items from the first index on, and has waited for
     * those from the second. */
    size_t passed_from;
    size_t awaited_from;
    adjx_entry_t
        stopped_at; /* where the latest call that reversed entries ended, or ADJX_NO_ENTRY */
    /* The callback directly above the next gap is running, and has polled for so long. */
    bool is_in_callback;
    adjx_stopwatch_t polling;
} adjx_gaps_t;

/* Of all tapes that have any. */
extern adjx_link_t adjx_all_gaps;

bool adjx_place_precedes(adjx_place_t place, adjx_place_t other);

/* The index of the first gap that does not precede the place. */
size_t adjx_gaps_find_from(const adjx_gaps_t *gaps, adjx_place_t place);

/* Finds a gap like `wanted` that a new ticket may join, or adds one. */
adjx_status_t adjx_gap_open(adjx_tape_object_t *tape, const adjx_gap_t *wanted,
                            adjx_gap_t **opened);

/* For a tape that loses its entries from `mark`. Releases the adjoints that were held for those
 * entries, and the caller serves them. */
void adjx_gaps_drop(adjx_tape_object_t *tape, adjx_entry_t mark, bool is_freed);

/* For a link in a gap's list. */
ADJX_INLINE adjx_ticket_t *adjx_gap_ticket(adjx_link_t *link)
{
    return ADJX_CONTAINER_OF(link, adjx_ticket_t, in_gap);
}
