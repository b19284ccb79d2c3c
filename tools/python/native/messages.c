/* Sends and receives. A send never waits for its receive: a transpose or a batch may be far larger
 * than the message that the program was written for. A level travels as the mode's width, with no
 * shadow, so adjx compares both ends' for nothing. A transpose adds its serial to that, and a
 * batch its shape and its mask. An adjoint that is absent travels as an empty message. */
#include "native.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    EAGER_BYTES = 8192,
    LEVELS = 65535,
    MOST_UNSENT_BYTES = 1 << 30
};

/* The head of a copy that is being sent. */
typedef struct copy {
    _Alignas(64) struct copy *next;
    adjx_request_t request;
    size_t bytes;
} copy_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static copy_t *oldest;
static copy_t **end = &oldest;
static size_t unsent_bytes;

static const char *free_sent_copies(size_t most_unsent_bytes)
{
    while (oldest != NULL) {
        int done = 1;
        TRY(check_wait(unsent_bytes > most_unsent_bytes
                           ? await(&oldest->request, NULL)
                           : adjx_test(&oldest->request, &done, NULL)));
        if (!done)
            return NULL;
        copy_t *const sent = oldest;
        oldest = sent->next;
        end = oldest != NULL ? end : &oldest;
        unsent_bytes -= sent->bytes;
        TRY(check(adjx_mem_free(sent)));
    }
    return NULL;
}

const char *adjx_python_finish_sends(void)
{
    note_start_of_call();
    adjx_name_calls("an adjx.send that is still open at the end of the program");
    (void)pthread_mutex_lock(&lock);
    const char *const failure = free_sent_copies(0);
    (void)pthread_mutex_unlock(&lock);
    adjx_name_calls(NULL);
    return failure;
}

/* On a node the receiver reads the copy in place, which costs less than UCX's own way. */
static const char *send_copy(const adjx_descriptor_t *send, const adjx_mode_t *mode, const void *x,
                             size_t bytes)
{
    copy_t *copy = NULL;
    TRY(free_sent_copies(MOST_UNSENT_BYTES));
    TRY(check(adjx_mem_alloc(sizeof *copy + bytes, (void **)&copy)));
    *copy = (copy_t){.bytes = bytes};
    memcpy(copy + 1, x, bytes);
    *end = copy;
    end = &copy->next;
    unsent_bytes += bytes;
    return check(adjx_post_with_mode(send, mode, copy + 1, NULL, NULL, NULL, &copy->request, NULL));
}

static adjx_mode_t mode_of(const call_t *call, int64_t level, uint32_t serial)
{
    const size_t terms = (size_t)level + (size_t)call->batch_shape + channels_of(call)->mask;
    return (adjx_mode_t){sizeof(adjx_mode_t),
                         .width = terms != 0 ? 1 + (terms + serial) % LEVELS : 0};
}

static const char *send(const call_t *call, const void *x, route_t *route)
{
    const bool is_transpose = call->route == ROUTE_READ;
    const int tag =
        is_transpose && call->send_tag == ADJX_ANY_TAG ? route->tag : (int)call->send_tag;
    const stream_t stream = {comm_of(call), call->send_level, call->dest, ADJX_PROC_NULL, tag};
    if (call->route == ROUTE_WRITE)
        TRY(next_serial(&stream, &route->sent));
    const bool is_absent = call->tracks_use && absences_of(route)->x;
    const adjx_descriptor_t descriptor = {
        sizeof descriptor,
        ADJX_KIND_SEND,
        .comm = comm_of(call),
        .rank = (int)call->dest,
        .tag = tag,
        .x = {.type = (adjx_type_t)call->type, .count = is_absent ? 0 : (size_t)call->x_count}};
    const adjx_mode_t mode = mode_of(call, call->send_level, is_transpose ? route->received : 0);
    size_t bytes = 0;
    TRY(check(adjx_type_size(descriptor.x.type, &bytes)));
    bytes *= descriptor.x.count;
    if (bytes <= EAGER_BYTES)
        return check(
            adjx_execute_with_mode(&descriptor, &mode, x, NULL, NULL, NULL, NULL, NULL, NULL));
    (void)pthread_mutex_lock(&lock);
    const char *const failure = send_copy(&descriptor, &mode, x, bytes);
    (void)pthread_mutex_unlock(&lock);
    return failure;
}

