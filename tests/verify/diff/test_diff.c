/* diff: the match survives renaming and edits, and each kind of change is named once. */
#include <math.h>

#include "engine/infer/infer.h"
#include "tests/support/support.h"
#include "verify/diff/diff.h"

#define X "input x: float32[4]; "
#define CHAIN(k) \
    X "const k: float32[4] = " k "; a = Relu(x); b = Neg(a); c = Add(b, k); y = Abs(c); return y"

static mr_graph *graphs[2];
static mr_diff diff;

static int release(void **state)
{
    (void)state;
    mr_arena_free(&diff.arena);
    diff = (mr_diff){0};
    for (int i = 0; i < 2; i++) {
        mr_graph_free(graphs[i]);
        graphs[i] = NULL;
    }
    return 0;
}

/* The changes in structure and then in weights, as "kind name: detail; ...". */
static const char *compare(const char *a, const char *b)
{
    release(NULL);
    for (int i = 0; i < 2; i++) {
        graphs[i] = test_graph("%s", i ? b : a);
        assert_ok(mr_graph_infer(graphs[i], &test_error));
    }
    assert_ok(mr_diff_graphs(&diff, graphs[0], graphs[1], &test_error));
    const char *text = "";
    for (size_t i = 0; i < diff.structure.count + diff.weights.count; i++) {
        const mr_change *change = i < diff.structure.count
                                      ? &diff.structure.items[i]
                                      : &diff.weights.items[i - diff.structure.count];
        text = mr_arena_format(&diff.arena, "%s%s%s %s: %s", text, i ? "; " : "", change->kind,
                               change->name, change->detail);
    }
    return text;
}

#define assert_changes(a, b, want) assert_string_equal(compare((a), (b)), (want))

static void test_new_names_are_no_difference_even_when_swapped(void **state)
{
    (void)state;
    assert_changes(X "p = Relu(x); q = Relu(x); s = Add(p, [1.0]); y = Sub(s, q); return y",
                   X "q = Relu(x); p = Relu(x); t = Add(q, [1.0]); y = Sub(t, p); return y", "");
    assert_int_equal(diff.renamed, 3);
}

static void test_an_insertion_is_one_change_whatever_the_names(void **state)
{
    (void)state;
    const char *before = X "a = Relu(x); b = Neg(a); c = Relu(b); y = Neg(c); return y";
    assert_changes(before,
                   X "p = Relu(x); q = Neg(p); n = Abs(q); r = Relu(n); y = Neg(r); return y",
                   "added n: Abs of q at step 2");
    assert_changes(before,
                   X "a = Relu(x); b = Neg(a); n = Relu(b); c = Relu(n); y = Neg(c); return y",
                   "added n: Relu of b at step 2");
    assert_changes(
        before,
        X "p = Relu(x); m = Abs(p); q = Neg(m); r = Relu(q); n = Abs(r); y = Neg(n); return y",
        "added m: Abs of p at step 1; added n: Abs of r at step 4");
    assert_changes(before, X "a = Relu(x); b = Neg(a); c = Abs(b); y = Neg(c); return y",
                   "removed c: Relu of b at step 2; added c: Abs of b at step 2");
}

static void test_weights_tell_which_of_several_like_layers_went(void **state)
{
    (void)state;
#define LAYERS "input x: float32[1,16]; const u: float32[16,16]; const w: float32[16,16]; "
    assert_changes(LAYERS "const v: float32[16,16]; a = MatMul(x, u); b = MatMul(a, v);"
                          "y = MatMul(b, w); return y",
                   LAYERS "b = MatMul(x, u); y = MatMul(b, w); return y",
                   "removed b: MatMul of a at step 1; removed v: float32[16,16]");
}

static void test_a_repair_is_its_copy_alone_and_a_moved_copy_shows(void **state)
{
    (void)state;
    const char *fixed = X "t = Neg(x); c = Copy(t); r = Relu(c); y = Add(r, t); return y";
    assert_changes(X "t = Neg(x); r = Relu(t); y = Add(r, t); return y", fixed,
                   "added c: Copy of t at step 1");
    assert_changes(fixed, X "t = Neg(x); c = Copy(t); r = Relu(t); y = Add(r, c); return y",
                   "operand r: slot 0: c -> t; operand y: slot 1: t -> c");
}

