#include "verify/arrays/inputs.h"

#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "tests/support/support.h"
#include "tests/support/trial.h"

static struct {
    mr_graph *graph;
    mr_tensor_map given;
    mr_tensor_map inputs;
    mr_text notices;
} f;

static void keep_notice(void *context, const char *message)
{
    (void)context;
    mr_text_format(&f.notices, "%s\n", message);
}

static const mr_observer observer = {.notice = keep_notice};

static int tear_down(void **state)
{
    (void)state;
    mr_tensor_map_free(&f.given);
    mr_tensor_map_free(&f.inputs);
    mr_text_free(&f.notices);
    mr_graph_free(f.graph);
    memset(&f, 0, sizeof f);
    return 0;
}

static void load(const char *text)
{
    tear_down(NULL);
    f.graph = test_graph("%s", text);
    assert_ok(mr_graph_infer(f.graph, &test_error));
}

static void generate(const char *text, uint64_t seed)
{
    load(text);
    assert_ok(mr_inputs_generate(&f.inputs, f.graph, seed, &observer, &test_error));
}

static void assert_spans(const char *name, double low, double high)
{
    const mr_array *array = mr_tensor_map_find(&f.inputs, name);
    double min = INFINITY;
    double max = -INFINITY;
    for (int64_t i = 0; i < mr_shape_count(&array->shape); i++) {
        min = fmin(min, mr_get_double(array->data, array->dtype, i));
        max = fmax(max, mr_get_double(array->data, array->dtype, i));
    }
    if (min != low || max != high)
        fail_msg("%s spans [%g, %g], not [%g, %g]", name, min, max, low, high);
}

static void test_an_input_depends_on_the_seed_and_its_name_alone(void **state)
{
    (void)state;
    mr_array first;
    generate("input x: float32[64]; return x", 7);
    assert_ok(mr_array_clone(&first, &f.inputs.items[0].array, &test_error));
    generate("input a: float32[64]; input x: float32[64]; y = Add(a, x); return y", 7);
    assert_true(mr_array_identical(&first, mr_tensor_map_find(&f.inputs, "x")));
    assert_false(mr_array_identical(&first, mr_tensor_map_find(&f.inputs, "a")));
    generate("input x: float32[64]; return x", 8);
    assert_false(mr_array_identical(&first, mr_tensor_map_find(&f.inputs, "x")));
    mr_array_free(&first);
}

static void test_even_two_floats_have_both_signs(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 32; seed++) {
        generate("input x: float32[2]; y = Relu(x); return y", seed);
        const float *x = f.inputs.items[0].array.data;
        assert_true(x[0] * x[1] < 0);
    }
}

static void test_indices_fit_the_smallest_table_that_they_reach(void **state)
{
    (void)state;
    generate("input ids: int32[8,50]; const big: float32[30,2]; const small: float32[2,12];"
             "flat = Reshape(ids, [400]); wide = Cast(flat, to=7);"
             "a = Gather(big, ids); b = Gather(small, wide, axis=1); return a, b",
             0);
    assert_spans("ids", 0, 11);
}

static void test_indices_allow_for_an_offset_and_for_use_in_a_body(void **state)
{
    (void)state;
    generate("input p: int64[400]; input c: bool[]; const table: float32[10,2]; q = Add(p, 2);"
             "y = If(c, then_branch={ g = Gather(table, q); return g },"
             " else_branch={ return table }); return y",
             0);
    assert_spans("p", -2, 7);
}

static void test_a_mask_hides_the_end_of_each_row(void **state)
{
    (void)state;
    generate("input attention_mask: int64[2,4]; y = Cast(attention_mask, to=1); return y", 0);
    const int64_t want[] = {1, 1, 1, 0, 1, 1, 1, 0};
    assert_memory_equal(f.inputs.items[0].array.data, want, sizeof want);
}

