/* The oddities of real ONNX graphs: order, names, scopes, declarations and attributes. */
#include "engine/op/op.h"
#include "import/onnx/onnx.h"
#include "tests/support/proto_text.h"

#define RELU INPUT("x") UNARY("Relu", "x", "y") OUTPUT("y")
#define IF(out, then, otherwise) \
    NODE("If", IN("x") OUT(out) BODY("then_branch", then) BODY("else_branch", otherwise))

static void test_unsorted_nodes_are_sorted_stably_with_a_notice(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") UNARY("Exp", "b", "c") UNARY("Abs", "x", "a") UNARY(
        "Neg", "x", "b") UNARY("Sin", "x", "d") OUTPUT("c"))));
    assert_string_equal(read_ops(), "Abs Neg Exp Sin");
    assert_contains(mr_text_string(&read_notices), "not in topological order");
    assert_true(read_graph->nodes[2]->span.offset < read_graph->nodes[0]->span.offset);

    assert_ok(read_model_text(MODEL(RELU)));
    assert_int_equal(read_notices.size, 0);
}

static void test_a_long_graph_in_reverse_is_sorted(void **state)
{
    (void)state;
    enum {
        COUNT = 20000
    };
    mr_text text = {0};
    mr_text_add(&text, "1:8" OPSET("", 18) "7{" INPUT("t0") OUTPUT("t1"));
    for (int i = COUNT; i > 0; i--)
        mr_text_format(&text, UNARY("Neg", "t%d", "t%d"), i - 1, i);
    mr_text_add(&text, "}");
    assert_ok(read_model_text(text.bytes));
    for (int i = 1; i < COUNT; i++)
        assert_ptr_equal(read_graph->nodes[i]->inputs[0], read_graph->nodes[i - 1]->outputs[0]);
    mr_text_free(&text);
}

static void test_cycles_and_undefined_names_are_refused_by_name(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL(UNARY("Neg", "b", "a") UNARY("Abs", "a", "b")
                                           UNARY("Sin", "b", "after") OUTPUT("after"))),
                 MR_INVALID, "cycle: node 'b' (Abs) needs node 'a'");
    assert_fails(read_model_text(MODEL(UNARY("Neg", "a", "a") OUTPUT("a"))), MR_INVALID, "cycle");
    assert_fails(read_model_text(MODEL(UNARY("Neg", "ghost", "a") OUTPUT("a"))), MR_INVALID,
                 "node 'a' (Neg) reads 'ghost', which is not defined");
    assert_fails(read_model_text(MODEL(RELU OUTPUT("ghost"))), MR_INVALID, "output 'ghost'");
}

static void test_empty_names_keep_their_place_and_make_no_tensor(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") NODE("GRU", IN("x") OUT("") OUT("h")) NODE(
        "Clip", IN("h") IN("") IN("x") OUT("y")) OUTPUT("y"))));
    assert_int_equal(read_graph->tensor_count, 3);
    assert_null(read_graph->nodes[0]->outputs[0]);
    assert_null(read_graph->nodes[1]->inputs[1]);
    assert_ptr_equal(read_graph->nodes[1]->inputs[2], read_tensor("x"));
}

static void test_listed_initializers_are_defaults_only_from_ir_4(void **state)
{
    (void)state;
#define LISTED WEIGHT("w", TWO_FLOATS) WEIGHT("unlisted", TWO_FLOATS) INPUT("w") RELU
    assert_ok(read_model_text(MODEL_IR(3, LISTED)));
    assert_int_equal(read_graph->main->input_count, 1);
    assert_false(read_tensor("w")->replaceable);

    assert_ok(read_model_text(MODEL_IR(4, LISTED)));
    assert_int_equal(read_graph->main->input_count, 1);
    assert_true(read_tensor("w")->replaceable);
    assert_false(read_tensor("unlisted")->replaceable);
}

static void test_each_kind_of_dimension_is_kept_apart(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT_AS("x", FLOATS(DIM(3) DIM(0) "1{}" DIM(-1) "1{2:'N'} 1{2:'?'}"))
                  INPUT_AS("scalar", FLOATS("")) INPUT_AS("any", "2{1{1:1}}") OUTPUT("x"))));
    const int64_t dims[] = {3,         0, MR_UNKNOWN, MR_UNKNOWN, mr_graph_symbol(read_graph, "N"),
                            MR_UNKNOWN};
    assert_int_equal(read_tensor("x")->declared->shape.rank, 6);
    assert_memory_equal(read_tensor("x")->declared->shape.dims, dims, sizeof dims);
    assert_contains(mr_text_string(&read_notices), "negative dimension for 'x'");
    assert_int_equal(read_tensor("scalar")->declared->shape.rank, 0);
    assert_int_equal(read_tensor("any")->declared->shape.rank, MR_UNKNOWN);

    assert_fails(read_model_text(MODEL(WEIGHT("w", "1:-1 2:1") RELU)), MR_INVALID,
                 "tensor 'w': it has the negative dimension -1");
}

