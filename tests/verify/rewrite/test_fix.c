/* Where fix puts its copies, and that it keeps its promises each time. */
#include "engine/infer/infer.h"
#include "tests/support/rewriting.h"
#include "verify/rewrite/clone.h"
#include "verify/rewrite/commit.h"
#include "verify/rewrite/fix.h"
#include "verify/rewrite/lower_copies.h"

static size_t hazards_of_either_form(const mr_graph *graph, const mr_target *target)
{
    mr_graph *lowered = NULL;
    assert_ok(mr_lower_copies(&lowered, graph, target, &test_error));
    const size_t count = rewriting_hazards(graph, target) + rewriting_hazards(lowered, target);
    mr_graph_free(lowered);
    return count;
}

static mr_status clone_if_wanted(mr_cloner *cloner, mr_block *block, const mr_node *node,
                                 mr_error *err)
{
    return cloner->tensors[node->outputs[0]->id] ? mr_clone_node(cloner, block, node, err) : MR_OK;
}

/* Tries the graph without each copy in turn, which is what fix avoids doing. */
static void assert_every_copy_is_needed(const mr_graph *graph, const mr_target *target)
{
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *copy = graph->nodes[position];
        if (!mr_node_is_copy(copy))
            continue;
        mr_cloner cloner;
        mr_graph *without = NULL;
        bool wanted[512];
        assert_in_range(graph->tensor_count, 1, MR_COUNT(wanted));
        for (int id = 0; id < graph->tensor_count; id++)
            wanted[id] = id != copy->outputs[0]->id;
        assert_ok(mr_cloner_open(&cloner, graph, wanted, &test_error));
        cloner.visit = clone_if_wanted;
        cloner.reads[copy->outputs[0]->id] = cloner.tensors[copy->inputs[0]->id];
        assert_ok(mr_clone_block(&cloner, cloner.to->main, graph->main, &test_error));
        assert_ok(mr_cloner_close(&without, &cloner, mr_cloner_finish(&cloner, &test_error)));
        assert_true(rewriting_hazards(without, target) || hazards_of_either_form(without, target));
        mr_graph_free(without);
    }
}

