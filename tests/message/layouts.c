/* Layouts, element types and directions, against index lists worked out here. */
#include "harness.h"

#include <stdint.h>

typedef struct {
    adjx_type_t type;
    size_t count;  /* of the type */
    size_t length; /* doubles in the buffer */
    size_t used;
    size_t *indices;
} view_t;

static view_t dense_view(size_t used)
{
    const view_t view = {ADJX_F64, used, used, used, test_memory(used * sizeof(size_t))};
    for (size_t i = 0; i < used; i++)
        view.indices[i] = i;
    return view;
}

/* Two items of `rows` pairs, three apart. */
static view_t strided_view(size_t rows)
{
    view_t view = dense_view(4 * rows);
    OK(adjx_type_vector(rows, 2, 3, ADJX_F64, &view.type));
    view.count = 2;
    view.length = 6 * rows;
    for (size_t i = 0; i < view.used; i++)
        view.indices[i] = i / (2 * rows) * (3 * rows - 1) + i % (2 * rows) / 2 * 3 + i % 2;
    return view;
}

static view_t subarray_view(size_t rows, adjx_order_t order)
{
    const size_t c[3][3] = {{3, rows + 2, 5}, {2, rows, 2}, {1, 1, 2}};
    const size_t fortran[3][3] = {{5, rows + 2, 3}, {2, rows, 2}, {2, 1, 1}};
    const size_t(*const shape)[3] = order == ADJX_ORDER_C ? c : fortran;
    view_t view = dense_view(4 * rows);
    OK(adjx_type_create_subarray(3, shape[0], shape[1], shape[2], order, ADJX_F64, &view.type));
    view.count = 1;
    view.length = 15 * (rows + 2);
    for (size_t i = 0; i < view.used; i++)
        view.indices[i] = ((1 + i / (2 * rows)) * (rows + 2) + 1 + i / 2 % rows) * 5 + 2 + i % 2;
    return view;
}

/* The transpose of a matrix with four columns, as four interleaved items. */
static view_t columns_view(size_t rows)
{
    view_t view = dense_view(4 * rows);
    adjx_type_t column;
    OK(adjx_type_vector(rows, 1, 4, ADJX_F64, &column));
    OK(adjx_type_create_resized(column, 0, sizeof(double), &view.type));
    OK(adjx_type_free(&column));
    view.count = 4;
    for (size_t i = 0; i < view.used; i++)
        view.indices[i] = i % rows * 4 + i / rows;
    return view;
}

static view_t listed_view(size_t rows, bool has_duplicates)
{
    view_t view = dense_view(4 * rows);
    ptrdiff_t *const list = test_memory(view.used * sizeof *list);
    uint64_t state = rows;
    for (size_t i = 0; i < view.used; i++) {
        const size_t other = next_random(&state) % (i + 1);
        list[i] = list[other];
        list[other] = (ptrdiff_t)(has_duplicates ? i / 3 : i);
    }
    for (size_t i = 0; i < view.used; i++)
        view.indices[i] = list[i];
    OK(adjx_type_indexed(view.used, NULL, list, ADJX_F64, &view.type));
    view.count = 1;
    return view;
}

static view_t make_view(int kind, size_t rows)
{
    if (kind < 2)
        return kind == 0 ? dense_view(4 * rows) : strided_view(rows);
    if (kind < 4)
        return subarray_view(rows, kind == 2 ? ADJX_ORDER_C : ADJX_ORDER_FORTRAN);
    return kind == 4 ? columns_view(rows) : listed_view(rows, kind == 6);
}

static void exchange(const view_t *from, const view_t *to, const double *x, double *dx, double *y,
                     double *dy)
{
    OK(adjx_sendrecv(x, dx, from->count, from->type, (rank + 1) % size, 0, y, dy, to->count,
                     to->type, (rank + size - 1) % size, 0, comm, NULL));
}

