#include "cube.h"

#include <math.h>
#include <stdlib.h>

#define CENTRE 0.25
#define FEEDBACK (1.0 / 1024)
#define INLINED static inline __attribute__((always_inline))

/* Of the cell beyond each face. They all differ, so that a swap of two faces shows. */
static const double weights[CUBE_FACES] = {0.10, 0.15, 0.11, 0.14, 0.12, 0.13};

cube_t cube;

/* ---- Cells and faces ---- */

/* The distance between neighbouring cells along an axis. The last axis varies fastest. */
INLINED size_t stride_of(size_t axis)
{
    const size_t side = cube.edge + 2;
    return axis == 0 ? side * side : axis == 1 ? side : 1;
}

/* With the ghosts. */
static size_t cells_in_field(void)
{
    return (cube.edge + 2) * stride_of(0);
}

INLINED size_t first_owned_cell(void)
{
    return stride_of(0) + stride_of(1) + 1;
}

/* Where a row of owned cells begins. There are edge^2 rows, each of `edge` cells. */
static size_t start_of_row(size_t row)
{
    return first_owned_cell() + row / cube.edge * stride_of(0) + row % cube.edge * stride_of(1);
}

/* The first cell of a face's ghosts, or of the owned cells next to them. */
INLINED size_t start_of_face(size_t face, bool of_ghosts)
{
    const size_t stride = stride_of(face / 2);
    if (face % 2 == 0)
        return first_owned_cell() - (of_ghosts ? stride : 0);
    return first_owned_cell() + (of_ghosts ? cube.edge : cube.edge - 1) * stride;
}

/* The distances between a face's rows, and between the cells of such a row. */
INLINED size_t outer_stride(size_t face)
{
    return stride_of(face / 2 == 0 ? 1 : 0);
}

INLINED size_t inner_stride(size_t face)
{
    return stride_of(face / 2 == 2 ? 1 : 2);
}

/* ---- Packing ---- */

typedef enum {
    PACK,
    PACK_ADJOINT,
    UNPACK,
    UNPACK_ADJOINT
} move_t;

INLINED void move_face(move_t move, size_t face, double *restrict field, double *restrict packed)
{
    const size_t edge = cube.edge;
    const size_t outer = outer_stride(face);
    const size_t inner = inner_stride(face);
    double *cells = field + start_of_face(face, move == UNPACK || move == UNPACK_ADJOINT);
    for (size_t row = 0; row < edge; row++, cells += outer, packed += edge) {
#pragma omp simd
        for (size_t i = 0; i < edge; i++) {
            if (move == PACK || move == UNPACK_ADJOINT)
                packed[i] = cells[i * inner];
            if (move == PACK_ADJOINT)
                cells[i * inner] += packed[i];
            if (move == UNPACK || move == UNPACK_ADJOINT)
                cells[i * inner] = move == UNPACK ? packed[i] : 0;
        }
    }
}

/* The loop over the faces is unrolled, so that the compiler knows which rows are contiguous. */
INLINED void move_faces(move_t move, void *const *fields, double *messages)
{
    for (size_t field = 0; field < CUBE_FIELDS; field++, messages += cube.edge * cube.edge) {
#pragma GCC unroll 6
        for (size_t face = 0; face < CUBE_FACES; face++)
            move_face(move, face, fields[field], messages + face * cube.message_length);
    }
}

VECTORISED void cube_pack(size_t step)
{
    move_faces(PACK, cube.fields[step % 2], cube.outgoing);
}

VECTORISED void cube_pack_adjoint(size_t step)
{
    move_faces(PACK_ADJOINT, cube.shadows[step % 2], cube.doutgoing);
}

VECTORISED void cube_unpack(size_t step)
{
    move_faces(UNPACK, cube.fields[step % 2], cube.incoming);
}

VECTORISED void cube_unpack_adjoint(size_t step)
{
    move_faces(UNPACK_ADJOINT, cube.shadows[step % 2], cube.dincoming);
}

/* ---- Arithmetic ---- */

/* Writes the owned cells of `out`. If `mirror` is 1, opposite faces swap their weights, which gives
 * the transpose as long as the ghosts of `in` are 0. */
INLINED void apply_stencil(double *restrict out, const double *restrict in, size_t mirror)
{
    const size_t edge = cube.edge;
    const size_t plane = stride_of(0);
    const size_t row = stride_of(1);
    for (size_t z = 1; z <= edge; z++) {
        for (size_t y = 1; y <= edge; y++) {
            const size_t first = z * plane + y * row + 1;
#pragma omp simd
            for (size_t i = first; i < first + edge; i++)
                out[i] = CENTRE * in[i] + weights[0 ^ mirror] * in[i - plane] +
                         weights[1 ^ mirror] * in[i + plane] + weights[2 ^ mirror] * in[i - row] +
                         weights[3 ^ mirror] * in[i + row] + weights[4 ^ mirror] * in[i - 1] +
                         weights[5 ^ mirror] * in[i + 1];
        }
    }
}

