#include "core/message/buffer_check.h"

#include "core/base/array.h"
#include "core/object/subject.h"
#include "core/types/cursor.h"

#include <zlib.h>

enum {
    SLICE_BYTES = 4096
};

typedef struct {
    char *begin;
    char *end;
} span_t;

static span_t span_of(const adjx_message_request_t *message)
{
    ptrdiff_t begin = 0;
    ptrdiff_t end = 0;
    adjx_layout_span(message->layout, message->rank != ADJX_PROC_NULL ? message->count : 0, &begin,
                     &end);
    return begin != end ? (span_t){(char *)message->buffer + begin, (char *)message->buffer + end}
                        : (span_t){NULL, NULL};
}

/* Moves all of a message, placed at `buffer`, to or from one slice. Returns the packed bytes' CRC,
 * and sets *is_marked if any is not 0. */
static uint32_t walk(const adjx_message_request_t *message, adjx_move_t move, const void *buffer,
                     bool *is_marked)
{
    static const Bytef zeros[SLICE_BYTES];
    Bytef slice[SLICE_BYTES];
    adjx_cursor_t cursor = adjx_cursor_at(message->layout, buffer, 0);
    uLong checksum = 0;
    memset(slice, 1, sizeof slice);
    for (size_t left = message->count * message->layout->bytes; left != 0;) {
        const size_t bytes = adjx_cursor_move(&cursor, move, slice, adjx_min(left, sizeof slice));
        checksum = crc32_z(checksum, slice, bytes);
        *is_marked |= memcmp(slice, zeros, bytes) != 0;
        left -= bytes;
    }
    return (uint32_t)checksum;
}

uint32_t adjx_buffer_checksum(const adjx_message_request_t *send)
{
    return walk(send, ADJX_MOVE_PACK, send->buffer, &(bool){false});
}

/* Layouts with gaps may interleave, so draw one on a blank copy of the memory and read the other.
 */
static adjx_status_t find_overlap(const adjx_message_request_t *a, const adjx_message_request_t *b,
                                  bool *overlaps)
{
    const span_t first = span_of(a);
    const span_t second = span_of(b);
    *overlaps = first.begin < second.end && second.begin < first.end;
    if (!*overlaps || (a->layout->is_dense && b->layout->is_dense))
        return ADJX_OK;
    const char *const begin = first.begin < second.begin ? first.begin : second.begin;
    char *copy = NULL;
    ADJX_TRY(adjx_array_create(&copy,
                               (size_t)((first.end > second.end ? first.end : second.end) - begin),
                               1, "ADJX_CHECK"));
    (void)walk(a, ADJX_MOVE_UNPACK, copy + ((char *)a->buffer - begin), overlaps);
    *overlaps = false;
    (void)walk(b, ADJX_MOVE_PACK, copy + ((char *)b->buffer - begin), overlaps);
    free(copy);
    return ADJX_OK;
}

adjx_status_t adjx_buffer_check_apart(const adjx_message_request_t *receive)
{
    for (uint32_t index = 0; index < adjx_requests.capacity; index++) {
        const adjx_message_request_t *const other = adjx_handle_object(&adjx_requests, index);
        bool overlaps = false;
        if (other == NULL || other == receive || other->request.kind != receive->request.kind ||
            !other->request.is_active || other->request.is_published || other->is_cancelled)
            continue;
        ADJX_TRY(find_overlap(receive, other, &overlaps));
        if (!overlaps)
            continue;
        adjx_text_t text = {"", 0};
        for (size_t i = 0; i < 2; i++) {
            adjx_subject_t subject = {0};
            adjx_request_describe(i == 0 ? receive : other, &subject);
            adjx_text_add(&text, "%s", i == 0 ? "" : " overlaps that of an open receive, for ");
            adjx_text_add_subject(&text, &subject);
        }
        return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                         "the buffer for %s; wait for that one first, or use another buffer",
                         text.text);
    }
    return ADJX_OK;
}
