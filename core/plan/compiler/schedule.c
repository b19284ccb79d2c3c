#include "core/plan/compiler/schedule.h"

#include "core/base/array.h"
#include "core/types/layout.h"

#include <inttypes.h>
#include <stdio.h>

#define FAIL(status, position, format, ...)                                                 \
    ADJX_FAIL_AT(status, schedule->source, position, "on rank %d, " format, schedule->rank, \
                 __VA_ARGS__)

adjx_status_t adjx_schedule_add_field(adjx_schedule_t *schedule, const adjx_field_t *field,
                                      adjx_position_t position)
{
    size_t bytes = adjx_elements[field->element].bytes;
    size_t count = 1;
    for (size_t axis = 0; axis < field->dimensions; axis++) {
        if (field->extents[axis] < 0)
            return FAIL(ADJX_ERR_PLAN, position, "dimension %zu of %s has the length %" PRId64,
                        axis, field->name, field->extents[axis]);
        /* An empty dimension must not hide strides that overflow. */
        if (__builtin_mul_overflow(bytes, adjx_max((size_t)field->extents[axis], 1), &bytes) ||
            bytes > ADJX_MAX_BYTES)
            return FAIL(ADJX_ERR_LIMIT, position, "%s would have more than %zu bytes", field->name,
                        ADJX_MAX_BYTES);
        count *= (size_t)field->extents[axis];
    }
    ADJX_TRY(adjx_array_reserve(&schedule->fields, &schedule->field_capacity,
                                schedule->field_count + 1, sizeof *field, "a plan's fields"));
    schedule->fields[schedule->field_count] = *field;
    schedule->fields[schedule->field_count++].count = count;
    return ADJX_OK;
}

adjx_status_t adjx_schedule_add_value(adjx_schedule_t *schedule, const char *name, int64_t value)
{
    ADJX_TRY(adjx_array_reserve(&schedule->values, &schedule->value_capacity,
                                schedule->value_count + 1, sizeof(adjx_value_t),
                                "a plan's values"));
    adjx_value_t *const added = &schedule->values[schedule->value_count++];
    (void)snprintf(added->name, sizeof added->name, "%s", name);
    added->value = value;
    return ADJX_OK;
}

/* Fills in omitted bounds, and tells whether the slice lies within 0:extent. */
static bool settle(adjx_slice_t *slice, int64_t extent)
{
    const bool descends = slice->step < 0;
    if (slice->begin == ADJX_BOUND_OMITTED)
        slice->begin = descends ? extent - 1 : 0;
    if (slice->end == ADJX_BOUND_OMITTED)
        slice->end = descends ? -1 : extent;
    return descends ? slice->end >= -1 && slice->end <= slice->begin && slice->begin < extent
                    : slice->begin >= 0 && slice->begin <= slice->end && slice->end <= extent;
}

static adjx_status_t measure_slices(const adjx_schedule_t *schedule, adjx_clause_t *clause)
{
    const adjx_field_t *const field = &schedule->fields[clause->field];
    clause->count = 1;
    for (size_t axis = 0; axis < field->dimensions; axis++) {
        adjx_slice_t *const slice = &clause->slices[axis];
        if (!settle(slice, field->extents[axis]))
            return FAIL(ADJX_ERR_PLAN, clause->position,
                        "the slice %" PRId64 ":%" PRId64 " is out of bounds in dimension %zu of "
                        "%s, which is 0:%" PRId64 " (the other end is rank %" PRId64 ")",
                        slice->begin, slice->end, axis, field->name, field->extents[axis],
                        clause->peer);
        if (slice->step == 0)
            return FAIL(ADJX_ERR_PLAN, clause->position,
                        "a slice of %s has the step 0; use a positive or a negative one",
                        field->name);
        clause->count *= adjx_slice_length(slice);
    }
    return ADJX_OK;
}

static adjx_status_t measure_indices(const adjx_schedule_t *schedule, adjx_clause_t *clause)
{
    const adjx_field_t *const field = &schedule->fields[clause->field];
    for (size_t i = 0; i < clause->index_count; i++) {
        if (clause->indices[i] < 0 || clause->indices[i] >= field->extents[0])
            return FAIL(ADJX_ERR_PLAN, clause->position,
                        "the index %" PRId64 " is out of bounds in %s, which is 0:%" PRId64
                        " (the other end is rank %" PRId64 ")",
                        clause->indices[i], field->name, field->extents[0], clause->peer);
        if (clause->indices[i] > UINT32_MAX)
            return FAIL(ADJX_ERR_LIMIT, clause->position,
                        "an index into %s is past 2^32 - 1; split the field", field->name);
    }
    const size_t row = clause->index_count != 0 ? field->count / (size_t)field->extents[0] : 0;
    if (__builtin_mul_overflow(row, clause->index_count, &clause->count) ||
        clause->count > ADJX_MAX_BYTES / adjx_elements[field->element].bytes)
        return FAIL(ADJX_ERR_LIMIT, clause->position, "the list chooses more than %zu bytes of %s",
                    ADJX_MAX_BYTES, field->name);
    return ADJX_OK;
}

adjx_status_t adjx_schedule_add_clause(adjx_schedule_t *schedule, const adjx_clause_t *clause)
{
    const adjx_field_t *const field = &schedule->fields[clause->field];
    if (clause->peer < 0 || clause->peer >= schedule->size)
        return FAIL(ADJX_ERR_PLAN, clause->position,
                    "the other end is rank %" PRId64 "; use 0 to %d, or guard the line with \"if\"",
                    clause->peer, schedule->size - 1);
    if (clause->tag < INT32_MIN || clause->tag > INT32_MAX)
        return FAIL(ADJX_ERR_PLAN, clause->position, "the tag %" PRId64 " does not fit 32 bits",
                    clause->tag);
    if (clause->kind == ADJX_STEP_ADD && !adjx_elements[field->element].can_be_active)
        return FAIL(ADJX_ERR_PLAN, clause->position,
                    "%s cannot be added to: only real and complex fields can", field->name);
    if (schedule->clause_count == ADJX_PLAN_MAX_CLAUSES)
        return FAIL(ADJX_ERR_LIMIT, clause->position,
                    "there are more than %zu sends and receives; join some into index lists",
                    ADJX_PLAN_MAX_CLAUSES);
    ADJX_TRY(adjx_array_reserve(&schedule->clauses, &schedule->clause_capacity,
                                schedule->clause_count + 1, sizeof *clause, "a plan's clauses"));
    adjx_clause_t *const added = &schedule->clauses[schedule->clause_count];
    *added = *clause;
    ADJX_TRY((clause->is_indexed ? measure_indices : measure_slices)(schedule, added));
    schedule->clause_count++;
    return ADJX_OK;
}

void adjx_schedule_destroy(adjx_schedule_t *schedule)
{
    free(schedule->fields);
    free(schedule->values);
    free(schedule->clauses);
}
