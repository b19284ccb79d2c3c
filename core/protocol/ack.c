#include "core/protocol/ack.h"

#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/protocol/heap.h"
#include "progress/driver.h"

struct adjx_ack {
    adjx_link_t link;
    uint64_t id;
    adjx_done_t done;
    void *owner;
    void *block;
    bool is_awaited;
};

static adjx_queue_map_t awaited;

adjx_status_t adjx_ack_create(uint32_t peer, adjx_ack_t **ack)
{
    ADJX_TRY(adjx_packet_introduce(peer));
    /* A send creates up to two before it awaits either. */
    *ack = adjx_queue_map_reserve(&awaited, 2) ? adjx_pool_get(sizeof **ack) : NULL;
    if (*ack == NULL)
        return ADJX_FAIL_MEMORY(sizeof **ack, "a send that waits for its receiver");
    **ack = (adjx_ack_t){0};
    return ADJX_OK;
}

void adjx_ack_destroy(adjx_ack_t *ack)
{
    if (ack == NULL)
        return;
    if (ack->is_awaited) {
        adjx_queue_map_remove(&awaited, ack->id, &ack->link);
        adjx_expectations_end(ack->done != NULL);
    }
    if (ack->block != NULL)
        adjx_heap_free(ack->block);
    adjx_pool_put(ack, sizeof *ack);
}

void adjx_ack_attach(adjx_ack_t *ack, void *block)
{
    ack->block = block;
}

void adjx_ack_await(adjx_ack_t *ack, uint64_t id, adjx_done_t done, void *owner)
{
    *ack = (adjx_ack_t){.id = id, done, owner, ack->block, .is_awaited = true};
    adjx_queue_map_push(&awaited, id, &ack->link);
    adjx_expectations_begin(done != NULL);
}

adjx_status_t adjx_ack_send(uint32_t peer, uint64_t id)
{
    return adjx_packet_tell(peer, ADJX_PACKET_ACK, id, NULL, 0);
}

void adjx_ack_on_packet(const adjx_header_t *header)
{
    adjx_ack_t *const ack = (adjx_ack_t *)adjx_queue_map_first(&awaited, header->token);
    if (ack == NULL)
        return;
    const adjx_ack_t arrived = *ack;
    adjx_ack_destroy(ack);
    if (arrived.done != NULL)
        arrived.done(arrived.owner, ADJX_OK);
}

void adjx_acks_close(void)
{
    adjx_queue_map_destroy(&awaited);
}
