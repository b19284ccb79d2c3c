/* A forked child runs for a moment before it has its own copy of the shared heap. So nothing that
 * it writes in that moment may lie in the heap: neither its stack, which a coroutine may have taken
 * from malloc, nor the C library's records of threads, which lie on their stacks. */
#include "transports/shim/arena.h"
#include "transports/shim/interpose.h"
#include "transports/shim/snapshot.h"

#include <errno.h>
#include <pthread.h>
#include <pty.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* It lies in private memory. */
typedef struct {
    char stack[1 << 20]; /* the program's handlers for forks run on it too */
    ucontext_t caller;
    ucontext_t callee;
    int (*function)(const void *arguments);
    const void *arguments;
    int result;
} detour_t;

static ADJX_THREAD_LOCAL detour_t *current;

static void run_detour(void)
{
    detour_t *const detour = current;
    detour->result = detour->function(detour->arguments);
}

static int call_on_private_stack(int (*function)(const void *), const void *arguments)
{
    if (!adjx_arena_holds(__builtin_frame_address(0)))
        return function(arguments);
    detour_t *const detour = mmap(NULL, sizeof *detour, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (detour == MAP_FAILED)
        return -1;
    current = detour;
    detour->function = function;
    detour->arguments = arguments;
    (void)getcontext(&detour->callee);
    detour->callee.uc_stack = (stack_t){.ss_sp = detour->stack, .ss_size = sizeof detour->stack};
    detour->callee.uc_link = &detour->caller;
    makecontext(&detour->callee, run_detour, 0);
    (void)swapcontext(&detour->caller, &detour->callee);
    const int result = detour->result;
    const int error = errno;
    (void)munmap(detour, sizeof *detour);
    errno = error;
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names */

static int call_fork(const void *unused)
{
    (void)unused;
    ADJX_FIND_IN_LIBC(fork)
    return real();
}

ADJX_EXPORT pid_t fork(void)
{
    return call_on_private_stack(call_fork, NULL);
}

#if __GLIBC_PREREQ(2, 34)
/* It runs no handlers by itself. */
static int call_bare_fork(const void *unused)
{
    (void)unused;
    ADJX_FIND_IN_LIBC(_Fork)
    adjx_snapshot_before_fork();
    const pid_t child = real();
    (child == 0 ? adjx_snapshot_in_child : adjx_snapshot_in_parent)();
    return child;
}

ADJX_EXPORT pid_t _Fork(void)
{
    return call_on_private_stack(call_bare_fork, NULL);
}
#endif

/* These two fork inside the C library, where the function above is not seen. */

typedef struct {
    int *terminal;
    char *name;
    const struct termios *settings;
    const struct winsize *size;
} forkpty_arguments_t;

static int call_forkpty(const void *arguments)
{
    ADJX_FIND_IN_LIBC(forkpty)
    const forkpty_arguments_t *const given = arguments;
    return real(given->terminal, given->name, given->settings, given->size);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the C library's signature */
ADJX_EXPORT int forkpty(int *terminal, char *name, const struct termios *settings,
                        const struct winsize *size)
{
    return call_on_private_stack(call_forkpty,
                                 &(forkpty_arguments_t){terminal, name, settings, size});
}

static int call_daemon(const void *arguments)
{
    ADJX_FIND_IN_LIBC(daemon)
    const int *const given = arguments;
    return real(given[0], given[1]);
}

ADJX_EXPORT int daemon(int keeps_folder, int keeps_streams)
{
    return call_on_private_stack(call_daemon, (const int[]){keeps_folder, keeps_streams});
}

/* In place of a stack in the heap, the thread gets one of the same size from the C library. */
ADJX_EXPORT int pthread_attr_setstack(pthread_attr_t *attributes, void *stack, size_t bytes)
{
    ADJX_FIND_IN_LIBC(pthread_attr_setstack)
    return adjx_arena_holds(stack) ? pthread_attr_setstacksize(attributes, bytes)
                                   : real(attributes, stack, bytes);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
