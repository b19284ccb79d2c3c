/* Tests that reach inside the library. */
#include "harness.h"

#include "core/base/pool.h"
#include "core/comm/comm.h"
#include "progress/call.h"
#include "transports/mpi/pattern.h"

#include <stdio.h>

/* Sends small collectives down the paths meant for counts past 2^31. */
__attribute__((constructor)) static void lower_the_limit(void)
{
    if (getenv("TEST_SPLIT_COLLECTIVES") != NULL)
        adjx_largest_mpi_bytes = 400;
}

static size_t held_bytes(void)
{
    size_t bytes = 0;
    OK(adjx_tape_bytes(tape, &bytes));
    return bytes + stats().staging_bytes;
}

/* Our memory at its peak, tape included, over the bytes of the caller's buffers and shadows. */
static double memory_ratio(adjx_kind_t kind, adjx_op_t op, adjx_type_t type, bool in_place,
                           double *memory)
{
    enum {
        PART_BYTES = 1 << 15
    };
    const bool is_root = rank == 0;
    const bool x_is_whole = kind == ADJX_KIND_REDUCE_SCATTER_BLOCK || kind == ADJX_KIND_ALLTOALL ||
                            (kind == ADJX_KIND_SCATTER && is_root);
    const bool y_is_whole = kind == ADJX_KIND_ALLGATHER || kind == ADJX_KIND_ALLTOALL ||
                            (kind == ADJX_KIND_GATHER && is_root);
    const bool has_x =
        !in_place && kind != ADJX_KIND_BCAST && (kind != ADJX_KIND_SCATTER || is_root);
    const bool has_y = is_root || (kind != ADJX_KIND_REDUCE && kind != ADJX_KIND_GATHER);
    const size_t parts = has_x * (x_is_whole ? size : 1) +
                         has_y * (y_is_whole || (in_place && x_is_whole) ? size : 1);
    const size_t stride = (size_t)size * PART_BYTES / sizeof(double);
    const size_t count = PART_BYTES / (type == ADJX_F64 ? 8 : 16);
    const adjx_descriptor_t descriptor = {sizeof descriptor,
                                          kind,
                                          0,
                                          comm,
                                          op,
                                          0,
                                          0,
                                          {.type = type, count},
                                          {.type = type, count},
                                          .message = ADJX_MESSAGE_NULL};

    adjx_driver_enter();
    adjx_pool_trim();
    adjx_driver_leave();
    const size_t before = held_bytes();
    OK(adjx_execute(&descriptor, in_place ? ADJX_IN_PLACE : memory, memory + stride,
                    memory + 2 * stride, memory + 3 * stride, NULL));
    OK(adjx_tape_reverse(tape));
    const size_t peak = held_bytes() - before;
    clear_tape();
    return (double)peak / (double)(2 * parts * PART_BYTES);
}

TEST(memory, collectives_take_at_most_four_times_the_callers_buffers, 0)
{
    const adjx_op_t ops[] = {ADJX_SUM, ADJX_PROD, ADJX_MAX, ADJX_PROD, ADJX_MINLOC};
    const adjx_type_t types[] = {ADJX_F64, ADJX_F64, ADJX_F64, ADJX_COMPLEX_F64, ADJX_F64_I32};
    double *const memory = test_memory((size_t)size << 17);
    double worst = 0;
    for (adjx_kind_t kind = ADJX_KIND_BCAST; kind <= ADJX_KIND_ALLTOALL; kind++) {
        if (kind == ADJX_KIND_REDUCE_SCATTER ||
            (kind > ADJX_KIND_GATHER && (kind - ADJX_KIND_GATHER) % 2 == 1))
            continue; /* the ragged forms share these paths */
        const bool reduces = kind >= ADJX_KIND_REDUCE && kind <= ADJX_KIND_REDUCE_SCATTER_BLOCK;
        for (size_t variant = 0; variant < (reduces ? 2 * COUNT_OF(ops) : 1); variant++) {
            set_context("kind %d, variant %zu", (int)kind, variant);
            const double ratio = memory_ratio(kind, ops[variant / 2], types[variant / 2],
                                              variant % 2 && kind != ADJX_KIND_REDUCE, memory);
            EXPECT(ratio <= 4);
            worst = fmax(worst, ratio);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_DOUBLE, MPI_MAX, world);
    EXPECT(worst > 1); /* so the measure does see the staging */
    if (rank == 0)
        printf("  at most %.2f times the caller's buffers\n", worst);
}

/* Real ones would take minutes to make, so stand-ins fill all contexts but one. */
TEST(limits, one_communicator_too_many_is_refused, 0)
{
    static adjx_comm_object_t interleaved;
    adjx_comm_t made[2] = {ADJX_COMM_NULL, ADJX_COMM_NULL};
    for (size_t context = 0; context < info.max_comms - 1 && rank == 0; context++)
        if (adjx_comm_by_context[context] == NULL)
            adjx_comm_by_context[context] = &interleaved;
    OK(adjx_comm_from_mpi(world, &made[0]));
    FAILS(adjx_comm_from_mpi(world, &made[1]), ADJX_ERR_LIMIT, "all 65536 communicator contexts");
    OK(adjx_comm_free(&made[0]));
    OK(adjx_comm_from_mpi(world, &made[1]));
    OK(adjx_comm_free(&made[1]));
    for (size_t context = 0; context < info.max_comms; context++)
        if (adjx_comm_by_context[context] == &interleaved)
            adjx_comm_by_context[context] = NULL;
}
