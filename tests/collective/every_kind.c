/* Every collective, with MPI's own as the model: values directly, tangents by finite differences,
 * and adjoints by the dot-product test. A rank's state is its x followed by its y. */
#include "harness.h"

enum {
    MOST_PARTS = 16,
    WIDTH = 2
};

typedef struct {
    adjx_kind_t kind;
    adjx_op_t op;
    MPI_Op mpi_op;
    bool in_place;
    bool is_nonblocking;
    int root;
    int count;
    int stride;
    MPI_Comm mpi;
    adjx_comm_t comm;
    int counts[2][MOST_PARTS]; /* of x and of y */
    int displs[2][MOST_PARTS];
    size_t half; /* doubles in x, and in y */
} case_t;

static bool is_between(adjx_kind_t kind, adjx_kind_t first, adjx_kind_t last)
{
    return kind >= first && kind <= last;
}

/* What rank `from` sends to rank `to` in a ragged collective. Some parts are empty. */
static int ragged(const case_t *c, int from, int to)
{
    if (c->kind == ADJX_KIND_ALLTOALLV || c->kind == ADJX_KIND_NEIGHBOR_ALLTOALLV)
        return c->count * ((c->in_place ? from + to + 1 : from + 2 * to + 1) % 3);
    const bool by_receiver = c->kind == ADJX_KIND_SCATTERV || c->kind == ADJX_KIND_REDUCE_SCATTER;
    return c->count * (((by_receiver ? to : from) + 2) % 3);
}

/* The ranks behind the parts of x and of y. */
static void list_partners(const case_t *c, int partners[2][MOST_PARTS], int *parts)
{
    int topology = MPI_UNDEFINED;
    int weights[MOST_PARTS];
    int is_weighted = 0;
    MPI_Topo_test(c->mpi, &topology);
    parts[0] = parts[1] = topology == MPI_CART ? 4 : size;
    for (int i = 0; i < size; i++)
        partners[1][i] = i;
    for (int block = 0; topology == MPI_CART && block < 4; block += 2)
        MPI_Cart_shift(c->mpi, block / 2, 1, &partners[1][block], &partners[1][block + 1]);
    if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(c->mpi, rank, &parts[0]);
        MPI_Graph_neighbors(c->mpi, rank, parts[1] = parts[0], partners[1]);
    }
    memcpy(partners[0], partners[1], sizeof partners[0]);
    if (topology == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(c->mpi, &parts[1], &parts[0], &is_weighted);
        MPI_Dist_graph_neighbors(c->mpi, parts[1], partners[1], weights, parts[0], partners[0],
                                 weights);
    }
}

/* Parts lie in descending order, with a gap after each. */
static void lay_out(case_t *c)
{
    int partners[2][MOST_PARTS] = {{0}};
    int parts[2];
    list_partners(c, partners, parts);
    for (int side = 0; side < 2; side++) {
        for (int part = parts[side] - 1, at = 0; part >= 0; part--) {
            const int other = partners[side][part] < 0 ? 0 : partners[side][part];
            c->counts[side][part] = side == 0 ? ragged(c, rank, other) : ragged(c, other, rank);
            c->displs[side][part] = at;
            at += c->counts[side][part] + 1;
        }
    }
    c->half = (size_t)(size + 4) * (2 * c->count + 1) * c->stride;
}

