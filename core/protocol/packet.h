/* What packets hold. All ranks run one release on one architecture, so fields are native. */
#pragma once

#include "core/types/element.h"
#include "transports/wire.h"

/* A standard send up to this size does not wait for its receive. */
#define ADJX_EAGER_BYTES 8192

/* The payload that UCX's shared-memory transports can take straight from the stack. */
#define ADJX_TINY_BYTES 64

/* Kinds below ADJX_ELEMENT_END are primal messages, and name their element. */
enum {
    ADJX_PACKET_ADJOINT = 32,
    ADJX_PACKET_ACK,      /* a synchronous send has matched, or shared data has been read */
    ADJX_PACKET_IN_CHUNK, /* stands for a primal packet or a bundle in one of the sender's chunks */
    ADJX_PACKET_BUNDLE,   /* see bundle.h */
    ADJX_PACKET_REGION,   /* an invitation to map memory; then its two answers */
    ADJX_PACKET_REGION_MAPPED,
    ADJX_PACKET_REGION_REFUSED,
    ADJX_PACKET_REGION_GONE,
    ADJX_PACKET_CREDIT_REQUEST,
    ADJX_PACKET_CREDIT,
    ADJX_PACKET_ACCESS, /* to a window */
    ADJX_PACKET_ACCESS_REPLY,
    ADJX_PACKET_TICKET_RETURNED,
    ADJX_PACKET_SIGNATURE, /* these two are ADJX_CHECK's notes on messages */
    ADJX_PACKET_MANIFEST,
    ADJX_PACKET_ALARM,
    ADJX_PACKET_PROBE,
    ADJX_PACKET_SURVEY,
    ADJX_PACKET_ROLL_CALL,
    ADJX_PACKET_PRESENT,
    ADJX_PACKET_BALLOT,
    ADJX_PACKET_PLAN,   /* one message of a binding */
    ADJX_PACKET_ADDRESS /* lets the receiver's progress thread answer without PMIx */
};

enum {
    ADJX_PACKET_RENDEZVOUS = 1, /* the packet has a key in place of its data */
    ADJX_PACKET_TANGENT = 2,    /* sent in tangent mode */
    ADJX_PACKET_RECORDED = 4,   /* the sender's tape expects an adjoint */
    ADJX_PACKET_WAITS = 8,      /* the send cannot complete before its receive is posted */
    ADJX_PACKET_ACTIVE = 16,    /* a primal message whose sender has a shadow, and real numbers */
    ADJX_PACKET_OPAQUE = 32,    /* one whose sender has a shadow, but only bytes or integers */
    ADJX_PACKET_WITHHELD = 64,  /* one whose data stays with its sender until a match or a grant */
    ADJX_PACKET_LAST = 16,      /* the final fragment of an adjoint */
    ADJX_PACKET_CHUNK = 32,     /* a fragment in one of the sender's chunks */
    ADJX_PACKET_OFFER = 64,     /* a fragment that is the sender's shadow itself */
    ADJX_PACKET_FINAL = 128     /* a failure that stands for every later sweep too */
};

/* With UCX's own headers and one double, it fills one cache line of the shared-memory queue. */
typedef struct __attribute__((packed, aligned(4))) {
    uint8_t kind;
    uint8_t flags;
    union {
        uint16_t context;
        uint16_t last_direction; /* in an adjoint: its width, less 1 */
        uint16_t unfilled;       /* of the chunk's bytes that it names */
    };
    union {
        uint32_t source; /* a rank in a primal message, and otherwise a peer */
        int32_t label;   /* in an adjoint: its sweep's */
    };
    union {
        int32_t tag;
        struct {                  /* in an adjoint */
            uint32_t sender : 24; /* a peer */
            uint32_t failure : 8; /* the status that stands in for it, if any */
        };
    };
    /* The message's identity, which its adjoint returns. The sender counts the low bits up, and
     * never reuses a number. If the message has several kinds of element, the bits above hold the
     * signature of its real numbers. */
    uint64_t token;
} adjx_header_t;

#define ADJX_TOKEN_NUMBER_BITS 48

ADJX_INLINE uint64_t adjx_token_number(uint64_t token)
{
    return token & ((UINT64_C(1) << ADJX_TOKEN_NUMBER_BITS) - 1);
}

typedef struct {
    adjx_header_t header;
    char payload[ADJX_TINY_BYTES + ADJX_TRAILER_BYTES];
} adjx_tiny_packet_t;

/* Follows the header of a rendezvous or tangent message. A passive sender has no tangent bytes. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t value_bytes;
    uint64_t tangent_bytes;
    uint64_t value_key;
    uint64_t tangent_key;
    uint32_t width;
} adjx_extension_t;

/* Follows the header where the data lies in the sender's shared memory. */
typedef struct __attribute__((packed, aligned(4))) {
    uint64_t bytes;
    uint64_t location;
    uint64_t cell;  /* an offer's location */
    uint64_t state; /* of the offer's cell, or the chunk's turn */
} adjx_shared_place_t;

_Static_assert(sizeof(adjx_header_t) == ADJX_PACKET_LEAD, "payloads are aligned");

ADJX_INLINE bool adjx_header_is_extended(const adjx_header_t *header)
{
    return (header->flags & (ADJX_PACKET_RENDEZVOUS | ADJX_PACKET_TANGENT)) != 0;
}

ADJX_INLINE const adjx_extension_t *adjx_header_extension(const adjx_header_t *header)
{
    return (const adjx_extension_t *)(header + 1);
}

ADJX_INLINE size_t adjx_packet_value_bytes(const adjx_header_t *header, size_t packet_bytes)
{
    return adjx_header_is_extended(header) ? adjx_header_extension(header)->value_bytes
                                           : packet_bytes - sizeof *header;
}

/* The data that a primal message puts on its receiver before it is matched. */
ADJX_INLINE size_t adjx_packet_load(const adjx_header_t *header, size_t packet_bytes)
{
    if (!adjx_header_is_extended(header))
        return packet_bytes - sizeof *header;
    const adjx_extension_t *const extension = adjx_header_extension(header);
    return extension->value_bytes <= ADJX_EAGER_BYTES
               ? extension->value_bytes + extension->tangent_bytes
               : 0;
}

/* Sends a header and a small payload to a connected peer, and forgets them. */
adjx_status_t adjx_packet_post(uint32_t peer, const adjx_header_t *header, const void *payload,
                               size_t bytes);

/* The same, with a header that names this process as its source. */
adjx_status_t adjx_packet_tell(uint32_t peer, uint8_t kind, uint64_t token, const void *payload,
                               size_t bytes);

/* The same to any peer, whose progress thread can then answer. It may block while it connects. */
adjx_status_t adjx_packet_ask(uint32_t peer, uint8_t kind, uint64_t token, const void *payload,
                              size_t bytes);

/* Sends this process's address to a connected peer, once. */
adjx_status_t adjx_packet_introduce(uint32_t peer);
