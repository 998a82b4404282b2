/* What inference finds out, what it leaves open, and when it refuses. */
#include <string.h>

#include "engine/infer/infer.h"
#include "tests/support/runs.h"

static const mr_array *value_of(const mr_graph *graph, const char *name)
{
    return &mr_graph_find_tensor(graph, name)->value;
}

/* A type with the file's names for symbols and ? for those that were made up. */
static void assert_type(const mr_graph *graph, const char *name, const char *expected)
{
    const mr_array *value = value_of(graph, name);
    mr_text text = {0};
    mr_text_format(&text, "%s[%s", mr_dtype_name(value->dtype), value->shape.rank < 0 ? "..." : "");
    for (int i = 0; i < value->shape.rank; i++) {
        const int64_t dim = value->shape.dims[i];
        const char *symbol = mr_graph_symbol_name(graph, dim);
        mr_text_add(&text, i ? "," : "");
        if (dim >= 0)
            mr_text_format(&text, "%d", (int)dim);
        else
            mr_text_add(&text, symbol ? symbol : "?");
    }
    mr_text_add(&text, "]");
    assert_string_equal(mr_text_string(&text), expected);
    mr_text_free(&text);
}

static void assert_y(const char *text, const char *expected)
{
    mr_graph *graph = inferred_graph(text);
    assert_type(graph, "y", expected);
    mr_graph_free(graph);
}

static void assert_refused(const char *text, const char *words)
{
    mr_graph *graph = test_graph("%s", text);
    assert_fails(mr_graph_infer(graph, &test_error), MR_INVALID, words);
    mr_graph_free(graph);
}

static void test_equal_unknowns_stay_equal(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input x: float32[?,?]; input z: float32[?,?];"
                                     "a = Neg(x); y = Add(a, x); o = Add(x, z); return y, o");
    assert_true(mr_shape_same(&value_of(graph, "y")->shape, &value_of(graph, "x")->shape));
    assert_false(mr_shape_same(&value_of(graph, "o")->shape, &value_of(graph, "x")->shape));
    assert_int_not_equal(value_of(graph, "x")->shape.dims[0], value_of(graph, "x")->shape.dims[1]);
    mr_graph_free(graph);
}

static void test_small_results_are_folded_and_large_ones_are_not(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input x: float32[2,3,400]; s = Shape(x); h = Div(s, 2);"
                                     "const k: float32[1,1,1]; slow = LRN(k, size=2000000000);"
                                     "big = ConstantOfShape(s); bad = Div(s, 0); return h");
    assert_array(value_of(graph, "h"), "int64[3] = [1, 1, 200]");
    assert_type(graph, "big", "float32[2,3,400]");
    assert_null(value_of(graph, "big")->data);
    assert_null(value_of(graph, "slow")->data);
    assert_type(graph, "bad", "int64[3]");
    assert_null(value_of(graph, "bad")->data);
    mr_graph_free(graph);
}

#define SIZES                                                                             \
    "input x: float32[N,S,384]; s = Shape(x); n0 = Gather(s, 0); n = Unsqueeze(n0, [0]);" \
    "q = Slice(s, [1], [2]);"

static void test_open_sizes_are_followed_through_shape_arithmetic(void **state)
{
    (void)state;
    assert_y(SIZES "t = Concat(n, q, [-1, 32], axis=0); y = Reshape(x, t); return y",
             "float32[N,S,12,32]");
    assert_y(SIZES "t = Concat(n, [-1, 12, 32], axis=0); y = Reshape(x, t); return y",
             "float32[N,S,12,32]");
    assert_y(SIZES "m = Mul(n, q); c = Slice(s, [2], [3]); h = Div(c, 2);"
                   "t = Concat(m, [2], h, axis=0); y = Reshape(x, t); return y",
             "float32[?,2,192]");
    assert_y(SIZES "t = Concat(q, n, axis=0); i = Cast(t, to=6); l = Cast(i, to=7);"
                   "y = ConstantOfShape(l); return y",
             "float32[S,N]");
    assert_y(SIZES "const k: float32[1,5]; t = Concat(n, [-1], axis=0); e = Equal(t, [-1, -1]);"
                   "w = Where(e, [1, 1], t); y = Expand(k, w); return y",
             "float32[N,5]");
    assert_y(SIZES "y = Range(0, n0, 1); return y", "int64[N]");
}

