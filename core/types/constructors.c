/* The calls that build layouts out of other layouts. */
#include "core/types/layout.h"
#include "progress/call.h"

#include <stdlib.h>

#define MAX_RUNS ((size_t)1 << 27)

/* A layout under construction. After a failure, further additions do nothing. */
typedef struct {
    adjx_layout_t *layout;
    size_t capacity;
    bool has_bounds;
    adjx_status_t status;
} draft_t;

static draft_t draft_begin(void)
{
    draft_t draft = {.layout = calloc(1, sizeof(adjx_layout_t))};
    if (draft.layout == NULL)
        draft.status = ADJX_FAIL_MEMORY(sizeof(adjx_layout_t), "a type");
    return draft;
}

static adjx_status_t draft_publish(const draft_t *draft, adjx_type_t *type)
{
    if (draft->status == ADJX_OK)
        return adjx_layout_publish(draft->layout, type);
    free(draft->layout);
    return draft->status;
}

/* base + count * step. All sizes and offsets pass through here, so none can overflow later. */
static ptrdiff_t checked(draft_t *draft, ptrdiff_t base, size_t count, ptrdiff_t step)
{
    ptrdiff_t result = 0;
    if (!__builtin_mul_overflow(count, step, &result) &&
        !__builtin_add_overflow(result, base, &result) && result <= ADJX_MAX_OFFSET &&
        result >= -ADJX_MAX_OFFSET)
        return result;
    if (draft->status == ADJX_OK)
        draft->status = ADJX_FAIL(ADJX_ERR_ARGUMENT,
                                  "the type reaches past %td bytes; check its counts and offsets",
                                  ADJX_MAX_OFFSET);
    return 0;
}

static bool merge_into(adjx_run_t *last, const adjx_run_t *run)
{
    if (last->element != run->element || run->blocks != 1)
        return false;
    if (last->blocks == 1 && run->offset == last->offset + (ptrdiff_t)last->block_bytes) {
        last->block_bytes += run->block_bytes;
        return true;
    }
    if (last->block_bytes != run->block_bytes)
        return false;
    if (last->blocks == 1)
        last->stride = run->offset - last->offset;
    else if (run->offset != last->offset + (ptrdiff_t)last->blocks * last->stride)
        return false;
    last->blocks++;
    return true;
}

static void add_run(draft_t *draft, adjx_run_t run)
{
    (void)checked(draft, run.offset, run.blocks - 1, run.stride);
    if (draft->status != ADJX_OK)
        return;
    if (run.stride == (ptrdiff_t)run.block_bytes) {
        run.block_bytes *= run.blocks;
        run.blocks = 1;
    }
    const size_t count = draft->layout->run_count;
    if (count > 0 && merge_into(&draft->layout->runs[count - 1], &run))
        return;
    if (count == draft->capacity) {
        const size_t capacity = adjx_max(2 * count, 1);
        const size_t bytes = sizeof(adjx_layout_t) + capacity * sizeof run;
        adjx_layout_t *const grown = realloc(draft->layout, bytes);
        if (grown == NULL) {
            draft->status = ADJX_FAIL_MEMORY(bytes, "a type");
            return;
        }
        draft->layout = grown;
        draft->capacity = capacity;
    }
    draft->layout->runs[draft->layout->run_count++] = run;
}

static void include_bounds(draft_t *draft, const adjx_layout_t *item, ptrdiff_t offset)
{
    adjx_layout_t *const layout = draft->layout;
    ptrdiff_t lower = checked(draft, offset, 1, item->lower_bound);
    ptrdiff_t upper = checked(draft, lower, 1, item->extent);
    if (draft->has_bounds) {
        const ptrdiff_t old_upper = layout->lower_bound + layout->extent;
        lower = layout->lower_bound < lower ? layout->lower_bound : lower;
        upper = old_upper > upper ? old_upper : upper;
    }
    layout->lower_bound = lower;
    layout->extent = upper - lower;
    draft->has_bounds = true;
}

