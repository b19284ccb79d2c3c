/* What all ranks of a collective or a fence must agree on before their derivatives may meet. One
 * allreduce by MPI_MAX over the words of the terms shows every rank any difference. */
#pragma once

#include "core/base/error.h"

/* The greatest and the least of the ranks' values, each with a rank that has it. */
typedef struct {
    int64_t most;
    int64_t least_negated;
} adjx_term_t;

typedef struct {
    adjx_term_t width;
    adjx_term_t label;
    adjx_term_t call;       /* a collective's pattern, operator and root */
    adjx_term_t real_bytes; /* of a part, or anything else that tells reals from bytes */
    adjx_term_t signature;  /* of a part's real numbers */
    adjx_term_t primal;     /* for an adjoint: the number of the collective that it reverses */
    adjx_term_t failure;    /* has a value if some rank's sweep has failed */
} adjx_terms_t;

#define ADJX_TERM_OPEN       \
    {                        \
        INT64_MIN, INT64_MIN \
    }
#define ADJX_TERMS_OPEN                                                             \
    ((adjx_terms_t){ADJX_TERM_OPEN, ADJX_TERM_OPEN, ADJX_TERM_OPEN, ADJX_TERM_OPEN, \
                    ADJX_TERM_OPEN, ADJX_TERM_OPEN, ADJX_TERM_OPEN})

ADJX_INLINE bool adjx_term_has_value(const adjx_term_t *term)
{
    return term->most != INT64_MIN;
}

/* Adds this rank's value. A rank that adds none agrees with any. */
void adjx_term_add(adjx_term_t *term, int32_t value, int rank);

/* For the combined terms of `what`, such as "bcast". The outcome is the same on all ranks. */
adjx_status_t adjx_terms_check(const adjx_terms_t *terms, const char *what);
