/* The corners of the heavy operators that ONNX's own tests leave out: other types, old opsets,
 * empty arrays, unknown dimensions and operands that do not go together. */
#include "tests/support/one_node.h"

#include <stdio.h>

#include "engine/infer/infer.h"

static void test_results_that_can_be_worked_out_on_paper(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"const x: int64[2] = [9007199254740993, -5]; y = Relu(x)",
         "int64[2] = [9007199254740993, 0]"},
        {"const x: int64[2] = [9007199254740995, -5]; y = Clip(x, _, 9007199254740993)",
         "int64[2] = [9007199254740993, -5]"},
        {"const x: float32[2] = [0, 9]; y = Clip(x, 3.0, 2.0)", "float32[2] = [2, 2]"},
        {"const x: int32[2] = [-3, 4]; const s: int32[1] = [5]; y = PRelu(x, s)",
         "int32[2] = [-15, 4]"},
        {"const a: int32[2] = [65536, 3]; y = MatMul(a, a)", "int32[] = [9]"},
        {"const a: int64[1,2] = [2, 3]; y = Gemm(a, a, [7], transB=1, alpha=2.0, beta=-1.0)",
         "int64[1,1] = [19]"},
        {"const a: float32[2,0]; const b: float32[0,1]; y = Gemm(a, b, [4.0])",
         "float32[2,1] = [4, 4]"},
        {"const x: float32[1,0,2]; const w: float32[1,0,1]; y = Conv(x, w, [3.0])",
         "float32[1,1,2] = [3, 3]"},
        {"const x: float64[1,1,4] = [1, 2, 3, 4]; const w: float64[1,1,2] = [1, 10];"
         "y = Conv(x, w, auto_pad=\"SAME_LOWER\")",
         "float64[1,1,4] = [10, 21, 32, 43]"},
        {"const x: int8[1,1,3] = [-7, -9, -8]; y = MaxPool(x, kernel_shape=[2], pads=[1,1])",
         "int8[1,1,4] = [-7, -7, -8, -8]"},
        {"const x: float32[1,1,3] = [2, 4, 6]; y = AveragePool(x, kernel_shape=[2], strides=[2],"
         "ceil_mode=1, count_include_pad=1)",
         "float32[1,1,2] = [3, 6]"},
        {"const x: float32[1,1,2] = [3, -4]; y = GlobalLpPool(x)", "float32[1,1,1] = [5]"},
        {"opset 11; const x: float64[1,2,2] = [1, 2, 4, 3]; y = Hardmax(x)",
         "float64[1,2,2] = [0, 0, 1, 0]"},
        {"opset 11; const x: float32[1,2,2] = [5, 5, 5, 5]; y = Softmax(x)",
         "float32[1,2,2] = [0.25, 0.25, 0.25, 0.25]"},
        {"const x: float32[2,2] = [0, 0, 1, -3]; y = LpNormalization(x, p=1)",
         "float32[2,2] = [0, 0, 0.25, -0.75]"},
        {"opset 7; const x: float32[1,1,2] = [5, 5]; const p: float32[1,2] = [1, 4];"
         "y = BatchNormalization(x, p, p, p, p, spatial=0, epsilon=0.0)",
         "float32[1,1,2] = [5, 6]"},
        {"const x: float32[1,2,1] = [1, 3]; y = GroupNormalization(x, [2.0], [1.0], num_groups=1, "
         "epsilon=0.0)",
         "float32[1,2,1] = [-1, 3]"},
        {"const x: int32[7] = [0, 1, 2, 3, 4, 5, 6]; y = Resize(x, _, [0.6], "
         "nearest_mode=\"floor\","
         "coordinate_transformation_mode=\"asymmetric\")",
         "int32[4] = [0, 1, 3, 5]"},
        {"const x: uint8[4] = [0, 0, 255, 255]; y = Resize(x, _, [2.0], mode=\"cubic\","
         "coordinate_transformation_mode=\"asymmetric\")",
         "uint8[8] = [0, 0, 0, 128, 255, 255, 255, 255]"},
        {"opset 7; const x: float32[2,1] = [1, 3]; y = Upsample(x, scales=[2.0, 1.0], "
         "mode=\"linear\")",
         "float32[4,1] = [1, 2, 3, 3]"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        one_node run = node_run("%s; return y", cases[i][0]);
        mr_array want = test_array(cases[i][1]);
        if (!mr_array_identical(run.out, &want))
            fail_msg("%s does not give %s", cases[i][0], cases[i][1]);
        mr_array_free(&want);
        node_free(&run);
    }
}

