/* Passive-target epochs. */
#include "kinds.h"

TEST(window, reading_under_a_lock, 2)
{
    for (kind_t kind = 0; kind < KINDS; kind++) {
        window_t window = open_window(kind, 1, 1);
        double y = 0;
        double dy = 3;
        window.values[0] = 7;
        window.shadow[0] = 1;
        MPI_Barrier(world);
        if (rank == 1) {
            OK(adjx_win_lock(ADJX_LOCK_SHARED, 0, 0, window.win));
            OK(adjx_get(&y, &dy, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window.win));
            OK(adjx_win_unlock(0, window.win));
        }
        OK(adjx_tape_reverse(tape));
        MPI_Barrier(world);
        EXPECT(rank == 0 ? window.shadow[0] == 4 : y == 7 && dy == 0);
        OK(adjx_win_free(&window.win));
        clear_tape();
    }
}

/* Under an exclusive lock, w = 2 w + x on rank 0. A counter beside w tells the turn. */
static int take_a_turn(adjx_win_t win, const double *x, double *dx, double *w, double *dw)
{
    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 0, 0, win));
    OK(adjx_get(w, dw, 2, ADJX_F64, 0, 0, 2, ADJX_F64, win));
    OK(adjx_win_flush(0, win));
    w[2] = 2 * w[0] + *x;
    w[3] = w[1] + 1;
    push_axpy(&dw[2], 2, &dw[0]);
    push_axpy(&dw[2], 1, dx);
    OK(adjx_put(w + 2, dw + 2, 2, ADJX_F64, 0, 0, 2, ADJX_F64, win));
    OK(adjx_win_unlock(0, win));
    return (int)w[1];
}

/* Whoever wins the races, the result's slope by the x of turn t is 2^(turns - 1 - t). */
TEST(window, adjoints_follow_the_order_that_the_target_saw, 0)
{
    enum {
        ROUNDS = 5
    };
    for (kind_t kind = 0; kind < KINDS; kind++) {
        window_t window = open_window(kind, 2, 1);
        double x[ROUNDS] = {1, 2, 3, 4, 5};
        double w[ROUNDS][4];
        double dx[ROUNDS];
        double dw[ROUNDS][4];
        int turns[ROUNDS];
        OK(adjx_barrier(comm));
        for (int round = 0; round < ROUNDS; round++)
            turns[round] = take_a_turn(window.win, &x[round], &dx[round], w[round], dw[round]);
        OK(adjx_barrier(comm));
        for (int seed = 1; seed <= 2; seed++) {
            memset(dx, 0, sizeof dx);
            memset(dw, 0, sizeof dw);
            window.shadow[0] = rank == 0 ? seed : 0;
            OK(adjx_tape_reverse(tape));
            for (int round = 0; round < ROUNDS; round++)
                EXPECT_EQUAL(dx[round], ldexp(seed, ROUNDS * size - 1 - turns[round]));
            EXPECT_EQUAL(window.shadow[0], rank == 0 ? ldexp(seed, ROUNDS * size) : 0);
        }
        OK(adjx_win_free(&window.win));
        clear_tape();
    }
}

/* MPI's barriers set the order, and the sweep knows nothing of them. The seeds sum to 0.25 only in
 * the reverse of that order. */
TEST(window, adjoints_of_gets_add_in_one_order, 3)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    double y = 0;
    double dy = (double[]){-1e16, 0.25, 1e16}[rank];
    OK(adjx_barrier(comm));
    OK(adjx_win_lock_all(0, window.win));
    for (int turn = 0; turn < 3; turn++) {
        if (rank == (turn + 1) % 3)
            OK(adjx_get(&y, &dy, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window.win));
        OK(adjx_win_flush_all(window.win));
        MPI_Barrier(world);
    }
    OK(adjx_win_unlock_all(window.win));
    OK(adjx_barrier(comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(window.shadow[0], rank == 0 ? 0.25 : 0);
    OK(adjx_win_free(&window.win));
}

/* Gives an adjoint that is not held back the time to come too early. */
static adjx_status_t wait_in_vain(void *data)
{
    (void)data;
    for (const double end = seconds() + 0.005; seconds() < end;)
        OK(adjx_iprobe(ADJX_ANY_SOURCE, 0, comm, &(int){0}, NULL));
    return ADJX_OK;
}

/* Rank 0 reads its own part, z = 5 w, after rank 1's put. Only what `style` names tells it when. */
TEST(window, a_targets_own_loads_keep_their_place, 2)
{
    for (int style = 0; style < 5; style++) {
        window_t window = open_window(style % KINDS, 1, 1);
        double dx = 0;
        double dz = 2;
        int32_t word = 0;
        OK(adjx_barrier(comm));
        if (rank == 1) {
            OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 0, 0, window.win));
            OK(adjx_put(&(double){4}, &dx, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window.win));
            OK(adjx_win_unlock(0, window.win));
        }
        if (style < 2)
            MPI_Barrier(world);
        if (style == 2)
            OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &word, NULL, 1, ADJX_I32, ADJX_SUM, comm));
        if (style == 3)
            OK(adjx_bcast_replicated(&word, NULL, 1, ADJX_I32, 1, comm));
        if (style == 4)
            OK(rank == 1 ? adjx_send(NULL, NULL, 0, ADJX_I32, 0, 0, comm)
                         : adjx_recv(NULL, NULL, 0, ADJX_I32, 1, 0, comm, NULL));
        if (rank == 0) {
            if (style < 2)
                OK(style == 0 ? adjx_win_sync(window.win)
                              : adjx_win_lock(ADJX_LOCK_SHARED, 0, 0, window.win));
            EXPECT(window.values[0] == 4);
            push_axpy(&dz, 5, window.shadow);
            if (style == 1)
                OK(adjx_win_unlock(0, window.win));
            OK(adjx_tape_push(tape, wait_in_vain, NULL, 0));
        }
        OK(adjx_win_free(&window.win));
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(dx, rank == 1 ? 10 : 0);
        clear_tape();
    }
}

