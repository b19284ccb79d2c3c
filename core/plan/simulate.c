/* Running a plan for ranks that do not exist. */
#include "core/base/array.h"
#include "core/plan/compiler/machine.h"
#include "core/plan/pairing.h"
#include "core/plan/plan.h"
#include "transports/ucx/peer.h"

typedef struct {
    adjx_schedule_t schedule;
    size_t *firsts;
    adjx_end_t *ends;
    size_t capacity;
} job_t;

static adjx_status_t check_size(int size)
{
    if (size >= 1 && size <= ADJX_MAX_PEERS)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_ARGUMENT, "size is %d; use 1 to %d ranks", size, ADJX_MAX_PEERS);
}

/* Without `keeps`, each rank's ends replace the last one's. */
static adjx_status_t run_ranks(const adjx_program_t *program, adjx_symbols_t symbols, bool keeps,
                               job_t *job, uint64_t *fingerprint)
{
    adjx_schedule_t *const schedule = &job->schedule;
    for (schedule->rank = 0; schedule->rank < schedule->size; schedule->rank++) {
        const size_t first = keeps ? job->firsts[schedule->rank] : 0;
        ADJX_TRY(adjx_machine_run(program, symbols, schedule));
        ADJX_TRY(adjx_array_reserve(&job->ends, &job->capacity, first + schedule->clause_count + 1,
                                    sizeof *job->ends, "all ranks' sends and receives"));
        adjx_ends_list(schedule, job->ends + first);
        *fingerprint +=
            adjx_ends_fingerprint(schedule->rank, job->ends + first, schedule->clause_count);
        if (keeps)
            job->firsts[schedule->rank + 1] = first + schedule->clause_count;
    }
    return ADJX_OK;
}

/* As in a binding, only a plan that fails needs all ranks' ends in one place. */
static adjx_status_t check(const adjx_program_t *program, adjx_symbols_t symbols, job_t *job)
{
    uint64_t fingerprint = 0;
    ADJX_TRY(run_ranks(program, symbols, false, job, &fingerprint));
    if (fingerprint == 0)
        return ADJX_OK;
    ADJX_TRY(adjx_array_create(&job->firsts, (size_t)job->schedule.size + 1, sizeof *job->firsts,
                               "all ranks' sends and receives"));
    ADJX_TRY(run_ranks(program, symbols, true, job, &fingerprint));
    return adjx_ends_pair(program->source, job->schedule.size, job->firsts, job->ends);
}

adjx_status_t adjx_plan_check(adjx_plan_t plan, size_t count, const adjx_symbol_t *symbols,
                              int size)
{
    adjx_plan_object_t *object = NULL;
    adjx_current_call = __func__;
    ADJX_TRY(adjx_plan_find(plan, &object));
    ADJX_TRY(check_size(size));
    job_t job = {.schedule.size = size};
    const adjx_status_t status = check(&object->program, (adjx_symbols_t){count, symbols}, &job);
    adjx_schedule_destroy(&job.schedule);
    free(job.firsts);
    free(job.ends);
    return status;
}

static adjx_step_t step_of_field(const adjx_field_t *field)
{
    return (adjx_step_t){.kind = ADJX_STEP_FIELD,
                         .name = field->name,
                         .type = (adjx_type_t)(uintptr_t)field->element,
                         .count = field->count,
                         .bytes = field->count * adjx_elements[field->element].bytes,
                         .dimensions = field->dimensions,
                         .extents = field->extents};
}

static adjx_status_t visit_steps(const adjx_schedule_t *schedule, adjx_step_visitor_t visit,
                                 void *data)
{
    for (size_t i = 0; i < schedule->value_count; i++)
        ADJX_TRY(visit(&(adjx_step_t){.kind = ADJX_STEP_VALUE,
                                      .name = schedule->values[i].name,
                                      .value = schedule->values[i].value},
                       data));
    for (size_t i = 0; i < schedule->field_count; i++) {
        const adjx_step_t step = step_of_field(&schedule->fields[i]);
        ADJX_TRY(visit(&step, data));
    }
    for (size_t i = 0; i < schedule->clause_count; i++) {
        const adjx_clause_t *const clause = &schedule->clauses[i];
        const adjx_field_t *const field = &schedule->fields[clause->field];
        adjx_step_t step = step_of_field(field);
        step.kind = clause->kind;
        step.count = clause->count;
        step.bytes = clause->count * adjx_elements[field->element].bytes;
        step.rank = (int)clause->peer;
        step.tag = (int)clause->tag;
        step.line = clause->position.line;
        step.slices = clause->is_indexed ? NULL : clause->slices;
        step.indices = clause->indices;
        step.index_count = clause->index_count;
        ADJX_TRY(visit(&step, data));
    }
    return ADJX_OK;
}

adjx_status_t adjx_plan_visit(adjx_plan_t plan, size_t count, const adjx_symbol_t *symbols,
                              int rank, int size, adjx_step_visitor_t visit, void *data)
{
    adjx_plan_object_t *object = NULL;
    adjx_current_call = __func__;
    ADJX_REQUIRE(visit);
    ADJX_TRY(adjx_plan_find(plan, &object));
    ADJX_TRY(check_size(size));
    if (rank < 0 || rank >= size)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "rank is %d; use a rank from 0 to %d", rank, size - 1);
    adjx_schedule_t schedule = {.rank = rank, .size = size};
    adjx_status_t status =
        adjx_machine_run(&object->program, (adjx_symbols_t){count, symbols}, &schedule);
    if (status == ADJX_OK)
        status = visit_steps(&schedule, visit, data);
    adjx_schedule_destroy(&schedule);
    return status;
}
