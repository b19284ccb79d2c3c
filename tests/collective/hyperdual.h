/* A serial model of the collectives in hyper-dual numbers, which carry exact first and second
 * derivatives. It calls neither adjx nor MPI. */
#pragma once

#include "harness.h"

enum {
    MOST_MEMBERS = 12,
    BLOCK = 2,                          /* items in an equal part; a ragged one has up to as many */
    SLOTS = (BLOCK + 1) * MOST_MEMBERS, /* items in a buffer */
    MOST_REALS = 4
};

/* value + a e1 + b e2 + ab e1 e2, where e1 and e2 square to 0. */
typedef struct {
    double value;
    double a;
    double b;
    double ab;
} hyper_t;

typedef enum {
    SUM,
    AVERAGE,
    PRODUCT,
    MAXIMUM,
    COMPLEX_PRODUCT,
    MATRIX_PRODUCT, /* 2 by 2 */
    ARITHMETICS
} arithmetic_t;

typedef struct {
    adjx_kind_t kind;
    arithmetic_t arithmetic;
    int ranks;
    int border; /* ranks from here up are the second group; 0 for an intracommunicator */
    int root;   /* among all ranks */
} call_t;

typedef struct {
    int rank;
    size_t slot;
} place_t;

static inline size_t reals_of(arithmetic_t arithmetic)
{
    return arithmetic == MATRIX_PRODUCT ? 4 : 1 + (arithmetic == COMPLEX_PRODUCT);
}

/* The group of a rank, or the one that it talks to. */
static inline int first_of(const call_t *call, int of_rank, bool is_remote)
{
    return call->border != 0 && (of_rank >= call->border) != is_remote ? call->border : 0;
}

static inline int size_of(const call_t *call, int of_rank, bool is_remote)
{
    return call->border == 0 || first_of(call, of_rank, is_remote) != 0 ? call->ranks - call->border
                                                                        : call->border;
}

/* Ragged parts lie in reverse order, with gaps. */
static inline size_t place_of_part(int part, int parts)
{
    return (size_t)(parts - 1 - part) * (BLOCK + 1);
}

/* Items that one rank has for another. */
size_t count_between(const call_t *call, int from, int to);

/* A rank's share of a reduce_scatter's result. Both groups have the same total. */
size_t share_of(const call_t *call, int of_rank);

/* Sets `result` to an item of a rank's output, or returns false if that is not written. */
bool model_output(const call_t *call, place_t output, hyper_t (*input)(place_t place, size_t real),
                  hyper_t result[MOST_REALS]);