const char *message_start(const call_t *call, const void *x, void *y, route_t *route,
                          adjx_request_t *receive)
{
    const adjx_descriptor_t descriptor = {
        sizeof descriptor,
        ADJX_KIND_RECV,
        .comm = comm_of(call),
        .rank = (int)call->source,
        .tag = (int)call->recv_tag,
        .y = {.type = (adjx_type_t)call->type, .count = (size_t)call->y_count}};
    const adjx_mode_t mode =
        mode_of(call, call->recv_level, call->route == ROUTE_READ ? route->sent : 0);
    /* Posted first, the receive takes its message with no copy in between. */
    if (call->source != ADJX_PROC_NULL)
        TRY(check(adjx_post_with_mode(&descriptor, &mode, NULL, NULL, y, NULL, receive, NULL)));
    else if (call->y_bytes != 0)
        memset(y, 0, (size_t)call->y_bytes);
    if (call->dest == ADJX_PROC_NULL)
        return NULL;
    const char *const failure = send(call, x, route);
    if (failure != NULL && call->source != ADJX_PROC_NULL && adjx_cancel(receive) == ADJX_OK)
        (void)adjx_wait(receive, NULL);
    return failure;
}

/* A mode is a hash, so this rank cannot tell which of its terms differs. */
static const char *describe_modes(const call_t *call, int source)
{
    if (channels_of(call)->mask != 0)
        return describe("this rank and rank %d pass their message for different members of a "
                        "batch. " UNEQUAL_MASKS,
                        source);
    if (call->route == ROUTE_READ)
        return describe("this rank and rank %d are reversing different messages, or different "
                        "batches. " UNEQUAL_SWEEPS ". " UNEQUAL_BATCHES,
                        source);
    return describe(
        "this rank and rank %d do not differentiate their message alike, " UNEQUAL_DERIVATIVES
        ". Or else they do not batch it alike. " UNEQUAL_BATCHES ". " UNEQUAL_MASKS,
        source);
}

const char *message_finish(const call_t *call, void *y, adjx_request_t *receive, route_t *route)
{
    adjx_envelope_t envelope = {0};
    const adjx_status_t status =
        call->source != ADJX_PROC_NULL ? await(receive, &envelope) : ADJX_OK;
    if (status == ADJX_ERR_MISMATCH && strstr(adjx_error_message(), "the same mode") != NULL)
        return describe_modes(call, envelope.source);
    if (call->tracks_use)
        absences_of(route)->y = envelope.bytes == 0;
    if (call->source == ADJX_PROC_NULL)
        return NULL;
    if (status == ADJX_OK && call->tracks_use && envelope.bytes == 0 && call->y_bytes != 0) {
        envelope.bytes = (size_t)call->y_bytes;
        memset(y, 0, envelope.bytes);
    }
    if (status == ADJX_ERR_TRUNCATED ||
        (status == ADJX_OK && envelope.bytes != (size_t)call->y_bytes))
        return describe("rank %d sent %zu bytes with tag %d, and this rank expects %zu; use one "
                        "shape at both ends. " UNEQUAL_BATCHES,
                        envelope.source, envelope.bytes, envelope.tag, (size_t)call->y_bytes);
    TRY(check_wait(status));
    if (call->route != ROUTE_WRITE)
        return NULL;
    const stream_t stream = {comm_of(call), call->recv_level, ADJX_PROC_NULL, envelope.source,
                             envelope.tag};
    route->tag = envelope.tag;
    return next_serial(&stream, &route->received);
}
