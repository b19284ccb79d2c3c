/* MPI's accesses to windows, and their epochs. */
#include "core/bridge/hidden_reals.h"
#include "core/bridge/interleaved.h"
#include "core/bridge/windows.h"

_Static_assert(ADJX_MPI_WIN_SYNC - ADJX_MPI_PUT == ADJX_KIND_WIN_SYNC - ADJX_KIND_PUT,
               "the kinds come in one order");

static int call_mpi(const adjx_mpi_call_t *call)
{
    const adjx_mpi_side_t *const x = &call->x;
    const adjx_mpi_side_t *const y = &call->y;
    const adjx_buffers_t *const buffers = &call->buffers;
    const MPI_Aint disp = call->window.access.disp;
    const int assertions = call->window.access.assertions;
    MPI_Win win = call->window.access.win;
    switch (call->kind) {
    case ADJX_MPI_PUT:
        return PMPI_Put(buffers->x, x->count, x->type, x->rank, disp, y->count, y->type, win);
    case ADJX_MPI_GET:
        return PMPI_Get(buffers->y, y->count, y->type, x->rank, disp, x->count, x->type, win);
    case ADJX_MPI_ACCUMULATE:
        return PMPI_Accumulate(buffers->x, x->count, x->type, x->rank, disp, y->count, y->type,
                               call->op, win);
    case ADJX_MPI_FETCH_AND_OP:
        return PMPI_Fetch_and_op(buffers->x, buffers->y, x->type, x->rank, disp, call->op, win);
    case ADJX_MPI_WIN_FENCE:
        return PMPI_Win_fence(assertions, win);
    case ADJX_MPI_WIN_LOCK:
        return PMPI_Win_lock(call->window.access.lock_type, x->rank, assertions, win);
    case ADJX_MPI_WIN_LOCK_ALL:
        return PMPI_Win_lock_all(assertions, win);
    case ADJX_MPI_WIN_UNLOCK:
        return PMPI_Win_unlock(x->rank, win);
    case ADJX_MPI_WIN_UNLOCK_ALL:
        return PMPI_Win_unlock_all(win);
    case ADJX_MPI_WIN_FLUSH:
        return PMPI_Win_flush(x->rank, win);
    case ADJX_MPI_WIN_FLUSH_ALL:
        return PMPI_Win_flush_all(win);
    case ADJX_MPI_WIN_FLUSH_LOCAL:
        return PMPI_Win_flush_local(x->rank, win);
    case ADJX_MPI_WIN_FLUSH_LOCAL_ALL:
        return PMPI_Win_flush_local_all(win);
    default:
        return PMPI_Win_sync(win);
    }
}

static adjx_status_t run_in_mpi(adjx_mpi_call_t *call)
{
    int code = MPI_SUCCESS;
    return adjx_bridge_native(call, ADJX_IN_WINDOW_CALL(code, call_mpi(call)));
}

static adjx_kind_t kind_of(const adjx_mpi_call_t *call)
{
    if (call->kind == ADJX_MPI_ACCUMULATE && call->op == MPI_REPLACE)
        return ADJX_KIND_PUT;
    if (call->kind >= ADJX_MPI_WIN_FLUSH_LOCAL)
        return call->kind == ADJX_MPI_WIN_FLUSH_LOCAL ? ADJX_KIND_WIN_FLUSH
                                                      : ADJX_KIND_WIN_FLUSH_ALL;
    return (adjx_kind_t)(call->kind - ADJX_MPI_PUT + ADJX_KIND_PUT);
}

/* ---- Accesses ---- */

static adjx_status_t find_shadow_window(const adjx_mpi_window_t *twin, const void *counterpart,
                                        adjx_win_t *dwin)
{
    const adjx_mpi_window_t *const other = adjx_bridge_window(counterpart);
    if (!twin->knows_shadow && other != NULL && other != twin)
        *dwin = other->win;
    if (*dwin != ADJX_WIN_NULL || twin->knows_shadow)
        return ADJX_OK;
    return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                     "the window has no shadow: it was made outside the differentiated function, "
                     "and the shadow object holds none in its place; build that object with the "
                     "same constructor, or call adjx_mpi_win_set_shadow");
}

