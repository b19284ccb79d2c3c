#include "core/bridge/addresses.h"

#include "core/base/array.h"
#include "core/base/per_thread.h"
#include "transports/mpi/host.h"

enum {
    KEPT = 64
};

/* The latest that this thread's differentiation has asked for. */
typedef struct {
    uint64_t epoch;
    size_t count;
    struct {
        uintptr_t address;
        uintptr_t distance; /* to its shadow */
    } notes[KEPT];
} seen_t;

static ADJX_THREAD_LOCAL void *seen_by_thread;

static size_t count_notes(const adjx_mpi_call_t *call)
{
    const seen_t *const seen = seen_by_thread;
    return seen != NULL && seen->epoch == call->epoch ? adjx_min(seen->count, KEPT) : 0;
}

/* Its place among the notes, or their count. */
static size_t find(const adjx_mpi_call_t *call, uintptr_t address)
{
    const seen_t *const seen = seen_by_thread;
    size_t place = 0;
    while (place < count_notes(call) && seen->notes[place].address != address)
        place++;
    return place;
}

adjx_status_t adjx_addresses_note(adjx_mpi_call_t *call)
{
    const uintptr_t address = (uintptr_t)call->buffers.x;
    const uintptr_t shadow = (uintptr_t)call->buffers.dx;
    if (shadow != 0 && shadow != address) {
        seen_t *const seen = adjx_per_thread(&seen_by_thread, sizeof *seen);
        if (seen == NULL)
            return ADJX_FAIL_MEMORY(sizeof *seen, "the addresses of shadows");
        seen->count = seen->epoch == call->epoch ? seen->count : 0;
        seen->epoch = call->epoch;
        size_t place = find(call, address);
        if (place == count_notes(call))
            place = seen->count++ % KEPT;
        seen->notes[place].address = address;
        seen->notes[place].distance = shadow - address;
    }
    return adjx_bridge_native(call, PMPI_Get_address(call->buffers.x, call->address));
}

/* What the notes say of a struct's blocks of reals. */
typedef struct {
    uintptr_t distance;
    bool has_distance;
    bool has_unknown;
    bool differ;
} verdict_t;

static adjx_status_t judge_block(const adjx_mpi_call_t *call, MPI_Datatype part, uintptr_t address,
                                 verdict_t *verdict)
{
    const seen_t *const seen = seen_by_thread;
    adjx_mpi_type_t type = {0};
    ADJX_TRY(adjx_bridge_type_for(part, NULL, NULL, &type));
    const size_t place = find(call, address);
    if (!adjx_bridge_may_be_active(call, &type))
        return ADJX_OK;
    verdict->has_unknown |= place == count_notes(call);
    if (place == count_notes(call))
        return ADJX_OK;
    verdict->differ |= verdict->has_distance && verdict->distance != seen->notes[place].distance;
    verdict->distance = seen->notes[place].distance;
    verdict->has_distance = true;
    return ADJX_OK;
}

static adjx_status_t judge(const adjx_mpi_call_t *call, MPI_Datatype mpi, uintptr_t base,
                           verdict_t *verdict)
{
    adjx_mpi_recipe_t recipe = {0};
    adjx_status_t status = adjx_bridge_read_recipe(mpi, &recipe);
    const bool is_struct = recipe.combiner == MPI_COMBINER_STRUCT;
    const bool has_addresses = is_struct || recipe.combiner == MPI_COMBINER_HINDEXED ||
                               recipe.combiner == MPI_COMBINER_HINDEXED_BLOCK;
    verdict->has_unknown = !has_addresses;
    for (int i = 0; status == ADJX_OK && has_addresses && i < recipe.integers[0]; i++)
        status = judge_block(call, recipe.parts[is_struct ? i : 0],
                             base + (uintptr_t)recipe.addresses[i], verdict);
    adjx_bridge_destroy_recipe(&recipe);
    if (status == ADJX_OK && verdict->differ)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "the datatype spans separate objects, whose shadows are not as far apart; "
                         "put them in one struct, or send them one by one");
    return status;
}

adjx_status_t adjx_addresses_check(const adjx_mpi_call_t *call, MPI_Datatype mpi,
                                   const void *buffer, const void *shadow)
{
    const seen_t *const seen = seen_by_thread;
    const size_t place = find(call, (uintptr_t)buffer);
    verdict_t verdict = {(uintptr_t)shadow - (uintptr_t)buffer, .has_distance = true};
    /* Forward mode cannot tell one differentiation from the next, so the notes may be another's. */
    if (place == count_notes(call) || seen->notes[place].distance != verdict.distance)
        return ADJX_OK;
    return judge(call, mpi, (uintptr_t)buffer, &verdict);
}

adjx_status_t adjx_addresses_find_shadow(const adjx_mpi_call_t *call, MPI_Datatype mpi,
                                         const void *buffer, void **shadow)
{
    verdict_t verdict = {0};
    ADJX_TRY(judge(call, mpi, 0, &verdict));
    *shadow = (void *)((uintptr_t)buffer + verdict.distance);
    return verdict.has_unknown || call->tangents != NULL ? adjx_bridge_refuse_bottom() : ADJX_OK;
}
