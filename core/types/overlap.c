/* Whether a layout names an element twice, within one item or across several. */
#include "core/base/array.h"
#include "core/types/layout.h"

static int compare_blocks(const void *a, const void *b)
{
    const ptrdiff_t left = ((const adjx_block_t *)a)->begin;
    const ptrdiff_t right = ((const adjx_block_t *)b)->begin;
    return (left > right) - (left < right);
}

/* Most layouts ascend, which settles the question without listing their blocks. */
static bool runs_ascend(const adjx_layout_t *layout)
{
    for (size_t i = 0; i < layout->run_count; i++) {
        const adjx_run_t *const run = &layout->runs[i];
        if (run->blocks > 1 && run->stride < (ptrdiff_t)run->block_bytes)
            return false;
        if (i > 0 && run->offset < adjx_run_block(run - 1, run[-1].blocks - 1).end)
            return false;
    }
    return true;
}

/* One item's blocks, in ascending order. The caller frees them. */
static adjx_status_t list_blocks(const adjx_layout_t *layout, adjx_block_t **blocks, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < layout->run_count; i++)
        *count += layout->runs[i].blocks;
    ADJX_TRY(adjx_array_create(blocks, *count, sizeof **blocks, "checking the type"));
    adjx_block_t *next = *blocks;
    for (size_t i = 0; i < layout->run_count; i++)
        for (size_t block = 0; block < layout->runs[i].blocks; block++)
            *next++ = adjx_run_block(&layout->runs[i], block);
    qsort(*blocks, *count, sizeof **blocks, compare_blocks);
    return ADJX_OK;
}

adjx_status_t adjx_layout_find_overlap(adjx_layout_t *layout)
{
    const bool items_interleave =
        layout->bytes != 0 && labs(layout->extent) < layout->end_byte - layout->first_byte;
    layout->writable_count = items_interleave ? 1 : SIZE_MAX;
    layout->overlaps = false;
    if (runs_ascend(layout))
        return ADJX_OK;
    adjx_block_t *blocks = NULL;
    size_t count = 0;
    ADJX_TRY(list_blocks(layout, &blocks, &count));
    for (size_t i = 1; i < count; i++)
        layout->overlaps |= blocks[i].begin < blocks[i - 1].end;
    free(blocks);
    return ADJX_OK;
}

/* Whether the blocks overlap a copy of themselves that lies `shift` bytes further on. */
static bool meet_their_copy(const adjx_block_t *blocks, size_t count, ptrdiff_t shift)
{
    for (size_t own = 0, copy = 0; own < count && copy < count;) {
        if (blocks[own].end <= blocks[copy].begin + shift)
            own++;
        else if (blocks[copy].end + shift <= blocks[own].begin)
            copy++;
        else
            return true;
    }
    return false;
}

/* Items interleave, as a matrix's columns do. Two of them overlap if the first does with the one at
 * the same distance. This costs about as much as packing the items, and only once for each count.
 */
adjx_status_t adjx_layout_check_more_items(adjx_layout_t *layout, size_t count)
{
    if (!layout->overlaps) {
        adjx_block_t *blocks = NULL;
        size_t block_count = 0;
        ADJX_TRY(list_blocks(layout, &blocks, &block_count));
        while (layout->writable_count < count) {
            const ptrdiff_t shift = (ptrdiff_t)layout->writable_count * labs(layout->extent);
            if (shift >= layout->end_byte - layout->first_byte)
                layout->writable_count = SIZE_MAX;
            else if (meet_their_copy(blocks, block_count, shift))
                break;
            else
                layout->writable_count++;
        }
        free(blocks);
    }
    if (!layout->overlaps && count <= layout->writable_count)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_ARGUMENT, "the receiving type names an element twice%s",
                     layout->overlaps ? "; remove the duplicates"
                                      : " among its items; give it a larger extent");
}
