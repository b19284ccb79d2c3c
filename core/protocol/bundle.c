#include "core/protocol/bundle.h"

#include "core/protocol/chunk.h"

#define CHUNK_ROOM (ADJX_CHUNK_BYTES - ADJX_CACHE_LINE)

_Static_assert(CHUNK_ROOM <= UINT16_MAX, "what is unfilled has 16 bits");

bool adjx_bundle_open(uint32_t peer, size_t bytes, adjx_done_t done, void *owner)
{
    const bool may_chunk =
        bytes >= adjx_threshold(peer, ADJX_THRESHOLD_SLOT) && adjx_chunks_reach(peer);
    void *room = NULL;
    adjx_transfer_t *packet = may_chunk ? adjx_chunk_for_packet(peer, CHUNK_ROOM, &room) : NULL;
    const size_t room_bytes = packet != NULL ? CHUNK_ROOM : ADJX_PACKET_BYTES;
    uint16_t *unfilled = NULL;
    if (packet != NULL) {
        unfilled = (uint16_t *)(void *)((char *)adjx_packet_data(packet) +
                                        offsetof(adjx_header_t, unfilled));
    } else {
        packet = adjx_packet_create(room_bytes);
        if (ADJX_UNLIKELY(packet == NULL))
            return false;
        room = adjx_packet_data(packet);
        unfilled = &packet->unfilled;
    }
    *(uint32_t *)room = ADJX_BUNDLE_HEAD;
    *unfilled = (uint16_t)(room_bytes - sizeof(uint32_t));
    packet->done = done;
    packet->owner = owner;
    adjx_packet_hold(packet, peer);
    adjx_peer_stream(peer)->unfilled = unfilled;
    adjx_peer_stream(peer)->end = (char *)room + room_bytes;
    return true;
}
