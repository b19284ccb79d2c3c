/* Programs apply the calls of <sys/mman.h> to pages from malloc, and expect private memory. These
 * versions give pages of the shared heap the same behaviour. Peers read the heap's file, so a call
 * that would part an address from its place in that file is refused. */
#include "transports/shim/arena.h"
#include "transports/shim/interpose.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define LIBC_VERSION "GLIBC_2.2.5"
#elif defined(__riscv)
#define LIBC_VERSION "GLIBC_2.27"
#else
#define LIBC_VERSION "GLIBC_2.17"
#endif

/* UCX and Open MPI find these functions with dlsym, and overwrite their code with hooks. They must
 * find the C library's. So ours have a version that is not the default: calls bind to such a
 * symbol, and dlsym passes over it. */
#define REPLACES(name, function)           \
    ADJX_EXPORT __typeof__(name) function; \
    __asm__(".symver " #function ", " #name "@" LIBC_VERSION);

REPLACES(madvise, adjx_heap_madvise)
REPLACES(mmap, adjx_heap_mmap)
REPLACES(mmap64, adjx_heap_mmap64)
REPLACES(mremap, adjx_heap_mremap)
REPLACES(munmap, adjx_heap_munmap)

/* On a shared file, MADV_DONTNEED would keep the data, and MADV_FREE would fail. */
int adjx_heap_madvise(void *address, size_t bytes, int advice)
{
    ADJX_FIND_IN_LIBC(madvise)
    const bool discards = advice == MADV_DONTNEED || advice == MADV_FREE;
    return real(address, bytes, discards && adjx_arena_holds(address) ? MADV_REMOVE : advice);
}

static void *refuse(void)
{
    static const char message[] = "adjx: mmap and mremap cannot move or replace pages from malloc "
                                  "under --shared-heap; take them from mmap, or drop that option\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    errno = EINVAL;
    return MAP_FAILED;
}

/* Fresh anonymous memory over a block only zeroes and protects it. */
void *adjx_heap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    ADJX_FIND_IN_LIBC(mmap)
    if ((flags & MAP_FIXED) == 0 || !adjx_arena_holds(address))
        return real(address, bytes, protection, flags, file, offset);
    if ((flags & (MAP_TYPE | MAP_ANONYMOUS)) != (MAP_PRIVATE | MAP_ANONYMOUS))
        return refuse();
    return mprotect(address, bytes, PROT_READ | PROT_WRITE) == 0 &&
                   adjx_heap_madvise(address, bytes, MADV_REMOVE) == 0 &&
                   mprotect(address, bytes, protection) == 0
               ? address
               : MAP_FAILED;
}

void *adjx_heap_mmap64(void *address, size_t bytes, int protection, int flags, int file,
                       off64_t offset)
{
    return adjx_heap_mmap(address, bytes, protection, flags, file, offset);
}

/* A hole could be filled by any later mmap, so the pages stay reserved. */
int adjx_heap_munmap(void *address, size_t bytes)
{
    ADJX_FIND_IN_LIBC(munmap)
    if (!adjx_arena_holds(address))
        return real(address, bytes);
    const int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    return adjx_heap_mmap(address, bytes, PROT_NONE, flags, -1, 0) != MAP_FAILED ? 0 : -1;
}

void *adjx_heap_mremap(void *address, size_t old_bytes, size_t new_bytes, int flags, ...)
{
    ADJX_FIND_IN_LIBC(mremap)
    va_list rest;
    va_start(rest, flags);
    void *const target = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return adjx_arena_holds(address) || adjx_arena_holds(target)
               ? refuse()
               : real(address, old_bytes, new_bytes, flags, target);
}
