/* The nodes that stand for a Copy in an exported model. */
#include "tests/support/rewriting.h"
#include "verify/rewrite/lower_copies.h"

#define COPIED(type) "input x: " type "; c = Copy(x); y = Neg(c); return y"

static mr_graph *graph;
static mr_graph *lowered;

static int release(void **state)
{
    (void)state;
    mr_graph_free(lowered);
    mr_graph_free(graph);
    graph = lowered = NULL;
    return 0;
}

static void assert_lowered(const char *rules, const char *text, const char *outline)
{
    mr_target *target = rewriting_target(rules);
    release(NULL);
    graph = rewriting_graph(text);
    assert_ok(mr_lower_copies(&lowered, graph, target, &test_error));
    assert_contains(rewriting_outline(lowered), outline);
    assert_false(mr_graph_has_copies(lowered));
    assert_int_equal(rewriting_hazards(lowered, target), 0);
    if (graph->main->inputs[0]->value.shape.rank >= 0)
        assert_same_under(graph, lowered, target);
    mr_target_free(target);
}

static int64_t constant(const char *name)
{
    return *(const int64_t *)mr_graph_find_tensor(lowered, name)->value.data;
}

static void test_slice_has_five_operands_and_avoids_the_first_axis(void **state)
{
    (void)state;
    assert_lowered("inplace", COPIED("float32[1,3,2,2]"),
                   "c=Slice(x,c_starts,c_ends,c_axes,c_steps); y=Neg(c)");
    assert_int_equal(constant("c_starts"), 0);
    assert_int_equal(constant("c_ends"), 2147483647);
    assert_int_equal(constant("c_axes"), 1);
    assert_int_equal(constant("c_steps"), 1);
    assert_lowered("inplace", COPIED("float32[3]"), "c=Slice(");
    assert_int_equal(constant("c_axes"), 0);
}

/* SADL takes any other end for a size, and aborts. */
static void test_every_slice_for_sadl_has_the_one_end_that_it_knows(void **state)
{
    (void)state;
    assert_lowered("sadl-v9",
                   "input x: float32[1,3,2,2]; c = Copy(x); d = Copy(x); y = Add(c, d); return y",
                   "d=Slice(x,");
    assert_int_equal(constant("d_ends"), 2147483647);
}

static void test_slice_reaches_the_end_of_a_huge_axis(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("inplace");
    release(NULL);
    graph = rewriting_graph(COPIED("float32[3000000000]"));
    assert_ok(mr_lower_copies(&lowered, graph, target, &test_error));
    assert_int_equal(constant("c_ends"), 3000000000);
    mr_target_free(target);
}

static void test_old_opsets_use_attributes(void **state)
{
    (void)state;
    assert_lowered("inplace", "opset 9;" COPIED("float32[2,3]"), "c=Slice(x);");
    assert_int_equal(lowered->nodes[0]->opset, 9);
    assert_lowered("inplace", "opset 6;" COPIED("float32[]"),
                   "c_lifted=Unsqueeze(x); c_whole=Slice(c_lifted); c=Squeeze(c_whole);");
    assert_lowered("inplace", "opset 12;" COPIED("float32[]"),
                   "c_lifted=Unsqueeze(x); c_whole=Slice(c_lifted,c_starts,");
}

static void test_scalar_or_unknown_rank_gets_an_axis_first(void **state)
{
    (void)state;
    assert_lowered("inplace", COPIED("float32[]"), "c_lifted=Unsqueeze(x,c_axes); c_whole=Slice(");
    assert_lowered("inplace", COPIED("float32"), "c=Squeeze(c_whole,c_axes3);");
}

static void test_target_chooses_the_operator(void **state)
{
    (void)state;
    assert_lowered("'copy': 'Concat'," RULES(OVERWRITE("'Neg'")), COPIED("float32[2]"),
                   "c=Concat(x);");
    assert_lowered("'copy': 'Identity'," RULES(OVERWRITE("'Neg'")), COPIED("float32[]"),
                   "c=Identity(x);");
}

static void test_spelling_that_is_a_view_is_not_used(void **state)
{
    (void)state;
    assert_lowered(RULES(OVERWRITE("'Neg'") "," VIEW("'Slice'")), COPIED("float32[2]"),
                   "c=Concat(x);");
    assert_lowered("'copy': 'Identity'," RULES(OVERWRITE("'Neg'") "," VIEW("'Identity'")),
                   COPIED("float32[2]"), "c=Slice(");
}

static void test_broadcast_is_followed_by_a_copy_if_it_may_be_a_view(void **state)
{
    (void)state;
    assert_lowered("inplace", "input x: float32[3]; c = Copy(x, shape=[2,3]); y = Neg(c); return y",
                   "c=Expand(x,c_shape); y=Neg(c)");
    const char *rules = RULES(OVERWRITE("'Neg'") "," VIEW("'Expand'"));
    assert_lowered(rules, "input x: float32[3]; c = Copy(x, shape=[2,3]); y = Neg(c); return y",
                   "c_expanded=Expand(x,c_shape); c=Slice(c_expanded,");
    assert_lowered(
        rules, "input x: float32[3]; input z: float32[N,3]; c = Copy(x, z); y = Neg(c); return y",
        "c_shape=Shape(z); c_expanded=Expand(x,c_shape); c=Slice(c_expanded,");
    assert_lowered(
        rules, "opset 7; input x: float32[3,1]; c = Copy(x, shape=[2,3,4]); y = Neg(c); return y",
        "c_ranked=Unsqueeze(x); c_expanded=Tile(c_ranked,c_repeats); c=Slice(c_expanded)");
}

