/* A plan as one rank's steps, and as a graph of all ranks. */
#include "tool.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    INDICES_SHOWN = 16
};

static void print_choice(const adjx_step_t *step)
{
    for (size_t axis = 0; step->slices != NULL && axis < step->dimensions; axis++) {
        const adjx_slice_t *const slice = &step->slices[axis];
        printf("%s%" PRId64 ":%" PRId64, axis == 0 ? "[" : ", ", slice->begin, slice->end);
        if (slice->step != 1)
            printf(":%" PRId64, slice->step);
    }
    if (step->slices == NULL)
        printf(" at [");
    for (size_t i = 0; i < step->index_count && i < INDICES_SHOWN; i++)
        printf("%s%" PRId64, i == 0 ? "" : ", ", step->indices[i]);
    printf("%s]", step->index_count > INDICES_SHOWN ? ", ..." : "");
}

static adjx_status_t print_step(const adjx_step_t *step, void *data)
{
    static const char *const verbs[] = {
        [ADJX_STEP_SEND] = "send", [ADJX_STEP_RECV] = "recv", [ADJX_STEP_ADD] = "add"};
    (void)data;
    if (step->kind == ADJX_STEP_VALUE) {
        printf("%s = %" PRId64 "\n", step->name, step->value);
        return ADJX_OK;
    }
    if (step->kind == ADJX_STEP_FIELD) {
        printf("field %s", step->name);
        for (size_t axis = 0; axis < step->dimensions; axis++)
            printf("%s%" PRId64, axis == 0 ? "[" : ", ", step->extents[axis]);
        printf("]");
    } else {
        printf("%s %s", verbs[step->kind], step->name);
        print_choice(step);
        printf(" %s %d", step->kind == ADJX_STEP_SEND ? "to" : "from", step->rank);
    }
    if (step->tag != 0)
        printf(" tag %d", step->tag);
    printf("  # %zu elements, %zu bytes\n", step->count, step->bytes);
    return ADJX_OK;
}

adjx_status_t show_rank(adjx_plan_t plan, const request_t *request)
{
    return adjx_plan_visit(plan, request->symbol_count, request->symbols, request->rank,
                           request->ranks, print_step, NULL);
}

/* One rank's messages. */
typedef struct {
    size_t *bytes; /* by rank */
    int *peers;
    size_t peer_count;
} traffic_t;

static adjx_status_t count_step(const adjx_step_t *step, void *data)
{
    traffic_t *const traffic = data;
    if (step->kind != ADJX_STEP_SEND || step->bytes == 0)
        return ADJX_OK;
    if (traffic->bytes[step->rank] == 0)
        traffic->peers[traffic->peer_count++] = step->rank;
    traffic->bytes[step->rank] += step->bytes;
    return ADJX_OK;
}

adjx_status_t draw_graph(adjx_plan_t plan, const request_t *request)
{
    adjx_status_t status =
        adjx_plan_check(plan, request->symbol_count, request->symbols, request->ranks);
    if (status != ADJX_OK)
        return status;
    traffic_t traffic = {allocate((size_t)request->ranks, sizeof(size_t)),
                         allocate((size_t)request->ranks, sizeof(int)), 0};
    puts("digraph plan {");
    for (int rank = 0; rank < request->ranks && status == ADJX_OK; rank++) {
        traffic.peer_count = 0;
        status = adjx_plan_visit(plan, request->symbol_count, request->symbols, rank,
                                 request->ranks, count_step, &traffic);
        printf("    %d;\n", rank);
        for (const int *peer = traffic.peers; peer < traffic.peers + traffic.peer_count; peer++) {
            printf("    %d -> %d [label=\"%zu B\"];\n", rank, *peer, traffic.bytes[*peer]);
            traffic.bytes[*peer] = 0;
        }
    }
    puts("}");
    free(traffic.bytes);
    free(traffic.peers);
    return status;
}
