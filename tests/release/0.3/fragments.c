/* The fragments of C in the docs of release 0.3 (commit e94e361), each inside a test that checks
 * its result. The lines between "clang-format off" and "clang-format on" are the docs' own, apart
 * from those that stand in for a comment such as "push its adjoint". */
#include "harness.h"

#include <unistd.h>

static int next_rank(void)
{
    return (rank + 1) % size;
}

static int previous_rank(void)
{
    return (rank + size - 1) % size;
}

/* ---- concepts.md ---- */

TEST(release, second_order, 2)
{
    const double x = rank + 2;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL)); /* the harness starts out recording */
    /* clang-format off */
    double dx[2] = {0, 1}, s, ds[2];
    adjx_comm_second_order(comm, tape, 2);
    adjx_allreduce_replicated(&x, dx, &s, ds, 1, ADJX_F64, ADJX_SUM, comm);

    dx[1] = 0;           /* the sweep adds to shadows, so clear the tangents out of them */
    ds[0] = 2 * s;       /* dJ/ds */
    ds[1] = 2 * ds[1];   /* and its tangent */
    adjx_tape_reverse_vector(tape, 2);    /* dx is the gradient 2s, and H v = 4 */
    /* clang-format on */
    EXPECT_VALUES(dx, 2 * (2 + 3), 4);
}

enum {
    SEGMENTS = 3
};

static double state, dstate, darrived, checkpoints[SEGMENTS];

static adjx_status_t reverse_square(void *arrived)
{
    darrived += 2 * *(const double *)arrived * dstate;
    dstate = 0;
    return ADJX_OK;
}

static void restore(int segment)
{
    state = checkpoints[segment];
}

/* A segment passes the state to the next rank, which squares it. */
static void run(int segment)
{
    double arrived = 0;
    OK(adjx_sendrecv(&state, &dstate, 1, ADJX_F64, next_rank(), segment, &arrived, &darrived, 1,
                     ADJX_F64, previous_rank(), segment, comm, NULL));
    state = arrived * arrived;
    OK(adjx_tape_push(tape, reverse_square, &arrived, sizeof arrived));
}

TEST(release, checkpointing, 0)
{
    const double x = rank + 2;
    state = x;
    OK(adjx_tape_pause(tape));
    for (int segment = 0; segment < SEGMENTS; segment++) {
        checkpoints[segment] = state;
        run(segment);
    }
    OK(adjx_tape_resume(tape));
    dstate = 1;
    for (int segment = SEGMENTS - 1; segment >= 0; segment--) {
        adjx_entry_t end = 0;
        /* clang-format off */
        restore(segment);
        run(segment);                                /* recorded */
        adjx_tape_mark(tape, &end);
        adjx_tape_reverse_range(tape, 0, end, 1);
        adjx_tape_truncate(tape, 0);
        /* clang-format on */
    }
    OK(adjx_flush(tape));
    EXPECT_EQUAL(dstate, 8 * pow(x, 7)); /* three squarings make x^8 */
}

TEST(release, ranges_of_entries, 0)
{
    double x = rank, y = 0, part = rank, total = 0;
    double dx[] = {0}, dy[] = {rank + 1}, dpart[] = {0}, dtotal[] = {rank + 1};
    adjx_request_t requests[2];
    adjx_tape_t other = ADJX_TAPE_NULL;
    OK(adjx_recv_init(&y, ADJX_SHADOW_LATE, 1, ADJX_F64, previous_rank(), 0, comm, &requests[0]));
    OK(adjx_send_init(&x, ADJX_SHADOW_LATE, 1, ADJX_F64, next_rank(), 0, comm, &requests[1]));
    OK(adjx_startall(2, requests));
    OK(adjx_waitall(2, requests, NULL));
    OK(adjx_tape_create(&other));
    OK(adjx_comm_record(comm, other));
    OK(adjx_allreduce(&part, ADJX_SHADOW_LATE, &total, ADJX_SHADOW_LATE, 1, ADJX_F64, ADJX_SUM,
                      comm));
    /* clang-format off */
    /* After startall and waitall of {receive, send}: the posts are 0 and 1, the completions 2 and 3. */
    adjx_tape_reverse_entries(tape, 2, 4, (void *[]){dy, NULL}, 1);
    adjx_tape_reverse_entries(tape, 0, 2, (void *[]){NULL, dx}, 1);
    /* A blocking allreduce has two entries, its post and then its completion. */
    adjx_tape_reverse_entries(other, 0, 2, (void *[]){dpart, dtotal}, 1);
    /* clang-format on */
    OK(adjx_flush(tape));
    OK(adjx_flush(other));
    EXPECT_VALUES(dx, next_rank() + 1);
    EXPECT_VALUES(dy, 0);
    EXPECT_VALUES(dpart, size * (size + 1) / 2.0);
    EXPECT_VALUES(dtotal, 0);
    OK(adjx_comm_record(comm, tape));
    OK(adjx_tape_free(&other));
    OK(adjx_request_free(&requests[0]));
    OK(adjx_request_free(&requests[1]));
}

