/* What ranks ask and tell each other when something has gone wrong. */
#pragma once

#include "core/diagnosis/watch.h"
#include "core/message/packet.h"

/* The tag of an ADJX_PACKET_DIAGNOSIS. */
typedef enum {
    ADJX_TOPIC_ALARM,
    ADJX_TOPIC_PROBE,
    ADJX_TOPIC_VERDICT,
    ADJX_TOPIC_ROLL_CALL,
    ADJX_TOPIC_PRESENT,
    ADJX_TOPIC_SIGNATURE,
    ADJX_TOPIC_MANIFEST
} adjx_topic_t;

/* To a connected peer. */
adjx_status_t adjx_inquiry_send(uint32_t peer, adjx_topic_t topic, uint64_t token,
                                const void *payload, size_t bytes);
adjx_status_t adjx_inquiry_on_packet(const adjx_header_t *header);

void adjx_inquiries_open(void);

/* From now on, this rank answers that it will never send anything more. */
void adjx_inquiries_say_goodbye(void);

/* Makes this rank's fault every rank's, as far as packets still get through. */
void adjx_inquiry_raise_alarm(void);

/* For a wait that only another rank can end. Fails once it is sure that it never will. */
adjx_status_t adjx_inquiry_look_for_deadlock(adjx_wait_t *wait, const adjx_subject_t *subject,
                                             uint64_t now);

/* Adds the ranks that have not begun the collective. */
void adjx_inquiry_call_the_roll(const adjx_subject_t *subject, adjx_text_t *text);
