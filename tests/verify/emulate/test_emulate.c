/* The damage that each kind of hazard does, worked out by hand, and what a proof says of it. */
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "tests/support/support.h"
#include "tests/support/trial.h"

#define OVERWRITE(op) "{\"ops\": [\"" op "\"], \"effect\": \"overwrite\"}"
#define TAKE(op) "{\"ops\": [\"" op "\"], \"effect\": \"take\"}"
#define VIEW(op) "{\"ops\": [\"" op "\"], \"effect\": \"view\"}"
#define PLACE "{\"ops\": [\"Concat\"], \"effect\": \"place\"}"

/* Every graph starts with t = [[1,2],[3,4]], in a buffer that is the runtime's own. */
static struct {
    mr_graph *graph;
    mr_target *target;
    trial trial;
    mr_tensor_map inputs;
    mr_tensor_map outputs;
    mr_proof proofs[4];
} f;

static int tear_down(void **state)
{
    (void)state;
    mr_tensor_map_free(&f.inputs);
    mr_tensor_map_free(&f.outputs);
    trial_free(&f.trial);
    mr_target_free(f.target);
    mr_graph_free(f.graph);
    memset(&f, 0, sizeof f);
    return 0;
}

static void set_up_ordered(const char *order, const char *rules, const char *nodes)
{
    mr_text json = {0};
    mr_text_format(&json, "{\"name\": \"t\", \"order\": \"%s\", \"rules\": [%s]}", order, rules);
    tear_down(NULL);
    assert_ok(mr_target_parse(&f.target, mr_text_string(&json), "test", &test_error));
    mr_text_free(&json);
    f.graph = test_graph("input x: float32[2,2]; t = Abs(x); %s", nodes);
    assert_ok(mr_graph_infer(f.graph, &test_error));
    assert_ok(trial_open(&f.trial, f.graph, f.target, &test_error));
    mr_array x = test_array("float32[2,2] = [1,2,3,4]");
    assert_ok(mr_tensor_map_add(&f.inputs, "x", &x, &test_error));
}

static void emulate(const char *rules, const char *nodes)
{
    set_up_ordered("stored", rules, nodes);
    assert_ok(mr_emulate(&f.outputs, &f.trial.emulation, &f.inputs, &test_error));
}

static void prove(void)
{
    assert_in_range(f.trial.hazard_count, 1, MR_COUNT(f.proofs));
    assert_ok(mr_prove(f.proofs, &f.trial.emulation, f.trial.hazards, f.trial.hazard_count,
                       &f.inputs, &test_error));
}

/* The values of an array, as "1 2 nan". */
static void assert_values(const mr_tensor_map *map, const char *name, const char *want)
{
    const mr_array *array = mr_tensor_map_find(map, name);
    assert_non_null(array);
    mr_text got = {0};
    for (int64_t i = 0; i < mr_shape_count(&array->shape); i++)
        mr_text_format(&got, "%s%g", i ? " " : "", mr_get_double(array->data, array->dtype, i));
    assert_string_equal(mr_text_string(&got), want);
    mr_text_free(&got);
}

static void test_a_later_reader_sees_the_writers_result(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg"), "a = Neg(t); y = Add(a, t); return y");
    assert_values(&f.outputs, "y", "-2 -4 -6 -8");
}

static void test_a_write_through_a_strided_view_reaches_only_its_elements(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg") "," VIEW("Slice") "," VIEW("Transpose"),
            "v = Transpose(t); r = Slice(v, [1], [2], [0]); a = Neg(r); return t, a");
    assert_values(&f.outputs, "t", "1 -2 3 -4");
    assert_values(&f.outputs, "a", "-2 -4");
}

static void test_a_reshaping_that_strides_cannot_express_is_a_copy(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg") "," VIEW("Reshape") "," VIEW("Transpose"),
            "v = Transpose(t); r = Reshape(v, [4]); a = Neg(r); return t, a");
    assert_values(&f.outputs, "t", "1 2 3 4");
    assert_values(&f.outputs, "a", "-1 -3 -2 -4");
}

