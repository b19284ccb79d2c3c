/* Values, tangents, adjoints and second order against the hyper-dual model: within one group and
 * between two, blocking, nonblocking and persistent. */
#include "hyperdual.h"

enum {
    WIDTH = 3,
    LENGTH = SLOTS * MOST_REALS
};

typedef enum {
    PLAIN,
    TANGENT,
    RECORDED,
    SECOND_ORDER,
    MODES
} run_mode_t;

typedef enum {
    VALUES,
    TANGENTS, /* and then each direction's */
    SEEDS = TANGENTS + WIDTH
} table_t;

/* Few enough that zeros and ties are common. */
static double entry(size_t table, place_t place, size_t real)
{
    uint64_t state =
        ((table * MOST_MEMBERS + (size_t)place.rank) * SLOTS + place.slot) * MOST_REALS + real;
    return (double[]){-1, 0, 0.5, 1, 2}[next_random(&state) % 5];
}

/* ---- The product of 2 by 2 matrices, by rules ---- */

/* to += a b, with either transposed. */
static void add_product(const double *a, bool turns_a, const double *b, bool turns_b, double *to)
{
    for (size_t i = 0; i < 8; i++) {
        const size_t row = i / 4;
        const size_t column = i / 2 % 2;
        const size_t k = i % 2;
        to[2 * row + column] +=
            a[turns_a ? 2 * k + row : 2 * row + k] * b[turns_b ? 2 * column + k : 2 * k + column];
    }
}

#define EACH_MATRIX for (size_t at = 0; at < 4 * count; at += 4)
#define IN(array) ((const double *)(array) + at)
#define OUT(array) ((double *)(array) + at)

static void multiply(const void *left, void *right, size_t count, void *data)
{
    EXPECT(data == &rank);
    EACH_MATRIX
    {
        double result[4] = {0};
        add_product(IN(left), false, IN(right), false, result);
        memcpy(OUT(right), result, sizeof result);
    }
}

static void push_forward(const void *left, const void *dleft, const void *right, void *dright,
                         size_t count, void *data)
{
    multiply(left, dright, count, data);
    EACH_MATRIX
    {
        add_product(IN(dleft), false, IN(right), false, OUT(dright));
    }
}

static void pull_back(const void *left, void *dleft, const void *right, void *dright, size_t count,
                      void *data)
{
    (void)data;
    EACH_MATRIX
    {
        double result[4] = {0};
        add_product(IN(dright), false, IN(right), true, OUT(dleft));
        add_product(IN(left), true, IN(dright), false, result);
        memcpy(OUT(dright), result, sizeof result);
    }
}

static void curve(const void *left, const void *dleft, const void *right, const void *dright,
                  const void *seed, void *hleft, void *hright, size_t count, void *data)
{
    (void)left, (void)right, (void)data;
    EACH_MATRIX
    {
        add_product(IN(seed), false, IN(dright), true, OUT(hleft));
        add_product(IN(dleft), true, IN(seed), false, OUT(hright));
    }
}

static const adjx_op_rules_t matrix_rules = {
    sizeof matrix_rules, multiply, push_forward, pull_back, curve, &rank, 0, 0};

/* ---- One call ---- */

typedef struct {
    call_t call;
    adjx_descriptor_t descriptor;
    size_t counts[2][MOST_MEMBERS];
    size_t displs[2][MOST_MEMBERS];
    adjx_type_t types[2][MOST_MEMBERS];
    double x[LENGTH];
    double y[LENGTH];
    double dx[LENGTH * WIDTH];
    double dy[LENGTH * WIDTH];
} case_t;

