/* The plan language and its images, without MPI. */
#include <adjx.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static adjx_status_t keep_value(const adjx_step_t *step, void *value)
{
    if (step->kind == ADJX_STEP_VALUE && strcmp(step->name, "v") == 0)
        *(int64_t *)value = step->value;
    return ADJX_OK;
}

/* The value of v on rank 3 of 12. */
static adjx_status_t evaluate(const char *text, size_t bytes, int64_t *value)
{
    adjx_plan_t plan = ADJX_PLAN_NULL;
    adjx_status_t status = adjx_plan_compile(text, bytes, "a.plan", ADJX_COMM_NULL, &plan);
    if (status != ADJX_OK)
        return status;
    status = adjx_plan_visit(plan, 0, NULL, 3, 12, keep_value, value);
    assert_int_equal(adjx_plan_free(&plan), ADJX_OK);
    return status;
}

static void expect_v(const char *text, int64_t wanted)
{
    int64_t value = -99;
    if (evaluate(text, strlen(text), &value) != ADJX_OK || value != wanted)
        fail_msg("%s gave %ld: %s", text, value, adjx_error_message());
}

static void expect_refusal(const char *text, size_t bytes, adjx_status_t status, const char *words)
{
    int64_t value = 0;
    if (evaluate(text, bytes, &value) != status || strstr(adjx_error_message(), words) == NULL)
        fail_msg("%.80s gave: %s", text, adjx_error_message());
}

static void expressions_have_their_values(void **state)
{
    static const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        {"2 + 3 * 4 - 1", 13},
        {"20 - 5 - 3", 12},
        {"100 / 5 / 2", 10},
        {"-7 / 2", -4},
        {"7 / -2", -4},
        {"-7 % 3", 2},
        {"7 % -3", -2},
        {"(rank - 4) % size", 11},
        {"- -5", 5},
        {"min(4, -2) * max(1, 3)", -6},
        {"1 < 2 and 2 <= 2", 1},
        {"3 > 3 or 2 >= 3", 0},
        {"not 1 == 2", 1},
        {"not 0 and 0", 0},
        {"5 and 7", 1},
        {"1 or 0 and 0", 1},
        {"0 and 1 / 0", 0},
        {"4 or 1 / 0", 1},
        {"0 ? 1 / 0 : 2 != 2 ? 3 : 4", 4},
        {"100 * grid(size, 3, 0) + 10 * grid(size, 3, 1) + grid(size, 3, 2)", 322},
        {"grid(100003, 2, 1)", 1},
        {"grid(100000, 3, 2)", 40},
        {"010", 10},
        {"9223372036854775807", INT64_MAX},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "let v = %s", cases[i].text);
        expect_v(text, cases[i].value);
    }
}

static void spelling_changes_nothing(void **state)
{
    static const char *const texts[] = {
        "symbol n = 4\nlet v = n + 1\n",
        "symbol n = 4\nlet v = n + 1",
        "symbol n = 4\r\nlet v = n + 1\r\n",
        "symbol n = 4\rlet v = n + 1\r",
        "\xEF\xBB\xBFsymbol n = 4\nlet v = n + 1\n",
        "\tsymbol\tn\t=\t4\t\nlet\xC2\xA0v=n+1",
        "\n\n \nplan 1\nsymbol n = 4\n\r\n\nlet v = (n +\n 1)\n\n",
        "# 光の速さ, שלום, \xE9\xFF\nsymbol n = 4 # Größe 🙂\nlet v = n + 1 # я",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_v(texts[i], 5);
}

static void errors_give_place_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "a.plan:1:1: expected a statement"},
        {"# é\r\nlet v = (1 +\r\n  2", "a.plan:3:4: expected \")\", and found the end of the text"},
        {"\xEF\xBB\xBFlet\xC2\xA0v = 1 − 2", "a.plan:1:11: \"−\" may stand only in a comment"},
        {"\xFF\xFEl", "UTF-16"},
        {"let v = 1 2", "1:11: expected the end of the line, and found \"2\""},
        {"let v = v", "1:9: \"v\" is not declared"},
        {"if 1 { let w = 1 }\nlet v = w", "2:9: \"w\" is not declared"},
        {"let v = 1\nlet v = 2", "2:5: \"v\" already has a meaning"},
        {"let rank = 1", "already has a meaning"},
        {"let v = 1 < 2 < 3", "1:15: comparisons do not chain"},
        {"let v = 0x10", "is not a number"},
        {"plan 2", "use a newer release"},
        {"if 1 { field u: f64[1] }", "1:8: \"field\" cannot stand in a block"},
        {"if 1 {\n}\nelse {\n}", "3:1: \"else\" must follow"},
        {"field u: double[1]", "1:10: expected an element type"},
        {"field u: f64[2, 2]\nsend u[0] to 0", "2:9: u has 2 dimension(s)"},
        {"field u: f64[-1]", "has the length -1"},
        {"field u: f64[2]\nsend u[0:2:0] to 0", "the step 0"},
        {"field u: f64[2]\nsend u[0:2:-1] to 0", "the slice 0:2 is out of bounds"},
        {"field u: f64[2]\nsend u[2:0:-1] to 0", "the slice 2:0 is out of bounds"},
        {"field u: f64[2]\nsend u[-1] to 0", "the slice -1:0 is out of bounds"},
        {"field u: f64[2]\nsend u to size", "the other end is rank 12"},
        {"field u: i32[2]\nadd u from 0", "cannot be added to"},
        {"list a", "1:6: on rank 3, a has no value"},
        {"let v = 5 % (rank - 3)", "1:11: on rank 3, division by zero"},
        {"let v = 9223372036854775808", "overflows"},
        {"let v = 9223372036854775807 + 1", "1:29: on rank 3, the result overflows"},
        {"let v = -9223372036854775807 - 2", "overflows"},
        {"let v = 4294967296 * 4294967296", "overflows"},
        {"let v = (-9223372036854775807 - 1) / -1", "overflows"},
        {"let v = -(-9223372036854775807 - 1)", "overflows"},
        {"let v = grid(0, 2, 0)", "grid(0, 2, 0) needs"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], strlen(cases[i][0]), ADJX_ERR_PLAN, cases[i][1]);
}

