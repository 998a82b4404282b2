/* Which failures are one bug, and what a hunt stops drawing. */
#include "tests/support/support.h"

#include "engine/infer/infer.h"
#include "verify/graphs/draw.h"
#include "verify/graphs/operators.h"
#include "verify/graphs/patterns.h"
#include "verify/hunt/duplicates.h"

#define IMAGE "input x: float32[1,4,4,4]; "

static mr_graph *inferred(const char *text)
{
    mr_graph *graph = test_graph("%s", text);
    assert_ok(mr_graph_infer(graph, &test_error));
    return graph;
}

typedef struct guise {
    int bug;
    mr_symptom_kind symptom;
    mr_edit_kind cure;
    const char *graph;
} guise;

static const guise guises[] = {
    {1, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_COPY, IMAGE "t = Flatten(x); y = Relu(t); return t, y"},
    {1, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_COPY, IMAGE "t = MatMul(x, x); y = Tanh(t); return y, t"},
    {2, MR_SYMPTOM_ERROR, MR_EDIT_COPY, IMAGE "t = Add(x, x); y = Relu(t); return t, y"},
    {2, MR_SYMPTOM_ERROR, MR_EDIT_COPY, IMAGE "t = Min(x, x); y = Relu(t); return t, y"},
    {3, MR_SYMPTOM_ERROR, MR_EDIT_COPY, IMAGE "a = Neg(x); b = Neg(x); y = Relu(a); return b, y"},
    {3, MR_SYMPTOM_ERROR, MR_EDIT_COPY, IMAGE "a = Flatten(x); b = Flatten(x); return a, b"},
    {4, MR_SYMPTOM_CRASH, MR_EDIT_DEFAULTS, IMAGE "y = Softmax(x); return y"},
    {4, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_DEFAULTS, IMAGE "y = LogSoftmax(x); return y"},
    {5, MR_SYMPTOM_CRASH, MR_EDIT_NONE, IMAGE "y = Pad(x, [0,0,0,-1,0,0,0,0]); return y"},
    {5, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, IMAGE "y = Pad(x, [0,0,0,0,0,0,-1,1]); return y"},
    {6, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, "input x: int32[4]; y = Abs(x); return y"},
    {6, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, "input x: int64[4,4]; y = MatMul(x, x); return y"},
    {9, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE,
     IMAGE "t = Hardmax(x); y = Slice(t, [0], [4], [3], [2]); return y"},
    {9, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE,
     IMAGE "t = LpNormalization(x); y = MaxPool(t, kernel_shape=[1,1], strides=[2,2]); return y"},
    {7, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, IMAGE "y = Softmax(x, axis=0); return y"},
    {8, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_EXCHANGE,
     IMAGE "t = GlobalMaxPool(x); y = Mul(2.0, t); return y"},
    {8, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE,
     IMAGE "t = GlobalAveragePool(x); y = Sub(2.0, t); return y"},
    {10, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, IMAGE "y = Less(x, x); return y"},
    {11, MR_SYMPTOM_CRASH, MR_EDIT_NONE, IMAGE "y = Sum(x); return y"},
    {11, MR_SYMPTOM_WRONG_VALUES, MR_EDIT_NONE, IMAGE "y = Max(x, x, x); return y"},
};

static void test_guises_of_one_bug_are_merged_and_others_are_not(void **state)
{
    (void)state;
    mr_trial trials[MR_COUNT(guises)];
    mr_failure failures[MR_COUNT(guises)];
    for (size_t i = 0; i < MR_COUNT(guises); i++) {
        mr_graph *graph = inferred(guises[i].graph);
        trials[i] =
            (mr_trial){.graph = graph, .own_graph = graph, .symptom.kind = guises[i].symptom};
        failures[i] =
            (mr_failure){.trial = &trials[i],
                         .cure.edit = {.kind = guises[i].cure, .position = graph->node_count - 1}};
    }
    for (size_t i = 0; i < MR_COUNT(guises); i++)
        for (size_t k = 0; k < MR_COUNT(guises); k++)
            if (mr_same_bug(&failures[i], &failures[k]) != (guises[i].bug == guises[k].bug))
                fail_msg("%s\n%s", guises[i].graph, guises[k].graph);
    for (size_t i = 0; i < MR_COUNT(guises); i++)
        mr_graph_free(trials[i].own_graph);
}

