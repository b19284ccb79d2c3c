#include "core/runtime/dispatch.h"

#include "core/base/prefetch.h"
#include "core/collective/job.h"
#include "core/diagnosis/agreement.h"
#include "core/diagnosis/alarm.h"
#include "core/diagnosis/deadlock.h"
#include "core/diagnosis/roll_call.h"
#include "core/diagnosis/survey.h"
#include "core/message/adjoint_receive.h"
#include "core/message/message.h"
#include "core/message/signature_check.h"
#include "core/plan/flow.h"
#include "core/protocol/ack.h"
#include "core/protocol/bundle.h"
#include "core/protocol/chunk.h"
#include "core/protocol/credit.h"
#include "core/protocol/region.h"
#include "core/window/access.h"
#include "core/window/target.h"
#include "progress/call.h"
#include "progress/task.h"
#include "transports/peer.h"

static adjx_status_t handle_bundle(const void *bundle, size_t bytes)
{
    const char *const end = (const char *)bundle + bytes;
    for (const char *at = (const char *)bundle + sizeof(uint32_t); at < end;) {
        const uint32_t length = *(const uint32_t *)(const void *)at;
        const adjx_header_t *const header = (const void *)(at + sizeof length);
        at += adjx_bundled_bytes(length);
        ADJX_TRY(header->kind == ADJX_PACKET_ADJOINT
                     ? adjx_adjoint_receive_on_packet(header, length)
                     : adjx_receive_on_message(header, length));
    }
    return ADJX_OK;
}

static adjx_status_t handle_in_chunk(const adjx_header_t *header)
{
    const adjx_shared_place_t *const place = (const adjx_shared_place_t *)(header + 1);
    char *data = NULL;
    ADJX_TRY(adjx_location_resolve(header->source, place->location, &data));
    adjx_slot_t *const chunk = (adjx_slot_t *)(void *)data;
    const void *const content = adjx_chunk_packet(chunk);
    const size_t bytes = place->bytes - header->unfilled;
    adjx_prefetch_to_read(chunk->data, ADJX_CACHE_LINE - ADJX_PACKET_LEAD + bytes);
    const adjx_status_t status = *(const uint32_t *)content == ADJX_BUNDLE_HEAD
                                     ? handle_bundle(content, bytes)
                                     : adjx_receive_on_message(content, bytes);
    adjx_slot_release(chunk, place->state);
    return status;
}

ADJX_INLINE adjx_status_t handle(const adjx_header_t *header, size_t bytes)
{
    if (ADJX_UNLIKELY(bytes < sizeof *header))
        return adjx_wire_health();
    if (header->kind < ADJX_ELEMENT_END)
        return adjx_receive_on_message(header, bytes);
    switch (header->kind) {
    case ADJX_PACKET_ADJOINT:
        return adjx_adjoint_receive_on_packet(header, bytes);
    case ADJX_PACKET_PLAN:
        return adjx_flow_on_packet(header, bytes);
    case ADJX_PACKET_IN_CHUNK:
        return handle_in_chunk(header);
    case ADJX_PACKET_BUNDLE:
        return handle_bundle(header, bytes);
    case ADJX_PACKET_ACK:
        adjx_ack_on_packet(header);
        return ADJX_OK;
    case ADJX_PACKET_CREDIT_REQUEST:
    case ADJX_PACKET_CREDIT:
        return adjx_credit_on_packet(header);
    case ADJX_PACKET_REGION:
    case ADJX_PACKET_REGION_MAPPED:
    case ADJX_PACKET_REGION_REFUSED:
    case ADJX_PACKET_REGION_GONE:
        return adjx_region_on_packet(header);
    case ADJX_PACKET_ACCESS:
    case ADJX_PACKET_ACCESS_REPLY:
    case ADJX_PACKET_TICKET_RETURNED:
        return adjx_access_on_packet(header, bytes);
    case ADJX_PACKET_SIGNATURE:
    case ADJX_PACKET_MANIFEST:
        return adjx_signature_check_on_packet(header);
    case ADJX_PACKET_ALARM:
        return adjx_alarm_on_packet(header);
    case ADJX_PACKET_PROBE:
        return adjx_deadlock_on_packet(header);
    case ADJX_PACKET_SURVEY:
        adjx_survey_on_packet(header);
        return ADJX_OK;
    case ADJX_PACKET_ROLL_CALL:
    case ADJX_PACKET_PRESENT:
        return adjx_roll_call_on_packet(header);
    case ADJX_PACKET_BALLOT:
        return adjx_agreement_on_packet(header);
    case ADJX_PACKET_ADDRESS:
        return adjx_peer_connect_to(header->source, header + 1);
    default:
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "a packet of unknown kind %d arrived; run the same adjx release on all ranks",
            header->kind);
    }
}

ADJX_INLINE unsigned do_background_work(void)
{
    if (ADJX_UNLIKELY(adjx_has_windows) && adjx_targets_catch_up())
        return ADJX_MOVED_OURS;
    if (ADJX_LIKELY(adjx_list_is_empty(&adjx_tasks)))
        return ADJX_LIKELY(adjx_driver.polled_expectations == 0) ? 0 : adjx_jobs_poll();
    adjx_task_t *const task = (adjx_task_t *)adjx_tasks.next;
    adjx_list_remove(&task->link);
    adjx_list_append(&adjx_tasks, &task->link);
    task->step(task);
    return ADJX_MOVED_OURS;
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
            return moved | do_background_work();
    }
    adjx_fault_on_failure(handle(header, bytes));
    adjx_wire_consume();
    return ADJX_MOVED_OURS;
}
