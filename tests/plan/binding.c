/* Compiling once, binding on each rank, and what a binding refuses. */
#include "plans.h"

#include <stdio.h>

static bool compiles_on_each_rank(void)
{
    const char *const setting = getenv("ADJX_DISTRIBUTED_COMPILATION");
    return setting != NULL && strcmp(setting, "off") == 0;
}

static const char uneven_ring[] = "symbol n\n"
                                  "symbol incoming\n"
                                  "field x: f64[n]\n"
                                  "field y: f64[incoming]\n"
                                  "send x to (rank + 1) % size\n"
                                  "recv y from (rank - 1) % size\n";

TEST(plan, each_rank_keeps_its_own_symbols, 3)
{
    const int previous = (rank + 2) % 3;
    const uint64_t before = stats().plan_compiles + stats().plan_cache_hits;
    adjx_plan_t plan = compiled(uneven_ring);
    for (int extra = 2; extra <= 3; extra++) {
        adjx_binding_t binding = ADJX_BINDING_NULL;
        double y[6] = {0};
        double wanted[6] = {0};
        int64_t n = 0;
        size_t index = 0;
        size_t count = 0;
        OK(adjx_plan_bind(
            plan, SYMBOLS({.name = "n", rank + extra}, {.name = "incoming", previous + extra}),
            comm, &binding));
        OK(adjx_apply(binding, FIELDS(ramp(6, 10 * rank + 1, 1), y), NULL));
        memcpy(wanted, ramp(6, 10 * previous + 1, 1), (previous + extra) * sizeof(double));
        EXPECT_ARRAYS(y, wanted, 6, 0);
        OK(adjx_binding_get_value(binding, "n", &n));
        OK(adjx_binding_get_field(binding, "y", &index, &count));
        EXPECT(n == rank + extra && index == 1 && count == (size_t)(previous + extra));
        OK(adjx_binding_free(&binding));
    }
    EXPECT_EQUAL(global_sum((double)(stats().plan_compiles + stats().plan_cache_hits - before)),
                 compiles_on_each_rank() ? 3 : 1);
}

TEST(plan, whose_text_counts_follows_the_setting, 2)
{
    int64_t value = 0;
    OK(adjx_binding_get_value(bound(rank == 0 ? "let v = 5" : "let v = 6", 0, NULL), "v", &value));
    EXPECT(value == (compiles_on_each_rank() ? 5 + rank : 5));
}

TEST(plan, a_compile_error_reaches_all_ranks, 0)
{
    const int culprit = compiles_on_each_rank() ? size - 1 : 0;
    const char *const text = rank == culprit ? "\nlet a = b\n" : "let a = 1\n";
    adjx_plan_t plan = ADJX_PLAN_NULL;
    FAILS(adjx_plan_compile(text, strlen(text), "bad.plan", comm, &plan), ADJX_ERR_PLAN,
          "bad.plan:2:9: \"b\" is not declared");
    FAILS(adjx_plan_compile_file("/nonexistent/a.plan", comm, &plan), ADJX_ERR_ARGUMENT,
          "No such file");
    EXPECT(plan == ADJX_PLAN_NULL);
}

