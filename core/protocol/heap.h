/* The allocator behind adjx_mem_alloc: segregated fits in a few regions, which grow with the
 * demand. */
#pragma once

#include "core/base/error.h"

/* Aligned to a cache line, and not zeroed. */
adjx_status_t adjx_heap_allocate(size_t bytes, void **memory);
void adjx_heap_free(void *memory);
void adjx_heap_close(void);

/* 0 unless `memory` is the start of a live block. */
size_t adjx_heap_block_bytes(const void *memory);

/* From adjx_mem_alloc, and not yet freed. */
extern size_t adjx_heap_callers_blocks;
