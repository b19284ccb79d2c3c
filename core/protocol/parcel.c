#include "core/protocol/parcel.h"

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
