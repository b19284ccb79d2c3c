/* A window of doubles, of any kind. */
#pragma once

#include "harness.h"

typedef enum {
    ALLOCATED,
    ALLOCATED_SHARED,
    ON_ADJX_MEMORY,
    ON_THE_HEAP,
    KINDS
} kind_t;

typedef struct {
    adjx_win_t win;
    double *values;
    double *shadow;
} window_t;

static inline window_t open_window(kind_t kind, size_t count, size_t width)
{
    window_t window = {0};
    const size_t bytes = count * sizeof(double);
    set_context("window kind %d, %zu doubles", (int)kind, count);
    if (kind < ON_ADJX_MEMORY) {
        OK((kind == ALLOCATED ? adjx_win_allocate_vector : adjx_win_allocate_shared_vector)(
            bytes, sizeof(double), width, comm, &window.values, &window.shadow, &window.win));
        return window;
    }
    window.values = (kind == ON_THE_HEAP ? test_memory : test_shared_memory)(bytes + 8);
    window.shadow = (kind == ON_THE_HEAP ? test_memory : test_shared_memory)(bytes * width);
    window.values++; /* not the start of its block */
    OK(adjx_win_create_vector(window.values, window.shadow, bytes, sizeof(double), width, comm,
                              &window.win));
    return window;
}