static void test_messages_that_differ_in_one_word_are_of_one_bug(void **state)
{
    (void)state;
    mr_graph *one = inferred(IMAGE "t = Flatten(x); y = Relu(t); return y");
    mr_graph *other = inferred(IMAGE "t = Transpose(x); y = Softmax(t); return y");
    mr_trial a = {.graph = one, .symptom = {MR_SYMPTOM_ERROR, .signature = "bad axis in Relu"}};
    mr_trial b = {.graph = other, .symptom = {MR_SYMPTOM_ERROR, .signature = "bad axis in Max"}};
    assert_true(mr_same_bug(&(mr_failure){.trial = &a}, &(mr_failure){.trial = &b}));
    b.symptom = (mr_symptom){MR_SYMPTOM_ERROR, .signature = "bad size in Max"};
    assert_false(mr_same_bug(&(mr_failure){.trial = &a}, &(mr_failure){.trial = &b}));
    mr_graph_free(one);
    mr_graph_free(other);
}

/* Two bugs of ONNX Runtime 1.32, of which the first has operators of every family in the second. */
static void test_errors_in_other_words_are_not_merged_for_related_operators(void **state)
{
    (void)state;
    mr_graph *one = inferred("input x: float32[3]; p = Pow(x, 2.0); s = Sqrt(p); t = Relu(s);"
                             "y = Div(x, t); return y");
    mr_graph *other = inferred(IMAGE "t = Relu(x); y = Clip(t, 0.0, 6.0); return y");
    mr_trial a = {.graph = one, .symptom = {MR_SYMPTOM_ERROR, .signature = "Invalid model Node"}};
    mr_trial b = {.graph = other, .symptom = {MR_SYMPTOM_ERROR, .signature = "Unexpected type"}};
    assert_false(mr_same_bug(&(mr_failure){.trial = &a}, &(mr_failure){.trial = &b}));
    a.symptom = b.symptom = (mr_symptom){.kind = MR_SYMPTOM_ERROR};
    assert_true(mr_same_bug(&(mr_failure){.trial = &a}, &(mr_failure){.trial = &b}));
    mr_graph_free(one);
    mr_graph_free(other);
}

static int allowed_of_100(mr_odds *odds, const char *text)
{
    mr_graph *graph = inferred(text);
    int count = 0;
    for (int i = 0; i < 100; i++)
        count += mr_odds_allow_node(odds, graph->nodes[0]) && mr_odds_allow_links(odds, graph);
    mr_graph_free(graph);
    return count;
}

static void tell(mr_odds *odds, bool passes, const char *text)
{
    mr_graph *graph = inferred(text);
    for (int i = 0; i < 5; i++) {
        if (passes)
            mr_odds_pass(odds, graph);
        else
            mr_odds_blame(odds, graph, 1);
    }
    mr_graph_free(graph);
}

static void test_only_what_sets_a_failure_apart_is_avoided(void **state)
{
    (void)state;
    const char *const grows = IMAGE "y = Pad(x, [0,0,0,1,0,0,0,0]); return y";
    const char *const chain = IMAGE "t = Neg(x); y = Relu(t); return y";
    mr_odds odds = {0};
    tell(&odds, true, grows);
    tell(&odds, false, IMAGE "y = Pad(x, [0,0,0,-1,0,0,0,0]); return y");
    assert_int_equal(allowed_of_100(&odds, grows), 100);
    assert_in_range(allowed_of_100(&odds, "input x: float32[5]; y = Pad(x, [1,-2]); return y"), 0,
                    10);

    tell(&odds, true, chain);
    tell(&odds, false, IMAGE "t = Neg(x); y = Relu(t); return t, y");
    assert_int_equal(allowed_of_100(&odds, chain), 100);
    assert_in_range(allowed_of_100(&odds, IMAGE "t = Exp(x); y = Abs(t); return t, y"), 0, 10);
    mr_odds_free(&odds);
}

static void test_plain_graphs_keep_to_the_given_operators(void **state)
{
    (void)state;
    const mr_draw_options options = {
        .ops = {(const char *const[]){"Conv", "Add", "Sqrt"}, 3}, .max_steps = 6, .plain = true};
    for (uint64_t seed = 0; seed < 50; seed++) {
        mr_example example;
        assert_ok(mr_example_draw(&example, seed, &options, &test_error));
        for (int i = 0; i < example.graph->node_count; i++) {
            const mr_node *node = example.graph->nodes[i];
            assert_true(mr_node_is(node, "Conv") || mr_node_is(node, "Add") ||
                        mr_node_is(node, "Sqrt"));
        }
        mr_example_free(&example);
    }
}

static void test_every_pattern_can_be_built(void **state)
{
    (void)state;
    for (size_t index = 0; index < mr_pattern_count(); index++) {
        mr_example example;
        assert_ok(mr_example_of_pattern(&example, index, index, &test_error));
        if (!example.graph)
            fail_msg("pattern %zu", index);
        mr_example_free(&example);
    }
}

