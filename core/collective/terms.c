#include "core/collective/terms.h"

#include "core/comm/wait_reason.h"
#include "core/tape/tape.h"
#include "progress/call.h"
#include "transports/ucx/peer.h"

typedef struct {
    int32_t value;
    int rank;
} holder_t;

/* The value is offset to make it positive, and lies above the rank. */
static int64_t encode(holder_t holder)
{
    return ((int64_t)holder.value - INT32_MIN) * ADJX_MAX_PEERS + holder.rank;
}

static holder_t decode(int64_t word)
{
    return (holder_t){(int32_t)(word / ADJX_MAX_PEERS + INT32_MIN), (int)(word % ADJX_MAX_PEERS)};
}

void adjx_term_add(adjx_term_t *term, int32_t value, int rank)
{
    const int64_t word = encode((holder_t){value, rank});
    term->most = word > term->most ? word : term->most;
    term->least_negated = -word > term->least_negated ? -word : term->least_negated;
}

static bool differs(const adjx_term_t *term, holder_t *least, holder_t *most)
{
    if (!adjx_term_has_value(term))
        return false;
    *least = decode(-term->least_negated);
    *most = decode(term->most);
    return least->value != most->value;
}

adjx_status_t adjx_terms_check(const adjx_terms_t *terms, const char *what)
{
    holder_t least;
    holder_t most;
    if (differs(&terms->label, &least, &most))
        return adjx_fail_for_labels(least.rank, least.value, most.rank, most.value);
    if (differs(&terms->primal, &least, &most)) {
        adjx_fault_on_failure(ADJX_FAIL(ADJX_ERR_MISMATCH,
                                        "rank %d reverses the communicator's collective %d, and "
                                        "rank %d its collective %d; " ADJX_REMEDY_FOR_SWEEPS,
                                        least.rank, least.value, most.rank, most.value));
        return adjx_driver_health();
    }
    if (differs(&terms->width, &least, &most))
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "in the %s, rank %d has width %d and rank %d has width %d; use the same "
                         "width on all ranks",
                         what, least.rank, least.value, most.rank, most.value);
    if (differs(&terms->call, &least, &most))
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "in the %s, ranks %d and %d differ in the operator, the root or the call "
                         "itself; make the same call on all ranks",
                         what, least.rank, most.rank);
    if (differs(&terms->real_bytes, &least, &most) && least.value != 0)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "in the %s, rank %d has %d bytes of real numbers where rank %d has %d, so "
                         "derivatives would be lost; make the counts and types agree",
                         what, least.rank, least.value, most.rank, most.value);
    if (differs(&terms->real_bytes, &least, &most))
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "in the %s, rank %d has bytes or integers where rank %d has real numbers, so their "
            "derivatives would be lost; describe the real numbers as such on all ranks",
            what, least.rank, most.rank);
    if (differs(&terms->signature, &least, &most))
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "in the %s, ranks %d and %d have their real numbers in different places or "
            "precisions; use the same elements, in the same order, on all ranks",
            what, least.rank, most.rank);
    return ADJX_OK;
}
