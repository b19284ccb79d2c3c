/* A rank's own use of its part of a window, ordered against other ranks' accesses by plain MPI
 * calls, which no tape records. */
#include "kinds.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static adjx_status_t zero_shadow(void *data)
{
    **(double **)data = 0;
    return ADJX_OK;
}

/* Pushes the adjoint of `target = factor * source`. */
static void push_assignment(double *dtarget, double factor, double *dsource)
{
    OK(adjx_tape_push(tape, zero_shadow, (const void *)&dtarget, sizeof dtarget));
    push_axpy(dtarget, factor, dsource);
}

static void access_under_lock(adjx_kind_t kind, double *value, double *shadow, int target,
                              adjx_win_t win)
{
    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, target, 0, win));
    if (kind == ADJX_KIND_GET)
        OK(adjx_get(value, shadow, 1, ADJX_F64, target, 0, 1, ADJX_F64, win));
    else if (kind == ADJX_KIND_PUT)
        OK(adjx_put(value, shadow, 1, ADJX_F64, target, 0, 1, ADJX_F64, win));
    else
        OK(adjx_accumulate(value, shadow, 1, ADJX_F64, target, 0, 1, ADJX_F64, ADJX_SUM, win));
    OK(adjx_win_unlock(target, win));
}

/* Rank 0 stores p * p, and rank 1 gets it. Without recorded barriers, a plain one ends the run. */
TEST(window, a_plain_barrier_orders_a_store_before_a_get, 2)
{
    for (int variant = 0; variant < 2 * KINDS; variant++) {
        window_t window = open_window(variant % KINDS, 1, 1);
        const bool records_barriers = variant < KINDS;
        const double p = 3;
        double dp = 0;
        double y = 0;
        double dy = 0;
        if (records_barriers)
            OK(adjx_barrier(comm));
        if (rank == 0) {
            window.values[0] = p * p;
            push_assignment(window.shadow, 2 * p, &dp);
        }
        MPI_Barrier(world);
        if (rank == 1)
            access_under_lock(ADJX_KIND_GET, &y, &dy, 0, window.win);
        if (records_barriers)
            OK(adjx_barrier(comm));
        else
            MPI_Barrier(world);
        for (int seed = 1; seed <= 2; seed++) {
            dp = 0;
            dy = seed;
            OK(adjx_tape_reverse(tape));
            EXPECT_EQUAL(rank == 0 ? dp : y, rank == 0 ? 6 * seed : 9);
        }
        OK(adjx_win_free(&window.win));
        clear_tape();
    }
}

static adjx_status_t linger(void *unused)
{
    (void)unused;
    usleep(50000); /* so that a sweep which does not wait ends first */
    return ADJX_OK;
}

