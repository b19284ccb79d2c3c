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

static inline bool adjx_is_set_to(const char *variable, const char *value)
{
    const char *const found = getenv(variable);
    return found != NULL && strcmp(found, value) == 0;
}