static void test_each_kind_of_change_is_named(void **state)
{
    (void)state;
    assert_changes(X "y = my.Op(x, a=0.5, b=[1,2], c=\"s\"); return y",
                   X "y = my.Op(x, a=0.25, b=[1,2], d=3); return y",
                   "attribute y: a: 0.5 -> 0.25; attribute y: c: \"s\" -> unset; "
                   "attribute y: d: unset -> 3");
    assert_changes(X "a = Neg(x); y = Sub(a, x); return y", X "a = Neg(x); y = Sub(x, a); return y",
                   "operand y: slot 0: a -> x; operand y: slot 1: x -> a");
    assert_changes(X "a = Neg(x); b = Abs(x); return a, b", X "b = Abs(x); a = Neg(x); return a, b",
                   "order b: now runs before a");
    assert_changes("opset 13;" X "y = Neg(x); return y",
                   "input i: float32[5]; y = Neg(i); return y, i",
                   "input x: renamed to i; input x: float32[4] -> float32[5]; "
                   "output y: float32[4] -> float32[5]; output i: added, float32[5]; "
                   "opset ai.onnx: 13 -> 18");
}

static void test_bodies_are_compared(void **state)
{
    (void)state;
#define BRANCH(body) \
    X "input c: bool[]; y = If(c, then_branch={" body "}, else_branch={ return x }); return y"
    assert_changes(BRANCH("r = Neg(x); return r"), BRANCH("s = Neg(x); return s"), "");
    assert_changes(BRANCH("r = Neg(x); return r"), BRANCH("r = Neg(x); return x"),
                   "output y: slot 0: r -> x");
}

static void test_a_weight_that_is_no_longer_shared_is_compared_at_each_use(void **state)
{
    (void)state;
    const char *shared = X "const k: float32[1] = [2]; a = Add(x, k); y = Mul(a, k); return y";
    assert_changes(shared, X "a = Add(x, [2.0]); y = Mul(a, [2.0]); return y", "");
    assert_changes(shared, X "a = Add(x, [2.0]); y = Mul(a, [3.0]); return y",
                   "values k: 1 of 1 elements differ, by at most 1 (50% in norm)");
}

static void test_a_changed_weight_is_measured_and_followed_to_the_outputs(void **state)
{
    (void)state;
    for (int64_t watch_bytes = 0; watch_bytes < 2; watch_bytes++) {
        assert_changes(CHAIN("[3, 0, 0, -4]"), CHAIN("[3, 0, 0, -4.5]"),
                       "values k: 1 of 4 elements differ, by at most 0.5 (10% in norm)");
        assert_ok(
            mr_diff_values(&diff, &(mr_diff_options){.watch_bytes = watch_bytes}, &test_error));
        assert_null(diff.not_run);
        assert_int_equal(diff.first.count, 1);
        assert_string_equal(diff.first.items->name, "c");
        assert_int_equal(diff.outputs.count, 1);
        assert_int_equal(diff.outputs.items->distance.differing, 1);
        assert_true(fabs(diff.outputs.items->distance.largest - 0.5) < 1e-5);
    }
}

static void test_a_graph_that_cannot_run_is_still_compared(void **state)
{
    (void)state;
    assert_changes(X "const k: int8[1]; y = my.Op(x, k); return y",
                   X "const k: int8[2]; y = my.Op(x, k); return y", "type k: int8[1] -> int8[2]");
    assert_ok(mr_diff_values(&diff, &(mr_diff_options){0}, &test_error));
    assert_contains(diff.not_run, "Op");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_names_are_no_difference_even_when_swapped),
        cmocka_unit_test(test_an_insertion_is_one_change_whatever_the_names),
        cmocka_unit_test(test_weights_tell_which_of_several_like_layers_went),
        cmocka_unit_test(test_a_repair_is_its_copy_alone_and_a_moved_copy_shows),
        cmocka_unit_test(test_each_kind_of_change_is_named),
        cmocka_unit_test(test_bodies_are_compared),
        cmocka_unit_test(test_a_weight_that_is_no_longer_shared_is_compared_at_each_use),
        cmocka_unit_test(test_a_changed_weight_is_measured_and_followed_to_the_outputs),
        cmocka_unit_test(test_a_graph_that_cannot_run_is_still_compared),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
