/* A leak of a plugin that was unloaded has no name to suppress, so this unloads nothing. */
#include <dlfcn.h>

__attribute__((visibility("default"))) int dlclose(void *handle)
{
    (void)handle;
    return 0;
}
