/* A polynomial hash with one term for each packed byte, so that runs and items repeat in log time.
 */
#include "core/base/hash.h"
#include "core/types/layout.h"

static adjx_stretch_t join(adjx_stretch_t first, adjx_stretch_t second)
{
    return (adjx_stretch_t){first.sum + first.power * second.sum, first.power * second.power};
}

static adjx_stretch_t repeat(adjx_stretch_t stretch, size_t times)
{
    adjx_stretch_t whole = {0, 1};
    for (; times != 0; times /= 2, stretch = join(stretch, stretch))
        whole = times % 2 != 0 ? join(whole, stretch) : whole;
    return whole;
}

/* `bytes` is at most one item's. */
static adjx_stretch_t start_of_item(const adjx_layout_t *layout, size_t bytes, bool reals_only)
{
    adjx_stretch_t whole = {0, 1};
    for (const adjx_run_t *run = layout->runs; bytes != 0; run++) {
        const size_t taken = adjx_min(bytes, run->blocks * run->block_bytes);
        const bool counts = !reals_only || adjx_elements[run->element].can_be_active;
        const adjx_stretch_t one = {counts ? run->element : 0, UINT64_C(0x9E3779B97F4A7C15)};
        whole = join(whole, repeat(one, taken));
        bytes -= taken;
    }
    return whole;
}

static uint64_t hash_items(const adjx_layout_t *layout, adjx_stretch_t item, size_t bytes,
                           bool reals_only)
{
    return join(repeat(item, bytes / layout->bytes),
                start_of_item(layout, bytes % layout->bytes, reals_only))
        .sum;
}

uint64_t adjx_layout_signature(const adjx_layout_t *layout, size_t bytes)
{
    if (bytes == 0 || layout->element == ADJX_ELEMENT_BYTE)
        return 0;
    return hash_items(layout, start_of_item(layout, layout->bytes, false), bytes, false);
}

void adjx_layout_prepare_signature(adjx_layout_t *layout)
{
    layout->reals = start_of_item(layout, layout->bytes, true);
}

ADJX_NOINLINE uint32_t adjx_layout_real_signature(const adjx_layout_t *layout, size_t bytes)
{
    const uint64_t sum = bytes != 0 ? hash_items(layout, layout->reals, bytes, true) : 0;
    return (uint32_t)(adjx_hash(0, sum) % ((1U << ADJX_REAL_SIGNATURE_BITS) - 1)) + 1;
}
