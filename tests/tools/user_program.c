/* The program that tests/tools/install builds against each kind of installation.
 * Rank r holds x = r + 2, which a message, a plan and a put each take one rank further. The
 * objective is the sum over r of (r + 1) times the square of what rank r ends with. */
#include <adjx.h>

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) require(condition, __LINE__)
#define OK(call) REQUIRE((call) == ADJX_OK)

static double u[6];
static double du[6];

static void require(int condition, int line)
{
    if (condition)
        return;
    printf("line %d failed: %s\n", line, adjx_error_message());
    exit(1);
}

static adjx_status_t reverse_square(void *weight)
{
    du[3] += 2 * *(const double *)weight * u[3] * du[4];
    du[4] = 0;
    return ADJX_OK;
}

static void travel(adjx_comm_t comm, int rank, int size)
{
    static const char text[] = "symbol hop\nfield u: f64[6]\n"
                               "send u[1:2] to (rank + hop) % size\n"
                               "recv u[2:3] from (rank - hop) % size\n";
    const adjx_symbol_t hop = {"hop", 1, NULL, 0};
    adjx_request_t requests[2];
    adjx_envelope_t envelopes[2];
    adjx_plan_t plan;
    adjx_binding_t binding;
    adjx_win_t win;
    OK(adjx_irecv(u + 1, du + 1, 1, ADJX_F64, ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, &requests[0]));
    OK(adjx_isend(u, du, 1, ADJX_F64, (rank + 1) % size, 7, comm, &requests[1]));
    OK(adjx_waitall(2, requests, envelopes));
    REQUIRE(envelopes[0].source == (rank + size - 1) % size && envelopes[0].tag == 7);

    OK(adjx_plan_compile(text, sizeof text - 1, "hop.plan", comm, &plan));
    OK(adjx_plan_bind(plan, 1, &hop, comm, &binding));
    OK(adjx_apply(binding, (void *[]){u}, (void *[]){du}));

    OK(adjx_win_create(u + 3, du + 3, sizeof *u, sizeof *u, comm, &win));
    OK(adjx_win_fence(0, win));
    OK(adjx_put(u + 2, du + 2, 1, ADJX_F64, (rank + 1) % size, 0, 1, ADJX_F64, win));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, win));
}

int main(int argc, char **argv)
{
    adjx_config_t config = ADJX_CONFIG_INIT;
    adjx_info_t info = ADJX_INFO_INIT;
    adjx_comm_t comm;
    adjx_tape_t tape;
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    config.timeout = 100;
    OK(adjx_init(&config));
    OK(adjx_get_info(&info));
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    OK(adjx_comm_rank(comm, &rank));
    OK(adjx_comm_size(comm, &size));
    OK(adjx_tape_create(&tape));
    OK(adjx_comm_record(comm, tape));
    REQUIRE(adjx_send(u, du, 1, ADJX_F64, size, 0, comm) == ADJX_ERR_ARGUMENT);

    const double weight = rank + 1;
    u[0] = rank + 2;
    travel(comm, rank, size);
    u[4] = weight * u[3] * u[3];
    OK(adjx_tape_push(tape, reverse_square, &weight, sizeof weight));
    OK(adjx_allreduce(u + 4, du + 4, u + 5, du + 5, 1, ADJX_F64, ADJX_SUM, comm));
    du[5] = rank == 0;
    OK(adjx_tape_reverse(tape));
    REQUIRE(du[0] == 2 * ((rank + 3) % size + 1) * u[0]);
    printf("rank %d: gradient %g on the %s worker\n", rank, du[0],
           info.worker == ADJX_WORKER_BORROWED ? "borrowed" : "own");
    OK(adjx_finalize());
    return MPI_Finalize();
}
