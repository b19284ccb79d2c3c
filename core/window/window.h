/* Windows: each rank's part, and how this rank reaches it. */
#pragma once

#include "core/collective/terms.h"
#include "core/object/request.h"
#include "core/protocol/region.h"

typedef struct {
    size_t bytes;
    size_t disp_unit;
    uint32_t index; /* of the window, on that rank */
    bool has_shadow;
    /* As mapped here; NULL unless both that exist are. */
    char *values;
    char *shadow;
    adjx_mapping_t *mappings[2];
} adjx_window_part_t;

typedef struct adjx_window_object {
    adjx_comm_object_t *comm;
    MPI_Comm mpi; /* fences have their own, so their order against collectives is free */
    size_t width;
    size_t references; /* the handle, requests and tape records */
    adjx_win_t handle;
    uint32_t index;
    bool is_in_epoch;
    adjx_link_t open_accesses;             /* this rank's requests, until the next fence */
    size_t unanswered;                     /* accesses whose replies are awaited */
    bool has_sent_additions;               /* since the last fence */
    const adjx_tape_object_t *unfenced_by; /* whose callback has added to a shadow since then */
    bool has_leftovers;                    /* those additions belong to a sweep that failed */
    adjx_term_t widths; /* of this rank's derivatives since the last fence, if it has_widths */
    bool has_widths;
    adjx_link_t additions; /* from any rank, until the next fence */
    void *allocated[2];
    adjx_region_t *common_region; /* on rank 0 of a window laid end to end */
    struct adjx_window_object *next_dead;
    adjx_window_part_t parts[];
} adjx_window_object_t;

extern const adjx_rule_t adjx_access_rule;
extern const adjx_rule_t adjx_fence_rule;
extern adjx_handle_table_t adjx_windows;

void adjx_window_release(adjx_window_object_t *window);
void adjx_windows_close(void);

/* Also finds a window that was freed, as long as a tape holds it. NULL if there is none. */
adjx_window_object_t *adjx_window_find_held(adjx_win_t handle);

/* Whether a window that has not been freed includes any of this memory. */
bool adjx_windows_expose(const void *memory, size_t bytes);

/* For an access with derivatives. The next fence compares its width with those of all ranks. */
void adjx_window_note_width(adjx_window_object_t *window, size_t width);

/* Collective: waits for all ranks to be freeing the window. It is a fault if one is at a fence. */
adjx_status_t adjx_window_gather_to_free(const adjx_window_object_t *window);

/* Waits for the window's open accesses, in the order posted. */
adjx_status_t adjx_window_complete_accesses(adjx_window_object_t *window);

/* Whether each open access is unrecorded, or recorded on `tape`. */
bool adjx_window_accesses_are_on(const adjx_window_object_t *window,
                                 const adjx_tape_object_t *tape);

ADJX_INLINE adjx_status_t adjx_window_find(adjx_win_t handle, adjx_window_object_t **window)
{
    *window = adjx_handle_find(&adjx_windows, handle);
    return ADJX_LIKELY(*window != NULL) ? ADJX_OK : ADJX_FAIL_HANDLE(handle, "win");
}

ADJX_INLINE adjx_status_t adjx_window_check_width(const adjx_window_object_t *window, size_t width)
{
    if (width <= window->width)
        return ADJX_OK;
    return ADJX_FAIL(
        ADJX_ERR_ARGUMENT,
        "the width is %zu, and the window's shadow has room for %zu; create it with a _vector call",
        width, window->width);
}
