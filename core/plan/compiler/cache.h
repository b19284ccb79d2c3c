/* Plan files, and the folder that keeps images between runs. */
#pragma once

#include "core/plan/compiler/image.h"

/* Reads at most one byte past the largest image, so an endless file is refused too. */
adjx_status_t adjx_file_read(const char *path, adjx_bytes_t *contents);

/* An entry holds the text that it was compiled from, so a clash of file names only misses. */
bool adjx_cache_find(const char *folder, const char *source, const char *text, size_t bytes,
                     adjx_bytes_t *image);

/* Readers see a whole entry or none. A folder that cannot be written only costs a compilation. */
void adjx_cache_store(const char *folder, const char *source, const char *text, size_t bytes,
                      const adjx_bytes_t *image);
