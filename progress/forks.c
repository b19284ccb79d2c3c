/* A forked child has copies of its parent's handles, but shares its connections. A call to adjx in
 * the child, from an atexit handler or a destructor for instance, would take the parent's messages
 * and send in its name. So adjx is not running there, and every call returns ADJX_ERR_STATE. */
#include "progress/call.h"

#include <pthread.h>

static void in_child(void)
{
    adjx_is_running = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, in_child);
}
