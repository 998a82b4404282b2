#include "tests/support/support.h"

#include "engine/op/call.h"

static const char nested[] =
    "input c: bool[]; input x: float32[2]; t = Neg(x);"
    "y = If(c, then_branch={ a = Abs(t);"
    "                        b = If(c, then_branch={ i = Add(t, a); return i },"
    "                                  else_branch={ return x }); return b },"
    "          else_branch={ e = Add(t, t); return e });"
    "z = Relu(y); return z";

static void assert_captures(const mr_node *node, const char *want)
{
    mr_text names = {0};
    for (int i = 0; i < node->capture_count; i++)
        mr_text_add(&names, node->captures[i]->name);
    assert_string_equal(mr_text_string(&names), want);
    mr_text_free(&names);
}

static void test_positions_count_through_bodies(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("%s", nested);
    const char *const order[] = {"t", "y", "a", "b", "i", "e", "z"};
    assert_int_equal(graph->node_count, MR_COUNT(order));
    for (int i = 0; i < graph->node_count; i++)
        assert_string_equal(graph->nodes[i]->name, order[i]);
    assert_int_equal(graph->nodes[1]->last_position, 5);
    assert_int_equal(graph->nodes[3]->last_position, 4);
    mr_graph_free(graph);
}

static void test_each_enclosing_node_captures_a_tensor_once(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("%s", nested);
    assert_ok(mr_graph_finish(graph, &test_error));
    assert_captures(graph->nodes[1], "tcx");
    assert_captures(graph->nodes[3], "tax");
    mr_graph_free(graph);
}

static void test_a_use_without_a_visible_definition_is_refused(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("%s", nested);
    graph->nodes[6]->inputs[0] = mr_graph_find_tensor(graph, "a");
    assert_fails(mr_graph_finish(graph, &test_error), MR_INVALID, "'a', which belongs to another");
    graph->nodes[0]->inputs[0] = mr_graph_find_tensor(graph, "y");
    assert_fails(mr_graph_finish(graph, &test_error), MR_INVALID, "'y', which is not defined");
    mr_graph_free(graph);
}

static void test_two_writers_of_one_tensor_are_both_named(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[2]; a = Neg(x); b = Abs(x); return a");
    graph->nodes[1]->outputs[0] = graph->nodes[0]->outputs[0];
    assert_fails(mr_graph_finish(graph, &test_error), MR_INVALID, "'a' and 'b' both write");
    mr_graph_free(graph);
}

static void test_a_weight_must_fill_its_shape_exactly(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[2]; return x");
    mr_tensor *w = mr_graph_add_tensor(graph, graph->main, "w");
    const float values[3] = {0};
    const mr_weight weight = {.size_bytes = sizeof values, .memory = values};
    assert_fails(mr_graph_set_weight(graph, w, MR_F32, &(mr_shape){1, {4}}, &weight, &test_error),
                 MR_INVALID, "has 12 bytes, but float32[4] needs 16");
    const mr_shape huge = {2, {INT64_MAX, 2}};
    assert_fails(mr_graph_set_weight(graph, w, MR_F32, &huge, &weight, &test_error), MR_INVALID,
                 "cannot be");
    assert_ok(mr_graph_set_weight(graph, w, MR_I4, &(mr_shape){1, {23}}, &weight, &test_error));
    mr_graph_free(graph);
}

static void test_bindings_are_sorted_and_replaced(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[a,b]; return x");
    assert_true(mr_graph_bind(graph, &(mr_binding){"b", false, {1, {1}}}));
    assert_true(mr_graph_bind(graph, &(mr_binding){"a", false, {1, {2}}}));
    assert_true(mr_graph_bind(graph, &(mr_binding){"b", false, {1, {3}}}));
    assert_int_equal(graph->binding_count, 2);
    assert_string_equal(graph->bindings[0].name, "a");
    assert_int_equal(graph->bindings[1].shape.dims[0], 3);
    mr_graph_free(graph);
}

static void test_broadcasting_keeps_only_what_is_certain(void **state)
{
    (void)state;
    const int64_t n = -2;
    const int64_t m = -3;
    mr_shape shape = {5, {n, n, n, 1, 0}};
    assert_ok(mr_broadcast(&shape, &(mr_shape){6, {7, n, m, 5, m, 1}}, &test_error));
    const int64_t want[] = {7, n, MR_UNKNOWN, 5, m, 0};
    assert_memory_equal(shape.dims, want, sizeof want);
    assert_fails(mr_broadcast(&shape, &(mr_shape){1, {2}}, &test_error), MR_INVALID, "[2] do not");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_positions_count_through_bodies),
        cmocka_unit_test(test_each_enclosing_node_captures_a_tensor_once),
        cmocka_unit_test(test_a_use_without_a_visible_definition_is_refused),
        cmocka_unit_test(test_two_writers_of_one_tensor_are_both_named),
        cmocka_unit_test(test_a_weight_must_fill_its_shape_exactly),
        cmocka_unit_test(test_bindings_are_sorted_and_replaced),
        cmocka_unit_test(test_broadcasting_keeps_only_what_is_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
