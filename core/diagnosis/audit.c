#include "core/diagnosis/audit.h"

#include "core/call.h"

#include <inttypes.h>
#include <stdio.h>

/* What one rank tells another. */
typedef struct {
    uint64_t number;
    uint64_t bytes; /* that it has for the other; UINT64_MAX if it has no x */
    uint64_t signature;
    uint32_t width;
    int32_t root; /* -1 if there is none */
    uint32_t op;  /* a constant's number; 0 if there is none, and UINT32_MAX for a user's */
    uint8_t is_recorded;
    char name[43];
} entry_t;

struct adjx_audit {
    adjx_job_t job;
    adjx_subject_t subject;
    adjx_collective_t collective; /* its owner keeps what it names alive */
    adjx_request_object_t *request;
    const char *call;
    entry_t *ours;
    entry_t *theirs;
};

static size_t part_bytes(const adjx_side_t *side, size_t rank)
{
    const adjx_packed_t packed = adjx_side_packed(side, 0);
    return packed.parts > 1 ? adjx_packed_part_bytes(&packed, rank) : adjx_packed_bytes(&packed);
}

static entry_t describe(const adjx_collective_t *collective, adjx_audit_mode_t mode,
                        const char *name)
{
    const adjx_pattern_t pattern = collective->pattern;
    const bool has_root = pattern == ADJX_BROADCAST || pattern == ADJX_REDUCE ||
                          pattern == ADJX_GATHER || pattern == ADJX_SCATTER;
    const adjx_operator_t *const op = collective->reduction.op;
    entry_t entry = {mode.number, UINT64_MAX,       0, mode.width, has_root ? collective->root : -1,
                     0,           mode.is_recorded, ""};
    if (op != NULL)
        entry.op = op->index <= (uintptr_t)ADJX_BXOR ? op->index : UINT32_MAX;
    (void)snprintf(entry.name, sizeof entry.name, "%s%s%s%s",
                   collective->is_blocking ? "" : "nonblocking ",
                   collective->is_replicated ? "replicated " : "", name,
                   collective->is_irregular ? " (v)" : "");
    return entry;
}

static const char *op_name(uint32_t op)
{
    static const char *const names[] = {
        "none",      "ADJX_SUM", "ADJX_PROD", "ADJX_MIN",  "ADJX_MAX", "ADJX_MINLOC", "ADJX_MAXLOC",
        "ADJX_LAND", "ADJX_LOR", "ADJX_LXOR", "ADJX_BAND", "ADJX_BOR", "ADJX_BXOR"};
    return op < ADJX_COUNT_OF(names) ? names[op] : "a user's operator";
}

static adjx_status_t compare(const adjx_audit_t *audit, int rank)
{
#define FAIL(format, ...)                                                                \
    ADJX_FAIL(ADJX_ERR_MISMATCH, "in this rank's %s, rank %d " format, ours->name, rank, \
              __VA_ARGS__)
    const entry_t *const ours = &audit->ours[rank];
    const entry_t *const theirs = &audit->theirs[rank];
    const adjx_side_t *const y = &audit->collective.y;
    if (audit->subject.is_adjoint && ours->number != theirs->number)
        return FAIL("reverses collective %" PRIu64 " of the communicator, and this rank %" PRIu64
                    "; reverse the same tapes and ranges on all ranks",
                    theirs->number, ours->number);
    if (strcmp(ours->name, theirs->name) != 0)
        return FAIL("calls %s instead; make collective calls in the same order", theirs->name);
    if (ours->root != theirs->root)
        return FAIL("has root %d, and this rank root %d; use one root", theirs->root, ours->root);
    if (ours->op != theirs->op)
        return FAIL("has %s, and this rank %s; use one operator", op_name(theirs->op),
                    op_name(ours->op));
    if (ours->is_recorded != theirs->is_recorded || ours->width != theirs->width)
        return FAIL("is %s (width %u), and this rank %s (width %u); put all in the same mode",
                    adjx_mode_name(theirs->is_recorded, theirs->width), theirs->width,
                    adjx_mode_name(ours->is_recorded, ours->width), ours->width);
    if (theirs->bytes == UINT64_MAX || y->layout == NULL)
        return ADJX_OK;
    if (theirs->bytes != part_bytes(y, (size_t)rank))
        return FAIL("gives %" PRIu64 " bytes, and this rank expects %zu; make the counts agree",
                    theirs->bytes, part_bytes(y, (size_t)rank));
    if (!adjx_signatures_agree(theirs->signature, adjx_layout_signature(y->layout, theirs->bytes)))
        return FAIL("gives other elements than this rank's %s; use the same types",
                    adjx_elements[y->layout->element].name);
    return ADJX_OK;
#undef FAIL
}

