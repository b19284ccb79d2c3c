/* Usage: fatal SCENARIO */
#include "fatal.h"

#include <stdlib.h>

int rank;
int next;
int previous;
MPI_Comm referee;
adjx_comm_t comm;
adjx_tape_t tapes[2];
adjx_request_t request;
adjx_status_t heard;
double x[LARGE];
double y[8];

void expect(adjx_status_t got, adjx_status_t wanted, const char *words, const char *file, int line)
{
    if (got == wanted && strstr(adjx_error_message(), words) != NULL)
        return;
    printf("%s:%d on rank %d: %s: %s\n", file, line, rank, adjx_status_name(got),
           adjx_error_message());
    (void)fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The message also names the rank that made it, that rank's call, and a peer. */
void hear(adjx_status_t got, const char *words, const char *file, int line)
{
    heard = got == ADJX_ERR_PEER ? ADJX_ERR_MISMATCH : got;
    expect(heard, ADJX_ERR_MISMATCH, words, file, line);
    const char *const call = strstr(adjx_error_message(), ": adjx_");
    const int is_whole = strncmp(adjx_error_message(), "rank ", 5) == 0 && call != NULL &&
                         strstr(call, " rank ") != NULL;
    expect(is_whole ? ADJX_OK : got, ADJX_OK, "", file, line);
}

adjx_status_t sum(size_t count, adjx_type_t type, adjx_op_t op)
{
    return adjx_allreduce(x, x + 4, y, y + 4, count, type, op, comm);
}

void shift(int tag)
{
    OK(adjx_sendrecv(x, x + 1, 1, ADJX_F64, next, tag, y, y + 1, 1, ADJX_F64, previous, tag, comm,
                     NULL));
}

static struct {
    const char *name;
    void (*run)(void);
} scenarios[128];
static size_t scenario_count;

void register_scenario(const char *name, void (*run)(void))
{
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void declare_verified(void)
{
    if (puts("verified") >= 0 && fflush(stdout) == 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
    size_t chosen = 0;
    while (argc != 2 || strcmp(scenarios[chosen].name, argv[1]) != 0)
        if (++chosen == scenario_count)
            return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &referee);
    next = (rank + 1) % 3;
    previous = (rank + 2) % 3;
    if (rank == 2 && strchr("fp", argv[1][0]) == NULL) /* one rank's wish counts for all */
        setenv(argv[1][0] == 't' ? "ADJX_TIMEOUT" : "ADJX_CHECK",
               argv[1][0] == 't'   ? "1.5"
               : argv[1][0] == 's' ? "sync"
                                   : "1",
               1);
    OK(adjx_init(NULL));
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    OK(adjx_tape_create(&tapes[0]));
    OK(adjx_tape_create(&tapes[1]));
    scenarios[chosen].run();
    MPI_Barrier(referee);
    if (rank == 0)
        declare_verified();
    MPI_Barrier(referee);
}