/* Adds `count` copies of `item`, `stride` bytes apart. */
static void add_items(draft_t *draft, const adjx_layout_t *item, ptrdiff_t offset, size_t count,
                      ptrdiff_t stride)
{
    if (count == 0 || draft->status != ADJX_OK)
        return;
    include_bounds(draft, item, offset);
    include_bounds(draft, item, checked(draft, offset, count - 1, stride));
    draft->layout->bytes =
        (size_t)checked(draft, (ptrdiff_t)draft->layout->bytes, count, (ptrdiff_t)item->bytes);
    if (item->run_count == 0 || draft->status != ADJX_OK)
        return;

    adjx_run_t run = item->runs[0];
    if (item->run_count == 1 && (run.blocks == 1 || (ptrdiff_t)run.blocks * run.stride == stride)) {
        run.offset += offset;
        run.stride = run.blocks == 1 ? stride : run.stride;
        run.blocks *= count;
        add_run(draft, run);
        return;
    }
    if (count > (MAX_RUNS - adjx_min(draft->layout->run_count, MAX_RUNS)) / item->run_count)
        draft->status = ADJX_FAIL(
            ADJX_ERR_LIMIT,
            "the type has more than %zu irregular pieces; send a count of smaller items", MAX_RUNS);
    for (size_t i = 0; i < count && draft->status == ADJX_OK; i++) {
        for (size_t r = 0; r < item->run_count; r++) {
            run = item->runs[r];
            run.offset += offset + (ptrdiff_t)i * stride;
            add_run(draft, run);
        }
    }
}

/* Replaces the draft by `count` copies of itself. */
static void repeat(draft_t *draft, ptrdiff_t offset, size_t count, ptrdiff_t stride)
{
    if (draft->status != ADJX_OK)
        return;
    const draft_t inner = *draft;
    *draft = draft_begin();
    if (inner.has_bounds)
        add_items(draft, inner.layout, offset, count, stride);
    free(inner.layout);
}

static void set_bounds(draft_t *draft, ptrdiff_t lower_bound, ptrdiff_t extent)
{
    if (draft->status != ADJX_OK)
        return;
    draft->layout->lower_bound = checked(draft, 0, 1, lower_bound);
    draft->layout->extent = checked(draft, 0, 1, extent);
}

static adjx_status_t find_item(adjx_type_t item, const adjx_type_t *type, adjx_layout_t **layout)
{
    ADJX_REQUIRE(type);
    return adjx_layout_find(item, "item", layout);
}

static ptrdiff_t scaled_index(draft_t *draft, ptrdiff_t index, ptrdiff_t extent)
{
    return index < 0 ? checked(draft, 0, 0 - (size_t)index, -extent)
                     : checked(draft, 0, (size_t)index, extent);
}

