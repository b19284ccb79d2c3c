/* The processes that this one can talk to, connected on first contact. A peer is a number: its
 * rank in MPI_COMM_WORLD or, for a process of another job, one past those.
 * Used under the driver's lock. */
#pragma once

#include "core/base/error.h"

#define ADJX_PEER_BITS 21
#define ADJX_MAX_PEERS (1 << ADJX_PEER_BITS)

/* The frames to and from one peer; see outbox.h. */
typedef struct {
    /* The room that is left in the open frame. Both are NULL if no frame is open. */
    char *tail;
    char *end;
    /* The queue of frames that UCX has not been given yet. Only `last` may be open. */
    struct adjx_frame *first;
    struct adjx_frame *last;
    uint32_t in_flight;
    uint32_t next_unflushed; /* a peer */
    bool is_unflushed;
    bool maps_chunks; /* the peer can read this process's shared frames */
    /* The next sequence numbers, which wrap. */
    uint32_t sent;
    uint32_t received;
} adjx_stream_t;

/* Flow control's state, in bytes; see core/protocol/credit.h. It starts as zeros. */
typedef struct {
    /* As a sender. The first four are positions in all that this process has sent to the peer. */
    uint64_t spent;
    uint64_t asked;
    uint64_t granted;
    uint64_t next_check;
    uint64_t extra_window; /* that the peer has added to the window */
    uint64_t exchange;     /* the reversed exchange that was last let through */
    /* As a receiver. */
    uint64_t held;
    uint64_t request; /* the position that waits for its grant; 0 if none does */
    uint64_t extra_window_of_peer;
    uint64_t allowance;       /* what this process will hold for now, to let a program go on */
    uint64_t allowance_ends;  /* a time */
    uint32_t granted_to_peer; /* the low bits of a position */
} adjx_account_t;

/* Both are valid until adjx_peer_add. */
adjx_stream_t *adjx_peer_stream(uint32_t peer);
adjx_account_t *adjx_peer_account(uint32_t peer);

adjx_status_t adjx_peers_open(void);

/* Flushes every endpoint and lets go of it, calling `step` while it waits. */
adjx_status_t adjx_peers_disconnect(adjx_status_t (*step)(void));
void adjx_peers_close(void);

uint32_t adjx_peer_count(void);

/* A process is always connected to itself, with no endpoint. */
bool adjx_peer_is_self(uint32_t peer);
bool adjx_peer_is_connected(uint32_t peer);

/* May block, so it is not for the progress thread. */
adjx_status_t adjx_peer_connect(uint32_t peer);

/* The same for a diagnosis, which must end. Across a cut link each attempt blocks for seconds, so
 * it tries a peer once, and none after failures have cost a second. */
bool adjx_peer_try_connect(uint32_t peer);

/* Connects to an address that the peer itself sent. */
adjx_status_t adjx_peer_connect_to(uint32_t peer, const void *address);

/* A random number, by which other jobs recognise this process until adjx ends in it. */
uint64_t adjx_peer_own_identity(void);

/* Numbers a process of another job, unless it has a number already. Its alias must be set before
 * the first message. */
adjx_status_t adjx_peer_add(uint64_t identity, const void *address, uint32_t *peer);
void adjx_peer_set_alias(uint32_t peer, uint32_t alias);

/* The number by which a connected peer knows this process. */
uint32_t adjx_peer_alias(uint32_t peer);

/* Whether a connected peer has been sent this process's address. */
bool adjx_peer_knows_us(uint32_t peer);
void adjx_peer_set_knows_us(uint32_t peer);

bool adjx_peer_is_on_node(uint32_t peer);

/* Whether a connected peer is this process, or UCX chose shared memory for it. Being on one node
 * does not imply that. */
bool adjx_peer_shares_memory(uint32_t peer);
bool adjx_peer_uses_tcp(uint32_t peer);

/* Connects if need be. */
adjx_status_t adjx_peer_transport(uint32_t peer, const char **name);
