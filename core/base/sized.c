#include "core/base/sized.h"

/* A larger `size` means that the struct was never initialised. */
#define LARGEST_SIZE 4096

static adjx_status_t read_size(const adjx_sized_t *type, const void *theirs, size_t *size)
{
    if (theirs == NULL)
        return ADJX_FAIL_NULL(type->name);
    *size = *(const size_t *)theirs;
    if (*size >= sizeof *size && *size <= LARGEST_SIZE)
        return ADJX_OK;
    return ADJX_FAIL(type->failure, "%s->size is %zu; start from %s", type->name, *size,
                     type->initialiser);
}

adjx_status_t adjx_sized_convert(const adjx_sized_t *type, const void *theirs, void *ours)
{
    size_t size = 0;
    ADJX_TRY(read_size(type, theirs, &size));
    for (size_t at = type->bytes; at < size; at++)
        if (((const char *)theirs)[at] != 0)
            return ADJX_FAIL(type->failure,
                             "%s sets a field that adjx %s lacks; link a newer release", type->name,
                             adjx_version());
    memset(ours, 0, type->bytes);
    memcpy(ours, theirs, adjx_min(size, type->bytes));
    return ADJX_OK;
}

adjx_status_t adjx_sized_write(const adjx_sized_t *type, const void *ours, void *theirs)
{
    size_t size = 0;
    ADJX_TRY(read_size(type, theirs, &size));
    memcpy((char *)theirs + sizeof size, (const char *)ours + sizeof size,
           adjx_min(size, type->bytes) - sizeof size);
    return ADJX_OK;
}
