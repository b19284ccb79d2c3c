/* The application's own MPI calls beside a thread that spins on Open MPI's worker. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

static int rounds(void)
{
    const char *const text = getenv("MPI_START_ROUNDS");
    return text != NULL ? (int)strtol(text, NULL, 10) : 1000000;
}

TEST(guard, persistent_receives_lose_no_completion, 1)
{
    int got = -1;
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Recv_init(&got, 1, MPI_INT, 0, 0, world, &receive);
    for (int round = 0, last = rounds(); round < last; round++) {
        MPI_Request send = MPI_REQUEST_NULL;
        MPI_Isend(&round, 1, MPI_INT, 0, 0, world, &send);
        (round % 2 == 0 ? MPI_Start : PMPI_Start)(&receive);
        const double deadline = seconds() + 10;
        for (int done = 0; !done; MPI_Test(&receive, &done, MPI_STATUS_IGNORE))
            if (seconds() > deadline)
                FAIL("the completion of round %d was lost", round);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        EXPECT(got == round);
    }
    MPI_Request_free(&receive);
}

static void *probe_until(void *is_over)
{
    for (int found = 0; !atomic_load((atomic_bool *)is_over);)
        MPI_Iprobe(0, 99, world, &found, MPI_STATUS_IGNORE);
    return NULL;
}

/* The program's other threads poll the worker too, and adjx_run has chosen the PML for them. */
TEST(guard_threads, nor_do_they_beside_another_thread_in_mpi, 1)
{
    atomic_bool is_over = false;
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, probe_until, &is_over) == 0);
    persistent_receives_lose_no_completion();
    is_over = true;
    EXPECT(pthread_join(thread, NULL) == 0);
}

/* A completion that is left over from the freed send would end the receive before its message. */
TEST(guard, a_freed_request_leaves_no_completion_behind, 1)
{
    for (int round = 0, last = rounds() / 4; round < last; round++) {
        int got[2] = {-1, -1};
        int done = 0;
        MPI_Request requests[3];
        MPI_Irecv(&got[0], 1, MPI_INT, 0, 0, world, &requests[0]);
        MPI_Issend(&round, 1, MPI_INT, 0, 0, world, &requests[1]);
        for (volatile int delay = round % 400; delay > 0; delay--) {
        }
        MPI_Request_free(&requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        for (int i = 0; i < 3; i++)
            MPI_Irecv(&got[1], 1, MPI_INT, 0, 1, world, &requests[i]);
        for (int i = 0; i < 3; i++) {
            MPI_Request_get_status(requests[i], &done, MPI_STATUS_IGNORE);
            if (done)
                FAIL("in round %d, a receive is complete with no message", round);
            MPI_Cancel(&requests[i]);
        }
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        EXPECT(got[0] == round);
    }
}

/* Open MPI's alltoallw starts persistent requests inside. */
TEST(guard, blocking_calls_and_collectives_see_right_statuses, 0)
{
    for (int round = 0, last = rounds() / 10; round < last; round++) {
        int values[2] = {round, -1};
        MPI_Status status;
        MPI_Send(&values[0], 1, MPI_INT, rank, 3, world);
        EXPECT(MPI_Recv(&values[1], 1, MPI_INT, rank, MPI_ANY_TAG, world, &status) == MPI_SUCCESS);
        EXPECT(values[1] == round && status.MPI_TAG == 3);
    }
    int ones[2] = {1, 1};
    int offsets[2] = {0, sizeof(int)};
    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    for (int round = 0; size == 2 && round < 2000; round++) {
        int got[2] = {0};
        MPI_Alltoallw((int[]){round, round}, ones, offsets, types, got, ones, offsets, types,
                      world);
        EXPECT(got[1 - rank] == round);
    }
}
