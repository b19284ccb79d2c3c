/* The halo of a block in a Cartesian grid of ranks. */
#include "core/plan/halo.h"

#include "core/base/array.h"
#include "core/base/sized.h"
#include "core/collective/setup.h"
#include "transports/mpi/host.h"

#include <inttypes.h>

enum {
    AXES = 3
};

static adjx_status_t check_axis(const adjx_cartesian_t *block, size_t axis)
{
    if (block->ranks[axis] < 1)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "block->ranks[%zu] is %d; use 1 or more", axis,
                         block->ranks[axis]);
    if (block->cells[axis] > ADJX_MAX_BYTES || block->widths[axis] > ADJX_MAX_BYTES)
        return ADJX_FAIL(
            ADJX_ERR_ARGUMENT,
            "block->cells[%zu] is %zu and its width %zu; a field holds at most %zu bytes", axis,
            block->cells[axis], block->widths[axis], ADJX_MAX_BYTES);
    return ADJX_OK;
}

static adjx_status_t read_block(const adjx_cartesian_t *given, int size, adjx_cartesian_t *block)
{
    static const adjx_sized_t type = {sizeof *given, "block", "ADJX_CARTESIAN_INIT",
                                      ADJX_ERR_ARGUMENT};
    ADJX_TRY(adjx_sized_read(&type, given, block));
    if (block->reserved != 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "block->reserved is set; start from %s",
                         type.initialiser);
    if (block->dimensions < 1 || block->dimensions > AXES)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "block->dimensions is %zu; use 1 to %d",
                         block->dimensions, AXES);
    double ranks = 1;
    for (size_t axis = 0; axis < block->dimensions; axis++) {
        ADJX_TRY(check_axis(block, axis));
        ranks *= block->ranks[axis];
    }
    if (ranks != size)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "block->ranks make a grid of %.0f, and comm has %d ranks", ranks, size);
    return ADJX_OK;
}

/* ---- The sizes of the other blocks ---- */

/* A halo may be wider than the next block, so every rank learns the cells of every slab. */
typedef struct {
    const adjx_cartesian_t *block;
    int64_t place[AXES];
    int64_t *cells[AXES];
    int64_t *memory;
    size_t slabs;
} grid_t;

static adjx_status_t create_grid(const adjx_cartesian_t *block, int rank, grid_t *grid)
{
    grid->block = block;
    for (size_t axis = block->dimensions; axis-- > 0; rank /= block->ranks[axis]) {
        grid->place[axis] = rank % block->ranks[axis];
        grid->slabs += (size_t)block->ranks[axis];
    }
    /* The second half holds the negatives, so one maximum also gives the minimum. */
    ADJX_TRY(adjx_array_create(&grid->memory, 2 * grid->slabs, sizeof(int64_t), "a grid of ranks"));
    for (size_t i = 0; i < 2 * grid->slabs; i++)
        grid->memory[i] = INT64_MIN;
    int64_t *next = grid->memory;
    for (size_t axis = 0; axis < block->dimensions; next += block->ranks[axis++]) {
        grid->cells[axis] = next;
        next[grid->place[axis]] = (int64_t)block->cells[axis];
        next[grid->place[axis] + (int64_t)grid->slabs] = -(int64_t)block->cells[axis];
    }
    return ADJX_OK;
}

static adjx_status_t agree_on_shape(const adjx_cartesian_t *block, MPI_Comm mpi)
{
    int64_t shape[2][1 + 3 * AXES] = {{2 * (int64_t)block->dimensions + (block->has_corners != 0)}};
    for (size_t axis = 0; axis < block->dimensions; axis++) {
        shape[0][1 + 3 * axis] = block->ranks[axis];
        shape[0][2 + 3 * axis] = (int64_t)block->widths[axis];
        shape[0][3 + 3 * axis] = block->is_periodic[axis] != 0;
    }
    for (size_t i = 0; i < ADJX_COUNT_OF(shape[0]); i++)
        shape[1][i] = -shape[0][i];
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, shape, 2 * ADJX_COUNT_OF(shape[0]), MPI_INT64_T,
                      MPI_MAX, mpi));
    for (size_t i = 0; i < ADJX_COUNT_OF(shape[0]); i++)
        if (shape[0][i] != -shape[1][i])
            return ADJX_FAIL(
                ADJX_ERR_MISMATCH,
                "ranks differ in the block's dimensions, ranks, widths, periods or corners; "
                "only its cells may differ");
    return ADJX_OK;
}