/* The rest of the transpose: each ghost was read by one owned cell. */
INLINED void write_ghost_shadows(double *restrict din, const double *restrict dout, size_t face)
{
    const size_t edge = cube.edge;
    const size_t outer = outer_stride(face);
    const size_t inner = inner_stride(face);
    double *const ghosts = din + start_of_face(face, true);
    const double *const readers = dout + start_of_face(face, false);
    for (size_t row = 0; row < edge; row++) {
#pragma omp simd
        for (size_t i = 0; i < edge; i++)
            ghosts[row * outer + i * inner] = weights[face] * readers[row * outer + i * inner];
    }
}

VECTORISED void cube_step(size_t step)
{
    void *const *const out = cube.fields[(step + 1) % 2];
    for (size_t field = 0; field < CUBE_FIELDS; field++)
        apply_stencil(out[field], cube.fields[step % 2][field], 0);
    ((double *)out[0])[first_owned_cell()] += FEEDBACK * cube.sum.total;
    if (cube_sums_after(step))
        cube.sum.part = ((const double *)out[1])[first_owned_cell()];
}

/* No later step reads what this step read, so the shadows are assigned rather than added to. */
VECTORISED void cube_step_adjoint(size_t step)
{
    void *const *const dout = cube.shadows[(step + 1) % 2];
    if (cube_sums_after(step)) {
        ((double *)dout[1])[first_owned_cell()] += cube.sum.dpart;
        cube.sum.dpart = 0;
    }
    cube.sum.dtotal += FEEDBACK * ((const double *)dout[0])[first_owned_cell()];
    for (size_t field = 0; field < CUBE_FIELDS; field++) {
        double *const din = cube.shadows[step % 2][field];
        apply_stencil(din, dout[field], 1);
#pragma GCC unroll 6
        for (size_t face = 0; face < CUBE_FACES; face++)
            write_ghost_shadows(din, dout[field], face);
    }
}

/* ---- Setting up and checking ---- */

static void find_neighbours(const bench_t *bench)
{
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Dims_create(bench->size, CUBE_AXES, cube.ranks);
    MPI_Cart_create(MPI_COMM_WORLD, CUBE_AXES, cube.ranks, (int[]){1, 1, 1}, 0, &grid);
    for (size_t face = 0; face < CUBE_FACES; face += 2)
        MPI_Cart_shift(grid, (int)face / 2, 1, &cube.neighbours[face], &cube.neighbours[face + 1]);
    MPI_Comm_free(&grid);
}

void cube_create(bench_t *bench)
{
    cube = (cube_t){.edge = (size_t)lround(sqrt((double)bench->count))};
    find_neighbours(bench);
    double *next = allocate(cells_in_field() * 4 * CUBE_FIELDS, sizeof(double));
    for (size_t copy = 0; copy < 2; copy++) {
        for (size_t field = 0; field < CUBE_FIELDS; field++, next += 2 * cells_in_field()) {
            cube.fields[copy][field] = next;
            cube.shadows[copy][field] = next + cells_in_field();
        }
    }
    cube.message_length = CUBE_FIELDS * cube.edge * cube.edge;
    const size_t length = CUBE_FACES * cube.message_length;
    cube.outgoing = allocate(4 * length, sizeof(double));
    cube.doutgoing = cube.outgoing + length;
    cube.incoming = cube.doutgoing + length;
    cube.dincoming = cube.incoming + length;
}

static void free_arrays(void)
{
    free(cube.fields[0][0]);
    free(cube.outgoing);
}

void cube_free(bench_t *bench)
{
    (void)bench;
    free_arrays();
}

uint64_t cube_start(const bench_t *bench)
{
    for (size_t field = 0; field < CUBE_FIELDS; field++) {
        double *const first = cube.fields[0][field];
        double *const dlast = cube.shadows[bench->window % 2][field];
        for (size_t row = 0; row < cube.edge * cube.edge; row++) {
            for (size_t i = start_of_row(row), end = i + cube.edge; i < end; i++) {
                first[i] = initial_value(bench, i + field);
                dlast[i] = seed_value(bench, i + field);
            }
        }
    }
    cube.sum = (global_sum_t){0};
    return start_gradient();
}

/* The program is linear, so the dot-product test holds. */
void cube_verify(const bench_t *bench)
{
    double forwards = 0;
    double backwards = 0;
    for (size_t field = 0; field < CUBE_FIELDS; field++) {
        const double *const last = cube.fields[bench->window % 2][field];
        const double *const dfirst = cube.shadows[0][field];
        for (size_t row = 0; row < cube.edge * cube.edge; row++) {
            for (size_t i = start_of_row(row), end = i + cube.edge; i < end; i++) {
                forwards += seed_value(bench, i + field) * last[i];
                backwards += dfirst[i] * initial_value(bench, i + field);
            }
        }
    }
    expect_equal_sums(backwards, forwards);
    free_arrays();
}
