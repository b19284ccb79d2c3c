/* The tags on the worker, and what the inbox and the transfers share. */
#pragma once

#include "transports/peer.h"
#include "transports/ucx.h"
#include "transports/wire.h"

/* A tag, from the top: 1 bit for a transfer, 21 for the sender, 22 for its slot, and 20 bits of
 * ones. pml/ucx keeps its context id in those 20 and never gives out that value, so no MPI receive
 * matches us. All our masks are full: UCX hashes only those. */
#define CONTEXT_BITS 20
#define SLOT_BITS 22
#define PACKET_TAG ((UINT64_C(1) << CONTEXT_BITS) - 1)
#define TRANSFER_TAG (UINT64_C(1) << 63 | PACKET_TAG)
/* An adapter that matches tags may be filling a receive, which a packet through shared memory must
 * then not take. So those have a tag of their own. */
#define SHARED_PACKET_TAG (UINT64_C(1) << CONTEXT_BITS | PACKET_TAG)
#define KIND_MASK TRANSFER_TAG
#define FULL_MASK UINT64_MAX

_Static_assert(1 + ADJX_PEER_BITS + SLOT_BITS + CONTEXT_BITS == 64, "the tag budget");

/* A bundle of the backlog is this word, and then packets as adjx_bundled_bytes says. No packet
 * begins with such a byte. */
#define BUNDLE_MARK UINT32_C(0x7F7F7F7F)

/* UCX may complete one sender's packets out of order, so they end in a trailer, and say so in their
 * first byte. Only a short one that enters shared memory at once, behind all others, has none. */
#define HAS_TRAILER 0x80U

typedef struct {
    uint32_t sender;
    uint32_t sequence;
} trailer_t;

_Static_assert(sizeof(trailer_t) == ADJX_TRAILER_BYTES, "senders leave room for the trailer");

/* For UCX callbacks, in any thread. */
void adjx_wire_note_failure(ucs_status_t status) ADJX_COLD;
void adjx_wire_announce_news(void) ADJX_NOINLINE;

adjx_status_t adjx_inbox_open(void);
void adjx_inbox_close(void);
void adjx_inbox_refill(void);
bool adjx_inbox_is_filled(void);

/* Posts more receives if packets wait because all are matched to packets that have not finished. */
void adjx_inbox_widen(void);
