/* Ranks compare their terms (terms.h) before an adjoint collective runs, which costs a small
 * allreduce. The adjoint of a small blocking allreduce saves that round. It puts a stamp in front
 * of its seeds: a whole number made from the terms, which MPI sums along with them. If the sum is
 * this rank's stamp times the number of ranks, all had the same terms. Only otherwise do they
 * compare.
 *
 * A rank asks for the comparison with a stamp that is not a number. It does so if its sweep has
 * failed, or if its width is not the one that the ranks last agreed on. In that case it first joins
 * the sum at the old width, because MPI needs the same count on all ranks. */
#pragma once

#include "core/base/compiler.h"

#include <string.h>

/* Seeds up to this size travel with a stamp. */
#define ADJX_STAMPED_BYTES ((size_t)32 << 10)

/* One double, or two floats. */
#define ADJX_STAMP_BYTES sizeof(double)

typedef union {
    double whole;
    float halves[2];
    uint64_t bits;
} adjx_stamp_t;

#define ADJX_STAMP_OF_CHANGE ((adjx_stamp_t){.bits = UINT64_MAX})

/* Of the primal collective's number, its operator's code and the sweep's label. */
ADJX_INLINE uint64_t adjx_stamp_hash(uint32_t primal, uint32_t op, int32_t label)
{
    return ((uint64_t)(uint32_t)label << 32 | (primal << 4 | op)) * UINT64_C(0x9E3779B97F4A7C15);
}

/* The sum of `copies` stamps. Each is so small that the sum of all `ranks` is exact. */
ADJX_INLINE adjx_stamp_t adjx_stamp(uint64_t hash, size_t real_bytes, int ranks, int copies)
{
    if (real_bytes == sizeof(double))
        return (adjx_stamp_t){.whole = (double)(int64_t)(hash >> 32) * copies};
    const int bits = __builtin_clz((unsigned)ranks) - 8; /* what a float's 24 leave */
    const uint32_t mask = (1U << bits) - 1;
    return (adjx_stamp_t){.halves = {(float)(hash >> (64 - bits)) * (float)copies,
                                     (float)(hash >> (64 - 2 * bits) & mask) * (float)copies}};
}

ADJX_INLINE void adjx_stamp_write(char *seeds, adjx_stamp_t stamp)
{
    memcpy(seeds - ADJX_STAMP_BYTES, &stamp, ADJX_STAMP_BYTES);
}

ADJX_INLINE bool adjx_stamp_is(const char *sums, adjx_stamp_t expected)
{
    return memcmp(sums - ADJX_STAMP_BYTES, &expected.bits, ADJX_STAMP_BYTES) == 0;
}
