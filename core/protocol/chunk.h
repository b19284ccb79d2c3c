/* One region for data on its way to peers on the node: chunks, which are slots of one size, and
 * cells, through which two processes agree on who reads a shadow. It is created on first use. */
#pragma once

#include "core/protocol/packet.h"
#include "core/protocol/slot.h"

/* Small enough that a chunk is still in a cache when the peer adds it. */
#define ADJX_CHUNK_BYTES ((size_t)32 << 10)

/* A cell holds its offer's serial number, times 4, plus one of these. The serial lets the owner use
 * the cell again while a withdrawn offer is still on its way. */
enum {
    ADJX_OFFER_OPEN,
    ADJX_OFFER_CLAIMED,
    ADJX_OFFER_DONE,
    ADJX_OFFER_WITHDRAWN
};

typedef struct {
    _Alignas(ADJX_CACHE_LINE) _Atomic uint64_t state;
} adjx_cell_t;

/* Whether a connected peer has mapped the region. The first call invites it to. */
bool adjx_chunks_reach(uint32_t peer);

/* These return NULL when all are in use. The peer gives a chunk back, and we a cell. */
adjx_slot_t *adjx_chunk_take(void);
adjx_cell_t *adjx_cell_take(void);
void adjx_cell_return(const adjx_cell_t *cell);

/* Returns a packet that stands for one of so many bytes in a chunk, and where to write those. NULL
 * if there is no chunk for it. The peer must have mapped the region. */
adjx_transfer_t *adjx_chunk_for_packet(uint32_t peer, size_t bytes, void **room);

uint64_t adjx_chunk_location(const void *chunk_or_cell);
void adjx_chunks_close(void);

/* Where a chunk holds a packet, so that its payload is aligned. */
ADJX_INLINE adjx_header_t *adjx_chunk_packet(adjx_slot_t *chunk)
{
    return (adjx_header_t *)(void *)(chunk->data + ADJX_CACHE_LINE - ADJX_PACKET_LEAD);
}
