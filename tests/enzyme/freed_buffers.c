/* Usage: freed_buffers [broadcast | real]. Buffers of bytes and of integers that are gone by the
 * time of the reverse sweep, with the rules called as Enzyme would call them. On 2 ranks. */
#include "../bridge/rules.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

enum {
    BYTES = 8192,
    WORDS = BYTES / sizeof(int32_t)
};

/* Reading it after munmap crashes, where reading it after free might pass unseen. */
static int32_t *map_buffer(void)
{
    return mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void stage_message(int call, int count, MPI_Datatype type)
{
    adjx_mpi_stage(call, ADJX_MPI_BLOCKING, WORLD, MPI_OP_NULL, NULL, MPI_STATUS_IGNORE);
    adjx_mpi_stage_side(call == ADJX_MPI_RECV ? ADJX_MPI_Y : ADJX_MPI_X, count, NULL, NULL, type,
                        1 - rank, 0);
}

/* From rank 0 to rank 1. */
static void pass(void *buffer, void *shadow, int count, MPI_Datatype type)
{
    stage_message(rank == 0 ? ADJX_MPI_SEND : ADJX_MPI_RECV, count, type);
    if (rank == 0)
        run(buffer, shadow, NONE, NONE);
    else
        run(NONE, NONE, buffer, shadow);
}

static void broadcast(void *buffer, void *shadow, int count, MPI_Datatype type)
{
    adjx_mpi_stage(ADJX_MPI_BCAST, ADJX_MPI_BLOCKING, WORLD, MPI_OP_NULL, NULL, NULL);
    adjx_mpi_stage_side(ADJX_MPI_X, count, NULL, NULL, type, 0, 0);
    run(buffer, shadow, buffer, shadow);
}

typedef void (*move_t)(void *buffer, void *shadow, int count, MPI_Datatype type);

/* Passes a real number after the integers, so that the sweep has a gradient to get right. */
static void finish_gradient(void)
{
    double x = 3;
    double dx = 0;
    pass(&x, &dx, 1, MPI_DOUBLE);
    dx = rank == 1 ? 2 * x : 0;
    reverse();
    expect(dx, rank == 0 ? 6 : 0);
}

/* Enzyme repeats the program's stores of integers in the shadow. */
static void free_bytes_before_the_sweep(move_t move)
{
    static int32_t shadow[WORDS];
    int32_t *const buffer = map_buffer();
    buffer[WORDS - 1] = rank == 0 ? 41 : 0;
    move(buffer, shadow, BYTES, MPI_BYTE);
    shadow[WORDS - 1] = ++buffer[WORDS - 1];
    expect(buffer[WORDS - 1], 42);
    munmap(buffer, BYTES);
    finish_gradient();
}

/* As a float, 2^30 is the number 2. */
static void store_a_large_integer(bool is_a_real)
{
    static int32_t shadow[WORDS];
    int32_t *const buffer = map_buffer();
    pass(buffer, shadow, WORDS, MPI_INT32_T);
    shadow[WORDS - 1] = buffer[WORDS - 1] = 1 << 30;
    if (is_a_real)
        munmap(buffer, BYTES);
    finish_gradient();
    munmap(buffer, BYTES);
}

static void *exchange_plainly(void *unused)
{
    for (int round = 0; round < 200; round++) {
        double value = rank + round;
        MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, 1 - rank, 1, 1 - rank, 1, WORLD,
                             MPI_STATUS_IGNORE);
        expect(value, 1 - rank + round);
    }
    return unused;
}

static void share_the_communicator(void)
{
    pthread_t other;
    expect(pthread_create(&other, NULL, exchange_plainly, NULL), 0);
    for (int round = 0; round < 200; round++)
        finish_gradient();
    expect(pthread_join(other, NULL), 0);
}

int main(int argc, char **argv)
{
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    const char *const part = argc > 1 ? argv[1] : "";
    if (strcmp(part, "broadcast") != 0 && strcmp(part, "real") != 0)
        free_bytes_before_the_sweep(pass);
    if (strcmp(part, "real") != 0)
        free_bytes_before_the_sweep(broadcast);
    store_a_large_integer(strcmp(part, "real") == 0);
    share_the_communicator();
    return MPI_Finalize();
}
