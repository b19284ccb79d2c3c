/* What one rank does in an exchange, with every symbol resolved and every bound checked. A plan's
 * program makes one, and so do the halo helpers. */
#pragma once

#include "core/plan/compiler/program.h"

#define ADJX_PLAN_MAX_CLAUSES ((size_t)1 << 20)

typedef struct {
    char name[ADJX_PLAN_NAME_BYTES];
    adjx_element_t element;
    size_t dimensions;
    int64_t extents[ADJX_MAX_DIMENSIONS];
    size_t count;
} adjx_field_t;

typedef struct {
    char name[ADJX_PLAN_NAME_BYTES];
    int64_t value;
} adjx_value_t;

typedef struct {
    adjx_step_kind_t kind; /* a send, a receive or an add */
    size_t field;
    int64_t peer;
    int64_t tag;
    adjx_position_t position;
    bool is_indexed;
    /* Borrowed. They choose along the first dimension, and the others are taken whole. */
    const int64_t *indices;
    size_t index_count;
    adjx_slice_t slices[ADJX_MAX_DIMENSIONS];
    size_t count; /* elements; set by adjx_schedule_add_clause */
} adjx_clause_t;

typedef struct {
    const char *source;
    int rank;
    int size;
    adjx_field_t *fields;
    adjx_value_t *values;
    adjx_clause_t *clauses;
    size_t field_count;
    size_t value_count;
    size_t clause_count;
    size_t field_capacity;
    size_t value_capacity;
    size_t clause_capacity;
} adjx_schedule_t;

adjx_status_t adjx_schedule_add_field(adjx_schedule_t *schedule, const adjx_field_t *field,
                                      adjx_position_t position);
adjx_status_t adjx_schedule_add_value(adjx_schedule_t *schedule, const char *name, int64_t value);
adjx_status_t adjx_schedule_add_clause(adjx_schedule_t *schedule, const adjx_clause_t *clause);
void adjx_schedule_destroy(adjx_schedule_t *schedule);

ADJX_INLINE size_t adjx_slice_length(const adjx_slice_t *slice)
{
    const bool descends = slice->step < 0;
    const size_t span = (size_t)(descends ? slice->begin - slice->end : slice->end - slice->begin);
    const size_t step = descends ? 0 - (size_t)slice->step : (size_t)slice->step;
    return step == 1 || span == 0 ? span : (span - 1) / step + 1;
}
