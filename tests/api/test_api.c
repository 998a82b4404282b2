#include "tests/support/support.h"

#include <stdio.h>

#include "base/file.h"

static void keep_hazard(void *context, const mr_hazard_info *hazard)
{
    mr_text_format(context, "%s %s %d %s", hazard->kind, hazard->op, hazard->position,
                   hazard->reader);
}

static void keep_case(void *context, const mr_case_info *result)
{
    mr_text_format(context, "%s %d %s", result->name, result->passed, result->report);
}

static int open_store(void **state)
{
    mr_store *store = NULL;
    remove(test_path("api.db"));
    assert_ok(mr_store_open(&store, test_path("api.db"), true, &test_error));
    assert_ok(mr_store_import(NULL, store, "examples/two_branch.onnx", "m", NULL, &test_error));
    *state = store;
    return 0;
}

static int close_store(void **state)
{
    mr_store_close(*state);
    return 0;
}

static void test_check_gives_the_rows_of_the_hazards_view(void **state)
{
    mr_text seen = {0};
    size_t count = 9;
    assert_ok(mr_store_check(&count, *state, "m", NULL, keep_hazard, &seen, &test_error));
    assert_int_equal(count, 1);
    assert_string_equal(seen.bytes, "stale-read PRelu 1 /branch_two/Conv");
    assert_ok(mr_store_check(&count, *state, "m", "none", NULL, NULL, &test_error));
    assert_int_equal(count, 0);
    mr_text_free(&seen);
}

static void test_only_a_repaired_version_is_executed(void **state)
{
    const char *outputs = test_path("y.npy");
    assert_fails(mr_store_run(*state, "m", NULL, outputs, &test_error), MR_UNVERIFIED,
                 "stale-read");
    assert_fails(mr_store_record(*state, "m", NULL, NULL, &test_error), MR_UNVERIFIED,
                 "stale-read");
    mr_ref fixed;
    size_t copies = 0;
    assert_ok(mr_store_fix(&fixed, &copies, *state, "m", NULL, &test_error));
    assert_string_equal(fixed.text, "m:2");
    assert_int_equal(copies, 1);
    assert_ok(mr_store_run(*state, fixed.text, NULL, outputs, &test_error));
    assert_true(mr_path_exists(outputs));
}

static void test_a_failing_case_is_a_result_but_no_case_is_a_failure(void **state)
{
    mr_text seen = {0};
    size_t failed = 9;
    assert_ok(mr_store_fix(NULL, NULL, *state, "m", NULL, &test_error));
    assert_fails(mr_store_verify(&failed, *state, "m", NULL, NULL, NULL, &test_error), MR_NOT_FOUND,
                 "no cases");
    assert_ok(mr_store_record(*state, "m", "first", NULL, &test_error));
    assert_ok(mr_store_verify(&failed, *state, "m", NULL, NULL, NULL, &test_error));
    assert_int_equal(failed, 0);
    assert_ok(mr_store_verify(&failed, *state, "m", "exit 3", keep_case, &seen, &test_error));
    assert_int_equal(failed, 1);
    assert_contains(seen.bytes, "first 0 the runner exited with status 3");
    mr_text_free(&seen);
}

int main(void)
{
#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)
    const struct CMUnitTest tests[] = {
        WITH_STORE(test_check_gives_the_rows_of_the_hazards_view),
        WITH_STORE(test_only_a_repaired_version_is_executed),
        WITH_STORE(test_a_failing_case_is_a_result_but_no_case_is_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
