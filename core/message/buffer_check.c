#include "core/message/buffer_check.h"

#include "core/base/array.h"
#include "core/comm/wait_reason.h"
#include "core/types/cursor.h"

#include <search.h>
#include <zlib.h>

enum {
    SLICE_BYTES = 4096
};

typedef struct {
    char *begin;
    char *end;
} span_t;

/* Open receives whose spans touch. The clusters' own spans are disjoint, so a tree can order them.
 */
typedef struct adjx_cluster {
    span_t span;
    adjx_link_t receives;
} cluster_t;

static void *clusters;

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

static int compare_spans(const void *left, const void *right)
{
    const span_t *const a = left;
    const span_t *const b = right;
    return (a->begin >= b->end) - (b->begin >= a->end);
}

static adjx_message_request_t *receive_at(adjx_link_t *link)
{
    return ADJX_CONTAINER_OF(link, adjx_message_request_t, in_cluster);
}

/* Takes a cluster that touches `span` out of the tree. NULL if there is none. */
static cluster_t *take_cluster(span_t span)
{
    cluster_t *const *const node = tfind(&span, &clusters, compare_spans);
    cluster_t *const cluster = node != NULL ? *node : NULL;
    if (cluster != NULL)
        (void)tdelete(cluster, &clusters, compare_spans);
    return cluster;
}

static void absorb(cluster_t *cluster, cluster_t *other)
{
    if (other->span.begin < cluster->span.begin)
        cluster->span.begin = other->span.begin;
    if (other->span.end > cluster->span.end)
        cluster->span.end = other->span.end;
    ADJX_LIST_EACH (link, &other->receives) {
        receive_at(link)->cluster = cluster;
        adjx_list_append(&cluster->receives, link);
    }
    adjx_pool_put(other, sizeof *other);
}

static adjx_status_t join_cluster(adjx_message_request_t *receive, span_t span)
{
    cluster_t *const cluster = adjx_pool_get(sizeof *cluster);
    if (cluster == NULL)
        return ADJX_FAIL_MEMORY(sizeof *cluster, "ADJX_CHECK");
    cluster->span = span;
    adjx_list_init(&cluster->receives);
    for (cluster_t *other = NULL; (other = take_cluster(span)) != NULL;)
        absorb(cluster, other);
    adjx_list_append(&cluster->receives, &receive->in_cluster);
    receive->cluster = cluster;
    return tsearch(cluster, &clusters, compare_spans) != NULL
               ? ADJX_OK
               : ADJX_FAIL_MEMORY(sizeof *cluster, "ADJX_CHECK");
}

static adjx_status_t check_apart(const adjx_message_request_t *receive,
                                 const adjx_message_request_t *other)
{
    bool overlaps = false;
    if (other != receive)
        ADJX_TRY(find_overlap(receive, other, &overlaps));
    if (!overlaps)
        return ADJX_OK;
    adjx_text_t text = {"", 0};
    for (size_t i = 0; i < 2; i++) {
        adjx_wait_reason_t reason = {0};
        adjx_request_describe(i == 0 ? receive : other, &reason);
        adjx_text_add(&text, "%s", i == 0 ? "" : " overlaps that of an open receive, for ");
        adjx_text_add_reason(&text, &reason);
    }
    return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                     "the buffer for %s; wait for that one first, or use another buffer",
                     text.text);
}

adjx_status_t adjx_buffer_check_open(adjx_message_request_t *receive)
{
    const span_t span = span_of(receive);
    if (span.begin == span.end)
        return ADJX_OK;
    ADJX_TRY(join_cluster(receive, span));
    ADJX_LIST_EACH (link, &receive->cluster->receives)
        ADJX_TRY(check_apart(receive, receive_at(link)));
    return ADJX_OK;
}

void adjx_buffer_check_close(adjx_message_request_t *receive)
{
    cluster_t *const cluster = receive->cluster;
    receive->cluster = NULL;
    adjx_list_remove(&receive->in_cluster);
    if (!adjx_list_is_empty(&cluster->receives))
        return;
    (void)tdelete(cluster, &clusters, compare_spans);
    adjx_pool_put(cluster, sizeof *cluster);
}
