/* Shared memory is open to a job's own ranks, and neither to other users nor to forked children. */
#include "harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define OTHER_USERS (S_IRWXG | S_IRWXO)

/* Returns how many System V segments this process has created. */
static int expect_private_segments(void)
{
    int count = 0;
    struct shm_info usage;
    const int last = shmctl(0, SHM_INFO, (struct shmid_ds *)&usage);
    for (int index = 0; index <= last; index++) {
        struct shmid_ds segment;
        if (shmctl(index, SHM_STAT, &segment) < 0 || segment.shm_cpid != getpid())
            continue;
        if ((segment.shm_perm.mode & OTHER_USERS) != 0)
            FAIL("a segment of %zu bytes has mode %o", segment.shm_segsz,
                 segment.shm_perm.mode & ACCESSPERMS);
        count++;
    }
    return count;
}

/* Returns how many files of UCX's or adjx's this process holds open. */
static int expect_private_files(void)
{
    int count = 0;
    DIR *const descriptors = opendir("/proc/self/fd");
    EXPECT(descriptors != NULL);
    for (const struct dirent *entry = NULL; (entry = readdir(descriptors)) != NULL;) {
        char path[4096] = "";
        struct stat file;
        if (readlinkat(dirfd(descriptors), entry->d_name, path, sizeof path - 1) < 0 ||
            (strstr(path, "ucx_shm") == NULL && strstr(path, "memfd:adjx") == NULL))
            continue;
        EXPECT(fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0);
        if ((file.st_mode & OTHER_USERS) != 0)
            FAIL("%s has mode %o", path, file.st_mode & ACCESSPERMS);
        count++;
    }
    EXPECT(closedir(descriptors) == 0);
    return count;
}

/* Passes `count` doubles round the ring, and checks them and their gradient. */
static void check_ring(double *values, size_t count)
{
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    double *const shadows = test_shared_memory(count * sizeof *shadows);
    values[count - 1] = rank;
    OK(adjx_sendrecv_replace(values, shadows, count, ADJX_F64, next, 0, previous, 0, comm, NULL));
    shadows[count - 1] = rank;
    OK(adjx_tape_reverse(tape));
    EXPECT(values[count - 1] == previous && shadows[count - 1] == next);
    clear_tape();
}

TEST(privacy, adjx_memory_is_closed_to_other_users, 0)
{
    for (int round = 0; round < 2; round++)
        check_ring(test_shared_memory(MIB), MIB / sizeof(double));
    EXPECT(expect_private_segments() > 0);
}

/* Messages that pile up make UCX add to its queues. */
TEST(privacy, ucx_queues_are_closed_to_other_users, 2)
{
    enum {
        MESSAGES = 1500,
        BYTES = 1000
    };
    static char data[MESSAGES][BYTES];
    static MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(data[i], BYTES, MPI_BYTE, 1 - rank, i, world, &requests[i]);
    for (int i = MESSAGES; i-- > 0;)
        MPI_Recv((char[BYTES]){0}, BYTES, MPI_BYTE, 1 - rank, i, world, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    (void)expect_private_segments();
    EXPECT(expect_private_files() > 0);
}

TEST(privacy, a_segment_of_the_program_keeps_its_mode, 1)
{
    struct shmid_ds segment;
    const int id = shmget(IPC_PRIVATE, 1, IPC_CREAT | 0660);
    EXPECT(shmctl(id, IPC_STAT, &segment) == 0 && shmctl(id, IPC_RMID, NULL) == 0);
    EXPECT((segment.shm_perm.mode & ACCESSPERMS) == 0660);
}

static void expect_success_of(pid_t child)
{
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

TEST(forks, a_child_gets_a_copy_of_adjx_memory, 0)
{
    int gate[2];
    char signal = 0;
    double *const values = test_shared_memory(MIB);
    values[0] = 1;
    EXPECT(pipe(gate) == 0);
    const pid_t child = fork();
    if (child == 0) {
        const bool is_unchanged = read(gate[0], &signal, 1) == 1 && values[0] == 1;
        memset(values, -1, MIB);
        _exit(!is_unchanged);
    }
    values[0] = 2;
    EXPECT(write(gate[1], &signal, 1) == 1);
    expect_success_of(child);
    EXPECT(values[0] == 2 && values[1] == 0 && close(gate[0]) == 0 && close(gate[1]) == 0);
    check_ring(values, MIB / sizeof *values);
}

static void exit_with_success(int signal)
{
    (void)signal;
    _exit(0);
}

TEST(forks, a_child_cannot_write_to_the_window_of_a_peer, 2)
{
    adjx_win_t win = ADJX_WIN_NULL;
    double *own = NULL;
    double *other = NULL;
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_win_allocate(sizeof *own, sizeof *own, comm, &own, NULL, &win));
    OK(adjx_win_shared_query(win, 1 - rank, NULL, NULL, &other, NULL));
    *own = 1 + rank;
    OK(adjx_win_fence(0, win));
    const pid_t child = fork();
    if (child == 0) {
        if (*other == 2 - rank && signal(SIGSEGV, exit_with_success) != SIG_ERR)
            *(volatile double *)other = -1;
        _exit(1);
    }
    expect_success_of(child);
    OK(adjx_win_fence(0, win));
    EXPECT(*own == 1 + rank);
    OK(adjx_win_free(&win));
}

static void say_goodbye(void)
{
    const double goodbye = -1;
    _exit(adjx_send(&goodbye, NULL, 1, ADJX_F64, 1 - rank, 0, comm) != ADJX_ERR_STATE ||
          adjx_finalize() != ADJX_ERR_STATE);
}

TEST(forks, the_exit_handlers_of_a_child_cannot_use_adjx, 2)
{
    double value = 0;
    check_ring(&value, 1);
    const pid_t child = fork();
    if (child == 0)
        exit(1 + atexit(say_goodbye));
    expect_success_of(child);
    check_ring(&value, 1);
}

/* The leak checker would report what the parent's other threads hold. */
#ifndef __SANITIZE_ADDRESS__
TEST(forks, the_destructors_of_a_child_leave_the_parent_running, 2)
{
    double *const values = test_shared_memory(MIB);
    check_ring(values, MIB / sizeof *values);
    const pid_t child = fork();
    if (child == 0)
        exit(0);
    expect_success_of(child);
    check_ring(values, MIB / sizeof *values);
}
#endif

/* For tests/faults/provoke, which gives it a small /dev/shm. */
TEST(containers, ranks_share_more_than_dev_shm_holds, 0)
{
    double *const values = test_shared_memory(12 * MIB);
    for (int round = 0; round < 2; round++)
        check_ring(values, LARGE);
    EXPECT(stats().mappings > 0);
}
