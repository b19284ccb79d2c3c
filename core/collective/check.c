#include "core/collective/check.h"

#include "core/collective/terms.h"
#include "progress/call.h"

#include <inttypes.h>
#include <stdio.h>

/* What one rank tells another. */
typedef struct {
    uint64_t number;
    uint64_t bytes;      /* that it has for the other; UINT64_MAX if it has no x */
    uint64_t real_bytes; /* of those */
    uint64_t signature;
    adjx_seed_sketch_t seeds;
    int32_t label;
    uint32_t width;
    int32_t root; /* -1 if there is none */
    uint32_t op;  /* see adjx_operator_code */
    uint8_t is_recorded;
    uint8_t has_shadowed_bytes;
    uint8_t has_failed;
    char name[45];
} entry_t;

struct adjx_collective_check {
    adjx_job_t job;
    adjx_collective_t collective; /* its owner keeps what it names alive */
    const char *call;
    adjx_terms_t *terms; /* or under ADJX_CHECK, an entry for and from each rank */
    entry_t *ours;
    entry_t *theirs;
};

/* Of its values, or with width 1 of its shadow. */
static size_t part_bytes(const adjx_side_t *side, size_t rank, size_t width)
{
    const adjx_packed_t packed = adjx_side_packed(side, width);
    return packed.parts > 1 ? adjx_packed_part_bytes(&packed, rank) : adjx_packed_bytes(&packed);
}

static bool has_reals(const adjx_side_t *side)
{
    return side->layout != NULL && side->items * side->layout->active_bytes != 0;
}

/* Ragged parts tell only whether they hold real numbers. Where each pair of ranks may have a type
 * of its own, only bytes with a shadow count against those. */
static void add_real_bytes(const adjx_collective_t *collective, int rank, adjx_term_t *term)
{
    const adjx_side_t *const side = collective->x.layout != NULL ? &collective->x : &collective->y;
    if (collective->pattern == ADJX_NEIGHBOURS || collective->is_inter ||
        (collective->pattern == ADJX_ALLTOALL && collective->is_irregular)) {
        if (has_reals(&collective->x) || has_reals(&collective->y))
            adjx_term_add(term, 1, rank);
        if (collective->has_shadowed_bytes)
            adjx_term_add(term, 0, rank);
    } else if (side->layout != NULL && side->items * side->layout->bytes != 0) {
        adjx_term_add(term,
                      collective->is_irregular ? has_reals(side)
                                               : (int32_t)(part_bytes(side, 0, 1) % INT32_MAX),
                      rank);
    }
}

/* Only where all parts are alike. A rank whose own two sides differ adds both signatures. */
static void add_signature(const adjx_collective_t *collective, int rank, adjx_term_t *term)
{
    if (collective->is_irregular || collective->is_inter || collective->pattern == ADJX_NEIGHBOURS)
        return;
    const adjx_side_t *const sides[] = {&collective->x, &collective->y};
    for (size_t i = 0; i < ADJX_COUNT_OF(sides); i++)
        if (has_reals(sides[i]))
            adjx_term_add(
                term,
                (int32_t)adjx_layout_real_signature(sides[i]->layout, part_bytes(sides[i], 0, 0)),
                rank);
}

static int32_t code_of(const adjx_collective_t *collective)
{
    const int root = adjx_pattern_has_root(collective->pattern) ? collective->root : 0;
    return root << 8 | (int32_t)adjx_operator_code(collective) << 4 | (int32_t)collective->pattern;
}

static entry_t describe(const adjx_collective_t *collective, adjx_collective_check_mode_t mode,
                        const char *name)
{
    entry_t entry = {.number = mode.number,
                     .bytes = UINT64_MAX,
                     .seeds = mode.seeds,
                     .has_failed = mode.has_failed,
                     .label = mode.label,
                     .width = mode.width,
                     .root = adjx_pattern_has_root(collective->pattern) ? collective->root : -1,
                     .op = adjx_operator_code(collective),
                     .is_recorded = mode.is_recorded,
                     .has_shadowed_bytes = collective->has_shadowed_bytes};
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
        "ADJX_LAND", "ADJX_LOR", "ADJX_LXOR", "ADJX_BAND", "ADJX_BOR", "ADJX_BXOR",   "ADJX_AVG"};
    return op < ADJX_COUNT_OF(names) ? names[op] : "a user's operator";
}

