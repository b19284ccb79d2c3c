/* Room in shared memory that its owner fills, and a peer reads in place and gives back. */
#pragma once

#include "core/base/compiler.h"

#include <stdatomic.h>

typedef struct {
    /* A packet tells the peer a turn, and the peer stores the next when it has read the data. */
    _Alignas(ADJX_CACHE_LINE) _Atomic uint32_t turn;
    _Alignas(ADJX_CACHE_LINE) char data[];
} adjx_slot_t;

/* Pairs with adjx_slot_release: once the turn has passed, the peer's reads are over. */
ADJX_INLINE uint32_t adjx_slot_turn(const adjx_slot_t *slot)
{
    return atomic_load_explicit(&slot->turn, memory_order_acquire);
}

ADJX_INLINE void adjx_slot_release(adjx_slot_t *slot, uint64_t turn)
{
    atomic_store_explicit(&slot->turn, (uint32_t)turn + 1, memory_order_release);
}
