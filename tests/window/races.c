/* Races across a recorded collective. MPI lets some ranks leave a broadcast, a reduce or a scan
 * before others have entered it, but the collective's adjoint waits for all ranks.
 *
 * In each test the late rank gives the early one time to overtake it, and then goes on. */
#include "kinds.h"

typedef enum {
    BCAST,
    IBCAST,
    REDUCE,
    SCAN,
    GATHER,
    SCATTER,
    COLLECTIVES
} collective_t;

enum {
    EARLY,
    LATE,
    TARGET
};

static const double head_start = 0.03;

/* Rank EARLY needs nothing from any other in this call. The result is not used. */
static void run_collective(collective_t collective, adjx_comm_t on)
{
    double *const x = test_memory(4 * sizeof(double[3]));
    double *const dx = x + 3;
    double *const y = x + 6;
    double *const dy = x + 9;
    adjx_request_t request = ADJX_REQUEST_NULL;
    switch (collective) {
    case BCAST:
        OK(adjx_bcast(x, dx, 1, ADJX_F64, EARLY, on));
        break;
    case IBCAST:
        OK(adjx_ibcast(x, dx, 1, ADJX_F64, EARLY, on, &request));
        OK(adjx_wait(&request, NULL));
        break;
    case REDUCE:
        OK(adjx_reduce(x, dx, y, dy, 1, ADJX_F64, ADJX_SUM, LATE, on));
        break;
    case SCAN:
        OK(adjx_scan(x, dx, y, dy, 1, ADJX_F64, ADJX_SUM, on));
        break;
    case GATHER:
        OK(adjx_gather(x, dx, 1, ADJX_F64, y, dy, 1, ADJX_F64, LATE, on));
        break;
    default:
        OK(adjx_scatter(x, dx, 1, ADJX_F64, y, dy, 1, ADJX_F64, EARLY, on));
    }
}

static void put_to_target(const double *x, double *dx, adjx_win_t win)
{
    OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, TARGET, 0, win));
    OK(adjx_put(x, dx, 1, ADJX_F64, TARGET, 0, 1, ADJX_F64, win));
    OK(adjx_win_unlock(TARGET, win));
}

/* LATE puts before the collective, and EARLY after it. The seed goes to the put that came last. */
static void race_puts(collective_t collective)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    adjx_comm_t second = ADJX_COMM_NULL;
    const double x = 10 + rank;
    double dx = 0;
    set_context("collective %d", (int)collective);
    OK(adjx_comm_from_mpi(world, &second));
    OK(adjx_comm_record(second, tape));
    OK(adjx_barrier(comm));
    if (rank == LATE) {
        (void)await_flag((int)collective, head_start);
        put_to_target(&x, &dx, window.win);
    }
    run_collective(collective, second);
    if (rank == EARLY) {
        put_to_target(&x, &dx, window.win);
        raise_flag((int)collective);
    }
    OK(adjx_barrier(comm));
    const double winner = global_sum(rank == TARGET ? window.values[0] : 0);
    window.shadow[0] = rank == TARGET ? 7 : 0;
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx, x == winner ? 7 : 0);
    OK(adjx_comm_free(&second));
    OK(adjx_win_free(&window.win));
    clear_tape();
}

TEST(races, puts_race_across_a_broadcast_on_another_communicator, 3)
{
    race_puts(BCAST);
}

TEST(races, puts_race_across_other_collectives, 3)
{
    for (collective_t collective = IBCAST; collective < COLLECTIVES; collective++)
        race_puts(collective);
}

/* The same with no window. TARGET receives from any rank before the broadcast, and again after. */
TEST(races, sends_race_across_a_broadcast_for_a_wildcard_receive, 3)
{
    const double x = 10 + rank;
    double dx = 0;
    double y[2] = {0, 0};
    double dy[2] = {2, 3};
    if (rank == LATE) {
        (void)await_flag(0, head_start);
        OK(adjx_send(&x, &dx, 1, ADJX_F64, TARGET, 0, comm));
    }
    if (rank == TARGET)
        OK(adjx_recv(&y[0], &dy[0], 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, NULL));
    run_collective(BCAST, comm);
    if (rank == EARLY) {
        OK(adjx_send(&x, &dx, 1, ADJX_F64, TARGET, 0, comm));
        raise_flag(0);
    }
    if (rank == TARGET)
        OK(adjx_recv(&y[1], &dy[1], 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, NULL));
    const double first = global_sum(y[0]);
    OK(adjx_tape_reverse(tape));
    if (rank != TARGET)
        EXPECT_EQUAL(dx, x == first ? 2 : 3);
}

static adjx_status_t work_alone(void *data)
{
    (void)data;
    return await_flag(COLLECTIVES, MUST_NOT_COME) ? ADJX_ERR_CALLBACK : ADJX_OK;
}

/* In both sweeps, two ranks wait while the third works alone: as a lock's holder, as the origin of
 * a later access, or as the target. Under a short ADJX_STALL_DELAY that must raise no alarm. */
TEST(races, a_slow_rank_is_no_deadlock, 3)
{
    window_t window = open_window(ALLOCATED, 1, 1);
    for (int slow = 0; slow < 3; slow++) {
        const double x = 10 + rank;
        double dx = 0;
        OK(adjx_barrier(comm));
        if (rank == EARLY)
            OK(adjx_win_lock(ADJX_LOCK_EXCLUSIVE, TARGET, 0, window.win));
        MPI_Barrier(world);
        if (rank == slow)
            OK(work_alone(NULL));
        if (rank == EARLY) {
            OK(adjx_put(&x, &dx, 1, ADJX_F64, TARGET, 0, 1, ADJX_F64, window.win));
            OK(adjx_win_unlock(TARGET, window.win));
        } else if (rank == LATE) {
            put_to_target(&x, &dx, window.win);
        }
        MPI_Barrier(world);
        if (rank == slow)
            OK(adjx_tape_push(tape, work_alone, NULL, 0));
        OK(adjx_barrier(comm));
        window.shadow[0] = 7;
        OK(adjx_tape_reverse(tape));
        EXPECT_EQUAL(dx, rank == LATE ? 7 : 0);
        clear_tape();
    }
    OK(adjx_win_free(&window.win));
}