static void test_a_jump_is_refused_after_rounding(void **state)
{
    (void)state;
    mr_builder b;
    mr_builder_open(&b, 17, 1, &test_error);
    mr_tensor *x = mr_build_input(&b, MR_F32, (mr_shape){1, {8}});
    mr_tensor *exact = mr_build_op(&b, "Relu", x);
    mr_tensor *rounded = mr_build_op(&b, "Relu", mr_build_op(&b, "Tanh", x));
    assert_non_null(rounded);
    assert_non_null(mr_build_op(&b, "Floor", exact));
    assert_null(mr_build_op(&b, "Floor", rounded));
    assert_null(mr_build_node(&b, "Less", MR_TENSORS(x, rounded), ""));
    assert_null(mr_build_node(&b, "Log", MR_TENSORS(x), ""));
    mr_example example;
    assert_ok(mr_builder_finish(&example, &b));
    assert_null(example.graph);
}

/* tract multiplies by the reciprocal, so that its x / x can be just under 1. */
static void test_the_edge_of_a_domain_is_refused_after_rounding(void **state)
{
    (void)state;
    mr_builder b;
    mr_builder_open(&b, 17, 1, &test_error);
    mr_tensor *x = mr_build_input(&b, MR_F32, (mr_shape){1, {8}});
    mr_tensor *one = mr_build_node(&b, "Div", MR_TENSORS(x, x), "");
    assert_null(mr_build_op(&b, "Acosh", one));
    assert_non_null(mr_build_op(&b, "Acosh", mr_build_op(&b, "Exp", one)));
    assert_non_null(mr_build_op(&b, "Acosh", mr_build_op(&b, "Tanh", x))); /* after a Clip */
    mr_example example;
    assert_ok(mr_builder_finish(&example, &b));
}

/* 4^64 wraps to 0, where ONNX Runtime and OpenCV give the least int64. */
static void test_a_product_that_may_overflow_is_refused(void **state)
{
    (void)state;
    mr_builder b;
    mr_builder_open(&b, 17, 1, &test_error);
    mr_tensor *fours = mr_build_weight_in(&b, MR_I64, (mr_shape){2, {16, 4}}, 4, 4);
    assert_null(mr_build_node(&b, "ReduceProd", MR_TENSORS(fours), ""));
    assert_non_null(mr_build_node(&b, "ReduceProd", MR_TENSORS(fours), "axes=1"));
    mr_example example;
    assert_ok(mr_builder_finish(&example, &b));
}

/* A difference that is 0 here may be a rounding error elsewhere, and OpenVINO ranks ties in an
 * order of its own. */
static void test_tiny_divisors_and_ties_are_refused(void **state)
{
    (void)state;
    mr_builder b;
    mr_builder_open(&b, 17, 1, &test_error);
    mr_tensor *x = mr_build_input(&b, MR_F32, (mr_shape){1, {8}});
    mr_tensor *zero = mr_build_node(&b, "Sub", MR_TENSORS(x, x), "");
    mr_tensor *k = mr_build_ints(&b, 1, &(int64_t){3});
    assert_null(mr_build_node(&b, "Div", MR_TENSORS(zero, mr_build_scalar(&b, MR_F32, 1e-5)), ""));
    assert_non_null(mr_build_node(&b, "Div", MR_TENSORS(zero, x), ""));
    mr_draft top = {.op = "TopK", {x, k}, 2, .result_count = 2};
    assert_non_null(mr_build_draft(&b, &top));
    top.operands[0] = mr_build_op(&b, "Sign", x);
    assert_null(mr_build_draft(&b, &top));
    mr_example example;
    assert_ok(mr_builder_finish(&example, &b));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_guises_of_one_bug_are_merged_and_others_are_not),
        cmocka_unit_test(test_messages_that_differ_in_one_word_are_of_one_bug),
        cmocka_unit_test(test_errors_in_other_words_are_not_merged_for_related_operators),
        cmocka_unit_test(test_only_what_sets_a_failure_apart_is_avoided),
        cmocka_unit_test(test_plain_graphs_keep_to_the_given_operators),
        cmocka_unit_test(test_every_pattern_can_be_built),
        cmocka_unit_test(test_a_jump_is_refused_after_rounding),
        cmocka_unit_test(test_the_edge_of_a_domain_is_refused_after_rounding),
        cmocka_unit_test(test_a_product_that_may_overflow_is_refused),
        cmocka_unit_test(test_tiny_divisors_and_ties_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
