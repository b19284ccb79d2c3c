/* An alarm goes to the peers that this rank has talked to, which may be waiting for it, and to the
 * ranks 1, 2, 4 and so on ahead. Each rank passes it on in the second way. So it reaches P ranks in
 * log P steps over log P connections each, and gets round ranks that are busy or dead. */
#include "core/diagnosis/alarm.h"

#include "core/comm/trace.h"
#include "progress/call.h"
#include "transports/mpi/host.h"
#include "transports/ucx/peer.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#define NOBODY UINT32_MAX

/* The alarm that has caused this rank's fault, if one has. */
static struct {
    uint32_t source;
    char message[sizeof adjx_driver.fault.message];
} heard;

void adjx_alarm_open(void)
{
    heard.source = NOBODY;
}

static bool is_told_by(uint32_t teller, uint32_t peer)
{
    const uint32_t size = (uint32_t)adjx_host.size;
    if (teller >= size || peer >= size)
        return false;
    const uint32_t distance = (peer + size - teller) % size;
    return (distance & (distance - 1)) == 0;
}

static bool needs_telling(uint32_t peer)
{
    const uint32_t self = (uint32_t)adjx_host.rank;
    if (peer == self || peer == heard.source)
        return false;
    if (heard.source == NOBODY)
        return is_told_by(self, peer) || adjx_peer_is_connected(peer);
    return is_told_by(self, peer) && !is_told_by(heard.source, peer);
}

void adjx_alarm_raise(void)
{
    const char *const message = heard.source != NOBODY ? heard.message : adjx_driver.fault.message;
    bool has_told = false;
    for (uint32_t peer = 0; peer < adjx_peer_count(); peer++)
        if (needs_telling(peer) && adjx_peer_try_connect(peer))
            has_told |= adjx_packet_tell(peer, ADJX_PACKET_ALARM, 0, message,
                                         strlen(message) + 1) == ADJX_OK;
    adjx_trace_rescue();
    /* The caller will end the job, so peers get the whole time to write their traces. */
    for (const uint64_t start = adjx_now(); has_told &&
                                            (adjx_wire_open_transfers() != 0 || adjx_is_tracing) &&
                                            adjx_now() - start < ADJX_ANSWER_PATIENCE;)
        if (adjx_wire_progress() == 0)
            (void)sched_yield();
}

/* Connecting may block, so passing it on waits until a caller meets the fault. */
adjx_status_t adjx_alarm_on_packet(const adjx_header_t *header)
{
    heard.source = header->source;
    (void)snprintf(heard.message, sizeof heard.message, "%s", (const char *)(header + 1));
    adjx_trace_rescue();
    return ADJX_FAIL(ADJX_ERR_PEER, "the job cannot go on, because of %.800s", heard.message);
}
