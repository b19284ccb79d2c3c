/* The floor: UCX tags on an unlocked worker of their own, as ucx_perftest uses by default. */
#pragma once

#include "perftest.h"

void raw_open(bench_t *bench);
void raw_close(void);
void *raw_send(const double *data, size_t count);
void *raw_send_sync(const double *data, size_t count);
void *raw_receive(double *data, size_t count);
void raw_wait(void *request);
