/* Tagged UCX operations: packets, which arrive in one inbox in each sender's order, and transfers,
 * which go from buffer to buffer under a key that a packet has carried. Used under the driver's
 * lock.
 *
 * Any thread that polls a borrowed worker may run our UCX callbacks, with the worker's lock held.
 * So they only leave a note; adjx_wire_progress and adjx_wire_peek act on it. */
#pragma once

#include "core/base/error.h"

/* A packet starts this far before a cache line, so that what follows its header is aligned. */
#define ADJX_PACKET_LEAD 20

/* The wire may append this much to a packet. It also uses the top bit of the first byte. */
#define ADJX_TRAILER_BYTES 8

/* With its trailer, it fits one segment of UCX's shared-memory transports. */
#define ADJX_PACKET_BYTES 8240

/* What the inbox can take. */
#define ADJX_LARGEST_PACKET_BYTES ((128 << 10) + 128)

/* In a bundle, each packet follows a word with its length, and is padded to that word. */
ADJX_INLINE size_t adjx_bundled_bytes(size_t packet_bytes)
{
    return sizeof(uint32_t) + adjx_round_up(packet_bytes, sizeof(uint32_t));
}

typedef struct adjx_transfer adjx_transfer_t;
typedef void (*adjx_done_t)(void *owner, adjx_status_t status);

/* Once started, a transfer always ends in one call of `done`, possibly at once, and is then freed.
 */
struct adjx_transfer {
    adjx_transfer_t *next;
    adjx_done_t done; /* may be NULL */
    void *owner;
    size_t block_bytes;
    uint32_t slot;     /* in its key; a packet's peer */
    uint16_t unfilled; /* bytes at a packet's end that are not sent */
    uint8_t status;
    bool is_packet : 1;
    bool is_long : 1;
};

/* True in the thread that holds the driver's lock. */
extern ADJX_THREAD_LOCAL bool adjx_wire_is_driver;

/* `on_foreign_news` runs when a thread that is not the driver has left a note. */
adjx_status_t adjx_wire_open(void (*on_foreign_news)(void));

/* Collective. Discards whatever is unreceived, and closes the endpoints. */
adjx_status_t adjx_wire_shut_down(void);
void adjx_wire_close(void);

/* Return NULL when memory runs out. */
adjx_transfer_t *adjx_packet_create(size_t bytes);
adjx_transfer_t *adjx_transfer_create(size_t staging_bytes);

/* For a transfer that was never started. NULL is allowed. */
void adjx_transfer_abandon(adjx_transfer_t *transfer);

ADJX_INLINE void *adjx_packet_data(adjx_transfer_t *packet)
{
    return (char *)packet + ADJX_CACHE_LINE - ADJX_PACKET_LEAD;
}

ADJX_INLINE void *adjx_transfer_staging(const adjx_transfer_t *transfer)
{
    return (void *)((uintptr_t)transfer + ADJX_CACHE_LINE);
}

/* Peers must be connected. */
void adjx_packet_send(adjx_transfer_t *packet, uint32_t peer);

/* Sends a packet only if UCX takes it at once. The peer need not be connected. `data` has room for
 * a trailer, and may be changed. */
bool adjx_packet_try_send(uint32_t peer, void *data, size_t bytes);

/* Queues a packet until the release. */
void adjx_packet_hold(adjx_transfer_t *packet, uint32_t peer);

extern bool adjx_wire_is_gathering;

/* From now on every packet is held, so that those for one peer leave in a bundle. */
ADJX_INLINE void adjx_wire_gather(void)
{
    adjx_wire_is_gathering = true;
}

/* Further packets are held only behind those that are. Until a release, the thread stays alert. */
ADJX_INLINE void adjx_wire_pause_gathering(void)
{
    adjx_wire_is_gathering = false;
}

/* Counts tiny nonblocking sends to one peer with no wait between them. Once they make a stream, the
 * rest are held. */
void adjx_wire_note_burst(uint32_t peer);

/* Sends what is held, and stops gathering. So does every poll. */
void adjx_wire_release(void);

/* A transfer's send is done only once the peer has asked for its key, so keys in use are unique. */
adjx_status_t adjx_transfer_make_key(adjx_transfer_t *transfer, uint32_t peer, uint64_t *key);
void adjx_transfer_send(adjx_transfer_t *transfer, uint32_t peer, const void *data, size_t bytes);

/* Moves the key of a transfer that has not started to another, and frees the first. */
void adjx_transfer_pass_key(adjx_transfer_t *from, adjx_transfer_t *to);

/* With 0 bytes, it discards the data. */
void adjx_transfer_receive(adjx_transfer_t *transfer, uint64_t key, void *data, size_t bytes);

/* The oldest packet, or NULL. It stays valid until adjx_wire_consume. */
const void *adjx_wire_peek(size_t *bytes);
void adjx_wire_consume(void);

enum {
    ADJX_MOVED_WORKER = 1, /* something happened, perhaps for Open MPI */
    ADJX_MOVED_OURS = 2
};

/* Polls the worker and ends finished transfers. Returns ADJX_MOVED_ bits. */
unsigned adjx_wire_progress(void);

/* Polls up to `polls` times for a packet, and stops early if a transfer has finished. */
const void *adjx_wire_await(unsigned polls, size_t *bytes);

/* Whether a note waits. Safe without the lock. */
bool adjx_wire_has_news(void);

/* Transfers that have started and are not done. */
size_t adjx_wire_open_transfers(void);
bool adjx_wire_has_long_transfers(void);

/* Reports, for good, a packet that was lost or a transfer that failed. */
adjx_status_t adjx_wire_health(void);