/* `block` is BLOCK items as one. */
static void describe(case_t *c, adjx_comm_t on, adjx_op_t op, adjx_type_t item, adjx_type_t block)
{
    const call_t *const call = &c->call;
    const int first = first_of(call, rank, true);
    const int parts = size_of(call, rank, true);
    const bool is_typed = call->kind == ADJX_KIND_ALLTOALLW;
    for (int i = 0; i < 2 * parts; i++) {
        const int side = i / parts;
        const int part = i % parts;
        const size_t count = side == 0 ? count_between(call, rank, first + part)
                                       : count_between(call, first + part, rank);
        const bool is_one = is_typed && count == BLOCK && (side + part) % 2 == 0;
        c->counts[side][part] = is_one ? 1 : count;
        c->types[side][part] = count == 0 ? ADJX_TYPE_NULL : is_one ? block : item;
        c->displs[side][part] = place_of_part(part, parts) *
                                (is_typed ? reals_of(call->arithmetic) * sizeof(double) : 1);
    }
    const bool scatters =
        call->kind == ADJX_KIND_REDUCE_SCATTER || call->kind == ADJX_KIND_REDUCE_SCATTER_BLOCK;
    for (int i = 0; scatters && i < size_of(call, rank, false); i++)
        c->counts[0][i] = share_of(call, first_of(call, rank, false) + i);
    const bool is_beside_root = call->border != 0 && first_of(call, call->root, false) != first;
    c->descriptor = (adjx_descriptor_t){
        sizeof c->descriptor,
        call->kind,
        0,
        on,
        op,
        !is_beside_root      ? call->root - first
        : rank == call->root ? ADJX_ROOT
                             : ADJX_PROC_NULL,
        .x = {item, scatters ? share_of(call, rank) : count_between(call, rank, call->root),
              c->counts[0], scatters ? NULL : c->displs[0]},
        .y = {item, count_between(call, call->root, rank), c->counts[1], c->displs[1]},
        .x_types = c->types[0],
        .y_types = c->types[1]};
    if (call->kind == ADJX_KIND_REDUCE_SCATTER_BLOCK)
        c->descriptor.x.counts = NULL;
}

static double *shadow_at(const case_t *c, double *shadow, size_t slot, size_t real,
                         size_t direction)
{
    if (c->call.arithmetic == COMPLEX_PRODUCT)
        return shadow + (slot * WIDTH + direction) * 2 + real;
    return shadow + (slot * reals_of(c->call.arithmetic) + real) * WIDTH + direction;
}

#define EACH_REAL(c)                                              \
    for (size_t reals = reals_of((c)->call.arithmetic), slot = 0; \
         slot < (size_t)(BLOCK + 1) * size; slot++)               \
        for (size_t real = 0; real < reals; real++)

/* Which input has e1, and which direction of the tangents is e2. */
static struct {
    place_t place;
    size_t real;
    size_t direction;
} chosen;

static hyper_t input(place_t place, size_t real)
{
    return (hyper_t){entry(VALUES, place, real),
                     place.rank == chosen.place.rank && place.slot == chosen.place.slot &&
                         real == chosen.real,
                     entry(TANGENTS + chosen.direction, place, real), 0};
}

static void check_outputs(case_t *c, run_mode_t mode)
{
    hyper_t wanted[MOST_REALS];
    for (chosen.direction = 0; chosen.direction < WIDTH; chosen.direction++)
        EACH_REAL(c)
        {
            const bool is_written = model_output(&c->call, (place_t){rank, slot}, input, wanted);
            EXPECT_NEAR(c->y[slot * reals + real], is_written ? wanted[real].value : 7, 1e-13);
            EXPECT_NEAR(*shadow_at(c, c->dy, slot, real, chosen.direction),
                        is_written && (mode == TANGENT || mode == SECOND_ORDER) ? wanted[real].b
                                                                                : 7,
                        1e-13);
        }
}

/* The chosen input's adjoint in the chosen direction. */
static double model_adjoint(const case_t *c, run_mode_t mode)
{
    hyper_t output[MOST_REALS];
    double sum = 0;
    for (int r = 0; r < size; r++)
        for (place_t place = {r, 0}; place.slot < (size_t)(BLOCK + 1) * size; place.slot++) {
            const size_t reals =
                model_output(&c->call, place, input, output) ? reals_of(c->call.arithmetic) : 0;
            for (size_t real = 0; real < reals; real++)
                sum += entry(SEEDS + chosen.direction, place, real) * output[real].a +
                       (mode == SECOND_ORDER && chosen.direction != 0
                            ? entry(SEEDS, place, real) * output[real].ab
                            : 0);
        }
    return sum;
}

