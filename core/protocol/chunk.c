#include "core/protocol/chunk.h"

#include "core/protocol/region.h"
#include "transports/peer.h"

#include <string.h>

enum {
    CHUNKS = 256,
    CELLS = 1024,
    CHUNKS_CHECKED_FIRST = 2
};

typedef struct {
    adjx_cell_t cells[CELLS];
    char chunks[CHUNKS][sizeof(adjx_slot_t) + ADJX_CHUNK_BYTES];
} layout_t;

static struct {
    adjx_region_t *region;
    layout_t *memory;
    bool is_unavailable;
    /* Chunks that were lent, oldest first. Using the oldest again as soon as it is back keeps the
     * ring as small, and as warm, as the peers allow. The rest were never touched. */
    uint8_t ring[CHUNKS];
    size_t oldest;
    size_t lent;
    uint16_t free_cells[CELLS];
    size_t free_cell_count;
} chunks;

static ADJX_COLD void create(void)
{
    chunks.is_unavailable =
        adjx_region_create_for_staging(sizeof(layout_t), &chunks.region) != ADJX_OK;
    if (chunks.is_unavailable)
        return;
    chunks.memory = (layout_t *)(void *)chunks.region->segment.base;
    for (size_t cell = CELLS; cell-- > 0;)
        chunks.free_cells[chunks.free_cell_count++] = (uint16_t)cell;
}

bool adjx_chunks_reach(uint32_t peer)
{
    if (ADJX_UNLIKELY(chunks.memory == NULL) && !chunks.is_unavailable && adjx_peer_may_share(peer))
        create();
    return chunks.memory != NULL && adjx_region_is_mapped_by(chunks.region, peer);
}

static adjx_slot_t *chunk_at(uint8_t index)
{
    return (adjx_slot_t *)(void *)chunks.memory->chunks[index];
}

/* A chunk's turn is odd while it is lent. */
static adjx_slot_t *lend(uint8_t index, uint32_t turn)
{
    adjx_slot_t *const chunk = chunk_at(index);
    chunks.ring[(chunks.oldest + chunks.lent++) % CHUNKS] = index;
    atomic_store_explicit(&chunk->turn, turn + 1, memory_order_relaxed);
    return chunk;
}

/* A chunk that is still out goes to the back, so one slow peer holds up no other. */
static adjx_slot_t *reuse(size_t tries)
{
    for (tries = adjx_min(tries, chunks.lent); tries > 0; tries--) {
        const uint8_t index = chunks.ring[chunks.oldest++ % CHUNKS];
        const uint32_t turn = adjx_slot_turn(chunk_at(index));
        chunks.lent--;
        if (turn % 2 == 0)
            return lend(index, turn);
        chunks.ring[(chunks.oldest + chunks.lent++) % CHUNKS] = index;
    }
    return NULL;
}

adjx_slot_t *adjx_chunk_take(void)
{
    adjx_slot_t *const chunk = reuse(chunks.lent < CHUNKS ? CHUNKS_CHECKED_FIRST : CHUNKS);
    return chunk == NULL && chunks.lent < CHUNKS ? lend((uint8_t)chunks.lent, 0) : chunk;
}

adjx_transfer_t *adjx_chunk_for_packet(uint32_t peer, size_t bytes, void **room)
{
    adjx_transfer_t *const packet =
        adjx_packet_create(sizeof(adjx_header_t) + sizeof(adjx_shared_place_t));
    adjx_slot_t *const chunk = packet != NULL ? adjx_chunk_take() : NULL;
    if (chunk == NULL) {
        adjx_transfer_abandon(packet);
        return NULL;
    }
    adjx_header_t *const header = adjx_packet_data(packet);
    *header = (adjx_header_t){.kind = ADJX_PACKET_IN_CHUNK, .source = adjx_peer_alias(peer)};
    *(adjx_shared_place_t *)(header + 1) =
        (adjx_shared_place_t){bytes, adjx_chunk_location(chunk), .state = adjx_slot_turn(chunk)};
    *room = adjx_chunk_packet(chunk);
    return packet;
}

adjx_cell_t *adjx_cell_take(void)
{
    return chunks.free_cell_count > 0
               ? &chunks.memory->cells[chunks.free_cells[--chunks.free_cell_count]]
               : NULL;
}

void adjx_cell_return(const adjx_cell_t *cell)
{
    chunks.free_cells[chunks.free_cell_count++] = (uint16_t)(cell - chunks.memory->cells);
}

uint64_t adjx_chunk_location(const void *chunk_or_cell)
{
    return adjx_region_location(chunks.region, chunk_or_cell);
}

void adjx_chunks_close(void)
{
    memset(&chunks, 0, sizeof chunks);
}
