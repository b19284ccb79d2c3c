#include "core/comm/trace.h"

#include "core/base/clock.h"
#include "core/base/settings.h"
#include "transports/mpi/host.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* 40 MiB. Later events are counted, and dropped. */
#define MOST_EVENTS ((size_t)1 << 20)

typedef struct {
    uint64_t time; /* since adjx_init, which all ranks leave together */
    uint64_t token;
    uint64_t bytes;
    uint32_t peer;
    int32_t tag;
    adjx_trace_kind_t kind;
} event_t;

bool adjx_is_tracing;

static struct {
    char path[PATH_MAX];
    FILE *file; /* on rank 0 */
    bool was_rescued;
    event_t *events;
    uint64_t count;
    uint64_t start;
} trace;

void adjx_trace_add(adjx_trace_kind_t kind, uint32_t peer, int tag, uint64_t token, size_t bytes)
{
    if (trace.count < MOST_EVENTS)
        trace.events[trace.count] =
            (event_t){adjx_now() - trace.start, token, bytes, peer, tag, kind};
    trace.count++;
}

static void close_trace(void)
{
    if (trace.file != NULL)
        (void)fclose(trace.file);
    free(trace.events);
    memset(&trace, 0, sizeof trace);
    adjx_is_tracing = false;
}

static adjx_status_t open_trace(void)
{
    trace.events = malloc(MOST_EVENTS * sizeof *trace.events);
    if (trace.events == NULL)
        return ADJX_FAIL_MEMORY(MOST_EVENTS * sizeof *trace.events, "the trace");
    if (adjx_host.rank == 0 && (trace.file = fopen(adjx_settings.trace, "we")) == NULL)
        return ADJX_FAIL(ADJX_ERR_SETTING, "ADJX_TRACE is \"%.200s\", which cannot be written: %s",
                         adjx_settings.trace, strerror(errno));
    if (adjx_host.rank == 0)
        (void)snprintf(trace.path, sizeof trace.path, "%s", adjx_settings.trace);
    return ADJX_OK;
}

/* Rank 0's setting decides, and a bad path fails now, not after the run. */
adjx_status_t adjx_trace_open(void)
{
    int traces = adjx_settings.trace != NULL;
    ADJX_TRY(ADJX_MPI(MPI_Bcast, &traces, 1, MPI_INT, 0, adjx_host.world));
    adjx_status_t status = traces ? adjx_host_agree(adjx_host.world, open_trace()) : ADJX_OK;
    if (traces && status == ADJX_OK)
        status = ADJX_MPI(MPI_Bcast, trace.path, sizeof trace.path, MPI_CHAR, 0, adjx_host.world);
    trace.start = adjx_now();
    adjx_is_tracing = traces;
    if (status != ADJX_OK)
        close_trace();
    return status;
}

/* Each event is a short slice, and the arrow of its message passes through it. */
static void write_event(FILE *file, int rank, const event_t *event)
{
    static const struct {
        const char *name;
        char phase; /* the arrow starts, steps or finishes here */
        bool is_sender;
    } kinds[] = {
        [ADJX_TRACE_SEND] = {"send", 's', true},
        [ADJX_TRACE_RECEIVE] = {"receive", 't', false},
        [ADJX_TRACE_ADJOINT_SENT] = {"adjoint sent", 't', false},
        [ADJX_TRACE_ADJOINT_ADDED] = {"adjoint added", 'f', true},
        [ADJX_TRACE_ACCESS] = {"access", 's', true},
        [ADJX_TRACE_ADJOINT_ACCESS] = {"adjoint access", 's', true},
        [ADJX_TRACE_ACCESS_SERVED] = {"access served", 'f', false},
        [ADJX_TRACE_PLAN_SEND] = {"plan send", 's', true},
        [ADJX_TRACE_PLAN_RECEIVE] = {"plan receive", 'f', false},
        [ADJX_TRACE_PLAN_ADJOINT_SENT] = {"plan adjoint sent", 's', true},
        [ADJX_TRACE_PLAN_ADJOINT_ADDED] = {"plan adjoint added", 'f', false},
    };
    const bool is_sender = kinds[event->kind].is_sender;
    const uint64_t whole = event->time / 1000;
    const unsigned thousandths = (unsigned)(event->time % 1000);
    (void)fprintf(file,
                  ",\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":%d,\"tid\":0,\"ts\":%" PRIu64
                  ".%03u,\"dur\":0.01,\"args\":{\"peer\":%u,\"tag\":%d,\"bytes\":%" PRIu64 "}}",
                  kinds[event->kind].name, rank, whole, thousandths, event->peer, event->tag,
                  event->bytes);
    (void)fprintf(file,
                  ",\n{\"name\":\"message\",\"cat\":\"adjx\",\"ph\":\"%c\",\"bp\":\"e\",\"pid\":%d,"
                  "\"tid\":0,\"ts\":%" PRIu64 ".%03u,\"id\":\"0x%" PRIx64 "\"}",
                  kinds[event->kind].phase, rank, whole, thousandths,
                  (uint64_t)(is_sender ? (uint32_t)rank : event->peer) << 42 ^ event->token);
}

