/* Calls to a model's own functions are replaced by the functions' nodes. */

#include "tests/support/proto_text.h"

#define FUNCTION(name, fields) " 25{10:'f' 1:'" name "'" fields "}"
#define TAKES(name) " 4:'" name "'"
#define GIVES(name) " 5:'" name "'"
#define STEP(op, fields) " 7{4:'" op "'" fields "}"
#define CALL(name, fields) NODE(name, " 7:'f'" fields)
#define NEGATE \
    FUNCTION("F", TAKES("p") GIVES("q") STEP("Abs", IN("p") OUT("t")) STEP("Neg", IN("t") OUT("q")))

static void test_calls_are_inlined_with_bound_and_default_attributes(void **state)
{
    (void)state;
    assert_ok(read_model_file("tests/data/import/functions.onnx"));
    assert_string_equal(read_ops(), "Neg LeakyRelu If Neg LeakyRelu Add Constant Mul");
    mr_node **nodes = read_graph->nodes;
    assert_true(nodes[1]->added);
    assert_false(nodes[2]->added);
    assert_string_equal(nodes[0]->outputs[0]->name, "first/n");
    assert_string_equal(nodes[1]->outputs[0]->name, "t");
    assert_ptr_equal(nodes[3]->inputs[0], read_tensor("t"));
    assert_true(mr_node_float(nodes[1], "alpha", 0) == 0.5F);
    assert_true(mr_node_float(nodes[4], "alpha", 0) == 0.25F);
}

static void test_fresh_names_avoid_every_other_name(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("t") CALL("F", IN("t") OUT("a"))
                                        CALL("F", IN("a") OUT("F/t")) OUTPUT("F/t")) NEGATE));
    for (int i = 0; i < read_graph->tensor_count; i++)
        assert_ptr_equal(read_tensor(read_graph->tensors[i]->name), read_graph->tensors[i]);
    assert_ptr_equal(read_tensor("F/t"), read_graph->nodes[3]->outputs[0]);
}

static void test_a_call_may_come_before_its_operand(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") CALL("F", IN("t") OUT("y")) UNARY("Sin", "x", "t") OUTPUT("y")) NEGATE));
    assert_string_equal(read_ops(), "Sin Abs Neg");
}

static void test_a_function_has_its_own_opsets_and_overloads(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") CALL("F", IN("x") OUT("y") " 8:'old'") OUTPUT("y"))
                                  NEGATE FUNCTION("F", "13:'old' 9{1:'' 2:11}" TAKES("p") GIVES("q")
                                                           STEP("Softmax", IN("p") OUT("q")))));
    assert_string_equal(read_ops(), "Softmax");
    assert_int_equal(read_graph->nodes[0]->opset, 11);
}

static void test_omitted_operands_results_and_attributes_stay_omitted(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") CALL("F", IN("x") OUT("") OUT("y")) OUTPUT("y"))
            FUNCTION("F", TAKES("p") TAKES("low") GIVES("t") GIVES("q")
                              STEP("Clip", IN("p") IN("low") OUT("t") ATTR("mode", 2, "21:'mode'"))
                                  STEP("Neg", IN("t") OUT("q")))));
    assert_null(read_graph->nodes[0]->inputs[1]);
    assert_int_equal(read_graph->nodes[0]->attr_count, 0);
    assert_ptr_equal(read_tensor("y")->producer->inputs[0], read_graph->nodes[0]->outputs[0]);
}

static void test_a_returned_operand_or_repeated_result_gets_an_identity(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") CALL("F", IN("x") OUT("a") OUT("b") OUT("c")) OUTPUT("c")) FUNCTION(
            "F", TAKES("p") GIVES("p") GIVES("q") GIVES("q") STEP("Neg", IN("p") OUT("q")))));
    assert_string_equal(read_ops(), "Neg Identity Identity");
    assert_ptr_equal(read_tensor("a")->producer->inputs[0], read_tensor("x"));
    assert_ptr_equal(read_tensor("c")->producer->inputs[0], read_tensor("b"));
}

static void test_a_graph_given_to_a_function_sees_the_callers_names(void **state)
{
    (void)state;
    assert_ok(read_model_text(
        MODEL(INPUT("x") INPUT("p") CALL("F", IN("x") OUT("y") BODY("g", OUTPUT("p"))) OUTPUT("y"))
            FUNCTION("F", TAKES("p") GIVES("q")
                              STEP("If", IN("p") OUT("q") ATTR("then_branch", 5, "21:'g'")
                                             BODY("else_branch", OUTPUT("p"))))));
    assert_ptr_equal(mr_node_block(read_graph->nodes[0], "then_branch")->outputs[0],
                     read_tensor("p"));
    assert_ptr_equal(mr_node_block(read_graph->nodes[0], "else_branch")->outputs[0],
                     read_tensor("x"));
}

static void test_a_function_cannot_see_its_callers_names(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL(INPUT("x") CALL("F", OUT("y")) OUTPUT("y"))
                                     FUNCTION("F", GIVES("q") STEP("Neg", IN("x") OUT("q")))),
                 MR_INVALID, "reads 'x'");
}

static void test_recursion_is_refused_even_through_a_body(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL(CALL("F", "")) FUNCTION("F", STEP("G", DOMAIN("f")))
                                     FUNCTION("G", STEP("If", BODY("then_branch", CALL("F", ""))))),
                 MR_INVALID, "function 'F' is recursive");
}

static mr_status read_tower(int levels, const char *level)
{
    mr_text text = {0};
    mr_text_add(&text, MODEL(INPUT("x") CALL("F1", "") OUTPUT("x")));
    for (int i = 1; i <= levels; i++)
        mr_text_format(&text, level, i, i + 1, i + 1);
    const char *path = proto_file("tower.onnx", text.bytes);
    mr_text_free(&text);
    return read_model_file(path);
}

static void test_growth_and_depth_are_bounded(void **state)
{
    (void)state;
    const char *doubling = FUNCTION("F%d", STEP("F%d", DOMAIN("f")) STEP("F%d", DOMAIN("f")));
    const char *chain = FUNCTION("F%d", STEP("F%d", DOMAIN("f") NAMED("%d")));
    assert_ok(read_tower(10, doubling));
    assert_int_equal(read_graph->node_count, 1024);
    assert_fails(read_tower(30, doubling), MR_LIMIT, "5000000 nodes");
    assert_ok(read_tower(32, chain));
    assert_fails(read_tower(33, chain), MR_LIMIT, "32 levels");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_calls_are_inlined_with_bound_and_default_attributes),
        cmocka_unit_test(test_fresh_names_avoid_every_other_name),
        cmocka_unit_test(test_a_call_may_come_before_its_operand),
        cmocka_unit_test(test_a_function_has_its_own_opsets_and_overloads),
        cmocka_unit_test(test_omitted_operands_results_and_attributes_stay_omitted),
        cmocka_unit_test(test_a_returned_operand_or_repeated_result_gets_an_identity),
        cmocka_unit_test(test_a_graph_given_to_a_function_sees_the_callers_names),
        cmocka_unit_test(test_a_function_cannot_see_its_callers_names),
        cmocka_unit_test(test_recursion_is_refused_even_through_a_body),
        cmocka_unit_test(test_growth_and_depth_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
