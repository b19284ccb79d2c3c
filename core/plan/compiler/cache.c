#include "core/plan/compiler/cache.h"

#include "core/base/array.h"
#include "core/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static adjx_status_t read_stream(FILE *file, adjx_bytes_t *contents)
{
    size_t capacity = 0;
    do {
        ADJX_TRY(adjx_array_reserve(&contents->data, &capacity, contents->count + 4096, 1,
                                    "a plan's file"));
        contents->count += fread(contents->data + contents->count, 1, 4096, file);
    } while (!feof(file) && !ferror(file) && contents->count <= ADJX_PLAN_MAX_IMAGE_BYTES);
    return ADJX_OK;
}

adjx_status_t adjx_file_read(const char *path, adjx_bytes_t *contents)
{
    FILE *const file = fopen(path, "rbe");
    adjx_status_t status = file != NULL ? read_stream(file, contents) : ADJX_OK;
    if (file == NULL || ferror(file))
        status = ADJX_FAIL(ADJX_ERR_ARGUMENT, "%.400s: cannot be read: %s", path, strerror(errno));
    if (file != NULL)
        (void)fclose(file);
    return status;
}

static bool name_entry(const char *folder, const char *source, const char *text, size_t bytes,
                       const char *suffix, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%08x%08x-%s.entry%s", folder, adjx_checksum(text, bytes),
                    adjx_checksum(source, strlen(source)), adjx_version(), suffix) < PATH_MAX;
}

bool adjx_cache_find(const char *folder, const char *source, const char *text, size_t bytes,
                     adjx_bytes_t *image)
{
    char path[PATH_MAX];
    adjx_bytes_t entry = {0};
    adjx_program_t program = {0};
    const bool is_found =
        name_entry(folder, source, text, bytes, "", path) && access(path, R_OK) == 0 &&
        adjx_file_read(path, &entry) == ADJX_OK && entry.count > bytes &&
        memcmp(entry.data + entry.count - bytes, text, bytes) == 0 &&
        adjx_image_read(entry.data, entry.count - bytes, path, &program) == ADJX_OK;
    adjx_program_destroy(&program);
    if (is_found)
        *image = (adjx_bytes_t){entry.data, entry.count - bytes};
    else
        free(entry.data);
    return is_found;
}

static void create_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0777);
        *slash = '/';
    }
}

void adjx_cache_store(const char *folder, const char *source, const char *text, size_t bytes,
                      const adjx_bytes_t *image)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    char suffix[48];
    (void)snprintf(suffix, sizeof suffix, ".%d.%" PRIu64, getpid(), adjx_now());
    if (!name_entry(folder, source, text, bytes, "", path) ||
        !name_entry(folder, source, text, bytes, suffix, draft))
        return;
    create_folders(path);
    /* The user's umask decides who else may read it. */
    const int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    const bool is_written = write(file, image->data, image->count) == (ssize_t)image->count &&
                            write(file, text, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !is_written || rename(draft, path) != 0)
        (void)unlink(draft);
}
