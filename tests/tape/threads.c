/* Several application threads at once, each with its own communicator and tape. */
#include "harness.h"

#include <pthread.h>

enum {
    THREADS = 4,
    ROUNDS = 60
};

typedef struct {
    adjx_comm_t comm;
    double *values;
    double *shadows;
    int number;
} worker_t;

static void *shift_and_reverse(void *data)
{
    const worker_t *const worker = data;
    adjx_tape_t own;
    OK(adjx_tape_create(&own));
    OK(adjx_comm_record(worker->comm, own));
    for (int round = 0; round < ROUNDS; round++) {
        const size_t n = (round + worker->number) % 3 == 0 ? 5000 : 1;
        worker->values[n - 1] = worker->shadows[n - 1] = 1000 * worker->number + rank;
        for (int step = 0; step < 3; step++)
            OK(adjx_sendrecv_replace(worker->values, worker->shadows, n, ADJX_F64,
                                     (rank + 1) % size, 0, ADJX_ANY_SOURCE, 0, worker->comm, NULL));
        FAILS(adjx_send(NULL, NULL, 0, ADJX_F64, 0, -worker->number - 1, worker->comm),
              ADJX_ERR_ARGUMENT, NULL);
        OK(adjx_tape_reverse(own));
        OK(adjx_tape_truncate(own, 0));
        EXPECT(strstr(adjx_error_message(), "tag is -")[8] == '1' + worker->number);
        EXPECT_EQUAL(worker->values[n - 1], 1000 * worker->number + (rank + 3 * size - 3) % size);
        EXPECT_EQUAL(worker->shadows[n - 1], 1000 * worker->number + (rank + 3) % size);
    }
    OK(adjx_tape_free(&own));
    return NULL;
}

TEST(tape, threads_record_at_once, 0)
{
    pthread_t threads[THREADS];
    worker_t workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker_t){NULL, ramp(5000, 0, 0), ramp(5000, 0, 0), i};
        OK(adjx_comm_from_mpi(world, &workers[i].comm));
    }
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, shift_and_reverse, &workers[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        OK(adjx_comm_free(&workers[i].comm));
}
