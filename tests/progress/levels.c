/* MPI and adjx move each other's operations, at every thread level. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    COUNT = 100000
};

typedef void (*waiting_t)(void);

static void wait_in_a_receive(void)
{
    OK(adjx_recv(NULL, NULL, 0, ADJX_BYTE, 1, 0, comm, NULL));
}

static void wait_in_a_loop_of_tests(void)
{
    adjx_request_t request = ADJX_REQUEST_NULL;
    OK(adjx_irecv(NULL, NULL, 0, ADJX_BYTE, 1, 0, comm, &request));
    for (int done = 0; !done;)
        OK(adjx_test(&request, &done, NULL));
}

static void wait_in_a_probe(void)
{
    OK(adjx_probe(1, 0, comm, NULL));
    wait_in_a_receive();
}

/* Rank 1 sends to adjx only once MPI has moved its message, which rank 0 is not waiting for. */
static void need_mpi_during(waiting_t wait)
{
    double *const values = ramp(COUNT, 0, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Irecv(values, COUNT, MPI_DOUBLE, 1, 0, world, &request);
        raise_flag(0);
        wait();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        EXPECT(await_flag(0, MUST_COME));
        MPI_Send(values, COUNT, MPI_DOUBLE, 0, 0, world);
        OK(adjx_send(NULL, NULL, 0, ADJX_BYTE, 0, 0, comm));
    }
    EXPECT_ARRAYS(values, ramp(COUNT, 0, 1), COUNT, 0);
}

TEST(levels, mpi_moves_during_a_receive, 2)
{
    need_mpi_during(wait_in_a_receive);
}

TEST(levels, mpi_moves_during_a_loop_of_tests, 2)
{
    need_mpi_during(wait_in_a_loop_of_tests);
}

TEST(levels, mpi_moves_during_a_probe, 2)
{
    need_mpi_during(wait_in_a_probe);
}

static void *run(void *wait)
{
    (*(waiting_t *)wait)();
    return NULL;
}

static void wait_in_another_thread(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, run, &(waiting_t){wait_in_a_receive}) == 0);
    EXPECT(pthread_join(thread, NULL) == 0);
}

TEST(levels, mpi_moves_while_its_thread_joins_one_that_waits, 2)
{
    need_mpi_during(wait_in_another_thread);
}

static atomic_bool is_spinning;

static void spin(void)
{
    while (atomic_load(&is_spinning)) {
    }
}

/* As with OMP_WAIT_POLICY=active. */
static void wait_beside_a_spinning_thread(void)
{
    pthread_t thread;
    atomic_store(&is_spinning, true);
    EXPECT(pthread_create(&thread, NULL, run, &(waiting_t){spin}) == 0);
    wait_in_a_receive();
    atomic_store(&is_spinning, false);
    EXPECT(pthread_join(thread, NULL) == 0);
}

TEST(levels, mpi_moves_beside_a_spinning_thread, 2)
{
    need_mpi_during(wait_beside_a_spinning_thread);
}

TEST(levels, adjx_moves_during_each_kind_of_mpi_wait, 2)
{
    for (int kind = 0; kind < 3; kind++) {
        double *const values = ramp(COUNT, 0, rank);
        adjx_request_t request = ADJX_REQUEST_NULL;
        if (rank == 0)
            OK(adjx_irecv(values, NULL, COUNT, ADJX_F64, 1, 0, comm, &request));
        MPI_Barrier(world);
        if (rank == 1) {
            OK(adjx_ssend(values, NULL, COUNT, ADJX_F64, 0, 0, comm));
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, world);
            continue;
        }
        if (kind == 1)
            MPI_Probe(1, 0, world, MPI_STATUS_IGNORE);
        for (int found = kind != 2; !found;)
            MPI_Iprobe(1, 0, world, &found, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, world, MPI_STATUS_IGNORE);
        OK(adjx_wait(&request, NULL));
        EXPECT_ARRAYS(values, ramp(COUNT, 0, 1), COUNT, 0);
    }
}
