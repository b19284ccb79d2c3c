/* Windows of all three kinds, on shared memory and off it. */
#include "kinds.h"

TEST(window, query_gives_the_neighbours_memory_or_nothing, 0)
{
    const int previous = (rank + size - 1) % size;
    for (kind_t kind = 0; kind < KINDS; kind++) {
        window_t window = open_window(kind, 1, 1);
        window.values[0] = 100 + rank;
        window.shadow[0] = 200 + rank;
        OK(adjx_win_fence(0, window.win));
        size_t bytes = 1;
        size_t unit = 0;
        double *values = NULL;
        double *shadow = NULL;
        OK(adjx_win_shared_query(window.win, previous, &bytes, &unit, &values, &shadow));
        if (size == 1 || (shares_memory() && kind != ON_THE_HEAP))
            EXPECT(bytes == 8 && unit == 8 && *values == 100 + previous &&
                   *shadow == 200 + previous);
        else
            EXPECT(bytes == 0 && values == NULL && shadow == NULL);
        if (kind == ALLOCATED_SHARED && shares_memory() && rank > 0)
            EXPECT(values + 1 == window.values);
        OK(adjx_win_free(&window.win));
    }
}

TEST(window, empty_segments, 4)
{
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        adjx_win_t win;
        char *base = NULL;
        size_t bytes = 0;
        OK((is_shared ? adjx_win_allocate_shared : adjx_win_allocate)((size_t[]){0, 16, 0, 8}[rank],
                                                                      1, comm, &base, NULL, &win));
        if (rank % 2 == 1)
            *base = (char)rank;
        OK(adjx_win_fence(0, win));
        OK(adjx_win_shared_query(win, ADJX_PROC_NULL, &bytes, NULL, &base, NULL));
        EXPECT(rank == 1 || shares_memory() ? bytes == 16 && *base == 1 : bytes == 0);
        OK(adjx_win_shared_query(win, 2, &bytes, NULL, NULL, NULL));
        EXPECT(bytes == 0);
        OK(adjx_win_free(&win));
    }
}

/* The tape starts after the opening fence, and the window is freed before the sweep. */
TEST(window, two_readers, 3)
{
    for (kind_t kind = 0; kind < KINDS; kind++) {
        window_t window = open_window(kind, 1, 1);
        double y = 0;
        double dy = rank + 1;
        window.values[0] = 42;
        window.shadow[0] = 1;
        OK(adjx_win_fence(0, window.win));
        clear_tape();
        if (rank > 0)
            OK(adjx_get(&y, &dy, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window.win));
        OK(adjx_win_fence(0, window.win));
        OK(adjx_win_free(&window.win));
        OK(adjx_tape_reverse(tape));
        EXPECT(rank == 0 ? window.shadow[0] == 6 : y == 42 && dy == 0 && window.shadow[0] == 1);
        MPI_Barrier(world);
    }
}

typedef struct {
    adjx_win_t win;
    double seed;
} read_t;

static adjx_status_t reverse_direct_read(void *data)
{
    const read_t *const read = data;
    return adjx_win_add_to_shadow(&read->seed, 1, ADJX_F64, 0, 0, 1, ADJX_F64, read->win);
}

TEST(window, direct_readers_add_safely, 0)
{
    window_t window = open_window(ALLOCATED_SHARED, 1, 1);
    OK(adjx_win_fence(0, window.win));
    for (int i = 0; i < 100; i++)
        OK(adjx_tape_push(tape, reverse_direct_read, &(read_t){window.win, rank + 1},
                          sizeof(read_t)));
    OK(adjx_win_fence(0, window.win));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(window.shadow[0], rank == 0 ? 50 * size * (size + 1) : 0);
    FAILS(reverse_direct_read(&(read_t){window.win, 1}), ADJX_ERR_STATE, "callback");
    clear_tape();
    OK(adjx_tape_push(tape, reverse_direct_read, &(read_t){window.win, 1}, sizeof(read_t)));
    FAILS(adjx_tape_reverse(tape), ADJX_ERR_STATE, "record the fence");
    OK(adjx_win_fence(0, window.win));
    EXPECT_EQUAL(window.shadow[0], rank == 0 ? 50 * size * (size + 1) : 0);
    OK(adjx_win_free(&window.win));
}

/* A rank's state is 2n doubles of window and 3n of its own. It puts into the even places of the
 * next rank's window, accumulates into the odd places of rank 0's, and then gets half of a window.
 */