/* The rank by which a part or a root names this member. Negative for one in this rank's own half of
 * an intercommunicator. */
static int remote_rank(const adjx_group_t *group, int member)
{
    const int rank = member - group->members.first_remote;
    return rank < group->remote_size ? rank : -1;
}

/* Between two groups, one names the rank that names itself ADJX_ROOT. */
static bool roots_agree(const adjx_group_t *group, int member, int ours, int theirs)
{
    const int rank = remote_rank(group, member);
    if (!group->is_inter || ours == -1 || member == group->members.rank)
        return ours == theirs;
    if (rank < 0)
        return ours >= 0 ? theirs == ours
                         : theirs == ADJX_PROC_NULL || (theirs == ADJX_ROOT && ours != ADJX_ROOT);
    return ours >= 0 ? theirs == (ours == rank ? ADJX_ROOT : ADJX_PROC_NULL)
                     : theirs >= 0 && (theirs == group->rank) == (ours == ADJX_ROOT);
}

static uint64_t signature_of(const adjx_side_t *side, size_t bytes)
{
    return adjx_side_is_typed(side) ? 0 : adjx_layout_signature(side->layout, bytes);
}

static adjx_status_t compare(const adjx_collective_check_t *check, int member)
{
#define FAIL(format, ...)                                                                \
    ADJX_FAIL(ADJX_ERR_MISMATCH, "in this rank's %s, rank %d " format, ours->name, rank, \
              __VA_ARGS__)
    const adjx_group_t *const group = &check->job.reason.comm->group;
    const int first_own = group->members.rank - group->rank;
    const int rank =
        remote_rank(group, member) >= 0 ? remote_rank(group, member) : member - first_own;
    const entry_t *const ours = &check->ours[member];
    const entry_t *const theirs = &check->theirs[member];
    const adjx_side_t *const y = &check->collective.y;
    const adjx_wait_reason_t *const reason = &check->job.reason;
    if (ours->label != theirs->label)
        return adjx_fail_for_labels(reason->comm->group.rank, ours->label, rank, theirs->label);
    if (reason->series == ADJX_SERIES_ADJOINTS && ours->number != theirs->number)
        return FAIL("reverses collective %" PRIu64 " of the communicator, and this rank %" PRIu64
                    "; " ADJX_REMEDY_FOR_SWEEPS,
                    theirs->number, ours->number);
    if (strcmp(ours->name, theirs->name) != 0)
        return FAIL("calls %s instead; make collective calls in the same order", theirs->name);
    if (!roots_agree(group, member, ours->root, theirs->root))
        return FAIL("has root %d, and this rank root %d; use one root", theirs->root, ours->root);
    if (ours->op != theirs->op && ours->op != 0 && theirs->op != 0)
        return FAIL("has %s, and this rank %s; use one operator", op_name(theirs->op),
                    op_name(ours->op));
    if (reason->series == ADJX_SERIES_ADJOINTS && ours->width != theirs->width)
        return FAIL("reverses with width %u, and this rank with width %u; use one width",
                    theirs->width, ours->width);
    if (ours->is_recorded != theirs->is_recorded || ours->width != theirs->width)
        return FAIL("is %s (width %u), and this rank %s (width %u); put all in the same mode",
                    adjx_mode_name(theirs->is_recorded, theirs->width), theirs->width,
                    adjx_mode_name(ours->is_recorded, ours->width), ours->width);
    if (adjx_seeds_differ(&ours->seeds, &theirs->seeds))
        return FAIL("has another seed than this rank; %s",
                    "a replicated result needs the same, complete seed on every rank. Where each "
                    "rank has only its own part of the seed, use the call without _replicated");
    const bool has_derivatives = ours->is_recorded || ours->width != 0;
    if (has_derivatives && check->collective.pattern == ADJX_NEIGHBOURS &&
        theirs->has_shadowed_bytes && (has_reals(&check->collective.x) || has_reals(y)))
        return FAIL("has %s, and this rank real numbers, so their derivatives would be lost; "
                    "describe the real numbers as such on all ranks",
                    "bytes with a shadow");
    if (theirs->bytes == UINT64_MAX || y->layout == NULL)
        return ADJX_OK;
    if (theirs->bytes != part_bytes(y, (size_t)rank, 0))
        return FAIL("gives %" PRIu64 " bytes, and this rank expects %zu; make the counts agree",
                    theirs->bytes, part_bytes(y, (size_t)rank, 0));
    if (!adjx_signatures_agree(theirs->signature, signature_of(y, theirs->bytes)))
        return FAIL("gives other elements than this rank's %s; use the same types",
                    adjx_elements[y->layout->element].name);
    if (has_derivatives && theirs->real_bytes != part_bytes(y, (size_t)rank, 1))
        return FAIL("gives %" PRIu64
                    " bytes of real numbers, and this rank expects %zu, so their derivatives would "
                    "be lost; describe the real numbers as such on all ranks",
                    theirs->real_bytes, part_bytes(y, (size_t)rank, 1));
    return ADJX_OK;
#undef FAIL
}

