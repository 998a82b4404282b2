#include "tests/support/support.h"

#include <stdio.h>
#include <unistd.h>

#include "api/cases.h"
#include "api/run.h"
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

static void test_the_store_is_guarded_after_a_change_of_folder(void **state)
{
    (void)state;
    char start[4096];
    mr_store *store = NULL;
    assert_non_null(getcwd(start, sizeof start));
    assert_int_equal(chdir(test_path(".")), 0);
    const mr_status opened = mr_store_open(&store, "api.db", false, &test_error);
    assert_int_equal(chdir(start), 0);
    assert_ok(opened);
    assert_fails(mr_store_export(store, "m", test_path("api.db"), &test_error), MR_INVALID,
                 "the store itself");
    mr_store_close(store);
}

static void test_a_file_runs_without_a_store(void **state)
{
    (void)state;
    mr_workspace workspace = {0};
    mr_loaded_model *loaded = NULL;
    const mr_load_options load = {.target = "none"};
    assert_fails(mr_workspace_load(&loaded, &workspace, "m", MR_STORED, &load, &test_error),
                 MR_NOT_FOUND, "needs a store");
    assert_ok(mr_workspace_load(&loaded, &workspace, "examples/two_branch.onnx", MR_STORED_OR_FILE,
                                &load, &test_error));
    mr_run_result result;
    const mr_run_options options = {.seed = 7, .save_outputs = test_path("file.npz")};
    assert_ok(mr_run(&result, &workspace, loaded, &options, &test_error));
    assert_int_equal(result.outputs.count, 1);
    mr_run_result_free(&result);
    mr_loaded_close(loaded);
}

static mr_status open_emulator(mr_producer **out, void *calls, mr_loaded_model *loaded,
                               const mr_observer *observer, mr_error *err)
{
    ++*(int *)calls;
    return mr_producer_open_engine(out, loaded, MR_ENGINE_EMULATED, NULL, observer, err);
}

static void test_verify_takes_a_producer_from_its_caller(void **state)
{
    assert_ok(mr_store_fix(NULL, NULL, *state, "m", NULL, &test_error));
    assert_ok(mr_store_record(*state, "m", NULL, NULL, &test_error));
    int calls = 0;
    const mr_verify_options options = {
        .refs = {(const char *[]){"m:1", "m:2"}, 2},
        .suite = {.open_producer = open_emulator, .producer_context = &calls}};
    mr_verify_result result;
    assert_ok(mr_verify(&result, &(mr_workspace){.store = *state}, &options, &test_error));
    assert_int_equal(calls, 2);
    assert_false(result.suite.cases[0].outcome.passed);
    assert_int_equal(result.passed, 1);
    assert_null(result.not_run);
    mr_suite_free(&result.suite);
}

int main(void)
{
#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)
    const struct CMUnitTest tests[] = {
        WITH_STORE(test_check_gives_the_rows_of_the_hazards_view),
        WITH_STORE(test_only_a_repaired_version_is_executed),
        WITH_STORE(test_a_failing_case_is_a_result_but_no_case_is_a_failure),
        WITH_STORE(test_the_store_is_guarded_after_a_change_of_folder),
        WITH_STORE(test_verify_takes_a_producer_from_its_caller),
        cmocka_unit_test(test_a_file_runs_without_a_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
