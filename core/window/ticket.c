#include "core/window/ticket.h"

#include "core/base/queue_map.h"
#include "progress/call.h"
#include "transports/peer.h"

#include <stdlib.h>

/* Bytes of this rank's part. */
typedef struct {
    size_t begin;
    size_t end;
} range_t;

typedef struct {
    adjx_link_t in_window;
    adjx_link_t in_map;
    adjx_window_object_t *window;
    uint64_t key;
    uint64_t meetings;
    uint64_t collectives;
    range_t range;
    adjx_arrival_t *adjoint; /* while it waits for its turn */
    int origin;
    adjx_action_t action;
    bool follows;  /* the ticket before it is in its chain */
    bool has_turn; /* the one after it has been reversed since this one was */
    bool is_closed;
} ticket_t;

/* What the latest closed chains have touched. It outlasts their tickets. */
typedef struct adjx_history {
    uint64_t meetings;
    uint64_t collectives;               /* when the last of them was reversed */
    range_t ranges[][ADJX_ACTION_TAKE]; /* by origin, and by the action that ran forwards */
} history_t;

static adjx_queue_map_t tickets;

static uint64_t key_of(uint32_t peer, uint64_t token)
{
    return (uint64_t)peer << (64 - ADJX_PEER_BITS) ^ token;
}

static ticket_t *find(uint32_t peer, uint64_t token)
{
    adjx_link_t *const link = adjx_queue_map_first(&tickets, key_of(peer, token));
    return link != NULL ? ADJX_CONTAINER_OF(link, ticket_t, in_map) : NULL;
}

static ticket_t *ticket_at(const adjx_window_object_t *window, adjx_link_t *link)
{
    ADJX_ASSERT(link != NULL);
    return link != &window->tickets ? (ticket_t *)link : NULL;
}

static ticket_t *before(const ticket_t *ticket)
{
    return ticket->follows ? ticket_at(ticket->window, ticket->in_window.previous) : NULL;
}

static ticket_t *after(const ticket_t *ticket)
{
    ticket_t *const next = ticket_at(ticket->window, ticket->in_window.next);
    return next != NULL && next->follows ? next : NULL;
}

/* ---- Accesses that come too late ----
 * Nothing keeps one rank from starting its sweep while another is still going forwards. */

static range_t range_of(const adjx_window_object_t *window, const adjx_window_order_t *order)
{
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    if ((order->flags & ADJX_ORDER_MARK) != 0)
        return (range_t){0, window->parts[window->comm->group.rank].bytes};
    if (adjx_order_layout(order)->active_bytes != 0)
        adjx_layout_span(adjx_order_layout(order), order->count, &begin, &end);
    return (range_t){order->offset + (size_t)begin, order->offset + (size_t)end};
}

static adjx_status_t check_in_time(const ticket_t *ticket)
{
    const adjx_group_t *const group = &ticket->window->comm->group;
    const history_t *const history = ticket->window->reversed;
    if (history == NULL || ticket->meetings > history->meetings ||
        ticket->collectives > history->collectives)
        return ADJX_OK;
    for (int origin = 0; origin < group->size; origin++)
        for (adjx_action_t action = 0; action < ADJX_ACTION_TAKE; action++) {
            const range_t range = history->ranges[origin][action];
            const bool commutes = action == ticket->action && action != ADJX_ACTION_WRITE;
            if (origin != ticket->origin && !commutes &&
                adjx_max(range.begin, ticket->range.begin) < adjx_min(range.end, ticket->range.end))
                return ADJX_FAIL(ADJX_ERR_STATE,
                                 "rank %d accessed or synchronised rank %d's part of a window "
                                 "after rank %d had begun to reverse that; record a barrier on the "
                                 "window's communicator after the last access, unlock and sync",
                                 ticket->origin, group->rank, origin);
        }
    return ADJX_OK;
}

static void close_chain(ticket_t *last, history_t *history, uint64_t collectives)
{
    if (last->meetings > history->meetings || last->collectives > history->collectives) {
        memset(history->ranges, 0,
               (size_t)last->window->comm->group.size * sizeof *history->ranges);
        history->meetings = last->meetings;
    }
    if (last->meetings == history->meetings)
        history->collectives = adjx_max(history->collectives, collectives);
    for (ticket_t *ticket = last; ticket != NULL && !ticket->is_closed; ticket = before(ticket)) {
        range_t *const all = &history->ranges[ticket->origin][ticket->action];
        const range_t own = ticket->range;
        ticket->is_closed = true;
        if (ticket->meetings == history->meetings && own.begin != own.end)
            *all = all->begin == all->end
                       ? own
                       : (range_t){adjx_min(all->begin, own.begin), adjx_max(all->end, own.end)};
    }
}

