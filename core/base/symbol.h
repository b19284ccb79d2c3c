/* Functions looked up at run time. */
#pragma once

#include "core/base/compiler.h"

#include <dlfcn.h>
#include <string.h>

/* Stores the function's address through `pointer`, a pointer to a function pointer: ISO C has no
 * cast from what dlsym returns. */
ADJX_INLINE bool adjx_find_function(void *library, const char *name, void *pointer)
{
    void *const address = dlsym(library, name);
    memcpy(pointer, &address, sizeof address);
    return address != NULL;
}