static void run_accesses(kind_t kind, size_t n, size_t width, double *state, double *shadow,
                         bool reverses)
{
    window_t window = open_window(kind, 2 * n, width);
    adjx_type_t alternate;
    double *const own = state + 2 * n;
    double *const down = shadow + 2 * n * width;
    memcpy(window.values, state, 2 * n * sizeof(double));
    memcpy(window.shadow, shadow, 2 * n * width * sizeof(double));
    OK(adjx_type_vector(n, 1, 2, ADJX_F64, &alternate));
    OK(adjx_win_fence(0, window.win));
    OK(adjx_put(own, down, n, ADJX_F64, (rank + 1) % size, 0, 1, alternate, window.win));
    OK(adjx_accumulate(own, down, 1, alternate, 0, 1, 1, alternate, ADJX_SUM, window.win));
    OK(adjx_put(NULL, NULL, n, ADJX_F64, ADJX_PROC_NULL, 0, n, ADJX_F64, window.win));
    OK(adjx_type_free(&alternate));
    OK(adjx_win_fence(0, window.win));
    OK(adjx_get(own + 2 * n, down + 2 * n * width, n, ADJX_F64, (rank + size - 1) % size, n, n,
                ADJX_F64, window.win));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window.win));
    if (reverses)
        OK(adjx_tape_reverse_vector(tape, width));
    memcpy(state, window.values, 2 * n * sizeof(double));
    memcpy(shadow, window.shadow, 2 * n * width * sizeof(double));
    OK(adjx_win_free(&window.win));
    clear_tape();
}

/* The same map, worked out serially from every rank's start. */
static double expected_at(double *const *starts, size_t n, size_t width, int of_rank, size_t i)
{
    const int previous = (of_rank + size - 1) % size;
    if (i >= 4 * n) {
        of_rank = previous;
        i -= 3 * n;
    }
    if (i < 2 * n && i % 2 == 0)
        return starts[(of_rank + size - 1) % size][(2 * n + i / 2) * width];
    double value = starts[of_rank][i * width];
    for (int r = 0; i < 2 * n && of_rank == 0 && r < size; r++)
        value += starts[r][(2 * n + i - 1) * width];
    return value;
}

TEST(window, put_get_and_accumulate_pass_the_dot_product_test, 0)
{
    for (int variant = 0; variant < 2 * KINDS; variant++) {
        const size_t n = variant < KINDS ? 2 : 3001;
        const size_t width = 1 + (variant + variant / KINDS) % 2;
        double **const starts = test_memory(2 * sizeof(double *) * size);
        for (int r = 0; r < size; r++) {
            starts[r] = random_values(5 * n, r);
            starts[size + r] = random_values(5 * n * width, 100 + r);
        }
        double *const state = random_values(5 * n, rank);
        double *const tangents = random_values(5 * n * width, 100 + rank);
        double *const adjoints = random_values(5 * n * width, 200 + rank);
        OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
        OK(adjx_comm_tangent(comm, width));
        run_accesses(variant % KINDS, n, width, state, tangents, false);
        for (size_t i = 0; i < 5 * n; i++) {
            EXPECT_EQUAL(state[i], expected_at(starts, n, 1, rank, i));
            EXPECT_EQUAL(tangents[i * width], expected_at(starts + size, n, width, rank, i));
        }
        OK(adjx_comm_tangent(comm, 0));
        OK(adjx_comm_record(comm, tape));
        run_accesses(variant % KINDS, n, width, state, adjoints, true);
        EXPECT_EQUAL(
            global_sum(dot(starts[size + rank], adjoints, 5 * n * width)),
            global_sum(dot(tangents, random_values(5 * n * width, 200 + rank), 5 * n * width)));
    }
}

/* The ranks go in descending order, and a large accumulate is overtaken by a small one. */
TEST(window, accumulates_apply_by_rank_and_then_program_order, 3)
{
    window_t window = open_window(ALLOCATED, LARGE, 1);
    const double terms[3][2] = {{1e16, 1}, {-1e16, 0.25}, {3, 1e-30}};
    double wanted = 0;
    OK(adjx_win_fence(0, window.win));
    for (int turn = 2; turn >= 0; turn--) {
        for (int i = 0; i < 2; i++) {
            const size_t n = i == 0 ? LARGE : 1;
            wanted += terms[2 - turn][i];
            if (rank == turn)
                OK(adjx_accumulate(ramp(n, terms[rank][i], 0), NULL, n, ADJX_F64, 1, 0, n, ADJX_F64,
                                   ADJX_SUM, window.win));
        }
        MPI_Barrier(world);
    }
    OK(adjx_win_fence(0, window.win));
    EXPECT(wanted == 3.25 && window.values[0] == (rank == 1 ? wanted : 0));
    OK(adjx_win_free(&window.win));
}

