/* Any thread that polls MPI may run the operator of another thread's reduction. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>

enum {
    ROUNDS = 4,
    POLLS_TO_END_A_REQUEST = 3,
    CALLS_TO_FORGET_A_STACK = 1 << 20
};

typedef struct {
    double x;
    double y;
    bool has_polled;
} reduction_t;

static void keep_left(const void *left, void *right, void *data)
{
    (void)data;
    *(double *)right = *(const double *)left;
}

PEEKS static bool is_reduced(const volatile reduction_t *reduction)
{
    return reduction->y == reduction->x;
}

/* These two pass word without ordering the threads, which is left to adjx and MPI. */
static void announce(reduction_t *reduction)
{
    __atomic_store_n(&reduction->has_polled, true, __ATOMIC_RELAXED);
}

static void await_announcement(const reduction_t *reduction)
{
    while (!__atomic_load_n(&reduction->has_polled, __ATOMIC_RELAXED))
        (void)sched_yield();
}

__attribute__((noinline)) static void do_nothing(void)
{
    (void)*(volatile const int *)&rank;
}

static void *poll_mpi(void *data)
{
    /* If MPI's request were left open, a mutex in MPI_Test would order the threads. */
    for (int found = 0, late_polls = 0; late_polls < POLLS_TO_END_A_REQUEST;
         late_polls += is_reduced(data))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, world, &found, MPI_STATUS_IGNORE);
    /* Without a stack, ThreadSanitizer cannot excuse the operator as a part of MPI. */
    for (int i = 0; i < CALLS_TO_FORGET_A_STACK; i++)
        do_nothing();
    announce(data);
    return NULL;
}

static void reduce_in_another_thread(adjx_op_t op)
{
    reduction_t *const reduction = test_memory(sizeof *reduction);
    const bool is_root = rank == 0;
    adjx_request_t request;
    pthread_t thread;
    reduction->x = 7 - rank;
    OK(adjx_ireduce(&reduction->x, NULL, &reduction->y, NULL, 1, ADJX_F64, op, 0, comm, &request));
    if (is_root) {
        EXPECT(pthread_create(&thread, NULL, poll_mpi, reduction) == 0);
        await_announcement(reduction);
    }
    OK(adjx_wait(&request, NULL));
    EXPECT_EQUAL(reduction->y, is_root ? 7 : 0);
    if (is_root)
        EXPECT(pthread_join(thread, NULL) == 0);
}

TEST(polling, another_thread_runs_the_operator, 2)
{
    adjx_op_t first;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_op_create(keep_left, NULL, 0, NULL, &first));
    /* Now and then the polling takes adjx's lock afterwards, which orders the threads by luck. */
    for (int round = 0; round < ROUNDS; round++) {
        reduce_in_another_thread(first);
        reduce_in_another_thread(ADJX_MAX);
    }
    OK(adjx_op_free(&first));
}
