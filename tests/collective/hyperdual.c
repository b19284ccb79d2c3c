#include "hyperdual.h"

static hyper_t add(hyper_t x, double sign, hyper_t y)
{
    return (hyper_t){x.value + sign * y.value, x.a + sign * y.a, x.b + sign * y.b,
                     x.ab + sign * y.ab};
}

static hyper_t times(hyper_t x, hyper_t y)
{
    return (hyper_t){x.value * y.value, x.a * y.value + x.value * y.a,
                     x.b * y.value + x.value * y.b,
                     x.ab * y.value + x.a * y.b + x.b * y.a + x.value * y.ab};
}

/* left = left op right */
static void combine(arithmetic_t arithmetic, hyper_t *left, const hyper_t *right)
{
    hyper_t l[MOST_REALS];
    memcpy(l, left, sizeof l);
    if (arithmetic == PRODUCT) {
        left[0] = times(l[0], right[0]);
    } else if (arithmetic == MAXIMUM) {
        left[0] = right[0].value > l[0].value ? right[0] : l[0];
    } else if (arithmetic == COMPLEX_PRODUCT) {
        left[0] = add(times(l[0], right[0]), -1, times(l[1], right[1]));
        left[1] = add(times(l[0], right[1]), 1, times(l[1], right[0]));
    } else if (arithmetic == MATRIX_PRODUCT) {
        for (size_t i = 0; i < 4; i++)
            left[i] = add(times(l[i / 2 * 2], right[i % 2]), 1,
                          times(l[i / 2 * 2 + 1], right[2 + i % 2]));
    } else {
        left[0] = add(l[0], 1, right[0]);
    }
}

size_t count_between(const call_t *call, int from, int to)
{
    switch (call->kind) {
    case ADJX_KIND_GATHERV:
    case ADJX_KIND_ALLGATHERV:
        return (size_t)(from + 1) % (BLOCK + 1);
    case ADJX_KIND_SCATTERV:
    case ADJX_KIND_ALLTOALLV:
    case ADJX_KIND_ALLTOALLW:
        return (size_t)(from + 2 * to + 1) % (BLOCK + 1);
    default:
        return BLOCK;
    }
}

size_t share_of(const call_t *call, int of_rank)
{
    const size_t each = call->border != 0 ? (size_t)size_of(call, of_rank, true) : BLOCK;
    const int place = of_rank - first_of(call, of_rank, false);
    if (call->kind == ADJX_KIND_REDUCE_SCATTER_BLOCK || size_of(call, of_rank, false) == 1)
        return each;
    return place == 0 ? 0 : place == 1 ? 2 * each : each;
}

/* Lists the terms of a reduction's output, in order. */
static size_t find_terms(const call_t *call, place_t output, place_t *terms)
{
    const adjx_kind_t kind = call->kind;
    const bool scatters = kind >= ADJX_KIND_REDUCE_SCATTER_BLOCK;
    size_t count = kind == ADJX_KIND_SCAN || kind == ADJX_KIND_EXSCAN
                       ? (size_t)output.rank + (kind == ADJX_KIND_SCAN)
                       : (size_t)size_of(call, output.rank, true);
    if (output.slot >= (scatters ? share_of(call, output.rank) : BLOCK) ||
        (kind == ADJX_KIND_REDUCE && output.rank != call->root))
        count = 0;
    for (int before = first_of(call, output.rank, false); scatters && before < output.rank;
         before++)
        output.slot += share_of(call, before);
    for (size_t i = 0; i < count; i++)
        terms[i] = (place_t){first_of(call, output.rank, true) + (int)i, output.slot};
    return count;
}

/* Finds the one input that a movement copies to an output. */
static bool find_source(const call_t *call, place_t output, place_t *source)
{
    const adjx_kind_t kind = call->kind;
    const bool is_from_root =
        kind == ADJX_KIND_BCAST || kind == ADJX_KIND_SCATTER || kind == ADJX_KIND_SCATTERV;
    const bool is_ragged = kind == ADJX_KIND_GATHERV || kind == ADJX_KIND_SCATTERV ||
                           kind == ADJX_KIND_ALLGATHERV || kind >= ADJX_KIND_ALLTOALLV;
    const bool has_parts =
        kind == ADJX_KIND_SCATTER || kind == ADJX_KIND_SCATTERV || kind >= ADJX_KIND_ALLTOALL;
    const int first = first_of(call, output.rank, true);
    const int senders = size_of(call, output.rank, true);
    const int place = output.rank - first_of(call, output.rank, false);
    if ((kind == ADJX_KIND_GATHER || kind == ADJX_KIND_GATHERV) && output.rank != call->root)
        return false;
    if (kind == ADJX_KIND_BCAST && output.rank == call->root)
        return false;
    for (int from = first; from < first + senders; from++) {
        size_t to =
            is_ragged ? place_of_part(from - first, senders) : (size_t)(from - first) * BLOCK;
        size_t at = is_ragged ? place_of_part(place, size_of(call, output.rank, false))
                              : (size_t)place * BLOCK;
        to = is_from_root ? 0 : to;
        at = has_parts ? at : 0;
        if ((!is_from_root || from == call->root) &&
            output.slot - to < count_between(call, from, output.rank)) {
            *source = (place_t){from, at + output.slot - to};
            return true;
        }
    }
    return false;
}

bool model_output(const call_t *call, place_t output, hyper_t (*input)(place_t place, size_t real),
                  hyper_t result[MOST_REALS])
{
    place_t terms[MOST_MEMBERS];
    const bool reduces = call->kind >= ADJX_KIND_REDUCE && call->kind <= ADJX_KIND_REDUCE_SCATTER;
    const size_t count =
        reduces ? find_terms(call, output, terms) : find_source(call, output, terms);
    for (size_t i = 0; i < count; i++) {
        hyper_t term[MOST_REALS] = {{0}};
        for (size_t real = 0; real < reals_of(call->arithmetic); real++)
            term[real] = input(terms[i], real);
        if (i == 0)
            memcpy(result, term, sizeof term);
        else
            combine(call->arithmetic, result, term);
    }
    if (count != 0 && reduces && call->arithmetic == AVERAGE)
        result[0] = times(result[0], (hyper_t){.value = 1 / (double)count});
    return count != 0;
}
