/* Calls every function that release 0.2.0 added. */
#include "client.h"

_Static_assert(MR_SQL_INTEGER == 1 && MR_SQL_REAL == 2 && MR_SQL_TEXT == 3 && MR_SQL_BLOB == 4 &&
                   MR_SQL_NULL == 5,
               "types keep their values");

/* The caller allocates these, so they cannot grow. Offsets are those of 64-bit systems. */
_Static_assert(WORD != 8 || (sizeof(mr_ndarray) == 48 && sizeof(mr_ndarrays) == 16 &&
                             sizeof(mr_sql_value) == 40),
               "sizes stay");

#define AT64(type, member, offset) \
    _Static_assert(WORD != 8 || offsetof(type, member) == (offset), #member)

AT64(mr_case_info, model, 32);
AT64(mr_case_info, summary, 40);
AT64(mr_case_info, verdict, 48);
AT64(mr_case_info, noise_ratio, 56);
AT64(mr_case_info, culprit, 64);
AT64(mr_case_info, override, 72);

/* sum.onnx computes present_sum = past_sum + x, and y = -present_sum. */
static const int64_t four[] = {4};
static const float x[] = {1, 2, 3, 4};
static const float past[] = {10, 20, 30, 40};
static const float present[] = {11, 22, 33, 44};
static const float y[] = {-11, -22, -33, -44};

#define VECTOR(name, values)                             \
    {                                                    \
        name, "float32", 1, four, values, sizeof(values) \
    }

static const mr_ndarray input_items[] = {VECTOR("x", x), VECTOR("past_sum", past)};
static const mr_ndarray right_items[] = {VECTOR("y", y), VECTOR("present_sum", present)};
static const mr_ndarray wrong_items[] = {VECTOR("y", x), VECTOR("present_sum", present)};
static const mr_ndarrays inputs = {input_items, 2};
static const mr_ndarrays right = {right_items, 2};
static const mr_ndarrays wrong = {wrong_items, 2};

static bool same(const mr_ndarrays *got, const mr_ndarrays *wanted)
{
    bool equal = got->count == wanted->count;
    for (size_t i = 0; equal && i < got->count; i++) {
        const mr_ndarray *a = &got->items[i];
        const mr_ndarray *b = &wanted->items[i];
        equal = is(a->name, b->name) && is(a->dtype, b->dtype) && a->rank == 1 && a->dims[0] == 4 &&
                a->size_bytes == b->size_bytes && memcmp(a->data, b->data, a->size_bytes) == 0;
    }
    return equal;
}

static mr_options *options;

/* Replaces `options` with one option, or with none. */
static mr_options *only(const char *name, const char *value)
{
    mr_options_free(options);
    CHECK(mr_options_new(&options, &err) == MR_OK);
    CHECK(!name || mr_options_add(options, name, value, &err) == MR_OK);
    return options;
}

static void on_identical(void *calls, const mr_case_info *result)
{
    CHECK(result->passed && is(result->model, "sum:1") && result->summary);
    CHECK(is(result->verdict, "identical") && result->noise_ratio == 0 && !result->culprit);
    ++*(int *)calls;
}

static void on_overridden(void *calls, const mr_case_info *result)
{
    CHECK(result->passed && result->max_error == 48 && strstr(result->override, "atol"));
    ++*(int *)calls;
}

static void on_wrong(void *calls, const mr_case_info *result)
{
    CHECK(!result->passed && is(result->verdict, "wrong") && result->noise_ratio > 3);
    CHECK(!result->override);
    ++*(int *)calls;
}

static mr_status runtime(mr_ndarrays *outputs, void *answer, const char *model_path,
                         const mr_ndarrays *given, mr_error *error)
{
    (void)error;
    CHECK(strstr(model_path, ".onnx"));
    *outputs = *(const mr_ndarrays *)answer;
    return same(given, &inputs) ? MR_OK : MR_INVALID;
}

static void jobs(mr_store *store)
{
    mr_ref ref;
    size_t count = 9;
    int calls = 0;
    CHECK(mr_check_with(&count, NULL, "two_branch.onnx", NULL, NULL, NULL, &err) == MR_OK);
    CHECK(count == 1);
    only("target", "none");
    CHECK(mr_check_with(&count, NULL, "two_branch.onnx", options, NULL, NULL, &err) == MR_OK);
    CHECK(count == 0);
    CHECK(mr_import_with(&ref, store, "sum.onnx", options, &err) == MR_OK && is(ref.text, "sum:1"));
    CHECK(mr_import_with(NULL, store, "sum.onnx", only("seed", "1"), &err) == MR_INVALID);

    CHECK(mr_import_with(&ref, store, "stale.onnx", only("name", "open"), &err) == MR_OK);
    CHECK(mr_fix_with(&ref, &count, store, "open", only("dim", "N=2"), &err) == MR_OK);
    CHECK(is(ref.text, "open:2") && count > 0);
    CHECK(mr_store_import(NULL, store, "chain.onnx", NULL, NULL, &err) == MR_OK);
    mr_options_on_notice(only("layers", NULL), on_notice, &calls);
    CHECK(mr_record_with(store, "chain", options, &err) == MR_OK && calls > 0);

    CHECK(mr_options_add_arrays(only("case", "given"), "inputs", &inputs, &err) == MR_OK);
    CHECK(mr_options_add(options, "tolerance", "measured", &err) == MR_OK);
    CHECK(mr_record_with(store, "sum", options, &err) == MR_OK);
    calls = 0;
    CHECK(mr_options_add_runtime(only(NULL, NULL), "mine", runtime, (void *)&right, &err) == MR_OK);
    CHECK(mr_verify_with(&count, store, "sum", options, on_identical, &calls, &err) == MR_OK);
    CHECK(count == 0 && calls == 1);
    CHECK(mr_options_add_arrays(only(NULL, NULL), "outputs", &wrong, &err) == MR_OK);
    CHECK(mr_verify_with(&count, store, "sum", options, on_wrong, &calls, &err) == MR_OK);
    CHECK(count == 1 && calls == 2);
    CHECK(mr_verify_with(&count, store, NULL, NULL, NULL, NULL, &err) == MR_OK && count == 0);
}

static void on_case(void *calls, const mr_stored_case *item)
{
    CHECK(is(item->model, "sum:1") && is(item->extension, ".onnx") && is(item->name, "given"));
    CHECK(item->sample_count == 1 && !item->signature);
    ++*(int *)calls;
}

static void on_sample(void *calls, const mr_ndarrays *given, const mr_ndarrays *references)
{
    CHECK(same(given, &inputs) && same(references, &right));
    ++*(int *)calls;
}

static void cases(mr_store *store)
{
    int calls = 0;
    CHECK(mr_store_cases(store, "sum", on_case, &calls, &err) == MR_OK && calls == 1);
    CHECK(mr_store_read_sample(store, "sum", "given", 0, on_sample, &calls, &err) == MR_OK);
    CHECK(mr_options_add_arrays(only("atol", "50"), "outputs", &wrong, &err) == MR_OK);
    CHECK(mr_store_verify_sample(store, "sum", "given", 0, options, on_overridden, &calls, &err) ==
          MR_OK);
    CHECK(calls == 3);
}

static void on_row(void *calls, const char *const *columns, const mr_sql_value *v, size_t count)
{
    CHECK(count == 5 && is(columns[0], "version"));
    CHECK(v[0].type == MR_SQL_INTEGER && v[0].integer == 1);
    CHECK(v[1].type == MR_SQL_REAL && v[1].real == 0.5);
    CHECK(v[2].type == MR_SQL_TEXT && v[2].size_bytes == 4 && memcmp(v[2].bytes, "mine", 4) == 0);
    CHECK(v[3].type == MR_SQL_BLOB && v[3].size_bytes == 1 && v[4].type == MR_SQL_NULL);
    ++*(int *)calls;
}

static void sql(mr_store *store)
{
    const mr_sql_value parameters[] = {{.type = MR_SQL_REAL, .real = 0.5},
                                       {.type = MR_SQL_TEXT, .bytes = "mine", .size_bytes = 4}};
    const char *query = "SELECT version, ?, runner, x'00', NULL FROM results WHERE runner = ?";
    int calls = 0;
    CHECK(mr_store_sql(store, query, parameters, 2, on_row, &calls, &err) == MR_OK && calls == 1);
    CHECK(mr_store_sql(store, "DELETE FROM result", NULL, 0, on_row, &calls, &err) != MR_OK);
}

static void sessions(mr_store *store)
{
    mr_model_session *session = NULL;
    mr_ndarrays takes;
    mr_ndarrays gives;
    CHECK(mr_model_session_open(&session, store, "open:1", NULL, &err) == MR_UNVERIFIED);
    CHECK(mr_model_session_open(&session, NULL, "sum.onnx", only("threads", "1"), &err) == MR_OK);
    mr_model_session_describe(&takes, &gives, session);
    CHECK(takes.count == 2 && is(takes.items[1].name, "past_sum") && takes.items[1].dims[0] == 4);
    CHECK(gives.count == 2 && is(gives.items[0].dtype, "float32") && !gives.items[0].data);
    CHECK(mr_model_session_run(&gives, session, &inputs, &err) == MR_OK && same(&gives, &right));
    mr_model_session_close(session);
    mr_model_session_close(NULL);

    /* counter.tflite gives its state, which starts at 100, and then adds its input to it. */
    const int64_t dims[] = {1, 4};
    const int32_t amounts[] = {1, 2, 3, 4};
    const mr_ndarray step = {NULL, "int32", 2, dims, amounts, sizeof amounts};
    const mr_ndarrays steps = {&step, 1};
    CHECK(mr_model_session_open(&session, NULL, "counter.tflite", NULL, &err) == MR_OK);
    for (int run = 0; run < 4; run++) {
        if (run == 2)
            mr_model_session_reset(session);
        CHECK(mr_model_session_run(&gives, session, &steps, &err) == MR_OK);
        CHECK(((const int32_t *)gives.items[0].data)[3] == (run % 2 ? 104 : 100));
    }
    mr_model_session_close(session);
}

int main(void)
{
    mr_store *store = NULL;
    CHECK(!mr_catch_interrupts(true));
    CHECK(mr_store_open(&store, "api.db", true, &err) == MR_OK);
    jobs(store);
    cases(store);
    sql(store);
    sessions(store);
    mr_store_close(store);
    mr_options_free(options);
    (void)mr_catch_interrupts(false);
    return 0;
}