static void on_exchanged(adjx_job_t *job)
{
    const adjx_audit_t *const audit = (const adjx_audit_t *)job;
    const char *const call = adjx_current_call;
    adjx_status_t status = job->status;
    adjx_current_call = audit->call;
    for (int rank = 0;
         status == ADJX_OK && adjx_is_checking && rank < audit->subject.comm->group.size; rank++)
        status = compare(audit, rank);
    adjx_current_call = call;
    adjx_fault_on_failure(status);
    if (audit->request != NULL && status == ADJX_OK)
        adjx_request_part_done(audit->request, ADJX_OK);
}

adjx_status_t adjx_audit_wait(const adjx_audit_t *audit)
{
    if (audit == NULL)
        return ADJX_OK;
    ADJX_WAIT_FOR(adjx_subject_copy, &audit->subject, !audit->job.is_running);
    return adjx_driver_health();
}

static adjx_status_t begin(adjx_comm_object_t *comm, const adjx_collective_t *collective,
                           adjx_audit_mode_t mode, const char *name, adjx_request_object_t *request,
                           adjx_audit_t **created)
{
    const adjx_group_t *const group = &comm->group;
    const size_t ranks = (size_t)group->size;
    adjx_audit_t *const audit = *created = adjx_pool_get(sizeof *audit);
    if (audit == NULL)
        return ADJX_FAIL_MEMORY(sizeof *audit, "ADJX_CHECK");
    *audit = (adjx_audit_t){.subject = adjx_collective_subject(comm, name, mode.is_adjoint,
                                                               comm->collectives[mode.is_adjoint]),
                            .collective = *collective,
                            .call = adjx_current_call};
    adjx_job_init(&audit->job, false);
    ADJX_TRY(
        adjx_scratch_get(&audit->job.scratch, 2 * ranks * sizeof(entry_t), (char **)&audit->ours));
    audit->theirs = audit->ours + ranks;
    const entry_t entry = describe(collective, mode, name);
    const bool has_parts =
        collective->x.layout != NULL && !mode.is_adjoint && collective->pattern != ADJX_NEIGHBOURS;
    for (size_t rank = 0; rank < ranks; rank++) {
        audit->ours[rank] = entry;
        if (has_parts) {
            audit->ours[rank].bytes = part_bytes(&collective->x, rank);
            audit->ours[rank].signature =
                adjx_layout_signature(collective->x.layout, audit->ours[rank].bytes);
        }
    }
    adjx_pattern_call_t call = {ADJX_ALLTOALL,
                                mode.is_adjoint ? group->transposed : group->mpi,
                                group->rank,
                                group->size,
                                .in = {(char *)audit->ours, ranks, sizeof entry, 1, NULL},
                                .out = {(char *)audit->theirs, ranks, sizeof entry, 1, NULL}};
    /* ADJX_TIMEOUT alone needs only to know that all have come. */
    call.pattern = adjx_is_checking ? ADJX_ALLTOALL : ADJX_BARRIER;
    ADJX_TRY(adjx_job_add(&audit->job, &call));
    audit->job.done = on_exchanged;
    adjx_job_detach(&audit->job);
    if (collective->is_blocking)
        return adjx_audit_wait(audit);
    audit->request = request;
    if (request != NULL)
        request->pending++;
    return ADJX_OK;
}

adjx_status_t adjx_audit_begin(adjx_comm_object_t *comm, const adjx_collective_t *collective,
                               adjx_audit_mode_t mode, adjx_request_object_t *request,
                               adjx_audit_t **audit)
{
    return begin(comm, collective, mode, adjx_patterns[collective->pattern].name, request, audit);
}

void adjx_audit_release(adjx_audit_t *audit)
{
    if (audit == NULL)
        return;
    (void)adjx_job_release(&audit->job);
    adjx_pool_put(audit, sizeof *audit);
}

adjx_status_t adjx_audit_set_up(adjx_comm_object_t *comm)
{
    adjx_audit_t *audit = NULL;
    const adjx_status_t status = begin(
        comm, &(adjx_collective_t){.pattern = ADJX_BARRIER, .is_blocking = true},
        (adjx_audit_mode_t){.number = ++comm->collectives[false]}, adjx_current_call, NULL, &audit);
    adjx_audit_release(audit);
    return status;
}
