/* Calls on small, dense messages, with no request object. Between cores that share a cache
 * UCX delivers in about 100 ns, and building a request would add a third to that.
 *
 * A shortcut does the whole call and returns true, or changes nothing. It reports no error:
 * anything unusual is left to the general path. */
#pragma once

#include "core/base/counters.h"
#include "core/base/settings.h"
#include "core/message/message.h"
#include "core/protocol/bundle.h"
#include "core/protocol/credit.h"
#include "core/types/cursor.h"
#include "transports/peer.h"

typedef struct {
    adjx_comm_object_t *comm;
    adjx_layout_t *layout;
    adjx_tape_object_t *tape; /* NULL unless recording, and then with room for both entries */
} adjx_shortcut_t;

ADJX_INLINE bool adjx_shortcut_begin(const adjx_message_arguments_t *arguments, adjx_comm_t handle,
                                     const adjx_mode_object_t *mode, adjx_shortcut_t *shortcut)
{
    adjx_comm_object_t *const comm = adjx_handle_find(&adjx_comms, handle);
    adjx_layout_t *const layout = adjx_handle_find(&adjx_layouts, arguments->type);
    if (comm == NULL || layout == NULL || (adjx_is_tracing | adjx_is_checking))
        return false;
    mode = adjx_comm_mode(comm, mode);
    *shortcut = (adjx_shortcut_t){comm, layout, mode->tape};
    return layout->is_dense && mode->width == 0 && arguments->count <= ADJX_EAGER_BYTES &&
           (uintptr_t)arguments->buffer > (uintptr_t)ADJX_SHADOW_LATE &&
           (unsigned)arguments->rank < (unsigned)comm->group.remote_size && arguments->tag >= 0 &&
           (mode->tape == NULL ||
            adjx_tape_is_ready_for(mode->tape, sizeof(adjx_message_record_t)));
}

ADJX_INLINE void adjx_shortcut_record(const adjx_shortcut_t *shortcut,
                                      const adjx_message_arguments_t *arguments,
                                      adjx_rule_id_t rule, uint64_t token, size_t arrived_bytes)
{
    void *const shadow = adjx_active_shadow(arguments->buffer, arguments->shadow, shortcut->layout);
    const adjx_message_record_t filled = {
        .head = {(uint8_t)rule, ADJX_RECORD_COMPLETED, shortcut->comm->context, 0},
        .shadow = shadow,
        .count = arguments->count,
        .token = token,
        .arrived_bytes = arrived_bytes,
        .layout = shortcut->layout->index,
        .rank = arguments->rank,
        .tag = arguments->tag,
        .mode = ADJX_SEND_STANDARD,
        .flags = rule == ADJX_RULE_RECEIVE ? ADJX_MESSAGE_HAS_SENDER : 0,
    };
    adjx_message_record_t *const record =
        adjx_tape_append_completed(shortcut->tape, sizeof *record);
    *record = filled;
    adjx_tape_note_shadow(shortcut->tape, &record->head, shadow,
                          rule == ADJX_RULE_SEND ? ADJX_RECORD_LATE_DX : ADJX_RECORD_LATE_DY);
    shortcut->comm->references++;
    shortcut->layout->references++;
    adjx_recorded_sends += rule == ADJX_RULE_SEND;
}

