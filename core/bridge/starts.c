/* Starting persistent requests, and finding the shadows of their buffers. */
#include "core/bridge/errors.h"
#include "core/bridge/hidden_reals.h"
#include "core/bridge/interleaved.h"
#include "core/bridge/lists.h"
#include "core/collective/collective.h"
#include "core/message/message.h"

typedef struct {
    void *buffer;
    void *output;                   /* of a collective */
    adjx_mpi_handle_t *counterpart; /* whose buffers these are, or NULL */
} shadows_t;

/* The request that the same constructor made in the shadow object. */
static bool is_counterpart(const adjx_mpi_handle_t *handle, const adjx_mpi_handle_t *other)
{
    return other->comm != NULL &&
           (other->buffer != handle->buffer || other->output != handle->output) &&
           other->is_collective == handle->is_collective &&
           other->is_receive == handle->is_receive && other->count == handle->count &&
           other->rank == handle->rank && other->tag == handle->tag;
}

static ADJX_COLD adjx_status_t fail_for_shadow(const adjx_mpi_handle_t *handle, int place)
{
#define CAUSE                                                                               \
    "has no shadow: it was made outside this differentiation, and the shadow object holds " \
    "none like it; build that object with the same constructor"
    if (handle->is_collective)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED, "request %d, from %s, " CAUSE, place,
                         adjx_bridge_names[-handle->tag][ADJX_MPI_PERSISTENT]);
    return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                     "persistent request %d (%s rank %d, tag %d) " CAUSE
                     ", or call adjx_mpi_set_shadow",
                     place, handle->is_receive ? "from" : "to", handle->rank, handle->tag);
#undef CAUSE
}

static adjx_status_t find_shadows(const adjx_mpi_call_t *call, int place,
                                  const adjx_mpi_handle_t *handle, shadows_t *found)
{
    const MPI_Request *const shadows = call->buffers.dx;
    if (call->buffers.dx == ADJX_SHADOW_LATE) {
        *found = (shadows_t){ADJX_SHADOW_LATE, ADJX_SHADOW_LATE, NULL};
        return ADJX_OK;
    }
    *found = (shadows_t){handle->shadow, handle->output_shadow, NULL};
    if (handle->epoch == call->epoch)
        return ADJX_OK;
    adjx_mpi_handle_t *const other = shadows != NULL ? adjx_bridge_handle(shadows[place]) : NULL;
    if (other != NULL && is_counterpart(handle, other)) {
        *found = (shadows_t){(void *)(uintptr_t)other->buffer, other->output, other};
        return ADJX_OK;
    }
    if (handle->epoch == ADJX_EVERY_EPOCH)
        return ADJX_OK;
    *found = (shadows_t){NULL, NULL, NULL};
    return handle->count == 0 || !adjx_bridge_may_be_active(call, &handle->type)
               ? ADJX_OK
               : fail_for_shadow(handle, place);
}

/* The buffer of the counterpart in `list`, which may be NULL. NULL if there is none. */
static void *counterparts_buffer(const adjx_mpi_handle_t *handle, const MPI_Request *list,
                                 int place)
{
    const adjx_mpi_handle_t *const other = list != NULL ? adjx_bridge_handle(list[place]) : NULL;
    return other != NULL && is_counterpart(handle, other) ? (void *)(uintptr_t)other->buffer : NULL;
}

static ADJX_COLD adjx_status_t interleave(const adjx_mpi_call_t *call, int place,
                                          adjx_mpi_handle_t *handle, void **shadow)
{
    const adjx_mpi_planes_t lists = adjx_interleaved_planes(call, false);
    adjx_mpi_planes_t planes = handle->planes;
    if (handle->is_collective)
        return adjx_refuse_second_order("persistent collectives");
    if (handle->epoch != call->epoch) {
        planes = (adjx_mpi_planes_t){counterparts_buffer(handle, lists.tangent, place), *shadow,
                                     counterparts_buffer(handle, lists.adjoint_tangent, place)};
        if (*shadow != NULL && (planes.tangent == NULL || planes.adjoint_tangent == NULL))
            return fail_for_shadow(handle, place);
    }
    return adjx_interleave_for_message(call, handle->type.type, (size_t)handle->count, planes,
                                       handle->is_receive, handle, shadow);
}

static adjx_status_t find_checked_shadows(const adjx_mpi_call_t *call, int place,
                                          adjx_mpi_handle_t *handle, shadows_t *shadows)
{
    ADJX_TRY(find_shadows(call, place, handle, shadows));
    if (ADJX_UNLIKELY(call->tangents != NULL) && handle->type.has_reals)
        ADJX_TRY(interleave(call, place, handle, &shadows->buffer));
    const bool has_shadow = shadows->buffer != NULL || shadows->output != NULL;
    if (handle->type.has_other_reals && has_shadow)
        return adjx_bridge_refuse_other_reals();
    if (!handle->is_collective)
        return adjx_hidden_reals_check(call, &handle->type,
                                       (adjx_mpi_part_t){handle->buffer, shadows->buffer, 0,
                                                         (size_t)handle->count,
                                                         handle->is_receive});
    return adjx_bridge_is_opaque(&handle->type) && has_shadow
               ? ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                           "request %d is a collective of bytes, which may hide active real "
                           "numbers; describe them with their own datatypes",
                           place)
               : ADJX_OK;
}