typedef struct {
    adjx_win_t win;
    int owner;
    double seed;
} read_t;

static adjx_status_t reverse_read(void *data)
{
    const read_t *const read = data;
    return adjx_win_add_to_shadow(&read->seed, 1, ADJX_F64, read->owner, 0, 1, ADJX_F64, read->win);
}

static void read_all_parts(const window_t *window)
{
    for (int owner = 0; owner < size; owner++) {
        double *theirs = NULL;
        OK(adjx_win_shared_query(window->win, owner, NULL, NULL, &theirs, NULL));
        if (theirs == NULL)
            continue;
        EXPECT(*theirs == 3 * (owner + 1));
        OK(adjx_tape_push(tape, reverse_read, &(read_t){window->win, owner, rank + 1},
                          sizeof(read_t)));
    }
}

/* Each rank stores w = 3 x, and all read every w directly. The rounds differ in which syncs they
 * have, and in whether the lock is on the tape. The first query comes after the first syncs. */
TEST(window, direct_reads_under_lock_all, 0)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    for (int round = 7; round >= 0; round--) {
        double dx = 0;
        OK(adjx_win_lock_all(0, window.win));
        if (round < 4)
            clear_tape();
        window.values[0] = 3 * (rank + 1);
        window.shadow[0] = 0;
        push_axpy(window.shadow, 3, &dx);
        if (round & 1)
            OK(adjx_win_sync(window.win));
        OK(adjx_barrier(comm));
        if (round & 2)
            OK(adjx_win_sync(window.win));
        read_all_parts(&window);
        OK(adjx_barrier(comm));
        OK(adjx_win_unlock_all(window.win));
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(dx, shares_memory() ? 3 * size * (size + 1) / 2.0 : 3 * (rank + 1));
        clear_tape();
    }
    OK(adjx_win_free(&window.win));
}

/* A large accumulate is not overtaken by a small one, and any operator makes progress. */
TEST(window, accumulates_under_a_lock, 2)
{
    window_t window = open_window(ON_THE_HEAP, LARGE, 1);
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    if (rank == 1) {
        double y = 0;
        OK(adjx_win_lock(ADJX_LOCK_SHARED, 0, 0, window.win));
        OK(adjx_accumulate(ramp(LARGE, 5, 0), NULL, LARGE, ADJX_F64, 0, 0, LARGE, ADJX_F64,
                           ADJX_MAX, window.win));
        OK(adjx_accumulate(&(double){2}, NULL, 1, ADJX_F64, 0, 0, 1, ADJX_F64, ADJX_SUM,
                           window.win));
        OK(adjx_win_flush(0, window.win));
        OK(adjx_get(&y, NULL, 1, ADJX_F64, 0, 0, 1, ADJX_F64, window.win));
        OK(adjx_win_unlock(0, window.win));
        EXPECT(y == 7);
    }
    MPI_Barrier(world);
    OK(adjx_win_free(&window.win));
}

TEST(window, locks_are_served_while_the_target_computes, 2)
{
    window_t window = open_window(ON_THE_HEAP, 1, 1);
    if (rank == 0) {
        OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 1, 0, window.win));
        OK(adjx_put(&(double){6}, NULL, 1, ADJX_F64, 1, 0, 1, ADJX_F64, window.win));
        OK(adjx_win_unlock(1, window.win));
        raise_flag(0);
    } else if (info.progress != ADJX_PROGRESS_INLINE) {
        EXPECT(await_flag(0, MUST_COME));
    }
    OK(adjx_win_free(&window.win));
    EXPECT(window.values[0] == 6 * rank);
}