static void input_past_a_limit_is_refused(void **state)
{
    static const struct {
        const char *start;
        const char *repeated;
        size_t times;
        const char *words;
    } cases[] = {
        {"let v = ", "(", 100000, "nest at most 64"},
        {"let v = ", "-", 100000, "nest at most 64"},
        {"let v = ", "0 ? 1 : ", 100000, "nest at most 64"},
        {"", "if 1 {", 100000, "nest at most 64"},
        {"if 0 {}", " else if 0 {}", 50000, "nest at most 64"},
        {"let v = 1", " ", 1 << 20, "at most 1048576 bytes"},
        {"let ", "v", 64, "at most 63 characters"},
        {"", "if 1 { let a = 1 }\n", 1025, "at most 1024 names"},
        {"field u: f64[1", ", 1", 6, "at most 6 dimensions"},
        {"field u: f64[0, 4294967296, 4294967296]", "", 0, "more than"},
        {"for i in 0 : 9223372036854775807 {}", "", 0, "steps"},
        {"field u: f64[1]\nfor i in 0 : 2000000 { send u to 0 }", "", 0, "more than 1048576 sends"},
    };
    char *const text = malloc(2 << 20);
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *end = stpcpy(text, cases[i].start);
        for (size_t time = 0; time < cases[i].times; time++)
            end = stpcpy(end, cases[i].repeated);
        expect_refusal(text, (size_t)(end - text), ADJX_ERR_LIMIT, cases[i].words);
    }
    free(text);
}

static void every_damage_to_an_image_is_refused(void **state)
{
    static const char text[] = "symbol n = 2\nlet v = n * rank";
    adjx_plan_t plan = ADJX_PLAN_NULL;
    const void *image = NULL;
    size_t bytes = 0;
    int64_t value = 0;
    char copy[1024] = {0};
    (void)state;
    assert_int_equal(adjx_plan_compile(text, strlen(text), NULL, ADJX_COMM_NULL, &plan), ADJX_OK);
    assert_int_equal(adjx_plan_get_image(plan, &image, &bytes), ADJX_OK);
    memcpy(copy, image, bytes);
    assert_int_equal(evaluate(copy, bytes, &value), ADJX_OK);
    assert_int_equal(value, 6);
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        ((unsigned char *)copy)[bit / 8] ^= 1U << bit % 8;
        expect_refusal(copy, bytes, ADJX_ERR_PLAN, "a.plan");
        ((unsigned char *)copy)[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t length = 1; length <= bytes + 1; length++)
        if (length != bytes)
            expect_refusal(copy, length, ADJX_ERR_PLAN, "damaged");
    copy[8] = 2;
    memcpy(copy + bytes - 4, &(uint32_t){(uint32_t)crc32_z(0, (const Bytef *)copy, bytes - 4)}, 4);
    expect_refusal(copy, bytes, ADJX_ERR_PLAN, "has format 2");
    assert_int_equal(adjx_plan_free(&plan), ADJX_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_have_their_values),
        cmocka_unit_test(spelling_changes_nothing),
        cmocka_unit_test(errors_give_place_and_cause),
        cmocka_unit_test(input_past_a_limit_is_refused),
        cmocka_unit_test(every_damage_to_an_image_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
