/* Under MPI_THREAD_SERIALIZED, MPI's own requests move during a wait in adjx, even while another
 * thread that has used MPI computes. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_bool has_used_mpi;
static atomic_bool is_computing;

static void *use_mpi_and_compute(void *unused)
{
    (void)unused;
    for (int i = 0; i < 100; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 77, world, &(int){0}, MPI_STATUS_IGNORE);
    atomic_store(&has_used_mpi, true);
    while (atomic_load(&is_computing)) {
    }
    return NULL;
}

/* Rank 1 sends through adjx only once MPI has moved its message, which rank 0 is not waiting for.
 */
static void need_mpi_during_a_wait(bool loops)
{
    double *const values = ramp(LARGE, 0, rank);
    pthread_t thread = 0;
    atomic_store(&has_used_mpi, false);
    atomic_store(&is_computing, rank == 0);
    EXPECT(pthread_create(&thread, NULL, use_mpi_and_compute, NULL) == 0);
    while (!atomic_load(&has_used_mpi))
        sched_yield();
    if (rank == 0) {
        MPI_Request native = MPI_REQUEST_NULL;
        adjx_request_t request = ADJX_REQUEST_NULL;
        MPI_Irecv(values, LARGE, MPI_DOUBLE, 1, 0, world, &native);
        raise_flag(0);
        OK(adjx_irecv(NULL, NULL, 0, ADJX_BYTE, 1, 0, comm, &request));
        for (int done = !loops; !done;)
            OK(adjx_test(&request, &done, NULL));
        OK(adjx_wait(&request, NULL));
        MPI_Wait(&native, MPI_STATUS_IGNORE);
    } else {
        EXPECT(await_flag(0, MUST_COME));
        MPI_Ssend(values, LARGE, MPI_DOUBLE, 0, 0, world);
        OK(adjx_send(NULL, NULL, 0, ADJX_BYTE, 0, 0, comm));
    }
    atomic_store(&is_computing, false);
    EXPECT(pthread_join(thread, NULL) == 0);
    EXPECT_ARRAYS(values, ramp(LARGE, 0, 1), LARGE, 0);
}

TEST(serialized, mpi_moves_during_a_wait_beside_a_thread_that_has_used_it, 2)
{
    need_mpi_during_a_wait(false);
}

TEST(serialized, mpi_moves_during_tests_beside_a_thread_that_has_used_it, 2)
{
    need_mpi_during_a_wait(true);
}
