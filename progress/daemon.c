/* libadjx_daemon.so: the progress thread for a program that uses only MPI. adjx_run --daemon
 * preloads it ahead of the shim, which raises the thread level and guards MPI_Start. */
#include "core/base/settings.h"
#include "progress/driver.h"
#include "progress/takeover.h"
#include "transports/mpi/host.h"
#include "transports/shim/interpose.h"
#include "transports/ucx/posts.h"
#include "transports/ucx/worker.h"

#include <stdio.h>

static bool is_running;

static unsigned poll_worker(void)
{
    return adjx_worker_progress() != 0 ? ADJX_MOVED_WORKER | ADJX_MOVED_OURS : 0;
}

static void on_post(void)
{
    adjx_takeover_expect_more();
    adjx_driver_kick();
}

static void stop(void)
{
    if (!is_running)
        return;
    is_running = false;
    adjx_driver_stop_helpers();
    adjx_worker_close();
}

static adjx_status_t open_all(void)
{
    adjx_config_t config = ADJX_CONFIG_INIT;
    config.worker = ADJX_WORKER_BORROWED;
    adjx_host_inspect();
    ADJX_TRY(adjx_settings_load(&config));
    ADJX_TRY(adjx_worker_open());
    ADJX_TRY(adjx_host_at_finalize(stop));
    return adjx_driver_open_for_mpi(poll_worker);
}

/* The program is still correct without the daemon, so it goes on. */
static int start(int result)
{
    static bool has_tried;
    if (result != MPI_SUCCESS || has_tried)
        return result;
    has_tried = true;
    adjx_current_call = "adjx_run --daemon";
    is_running = open_all() == ADJX_OK;
    if (is_running)
        adjx_posts_observe(on_post);
    else
        (void)fprintf(stderr, "%s; going on without the daemon\n", adjx_error_message());
    return result;
}

/* Fortran bindings and profilers enter at PMPI_. */
#define STARTING(name, parameters, arguments) \
    ADJX_EXPORT int name parameters           \
    {                                         \
        ADJX_FIND_REAL(name, ADJX_LIBMPI)     \
        return start(real arguments);         \
    }

STARTING(MPI_Init, (int *argc, char ***argv), (argc, argv))
STARTING(PMPI_Init, (int *argc, char ***argv), (argc, argv))
STARTING(MPI_Init_thread, (int *argc, char ***argv, int required, int *provided),
         (argc, argv, required, provided))
STARTING(PMPI_Init_thread, (int *argc, char ***argv, int required, int *provided),
         (argc, argv, required, provided))
