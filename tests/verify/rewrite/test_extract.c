/* What an extract takes along, and what it makes of the tensors at the cut. */
#include "engine/infer/infer.h"
#include "tests/support/rewriting.h"
#include "verify/rewrite/extract.h"

static mr_graph *graph;
static mr_graph *part;

static int release(void **state)
{
    (void)state;
    mr_graph_free(part);
    mr_graph_free(graph);
    graph = part = NULL;
    return 0;
}

/* Either name may be NULL. */
static mr_status cut_between(const char *from, const char *to)
{
    const mr_tensor *input = from ? mr_graph_find_tensor(graph, from) : NULL;
    const mr_tensor *output = to ? mr_graph_find_tensor(graph, to) : NULL;
    const mr_cut cut = {.from = &input, .from_count = !!from, .to = &output, .to_count = !!to};
    mr_graph_free(part);
    part = NULL;
    return mr_extract_graph(&part, graph, &cut, &test_error);
}

static void test_shared_tensor_is_cloned_once_and_its_weight_is_borrowed(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "a = MatMul(t, w); b = Add(a, w); y = Mul(b, t); return y");
    assert_ok(cut_between("t", NULL));
    assert_string_equal(rewriting_outline(part), "a=MatMul(t,w); b=Add(a,w); y=Mul(b,t); return y");
    assert_int_equal(part->tensor_count, 5);
    assert_ptr_equal(mr_graph_find_tensor(part, "w")->weight.memory,
                     mr_graph_find_tensor(graph, "w")->weight.memory);
}

static void test_what_follows_from_constants_comes_along(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "k = Constant(value=float32[1] = [2.5]); s = Mul(w, k); "
                                   "y = Add(t, s); z = Neg(x); return y, z");
    assert_ok(cut_between("t", NULL));
    assert_string_equal(rewriting_outline(part), "k=Constant(); s=Mul(w,k); y=Add(t,s); return y");
    assert_ok(cut_between(NULL, "z"));
    assert_string_equal(rewriting_outline(part), "z=Neg(x); return z");
}

static void test_constant_at_the_cut_becomes_an_input(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "y = Neg(w); return y, t");
    assert_ok(cut_between("w", "y"));
    assert_int_equal(part->main->input_count, 1);
    assert_int_equal(mr_graph_weight_bytes(part), 0);
    assert_string_equal(mr_array_label(&part->main->outputs[0]->value).text, "float32[4,4]");
}

static void test_bodies_come_along_and_their_captures_count(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "const c: bool[] = [1]; u = Neg(t); y = If(c, then_branch={ "
                                   "const k: float32[1]; a = Add(u, k); return a }, "
                                   "else_branch={ b = Abs(t); return b }); return y");
    assert_ok(cut_between("t", NULL));
    assert_string_equal(rewriting_outline(part),
                        "u=Neg(t); y=If(c){a=Add(u,k); return a}{b=Abs(t); return b}; return y");
    assert_fails(cut_between("u", NULL), MR_INVALID, "misses 't' (computed from input 'x')");
    assert_fails(cut_between(NULL, "a"), MR_INVALID, "in a body of 'y'");
}

static void test_node_that_is_kept_loses_a_result_at_the_cut(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "a, b = Split(t, [2, 2]); y = Add(a, b); return y");
    const mr_tensor *from[] = {mr_graph_find_tensor(graph, "t"), mr_graph_find_tensor(graph, "b")};
    assert_ok(
        mr_extract_graph(&part, graph, &(mr_cut){.from = from, .from_count = 2}, &test_error));
    assert_contains(rewriting_outline(part), "a,b_unused=Split(t,");
    assert_int_equal(part->main->input_count, 2);
}

static void test_symbols_stay_and_bound_ones_become_sizes(void **state)
{
    release(state);
    graph = rewriting_graph("input x: float32[N,4]; t = Neg(x); y = Abs(t); return y");
    assert_ok(cut_between("t", NULL));
    assert_string_equal(mr_graph_symbol_name(part, part->main->inputs[0]->value.shape.dims[0]),
                        "N");
    assert_true(mr_graph_bind(graph, &(mr_binding){.name = "N", .shape = {1, {3}}}));
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(cut_between(NULL, "t"));
    assert_int_equal(part->main->inputs[0]->value.shape.dims[0], 3);
}

static void test_cut_that_cannot_be_a_model_is_refused(void **state)
{
    release(state);
    graph = rewriting_graph(WITH_T "u = com.example.Op(t); y = Neg(u); z = Abs(w); return y, z");
    assert_fails(cut_between("u", "y"), MR_UNSUPPORTED, "'u', whose type is not known");
    assert_fails(cut_between("t", "z"), MR_INVALID, "starts at 't', which its outputs do not need");
}

static void test_size_left_from_a_sample_input_is_not_fixed_at_the_cut(void **state)
{
    release(state);
    graph = rewriting_graph("input x: float32[N,4]; t = com.example.Op(x); declare t: "
                            "float32[1,4]; y = Neg(t); return y");
    assert_ok(cut_between("t", NULL));
    assert_int_equal(part->main->inputs[0]->declared->shape.dims[0], MR_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_shared_tensor_is_cloned_once_and_its_weight_is_borrowed),
        cmocka_unit_test(test_what_follows_from_constants_comes_along),
        cmocka_unit_test(test_constant_at_the_cut_becomes_an_input),
        cmocka_unit_test(test_bodies_come_along_and_their_captures_count),
        cmocka_unit_test(test_node_that_is_kept_loses_a_result_at_the_cut),
        cmocka_unit_test(test_symbols_stay_and_bound_ones_become_sizes),
        cmocka_unit_test(test_cut_that_cannot_be_a_model_is_refused),
        cmocka_unit_test(test_size_left_from_a_sample_input_is_not_fixed_at_the_cut),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
