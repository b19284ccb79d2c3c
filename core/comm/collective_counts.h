/* Which collectives a rank has begun, even on a communicator that it has freed since. */
#pragma once

#include "core/comm/comm.h"

/* A communicator's ranks form a ring, round which a question about a collective travels. */
typedef struct {
    uint64_t collectives[ADJX_SERIES_END];
    bool is_known;       /* this rank has had a communicator with the context */
    uint32_t first_peer; /* with the context, it tells the communicator from all others */
    uint32_t previous_peer;
    uint32_t next_peer;
} adjx_collective_counts_t;

adjx_collective_counts_t adjx_collective_counts_of(uint16_t context);

/* For a communicator that is being destroyed. */
void adjx_collective_counts_keep(const adjx_comm_object_t *comm);
