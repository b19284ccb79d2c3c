#pragma once

#include <stdbool.h>
#include <ucp/api/ucp.h>

bool adjx_guard_try_enter(void);
void adjx_guard_leave(void);

/* `address` lies in the library that holds pml/ucx. */
void adjx_guard_locate_pml(const void *address);

/* Open MPI's own poll. In a program with several threads in MPI, it needs the guard too. */
unsigned adjx_guard_poll(unsigned (*progress)(ucp_worker_h worker), ucp_worker_h worker);
