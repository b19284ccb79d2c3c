/* The progress thread: a libev loop that sleeps on a timer and on the worker's descriptor. */
#pragma once

#include "core/base/error.h"

#define ADJX_THREAD_NAME "adjx-progress"

adjx_status_t adjx_thread_start(void);

/* Does nothing if the thread is not running. */
void adjx_thread_stop(void);

/* Makes the thread look shortly. One system call. */
void adjx_thread_kick(void);

/* Puts off its next look until a kick. One system call, unless there is no thread that sleeps. */
void adjx_thread_park(void);

bool adjx_thread_is_current(void);
uint64_t adjx_thread_wakeups(void);
uint64_t adjx_thread_kicks(void);
