/* Options, sessions, arrays, samples and SQL, as a C program has them from modelrepo.h. */
#include "tests/support/support.h"

#include <signal.h>
#include <stdio.h>

#include "engine/infer/infer.h"
#include "import/model.h"
#include "modelrepo.h"

static const float x[] = {1, -2, 3};
static const float minus_x[] = {-1, 2, -3};
static const int64_t three[] = {3};

#define FLOATS(name, values) \
    (&(mr_ndarrays){&(mr_ndarray){name, "float32", 1, three, values, 3 * sizeof(float)}, 1})

static mr_store *store;
static mr_options *options;

static void start_options(void)
{
    mr_options_free(options);
    assert_ok(mr_options_new(&options, &test_error));
}

/* The store has y = -x, with one case. */
static int set_up(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[n]; y = Neg(x); return y");
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_model_write(test_path("m.onnx"), graph, NULL, &test_error));
    mr_graph_free(graph);
    remove(test_path("m.db"));
    assert_ok(mr_store_open(&store, test_path("m.db"), true, &test_error));
    start_options();
    assert_ok(mr_options_add(options, "target", "none", &test_error));
    assert_ok(mr_import_with(NULL, store, test_path("m.onnx"), options, &test_error));
    start_options();
    assert_ok(mr_options_add_arrays(options, "inputs", FLOATS("x", x), &test_error));
    assert_ok(mr_record_with(store, "m", options, &test_error));
    start_options();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mr_options_free(options);
    mr_store_close(store);
    options = NULL;
    return 0;
}

static void assert_floats(const mr_ndarrays *arrays, const char *name, const float *values)
{
    assert_int_equal(arrays->count, 1);
    assert_string_equal(arrays->items->name, name);
    assert_string_equal(arrays->items->dtype, "float32");
    assert_int_equal(arrays->items->size_bytes, sizeof x);
    assert_memory_equal(arrays->items->data, values, sizeof x);
}

static void test_a_session_outlives_its_store_and_takes_its_own_outputs(void **state)
{
    mr_model_session *session = NULL;
    mr_ndarrays arrays;
    assert_ok(mr_options_add(options, "threads", "1", &test_error));
    assert_ok(mr_model_session_open(&session, store, "m", options, &test_error));
    tear_down(state);
    store = NULL;
    mr_model_session_describe(&arrays, NULL, session);
    assert_int_equal(arrays.items->dims[0], -1);
    assert_ok(mr_model_session_run(&arrays, session, FLOATS("x", x), &test_error));
    assert_floats(&arrays, "y", minus_x);

    mr_ndarray again = arrays.items[0];
    again.name = NULL;
    mr_model_session_reset(session);
    assert_ok(mr_model_session_run(&arrays, session, &(mr_ndarrays){&again, 1}, &test_error));
    assert_floats(&arrays, "y", x);
    mr_model_session_close(session);
}

static void test_an_array_that_is_not_as_described_is_refused(void **state)
{
    (void)state;
    const struct {
        mr_ndarray array;
        const char *words;
    } wrong[] = {{{"x", "float32", 1, three, x, 8}, "8 bytes are not float32[3]"},
                 {{"x", "float32", 1, (int64_t[]){-1}, x, 12}, "12 bytes are not"},
                 {{"x", "float32", 1, three, NULL, 12}, "missing"},
                 {{"x", "float32", 1, three, (const char *)x + 1, 12}, "not aligned"},
                 {{"x", "float32", -1, three, x, 12}, "rank is -1"},
                 {{"x", "real", 1, three, x, 12}, "type real"}};
    mr_model_session *session = NULL;
    assert_ok(mr_model_session_open(&session, NULL, test_path("m.onnx"), NULL, &test_error));
    for (size_t i = 0; i < MR_COUNT(wrong); i++)
        assert_fails(
            mr_model_session_run(NULL, session, &(mr_ndarrays){&wrong[i].array, 1}, &test_error),
            MR_INVALID, wrong[i].words);
    mr_model_session_close(session);
}

static void test_a_job_takes_only_its_own_options(void **state)
{
    (void)state;
    size_t count = 9;
    assert_ok(mr_options_add(options, "target", "inplace", &test_error));
    assert_ok(mr_check_with(&count, NULL, test_path("m.onnx"), options, NULL, NULL, &test_error));
    assert_int_equal(count, 1);
    assert_ok(mr_fix_with(NULL, &count, store, "m", options, &test_error));
    assert_int_equal(count, 1);
    assert_ok(mr_options_add(options, "atol", "0.5", &test_error));
    assert_fails(mr_fix_with(NULL, NULL, store, "m", options, &test_error), MR_INVALID,
                 "unknown option 'atol'");
}

