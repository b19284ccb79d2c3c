/* The packets by which ranks ask and tell each other that something has gone wrong. */
#pragma once

#include "core/base/clock.h"
#include "core/protocol/packet.h"

/* How long a rank that has a fault goes on, for its last packets and their answers. */
#define ADJX_ANSWER_PATIENCE ADJX_SECOND

/* The tag of an ADJX_PACKET_DIAGNOSIS. */
typedef enum {
    ADJX_TOPIC_ALARM,
    ADJX_TOPIC_PROBE,
    ADJX_TOPIC_ROLL_CALL,
    ADJX_TOPIC_PRESENT,
    ADJX_TOPIC_BALLOT,
    ADJX_TOPIC_SIGNATURE,
    ADJX_TOPIC_MANIFEST
} adjx_topic_t;

/* To a connected peer. */
adjx_status_t adjx_inquiry_send(uint32_t peer, adjx_topic_t topic, uint64_t token,
                                const void *payload, size_t bytes);

/* The same to any peer, whose progress thread can then answer. Not for the progress thread. */
adjx_status_t adjx_inquiry_ask(uint32_t peer, adjx_topic_t topic, uint64_t token,
                               const void *payload, size_t bytes);

adjx_status_t adjx_inquiry_on_packet(const adjx_header_t *header);

/* Makes this rank's fault every rank's, as far as packets still get through. */
void adjx_alarm_raise(void);
