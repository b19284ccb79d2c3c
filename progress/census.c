#include "progress/census.h"

#include "progress/thread.h"
#include "transports/worker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MPI_USERS_KEPT = 256 /* the newest */
};

ADJX_THREAD_LOCAL bool adjx_census_knows_my_calls;
ADJX_THREAD_LOCAL bool adjx_census_knows_my_mpi;

static atomic_uint threads;
static atomic_uint callers;
static atomic_uint mpi_user_count;
static _Atomic pid_t mpi_users[MPI_USERS_KEPT];

static void note_thread(void)
{
    const bool is_new = !adjx_census_knows_my_calls && !adjx_census_knows_my_mpi;
    if (is_new && atomic_fetch_add(&threads, 1) != 0)
        adjx_worker_guard_all_polls();
}

void adjx_census_note_caller(void)
{
    note_thread();
    adjx_census_knows_my_calls = true;
    atomic_fetch_add(&callers, 1);
}

void adjx_census_note_mpi_user(void)
{
    if (!adjx_thread_is_current()) {
        note_thread();
        atomic_store(&mpi_users[atomic_fetch_add(&mpi_user_count, 1) % MPI_USERS_KEPT], gettid());
    }
    adjx_census_knows_my_mpi = true;
}

bool adjx_census_has_several_callers(void)
{
    return atomic_load(&callers) > 1;
}

static bool is_mpi_user(pid_t thread)
{
    for (size_t i = 0; i < MPI_USERS_KEPT; i++)
        if (atomic_load_explicit(&mpi_users[i], memory_order_relaxed) == thread)
            return true;
    return false;
}

typedef struct {
    char text[256]; /* empty if the file cannot be read */
    bool is_gone;
} thread_file_t;

static thread_file_t read_thread_file(pid_t thread, const char *name)
{
    thread_file_t file = {"", false};
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || read(descriptor, file.text, sizeof file.text - 1) < 0)
        file.is_gone = errno == ESRCH || (errno == ENOENT && tgkill(getpid(), thread, 0) != 0);
    if (descriptor >= 0)
        (void)close(descriptor);
    return file;
}

/* The file says "running", or gives a system call's number and then its arguments. */
static bool is_asleep(pid_t thread)
{
    enum {
        FUTEX_TIMEOUT_ARGUMENT = 4
    };
    thread_file_t file = read_thread_file(thread, "syscall");
    char *rest = NULL;
    const long call = strtol(file.text, &rest, 10);
    if (rest == file.text)
        return file.is_gone;
    unsigned long timeout = 0;
    for (int argument = 0; argument < FUTEX_TIMEOUT_ARGUMENT; argument++)
        timeout = strtoul(rest, &rest, 16);
#ifdef SYS_epoll_wait
    if (call == SYS_epoll_wait || call == SYS_poll)
        return true;
#endif
    return call == SYS_epoll_pwait || call == SYS_ppoll || (call == SYS_futex && timeout == 0);
}

adjx_awake_t adjx_census_find_awake(void)
{
    DIR *const folder = opendir("/proc/self/task");
    if (folder == NULL)
        return (adjx_awake_t){.has_stranger = true};
    adjx_awake_t awake = {false, false};
    const pid_t self = gettid();
    for (const struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread != 0 && thread != self && !is_asleep(thread) &&
            strcmp(read_thread_file(thread, "comm").text, ADJX_THREAD_NAME "\n") != 0)
            *(is_mpi_user(thread) ? &awake.has_mpi_user : &awake.has_stranger) = true;
    }
    (void)closedir(folder);
    return awake;
}
