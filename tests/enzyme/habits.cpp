// Usage: habits [MISTAKE]. What applications do round their messages, differentiated by Enzyme and
// compared with central differences. With an argument, it must end the job. On 2 ranks or more.
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <cstring>

// NOLINTBEGIN(clang-analyzer-core.Undefined*, clang-analyzer-core.uninitialized.*)
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): Enzyme's names
extern "C" void __enzyme_autodiff(void *function, ...);
extern "C" double __enzyme_fwddiff(void *function, ...);

#define WORLD MPI_COMM_WORLD

static int rank;
static int size;
static int next;
static int previous;

struct Halo {
    Halo()
    {
        MPI_Send_init(out, 2, MPI_DOUBLE, next, 0, WORLD, &requests[0]);
        MPI_Recv_init(in, 2, MPI_DOUBLE, previous, 0, WORLD, &requests[1]);
        MPI_Win_create(out, sizeof out, sizeof *out, MPI_INFO_NULL, WORLD, &win);
    }

    ~Halo()
    {
        MPI_Win_free(&win);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
    }

    double out[2] = {};
    double in[2] = {};
    MPI_Request requests[2] = {};
    MPI_Request neighbours[26] = {};
    MPI_Win win = MPI_WIN_NULL;
};

static double weigh(const double *x, const double *y)
{
    return (rank + 1) * x[0] * y[0] * y[0] + x[1] * y[0] * y[1];
}

static double requests_from_a_constructor(const double *x, Halo *halo)
{
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++)
            halo->out[i] = round == 0 ? x[i] : x[i] * halo->in[1 - i];
        if (round == 0) {
            MPI_Startall(2, halo->requests);
        } else {
            MPI_Start(&halo->requests[1]);
            MPI_Start(&halo->requests[0]);
        }
        MPI_Waitall(2, halo->requests, MPI_STATUSES_IGNORE);
    }
    return weigh(x, halo->in);
}

static double window_from_a_constructor(const double *x, Halo *halo)
{
    for (int i = 0; i < 2; i++)
        halo->out[i] = x[i] * x[0];
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, halo->win);
    MPI_Get(halo->in, 2, MPI_DOUBLE, previous, 0, 2, MPI_DOUBLE, halo->win);
    MPI_Win_unlock_all(halo->win);
    MPI_Barrier(WORLD);
    return weigh(x, halo->in);
}

