/* Three fields on a cube, periodic between two ranks along the two axes whose faces are strided.
 * One face of one field carries about -s bytes. The baseline packs everything into one persistent
 * send. */
#include "perftest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIELDS = 3,
    FACES = 4
};

static const char text[] = "symbol n\n"
                           "field u: f64[n, n + 2, n + 2]\n"
                           "field v: f64[n, n + 2, n + 2]\n"
                           "field w: f64[n, n + 2, n + 2]\n"
#define CLAUSES(field)                                       \
    "for side in 0 : 2 {\n"                                  \
    "    let out = side ? n : 1\n"                           \
    "    let into = side ? 0 : n + 1\n"                      \
    "    send " field "[:, out, 1 : n + 1] to 1 - rank\n"    \
    "    recv " field "[:, into, 1 : n + 1] from 1 - rank\n" \
    "    send " field "[:, 1 : n + 1, out] to 1 - rank\n"    \
    "    recv " field "[:, 1 : n + 1, into] from 1 - rank\n" \
    "}\n"
    CLAUSES("u") CLAUSES("v") CLAUSES("w");

static struct {
    size_t n;
    void *fields[FIELDS];
    double *out;
    double *in;
    adjx_binding_t binding;
    MPI_Request requests[2];
} cube;

typedef enum {
    PACK,
    UNPACK,
    PACK_AND_ZERO,
    ADD,
    FILL, /* with packed[0] */
    SUM   /* into packed[0] */
} move_t;

static inline __attribute__((always_inline)) void move_face(move_t move, double *restrict face,
                                                            size_t stride, double *restrict packed)
{
    const size_t n = cube.n;
    for (size_t z = 0; z < n; z++, face += (n + 2) * (n + 2)) {
        for (size_t i = 0; i < n; i++) {
            if (move == PACK || move == PACK_AND_ZERO)
                packed[z * n + i] = face[i * stride];
            if (move == PACK_AND_ZERO || move == FILL)
                face[i * stride] = move == FILL ? *packed : 0;
            if (move == UNPACK)
                face[i * stride] = packed[z * n + i];
            if (move == ADD)
                face[i * stride] += packed[z * n + i];
            if (move == SUM)
                *packed += face[i * stride];
        }
    }
}

static inline __attribute__((always_inline)) void move_faces(move_t move, bool of_ghosts,
                                                             double *packed)
{
    const size_t n = cube.n;
    const size_t face = move < FILL ? n * n : 0;
    const size_t places[2][2] = {{1, n}, {n + 1, 0}};
    for (size_t i = 0; i < (size_t)FIELDS * 2; i++, packed += 2 * face) {
        double *const field = cube.fields[i / 2];
        const size_t place = places[of_ghosts][i % 2];
        move_face(move, field + place * (n + 2) + 1, 1, packed);
        move_face(move, field + (n + 2) + place, n + 2, packed + face);
    }
}

static void bind(const bench_t *bench)
{
    adjx_plan_t plan = ADJX_PLAN_NULL;
    check(adjx_plan_compile(text, strlen(text), NULL, bench->comm, &plan));
    check(adjx_plan_bind(plan, 1, &(adjx_symbol_t){.name = "n", .value = (int64_t)cube.n},
                         bench->comm, &cube.binding));
    check(adjx_plan_free(&plan));
}

static void set_up(bench_t *bench)
{
    const size_t n = cube.n = (size_t)lround(sqrt((double)bench->count));
    const size_t total = (size_t)FIELDS * FACES * n * n;
    for (size_t i = 0; i < FIELDS; i++)
        cube.fields[i] = allocate(n * (n + 2) * (n + 2), sizeof(double));
    cube.out = allocate(total, sizeof(double));
    cube.in = allocate(total, sizeof(double));
    MPI_Recv_init(cube.in, (int)total, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &cube.requests[0]);
    MPI_Send_init(cube.out, (int)total, MPI_DOUBLE, bench->peer, 0, MPI_COMM_WORLD,
                  &cube.requests[1]);
    bind(bench);
}

static void tear_down(void)
{
    check(adjx_binding_free(&cube.binding));
    MPI_Request_free(&cube.requests[0]);
    MPI_Request_free(&cube.requests[1]);
    for (size_t i = 0; i < FIELDS; i++)
        free(cube.fields[i]);
    free(cube.out);
    free(cube.in);
}

/* As a solver would, each step writes what is about to leave. */
static uint64_t prepare(const bench_t *bench, bool is_transpose)
{
    move_faces(FILL, is_transpose,
               &(double){is_transpose ? 1 + bench->rank : (double)bench->step + bench->rank});
    return ticks();
}

static void exchange_packed(void)
{
    MPI_Start(&cube.requests[1]);
    MPI_Waitall(2, cube.requests, MPI_STATUSES_IGNORE);
}

static uint64_t adjx_forwards(bench_t *bench)
{
    const uint64_t start = prepare(bench, false);
    check(adjx_apply(cube.binding, cube.fields, NULL));
    return ticks() - start;
}

static uint64_t mpi_forwards(bench_t *bench)
{
    const uint64_t start = prepare(bench, false);
    MPI_Start(&cube.requests[0]);
    move_faces(PACK, false, cube.out);
    exchange_packed();
    move_faces(UNPACK, true, cube.in);
    return ticks() - start;
}

static uint64_t adjx_backwards(bench_t *bench)
{
    const uint64_t start = prepare(bench, true);
    check(adjx_transpose(cube.binding, cube.fields, NULL));
    return ticks() - start;
}

static uint64_t mpi_backwards(bench_t *bench)
{
    const uint64_t start = prepare(bench, true);
    MPI_Start(&cube.requests[0]);
    move_faces(PACK_AND_ZERO, true, cube.out);
    exchange_packed();
    move_faces(ADD, false, cube.in);
    return ticks() - start;
}

static double mean_of_ghosts(void)
{
    double sum = 0;
    move_faces(SUM, true, &sum);
    return sum / (double)((size_t)FIELDS * FACES * cube.n * cube.n);
}

static void verify_forwards(const bench_t *bench)
{
    expect_data(mean_of_ghosts(), (double)bench->step + bench->peer);
    tear_down();
}

static void verify_backwards(const bench_t *bench)
{
    const size_t n = cube.n;
    expect_data(mean_of_ghosts(), 0);
    for (size_t i = 0; i < FIELDS * n * (n + 2) * (n + 2); i++) {
        const size_t x = i / FIELDS % (n + 2);
        const size_t y = i / FIELDS / (n + 2) % (n + 2);
        const int faces =
            x % (n + 1) != 0 && y % (n + 1) != 0 ? (x == 1) + (x == n) + (y == 1) + (y == n) : 0;
        expect_data(((const double *)cube.fields[i % FIELDS])[i / FIELDS],
                    (double)bench->step * (1 + bench->peer) * faces);
    }
    tear_down();
}

const benchmark_t strided_plan_benchmarks[] = {
    {"plan_strided", "a plan's apply, on strided faces of 3 fields", ONE_EXCHANGE, verify_forwards,
     .variants = {{"adjx", adjx_forwards, .begin = set_up},
                  {"mpi", mpi_forwards, .begin = set_up}}},
    {"adj_plan_strided", "its transpose", ONE_EXCHANGE, verify_backwards,
     .variants = {{"adjx", adjx_backwards, .begin = set_up},
                  {"mpi", mpi_backwards, .begin = set_up}}},
    {0},
};
