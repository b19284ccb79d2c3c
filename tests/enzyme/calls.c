/* Plain MPI, differentiated by Enzyme in both modes and compared with central differences. Each
 * case maps n values on every rank to one number there, and the objective is their sum. */
#include "../bridge/hypotenuse.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* The analyser cannot see a staged call fill its receive buffer. */
/* NOLINTBEGIN(clang-analyzer-core.Undefined*, clang-analyzer-core.uninitialized.*, *.NullDeref*) */

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
void __enzyme_autodiff(void *function, ...);
double __enzyme_fwddiff(void *function, ...);
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
extern int enzyme_const;
extern int enzyme_dup;
#ifdef __cplusplus
}
#endif

enum {
    MOST_RANKS = 8
};

#define WORLD MPI_COMM_WORLD
#if OMPI_MAJOR_VERSION >= 5
#define MPIX_Allreduce_init MPI_Allreduce_init
#endif

static int rank;
static int size;
static int next;
static int previous;
static MPI_Op quadrature;
static MPI_Comm between; /* rank 0, and the others */

/* Nonlinear, and different at each place and rank, so that no wrong routing goes unseen. */
static double weigh(const double *y, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (1 + (i + 2 * rank) % 7) * y[i] * y[i];
    return sum;
}

/* The body fills y, which has room for n values from each rank, and returns how many it has. */
#define CASE(name)                                                                 \
    static int name##_body(const double *x, double *y, int n);                     \
    static double name(const double *x, int n)                                     \
    {                                                                              \
        double *const y = (double *)malloc(sizeof(double) * n * size);             \
        const double value = weigh(y, name##_body(x, y, n));                       \
        free(y);                                                                   \
        return value;                                                              \
    }                                                                              \
    static void name##_reverse(const double *x, double *dx, int n)                 \
    {                                                                              \
        __enzyme_autodiff((void *)name, enzyme_dup, x, dx, enzyme_const, n);       \
    }                                                                              \
    static double name##_forward(const double *x, const double *dx, int n)         \
    {                                                                              \
        return __enzyme_fwddiff((void *)name, enzyme_dup, x, dx, enzyme_const, n); \
    }                                                                              \
    static int name##_body(const double *x, double *y, int n)

#define SECOND_ORDER(name)                                                                      \
    static void name##_product(const double *x, const double *v, double *dx, double *hv, int n) \
    {                                                                                           \
        __enzyme_fwddiff((void *)name##_reverse, enzyme_dup, x, v, enzyme_dup, dx, hv,          \
                         enzyme_const, n);                                                      \
    }

/* It has no active argument. */
__attribute__((noinline)) static void wait_for_both(MPI_Request *requests)
{
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASE(product_ring)
{
    double *const passing = (double *)malloc(sizeof(double) * n * 2);
    for (int i = 0; i < n; i++)
        y[i] = passing[i] = x[i];
    for (int step = 1; step < size; step++) {
        MPI_Request requests[2];
        MPI_Isend(passing, n, MPI_DOUBLE, next, 0, WORLD, &requests[0]);
        MPI_Irecv(passing + n, n, MPI_DOUBLE, previous, 0, WORLD, &requests[1]);
        wait_for_both(requests);
        for (int i = 0; i < n; i++)
            y[i] *= passing[i] = passing[n + i];
    }
    free(passing);
    return n;
}

CASE(send_recv)
{
    if (rank == 0)
        MPI_Send(x, n, MPI_DOUBLE, next, 1, WORLD);
    MPI_Recv(y, n, MPI_DOUBLE, previous, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank != 0)
        MPI_Send(x, n, MPI_DOUBLE, next, 1, WORLD);
    return n;
}

CASE(ssend)
{
    MPI_Request request;
    MPI_Irecv(y, n, MPI_DOUBLE, previous, 2, WORLD, &request);
    MPI_Ssend(x, n, MPI_DOUBLE, next, 2, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return n;
}

CASE(sendrecv)
{
    MPI_Sendrecv(x, n - 1, MPI_DOUBLE, next, 3, y, n, MPI_DOUBLE, previous, 3, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(y, n - 1, MPI_DOUBLE, next, 4, previous, 4, WORLD, MPI_STATUS_IGNORE);
    return n - 1;
}

CASE(any_source)
{
    if (rank != 0) {
        MPI_Send(x, n, MPI_DOUBLE, 0, 5, WORLD);
        MPI_Barrier(WORLD);
        return 0;
    }
    for (int i = 0; i < n; i++)
        y[i] = x[i];
    for (int turn = 1; turn < size; turn++) {
        MPI_Status status;
        MPI_Recv(y + n, n, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        for (int i = 0; i < n; i++)
            y[i] += status.MPI_SOURCE * y[n + i];
    }
    MPI_Barrier(WORLD);
    return n;
}

CASE(persistent)
{
    MPI_Request requests[2];
    MPI_Send_init(y + n, n, MPI_DOUBLE, next, 6, WORLD, &requests[0]);
    MPI_Recv_init(y, n, MPI_DOUBLE, previous, 6, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < n; i++)
            y[n + i] = round == 0 ? x[i] : x[i] * y[i];
        MPI_Start(&requests[0]);
        MPI_Start(&requests[1]);
        wait_for_both(requests);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return n;
}

CASE(waitany_and_test)
{
    MPI_Request requests[3];
    int index = 0;
    int done = 0;
    MPI_Irecv(y, n, MPI_DOUBLE, previous, 7, WORLD, &requests[0]);
    MPI_Isend(x, n, MPI_DOUBLE, next, 7, WORLD, &requests[1]);
    MPI_Iallreduce(x, y + n, n, MPI_DOUBLE, MPI_SUM, WORLD, &requests[2]);
    MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
    while (!done)
        MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
    return 2 * n;
}

#define REDUCTION_CASE(name, call, op)        \
    CASE(name)                                \
    {                                         \
        call(x, y, n, MPI_DOUBLE, op, WORLD); \
        return n;                             \
    }

REDUCTION_CASE(allreduce_sum, MPI_Allreduce, MPI_SUM)
REDUCTION_CASE(allreduce_product, MPI_Allreduce, MPI_PROD)
REDUCTION_CASE(allreduce_max, MPI_Allreduce, MPI_MAX)
REDUCTION_CASE(scan_product, MPI_Scan, MPI_PROD)

REDUCTION_CASE(users_operator, MPI_Scan, quadrature)

CASE(between_groups)
{
    MPI_Allreduce(x, y, n, MPI_DOUBLE, MPI_PROD, between);
    return n;
}

CASE(alltoallw)
{
    int counts[MOST_RANKS];
    int displs[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    for (int r = 0; r < size; r++) {
        counts[r] = n / size;
        displs[r] = (size - 1 - r) * (n / size) * (int)sizeof(double);
        types[r] = MPI_DOUBLE;
    }
    MPI_Alltoallw(x, counts, displs, types, y, counts, displs, types, WORLD);
    return n / size * size;
}

CASE(in_place)
{
    for (int i = 0; i < n; i++)
        y[i] = sin(x[i]);
    MPI_Allreduce(MPI_IN_PLACE, y, n, MPI_DOUBLE, MPI_SUM, WORLD);
    return n;
}

CASE(reduce_and_bcast)
{
    MPI_Reduce(x, y, n, MPI_DOUBLE, MPI_MIN, 1, WORLD);
    MPI_Bcast(y, n, MPI_DOUBLE, 1, WORLD);
    return n;
}

CASE(gather)
{
    MPI_Gather(x, n, MPI_DOUBLE, y, n, MPI_DOUBLE, 1, WORLD);
    return rank == 1 ? n * size : 0;
}

CASE(allgather)
{
    MPI_Allgather(x, n, MPI_DOUBLE, y, n, MPI_DOUBLE, WORLD);
    return n * size;
}

CASE(scatter)
{
    MPI_Scatter(x, n / size, MPI_DOUBLE, y, n / size, MPI_DOUBLE, 0, WORLD);
    return n / size;
}

CASE(scatterv)
{
    int counts[MOST_RANKS];
    int displs[MOST_RANKS];
    for (int r = 0; r < size; r++) {
        counts[r] = n / size - r % 2;
        displs[r] = (size - 1 - r) * (n / size);
    }
    MPI_Scatterv(x, counts, displs, MPI_DOUBLE, y, counts[rank], MPI_DOUBLE, 0, WORLD);
    return counts[rank];
}

CASE(alltoall)
{
    MPI_Alltoall(x, n / size, MPI_DOUBLE, y, n / size, MPI_DOUBLE, WORLD);
    return n / size * size;
}

CASE(vector_type_on_a_split)
{
    MPI_Datatype every_other;
    MPI_Comm backwards;
    MPI_Type_vector(n / 2, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Comm_split(WORLD, 0, -rank, &backwards);
    MPI_Allgather(x, 1, every_other, y, n / 2, MPI_DOUBLE, backwards);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&backwards);
    return n / 2 * size;
}

CASE(scalars_on_the_stack)
{
    static const double constant = 2.5;
    double mine = x[0] * x[n - 1];
    double theirs[2];
    int count = rank;
    MPI_Request request;
    MPI_Irecv(&theirs[0], 1, MPI_DOUBLE, previous, 8, WORLD, &request);
    MPI_Send(&mine, 1, MPI_DOUBLE, next, 8, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&constant, 1, MPI_DOUBLE, next, 9, &theirs[1], 1, MPI_DOUBLE, previous, 9, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, WORLD);
    y[0] = count * theirs[0] * theirs[1];
    return 1;
}

CASE(window_with_fences)
{
    MPI_Win win;
    for (int i = 0; i < 2 * n; i++)
        y[i] = x[i % n];
    MPI_Win_create(y, (MPI_Aint)sizeof *y * 2 * n, sizeof *y, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(x, n, MPI_DOUBLE, next, 0, n, MPI_DOUBLE, win);
    MPI_Accumulate(x, n, MPI_DOUBLE, 0, n, n, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_free(&win);
    return 2 * n;
}

/* In whatever order the ranks come, rank 0's part ends as the product of all. */
CASE(window_with_locks)
{
    MPI_Win win;
    double *part;
    MPI_Win_allocate((MPI_Aint)sizeof *y * n, sizeof *y, MPI_INFO_NULL, WORLD, &part, &win);
    for (int i = 0; i < n; i++)
        part[i] = x[i];
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Get(y, n, MPI_DOUBLE, 0, 0, n, MPI_DOUBLE, win);
    MPI_Win_flush(0, win);
    for (int i = 0; i < n; i++)
        y[i] *= x[i];
    MPI_Put(y, n, MPI_DOUBLE, 0, 0, n, MPI_DOUBLE, win);
    MPI_Win_unlock(0, win);
    MPI_Barrier(WORLD);
    for (int i = 0; i < n; i++)
        y[i] = part[i];
    MPI_Win_free(&win);
    return n;
}

CASE(persistent_collective)
{
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPIX_Allreduce_init(x, y, n, MPI_DOUBLE, MPI_PROD, copy, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Comm_free(&copy);
    return n;
}

/* clang-format off */
#define WITH_SECOND_ORDER(X) \
    X(product_ring) X(send_recv) X(ssend) X(sendrecv) X(any_source) X(persistent) \
    X(waitany_and_test) X(allreduce_sum) X(allreduce_product) X(allreduce_max) X(scan_product) \
    X(between_groups) X(alltoallw) X(in_place) X(reduce_and_bcast) X(gather) X(allgather) \
    X(scatter) X(scatterv) X(alltoall) X(vector_type_on_a_split) X(scalars_on_the_stack)
#define WITHOUT(X) X(users_operator) X(window_with_fences) X(window_with_locks) X(persistent_collective)
#define ROW(name) {#name, name, name##_reverse, name##_forward, name##_product},
#define SHORT_ROW(name) {#name, name, name##_reverse, name##_forward, NULL},
/* clang-format on */

WITH_SECOND_ORDER(SECOND_ORDER)

static const struct {
    const char *name;
    double (*value)(const double *x, int n);
    void (*reverse)(const double *x, double *dx, int n);
    double (*forward)(const double *x, const double *dx, int n);
    void (*product)(const double *x, const double *v, double *dx, double *hv, int n);
} cases[] = {WITH_SECOND_ORDER(ROW) WITHOUT(SHORT_ROW)};

static double total(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return value;
}

/* The ranks' values lie well apart, so that no step changes which is the largest. */
static void set_point(double *x, const double *direction, double step, int n)
{
    for (int i = 0; i < n; i++)
        x[i] = 0.7 + 0.2 * ((i + rank) % size) + 0.05 * sin(i) + step * direction[i];
}

static int count_passes(size_t which, int n)
{
    const double step = 1e-5;
    double *const x = (double *)calloc(3 * (size_t)n, sizeof *x);
    double *const direction = x + n;
    double *const gradient = direction + n;
    for (int i = 0; i < n; i++)
        direction[i] = 1 + 0.9 * sin(3 * i + 5 * rank);
    set_point(x, direction, step, n);
    const double above = cases[which].value(x, n);
    set_point(x, direction, -step, n);
    const double wanted = total(above - cases[which].value(x, n)) / (2 * step);
    set_point(x, direction, 0, n);
    adjx_enzyme_begin();
    double slopes[2] = {cases[which].forward(x, direction, n), 0};
    cases[which].reverse(x, gradient, n);
    adjx_enzyme_end();
    for (int i = 0; i < n; i++)
        slopes[1] += gradient[i] * direction[i];
    free(x);
    int passes = 0;
    for (int mode = 0; mode < 2; mode++) {
        const double got = total(slopes[mode]);
        if (wanted != 0 && fabs(got - wanted) < 1e-7 * fabs(wanted))
            passes++;
        else if (rank == 0)
            printf("FAILED %s, %s, %d values: %.12g, not %.12g\n", cases[which].name,
                   mode == 0 ? "forward" : "reverse", n, got, wanted);
    }
    return passes;
}

/* The Hessian's product with a direction, against central differences of the gradient. */
static int passes_second_order(size_t which, int n)
{
    const double step = 1e-5;
    double *const x = (double *)calloc(6 * (size_t)n, sizeof *x);
    double *const direction = x + n;
    double *const above = direction + n;
    double *const below = above + n;
    double *const gradient = below + n;
    double *const product = gradient + n;
    double error = 0;
    double scale = 0;
    for (int i = 0; i < n; i++)
        direction[i] = 1 + 0.9 * sin(3 * i + 5 * rank);
    for (int side = 0; side < 2; side++) {
        set_point(x, direction, side == 0 ? step : -step, n);
        cases[which].reverse(x, side == 0 ? above : below, n);
    }
    set_point(x, direction, 0, n);
    cases[which].product(x, direction, gradient, product, n);
    for (int i = 0; i < n; i++) {
        error += fabs(product[i] - (above[i] - below[i]) / (2 * step)) +
                 fabs(gradient[i] - (above[i] + below[i]) / 2);
        scale += fabs(product[i]);
    }
    free(x);
    error = total(error) / total(scale);
    if (!(error < 1e-7) && rank == 0)
        printf("FAILED %s, second order, %d values: off by %g\n", cases[which].name, n, error);
    return error < 1e-7;
}

int main(int argc, char **argv)
{
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(WORLD, rank == 0, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &between);
    MPI_Op_create(hypotenuse, 1, &quadrature);
    adjx_mpi_op_set_derivative(quadrature, hypotenuse_tangent, hypotenuse_adjoint);
    const size_t count = sizeof cases / sizeof *cases;
    size_t passes = 0;
    size_t trials = 4 * count;
    for (size_t i = 0; i < count; i++) {
        passes += count_passes(i, 2 * size + 1) + count_passes(i, 100003);
        if (cases[i].product == NULL)
            continue;
        passes += passes_second_order(i, 2 * size + 1) + passes_second_order(i, 3001);
        trials += 2;
    }
    if (rank == 0)
        printf("%zu of %zu passed\n", passes, trials);
    MPI_Finalize();
    return passes != trials;
}

/* NOLINTEND(clang-analyzer-core.Undefined*, clang-analyzer-core.uninitialized.*, *.NullDeref*) */