/* Whether a start takes its shadows from where the last one did. Late shadows and the interleaved
 * copies of second order do not. */
static bool may_settle(const adjx_mpi_call_t *call)
{
    return adjx_bridge_differentiates(call) && call->tangents == NULL &&
           call->buffers.dx != ADJX_SHADOW_LATE;
}

/* A message of reals needs no further checks in this differentiation if it was made in it, or has a
 * counterpart. */
static void settle(const adjx_mpi_call_t *call, adjx_mpi_handle_t *handle, const shadows_t *shadows)
{
    const bool settles = may_settle(call) && handle->type.has_reals && !handle->is_collective &&
                         (handle->epoch == call->epoch || shadows->counterpart != NULL);
    handle->settled_epoch = settles ? call->epoch : 0;
    handle->counterpart = shadows->counterpart;
    if (settles && shadows->counterpart != NULL)
        shadows->counterpart->primal = handle;
}

/* `shadow` is the request's place in the list of shadows. */
ADJX_INLINE bool is_settled(const adjx_mpi_handle_t *handle, uint64_t epoch,
                            const MPI_Request *shadow)
{
    const adjx_mpi_handle_t *const other = handle->counterpart;
    return handle->settled_epoch == epoch && !handle->is_active &&
           (other == NULL || (other->mpi == *shadow && other->primal == handle));
}

/* Gives adjx's request the shadows for this start. */
static adjx_status_t set_shadows(const adjx_mpi_call_t *call, int place, adjx_mpi_handle_t *handle)
{
    shadows_t shadows;
    adjx_mode_object_t mode;
    ADJX_TRY(find_checked_shadows(call, place, handle, &shadows));
    settle(call, handle, &shadows);
    if (!handle->is_collective && shadows.buffer == handle->current_shadow)
        return ADJX_OK;
    ADJX_TRY(adjx_bridge_enter(call, &mode));
    if (handle->is_collective)
        adjx_collective_set_shadows(handle->request, shadows.buffer, shadows.output);
    else
        adjx_message_set_shadow(handle->request, shadows.buffer);
    handle->current_shadow = shadows.buffer;
    return adjx_call_end(ADJX_OK);
}

/* Open MPI 4.1 starts a message again if it has ended, even though nobody has waited for it. */
static ADJX_COLD adjx_status_t end_earlier_start(const adjx_mpi_call_t *call, int place,
                                                 adjx_mpi_handle_t *handle)
{
    int has_ended = 0;
    if (OMPI_MAJOR_VERSION < 5 && !adjx_bridge_differentiates(call) && handle->is_persistent &&
        !handle->is_collective)
        ADJX_TRY(adjx_test(&handle->request, &has_ended, NULL));
    if (!has_ended)
        return ADJX_FAIL(ADJX_ERR_STATE, "request %d is already active; wait for it first", place);
    handle->is_active = handle->is_finished = false;
    return ADJX_OK;
}

static adjx_status_t choose_request(const adjx_mpi_call_t *call, int place,
                                    adjx_mpi_handle_t *handle)
{
    if (adjx_bridge_differentiates(call) && handle->differentiated == ADJX_REQUEST_NULL)
        return ADJX_FAIL(
            ADJX_ERR_UNSUPPORTED,
            "request %d, from %s, has arguments that only a plain run accepts; make it "
            "inside the differentiated function to learn which",
            place, adjx_bridge_names[-handle->tag][ADJX_MPI_PERSISTENT]);
    handle->request = adjx_bridge_differentiates(call) ? handle->differentiated : handle->plain;
    return ADJX_OK;
}

/* All that comes before a request's start. It runs without the lock. */
static ADJX_NOINLINE adjx_status_t prepare(const adjx_mpi_call_t *call, int place,
                                           adjx_mpi_handle_t *handle)
{
    if (ADJX_UNLIKELY(handle->comm == NULL))
        return ADJX_FAIL(ADJX_ERR_HANDLE, "request %d was freed; make it again", place);
    if (ADJX_UNLIKELY(handle->is_active))
        ADJX_TRY(end_earlier_start(call, place, handle));
    if (ADJX_UNLIKELY(handle->wraps_mpi))
        ADJX_TRY(choose_request(call, place, handle));
    return adjx_bridge_differentiates(call) ? set_shadows(call, place, handle) : ADJX_OK;
}

