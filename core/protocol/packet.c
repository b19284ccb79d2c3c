#include "core/protocol/packet.h"

#include "transports/peer.h"
#include "transports/worker.h"

#include <string.h>

adjx_status_t adjx_packet_post(uint32_t peer, const adjx_header_t *header, const void *payload,
                               size_t bytes)
{
    adjx_transfer_t *const packet = adjx_packet_create(sizeof *header + bytes);
    if (packet == NULL)
        return ADJX_FAIL_MEMORY(sizeof *header + bytes, "a packet");
    adjx_header_t *const data = adjx_packet_data(packet);
    *data = *header;
    if (bytes > 0)
        memcpy(data + 1, payload, bytes);
    adjx_packet_send(packet, peer);
    return ADJX_OK;
}

adjx_status_t adjx_packet_tell(uint32_t peer, uint8_t kind, uint64_t token, const void *payload,
                               size_t bytes)
{
    const adjx_header_t header = {.kind = kind, .source = adjx_peer_alias(peer), .token = token};
    return adjx_packet_post(peer, &header, payload, bytes);
}

adjx_status_t adjx_packet_ask(uint32_t peer, uint8_t kind, uint64_t token, const void *payload,
                              size_t bytes)
{
    ADJX_TRY(adjx_peer_connect(peer));
    ADJX_TRY(adjx_packet_introduce(peer));
    return adjx_packet_tell(peer, kind, token, payload, bytes);
}

adjx_status_t adjx_packet_introduce(uint32_t peer)
{
    if (ADJX_LIKELY(adjx_peer_knows_us(peer)))
        return ADJX_OK;
    if (adjx_worker.address_bytes > ADJX_EAGER_BYTES)
        return ADJX_FAIL(
            ADJX_ERR_LIMIT,
            "the worker's address takes %zu bytes; name fewer devices in UCX_NET_DEVICES",
            adjx_worker.address_bytes);
    ADJX_TRY(adjx_packet_tell(peer, ADJX_PACKET_ADDRESS, 0, adjx_worker.address,
                              adjx_worker.address_bytes));
    adjx_peer_set_knows_us(peer);
    return ADJX_OK;
}
