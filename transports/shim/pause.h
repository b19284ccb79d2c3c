/* Holds the process's other threads still across a fork. One thread at a time may do so, and it
 * must have all signals blocked. */
#pragma once

#include <stdbool.h>

/* Pauses the other threads, and calls `work`. They stay paused until adjx_resume_threads, but at
 * most for some seconds after `work`, in case the caller needs a lock that one of them holds.
 * Returns false if `work` ran beside them, because the system allows no pause. */
bool adjx_pause_threads(void (*work)(void));

/* Not for the child. */
void adjx_resume_threads(void);