/* The two types share little code: one has the vector kernels and the other plain loops. */
static void test_float32_and_float64_agree(void **state)
{
    (void)state;
    const char *const nodes[] = {
        "Elu(x, alpha=0.7)",
        "Selu(x)",
        "Mish(x)",
        "Softsign(x)",
        "Resize(x, _, _, [3, 7, 19], mode=\"cubic\")",
        "Gelu(x)",
        "Gelu(x, approximate=\"tanh\")",
        "Swish(x, alpha=1.7)",
        "HardSwish(x)",
        "HardSigmoid(x, alpha=0.9)",
        "LeakyRelu(x)",
        "Erf(x)",
        "PRelu(x, last)",
        "Softmax(x, axis=1)",
        "LogSoftmax(x)",
        "LayerNormalization(x, last, x)",
        "LayerNormalization(x, last, last, axis=1)",
        "RMSNormalization(x, last)",
        "InstanceNormalization(x, each, each)",
        "GroupNormalization(x, each, each, num_groups=2)",
        "BatchNormalization(x, each, each, each, each, epsilon=2.0)",
        "BatchNormalization(x, each, each, each, each, training_mode=1)",
        "GlobalMaxPool(x)",
        "MatMul(x, last)",
        "LSTM(x, w4, r4, hidden_size=2, clip=0.9)",
        "GRU(x, w3, r3, hidden_size=2, direction=\"reverse\")",
        "GRU(x, w3, r3, hidden_size=2, linear_before_reset=1, layout=1)",
    };
    for (size_t i = 0; i < MR_COUNT(nodes); i++) {
        one_node runs[2];
        for (int wide = 0, bits = 32; wide < 2; wide++, bits = 64)
            runs[wide] = node_run(
                "opset 24; const x: float%d[3,4,19]; const each: float%d[4]; const last: "
                "float%d[19];"
                "const w4: float%d[1,8,19]; const r4: float%d[1,8,2]; const w3: float%d[1,6,19];"
                "const r3: float%d[1,6,2]; y = %s; return y",
                bits, bits, bits, bits, bits, bits, bits, nodes[i]);
        for (int64_t at = 0; at < mr_shape_count(&runs[1].out[0].shape); at++)
            assert_near(element(runs[0].out, at), element(runs[1].out, at), 1e-6);
        node_free(&runs[0]);
        node_free(&runs[1]);
    }
}