static adjx_status_t judge(const adjx_collective_check_t *check)
{
    if (!adjx_is_checking)
        return adjx_terms_check(check->terms, check->job.reason.what);
    for (int member = 0; member < check->job.reason.comm->group.members.size; member++)
        ADJX_TRY(compare(check, member));
    return ADJX_OK;
}

static void on_exchanged(adjx_job_t *job)
{
    const adjx_collective_check_t *const check = (const adjx_collective_check_t *)job;
    const char *const call = adjx_current_call;
    adjx_current_call = check->call;
    const adjx_status_t status = job->status == ADJX_OK ? judge(check) : job->status;
    adjx_current_call = call;
    adjx_fault_on_failure(status);
}

bool adjx_collective_check_finds_failure(const adjx_collective_check_t *check)
{
    if (check == NULL)
        return false;
    if (!adjx_is_checking)
        return adjx_term_has_value(&check->terms->failure);
    for (int member = 0; member < check->job.reason.comm->group.members.size; member++)
        if (check->theirs[member].has_failed)
            return true;
    return false;
}

const adjx_job_t *adjx_collective_check_job(const adjx_collective_check_t *check)
{
    return check != NULL ? &check->job : NULL;
}

static adjx_status_t prepare_entries(adjx_collective_check_t *check,
                                     adjx_collective_check_mode_t mode, adjx_pattern_call_t *call)
{
    const adjx_collective_t *const collective = &check->collective;
    const size_t ranks = (size_t)call->size;
    ADJX_TRY(
        adjx_scratch_get(&check->job.scratch, 2 * ranks * sizeof(entry_t), (char **)&check->ours));
    check->theirs = check->ours + ranks;
    const entry_t entry = describe(collective, mode, check->job.reason.what);
    const bool has_parts = collective->x.layout != NULL &&
                           check->job.reason.series == ADJX_SERIES_PRIMALS &&
                           collective->pattern != ADJX_NEIGHBOURS;
    for (int member = 0; member < call->size; member++) {
        const int rank = remote_rank(&check->job.reason.comm->group, member);
        entry_t *const ours = &check->ours[member];
        *ours = entry;
        if (has_parts && rank >= 0) {
            ours->bytes = part_bytes(&collective->x, (size_t)rank, 0);
            ours->real_bytes = part_bytes(&collective->x, (size_t)rank, 1);
            ours->signature = signature_of(&collective->x, ours->bytes);
        }
    }
    call->pattern = ADJX_ALLTOALL;
    call->in = (adjx_packed_t){(char *)check->ours, ranks, sizeof entry, 1, NULL};
    call->out = (adjx_packed_t){(char *)check->theirs, ranks, sizeof entry, 1, NULL};
    return ADJX_OK;
}