/* `outline` is a part of the repaired graph's. */
static void assert_fixed(const char *rules, const char *text, size_t copies, const char *outline)
{
    mr_target *target = rewriting_target(rules);
    mr_graph *graph = rewriting_graph(text);
    mr_graph *lowered = NULL;
    mr_rewrite fix;
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    assert_int_equal(fix.obstacle_count, 0);
    assert_contains(rewriting_outline(fix.graph), outline);
    assert_int_equal(fix.copy_count, copies);
    assert_int_equal(hazards_of_either_form(fix.graph, target), 0);
    assert_every_copy_is_needed(fix.graph, target);
    assert_same_under(graph, fix.graph, target);
    assert_ok(mr_lower_copies(&lowered, fix.graph, target, &test_error));
    assert_same_under(graph, lowered, target);
    mr_graph_free(lowered);
    mr_rewrite_free(&fix);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void assert_beyond_repair(const char *rules, const char *text, const char *kind,
                                 const char *reason)
{
    mr_target *target = rewriting_target(rules);
    mr_graph *graph = rewriting_graph(text);
    mr_rewrite fix;
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    assert_null(fix.graph);
    assert_int_equal(fix.obstacle_count, 1);
    assert_string_equal(fix.obstacles[0].kind, kind);
    assert_string_equal(fix.obstacles[0].writer, "y");
    assert_string_equal(fix.obstacles[0].tensor, "t");
    assert_contains(fix.obstacles[0].reason, reason);
    mr_rewrite_free(&fix);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_copy_goes_just_before_the_writer(void **state)
{
    (void)state;
    assert_fixed("inplace", WITH_T "a = Neg(t); b = Tanh(t); y = Add(a, b); return y", 1,
                 "t=MatMul(x,w); t_copy=Copy(t); a=Neg(t_copy); b=Tanh(t); y=Add(a,b); return y");
    assert_fixed("inplace", WITH_T "a = Neg(t); y = Tanh(a); return y", 0, "a=Neg(t)");
}

static void test_siblings_need_two_copies_in_any_order(void **state)
{
    (void)state;
    assert_fixed("'order': 'any'," RULES(OVERWRITE("'Neg', 'Tanh'")),
                 WITH_T "a = Neg(t); b = Tanh(t); y = Add(a, b); return y", 2, "b=Tanh(t_copy2)");
}

static void test_names_never_collide(void **state)
{
    (void)state;
    assert_fixed("inplace",
                 WITH_T "t_copy = Neg(t); t_copy2_starts = Tanh(t); "
                        "y = Add(t_copy, t_copy2_starts); return y",
                 1, "t_copy2=Copy(t); t_copy=Neg(t_copy2)");
}

static void test_needless_copy_is_pruned(void **state)
{
    (void)state;
    /* Both writers have a hazard, as Neg's result keeps the expanded layout. */
    assert_fixed(RULES(OVERWRITE("'Neg', 'Tanh'") "," VIEW("'Expand'")),
                 WITH_T
                 "r = ReduceMean(t); e = Expand(r, [4, 4]); a = Neg(e); y = Tanh(a); return y",
                 1, "e_copy=Copy(e); a=Neg(e_copy); y=Tanh(a)");
}

static void test_copy_that_turns_a_reshape_into_a_view_needs_another_round(void **state)
{
    (void)state;
    /* Reshape must copy the transposed a, until a copy has made that dense. */
    assert_fixed(RULES(OVERWRITE("'Neg', 'Tanh'") "," VIEW("'Transpose', 'Reshape'")),
                 WITH_T "v = Transpose(t); a = Neg(v); r = Reshape(a, [16]); y = Tanh(r); "
                        "return y, a, t",
                 2, "r_copy=Copy(r)");
}

static void test_guard_decides_otherwise_after_a_copy(void **state)
{
    (void)state;
    assert_fixed("sadl-v9",
                 "input x: float32[1,2,2,2]; t = Sigmoid(x); a = Relu(t); b = LeakyRelu(t); "
                 "c = Tanh(t); y = Concat(a, b, c, axis=1); return y",
                 2, "b=LeakyRelu(t_copy");
}

static void test_each_operand_that_may_be_overwritten_gets_a_copy(void **state)
{
    (void)state;
    assert_fixed(
        "'rules': [{'ops': ['Add'], 'effect': 'overwrite', 'input': 'any', 'when': 'fits'}]",
        "input p: float32[P]; input q: float32[Q]; y = Add(p, q); return y", 2,
        "y=Add(p_copy,q_copy)");
}

static void test_small_operand_is_copied_to_full_size(void **state)
{
    (void)state;
    const char *rules = RULES(OVERWRITE("'Sub'"));
    assert_fixed(rules, WITH_T "r = ReduceMean(t); y = Sub(r, t); return y", 1, "r_copy=Copy(r);");
    assert_fixed(rules, "opset 7;" WITH_T "r = ReduceMean(t, keepdims=0); y = Sub(r, t); return y",
                 1, "r_copy=Copy(r);");
    assert_fixed(rules,
                 "input x: float32[N,4]; t = Abs(x); r = ReduceMean(t); y = Sub(r, t); return y", 1,
                 "r_copy=Copy(r,t);");
}

static void test_bound_size_is_not_baked_into_a_copy(void **state)
{
    (void)state;
    mr_target *target = rewriting_target(RULES(OVERWRITE("'Sub'")));
    mr_graph *graph =
        test_graph("input x: float32[N,4]; t = Abs(x); r = ReduceMean(t); y = Sub(r, t); return y");
    mr_rewrite fix;
    assert_true(mr_graph_bind(graph, &(mr_binding){.name = "N", .shape = {1, {3}}}));
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    assert_contains(rewriting_outline(fix.graph), "r_copy=Copy(r,t);");
    assert_int_equal(fix.copied_bytes, 3 * 4 * sizeof(float));
    mr_rewrite_free(&fix);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_taken_operand_that_stands_twice(void **state)
{
    (void)state;
    assert_fixed(RULES("{'ops': ['Mul'], 'effect': 'take'}"), WITH_T "y = Mul(t, t); return y", 1,
                 "y=Mul(t_copy,t)");
}

static void test_copy_stays_inside_a_body(void **state)
{
    (void)state;
    assert_fixed("inplace",
                 WITH_T "const n: int64[] = [3]; y = Loop(n, _, body={ input i: int64[]; "
                        "input c: bool[]; d = Identity(c); a = Neg(t); return d, a }); return y",
                 1, "{d=Identity(c); t_copy=Copy(t); a=Neg(t_copy); return d,a}");
    assert_fixed("inplace",
                 WITH_T "const c: bool[] = [1]; y = If(c, then_branch={ a = Neg(t); return a }, "
                        "else_branch={ b = MatMul(t, w); return b }); z = Tanh(t); return y, z",
                 1, "{t_copy=Copy(t); a=Neg(t_copy); return a}");
}

static void test_only_the_conflicting_parts_of_a_concat_are_copied(void **state)
{
    (void)state;
    assert_fixed(RULES("{'ops': ['Concat'], 'effect': 'place'}"),
                 WITH_T "u = Neg(t); v = Abs(t); a = Concat(t, u, axis=0); "
                        "b = Concat(t, v, x, axis=0); return a, b",
                 2, "b=Concat(t_copy,v,x_copy)");
}

static void test_many_writers_of_one_tensor_and_of_a_chain(void **state)
{
    (void)state;
    assert_fixed("inplace",
                 WITH_T "a = Neg(t); v = Flatten(t); b = Abs(v); c = Relu(t); d = Tanh(b); "
                        "e = Sigmoid(b); f = Neg(e); y = Sum(a, c, d, e, f); return y",
                 4, "c=Relu(t);");
}

/* Each of 40 writers has a view of t and then a Softmax, unless all go into one Concat. */
static void assert_fan_fixed(const char *target, const char *view, const char *writer, bool joined,
                             size_t copies)
{
    enum {
        WRITERS = 40
    };
    mr_text text = {0};
    mr_text_add(&text, "input x: float32[1,2,2,2]; s = Softmax(x); t = Reshape(s, [1,2,2,2]);");
    for (int i = 0; i < WRITERS; i++)
        mr_text_format(&text, "v%d = %s; w%d = %s(v%d, x); y%d = %s(w%d);", i, view, i, writer, i,
                       i, joined ? "Relu" : "Softmax", i);
    mr_text_add(&text, joined ? "y = Concat(" : "return ");
    for (int i = 0; i < WRITERS; i++)
        mr_text_format(&text, "%sy%d", i ? ", " : "", i);
    mr_text_add(&text, joined ? ", axis=1); return y" : "");
    assert_fixed(target, mr_text_string(&text), copies, "v0_copy=Copy(v0)");
    mr_text_free(&text);
}

static void test_copies_that_share_a_trial_under_guards_are_all_needed(void **state)
{
    (void)state;
    assert_fan_fixed("acl", "Split(t, axis=1, num_outputs=1)", "Add", false, 40);
    assert_fan_fixed("acl", "Split(t, axis=1, num_outputs=1)", "Add", true, 40);
    assert_fan_fixed("tflite", "Reshape(t, [1,2,2,2])", "Sub", false, 40);
}

static void test_hazard_that_moves_from_reader_to_reader_gets_one_copy(void **state)
{
    (void)state;
    assert_fixed("sadl",
                 WITH_T
                 "a = Relu(t); b = Relu(t); c = Relu(t); d = Relu(t); e = Relu(t); f = Relu(t);"
                 "g = Relu(t); h = Relu(t); return a, b, c, d, e, f, g, h, t",
                 1, "h=Relu(t_copy");
}

#define FUSE "{'ops': ['Relu', 'Tanh'], 'effect': 'fuse'}"
#define REPACK(when) \
    RULES("{'ops': ['MatMul'], 'effect': 'repack', 'input': 1, 'when': '" when "'}")

static void test_a_copy_parts_a_node_from_the_maker_of_its_operand(void **state)
{
    (void)state;
    assert_fixed(RULES(FUSE), WITH_T "y = Relu(t); return y, t", 1,
                 "t_copy=Copy(t); y=Relu(t_copy)");
    assert_fixed(RULES(FUSE), WITH_T "a = Relu(t); b = Tanh(t); return a, b", 2, "b=Tanh(t_copy2)");
    /* One copy breaks the whole pattern. */
    assert_fixed(RULES("{'ops': ['*'], 'effect': 'fuse', 'input': 'any', 'when':"
                       "'is_output AND readers_in(tensor, \\u0027Div(e=Exp(), Neg(e))\\u0027)'}"),
                 WITH_T "e = Exp(t); n = Neg(e); y = Div(e, n); return y, e, n", 1, "Copy(");
}

static void test_a_repacked_constant_gets_an_equal_one_and_no_node(void **state)
{
    (void)state;
    assert_fixed(REPACK("1"), WITH_T "y = Add(t, w); return y", 1,
                 "t=MatMul(x,w_copy); y=Add(t,w)");
    assert_fixed(REPACK("1"), WITH_T "return t, w", 1, "t=MatMul(x,w_copy); return t,w");
#define THREE_USES WITH_T "u = MatMul(t, w); y = MatMul(u, w); return y"
    assert_fixed(REPACK("1"), THREE_USES, 2, "u=MatMul(t,w_copy2); y=MatMul(u,w)");
    assert_fixed(REPACK("readers > 2"), THREE_USES, 1, "t=MatMul(x,w); u=MatMul(t,w_copy2)");
    /* A copy that follows the other operand's shape names the constant too. */
    assert_fixed(RULES(OVERWRITE("'Add'") ", {'ops': ['Add'], 'effect': 'repack', 'input': 1}"),
                 "input x: float32[N,1]; const k: float32[4]; t = Neg(x); y = Add(t, k); return y",
                 2, "t_copy=Copy(t,k); y=Add(t_copy,k_copy)");
    /* The file does not hold the value of a folded constant. */
    assert_fixed("'folds_constants': true," REPACK("1"),
                 WITH_T "k = Neg(w); y = MatMul(x, k); return y, k", 2,
                 "k_copy=Copy(k); y=MatMul(x,k_copy)");
}

static void test_gather_copies_where_no_other_spelling_does(void **state)
{
    (void)state;
    assert_fixed(RULES(OVERWRITE("'Neg'") "," VIEW("'Slice', 'Concat', 'Identity'")),
                 WITH_T "y = Neg(t); return y, t", 1, "y=Neg(t_copy)");
}

static void test_hazards_beyond_repair_are_named(void **state)
{
    (void)state;
    assert_beyond_repair(RULES("{'ops': ['Gemm'], 'effect': 'overwrite'}"),
                         WITH_T "y = Gemm(t, w); return y", "operand-overlap", "already written");
    assert_beyond_repair(RULES(OVERWRITE("'Cast'")), WITH_T "y = Cast(t, to=11); return y",
                         "does-not-fit", "no copy of the operand has room");
    assert_beyond_repair(
        RULES(OVERWRITE("'Neg'") "," VIEW("'Slice', 'Concat', 'Identity', 'Gather', 'Unsqueeze'")),
        WITH_T "y = Neg(t); return y, t", "output-overwritten", "no operator");
    assert_beyond_repair(
        RULES(OVERWRITE("'Add'")),
        "input x: float32[N]; input z: float32[M]; t = Neg(x); y = Add(t, z); return y",
        "does-not-fit", "--dim");
}

static void test_operand_is_not_enlarged_in_a_format_that_cannot_write_that(void **state)
{
    (void)state;
    mr_target *target = rewriting_target(RULES(OVERWRITE("'Add'")));
    mr_graph *graph = rewriting_graph(
        "input x: float32[1]; input z: float32[4]; t = Neg(x); y = Add(t, z); return y");
    graph->format = "tflite";
    mr_rewrite fix;
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    assert_int_equal(fix.obstacle_count, 1);
    assert_string_equal(fix.obstacles[0].kind, "does-not-fit");
    mr_rewrite_free(&fix);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_proof_refuses_a_graph_that_the_target_damages(void **state)
{
    (void)state;
    mr_arena arena = {0};
    const char *unproved = NULL;
    mr_loaded_model loaded = {.label = "m:1",
                              .graph = rewriting_graph(WITH_T "y = Neg(t); return y, t"),
                              .target = rewriting_target("inplace")};
    const mr_effect effects[] = {{0}, {.kind = MR_EFFECT_OVERWRITE, .rule = 1, .certain = true}};
    assert_fails(mr_prove_same(&unproved, &arena, &loaded, loaded.graph, effects, &test_error),
                 MR_INVALID, "output 't' differs");
    mr_graph_free(loaded.graph);
    mr_target_free(loaded.target);
    mr_arena_free(&arena);
}

static void test_declared_size_is_not_baked_into_a_copy(void **state)
{
    (void)state;
    mr_target *target = rewriting_target(RULES(OVERWRITE("'Add'")));
    for (int dynamic = 0; dynamic <= 1; dynamic++) {
        mr_graph *graph =
            test_graph("input x: float32[%s,4]; g = com.example.Op(x); declare g: float32[3,4];"
                       "t = ReduceMax(x, [0]); y = Add(t, g); return y",
                       dynamic ? "N" : "5");
        mr_rewrite fix;
        assert_ok(mr_graph_infer(graph, &test_error));
        assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
        assert_non_null(fix.graph);
        assert_contains(rewriting_outline(fix.graph), "t_copy=Copy(t,g);");
        mr_rewrite_free(&fix);
        mr_graph_free(graph);
    }
    mr_target_free(target);
}

static void test_size_left_from_a_sample_input_hides_no_hazard(void **state)
{
    (void)state;
    /* At a batch of 1 the result fits t, which is an output. */
    mr_target *target = rewriting_target("inplace");
    mr_graph *graph =
        rewriting_graph("input x: float32[N,4]; g = com.example.Op(x); declare g: float32[3,4];"
                        "t = ReduceMax(x, [0]); y = Add(t, g); return y, t");
    assert_int_equal(rewriting_hazards(graph, target), 1);
    mr_graph_free(graph);
    mr_target_free(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_copy_goes_just_before_the_writer),
        cmocka_unit_test(test_siblings_need_two_copies_in_any_order),
        cmocka_unit_test(test_names_never_collide),
        cmocka_unit_test(test_needless_copy_is_pruned),
        cmocka_unit_test(test_copy_that_turns_a_reshape_into_a_view_needs_another_round),
        cmocka_unit_test(test_guard_decides_otherwise_after_a_copy),
        cmocka_unit_test(test_each_operand_that_may_be_overwritten_gets_a_copy),
        cmocka_unit_test(test_small_operand_is_copied_to_full_size),
        cmocka_unit_test(test_bound_size_is_not_baked_into_a_copy),
        cmocka_unit_test(test_taken_operand_that_stands_twice),
        cmocka_unit_test(test_copy_stays_inside_a_body),
        cmocka_unit_test(test_only_the_conflicting_parts_of_a_concat_are_copied),
        cmocka_unit_test(test_many_writers_of_one_tensor_and_of_a_chain),
        cmocka_unit_test(test_copies_that_share_a_trial_under_guards_are_all_needed),
        cmocka_unit_test(test_hazard_that_moves_from_reader_to_reader_gets_one_copy),
        cmocka_unit_test(test_a_copy_parts_a_node_from_the_maker_of_its_operand),
        cmocka_unit_test(test_a_repacked_constant_gets_an_equal_one_and_no_node),
        cmocka_unit_test(test_gather_copies_where_no_other_spelling_does),
        cmocka_unit_test(test_hazards_beyond_repair_are_named),
        cmocka_unit_test(test_operand_is_not_enlarged_in_a_format_that_cannot_write_that),
        cmocka_unit_test(test_proof_refuses_a_graph_that_the_target_damages),
        cmocka_unit_test(test_declared_size_is_not_baked_into_a_copy),
        cmocka_unit_test(test_size_left_from_a_sample_input_hides_no_hazard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