static void test_arithmetic_that_may_be_negative_is_not_taken_for_a_size(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph(SIZES "d = Sub(n, q); e = Equal(d, [-1]); f = Equal(n, q);"
                                           "return e, f");
    assert_null(value_of(graph, "e")->data);
    assert_null(value_of(graph, "f")->data);
    mr_graph_free(graph);
}

static void test_declarations_stand_in_for_unknown_operators(void **state)
{
    (void)state;
    assert_y("input x: float32[N,4]; u = com.example.Op(x); declare u: float16[N,7];"
             "y = Neg(u); return y",
             "float16[N,7]");
    assert_y("input x: float32[4]; u = com.example.Op(x); y = Neg(u); return y", "unknown[...]");
}

static void test_a_wrong_declaration_refuses_nothing(void **state)
{
    (void)state;
    assert_y("input x: float32[2,4]; y = Neg(x); declare y: int8[9]; return y", "float32[2,4]");
    assert_y("input x: float32[4]; u = com.example.Op(x); declare u: float32[3];"
             "y = Add(u, x); return y",
             "float32[...]");
    assert_y("input x: float32[N,4]; input t: int64[2]; y = Reshape(x, t);"
             "declare y: float32[1,4]; return y",
             "float32[?,?]");
    assert_y("input x: float32[N,4]; input t: int64[2]; y = Reshape(x, t);"
             "declare y: float32[N,4]; return y",
             "float32[N,4]");
}

static void test_nodes_that_cannot_work_are_named(void **state)
{
    (void)state;
    assert_refused("input x: float32[2]; input z: float32[3]; sum = Add(x, z); return sum",
                   "node sum (Add): shapes [2] and [3] do not broadcast");
    assert_refused("input x: float32[2]; y = Add(x); return y", "operand 1 is missing");
    assert_refused("input x: float32[2]; y = Neg(x, x); return y", "takes at most 1");
    assert_refused("input x: float32[2]; y, z = Neg(x); return y", "gives at most 1");
    assert_refused("input x: float32[2]; y = Concat(x, _, axis=0); return y", "1 is missing");
    mr_graph *graph = test_graph("input x: float32[2]; a, b = Split(x, [1, 1]); return x");
    graph->nodes[0]->output_count = 0;
    assert_fails(mr_graph_infer(graph, &test_error), MR_INVALID, "has no result");
    mr_graph_free(graph);
    assert_refused("input c: bool[]; y = If(c, then_branch={ return c }); return y", "else_branch");
}

static void test_nothing_rests_on_a_replaceable_constant(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[6]; const t: int64[2] = [2, 3];"
                                 "y = Reshape(x, t); return y");
    mr_graph_find_tensor(graph, "t")->replaceable = true;
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_type(graph, "y", "float32[?,?]");
    mr_graph_free(graph);
}

static mr_status infer_bound(mr_graph **graph, mr_binding binding)
{
    mr_graph_free(*graph);
    *graph = test_graph("input x: float32[N,3,?]; input z: float32[N]; y = Neg(z); return y");
    assert_true(mr_graph_bind(*graph, &binding));
    return mr_graph_infer(*graph, &test_error);
}

static void test_bindings_reach_every_use_of_a_symbol(void **state)
{
    (void)state;
    mr_graph *graph = NULL;
    assert_ok(infer_bound(&graph, (mr_binding){"N", false, {1, {5}}}));
    assert_type(graph, "x", "float32[5,3,?]");
    assert_ok(infer_bound(&graph, (mr_binding){"x", true, {3, {2, 3, 9}}}));
    assert_type(graph, "x", "float32[2,3,9]");
    assert_type(graph, "y", "float32[2]");
    assert_true(mr_graph_bind(graph, &(mr_binding){"N", false, {1, {5}}}));
    assert_fails(mr_graph_infer(graph, &test_error), MR_INVALID, "N cannot be both");
    assert_fails(infer_bound(&graph, (mr_binding){"M", false, {1, {5}}}), MR_INVALID,
                 "no dimension named M; it has N");
    assert_fails(infer_bound(&graph, (mr_binding){"q", true, {1, {5}}}), MR_INVALID, "it has x, z");
    assert_fails(infer_bound(&graph, (mr_binding){"x", true, {3, {2, 4, 9}}}), MR_INVALID,
                 "cannot have the shape [2,4,9]");
    mr_graph_free(graph);
}

