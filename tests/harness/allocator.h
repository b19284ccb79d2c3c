/* Counts, and can fail, the allocations that libadjx itself makes. UCX's and Open MPI's are theirs.
 */
#pragma once

#include <stdbool.h>

int allocation_count(void);

/* The nth from now; 0 for none. */
void fail_allocation(int nth);
bool allocation_has_failed(void);
