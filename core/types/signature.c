/* A polynomial hash with one term for each packed byte, so that runs and items repeat in log time.
 */
#include "core/types/layout.h"

typedef struct {
    uint64_t sum;
    uint64_t power; /* the base, to the number of bytes */
} stretch_t;

static stretch_t join(stretch_t first, stretch_t second)
{
    return (stretch_t){first.sum + first.power * second.sum, first.power * second.power};
}

static stretch_t repeat(stretch_t stretch, size_t times)
{
    stretch_t whole = {0, 1};
    for (; times != 0; times /= 2, stretch = join(stretch, stretch))
        whole = times % 2 != 0 ? join(whole, stretch) : whole;
    return whole;
}

/* `bytes` is at most one item's. */
static stretch_t start_of_item(const adjx_layout_t *layout, size_t bytes)
{
    stretch_t whole = {0, 1};
    for (const adjx_run_t *run = layout->runs; bytes != 0; run++) {
        const size_t taken = adjx_min(bytes, run->blocks * run->block_bytes);
        whole = join(whole, repeat((stretch_t){run->element, UINT64_C(0x9E3779B97F4A7C15)}, taken));
        bytes -= taken;
    }
    return whole;
}

uint64_t adjx_layout_signature(const adjx_layout_t *layout, size_t bytes)
{
    if (bytes == 0 || layout->element == ADJX_ELEMENT_BYTE)
        return 0;
    return join(repeat(start_of_item(layout, layout->bytes), bytes / layout->bytes),
                start_of_item(layout, bytes % layout->bytes))
        .sum;
}
