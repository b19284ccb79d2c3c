#include "core/diagnosis/alarm.h"

#include "core/object/trace.h"
#include "progress/call.h"
#include "transports/host.h"
#include "transports/peer.h"

#include <sched.h>
#include <string.h>

void adjx_alarm_raise(void)
{
    const char *const message = adjx_driver.fault.message;
    for (uint32_t peer = 0; peer < adjx_peer_count(); peer++)
        if (peer != (uint32_t)adjx_host.rank && adjx_peer_connect(peer) == ADJX_OK)
            (void)adjx_packet_tell(peer, ADJX_PACKET_ALARM, 0, message, strlen(message) + 1);
    adjx_trace_rescue();
    /* The caller will end the job, so peers get the whole time to write their traces. */
    for (const uint64_t start = adjx_now(); (adjx_wire_open_transfers() != 0 || adjx_is_tracing) &&
                                            adjx_now() - start < ADJX_ANSWER_PATIENCE;)
        if (adjx_wire_progress() == 0)
            (void)sched_yield();
}

adjx_status_t adjx_alarm_on_packet(const adjx_header_t *header)
{
    adjx_driver.has_told_peers = true;
    adjx_trace_rescue();
    return ADJX_FAIL(ADJX_ERR_PEER, "the job cannot go on, because of %.800s",
                     (const char *)(header + 1));
}
