#include "core/diagnosis/inquiry.h"

#include "core/base/array.h"
#include "core/base/clock.h"
#include "core/call.h"
#include "core/diagnosis/ledger.h"
#include "transports/host.h"
#include "transports/peer.h"

#include <sched.h>
#include <string.h>

#define PROBE_INTERVAL (300 * ADJX_MILLISECOND)
#define ANSWER_PATIENCE ADJX_SECOND

enum {
    MAILBOXES = 8,
    RANKS_LISTED = 8
};

/* Goes from each waiting rank to the one that it waits for. If it comes home, they all wait for
 * good. This is the edge chasing of Chandy, Misra and Haas. */
typedef struct {
    uint64_t wait; /* when the first rank's began, which names it */
    int32_t origin;
    int32_t hops;
    uint8_t awaits_adjoint; /* the packet's token is then that message's */
    uint8_t is_verdict;
    adjx_text_t trail;
} probe_t;

typedef struct {
    uint64_t collectives;
    int32_t rank;
    uint16_t context;
    uint8_t is_adjoint;
} roll_entry_t;

enum {
    SILENT,
    ABSENT,
    PRESENT
};

static struct {
    /* The waiting caller acts on probes, because only it knows that it still waits. */
    struct {
        probe_t probe;
        uint64_t arrival;
    } mail[MAILBOXES];
    bool is_leaving;
    uint8_t *roll; /* by rank, during a roll call */
    uint64_t roll_number;
} state;

void adjx_inquiries_open(void)
{
    memset(&state, 0, sizeof state);
}

void adjx_inquiries_say_goodbye(void)
{
    state.is_leaving = true;
}

adjx_status_t adjx_inquiry_send(uint32_t peer, adjx_topic_t topic, uint64_t token,
                                const void *payload, size_t bytes)
{
    const adjx_header_t header = {.kind = ADJX_PACKET_DIAGNOSIS,
                                  .source = adjx_peer_alias(peer),
                                  .tag = (int32_t)topic,
                                  .token = token};
    return adjx_packet_post(peer, &header, payload, bytes);
}

static bool ask(uint32_t peer, adjx_topic_t topic, uint64_t token, const void *payload,
                size_t bytes)
{
    return adjx_peer_connect(peer) == ADJX_OK && adjx_packet_introduce(peer) == ADJX_OK &&
           adjx_inquiry_send(peer, topic, token, payload, bytes) == ADJX_OK;
}

/* ---- Alarms ---- */

void adjx_inquiry_raise_alarm(void)
{
    const char *const message = adjx_driver.fault.message;
    for (uint32_t peer = 0; peer < adjx_peer_count(); peer++)
        if (peer != (uint32_t)adjx_host.rank && adjx_peer_connect(peer) == ADJX_OK)
            (void)adjx_inquiry_send(peer, ADJX_TOPIC_ALARM, 0, message, strlen(message) + 1);
    for (const uint64_t start = adjx_now();
         adjx_wire_open_transfers() != 0 && adjx_now() - start < ANSWER_PATIENCE;)
        if (adjx_wire_progress() == 0)
            (void)sched_yield();
}

/* ---- Deadlocks ---- */

static void pass_on(probe_t *probe, const adjx_subject_t *subject)
{
    adjx_text_add(&probe->trail, "%srank %d waits in %s for ", probe->hops++ == 0 ? "" : "; ",
                  adjx_host.rank, adjx_current_call);
    adjx_text_add_subject(&probe->trail, subject);
    probe->awaits_adjoint = subject->is_adjoint;
    (void)ask(adjx_group_peer(&subject->comm->group, subject->rank), ADJX_TOPIC_PROBE,
              subject->token, probe, sizeof *probe);
}

adjx_status_t adjx_inquiry_look_for_deadlock(adjx_wait_t *wait, const adjx_subject_t *subject,
                                             uint64_t now)
{
    if (now - wait->since < PROBE_INTERVAL)
        return ADJX_OK;
    for (size_t i = 0; i < MAILBOXES; i++) {
        probe_t *const probe = &state.mail[i].probe;
        const bool is_home = probe->origin == adjx_host.rank && probe->wait == wait->since;
        if (state.mail[i].arrival < wait->since)
            continue;
        state.mail[i].arrival = 0;
        /* Another thread of this rank could still end the others' waits. */
        const bool is_stuck = !adjx_census_has_several_callers();
        if (is_home && (probe->is_verdict || is_stuck))
            return ADJX_FAIL(ADJX_ERR_MISMATCH,
                             "this wait can never end: %s. Ranks may be reversing different tapes, "
                             "or a message may cross "
                             "a checkpoint boundary",
                             probe->trail.text);
        if (is_stuck && !probe->is_verdict && probe->hops < adjx_host.size)
            pass_on(probe, subject);
    }
    if (now - wait->probed >= PROBE_INTERVAL) {
        wait->probed = now;
        pass_on(&(probe_t){.wait = wait->since, .origin = adjx_host.rank}, subject);
    }
    return ADJX_OK;
}

