#include "plans.h"

const char ring_plan[] = "symbol n\n"
                         "field u: f64[2 * n]\n"
                         "send u[:n] to (rank + 1) % size\n"
                         "recv u[n:] from (rank - 1) % size\n";

adjx_plan_t compiled(const char *text)
{
    static adjx_plan_t plan;
    if (plan != ADJX_PLAN_NULL)
        OK(adjx_plan_free(&plan));
    OK(adjx_plan_compile(text, strlen(text), "test.plan", comm, &plan));
    return plan;
}

adjx_binding_t bound(const char *text, size_t count, const adjx_symbol_t *symbols)
{
    static adjx_binding_t binding;
    if (binding != ADJX_BINDING_NULL)
        OK(adjx_binding_free(&binding));
    OK(adjx_plan_bind(compiled(text), count, symbols, comm, &binding));
    return binding;
}
