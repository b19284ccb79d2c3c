#pragma once

#include "harness.h"

/* These free what they made when the next one is called, or in adjx_finalize. */
adjx_plan_t compiled(const char *text);
adjx_binding_t bound(const char *text, size_t count, const adjx_symbol_t *symbols);

#define SYMBOLS(...) COUNT_OF(((adjx_symbol_t[]){__VA_ARGS__})), ((adjx_symbol_t[]){__VA_ARGS__})
#define FIELDS(...) ((void *[]){__VA_ARGS__})

/* Each rank sends n values to the next, which overwrite its last n. */
extern const char ring_plan[];
