#include "core/diagnosis/alarm.h"

#include "core/diagnosis/agreement.h"
#include "core/diagnosis/deadlock.h"
#include "core/diagnosis/roll_call.h"
#include "core/message/signature_check.h"
#include "progress/call.h"
#include "transports/host.h"
#include "transports/peer.h"

#include <sched.h>
#include <string.h>

adjx_status_t adjx_inquiry_send(uint32_t peer, adjx_topic_t topic, uint64_t token,
                                const void *payload, size_t bytes)
{
    const adjx_header_t header = {.kind = ADJX_PACKET_DIAGNOSIS,
                                  .source = adjx_peer_alias(peer),
                                  .tag = (int32_t)topic,
                                  .token = token};
    return adjx_packet_post(peer, &header, payload, bytes);
}

adjx_status_t adjx_inquiry_ask(uint32_t peer, adjx_topic_t topic, uint64_t token,
                               const void *payload, size_t bytes)
{
    ADJX_TRY(adjx_peer_connect(peer));
    ADJX_TRY(adjx_packet_introduce(peer));
    return adjx_inquiry_send(peer, topic, token, payload, bytes);
}

void adjx_alarm_raise(void)
{
    const char *const message = adjx_driver.fault.message;
    for (uint32_t peer = 0; peer < adjx_peer_count(); peer++)
        if (peer != (uint32_t)adjx_host.rank && adjx_peer_connect(peer) == ADJX_OK)
            (void)adjx_inquiry_send(peer, ADJX_TOPIC_ALARM, 0, message, strlen(message) + 1);
    adjx_trace_rescue();
    /* The caller will end the job, so peers get the whole time to write their traces. */
    for (const uint64_t start = adjx_now(); (adjx_wire_open_transfers() != 0 || adjx_is_tracing) &&
                                            adjx_now() - start < ADJX_ANSWER_PATIENCE;)
        if (adjx_wire_progress() == 0)
            (void)sched_yield();
}

adjx_status_t adjx_inquiry_on_packet(const adjx_header_t *header)
{
    switch ((adjx_topic_t)header->tag) {
    case ADJX_TOPIC_ALARM:
        adjx_driver.has_told_peers = true;
        adjx_trace_rescue();
        return ADJX_FAIL(ADJX_ERR_PEER, "the job cannot go on, because of %.800s",
                         (const char *)(header + 1));
    case ADJX_TOPIC_PROBE:
        return adjx_deadlock_on_packet(header);
    case ADJX_TOPIC_ROLL_CALL:
    case ADJX_TOPIC_PRESENT:
        return adjx_roll_call_on_packet(header);
    case ADJX_TOPIC_BALLOT:
        return adjx_agreement_on_packet(header);
    default:
        return adjx_signature_check_on_packet(header);
    }
}
