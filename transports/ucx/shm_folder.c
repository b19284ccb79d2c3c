#include "transports/ucx/shm_folder.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A worker fills over 4 MiB as it starts, and more when messages pile up. MPI needs room too. */
#define BYTES_FOR_EACH_RANK ((size_t)32 << 20)

static size_t free_bytes(const char *folder)
{
    struct statvfs found;
    return access(folder, W_OK) == 0 && statvfs(folder, &found) == 0
               ? found.f_bavail * found.f_frsize
               : 0;
}

void adjx_choose_shm_folder(void)
{
    /* Unless the launcher says how many ranks the node has, there may be one for each CPU. */
    const char *const local_size = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    const size_t ranks =
        local_size != NULL ? strtoul(local_size, NULL, 10) : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    const char *const named = getenv("TMPDIR");
    const char *const temporary = named != NULL ? named : "/tmp";
    const size_t room = free_bytes("/dev/shm");
    if (room < ranks * BYTES_FOR_EACH_RANK && free_bytes(temporary) > room)
        (void)setenv("UCX_POSIX_DIR", temporary, 0);
}
