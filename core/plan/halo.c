#include "core/plan/halo.h"

#include "progress/call.h"

#include <stdio.h>

static adjx_status_t describe_item(adjx_type_t type, size_t at, adjx_field_t *field)
{
    adjx_layout_t *layout = NULL;
    ADJX_TRY(adjx_layout_find(type, "an item of types", &layout));
    if (!layout->is_dense || layout->element == ADJX_ELEMENT_MIXED)
        return ADJX_FAIL(
            ADJX_ERR_ARGUMENT,
            "types[%zu] has gaps or mixed elements; use an element or a contiguous type", at);
    field->element = layout->element;
    field->extents[field->dimensions - 1] =
        (int64_t)(layout->bytes / adjx_elements[layout->element].bytes);
    return ADJX_OK;
}

adjx_status_t adjx_halo_add_fields(adjx_schedule_t *schedule, size_t dimensions,
                                   const int64_t *extents, size_t count, const adjx_type_t *types)
{
    if (count == 0 || count > ADJX_PLAN_MAX_NAMES)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "field_count is %zu; use 1 to %d", count,
                         ADJX_PLAN_MAX_NAMES);
    ADJX_REQUIRE(types);
    for (size_t i = 0; i < count; i++) {
        adjx_field_t field = {.dimensions = dimensions + 1};
        (void)snprintf(field.name, sizeof field.name, "field%zu", i);
        memcpy(field.extents, extents, dimensions * sizeof *extents);
        adjx_driver_enter();
        ADJX_TRY(adjx_call_end(describe_item(types[i], i, &field)));
        ADJX_TRY(adjx_schedule_add_field(schedule, &field, (adjx_position_t){0}));
    }
    return ADJX_OK;
}
