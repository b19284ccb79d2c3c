#include "core/comm/unreceived.h"

#include "core/base/pool.h"

/* Only messages whose senders wait are kept, so they are no more than the open sends. */
typedef struct dropped {
    struct dropped *next;
    adjx_header_t header;
} dropped_t;

static struct {
    dropped_t *awaited;
    size_t count;
    size_t derivatives;
    adjx_header_t first;
} dropped;

static const adjx_header_t *header_of(const adjx_link_t *link)
{
    return &((const adjx_arrival_t *)link)->header;
}

static void count(const adjx_header_t *header)
{
    const bool has_derivative = (header->flags & ADJX_PACKET_TANGENT) != 0;
    if (!has_derivative && !adjx_is_checking)
        return;
    if (dropped.count++ == 0)
        dropped.first = *header;
    dropped.derivatives += has_derivative;
}

void adjx_unreceived_keep(const adjx_header_t *header)
{
    count(header);
    dropped_t *const message =
        (header->flags & ADJX_PACKET_WAITS) != 0 ? adjx_pool_get(sizeof *message) : NULL;
    if (message == NULL)
        return;
    *message = (dropped_t){dropped.awaited, *header};
    dropped.awaited = message;
}

void adjx_unreceived_keep_all(const adjx_comm_object_t *comm)
{
    ADJX_LIST_EACH (link, &comm->matcher.unexpected_in_order)
        adjx_unreceived_keep(header_of(link));
}

static bool is_awaited(const adjx_header_t *header, uint16_t context, int source, uint64_t token)
{
    return header->token == token && header->source == (uint32_t)source &&
           header->context == context && (header->flags & ADJX_PACKET_WAITS) != 0;
}

adjx_fate_t adjx_unreceived_fate(uint16_t context, int source, uint64_t token)
{
    const adjx_comm_object_t *const comm = adjx_comm_by_context[context];
    for (const dropped_t *message = dropped.awaited; message != NULL; message = message->next)
        if (is_awaited(&message->header, context, source, token))
            return ADJX_FATE_DROPPED;
    if (comm == NULL)
        return ADJX_FATE_MATCHED;
    ADJX_LIST_EACH (link, &comm->matcher.unexpected_in_order)
        if (is_awaited(header_of(link), context, source, token))
            return ADJX_FATE_UNMATCHED;
    return ADJX_FATE_MATCHED;
}

static void count_unmatched(void)
{
    for (uint32_t index = 0; index < adjx_comms.capacity; index++) {
        const adjx_comm_object_t *const comm = adjx_handle_object(&adjx_comms, index);
        if (comm == NULL)
            continue;
        ADJX_LIST_EACH (link, &comm->matcher.unexpected_in_order)
            count(header_of(link));
    }
}

void adjx_unreceived_describe(adjx_text_t *text)
{
    count_unmatched();
    if (dropped.count == 0)
        return;
    adjx_text_add(
        text, "%snever received: %zu message(s), among them a send from rank %d with tag %d",
        text->length != 0 ? "; " : "", dropped.count, (int)dropped.first.source, dropped.first.tag);
    if (dropped.derivatives != 0)
        adjx_text_add(text,
                      "; %zu of them had a derivative, so this rank's own may be incomplete; every "
                      "rank must run each forward and backward pass",
                      dropped.derivatives);
}

void adjx_unreceived_close(void)
{
    while (dropped.awaited != NULL) {
        dropped_t *const message = dropped.awaited;
        dropped.awaited = message->next;
        adjx_pool_put(message, sizeof *message);
    }
    dropped.count = 0;
    dropped.derivatives = 0;
}
