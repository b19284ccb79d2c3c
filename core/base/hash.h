#pragma once

#include "core/base/compiler.h"

/* Stirs `value` into `state`, with the finaliser of SplitMix64. */
ADJX_INLINE uint64_t adjx_hash(uint64_t state, uint64_t value)
{
    state += value + UINT64_C(0x9E3779B97F4A7C15);
    state = (state ^ state >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    state = (state ^ state >> 27) * UINT64_C(0x94D049BB133111EB);
    return state ^ state >> 31;
}