static void test_operands_that_steer_an_operator_let_it_run(void **state)
{
    (void)state;
    static const char *const graphs[] = {
        "input s: int64[3]; y = Reshape(x, s)",
        "input s: int64[2]; y = Expand(x, s)",
        "input s: int64[2]; y = Tile(x, s)",
        "input s: int64[2]; y = ConstantOfShape(s)",
        "input s: int64[2]; y = ReduceSum(x, s)",
        "input s: int64[1]; y, z = TopK(x, s)",
        "input s: int64[3]; y, z, q = Split(x, s, axis=1)",
        "input s: int64[3]; input e: float32[0]; y, z, q = Split(e, s)",
        "input s: int64[5,2]; y = GatherND(x, s)",
        "input s: int64[4,9]; y = GatherElements(x, s, axis=1)",
        "input s: int32[99]; input n: int32[99]; y = Div(n, s)",
        "input s: int64[4]; input u: float32[4,5]; y = TensorScatter(x, u, s, axis=1)",
        "input s: int64[99]; input n: float32[99]; f = Cast(s, to=1); y = Div(n, f)",
        "input e: float32[4,7]; y = Pow(x, e)",
        "q = QuantizeLinear(x, 0.25); d = DequantizeLinear(q, 0.25); y = Log(d)",
        "input q: int8[99]; d = DequantizeLinear(q, 0.25); y = Sqrt(d)",
        ("input s: int64[9]; y = Loop(2, _, s, body={ input i: int64[]; input c: bool[];"
         "input t: int64[9]; g = Gather(x, t); return c, t })"),
        ("input c: bool[]; r = If(c, then_branch={ return x }, else_branch={ return x });"
         "y = Log(r)"),
        "input s: int32[50]; y = tflite.GATHER(x, s, axis=1)",
        "input s: int32[2]; y = tflite.BROADCAST_TO(x, s)",
        "input s: int32[2]; y = tflite.TRANSPOSE(x, s)",
        "t = tflite.SQUEEZE(x); y = tflite.LOG(t)",
        "input s: int64[50]; y = aten.embedding(x, s, result_type=\"float32\")",
        "y = aten.rsqrt(x, operands=[\"self\"], result_type=\"float32\")",
        "input a: int64[2]; input b: int64[2]; input c: int64[2]; y = Slice(x, a, b, c)",
    };
    for (uint64_t i = 0; i < 8 * MR_COUNT(graphs); i++) {
        mr_text text = {0};
        mr_text_format(&text, "opset 24; input x: float32[4,7]; %s; return y",
                       graphs[i % MR_COUNT(graphs)]);
        generate(mr_text_string(&text), i);
        assert_ok(session_outputs(&f.given, f.graph, &f.inputs, &test_error));
        const mr_array *y = &f.given.items[0].array;
        for (int64_t k = 0; k < mr_shape_count(&y->shape); k++)
            if (!isfinite(mr_get_double(y->data, y->dtype, k)))
                fail_msg("a result is not finite in: %s", mr_text_string(&text));
        mr_text_free(&text);
    }
}

static void test_positions_and_lengths_leave_room(void **state)
{
    (void)state;
    generate("opset 24; input q: float32[99,1,3,2]; input k: float32[99,1,8,2]; input n: int64[99];"
             "y = Attention(q, k, k, _, _, _, n, is_causal=1); return y",
             0);
    assert_spans("n", 3, 8);
    generate("input x: float32[9,5]; input s: int64[99]; input u: float32[9,99];"
             "y = aten.index_copy(x, s, u, dim=1, operands=[\"self\", \"index\", \"source\"]);"
             "return y",
             0);
    assert_spans("s", 0, 4);
    generate("input x: float32[9,5]; input u: float32[9,2]; input s: int32[2];"
             "y = tflite.DYNAMIC_UPDATE_SLICE(x, u, s); return y",
             0);
    assert_spans("s", 0, 0);
}

/* LiteRT 2.4 and PyTorch 2.14 refuse each of these. */
static void test_the_engine_refuses_what_the_formats_runtime_does(void **state)
{
    (void)state;
    static const char *const nodes[] = {
        "tflite.GATHER(x, [-1])",
        "tflite.POW(n, n)",
        "aten.embedding(x, [-1], result_type=\"float32\")",
        "aten.gather(x, [-1], result_type=\"float32\")",
    };
    for (size_t i = 0; i < MR_COUNT(nodes); i++) {
        mr_text text = {0};
        mr_text_format(&text, "input x: float32[4]; const n: int32[1] = [-2]; y = %s; return y",
                       nodes[i]);
        generate(mr_text_string(&text), 0);
        assert_fails(session_outputs(&f.given, f.graph, &f.inputs, &test_error), MR_INVALID,
                     "is negative");
        mr_text_free(&text);
    }
}

