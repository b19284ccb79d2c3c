#include "core/comm/collective_counts.h"

#include <string.h>

/* By context. The pages of contexts that were never used are never touched. */
static adjx_collective_counts_t of_freed_comms[ADJX_MAX_COMMS];

static adjx_collective_counts_t counts_of(const adjx_comm_object_t *comm)
{
    const adjx_members_t *const all = &comm->group.members;
    adjx_collective_counts_t counts = {
        .is_known = true,
        .first_peer = adjx_member_peer(all, 0),
        .previous_peer = adjx_member_peer(all, (all->rank + all->size - 1) % all->size),
        .next_peer = adjx_member_peer(all, (all->rank + 1) % all->size)};
    memcpy(counts.collectives, comm->collectives, sizeof counts.collectives);
    return counts;
}

adjx_collective_counts_t adjx_collective_counts_of(uint16_t context)
{
    const adjx_comm_object_t *const comm = adjx_comm_by_context[context];
    return comm != NULL ? counts_of(comm) : of_freed_comms[context];
}

void adjx_collective_counts_keep(const adjx_comm_object_t *comm)
{
    of_freed_comms[comm->context] = counts_of(comm);
}
