/* A plain MPI program that prints all that it can observe. It is built with adjx/mpi.h and without,
 * and MPI's own output is the right answer. */
#include "journal.h"

#include <stddef.h>

#define WORLD MPI_COMM_WORLD

enum {
    RANKS = 3,
    ROOM = 64
};

static int rank;
static int next;
static int previous;
static double x[ROOM];
static double y[ROOM];

/* Notes y, and fills both buffers afresh. */
static void note_y(const char *what)
{
    note("%s:", what);
    for (int i = 0; i < ROOM; i++) {
        if (y[i] != -1)
            note(" %d=%g", i, y[i]);
        x[i] = 100 * rank + i;
        y[i] = -1;
    }
    note("\n");
}

static void derived_types(void)
{
    enum {
        TYPES = 11
    };
    MPI_Datatype types[TYPES];
    const int lengths[] = {2, 0, 1};
    MPI_Type_contiguous(3, MPI_DOUBLE, &types[0]);
    MPI_Type_vector(3, 2, 4, MPI_DOUBLE, &types[1]);
    MPI_Type_create_hvector(2, 1, 40, types[0], &types[2]);
    MPI_Type_indexed(3, lengths, (int[]){5, 9, 1}, MPI_DOUBLE, &types[3]);
    MPI_Type_create_hindexed(3, lengths, (MPI_Aint[]){48, 0, 8}, types[0], &types[4]);
    MPI_Type_create_indexed_block(2, 2, (int[]){4, 1}, MPI_DOUBLE, &types[5]);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){24, 8}, MPI_DOUBLE, &types[6]);
    MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, 3}, (int[]){1, 2}, MPI_ORDER_FORTRAN,
                             MPI_DOUBLE, &types[7]);
    MPI_Type_create_resized(types[1], 0, 16, &types[8]);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){96, 0},
                           (MPI_Datatype[]){types[5], MPI_DOUBLE}, &types[9]);
    MPI_Type_dup(types[3], &types[10]);
    for (int i = 0; i < TYPES; i++) {
        MPI_Status status;
        MPI_Type_commit(&types[i]);
        MPI_Sendrecv(x, 2, types[i], next, i, y, ROOM, MPI_DOUBLE, previous, i, WORLD, &status);
        note_y("packed");
        note_status(&status, MPI_DOUBLE);
        MPI_Sendrecv(x, 3, MPI_DOUBLE, next, i, y, 2, types[i], previous, i, WORLD, &status);
        note_y("spread");
        note_status(&status, types[i]);
    }
    for (int i = 0; i < TYPES; i++)
        MPI_Type_free(&types[i]);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void add_magnitudes(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] += ((double *)in)[i];
}