/* `to` may be longer than `from`: the message is then short. */
static void check_views(view_t from, view_t to, size_t width)
{
    const unsigned previous = (rank + size - 1) % size;
    const unsigned next = (rank + 1) % size;
    double *const y = random_values(to.length, 50);
    double *const tangents = random_values(to.length * width, 51);
    double *const dx = random_values(from.length * width, 100 + rank);
    double *const dy = random_values(to.length * width, 200 + rank);
    double *const wanted[] = {random_values(to.length, 50), random_values(to.length * width, 51),
                              random_values(from.length * width, 100 + rank),
                              random_values(to.length * width, 200 + rank)};
    const double *const theirs[] = {random_values(from.length, previous),
                                    random_values(from.length * width, 100 + previous),
                                    random_values(to.length * width, 200 + next)};
    for (size_t i = 0; i < from.used; i++) {
        wanted[0][to.indices[i]] = theirs[0][from.indices[i]];
        for (size_t k = 0; k < width; k++) {
            wanted[1][to.indices[i] * width + k] = theirs[1][from.indices[i] * width + k];
            wanted[2][from.indices[i] * width + k] += theirs[2][to.indices[i] * width + k];
            wanted[3][to.indices[i] * width + k] = 0;
        }
    }
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, width));
    exchange(&from, &to, random_values(from.length, rank), dx, y, tangents);
    EXPECT_ARRAYS(y, wanted[0], to.length, 0);
    EXPECT_ARRAYS(tangents, wanted[1], to.length * width, 0);

    OK(adjx_comm_tangent(comm, 0));
    OK(adjx_comm_record(comm, tape));
    exchange(&from, &to, random_values(from.length, rank), dx, y, dy);
    if (from.type != ADJX_F64)
        OK(adjx_type_free(&from.type));
    if (to.type != ADJX_F64)
        OK(adjx_type_free(&to.type));
    OK(adjx_tape_reverse_vector(tape, width));
    EXPECT_ARRAYS(y, wanted[0], to.length, 0);
    EXPECT_ARRAYS(dx, wanted[2], from.length * width, 0);
    EXPECT_ARRAYS(dy, wanted[3], to.length * width, 0);
    clear_tape();
}

TEST(message, every_layout_meets_every_layout, 0)
{
    for (int pair = 0; pair < 7 * 6; pair++) {
        for (int variant = 0; variant < 3; variant++) {
            const size_t rows = (size_t[]){2, 100, 1201}[variant];
            set_context("layouts %d to %d, %zu rows", pair / 6, pair % 6, rows);
            check_views(make_view(pair / 6, rows), make_view(pair % 6, rows + (pair + variant) % 2),
                        (size_t[]){1, 3, 5}[(pair + variant) % 3]);
        }
    }
}

typedef struct {
    float mass;
    int16_t id;
    double position[2];
    float charge[2]; /* complex */
    uint8_t flag;
} particle_t;

/* A particle's shadow in two directions: every offset is doubled. */
typedef struct {
    float mass[2];
    int16_t id[2];
    int32_t gap;
    double position[2][2];
    float charge[2][2];
    uint8_t flag[2];
    char tail[14];
} particle_shadow_t;

static adjx_type_t particle_type(void)
{
    adjx_type_t type;
    ptrdiff_t bounds[2];
    OK(adjx_type_create_struct(
        5, (size_t[]){1, 1, 2, 1, 1},
        (ptrdiff_t[]){offsetof(particle_t, mass), offsetof(particle_t, id),
                      offsetof(particle_t, position), offsetof(particle_t, charge),
                      offsetof(particle_t, flag)},
        (adjx_type_t[]){ADJX_F32, ADJX_I16, ADJX_F64, ADJX_COMPLEX_F32, ADJX_U8}, &type));
    OK(adjx_type_get_extent(type, &bounds[0], &bounds[1]));
    EXPECT(bounds[0] == 0 && bounds[1] == sizeof(particle_t) &&
           sizeof(particle_shadow_t) == 2 * sizeof(particle_t));
    return type;
}

static particle_shadow_t particle_shadow(float scale, int passive)
{
    return (particle_shadow_t){{scale, 2 * scale},
                               {(int16_t)passive, (int16_t)passive},
                               passive,
                               {{3 * scale, 4 * scale}, {5 * scale, 6 * scale}},
                               {{7 * scale, 8 * scale}, {9 * scale, 10 * scale}},
                               {passive, passive},
                               {0}};
}

static bool shadows_equal(particle_shadow_t a, particle_shadow_t b)
{
    return memcmp((const char *)&a, (const char *)&b, sizeof a) == 0;
}

TEST(message, structs_mix_active_and_passive_fields, 0)
{
    adjx_type_t type = particle_type();
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    for (size_t n = 2; n < 10000; n *= 70) {
        particle_t *const x = test_memory(2 * n * sizeof *x);
        particle_shadow_t *const dx = test_memory(2 * n * sizeof *dx);
        for (size_t i = 0; i < n; i++) {
            x[i] = (particle_t){1, (int16_t)i, {2, rank}, {3, 4}, 5};
            dx[i] = particle_shadow(1, 7);
            dx[n + i] = particle_shadow((float)(i + rank), 9);
        }
        OK(adjx_sendrecv(x, dx, n, type, next, 0, x + n, dx + n, n, type, previous, 0, comm, NULL));
        OK(adjx_tape_reverse_vector(tape, 2));
        for (size_t i = 0; i < n; i++) {
            EXPECT(x[n + i].id == (int16_t)i && x[n + i].position[1] == previous &&
                   x[n + i].flag == 5);
            EXPECT(shadows_equal(dx[i], particle_shadow((float)(1 + i + next), 7)));
            EXPECT(shadows_equal(dx[n + i], particle_shadow(0, 9)));
        }
        clear_tape();

        /* Summing both precisions over the ranks takes a path of its own. */
        OK(adjx_bcast(x, dx, n, type, 0, comm));
        for (size_t i = 0; i < n; i++)
            dx[i] = particle_shadow((float)i, 7);
        OK(adjx_tape_reverse_vector(tape, 2));
        for (size_t i = 0; i < n; i++)
            EXPECT(shadows_equal(dx[i], particle_shadow(rank == 0 ? (float)(i * size) : 0, 7)));
        clear_tape();
    }
    OK(adjx_type_free(&type));
}

