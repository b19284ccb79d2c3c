/* Cartesian halos, against the global grid that the blocks were cut from. */
#include "plans.h"

enum {
    COMPONENTS = 2,
    NOWHERE = -1
};

typedef struct {
    adjx_cartesian_t block;
    int64_t first[3]; /* this block's first cell in the whole grid */
    int64_t whole[3];
    size_t items;
} layout_t;

static void place_block(layout_t *layout, uint64_t *state, int64_t even_cells)
{
    adjx_cartesian_t *const block = &layout->block;
    layout->items = 1;
    for (size_t axis = block->dimensions, rest = (size_t)rank; axis-- > 0;
         rest /= (size_t)block->ranks[axis]) {
        EXPECT(block->ranks[axis] > 0);
        for (size_t slab = 0; slab < (size_t)block->ranks[axis]; slab++) {
            const int64_t cells =
                state != NULL ? (int64_t)(next_random(state) % 5) + (slab == 0) : even_cells;
            if (slab == rest % (size_t)block->ranks[axis]) {
                layout->first[axis] = layout->whole[axis];
                block->cells[axis] = (size_t)cells;
            }
            layout->whole[axis] += cells;
        }
        layout->items *= block->cells[axis] + 2 * block->widths[axis];
    }
}

static layout_t draw_layout(unsigned seed)
{
    uint64_t state = seed + 1;
    layout_t layout = {.block = ADJX_CARTESIAN_INIT};
    layout.block.dimensions = 1 + seed % 3;
    layout.block.has_corners = (int)(next_random(&state) % 2);
    MPI_Dims_create(size, (int)layout.block.dimensions, layout.block.ranks);
    for (size_t axis = 0; axis < layout.block.dimensions; axis++) {
        layout.block.widths[axis] = next_random(&state) % 5;
        layout.block.is_periodic[axis] = (int)(next_random(&state) % 2);
    }
    place_block(&layout, &state, 0);
    return layout;
}

/* The cell of the whole grid that an item holds after an exchange. */
static int64_t cell_of(const layout_t *layout, size_t item, bool *is_ghost)
{
    const adjx_cartesian_t *const block = &layout->block;
    int64_t cell = 0;
    int crossings = 0;
    bool is_outside = false;
    for (int64_t axis = (int64_t)block->dimensions, pitch = 1; axis-- > 0;
         pitch *= layout->whole[axis]) {
        const size_t extent = block->cells[axis] + 2 * block->widths[axis];
        const int64_t local = (int64_t)(item % extent) - (int64_t)block->widths[axis];
        const int64_t global = layout->first[axis] + local;
        item /= extent;
        crossings += local < 0 || local >= (int64_t)block->cells[axis];
        is_outside |= !block->is_periodic[axis] && (global < 0 || global >= layout->whole[axis]);
        cell += (global + 10 * layout->whole[axis]) % layout->whole[axis] * pitch;
    }
    *is_ghost = crossings != 0;
    return is_outside || (crossings > 1 && !block->has_corners) ? NOWHERE : cell;
}

/* Forwards, each ghost gets its cell's number. Backwards, each cell counts its copies. */
static void check_exchange(const layout_t *layout, adjx_binding_t binding, size_t components,
                           bool has_labels)
{
    enum {
        MOST_CELLS = 40000
    };
    double *const u = ramp(components * layout->items, NOWHERE, 0);
    double *const du = ramp(components * layout->items, 1, 0);
    int32_t *const labels = test_memory(layout->items * sizeof *labels);
    double *const copies = ramp(MOST_CELLS, 0, 0);
    bool is_ghost = false;
    for (size_t i = 0; i < layout->items; i++) {
        const int64_t cell = cell_of(layout, i, &is_ghost);
        labels[i] = is_ghost ? NOWHERE : (int32_t)cell;
        for (size_t c = 0; c < components && !is_ghost; c++)
            u[components * i + c] = (double)cell + 0.5 * (double)c;
        if (cell != NOWHERE)
            copies[cell]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, copies, MOST_CELLS, MPI_DOUBLE, MPI_SUM, world);
    OK(adjx_apply(binding, FIELDS(u, labels), FIELDS(du, NULL)));
    OK(adjx_tape_reverse(tape));
    clear_tape();
    for (size_t i = 0; i < components * layout->items; i++) {
        const int64_t cell = cell_of(layout, i / components, &is_ghost);
        EXPECT(!has_labels || labels[i / components] == cell);
        EXPECT_EQUAL(u[i],
                     cell == NOWHERE ? NOWHERE : (double)cell + 0.5 * (double)(i % components));
        EXPECT_EQUAL(du[i], is_ghost ? cell == NOWHERE : copies[cell]);
    }
}