static void check_adjoints(case_t *c, run_mode_t mode)
{
    hyper_t unused[MOST_REALS];
    for (size_t direction = 0; direction < WIDTH; direction++)
        EACH_REAL(c)
        {
            *shadow_at(c, c->dx, slot, real, direction) = 1;
            *shadow_at(c, c->dy, slot, real, direction) =
                entry(SEEDS + direction, (place_t){rank, slot}, real);
        }
    OK(adjx_tape_reverse_vector(tape, WIDTH));
    for (chosen.direction = 0; chosen.direction < WIDTH; chosen.direction++)
        EACH_REAL(c)
        {
            chosen.place = (place_t){rank, slot};
            chosen.real = real;
            EXPECT_NEAR(*shadow_at(c, c->dx, slot, real, chosen.direction),
                        1 + model_adjoint(c, mode), 1e-12);
            EXPECT_EQUAL(*shadow_at(c, c->dy, slot, real, chosen.direction),
                         model_output(&c->call, chosen.place, input, unused)
                             ? 0
                             : entry(SEEDS + chosen.direction, chosen.place, real));
        }
    clear_tape();
}

/* One persistent request serves every mode. */
static void check_in_every_mode(case_t *c, unsigned form)
{
    adjx_comm_t on = c->descriptor.comm;
    adjx_request_t request = ADJX_REQUEST_NULL;
    if (form == 2)
        OK(adjx_post_init(&c->descriptor, c->x, c->dx, c->y, c->dy, &request));
    for (run_mode_t mode = PLAIN; mode < MODES; mode++) {
        set_context("kind %d, arithmetic %d, border %d, root %d, form %u, mode %d",
                    (int)c->call.kind, (int)c->call.arithmetic, c->call.border, c->call.root, form,
                    (int)mode);
        for (size_t direction = 0; direction < WIDTH; direction++)
            EACH_REAL(c)
            {
                c->x[slot * reals + real] = entry(VALUES, (place_t){rank, slot}, real);
                *shadow_at(c, c->dx, slot, real, direction) =
                    entry(TANGENTS + direction, (place_t){rank, slot}, real);
                c->y[slot * reals + real] = *shadow_at(c, c->dy, slot, real, direction) = 7;
            }
        OK(adjx_comm_tangent(on, mode == TANGENT ? WIDTH : 0));
        OK(mode == SECOND_ORDER ? adjx_comm_second_order(on, tape, WIDTH)
                                : adjx_comm_record(on, mode == RECORDED ? tape : ADJX_TAPE_NULL));
        OK(form == 0   ? adjx_execute(&c->descriptor, c->x, c->dx, c->y, c->dy, NULL)
           : form == 1 ? adjx_post(&c->descriptor, c->x, c->dx, c->y, c->dy, &request)
                       : adjx_start(&request));
        OK(adjx_wait(&request, NULL));
        OK(adjx_comm_record(on, ADJX_TAPE_NULL));
        check_outputs(c, mode);
        if (mode >= RECORDED)
            check_adjoints(c, mode);
    }
    if (form == 2)
        OK(adjx_request_free(&request));
}

static void check_every_kind(adjx_comm_t on, int border)
{
    adjx_op_t ops[ARITHMETICS] = {ADJX_SUM, ADJX_AVG, ADJX_PROD, ADJX_MAX, ADJX_PROD};
    adjx_type_t items[ARITHMETICS] = {ADJX_F64, ADJX_F64, ADJX_F64, ADJX_F64, ADJX_COMPLEX_F64};
    adjx_type_t block = ADJX_TYPE_NULL;
    case_t *const c = test_memory(sizeof *c);
    unsigned turn = (unsigned)border;
    OK(adjx_op_create_from_rules(&matrix_rules, &ops[MATRIX_PRODUCT]));
    OK(adjx_type_contiguous(4, ADJX_F64, &items[MATRIX_PRODUCT]));
    OK(adjx_type_contiguous(BLOCK, ADJX_F64, &block));
    for (adjx_kind_t kind = ADJX_KIND_BCAST; kind <= ADJX_KIND_ALLTOALLW; kind++) {
        const bool reduces = kind >= ADJX_KIND_REDUCE && kind <= ADJX_KIND_REDUCE_SCATTER;
        if ((kind > ADJX_KIND_ALLTOALLV && kind < ADJX_KIND_ALLTOALLW) ||
            (border != 0 && (kind == ADJX_KIND_SCAN || kind == ADJX_KIND_EXSCAN)))
            continue;
        for (unsigned i = 0; i < (reduces ? ARITHMETICS : 3); i++, turn++) {
            c->call = (call_t){kind, reduces ? (arithmetic_t)i : SUM, size, border,
                               (int)(turn % (unsigned)size)};
            describe(c, on, ops[c->call.arithmetic], items[c->call.arithmetic], block);
            check_in_every_mode(c, (turn + kind) % 3);
        }
    }
    OK(adjx_op_free(&ops[MATRIX_PRODUCT]));
    OK(adjx_type_free(&items[MATRIX_PRODUCT]));
    OK(adjx_type_free(&block));
}