static void test_overlapping_operands_are_damaged_element_by_element(void **state)
{
    (void)state;
    emulate(OVERWRITE("Add") "," VIEW("Transpose"), "v = Transpose(t); y = Add(t, v); return y");
    assert_values(&f.outputs, "y", "2 5 8 8");
}

static void test_elements_that_share_an_address_are_written_again_and_again(void **state)
{
    (void)state;
    emulate(OVERWRITE("Add") "," VIEW("Expand"),
            "r = ReduceMax(t); e = Expand(r, [2,2]); y = Add(e, t); return y");
    assert_values(&f.outputs, "y", "14 14 14 14");
}

static void test_a_matmul_in_place_reads_its_own_results(void **state)
{
    (void)state;
    emulate(OVERWRITE("MatMul"), "y = MatMul(t, t); return y");
    assert_values(&f.outputs, "y", "7 10 33 46");
}

static void test_what_does_not_fit_is_lost(void **state)
{
    (void)state;
    emulate(OVERWRITE("Add"), "r = ReduceMax(t); y = Add(r, t); return y");
    assert_values(&f.outputs, "y", "5 nan nan nan");
}

static void test_a_taken_buffer_is_poisoned_even_for_a_shape_query(void **state)
{
    (void)state;
    emulate(TAKE("Neg"), "a = Neg(t); s = Shape(t); return a, t, s");
    assert_values(&f.outputs, "a", "-1 -2 -3 -4");
    assert_values(&f.outputs, "t", "nan nan nan nan");
    assert_values(&f.outputs, "s", "-1 -1");
    emulate(TAKE("Mul"), "y = Mul(t, t); return y");
    assert_values(&f.outputs, "y", "nan nan nan nan");
}

static void test_a_private_copy_is_made_before_any_damage(void **state)
{
    (void)state;
    emulate("{\"ops\": [\"Relu\"], \"effect\": \"copy\"}," TAKE("Neg") "," TAKE("Relu"),
            "a = Neg(t); b = Relu(t); return a, b");
    assert_values(&f.outputs, "b", "1 2 3 4");
}

static void test_an_overwritten_constant_corrupts_the_second_run_but_not_the_graph(void **state)
{
    (void)state;
    emulate(OVERWRITE("Add"), "const w: float32[2,2] = [10,10,10,10]; y = Add(w, t); return y");
    assert_values(&f.outputs, "y", "12 14 16 18");
    assert_true(((const float *)mr_graph_find_tensor(f.graph, "w")->value.data)[3] == 10);
    prove();
    assert_true(f.proofs[0].second_run);
    assert_int_equal(f.proofs[0].elements_changed, 4);
}

static void test_the_callers_input_is_left_alone(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg"), "a = Neg(x); y = Add(x, t); return a, y");
    assert_values(&f.outputs, "y", "0 0 0 0");
    assert_values(&f.inputs, "x", "1 2 3 4");
}

static void test_a_placed_operand_lives_in_the_concats_result(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg") "," PLACE,
            "u = Add(t, t); c = Concat(t, u, axis=1); a = Neg(u); return c, a");
    assert_values(&f.outputs, "c", "1 2 -2 -4 3 4 -6 -8");
    emulate(PLACE, "c = Concat(t, t, axis=0); return c");
    assert_values(&f.outputs, "c", "1 2 3 4 nan nan nan nan");
}

static void test_placement_works_with_shapes_that_only_a_run_can_tell(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg") "," PLACE,
            "n = NonZero(t); u = Cast(n, to=1); c = Concat(t, u, axis=1); a = Neg(t); return c, a");
    assert_values(&f.outputs, "c", "-1 -2 0 0 1 1 -3 -4 0 1 0 1");
}