static mr_status give_outputs(mr_ndarrays *outputs, void *context, const char *model_path,
                              const mr_ndarrays *inputs, mr_error *err)
{
    assert_contains(model_path, ".onnx");
    assert_floats(inputs, "x", x);
    if (!context)
        return mr_fail(err, MR_INVALID, "no device");
    *outputs = *(mr_ndarrays *)context;
    return MR_OK;
}

static void keep_result(void *context, const mr_case_info *result)
{
    snprintf(context, sizeof(mr_error), "%s %s %d %g %s", result->model, result->name,
             result->passed, result->max_error, result->report);
}

static void test_a_function_is_a_runtime(void **state)
{
    (void)state;
    mr_ndarrays *const outputs[] = {FLOATS(NULL, minus_x), FLOATS("y", x), NULL};
    const char *const words[] = {"m:1 default 1 0", "m:1 default 0 6", "no device"};
    for (size_t i = 0; i < MR_COUNT(outputs); i++) {
        mr_error seen = {{0}};
        size_t failed = 9;
        start_options();
        assert_ok(mr_options_add_runtime(options, "mine", give_outputs, outputs[i], &test_error));
        assert_ok(
            mr_verify_with(&failed, store, NULL, options, keep_result, seen.message, &test_error));
        assert_int_equal(failed, i > 0);
        assert_contains(seen.message, words[i]);
    }
}

static void count_case(void *context, const mr_stored_case *item)
{
    assert_string_equal(item->extension, ".onnx");
    *(int64_t *)context += item->sample_count;
}

static void count_sample(void *context, const mr_ndarrays *inputs, const mr_ndarrays *references)
{
    assert_floats(inputs, "x", x);
    assert_floats(references, "y", minus_x);
    ++*(int64_t *)context;
}

static void test_a_sample_is_read_and_judged(void **state)
{
    (void)state;
    int64_t count = 0;
    mr_error seen = {{0}};
    assert_ok(mr_store_cases(store, NULL, count_case, &count, &test_error));
    assert_ok(mr_store_read_sample(store, "m", "default", 0, count_sample, &count, &test_error));
    assert_int_equal(count, 2);
    for (int64_t sample = -1; sample <= 1; sample += 2)
        assert_int_not_equal(
            mr_store_read_sample(store, "m", "default", sample, NULL, NULL, &test_error), MR_OK);
    assert_ok(mr_options_add_arrays(options, "outputs", FLOATS("y", x), &test_error));
    assert_ok(mr_store_verify_sample(store, "m", "default", 0, options, keep_result, seen.message,
                                     &test_error));
    assert_contains(seen.message, "m:1 default 0 6");
}

static void keep_row(void *context, const char *const *columns, const mr_sql_value *values,
                     size_t count)
{
    assert_int_equal(count, 1);
    assert_string_equal(columns[0], "n");
    *(mr_sql_value *)context = values[0];
}

static void test_sql_binds_its_parameters(void **state)
{
    (void)state;
    const char *query = "SELECT count(*) AS n FROM cases WHERE model = ?";
    const mr_sql_value model = {.type = MR_SQL_TEXT, .bytes = "mm", .size_bytes = 1};
    mr_sql_value n = {0};
    assert_ok(mr_store_sql(store, query, &model, 1, keep_row, &n, &test_error));
    assert_int_equal(n.type, MR_SQL_INTEGER);
    assert_int_equal(n.integer, 1);
    assert_fails(mr_store_sql(store, query, NULL, 0, keep_row, &n, &test_error), MR_INVALID,
                 "takes 1 parameter");
}

static volatile sig_atomic_t heard;

static void hear(int number)
{
    heard = number;
}

static void test_ctrl_c_ends_jobs_only_while_it_is_caught(void **state)
{
    (void)state;
    void (*before)(int) = signal(SIGINT, hear);
    assert_false(mr_catch_interrupts(true));
    raise(SIGINT);
    assert_int_equal(heard, SIGINT);
    assert_int_equal(mr_record_with(store, "m", NULL, &test_error), MR_INTERRUPTED);
    assert_true(mr_catch_interrupts(false));
    raise(SIGINT);
    assert_ok(mr_record_with(store, "m", NULL, &test_error));
    assert_true(signal(SIGINT, before) == hear);
}

int main(void)
{
#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        WITH_STORE(test_a_session_outlives_its_store_and_takes_its_own_outputs),
        WITH_STORE(test_an_array_that_is_not_as_described_is_refused),
        WITH_STORE(test_a_job_takes_only_its_own_options),
        WITH_STORE(test_a_function_is_a_runtime),
        WITH_STORE(test_a_sample_is_read_and_judged),
        WITH_STORE(test_sql_binds_its_parameters),
        WITH_STORE(test_ctrl_c_ends_jobs_only_while_it_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
