#include "placement.h"

#include "perftest.h"

#include <math.h>
#include <stdatomic.h>

enum {
    BATCHES = 8,
    CROSSINGS = 200
};

static MPI_Win window = MPI_WIN_NULL;
static _Atomic uint64_t *flag;
static uint64_t crossed;
static int rank;

static void open_flag(void)
{
    MPI_Comm node = MPI_COMM_NULL;
    int size = 0;
    int unit = 0;
    MPI_Aint bytes = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_rank(node, &rank);
    if (size != 2)
        die("-P needs 2 ranks on one node");
    MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, node, &flag, &window);
    MPI_Win_shared_query(window, 1, &bytes, &unit, &flag);
    atomic_store(flag, 0);
    MPI_Barrier(node);
    MPI_Comm_free(&node);
}

static double time_crossing(void)
{
    const uint64_t start = ticks();
    for (int i = 0; i < CROSSINGS; i++, crossed++) {
        if (crossed % 2 == (uint64_t)rank)
            atomic_store_explicit(flag, crossed + 1, memory_order_release);
        else
            while (atomic_load_explicit(flag, memory_order_acquire) <= crossed) {
            }
    }
    return (double)(ticks() - start) / CROSSINGS;
}

placement_t find_placement(double boundary_nanoseconds)
{
    if (window == MPI_WIN_NULL)
        open_flag();
    double quickest = INFINITY;
    for (int batch = 0; batch < BATCHES; batch++)
        quickest = fmin(quickest, time_crossing());
    int is_far = 1e9 * quickest * seconds_per_tick() > boundary_nanoseconds;
    MPI_Bcast(&is_far, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return is_far ? FAR : NEAR;
}

void placement_close(void)
{
    if (window != MPI_WIN_NULL)
        MPI_Win_free(&window);
}
