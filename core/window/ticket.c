#include "core/window/ticket.h"

#include "core/base/queue_map.h"
#include "core/window/owner.h"
#include "progress/call.h"
#include "transports/ucx/peer.h"

#include <stdlib.h>

/* What the latest closed chains have touched. It outlasts their tickets. */
typedef struct adjx_history {
    uint64_t barriers;
    uint64_t collectives; /* when the last of them was reversed */
    adjx_byte_range_t ranges[]
                            [ADJX_ACTION_TAKE]; /* by origin, and by the action that ran forwards */
} history_t;

static adjx_queue_map_t tickets;

static uint64_t key_of(uint32_t peer, uint64_t token)
{
    return (uint64_t)peer << (64 - ADJX_PEER_BITS) ^ token;
}

static adjx_ticket_t *find(uint32_t peer, uint64_t token)
{
    adjx_link_t *const link = adjx_queue_map_first(&tickets, key_of(peer, token));
    return link != NULL ? ADJX_CONTAINER_OF(link, adjx_ticket_t, in_map) : NULL;
}

static adjx_ticket_t *ticket_at(const adjx_window_object_t *window, adjx_link_t *link)
{
    ADJX_ASSERT(link != NULL);
    return link != &window->tickets ? (adjx_ticket_t *)link : NULL;
}

static adjx_ticket_t *before(const adjx_ticket_t *ticket)
{
    return ticket->follows ? ticket_at(ticket->window, ticket->in_window.previous) : NULL;
}

static adjx_ticket_t *after(const adjx_ticket_t *ticket)
{
    adjx_ticket_t *const next = ticket_at(ticket->window, ticket->in_window.next);
    return next != NULL && next->follows ? next : NULL;
}

/* ---- Accesses that come too late ----
 * Nothing keeps one rank from starting its sweep while another is still going forwards. */

static adjx_byte_range_t range_of(const adjx_window_object_t *window, const adjx_rma_header_t *rma)
{
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    if ((rma->flags & ADJX_RMA_MARK) != 0)
        return (adjx_byte_range_t){0, window->parts[window->comm->group.rank].bytes};
    if (adjx_rma_target_layout(rma)->active_bytes != 0)
        adjx_layout_span(adjx_rma_target_layout(rma), rma->count, &begin, &end);
    return (adjx_byte_range_t){rma->offset + (size_t)begin, rma->offset + (size_t)end};
}

