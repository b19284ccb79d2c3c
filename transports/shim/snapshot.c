/* The kernel copies private memory at one instant. To match that, the other threads are paused from
 * the copy until the child exists. jemalloc is locked meanwhile, and UCX's hooks on mmap may
 * allocate. Hence the bare system calls. */
#include "transports/shim/snapshot.h"

#include "core/base/compiler.h"
#include "transports/shim/arena.h"
#include "transports/shim/pause.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* fork takes the C library's lock on its list of streams, so no paused thread may hold that. The
 * lock is recursive, and also lets only one thread at a time use `snapshot`. */
void adjx_lock_streams(void) __asm__("_IO_list_lock");
void adjx_unlock_streams(void) __asm__("_IO_list_unlock");
void adjx_reset_streams_lock(void) __asm__("_IO_list_resetlock");

static struct {
    adjx_arena_t arena;
    char *copy; /* MAP_FAILED if there is none */
    bool has_paused;
    sigset_t signals; /* that the caller had blocked */
} snapshot;

static void say(const char *message)
{
    (void)!write(STDERR_FILENO, message, strlen(message));
}

/* Reading a page that was never touched would allocate it. Only the file knows which those are. */
static void copy_touched_pages(const char *from, int file, size_t bytes)
{
    for (size_t end = 0; end < bytes;) {
        const size_t start =
            file < 0 ? 0 : adjx_min((size_t)lseek(file, (off_t)end, SEEK_DATA), bytes);
        end = adjx_min((size_t)lseek(file, (off_t)start, SEEK_HOLE), bytes);
        memcpy(snapshot.copy + start, from + start, end - start);
    }
}

static void take_copy(void)
{
    snapshot.arena = adjx_arena_describe();
    const adjx_shared_heap_t *const heap = &snapshot.arena.heap;
    const size_t bytes = snapshot.arena.used_bytes;
    /* A second mapping of the heap can read the pages that the program has protected too. */
    char *const view = (char *)syscall(SYS_mremap, heap->base, 0L, bytes, MREMAP_MAYMOVE);
    if (view == MAP_FAILED)
        return;
    if (mprotect(view, bytes, PROT_READ) == 0)
        snapshot.copy = (char *)syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
    if (snapshot.copy != MAP_FAILED)
        copy_touched_pages(view, heap->descriptor, bytes);
    (void)syscall(SYS_munmap, view, bytes);
}

static void advise_heap(int advice)
{
    (void)syscall(SYS_madvise, snapshot.arena.heap.base, snapshot.arena.heap.bytes, advice);
}

void adjx_snapshot_before_fork(void)
{
    static bool has_warned;
    const int error = errno;
    sigset_t all;
    (void)sigfillset(&all);
    adjx_lock_streams();
    (void)pthread_sigmask(SIG_SETMASK, &all, &snapshot.signals);
    snapshot.arena = adjx_arena_describe();
    snapshot.copy = MAP_FAILED;
    snapshot.has_paused = snapshot.arena.used_bytes != 0;
    if (snapshot.has_paused && !adjx_pause_threads(take_copy) && snapshot.arena.is_in_use &&
        !has_warned) {
        has_warned = true;
        say("adjx: fork cannot pause the other threads, because ptrace is forbidden or a debugger "
            "is attached; what they write meanwhile may reach the child's copy of the heap only in "
            "part; run without --shared-heap if the child reads that\n");
    }
    /* The C library may read the heap in the child, before the copy is in place. */
    advise_heap(MADV_DOFORK);
    errno = error;
}

void adjx_snapshot_in_parent(void)
{
    const int error = errno;
    advise_heap(MADV_DONTFORK);
    if (snapshot.has_paused)
        adjx_resume_threads();
    if (snapshot.copy != MAP_FAILED)
        (void)syscall(SYS_munmap, snapshot.copy, snapshot.arena.used_bytes);
    (void)pthread_sigmask(SIG_SETMASK, &snapshot.signals, NULL);
    adjx_unlock_streams();
    errno = error;
}

/* Replaces the heap by the copy between two offsets. */
static void move_in(size_t start, size_t end, int protection)
{
    char *const place = snapshot.arena.heap.base + start;
    if (start == end || (snapshot.copy != MAP_FAILED &&
                         syscall(SYS_mremap, snapshot.copy + start, end - start, end - start,
                                 MREMAP_MAYMOVE | MREMAP_FIXED, place) != -1 &&
                         mprotect(place, end - start, protection) == 0))
        return;
    say("adjx: no memory for a forked child's copy of the shared heap\n");
    _exit(EXIT_FAILURE);
}

/* Takes the head of a line of /proc/self/maps, such as "7f00a000-7f00b000 r--s", and the offset up
 * to which the copy is in place. Returns the new offset. */
static size_t move_in_mapping(const char *line, size_t done)
{
    char *rest = NULL;
    const uintptr_t base = (uintptr_t)snapshot.arena.heap.base;
    const size_t start = strtoull(line, &rest, 16) - base;
    const size_t end = adjx_min(strtoull(rest + 1, &rest, 16) - base, snapshot.arena.used_bytes);
    if (start != done || start >= end)
        return done;
    move_in(start, end,
            (rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) |
                (rest[3] == 'x' ? PROT_EXEC : 0));
    return end;
}

/* Each piece keeps the protection that the program gave it, as a stack's guard page needs. */
static void move_in_all(void)
{
    char text[4096];
    char line[48] = "";
    size_t length = 0;
    size_t done = 0;
    const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    for (ssize_t bytes = 0; (bytes = read(maps, text, sizeof text)) > 0;) {
        for (ssize_t i = 0; i < bytes; i++) {
            if (text[i] == '\n') {
                done = move_in_mapping(line, done);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = text[i];
            }
        }
    }
    (void)close(maps);
    move_in(done, snapshot.arena.used_bytes, PROT_READ | PROT_WRITE);
}

void adjx_snapshot_in_child(void)
{
    const int error = errno;
    const adjx_arena_t *const arena = &snapshot.arena;
    if (arena->heap.bytes != 0) {
        move_in_all();
        (void)syscall(SYS_munmap, arena->heap.base + arena->used_bytes,
                      arena->heap.bytes - arena->used_bytes);
        adjx_arena_stop_sharing();
    }
    (void)pthread_sigmask(SIG_SETMASK, &snapshot.signals, NULL);
    adjx_reset_streams_lock();
    errno = error;
}

/* The library is linked to start first. So its snapshot follows all other preparations for a fork,
 * and no other handler in the child writes to the parent's memory. */
__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(adjx_snapshot_before_fork, adjx_snapshot_in_parent,
                         adjx_snapshot_in_child);
}
