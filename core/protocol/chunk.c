#include "core/protocol/chunk.h"

#include "core/protocol/region.h"

#include <string.h>

enum {
    CHUNKS = 256,
    CELLS = 1024,
    CHUNKS_CHECKED_FIRST = 2
};

typedef struct {
    adjx_cell_t cells[CELLS];
    adjx_chunk_t chunks[CHUNKS];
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
} staging;

static ADJX_COLD void create(void)
{
    staging.is_unavailable = adjx_region_create(sizeof(layout_t), &staging.region) != ADJX_OK;
    if (staging.is_unavailable)
        return;
    staging.memory = (layout_t *)(void *)staging.region->segment.base;
    for (size_t cell = CELLS; cell-- > 0;)
        staging.free_cells[staging.free_cell_count++] = (uint16_t)cell;
}

bool adjx_staging_reaches(uint32_t peer)
{
    if (ADJX_UNLIKELY(staging.memory == NULL) && !staging.is_unavailable &&
        adjx_peer_may_share(peer))
        create();
    return staging.memory != NULL && adjx_region_is_mapped_by(staging.region, peer);
}

static adjx_chunk_t *lend(uint8_t index, uint64_t turn)
{
    adjx_chunk_t *const chunk = &staging.memory->chunks[index];
    staging.ring[(staging.oldest + staging.lent++) % CHUNKS] = index;
    atomic_store_explicit(&chunk->turn, turn + 1, memory_order_relaxed);
    return chunk;
}

/* A chunk that is still out goes to the back, so one slow peer holds up no other. */
static adjx_chunk_t *reuse(size_t tries)
{
    for (tries = adjx_min(tries, staging.lent); tries > 0; tries--) {
        const uint8_t index = staging.ring[staging.oldest++ % CHUNKS];
        const uint64_t turn =
            atomic_load_explicit(&staging.memory->chunks[index].turn, memory_order_acquire);
        staging.lent--;
        if (turn % 2 == 0)
            return lend(index, turn);
        staging.ring[(staging.oldest + staging.lent++) % CHUNKS] = index;
    }
    return NULL;
}

adjx_chunk_t *adjx_staging_take_chunk(void)
{
    adjx_chunk_t *const chunk = reuse(staging.lent < CHUNKS ? CHUNKS_CHECKED_FIRST : CHUNKS);
    return chunk == NULL && staging.lent < CHUNKS ? lend((uint8_t)staging.lent, 0) : chunk;
}

adjx_cell_t *adjx_staging_take_cell(void)
{
    return staging.free_cell_count > 0
               ? &staging.memory->cells[staging.free_cells[--staging.free_cell_count]]
               : NULL;
}

void adjx_staging_return_cell(const adjx_cell_t *cell)
{
    staging.free_cells[staging.free_cell_count++] = (uint16_t)(cell - staging.memory->cells);
}

uint64_t adjx_staging_location(const void *chunk_or_cell)
{
    return adjx_region_location(staging.region, chunk_or_cell);
}

void adjx_staging_close(void)
{
    memset(&staging, 0, sizeof staging);
}
