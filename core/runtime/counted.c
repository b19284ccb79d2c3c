/* Starting and ending adjx for several libraries in one process. */
#include "progress/call.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t users;
/* The run of adjx that a counted init started, and that is therefore the users' to end. */
static uint64_t own_run;

adjx_status_t adjx_init_counted(const adjx_config_t *config)
{
    (void)pthread_mutex_lock(&mutex);
    const bool starts = !adjx_is_running;
    const adjx_status_t status = starts ? adjx_init(config) : ADJX_OK;
    if (status == ADJX_OK) {
        users++;
        own_run = starts ? adjx_runs : own_run;
    }
    (void)pthread_mutex_unlock(&mutex);
    return status;
}

adjx_status_t adjx_finalize_counted(void)
{
    adjx_status_t status = ADJX_OK;
    adjx_current_call = __func__;
    (void)pthread_mutex_lock(&mutex);
    if (users == 0) {
        status = ADJX_FAIL(ADJX_ERR_STATE,
                           "no adjx_init_counted is left to match; make the calls in pairs");
    } else if (--users == 0 && adjx_is_running && own_run == adjx_runs) {
        status = adjx_finalize();
        users = adjx_is_running; /* during a sweep it does nothing */
    }
    (void)pthread_mutex_unlock(&mutex);
    return status;
}
