#include "allocator.h"

#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): glibc's names */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t each);
void *__libc_realloc(void *block, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static uintptr_t library_begin;
static uintptr_t library_end;
static atomic_int allocations;

static atomic_int doomed;

int allocation_count(void)
{
    return allocations;
}

void fail_allocation(int nth)
{
    doomed = nth != 0 ? allocations + nth : 0;
}

bool allocation_has_failed(void)
{
    return doomed != 0 && allocations >= doomed;
}

#define FAILS()                                                                              \
    ((uintptr_t)__builtin_return_address(0) - library_begin < library_end - library_begin && \
     ++allocations == doomed)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t bytes)
{
    return FAILS() ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t each)
{
    return FAILS() ? NULL : __libc_calloc(count, each);
}

void *realloc(void *block, size_t bytes)
{
    return FAILS() ? NULL : __libc_realloc(block, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return FAILS() ? NULL : __libc_memalign(alignment, bytes);
}

int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    *block = FAILS() ? NULL : __libc_memalign(alignment, bytes);
    return *block != NULL ? 0 : ENOMEM;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    return FAILS() ? MAP_FAILED : mmap64(address, bytes, protection, flags, file, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int find_library(struct dl_phdr_info *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    for (int i = 0; strstr(object->dlpi_name, "libadjx.so") != NULL && i < object->dlpi_phnum;
         i++) {
        if (object->dlpi_phdr[i].p_type == PT_LOAD && (object->dlpi_phdr[i].p_flags & PF_X) != 0) {
            library_begin = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            library_end = library_begin + object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start_counting(void)
{
    (void)dl_iterate_phdr(find_library, NULL);
}