static void test_sequences_optionals_and_maps_are_declared(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT_AS("s", "2{4{1{1{1:7}}}}") INPUT_AS("o", "2{9{1{4{1{1{1:1}}}}}}")
                  INPUT_AS("maps", "2{4{1{5{1:7 2{1{1:1}}}}}}")
                      UNARY("Neg", "s", "t") "13{1:'t'" FLOATS(DIM(5)) "}" OUTPUT("s"))));
    assert_int_equal(read_tensor("s")->declared->kind, MR_SEQUENCE);
    assert_int_equal(read_tensor("s")->declared->dtype, MR_I64);
    assert_false(read_tensor("s")->declared->optional);
    assert_int_equal(read_tensor("o")->declared->kind, MR_SEQUENCE);
    assert_true(read_tensor("o")->declared->optional);
    assert_int_equal(read_tensor("maps")->declared->kind, MR_OPAQUE);
    assert_string_equal(mr_array_label(read_tensor("t")->declared).text, "float32[5]");
}

static void test_names_are_opaque_labels(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("a@b:0") NODE("Neg", IN("a@b:0") OUT("007") NAMED("7"))
                                        NODE("Abs", IN("007") OUT("7") NAMED("7"))
                                            NODE("Sin", IN("7") "2{<6100ff>}")
                                                NODE("Cos", IN("7") OUT("a")) "12{1{<6100ff>}}")));
    assert_string_equal(read_ops(), "Neg Abs Sin Cos");
    assert_string_equal(read_tensor("7")->producer->op, "Abs");
    assert_string_equal(read_graph->main->outputs[0]->name, "a\\x00\\xff");
    assert_string_equal(read_graph->main->outputs[0]->producer->op, "Sin");
}

static void test_outputs_are_kept_by_position(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(RELU OUTPUT("x") OUTPUT("y"))));
    assert_int_equal(read_graph->main->output_count, 3);
    assert_ptr_equal(read_graph->main->outputs[1], read_tensor("x"));
    assert_ptr_equal(read_graph->main->outputs[2], read_graph->main->outputs[0]);
}

static void test_a_tensor_with_two_sources_is_refused_naming_both(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL(INPUT("x") NODE("Neg", IN("x") OUT("y") NAMED("one"))
                                           NODE("Abs", IN("x") OUT("y") NAMED("two")) OUTPUT("y"))),
                 MR_INVALID, "'y' is written twice, by node 'one' (Neg) and by node 'two' (Abs)");
    assert_fails(read_model_text(MODEL(RELU UNARY("Neg", "y", "x"))), MR_INVALID,
                 "'x' is an input");
    assert_fails(read_model_text(MODEL(RELU INPUT("x"))), MR_INVALID, "'x' is defined twice");
}

static void test_opsets_are_found_by_domain(void **state)
{
    (void)state;
#define DOMAINS                                                \
    " 7{" RELU NODE("Neg", IN("x") OUT("n") DOMAIN("ai.onnx")) \
        NODE("Scaler", IN("x") OUT("s") DOMAIN("ai.onnx.ml")) "}"
    assert_ok(read_model_text("1:8" DOMAINS OPSET("ai.onnx.ml", 3) OPSET("ai.onnx", 13)));
    assert_int_equal(read_graph->nodes[0]->opset, 13);
    assert_true(mr_node_is(read_graph->nodes[1], "Neg"));
    assert_int_equal(read_graph->nodes[1]->opset, 13);
    assert_string_equal(read_graph->nodes[2]->domain, "ai.onnx.ml");
    assert_int_equal(read_graph->nodes[2]->opset, 3);

    assert_ok(read_model_text("1:8" DOMAINS OPSET("ai.onnx.ml", 3)));
    assert_int_equal(read_graph->nodes[0]->opset, MR_NEWEST_OPSET);
    assert_contains(mr_text_string(&read_notices), "no opset of the domain 'ai.onnx'");

    assert_ok(read_model_text("1:2 7{" RELU "}"));
    assert_int_equal(read_graph->nodes[0]->opset, 1);
}

static void test_captures_count_as_reads_when_sorting(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") IF("y", UNARY("Abs", "late", "r") OUTPUT("r"), OUTPUT("later"))
                  UNARY("Neg", "x", "late") UNARY("Sin", "x", "later") OUTPUT("y"))));
    assert_string_equal(read_ops(), "Neg Sin If Abs");
    assert_int_equal(read_tensor("y")->producer->capture_count, 2);
}

