#include "core/protocol/region.h"

#include "core/base/counters.h"
#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/base/settings.h"
#include "progress/call.h"
#include "transports/ucx/peer.h"

#include <stdlib.h>
#include <string.h>

#define OFFSET_BITS 40
#define NUMBERS (UINT64_C(1) << 23)

/* A peer that was invited to one of our regions. */
typedef struct {
    adjx_link_t by_key;
    adjx_link_t in_region;
    uint32_t peer;
    bool has_mapped;
} guest_t;

static adjx_link_t regions = ADJX_LIST_INIT(regions);
static adjx_queue_map_t guests;
static adjx_queue_map_t mappings;
static uint64_t next_number;
static adjx_region_t shared_heap;

ADJX_INLINE uint64_t key_of(uint64_t number, uint32_t peer)
{
    return number << 32 | peer;
}

static void enlist(adjx_region_t *region)
{
    region->number = next_number++;
    region->unanswered = 0;
    if (adjx_settings.sharing == ADJX_SHARING_OFF)
        region->card.kind = ADJX_SEGMENT_PRIVATE;
    adjx_list_init(&region->guests);
    adjx_list_append(&regions, &region->link);
}

void adjx_regions_open(void)
{
    if (!adjx_segment_find_heap(&shared_heap.segment, &shared_heap.card))
        return;
    enlist(&shared_heap);
    adjx_counters.shared_heap_bytes = shared_heap.segment.bytes;
}

static adjx_status_t create(size_t bytes, bool holds_user_data, adjx_region_t **region)
{
    *region = bytes >> OFFSET_BITS == 0 ? malloc(sizeof **region) : NULL;
    if (*region == NULL)
        return ADJX_FAIL_MEMORY(bytes, "shared memory");
    const adjx_status_t status =
        adjx_segment_create(bytes, holds_user_data, &(*region)->segment, &(*region)->card);
    if (status != ADJX_OK) {
        free(*region);
        return status;
    }
    enlist(*region);
    adjx_counters.shared_bytes += bytes;
    return ADJX_OK;
}

adjx_status_t adjx_region_create(size_t bytes, adjx_region_t **region)
{
    return create(bytes, true, region);
}

adjx_status_t adjx_region_create_for_staging(size_t bytes, adjx_region_t **region)
{
    return create(bytes, false, region);
}

static adjx_status_t tell(uint32_t peer, uint8_t kind, uint64_t number,
                          const adjx_segment_card_t *card)
{
    return adjx_packet_tell(peer, kind, number, card, card != NULL ? sizeof *card : 0);
}

void adjx_region_destroy(adjx_region_t *region)
{
    ADJX_LIST_EACH (link, &region->guests) {
        guest_t *const guest = ADJX_CONTAINER_OF(link, guest_t, in_region);
        if (adjx_is_running)
            adjx_fault_on_failure(tell(guest->peer, ADJX_PACKET_REGION_GONE, region->number, NULL));
        adjx_queue_map_remove(&guests, key_of(region->number, guest->peer), &guest->by_key);
        adjx_pool_put(guest, sizeof *guest);
    }
    adjx_list_remove(&region->link);
    if (region == &shared_heap)
        return;
    adjx_counters.shared_bytes -= region->segment.bytes;
    adjx_segment_close(&region->segment);
    free(region);
}

adjx_region_t *adjx_region_of(const void *data, size_t bytes)
{
    ADJX_LIST_EACH (link, &regions) {
        adjx_region_t *const region = (adjx_region_t *)link;
        const size_t offset = (uintptr_t)data - (uintptr_t)region->segment.base;
        if (offset < region->segment.bytes && bytes <= region->segment.bytes - offset)
            return region;
    }
    return NULL;
}

bool adjx_peer_may_share(uint32_t peer)
{
    return adjx_settings.sharing != ADJX_SHARING_OFF && adjx_peer_shares_memory(peer) &&
           !adjx_peer_is_self(peer);
}

/* An invitation that cannot be sent only leaves the ordinary path in use. */
static ADJX_COLD void invite(adjx_region_t *region, uint32_t peer)
{
    guest_t *const guest = adjx_queue_map_reserve(&guests, 1) ? adjx_pool_get(sizeof *guest) : NULL;
    if (guest == NULL)
        return;
    *guest = (guest_t){.peer = peer};
    adjx_queue_map_push(&guests, key_of(region->number, peer), &guest->by_key);
    adjx_list_append(&region->guests, &guest->in_region);
    if (adjx_packet_introduce(peer) == ADJX_OK &&
        tell(peer, ADJX_PACKET_REGION, region->number, &region->card) == ADJX_OK)
        region->unanswered++;
}

bool adjx_region_is_mapped_by(adjx_region_t *region, uint32_t peer)
{
    const guest_t *const guest =
        (const guest_t *)adjx_queue_map_first(&guests, key_of(region->number, peer));
    if (guest == NULL && region->number < NUMBERS && adjx_peer_may_share(peer))
        invite(region, peer);
    return guest != NULL && guest->has_mapped;
}