TEST(window, other_operators_accumulate_without_derivatives, 0)
{
    int32_t largest[2] = {-5, 0};
    adjx_win_t win;
    OK(adjx_win_create(largest, NULL, sizeof largest, 4, comm, &win));
    OK(adjx_win_fence(0, win));
    OK(adjx_accumulate(&(int32_t){rank}, NULL, 1, ADJX_I32, 0, 0, 1, ADJX_I32, ADJX_MAX, win));
    OK(adjx_accumulate(&(int32_t){2}, NULL, 1, ADJX_I32, 0, 1, 1, ADJX_I32, ADJX_SUM, win));
    FAILS(adjx_accumulate(&(double){2}, NULL, 1, ADJX_F64, 0, 0, 1, ADJX_F64, ADJX_PROD, win),
          ADJX_ERR_UNSUPPORTED, "only ADJX_SUM");
    OK(adjx_win_fence(0, win));
    OK(adjx_tape_reverse(tape));
    EXPECT(rank != 0 || (largest[0] == size - 1 && largest[1] == 2 * size));
    OK(adjx_win_free(&win));
}

PEEKS static void poll_until_there(const volatile double *where, double value)
{
    for (int found = 0; *where != value;)
        OK(adjx_iprobe(0, 0, comm, &found, NULL));
}

TEST(window, accesses_progress_while_the_target_computes, 2)
{
    window_t window = open_window(ON_THE_HEAP, LARGE, 1);
    double *const y = ramp(LARGE, 0, 0);
    window.values[LARGE - 1] = 7;
    OK(adjx_win_fence(0, window.win));
    if (rank == 0) {
        OK(adjx_get(y, NULL, LARGE, ADJX_F64, 1, 0, LARGE, ADJX_F64, window.win));
        poll_until_there(&y[LARGE - 1], 7);
        raise_flag(0);
    } else if (info.progress != ADJX_PROGRESS_INLINE) {
        EXPECT(await_flag(0, MUST_COME));
    }
    OK(adjx_win_fence(0, window.win));
    OK(adjx_win_free(&window.win));
}

TEST(window, bad_accesses_touch_nothing, 0)
{
    window_t window = open_window(ON_ADJX_MEMORY, 4, 1);
    adjx_win_t win = window.win;
    adjx_type_t backwards;
    const int next = (rank + 1) % size;
    double x[5] = {1, 2, 3, 4, 5};
    OK(adjx_type_vector(2, 1, -1, ADJX_F64, &backwards));
    FAILS(adjx_put(x, NULL, 1, ADJX_F64, next, 0, 1, ADJX_F64, win), ADJX_ERR_STATE,
          "outside an epoch");
    OK(adjx_win_fence(0, win));
    FAILS(adjx_put(x, NULL, 5, ADJX_F64, next, 0, 5, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "exposes 32 bytes");
    FAILS(adjx_get(x, NULL, 1, ADJX_F64, next, 4, 1, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "out of range");
    FAILS(adjx_put(x, NULL, 1, ADJX_F64, next, (size_t)1 << 61, 1, ADJX_F64, win),
          ADJX_ERR_ARGUMENT, "out of range");
    FAILS(adjx_put(x, NULL, 2, ADJX_F64, next, 0, 1, backwards, win), ADJX_ERR_ARGUMENT,
          "out of range");
    FAILS(adjx_put(x, NULL, 2, ADJX_F64, next, 0, 1, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "make them agree");
    FAILS(adjx_put(x, NULL, 1, ADJX_F64, size, 0, 1, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "target_rank");
    FAILS(adjx_put(NULL, NULL, 1, ADJX_F64, next, 0, 1, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "x is NULL");
    FAILS(adjx_mem_free(window.shadow), ADJX_ERR_STATE, "adjx_win_free first");
    OK(adjx_get(x, NULL, 0, ADJX_F64, next, 0, 0, ADJX_F64, win));
    FAILS(adjx_win_free(&window.win), ADJX_ERR_STATE, "adjx_win_fence first");
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, win));
    FAILS(adjx_put(x, NULL, 1, ADJX_F64, next, 0, 1, ADJX_F64, win), ADJX_ERR_STATE,
          "outside an epoch");
    OK(adjx_win_free(&window.win));
    FAILS(adjx_put(x, NULL, 1, ADJX_F64, next, 0, 1, ADJX_F64, win), ADJX_ERR_HANDLE, "was freed");
    FAILS(adjx_win_create(x, NULL, 8, rank == 0 ? 0 : 8, comm, &win),
          rank == 0 ? ADJX_ERR_ARGUMENT : ADJX_ERR_PEER, "rank 0");
    EXPECT_VALUES(window.values - 1, 0, 0, 0, 0, 0);
    EXPECT_VALUES(x, 1, 2, 3, 4, 5);
    OK(adjx_type_free(&backwards));
}