TEST(orders, within_one_group, 0)
{
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    check_every_kind(comm, 0);
}

TEST(orders, between_two_groups, 0)
{
    for (int border = 1; border <= size / 2; border++) {
        adjx_comm_t inter = open_intercomm(border);
        check_every_kind(inter, border);
        OK(adjx_comm_free(&inter));
    }
}

enum {
    MATRICES = 25
};

static void multiply_many(const void *left, void *right, size_t count, void *data)
{
    multiply(left, right, count * MATRICES, data);
}

static void pull_back_many(const void *left, void *dleft, const void *right, void *dright,
                           size_t count, void *data)
{
    pull_back(left, dleft, right, dright, count * MATRICES, data);
}

/* 100 numbers as one item, which no dense Jacobian takes. */
TEST(orders, rules_take_large_items_and_long_arrays, 0)
{
    enum {
        ITEMS = 13,
        REALS = 4 * MATRICES * ITEMS
    };
    double *const x = test_memory(4 * sizeof(double) * REALS);
    double *const y = x + REALS;
    double *const dx = y + REALS;
    double *const dy = dx + REALS;
    adjx_op_t op = ADJX_OP_NULL;
    adjx_type_t type = ADJX_TYPE_NULL;
    adjx_op_rules_t rules = matrix_rules;
    rules.combine = multiply_many;
    rules.adjoint = pull_back_many;
    OK(adjx_op_create_from_rules(&rules, &op));
    OK(adjx_type_contiguous(4 * (size_t)MATRICES, ADJX_F64, &type));
    /* Each matrix is a multiple of the identity, and the objective is the sum of the traces. */
    for (size_t i = 0; i < REALS; i++)
        x[i] = i % 4 % 3 == 0 ? (double)(1 + i / 4 % 3) : 0;
    OK(adjx_allreduce(x, dx, y, dy, ITEMS, type, op, comm));
    for (size_t i = 0; i < REALS; i++)
        dy[i] = rank == 0 && i % 4 % 3 == 0;
    OK(adjx_tape_reverse(tape));
    for (size_t i = 0; i < REALS; i++)
        EXPECT_EQUAL(dx[i], x[i] != 0 ? pow(x[i], size - 1) : 0);
    FAILS(adjx_scan(x, dx, y, dy, ITEMS, type, op, comm), ADJX_ERR_LIMIT, "in a recorded scan");
    OK(adjx_op_free(&op));
    OK(adjx_type_free(&type));
}

TEST(orders, operators_that_lack_a_derivative_are_refused, 1)
{
    double x[4 * 4] = {0};
    adjx_op_t op = ADJX_OP_NULL;
    adjx_op_rules_t rules = matrix_rules;
    rules.tangent = NULL;
    FAILS(adjx_op_create_from_rules(&rules, &op), ADJX_ERR_ARGUMENT, "both or neither");
    rules.adjoint = NULL;
    rules.hessian = NULL;
    OK(adjx_op_create_from_rules(&rules, &op));
    FAILS(adjx_allreduce(x, x + 4, x + 8, x + 12, 1, ADJX_F64, op, comm), ADJX_ERR_ARGUMENT,
          "op has no derivative");
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    FAILS(adjx_allreduce(x, NULL, x + 8, NULL, 1, ADJX_I32, ADJX_AVG, comm), ADJX_ERR_ARGUMENT,
          "ADJX_AVG");
    OK(adjx_comm_second_order(comm, tape, 2));
    FAILS(adjx_allreduce(x, x + 4, x + 8, x + 12, 1, ADJX_F64, op, comm), ADJX_ERR_ARGUMENT,
          "no second derivative");
    EXPECT(entries_of(tape) == 0);
    OK(adjx_op_free(&op));
}