/* Integers stay with MPI, so that they are atomic with its fetching calls. */
static adjx_status_t differentiate_access(adjx_mpi_call_t *call, const adjx_mpi_window_t *twin)
{
    const bool gets = call->kind == ADJX_MPI_GET;
    const adjx_mpi_side_t *const origin = gets ? &call->y : &call->x;
    const void *buffer = gets ? call->buffers.y : call->buffers.x;
    void *shadow = gets ? call->buffers.dy : call->buffers.dx;
    adjx_mpi_type_t here = {0};
    adjx_mpi_type_t there = {0};
    ADJX_TRY(adjx_bridge_describe(call, origin->type, &buffer, &shadow, &here));
    if (!here.has_reals) {
        ADJX_TRY(adjx_hidden_reals_check(
            call, &here, (adjx_mpi_part_t){buffer, shadow, 0, (size_t)origin->count, gets}));
        return run_in_mpi(call);
    }
    if (call->tangents != NULL)
        return adjx_refuse_second_order("windows");
    if (call->kind == ADJX_MPI_FETCH_AND_OP)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED, "it has no derivative for real numbers; use MPI_Get "
                                               "and MPI_Accumulate under an exclusive lock");
    if (call->kind == ADJX_MPI_ACCUMULATE && call->op != MPI_SUM && call->op != MPI_REPLACE)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED, "only MPI_SUM and MPI_REPLACE have derivatives "
                                               "here; use one of those, or a collective");
    if (twin == NULL)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "the window is MPI's own; make it with MPI_Win_create or "
                         "MPI_Win_allocate, in a file with adjx/mpi.h or under adjx::mpi");
    ADJX_TRY(adjx_bridge_type_for((gets ? call->x : call->y).type, NULL, NULL, &there));
    adjx_descriptor_t descriptor = {
        .kind = kind_of(call),
        .op = ADJX_SUM,
        .rank = call->x.rank,
        .x = {.type = (gets ? there : here).type, .count = (size_t)call->x.count},
        .y = {.type = (gets ? here : there).type, .count = (size_t)call->y.count},
        .win = twin->win,
        .target_disp = (size_t)call->window.access.disp,
    };
    ADJX_TRY(
        find_shadow_window(twin, gets ? call->buffers.dx : call->buffers.dy, &descriptor.dwin));
    return adjx_bridge_submit(call, descriptor,
                              &(adjx_buffers_t){buffer, shadow, (void *)(uintptr_t)buffer, shadow});
}

/* ---- Epochs ---- */

/* Without derivatives, MPI's lock is the only one that is taken. */
static adjx_status_t synchronise_twin(const adjx_mpi_call_t *call, const adjx_mpi_window_t *twin)
{
    const int assertions = call->window.access.assertions;
    adjx_descriptor_t descriptor = {
        .kind = kind_of(call),
        .rank = call->x.rank,
        .win = twin->win,
        .lock_type = call->window.access.lock_type == MPI_LOCK_SHARED ? ADJX_LOCK_SHARED
                                                                      : ADJX_LOCK_EXCLUSIVE,
    };
    if (call->kind == ADJX_MPI_WIN_FENCE)
        descriptor.assertions = (assertions & MPI_MODE_NOSUCCEED) != 0 ? ADJX_MODE_NOSUCCEED : 0;
    else if ((assertions & MPI_MODE_NOCHECK) != 0 || !adjx_bridge_differentiates(call))
        descriptor.assertions = ADJX_MODE_NOCHECK;
    return adjx_bridge_submit(call, descriptor, &call->buffers);
}

static adjx_status_t follow_fence(const adjx_mpi_call_t *call, const adjx_mpi_window_t *twin)
{
    adjx_window_object_t *const window = adjx_bridge_enter_window(twin);
    window->is_in_epoch = (call->window.access.assertions & MPI_MODE_NOSUCCEED) == 0;
    window->comm->collectives[ADJX_SERIES_FENCES]++;
    return adjx_call_end(adjx_list_is_empty(&window->open_accesses)
                             ? ADJX_OK
                             : ADJX_FAIL(ADJX_ERR_STATE,
                                         "it ends accesses that were differentiated; move it into "
                                         "the differentiated function"));
}

/* MPI judges a plain call, so what the twin makes of that one does not count. */
static adjx_status_t synchronise(adjx_mpi_call_t *call, const adjx_mpi_window_t *twin)
{
    const bool is_plain = !adjx_bridge_differentiates(call);
    const bool locks = call->kind == ADJX_MPI_WIN_LOCK || call->kind == ADJX_MPI_WIN_LOCK_ALL;
    if (is_plain && call->kind == ADJX_MPI_WIN_FENCE) {
        ADJX_TRY(run_in_mpi(call));
        return follow_fence(call, twin);
    }
    if (is_plain && call->kind > ADJX_MPI_WIN_UNLOCK_ALL)
        return run_in_mpi(call);
    if (locks || call->kind == ADJX_MPI_WIN_SYNC)
        ADJX_TRY(run_in_mpi(call));
    const adjx_status_t status = synchronise_twin(call, twin);
    if (!is_plain)
        ADJX_TRY(status);
    return locks ? ADJX_OK : run_in_mpi(call);
}

adjx_status_t adjx_bridge_run_one_sided(adjx_mpi_call_t *call)
{
    const adjx_mpi_window_t *const twin = adjx_bridge_window(call->window.access.win);
    if (call->kind < ADJX_MPI_WIN_FENCE || call->kind == ADJX_MPI_FETCH_AND_OP)
        return adjx_bridge_differentiates(call) ? differentiate_access(call, twin)
                                                : run_in_mpi(call);
    return twin != NULL ? synchronise(call, twin) : run_in_mpi(call);
}
