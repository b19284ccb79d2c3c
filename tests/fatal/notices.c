/* Deadlocks that adjx cannot prove. It says once on stderr who waits for whom, and goes on waiting.
 */
#include "fatal.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int captured = -1;
static const char *const *wanted;

static void capture_stderr(void)
{
    int ends[2];
    if (pipe(ends) != 0 || dup2(ends[1], STDERR_FILENO) < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    captured = ends[0];
}

/* Waits for a line. Returns whether it has all the wanted words. */
static int read_notice(void)
{
    static char line[2048];
    const ssize_t length = read(captured, line, sizeof line - 1);
    if (length <= 0 || write(STDOUT_FILENO, line, (size_t)length) != length)
        return 0;
    for (const char *const *words = wanted; *words != NULL; words++)
        if (strstr(line, *words) == NULL)
            return 0;
    return 1;
}

static void on_notice(int signal)
{
    (void)signal;
    _exit(read_notice() && write(STDOUT_FILENO, "verified\n", 9) == 9 ? 1 : 2);
}

/* A second thread would change what adjx finds, so a signal ends the job. Any rank may print. */
static void end_at_notice(const char *const *words)
{
    wanted = words;
    capture_stderr();
    if (signal(SIGIO, on_notice) == SIG_ERR || fcntl(captured, F_SETOWN, getpid()) != 0 ||
        fcntl(captured, F_SETFL, O_ASYNC) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

SCENARIO(plain_sweep_is_skipped_before_a_barrier_of_mpi)
{
    end_at_notice((const char *[]){
        "rank 0 waits in adjx_tape_reverse for the adjoint of the send to rank 1 with tag 3",
        "rank 1 waits in MPI_Barrier, as does the next rank", NULL});
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank == 0)
        OK(adjx_send(x, x + 1, 1, ADJX_F64, 1, 3, comm));
    if (rank == 1)
        OK(adjx_recv(y, y + 1, 1, ADJX_F64, 0, 3, comm, NULL));
    if (rank != 1)
        OK(adjx_tape_reverse(tapes[0]));
}

SCENARIO(plain_collective_meets_one_of_mpi)
{
    end_at_notice((const char *[]){"waits in adjx_allreduce for the allreduce",
                                   "rank 0 waits in MPI_Allreduce", NULL});
    if (rank == 0)
        MPI_Allreduce(x, y, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    OK(sum(1, ADJX_F64, ADJX_SUM));
}

SCENARIO(plain_wildcards_wait_for_each_other)
{
    end_at_notice((const char *[]){"rank 0 waits in adjx_recv for a message from any rank",
                                   "rank 1 waits in adjx_waitany for any request",
                                   "rank 2 waits in adjx_finalize", NULL});
    if (rank == 0)
        OK(adjx_recv(y, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, NULL));
    if (rank == 1) {
        OK(adjx_irecv(y, NULL, 1, ADJX_F64, 0, 0, comm, &request));
        OK(adjx_waitany(1, &request, &(size_t){0}, NULL));
    }
    OK(adjx_finalize());
}

SCENARIO(plain_one_rank_skips_making_a_communicator)
{
    end_at_notice(
        (const char *[]){"waits in adjx_comm_from_mpi", "rank 0 waits in adjx_recv", NULL});
    if (rank == 0)
        OK(adjx_recv(y, NULL, 1, ADJX_F64, 1, 0, comm, NULL));
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
}

static void *send_after_the_notice(void *unused)
{
    (void)unused;
    FAILS(read_notice() ? ADJX_OK : ADJX_ERR_STATE, ADJX_OK, "");
    usleep(500000); /* for many more probes and surveys */
    OK(adjx_send(&(double){4}, NULL, 1, ADJX_F64, 1, 0, comm));
    return NULL;
}

static void end_a_circle_by_a_thread(void)
{
    pthread_t thread = 0;
    wanted =
        (const char *[]){"possible deadlock", "rank 0 waits in adjx_recv for a message from rank 1",
                         "rank 1 waits in adjx_recv for a message from rank 0", NULL};
    capture_stderr();
    if (rank == 0)
        pthread_create(&thread, NULL, send_after_the_notice, NULL);
    if (rank < 2)
        OK(adjx_recv(y, NULL, 1, ADJX_F64, 1 - rank, 0, comm, NULL));
    if (rank == 1)
        OK(adjx_send(y, NULL, 1, ADJX_F64, 0, 0, comm));
    if (rank == 0)
        pthread_join(thread, NULL);
    MPI_Barrier(referee);
    const int is_silent = fcntl(captured, F_SETFL, O_NONBLOCK) == 0 && read(captured, x, 1) < 0;
    FAILS(is_silent && (rank == 2 || y[0] == 4) ? ADJX_OK : ADJX_ERR_STATE, ADJX_OK, "");
}

SCENARIO(plain_thread_ends_a_circle)
{
    end_a_circle_by_a_thread();
}

SCENARIO(check_thread_ends_a_circle)
{
    end_a_circle_by_a_thread();
}