/* CALL(name, arguments...) is defined by the two users below, for adjx and for MPI. */
#define EVERY_CALL(c)                                                                             \
    switch ((c)->kind) {                                                                          \
    case ADJX_KIND_BARRIER:                                                                       \
        CALL(barrier, Barrier, );                                                                 \
    case ADJX_KIND_BCAST:                                                                         \
        CALL(bcast, Bcast, Y, n, type, root, );                                                   \
    case ADJX_KIND_REDUCE:                                                                        \
        CALL(reduce, Reduce, X, Y, n, type, op, root, );                                          \
    case ADJX_KIND_ALLREDUCE:                                                                     \
        CALL(allreduce, Allreduce, X, Y, n, type, op, );                                          \
    case ADJX_KIND_SCAN:                                                                          \
        CALL(scan, Scan, X, Y, n, type, op, );                                                    \
    case ADJX_KIND_EXSCAN:                                                                        \
        CALL(exscan, Exscan, X, Y, n, type, op, );                                                \
    case ADJX_KIND_REDUCE_SCATTER_BLOCK:                                                          \
        CALL(reduce_scatter_block, Reduce_scatter_block, X, Y, n, type, op, );                    \
    case ADJX_KIND_REDUCE_SCATTER:                                                                \
        CALL(reduce_scatter, Reduce_scatter, X, Y, counts[0], type, op, );                        \
    case ADJX_KIND_GATHER:                                                                        \
        CALL(gather, Gather, X, n, type, Y, n, type, root, );                                     \
    case ADJX_KIND_GATHERV:                                                                       \
        CALL(gatherv, Gatherv, X, own, type, Y, counts[1], displs[1], type, root, );              \
    case ADJX_KIND_SCATTER:                                                                       \
        CALL(scatter, Scatter, X, n, type, Y, n, type, root, );                                   \
    case ADJX_KIND_SCATTERV:                                                                      \
        CALL(scatterv, Scatterv, X, counts[0], displs[0], type, Y, own, type, root, );            \
    case ADJX_KIND_ALLGATHER:                                                                     \
        CALL(allgather, Allgather, X, n, type, Y, n, type, );                                     \
    case ADJX_KIND_ALLGATHERV:                                                                    \
        CALL(allgatherv, Allgatherv, X, own, type, Y, counts[1], displs[1], type, );              \
    case ADJX_KIND_ALLTOALL:                                                                      \
        CALL(alltoall, Alltoall, X, n, type, Y, n, type, );                                       \
    case ADJX_KIND_ALLTOALLV:                                                                     \
        CALL(alltoallv, Alltoallv, X, counts[0], displs[0], type, Y, counts[1], displs[1],        \
             type, );                                                                             \
    case ADJX_KIND_NEIGHBOR_ALLGATHER:                                                            \
        CALL(neighbor_allgather, Neighbor_allgather, X, n, type, Y, n, type, );                   \
    case ADJX_KIND_NEIGHBOR_ALLGATHERV:                                                           \
        CALL(neighbor_allgatherv, Neighbor_allgatherv, X, own, type, Y, counts[1], displs[1],     \
             type, );                                                                             \
    case ADJX_KIND_NEIGHBOR_ALLTOALL:                                                             \
        CALL(neighbor_alltoall, Neighbor_alltoall, X, n, type, Y, n, type, );                     \
    default:                                                                                      \
        CALL(neighbor_alltoallv, Neighbor_alltoallv, X, counts[0], displs[0], type, Y, counts[1], \
             displs[1], type, );                                                                  \
    }

static bool x_is_in_place(const case_t *c)
{
    const bool needs_root =
        c->kind == ADJX_KIND_REDUCE || is_between(c->kind, ADJX_KIND_GATHER, ADJX_KIND_GATHERV);
    return c->in_place && !is_between(c->kind, ADJX_KIND_SCATTER, ADJX_KIND_SCATTERV) &&
           (!needs_root || rank == c->root);
}

static bool y_is_in_place(const case_t *c)
{
    return c->in_place && is_between(c->kind, ADJX_KIND_SCATTER, ADJX_KIND_SCATTERV) &&
           rank == c->root;
}

static adjx_status_t call_adjx(const case_t *c, adjx_type_t type, double *state, double *shadows,
                               adjx_request_t *request)
{
    size_t counts[2][MOST_PARTS];
    size_t displs[2][MOST_PARTS];
    for (int i = 0; i < 2 * MOST_PARTS; i++) {
        counts[i % 2][i / 2] = c->counts[i % 2][i / 2];
        displs[i % 2][i / 2] = c->displs[i % 2][i / 2];
    }
    const size_t n = c->count;
    const size_t own = ragged(c, rank, rank);
    const int root = c->root;
    adjx_op_t op = c->op;
#define X x_is_in_place(c) ? ADJX_IN_PLACE : state, shadows
#define Y y_is_in_place(c) ? ADJX_IN_PLACE : state + c->half, shadows + c->half *WIDTH
#define CALL(name, mpi_name, ...)                                         \
    return c->is_nonblocking ? adjx_i##name(__VA_ARGS__ c->comm, request) \
                             : adjx_##name(__VA_ARGS__ c->comm)
    EVERY_CALL(c)
#undef X
#undef Y
#undef CALL
}

