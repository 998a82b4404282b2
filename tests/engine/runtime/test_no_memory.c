/* Fails each allocation of inference, planning and a run in turn. The result must be an error or
 * the right answer, and the session must then still work. */
#include <errno.h>

#include "engine/infer/infer.h"
#include "tests/support/runs.h"

static long allocations_left = -1;

static bool strikes(void)
{
    return allocations_left >= 0 && allocations_left-- == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, failure, parameters, arguments)      \
    type __real_##name parameters;                            \
    type __wrap_##name parameters                             \
    {                                                         \
        return strikes() ? failure : __real_##name arguments; \
    }

/* clang-format off */
WRAP(void *, malloc, NULL, (size_t n), (n))
WRAP(void *, calloc, NULL, (size_t n, size_t m), (n, m))
WRAP(void *, reallocarray, NULL, (void *p, size_t n, size_t m), (p, n, m))
WRAP(void *, aligned_alloc, NULL, (size_t n, size_t m), (n, m))
WRAP(int, posix_memalign, ENOMEM, (void **p, size_t n, size_t m), (p, n, m))
WRAP(void *, mr_arena_alloc, NULL, (mr_arena *a, size_t n, size_t m), (a, n, m))
WRAP(void *, mr_arena_buffer, NULL, (mr_arena *a, size_t n, size_t m), (a, n, m))
WRAP(void *, mr_arena_copy, NULL, (mr_arena *a, const void *p, size_t n), (a, p, n))
WRAP(bool, mr_arena_grow, false, (mr_arena *a, void *p, size_t n, size_t m), (a, p, n, m))
/* clang-format on */
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

static const char graph_text[] =
    "input x: float32[N,4,5,5]; const w: float32[4,4,3,3]; const k: float32[4]; v = Abs(k);"
    "const m: float32[200,3]; a = Conv(x, w, pads=[1,1,1,1]); n = BatchNormalization(a, k, k, k, "
    "v);"
    "c = Concat(n, x, axis=1); r = Relu(c); s = Shape(r); b = Slice(s, [0], [1]);"
    "t = Concat(b, [-1], axis=0); f = Reshape(r, t); u = Neg(m); p = MatMul(f, u);"
    "h = Cast(p, to=10); g = Softmax(h); e = SequenceEmpty(); q, all = Loop(2, _, e, body={"
    "input i: int64[]; input go: bool[]; input l: float16; j = SequenceInsert(l, g);"
    "return go, j, i }); y = ConcatFromSequence(q, axis=0); z = NonZero(y);"
    "const f1: float32[2,1,1,5]; l1 = tflite.CONV_2D(r, f1, activation=\"RELU\");"
    "o = Scan(p, num_scan_inputs=1, body={ input d: float32; return d });"
    "return y, z, all, n, o, l1";

static void expect_outputs(mr_tensor_map *outputs, const mr_tensor_map *expected)
{
    assert_int_equal(outputs->count, expected->count);
    for (size_t i = 0; i < expected->count; i++)
        assert_true(mr_array_identical(&outputs->items[i].array, &expected->items[i].array));
    mr_tensor_map_free(outputs);
}

/* Returns whether the allocation with that number was reached. */
static bool fail_one(long number, const mr_tensor_map *inputs, const mr_tensor_map *expected)
{
    mr_graph *graph = test_graph("%s", graph_text);
    mr_session *session = NULL;
    mr_tensor_map outputs = {0};
    allocations_left = number;
    mr_status status = mr_graph_infer(graph, &test_error);
    if (status == MR_OK)
        status = mr_session_new(&session, graph, &(mr_session_options){.threads = 1}, &test_error);
    if (status == MR_OK)
        status = mr_session_run(&outputs, session, inputs, &test_error);
    const bool reached = allocations_left < 0;
    allocations_left = -1;

    if (status != MR_OK)
        assert_fails(status, MR_NO_MEMORY, "memory");
    if (status != MR_OK && session)
        assert_ok(mr_session_run(&outputs, session, inputs, &test_error));
    if (session)
        expect_outputs(&outputs, expected);
    mr_session_free(session);
    mr_graph_free(graph);
    return reached;
}

static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph(graph_text);
    mr_tensor_map inputs = {0};
    add_input(&inputs, "x", "float32[2,4,5,5]");
    mr_tensor_map expected = run_node_by_node(graph, &inputs);
    long number = 0;
    while (fail_one(number, &inputs, &expected))
        number++;
    assert_true(number > 100);
    mr_tensor_map_free(&expected);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