static adjx_status_t check_in_time(const adjx_ticket_t *ticket)
{
    const adjx_group_t *const group = &ticket->window->comm->group;
    const history_t *const history = ticket->window->reversed;
    if (history == NULL || ticket->barriers > history->barriers ||
        ticket->collectives > history->collectives)
        return ADJX_OK;
    for (int origin = 0; origin < group->size; origin++)
        for (adjx_action_t action = 0; action < ADJX_ACTION_TAKE; action++) {
            const adjx_byte_range_t range = history->ranges[origin][action];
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

static void close_chain(adjx_ticket_t *last, history_t *history, uint64_t collectives)
{
    if (last->barriers > history->barriers || last->collectives > history->collectives) {
        memset(history->ranges, 0,
               (size_t)last->window->comm->group.size * sizeof *history->ranges);
        history->barriers = last->barriers;
    }
    if (last->barriers == history->barriers)
        history->collectives = adjx_max(history->collectives, collectives);
    for (adjx_ticket_t *ticket = last; ticket != NULL && !ticket->is_closed;
         ticket = before(ticket)) {
        adjx_byte_range_t *const all = &history->ranges[ticket->origin][ticket->action];
        const adjx_byte_range_t own = ticket->range;
        ticket->is_closed = true;
        if (ticket->barriers == history->barriers && own.begin != own.end)
            *all = all->begin == all->end ? own
                                          : (adjx_byte_range_t){adjx_min(all->begin, own.begin),
                                                                adjx_max(all->end, own.end)};
    }
}

/* ---- Turns ---- */

adjx_status_t adjx_ticket_issue(adjx_window_object_t *window, const adjx_arrival_t *arrival)
{
    const adjx_rma_header_t *const rma = adjx_rma_header_of(arrival);
    adjx_ticket_t *const last = ticket_at(window, window->tickets.previous);
    const adjx_ticket_t issued = {
        .window = window,
        .key = key_of(arrival->header.source, arrival->header.token),
        .barriers = rma->barriers,
        .collectives = rma->collectives,
        .range = range_of(window, rma),
        .origin = rma->origin,
        .action = (adjx_action_t)rma->action,
        .follows = last != NULL && !last->is_closed && last->barriers == rma->barriers,
    };
    ADJX_TRY(check_in_time(&issued));
    if (window->reversed == NULL)
        window->reversed = calloc(1, sizeof(history_t) + (size_t)window->comm->group.size *
                                                             sizeof *window->reversed->ranges);
    adjx_ticket_t *const ticket = window->reversed != NULL && adjx_queue_map_reserve(&tickets, 1)
                                      ? adjx_pool_get(sizeof *ticket)
                                      : NULL;
    if (ticket == NULL)
        return ADJX_FAIL_MEMORY(sizeof *ticket, "the order of a window's accesses");
    *ticket = issued;
    adjx_queue_map_push(&tickets, ticket->key, &ticket->in_map);
    adjx_list_append(&window->tickets, &ticket->in_window);
    window->references++;
    return adjx_owner_add_ticket(ticket, rma);
}

/* Takes NULL. */
adjx_arrival_t *adjx_ticket_take_due_adjoint(adjx_ticket_t *ticket)
{
    if (ticket == NULL || ticket->adjoint == NULL || (!ticket->has_turn && after(ticket) != NULL) ||
        !adjx_owner_has_passed(ticket))
        return NULL;
    adjx_arrival_t *const adjoint = ticket->adjoint;
    ticket->adjoint = NULL;
    ticket->has_turn = false;
    close_chain(ticket, ticket->window->reversed, adjx_rma_header_of(adjoint)->collectives);
    return adjoint;
}

adjx_arrival_t *adjx_ticket_await_turn(adjx_arrival_t *adjoint)
{
    adjx_ticket_t *const ticket = find(adjoint->header.source, adjx_rma_header_of(adjoint)->ticket);
    if (ticket == NULL)
        return adjoint;
    ticket->adjoint = adjoint;
    return adjx_ticket_take_due_adjoint(ticket);
}

adjx_status_t adjx_ticket_pass_turn(const adjx_arrival_t *adjoint, adjx_arrival_t **next)
{
    const adjx_rma_header_t *const rma = adjx_rma_header_of(adjoint);
    adjx_ticket_t *const ticket = find(adjoint->header.source, rma->ticket);
    *next = NULL;
    if (ticket == NULL)
        return ADJX_OK;
    ADJX_TRY(adjx_owner_note_adjoint(ticket, rma));
    adjx_ticket_t *const earlier = before(ticket);
    if (earlier != NULL)
        earlier->has_turn = true;
    *next = adjx_ticket_take_due_adjoint(earlier);
    return ADJX_OK;
}

int adjx_ticket_find_blocker(const adjx_ticket_t *ticket)
{
    for (; ticket != NULL; ticket = ticket->has_turn ? NULL : after(ticket)) {
        if (ticket->adjoint == NULL)
            return ticket->origin;
        if (!adjx_owner_has_passed(ticket))
            return adjx_owner_may_pass_in_callback(ticket) ? ADJX_PROC_NULL
                                                           : ticket->window->comm->group.rank;
    }
    return ADJX_PROC_NULL;
}

static void destroy(adjx_ticket_t *ticket)
{
    adjx_queue_map_remove(&tickets, ticket->key, &ticket->in_map);
    adjx_list_remove(&ticket->in_window);
    adjx_owner_remove_ticket(ticket);
    adjx_pool_put(ticket, sizeof *ticket);
}

void adjx_ticket_take_back(const adjx_header_t *header, adjx_arrival_t *freed[2])
{
    adjx_ticket_t *const ticket = find(header->source, header->token);
    freed[0] = freed[1] = NULL;
    if (ticket == NULL)
        return;
    adjx_window_object_t *const window = ticket->window;
    adjx_ticket_t *const earlier = before(ticket);
    adjx_ticket_t *const later = after(ticket);
    if (earlier != NULL)
        earlier->has_turn |= ticket->has_turn;
    if (later != NULL)
        later->follows = ticket->follows;
    freed[0] = ticket->adjoint;
    destroy(ticket);
    freed[1] = adjx_ticket_take_due_adjoint(earlier);
    adjx_window_release(window);
}

void adjx_tickets_abandon(adjx_window_object_t *window)
{
    ADJX_LIST_EACH (link, &window->tickets) {
        adjx_ticket_t *const ticket = ticket_at(window, link);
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
