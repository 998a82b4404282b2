/* The integer layers against sums that are written out here, and that sessions really use them.
 * test_same_bits holds them to the operators' own kernels on random networks. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "engine/op/eval.h"
#include "tests/support/one_node.h"
#include "tests/support/runs.h"
#include "verify/noise/perturb.h"

typedef struct ran {
    mr_tensor_map outputs;
    char kernels[512]; /* of its steps, each followed by a comma */
} ran;

static ran run_text(const char *text, mr_session_options options)
{
    mr_graph *graph = inferred_graph(text);
    mr_tensor_map inputs = seeded_inputs(graph);
    mr_session *session;
    ran r = {0};
    options.profile = true;
    assert_ok(mr_session_new(&session, graph, &options, &test_error));
    assert_ok(mr_session_run(&r.outputs, session, &inputs, &test_error));
    size_t count = 0;
    const mr_step_profile *steps = mr_session_profile(&count, session);
    for (size_t i = 0, used = 0; i < count; i++) {
        used += (size_t)snprintf(r.kernels + used, sizeof r.kernels - used, "%s,", steps[i].kernel);
        assert_true(used < sizeof r.kernels);
    }
    mr_session_free(session);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
    return r;
}

static void expect_kernels(const char *text, const char *kernels)
{
    ran r = run_text(text, (mr_session_options){0});
    assert_string_equal(r.kernels, kernels);
    mr_tensor_map_free(&r.outputs);
}

/* Two products of 255 and -128 are more than an int16 holds. */
static void test_the_largest_products_do_not_saturate(void **state)
{
    (void)state;
    for (size_t isa = 0; use_isa(isa); isa++) {
        ran r = run_text("input f: float32[13,301]; const g: float32[301,37];"
                         "const u: uint8[] = [255]; const s: int8[] = [-128];"
                         "const t: int8[] = [127];"
                         "x = QuantizeLinear(f, 1000.0, u); w = QuantizeLinear(g, 1000.0, s);"
                         "narrow = MatMulInteger(x, w); wide = MatMulInteger(x, w, _, t);"
                         "return narrow, wide",
                         (mr_session_options){0});
        assert_string_equal(r.kernels, "quantise,integer product,integer product,");
        for (int i = 0; i < 13 * 37; i++) {
            assert_true(element(&r.outputs.items[0].array, i) == 301 * 255 * -128);
            assert_true(element(&r.outputs.items[1].array, i) == 301 * 255 * -255);
        }
        mr_tensor_map_free(&r.outputs);
    }
}

#define GROUP                                                                           \
    "input f: float32[7,600]; const g: float32[600,3]; const b: float32[3];"            \
    "const z: uint8[] = [99]; const u: int8[3] = [0,5,-9];"                             \
    "a = QuantizeLinear(f, 0.007, z); w = QuantizeLinear(g, [0.01,0.02,0.005], u);"     \
    "x = DequantizeLinear(a, 0.007, z); k = DequantizeLinear(w, [0.01,0.02,0.005], u);" \
    "y = Gemm(x, k, b); return y, a, w, b, x, k"

static void test_a_qdq_group_is_the_exact_sum_scaled_once(void **state)
{
    (void)state;
    const float scales[] = {0.01F, 0.02F, 0.005F};
    const int zeros[] = {0, 5, -9};
    for (int plain = 0; plain < 2; plain++) {
        ran r = run_text(GROUP, (mr_session_options){.own_buffers = plain});
        const mr_named_array *out = r.outputs.items;
        for (int i = 0; i < 7 * 3; i++) {
            double sum = 0;
            for (int k = 0; k < 600; k++)
                sum += (element(&out[1].array, i / 3 * 600 + k) - 99) *
                       (element(&out[2].array, k * 3 + i % 3) - zeros[i % 3]);
            assert_true(element(&out[0].array, i) == fmaf((float)sum, 0.007F * scales[i % 3],
                                                          (float)element(&out[3].array, i % 3)));
        }
        mr_tensor_map_free(&r.outputs);
    }
}

static void test_a_qdq_group_can_be_summed_as_numerics_version_1_did(void **state)
{
    (void)state;
    for (int plain = 0; plain < 2; plain++) {
        ran r = run_text(GROUP, (mr_session_options){.own_buffers = plain, .float_qdq = true});
        const mr_named_array *out = r.outputs.items;
        for (int i = 0; i < 7 * 3; i++) {
            float sum = (float)element(&out[3].array, i % 3);
            for (int k = 0; k < 600; k++)
                sum = fmaf((float)element(&out[4].array, i / 3 * 600 + k),
                           (float)element(&out[5].array, k * 3 + i % 3), sum);
            assert_true(element(&out[0].array, i) == sum);
        }
        mr_tensor_map_free(&r.outputs);
    }
}

