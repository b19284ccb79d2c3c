/* Large state of a thread. It lies on the heap, because dlopen refuses a library with more than a
 * little initial-exec storage. */
#pragma once

#include <stddef.h>

/* Fills the thread-local `slot` with zeroed memory if it is empty, until the thread ends. Returns
 * what it holds, which is NULL if there is no memory. */
void *adjx_per_thread(void **slot, size_t bytes);