static void test_operands_that_do_not_go_together_are_refused(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"Conv(x, w, group=2)", "do not fit the channels"},
        {"Conv(x, w, group=0)", "do not fit the channels"},
        {"Conv(x, m)", "differ in rank"},
        {"Conv(m, m)", "spatial axes"},
        {"Conv(x, w, [1.0])", "the bias"},
        {"Conv(x, w, kernel_shape=[2,2])", "kernel_shape has 2"},
        {"Conv(x, w, strides=[1])", "strides has 1 values"},
        {"Conv(x, w, strides=[1,0])", "strides holds 0"},
        {"Conv(x, w, pads=[0,0,0,-1])", "pads holds -1"},
        {"Conv(x, w, dilations=[1,4611686018427387904])", "out of range"},
        {"Conv(x, w, dilations=[3,1])", "does not fit"},
        {"Conv(x, w, auto_pad=\"SAME\")", "auto_pad 'SAME'"},
        {"ConvTranspose(x, w)", "do not fit the channels"},
        {"ConvTranspose(x, v, pads=[9,0,0,0])", "pads are larger"},
        {"MaxPool(x)", "kernel_shape is missing"},
        {"LpPool(x, kernel_shape=[1,1], p=0)", "p must be"},
        {"MaxUnpool(one, far, kernel_shape=[2])", "index 2 is outside"},
        {"MatMul(x, m)", "cannot be multiplied"},
        {"Gemm(m, m, [1.0, 2.0], transB=1)", "[2]"},
        {"Softmax(x, axis=4)", "axis 4"},
        {"PRelu(m, x)", "[1,4,5,5]"},
        {"BatchNormalization(x, m, m, m, m)", "[3,4]"},
        {"LayerNormalization(x, m)", "[3,4]"},
        {"GroupNormalization(x, m, m, num_groups=3)", "num_groups"},
        {"Resize(x)", "exactly one of"},
        {"Resize(x, _, [1.0, 2.0])", "scales has 2 values"},
        {"Resize(m, _, [1.0, 0.0])", "scale 0"},
        {"Resize(m, _, [1.0, 1.0e30])", "out of range"},
        {"Resize(m, _, _, [1, -4])", "-4"},
        {"Resize(m, _, _, [1, 1], coordinate_transformation_mode=\"tf_crop_and_resize\")",
         "needs roi"},
        {"LSTM(one, one, one)", "[1,1,1]"},
        {"RNN(one, one, one, _, two)", "sequence_lens holds 2"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "const x: float32[1,4,5,5]; const w: float32[2,4,3,3]; const v: float32[4,1,1,1];"
                 "const m: float32[3,4]; const one: float32[1,1,1]; const far: int64[1,1,1] = [2];"
                 "const two: int32[1] = [2]; y = %s; return y",
                 cases[i][0]);
        assert_fails(node_status(text), MR_INVALID, cases[i][1]);
    }
}

static void test_what_is_not_implemented_is_refused_by_name(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"y = Resize(x, _, [1.0, 1.0, 2.0], mode=\"area\")", "area"},
        {"y = RNN(x, x, x, direction=\"sideways\")", "sideways"},
        {"y = Gelu(x, approximate=\"sigmoid\")", "sigmoid"},
        {"y, mean = BatchNormalization(x, [1.0], [1.0], [1.0], [1.0])", "training"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "opset 20; const x: float32[1,1,1]; %s; return y", cases[i][0]);
        assert_fails(node_status(text), MR_UNSUPPORTED, cases[i][1]);
    }
}

static void test_shape_rules_say_what_they_can_of_unknown_dimensions(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"Conv(x, w, strides=[2,2])", "[?,2,?,4]"},
        {"ConvTranspose(x, v, strides=[2,2])", "[?,5,?,19]"},
        {"ConvTranspose(x, v, output_shape=[7,11])", "[?,5,7,11]"},
        {"GlobalMaxPool(x)", "[?,4,1,1]"},
        {"Resize(x, _, [1.0, 1.0, 2.0, 2.0])", "[?,4,?,18]"},
        {"Resize(x, _, scales, axes=[1, 2])", "[?,?,?,9]"},
        {"Resize(x, _, _, [6, 6], axes=[2, 3])", "[?,4,6,6]"},
        {"MatMul(w, x)", "[2,4,3,9]"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_graph *graph = test_graph(
            "input x: float32[N,4,H,9]; input scales: float32[2]; input w: float32[2,4,3,3];"
            "input v: float32[4,5,3,3]; y = %s; return y",
            cases[i][0]);
        assert_ok(mr_graph_infer(graph, &test_error));
        assert_string_equal(mr_shape_label(&graph->main->outputs[0]->value.shape).text,
                            cases[i][1]);
        mr_graph_free(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_results_that_can_be_worked_out_on_paper),
        cmocka_unit_test(test_float32_and_float64_agree),
        cmocka_unit_test(test_operands_that_do_not_go_together_are_refused),
        cmocka_unit_test(test_what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(test_shape_rules_say_what_they_can_of_unknown_dimensions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
