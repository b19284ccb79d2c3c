/* The containers and kernels, against plain arrays and loops. */
#include "core/base/arena.h"
#include "core/base/handle_table.h"
#include "core/base/pool.h"
#include "core/base/queue_map.h"
#include "core/types/kernels.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static unsigned draw(unsigned below)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (unsigned)(state >> 33) % below;
}

static void queue_map_keeps_each_key_in_order(void **state)
{
    enum {
        NODES = 500,
        KEYS = 200
    };
    static struct {
        adjx_link_t link;
        uint64_t key;
        int pushed_at; /* 0 while outside the map */
    } nodes[NODES];
    adjx_queue_map_t map = {0};
    (void)state;
    assert_true(adjx_queue_map_grow(&map, 1));
    for (int step = 1; step < 100000; step++) {
        const unsigned chosen = draw(NODES);
        if (nodes[chosen].pushed_at == 0) {
            nodes[chosen].key = (uint64_t)draw(KEYS) << draw(2) * 32;
            assert_true(adjx_queue_map_reserve(&map, 1));
            adjx_queue_map_push(&map, nodes[chosen].key, &nodes[chosen].link);
        } else {
            adjx_queue_map_remove(&map, nodes[chosen].key, &nodes[chosen].link);
        }
        nodes[chosen].pushed_at = nodes[chosen].pushed_at == 0 ? step : 0;

        const uint64_t key = nodes[draw(NODES)].key;
        int oldest = -1;
        for (int i = 0; i < NODES; i++)
            if (nodes[i].pushed_at != 0 && nodes[i].key == key &&
                (oldest < 0 || nodes[i].pushed_at < nodes[oldest].pushed_at))
                oldest = i;
        assert_ptr_equal(adjx_queue_map_first(&map, key), oldest < 0 ? NULL : &nodes[oldest].link);
    }
    adjx_queue_map_destroy(&map);
}

static void handles_stay_distinct_across_the_generation_wrap(void **state)
{
    adjx_handle_table_t table = {.generation = UINT32_MAX - 2};
    void *previous = NULL;
    (void)state;
    for (int i = 0; i < 6; i++) {
        uint32_t index = 0;
        assert_int_equal(adjx_handle_insert(&table, &table, &index), ADJX_OK);
        assert_null(adjx_handle_find(&table, previous));
        previous = adjx_handle_of(&table, index);
        assert_ptr_equal(adjx_handle_find(&table, previous), &table);
        adjx_handle_remove(&table, index);
        assert_null(adjx_handle_find(&table, previous));
    }
    adjx_handle_table_destroy(&table);
}

static void pool_blocks_fit_every_size_of_their_class(void **state)
{
    (void)state;
    for (size_t bytes = 0; bytes < 5 << 20; bytes += 1 + bytes / 37) {
        char *const block = adjx_pool_get(bytes);
        assert_int_equal((uintptr_t)block % ADJX_CACHE_LINE, 0);
        char *const other = adjx_pool_get(bytes);
        assert_true(other >= block + bytes || block >= other + bytes);
        assert_true(bytes <= ADJX_POOL_SMALL_BYTES ||
                    malloc_usable_size(block - ADJX_CACHE_LINE) >= ADJX_CACHE_LINE + bytes);
        adjx_pool_put(other, bytes);
        adjx_pool_put(block, bytes);
        assert_ptr_equal(adjx_pool_get(bytes), block);
        adjx_pool_put(block, bytes);
    }
    assert_true(adjx_pool_class(SIZE_MAX) < ADJX_POOL_CLASSES);
    assert_null(adjx_pool_get(SIZE_MAX));
    adjx_pool_close();
}

static void arena_records_survive_pushes_and_rewinds(void **state)
{
    enum {
        DEPTH = 400
    };
    unsigned char *records[DEPTH];
    size_t sizes[DEPTH];
    size_t depth = 0;
    adjx_arena_t arena = {0};
    (void)state;
    for (int step = 0; step < 5000; step++) {
        if (depth == DEPTH || (depth > 0 && draw(100) == 0)) {
            depth = draw(depth);
            adjx_arena_rewind(&arena, records[depth]);
        }
        sizes[depth] = (size_t)8 * (1 + draw(draw(200) == 0 ? 400000 : 100));
        assert_true(sizes[depth] <= (size_t)(arena.end - arena.top) ||
                    adjx_arena_advance(&arena, sizes[depth]));
        records[depth] = adjx_arena_push(&arena, sizes[depth]);
        memset(records[depth], (int)depth, sizes[depth]);
        size_t used = 0;
        for (size_t i = 0; i <= depth; used += sizes[i++])
            assert_true(records[i][0] == i % 256 && records[i][sizes[i] - 1] == i % 256);
        assert_int_equal(adjx_arena_used(&arena), used);
        depth++;
    }
    adjx_arena_destroy(&arena);
}

/* Rows 0 and 1 are added; 2 and 3 added and zeroed; in single precision, 4 and 5 copied and zeroed.
 */
static void check_kernels(const adjx_kernels_t *kernels, size_t first, size_t count)
{
    enum {
        ROOM = 100
    };
    double wide[6][ROOM];
    float narrow[6][ROOM];
    for (int row = 0; row < 6; row++)
        for (int i = 0; i < ROOM; i++)
            wide[row][i] = narrow[row][i] = (float)(row % 2 == 0 ? i : 1000 * i + 1);
    kernels->add_f64(wide[0] + first, wide[1] + first, count * sizeof(double));
    kernels->add_f32(narrow[0] + first, narrow[1] + first, count * sizeof(float));
    kernels->add_and_zero_f64(wide[2] + first, wide[3] + first, count * sizeof(double));
    kernels->add_and_zero_f32(narrow[2] + first, narrow[3] + first, count * sizeof(float));
    kernels->copy_and_zero(narrow[4] + first, narrow[5] + first, count * sizeof(float));
    for (size_t i = 0; i < ROOM; i++) {
        const size_t term = 1000 * i + 1;
        const size_t inside[] = {i + term, term, i + term, 0, term, 0};
        for (int row = 0; row < 6; row++) {
            const size_t outside = row % 2 == 0 ? i : term;
            assert_int_equal(narrow[row][i], i - first < count ? inside[row] : outside);
            assert_int_equal(wide[row][i], i - first < count && row < 4 ? inside[row] : outside);
        }
    }
}

static void every_kernel_handles_every_length_and_alignment(void **state)
{
    (void)state;
    assert_non_null(adjx_kernels_supported(0));
    for (size_t set = 0; adjx_kernels_supported(set) != NULL; set++)
        for (size_t first = 0; first < 17; first++)
            for (size_t count = 0; count < 80; count++)
                check_kernels(adjx_kernels_supported(set), first, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queue_map_keeps_each_key_in_order),
        cmocka_unit_test(handles_stay_distinct_across_the_generation_wrap),
        cmocka_unit_test(pool_blocks_fit_every_size_of_their_class),
        cmocka_unit_test(arena_records_survive_pushes_and_rewinds),
        cmocka_unit_test(every_kernel_handles_every_length_and_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
