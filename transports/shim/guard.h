#pragma once

#include <stdbool.h>

bool adjx_guard_try_enter(void);
void adjx_guard_leave(void);

/* `address` lies in the library that holds pml/ucx. */
void adjx_guard_locate_pml(const void *address);