/* The requests from `first` up to `end` were marked active ahead of a start, which has failed for
 * some or all of them. The failure goes to the first one's communicator. */
static ADJX_COLD adjx_status_t fail_to_start(adjx_mpi_call_t *call, size_t first, size_t end,
                                             adjx_status_t status)
{
    const adjx_mpi_comm_t *const comm = adjx_bridge_handle(call->requests[first])->comm;
    const bool may_lock = adjx_is_running && !adjx_wire_is_driver;
    if (comm != NULL)
        call->comm = comm->mpi;
    if (may_lock)
        adjx_driver_enter();
    for (size_t place = first; place < end; place++) {
        adjx_mpi_handle_t *const handle = adjx_bridge_handle(call->requests[place]);
        const adjx_request_object_t *const request =
            may_lock ? adjx_handle_find(&adjx_requests, handle->request) : NULL;
        handle->is_active = request != NULL && request->is_active;
    }
    return may_lock ? adjx_call_end(status) : status;
}

/* Starts the requests from *next on in one call, up to the first that is MPI's own, and moves *next
 * there. The first is adjx's. */
static ADJX_NOINLINE adjx_status_t start_ours(adjx_mpi_call_t *call, const adjx_mpi_list_t *list,
                                              size_t *next)
{
    adjx_mpi_listed_t *const listed = list->listed;
    adjx_request_t *const requests = list->ours;
    const MPI_Request *const given = call->requests;
    const size_t first = *next;
    const size_t count = (size_t)call->count;
    const MPI_Request *const shadows =
        may_settle(call) && call->buffers.dx != NULL ? call->buffers.dx : given;
    const uint64_t epoch = may_settle(call) ? call->epoch : ADJX_EVERY_EPOCH; /* no request's */
    adjx_mode_object_t mode;
    adjx_status_t status = ADJX_OK;
    size_t place = first;
    for (; place < count; place++) {
        adjx_mpi_handle_t *const handle = adjx_bridge_listed_handle(&listed[place], given[place]);
        if (ADJX_UNLIKELY(handle == NULL))
            break;
        if (!is_settled(handle, epoch, &shadows[place]) &&
            (status = prepare(call, (int)place, handle)) != ADJX_OK)
            return fail_to_start(call, first, place, status);
        handle->is_active = true;
        requests[place] = handle->request;
    }
    *next = place;
    status = adjx_bridge_enter(call, &mode);
    if (ADJX_LIKELY(status == ADJX_OK))
        status = adjx_call_end(adjx_requests_start(place - first, requests + first, &mode));
    return ADJX_LIKELY(status == ADJX_OK) ? ADJX_OK : fail_to_start(call, first, place, status);
}

static adjx_status_t start_mpis(adjx_mpi_call_t *call, int place)
{
    if (adjx_bridge_differentiates(call))
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "request %d is MPI's own, so it has no shadow; make it in a file with "
                         "adjx/mpi.h or under adjx::mpi, and a reduction with a user's or a pair "
                         "operator inside the differentiated function",
                         place);
    return adjx_bridge_native(call, MPI_Start(&call->requests[place]));
}

static adjx_status_t start_list(adjx_mpi_call_t *call, adjx_mpi_list_t *list)
{
    for (size_t place = 0; (int)place < call->count;)
        ADJX_TRY(adjx_bridge_listed_handle(&list->listed[place], call->requests[place]) != NULL
                     ? start_ours(call, list, &place)
                     : start_mpis(call, (int)place++));
    return ADJX_OK;
}

adjx_status_t adjx_bridge_run_start(adjx_mpi_call_t *call)
{
    if (call->count > 0 && call->requests == NULL)
        return ADJX_FAIL_NULL("request");
    return adjx_bridge_with_list(call, start_list);
}

int adjx_mpi_set_shadow(MPI_Request request, void *shadow)
{
    adjx_mpi_handle_t *const handle = adjx_bridge_handle(request);
    adjx_current_call = __func__;
    if (handle == NULL || handle->comm == NULL || !handle->is_persistent || handle->is_collective) {
        adjx_error_describe(
            "request is no persistent message, or not adjx's; make it with MPI_Send_init "
            "or MPI_Recv_init, in a file with adjx/mpi.h or under adjx::mpi");
        return adjx_bridge_raise(MPI_COMM_WORLD, MPI_ERR_REQUEST);
    }
    if (shadow != NULL && shadow == handle->buffer) {
        adjx_error_describe("shadow is the request's own buffer; pass the shadow object's, or NULL "
                            "for a passive buffer");
        return adjx_bridge_raise(handle->comm->mpi, MPI_ERR_BUFFER);
    }
    handle->shadow = shadow;
    handle->epoch = ADJX_EVERY_EPOCH;
    handle->settled_epoch = 0;
    return MPI_SUCCESS;
}
