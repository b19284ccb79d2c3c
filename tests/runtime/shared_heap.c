/* Under adjx_run --shared-heap. */
#include "../growth/usage.h"
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

void *new_in_cxx(size_t bytes) __asm__("_Znwm");

static bool is_shared(const void *block)
{
    char line[512];
    bool is_found = false;
    FILE *const maps = fopen("/proc/self/maps", "r");
    EXPECT(maps != NULL);
    while (fgets(line, sizeof line, maps) != NULL) {
        char *end = NULL;
        is_found |= strstr(line, "adjx-heap") != NULL &&
                    (uintptr_t)block >= strtoull(line, &end, 16) &&
                    (uintptr_t)block < strtoull(end + 1, NULL, 16);
    }
    EXPECT(fclose(maps) == 0);
    return is_found;
}

static bool holds_only(const char *block, char byte, size_t bytes)
{
    return block[0] == byte && memcmp(block, block + 1, bytes - 1) == 0;
}

static char *filled(char byte, size_t bytes)
{
    char *const block = malloc(bytes);
    EXPECT(block != NULL);
    return memset(block, byte, bytes);
}

TEST(heap, every_way_to_allocate_is_served, 0)
{
    void *aligned = NULL;
    EXPECT(posix_memalign(&aligned, MIB, MIB) == 0 && (uintptr_t)aligned % MIB == 0);
    void *const blocks[] = {aligned,        malloc(4096),           calloc(MIB, 1),
                            valloc(MIB),    aligned_alloc(64, MIB), realloc(malloc(8), MIB),
                            new_in_cxx(MIB)};
    EXPECT(holds_only(blocks[2], 0, MIB) && malloc_usable_size(blocks[1]) >= 4096);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        set_context("way %zu", i);
        EXPECT(is_shared(blocks[i]));
        free(blocks[i]);
    }
    char *const small = filled(1, 100);
    const volatile size_t huge = SIZE_MAX / 2;
    EXPECT(!is_shared(small) && posix_memalign(&aligned, 24, 8) == EINVAL);
    void *const refused = calloc(huge, 4);
    EXPECT(refused == NULL && errno == ENOMEM);
    free(refused);
    free(small);
}

TEST(heap, messages_in_it_are_read_in_place, 2)
{
    double *const x = ramp(LARGE, rank, 1);
    double *const y = ramp(LARGE, 0, 0);
    double *const dx = ramp(LARGE, 0, 0);
    adjx_stats_t before = stats();
    for (int round = 1; round <= 3; round++) {
        double *const dy = ramp(LARGE, rank, 2);
        before = stats();
        OK(adjx_sendrecv(x, dx, LARGE, ADJX_F64, 1 - rank, 0, y, dy, LARGE, ADJX_F64, 1 - rank, 0,
                         comm, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT_ARRAYS(y, ramp(LARGE, 1 - rank, 1), LARGE, 0);
        EXPECT_ARRAYS(dx, ramp(LARGE, round * (1 - rank), 2 * round), LARGE, 0);
        EXPECT(dot(dy, dy, LARGE) == 0);
        clear_tape();
    }
    const adjx_stats_t after = stats();
    EXPECT(after.direct_sends == before.direct_sends + 1);
    EXPECT(after.direct_adjoints + after.withdrawn_adjoints ==
           before.direct_adjoints + before.withdrawn_adjoints + 1);
}

static atomic_bool is_over;

static void *churn(void *name)
{
    uint64_t state = (uintptr_t)name;
    const char byte = (char)state;
    size_t bytes = 1;
    char *block = filled(byte, bytes);
    for (int round = 0; round < 300 || !is_over; round++) {
        const size_t next = 1 + next_random(&state) % ((size_t)2 << next_random(&state) % 20);
        char *const zeros = calloc(next, 1);
        char *const moved = realloc(block, next);
        EXPECT(zeros != NULL && moved != NULL && holds_only(zeros, 0, next));
        EXPECT(holds_only(moved, byte, next < bytes ? next : bytes));
        block = memset(moved, byte, bytes = next);
        free(memset(zeros, byte, next));
    }
    free(block);
    return NULL;
}

/* Each side overwrites its own copy before the other looks. */
static void check_fork(char *block, size_t bytes, char byte)
{
    int gate[2];
    int status = -1;
    char signal = 0;
    EXPECT(pipe(gate) == 0);
    memset(block, byte, bytes);
    const pid_t child = fork();
    if (child == 0) {
        const bool is_unchanged = read(gate[0], &signal, 1) == 1 && holds_only(block, byte, bytes);
        memset(block, -1, bytes);
        const bool allocates = holds_only(calloc(bytes, 1), 0, bytes) && filled(-1, 64 * MIB);
        free(block);
        _exit(!is_unchanged || !allocates);
    }
    memset(block, byte + 1, bytes);
    EXPECT(write(gate[1], &signal, 1) == 1 && waitpid(child, &status, 0) == child && status == 0);
    EXPECT(holds_only(block, (char)(byte + 1), bytes));
    EXPECT(close(gate[0]) == 0 && close(gate[1]) == 0);
}

TEST(heap, a_child_gets_a_copy_while_threads_allocate, 1)
{
    pthread_t threads[3];
    char *const block = filled(0, 3 * MIB);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)) == 0);
    for (char byte = 1; byte < 6; byte++)
        check_fork(block, 3 * MIB, byte);
    EXPECT(system("exit 7") == 7 << 8); /* NOLINT(cert-env33-c): it is what is tested */
    is_over = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    EXPECT(is_shared(block));
    free(block);
}