static int call_mpi(const case_t *c, double *state)
{
    const int(*const counts)[MOST_PARTS] = c->counts;
    const int(*const displs)[MOST_PARTS] = c->displs;
    const int n = c->count;
    const int own = ragged(c, rank, rank);
    const int root = c->root;
    MPI_Op op = c->mpi_op;
    MPI_Datatype type = MPI_DOUBLE;
#define X x_is_in_place(c) ? MPI_IN_PLACE : state
#define Y y_is_in_place(c) ? MPI_IN_PLACE : state + c->half / c->stride
#define CALL(name, mpi_name, ...) return MPI_##mpi_name(__VA_ARGS__ c->mpi)
    EVERY_CALL(c)
}

/* MPI's result for start + step * direction. MPI gets the strided elements packed. */
static double *model(const case_t *c, const double *start, const double *directions, int direction,
                     double step)
{
    const size_t length = 2 * c->half;
    const size_t packed_half = c->half / c->stride;
    double *const state = ramp(length, 0, 0);
    double *const packed = ramp(length, 0, 0);
    for (size_t i = 0; i < length; i++) {
        state[i] = start[i] + step * directions[i * WIDTH + direction];
        if (i % c->stride == 0)
            packed[i / c->stride] = state[i];
    }
    EXPECT(call_mpi(c, packed) == MPI_SUCCESS);
    /* MPI leaves some outputs undefined, and adjx leaves them alone. */
    size_t defined = c->kind == ADJX_KIND_EXSCAN && rank == 0 ? 0 : packed_half;
    if (is_between(c->kind, ADJX_KIND_REDUCE_SCATTER_BLOCK, ADJX_KIND_REDUCE_SCATTER))
        defined = c->kind == ADJX_KIND_REDUCE_SCATTER ? ragged(c, rank, rank) : c->count;
    for (size_t i = packed_half; i < packed_half + defined; i++)
        state[i * c->stride] = packed[i];
    return state;
}

/* All different, and far enough apart that a small step changes no minimum. */
static double *start_values(const case_t *c, int copy)
{
    double *const values = random_values(2 * c->half, 10 * rank + copy);
    for (size_t i = 0; i < 2 * c->half; i++)
        values[i] = values[i] / 4 + rank / 512.0;
    return values;
}

/* Runs two copies at once. Neighbouring ranks wait for them in opposite orders. */
static void run_twice(const case_t *c, double **states, double **shadows)
{
    adjx_type_t type = ADJX_F64;
    adjx_request_t requests[2] = {ADJX_REQUEST_NULL, ADJX_REQUEST_NULL};
    if (c->stride != 1)
        OK(adjx_type_create_resized(ADJX_F64, 0, c->stride * (ptrdiff_t)sizeof(double), &type));
    for (int copy = 0; copy < 2; copy++) {
        states[copy] = start_values(c, copy);
        OK(call_adjx(c, type, states[copy], shadows[copy], &requests[copy]));
    }
    if (c->stride != 1)
        OK(adjx_type_free(&type));
    OK(adjx_wait(&requests[rank % 2], NULL));
    OK(adjx_wait(&requests[1 - rank % 2], NULL));
}

