/* Our segments, who has mapped them, and the segments of peers that we have mapped.
 *
 * A location names a byte of a region to a peer. It is used only once that peer has confirmed its
 * mapping, so the first message from a region takes the ordinary path. Region numbers are never
 * reused, so a location cannot lead to a stale mapping. */
#pragma once

#include "core/base/list.h"
#include "core/protocol/packet.h"
#include "transports/memory/segment.h"

/* Set in every location, and in no transfer's key. */
#define ADJX_LOCATION_BIT (UINT64_C(1) << 63)

typedef struct {
    adjx_link_t link;
    adjx_segment_t segment;
    adjx_segment_card_t card;
    uint64_t number;
    adjx_link_t guests;
    /* Invitations on their way. The region must outlive them, since its id may be used again. */
    size_t unanswered;
} adjx_region_t;

/* What a peer needs to map a region. */
typedef struct {
    uint64_t number;
    adjx_segment_card_t segment;
} adjx_region_card_t;

/* A peer's region, as mapped here. Invitations and windows share it. */
typedef struct {
    adjx_link_t by_key;
    uint64_t key;
    adjx_segment_t segment;
    size_t references;
    bool is_invited; /* then the owner's locations lead to it */
} adjx_mapping_t;

/* NULL if the region cannot be mapped. */
adjx_mapping_t *adjx_mapping_open(uint32_t peer, const adjx_region_card_t *card);

/* Takes NULL. */
void adjx_mapping_close(adjx_mapping_t *mapping);

ADJX_INLINE adjx_region_card_t adjx_region_card(const adjx_region_t *region)
{
    return (adjx_region_card_t){region->number, region->card};
}

/* A forked child gets a copy of the first kind of region, and nothing of the second. */
adjx_status_t adjx_region_create(size_t bytes, adjx_region_t **region);
adjx_status_t adjx_region_create_for_staging(size_t bytes, adjx_region_t **region);
void adjx_region_destroy(adjx_region_t *region);

/* The heap of adjx_run --shared-heap is a region too. */
void adjx_regions_open(void);
void adjx_regions_close(void);

/* The region that holds all of these bytes, or NULL. */
adjx_region_t *adjx_region_of(const void *data, size_t bytes);

/* Whether frames to another process go through shared memory, and the settings allow sharing. */
bool adjx_peer_may_share(uint32_t peer);

/* Whether a connected peer has mapped the region. The first call invites it to. */
bool adjx_region_is_mapped_by(adjx_region_t *region, uint32_t peer);

ADJX_INLINE uint64_t adjx_region_location(const adjx_region_t *region, const void *data)
{
    return ADJX_LOCATION_BIT | region->number << 40 |
           (uint64_t)((const char *)data - region->segment.base);
}

/* The location of these bytes for a connected peer, or 0 if it cannot reach them. */
uint64_t adjx_locate_for(uint32_t peer, const void *data, size_t bytes);

/* Where a peer's location is mapped here. Fails if the peer has freed that memory since. A
 * location that this process gives itself is a plain address. */
adjx_status_t adjx_location_resolve(uint32_t peer, uint64_t location, char **data);

adjx_status_t adjx_region_on_packet(const adjx_header_t *header);