TEST(heap, a_fork_touches_no_unused_page, 1)
{
    char *const block = malloc(1024 * MIB);
    const double before = mib_of("VmRSS:");
    check_fork(block, MIB, 1);
    EXPECT(is_shared(block) && mib_of("VmRSS:") - before < 64);
    free(block);
}

static void expect_success_of(pid_t child)
{
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static pid_t (*way_to_fork)(void);

static void fork_with_data_on_the_stack(void)
{
    char local[4096];
    memset(local, 1, sizeof local);
    const pid_t child = way_to_fork();
    if (child == 0) {
        const bool is_unchanged = holds_only(local, 1, sizeof local);
        memset(local, 2, sizeof local);
        _exit(!is_unchanged);
    }
    expect_success_of(child);
    EXPECT(holds_only(local, 1, sizeof local));
}

static int terminal = -1;

static pid_t fork_with_a_terminal(void)
{
    return forkpty(&terminal, NULL, NULL, NULL);
}

TEST(heap, a_coroutine_on_a_stack_from_malloc_can_fork, 1)
{
    pid_t (*const ways[])(void) = {fork, _Fork, fork_with_a_terminal};
    ucontext_t caller;
    ucontext_t coroutine;
    char *const stack = test_memory(MIB);
    EXPECT(is_shared(stack));
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        set_context("way %zu", i);
        way_to_fork = ways[i];
        EXPECT(getcontext(&coroutine) == 0);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = MIB};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, fork_with_data_on_the_stack, 0);
        EXPECT(swapcontext(&caller, &coroutine) == 0);
    }
    EXPECT(close(terminal) == 0);
}

static void *fork_in_a_thread(void *unused)
{
    fork_with_data_on_the_stack();
    return unused;
}

