#include "core/collective/side.h"

#include "core/base/pool.h"

static size_t list_bytes(size_t parts)
{
    return sizeof(adjx_part_list_t) + parts * (sizeof(size_t) + sizeof(ptrdiff_t));
}

adjx_status_t adjx_part_list_create(size_t parts, adjx_part_list_t **list)
{
    *list = adjx_pool_get(list_bytes(parts));
    if (*list == NULL)
        return ADJX_FAIL_MEMORY(list_bytes(parts), "the counts and displacements");
    (*list)->references = 1;
    (*list)->parts = parts;
    return ADJX_OK;
}

void adjx_side_retain(const adjx_side_t *side)
{
    if (side->layout != NULL)
        side->layout->references++;
    if (side->list != NULL)
        side->list->references++;
}

void adjx_side_release(const adjx_side_t *side)
{
    if (side->layout != NULL)
        adjx_layout_release(side->layout);
    if (side->list != NULL && --side->list->references == 0)
        adjx_pool_put(side->list, list_bytes(side->list->parts));
}

void adjx_side_move(const adjx_side_t *side, adjx_move_t move, const void *buffer, size_t width,
                    const char *packed)
{
    const size_t unit = adjx_side_packed(side, width).unit_bytes;
    if (unit == 0)
        return;
    if (side->list == NULL) {
        adjx_move(move, side->layout, adjx_side_place(side, buffer, width, side->first), width,
                  packed, side->items * unit);
        return;
    }
    for (size_t part = 0; part < side->parts; part++) {
        const size_t bytes = side->list->counts[part] * unit;
        adjx_move(move, side->layout,
                  adjx_side_place(side, buffer, width, adjx_part_places(side->list)[part]), width,
                  packed, bytes);
        packed += bytes;
    }
}