static void unusual_reductions(void)
{
    struct {
        double value;
        int index;
    } tie = {rank != 0, 10 - rank};
    int pair[2] = {rank % 2, rank};
    long double wide = rank + 0.5L;
    unsigned char bits = 1U << rank;
    MPI_Op op = MPI_OP_NULL;
    MPI_Request requests[2];
    MPI_Op_create(add_magnitudes, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &tie, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    MPI_Sendrecv_replace(&wide, 1, MPI_LONG_DOUBLE, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &bits, 1, MPI_UNSIGNED_CHAR, MPI_BOR, WORLD);
    MPI_Iscan(x, y, 2, MPI_DOUBLE, op, WORLD, &requests[0]);
    MPI_Iallreduce(x, y + 2, 2, MPI_DOUBLE, MPI_MAX, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    note("%g %d %d %d %Lg %d\n", tie.value, tie.index, pair[0], pair[1], wide, bits);
    note_y("own operator");
    MPI_Op_free(&op);
}

static void collectives(void)
{
    const int counts[] = {2, 0, 1, 1};
    const int displs[] = {5, 0, 2, 9};
    const int mine[] = {counts[rank], counts[rank], counts[rank]};
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Gatherv(x, counts[rank], MPI_DOUBLE, rank == 1 ? y : NULL, rank == 1 ? counts : NULL,
                displs, rank == 1 ? MPI_DOUBLE : MPI_DATATYPE_NULL, 1, WORLD);
    note_y("gatherv");
    MPI_Scatter(x, 2, MPI_DOUBLE, rank == 2 ? MPI_IN_PLACE : y, 2,
                rank == 2 ? MPI_DATATYPE_NULL : MPI_DOUBLE, 2, WORLD);
    note_y("scatter in place");
    y[rank] = rank;
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, y, 1, MPI_DOUBLE, WORLD);
    note_y("allgather in place");
    MPI_Allgatherv(x, counts[rank], MPI_DOUBLE, y, counts, displs, MPI_DOUBLE, WORLD);
    note_y("allgatherv");
    MPI_Alltoallv(x, counts, displs, MPI_DOUBLE, y, mine, (int[]){0, 3, 6}, MPI_DOUBLE, WORLD);
    note_y("alltoallv");
    MPI_Reduce_scatter(x, y, counts, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(x, y + 4, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    MPI_Exscan(x, rank == 0 ? x + 8 : y + 8, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    note_y("reductions");
    MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoall(x, 2, MPI_DOUBLE, y, 2, MPI_DOUBLE, line);
    MPI_Neighbor_allgatherv(x, 1, MPI_DOUBLE, y, (int[]){1, 1}, (int[]){9, 7}, MPI_DOUBLE, line);
    MPI_Sendrecv(x, 1, MPI_DOUBLE, next, 0, y + 12, 1, MPI_DOUBLE, previous, 0, line,
                 MPI_STATUS_IGNORE);
    note_y("neighbours");
    MPI_Comm_free(&line);
}

static void probes(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    int flag = 0;
    MPI_Issend(x, 5, MPI_DOUBLE, next, 3, WORLD, &request);
    while (!flag)
        MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &flag, &status);
    note_status(&status, MPI_DOUBLE);
    MPI_Mprobe(previous, MPI_ANY_TAG, WORLD, &message, &status);
    MPI_Mrecv(y, 9, MPI_DOUBLE, &message, &status);
    note_status(&status, MPI_DOUBLE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &flag, &message, &status);
    note("%d %d\n", flag, message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(y, 1, MPI_DOUBLE, &message, &status);
    note_status(&status, MPI_DOUBLE);
    MPI_Sendrecv(x, 1, MPI_DOUBLE, 0, 1, y + 9, 1, MPI_DOUBLE, 0, 1, MPI_COMM_SELF, &status);
    note_y("probed");
}

static void requests(void)
{
    MPI_Request list[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int indices[3];
    int count = 0;
    int flag = 0;
    MPI_Recv_init(y, 4, MPI_DOUBLE, previous, 8, WORLD, &list[1]);
    MPI_Rsend_init(x, 2, MPI_DOUBLE, next, 8, WORLD, &list[2]);
    MPI_Waitany(3, list, indices, statuses);
    MPI_Testsome(3, list, &count, indices + 1, statuses + 1);
    note("%d %d\n", indices[0], count);
    note_status(statuses, MPI_DOUBLE);
    MPI_Start(&list[1]);
    MPI_Testall(3, list, &flag, statuses);
    note("%d\n", flag);
    MPI_Testany(3, list, indices, &flag, statuses);
    note("%d %d\n", indices[0], flag);
    MPI_Barrier(WORLD);
    MPI_Start(&list[2]);
    MPI_Waitsome(2, list, &count, indices, statuses);
    note("%d %d\n", count, indices[0]);
    note_status(statuses, MPI_DOUBLE);
    MPI_Waitall(3, list, statuses);
    MPI_Request_free(&list[1]);
    MPI_Request_free(&list[2]);
    MPI_Irecv(y, 1, MPI_DOUBLE, previous, 99, WORLD, list);
    MPI_Cancel(list);
    MPI_Wait(list, statuses);
    MPI_Test_cancelled(statuses, &flag);
    note("%d %d\n", flag, list[0] == MPI_REQUEST_NULL && list[1] == MPI_REQUEST_NULL);
    note_y("persistent");
}

/* Separate variables by their addresses, and this rank's share of a cyclic array. */
static void absolute_and_distributed_types(void)
{
    static int number;
    MPI_Aint addresses[2];
    MPI_Datatype scattered = MPI_DATATYPE_NULL;
    MPI_Datatype cyclic = MPI_DATATYPE_NULL;
    number = rank;
    y[5] = x[5];
    MPI_Get_address(&number, &addresses[0]);
    MPI_Get_address(&y[5], &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE},
                           &scattered);
    MPI_Type_commit(&scattered);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, scattered, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Bcast(MPI_BOTTOM, 1, scattered, 1, WORLD);
    MPI_Type_free(&scattered);
    note("%d\n", number);
    note_y("bottom");
    MPI_Type_create_darray(
        RANKS, rank, 2, (int[]){4, 12}, (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC},
        (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){1, RANKS}, MPI_ORDER_C, MPI_DOUBLE, &cyclic);
    MPI_Type_commit(&cyclic);
    MPI_Sendrecv(x, 1, cyclic, next, 0, y, 1, cyclic, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&cyclic);
    note_y("darray");
}

static void packed_and_empty_parts(void)
{
    char packed[sizeof(double) * RANKS * 2];
    int position = 0;
    MPI_Datatype empty = MPI_DATATYPE_NULL;
    MPI_Pack(x, 2, MPI_DOUBLE, packed, sizeof packed, &position, WORLD);
    MPI_Gather(packed, position, MPI_PACKED, y, 2, MPI_DOUBLE, 1, WORLD);
    note_y("packed gather");
    MPI_Allgather(x, 2, MPI_DOUBLE, packed, position, MPI_PACKED, WORLD);
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, y, 2 * RANKS, MPI_DOUBLE, WORLD);
    note_y("packed allgather");
    MPI_Type_contiguous(0, MPI_DOUBLE, &empty);
    MPI_Type_commit(&empty);
    note("%d\n", MPI_Alltoallv(x, (int[]){1, 1, 1}, (int[]){0, 0, 0}, empty, y, (int[]){1, 1, 1},
                               (int[]){0, 0, 0}, empty, WORLD));
    MPI_Type_free(&empty);
    note_y("empty parts");
}

/* Each rank sends r + 1 doubles to rank r, as one strided item, and then swaps in place. */
static void typed_parts(void)
{
    MPI_Datatype strided[RANKS];
    MPI_Datatype doubles[RANKS] = {MPI_DOUBLE, MPI_DOUBLE, MPI_DOUBLE};
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Aint addresses[2];
    for (int r = 0; r < RANKS; r++) {
        MPI_Type_vector(r + 1, 1, 3, MPI_DOUBLE, &strided[r]);
        MPI_Type_commit(&strided[r]);
    }
    MPI_Alltoallw(x, (int[]){1, 1, 1}, (int[]){0, 8, 16}, strided, y,
                  (int[]){rank + 1, rank + 1, rank + 1}, (int[]){80, 40, 0}, doubles, WORLD);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, y, (int[]){1, 1, 1}, (int[]){0, 40, 80}, doubles,
                  WORLD);
    note_y("alltoallw");
    MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){0}, 0, &line);
    MPI_Get_address(&y[9], &addresses[0]);
    MPI_Get_address(&y[2], &addresses[1]);
    MPI_Ineighbor_alltoallw(x, (int[]){1, 1}, (MPI_Aint[]){0, 8}, strided, MPI_BOTTOM,
                            (int[]){2, 1}, addresses, doubles, line, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    note_y("neighbor_alltoallw");
    MPI_Comm_free(&line);
    for (int r = 0; r < RANKS; r++)
        MPI_Type_free(&strided[r]);
}

/* Rank 0 faces the other two. */
static void two_groups(void)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    const int root = (int[]){1, MPI_PROC_NULL, MPI_ROOT}[rank];
    MPI_Comm_split(WORLD, rank == 0, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &between);
    MPI_Comm_dup(between, &copy);
    MPI_Sendrecv(x, 2, MPI_DOUBLE, rank == 1 ? MPI_PROC_NULL : rank == 0, 5, y, 2, MPI_DOUBLE,
                 rank == 1 ? MPI_PROC_NULL : MPI_ANY_SOURCE, 5, copy, &status);
    note("from %d\n", status.MPI_SOURCE);
    note_y("between");
    MPI_Bcast(root == MPI_ROOT ? x : y, 2, MPI_DOUBLE, root, between);
    MPI_Ireduce(x, y + 2, 2, MPI_DOUBLE, MPI_MAX, root, between, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Gather(x, 2, MPI_DOUBLE, y + 4, 2, MPI_DOUBLE, root, between);
    MPI_Scatter(x, 2, MPI_DOUBLE, y + 6, 2, MPI_DOUBLE, rank == 0 ? MPI_ROOT : 0, between);
    MPI_Allreduce(x, y + 8, 2, MPI_DOUBLE, MPI_SUM, between);
    MPI_Allgatherv(x, 1 + (rank == 2), MPI_DOUBLE, y + 10, (int[]){1, 2}, (int[]){3, 0}, MPI_DOUBLE,
                   between);
    MPI_Reduce_scatter(x, y + 14, rank == 0 ? (int[]){3} : (int[]){1, 2}, MPI_DOUBLE, MPI_SUM,
                       between);
    MPI_Alltoall(x, 2, MPI_DOUBLE, y + 18, 2, MPI_DOUBLE, between);
    MPI_Barrier(between);
    note_y("collectives between");
    MPI_Comm_free(&copy);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

static void peek_at_a_request(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int is_done = 0;
    MPI_Irecv(y, 4, MPI_DOUBLE, previous, MPI_ANY_TAG, WORLD, &request);
    MPI_Send(x, 3, MPI_DOUBLE, next, 8, WORLD);
    while (!is_done)
        MPI_Request_get_status(request, &is_done, &status);
    note_status(&status, MPI_DOUBLE);
    note_y("peeked");
    MPI_Wait(&request, &status);
    note_status(&status, MPI_DOUBLE);
#if OMPI_MAJOR_VERSION >= 5
    MPI_Isendrecv(x, 2, MPI_DOUBLE, next, 9, y, 2, MPI_DOUBLE, previous, 9, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Isendrecv_replace(y, 2, MPI_DOUBLE, next, 9, previous, 9, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    note_y("isendrecv");
#endif
}

static void errors(void)
{
    MPI_Comm lenient = MPI_COMM_NULL;
    MPI_Request list[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    note("%d\n", MPI_Send(x, 1, MPI_DOUBLE, RANKS, 0, lenient));
    note("%d\n", MPI_Send(x, -1, MPI_DOUBLE, 0, 0, lenient));
    note("%d\n", MPI_Recv(y, 1, MPI_DOUBLE, 0, -5, lenient, MPI_STATUS_IGNORE));
    note("%d\n", MPI_Bcast(y, 1, MPI_DOUBLE, RANKS, lenient));
    note("%d\n", MPI_Send(x, 1, MPI_DATATYPE_NULL, 0, 0, lenient));
    note("%d\n", MPI_Send(NULL, 1, MPI_DOUBLE, 0, 0, lenient));
    note("%d\n", MPI_Allreduce(x, y, 1, MPI_DOUBLE, MPI_BAND, lenient));
    MPI_Isend(x, 5, MPI_DOUBLE, next, 0, lenient, &list[0]);
    MPI_Wait(list, MPI_STATUS_IGNORE);
    MPI_Irecv(y, 3, MPI_DOUBLE, previous, 0, lenient, &list[1]);
    const int result = MPI_Waitall(2, list, statuses);
    note("%d %d\n", result == MPI_ERR_IN_STATUS, statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&lenient);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    note_y("start");
    derived_types();
    unusual_reductions();
    collectives();
    probes();
    requests();
    absolute_and_distributed_types();
    packed_and_empty_parts();
    typed_parts();
    two_groups();
    peek_at_a_request();
    errors();
    print_journals();
    return MPI_Finalize();
}
