/* Hides the kernel's copies from ThreadSanitizer where options.sh hides memcpy. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define OVERRIDE __attribute__((visibility("default")))

static __typeof__(recv) *checked_recv;
static __typeof__(process_vm_readv) *checked_readv;

__attribute__((constructor)) static void find_checked_calls(void)
{
    if (getenv("TEST_HIDE_COPIES") != NULL)
        return;
    *(void **)&checked_recv = dlsym(RTLD_NEXT, "recv");
    *(void **)&checked_readv = dlsym(RTLD_NEXT, "process_vm_readv");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
OVERRIDE ssize_t recv(int socket, void *buffer, size_t bytes, int flags)
{
    return checked_recv != NULL ? checked_recv(socket, buffer, bytes, flags)
                                : syscall(SYS_recvfrom, socket, buffer, bytes, flags, NULL, NULL);
}

OVERRIDE ssize_t process_vm_readv(pid_t process, const struct iovec *to, unsigned long to_count,
                                  const struct iovec *from, unsigned long from_count,
                                  unsigned long flags)
{
    return checked_readv != NULL
               ? checked_readv(process, to, to_count, from, from_count, flags)
               : syscall(SYS_process_vm_readv, process, to, to_count, from, from_count, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
