#include "progress/census.h"

#include "progress/thread.h"
#include "transports/ucx/worker.h"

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
    THREADS_KEPT = 256
};

/* The newest threads of some kind. */
typedef struct {
    atomic_uint count;
    _Atomic pid_t ids[THREADS_KEPT];
} thread_list_t;

ADJX_THREAD_LOCAL bool adjx_census_knows_my_calls;
ADJX_THREAD_LOCAL bool adjx_census_knows_my_mpi;

static atomic_uint adjx_callers;
static thread_list_t callers; /* of adjx or of MPI */
static thread_list_t older_than_adjx;

/* Returns how many threads the list has had before. */
static unsigned add(thread_list_t *list, pid_t thread)
{
    const unsigned earlier = atomic_fetch_add(&list->count, 1);
    atomic_store(&list->ids[earlier % THREADS_KEPT], thread);
    return earlier;
}

static bool holds(const thread_list_t *list, pid_t thread)
{
    for (size_t i = 0; i < THREADS_KEPT; i++)
        if (atomic_load_explicit(&list->ids[i], memory_order_relaxed) == thread)
            return true;
    return false;
}

static void note_thread(void)
{
    const bool is_new = !adjx_census_knows_my_calls && !adjx_census_knows_my_mpi;
    if (is_new && add(&callers, gettid()) != 0)
        adjx_worker_guard_all_polls();
}

void adjx_census_note_caller(void)
{
    note_thread();
    adjx_census_knows_my_calls = true;
    atomic_fetch_add(&adjx_callers, 1);
}

void adjx_census_note_mpi_user(void)
{
    if (!adjx_thread_is_current())
        note_thread();
    adjx_census_knows_my_mpi = true;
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

typedef enum {
    RUNNING,
    WAKES_BY_ITSELF,
    WAITS_FOR_DESCRIPTOR,
    WAITS_FOR_THREAD /* or has ended */
} thread_state_t;

/* The file says "running", or gives a system call's number and then its arguments. */
static thread_state_t state_of(pid_t thread)
{
    enum {
        FUTEX_TIMEOUT_ARGUMENT = 4
    };
    thread_file_t file = read_thread_file(thread, "syscall");
    char *rest = NULL;
    const long call = strtol(file.text, &rest, 10);
    if (rest == file.text)
        return file.is_gone ? WAITS_FOR_THREAD : RUNNING;
    unsigned long timeout = 0;
    for (int argument = 0; argument < FUTEX_TIMEOUT_ARGUMENT; argument++)
        timeout = strtoul(rest, &rest, 16);
#ifdef SYS_epoll_wait
    if (call == SYS_epoll_wait || call == SYS_poll)
        return WAITS_FOR_DESCRIPTOR;
#endif
    if (call == SYS_epoll_pwait || call == SYS_ppoll)
        return WAITS_FOR_DESCRIPTOR;
    return call == SYS_futex && timeout == 0 ? WAITS_FOR_THREAD : WAKES_BY_ITSELF;
}

/* Returns false if the threads cannot be listed. */
static bool visit_other_threads(void (*visit)(pid_t thread, void *data), void *data)
{
    DIR *const folder = opendir("/proc/self/task");
    if (folder == NULL)
        return false;
    const pid_t self = gettid();
    for (const struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread != 0 && thread != self)
            visit(thread, data);
    }
    (void)closedir(folder);
    return true;
}

static void add_to_list(pid_t thread, void *list)
{
    (void)add(list, thread);
}

void adjx_census_open(void)
{
    (void)visit_other_threads(add_to_list, &older_than_adjx);
}

/* A thread that waits for a descriptor may be woken from outside the process. Those that are older
 * than adjx are taken for the libraries' helpers, which never call adjx. */
static void count_thread(pid_t thread, void *data)
{
    adjx_census_t *const census = data;
    const thread_state_t state = state_of(thread);
    if (state == WAITS_FOR_THREAD ||
        (state == WAITS_FOR_DESCRIPTOR && holds(&older_than_adjx, thread)) ||
        strcmp(read_thread_file(thread, "comm").text, ADJX_THREAD_NAME "\n") == 0)
        return;
    census->may_any_call = true;
    census->is_any_awake |= state != WAITS_FOR_DESCRIPTOR;
    census->is_any_caller_running |= state == RUNNING && holds(&callers, thread);
}

adjx_census_t adjx_census_take(void)
{
    adjx_census_t census = {.may_any_call = atomic_load(&adjx_callers) > 1};
    return visit_other_threads(count_thread, &census) ? census : (adjx_census_t){true, true, true};
}
