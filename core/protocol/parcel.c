#include "core/protocol/parcel.h"

#include "core/base/pool.h"
#include "core/protocol/credit.h"

adjx_status_t adjx_parcel_open_large(adjx_parcel_t *parcel, uint32_t peer, size_t head_bytes,
                                     size_t bytes, const void *in_place)
{
    adjx_rendezvous_t rendezvous = {0};
    parcel->packet = NULL;
    adjx_status_t status = in_place != NULL
                               ? adjx_rendezvous_expose(&rendezvous, peer, in_place, bytes)
                               : adjx_rendezvous_stage(&rendezvous, peer, bytes);
    if (status == ADJX_OK)
        status = adjx_parcel_open_small(parcel, head_bytes, sizeof(adjx_parcel_key_t));
    if (status != ADJX_OK) {
        adjx_rendezvous_abandon(&rendezvous);
        return status;
    }
    *(adjx_parcel_key_t *)(void *)parcel->data = (adjx_parcel_key_t){bytes, rendezvous.key};
    parcel->rendezvous = rendezvous;
    parcel->data = rendezvous.data;
    return ADJX_OK;
}

void adjx_parcel_abandon(adjx_parcel_t *parcel)
{
    if (parcel->packet != NULL && adjx_parcel_is_large(parcel))
        adjx_rendezvous_abandon(&parcel->rendezvous);
    adjx_transfer_abandon(parcel->packet);
    parcel->packet = NULL;
}

adjx_status_t adjx_arrival_keep(const adjx_arrival_t *view, adjx_arrival_t **kept)
{
    adjx_arrival_t *const arrival = adjx_pool_get(adjx_arrival_block_bytes(view->bytes));
    if (ADJX_UNLIKELY(arrival == NULL))
        return ADJX_FAIL_MEMORY(view->bytes, "arriving data");
    char *const room = (char *)arrival + adjx_arrival_block_bytes(0);
    *arrival = *view;
    arrival->block_bytes = adjx_arrival_block_bytes(view->bytes);
    if (view->bytes != 0)
        arrival->data = view->has_data ? memcpy(room, view->data, view->bytes) : room;
    adjx_credit_hold(view->remote.peer, view->held);
    *kept = arrival;
    return ADJX_OK;
}

static void end_fetch(void *owner, adjx_status_t status)
{
    adjx_arrival_t *const arrival = owner;
    arrival->has_data = true;
    arrival->status = status;
    arrival->on_fetched(arrival);
}

adjx_status_t adjx_arrival_fetch(adjx_arrival_t *arrival, void (*on_fetched)(adjx_arrival_t *))
{
    arrival->on_fetched = on_fetched;
    return adjx_rendezvous_fetch(arrival->remote, adjx_cursor_of_bytes(arrival->data),
                                 arrival->bytes, end_fetch, arrival);
}

void adjx_arrival_free(adjx_arrival_t *arrival)
{
    adjx_credit_release(arrival->remote.peer, arrival->held);
    adjx_pool_put(arrival, arrival->block_bytes);
}