/* The part is the input itself, so nothing precedes the get on the owner's tape. */
TEST(window, an_owner_waits_for_a_get_that_came_before_its_first_entry, 2)
{
    window_t window = open_window(0, 1, 1);
    double y = 0;
    double dy = 5;
    MPI_Barrier(world);
    if (rank == 1) {
        access_under_lock(ADJX_KIND_GET, &y, &dy, 0, window.win);
        OK(adjx_tape_push(tape, linger, NULL, 0));
    }
    OK(adjx_barrier(comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(window.shadow[0], rank == 0 ? 5 : 0);
    OK(adjx_win_free(&window.win));
}

/* ---- Random programs ----
 * Each rank has a private number v, and a number w in the window. The steps are linear. */

typedef enum {
    STORE,      /* w = 2 v */
    LOAD,       /* v += 3 w */
    GET,        /* v = the other rank's w */
    PUT,        /* the other rank's w = v */
    ACCUMULATE, /* the other rank's w += v */
    SEND,       /* the other rank's w = w, by a message */
    SUM,        /* every w = the sum of all v, on a second communicator */
    STEP_KINDS
} step_kind_t;

typedef struct {
    step_kind_t kind;
    int rank;
    int other;
} step_t;

typedef struct {
    window_t window;
    adjx_comm_t second;
    double v;
    double dv;
} state_t;

enum {
    STEPS = 12
};

static step_t draw_step(uint64_t *random)
{
    const step_kind_t kind = (step_kind_t)(next_random(random) % STEP_KINDS);
    const int actor = (int)(next_random(random) % (unsigned)size);
    const int distance = 1 + (int)(next_random(random) % (unsigned)(size - 1));
    return (step_t){kind, actor, (actor + distance) % size};
}

static void run_step(step_t step, state_t *state)
{
    static const adjx_kind_t accesses[] = {
        [GET] = ADJX_KIND_GET, [PUT] = ADJX_KIND_PUT, [ACCUMULATE] = ADJX_KIND_ACCUMULATE};
    double *const w = state->window.values;
    double *const dw = state->window.shadow;
    if (step.kind == SUM)
        OK(adjx_allreduce(&state->v, &state->dv, w, dw, 1, ADJX_F64, ADJX_SUM, state->second));
    if (step.kind == SEND && rank == step.other)
        OK(adjx_recv(w, dw, 1, ADJX_F64, step.rank, 0, comm, NULL));
    if (rank != step.rank || step.kind == SUM)
        return;
    if (step.kind == STORE) {
        *w = 2 * state->v;
        push_assignment(dw, 2, &state->dv);
    } else if (step.kind == LOAD) {
        state->v += 3 * *w;
        push_axpy(&state->dv, 3, dw);
    } else if (step.kind == SEND) {
        OK(adjx_send(w, dw, 1, ADJX_F64, step.other, 0, comm));
    } else {
        access_under_lock(accesses[step.kind], &state->v, &state->dv, step.other,
                          state->window.win);
    }
}

static void move(double *from, double factor, double *to)
{
    *to += factor * *from;
    *from = 0;
}

/* The transpose of a step, on all ranks' shadows. */
static void model_adjoint(step_t step, double *dv, double *dw)
{
    double total = 0;
    switch (step.kind) {
    case STORE:
        move(&dw[step.rank], 2, &dv[step.rank]);
        break;
    case LOAD:
        dw[step.rank] += 3 * dv[step.rank];
        break;
    case GET:
        move(&dv[step.rank], 1, &dw[step.other]);
        break;
    case PUT:
        move(&dw[step.other], 1, &dv[step.rank]);
        break;
    case ACCUMULATE:
        dv[step.rank] += dw[step.other];
        break;
    case SEND:
        move(&dw[step.other], 1, &dw[step.rank]);
        break;
    default:
        for (int each = 0; each < size; each++)
            move(&dw[each], 1, &total);
        for (int each = 0; each < size; each++)
            dv[each] += total;
    }
}

static void open_state(kind_t kind, state_t *state)
{
    *state = (state_t){.window = open_window(kind, 1, 1)};
    OK(adjx_comm_from_mpi(world, &state->second));
    OK(adjx_comm_record(state->second, tape));
}

static void close_state(state_t *state)
{
    OK(adjx_comm_free(&state->second));
    OK(adjx_win_free(&state->window.win));
}

static void reverse(bool by_entry)
{
    if (!by_entry)
        OK(adjx_tape_reverse(tape));
    for (size_t entry = entries_of(tape); by_entry && entry-- > 0;)
        OK(adjx_tape_reverse_entry(tape, entry, NULL, NULL, 1));
    OK(adjx_flush(tape));
}

TEST(owner, steps_between_plain_barriers_agree_with_a_serial_model, 3)
{
    for (kind_t kind = 0; kind < KINDS; kind++) {
        state_t state;
        open_state(kind, &state);
        for (uint64_t program = 0; program < 10; program++) {
            uint64_t random = 10 * (uint64_t)kind + program + 1;
            step_t steps[STEPS];
            double dv[] = {1, 2, 3};
            double dw[] = {5, 7, 11};
            set_context("window kind %d, program %d", (int)kind, (int)program);
            OK(adjx_barrier(comm));
            for (size_t i = 0; i < STEPS; i++) {
                steps[i] = draw_step(&random);
                run_step(steps[i], &state);
                MPI_Barrier(world);
            }
            OK(adjx_barrier(comm));
            state.dv = dv[rank];
            state.window.shadow[0] = dw[rank];
            reverse(program % 2 != 0);
            for (size_t i = STEPS; i-- > 0;)
                model_adjoint(steps[i], dv, dw);
            EXPECT_EQUAL(state.dv, dv[rank]);
            EXPECT_EQUAL(state.window.shadow[0], dw[rank]);
            clear_tape();
        }
        close_state(&state);
    }
}

/* Nothing orders these accesses, so they also arrive while their targets are inside other calls.
 * The run that took place is a linear map A, and seeds . (A inputs) = (A^T seeds) . inputs. */
TEST(races, racing_steps_pass_the_dot_product_test, 3)
{
    for (kind_t kind = 0; kind < KINDS; kind++) {
        state_t state;
        open_state(kind, &state);
        window_t fenced = open_window(ALLOCATED, 1, 1);
        double *const w = state.window.values;
        double *const dw = state.window.shadow;
        for (uint64_t program = 0; program < 10; program++) {
            uint64_t random = 100 + 10 * (uint64_t)kind + program;
            const double inputs[] = {rank + 1, 2 * rank + 3};
            set_context("window kind %d, program %d", (int)kind, (int)program);
            state.v = inputs[0];
            *w = inputs[1];
            OK(adjx_barrier(comm));
            for (size_t i = 0; i < (size_t)2 * STEPS; i++) {
                const step_t step = draw_step(&random);
                const bool locks_own_part = step.kind <= LOAD && step.rank == rank;
                if (locks_own_part)
                    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, rank, 0, state.window.win));
                if (step.kind == SUM && step.rank == 0)
                    OK(adjx_win_fence(0, fenced.win));
                else if (step.kind == SUM)
                    OK(adjx_allreduce(ADJX_IN_PLACE, NULL, &state.v, &state.dv, 1, ADJX_F64,
                                      ADJX_SUM, state.second));
                else if (step.kind == SEND)
                    OK(adjx_bcast(&state.v, &state.dv, 1, ADJX_F64, step.rank, state.second));
                else
                    run_step(step, &state);
                if (locks_own_part)
                    OK(adjx_win_unlock(rank, state.window.win));
            }
            OK(adjx_barrier(comm));
            state.dv = 3 - rank;
            *dw = rank + 5;
            const double forwards = global_sum(state.v * state.dv + *w * *dw);
            reverse(program % 2 != 0);
            EXPECT_EQUAL(global_sum(inputs[0] * state.dv + inputs[1] * *dw), forwards);
            clear_tape();
        }
        OK(adjx_win_free(&fenced.win));
        close_state(&state);
    }
}

