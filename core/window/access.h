/* One read or write of a window's part. The origin does it itself where the part is mapped, and
 * otherwise asks the target's driver. Additions always go to the target, which applies them in a
 * fixed order at the next fence, so the bits are the same over any transport. */
#pragma once

#include "core/types/cursor.h"
#include "core/window/window.h"

typedef enum {
    ADJX_ACTION_WRITE,
    ADJX_ACTION_ADD,
    ADJX_ACTION_READ,
    ADJX_ACTION_TAKE /* read, and zero */
} adjx_action_t;

/* The place in the target's part. */
typedef struct {
    adjx_window_object_t *window;
    adjx_layout_t *layout;
    size_t offset;
    size_t count;
    int rank;
} adjx_target_t;

/* The origin's values or shadows. With no data, zeros are sent and what comes is dropped. */
typedef struct {
    adjx_cursor_t cursor;
    size_t bytes; /* 0 if this half does not travel */
} adjx_half_t;

typedef struct adjx_access {
    adjx_link_t link;
    adjx_target_t target;
    adjx_action_t action;
    adjx_op_t op; /* for adding values */
    size_t width;
    adjx_half_t halves[2];
    bool zeroes_origin;                       /* its shadow, as it is sent */
    void (*done)(struct adjx_access *access); /* may be NULL */
} adjx_access_t;

/* Unless it fails, `done` runs now or later; until then the access counts in window->unanswered. */
adjx_status_t adjx_access_start(adjx_access_t *access);

adjx_status_t adjx_access_on_packet(const adjx_header_t *header, size_t packet_bytes);

/* By origin rank, and then in the order started. Calls MPI. */
adjx_status_t adjx_additions_apply(adjx_window_object_t *window, bool includes_adjoints);
void adjx_additions_discard(adjx_window_object_t *window);

void adjx_accesses_close(void);
