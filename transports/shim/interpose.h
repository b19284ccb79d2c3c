/* For the libraries that adjx_run preloads. They reach scripts and child processes too, so the shim
 * links neither UCX nor MPI, and finds the real functions on first use. */
#pragma once

#include "core/base/symbol.h"

#include <stdlib.h>

#define ADJX_EXPORT __attribute__((visibility("default")))

#define ADJX_LIBUCP "libucp.so.0"
#define ADJX_LIBMPI "libmpi.so.40"

/* Declares `real`, the function that the enclosing one hides. RTLD_NEXT misses a library that a
 * component or an interpreter opened privately, so that is asked for by name, and kept loaded. */
#define ADJX_FIND_REAL(name, library)                                                  \
    static __typeof__(name) *_Atomic cached;                                           \
    __typeof__(name) *real = cached;                                                   \
    if (ADJX_UNLIKELY(real == NULL)) {                                                 \
        void *const opened = dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); \
        if (!adjx_find_function(RTLD_NEXT, #name, &real))                              \
            (void)adjx_find_function(opened, #name, &real);                            \
        cached = real;                                                                 \
    }

/* The same for a function of the C library's. It allocates nothing, so malloc may be the caller. */
#define ADJX_FIND_IN_LIBC(name)                            \
    static __typeof__(name) *_Atomic cached;               \
    __typeof__(name) *real = cached;                       \
    if (ADJX_UNLIKELY(real == NULL)) {                     \
        (void)adjx_find_function(RTLD_NEXT, #name, &real); \
        cached = real;                                     \
    }

/* Defines MPI_name for a call whose work is done in PMPI_name. MPI's library has one function under
 * both names. If the next library's two differ, the first is a profiler's: it gets the call as the
 * program made it, and comes back through PMPI_name. */
#define ADJX_PROFILED(name, parameters, arguments)                                   \
    ADJX_EXPORT int MPI_##name parameters                                            \
    {                                                                                \
        static __typeof__(MPI_##name) *_Atomic cached;                               \
        __typeof__(MPI_##name) *next = cached;                                       \
        if (ADJX_UNLIKELY(next == NULL)) {                                           \
            if (dlsym(RTLD_NEXT, "MPI_" #name) == dlsym(RTLD_NEXT, "PMPI_" #name) || \
                !adjx_find_function(RTLD_NEXT, "MPI_" #name, &next))                 \
                next = PMPI_##name;                                                  \
            cached = next;                                                           \
        }                                                                            \
        return next arguments;                                                       \
    }

static inline bool adjx_is_set_to(const char *variable, const char *value)
{
    const char *const found = getenv(variable);
    return found != NULL && strcmp(found, value) == 0;
}