/* ---- Direct reads ---- */

static adjx_status_t reverse_direct_read(void *data)
{
    return adjx_win_add_to_shadow(&(double){5}, 1, ADJX_F64, 0, 0, 1, ADJX_F64,
                                  *(adjx_win_t *)data);
}

/* Rank 1 reads z = 5 w through a pointer. It syncs before the read, and the owner never does. */
TEST(owner, a_readers_sync_orders_the_owners_store, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    double *theirs = NULL;
    double dx = 0;
    OK(adjx_win_shared_query(window.win, 0, NULL, NULL, &theirs, NULL));
    OK(adjx_barrier(comm));
    if (rank == 0) {
        window.values[0] = 8;
        push_assignment(window.shadow, 2, &dx);
    }
    MPI_Barrier(world);
    if (rank == 1 && shares_memory()) {
        OK(adjx_win_sync(window.win));
        EXPECT(*theirs == 8);
        OK(adjx_tape_push(tape, reverse_direct_read, &window.win, sizeof(adjx_win_t)));
    }
    OK(adjx_barrier(comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, rank == 0 && shares_memory() ? 10 : 0);
    OK(adjx_win_free(&window.win));
}

/* ---- Requests that are complete before their wait ---- */

/* Rank 0 receives w = x into its part. It uses no wait before rank 1 gets w. */
TEST(owner, a_receive_found_complete_comes_before_a_get, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    adjx_request_t request = ADJX_REQUEST_NULL;
    double dx = 0;
    double y = 0;
    double dy = 3;
    OK(adjx_barrier(comm));
    if (rank == 1)
        OK(adjx_send(&(double){5}, &dx, 1, ADJX_F64, 0, 0, comm));
    else
        OK(adjx_irecv(window.values, window.shadow, 1, ADJX_F64, 1, 0, comm, &request));
    for (int is_complete = rank; !is_complete;)
        OK(adjx_request_is_complete(request, &is_complete));
    MPI_Barrier(world);
    if (rank == 1)
        access_under_lock(ADJX_KIND_GET, &y, &dy, 0, window.win);
    MPI_Barrier(world);
    OK(adjx_wait(&request, NULL));
    OK(adjx_barrier(comm));
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, rank == 1 ? 3 : 0);
    OK(adjx_win_free(&window.win));
}

