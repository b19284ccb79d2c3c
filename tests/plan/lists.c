/* Random index lists, against the same exchange written with isend and irecv. */
#include "plans.h"

enum {
    MOST_RANKS = 8,
    OWNED = 40,
    MOST_EACH = 90,
    ITEMS = OWNED + MOST_RANKS * MOST_EACH
};

static const char list_plan[] =
    "symbol items\nlist outgoing\nlist out_starts\nlist incoming\nlist in_starts\n"
    "field u: f64[items]\n"
    "for peer in 0 : len(in_starts) - 1 {\n"
    "    recv u at incoming[in_starts[peer] : in_starts[peer + 1]] from peer\n"
    "}\n"
    "for peer in 0 : size {\n"
    "    send u at outgoing[out_starts[peer] : out_starts[peer + 1]] to peer\n"
    "}\n";

typedef struct {
    int64_t indices[MOST_RANKS * MOST_EACH];
    int64_t starts[MOST_RANKS + 1];
} lists_t;

/* A third of the pairs have nothing; sources repeat; a rank is its own neighbour too. */
static size_t draw_sources(unsigned seed, int sender, int receiver, int64_t *sources)
{
    uint64_t state = 1 + seed * 64 + (unsigned)(sender * 8 + receiver);
    const size_t count = next_random(&state) % 3 == 0 ? 0 : next_random(&state) % MOST_EACH;
    for (size_t i = 0; i < count; i++)
        sources[i] = (int64_t)(next_random(&state) % OWNED);
    return count;
}

static void draw_lists(unsigned seed, lists_t *out, lists_t *in, adjx_ghost_t *ghosts)
{
    out->starts[0] = in->starts[0] = 0;
    for (int peer = 0; peer < size; peer++) {
        int64_t sources[MOST_EACH];
        const size_t count = draw_sources(seed, peer, rank, sources);
        out->starts[peer + 1] =
            out->starts[peer] +
            (int64_t)draw_sources(seed, rank, peer, out->indices + out->starts[peer]);
        in->starts[peer + 1] = in->starts[peer] + (int64_t)count;
        for (size_t i = 0; i < count; i++) {
            const int64_t ghost = in->starts[peer + 1] - 1 - (int64_t)i;
            in->indices[in->starts[peer] + (int64_t)i] = OWNED + ghost;
            ghosts[ghost] = (adjx_ghost_t){peer, (size_t)sources[i]};
        }
    }
}

static void exchange_by_hand(const lists_t *out, const lists_t *in, double *u, double *du)
{
    adjx_request_t requests[2 * MOST_RANKS];
    for (int i = 0; i < 2 * size; i++) {
        const lists_t *const lists = i < size ? in : out;
        const int peer = i % size;
        adjx_type_t type = ADJX_TYPE_NULL;
        OK(adjx_type_indexed((size_t)(lists->starts[peer + 1] - lists->starts[peer]), NULL,
                             lists->indices + lists->starts[peer], ADJX_F64, &type));
        OK(i < size ? adjx_irecv(u, du, 1, type, peer, 0, comm, &requests[i])
                    : adjx_isend(u, du, 1, type, peer, 0, comm, &requests[i]));
        OK(adjx_type_free(&type));
    }
    OK(adjx_waitall(2 * (size_t)size, requests, NULL));
}

static adjx_status_t apply_binding(double *values, double *shadows, adjx_comm_t on,
                                   adjx_tape_t record, void *binding)
{
    (void)on, (void)record;
    return adjx_apply(binding, FIELDS(values), FIELDS(shadows));
}

static adjx_status_t transpose_binding(double *values, double *shadows, adjx_comm_t on,
                                       adjx_tape_t record, void *binding)
{
    (void)on, (void)record;
    return adjx_transpose(binding, FIELDS(values), FIELDS(shadows));
}

static void expect_dot_products_agree(adjx_binding_t binding)
{
    double error = 1;
    OK(adjx_dot_product_test(apply_binding, binding, random_values(ITEMS, 1), ITEMS, comm, &error));
    EXPECT(error < 1e-14);
    OK(adjx_dot_product_test(transpose_binding, binding, random_values(ITEMS, 1), ITEMS, comm,
                             &error));
    EXPECT(error < 1e-14);
}

/* Sevenths round, so equal bits mean the same order of sums too. */
static double *seeds(void)
{
    return ramp(ITEMS, rank / 7.0, 1 / 7.0);
}

