#include "core/message/exchange.h"

/* The mode in which messages start. */
typedef struct {
    adjx_tape_object_t *tape; /* NULL unless a post goes on it */
    uint32_t width;
    bool is_recorded; /* also true where a recorded message is executed again */
    bool is_exclusive;
} start_t;

ADJX_INLINE start_t start_in(const adjx_mode_object_t *mode)
{
    adjx_tape_object_t *const tape = adjx_mode_tape(mode);
    return (start_t){tape, mode->width, tape != NULL, mode->is_exclusive};
}

ADJX_INLINE uint32_t number_of(start_t start)
{
    return 1U | (uint32_t)start.is_recorded << 1 | (uint32_t)start.is_exclusive << 2 |
           start.width << 3;
}

ADJX_INLINE void prepare_record(adjx_message_request_t *message, bool is_exclusive)
{
    const uint8_t late = message->is_send ? ADJX_RECORD_LATE_DX : ADJX_RECORD_LATE_DY;
    message->record = (adjx_message_record_t){
        .head = {.rule = message->is_send ? ADJX_RULE_SEND : ADJX_RULE_RECEIVE,
                 .flags = message->shadow == ADJX_SHADOW_LATE ? late : 0,
                 .context = message->request.comm->context},
        .shadow = message->shadow,
        .count = message->count,
        .active_bytes = message->count * message->layout->active_bytes,
        .layout = message->layout->index,
        .rank = message->rank,
        .tag = message->tag,
        .mode = message->mode,
        /* Nothing lies between the post and the completion of a blocking send. */
        .flags = (is_exclusive && (message->request.index != 0 || !message->is_send)
                      ? ADJX_MESSAGE_EXCLUSIVE
                      : 0) |
                 (message->is_send ? 0 : ADJX_MESSAGE_HAS_SENDER),
    };
}

ADJX_INLINE adjx_status_t prepare(adjx_message_request_t *message, start_t start)
{
    message->prepared_for = 0;
    message->width = start.width;
    message->is_recorded = start.is_recorded;
    if (ADJX_UNLIKELY(start.width != 0)) {
        if (message->shadow == ADJX_SHADOW_LATE)
            return ADJX_FAIL_LATE_TANGENT();
        message->copies_tangents =
            message->shares_shadow || (message->request.index != 0 && !start.is_exclusive);
    }
    message->is_simple = start.width == 0 && message->rank != ADJX_PROC_NULL &&
                         !(adjx_is_tracing | adjx_is_checking);
    if (start.tape != NULL)
        prepare_record(message, start.is_exclusive);
    if (message->is_send)
        ADJX_TRY(adjx_send_prepare(message));
    else
        adjx_receive_prepare(message);
    message->prepared_for = number_of(start);
    return ADJX_OK;
}

adjx_status_t adjx_message_prepare(adjx_message_request_t *message, const adjx_mode_object_t *mode)
{
    return prepare(message, start_in(mode));
}

adjx_status_t adjx_message_record(adjx_message_request_t *message, adjx_tape_object_t *tape)
{
    adjx_request_object_t *const request = &message->request;
    adjx_record_t *record = NULL;
    request->post = tape->count;
    ADJX_TRY(adjx_tape_append_post(tape, ADJX_RULE_SEND, sizeof message->record, &record));
    *(adjx_message_record_t *)record = message->record;
    request->tape = tape;
    request->record = record;
    request->comm->references++;
    message->layout->references++;
    tape->has_late_shadows |= message->record.head.flags != 0;
    adjx_recorded_sends += message->is_send;
    return ADJX_OK;
}

ADJX_INLINE adjx_status_t record_and_post(adjx_message_request_t *message, adjx_tape_object_t *tape,
                                          bool is_listed)
{
    if (tape != NULL)
        ADJX_TRY(adjx_message_record(message, tape));
    message->request.is_plain = message->is_simple;
    return message->is_send ? adjx_send_post(message, is_listed) : adjx_receive_post(message);
}

ADJX_FLATTEN adjx_status_t adjx_message_start(adjx_request_object_t *request)
{
    adjx_message_request_t *const message = (adjx_message_request_t *)request;
    /* Only a message that is executed again has a tape before it starts. */
    const start_t start = ADJX_LIKELY(request->tape == NULL)
                              ? start_in(request->mode)
                              : (start_t){NULL, message->width, true, request->mode->is_exclusive};
    if (message->prepared_for != number_of(start))
        ADJX_TRY(prepare(message, start));
    return record_and_post(message, start.tape, false);
}

static ADJX_NOINLINE adjx_status_t prepare_listed(adjx_message_request_t *message,
                                                  const adjx_mode_object_t *mode)
{
    return adjx_message_prepare(message, mode);
}

ADJX_FLATTEN adjx_status_t adjx_exchange_start(const adjx_request_t **next,
                                               const adjx_request_t *end,
                                               const adjx_mode_object_t *mode)
{
    const adjx_request_t *handle = *next;
    adjx_request_object_t *request = adjx_request_of_listed(*handle);
    const adjx_comm_object_t *const comm = request->comm;
    mode = adjx_comm_mode(comm, mode);
    const start_t start = start_in(mode);
    const uint32_t number = number_of(start);
    adjx_status_t status = ADJX_OK;
    do {
        adjx_message_request_t *const message = (adjx_message_request_t *)request;
        adjx_request_begin_start(request);
        if (ADJX_LIKELY(message->prepared_for == number) ||
            (status = prepare_listed(message, mode)) == ADJX_OK)
            status = record_and_post(message, start.tape, true);
        adjx_request_end_start(request, status);
    } while (++handle != end && ADJX_LIKELY(status == ADJX_OK) &&
             (request = adjx_request_of_listed(*handle))->comm == comm &&
             request->kind->start_list != NULL);
    *next = handle;
    return status;
}