static void test_bodies_shadow_names_and_return_initializers(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") IF("y", UNARY("Abs", "x", "x") UNARY("Neg", "x", "y") OUTPUT("y"),
                            WEIGHT("x", TWO_FLOATS) OUTPUT("x")) OUTPUT("y"))));
    mr_node **nodes = read_graph->nodes;
    assert_ptr_equal(nodes[1]->inputs[0], read_graph->main->inputs[0]);
    assert_ptr_equal(nodes[2]->inputs[0], nodes[1]->outputs[0]);
    assert_ptr_equal(read_graph->main->outputs[0], nodes[0]->outputs[0]);
    assert_int_equal(mr_node_block(nodes[0], "else_branch")->outputs[0]->role, MR_ROLE_CONSTANT);

    assert_fails(read_model_text(MODEL(INPUT("x") IF("y", UNARY("Abs", "x", "r") OUTPUT("r"),
                                                     OUTPUT("r")) OUTPUT("y"))),
                 MR_INVALID, "output 'r' is not defined");
}

static void test_a_list_of_graphs_has_its_captures_seen(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(RELU NODE(
        "Switch", OUT("z") ATTR("cases", 10, "11{" OUTPUT("x") "} 11{" OUTPUT("y") "}")))));
    assert_int_equal(read_graph->nodes[1]->capture_count, 2);
    assert_ptr_equal(mr_node_block(read_graph->nodes[1], "cases[1]")->outputs[0], read_tensor("y"));
}

static void test_lists_may_be_packed_unpacked_or_both(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") "99:1 98{1:1}" NODE(
        "Op", OUT("y") "77:f1" ATTR("ints", 7, "8:-1 8{<02 ac02>} 55:0 8{} 8:4")
                  ATTR("floats", 6, "7{<0000803f>} 7:f2.5")) OUTPUT("y"))));
    const mr_attr *ints = mr_node_attr(read_graph->nodes[0], "ints");
    const mr_attr *floats = mr_node_attr(read_graph->nodes[0], "floats");
    assert_int_equal(ints->count, 4);
    assert_memory_equal(ints->ints, ((int64_t[]){-1, 2, 300, 4}), 4 * sizeof(int64_t));
    assert_int_equal(floats->count, 2);
    assert_memory_equal(floats->floats, ((float[]){1, 2.5F}), 2 * sizeof(float));
}

static void test_attributes_keep_any_bytes_and_may_omit_type_or_value(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(NODE("Op", OUT("y") ATTR("blob", 3, "4{<ff00fe>}")
                                                   ATTR("zero", 2, "") "5{1:'untyped' 3:7}" ATTR(
                                                       "future", 99, "40:1")) OUTPUT("y"))));
    const mr_node *node = read_graph->nodes[0];
    assert_int_equal(mr_node_attr(node, "blob")->strings[0].size, 3);
    assert_memory_equal(mr_node_attr(node, "blob")->strings[0].bytes, "\xff\0\xfe", 3);
    assert_int_equal(mr_node_int(node, "zero", 9), 0);
    assert_int_equal(mr_node_int(node, "untyped", 9), 7);
    assert_int_equal(mr_node_attr(node, "future")->type, MR_ATTR_OPAQUE);
}

static void test_what_parsers_disagree_on_is_refused(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL(RELU) "7{" OUTPUT("x") "}"), MR_INVALID, "is repeated");
    assert_fails(read_model_text(MODEL(RELU NODE("Op", ATTR("g", 5, "6{} 6{}")))), MR_INVALID,
                 "is repeated");
    assert_fails(read_model_text(MODEL(RELU NODE("Op", ATTR("a", 2, "3:1") ATTR("a", 2, "3:2")))),
                 MR_INVALID, "attribute 'a': it is given twice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unsorted_nodes_are_sorted_stably_with_a_notice),
        cmocka_unit_test(test_a_long_graph_in_reverse_is_sorted),
        cmocka_unit_test(test_cycles_and_undefined_names_are_refused_by_name),
        cmocka_unit_test(test_empty_names_keep_their_place_and_make_no_tensor),
        cmocka_unit_test(test_listed_initializers_are_defaults_only_from_ir_4),
        cmocka_unit_test(test_each_kind_of_dimension_is_kept_apart),
        cmocka_unit_test(test_sequences_optionals_and_maps_are_declared),
        cmocka_unit_test(test_names_are_opaque_labels),
        cmocka_unit_test(test_outputs_are_kept_by_position),
        cmocka_unit_test(test_a_tensor_with_two_sources_is_refused_naming_both),
        cmocka_unit_test(test_opsets_are_found_by_domain),
        cmocka_unit_test(test_captures_count_as_reads_when_sorting),
        cmocka_unit_test(test_bodies_shadow_names_and_return_initializers),
        cmocka_unit_test(test_a_list_of_graphs_has_its_captures_seen),
        cmocka_unit_test(test_lists_may_be_packed_unpacked_or_both),
        cmocka_unit_test(test_attributes_keep_any_bytes_and_may_omit_type_or_value),
        cmocka_unit_test(test_what_parsers_disagree_on_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
