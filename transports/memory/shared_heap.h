/* What libadjx_heap.so tells libadjx.so. */
#pragma once

#include <stddef.h>

#define ADJX_SHARED_HEAP_SYMBOL "adjx_shared_heap_v1"

/* One file in memory, mapped for the life of the process. */
typedef struct {
    char *base;
    size_t bytes; /* 0 if there is no heap */
    int descriptor;
} adjx_shared_heap_t;

const adjx_shared_heap_t *adjx_shared_heap_v1(void);