static double put_with_a_request(const double *x, Halo *halo)
{
    MPI_Request request;
    MPI_Win_lock_all(0, halo->win);
    MPI_Rput(x, 2, MPI_DOUBLE, next, 0, 2, MPI_DOUBLE, halo->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(halo->win);
    return x[0];
}

// Two doubles, by their addresses less `base`.
static MPI_Datatype describe(const double *first, const double *second, const double *base)
{
    const int lengths[] = {1, 1};
    MPI_Aint addresses[3] = {0, 0, 0};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Get_address(first, &addresses[0]);
    MPI_Get_address(second, &addresses[1]);
    if (base != nullptr)
        MPI_Get_address(base, &addresses[2]);
    for (int i = 0; i < 2; i++)
        addresses[i] -= addresses[2];
    MPI_Type_create_hindexed(2, lengths, addresses, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static double from_the_bottom(const double *x, Halo *halo)
{
    MPI_Datatype types[] = {describe(&x[1], &x[0], nullptr),
                            describe(&halo->in[0], &halo->out[1], nullptr)};
    MPI_Sendrecv(MPI_BOTTOM, 1, types[0], next, 6, MPI_BOTTOM, 1, types[1], previous, 6, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Bcast(MPI_BOTTOM, 1, types[1], 1, WORLD);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
    const double y[] = {halo->in[0], halo->out[1]};
    return weigh(x, y);
}

static double separate_objects(const double *x, Halo *halo)
{
    MPI_Sendrecv(x, 1, describe(x, halo->out, x), next, 7, halo->in, 2, MPI_DOUBLE, previous, 7,
                 WORLD, MPI_STATUS_IGNORE);
    return weigh(x, halo->in);
}

static double everyday_calls(const double *x, Halo * /*halo*/)
{
    const double start = MPI_Wtime();
    double y[2];
    int count = 0;
    MPI_Status status;
    MPI_Probe(MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Sendrecv(x, 2, MPI_DOUBLE, next, 1, y, 2, MPI_DOUBLE, previous, 1, WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    if (count != 2 || MPI_Wtime() < start)
        MPI_Abort(WORLD, 3);
    return count * weigh(x, y);
}

static double null_requests(const double *x, Halo *halo)
{
    for (MPI_Request &request : halo->neighbours)
        request = MPI_REQUEST_NULL;
    MPI_Irecv(halo->in, 2, MPI_DOUBLE, previous, 2, WORLD, &halo->neighbours[3]);
    MPI_Isend(x, 2, MPI_DOUBLE, next, 2, WORLD, &halo->neighbours[20]);
    MPI_Waitall(26, halo->neighbours, MPI_STATUSES_IGNORE);
    return weigh(x, halo->in);
}

static double passive_bytes(const double *x, Halo * /*halo*/)
{
    struct {
        int rank;
        int count;
    } mine = {rank, 2}, theirs = {0, 0};
    double y[2];
    MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, next, 3, &theirs, sizeof theirs, MPI_BYTE, previous,
                 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(x, 2, MPI_DOUBLE, next, 4, y, theirs.count, MPI_DOUBLE, previous, 4, WORLD,
                 MPI_STATUS_IGNORE);
    return (theirs.rank + 1) * weigh(x, y);
}

// Solves y - (y of rank `from`) / 4 = x by iterating. `to` and `from` swapped give the transpose.
static void iterate(const double *x, double *y, int to, int from)
{
    double theirs[2] = {0, 0};
    adjx_enzyme_pause();
    for (int sweep = 0; sweep < 40; sweep++) {
        for (int i = 0; i < 2; i++)
            y[i] = x[i] + theirs[i] / 4;
        MPI_Sendrecv(y, 2, MPI_DOUBLE, to, 5, theirs, 2, MPI_DOUBLE, from, 5, WORLD,
                     MPI_STATUS_IGNORE);
    }
    adjx_enzyme_resume();
}

// Not static: the 2024 Enzyme would call its rules with the wrong calling convention.
__attribute__((noinline)) void solve(const double *x, double *y)
{
    iterate(x, y, next, previous);
}

static void solve_tangent(const double *x, const double *dx, double *y, double *dy)
{
    solve(x, y);
    solve(dx, dy);
}

static void *solve_forward(const double *x, double * /*dx*/, double *y, double * /*dy*/)
{
    solve(x, y);
    return nullptr;
}

static void solve_reverse(const double * /*x*/, double *dx, double * /*y*/, double *dy,
                          void * /*tape*/)
{
    double adjoint[2];
    iterate(dy, adjoint, previous, next);
    for (int i = 0; i < 2; i++) {
        dx[i] += adjoint[i];
        dy[i] = 0;
    }
}

__attribute__((used)) void *__enzyme_register_derivative_solve[] = {(void *)solve,
                                                                    (void *)solve_tangent};
__attribute__((used)) void *__enzyme_register_gradient_solve[] = {
    (void *)solve, (void *)solve_forward, (void *)solve_reverse};

static double custom_rule(const double *x, Halo * /*halo*/)
{
    double sum[2];
    double y[2];
    double z[2];
    MPI_Scan(x, sum, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    solve(sum, y);
    MPI_Scan(y, z, 2, MPI_DOUBLE, MPI_PROD, WORLD);
    return weigh(x, z);
}

// ---- Mistakes ----

static MPI_Op users_operator;

static double reals_as_longs(const double *x, Halo * /*halo*/)
{
    struct {
        double value;
        long rank;
    } mine = {x[0], rank}, theirs;
    MPI_Sendrecv(&mine, 2, MPI_LONG, next, 6, &theirs, 2, MPI_LONG, previous, 6, WORLD,
                 MPI_STATUS_IGNORE);
    return x[0] * theirs.value * theirs.value;
}

static double reals_as_bytes(const double *x, Halo * /*halo*/)
{
    double y[2];
    MPI_Sendrecv(x, sizeof y, MPI_BYTE, next, 7, y, sizeof y, MPI_BYTE, previous, 7, WORLD,
                 MPI_STATUS_IGNORE);
    return weigh(x, y);
}

static double packed(const double *x, Halo * /*halo*/)
{
    char buffer[64];
    double y[2];
    int position = 0;
    MPI_Pack(x, 2, MPI_DOUBLE, buffer, sizeof buffer, &position, WORLD);
    MPI_Sendrecv(buffer, position, MPI_PACKED, next, 8, y, 2, MPI_DOUBLE, previous, 8, WORLD,
                 MPI_STATUS_IGNORE);
    return weigh(x, y);
}

static double reduced_by_the_user(const double *x, Halo * /*halo*/)
{
    double y[2];
    MPI_Allreduce(x, y, 2, MPI_DOUBLE, users_operator, WORLD);
    return weigh(x, y);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
static void add(void *in, void *inout, int *count, MPI_Datatype * /*type*/)
{
    for (int i = 0; i < *count; i++)
        static_cast<double *>(inout)[i] += static_cast<double *>(in)[i];
}

// ---- Checking ----

static double total(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return value;
}

using Function = double(const double *, Halo *);

template <Function function>
static double find_slope(bool is_reverse, const double *x, const double *direction, Halo &halo,
                         Halo &shadow)
{
    double gradient[2] = {0, 0};
    for (int i = 0; i < 2; i++)
        shadow.in[i] = shadow.out[i] = 0;
    if (!is_reverse)
        return __enzyme_fwddiff((void *)function, x, direction, &halo, &shadow);
    __enzyme_autodiff((void *)function, x, gradient, &halo, &shadow);
    return gradient[0] * direction[0] + gradient[1] * direction[1];
}

// Each mode twice, with plain calls between, and the second time under the guard.
template <Function function>
static int count_passes(const char *name, bool starts_in_reverse = false)
{
    const double step = 1e-5;
    Halo halo;
    Halo shadow;
    int passes = 0;
    for (int turn = 0; turn < 4; turn++) {
        const double x[2] = {0.5 + 0.25 * rank, 1 + 0.125 * turn};
        const double direction[2] = {1.5 + std::sin(rank), 0.75};
        const double above[2] = {x[0] + step * direction[0], x[1] + step * direction[1]};
        const double below[2] = {x[0] - step * direction[0], x[1] - step * direction[1]};
        const double rise = function(above, &halo);
        const double wanted = total(rise - function(below, &halo)) / (2 * step);
        if (turn >= 2)
            adjx_enzyme_begin();
        const double slope =
            find_slope<function>((turn % 2 == 0) == starts_in_reverse, x, direction, halo, shadow);
        if (turn >= 2)
            adjx_enzyme_end();
        const double got = total(slope);
        if (wanted != 0 && std::fabs(got - wanted) < 1e-7 * std::fabs(wanted))
            passes++;
        else if (rank == 0)
            std::printf("FAILED %s, turn %d: %.12g, not %.12g\n", name, turn, got, wanted);
    }
    return passes;
}

#define CHECK(name) count_passes<name>(#name)
#define MISTAKE(name)                     \
    if (std::strcmp(argv[1], #name) == 0) \
    count_passes<name>(#name, argc > 2)

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (argc > 1) {
        MPI_Op_create(add, 1, &users_operator);
        MISTAKE(reals_as_longs);
        MISTAKE(reals_as_bytes);
        MISTAKE(packed);
        MISTAKE(separate_objects);
        MISTAKE(put_with_a_request);
        MISTAKE(reduced_by_the_user);
        return MPI_Finalize();
    }
    int passes = CHECK(requests_from_a_constructor);
    passes += CHECK(window_from_a_constructor);
    passes += CHECK(from_the_bottom);
    passes += CHECK(everyday_calls);
    passes += CHECK(null_requests);
    passes += CHECK(passive_bytes);
    passes += CHECK(custom_rule);
    if (rank == 0)
        std::printf("%d of 28 passed\n", passes);
    return MPI_Finalize();
}

// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
// NOLINTEND(clang-analyzer-core.Undefined*, clang-analyzer-core.uninitialized.*)
