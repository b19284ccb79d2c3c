/* One read or write of a window's part, at its origin. The origin does it itself where the part is
 * mapped, and otherwise asks the target's driver. Additions and tickets always go to the target. */
#pragma once

#include "core/window/rma_header.h"

/* The place in the target's part. */
typedef struct {
    adjx_window_object_t *window;
    adjx_window_object_t *shadows; /* whose values are the shadows; NULL for the window's own */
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
    unsigned flags;                           /* of its RMA header */
    int32_t label;                            /* of the sweep, if it reverses a ticket */
    uint64_t ticket;                          /* that it reverses, or that its start has taken */
    uint64_t token;                           /* of its request to the target; set by its start */
    bool may_be_overtaken;                    /* set by its start */
} adjx_access_t;

/* Unless it fails, `done` runs now or later; until then the access counts in window->unanswered. */
adjx_status_t adjx_access_start(adjx_access_t *access);

/* An access that belongs to no request. What it reads of the shadow lands in it. */
typedef struct {
    adjx_access_t access;
    bool is_wanted;
    bool is_done;
    size_t bytes;
    _Alignas(ADJX_CACHE_LINE) char fetched[];
} adjx_detached_access_t;

/* Unless it fails, drop *detached afterwards, whether it is done or not. */
adjx_status_t adjx_detached_access_start(const adjx_access_t *access,
                                         adjx_detached_access_t **detached);
void adjx_detached_access_drop(adjx_detached_access_t *detached);

/* `what` is such as "a lock on". */
adjx_status_t adjx_detached_access_await(const adjx_detached_access_t *detached, const char *what);

/* Tells the target that a ticket will not be reversed again. Takes 0 for none. */
void adjx_ticket_return(const adjx_window_object_t *window, int rank, uint64_t ticket);

/* For a sweep that cannot reverse a ticket. Other ranks would wait for it, so this is a fault. */
adjx_status_t adjx_ticket_fail(const adjx_failure_t *cause) ADJX_COLD;

adjx_status_t adjx_access_on_packet(const adjx_header_t *header, size_t packet_bytes);
void adjx_accesses_close(void);
