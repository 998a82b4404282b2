/* If, Loop, Scan, sequences and optionals, against values worked out by hand. */
#include "base/deadline.h"
#include "tests/support/runs.h"

/* Runs a graph whose one input, x, is [[1,2],[3,4],[5,6]]. */
static mr_status run_on_x(mr_tensor_map *outputs, const char *nodes,
                          const mr_session_options *options)
{
    mr_text text = {0};
    mr_text_format(&text, "input x: float32[?,?]; %s", nodes);
    mr_graph *graph = inferred_graph(mr_text_string(&text));
    mr_tensor_map inputs = {0};
    add_input(&inputs, "x", "float32[3,2] = [1,2,3,4,5,6]");
    const mr_status status = run_once(outputs, graph, options, &inputs);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
    mr_text_free(&text);
    return status;
}

static void assert_gives(const char *nodes, const char *first, const char *second)
{
    mr_tensor_map outputs;
    assert_ok(run_on_x(&outputs, nodes, NULL));
    assert_array(&outputs.items[0].array, first);
    if (second)
        assert_array(&outputs.items[1].array, second);
    mr_tensor_map_free(&outputs);
}

static void assert_stops(const char *nodes, mr_session_options options, mr_status status,
                         const char *words)
{
    mr_tensor_map outputs;
    assert_fails(run_on_x(&outputs, nodes, &options), status, words);
    assert_int_equal(outputs.count, 0);
    mr_tensor_map_free(&outputs);
}

#define TOTAL "total = ReduceSum(x, keepdims=0);"
#define LOOP "body={ input i: int64[]; input c: bool[]; input v: float32;"

static void test_only_the_branch_that_is_taken_must_be_valid(void **state)
{
    (void)state;
    assert_gives(TOTAL "c = Greater(total, 0.0); y = If(c, then_branch={ return total },"
                       "else_branch={ r = Reshape(x, [7]); return r }); return y",
                 "float32[] = 21", NULL);
    assert_stops(TOTAL "c = Less(total, 0.0); y = If(c, then_branch={ return total },"
                       "else_branch={ r = Reshape(x, [7]); return r }); return y",
                 (mr_session_options){0}, MR_INVALID, "node y (If): node r (Reshape)");
}

static void test_a_loop_ends_by_count_or_by_condition(void **state)
{
    (void)state;
    assert_gives(TOTAL "y, s = Loop(3, _, total, " LOOP
                       "d = Add(v, v); return c, d, i }); return y, s",
                 "float32[] = 168", "int64[3] = [0,1,2]");
    assert_gives(TOTAL "go = Less(total, 50.0); y, s = Loop(_, go, total, " LOOP
                       "d = Add(v, total); more = Less(d, 50.0); return more, d, d }); return y, s",
                 "float32[] = 63", "float32[2] = [42,63]");
}

static void test_a_loop_that_never_runs_gives_its_operands_and_empty_stacks(void **state)
{
    (void)state;
    assert_gives(TOTAL "y, s = Loop(0, _, total, " LOOP "return c, v, [1, 2] }); return y, s",
                 "float32[] = 21", "int64[0,2] = []");
}

static void test_carried_values_may_grow_but_stacked_ones_may_not(void **state)
{
    (void)state;
    assert_gives("y = Loop(2, _, x, " LOOP "d = Concat(v, v, axis=0); return c, d });"
                 "s = Shape(y); return s",
                 "int64[2] = [12,2]", NULL);
    assert_stops("y, s = Loop(2, _, x, " LOOP
                 "d = Concat(v, v, axis=0); return c, d, d }); return s",
                 (mr_session_options){0}, MR_INVALID, "cannot be joined");
}

static void test_endless_loops_are_stopped_by_time_memory_and_interrupts(void **state)
{
    (void)state;
    const char *endless = "y = Loop(_, _, x, " LOOP "return c, v }); return y";
    assert_stops(endless, (mr_session_options){.timeout_seconds = 0.02}, MR_LIMIT, "the run");
    assert_stops("y = Loop(_, _, 1.0, " LOOP "return c, v }); return y",
                 (mr_session_options){.timeout_seconds = 0.02}, MR_LIMIT, "the run");
    assert_stops("y, s = Loop(_, _, x, " LOOP "return c, v, v }); return s",
                 (mr_session_options){.memory_limit_bytes = 1 << 20}, MR_LIMIT, "memory limit");
    assert_stops("y = Loop(_, _, x, " LOOP "d = Concat(v, v, axis=0); return c, d }); return y",
                 (mr_session_options){.memory_limit_bytes = 1 << 20}, MR_LIMIT, "memory limit");

    mr_graph *graph = inferred_graph("y = Loop(_, _, 1.0, " LOOP "return c, v }); return y");
    mr_tensor_map outputs;
    mr_interrupt_set(true);
    const mr_status status = run_once(&outputs, graph, NULL, NULL);
    mr_interrupt_set(false);
    assert_int_equal(status, MR_INTERRUPTED);
    mr_graph_free(graph);
}