static adjx_status_t learn_cells(const grid_t *grid, MPI_Comm mpi)
{
    ADJX_TRY(agree_on_shape(grid->block, mpi));
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, grid->memory, (int)(2 * grid->slabs),
                      MPI_INT64_T, MPI_MAX, mpi));
    for (size_t axis = 0; axis < grid->block->dimensions; axis++) {
        const int64_t *const cells = grid->cells[axis];
        int64_t total = 0;
        for (size_t slab = 0; slab < (size_t)grid->block->ranks[axis]; total |= cells[slab++])
            if (cells[slab] != -cells[slab + grid->slabs])
                return ADJX_FAIL(ADJX_ERR_MISMATCH,
                                 "the ranks at place %zu of axis %zu have from %" PRId64
                                 " to %" PRId64 " cells along it; give them all the same",
                                 slab, axis, -cells[slab + grid->slabs], cells[slab]);
        if (total == 0)
            return ADJX_FAIL(ADJX_ERR_ARGUMENT, "no rank has cells along axis %zu; give it some",
                             axis);
    }
    return ADJX_OK;
}

/* ---- Clauses ---- */

/* Along one axis, what this block trades with the one `hops` places away. */
typedef struct {
    int64_t hops;
    int64_t place;
    adjx_slice_t slice;
} stretch_t;

/* `gap` is the cells between the two blocks. */
static adjx_slice_t slice_for(const grid_t *grid, size_t axis, const stretch_t *stretch,
                              int64_t gap, bool sends)
{
    const int64_t own = (int64_t)grid->block->cells[axis];
    const int64_t width = (int64_t)grid->block->widths[axis];
    const int64_t supply = sends ? own : grid->cells[axis][stretch->place];
    const int64_t count = supply < width - gap ? supply : width - gap;
    const int64_t above = sends ? width + own - count : width + own + gap;
    const int64_t below = sends ? width : width - gap - count;
    const int64_t begin = stretch->hops > 0 ? above : below;
    return (adjx_slice_t){begin, begin + count, 1};
}

typedef struct {
    stretch_t *items;
    size_t count;
    size_t capacity;
} stretches_t;

static adjx_status_t add_stretch(stretches_t *list, stretch_t stretch)
{
    if (list->count == ADJX_PLAN_MAX_CLAUSES)
        return ADJX_FAIL(ADJX_ERR_LIMIT, "the halo reaches over more than %zu blocks; narrow it",
                         list->count);
    ADJX_TRY(adjx_array_reserve(&list->items, &list->capacity, list->count + 1, sizeof stretch,
                                "a halo"));
    list->items[list->count++] = stretch;
    return ADJX_OK;
}

/* The order depends only on the hops from sender to receiver, so both ends of a pair agree on it.
 */
static adjx_status_t list_stretches(const grid_t *grid, size_t axis, bool sends, stretches_t *list)
{
    const adjx_cartesian_t *const block = grid->block;
    const int64_t ranks = block->ranks[axis];
    const int64_t width = (int64_t)block->widths[axis];
    list->count = 0;
    ADJX_TRY(add_stretch(
        list, (stretch_t){0, grid->place[axis], {width, width + (int64_t)block->cells[axis], 1}}));
    for (int64_t way = sends ? 1 : -1, turns = 0; turns < 2; turns++, way = -way) {
        stretch_t stretch = {way, grid->place[axis] + way, {0}};
        for (int64_t gap = 0; gap < width; stretch.hops += way, stretch.place += way) {
            if (!block->is_periodic[axis] && (stretch.place < 0 || stretch.place == ranks))
                break;
            stretch.place = (stretch.place + ranks) % ranks;
            stretch.slice = slice_for(grid, axis, &stretch, gap, sends);
            ADJX_TRY(add_stretch(list, stretch));
            gap += grid->cells[axis][stretch.place];
        }
    }
    return ADJX_OK;
}