static void check_case(case_t *c)
{
    lay_out(c);
    const size_t length = 2 * c->half;
    const double step = 0x1p-17;
    double *states[2][2];
    double *tangents[2];
    double *adjoints[2];
    for (int copy = 0; copy < 2; copy++) {
        tangents[copy] = random_values(length * WIDTH, 1000 + 10 * rank + copy);
        adjoints[copy] = random_values(length * WIDTH, 2000 + 10 * rank + copy);
    }
    OK(adjx_comm_record(c->comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(c->comm, WIDTH));
    run_twice(c, states[0], tangents);
    OK(adjx_comm_tangent(c->comm, 0));
    OK(adjx_comm_record(c->comm, tape));
    run_twice(c, states[1], adjoints);

    const int copy = (int)(c->kind + c->root) % 2;
    const double *const start = start_values(c, copy);
    const double *const directions = random_values(length * WIDTH, 1000 + 10 * rank + copy);
    const double *const seeds = random_values(length * WIDTH, 2000 + 10 * rank + copy);
    const double *const wanted = model(c, start, directions, 0, 0);
    const double *const above = model(c, start, directions, copy, step);
    const double *const below = model(c, start, directions, copy, -step);
    for (int mode = 0; mode < 2; mode++) {
        EXPECT_ARRAYS(states[mode][copy], wanted, length, 1e-14);
        memset(states[mode][copy], 0xFF, length * sizeof(double));
    }
    for (size_t i = 0; i < length; i++)
        EXPECT_NEAR(tangents[copy][i * WIDTH + copy], (above[i] - below[i]) / (2 * step), 1e-6);
    OK(adjx_tape_reverse_vector(tape, WIDTH));
    EXPECT_NEAR(global_sum(dot(directions, adjoints[copy], length * WIDTH)),
                global_sum(dot(tangents[copy], seeds, length * WIDTH)), 1e-11);
    clear_tape();
}

static void check_kind(case_t c, int variants)
{
    for (int variant = 0; variant < variants; variant++) {
        const int mix = variant + (int)c.kind;
        c.is_nonblocking = variant % 2;
        c.in_place = variant / 2 % 2 && c.kind < ADJX_KIND_NEIGHBOR_ALLGATHER;
        c.stride = 1 + variant / 4 % 2;
        c.count = variant == 8 ? 0 : (int[]){1, 3, 3, 150}[(mix + mix / 4) % 4];
        c.root = mix % size;
        set_context("kind %d, op %p, variant %d", (int)c.kind, (void *)c.op, variant);
        check_case(&c);
    }
}

TEST(collective, every_kind_agrees_with_mpi, 0)
{
    for (adjx_kind_t kind = ADJX_KIND_BARRIER; kind <= ADJX_KIND_ALLTOALLV; kind++)
        check_kind((case_t){kind, ADJX_SUM, MPI_SUM, .mpi = world, .comm = comm}, 9);
}

TEST(collective, nonlinear_reductions_agree_with_mpi, 0)
{
    const adjx_op_t ops[] = {ADJX_PROD, ADJX_MIN, ADJX_MAX};
    MPI_Op mpi_ops[] = {MPI_PROD, MPI_MIN, MPI_MAX};
    for (adjx_kind_t kind = ADJX_KIND_REDUCE; kind <= ADJX_KIND_REDUCE_SCATTER; kind++)
        for (int i = 0; i < 3; i++)
            check_kind((case_t){kind, ops[i], mpi_ops[i], .mpi = world, .comm = comm},
                       i == 0 ? 9 : 4);
}

/* A grid, periodic one way, on which a rank may be its own neighbour or both of another's; a ring;
 * and a graph with one-way and doubled edges. */
static MPI_Comm make_topology(int which)
{
    MPI_Comm made = MPI_COMM_NULL;
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    if (which < 2) {
        int dimensions[2] = {0, 0};
        MPI_Dims_create(size, 2, dimensions);
        MPI_Cart_create(world, 2, dimensions, (int[]){which, 1 - which}, 0, &made);
    } else if (which == 2) {
        int ends[MOST_PARTS];
        int edges[2 * MOST_PARTS];
        for (int r = 0; r < size; r++) {
            ends[r] = 2 * r + 2;
            edges[ends[r] - 2] = (r + 1) % size;
            edges[ends[r] - 1] = (r + size - 1) % size;
        }
        MPI_Graph_create(world, size, ends, edges, 0, &made);
    } else {
        int sources[MOST_PARTS] = {previous, previous};
        for (int r = 0; r < size; r++)
            sources[2 + r] = r;
        const int *const weights = test_memory(MOST_PARTS * sizeof(int));
        MPI_Dist_graph_create_adjacent(world, rank == 0 ? 2 + size : 2, sources, weights, 3,
                                       (int[]){next, next, 0}, weights, MPI_INFO_NULL, 0, &made);
    }
    return made;
}

TEST(collective, neighbour_collectives_agree_with_mpi, 0)
{
    for (int which = 0; which < 4; which++) {
        case_t c = {.mpi = make_topology(which)};
        OK(adjx_comm_from_mpi(c.mpi, &c.comm));
        for (c.kind = ADJX_KIND_NEIGHBOR_ALLGATHER; c.kind <= ADJX_KIND_NEIGHBOR_ALLTOALLV;
             c.kind++)
            check_kind(c, which == 3 ? 9 : 2);
        /* Open MPI treats a communicator with a topology differently in alltoallw. */
        c.kind = ADJX_KIND_ALLTOALLV;
        check_kind((case_t){c.kind, .mpi = world, .comm = c.comm}, 2);
        OK(adjx_comm_free(&c.comm));
        MPI_Comm_free(&c.mpi);
    }
}