static void test_sadl_gets_identity_before_the_other_readers_at_other_ranks(void **state)
{
    (void)state;
    assert_lowered("sadl-v9",
                   "input x: float32[2,3]; t = Tanh(x); c = Copy(t); a = Relu(c); b = Tanh(t); "
                   "return a, b",
                   "t=Tanh(x); c=Identity(t); a=Relu(t); b=Tanh(c); return a,b");
    assert_lowered("sadl",
                   "input x: float32[2,3]; t = Tanh(x); c = Copy(t); a = Relu(c); return a, t",
                   "c=Tanh(x); t=Identity(c); a=Relu(c); return a,t");
}

static void assert_lowered_in(const char *format, const char *text, const char *outline)
{
    mr_target *target = rewriting_target("none");
    release(NULL);
    graph = rewriting_graph(text);
    graph->format = format;
    assert_ok(mr_lower_copies(&lowered, graph, target, &test_error));
    assert_string_equal(rewriting_outline(lowered), outline);
    assert_string_equal(lowered->nodes[0]->domain, format);
    mr_target_free(target);
}

static void test_other_formats_use_their_own_operators(void **state)
{
    (void)state;
    assert_lowered_in("sadl", COPIED("float32[1,2,2,3]"), "c=Slice(x); y=Neg(c); return y");
    assert_int_equal(mr_node_attr(lowered->nodes[0], "bounds")->count, 6);
    assert_lowered_in("sadl", COPIED("float32[2,2,2,3]"), "c=Identity(x); y=Neg(x); return y");
    assert_lowered_in("tflite", COPIED("int32[3]"), "c=CONCATENATION(x); y=Neg(c); return y");
    assert_lowered_in("tflite", COPIED("int32[]"),
                      "c_lifted=RESHAPE(x); c_whole=CONCATENATION(c_lifted); c=RESHAPE(c_whole); "
                      "y=Neg(c); return y");
}

static void test_lasting_spellings_stand_in_for_each_other(void **state)
{
    (void)state;
    assert_lowered("'copy': 'Max'," RULES(OVERWRITE("'Neg'")), COPIED("float32[]"), "c=Max(x,x);");
    assert_lowered("'copy': 'Max'," RULES(OVERWRITE("'Neg', 'Max'")), COPIED("float32[1,N]"),
                   "c=Slice(c_reversed,");
    assert_int_equal(constant("c_axes"), 1);
    assert_int_equal(constant("c_steps"), -1);
    assert_lowered("'copy': 'Reverse'," RULES(OVERWRITE("'Neg'") "," VIEW("'Slice'")),
                   COPIED("float32[2]"), "c=Max(x,x);");
}

static void test_copy_of_what_folds_depends_on_the_smallest_input(void **state)
{
    (void)state;
    const char *text =
        "input x: float32[9]; input u: int8[2]; input e: float32[0]; const w: float32[9];"
        "k = Abs(w); c = Copy(k); n = Neg(c); d = Copy(x); m = Neg(d); return n, m, k";
    assert_lowered("'folds_constants': true," RULES(OVERWRITE("'Neg'")), text,
                   "c=Gather(c_list,c_zero); n=Neg(c); d=Slice(x,");
    assert_contains(rewriting_outline(lowered), "c_first=Slice(u,");
    assert_lowered(
        "'folds_constants': true," RULES(OVERWRITE("'Neg'") "," VIEW("'Gather', 'Unsqueeze'")),
        text, "c=Slice(c_unfolded,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slice_has_five_operands_and_avoids_the_first_axis),
        cmocka_unit_test(test_every_slice_for_sadl_has_the_one_end_that_it_knows),
        cmocka_unit_test(test_slice_reaches_the_end_of_a_huge_axis),
        cmocka_unit_test(test_old_opsets_use_attributes),
        cmocka_unit_test(test_scalar_or_unknown_rank_gets_an_axis_first),
        cmocka_unit_test(test_target_chooses_the_operator),
        cmocka_unit_test(test_spelling_that_is_a_view_is_not_used),
        cmocka_unit_test(test_broadcast_is_followed_by_a_copy_if_it_may_be_a_view),
        cmocka_unit_test(test_sadl_gets_identity_before_the_other_readers_at_other_ranks),
        cmocka_unit_test(test_other_formats_use_their_own_operators),
        cmocka_unit_test(test_lasting_spellings_stand_in_for_each_other),
        cmocka_unit_test(test_copy_of_what_folds_depends_on_the_smallest_input),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
