/* Usage: thread SCENARIO, on 2 ranks. What the progress thread must and must not do. */
#include <adjx.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == ADJX_OK)

static int rank;
static adjx_comm_t comm;

static void expect(int condition, int line)
{
    if (condition)
        return;
    (void)fprintf(stderr, "thread.c:%d failed; the last message is: %s\n", line,
                  adjx_error_message());
    _exit(1);
}

static int is_progress_thread(void)
{
    char name[16] = "";
    return pthread_getname_np(pthread_self(), name, sizeof name) == 0 &&
           strcmp(name, "adjx-progress") == 0;
}

/* It can block for a minute. */
int PMIx_Get(const void *process, const char *key, const void *info, size_t count, void *value)
{
    __typeof__(PMIx_Get) *real = NULL;
    *(void **)&real = dlsym(dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD), "PMIx_Get");
    EXPECT(!is_progress_thread());
    return real(process, key, info, count, value);
}

/* Calls neither adjx nor MPI, so only the thread can move anything. */
static void await_file(const char *path)
{
    while (unlink(path) != 0)
        (void)sched_yield();
}

static void create_file(const char *path)
{
    FILE *const file = fopen(path, "w");
    EXPECT(file != NULL && fclose(file) == 0);
}

/* The thread refuses a recorded message from a rank that this one has never sent to. */
static void refusal(const char *flag)
{
    static double x;
    adjx_tape_t tape = ADJX_TAPE_NULL;
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (rank == 1) {
        OK(adjx_irecv(&x, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 0, comm, &request));
        OK(adjx_request_free(&request));
        await_file(flag);
        return;
    }
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_record(comm, tape));
    usleep(50000); /* makes it likely that rank 1 has left MPI, whose polls would do the work */
    OK(adjx_send(&x, NULL, 1, ADJX_F64, 1, 0, comm));
    EXPECT(adjx_tape_reverse(tape) == ADJX_ERR_MISMATCH);
    create_file(flag);
}

static double *page;
static atomic_int faults_in_thread;

static void unprotect(int signal)
{
    (void)signal;
    faults_in_thread += gettid() != getpid();
    (void)mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

/* A handler, such as one that prints a backtrace, runs for a fault in the thread too. */
static void fault(const char *flag)
{
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (rank == 0) {
        await_file(flag);
        OK(adjx_send(&(double){7}, NULL, 1, ADJX_F64, 1, 0, comm));
        return;
    }
    page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(page != MAP_FAILED &&
           sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect}, NULL) == 0);
    OK(adjx_irecv(page, NULL, 1, ADJX_F64, 0, 0, comm, &request));
    create_file(flag);
    while (faults_in_thread == 0)
        (void)sched_yield();
    OK(adjx_wait(&request, NULL));
    EXPECT(*page == 7);
}

static atomic_int is_polling;

static void *poll_mpi(void *unused)
{
    (void)unused;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    for (int done = 0; atomic_load(&is_polling);)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return NULL;
}

/* Another thread is in Open MPI's polling loop, and so in adjx's hook, while adjx ends. */
static void restarts(void)
{
    pthread_t thread;
    atomic_store(&is_polling, 1);
    EXPECT(pthread_create(&thread, NULL, poll_mpi, NULL) == 0);
    for (int round = 0; round < 10; round++) {
        double x = rank;
        OK(adjx_finalize());
        OK(adjx_init(NULL));
        OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
        OK(adjx_sendrecv_replace(&x, NULL, 1, ADJX_F64, 1 - rank, 0, 1 - rank, 0, comm, NULL));
        EXPECT(x == 1 - rank);
    }
    atomic_store(&is_polling, 0);
    EXPECT(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
    char flag[64] = "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    (void)snprintf(flag, sizeof flag, "flag.%d", getppid());
    OK(adjx_init(NULL));
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    if (strcmp(argv[1], "refusal") == 0)
        refusal(flag);
    else if (strcmp(argv[1], "fault") == 0)
        fault(flag);
    else
        restarts();
    return MPI_Finalize();
}
