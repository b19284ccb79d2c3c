/* Public structs that begin with their size. The caller's release may be older or newer than this
 * one, so its struct may be smaller or larger than ours. */
#pragma once

#include "core/base/error.h"

#include <string.h>

typedef struct {
    size_t bytes;            /* in this release */
    const char *name;        /* of the argument */
    const char *initialiser; /* such as "ADJX_INFO_INIT" */
    adjx_status_t failure;   /* for a struct that cannot be used */
} adjx_sized_t;

adjx_status_t adjx_sized_convert(const adjx_sized_t *type, const void *theirs, void *ours);

/* Fields that the caller's struct lacks become 0. It fails if that sets a field that ours lacks. */
ADJX_INLINE adjx_status_t adjx_sized_read(const adjx_sized_t *type, const void *theirs, void *ours)
{
    if (ADJX_UNLIKELY(theirs == NULL || *(const size_t *)theirs != type->bytes))
        return adjx_sized_convert(type, theirs, ours);
    memcpy(ours, theirs, type->bytes);
    return ADJX_OK;
}

/* Fills the fields that both structs have. */
adjx_status_t adjx_sized_write(const adjx_sized_t *type, const void *ours, void *theirs);
