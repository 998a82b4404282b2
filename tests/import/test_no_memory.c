/* Each allocation of reading and writing fails in turn. The linker sends them here (import.mk),
 * those from arenas too, since most of these never reach malloc. */
#include "base/file.h"
#include "import/arrays.h"
#include "tests/support/proto_text.h"

static long countdown = -1;

static bool fails(void)
{
    return countdown >= 0 && countdown-- == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define WRAP(type, name, parameters, arguments)       \
    type __real_##name parameters;                    \
    type __wrap_##name parameters                     \
    {                                                 \
        return fails() ? 0 : __real_##name arguments; \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(void *, mr_arena_alloc, (mr_arena * a, size_t count, size_t size), (a, count, size))
WRAP(void *, mr_arena_copy, (mr_arena * a, const void *bytes, size_t size), (a, bytes, size))
WRAP(char *, mr_arena_string, (mr_arena * a, const char *text), (a, text))
WRAP(bool, mr_arena_grow, (mr_arena * a, void *items, size_t n, size_t size), (a, items, n, size))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

typedef mr_status copier(const char *to, const char *from);

static mr_status copy_model(const char *to, const char *from)
{
    mr_graph *graph = NULL;
    mr_source source;
    MR_TRY(mr_model_read(&graph, &source, from, NULL, &test_error));
    const mr_status status = mr_model_write(to, graph, &source, &test_error);
    mr_graph_free(graph);
    mr_source_close(&source);
    return status;
}

/* For the inputs of the model last read. */
static mr_status copy_arrays(const char *to, const char *from)
{
    mr_tensor_map arrays = {0};
    mr_status status = mr_arrays_read(&arrays, from, read_graph, MR_INPUTS, NULL, &test_error);
    if (status == MR_OK)
        status = mr_arrays_write(to, &arrays, MR_INPUTS, &test_error);
    mr_tensor_map_free(&arrays);
    return status;
}

static void fail_each_allocation(copier *copy, const char *name, const char *from)
{
    const char *to = test_path("%s", name);
    for (long n = 0;; n++) {
        countdown = n;
        const mr_status status = copy(to, from);
        const bool failed = countdown < 0;
        countdown = -1;
        if (!failed) {
            assert_ok(status);
            assert_true(n > 5);
            return;
        }
        assert_int_not_equal(status, MR_OK);
        assert_contains(test_error.message, "memory");
        assert_false(mr_path_exists(to));
    }
}

static void test_models_fail_cleanly(void **state)
{
    (void)state;
    assert_ok(mr_file_write(test_path("w.bin"), "1234", 4, &test_error));
    const char *external =
        proto_file("external.onnx", MODEL(WEIGHT("w", "2:1" EXTERNAL("w.bin")) UNARY(
                                        "Abs", "t", "y") UNARY("Neg", "w", "t") OUTPUT("y")));
    fail_each_allocation(copy_model, "a.onnx", external);
    fail_each_allocation(copy_model, "b.onnx", "tests/data/import/functions.onnx");
    fail_each_allocation(copy_model, "c.onnx", "tests/data/import/sparse.onnx");
}

static void test_tensor_files_fail_cleanly(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") OUTPUT("x"))));
    fail_each_allocation(copy_arrays, "a.npz", "tests/data/import/deflated.npz");
    fail_each_allocation(copy_arrays, "b.npy", "tests/data/import/fortran_big_endian.npy");
    fail_each_allocation(copy_arrays, "c.pb", "tests/data/import/sequence.pb");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_models_fail_cleanly),
        cmocka_unit_test(test_tensor_files_fail_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
