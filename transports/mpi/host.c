#include "transports/mpi/host.h"

#include "core/base/clock.h"
#include "core/base/settings.h"
#include "core/base/symbol.h"
#include "transports/shim/shim.h"

#include <limits.h>

adjx_host_t adjx_host;
ADJX_THREAD_LOCAL MPI_Comm adjx_host_borrowed_comm;

/* Open MPI's polling loop is not part of MPI, so it is looked up and may be absent. */
static struct {
    void (*progress)(void);
    int (*add_hook)(int (*)(void));
    int (*remove_hook)(int (*)(void));
    int (*hook)(void);
} opal;

static void (*finalize_callback)(void);

adjx_status_t adjx_mpi_failure(int result, const char *call)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    (void)MPI_Error_string(result, text, &length);
    /* adjx gives MPI only collectives, where Open MPI has these two codes for too much data. */
    int class = MPI_SUCCESS;
    (void)MPI_Error_class(result, &class);
    return ADJX_FAIL(ADJX_ERR_TRANSPORT, "%s failed: %s%s", call, text,
                     class == MPI_ERR_TRUNCATE || class == MPI_ERR_OTHER
                         ? "; the ranks' counts or types may differ, which ADJX_CHECK=1 would show"
                         : "");
}

void adjx_host_inspect(void)
{
    (void)PMPI_Comm_rank(MPI_COMM_WORLD, &adjx_host.rank);
    (void)PMPI_Comm_size(MPI_COMM_WORLD, &adjx_host.size);
    __typeof__(adjx_ompi_query_thread) *query_thread = NULL;
    if (!adjx_find_function(RTLD_DEFAULT, ADJX_SHIM_QUERY_THREAD_SYMBOL, &query_thread))
        query_thread = PMPI_Query_thread;
    (void)query_thread(&adjx_host.thread_level);
    adjx_error_set_rank(adjx_host.rank);
}

adjx_status_t adjx_host_open(void)
{
    int started = 0;
    int ended = 0;
    (void)MPI_Initialized(&started);
    (void)MPI_Finalized(&ended);
    if (!started || ended)
        return ADJX_FAIL(ADJX_ERR_STATE,
                         "MPI is not running; call adjx_init between MPI_Init and MPI_Finalize");
    if (!adjx_host.has_bridge_library && dlsym(RTLD_DEFAULT, "adjx_mpi_interposes") != NULL)
        return ADJX_FAIL(
            ADJX_ERR_STATE,
            "libadjx_mpi runs another copy of adjx; link the shared libadjx, not the static one");

    adjx_host_inspect();
    (void)adjx_find_function(RTLD_DEFAULT, "opal_progress", &opal.progress);
    (void)adjx_find_function(RTLD_DEFAULT, "opal_progress_register", &opal.add_hook);
    (void)adjx_find_function(RTLD_DEFAULT, "opal_progress_unregister", &opal.remove_hook);
    return ADJX_OK;
}

void adjx_host_close(void)
{
    (void)MPI_Comm_free(&adjx_host.world);
    adjx_host.is_open = false;
}

adjx_status_t adjx_host_agree(MPI_Comm comm, adjx_status_t local)
{
    int culprit = local == ADJX_OK ? INT_MAX : adjx_host.rank;
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, comm));
    if (local == ADJX_OK && culprit != INT_MAX)
        return ADJX_FAIL(ADJX_ERR_PEER, "the call failed on rank %d; read that rank's message",
                         culprit);
    return local;
}

adjx_status_t adjx_host_share_failure(MPI_Comm comm, adjx_status_t local)
{
    adjx_failure_t failure = {ADJX_OK, ""};
    int culprit = INT_MAX;
    if (local != ADJX_OK) {
        adjx_failure_keep(&failure, local);
        (void)MPI_Comm_rank(comm, &culprit);
    }
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, comm));
    if (culprit == INT_MAX)
        return ADJX_OK;
    ADJX_TRY(ADJX_MPI(MPI_Bcast, &failure, sizeof failure, MPI_BYTE, culprit, comm));
    return adjx_failure_raise(&failure);
}

static adjx_status_t check_patience(adjx_stopwatch_t *stopwatch, const char *awaited)
{
    if (!adjx_is_overdue(adjx_stopwatch_read(stopwatch)))
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_TIMEOUT,
                     "waited %g s for the other ranks to %s; end the job, or raise ADJX_TIMEOUT",
                     adjx_settings.timeout, awaited);
}

adjx_status_t adjx_host_check_ending(adjx_stopwatch_t *stopwatch)
{
    return check_patience(stopwatch, "finalize");
}

static adjx_status_t meet(MPI_Comm comm, const char *awaited, adjx_status_t (*step)(void))
{
    MPI_Request request = MPI_REQUEST_NULL;
    ADJX_TRY(ADJX_MPI(PMPI_Ibarrier, comm, &request));
    adjx_stopwatch_t stopwatch = {0};
    for (int done = 0; !done;) {
        if (step != NULL)
            ADJX_TRY(step());
        ADJX_TRY(check_patience(&stopwatch, awaited));
        ADJX_TRY(ADJX_MPI(PMPI_Test, &request, &done, MPI_STATUS_IGNORE));
    }
    return ADJX_OK;
}

adjx_status_t adjx_host_join(void)
{
    ADJX_TRY(meet(MPI_COMM_WORLD, "call adjx_init", NULL));
    ADJX_TRY(ADJX_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &adjx_host.world));
    (void)MPI_Comm_set_errhandler(adjx_host.world, MPI_ERRORS_RETURN);
    adjx_host.is_open = true;
    return ADJX_OK;
}

adjx_status_t adjx_host_barrier(adjx_status_t (*step)(void))
{
    return meet(adjx_host.world, "finalize", step);
}

void adjx_host_set_hook(int (*hook)(void))
{
    if (opal.add_hook == NULL || opal.remove_hook == NULL)
        return;
    if (opal.hook != NULL)
        (void)opal.remove_hook(opal.hook);
    if (hook != NULL)
        (void)opal.add_hook(hook);
    opal.hook = hook;
}

void adjx_host_progress(void)
{
    if (opal.progress != NULL)
        opal.progress();
}

static bool is_main_thread(void)
{
    int is_main = 0;
    (void)PMPI_Is_thread_main(&is_main);
    return is_main;
}

bool adjx_host_caller_may_poll(void)
{
    return adjx_host.thread_level == MPI_THREAD_MULTIPLE ||
           (adjx_host.thread_level <= MPI_THREAD_FUNNELED && is_main_thread());
}

bool adjx_host_caller_may_test(void)
{
    return adjx_host.thread_level >= MPI_THREAD_SERIALIZED || is_main_thread();
}

static int on_self_freed(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    finalize_callback();
    return MPI_SUCCESS;
}

adjx_status_t adjx_host_at_finalize(void (*callback)(void))
{
    if (finalize_callback == NULL) {
        int key = MPI_KEYVAL_INVALID;
        ADJX_TRY(
            ADJX_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_self_freed, &key, NULL));
        ADJX_TRY(ADJX_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, NULL));
        (void)MPI_Comm_free_keyval(&key);
    }
    finalize_callback = callback;
    return ADJX_OK;
}