ADJX_INLINE bool adjx_shortcut_send(const adjx_message_arguments_t *arguments, adjx_comm_t handle,
                                    const adjx_mode_object_t *mode, bool is_nonblocking)
{
    adjx_shortcut_t shortcut;
    if (!adjx_shortcut_begin(arguments, handle, mode, &shortcut))
        return false;
    const size_t bytes = arguments->count * shortcut.layout->bytes;
    const uint32_t peer = adjx_group_peer(&shortcut.comm->group, arguments->rank);
    if (bytes > ADJX_TINY_BYTES ||
        (shortcut.tape != NULL && (is_nonblocking || !adjx_peer_knows_us(peer))))
        return false;
    const size_t packet_bytes = sizeof(adjx_header_t) + bytes;
    const bool is_bundled = is_nonblocking && adjx_peer_stream(peer)->is_held;
    if (!adjx_credit_is_quiet(peer, bytes) ||
        (is_bundled && !adjx_bundle_make_room(peer, packet_bytes)))
        return false;
    adjx_tiny_packet_t packet;
    adjx_header_t *const header =
        is_bundled ? adjx_bundle_append(peer, packet_bytes) : &packet.header;
    const uint64_t token = adjx_next_token++;
    *header = (adjx_header_t){
        .kind = (uint8_t)shortcut.layout->element,
        .flags = shortcut.tape != NULL
                     ? ADJX_PACKET_RECORDED | adjx_activity_of(arguments, shortcut.layout)
                     : 0,
        .context = shortcut.comm->context,
        .source = (uint32_t)shortcut.comm->group.rank,
        .tag = arguments->tag,
        .token = token,
    };
    adjx_move_block(ADJX_MOVE_UNPACK, (char *)(header + 1), (char *)(uintptr_t)arguments->buffer,
                    bytes, 0);
    if (!is_bundled && !adjx_packet_try_send(peer, &packet, packet_bytes))
        return false;
    adjx_credit_spend_quietly(peer, bytes);
    adjx_counters.eager_sends++;
    if (shortcut.tape != NULL)
        adjx_shortcut_record(&shortcut, arguments, ADJX_RULE_SEND, token, 0);
    return true;
}

ADJX_INLINE bool adjx_shortcut_isend(const adjx_message_arguments_t *arguments, adjx_comm_t handle,
                                     const adjx_mode_object_t *mode, adjx_request_t *request)
{
    uint32_t index = 0;
    if (request == NULL || adjx_requests.first_free == 0 ||
        !adjx_shortcut_send(arguments, handle, mode, true))
        return false;
    (void)adjx_handle_insert(&adjx_requests, &adjx_finished_send, &index);
    *request = adjx_handle_of(&adjx_requests, index);
    /* Only the thread can release a stream whose caller goes off to compute. */
    if (adjx_settings.progress != ADJX_PROGRESS_INLINE)
        adjx_wire_note_burst(adjx_group_peer(
            &((const adjx_comm_object_t *)adjx_handle_find(&adjx_comms, handle))->group,
            arguments->rank));
    return true;
}

/* With nothing else in the matcher, the next packet is ours if it fits. */
ADJX_INLINE bool adjx_shortcut_receive(const adjx_message_arguments_t *arguments,
                                       adjx_comm_t handle, const adjx_mode_object_t *mode,
                                       adjx_envelope_t *envelope)
{
    adjx_shortcut_t shortcut;
    if (!adjx_shortcut_begin(arguments, handle, mode, &shortcut) ||
        !adjx_matcher_is_empty(&shortcut.comm->matcher))
        return false;
    const size_t item_bytes = shortcut.layout->bytes;
    adjx_header_t wanted = {
        .kind = (uint8_t)shortcut.layout->element,
        .flags = shortcut.tape != NULL ? ADJX_PACKET_RECORDED : 0,
        .context = shortcut.comm->context,
        .source = (uint32_t)arguments->rank,
        .tag = arguments->tag,
    };
    size_t bytes = 0;
    const adjx_header_t *const header = adjx_driver_await_packet(&bytes);
    bytes -= sizeof *header;
    if (header == NULL)
        return false;
    /* With the same element at both ends, any activity will do. */
    wanted.flags |= header->flags & (ADJX_PACKET_ACTIVE | ADJX_PACKET_OPAQUE);
    if (bytes > arguments->count * item_bytes ||
        memcmp(header, &wanted, offsetof(adjx_header_t, token)) != 0)
        return false;
    adjx_move_block(ADJX_MOVE_PACK, (char *)(uintptr_t)(header + 1),
                    (char *)(uintptr_t)arguments->buffer, bytes, 0);
    if (shortcut.tape != NULL)
        adjx_shortcut_record(&shortcut, arguments, ADJX_RULE_RECEIVE, header->token, bytes);
    adjx_wire_consume();
    shortcut.comm->matcher.receives++;
    if (envelope != NULL)
        *envelope =
            (adjx_envelope_t){arguments->rank, arguments->tag, bytes / item_bytes, .bytes = bytes};
    return true;
}
