/* The launcher's key-value store. In a build without PMIx, it never opens. */
#pragma once

#include "core/base/error.h"

const char *adjx_pmix_version(void);

/* Publishes this rank's address, and lists the ranks of this node in a block to free(). */
adjx_status_t adjx_pmix_open(const void *address, size_t bytes, int **local_ranks,
                             size_t *local_count);
void adjx_pmix_close(void);

/* Blocks, for a bounded time. *address is a block to free(). */
adjx_status_t adjx_pmix_fetch(int rank, void **address);