uint64_t adjx_locate_for(uint32_t peer, const void *data, size_t bytes)
{
    adjx_region_t *const region = adjx_region_of(data, bytes);
    return region != NULL && adjx_region_is_mapped_by(region, peer)
               ? adjx_region_location(region, data)
               : 0;
}

adjx_status_t adjx_location_resolve(uint32_t peer, uint64_t location, char **data)
{
    if (adjx_peer_is_self(peer)) {
        *data = (char *)(uintptr_t)location;
        return ADJX_OK;
    }
    const adjx_mapping_t *const mapping = (const adjx_mapping_t *)adjx_queue_map_first(
        &mappings, key_of((location >> OFFSET_BITS) % NUMBERS, peer));
    if (ADJX_UNLIKELY(mapping == NULL || !mapping->is_invited))
        return ADJX_FAIL(ADJX_ERR_PEER,
                         "rank %u freed a buffer while a message was using it; complete requests "
                         "before adjx_mem_free",
                         peer);
    *data = mapping->segment.base + location % (UINT64_C(1) << OFFSET_BITS);
    return ADJX_OK;
}

adjx_mapping_t *adjx_mapping_open(uint32_t peer, const adjx_region_card_t *card)
{
    if (adjx_settings.sharing == ADJX_SHARING_OFF || card->segment.kind == ADJX_SEGMENT_PRIVATE ||
        !adjx_peer_is_on_node(peer))
        return NULL;
    const uint64_t key = key_of(card->number, peer);
    adjx_mapping_t *mapping = (adjx_mapping_t *)adjx_queue_map_first(&mappings, key);
    if (mapping != NULL) {
        mapping->references++;
        return mapping;
    }
    mapping = adjx_queue_map_reserve(&mappings, 1) ? adjx_pool_get(sizeof *mapping) : NULL;
    if (mapping == NULL)
        return NULL;
    *mapping = (adjx_mapping_t){.key = key, .references = 1};
    if (!adjx_segment_attach(&card->segment, &mapping->segment)) {
        adjx_pool_put(mapping, sizeof *mapping);
        return NULL;
    }
    adjx_queue_map_push(&mappings, key, &mapping->by_key);
    adjx_counters.mappings++;
    return mapping;
}

static void unmap(adjx_mapping_t *mapping)
{
    adjx_segment_close(&mapping->segment);
    adjx_pool_put(mapping, sizeof *mapping);
    adjx_counters.mappings--;
}

void adjx_mapping_close(adjx_mapping_t *mapping)
{
    if (mapping == NULL || --mapping->references != 0)
        return;
    adjx_queue_map_remove(&mappings, mapping->key, &mapping->by_key);
    unmap(mapping);
}

static adjx_status_t accept_invitation(const adjx_header_t *header)
{
    adjx_region_card_t card = {.number = header->token};
    memcpy(&card.segment, header + 1, sizeof card.segment);
    adjx_mapping_t *const mapping = adjx_mapping_open(header->source, &card);
    if (mapping != NULL)
        mapping->is_invited = true;
    return tell(header->source,
                mapping != NULL ? ADJX_PACKET_REGION_MAPPED : ADJX_PACKET_REGION_REFUSED,
                header->token, NULL);
}

adjx_status_t adjx_region_on_packet(const adjx_header_t *header)
{
    const uint64_t key = key_of(header->token, header->source);
    if (header->kind == ADJX_PACKET_REGION)
        return accept_invitation(header);
    if (header->kind == ADJX_PACKET_REGION_GONE) {
        adjx_mapping_t *const mapping = (adjx_mapping_t *)adjx_queue_map_first(&mappings, key);
        if (mapping != NULL && mapping->is_invited) {
            mapping->is_invited = false;
            adjx_mapping_close(mapping);
        }
        return ADJX_OK;
    }
    guest_t *const guest = (guest_t *)adjx_queue_map_first(&guests, key);
    ADJX_LIST_EACH (link, &regions) {
        adjx_region_t *const region = (adjx_region_t *)link;
        if (guest != NULL && region->number == header->token) {
            guest->has_mapped = header->kind == ADJX_PACKET_REGION_MAPPED;
            region->unanswered--;
        }
    }
    return ADJX_OK;
}

void adjx_regions_close(void)
{
    size_t position = 0;
    for (adjx_link_t *mapping = NULL;
         (mapping = adjx_queue_map_pop_any(&mappings, &position)) != NULL;)
        unmap((adjx_mapping_t *)mapping);
    ADJX_LIST_EACH (link, &regions)
        adjx_region_destroy((adjx_region_t *)link);
    adjx_queue_map_destroy(&mappings);
    adjx_queue_map_destroy(&guests);
}