TEST(plan, cartesian_halos_agree_with_the_whole_grid, 0)
{
    adjx_type_t types[] = {ADJX_TYPE_NULL, ADJX_I32};
    OK(adjx_type_contiguous(COMPONENTS, ADJX_F64, &types[0]));
    for (unsigned seed = 0; seed < 24; seed++) {
        const layout_t layout = draw_layout(seed);
        adjx_binding_t binding = ADJX_BINDING_NULL;
        set_context("seed %u", seed);
        OK(adjx_halo_cartesian(&layout.block, 2, types, comm, &binding));
        check_exchange(&layout, binding, COMPONENTS, true);
        OK(adjx_binding_free(&binding));
    }
    OK(adjx_type_free(&types[0]));
}

static int value_of(adjx_binding_t binding, const char *name)
{
    int64_t value = 0;
    OK(adjx_binding_get_value(binding, name, &value));
    return (int)value;
}

static adjx_binding_t bind_example(const char *path, size_t count, const adjx_symbol_t *symbols)
{
    adjx_plan_t plan = ADJX_PLAN_NULL;
    adjx_binding_t binding = ADJX_BINDING_NULL;
    OK(adjx_plan_compile_file(path, comm, &plan));
    OK(adjx_plan_bind(plan, count, symbols, comm, &binding));
    OK(adjx_plan_free(&plan));
    return binding;
}

TEST(plan, the_example_plans_agree_with_the_whole_grid, 0)
{
    adjx_binding_t binding = bind_example(SOURCE_DIR "/tools/examples/neighbours26.plan",
                                          SYMBOLS({.name = "n", 5}, {.name = "width", 2}));
    layout_t cubes = {.block = {.dimensions = 3,
                                .widths = {2, 2, 2},
                                .ranks = {value_of(binding, "pz"), value_of(binding, "py"),
                                          value_of(binding, "px")},
                                .is_periodic = {1, 1, 1},
                                .has_corners = 1}};
    place_block(&cubes, NULL, 5);
    check_exchange(&cubes, binding, 1, false);
    OK(adjx_binding_free(&binding));

    binding = bind_example(SOURCE_DIR "/tools/examples/stencil2d.plan",
                           SYMBOLS({.name = "ny", 37}, {.name = "nx", 23}));
    const size_t rows = (size_t)value_of(binding, "rows");
    const size_t columns = (size_t)value_of(binding, "columns");
    const layout_t tiles = {{.dimensions = 2, .cells = {rows, columns}, .widths = {1, 1}},
                            {value_of(binding, "y") * 37 / value_of(binding, "py"),
                             value_of(binding, "x") * 23 / value_of(binding, "px")},
                            {37, 23},
                            (rows + 2) * (columns + 2)};
    EXPECT_EQUAL(global_sum((double)(rows * columns)), 37 * 23);
    check_exchange(&tiles, binding, 1, false);
    OK(adjx_binding_free(&binding));
}

TEST(plan, blocks_that_do_not_line_up_are_refused, 2)
{
    adjx_binding_t binding = ADJX_BINDING_NULL;
    const adjx_type_t types[] = {ADJX_F64};
    adjx_cartesian_t block = {sizeof block, 2, {4, 4 + (size_t)rank}, {1, 1}, .ranks = {2, 1}};
    FAILS(adjx_halo_cartesian(&block, 1, types, comm, &binding), ADJX_ERR_MISMATCH,
          "from 4 to 5 cells");
    block.widths[0] += (size_t)rank;
    FAILS(adjx_halo_cartesian(&block, 1, types, comm, &binding), ADJX_ERR_MISMATCH,
          "only its cells may differ");
    block.ranks[1] += rank;
    FAILS(adjx_halo_cartesian(&block, 1, types, comm, &binding), ADJX_ERR_ARGUMENT, "a grid of 4");
}

/* Two cells and their ghosts, round a ring. A transpose on the values equals the apply's adjoint.
 */
TEST(plan, exchanges_by_descriptor, 0)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {size}, .is_periodic = {1}};
    const adjx_mode_t mode = {sizeof mode, .tape = tape};
    const double left = (rank + size - 1) % size;
    const double right = (rank + 1) % size;
    adjx_descriptor_t call = {sizeof call, .kind = ADJX_KIND_APPLY};
    adjx_request_t request = ADJX_REQUEST_NULL;
    double u[4] = {0, rank, 10 + rank, 0};
    double du[4] = {100 + rank, 0, 0, 200 + rank};
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &call.binding));
    OK(adjx_post_with_mode(&call, &mode, NULL, NULL, (void *[]){u}, (void *[]){du}, &request,
                           NULL));
    OK(adjx_wait(&request, NULL));
    EXPECT_VALUES(u, 10 + left, rank, 10 + rank, right);
    memcpy(u, du, sizeof u);
    OK(adjx_tape_reverse(tape));
    EXPECT_VALUES(du, 0, 200 + left, 100 + right, 0);
    call.kind = ADJX_KIND_TRANSPOSE;
    OK(adjx_execute(&call, NULL, NULL, (void *[]){u}, NULL, NULL));
    EXPECT_ARRAYS(u, du, 4, 0);
    OK(adjx_binding_free(&call.binding));
}