static adjx_status_t make_vector(size_t count, size_t block_length, ptrdiff_t stride,
                                 adjx_type_t item, adjx_type_t *type)
{
    adjx_layout_t *inner = NULL;
    ADJX_TRY(find_item(item, type, &inner));
    draft_t draft = draft_begin();
    add_items(&draft, inner, 0, block_length, inner->extent);
    repeat(&draft, 0, count, scaled_index(&draft, stride, inner->extent));
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_contiguous(size_t count, adjx_type_t item, adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(make_vector(1, count, 0, item, type));
}

adjx_status_t adjx_type_vector(size_t count, size_t block_length, ptrdiff_t stride,
                               adjx_type_t item, adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(make_vector(count, block_length, stride, item, type));
}

static adjx_status_t make_indexed(size_t count, const size_t *block_lengths,
                                  const ptrdiff_t *indices, adjx_type_t item, adjx_type_t *type)
{
    adjx_layout_t *inner = NULL;
    ADJX_TRY(find_item(item, type, &inner));
    if (count > 0)
        ADJX_REQUIRE(indices);
    draft_t draft = draft_begin();
    for (size_t i = 0; i < count; i++)
        add_items(&draft, inner, scaled_index(&draft, indices[i], inner->extent),
                  block_lengths != NULL ? block_lengths[i] : 1, inner->extent);
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_indexed(size_t count, const size_t *block_lengths, const ptrdiff_t *indices,
                                adjx_type_t item, adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(make_indexed(count, block_lengths, indices, item, type));
}

static adjx_status_t check_order(adjx_order_t order)
{
    if (order == ADJX_ORDER_C || order == ADJX_ORDER_FORTRAN)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_ARGUMENT, "order is %d; use ADJX_ORDER_C or ADJX_ORDER_FORTRAN",
                     (int)order);
}

static adjx_status_t make_subarray(size_t dimensions, const size_t *sizes, const size_t *subsizes,
                                   const size_t *starts, adjx_order_t order, adjx_type_t item,
                                   adjx_type_t *type)
{
    adjx_layout_t *inner = NULL;
    ADJX_TRY(find_item(item, type, &inner));
    ADJX_REQUIRE(sizes);
    ADJX_REQUIRE(subsizes);
    ADJX_REQUIRE(starts);
    ADJX_TRY(check_order(order));
    for (size_t d = 0; d < dimensions; d++)
        if (subsizes[d] > sizes[d] || starts[d] > sizes[d] - subsizes[d])
            return ADJX_FAIL(
                ADJX_ERR_ARGUMENT,
                "starts[%zu] + subsizes[%zu] is %zu + %zu; keep it within the size, %zu", d, d,
                starts[d], subsizes[d], sizes[d]);

    draft_t draft = draft_begin();
    add_items(&draft, inner, 0, 1, 0);
    ptrdiff_t stride = inner->extent;
    for (size_t i = 0; i < dimensions; i++) {
        const size_t d = order == ADJX_ORDER_C ? dimensions - 1 - i : i;
        repeat(&draft, checked(&draft, 0, starts[d], stride), subsizes[d], stride);
        stride = checked(&draft, 0, sizes[d], stride);
    }
    set_bounds(&draft, 0, stride);
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_create_subarray(size_t dimensions, const size_t *sizes,
                                        const size_t *subsizes, const size_t *starts,
                                        adjx_order_t order, adjx_type_t item, adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(make_subarray(dimensions, sizes, subsizes, starts, order, item, type));
}

/* Replaces the draft by the blocks of one dimension that a rank has. */
static void distribute(draft_t *draft, size_t length, size_t block, size_t ranks, size_t coordinate,
                       ptrdiff_t stride)
{
    if (draft->status != ADJX_OK)
        return;
    const draft_t inner = *draft;
    *draft = draft_begin();
    const size_t blocks = length != 0 ? (length - 1) / block + 1 : 0;
    for (size_t i = coordinate; i < blocks && inner.has_bounds && draft->status == ADJX_OK;
         i += ranks)
        add_items(draft, inner.layout, checked(draft, 0, i * block, stride),
                  adjx_min(block, length - i * block), stride);
    free(inner.layout);
}

typedef struct {
    size_t dimensions;
    const size_t *sizes;
    const adjx_distribution_t *distributions;
    const size_t *block_lengths;
    const size_t *grid_sizes;
} darray_t;

static size_t block_length_of(const darray_t *array, size_t d)
{
    const size_t given = array->block_lengths != NULL ? array->block_lengths[d] : 0;
    if (given != 0 && array->distributions[d] != ADJX_DISTRIBUTE_NONE)
        return given;
    return array->distributions[d] == ADJX_DISTRIBUTE_CYCLIC || array->sizes[d] == 0
               ? 1
               : (array->sizes[d] - 1) / array->grid_sizes[d] + 1;
}

static adjx_status_t check_darray(int rank, const darray_t *array)
{
    if (array->sizes == NULL || array->distributions == NULL || array->grid_sizes == NULL)
        return ADJX_FAIL_NULL("sizes, distributions or grid_sizes");
    size_t rest = (size_t)rank;
    for (size_t d = 0; d < array->dimensions; d++) {
        const adjx_distribution_t how = array->distributions[d];
        const size_t ranks = array->grid_sizes[d];
        if (how > ADJX_DISTRIBUTE_NONE || ranks - 1 >= INT32_MAX ||
            (how == ADJX_DISTRIBUTE_NONE && ranks != 1))
            return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                             "dimension %zu has the distribution %d over %zu ranks; use an "
                             "ADJX_DISTRIBUTE_ constant, over one rank if it is NONE",
                             d, (int)how, ranks);
        if (how == ADJX_DISTRIBUTE_BLOCK && array->sizes[d] != 0 &&
            (array->sizes[d] - 1) / block_length_of(array, d) >= ranks)
            return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                             "%zu blocks of %zu do not cover dimension %zu; use longer ones, or "
                             "ADJX_DISTRIBUTE_CYCLIC",
                             ranks, block_length_of(array, d), d);
        rest /= ranks;
    }
    return rank >= 0 && rest == 0
               ? ADJX_OK
               : ADJX_FAIL(ADJX_ERR_ARGUMENT, "rank is %d; use one within the grid", rank);
}