/* As when noise is measured, or a hazard has overwritten them. */
static void test_operands_that_no_code_gives_are_not_rounded_to_codes(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input a: int8[1,2]; input w: int8[2,1];"
                                     "x = DequantizeLinear(a, 0.5); k = DequantizeLinear(w, 0.5);"
                                     "y = MatMul(x, k); return y");
    static const char *const operands[] = {"float32[1,2] = [0.625, 1.0]",
                                           "float32[1,2] = [64.0, 1.0]"};
    static const char *const results[] = {"float32[1,1] = [4.25]", "float32[1,1] = [131.0]"};
    for (size_t i = 0; i < MR_COUNT(operands); i++) {
        mr_array x = test_array(operands[i]);
        mr_array k = test_array("float32[2,1] = [2.0, 3.0]");
        mr_array y;
        assert_ok(mr_node_eval(&y, graph->main->outputs[0]->producer, (const mr_array *[]){&x, &k},
                               NULL, &test_error));
        assert_array(&y, results[i]);
        mr_array_free(&x);
        mr_array_free(&k);
        mr_array_free(&y);
    }
    mr_graph_free(graph);
}

static void test_a_replaced_scale_is_used(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input a: int8[1,2]; const w: int8[2,1] = [2, 3];"
                                     "const s: float32[] = [0.5]; x = DequantizeLinear(a, s);"
                                     "k = DequantizeLinear(w, 0.5); y = MatMul(x, k); return y");
    mr_graph_find_tensor(graph, "s")->replaceable = true;
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs;
    add_input(&inputs, "a", "int8[1,2] = [1, 2]");
    add_input(&inputs, "s", "float32[] = [0.125]");
    assert_ok(run_once(&outputs, graph, &(mr_session_options){0}, &inputs));
    assert_array(&outputs.items[0].array, "float32[1,1] = [0.5]");
    mr_tensor_map_free(&outputs);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
}

static void test_a_qdq_network_stays_in_codes(void **state)
{
    (void)state;
    expect_kernels("input a: uint8[1,8,9,9]; const w: int8[8,8,3,3]; const v: int8[8,1,3,3];"
                   "x = DequantizeLinear(a, 0.1); k = DequantizeLinear(w, 0.1);"
                   "c = Conv(x, k, pads=[1,1,1,1]); r = Relu(c); rq = QuantizeLinear(r, 0.2);"
                   "rd = DequantizeLinear(rq, 0.2); s = Sigmoid(rd); sq = QuantizeLinear(s, 0.01);"
                   "sd = DequantizeLinear(sq, 0.01); m = Mul(rd, sd); mq = QuantizeLinear(m, 0.2);"
                   "md = DequantizeLinear(mq, 0.2); l = DequantizeLinear(v, 0.1);"
                   "d = Conv(md, l, group=8, pads=[1,1,1,1]); dq = QuantizeLinear(d, 0.3);"
                   "dd = DequantizeLinear(dq, 0.3); e = Add(dd, md); eq = QuantizeLinear(e, 0.4);"
                   "ed = DequantizeLinear(eq, 0.4); p = MaxPool(ed, kernel_shape=[9,9]);"
                   "f = Flatten(p); y = QuantizeLinear(f, 0.4); return y",
                   "copy,integer product,table,integer depthwise,table,integer pooling,");
}

static void test_dynamic_quantisation_is_fused(void **state)
{
    (void)state;
    expect_kernels("input x: float32[5,40]; const w: int8[40,30]; const b: float32[30];"
                   "a, s, z = DynamicQuantizeLinear(x); m = Mul(s, 0.01);"
                   "i = MatMulInteger(a, w, z); f = Cast(i, to=1); p = Mul(f, m); t = Add(b, p);"
                   "y = Tanh(t); return y",
                   "quantise,element-wise,integer product,");
}

/* A TFLite statement, closed with the quantisation of its tensors. */
#define SCALED(statement, counts, scales, zeros)                                      \
    statement ", scale_counts=[" counts "], scales=[" scales "], zero_points=[" zeros \
              "], quantized_dimensions=[0,0,0,0]);"
