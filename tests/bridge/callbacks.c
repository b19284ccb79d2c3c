/* Usage: callbacks SCENARIO, on 2 ranks. MPI's own requests and callbacks beside the bridge's. */
#include <adjx.h>
#include <adjx/mpi.h>

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Barrier_init MPIX_Barrier_init
#endif

#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define EXPECT(condition) expect(condition, __LINE__)

enum {
    COUNT = 20000
};

static int rank;
static double x[2 * COUNT];
static double y[2 * COUNT];

static void expect(int condition, int line)
{
    if (condition)
        return;
    (void)fprintf(stderr, "callbacks.c:%d failed; the last message is: %s\n", line,
                  adjx_error_message());
    MPI_Abort(WORLD, 1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        ((double *)inout)[i] += ((const double *)in)[i];
}

static void compute(double seconds)
{
    for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {
    }
}

/* MPI keeps the freed type until the first reduction ends, which the second one's polls bring
 * about. */
static void reduce_with_a_freed_type(MPI_Datatype pair, double seconds)
{
    double one = 1;
    double sum = 0;
    MPI_Op op = MPI_OP_NULL;
    MPI_Request requests[2];
    x[3] = rank + 1;
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Iallreduce(x, y, COUNT, pair, op, WORLD, &requests[1]);
    MPI_Type_free(&pair);
    MPI_Iallreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &requests[0]);
    compute(seconds);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Op_free(&op);
    EXPECT(y[3] == 3 && sum == 2);
}

static MPI_Datatype make_pair(void)
{
    MPI_Datatype pair = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    return pair;
}

static void freed_type(void)
{
    for (int round = 0; round < 20; round++)
        reduce_with_a_freed_type(make_pair(), round % 2 * 0.02);
}

static int free_own_twin(MPI_Datatype type, int key, void *twin, void *freed)
{
    (void)type, (void)key;
    EXPECT(adjx_type_free(twin) == ADJX_OK);
    ++*(_Atomic int *)freed;
    return MPI_SUCCESS;
}

/* A library that keeps adjx's handles as attributes, as the bridge does. */
static void own_attribute(void)
{
    static _Atomic int freed;
    static adjx_type_t twins[20];
    int key = MPI_KEYVAL_INVALID;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, free_own_twin, &key, &freed);
    for (int round = 0; round < 20; round++) {
        MPI_Datatype pair = make_pair();
        EXPECT(adjx_type_contiguous(2, ADJX_F64, &twins[round]) == ADJX_OK);
        MPI_Type_set_attr(pair, key, &twins[round]);
        reduce_with_a_freed_type(pair, round % 2 * 0.02);
    }
    MPI_Type_free_keyval(&key);
    EXPECT(freed == 20);
}

static void inactive(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int indices[2] = {0};
    int count = 0;
    int flag = 0;
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Waitany(2, requests, indices, MPI_STATUS_IGNORE);
    EXPECT(indices[0] == 1);
    MPI_Waitany(2, requests, indices, MPI_STATUS_IGNORE);
    EXPECT(indices[0] == MPI_UNDEFINED);
    MPI_Testany(2, requests, indices, &flag, MPI_STATUS_IGNORE);
    EXPECT(indices[0] == MPI_UNDEFINED && flag);
    MPI_Testsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    EXPECT(count == MPI_UNDEFINED);

    MPI_Irecv(y, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Send(x, 1, MPI_DOUBLE, 1 - rank, 0, WORLD);
    MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    EXPECT(count == 1 && indices[0] == 0);
    MPI_Request_free(&requests[1]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(argv[1], "freed_type") == 0)
        freed_type();
    else if (strcmp(argv[1], "own_attribute") == 0)
        own_attribute();
    else
        inactive();
    return MPI_Finalize();
}
