#include "transports/shim/arena.h"

#include "transports/shim/interpose.h"

#include <errno.h>
#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define GRAIN ((size_t)1 << 20)

/* A location in a region has 40 bits. */
#define LARGEST ((size_t)1 << 39)

static adjx_shared_heap_t heap;
static _Atomic size_t used; /* the rest is only reserved */
static int flags;
static ino_t inode;
static atomic_bool is_in_use;

/* ---- jemalloc's hooks. Those that return a bool return false on success. ---- */

static void *grow(extent_hooks_t *hooks, void *address, size_t bytes, size_t alignment,
                  bool *is_zeroed, bool *is_committed, unsigned arena)
{
    (void)hooks, (void)arena;
    size_t before = atomic_load(&used);
    size_t start = 0;
    do {
        start = adjx_round_up((uintptr_t)heap.base + before, alignment) - (uintptr_t)heap.base;
        if (address != NULL || start > heap.bytes || bytes > heap.bytes - start)
            return NULL;
    } while (!atomic_compare_exchange_weak(&used, &before, start + bytes));
    if (mprotect(heap.base + before, start + bytes - before, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    (void)madvise(heap.base + before, start + bytes - before, MADV_DODUMP);
    (void)madvise(heap.base + before, start + bytes - before, MADV_HUGEPAGE);
    *is_zeroed = *is_committed = true;
    return heap.base + start;
}

static bool purge(extent_hooks_t *hooks, void *address, size_t bytes, size_t offset, size_t length,
                  unsigned arena)
{
    (void)hooks, (void)bytes, (void)arena;
    return madvise((char *)address + offset, length,
                   heap.bytes != 0 ? MADV_REMOVE : MADV_DONTNEED) != 0;
}

static bool split(extent_hooks_t *hooks, void *address, size_t bytes, size_t first, size_t second,
                  bool is_committed, unsigned arena)
{
    (void)hooks, (void)address, (void)bytes, (void)first, (void)second, (void)is_committed,
        (void)arena;
    return false;
}

static bool merge(extent_hooks_t *hooks, void *first, size_t first_bytes, void *second,
                  size_t second_bytes, bool is_committed, unsigned arena)
{
    (void)hooks, (void)first, (void)first_bytes, (void)second, (void)second_bytes,
        (void)is_committed, (void)arena;
    return false;
}

/* ---- Creating ---- */

/* Under strict accounting, touching a page that no longer fits would kill the process. */
static bool accounts_strictly(void)
{
    char mode = '0';
    const int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    const bool is_strict = read(file, &mode, 1) == 1 && mode == '2';
    (void)close(file);
    return is_strict;
}

static size_t choose_size(void)
{
    enum {
        NEIGHBOURS = 32 /* whose heaps must fit the address space too */
    };
    const char *const mib = getenv("ADJX_SHARED_HEAP_MIB");
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY};
    struct rlimit file = space;
    (void)getrlimit(RLIMIT_AS, &space);
    (void)getrlimit(RLIMIT_FSIZE, &file);
    const size_t wanted = mib != NULL
                              ? adjx_min(strtoull(mib, NULL, 10), LARGEST / GRAIN) * GRAIN
                              : (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t allowed = adjx_min(adjx_min(space.rlim_cur / NEIGHBOURS, file.rlim_cur), LARGEST);
    return accounts_strictly() ? 0 : adjx_min(wanted, allowed) / GRAIN * GRAIN;
}

static bool create_arena(void)
{
    static extent_hooks_t hooks = {
        .alloc = grow, .purge_forced = purge, .split = split, .merge = merge};
    /* jemalloc's arena_config_t, which its header lacks. Its own records stay out of peers' reach.
     */
    struct {
        extent_hooks_t *extent_hooks;
        bool metadata_use_hooks;
    } config = {&hooks, false};
    unsigned arena = 0;
    size_t bytes = sizeof arena;
    if (mallctl("experimental.arenas_create_ext", &arena, &bytes, &config, sizeof config) != 0)
        return false;
    flags = MALLOCX_ARENA(arena);
    return true;
}

static ino_t inode_of(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 ? file.st_ino : 0;
}

static void open_heap(void)
{
    const int error = errno;
    const size_t bytes = choose_size();
    const int file = bytes != 0 ? memfd_create("adjx-heap", MFD_CLOEXEC) : -1;
    char *const base =
        file >= 0 && fchmod(file, S_IRUSR | S_IWUSR) == 0 && ftruncate(file, (off_t)bytes) == 0
            ? mmap(NULL, bytes, PROT_NONE, MAP_SHARED, file, 0)
            : MAP_FAILED;
    if (base != MAP_FAILED && create_arena()) {
        (void)madvise(base, bytes, MADV_DONTDUMP);
        /* A child of a bare clone runs no handlers, so it must not reach the heap at all. */
        (void)madvise(base, bytes, MADV_DONTFORK);
        heap = (adjx_shared_heap_t){base, bytes, file};
        inode = inode_of(file);
    } else {
        if (base != MAP_FAILED)
            (void)munmap(base, bytes);
        (void)close(file);
    }
    errno = error;
}

int adjx_arena_flags(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, open_heap);
    return flags;
}

ADJX_EXPORT const adjx_shared_heap_t *adjx_shared_heap_v1(void)
{
    (void)adjx_arena_flags();
    is_in_use = true;
    return &heap;
}

bool adjx_arena_holds(const void *address)
{
    return (uintptr_t)address - (uintptr_t)heap.base < heap.bytes;
}

adjx_arena_t adjx_arena_describe(void)
{
    adjx_arena_t arena = {heap, heap.bytes != 0 ? atomic_load(&used) : 0, is_in_use};
    if (heap.bytes == 0 || inode_of(heap.descriptor) != inode)
        arena.heap.descriptor = -1;
    return arena;
}

void adjx_arena_stop_sharing(void)
{
    (void)close(adjx_arena_describe().heap.descriptor);
    heap.bytes = 0;
}
