/* Usage: PROGRAM [SUITE | TEST]...   With no names, every test runs. */
#include "harness.h"

#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    FLAGS = 8,
    MOST_BLOCKS = 1 << 16
};

int rank;
int size;
MPI_Comm world;
adjx_comm_t comm;
adjx_tape_t tape;
adjx_info_t info = ADJX_INFO_INIT;

static test_t *first_test;
static test_t **last_test = &first_test;
static const test_t *current;
static _Thread_local char context[256];
static void *blocks[MOST_BLOCKS];
static size_t block_count;
static void *shared_blocks[MOST_BLOCKS];
static size_t shared_block_count;
static atomic_int *flags;

void register_test(test_t *test)
{
    *last_test = test;
    last_test = &test->next;
}

void set_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "FAILED %s [%s] on rank %d of %d\n  %s:%d: %s\n",
                  current != NULL ? current->name : "start-up", context, rank, size, file, line,
                  text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *test_memory(size_t bytes)
{
    EXPECT(block_count < MOST_BLOCKS);
    void *const block = calloc(bytes + 1, 1);
    EXPECT(block != NULL);
    return blocks[block_count++] = block;
}

void *test_shared_memory(size_t bytes)
{
    EXPECT(shared_block_count < MOST_BLOCKS);
    OK(adjx_mem_alloc(bytes, &shared_blocks[shared_block_count]));
    return memset(shared_blocks[shared_block_count++], 0, bytes);
}

bool shares_memory(void)
{
    const char *const transport = getenv("EXPECT_TRANSPORT");
    return getenv("ADJX_SHARING") == NULL &&
           (transport == NULL || strstr(transport, "tcp") == NULL);
}

void raise_flag(int flag)
{
    atomic_store(&flags[flag], 1);
}

bool await_flag(int flag, double patience)
{
    const double deadline = seconds() + patience;
    while (!atomic_load(&flags[flag]) && seconds() < deadline)
        (void)sched_yield();
    return atomic_load(&flags[flag]);
}

static void run_test(const test_t *test)
{
    current = test;
    context[0] = '\0';
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    for (int flag = 0; rank == 0 && flag < FLAGS; flag++)
        atomic_store(&flags[flag], 0);
    OK(adjx_comm_from_mpi(world, &comm));
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_record(comm, tape));
    test->run();
    if (tape != ADJX_TAPE_NULL)
        OK(adjx_tape_free(&tape));
    if (comm != ADJX_COMM_NULL)
        OK(adjx_comm_free(&comm));
    while (shared_block_count > 0)
        OK(adjx_mem_free(shared_blocks[--shared_block_count]));
    while (block_count > 0)
        free(blocks[--block_count]);
}

static bool is_selected(const test_t *test, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], test->suite) == 0 || strcmp(argv[i], test->name) == 0)
            return true;
    return argc == 1;
}

/* The launcher says what it arranged, so a silent fallback fails the run. */
static void check_setup(int job_rank, int job_size)
{
    const char *const worker = getenv("EXPECT_WORKER");
    const char *const progress = getenv("ADJX_PROGRESS");
    const char *const transport = getenv("EXPECT_TRANSPORT");
    if (worker != NULL)
        EXPECT(strcmp(worker, info.worker == ADJX_WORKER_BORROWED ? "borrowed" : "own") == 0);
    if (getenv("EXPECT_PATCHED_MPI") != NULL && info.worker == ADJX_WORKER_BORROWED)
        EXPECT(strcmp(info.worker_reason, "Open MPI offers its worker") == 0 &&
               !info.worker_has_wakeup);
    if (progress != NULL)
        EXPECT((strcmp(progress, "inline") == 0) == (info.progress == ADJX_PROGRESS_INLINE));
    if (transport == NULL)
        return;
    const char *name = NULL;
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    OK(adjx_comm_transport(comm, (job_rank + 1) % job_size, &name, NULL));
    if (strstr(transport, name) == NULL)
        FAIL("the transport is %s, not one of %s", name, transport);
    OK(adjx_comm_free(&comm));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void on_mpi_error(MPI_Comm *where, int *code, ...)
{
    (void)where;
    FAIL("MPI failed with code %d", *code);
}

int main(int argc, char **argv)
{
    int job_rank = 0;
    int job_size = 0;
    int provided = 0;
    const char *const level = getenv("TEST_THREAD_LEVEL");
    if (level != NULL)
        MPI_Init_thread(&argc, &argv, (int)strtol(level, NULL, 10), &provided);
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &job_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job_size);
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    EXPECT(level == NULL || provided >= strtol(level, NULL, 10));
    OK(adjx_init(NULL));
    OK(adjx_get_info(&info));
    check_setup(job_rank, job_size);

    MPI_Win window = MPI_WIN_NULL;
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Aint bytes = FLAGS * sizeof *flags;
    int unit = 1;
    MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, node, &flags, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &flags);

    int passed = 0;
    int skipped = 0;
    for (const test_t *test = first_test; test != NULL; test = test->next) {
        if (!is_selected(test, argc, argv))
            continue;
        if (test->ranks > job_size) {
            if (job_rank == 0)
                printf("skipped %s: it needs %d ranks\n", test->name, test->ranks);
            skipped++;
            continue;
        }
        if (job_rank == 0)
            printf("%s\n", test->name);
        (void)fflush(stdout);
        MPI_Comm_split(MPI_COMM_WORLD,
                       test->ranks == 0 || job_rank < test->ranks ? 0 : MPI_UNDEFINED, 0, &world);
        if (world != MPI_COMM_NULL) {
            run_test(test);
            MPI_Comm_free(&world);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        passed++;
    }
    EXPECT(passed > 0);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
    OK(adjx_finalize());
    if (job_rank == 0)
        printf("%d passed, %d skipped\n", passed, skipped);
    return MPI_Finalize();
}