static void test_unbound_dimensions_become_one_with_a_notice(void **state)
{
    (void)state;
    generate("input x: float32[batch,3,?]; return x", 0);
    assert_string_equal(mr_shape_label(&f.inputs.items[0].array.shape).text, "[1,3,1]");
    assert_contains(mr_text_string(&f.notices), "--shape x=D,...");
    generate("input x: float32[sequence,3]; return x", 0);
    assert_contains(mr_text_string(&f.notices), "--dim sequence=N");
    load("input x: float32; return x");
    assert_fails(mr_inputs_generate(&f.inputs, f.graph, 0, NULL, &test_error), MR_INVALID,
                 "--shape x=");
}

static void give(const char *name, const char *text)
{
    mr_array array = test_array(text);
    assert_ok(mr_tensor_map_add(&f.given, name, &array, &test_error));
}

static mr_status fit(void)
{
    return mr_arrays_fit(&f.inputs, &f.given, "in.npz", f.graph, MR_INPUTS, &observer, &test_error);
}

static mr_status fit_to(const char *type, const char *given)
{
    mr_text text = {0};
    mr_text_format(&text, "input x: %s; return x", type);
    load(mr_text_string(&text));
    mr_text_free(&text);
    give("x", given);
    return fit();
}

static void test_float64_and_integers_that_fit_are_converted_with_a_notice(void **state)
{
    (void)state;
    assert_ok(fit_to("float32[2]", "float64[2] = [0.1, -3]"));
    assert_true(((float *)f.inputs.items[0].array.data)[0] == 0.1F);
    assert_contains(mr_text_string(&f.notices), "from float64 to float32");
    assert_ok(fit_to("uint8[2]", "int64[2] = [0, 255]"));
    assert_spans("x", 0, 255);
}

static void test_anything_else_is_refused_with_both_types(void **state)
{
    (void)state;
    assert_fails(fit_to("uint8[1]", "int64[1] = [256]"), MR_INVALID, "uint8, and the int64 value");
    assert_fails(fit_to("uint64[1]", "int64[1] = [-1]"), MR_INVALID, "does not fit");
    assert_fails(fit_to("float32[1]", "int64[1] = [16777217]"), MR_INVALID, "does not fit");
    assert_fails(fit_to("float16[1]", "float64[1] = [70000.0]"), MR_INVALID, "does not fit");
    assert_fails(fit_to("int64[1]", "float32[1] = [1]"), MR_INVALID,
                 "in.npz: input 'x' is float32[1], but the model needs int64[1]");
    assert_fails(fit_to("float32[N,3]", "float32[3,2]"), MR_INVALID, "float32[3,2]");
}

static void test_missing_inputs_are_named(void **state)
{
    (void)state;
    load("input a: float32[]; input b: float32[]; input c: float32[]; y = Sum(a, b, c); return y");
    give("b", "float32[]");
    assert_fails(fit(), MR_INVALID, "missing inputs 'a', 'c'; it holds 'b'");
}

static void test_only_arrays_that_the_model_does_not_know_draw_a_notice(void **state)
{
    (void)state;
    load("input x: float32[]; y = Neg(x); return y");
    give("y", "float32[]");
    give("x", "float32[]");
    give("labels", "int64[]");
    assert_ok(fit());
    assert_int_equal(f.inputs.count, 1);
    assert_string_equal(mr_text_string(&f.notices),
                        "in.npz: ignoring 'labels', which the model does not have\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_input_depends_on_the_seed_and_its_name_alone),
        cmocka_unit_test(test_even_two_floats_have_both_signs),
        cmocka_unit_test(test_indices_fit_the_smallest_table_that_they_reach),
        cmocka_unit_test(test_indices_allow_for_an_offset_and_for_use_in_a_body),
        cmocka_unit_test(test_a_mask_hides_the_end_of_each_row),
        cmocka_unit_test(test_operands_that_steer_an_operator_let_it_run),
        cmocka_unit_test(test_positions_and_lengths_leave_room),
        cmocka_unit_test(test_the_engine_refuses_what_the_formats_runtime_does),
        cmocka_unit_test(test_unbound_dimensions_become_one_with_a_notice),
        cmocka_unit_test(test_float64_and_integers_that_fit_are_converted_with_a_notice),
        cmocka_unit_test(test_anything_else_is_refused_with_both_types),
        cmocka_unit_test(test_missing_inputs_are_named),
        cmocka_unit_test(test_only_arrays_that_the_model_does_not_know_draw_a_notice),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
