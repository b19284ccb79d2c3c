/* Usage: victim FAULT NUMBER [LAST]
 * Differentiates an exchange of every kind while rank 0 suffers a fault. It prints "whole" and
 * exits with 0 for a right gradient, and "error" with 7 for an error. A wrong gradient exits
 * with 3. With LAST, a job of one rank tries every number up to that, and goes on after errors. */
#include "allocator.h"

#include <adjx.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TRY(call)                           \
    do {                                    \
        const adjx_status_t tried = (call); \
        if (tried != ADJX_OK)               \
            return tried;                   \
    } while (0)

enum {
    LARGE = 40000,
    OWNED = 1000
};

static const char *fault;
static long number;
static int rank;
static int size;

static adjx_status_t cut_link(void)
{
    /* NOLINTNEXTLINE(cert-env33-c) */
    return system(getenv("CUT_COMMAND")) == 0 ? ADJX_OK : ADJX_ERR_CALLBACK;
}

static adjx_status_t maybe_strike(void *moment)
{
    if (rank == 0 && strcmp(fault, moment) == 0 && puts("dying") >= 0 && fflush(stdout) == 0)
        (void)raise(SIGKILL);
    if (rank == 0 && strcmp(fault, "cut") == 0 &&
        strcmp(moment, number == 0 ? "kill_forwards" : "kill_backwards") == 0)
        return cut_link();
    return ADJX_OK;
}

static adjx_status_t pass_on(double *u, double *du, size_t count, adjx_comm_t comm)
{
    return adjx_sendrecv_replace(u, du, count, ADJX_F64, (rank + 1) % size, 0,
                                 (rank + size - 1) % size, 0, comm, NULL);
}

static adjx_status_t copy_by_plan(double *u, double *du, adjx_comm_t comm)
{
    static const char text[] =
        "field u: f64[1000]\nsend u to (rank + 1) % size\nrecv u from (rank - 1) % size";
    static adjx_plan_t plan;
    adjx_binding_t binding = ADJX_BINDING_NULL;
    if (plan != ADJX_PLAN_NULL)
        TRY(adjx_plan_free(&plan));
    TRY(adjx_plan_compile(text, strlen(text), NULL, comm, &plan));
    TRY(adjx_plan_bind(plan, 0, NULL, comm, &binding));
    return adjx_apply(binding, (void *[]){u}, (void *[]){du});
}

static adjx_status_t copy_by_window(double *u, double *du, adjx_comm_t comm)
{
    adjx_win_t window = ADJX_WIN_NULL;
    TRY(adjx_win_create(u, du, 2 * sizeof *u, sizeof *u, comm, &window));
    TRY(adjx_win_fence(0, window));
    TRY(adjx_put(u, du, 1, ADJX_F64, (rank + 1) % size, 1, 1, ADJX_F64, window));
    return adjx_win_fence(ADJX_MODE_NOSUCCEED, window);
}

/* Every rank's first value, 2, goes round; the objective is their product. */
static adjx_status_t differentiate(void)
{
    adjx_comm_t comm = ADJX_COMM_NULL;
    adjx_tape_t tape = ADJX_TAPE_NULL;
    double *u = NULL;
    static double product[2];
    TRY(adjx_init(NULL));
    TRY(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    TRY(adjx_tape_create(&tape));
    TRY(adjx_comm_record(comm, tape));
    const size_t bytes =
        strcmp(fault, "memory") == 0 ? (size_t)number << 20 : sizeof(double[2][LARGE]);
    TRY(adjx_mem_alloc(bytes, (void **)&u));
    double *const du = (double *)memset(u, 0, bytes) + LARGE;
    u[0] = 2;
    TRY(pass_on(u, du, LARGE, comm));
    TRY(pass_on(u, du, 1, comm));
    TRY(maybe_strike("kill_forwards"));
    TRY(adjx_tape_push(tape, maybe_strike, "kill_backwards", sizeof "kill_backwards"));
    TRY(pass_on(u, du, OWNED, comm));
    TRY(copy_by_plan(u, du, comm));
    TRY(copy_by_window(u, du, comm));
    TRY(adjx_allreduce(u + 1, du + 1, &product[0], &product[1], 1, ADJX_F64, ADJX_PROD, comm));
    product[1] = rank == 0;
    TRY(adjx_tape_reverse(tape));
    if (product[0] != 1 << size || du[0] != 1 << (size - 1) || du[1] != 0) {
        printf("wrong: product %g, gradient %g\n", product[0], du[0]);
        (void)fflush(stdout);
        MPI_Abort(MPI_COMM_WORLD, 3);
    }
    return ADJX_OK;
}

/* Ranks 0 and 1 never come. The others have no connection to them yet, and cannot make one. */
static adjx_status_t wait_across_a_cut(void)
{
    adjx_comm_t comm = ADJX_COMM_NULL;
    TRY(adjx_init(NULL));
    TRY(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        TRY(cut_link());
    return rank < 2 ? ADJX_OK : adjx_barrier(comm);
}

static void limit_descriptors(long spare)
{
    const int first_free = dup(0);
    (void)close(first_free);
    const struct rlimit limit = {(rlim_t)(first_free + spare), (rlim_t)(first_free + spare)};
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* Returns how many allocations failed in turn, before the run needed no more. */
static long fail_every_allocation(long last)
{
    for (number = 1; number <= last; number++) {
        fail_allocation((int)number);
        const adjx_status_t status = differentiate();
        const bool has_struck = allocation_has_failed();
        fail_allocation(0);
        if (status != ADJX_OK &&
            (!has_struck || strstr(adjx_error_message(), "rank 0: ") == NULL)) {
            printf("wrong: allocation %ld gave \"%s\"\n", number, adjx_error_message());
            exit(3);
        }
        (void)adjx_finalize();
        if (!has_struck)
            return number - 1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    fault = argv[1];
    number = strtol(argv[2], NULL, 10);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 4) {
        printf("%ld allocations failed in turn\n",
               fail_every_allocation(strtol(argv[3], NULL, 10)));
        return MPI_Finalize();
    }
    if (rank == 0 && strcmp(fault, "descriptors") == 0)
        limit_descriptors(number);
    if (rank == 0 && strcmp(fault, "allocation") == 0)
        fail_allocation((int)number);
    const bool is_cut = strcmp(fault, "cut") == 0;
    if ((is_cut && number == 2 ? wait_across_a_cut() : differentiate()) != ADJX_OK) {
        printf("error: %s\n", adjx_error_message());
        (void)fflush(stdout);
        MPI_Abort(MPI_COMM_WORLD, 7);
    }
    printf("whole on rank %d%s\n", rank,
           allocation_has_failed() ? ", after a failed allocation" : "");
    (void)fflush(stdout);
    /* MPI_Finalize would time out with the other ranks' sweeps, and its abort would race theirs. */
    if (is_cut)
        MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
