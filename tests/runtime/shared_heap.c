/* Under adjx_run --shared-heap. */
#include "../growth/usage.h"
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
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
