/* A random program is one list of steps for all ranks, in an order in which it can run serially.
 * Every rank generates it from the seed, runs its own steps, and compares with the model. */
#pragma once

#include "harness.h"

enum {
    MOST_RANKS = 8,
    SLOTS = 6,
    LONGEST_SLOT = 40000,
    MOST_WIDTH = 3,
    MOST_OPERATIONS = 48,
    MOST_STEPS = 400,
    MOST_WAITED = 6,
    BETWEEN = 2, /* the channel between the lower half of the ranks and the upper */
    CHANNELS = 3
};

/* Some doubles of one slot of a rank's memory. */
typedef struct {
    int slot;
    size_t first;
    size_t count;
    size_t stride;
    size_t period; /* indices repeat after this many; 0 if they do not */
    bool is_passive;
    int shadow_slot; /* differs from `slot` only if the program's shadows overlap */
} access_t;

typedef enum {
    STANDARD,
    SYNCHRONOUS,
    BUFFERED,
    READY,
    SEND_MODES
} send_mode_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    PROBED,        /* probe, then a blocking receive */
    MATCHED,       /* mprobe and mrecv */
    MATCHED_LATER, /* improbe and imrecv */
    FREED          /* isend and request_free */
} form_t;

typedef enum {
    NOT_POSTED,
    POSTED,
    PEEKED, /* complete, but not yet waited for */
    COMPLETED
} phase_t;

/* One rank's part in an operation. */
typedef struct {
    access_t in;
    access_t out;
    form_t form;
    phase_t phase; /* while generating */
} part_t;

typedef enum {
    PUT,
    GET,
    ACCUMULATE
} access_kind_t;

/* A message has its send as part 0 and its receive as part 1. A collective has a part for each
 * rank. */
typedef struct {
    adjx_kind_t collective; /* 0 for a message */
    adjx_op_t op;
    bool in_place;
    int channel; /* which communicator */
    int source;  /* or root */
    int dest;
    int tag;
    int source_pattern;
    int tag_pattern;
    send_mode_t mode;
    access_kind_t access; /* in an epoch, where data goes from source to dest as in a message */
    part_t parts[MOST_RANKS];
} operation_t;

typedef enum {
    POST,
    WAIT,
    PEEK,       /* adjx_request_is_complete until it says done */
    NATIVE,     /* MPI's own messages and a collective, which the reverse sweep repeats */
    ARITHMETIC, /* out = keep * out + factor * sin(in) */
    SHIFT,      /* sendrecv round the ring: operation + r is rank r's outgoing message */
    EPOCH,      /* window accesses between two fences: the next `ranks` operations */
    TURNS,      /* as many under locks, which conflict, and go one after the other */
    NOTHING     /* a cancelled receive, or traffic with the null rank */
} step_kind_t;

typedef struct {
    int operation;
    int part;
} reference_t;

typedef struct {
    step_kind_t kind;
    int rank; /* -1 for all */
    int style;
    int count;
    reference_t targets[MOST_WAITED];
    access_t in;
    access_t out;
    double keep;
    double factor;
} step_t;

typedef enum {
    APART,       /* each slot has its own shadow */
    EXCLUSIVE,   /* and one operation at a time uses it, as adjx_comm_exclusive promises */
    OVERLAPPING, /* an operation may use any slot's shadow, whatever else is using that */
    SHADOW_RULES
} shadow_rule_t;

typedef struct {
    uint64_t seed;
    shadow_rule_t shadows;
    int ranks;
    size_t width;
    size_t slot_length;
    unsigned shared_ranks; /* a bit for each rank whose buffers are in adjx memory */
    bool has_window;
    int operation_count;
    int step_count;
    operation_t operations[MOST_OPERATIONS + MOST_RANKS];
    step_t steps[MOST_STEPS];
} program_t;

/* One rank's memory: SLOTS * slot_length values, and `width` times as many of the others. */
typedef struct {
    double *values;
    double *tangents;
    double *adjoints;
    double *products; /* the adjoints of second order */
} outcome_t;

static inline size_t memory_length(const program_t *program)
{
    return SLOTS * program->slot_length;
}

static inline size_t index_of(const program_t *program, const access_t *access, size_t i)
{
    return access->slot * program->slot_length + access->first +
           (access->period != 0 ? i % access->period : i) * access->stride;
}

static inline size_t shadow_index_of(const program_t *program, const access_t *access, size_t i)
{
    return index_of(program, access, i) +
           (access->shadow_slot - access->slot) * program->slot_length;
}

/* Consecutive ranks. */
typedef struct {
    int first;
    int count;
} group_t;

static inline group_t group_of(const program_t *program, int channel, int of_rank, bool is_remote)
{
    const int border = program->ranks / 2;
    if (channel != BETWEEN)
        return (group_t){0, program->ranks};
    return (of_rank < border) != is_remote ? (group_t){0, border}
                                           : (group_t){border, program->ranks - border};
}

/* What a rank is called in its own group. */
static inline int place_of(const program_t *program, int channel, int of_rank)
{
    return of_rank - group_of(program, channel, of_rank, false).first;
}

/* In an alltoallw, each pair moves its own number of items, and the inputs lie in reverse order. */
static inline size_t typed_count(const operation_t *operation, int from, int to)
{
    return (size_t)(7 * from + 3 * to + operation->source) * 977 %
           (operation->parts[0].in.count + 1);
}

static inline bool stays_open(form_t form)
{
    return form == NONBLOCKING || form == PERSISTENT || form == MATCHED_LATER;
}

/* What a rank's values (0), tangents (1) and seeds (2) start as. */
static inline double initial(int of_rank, int which, size_t i)
{
    return (double)((i * 2654435761U + (size_t)of_rank * 40503 + (size_t)which * 977) % 2003) /
               1001.5 -
           1;
}

void generate(uint64_t seed, int most_ranks, program_t *program);

/* The serial model, which calls neither adjx nor MPI. The caller frees the outcome's arrays. */
outcome_t model(const program_t *program, int of_rank);

typedef enum {
    PLAIN,
    TANGENT,
    RECORDED,
    SECOND_ORDER
} run_mode_t;

typedef struct {
    adjx_comm_t channels[CHANNELS];
    MPI_Comm native;
    int rank;
    uint64_t delays; /* the seed of random pauses; 0 for none */
    double nap;      /* unless 0, the pauses are instead a few sleeps of so many seconds */
} runner_t;

/* Runs this rank's steps, and in the last two modes the reverse sweep, from the initial values. */
void execute(const program_t *program, const runner_t *runner, run_mode_t mode, double *values,
             double *shadows);

/* MPI's own traffic round the ring. What one exchange posts is still open until the next. */
typedef struct {
    MPI_Comm comm;
    int round;
    int count;
    int *buffers;
    MPI_Request requests[2];
} traffic_t;

void exchange_natively(traffic_t *traffic, int style);
void end_traffic(traffic_t *traffic);
