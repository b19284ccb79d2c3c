/* The public calls for memory that peers can map. */
#include "core/protocol/heap.h"
#include "core/window/window.h"
#include "progress/call.h"

static adjx_status_t mem_alloc(size_t bytes, void **memory)
{
    ADJX_REQUIRE(memory);
    ADJX_TRY(adjx_heap_allocate(bytes, memory));
    adjx_heap_callers_blocks++;
    return ADJX_OK;
}

adjx_status_t adjx_mem_alloc(size_t bytes, void **memory)
{
    ADJX_RETURN_LOCKED(mem_alloc(bytes, memory));
}

static adjx_status_t mem_free(void *memory)
{
    if (memory == NULL)
        return ADJX_OK;
    const size_t bytes = adjx_heap_block_bytes(memory);
    if (bytes == 0)
        return ADJX_FAIL(
            ADJX_ERR_ARGUMENT,
            "memory (%p) is not from adjx_mem_alloc, or was freed; pass what that call gave",
            memory);
    if (adjx_windows_expose(memory, bytes))
        return ADJX_FAIL(ADJX_ERR_STATE, "memory belongs to a window; call adjx_win_free first");
    adjx_heap_free(memory);
    adjx_heap_callers_blocks--;
    return ADJX_OK;
}

adjx_status_t adjx_mem_free(void *memory)
{
    ADJX_RETURN_REENTRANT(mem_free(memory));
}