/* ---- Callbacks that wait for other ranks ---- */

static adjx_status_t reverse_solver(void *data)
{
    (void)data;
    return MPI_Barrier(world) == MPI_SUCCESS ? ADJX_OK : ADJX_ERR_CALLBACK;
}

/* Rank 1 leaves a parallel solver and puts, before rank 0 has pushed that solver's adjoint. */
static void put_before_the_owner_pushes(const window_t *window)
{
    double x = 1;
    double dx = 0;
    OK(adjx_barrier(comm));
    if (rank == 1) {
        OK(adjx_tape_push(tape, reverse_solver, NULL, 0));
        access_under_lock(ADJX_KIND_PUT, &x, &dx, 0, window->win);
    }
    MPI_Barrier(world);
    if (rank == 0)
        OK(adjx_tape_push(tape, reverse_solver, NULL, 0));
    OK(adjx_barrier(comm));
    window->shadow[0] = 4;
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, rank == 1 ? 4 : 0);
    clear_tape();
}

TEST(owner, a_callback_that_waits_for_the_origin_lets_it_go_first, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    char said[1024] = "";
    FILE *const capture = tmpfile();
    const int original = dup(STDERR_FILENO);
    EXPECT(capture != NULL && original >= 0 && dup2(fileno(capture), STDERR_FILENO) >= 0);
    for (int round = 0; round < 3; round++)
        put_before_the_owner_pushes(&window);
    EXPECT(dup2(original, STDERR_FILENO) >= 0 && close(original) == 0);
    EXPECT(pread(fileno(capture), said, sizeof said - 1, 0) >= 0 && fclose(capture) == 0);
    if (rank == 0)
        EXPECT(strstr(said, "waits for other ranks, while rank 1") != NULL &&
               strchr(said, '\n') == strrchr(said, '\n'));
    OK(adjx_win_free(&window.win));
}

/* ---- AD tools ---- */

static atomic_bool stops_polling;

static void *poll_adjx(void *unused)
{
    while (!atomic_load(&stops_polling))
        OK(adjx_iprobe(ADJX_ANY_SOURCE, 0, comm, &(int){0}, NULL));
    return unused;
}

/* Between two calls that reverse entries, a tool may be adding to the window's shadow itself. */
TEST(owner, a_second_thread_adds_nothing_while_a_tool_computes, 2)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    double y = 0;
    double dy = 4;
    OK(adjx_barrier(comm));
    if (rank == 1)
        access_under_lock(ADJX_KIND_GET, &y, &dy, 0, window.win);
    MPI_Barrier(world);
    OK(adjx_barrier(comm));
    const size_t closing = entries_of(tape) - 2;
    OK(adjx_tape_reverse_entries(tape, closing, closing + 2, NULL, 1));
    if (rank == 0) {
        pthread_t poller;
        atomic_store(&stops_polling, false);
        EXPECT(pthread_create(&poller, NULL, poll_adjx, NULL) == 0);
        raise_flag(0);
        EXPECT(!await_flag(1, 2 * MUST_NOT_COME));
        EXPECT_EQUAL(window.shadow[0], 0);
        atomic_store(&stops_polling, true);
        EXPECT(pthread_join(poller, NULL) == 0);
    } else {
        EXPECT(await_flag(0, MUST_COME));
    }
    OK(adjx_tape_reverse_entries(tape, 0, closing, NULL, 1));
    raise_flag(1);
    EXPECT_EQUAL(window.shadow[0], rank == 0 ? 4 : 0);
    OK(adjx_win_free(&window.win));
}
