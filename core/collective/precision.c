#include "core/collective/precision.h"

#include "core/collective/operator.h"

#include <string.h>

static size_t active_reals(const adjx_run_t *run)
{
    const adjx_element_info_t *const element = &adjx_elements[run->element];
    return element->can_be_active ? run->blocks * run->block_bytes / element->part_bytes : 0;
}

size_t adjx_widened_bytes(const adjx_layout_t *layout)
{
    size_t reals = 0;
    for (size_t i = 0; layout != NULL && i < layout->run_count; i++)
        reals += active_reals(&layout->runs[i]);
    return reals * sizeof(double);
}

/* `to` never overtakes `from`. */
static void convert(const adjx_layout_t *layout, size_t items, size_t width, bool widens,
                    const char *from, char *to)
{
    for (size_t item = 0; item < items; item++) {
        for (const adjx_run_t *run = layout->runs; run < layout->runs + layout->run_count; run++) {
            const size_t from_bytes =
                widens ? adjx_elements[run->element].part_bytes : sizeof(double);
            const size_t to_bytes =
                widens ? sizeof(double) : adjx_elements[run->element].part_bytes;
            for (size_t left = active_reals(run) * width; left > 0;
                 left--, from += from_bytes, to += to_bytes)
                adjx_store_real(to, to_bytes, adjx_load_real(from, from_bytes));
        }
    }
}

void adjx_widen(const adjx_layout_t *layout, size_t items, size_t width, char *packed)
{
    const size_t bytes = items * width * layout->active_bytes;
    char *const tail = packed + items * width * adjx_widened_bytes(layout) - bytes;
    memmove(tail, packed, bytes);
    convert(layout, items, width, true, tail, packed);
}

void adjx_narrow(const adjx_layout_t *layout, size_t items, size_t width, char *packed)
{
    convert(layout, items, width, false, packed, packed);
}
