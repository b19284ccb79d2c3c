/* A rank that is behind must not be buried. Peaks count from the start of the process, so each test
 * needs a job of its own. GROWTH_SCALE multiplies the number of messages. */
#include "harness.h"
#include "usage.h"

#include <unistd.h>

enum {
    DOUBLES = 1000,
    MIB_OF_DOUBLES = 1 << 17
};

static int scaled(int count)
{
    const char *const scale = getenv("GROWTH_SCALE");
    return scale != NULL ? (int)(count * strtod(scale, NULL)) : count;
}

static void expect_modest_peak(void)
{
    const char *const limit = getenv("GROWTH_LIMIT");
    double peak = peak_mib();
    MPI_Allreduce(MPI_IN_PLACE, &peak, 1, MPI_DOUBLE, MPI_MAX, world);
    if (rank == 0)
        printf("the highest peak is %.0f MiB\n", peak);
    EXPECT(peak < (limit != NULL ? strtod(limit, NULL) : 96));
}

TEST(flood, senders_wait_for_a_sleeping_receiver, 0)
{
    const int count = scaled(100000);
    double *const x = ramp(DOUBLES, 0, 0);
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    if (rank == 0)
        sleep(3); /* the lateness itself */
    for (int i = 0; i < count; i++) {
        x[DOUBLES - 1] = i;
        if (rank != 0)
            OK(adjx_send(x, NULL, DOUBLES, ADJX_F64, 0, 0, comm));
        for (int source = 1; source < size && rank == 0; source++) {
            OK(adjx_recv(x, NULL, DOUBLES, ADJX_F64, source, 0, comm, NULL));
            EXPECT_EQUAL(x[DOUBLES - 1], i);
        }
    }
    expect_modest_peak();
}

/* The thread polls the same worker, so it could take in MPI's messages too. */
TEST(flood, mpi_senders_wait_too, 2)
{
    double *const x = ramp(DOUBLES, 0, 0);
    double last = 0;
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (rank == 0) {
        OK(adjx_irecv(&last, NULL, 1, ADJX_F64, 1, 0, comm, &request));
        sleep(1);
    }
    for (int i = 0; i < scaled(100000); i++) {
        if (rank == 0)
            MPI_Recv(x, DOUBLES, MPI_DOUBLE, 1, 0, world, MPI_STATUS_IGNORE);
        else
            MPI_Send(x, DOUBLES, MPI_DOUBLE, 0, 0, world);
    }
    if (rank == 1)
        OK(adjx_send(&last, NULL, 1, ADJX_F64, 0, 0, comm));
    OK(adjx_wait(&request, NULL));
    expect_modest_peak();
}

static adjx_status_t work(void *data)
{
    (void)data;
    for (const double end = seconds() + 0.003; seconds() < end;) {
    }
    return ADJX_OK;
}

static adjx_status_t seed(void *data)
{
    (*(double **)data)[MIB_OF_DOUBLES - 1] = 1;
    return ADJX_OK;
}

/* Rank 0 exchanges with every other rank. Whoever sends is slow backwards. */
static void reverse_to_slow_senders(bool hub_sends)
{
    const int count = scaled(1000);
    const bool sends = (rank == 0) == hub_sends;
    double *const x = ramp(MIB_OF_DOUBLES, 0, 0);
    double *const dx = ramp(MIB_OF_DOUBLES, 0, 0);
    for (int i = 0; i < count; i++) {
        if (sends)
            OK(adjx_tape_push(tape, work, NULL, 0));
        for (int peer = rank == 0; peer < (rank == 0 ? size : 1); peer++) {
            if (sends) {
                OK(adjx_ssend(x, dx, MIB_OF_DOUBLES, ADJX_F64, peer, 0, comm));
                continue;
            }
            OK(adjx_recv(x, dx, MIB_OF_DOUBLES, ADJX_F64, peer, 0, comm, NULL));
            OK(adjx_tape_push(tape, seed, &dx, sizeof dx));
        }
    }
    OK(adjx_tape_reverse(tape));
    EXPECT_EQUAL(dx[MIB_OF_DOUBLES - 1], sends ? count * (rank == 0 ? size - 1 : 1) : 0);
    expect_modest_peak();
}

TEST(flood, adjoints_wait_for_one_slow_sender, 0)
{
    reverse_to_slow_senders(true);
}

TEST(flood, adjoints_wait_for_many_slow_senders, 0)
{
    reverse_to_slow_senders(false);
}