/* Rank 1 drops its later get, so rank 0's put must not wait for that one's adjoint. */
TEST(window, a_dropped_access_gives_up_its_turn, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    double x = 1;
    double dx = 0;
    window.shadow[0] = 9;
    for (int turn = 0; turn < 2; turn++) {
        MPI_Barrier(world);
        if (rank != turn)
            continue;
        OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, 1, 0, window.win));
        OK(rank == 0 ? adjx_put(&x, &dx, 1, ADJX_F64, 1, 0, 1, ADJX_F64, window.win)
                     : adjx_get(&x, &dx, 1, ADJX_F64, 1, 0, 1, ADJX_F64, window.win));
        OK(adjx_win_unlock(1, window.win));
    }
    MPI_Barrier(world);
    OK(rank == 0 ? adjx_tape_reverse(tape) : adjx_tape_truncate(tape, 0));
    OK(adjx_win_free(&window.win));
    EXPECT_EQUAL(dx, rank == 0 ? 9 : 0);
}

/* Every call by descriptor, with a mode of its own, and with a second window as the shadow. */
TEST(window, accesses_by_descriptor, 0)
{
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    window_t window = open_window(ALLOCATED, 1, 1);
    window_t shadows = open_window(ON_THE_HEAP, 1, 1);
    const adjx_mode_t mode = {sizeof mode, .tape = tape};
    adjx_descriptor_t call = {sizeof call,
                              .rank = (rank + 1) % size,
                              .x = {.type = ADJX_F64, .count = 1},
                              .y = {.type = ADJX_F64, .count = 1},
                              .win = window.win,
                              .dwin = shadows.win};
    const adjx_kind_t kinds[] = {ADJX_KIND_WIN_FENCE,    ADJX_KIND_PUT, ADJX_KIND_WIN_FENCE,
                                 ADJX_KIND_WIN_LOCK_ALL, ADJX_KIND_GET, ADJX_KIND_WIN_UNLOCK_ALL,
                                 ADJX_KIND_WIN_FENCE};
    const double x = rank + 1;
    double y = 0;
    double dx = 0;
    double dy = 10 + rank;
    adjx_entry_t ids[2];
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        adjx_request_t request = ADJX_REQUEST_NULL;
        call.kind = kinds[i];
        if (call.kind == ADJX_KIND_GET) {
            OK(adjx_post_with_mode(&call, &mode, NULL, NULL, &y, &dy, &request, NULL));
            OK(adjx_wait(&request, NULL));
            EXPECT(y == x);
            continue;
        }
        OK(adjx_execute_with_mode(&call, &mode, &x, &dx, NULL, NULL, NULL, &ids[0], &ids[1]));
        EXPECT(ids[1] == (call.kind == ADJX_KIND_PUT ? ADJX_UNDEFINED : entries_of(tape) - 1));
    }
    OK(adjx_tape_reverse(tape));
    EXPECT(dx == 10 + rank && dy == 0 && shadows.values[0] == 0 && window.shadow[0] == 0);
    FAILS(adjx_post(&call, NULL, NULL, NULL, NULL, &(adjx_request_t){0}), ADJX_ERR_ARGUMENT,
          "no request");
    OK(adjx_win_free(&window.win));
    OK(adjx_win_free(&shadows.win));
}

TEST(window, bad_locks_change_nothing, 0)
{
    window_t window = open_window(ALLOCATED, 1, 2);
    adjx_win_t win = window.win;
    double x[2] = {0, 0};
    FAILS(adjx_win_lock(0, rank, 0, win), ADJX_ERR_ARGUMENT, "lock_type");
    FAILS(adjx_win_lock(ADJX_LOCK_SHARED, size, 0, win), ADJX_ERR_ARGUMENT, "rank is");
    FAILS(adjx_win_lock_all(ADJX_MODE_NOPUT, win), ADJX_ERR_ARGUMENT, "ADJX_MODE_NOCHECK");
    FAILS(adjx_win_unlock(rank, win), ADJX_ERR_STATE, "no lock");
    FAILS(adjx_win_flush_all(win), ADJX_ERR_STATE, "no lock");
    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, rank, 0, win));
    FAILS(adjx_win_lock_all(0, win), ADJX_ERR_STATE, "already holds");
    FAILS(adjx_win_unlock_all(win), ADJX_ERR_STATE, "pair a lock_all");
    FAILS(adjx_win_fence(0, win), ADJX_ERR_STATE, "unlock it first");
    FAILS(adjx_win_free(&window.win), ADJX_ERR_STATE, "unlock it first");
    if (size > 1)
        FAILS(adjx_put(x, NULL, 1, ADJX_F64, (rank + 1) % size, 0, 1, ADJX_F64, win),
              ADJX_ERR_STATE, "no lock on rank");
    OK(adjx_put(x, NULL, 1, ADJX_F64, ADJX_PROC_NULL, 0, 1, ADJX_F64, win));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1));
    FAILS(adjx_put(x, x + 1, 1, ADJX_F64, rank, 0, 1, ADJX_F64, win), ADJX_ERR_ARGUMENT,
          "use the same");
    OK(adjx_win_unlock(rank, win));
    OK(adjx_win_free(&window.win));
}