static adjx_status_t on_probe(const adjx_header_t *header)
{
    probe_t probe;
    memcpy(&probe, header + 1, sizeof probe);
    const bool is_dropped =
        probe.awaits_adjoint && !adjx_ledger_holds(header->source, header->token);
    if (!probe.is_verdict && probe.hops == 1 && (state.is_leaving || is_dropped)) {
        probe.is_verdict = true;
        adjx_text_add(&probe.trail, "; rank %d has %s", adjx_host.rank,
                      state.is_leaving ? "called adjx_finalize"
                                       : "taken that receive off its tape");
        return adjx_inquiry_send(header->source, ADJX_TOPIC_VERDICT, 0, &probe, sizeof probe);
    }
    state.mail[probe.origin % MAILBOXES].probe = probe;
    state.mail[probe.origin % MAILBOXES].arrival = adjx_now();
    return ADJX_OK;
}

/* ---- Roll calls ---- */

static void list_ranks(const uint8_t *roll, int size, uint8_t answer, const char *heading,
                       adjx_text_t *text)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++)
        if (roll[rank] == answer && count++ < RANKS_LISTED)
            adjx_text_add(text, "%s%d", count == 1 ? heading : ", ", rank);
    if (count > RANKS_LISTED)
        adjx_text_add(text, " and %d more", count - RANKS_LISTED);
}

/* It keeps the lock throughout, so there is one roll call at a time. */
void adjx_inquiry_call_the_roll(const adjx_subject_t *subject, adjx_text_t *text)
{
    const adjx_group_t *const group = &subject->comm->group;
    if (adjx_array_create(&state.roll, (size_t)group->size, 1, "a roll call") != ADJX_OK)
        return;
    state.roll_number++;
    for (int rank = 0; rank < group->size; rank++)
        (void)ask(adjx_group_peer(group, rank), ADJX_TOPIC_ROLL_CALL, state.roll_number,
                  &(roll_entry_t){subject->collectives, rank, subject->comm->context,
                                  subject->is_adjoint},
                  sizeof(roll_entry_t));
    /* It runs its full time, to answer the ranks that time out a moment later. */
    for (const uint64_t start = adjx_now(); adjx_now() - start < ANSWER_PATIENCE;)
        if (adjx_driver_step() == 0)
            (void)sched_yield();
    list_ranks(state.roll, group->size, ABSENT, "; not yet in it: rank ", text);
    list_ranks(state.roll, group->size, SILENT, "; no answer from rank ", text);
    free(state.roll);
    state.roll = NULL;
}

static adjx_status_t on_roll_entry(const adjx_header_t *header)
{
    roll_entry_t entry;
    memcpy(&entry, header + 1, sizeof entry);
    if (header->tag == ADJX_TOPIC_PRESENT) {
        if (state.roll != NULL && header->token == state.roll_number)
            state.roll[entry.rank] = entry.collectives != 0 ? PRESENT : ABSENT;
        return ADJX_OK;
    }
    const adjx_comm_object_t *const comm = adjx_comm_by_context[entry.context];
    entry.collectives = comm != NULL && comm->collectives[entry.is_adjoint] >= entry.collectives;
    return adjx_inquiry_send(header->source, ADJX_TOPIC_PRESENT, header->token, &entry,
                             sizeof entry);
}

adjx_status_t adjx_inquiry_on_packet(const adjx_header_t *header)
{
    switch ((adjx_topic_t)header->tag) {
    case ADJX_TOPIC_ALARM:
        adjx_driver.has_told_peers = true;
        return ADJX_FAIL(ADJX_ERR_PEER, "the job cannot go on, because of %.800s",
                         (const char *)(header + 1));
    case ADJX_TOPIC_PROBE:
    case ADJX_TOPIC_VERDICT:
        return on_probe(header);
    case ADJX_TOPIC_ROLL_CALL:
    case ADJX_TOPIC_PRESENT:
        return on_roll_entry(header);
    default:
        return adjx_ledger_on_packet(header);
    }
}
