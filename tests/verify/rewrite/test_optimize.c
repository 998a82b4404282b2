/* Which copies optimize removes, and where their readers end up. */
#include "engine/infer/infer.h"
#include "tests/support/rewriting.h"
#include "verify/rewrite/optimize.h"

#define SLICE_OF_T "Slice(t, [0], [2147483647], [1], [1])"

/* `outline` is a part of the result's. */
static void assert_optimized(const char *rules, const char *text, size_t removed,
                             const char *outline)
{
    mr_target *target = rewriting_target(rules);
    mr_graph *graph = rewriting_graph(text);
    mr_rewrite result;
    assert_ok(mr_optimize_graph(&result, graph, target, NULL, &test_error));
    assert_contains(rewriting_outline(result.graph), outline);
    assert_int_equal(result.removed_count, removed);
    assert_int_equal(rewriting_hazards(result.graph, target), 0);
    assert_same_under(graph, result.graph, target);
    mr_rewrite_free(&result);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_every_spelling_of_a_copy_is_removed(void **state)
{
    (void)state;
    assert_optimized("none",
                     WITH_T "a = " SLICE_OF_T "; b = Concat(a, axis=1); c = Identity(b); "
                            "d = Copy(c); e = Slice(d, [0, 0], [4, 9]); y = Neg(e); return y",
                     5, "t=MatMul(x,w); y=Neg(t); return y");
    assert_optimized("none",
                     "opset 9;" WITH_T "a = Slice(t, starts=[0], ends=[4]); y = Neg(a); return y",
                     1, "y=Neg(t)");
}

static void test_copies_of_other_formats_are_recognised(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("none");
    mr_graph *graph = rewriting_graph(
        "input x: float32[1,2,2,3]; a = sadl.Slice(x, bounds=[0,2147483647,0,2,0,3]); "
        "b = sadl.Identity(a); c = sadl.Slice(b, bounds=[0,2,0,2,0,1]); d = "
        "tflite.CONCATENATION(c, axis=0); y = Neg(d); return y");
    mr_rewrite result;
    assert_ok(mr_optimize_graph(&result, graph, target, NULL, &test_error));
    assert_string_equal(rewriting_outline(result.graph), "c=Slice(x); y=Neg(c); return y");
    mr_rewrite_free(&result);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_slices_and_concats_that_do_more_stay(void **state)
{
    (void)state;
    assert_optimized("none",
                     WITH_T "a = Slice(t, [-1], [-9], [0], [-1]); b = Slice(a, [0], [3]); "
                            "c = Concat(b, b, axis=0); y = Neg(c); return y",
                     0, "y=Neg(c)");
}

static void test_slice_that_is_whole_only_for_a_bound_size_stays(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("none");
    mr_graph *graph =
        test_graph("input x: float32[N]; a = Slice(x, [0], [4]); y = Neg(a); return y");
    mr_rewrite result;
    assert_true(mr_graph_bind(graph, &(mr_binding){.name = "N", .shape = {1, {3}}}));
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_optimize_graph(&result, graph, target, NULL, &test_error));
    assert_int_equal(result.removed_count, 0);
    mr_rewrite_free(&result);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_bounds_go_with_their_slice_unless_shared(void **state)
{
    (void)state;
    assert_optimized("none",
                     WITH_T
                     "s = Constant(value=int64[1] = [0]); e = Constant(value=int64[1] = [4]); "
                     "a = Slice(t, s, e); y = Gather(a, s); return y",
                     1, "t=MatMul(x,w); s=Constant(); y=Gather(t,s); return y");
}

static void test_needed_copy_stays_and_its_twin_goes(void **state)
{
    (void)state;
    assert_optimized("inplace",
                     WITH_T "c = " SLICE_OF_T "; a = Neg(c); d = Copy(t); b = Tanh(d); "
                            "y = Add(a, b); return y",
                     1, "a=Neg(c); b=Tanh(t);");
    /* Either copy protects the reader, so exactly one must stay. */
    assert_optimized("inplace",
                     WITH_T "c = Copy(t); d = Copy(t); a = Neg(c); b = MatMul(d, w); return a, b",
                     1, "=Copy(t); a=Neg(");
}

static void test_readers_through_views_and_in_bodies_are_redirected(void **state)
{
    (void)state;
    assert_optimized("inplace", WITH_T "c = Copy(t); y = Flatten(c); return y", 1,
                     "t=MatMul(x,w); y=Flatten(t); return y");
    assert_optimized("none",
                     WITH_T "const k: bool[] = [1]; c = Identity(t); y = If(k, "
                            "then_branch={ i = Identity(c); a = Neg(i); return a }, "
                            "else_branch={ b = Identity(c); return b }); return y",
                     2, "y=If(k){a=Neg(t); return a}{b=Identity(t); return b}");
}

static void test_outputs_keep_their_names(void **state)
{
    (void)state;
    assert_optimized("none", WITH_T "c = Copy(t); y = Identity(c); z = Neg(t); return y, z", 2,
                     "y=MatMul(x,w); z=Neg(y); return y,z");
    assert_optimized("none", WITH_T "y = Identity(t); z = Identity(t); return y, z", 1,
                     "y=MatMul(x,w); z=Identity(y); return y,z");
    assert_optimized("none", WITH_T "a = Identity(x); y = Identity(a); z = Copy(w); return y, z, t",
                     1, "y=Identity(x); z=Copy(w); return y,z,t");
}

static void test_identity_that_holds_a_guard_back_stays(void **state)
{
    (void)state;
    assert_optimized(
        RULES("{'ops': ['Neg'], 'effect': 'overwrite', 'when': 'readers = 2'}," VIEW("'Identity'")),
        WITH_T "i = Identity(t); y = Neg(i); z = Tanh(t); return y, z", 0, "y=Neg(i)");
}

static void test_broadcasting_copy_goes_only_if_its_reader_broadcasts(void **state)
{
    (void)state;
    assert_optimized("none",
                     WITH_T "r = ReduceMean(t); c = Copy(r, shape=[4,4]); y = Add(c, t); "
                            "d = Copy(r, shape=[4,4]); z = Neg(d); return y, z",
                     1, "y=Add(r,t); d=Copy(r);");
}

static void test_graph_with_hazards_is_refused(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("inplace");
    mr_graph *graph = rewriting_graph(WITH_T "y = Neg(t); return y, t");
    mr_rewrite result;
    assert_fails(mr_optimize_graph(&result, graph, target, NULL, &test_error), MR_UNVERIFIED,
                 "output-overwritten");
    mr_rewrite_free(&result);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_declared_shape_does_not_make_a_slice_a_copy(void **state)
{
    (void)state;
    static const char *const graphs[] = {
        "input x: float32[N,4]; t = com.example.Op(x); declare t: float32[1,4];",
        "input x: float32[N,9]; t = com.example.Op(x); declare t: float32[N,4];",
        "input x: float32[2,9]; u = com.example.Op(x); declare u: float32[2,4]; t = Neg(u);",
        "input x: float32[2,9]; t = NonZero(x); declare t: int64[2,4];",
        ("input x: float32[2,9]; input c: bool[]; u = com.example.Op(x); declare u: float32[2,4];"
         "t = If(c, then_branch={ a = Neg(u); return a }, else_branch={ b = Abs(u); return b });")};
    mr_target *target = rewriting_target("none");
    for (size_t i = 0; i < MR_COUNT(graphs); i++) {
        mr_graph *graph = test_graph(
            "%s s = Slice(t, [0], [8], [1]); v = Identity(s); y = Neg(v); return y", graphs[i]);
        mr_rewrite result;
        assert_ok(mr_graph_infer(graph, &test_error));
        assert_ok(mr_optimize_graph(&result, graph, target, NULL, &test_error));
        assert_contains(rewriting_outline(result.graph), "y=Neg(s)");
        mr_rewrite_free(&result);
        mr_graph_free(graph);
    }
    mr_target_free(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_spelling_of_a_copy_is_removed),
        cmocka_unit_test(test_copies_of_other_formats_are_recognised),
        cmocka_unit_test(test_slices_and_concats_that_do_more_stay),
        cmocka_unit_test(test_slice_that_is_whole_only_for_a_bound_size_stays),
        cmocka_unit_test(test_bounds_go_with_their_slice_unless_shared),
        cmocka_unit_test(test_needed_copy_stays_and_its_twin_goes),
        cmocka_unit_test(test_readers_through_views_and_in_bodies_are_redirected),
        cmocka_unit_test(test_outputs_keep_their_names),
        cmocka_unit_test(test_identity_that_holds_a_guard_back_stays),
        cmocka_unit_test(test_broadcasting_copy_goes_only_if_its_reader_broadcasts),
        cmocka_unit_test(test_graph_with_hazards_is_refused),
        cmocka_unit_test(test_declared_shape_does_not_make_a_slice_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
