#include "core/plan/pairing.h"

#include "core/base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const adjx_end_t *begin;
    const adjx_end_t *end;
} range_t;

/* Ends with one key pair up in order. */
ADJX_INLINE uint64_t key_of(bool is_receive, int32_t peer, int32_t tag)
{
    return (uint64_t)is_receive << 63 | (uint64_t)peer << 32 | (uint32_t)tag;
}

ADJX_INLINE uint64_t key_at(const adjx_end_t *end)
{
    return key_of(end->is_receive, end->peer, end->tag);
}

static int compare_ends(const void *left, const void *right)
{
    const adjx_end_t *const a = left;
    const adjx_end_t *const b = right;
    if (key_at(a) != key_at(b))
        return key_at(a) < key_at(b) ? -1 : 1;
    return (a->clause > b->clause) - (a->clause < b->clause);
}

void adjx_ends_list(const adjx_schedule_t *schedule, adjx_end_t *ends)
{
    for (uint32_t i = 0; i < schedule->clause_count; i++) {
        const adjx_clause_t *const clause = &schedule->clauses[i];
        ends[i] = (adjx_end_t){clause->count,
                               (int32_t)clause->peer,
                               (int32_t)clause->tag,
                               i,
                               clause->position.line & 0xFFFFFF,
                               schedule->fields[clause->field].element & 0x7F,
                               clause->kind != ADJX_STEP_SEND};
    }
    if (schedule->clause_count != 0)
        qsort(ends, schedule->clause_count, sizeof *ends, compare_ends);
}

uint64_t adjx_ends_fingerprint(int rank, const adjx_end_t *ends, size_t count)
{
    uint64_t sum = 0;
    uint64_t ordinal = 0;
    for (const adjx_end_t *end = ends; end < ends + count; end++) {
        ordinal = end > ends && key_at(end) == key_at(end - 1) ? ordinal + 1 : 0;
        const uint64_t sender = (uint64_t)(end->is_receive ? end->peer : rank);
        const uint64_t receiver = (uint64_t)(end->is_receive ? rank : end->peer);
        const uint64_t route =
            adjx_hash(adjx_hash(0, sender << 32 | receiver), ordinal << 32 | (uint32_t)end->tag);
        const uint64_t print = adjx_hash(route, end->count << 8 | end->element);
        sum += end->is_receive ? -print : print;
    }
    return sum;
}

static range_t find_key(range_t range, uint64_t key)
{
    const adjx_end_t *const last = range.end;
    while (range.begin < range.end) {
        const adjx_end_t *const middle = range.begin + (range.end - range.begin) / 2;
        if (key_at(middle) < key)
            range.begin = middle + 1;
        else
            range.end = middle;
    }
    while (range.end < last && key_at(range.end) == key)
        range.end++;
    return range;
}

static ADJX_COLD adjx_status_t refuse(const char *source, int rank, const adjx_end_t *end,
                                      const adjx_end_t *other)
{
    static const char *const verbs[] = {"sends", "receives"};
    static const char *const ways[] = {"to", "from"};
    char words[2][ADJX_PLAN_NAME_BYTES];
    char places[2][32] = {"", ""};
    char found[128] = "";
    if (end->line != 0)
        (void)snprintf(places[0], sizeof places[0], ":%d", end->line);
    if (other != NULL && other->line != 0)
        (void)snprintf(places[1], sizeof places[1], " at line %d", other->line);
    if (other != NULL)
        (void)snprintf(found, sizeof found, "%s %" PRIu64 " %s%s", verbs[other->is_receive],
                       other->count, adjx_element_word(other->element, words[1]), places[1]);
    else
        (void)snprintf(found, sizeof found, "has no %s for them",
                       end->is_receive ? "send" : "receive");
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "%s%s: rank %d %s %" PRIu64 " %s %s rank %d with tag %d, and rank %d %s",
                     source, places[0], rank, verbs[end->is_receive], end->count,
                     adjx_element_word(end->element, words[0]), ways[end->is_receive], end->peer,
                     end->tag, end->peer, found);
}

adjx_status_t adjx_ends_pair(const char *source, int ranks, const size_t *firsts,
                             const adjx_end_t *ends)
{
    for (int rank = 0; rank < ranks; rank++) {
        range_t others = {NULL, NULL};
        for (size_t i = firsts[rank]; i < firsts[rank + 1]; i++, others.begin++) {
            const adjx_end_t *const end = &ends[i];
            if (i == firsts[rank] || key_at(end) != key_at(end - 1))
                others = find_key((range_t){ends + firsts[end->peer], ends + firsts[end->peer + 1]},
                                  key_of(!end->is_receive, rank, end->tag));
            if (others.begin == others.end)
                return refuse(source, rank, end, NULL);
            if (others.begin->count != end->count || others.begin->element != end->element)
                return refuse(source, rank, end, others.begin);
        }
    }
    return ADJX_OK;
}