/* ---- plans.md ---- */

enum {
    ROWS = 3,
    COLUMNS = 5,
    WIDTH = 2,
    STRIDE = COLUMNS + 2 * WIDTH,
    ITEMS = (ROWS + 2 * WIDTH) * STRIDE
};

/* Where an index lies along one axis of a grid of 2 x 2 blocks. */
typedef struct {
    int global;
    bool is_owned;
    bool is_ghost; /* of a cell that the other block on this axis owns */
    bool is_sent;  /* owned, and a ghost of that block */
} place_t;

static place_t place_of(int index, int cells, int block)
{
    const int global = block * cells + index - WIDTH;
    const bool is_owned = index >= WIDTH && index < WIDTH + cells;
    const bool is_near_border = global >= cells - WIDTH && global < cells + WIDTH;
    return (place_t){global, is_owned, is_near_border && !is_owned, is_near_border && is_owned};
}

static void update_interior(void)
{
}

TEST(release, cartesian_halo, 4)
{
    const size_t rows = ROWS, columns = COLUMNS;
    double u[ITEMS], du[ITEMS], wanted[ITEMS], wanted_adjoint[ITEMS];
    float v[ITEMS], dv[ITEMS];
    for (int item = 0; item < ITEMS; item++) {
        const place_t row = place_of(item / STRIDE, ROWS, rank / 2);
        const place_t column = place_of(item % STRIDE, COLUMNS, rank % 2);
        const bool is_owned = row.is_owned && column.is_owned;
        const bool is_ghost =
            (row.is_ghost && column.is_owned) || (row.is_owned && column.is_ghost);
        wanted[item] = is_owned || is_ghost ? 100 * row.global + column.global : -1;
        wanted_adjoint[item] = is_owned ? 1 + row.is_sent + column.is_sent : !is_ghost;
        u[item] = is_owned ? wanted[item] : -1;
        v[item] = (float)-u[item];
        du[item] = 1;
        dv[item] = 2;
    }
    /* clang-format off */
    adjx_cartesian_t block = ADJX_CARTESIAN_INIT;
    block.dimensions = 2;
    MPI_Dims_create(size, 2, block.ranks);
    block.cells[0] = rows, block.cells[1] = columns;   /* this rank's */
    block.widths[0] = block.widths[1] = 2;

    adjx_binding_t halo;
    adjx_halo_cartesian(&block, 2, (adjx_type_t[]){ADJX_F64, ADJX_F32}, comm, &halo);

    adjx_apply_begin(halo, (void *[]){u, v}, (void *[]){du, dv});
    update_interior();
    adjx_apply_end(halo);
    /* clang-format on */
    OK(adjx_tape_reverse(tape));
    EXPECT_ARRAYS(u, wanted, ITEMS, 0);
    EXPECT_ARRAYS(du, wanted_adjoint, ITEMS, 0);
    for (int item = 0; item < ITEMS; item++) {
        EXPECT_EQUAL(v[item], -wanted[item]);
        EXPECT_EQUAL(dv[item], 2 * wanted_adjoint[item]);
    }
    OK(adjx_binding_free(&halo));
}

