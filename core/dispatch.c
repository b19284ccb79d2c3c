#include "core/dispatch.h"

#include "core/call.h"
#include "core/collective/job.h"
#include "core/message/intake.h"
#include "core/message/message.h"
#include "transports/peer.h"

ADJX_INLINE adjx_status_t handle(const adjx_header_t *header, size_t bytes)
{
    if (ADJX_UNLIKELY(bytes < sizeof *header))
        return adjx_wire_health();
    if (header->kind < ADJX_ELEMENT_END)
        return adjx_receive_on_message(header, bytes);
    switch (header->kind) {
    case ADJX_PACKET_ADJOINT:
        return adjx_intake_on_piece(header, bytes);
    case ADJX_PACKET_ACKNOWLEDGEMENT:
        adjx_send_on_acknowledgement(header);
        return ADJX_OK;
    case ADJX_PACKET_ADDRESS:
        return adjx_peer_connect_to(header->source, header + 1);
    default:
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "a packet of unknown kind %d arrived; run the same adjx release on all ranks",
            header->kind);
    }
}

/* One packet at a time: the caller may then post the next receive before its message is copied. */
unsigned adjx_dispatch(void)
{
    size_t bytes = 0;
    const adjx_header_t *header = adjx_wire_peek(&bytes);
    if (header == NULL) {
        const unsigned moved = adjx_wire_progress();
        header = adjx_wire_peek(&bytes);
        if (header == NULL)
            return ADJX_LIKELY(adjx_driver.polled_expectations == 0) ? moved
                                                                     : moved | adjx_jobs_poll();
    }
    adjx_fault_on_failure(handle(header, bytes));
    adjx_wire_consume();
    return ADJX_MOVED_OURS;
}
