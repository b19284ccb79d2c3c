/* Usage: wide alarm|roll_call, on 24 ranks. Bad news reaches every rank, and connects none to more
 * than 2 log P others. Rank 0 then says "verified" and aborts the job. */
#include <adjx.h>

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank = 0;
    double x[2] = {0};
    adjx_comm_t comm = ADJX_COMM_NULL;
    MPI_Comm referee = MPI_COMM_NULL;
    adjx_config_t config = ADJX_CONFIG_INIT;
    adjx_stats_t stats = ADJX_STATS_INIT;
    const int is_alarm = argc == 2 && strcmp(argv[1], "alarm") == 0;
    config.check = is_alarm ? ADJX_CHECK_ON : ADJX_CHECK_OFF;
    config.timeout = is_alarm ? 0 : 4;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &referee);
    int is_right = adjx_init(&config) == ADJX_OK;
    is_right &= adjx_comm_from_mpi(MPI_COMM_WORLD, &comm) == ADJX_OK;
    MPI_Barrier(referee);

    if (is_alarm) {
        /* Ranks 0 and 1 wait for each other, and the rest for anyone. */
        const adjx_status_t status =
            adjx_recv(x, NULL, 1, ADJX_F64, rank < 2 ? 1 - rank : ADJX_ANY_SOURCE, 0, comm, NULL);
        is_right &= (status == ADJX_ERR_PEER || rank < 2) &&
                    strstr(adjx_error_message(), "can never end") != NULL;
    } else if (rank != 13) {
        is_right &=
            adjx_allreduce(x, NULL, x + 1, NULL, 1, ADJX_F64, ADJX_SUM, comm) == ADJX_ERR_TIMEOUT &&
            strstr(adjx_error_message(), "not yet in it: rank 13;") != NULL;
    }
    if (!is_right)
        printf("%s\n", adjx_error_message());
    is_right &= adjx_get_stats(&stats) == ADJX_OK && stats.endpoints <= 10;
    MPI_Allreduce(MPI_IN_PLACE, &is_right, 1, MPI_INT, MPI_LAND, referee);
    if (rank == 0 && puts(is_right ? "verified" : "wrong") >= 0 && fflush(stdout) == 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Barrier(referee);
}
