/* What adjx_plan's commands share. */
#pragma once

#include <adjx.h>

typedef struct {
    const char *file;
    const char *output;
    int ranks;
    int rank;
    adjx_symbol_t *symbols;
    size_t symbol_count;
} request_t;

adjx_status_t show_rank(adjx_plan_t plan, const request_t *request);
adjx_status_t draw_graph(adjx_plan_t plan, const request_t *request);

_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *allocate(size_t count, size_t each);