static void test_branches_are_merged_and_an_invalid_one_is_ignored(void **state)
{
    (void)state;
    assert_y("input c: bool[]; input x: float32[2,3]; y = If(c, then_branch={ return x },"
             "else_branch={ d = Concat(x, x, axis=1); return d }); return y",
             "float32[2,?]");
    assert_y("input c: bool[]; input x: float32[2,3]; y = If(c, then_branch={ return x },"
             "else_branch={ d = Squeeze(x, [0]); return d }); return y",
             "float32[2,3]");
}

#define LOOP_HEAD "input i: int64[]; input c: bool[]; input v: float32;"

static void test_loops_keep_the_sizes_that_hold_in_every_round(void **state)
{
    (void)state;
    mr_graph *graph =
        inferred_graph("input x: float32[2,3]; y, all = Loop(4, _, x, body={" LOOP_HEAD
                       "d = Concat(v, x, axis=0); return c, d, x }); return y, all");
    assert_type(graph, "y", "float32[?,3]");
    assert_type(graph, "all", "float32[4,2,3]");
    mr_graph_free(graph);
}

static void test_deeply_nested_loops_do_not_take_exponential_time(void **state)
{
    (void)state;
    mr_text text = {0};
    mr_text_add(&text, "input v: float32[1,1,1];");
    for (int i = 0; i < 30; i++)
        mr_text_add(&text, "const k: float32[1,1,1]; y = Loop(2, _, k, body={" LOOP_HEAD);
    mr_text_add(&text, "y = Neg(v);");
    for (int i = 0; i < 30; i++)
        mr_text_add(&text,
                    "d = Concat(v, v, axis=0); e = Transpose(d, perm=[1,2,0]); return c, e });");
    mr_text_add(&text, "return y");
    mr_graph *graph = inferred_graph(mr_text_string(&text));
    assert_false(mr_shape_known(&graph->main->outputs[0]->value.shape));
    mr_graph_free(graph);
    mr_text_free(&text);
}

static void test_each_lack_is_listed_once(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph(
        "input x: float32[2]; input b: bool[2]; p = com.example.Op(x); q = com.example.Op(x);"
        "r = Neg(x, colour=1); s = Neg(b); t = Flatten(x, axis=0.5); opset 99; u = Neg(x);"
        "opset 9; v = Range(0, 1, 1); return p");
    mr_text lacks = {0};
    mr_graph_unsupported(&lacks, graph);
    assert_string_equal(mr_text_string(&lacks), "operator com.example.Op\n"
                                                "Neg: attribute colour\n"
                                                "Neg: type bool\n"
                                                "Flatten: attribute axis of an unexpected type\n"
                                                "opset 99 (the newest known is 29)\n"
                                                "operator Range at opset 9 (too old)\n");
    mr_text_free(&lacks);
    mr_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_equal_unknowns_stay_equal),
        cmocka_unit_test(test_small_results_are_folded_and_large_ones_are_not),
        cmocka_unit_test(test_open_sizes_are_followed_through_shape_arithmetic),
        cmocka_unit_test(test_arithmetic_that_may_be_negative_is_not_taken_for_a_size),
        cmocka_unit_test(test_declarations_stand_in_for_unknown_operators),
        cmocka_unit_test(test_a_wrong_declaration_refuses_nothing),
        cmocka_unit_test(test_nodes_that_cannot_work_are_named),
        cmocka_unit_test(test_nothing_rests_on_a_replaceable_constant),
        cmocka_unit_test(test_bindings_reach_every_use_of_a_symbol),
        cmocka_unit_test(test_branches_are_merged_and_an_invalid_one_is_ignored),
        cmocka_unit_test(test_loops_keep_the_sizes_that_hold_in_every_round),
        cmocka_unit_test(test_deeply_nested_loops_do_not_take_exponential_time),
        cmocka_unit_test(test_each_lack_is_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