TEST(release, ring_plan, 0)
{
    adjx_plan_t plan = ADJX_PLAN_NULL;
    adjx_binding_t binding = ADJX_BINDING_NULL;
    EXPECT(chdir(SOURCE_DIR "/tests/release/0.3") == 0);
    /* clang-format off */
    adjx_plan_compile_file("ring.plan", comm, &plan);
    adjx_plan_bind(plan, 1, &(adjx_symbol_t){.name = "n", .value = rank + 2}, comm, &binding);
    /* clang-format on */
    const size_t n = (size_t)rank + 2;
    double *const u = ramp(n + 2, 0, 1);
    double *const du = ramp(n + 2, 0, 0);
    OK(adjx_apply(binding, (void *[]){u}, (void *[]){du}));
    EXPECT_EQUAL(u[0], previous_rank() + 2);
    du[0] = rank + 1;
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(du[0], 0);
    EXPECT_EQUAL(du[n], next_rank() + 1);
    OK(adjx_binding_free(&binding));
    OK(adjx_plan_free(&plan));
}

/* ---- windows.md ---- */

/* In any order, the ranks multiply rank 0's element by 2, 3, 4 and 5. */
TEST(release, product_under_a_lock, 4)
{
    const double x = rank + 2;
    double product = 1, dproduct = 0, dx = 0, old = 0, dold = 0, updated = 0, dupdated = 0;
    adjx_win_t win = ADJX_WIN_NULL;
    OK(adjx_win_create(&product, &dproduct, sizeof product, sizeof product, comm, &win));
    /* clang-format off */
    adjx_barrier(comm);    /* reversed, it ends only when every shadow is complete */
    adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 0, 0, win);
    adjx_get(&old, &dold, 1, ADJX_F64, 0, 0, 1, ADJX_F64, win);
    adjx_win_flush(0, win);
    updated = old * x;     /* and push its adjoint */
    push_axpy(&dupdated, x, &dold);
    push_axpy(&dupdated, old, &dx);
    adjx_put(&updated, &dupdated, 1, ADJX_F64, 0, 0, 1, ADJX_F64, win);
    adjx_win_unlock(0, win);
    adjx_barrier(comm);    /* no rank starts its sweep before all have accessed, and seeded */
    /* clang-format on */
    EXPECT_EQUAL(product, rank == 0 ? 120 : 1);
    dproduct = rank == 0;
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, 120 / x);
    EXPECT_EQUAL(dproduct, rank == 0 ? 120 : 0);
    OK(adjx_win_free(&win));
}

struct read {
    const double *dz;
    int rank;
    size_t i;
    adjx_win_t win;
};

/* clang-format off */
static adjx_status_t reverse_read(void *data)
{
    const struct read *read = data; /* of z = 3 * neighbour[i] */
    const double adjoint = 3 * *read->dz;
    return adjx_win_add_to_shadow(&adjoint, 1, ADJX_F64, read->rank, read->i, 1, ADJX_F64, read->win);
}
/* clang-format on */

/* Stores x in this rank's part of a window, and returns three times what `rank` stored in its own.
 * The sweep then takes the result's adjoint `dz` to that rank's `dx`. */
static double read_and_reverse(int rank, double x, double dz, double *dx)
{
    const size_t i = 1;
    double *own = NULL, *down = NULL, *neighbour = NULL, z = 0;
    adjx_win_t win = ADJX_WIN_NULL;
    OK(adjx_win_allocate_shared(2 * sizeof x, sizeof x, comm, &own, &down, &win));
    down[i] = 0;
    /* clang-format off */
    adjx_win_shared_query(win, rank, NULL, NULL, &neighbour, NULL);
    adjx_win_lock_all(0, win);
    own[i] = x;              /* and push its adjoint */
    push_axpy(&down[i], 1, dx);
    adjx_win_sync(win);
    adjx_barrier(comm);
    adjx_win_sync(win);
    z = 3 * neighbour[i];    /* and push reverse_read */
    OK(adjx_tape_push(tape, reverse_read, &(struct read){&dz, rank, i, win}, sizeof(struct read)));
    adjx_win_unlock_all(win);
    adjx_barrier(comm);
    /* clang-format on */
    OK(adjx_tape_reverse(tape));
    OK(adjx_win_free(&win));
    return z;
}

TEST(release, reading_a_neighbour, 0)
{
    double dx = 0;
    EXPECT_EQUAL(read_and_reverse(next_rank(), rank + 2, rank + 1, &dx), 3 * (next_rank() + 2));
    EXPECT_EQUAL(dx, 3 * (previous_rank() + 1));
}