#define RUNNING_SUM "body={ input a: float32; input e: float32; b = Add(a, e); return b, b }"

static void test_scan_honours_axes_and_directions(void **state)
{
    (void)state;
    assert_gives("y, s = Scan([0.0, 0.0], x, num_scan_inputs=1, " RUNNING_SUM "); return y, s",
                 "float32[2] = [9,12]", "float32[3,2] = [1,2,4,6,9,12]");
    assert_gives(
        "y, s = Scan([0.0, 0.0, 0.0], x, num_scan_inputs=1, scan_input_axes=[-1],"
        "scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1]," RUNNING_SUM
        "); return y, s",
        "float32[3] = [3,7,11]", "float32[3,2] = [3,2,7,4,11,6]");
}

static void test_scan_of_opset_8_has_a_length_for_each_entry(void **state)
{
    (void)state;
    assert_gives(
        "opset 8; y, s = Scan([2, 1, 2], [0.0, 10.0, 20.0], x, num_scan_inputs=1," RUNNING_SUM
        "); return y, s",
        "float32[3] = [3,13,31]", "float32[3,2] = [1,3,13,0,25,31]");
}

static void test_sequences_are_cut_edited_and_joined(void **state)
{
    (void)state;
    assert_gives(
        "s = SplitToSequence(x, keepdims=0); e = SequenceErase(s, 0); a = SequenceAt(s, -3);"
        "i = SequenceInsert(e, a, 1); y = ConcatFromSequence(i, axis=1, new_axis=1);"
        "n = SequenceLength(e); return y, n",
        "float32[2,3] = [3,1,5,4,2,6]", "int64[] = 2");
    assert_gives("s = SplitToSequence(x, 2); m = SequenceMap(s, 10.0, body={ input a: float32;"
                 "input k: float32; p = Mul(a, k); return p }); y = ConcatFromSequence(m, axis=0);"
                 "z = SequenceAt(m, 1); return y, z",
                 "float32[3,2] = [10,20,30,40,50,60]", "float32[1,2] = [50,60]");
    assert_stops("s = SequenceConstruct(x, x); y = SequenceAt(s, 2); return y",
                 (mr_session_options){0}, MR_INVALID, "position 2 is out of range");
}

static void test_a_loop_builds_a_sequence(void **state)
{
    (void)state;
    assert_gives("e = SequenceEmpty(); s = Loop(3, _, e, " LOOP "row = Gather(x, i);"
                 "same = Identity(v); w = SequenceInsert(same, row, 0); return c, w });"
                 "y = ConcatFromSequence(s, axis=0); return y",
                 "float32[6] = [5,6,3,4,1,2]", NULL);
}

static void test_the_bodies_of_tflite_are_planned_for_their_operands(void **state)
{
    (void)state;
    assert_gives(TOTAL "c = Greater(total, 0.0); y = tflite.IF(c, x, then={ input a: float32;"
                       "n = tflite.NEG(a); return n }, else={ input b: float32; return b });"
                       "z, g = tflite.WHILE(total, x, cond={ input t: float32; input u: float32;"
                       "more = tflite.LESS(t, 80.0, output_type=\"bool\"); return more },"
                       "body={ input v: float32; input w: float32; d = tflite.ADD(v, v);"
                       "j = tflite.CONCATENATION(w, w, axis=0); return d, j });"
                       "s = tflite.SUM(g, [0]); r = Add(s, z); return y, r",
                 "float32[3,2] = [-1,-2,-3,-4,-5,-6]", "float32[2] = [120,132]");
}

static void test_optionals_say_whether_they_are_empty(void **state)
{
    (void)state;
    assert_gives(TOTAL "c = Less(total, 0.0); o = If(c, then_branch={ f = Optional(x); return f },"
                       "else_branch={ e = Optional(); return e }); y = OptionalHasElement(o);"
                       "p = Optional(total); z = OptionalGetElement(p); return y, z",
                 "bool[] = 0", "float32[] = 21");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_branch_that_is_taken_must_be_valid),
        cmocka_unit_test(test_a_loop_ends_by_count_or_by_condition),
        cmocka_unit_test(test_a_loop_that_never_runs_gives_its_operands_and_empty_stacks),
        cmocka_unit_test(test_carried_values_may_grow_but_stacked_ones_may_not),
        cmocka_unit_test(test_endless_loops_are_stopped_by_time_memory_and_interrupts),
        cmocka_unit_test(test_scan_honours_axes_and_directions),
        cmocka_unit_test(test_scan_of_opset_8_has_a_length_for_each_entry),
        cmocka_unit_test(test_sequences_are_cut_edited_and_joined),
        cmocka_unit_test(test_a_loop_builds_a_sequence),
        cmocka_unit_test(test_the_bodies_of_tflite_are_planned_for_their_operands),
        cmocka_unit_test(test_optionals_say_whether_they_are_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
