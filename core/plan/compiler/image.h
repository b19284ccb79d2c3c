/* A program as portable bytes. docs/plans.md has the format. */
#pragma once

#include "core/plan/compiler/program.h"

/* Bytes from malloc. */
typedef struct {
    char *data;
    size_t count;
} adjx_bytes_t;

/* Whether these bytes begin as an image does. No text does. */
bool adjx_is_image(const void *data, size_t bytes);

adjx_status_t adjx_image_write(const adjx_program_t *program, adjx_bytes_t *image);

/* `program` starts zeroed, and is the caller's to destroy in any case. `name` is for messages. */
adjx_status_t adjx_image_read(const void *data, size_t bytes, const char *name,
                              adjx_program_t *program);

uint32_t adjx_checksum(const void *data, size_t bytes);
