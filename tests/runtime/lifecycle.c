/* Usage: lifecycle SCENARIO. Each starts and ends adjx in its own way; the launcher checks that the
 * job exits with 0 and prints nothing on stderr. */
#include <adjx.h>

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == ADJX_OK)
#define FAILS(call, status, words) \
    EXPECT((call) == (status) && strstr(adjx_error_message(), words) != NULL)

enum {
    LARGE = 100000
};

static int rank;
static int size;
static adjx_comm_t comm;
static adjx_tape_t tape;
static double values[LARGE];
static double shadows[LARGE];

static void expect(int condition, int line)
{
    if (condition)
        return;
    (void)fprintf(stderr, "lifecycle.c:%d failed; the last message is: %s\n", line,
                  adjx_error_message());
    exit(1);
}

static adjx_info_t info(void)
{
    adjx_info_t found = ADJX_INFO_INIT;
    OK(adjx_get_info(&found));
    return found;
}

static void record_ring(MPI_Comm on)
{
    MPI_Comm_rank(on, &rank);
    MPI_Comm_size(on, &size);
    OK(adjx_comm_from_mpi(on, &comm));
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_record(comm, tape));
    OK(adjx_sendrecv_replace(values, shadows, LARGE, ADJX_F64, (rank + 1) % size, 0,
                             (rank + size - 1) % size, 0, comm, NULL));
}

static void check_gradient(MPI_Comm on)
{
    record_ring(on);
    shadows[LARGE - 1] = rank;
    OK(adjx_tape_reverse(tape));
    EXPECT(shadows[LARGE - 1] == (rank + 1) % size);
}

static void no_finalize(void)
{
    OK(adjx_init(NULL));
    check_gradient(MPI_COMM_WORLD);
}

static void late_rank(void)
{
    OK(adjx_init(NULL));
    check_gradient(MPI_COMM_WORLD);
    values[LARGE - 1] = rank == 0 ? 42 : 0;
    if (rank == 0)
        OK(adjx_bsend(values, NULL, LARGE, ADJX_F64, size - 1, 0, comm));
    if (rank == size - 1) {
        usleep(200000); /* the lateness itself */
        OK(adjx_recv(values, NULL, LARGE, ADJX_F64, 0, 0, comm, NULL));
        EXPECT(values[LARGE - 1] == 42);
    }
    OK(adjx_finalize());
}

/* An unreversed tape, and every kind of unfinished message. */
static void loose_ends(void)
{
    static double never_filled[LARGE];
    adjx_request_t request;
    adjx_message_t message;
    OK(adjx_init(NULL));
    record_ring(MPI_COMM_WORLD);
    const int next = (rank + 1) % size;
    OK(adjx_irecv(never_filled, NULL, LARGE, ADJX_F64, ADJX_ANY_SOURCE, 1, comm, &request));
    OK(adjx_isend(values, NULL, LARGE, ADJX_F64, next, 2, comm, &request));
    OK(adjx_issend(values, NULL, 1, ADJX_F64, next, 3, comm, &request));
    for (int i = 0; i < 200; i++)
        OK(adjx_bsend(values, NULL, i == 0 ? LARGE : 1, ADJX_F64, next, 4, comm));
    OK(adjx_mprobe(ADJX_ANY_SOURCE, 4, comm, &message, NULL));
    adjx_win_t win;
    OK(adjx_win_create(shadows, NULL, sizeof shadows, 8, comm, &win));
    OK(adjx_win_fence(0, win));
    OK(adjx_put(values, NULL, LARGE, ADJX_F64, next, 0, LARGE, ADJX_F64, win));
    if (rank == 0)
        OK(adjx_tape_free(&tape));
}

