/* A rank asks only those 1, 2, 4 and so on away from it, but does so repeatedly. Those that wait in
 * the same collective then ask in turn, and each answer names the missing ranks that its sender
 * knows of. So the names spread to P ranks over 2 log P connections each. */
#include "core/diagnosis/roll_call.h"

#include "core/base/array.h"
#include "core/comm/collective_counts.h"
#include "core/diagnosis/alarm.h"
#include "transports/ucx/peer.h"

#include <sched.h>
#include <string.h>

enum {
    RANKS_LISTED = 8,
    RANKS_PASSED_ON = 2 * RANKS_LISTED,
    ROUNDS = 32
};

/* What is known of a rank. Later values are better knowledge. */
enum {
    UNKNOWN,
    SILENT,
    ABSENT,
    PRESENT
};

typedef struct {
    uint64_t number;
    uint32_t context;
    uint32_t series;
} collective_t;

typedef struct {
    int32_t rank;
    uint32_t state;
} finding_t;

/* In a question, the one finding names the rank that is asked. In an answer, that comes first. */
typedef struct {
    collective_t collective;
    uint64_t count;
    finding_t findings[1 + 2 * RANKS_PASSED_ON];
} report_t;

static struct {
    collective_t asked_about; /* by another rank, most recently */
    collective_t collective;  /* of this rank's latest roll call */
    adjx_text_t outcome;
    uint8_t *states; /* by rank, during a roll call */
    int size;
} roll;

void adjx_roll_call_open(void)
{
    memset(&roll, 0, sizeof roll);
}

static collective_t collective_of(const adjx_wait_reason_t *reason)
{
    return (collective_t){reason->number, reason->comm->context, reason->series};
}

static bool is_same(collective_t first, collective_t second)
{
    return first.number == second.number && first.context == second.context &&
           first.series == second.series;
}

static void learn(finding_t finding)
{
    if (finding.state > roll.states[finding.rank])
        roll.states[finding.rank] = (uint8_t)finding.state;
}

static void ask(const adjx_members_t *group, int rank, bool is_late)
{
    const report_t question = {roll.collective, 1, {{rank, UNKNOWN}}};
    if (is_late)
        learn((finding_t){rank, SILENT});
    const uint32_t peer = adjx_member_peer(group, rank);
    if (adjx_peer_try_connect(peer))
        (void)adjx_packet_ask(peer, ADJX_PACKET_ROLL_CALL, 0, &question, sizeof question);
}

static void list_ranks(uint8_t state, const char *heading)
{
    int count = 0;
    for (int rank = 0; rank < roll.size; rank++)
        if (roll.states[rank] == state && count++ < RANKS_LISTED)
            adjx_text_add(&roll.outcome, "%s%d", count == 1 ? heading : ", ", rank);
    if (count > RANKS_LISTED)
        adjx_text_add(&roll.outcome, " and at least %d more", count - RANKS_LISTED);
}

/* It keeps the lock throughout, so there is one roll call at a time. */
static void hold(const adjx_wait_reason_t *reason)
{
    const adjx_members_t *const group = &reason->comm->group.members;
    if (is_same(roll.collective, collective_of(reason)) ||
        adjx_array_create(&roll.states, (size_t)group->size, 1, "a roll call") != ADJX_OK)
        return;
    roll.collective = collective_of(reason);
    roll.size = group->size;
    roll.states[group->rank] = PRESENT;
    adjx_stopwatch_t stopwatch = {0};
    for (uint64_t round = 1; round <= ROUNDS && adjx_driver.fault.status == ADJX_OK; round++) {
        for (int distance = 1; distance < group->size; distance *= 2) {
            ask(group, (group->rank + distance) % group->size, round > ROUNDS / 2);
            ask(group, (group->rank + group->size - distance) % group->size, round > ROUNDS / 2);
        }
        while (adjx_stopwatch_read(&stopwatch) < ADJX_ANSWER_PATIENCE * round / ROUNDS)
            if (adjx_driver_step() == 0)
                (void)sched_yield();
    }
    roll.outcome.length = 0;
    roll.outcome.text[0] = '\0';
    list_ranks(ABSENT, "; not yet in it: rank ");
    list_ranks(SILENT, "; no answer from rank ");
    free(roll.states);
    roll.states = NULL;
}

void adjx_roll_call(const adjx_wait_reason_t *reason, adjx_text_t *text)
{
    hold(reason);
    if (is_same(roll.collective, collective_of(reason)))
        adjx_text_add(text, "%s", roll.outcome.text);
}

void adjx_roll_call_join(const adjx_wait_reason_t *reason)
{
    if (is_same(roll.asked_about, collective_of(reason)))
        hold(reason);
}

static void pass_on(uint8_t state, report_t *answer)
{
    const uint64_t end = answer->count + RANKS_PASSED_ON;
    for (int rank = 0; rank < roll.size && answer->count < end; rank++)
        if (roll.states[rank] == state)
            answer->findings[answer->count++] = (finding_t){rank, state};
}

adjx_status_t adjx_roll_call_on_packet(const adjx_header_t *header)
{
    report_t report;
    memcpy(&report, header + 1, sizeof report);
    const collective_t collective = report.collective;
    const bool is_under_way = roll.states != NULL && is_same(roll.collective, collective);
    if (header->kind == ADJX_PACKET_PRESENT) {
        for (uint64_t i = 0; i < report.count && is_under_way; i++)
            learn(report.findings[i]);
        return ADJX_OK;
    }
    roll.asked_about = collective;
    const uint64_t begun =
        adjx_collective_counts_of((uint16_t)collective.context).collectives[collective.series];
    report.findings[0].state = begun >= collective.number ? PRESENT : ABSENT;
    if (is_under_way) {
        pass_on(ABSENT, &report);
        pass_on(SILENT, &report);
    }
    return adjx_packet_tell(header->source, ADJX_PACKET_PRESENT, 0, &report, sizeof report);
}