static adjx_status_t add_clauses(adjx_schedule_t *schedule, const adjx_cartesian_t *block,
                                 const stretches_t *lists, adjx_step_kind_t kind)
{
    size_t combinations = 1;
    for (size_t axis = 0; axis < block->dimensions; axis++)
        combinations *= lists[axis].count;
    for (size_t combination = 1; combination < combinations; combination++) {
        adjx_clause_t clause = {.kind = kind};
        size_t crossed = 0;
        for (size_t axis = 0, rest = combination; axis < block->dimensions;
             rest /= lists[axis++].count) {
            const stretch_t *const stretch = &lists[axis].items[rest % lists[axis].count];
            clause.peer = clause.peer * block->ranks[axis] + stretch->place;
            clause.slices[axis] = stretch->slice;
            crossed += stretch->hops != 0;
        }
        for (; (crossed == 1 || block->has_corners) && clause.field < schedule->field_count;
             clause.field++) {
            clause.slices[block->dimensions] =
                (adjx_slice_t){0, schedule->fields[clause.field].extents[block->dimensions], 1};
            ADJX_TRY(adjx_schedule_add_clause(schedule, &clause));
        }
    }
    return ADJX_OK;
}

static adjx_status_t make_schedule(const grid_t *grid, size_t field_count, const adjx_type_t *types,
                                   stretches_t *lists, adjx_schedule_t *schedule)
{
    const adjx_cartesian_t *const block = grid->block;
    int64_t extents[AXES] = {0};
    for (size_t axis = 0; axis < block->dimensions; axis++)
        extents[axis] = (int64_t)(block->cells[axis] + 2 * block->widths[axis]);
    ADJX_TRY(adjx_halo_add_fields(schedule, block->dimensions, extents, field_count, types));
    for (int sends = 0; sends < 2; sends++) {
        for (size_t axis = 0; axis < block->dimensions; axis++)
            ADJX_TRY(list_stretches(grid, axis, sends, &lists[axis]));
        ADJX_TRY(add_clauses(schedule, block, lists, sends ? ADJX_STEP_SEND : ADJX_STEP_RECV));
    }
    return ADJX_OK;
}

adjx_status_t adjx_halo_cartesian(const adjx_cartesian_t *block, size_t field_count,
                                  const adjx_type_t *types, adjx_comm_t comm,
                                  adjx_binding_t *binding)
{
    adjx_comm_object_t *object = NULL;
    ADJX_TRY(adjx_setup_begin(__func__, comm, &object));
    const adjx_group_t *const group = &object->group;
    adjx_schedule_t schedule = {"the Cartesian halo", .rank = group->rank, .size = group->size};
    grid_t grid = {0};
    stretches_t lists[AXES] = {{0}};
    adjx_cartesian_t copy;
    adjx_status_t local = read_block(block, group->size, &copy);
    if (local == ADJX_OK)
        local = create_grid(&copy, group->rank, &grid);
    adjx_status_t status = adjx_host_share_failure(group->mpi, local);
    if (local == ADJX_OK && status == ADJX_OK)
        status = learn_cells(&grid, group->mpi);
    if (local == ADJX_OK && status == ADJX_OK)
        status = adjx_binding_create(
            object, &schedule, make_schedule(&grid, field_count, types, lists, &schedule), binding);
    for (size_t axis = 0; axis < AXES; axis++)
        free(lists[axis].items);
    free(grid.memory);
    return status;
}
