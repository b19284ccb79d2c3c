/* The C library's allocator, replaced by jemalloc. Large blocks come from the shared arena while
 * that has room. C++ and Fortran allocate through these too. */
#include "transports/shim/arena.h"
#include "transports/shim/interpose.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <malloc.h>
#include <unistd.h>

/* Smaller messages are copied wherever they lie. */
#define LARGE_BYTES 2048

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names */

/* `old` may be NULL. */
ADJX_INLINE void *allocate(void *old, size_t bytes, int flags)
{
    const int shared = bytes >= LARGE_BYTES ? adjx_arena_flags() : 0;
    void *block = NULL;
    if (shared != 0)
        block = old != NULL ? rallocx(old, bytes, flags | shared) : mallocx(bytes, flags | shared);
    if (block == NULL)
        block = old != NULL ? rallocx(old, bytes, flags) : mallocx(adjx_max(bytes, 1), flags);
    if (ADJX_UNLIKELY(block == NULL))
        errno = ENOMEM;
    return block;
}

static bool is_power_of_two(size_t number)
{
    return number != 0 && (number & (number - 1)) == 0;
}

ADJX_EXPORT void *malloc(size_t bytes)
{
    return allocate(NULL, bytes, 0);
}

ADJX_EXPORT void *calloc(size_t count, size_t each)
{
    size_t bytes = 0;
    return allocate(NULL, __builtin_mul_overflow(count, each, &bytes) ? SIZE_MAX : bytes,
                    MALLOCX_ZERO);
}

ADJX_EXPORT void free(void *block)
{
    if (block != NULL)
        dallocx(block, 0);
}

ADJX_EXPORT void *realloc(void *block, size_t bytes)
{
    if (block == NULL || bytes != 0)
        return allocate(block, bytes, 0);
    free(block);
    return NULL;
}

/* As in the C library, an alignment is rounded up to a power of two. */
ADJX_EXPORT void *memalign(size_t alignment, size_t bytes)
{
    int log = 0;
    while (log < 63 && (size_t)1 << log < alignment)
        log++;
    return allocate(NULL, bytes, MALLOCX_LG_ALIGN(log));
}

ADJX_EXPORT void *aligned_alloc(size_t alignment, size_t bytes)
{
    return memalign(alignment, bytes);
}

ADJX_EXPORT int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    if (!is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    void *const found = memalign(alignment, bytes);
    if (found == NULL)
        return ENOMEM;
    *block = found;
    return 0;
}

ADJX_EXPORT void *valloc(size_t bytes)
{
    return memalign((size_t)getpagesize(), bytes);
}

/* jemalloc rounds an aligned block's size up to its alignment. */
ADJX_EXPORT void *pvalloc(size_t bytes)
{
    return valloc(bytes);
}

ADJX_EXPORT size_t malloc_usable_size(void *block)
{
    return block != NULL ? sallocx(block, 0) : 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
