#include "core/comm/attendance.h"

#include <string.h>

/* By context. The pages of contexts that were never used are never touched. */
static adjx_attendance_t of_freed_comms[ADJX_MAX_COMMS];

static adjx_attendance_t attendance_of(const adjx_comm_object_t *comm)
{
    const adjx_members_t *const all = &comm->group.members;
    adjx_attendance_t attendance = {
        .is_known = true,
        .first_peer = adjx_member_peer(all, 0),
        .previous_peer = adjx_member_peer(all, (all->rank + all->size - 1) % all->size),
        .next_peer = adjx_member_peer(all, (all->rank + 1) % all->size)};
    memcpy(attendance.collectives, comm->collectives, sizeof attendance.collectives);
    return attendance;
}

adjx_attendance_t adjx_attendance_of(uint16_t context)
{
    const adjx_comm_object_t *const comm = adjx_comm_by_context[context];
    return comm != NULL ? attendance_of(comm) : of_freed_comms[context];
}

void adjx_attendance_keep(const adjx_comm_object_t *comm)
{
    of_freed_comms[comm->context] = attendance_of(comm);
}