static adjx_binding_t bind_lists(const lists_t *out, const lists_t *in)
{
    const size_t starts = (size_t)size + 1;
    return bound(list_plan, SYMBOLS({.name = "items", ITEMS},
                                    {"outgoing", .list = out->indices, (size_t)out->starts[size]},
                                    {"out_starts", .list = out->starts, starts},
                                    {"incoming", .list = in->indices, (size_t)in->starts[size]},
                                    {"in_starts", .list = in->starts, starts}));
}

TEST(plan, a_transpose_equals_the_taped_adjoint_of_isend_and_irecv, 0)
{
    static lists_t out;
    static lists_t in;
    static adjx_ghost_t ghosts[MOST_RANKS * MOST_EACH];
    for (unsigned seed = 0; seed < 6; seed++) {
        set_context("seed %u", seed);
        draw_lists(seed, &out, &in, ghosts);
        double *const wanted = ramp(ITEMS, 1000 * rank, 1);
        double *const wanted_adjoint = seeds();
        OK(adjx_comm_record(comm, tape));
        exchange_by_hand(&out, &in, wanted, wanted_adjoint);
        OK(adjx_tape_reverse(tape));
        clear_tape();
        OK(adjx_comm_record(comm, ADJX_TAPE_NULL));

        adjx_binding_t bindings[2] = {bind_lists(&out, &in)};
        OK(adjx_halo_unstructured(OWNED, (size_t)in.starts[size], ghosts, 1,
                                  (adjx_type_t[]){ADJX_F64}, comm, &bindings[1]));
        for (size_t i = 0; i < 2; i++) {
            double *const u = ramp(ITEMS, 1000 * rank, 1);
            double *const adjoint = seeds();
            OK(adjx_apply(bindings[i], FIELDS(u), NULL));
            OK(adjx_transpose(bindings[i], FIELDS(adjoint), NULL));
            EXPECT_ARRAYS(u, wanted, ITEMS, 0);
            /* The helper sends in the order of the ghosts, which is the lists' backwards. */
            EXPECT_ARRAYS(adjoint, wanted_adjoint, ITEMS, i == 0 ? 0 : 1e-12);
            expect_dot_products_agree(bindings[i]);
        }
        OK(adjx_binding_free(&bindings[1]));

        /* No isend can say this: receives that overwrite each other, and what is being sent. */
        for (int64_t i = 0; i < in.starts[size]; i++)
            in.indices[i] = in.indices[i] * 7 % (OWNED + 9);
        expect_dot_products_agree(bind_lists(&out, &in));
    }
}

TEST(plan, a_list_chooses_whole_rows, 0)
{
    for (int64_t columns = 1; columns <= 9; columns++) {
        float u[4 * 9] = {0};
        for (int i = 0; i < 4 * columns; i++)
            u[i] = (float)i;
        adjx_binding_t binding =
            bound("symbol k\nlist a\nlist b\nfield u: f32[4, k]\nsend u at a to rank\nadd u at b "
                  "from rank",
                  SYMBOLS({.name = "k", columns}, {"a", .list = (int64_t[]){2, 0, 2}, 3},
                          {"b", .list = (int64_t[]){3, 3, 1}, 3}));
        OK(adjx_apply(binding, FIELDS(u), NULL));
        for (int64_t j = 0; j < columns; j++)
            EXPECT(u[j] == j && u[columns + j] == 3 * columns + 2 * j &&
                   u[3 * columns + j] == 5 * columns + 3 * j);
    }
}

TEST(plan, bad_ghosts_are_refused_on_all_ranks, 0)
{
    adjx_binding_t binding = ADJX_BINDING_NULL;
    const adjx_type_t types[] = {ADJX_F64};
    const size_t count = rank == size - 1;
    FAILS(adjx_halo_unstructured(3, count, &(adjx_ghost_t){size, 0}, 1, types, comm, &binding),
          ADJX_ERR_ARGUMENT, "ghosts[0].owner");
    FAILS(adjx_halo_unstructured(3, count, &(adjx_ghost_t){0, 3}, 1, types, comm, &binding),
          ADJX_ERR_ARGUMENT, "has index 3, and this rank owns 3");
    FAILS(adjx_halo_unstructured(3, 0, NULL, 1, (adjx_type_t[]){ADJX_F64_I32}, comm, &binding),
          ADJX_ERR_ARGUMENT, "mixed elements");
}