TEST(message, integers_are_never_active_and_complex_numbers_are, 0)
{
    const adjx_type_t types[] = {ADJX_I64, ADJX_U32, ADJX_BYTE, ADJX_COMPLEX_F64};
    const size_t counts[] = {2, 4, 16, 1};
    for (int i = 0; i < 4; i++) {
        double values[4] = {1, 2};
        double shadows[4] = {1, 1, 5, 6};
        OK(adjx_sendrecv(values, shadows, counts[i], types[i], rank, 0, values + 2, shadows + 2,
                         counts[i], types[i], rank, 0, comm, NULL));
        OK(adjx_tape_reverse(tape));
        EXPECT_VALUES(values, 1, 2, 1, 2);
        if (i < 3)
            EXPECT_VALUES(shadows, 1, 1, 5, 6);
        else
            EXPECT_VALUES(shadows, 6, 7, 0, 0);
        clear_tape();
    }
}

TEST(message, passive_tangents_arrive_as_zeros, 0)
{
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 2));
    for (size_t n = 1; n <= LARGE; n += LARGE - 1) {
        double *const y = ramp(n + 1, 0, 0);
        double *const dy = ramp(2 * n + 2, 9, 0);
        OK(adjx_sendrecv(ramp(n, 1, 1), NULL, n, ADJX_F64, rank, 0, y, dy, n + 1, ADJX_F64, rank, 0,
                         comm, NULL));
        EXPECT_ARRAYS(dy, ramp(2 * n, 0, 0), 2 * n, 0);
        EXPECT_VALUES(dy + 2 * n, 9, 9);
        OK(adjx_sendrecv(ramp(n, 2, 1), dy, n, ADJX_F64, rank, 0, y, NULL, n, ADJX_F64, rank, 0,
                         comm, NULL));
        EXPECT_ARRAYS(y, ramp(n, 2, 1), n, 0);
    }
}

TEST(message, different_widths_fail, 2)
{
    double values[1] = {0};
    double shadows[2] = {1, 1};
    OK(adjx_sendrecv_replace(values, shadows, 1, ADJX_F64, 1 - rank, 0, 1 - rank, 0, comm, NULL));
    FAILS(adjx_tape_reverse_vector(tape, 1 + rank), ADJX_ERR_MISMATCH, "same width");
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1 + rank));
    FAILS(adjx_sendrecv_replace(values, shadows, 1, ADJX_F64, 1 - rank, 0, 1 - rank, 0, comm, NULL),
          ADJX_ERR_MISMATCH, "width 2");
}

TEST(message, bad_types_are_refused, 0)
{
    adjx_type_t type = ADJX_F64;
    double y[4];
    FAILS(adjx_type_free(&type), ADJX_ERR_ARGUMENT, "predefined");
    FAILS(adjx_type_vector(SIZE_MAX / 2, 3, 5, ADJX_F64, &type), ADJX_ERR_ARGUMENT, "reaches past");
    FAILS(adjx_type_indexed(1, NULL, (ptrdiff_t[]){PTRDIFF_MIN}, ADJX_F64, &type),
          ADJX_ERR_ARGUMENT, "reaches past");
    FAILS(adjx_type_create_subarray(1, (size_t[]){4}, (size_t[]){3}, (size_t[]){2}, ADJX_ORDER_C,
                                    ADJX_F64, &type),
          ADJX_ERR_ARGUMENT, "starts[0]");
    FAILS(adjx_type_contiguous((size_t)1 << 40, ADJX_F64_I32, &type), ADJX_ERR_LIMIT, "pieces");
    OK(adjx_type_indexed(2, (size_t[]){2, 1}, (ptrdiff_t[]){1, 2}, ADJX_F64, &type));
    FAILS(adjx_recv(y, NULL, 1, type, 0, 0, comm, NULL), ADJX_ERR_ARGUMENT, "twice");
    OK(adjx_type_free(&type));
}

TEST(message, tangents_do_not_make_a_small_send_wait, 0)
{
    double *const dy = ramp(EAGER, 0, 0);
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_comm_tangent(comm, 1));
    OK(adjx_send(ramp(EAGER, 0, 1), ramp(EAGER, 5, 2), EAGER, ADJX_F64, (rank + 1) % size, 0,
                 comm));
    OK(adjx_recv(ramp(EAGER, 0, 0), dy, EAGER, ADJX_F64, (rank + size - 1) % size, 0, comm, NULL));
    EXPECT_ARRAYS(dy, ramp(EAGER, 5, 2), EAGER, 0);
}