static void test_a_loop_body_finds_its_own_damage_in_the_next_iteration(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg"), "y = Loop(2, _, t, body={ input i: int64[]; input go: bool[];"
                              " input s: float32[2,2]; a = Neg(t); return go, a }); return y");
    assert_values(&f.outputs, "y", "1 2 3 4");
}

static void test_a_watched_tensor_is_given_as_it_was_made(void **state)
{
    (void)state;
    set_up_ordered("stored", OVERWRITE("Neg"), "a = Neg(t); y = Add(a, t); return y");
    const mr_tensor *watched = mr_graph_find_tensor(f.graph, "t");
    f.trial.emulation.options.watch = &watched;
    f.trial.emulation.options.watch_count = 1;
    assert_ok(mr_emulate(&f.outputs, &f.trial.emulation, &f.inputs, &test_error));
    assert_values(&f.outputs, "t", "1 2 3 4");
    assert_values(&f.outputs, "y", "-2 -4 -6 -8");
}

static void test_damage_that_stops_a_node_is_an_error_and_still_a_proof(void **state)
{
    (void)state;
    set_up_ordered("stored", TAKE("Neg"), "a = Neg(t); s = Shape(t); y = Reshape(a, s); return y");
    assert_fails(mr_emulate(&f.outputs, &f.trial.emulation, &f.inputs, &test_error), MR_INVALID,
                 "after a hazard");
    prove();
    assert_true(f.proofs[0].happened && f.proofs[0].stopped);
}

static void test_a_limit_is_not_counted_as_damage(void **state)
{
    (void)state;
    set_up_ordered("stored", OVERWRITE("Mul"),
                   "s = Cast(t, to=7); b = Mul(s, [1000]); r = Reshape(s, [4]);"
                   "y = Expand([1.0], r); return y, b");
    f.trial.emulation.options.memory_limit_bytes = 1 << 20;
    prove();
    assert_true(f.proofs[0].happened && f.proofs[0].past_limit && !f.proofs[0].stopped);
    assert_int_equal(f.proofs[0].outputs_changed, 0);
}

static void test_each_proof_counts_only_its_own_damage(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg"), "u = Slice(t, [0], [1], [0]); a = Neg(t); b = Neg(u);"
                              "y = Tanh(t); z = Tanh(u); return a, b, y, z");
    prove();
    assert_int_equal(f.trial.hazard_count, 2);
    assert_int_equal(f.proofs[0].outputs_changed, 1);
    assert_int_equal(f.proofs[0].elements_changed, 4);
    assert_int_equal(f.proofs[1].elements_changed, 2);
    assert_int_equal(f.proofs[1].element_count, 12);
}

static void test_a_proof_keeps_the_placement_that_its_hazard_needs(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg") "," PLACE,
            "c = Concat(t, t, axis=0); a = Neg(c); z = Tanh(t); return a, z");
    prove();
    assert_string_equal(f.trial.hazards[1].kind, "stale-read");
    assert_int_equal(f.proofs[1].elements_changed, 4);
}

static void test_a_hazard_is_proved_even_if_these_inputs_hide_it(void **state)
{
    (void)state;
    emulate(OVERWRITE("Relu"), "a = Relu(t); y = Add(a, t); return y");
    prove();
    assert_true(f.proofs[0].happened);
    assert_int_equal(f.proofs[0].outputs_changed, 0);
}

static void test_a_race_is_forced(void **state)
{
    (void)state;
    set_up_ordered("any", OVERWRITE("Neg"), "b = Tanh(t); a = Neg(t); y = Add(a, b); return y");
    prove();
    assert_true(f.proofs[0].happened && f.proofs[0].forced_order);
    assert_int_equal(f.proofs[0].elements_changed, 4);
}

static void test_a_branch_that_the_inputs_avoid_is_forced(void **state)
{
    (void)state;
    emulate(OVERWRITE("Neg"),
            "const c: bool[] = [1]; y = If(c, then_branch={ b = Abs(t); return b },"
            " else_branch={ a = Neg(t); return a }); z = Tanh(t); return y, z");
    prove();
    assert_true(f.proofs[0].happened && f.proofs[0].forced_branch);
    assert_int_equal(f.proofs[0].outputs_changed, 1);
}