#define TWO(statement, counts) SCALED(statement, counts, "0.1,0.1", "1,1")
#define THREE(statement, counts) SCALED(statement, counts, "0.1,0.2,0.3", "1,0,2")

static void test_tflite_operators_have_integer_kernels(void **state)
{
    (void)state;
    static const char *const statements[] = {
        "input x: float32[1,9,9,8]; const w: int8[8,3,3,8]; const v: int8[1,3,3,8];",
        "const u: int8[5,8]; const size: int32[4] = [1,18,18,8];",
        SCALED("q = tflite.QUANTIZE(x, output_type=\"int8\"", "0,1", "0.1", "1"),
        THREE("c = tflite.CONV_2D(q, w", "1,1,1"),
        THREE("d = tflite.DEPTHWISE_CONV_2D(c, v", "1,1,1"),
        TWO("h = tflite.HARD_SWISH(d", "1,1"),
        THREE("a = tflite.ADD(h, c", "1,1,1"),
        SCALED("t = tflite.TRANSPOSE_CONV(size, w, a, stride_h=2, stride_w=2, output_type=\"int8\"",
               "0,1,1,1", "0.1,0.2,0.3", "0,1,2"),
        TWO("r = tflite.RESIZE_BILINEAR(t, [5,5]", "1,0,1"),
        TWO("p = tflite.AVERAGE_POOL_2D(r, filter_width=2, filter_height=2", "1,1"),
        TWO("m = tflite.MEAN(p, [1,2]", "1,0,1"),
        THREE("y = tflite.FULLY_CONNECTED(m, u", "1,1,1"),
        "return y"};
    mr_text text = {0};
    for (size_t i = 0; i < MR_COUNT(statements); i++)
        mr_text_add(&text, statements[i]);
    expect_kernels(mr_text_string(&text),
                   "quantise,integer product,integer depthwise,table,integer transposed,"
                   "integer resize,integer pooling,integer pooling,integer product,");

    /* The noise is measured with the same layers, one node at a time. */
    mr_text_add(&text, ", c, d, t, r, p, m");
    mr_perturbation none = {0};
    ran plain = run_text(mr_text_string(&text), (mr_session_options){.own_buffers = true});
    ran apart = run_text(mr_text_string(&text), (mr_session_options){.run_node = mr_perturb_node,
                                                                     .run_node_context = &none});
    for (size_t i = 0; i < plain.outputs.count; i++)
        assert_true(
            mr_array_identical(&apart.outputs.items[i].array, &plain.outputs.items[i].array));
    mr_tensor_map_free(&plain.outputs);
    mr_tensor_map_free(&apart.outputs);
    mr_text_free(&text);
}

static void expect_limit(const char *text, mr_session_options options)
{
    mr_graph *graph = inferred_graph(text);
    mr_tensor_map inputs = seeded_inputs(graph);
    mr_tensor_map outputs;
    const double start = mr_now();
    assert_int_equal(run_once(&outputs, graph, &options, &inputs), MR_LIMIT);
    assert_true(mr_now() - start < 5);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
}

/* Each would take many seconds, and the last two have only one line of results. */
static void test_long_layers_stop_at_the_limits(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "input x: uint8[1,1,1,1]; const w: int8[64,1,200,200];"
        "y = ConvInteger(x, w, pads=[300,300,300,300]); return y",
        "input x: uint8[1,2,600000]; const w: int8[2,1,200000];"
        "y = ConvInteger(x, w, group=2); return y",
        "input x: uint8[1,1,20000,1];"
        "y = Resize(x, _, _, [1,1,1,200000], mode=\"linear\", antialias=1); return y"};
    for (size_t i = 0; i < MR_COUNT(texts); i++)
        expect_limit(texts[i], (mr_session_options){.timeout_seconds = 0.2});
    expect_limit(texts[0], (mr_session_options){.memory_limit_bytes = 4 << 20});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_largest_products_do_not_saturate),
        cmocka_unit_test(test_a_qdq_group_is_the_exact_sum_scaled_once),
        cmocka_unit_test(test_a_qdq_group_can_be_summed_as_numerics_version_1_did),
        cmocka_unit_test(test_operands_that_no_code_gives_are_not_rounded_to_codes),
        cmocka_unit_test(test_a_replaced_scale_is_used),
        cmocka_unit_test(test_a_qdq_network_stays_in_codes),
        cmocka_unit_test(test_dynamic_quantisation_is_fused),
        cmocka_unit_test(test_tflite_operators_have_integer_kernels),
        cmocka_unit_test(test_long_layers_stop_at_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
