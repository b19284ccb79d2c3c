#include "core/plan/compiler/grid.h"

#include "adjx.h"

typedef struct {
    uint32_t number;
    size_t count;
    uint32_t primes[32]; /* ascending */
} factors_t;

static void factorise(uint32_t number, factors_t *factors, uint64_t *steps)
{
    *factors = (factors_t){.number = number};
    for (uint32_t divisor = 2; divisor <= number / divisor; divisor++, ++*steps)
        for (; number % divisor == 0; number /= divisor)
            factors->primes[factors->count++] = divisor;
    if (number > 1)
        factors->primes[factors->count++] = number;
}

uint32_t adjx_grid_side(uint32_t ranks, size_t dimensions, size_t axis, uint64_t *steps)
{
    /* A check asks the same for every rank, and must stay linear in their number. */
    static _Thread_local factors_t last;
    if (last.number != ranks)
        factorise(ranks, &last, steps);
    uint32_t sides[ADJX_MAX_DIMENSIONS] = {1, 1, 1, 1, 1, 1};
    for (size_t i = last.count; i-- > 0;) {
        const uint32_t grown = sides[dimensions - 1] * last.primes[i];
        size_t at = dimensions - 1;
        for (; at > 0 && sides[at - 1] < grown; at--)
            sides[at] = sides[at - 1];
        sides[at] = grown;
    }
    *steps += last.count;
    return sides[axis];
}