static void restart(void)
{
    double x = 0;
    for (int round = 0; round < 3; round++) {
        adjx_config_t config = ADJX_CONFIG_INIT;
        config.worker = round == 1 ? ADJX_WORKER_OWN : ADJX_WORKER_DEFAULT;
        config.bootstrap = round == 2 ? ADJX_BOOTSTRAP_MPI : ADJX_BOOTSTRAP_DEFAULT;
        OK(adjx_init(&config));
        EXPECT(round != 1 || info().worker == ADJX_WORKER_OWN);
        EXPECT(round != 2 || info().bootstrap == ADJX_BOOTSTRAP_MPI);
        adjx_comm_t stale = comm;
        check_gradient(MPI_COMM_WORLD);
        EXPECT(adjx_send(&x, NULL, 1, ADJX_F64, 0, 0, stale) == ADJX_ERR_HANDLE);
        OK(adjx_finalize());
        FAILS(adjx_send(&x, NULL, 1, ADJX_F64, 0, 0, comm), ADJX_ERR_STATE, "call adjx_init first");
        MPI_Sendrecv_replace(values, LARGE, MPI_DOUBLE, (rank + 1) % size, 0,
                             (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void bad_settings(void)
{
    FAILS(adjx_tape_create(&tape), ADJX_ERR_STATE, "call adjx_init first");
    setenv("ADJX_PROGRESS", "thraed", 1);
    FAILS(adjx_init(NULL), ADJX_ERR_SETTING,
          "ADJX_PROGRESS is \"thraed\"; set it to one of thread|inline");
    if (rank != 0)
        unsetenv("ADJX_PROGRESS");
    FAILS(adjx_init(NULL), rank == 0 ? ADJX_ERR_SETTING : ADJX_ERR_PEER, "rank 0");
    unsetenv("ADJX_PROGRESS");
    setenv("ADJX_WOKRER", "own", 1);
    FAILS(adjx_init(NULL), ADJX_ERR_SETTING, "rename it to ADJX_WORKER");
    unsetenv("ADJX_WOKRER");
    setenv("ADJX_TIMEOUT", "5s", 1);
    FAILS(adjx_init(NULL), ADJX_ERR_SETTING, "a number of seconds");
    unsetenv("ADJX_TIMEOUT");
    FAILS(adjx_init(&(adjx_config_t){0}), ADJX_ERR_SETTING, "ADJX_CONFIG_INIT");
    FAILS(adjx_init(&(adjx_config_t){.size = sizeof(adjx_config_t), .worker = 9}), ADJX_ERR_SETTING,
          "config->worker is 9");
    setenv("ADJX_SOMETHING_OF_THE_APPLICATION", "1", 1);
    no_finalize();
}

static void cannot_borrow(const char *fix)
{
    FAILS(
        adjx_init(&(adjx_config_t){.size = sizeof(adjx_config_t), .worker = ADJX_WORKER_BORROWED}),
        ADJX_ERR_UNSUPPORTED, fix);
    no_finalize();
    EXPECT(info().worker == ADJX_WORKER_OWN && strstr(info().worker_reason, fix) != NULL);
}

static void without_adjx_run(void)
{
    cannot_borrow("start the program with adjx_run");
}

static void another_pml(void)
{
    cannot_borrow("not using pml/ucx");
}

static void funneled(void)
{
    cannot_borrow("MPI_THREAD_MULTIPLE");
}

static void funneled_and_raised(void)
{
    no_finalize();
    EXPECT(info().worker == ADJX_WORKER_BORROWED);
}

static void lazy_endpoints(void)
{
    adjx_stats_t stats = ADJX_STATS_INIT;
    int on_node = 0;
    no_finalize();
    OK(adjx_get_stats(&stats));
    OK(adjx_comm_transport(comm, 0, NULL, &on_node));
    EXPECT(size > 3 && stats.endpoints == 2 && on_node);
    EXPECT(info().bootstrap ==
           (strcmp(info().pmix_version, "none") == 0 ? ADJX_BOOTSTRAP_MPI : ADJX_BOOTSTRAP_PMIX));
}

/* Shared pages count in part. */
static double proportional_mib(void)
{
    char text[4096] = "";
    FILE *const file = fopen("/proc/self/smaps_rollup", "r");
    EXPECT(file != NULL && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    return strtod(strstr(text, "Pss:") + 4, NULL) / 1024;
}

/* A periodic line of ranks, as large as the job. It reports what starting took. */
static void many_ranks(void)
{
    adjx_stats_t stats = ADJX_STATS_INIT;
    adjx_binding_t halo = ADJX_BINDING_NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    double figures[4] = {-MPI_Wtime(), 0, proportional_mib(), 0};
    OK(adjx_init(NULL));
    figures[0] += MPI_Wtime();
    figures[1] = -MPI_Wtime();
    check_gradient(MPI_COMM_WORLD);
    const adjx_cartesian_t block = {sizeof block, 1, {2000}, {1000}, {size}, .is_periodic = {1}};
    OK(adjx_tape_truncate(tape, 0));
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    values[2999] = shadows[0] = rank;
    OK(adjx_apply(halo, (void *[]){values}, (void *[]){shadows}));
    OK(adjx_tape_reverse(tape));
    figures[1] += MPI_Wtime();
    OK(adjx_get_stats(&stats));
    EXPECT(values[999] == (rank + size - 1) % size && shadows[2000] == (rank + 1) % size &&
           stats.endpoints == 2);
    MPI_Barrier(MPI_COMM_WORLD);
    figures[3] = proportional_mib();
    MPI_Allreduce(MPI_IN_PLACE, figures, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("| %d | %.3f | %.3f | %.1f | %.1f |\n", size, figures[0] / size, figures[1] / size,
               figures[2] / size, figures[3] / size);
}

/* For tests/runtime/crash. */
static void crash(void)
{
    adjx_win_t win;
    double *base = NULL;
    size_t bytes = 0;
    no_finalize();
    OK(adjx_win_allocate(1 << 20, 8, comm, &base, NULL, &win));
    OK(adjx_win_shared_query(win, 1 - rank, &bytes, NULL, NULL, NULL));
    EXPECT(bytes != 0 && printf("sharing as process %d\n", getpid()) > 0 && fflush(stdout) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    (void)raise(SIGKILL);
}

/* Only rank 0 reaches MPI_Finalize, which must then abort the job. */
static void absent_rank(void)
{
    setenv("ADJX_TIMEOUT", "1.5", 1);
    OK(adjx_init(NULL));
    if (rank != 0)
        MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 0 is inside MPI for good, so rank 1's MPI_Finalize must abort the job. */
static void skipped_barrier(void)
{
    no_finalize();
    if (rank == 0)
        OK(adjx_barrier(comm));
}

static volatile sig_atomic_t is_continued;

static void note_continued(int signal)
{
    (void)signal;
    is_continued = 1;
}

/* For tests/runtime/paused, which stops the job while rank 1 waits for rank 0. */
static void be_stopped(void)
{
    EXPECT(signal(SIGCONT, note_continued) != SIG_ERR);
    EXPECT(printf("stop process %d\n", getpid()) > 0 && fflush(stdout) == 0);
    while (rank == 0 && !is_continued)
        usleep(1000);
    usleep(rank == 0 ? 100000 : 0); /* the other rank looks at its clock first */
}

static void paused_in_a_wait(void)
{
    no_finalize();
    be_stopped();
    OK(adjx_sendrecv_replace(values, NULL, 1, ADJX_F64, 1 - rank, 0, 1 - rank, 0, comm, NULL));
}

static void paused_in_finalize(void)
{
    no_finalize();
    be_stopped();
    OK(adjx_finalize());
}

static uint64_t endpoints(void)
{
    adjx_stats_t stats = ADJX_STATS_INIT;
    OK(adjx_get_stats(&stats));
    return stats.endpoints;
}

/* The two jobs have met before, so no later communicator needs a new connection. */
static void meet_again_and_again(MPI_Comm between_jobs)
{
    const uint64_t before = endpoints();
    for (int round = 0; round < 5; round++) {
        adjx_comm_t again = ADJX_COMM_NULL;
        int is_inter = 0;
        int own = 0;
        int token = round;
        OK(adjx_comm_from_mpi(between_jobs, &again));
        OK(adjx_comm_rank(again, &own));
        OK(adjx_comm_test_inter(again, &is_inter));
        const int partner = is_inter ? own : own ^ 2;
        OK(adjx_sendrecv_replace(&token, NULL, 1, ADJX_I32, partner, round, partner, round, again,
                                 NULL));
        EXPECT(token == round);
        OK(adjx_comm_free(&again));
    }
    EXPECT(endpoints() == before);
}

static void spawned(void)
{
    char program[4096] = "";
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Comm_get_parent(&other);
    const int is_child = other != MPI_COMM_NULL;
    EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"spawned", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, is_child, &merged);
    OK(adjx_init(NULL));
    double x[] = {1 + is_child, 0, 0, 1}; /* a term, the other job's sum, and their shadows */
    adjx_tape_t tape = ADJX_TAPE_NULL;
    OK(adjx_comm_from_mpi(other, &comm));
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_record(comm, tape));
    OK(adjx_allreduce(&x[0], &x[2], &x[1], &x[3], 1, ADJX_F64, ADJX_SUM, comm));
    OK(adjx_tape_reverse(tape));
    EXPECT(x[1] == 2 * (2 - is_child) && x[2] == 2);
    check_gradient(merged);
    meet_again_and_again(merged);
    meet_again_and_again(other);
    /* One job starts afresh, so the other must not go on with their old connections' counts. */
    MPI_Barrier(merged);
    if (is_child) {
        OK(adjx_finalize());
        OK(adjx_init(NULL));
    }
    check_gradient(merged);
    MPI_Barrier(merged);
    OK(adjx_finalize());
    MPI_Barrier(merged);
    MPI_Comm_free(&merged);
}

static bool is_running(void)
{
    adjx_info_t found = ADJX_INFO_INIT;
    return adjx_get_info(&found) == ADJX_OK;
}

static void two_libraries(void)
{
    FAILS(adjx_finalize_counted(), ADJX_ERR_STATE, "in pairs");
    OK(adjx_init_counted(NULL));
    OK(adjx_init_counted(NULL));
    OK(adjx_finalize_counted());
    check_gradient(MPI_COMM_WORLD);
    OK(adjx_finalize_counted());
    EXPECT(!is_running());

    /* What the application has started is not a library's to end. */
    OK(adjx_init(NULL));
    OK(adjx_init_counted(NULL));
    OK(adjx_finalize_counted());
    check_gradient(MPI_COMM_WORLD);
    OK(adjx_init_counted(NULL));
    OK(adjx_finalize());
    OK(adjx_finalize_counted());
}

static void thresholds(void)
{
    static const char *const wrong[][2] = {
        {"eager", "a whole number"},      {"eager=1,,", "name one of"},
        {"meagre=1", "\"meagre=1\""},     {"eager=-1", "\"eager=-1\""},
        {"eager=129K", "at most 131072"}, {"network.offer=1", "needs shared memory"}};
    adjx_config_t config = ADJX_CONFIG_INIT;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        config.thresholds = wrong[i][0];
        FAILS(adjx_init(&config), ADJX_ERR_SETTING, wrong[i][1]);
    }
    config.thresholds = " Eager = 0, network.packet=16k,credit=1M";
    config.staging_mib = 2;
    OK(adjx_init(&config));
    EXPECT(adjx_get_threshold(4)->shared == 512 << 10); /* a quarter of the staging */
    EXPECT(strcmp(adjx_get_threshold(0)->name, "eager") == 0 && adjx_get_threshold(0)->shared == 0);
    EXPECT(adjx_get_threshold(1)->shared == 32768 && adjx_get_threshold(1)->network == 16384);
    check_gradient(MPI_COMM_WORLD);
    OK(adjx_sendrecv_replace(values, NULL, 1, ADJX_F64, rank, 0, rank, 0, comm, NULL));
    adjx_stats_t stats = ADJX_STATS_INIT;
    OK(adjx_get_stats(&stats));
    EXPECT(stats.eager_sends == 0);
}

/* The launcher has arranged something that rules out MPI_THREAD_MULTIPLE. */
static void without_threads(void)
{
    int level = 0;
    MPI_Query_thread(&level);
    EXPECT(level == MPI_THREAD_SINGLE);
    OK(adjx_init(NULL));
    EXPECT(info().worker == ADJX_WORKER_OWN);
    check_gradient(MPI_COMM_WORLD);
}

static void without_events(void)
{
    OK(adjx_init(NULL));
    EXPECT(!info().worker_has_wakeup);
    check_gradient(MPI_COMM_WORLD);
}

/* Each program of a job gets the shim and the settings, and keeps the site's variables. */
static void exported(void)
{
    OK(adjx_init(NULL));
    EXPECT(info().worker == ADJX_WORKER_BORROWED && info().progress == ADJX_PROGRESS_INLINE);
    EXPECT(getenv("OMPI_EXPECT_SITE") == NULL || getenv("SITE") != NULL);
    check_gradient(MPI_COMM_WORLD);
}

static void uneven_devices(void)
{
    void *memory = NULL;
    adjx_win_t win = ADJX_WIN_NULL;
    size_t bytes = 0;
    if (rank == 0)
        setenv("UCX_TLS", "sm,self", 1);
    OK(adjx_init(NULL));
    check_gradient(MPI_COMM_WORLD);
    OK(adjx_win_allocate(64, 8, comm, &memory, NULL, &win));
    OK(adjx_win_shared_query(win, 1 - rank, &bytes, NULL, NULL, NULL));
    EXPECT(bytes == 64);
}

int main(int argc, char **argv)
{
#define SCENARIO(name) \
    {                  \
#name, name    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(no_finalize),
        SCENARIO(late_rank),
        SCENARIO(loose_ends),
        SCENARIO(restart),
        SCENARIO(bad_settings),
        SCENARIO(without_adjx_run),
        SCENARIO(another_pml),
        SCENARIO(funneled),
        SCENARIO(funneled_and_raised),
        SCENARIO(lazy_endpoints),
        SCENARIO(spawned),
        SCENARIO(crash),
        SCENARIO(many_ranks),
        SCENARIO(absent_rank),
        SCENARIO(skipped_barrier),
        SCENARIO(paused_in_a_wait),
        SCENARIO(paused_in_finalize),
        SCENARIO(two_libraries),
        SCENARIO(thresholds),
        SCENARIO(without_threads),
        SCENARIO(without_events),
        SCENARIO(exported),
        SCENARIO(uneven_devices),
    };
    EXPECT(argc == 2);
    FAILS(adjx_init(NULL), ADJX_ERR_STATE, "MPI_Init");
    int provided = 0;
    if (strstr(argv[1], "funneled") != NULL)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    else
        MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    size_t chosen = 0;
    while (strcmp(scenarios[chosen].name, argv[1]) != 0)
        EXPECT(++chosen < sizeof scenarios / sizeof *scenarios);
    scenarios[chosen].run();
    MPI_Finalize();
    FAILS(adjx_finalize(), ADJX_ERR_STATE, "not running");
    return 0;
}