TEST(heap, a_thread_on_a_stack_from_malloc_can_fork, 1)
{
    pthread_t thread;
    pthread_attr_t attributes;
    way_to_fork = fork;
    EXPECT(pthread_attr_init(&attributes) == 0 &&
           pthread_attr_setstack(&attributes, test_memory(MIB), MIB) == 0);
    EXPECT(pthread_create(&thread, &attributes, fork_in_a_thread, NULL) == 0);
    EXPECT(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
}

static void exit_with_success(int signal)
{
    (void)signal;
    _exit(0);
}

static _Noreturn void succeed_if_a_store_faults(volatile char *address)
{
    (void)signal(SIGSEGV, exit_with_success);
    *address = 2;
    _exit(1);
}

TEST(heap, a_child_of_a_bare_clone_cannot_reach_it, 1)
{
    char *const block = test_memory(MIB);
    const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
    if (child == 0)
        succeed_if_a_store_faults(block);
    expect_success_of(child);
    EXPECT(block[0] == 0);
}

TEST(heap, a_guard_page_stays_one_in_the_child, 1)
{
    const size_t page = (size_t)getpagesize();
    char *const block = memset(valloc(MIB), 1, MIB);
    EXPECT(is_shared(block) && mprotect(block + page, page, PROT_NONE) == 0);
    const pid_t child = fork();
    if (child == 0) {
        block[0] = block[2 * page] = 2;
        succeed_if_a_store_faults(block + page);
    }
    expect_success_of(child);
    EXPECT(mprotect(block + page, page, PROT_READ | PROT_WRITE) == 0 && holds_only(block, 1, MIB));
    free(block);
}

/* At any instant, each counter is ahead of the next by at most 1. The last is not in the heap. */
static atomic_long *counters[3];

static void *count_up(void *blocks_signals)
{
    sigset_t all;
    if (blocks_signals != NULL)
        EXPECT(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
    for (long count = 1; !is_over; count++)
        for (size_t i = 0; i < COUNT_OF(counters); i++)
            *counters[i] = count;
    return NULL;
}

static void *sleep_until_told(void *gate)
{
    /* A handled signal would end this call early, even with SA_RESTART. */
    EXPECT(poll(&(struct pollfd){*(int *)gate, POLLIN, 0}, 1, -1) == 1);
    return NULL;
}

static void fork_beside_a_writer(bool blocks_signals)
{
    static atomic_long outside;
    pthread_t writer;
    pthread_t sleeper;
    int gate[2];
    char *const block = memset(test_memory(16 * MIB), 0, 16 * MIB);
    counters[0] = (atomic_long *)(block + 16 * MIB) - 1;
    counters[1] = (atomic_long *)block;
    counters[2] = &outside;
    outside = 0;
    is_over = false;
    EXPECT(pipe(gate) == 0 && pthread_create(&sleeper, NULL, sleep_until_told, gate) == 0);
    EXPECT(pthread_create(&writer, NULL, count_up, blocks_signals ? block : NULL) == 0);
    for (int round = 0; round < 5; round++) {
        for (const long seen = outside; outside == seen;)
            (void)sched_yield();
        const pid_t child = fork();
        if (child == 0)
            _exit(*counters[0] < *counters[1] || *counters[1] < outside ||
                  *counters[0] > outside + 1);
        expect_success_of(child);
    }
    is_over = true;
    EXPECT(write(gate[1], "", 1) == 1 && pthread_join(sleeper, NULL) == 0);
    EXPECT(pthread_join(writer, NULL) == 0 && close(gate[0]) == 0 && close(gate[1]) == 0);
}

TEST(heap, a_child_sees_one_instant_of_a_writing_thread, 1)
{
    fork_beside_a_writer(false);
}

TEST(heap, a_child_sees_one_instant_of_a_thread_that_blocks_signals, 1)
{
    fork_beside_a_writer(true);
}

TEST(heap, discarded_pages_read_as_zeros, 1)
{
    char *const block = memset(valloc(3 * MIB), 1, 3 * MIB);
    EXPECT(is_shared(block) && madvise(block + MIB, MIB, MADV_DONTNEED) == 0);
    EXPECT(holds_only(block, 1, MIB) && holds_only(block + MIB, 0, MIB));
    EXPECT(madvise(block, MIB, MADV_FREE) == 0 && holds_only(block + 2 * MIB, 1, MIB));
    free(block);
}

/* In the later rounds, the peer reads the heap's file and not this rank's addresses. */
TEST(heap, a_peer_sees_what_is_stored_in_remapped_pages, 2)
{
    char *const block = memset(valloc(MIB), 9, MIB);
    char *const received = test_memory(MIB);
    for (char round = 1; round <= 4; round++) {
        EXPECT(round % 2 == 1 || munmap(block, MIB) == 0);
        EXPECT(mmap(block, MIB, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
                    0) == block);
        EXPECT(holds_only(block, 0, MIB));
        OK(adjx_sendrecv(memset(block, round, MIB), NULL, MIB, ADJX_BYTE, 1 - rank, 0, received,
                         NULL, MIB, ADJX_BYTE, 1 - rank, 0, comm, NULL));
        EXPECT(holds_only(received, round, MIB));
    }
    free(block);
}

static void expect_on_stderr(void (*action)(void), const char *words)
{
    char message[512] = "";
    FILE *const captured = tmpfile();
    const int errors = dup(STDERR_FILENO);
    EXPECT(captured != NULL && dup2(fileno(captured), STDERR_FILENO) == STDERR_FILENO);
    action();
    EXPECT(dup2(errors, STDERR_FILENO) == STDERR_FILENO && close(errors) == 0);
    EXPECT(pread(fileno(captured), message, sizeof message - 1, 0) > 0 && fclose(captured) == 0);
    EXPECT(strstr(message, words) != NULL);
}

static void try_to_move_pages(void)
{
    char *const block = valloc(MIB);
    EXPECT(mremap(block, MIB, 2 * MIB, MREMAP_MAYMOVE) == MAP_FAILED && errno == EINVAL);
    free(block);
}

TEST(heap, moving_its_pages_is_refused_with_a_reason, 1)
{
    expect_on_stderr(try_to_move_pages, "--shared-heap");
}

/* The filter imitates a container that forbids ptrace. It binds only this thread and its children.
 */
static void *fork_without_ptrace(void *unused)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {COUNT_OF(rules), rules};
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
           prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) == 0);
    check_fork(test_memory(MIB), MIB, 1);
    return unused;
}