static adjx_status_t make_darray(int rank, const darray_t *array, adjx_order_t order,
                                 adjx_type_t item, adjx_type_t *type)
{
    adjx_layout_t *inner = NULL;
    ADJX_TRY(find_item(item, type, &inner));
    ADJX_TRY(check_order(order));
    ADJX_TRY(check_darray(rank, array));
    draft_t draft = draft_begin();
    add_items(&draft, inner, 0, 1, 0);
    ptrdiff_t stride = inner->extent;
    for (size_t i = 0; i < array->dimensions; i++) {
        const size_t d = order == ADJX_ORDER_C ? array->dimensions - 1 - i : i;
        const ptrdiff_t whole = checked(&draft, 0, array->sizes[d], stride);
        size_t coordinate = (size_t)rank;
        for (size_t faster = d + 1; faster < array->dimensions; faster++)
            coordinate /= array->grid_sizes[faster];
        distribute(&draft, array->sizes[d], block_length_of(array, d), array->grid_sizes[d],
                   coordinate % array->grid_sizes[d], stride);
        stride = whole;
    }
    set_bounds(&draft, 0, stride);
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_create_darray(int rank, size_t dimensions, const size_t *sizes,
                                      const adjx_distribution_t *distributions,
                                      const size_t *block_lengths, const size_t *grid_sizes,
                                      adjx_order_t order, adjx_type_t item, adjx_type_t *type)
{
    const darray_t array = {dimensions, sizes, distributions, block_lengths, grid_sizes};
    ADJX_RETURN_LOCKED(make_darray(rank, &array, order, item, type));
}

adjx_status_t adjx_layout_make_struct(size_t count, const size_t *block_lengths,
                                      const ptrdiff_t *offsets, const adjx_type_t *items,
                                      adjx_type_t *type)
{
    ADJX_REQUIRE(type);
    if (count > 0) {
        ADJX_REQUIRE(offsets);
        ADJX_REQUIRE(items);
    }
    draft_t draft = draft_begin();
    size_t alignment = 1;
    for (size_t i = 0; i < count && draft.status == ADJX_OK; i++) {
        adjx_layout_t *field = NULL;
        draft.status = adjx_layout_find(items[i], "an entry of items", &field);
        if (draft.status != ADJX_OK)
            break;
        add_items(&draft, field, offsets[i], block_lengths != NULL ? block_lengths[i] : 1,
                  field->extent);
        alignment = adjx_max(alignment, field->alignment);
    }
    if (draft.status == ADJX_OK)
        draft.layout->extent = (ptrdiff_t)adjx_round_up((size_t)draft.layout->extent, alignment);
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_create_struct(size_t count, const size_t *block_lengths,
                                      const ptrdiff_t *offsets, const adjx_type_t *items,
                                      adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(adjx_layout_make_struct(count, block_lengths, offsets, items, type));
}

static adjx_status_t make_resized(adjx_type_t item, ptrdiff_t lower_bound, ptrdiff_t extent,
                                  adjx_type_t *type)
{
    adjx_layout_t *inner = NULL;
    ADJX_TRY(find_item(item, type, &inner));
    draft_t draft = draft_begin();
    add_items(&draft, inner, 0, 1, 0);
    set_bounds(&draft, lower_bound, extent);
    return draft_publish(&draft, type);
}

adjx_status_t adjx_type_create_resized(adjx_type_t item, ptrdiff_t lower_bound, ptrdiff_t extent,
                                       adjx_type_t *type)
{
    ADJX_RETURN_LOCKED(make_resized(item, lower_bound, extent, type));
}
