/* What the generator of single operations shares with the generator of halos. */
#pragma once

#include "program.h"

/* How one rank orders, groups and completes its requests in a round. The choices are drawn from a
 * copy of `state`, so the same manner always gives the same calls. */
typedef struct {
    uint64_t state;
    bool is_plain; /* one list in the messages' order, which is started and waited for at once */
} manner_t;

/* A fixed list of messages, which the ranks exchange in one round after another. */
typedef struct {
    int first; /* its messages are `count` of the program's operations, from this one on */
    int count;
    int rounds_left;
    bool is_open;                     /* a round has been posted, but not yet completed */
    bool is_sent[MOST_HALO_MESSAGES]; /* which messages belong to the latest round */
    bool receives_singly[MOST_RANKS]; /* the rank may block in a receive, so it sends first */
    size_t begin;                     /* where its buffers begin in the halos' slot */
    size_t ends[MOST_RANKS];          /* and where they end on each rank */
    uint64_t subset_seed;             /* chooses the messages of a round that sends only some */
    manner_t usual_manners[MOST_RANKS];
    manner_t manners[MOST_RANKS]; /* in the latest round */
} halo_t;

typedef struct {
    program_t *program;
    uint64_t state;
    int readers[MOST_RANKS][SLOTS];
    bool is_written[MOST_RANKS][SLOTS];
    int halo_count;
    halo_t halos[MOST_HALOS];
} generator_t;

static inline int draw_from(uint64_t *state, size_t below)
{
    return (int)(next_random(state) % below);
}

static inline int draw(generator_t *g, size_t below)
{
    return draw_from(&g->state, below);
}

static inline step_t *emit(generator_t *g, step_kind_t kind, int on_rank)
{
    EXPECT(g->program->step_count < MOST_STEPS);
    step_t *const step = &g->program->steps[g->program->step_count++];
    *step = (step_t){.kind = kind, .rank = on_rank, .style = draw(g, 1000)};
    return step;
}

static inline int rank_of(const operation_t *operation, int part)
{
    if (operation->collective != 0)
        return part;
    return part == 0 ? operation->source : operation->dest;
}

static inline bool shares_route(const operation_t *a, const operation_t *b)
{
    return a->collective == 0 && a->channel == b->channel && a->source == b->source &&
           a->dest == b->dest;
}

/* A message with a source, a destination and a channel. Half of the draws keep to ranks 0 and 1,
 * and all keep below `ranks`, except for a destination that the channel dictates. */
operation_t draw_route(generator_t *g, int ranks, bool has_channels);

void create_halos(generator_t *g);

/* Posts the next round of a halo on all ranks, or completes its open round. Returns whether any
 * halo has more to do. */
bool advance_halos(generator_t *g);
