/* A minimum over the ranks that a tape connects, none of which knows who the others are. In rounds,
 * each exchanges a ballot with its neighbours. That spreads the minimum and elects a leader, who
 * learns how far away the farthest rank is and announces the last round. This is Peleg's election.
 */
#include "core/diagnosis/agreement.h"

#include "core/base/array.h"
#include "core/message/message.h"
#include "transports/mpi/host.h"
#include "transports/ucx/peer.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    uint64_t leader;     /* the least id heard of */
    uint32_t farthest;   /* the greatest distance from the leader heard of */
    uint32_t last_round; /* 0 until it is known */
    int32_t value;
} ballot_t;

typedef struct {
    adjx_link_t link;
    ballot_t ballot;
} arrival_t;

/* Of the communicators that connect two ranks, both take the one with the lowest context. */
typedef struct {
    const adjx_comm_object_t *comm; /* NULL if the peer is no neighbour */
    int rank;
} neighbour_t;

static adjx_queue_map_t arrivals;

static uint64_t key_of(uint32_t peer, uint64_t context)
{
    return context << ADJX_PEER_BITS | peer;
}

adjx_status_t adjx_agreement_on_packet(const adjx_header_t *header)
{
    arrival_t *const arrival =
        adjx_queue_map_reserve(&arrivals, 1) ? adjx_pool_get(sizeof *arrival) : NULL;
    if (arrival == NULL)
        return ADJX_FAIL_MEMORY(sizeof *arrival, "adjx_tape_agree");
    memcpy(&arrival->ballot, header + 1, sizeof arrival->ballot);
    adjx_queue_map_push(&arrivals, key_of(header->source, header->token), &arrival->link);
    return ADJX_OK;
}

void adjx_agreements_close(void)
{
    adjx_queue_map_destroy(&arrivals);
}

/* ---- Neighbours ---- */

/* `rank` is among the members. */
static void meet(neighbour_t *by_peer, const adjx_comm_object_t *comm, int rank)
{
    const adjx_members_t *const members = &comm->group.members;
    if (rank < 0 || rank >= members->size || rank == members->rank)
        return;
    neighbour_t *const neighbour = &by_peer[adjx_member_peer(members, rank)];
    if (neighbour->comm == NULL || comm->context < neighbour->comm->context)
        *neighbour = (neighbour_t){comm, rank};
}

/* Anything but a message involves all of its communicator's ranks, which form a binary tree.
 * Returns the number of neighbours, which are then the first of the array. */
static size_t find_neighbours(const adjx_tape_object_t *tape, neighbour_t *by_peer)
{
    for (adjx_entry_t entry = 0; entry < tape->count; entry++) {
        const adjx_record_t *const record = adjx_tape_record(tape, entry);
        if (record->rule == ADJX_RULE_CALLBACK)
            continue;
        const adjx_comm_object_t *const comm = adjx_record_comm(record);
        if (record->rule == ADJX_RULE_SEND || record->rule == ADJX_RULE_RECEIVE) {
            const int rank = ((const adjx_message_record_t *)record)->rank;
            meet(by_peer, comm, rank >= 0 ? comm->group.members.first_remote + rank : rank);
            continue;
        }
        meet(by_peer, comm, (comm->group.members.rank + 1) / 2 - 1);
        meet(by_peer, comm, 2 * comm->group.members.rank + 1);
        meet(by_peer, comm, 2 * comm->group.members.rank + 2);
    }
    size_t count = 0;
    for (uint32_t peer = 0; peer < adjx_peer_count(); peer++)
        if (by_peer[peer].comm != NULL)
            by_peer[count++] = by_peer[peer];
    return count;
}

/* ---- Rounds ---- */

static uint32_t peer_of(const neighbour_t *neighbour)
{
    return adjx_member_peer(&neighbour->comm->group.members, neighbour->rank);
}

static adjx_status_t merge_next(const neighbour_t *neighbour, uint32_t round, ballot_t *ours)
{
    const uint64_t key = key_of(peer_of(neighbour), neighbour->comm->context);
    const adjx_wait_reason_t reason = {"the same call on", neighbour->comm, neighbour->rank,
                                       ADJX_PROC_NULL, .need = ADJX_NEEDS_MESSAGE};
    ADJX_WAIT_FOR(adjx_wait_reason_copy, &reason, adjx_queue_map_first(&arrivals, key) != NULL);
    arrival_t *const arrival = (arrival_t *)adjx_queue_map_pop(&arrivals, key);
    const ballot_t theirs = arrival->ballot;
    adjx_pool_put(arrival, sizeof *arrival);

    if (theirs.leader < ours->leader) {
        ours->leader = theirs.leader;
        ours->farthest = round;
    }
    if (theirs.leader == ours->leader && theirs.farthest > ours->farthest)
        ours->farthest = theirs.farthest;
    ours->last_round = theirs.last_round != 0 ? theirs.last_round : ours->last_round;
    ours->value = theirs.value < ours->value ? theirs.value : ours->value;
    return ADJX_OK;
}

static adjx_status_t vote(const neighbour_t *neighbours, size_t count, int *value)
{
    /* Processes of different jobs may have the same rank. */
    const uint64_t id = (uint64_t)adjx_host.rank << 32 | (uint32_t)getpid();
    ballot_t ballot = {.leader = id, .value = *value};
    for (uint32_t round = 1; ballot.last_round == 0 || round <= ballot.last_round; round++) {
        for (size_t i = 0; i < count; i++)
            ADJX_TRY(adjx_packet_ask(peer_of(&neighbours[i]), ADJX_PACKET_BALLOT,
                                     neighbours[i].comm->context, &ballot, sizeof ballot));
        for (size_t i = 0; i < count; i++)
            ADJX_TRY(merge_next(&neighbours[i], round, &ballot));
        /* A rank at distance d is heard of after 2d rounds, so there is none beyond the farthest.
         */
        if (ballot.leader == id && ballot.last_round == 0 && ballot.farthest < round / 2)
            ballot.last_round = round + ballot.farthest;
    }
    *value = ballot.value;
    return ADJX_OK;
}

static adjx_status_t agree(adjx_tape_t handle, int *value)
{
    adjx_tape_object_t *tape = NULL;
    neighbour_t *neighbours = NULL;
    ADJX_REQUIRE(value);
    ADJX_TRY(adjx_tape_find_idle(handle, &tape));
    ADJX_TRY(adjx_tape_check_range(tape, 0, tape->count));
    adjx_status_t status =
        adjx_array_create(&neighbours, adjx_peer_count(), sizeof *neighbours, "the tape's ranks");
    if (status == ADJX_OK)
        status = vote(neighbours, find_neighbours(tape, neighbours), value);
    free(neighbours);
    /* The others would wait for this rank's ballots. */
    adjx_fault_on_failure(status);
    return adjx_driver_health();
}

adjx_status_t adjx_tape_agree(adjx_tape_t tape, int *value)
{
    ADJX_RETURN_LOCKED(agree(tape, value));
}
