/* Receives that stay posted for packets, and are read in the order posted. */

#include "transports/tags.h"
#include "transports/wire.h"

#include <stdatomic.h>
#include <string.h>

/* Twice what UCX takes from shared memory in one poll. More packets wait inside UCX, in order. */
#define INBOX_DEPTH 32U

typedef struct {
    _Alignas(ADJX_CACHE_LINE) void *request;
    size_t bytes;
    atomic_bool filled;
    char padding[ADJX_CACHE_LINE - ADJX_PACKET_LEAD - 2 * sizeof(size_t) - sizeof(atomic_bool)];
    char packet[ADJX_LARGEST_PACKET_BYTES];
} inbox_slot_t;

static struct {
    /* Static, because a thread in Open MPI's polling loop may look at any time, without the lock.
     * Most programs touch only the start of each slot. */
    inbox_slot_t slots[INBOX_DEPTH];
    atomic_uint consumed; /* these two count freely, and wrap */
    unsigned posted;
    size_t bundle_read; /* bytes of the oldest slot, if it holds a bundle */
} inbox;

static void on_packet(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                      void *user_data)
{
    inbox_slot_t *const slot = user_data;
    (void)request;
    if (ADJX_UNLIKELY(status != UCS_OK) && status != UCS_ERR_CANCELED)
        adjx_wire_note_failure(status);
    slot->bytes = status == UCS_OK ? info->length : 0;
    atomic_store_explicit(&slot->filled, true, memory_order_release);
    if (ADJX_UNLIKELY(!adjx_wire_is_driver))
        adjx_wire_announce_news();
}

ADJX_INLINE unsigned consumed(void)
{
    return atomic_load_explicit(&inbox.consumed, memory_order_relaxed);
}

void adjx_inbox_refill(void)
{
    while (inbox.posted - consumed() < INBOX_DEPTH) {
        inbox_slot_t *const slot = &inbox.slots[inbox.posted % INBOX_DEPTH];
        if (slot->request != NULL)
            ucp_request_free(slot->request);
        /* Before 1.16, UCX does not report the length of a receive that completes at once. */
        ucp_request_param_t params;
        params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                              UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        params.cb.recv = on_packet;
        params.user_data = slot;
        params.memory_type = UCS_MEMORY_TYPE_HOST;
        slot->request = ucp_tag_recv_nbx(adjx_ucp_worker, slot->packet, sizeof slot->packet,
                                         PACKET_TAG, FULL_MASK, &params);
        if (ADJX_UNLIKELY(UCS_PTR_IS_ERR(slot->request))) {
            adjx_wire_note_failure(UCS_PTR_STATUS(slot->request));
            slot->request = NULL;
            return;
        }
        inbox.posted++;
    }
}

ADJX_INLINE inbox_slot_t *oldest_slot(void)
{
    return &inbox.slots[consumed() % INBOX_DEPTH];
}

bool adjx_inbox_is_filled(void)
{
    return atomic_load_explicit(&oldest_slot()->filled, memory_order_acquire);
}

ADJX_INLINE uint32_t word_at(const inbox_slot_t *slot, size_t offset)
{
    uint32_t word = 0;
    memcpy(&word, slot->packet + offset, sizeof word);
    return word;
}

const void *adjx_wire_peek(size_t *bytes)
{
    const inbox_slot_t *const slot = oldest_slot();
    if (!atomic_load_explicit(&slot->filled, memory_order_acquire))
        return NULL;
    *bytes = slot->bytes;
    if (ADJX_LIKELY(word_at(slot, 0) != BUNDLE_MARK) || slot->bytes == 0)
        return slot->packet;
    inbox.bundle_read = adjx_max(inbox.bundle_read, sizeof(uint32_t));
    *bytes = word_at(slot, inbox.bundle_read);
    return slot->packet + inbox.bundle_read + sizeof(uint32_t);
}

/* The slot is posted again at the next idle poll, which keeps that off the path to a reply. */
void adjx_wire_consume(void)
{
    inbox_slot_t *const slot = oldest_slot();
    if (ADJX_UNLIKELY(inbox.bundle_read != 0)) {
        inbox.bundle_read +=
            sizeof(uint32_t) + adjx_round_up(word_at(slot, inbox.bundle_read), sizeof(uint32_t));
        if (inbox.bundle_read < slot->bytes)
            return;
        inbox.bundle_read = 0;
    }
    atomic_store_explicit(&slot->filled, false, memory_order_relaxed);
    atomic_store_explicit(&inbox.consumed, consumed() + 1, memory_order_relaxed);
}

adjx_status_t adjx_inbox_open(void)
{
    /* Starting just short of the wrap puts every program through it. */
    inbox.posted = 0U - 2 * INBOX_DEPTH;
    atomic_store(&inbox.consumed, inbox.posted);
    inbox.bundle_read = 0;
    adjx_inbox_refill();
    return adjx_wire_health();
}

void adjx_inbox_close(void)
{
    for (unsigned i = 0; i < INBOX_DEPTH; i++) {
        void *const request = inbox.slots[i].request;
        if (request == NULL)
            continue;
        ucp_request_cancel(adjx_ucp_worker, request);
        ucp_request_free(request);
        inbox.slots[i].request = NULL;
        atomic_store(&inbox.slots[i].filled, false);
    }
}
