#include "progress/libev.h"

#include "core/base/symbol.h"

adjx_libev_t adjx_libev;

adjx_status_t adjx_libev_load(void)
{
    void *const library = dlopen("libev.so.4", RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
#define FIND(name) found = found && adjx_find_function(library, #name, &adjx_libev.name);
    ADJX_LIBEV_FUNCTIONS(FIND)
#undef FIND
    if (!found)
        return ADJX_FAIL(
            ADJX_ERR_UNSUPPORTED,
            "the progress thread needs libev (%s); install it, or set ADJX_PROGRESS=inline",
            dlerror());
    return ADJX_OK;
}