TEST(plan, binding_names_the_pair_that_disagrees, 2)
{
    static const struct {
        const char *text;
        adjx_status_t status;
        const char *words;
    } cases[] = {
        {"field u: f64[9]\nsend u[:2] to 1 - rank\nrecv u[:2 + rank] from 1 - rank",
         ADJX_ERR_MISMATCH,
         "test.plan:2: rank 0 sends 2 f64 to rank 1 with tag 0, and rank 1 receives 3 f64 at line "
         "3"},
        {"field u: f64[1]\nfield v: i64[1]\nsend u to 1 - rank\nrecv v from 1 - rank",
         ADJX_ERR_MISMATCH, "and rank 1 receives 1 i64"},
        {"field u: f32[1]\nif rank == 1 { send u to 0 tag 4 }", ADJX_ERR_MISMATCH,
         "rank 1 sends 1 f32 to rank 0 with tag 4, and rank 0 has no receive"},
        {"field u: f32[1]\nif rank == 0 { add u from 1 }", ADJX_ERR_MISMATCH, "rank 1 has no send"},
        {"field u: f64[3]\nsend u[:1] to 1 - rank\nsend u[:2] to 1 - rank\n"
         "recv u[:2] from 1 - rank\nrecv u[:1] from 1 - rank",
         ADJX_ERR_MISMATCH, "receives 2 f64 at line 4"},
        {"field u: f64[3]\nsend u[rank : rank + 3] to 0", ADJX_ERR_PLAN,
         "test.plan:2:6: on rank 1, the slice 1:4 is out of bounds in dimension 0 of u"},
        {"let a = 1 / (1 - rank)", ADJX_ERR_PLAN, "on rank 1, division by zero"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        adjx_binding_t binding = ADJX_BINDING_NULL;
        adjx_plan_t plan = compiled(cases[i].text);
        FAILS(adjx_plan_bind(plan, 0, NULL, comm, &binding), cases[i].status, cases[i].words);
        FAILS(adjx_plan_check(plan, 0, NULL, 2), cases[i].status, cases[i].words);
        EXPECT(binding == ADJX_BINDING_NULL);
    }
}

TEST(plan, tags_pair_clauses_that_stand_in_another_order, 2)
{
    double u[4] = {1 + rank, 10 + rank};
    OK(adjx_apply(
        bound("field u: f64[4]\nsend u[0] to 1 - rank tag 7\nsend u[1] to 1 - rank tag -1\n"
              "recv u[2] from 1 - rank tag -1\nrecv u[3] from 1 - rank tag 7",
              0, NULL),
        FIELDS(u), NULL));
    EXPECT_VALUES(u + 2, 11 - rank, 2 - rank);
}

TEST(plan, misuse_of_a_binding_is_refused, 0)
{
    double u[2] = {rank};
    adjx_binding_t binding = ADJX_BINDING_NULL;
    adjx_plan_t plan = compiled(ring_plan);
    FAILS(adjx_plan_bind(plan, 0, NULL, comm, &binding), ADJX_ERR_PLAN, "n has no value");
    FAILS(adjx_plan_bind(plan, SYMBOLS({.name = rank == size - 1 ? "m" : "n", 1}), comm, &binding),
          ADJX_ERR_ARGUMENT, "called \"m\"");
    OK(adjx_plan_bind(plan, SYMBOLS({.name = "n", 1}), comm, &binding));
    FAILS(adjx_apply_end(binding), ADJX_ERR_STATE, "no call has begun");
    FAILS(adjx_apply(binding, NULL, NULL), ADJX_ERR_ARGUMENT, "fields is NULL");
    FAILS(adjx_apply(binding, FIELDS(NULL), NULL), ADJX_ERR_ARGUMENT, "the 2 elements of u");
    FAILS(adjx_binding_get_field(binding, "v", NULL, NULL), ADJX_ERR_ARGUMENT, "no field");
    EXPECT(entries_of(tape) == 0);
    OK(adjx_apply_begin(binding, FIELDS(u), NULL));
    FAILS(adjx_apply_begin(binding, FIELDS(u), NULL), ADJX_ERR_STATE, "has begun");
    FAILS(adjx_binding_free(&binding), ADJX_ERR_STATE, "end it first");
    OK(adjx_apply_end(binding));
    EXPECT_EQUAL(u[1], (rank + size - 1) % size);
    adjx_binding_t stale = binding;
    OK(adjx_binding_free(&binding));
    FAILS(adjx_apply(stale, FIELDS(u), NULL), ADJX_ERR_HANDLE, "binding");
    OK(adjx_tape_reverse(tape));
}

/* tests/tools/plan_cache runs this in two jobs at once, on one empty folder. */
TEST(plan_cache, every_rank_loads_a_whole_plan, 0)
{
    enum {
        PADDING = 200000,
        PLANS = 20
    };
    char *const text = test_memory(PADDING + 256);
    for (int i = 0; i < PLANS; i++) {
        double u[2] = {100 * i + rank};
        const int length = sprintf(text, "%slet edition = %d #", ring_plan, i);
        memset(text + length, 'x', PADDING);
        int64_t edition = -1;
        adjx_binding_t binding = bound(text, SYMBOLS({.name = "n", 1}));
        OK(adjx_apply(binding, FIELDS(u), NULL));
        OK(adjx_binding_get_value(binding, "edition", &edition));
        EXPECT(edition == i && u[1] == 100 * i + (rank + size - 1) % size);
    }
    const double compiles = global_sum((double)stats().plan_compiles);
    const double hits = global_sum((double)stats().plan_cache_hits);
    if (rank == 0)
        printf("compiles=%.0f hits=%.0f\n", compiles, hits);
}