/* Writes the buffer's events, which are those of `rank`. */
static void write_buffer(FILE *file, int rank, uint64_t count, bool is_first)
{
    const size_t kept = adjx_min(count, MOST_EVENTS);
    (void)fprintf(file,
                  "%s\n{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%d,\"args\":{\"name\":"
                  "\"rank %d\",\"dropped_events\":%" PRIu64 "}}",
                  is_first ? "{\"traceEvents\":[" : ",", rank, rank, count - kept);
    for (size_t i = 0; i < kept; i++)
        write_event(file, rank, &trace.events[i]);
}

static bool end_file(FILE *file)
{
    return fputs("\n]}\n", file) >= 0 && fflush(file) == 0 && !ferror(file);
}

typedef struct {
    char text[PATH_MAX + 16];
} path_t;

static path_t own_path(void)
{
    path_t path;
    (void)snprintf(path.text, sizeof path.text, "%s.%d", trace.path, adjx_host.rank);
    return path;
}

void adjx_trace_rescue(void)
{
    if (!adjx_is_tracing || trace.was_rescued)
        return;
    trace.was_rescued = true;
    FILE *const file = trace.file != NULL ? trace.file : fopen(own_path().text, "we");
    if (file == NULL)
        return;
    write_buffer(file, adjx_host.rank, trace.count, true);
    (void)end_file(file);
    if (file != trace.file)
        (void)fclose(file);
}

/* The job has reached its end after all, so the whole trace replaces the parts. */
static void undo_rescue(void)
{
    if (trace.file == NULL)
        (void)unlink(own_path().text);
    else if (ftruncate(fileno(trace.file), 0) == 0)
        rewind(trace.file);
}

/* One rank at a time, so rank 0 needs no more memory than any other. */
static adjx_status_t write_events_of(int rank)
{
    uint64_t count = trace.count;
    MPI_Comm pair = MPI_COMM_NULL;
    ADJX_TRY(ADJX_MPI(MPI_Comm_split, adjx_host.world,
                      adjx_host.rank == 0 || adjx_host.rank == rank ? 0 : MPI_UNDEFINED, 0, &pair));
    if (pair == MPI_COMM_NULL)
        return ADJX_OK;
    adjx_status_t status = ADJX_MPI(MPI_Bcast, &count, 1, MPI_UINT64_T, rank != 0, pair);
    const size_t kept = adjx_min(count, MOST_EVENTS);
    if (status == ADJX_OK)
        status = ADJX_MPI(MPI_Bcast, trace.events, (int)(kept * sizeof *trace.events), MPI_BYTE,
                          rank != 0, pair);
    (void)MPI_Comm_free(&pair);
    if (status == ADJX_OK && trace.file != NULL)
        write_buffer(trace.file, rank, count, rank == 0);
    return status;
}

static adjx_status_t write_trace(void)
{
    if (trace.was_rescued)
        undo_rescue();
    for (int rank = 0; rank < adjx_host.size; rank++)
        ADJX_TRY(write_events_of(rank));
    if (trace.file != NULL && !end_file(trace.file))
        return ADJX_FAIL(ADJX_ERR_SETTING,
                         "the trace could not be written: %s; point ADJX_TRACE at a disk with room",
                         strerror(errno));
    return ADJX_OK;
}

adjx_status_t adjx_trace_write(void)
{
    const adjx_status_t status = adjx_is_tracing ? write_trace() : ADJX_OK;
    close_trace();
    return status;
}
