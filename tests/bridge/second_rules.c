/* Usage: second_rules [MISTAKE]. Second order, as Enzyme would run it. On 3 ranks. */
#include "rules.h"

/* The same object for the values, their tangents, the adjoints, and the adjoints' tangents. */
typedef struct {
    double x;
    double y[2];
    double all[3];
    MPI_Request requests[2];
} state_t;

static state_t states[4];

#define PLANES(member) &states[0].member, &states[1].member, &states[2].member, &states[3].member
#define NO_PLANES NONE, NONE, NONE, NONE

static void run_second(const void *x, void *tx, void *dx, void *tdx, void *y, void *ty, void *dy,
                       void *tdy)
{
    enzyme_tape[depth++] = adjx_enzyme_forward_tangent(x, tx, dx, tdx, y, ty, dy, tdy).entries;
}

static void shift(int form)
{
    if (form == ADJX_MPI_PERSISTENT) {
        adjx_mpi_stage_requests(ADJX_MPI_STARTALL, 2, states->requests, NULL, NULL, NULL, NULL);
        run_second(PLANES(requests), NO_PLANES);
    } else {
        adjx_mpi_stage(ADJX_MPI_SEND, form, WORLD, MPI_OP_NULL, &states->requests[0], NULL);
        adjx_mpi_stage_side(ADJX_MPI_X, 1, NULL, NULL, MPI_DOUBLE, (rank + 1) % 3, 0);
        run_second(PLANES(x), NO_PLANES);
        adjx_mpi_stage(ADJX_MPI_RECV, form, WORLD, MPI_OP_NULL, &states->requests[1], NULL);
        adjx_mpi_stage_side(ADJX_MPI_Y, 2, NULL, NULL, MPI_DOUBLE, MPI_ANY_SOURCE, 0);
        run_second(NO_PLANES, PLANES(y));
    }
    adjx_mpi_stage_requests(ADJX_MPI_WAITALL, 2, states->requests, NULL, NULL, NULL,
                            MPI_STATUSES_IGNORE);
    run_second(NO_PLANES, NO_PLANES);
}

/* J = x0 x1 x2 at (2, 3, 4), after a shift, and v = (1, 10, 100). Row r of H v is the sum of
 * v_s x_t over both orders of the other two ranks. The receive has room to spare. */
static void multiply(int form)
{
    for (int i = 0; i < 4; i++) {
        state_t *const state = &states[i];
        *state = (state_t){.y[1] = 7 + i};
        if (form != ADJX_MPI_PERSISTENT)
            continue;
        MPI_Send_init(&state->x, 1, MPI_DOUBLE, (rank + 1) % 3, 0, WORLD, &state->requests[0]);
        MPI_Recv_init(state->y, 2, MPI_DOUBLE, (rank + 2) % 3, 0, WORLD, &state->requests[1]);
    }
    states[0].x = rank + 2;
    states[1].x = (double[]){1, 10, 100}[rank];
    shift(form);
    adjx_mpi_stage(ADJX_MPI_ALLREDUCE, ADJX_MPI_BLOCKING, WORLD, MPI_PROD, NULL, NULL);
    adjx_mpi_stage_side(ADJX_MPI_X, 1, NULL, NULL, MPI_DOUBLE, 0, 0);
    run_second(PLANES(y), PLANES(all[rank]));
    adjx_mpi_stage(ADJX_MPI_ALLGATHERV, ADJX_MPI_BLOCKING, WORLD, MPI_OP_NULL, NULL, NULL);
    const int counts[] = {1, 1, 1};
    const int displs[] = {-1, 0, 1};
    adjx_mpi_stage_side(ADJX_MPI_X, 0, NULL, NULL, MPI_DATATYPE_NULL, 0, 0);
    adjx_mpi_stage_side(ADJX_MPI_Y, 0, counts, displs, MPI_DOUBLE, 0, 0);
    run_second(MPI_IN_PLACE, MPI_IN_PLACE, MPI_IN_PLACE, MPI_IN_PLACE, PLANES(all[1]));
    expect(states[1].all[2], 12 + 80 + 600);
    states[2].all[2] = rank == 0;
    reverse();
    expect(states[2].x, 24 / states[0].x);
    expect(states[3].x, (double[]){340, 204, 23}[rank]);
    for (int i = 0; i < 4; i++) {
        expect(states[i].y[1], 7 + i);
        for (int k = 0; k < 2 && form == ADJX_MPI_PERSISTENT; k++)
            MPI_Request_free(&states[i].requests[k]);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (argc > 1) {
        adjx_mpi_stage(ADJX_MPI_ALLREDUCE, ADJX_MPI_BLOCKING, WORLD, MPI_MAXLOC, NULL, NULL);
        adjx_mpi_stage_side(ADJX_MPI_X, 1, NULL, NULL, MPI_DOUBLE_INT, 0, 0);
        run_second(PLANES(y), PLANES(all));
    }
    multiply(ADJX_MPI_NONBLOCKING);
    multiply(ADJX_MPI_PERSISTENT);
    return MPI_Finalize();
}