static void test_a_false_finding_is_not_proved(void **state)
{
    (void)state;
    set_up_ordered("any", OVERWRITE("Neg"), "a = Neg(t); y = Tanh(a); return y");
    const mr_hazard claims[] = {{.kind = "stale-read", .position = 1},
                                {.kind = "race", .position = 1},
                                {.kind = "input-overwritten", .position = 1}};
    assert_ok(
        mr_prove(f.proofs, &f.trial.emulation, claims, MR_COUNT(claims), &f.inputs, &test_error));
    for (size_t i = 0; i < MR_COUNT(claims); i++)
        assert_false(f.proofs[i].happened);
}

static void test_sequences_pass_through_views(void **state)
{
    (void)state;
    emulate(VIEW("Identity") "," OVERWRITE("Neg"),
            "s = SequenceConstruct(t, t); i = Identity(s); e = SequenceAt(i, 1); y = Neg(e);"
            "return y, i");
    mr_tensor_map plain = {0};
    assert_ok(session_outputs(&plain, f.graph, &f.inputs, &test_error));
    assert_true(maps_identical(&plain, &f.outputs));
    mr_tensor_map_free(&plain);
}

static void test_a_guard_that_asks_for_room_sees_the_sizes_of_the_run(void **state)
{
    (void)state;
    /* The analysis cannot tell how many elements NonZero finds. */
    emulate("{\"ops\": [\"Mul\"], \"effect\": \"overwrite\", \"when\": \"fits\"}",
            "k = NonZero(x); n = Cast(k, to=1); r = ReduceMax(t, [1]); y = Mul(r, n); return y");
    assert_int_equal(f.trial.hazard_count, 0);
    assert_values(&f.outputs, "y", "0 0 2 2 0 4 0 4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_later_reader_sees_the_writers_result),
        cmocka_unit_test(test_a_write_through_a_strided_view_reaches_only_its_elements),
        cmocka_unit_test(test_a_reshaping_that_strides_cannot_express_is_a_copy),
        cmocka_unit_test(test_overlapping_operands_are_damaged_element_by_element),
        cmocka_unit_test(test_elements_that_share_an_address_are_written_again_and_again),
        cmocka_unit_test(test_a_matmul_in_place_reads_its_own_results),
        cmocka_unit_test(test_what_does_not_fit_is_lost),
        cmocka_unit_test(test_a_taken_buffer_is_poisoned_even_for_a_shape_query),
        cmocka_unit_test(test_a_private_copy_is_made_before_any_damage),
        cmocka_unit_test(test_an_overwritten_constant_corrupts_the_second_run_but_not_the_graph),
        cmocka_unit_test(test_the_callers_input_is_left_alone),
        cmocka_unit_test(test_a_placed_operand_lives_in_the_concats_result),
        cmocka_unit_test(test_placement_works_with_shapes_that_only_a_run_can_tell),
        cmocka_unit_test(test_a_loop_body_finds_its_own_damage_in_the_next_iteration),
        cmocka_unit_test(test_a_watched_tensor_is_given_as_it_was_made),
        cmocka_unit_test(test_damage_that_stops_a_node_is_an_error_and_still_a_proof),
        cmocka_unit_test(test_a_limit_is_not_counted_as_damage),
        cmocka_unit_test(test_each_proof_counts_only_its_own_damage),
        cmocka_unit_test(test_a_hazard_is_proved_even_if_these_inputs_hide_it),
        cmocka_unit_test(test_a_proof_keeps_the_placement_that_its_hazard_needs),
        cmocka_unit_test(test_a_race_is_forced),
        cmocka_unit_test(test_a_branch_that_the_inputs_avoid_is_forced),
        cmocka_unit_test(test_a_false_finding_is_not_proved),
        cmocka_unit_test(test_sequences_pass_through_views),
        cmocka_unit_test(test_a_guard_that_asks_for_room_sees_the_sizes_of_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
