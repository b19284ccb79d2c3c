/* Ranks trace their programs apart, so they compare each collective before they trust it. */
#include "native.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    DIFFERS_IN_LEVEL = 1,
    DIFFERS_IN_SIGNATURE = 2,
    DIFFERS_IN_HISTORY = 4,
    DIFFERS_IN_SERIAL = 8
};

typedef struct history {
    struct history *next;
    int64_t checks;
    int64_t begins;
    uint64_t ends; /* a hash of their order */
} history_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static history_t *_Atomic histories;

/* NULL until the communicator's first begin. */
static history_t *find_history(const call_t *call)
{
    history_t *found = histories;
    while (found != NULL && found->checks != call->checks)
        found = found->next;
    return found;
}

int64_t note_begin(const call_t *call)
{
    (void)pthread_mutex_lock(&lock);
    history_t *history = find_history(call);
    if (history == NULL && (history = malloc(sizeof *history)) != NULL) {
        *history = (history_t){histories, call->checks, 0, 0};
        histories = history;
    }
    (void)pthread_mutex_unlock(&lock);
    return history != NULL ? ++history->begins : 0;
}

void note_end(const call_t *call, int64_t begun)
{
    history_t *const history = find_history(call);
    if (history != NULL)
        history->ends = history->ends * 1000003 + (uint64_t)begun;
}

static const char *make_claim(const call_t *call, route_t *route, claim_t *claim)
{
    const history_t *const history = find_history(call);
    const stream_t stream = {call->checks, call->send_level, ADJX_PROC_NULL, ADJX_PROC_NULL, 0};
    *claim =
        (claim_t){call->send_level, call->signature, history != NULL ? (int64_t)history->ends : 0,
                  call->route == ROUTE_READ ? route->sent : 0, 0};
    return call->route == ROUTE_WRITE ? next_serial(&stream, &route->sent) : NULL;
}

static const char *start_round(const call_t *call, int distance, comparison_t *comparison)
{
    adjx_comm_t comm = (adjx_comm_t)call->checks;
    int rank = 0;
    int size = 0;
    TRY(check(adjx_comm_rank(comm, &rank)));
    TRY(check(adjx_comm_size(comm, &size)));
    TRY(check(adjx_send(&comparison->mine, NULL, sizeof(claim_t), ADJX_BYTE,
                        (rank + distance) % size, 0, comm)));
    return check(adjx_irecv(&comparison->theirs, NULL, sizeof(claim_t), ADJX_BYTE,
                            (rank + size - distance % size) % size, 0, comm, &comparison->request));
}

static const char *finish_round(comparison_t *comparison)
{
    claim_t *const mine = &comparison->mine;
    const claim_t *const theirs = &comparison->theirs;
    TRY(check_wait(await(&comparison->request, NULL)));
    mine->verdict |= theirs->verdict | (theirs->level != mine->level ? DIFFERS_IN_LEVEL : 0) |
                     (theirs->signature != mine->signature ? DIFFERS_IN_SIGNATURE : 0) |
                     (theirs->history != mine->history ? DIFFERS_IN_HISTORY : 0) |
                     (theirs->serial != mine->serial ? DIFFERS_IN_SERIAL : 0);
    return NULL;
}

static const char *judge(int64_t verdict)
{
    if ((verdict & DIFFERS_IN_LEVEL) != 0)
        return describe("the ranks do not differentiate this call alike, " UNEQUAL_DERIVATIVES);
    if ((verdict & DIFFERS_IN_SERIAL) != 0)
        return describe("the ranks are reversing different collectives. " UNEQUAL_SWEEPS);
    if ((verdict & DIFFERS_IN_SIGNATURE) != 0)
        return describe("the ranks differ in the call, shape, type, operator or root of a "
                        "collective; make the same call on all. " UNEQUAL_BATCHES);
    if (verdict != 0)
        return describe("the ranks have ended collectives or halos in different orders; call end "
                        "at the same place on all");
    return NULL;
}

/* Pairs of ranks must also agree on their parts of a ragged all-to-all. */
static const char *compare_counts(const call_t *call)
{
    const int64_t *const sent = (const int64_t *)(call + 1);
    const int64_t *const expected = sent + call->parts;
    int64_t *const coming = calloc((size_t)call->parts, sizeof *coming);
    if (coming == NULL)
        return describe("there is no memory for the counts");
    const char *failure = check(
        adjx_alltoall(sent, NULL, 1, ADJX_I64, coming, NULL, 1, ADJX_I64, (adjx_comm_t)call->comm));
    for (int rank = 0; rank < call->parts && failure == NULL; rank++)
        if (coming[rank] != expected[rank])
            failure = describe("rank %d sends %zu numbers, and this rank expects %zu; make "
                               "send_counts and recv_counts agree",
                               rank, (size_t)coming[rank], (size_t)expected[rank]);
    free(coming);
    return failure;
}

const char *agree(const call_t *call, route_t *route)
{
    comparison_t comparison = {0};
    int size = 0;
    TRY(make_claim(call, route, &comparison.mine));
    TRY(check(adjx_comm_size((adjx_comm_t)call->checks, &size)));
    for (int distance = 1; distance < size; distance *= 2) {
        TRY(start_round(call, distance, &comparison));
        TRY(finish_round(&comparison));
    }
    TRY(judge(comparison.mine.verdict));
    return call->kind == ADJX_KIND_ALLTOALLV ? compare_counts(call) : NULL;
}

const char *comparison_start(const call_t *call, route_t *route, comparison_t *comparison)
{
    TRY(make_claim(call, route, &comparison->mine));
    return start_round(call, 1, comparison);
}

const char *comparison_finish(comparison_t *comparison)
{
    TRY(finish_round(comparison));
    return judge(comparison->mine.verdict);
}