static adjx_status_t prepare_terms(adjx_collective_check_t *check,
                                   adjx_collective_check_mode_t mode, adjx_pattern_call_t *call)
{
    ADJX_TRY(adjx_scratch_get(&check->job.scratch, sizeof *check->terms, (char **)&check->terms));
    *check->terms = ADJX_TERMS_OPEN;
    adjx_term_add(&check->terms->width, (int32_t)mode.width, call->rank);
    adjx_term_add(&check->terms->label, mode.label, call->rank);
    if (check->collective.reduction.op == NULL)
        add_real_bytes(&check->collective, call->rank, &check->terms->real_bytes);
    if (!check->collective.is_inter)
        adjx_term_add(&check->terms->call, code_of(&check->collective), call->rank);
    add_signature(&check->collective, call->rank, &check->terms->signature);
    if (check->job.reason.series == ADJX_SERIES_ADJOINTS)
        adjx_term_add(&check->terms->primal, (int32_t)(mode.number & INT32_MAX), call->rank);
    if (mode.has_failed)
        adjx_term_add(&check->terms->failure, 1, call->rank);
    call->pattern = ADJX_ALLREDUCE;
    call->in = call->out = (adjx_packed_t){(char *)check->terms, 1, sizeof *check->terms, 1, NULL};
    call->reduction = (adjx_mpi_reduction_t){MPI_INT64_T, MPI_MAX, sizeof(int64_t)};
    return ADJX_OK;
}

adjx_status_t adjx_collective_check_begin(const adjx_wait_reason_t *reason,
                                          const adjx_collective_t *collective,
                                          adjx_collective_check_mode_t mode,
                                          adjx_collective_check_t **created)
{
    const adjx_group_t *const group = &reason->comm->group;
    adjx_collective_check_t *const check = *created = adjx_pool_get(sizeof *check);
    if (check == NULL)
        return ADJX_FAIL_MEMORY(sizeof *check, "a collective");
    *check = (adjx_collective_check_t){.collective = *collective, .call = adjx_call_name()};
    adjx_job_init(&check->job, collective->is_blocking);
    check->job.reason = *reason;
    adjx_pattern_call_t call = {.comm = reason->series == ADJX_SERIES_ADJOINTS ? group->transposed
                                                                               : group->checks,
                                .rank = group->members.rank,
                                .size = group->members.size};
    ADJX_TRY((adjx_is_checking ? prepare_entries : prepare_terms)(check, mode, &call));
    ADJX_TRY(adjx_job_add(&check->job, &call));
    if (adjx_is_checking || !collective->is_blocking)
        check->job.done = on_exchanged;
    adjx_job_detach(&check->job);
    if (!collective->is_blocking)
        return ADJX_OK;
    ADJX_TRY(adjx_job_wait(&check->job));
    ADJX_TRY(adjx_driver_health());
    return adjx_is_checking ? ADJX_OK : judge(check);
}

void adjx_collective_check_release(adjx_collective_check_t *check)
{
    if (check == NULL)
        return;
    (void)adjx_job_release(&check->job);
    adjx_pool_put(check, sizeof *check);
}

adjx_status_t adjx_collective_check_set_up(adjx_comm_object_t *comm)
{
    adjx_collective_check_t *check = NULL;
    const adjx_wait_reason_t reason =
        adjx_collective_wait_reason(comm, adjx_call_name(), ADJX_SERIES_PRIMALS,
                                    adjx_comm_begin_collective(comm, ADJX_SET_UP_CALL));
    const adjx_status_t status = adjx_collective_check_begin(
        &reason, &(adjx_collective_t){.pattern = ADJX_BARRIER, .is_blocking = true},
        (adjx_collective_check_mode_t){.number = reason.number}, &check);
    adjx_collective_check_release(check);
    return status;
}