/* ---- Turns ---- */

adjx_status_t adjx_ticket_issue(adjx_window_object_t *window, const adjx_arrival_t *arrival)
{
    const adjx_window_order_t *const order = adjx_order_in(arrival);
    ticket_t *const last = ticket_at(window, window->tickets.previous);
    const ticket_t issued = {
        .window = window,
        .key = key_of(arrival->header.source, arrival->header.token),
        .meetings = order->meetings,
        .collectives = order->collectives,
        .range = range_of(window, order),
        .origin = order->origin,
        .action = (adjx_action_t)order->action,
        .follows = last != NULL && !last->is_closed && last->meetings == order->meetings,
    };
    ADJX_TRY(check_in_time(&issued));
    if (window->reversed == NULL)
        window->reversed = calloc(1, sizeof(history_t) + (size_t)window->comm->group.size *
                                                             sizeof *window->reversed->ranges);
    ticket_t *const ticket = window->reversed != NULL && adjx_queue_map_reserve(&tickets, 1)
                                 ? adjx_pool_get(sizeof *ticket)
                                 : NULL;
    if (ticket == NULL)
        return ADJX_FAIL_MEMORY(sizeof *ticket, "the order of a window's accesses");
    *ticket = issued;
    adjx_queue_map_push(&tickets, ticket->key, &ticket->in_map);
    adjx_list_append(&window->tickets, &ticket->in_window);
    window->references++;
    return ADJX_OK;
}

/* Takes NULL. */
static adjx_arrival_t *release_if_due(ticket_t *ticket)
{
    if (ticket == NULL || ticket->adjoint == NULL || (!ticket->has_turn && after(ticket) != NULL))
        return NULL;
    adjx_arrival_t *const adjoint = ticket->adjoint;
    ticket->adjoint = NULL;
    ticket->has_turn = false;
    close_chain(ticket, ticket->window->reversed, adjx_order_in(adjoint)->collectives);
    return adjoint;
}

adjx_arrival_t *adjx_ticket_await_turn(adjx_arrival_t *adjoint)
{
    ticket_t *const ticket = find(adjoint->header.source, adjx_order_in(adjoint)->ticket);
    if (ticket == NULL)
        return adjoint;
    ticket->adjoint = adjoint;
    return release_if_due(ticket);
}

adjx_arrival_t *adjx_ticket_pass_turn(const adjx_arrival_t *adjoint)
{
    const ticket_t *const ticket = find(adjoint->header.source, adjx_order_in(adjoint)->ticket);
    ticket_t *const earlier = ticket != NULL ? before(ticket) : NULL;
    if (earlier != NULL)
        earlier->has_turn = true;
    return release_if_due(earlier);
}

static void destroy(ticket_t *ticket)
{
    adjx_queue_map_remove(&tickets, ticket->key, &ticket->in_map);
    adjx_list_remove(&ticket->in_window);
    adjx_pool_put(ticket, sizeof *ticket);
}

void adjx_ticket_take_back(const adjx_header_t *header, adjx_arrival_t *freed[2])
{
    ticket_t *const ticket = find(header->source, header->token);
    freed[0] = freed[1] = NULL;
    if (ticket == NULL)
        return;
    adjx_window_object_t *const window = ticket->window;
    ticket_t *const earlier = before(ticket);
    ticket_t *const later = after(ticket);
    if (earlier != NULL)
        earlier->has_turn |= ticket->has_turn;
    if (later != NULL)
        later->follows = ticket->follows;
    freed[0] = ticket->adjoint;
    destroy(ticket);
    freed[1] = release_if_due(earlier);
    adjx_window_release(window);
}

void adjx_tickets_abandon(adjx_window_object_t *window)
{
    ADJX_LIST_EACH (link, &window->tickets) {
        ticket_t *const ticket = ticket_at(window, link);
        if (ticket->adjoint != NULL)
            adjx_arrival_free(ticket->adjoint);
        destroy(ticket);
    }
    free(window->reversed);
}

void adjx_tickets_close(void)
{
    adjx_queue_map_destroy(&tickets);
}
