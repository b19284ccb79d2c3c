/* Making a halo's binding is collective, so the first exchange that runs makes it. */
#include "native.h"

const char *prepare_binding(const call_t *call, size_t fields)
{
    halo_t *const halo = look_up(call->binding);
    if (halo->binding != ADJX_BINDING_NULL)
        return NULL;
    /* Ranks that are in different calls get an error here, and not a hang inside MPI. */
    call_t first = *call;
    first.route = ROUTE_NONE;
    first.tracks_use = false;
    TRY(agree(&first, NULL));
    adjx_comm_t comm = channels_of(call)->comms[COMM_PRIVATE];
    TRY(check(halo->block != NULL
                  ? adjx_halo_cartesian(halo->block, fields, halo->items, comm, &halo->binding)
                  : adjx_halo_unstructured(halo->owned, halo->ghost_count, halo->ghosts, fields,
                                           halo->items, comm, &halo->binding)));
    for (size_t i = 0; i < fields; i++)
        TRY(check(adjx_type_free(&halo->items[i])));
    return NULL;
}