static void fork_in_a_thread_without_ptrace(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, fork_without_ptrace, NULL) == 0 &&
           pthread_join(thread, NULL) == 0);
}

TEST(heap, a_fork_says_so_if_it_cannot_pause_threads, 1)
{
    expect_on_stderr(fork_in_a_thread_without_ptrace, "cannot pause the other threads");
}

/* A shell's redirection can replace any descriptor. */
TEST(lost_heap, a_child_gets_its_copy_without_the_descriptor, 1)
{
    char *const block = filled(0, MIB);
    int replaced = -1;
    for (int file = 0; file < 1024; file++) {
        char path[64];
        char target[64] = "";
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "adjx-heap") != NULL)
            replaced = dup2(open("/dev/null", O_RDONLY), file);
    }
    EXPECT(replaced >= 0);
    check_fork(block, MIB, 1);
    free(block);
}

/* With 32 MiB. */
TEST(small_heap, a_full_heap_leaves_ordinary_memory, 2)
{
    char *blocks[48];
    size_t shared = 0;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        shared += is_shared(blocks[i] = filled((char)(i + rank), MIB));
    EXPECT(shared > 0 && shared < 32 && stats().shared_heap_bytes == 32 * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        OK(adjx_sendrecv_replace(blocks[i], NULL, MIB, ADJX_BYTE, 1 - rank, 0, 1 - rank, 0, comm,
                                 NULL));
        blocks[i] = realloc(blocks[i], 2 * MIB);
        EXPECT(blocks[i] != NULL && holds_only(blocks[i], (char)(i + 1 - rank), MIB));
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

/* From before MPI_Init until after MPI_Finalize. */
static char *lifelong;

__attribute__((constructor)) static void allocate_early(void)
{
    lifelong = filled(9, MIB);
}

__attribute__((destructor)) static void free_late(void)
{
    if (!is_shared(lifelong) || !holds_only(lifelong, 9, MIB))
        abort();
    free(lifelong);
}
