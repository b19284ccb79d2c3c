/* UCX's sysv transport creates its segments with mode 0660 and has no setting for that, so any user
 * in the same group could read and change the messages in them. Here they get mode 0600. Segments
 * that the program creates itself keep the mode that it asks for. */
#include "transports/shim/interpose.h"

#include <sys/shm.h>
#include <sys/stat.h>

static bool is_in_ucx(const void *address)
{
    Dl_info found;
    return dladdr(address, &found) != 0 && strstr(found.dli_fname, "libucs") != NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names */
ADJX_EXPORT int shmget(key_t key, size_t bytes, int flags)
{
    ADJX_FIND_IN_LIBC(shmget)
    if (key == IPC_PRIVATE && is_in_ucx(__builtin_return_address(0)))
        flags &= ~(S_IRWXG | S_IRWXO);
    return real(key, bytes, flags);
}
