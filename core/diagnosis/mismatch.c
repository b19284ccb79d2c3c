#include "core/diagnosis/mismatch.h"

#include "transports/mpi/host.h"
#include "transports/mpi/pattern.h"

#include <string.h>

/* Unknown if this rank has not begun that collective, or has begun too many since. */
static adjx_call_summary_t summary_of(const adjx_comm_object_t *comm, uint32_t primal)
{
    const uint32_t age = (uint32_t)comm->collectives[ADJX_SERIES_PRIMALS] - primal;
    return primal != 0 && age < ADJX_CALLS_KEPT ? comm->calls[primal % ADJX_CALLS_KEPT]
                                                : (adjx_call_summary_t){0};
}

static uint32_t primal_of(const adjx_comm_object_t *comm, adjx_series_t series, uint64_t number)
{
    if (series == ADJX_SERIES_PRIMALS)
        return (uint32_t)number;
    return series == ADJX_SERIES_ADJOINTS && number == comm->collectives[series]
               ? comm->latest_reversed
               : 0;
}

adjx_collective_id_t adjx_collective_id_of(const adjx_wait_reason_t *reason)
{
    const uint32_t primal = primal_of(reason->comm, reason->series, reason->number);
    return (adjx_collective_id_t){reason->number, primal, reason->comm->context,
                                  (uint8_t)reason->series, summary_of(reason->comm, primal)};
}

static void add_call(adjx_text_t *text, adjx_call_summary_t call)
{
    adjx_text_add(text, "%s%s%s%s", call.is_blocking ? "" : "nonblocking ",
                  call.is_replicated ? "replicated " : "", adjx_patterns[call.pattern].name,
                  call.is_irregular ? " (v)" : "");
    if (call.has_root)
        adjx_text_add(text, " with root %u", (unsigned)call.root);
}

static adjx_status_t fail_for_calls(adjx_call_summary_t theirs, adjx_call_summary_t ours,
                                    const char *wait)
{
    adjx_text_t their_call = {"", 0};
    adjx_text_t our_call = {"", 0};
    add_call(&their_call, theirs);
    add_call(&our_call, ours);
    if (strcmp(their_call.text, our_call.text) != 0)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "this wait can never end: %s. That rank called %s, where rank %d called "
                         "%s; make the same collective calls, in the same order, on all ranks",
                         wait, their_call.text, adjx_host.rank, our_call.text);
    if (theirs.is_left_to_mpi != ours.is_left_to_mpi)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "this wait can never end: %s. That rank %s the %s, and rank %d %s; put "
                         "all ranks in the same mode",
                         wait, theirs.is_left_to_mpi ? "did not differentiate" : "differentiated",
                         our_call.text, adjx_host.rank, ours.is_left_to_mpi ? "did not" : "did");
    if (theirs.is_recorded != ours.is_recorded || theirs.width != ours.width)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "this wait can never end: %s. That rank was %s when it called the %s, and "
                         "rank %d was %s; put all ranks in the same mode, and pause their tapes at "
                         "the same places",
                         wait, adjx_mode_name(theirs.is_recorded, theirs.width), their_call.text,
                         adjx_host.rank, adjx_mode_name(ours.is_recorded, ours.width));
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "this wait can never end: %s. That rank and rank %d gave the %s different %s",
                     wait, adjx_host.rank, our_call.text,
                     theirs.op != ours.op ? "operators; use one operator"
                                          : "amounts of data; make the counts and types agree");
}

adjx_status_t adjx_mismatch_check(const adjx_collective_id_t *theirs, const char *wait)
{
    const adjx_comm_object_t *const comm = adjx_comm_by_context[theirs->context];
    if (comm == NULL || theirs->primal == 0)
        return ADJX_OK;
    const adjx_call_summary_t ours = summary_of(comm, theirs->primal);
    if (ours.is_known && theirs->call.is_known && memcmp(&ours, &theirs->call, sizeof ours) != 0)
        return fail_for_calls(theirs->call, ours, wait);
    const uint32_t primal = primal_of(comm, theirs->series, theirs->number);
    if (primal == 0 || primal == theirs->primal)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "this wait can never end: %s. That is the communicator's collective %u, and "
                     "rank %d reverses its collective %u; " ADJX_REMEDY_FOR_SWEEPS,
                     wait, theirs->primal, adjx_host.rank, primal);
}
