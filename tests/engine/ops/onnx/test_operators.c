/* The edges of the general operators, which ONNX's own tests leave out. Expected values follow
 * from the specification. */
#include <string.h>

#include "engine/infer/infer.h"
#include "engine/op/eval.h"
#include "tests/support/one_node.h"
#include "tests/support/runs.h"

/* The operands are constants named a, b, c and so on. */
typedef struct example {
    const char *call;
    const char *operands; /* separated by semicolons */
    const char *expected; /* the result, or words of the message */
} example;

static void write_graph(mr_text *out, const example *item, int opset, const char *kind)
{
    mr_text_format(out, "opset %d; ", opset);
    const char *operand = item->operands;
    for (char name = 'a'; *operand; name++) {
        const size_t length = strcspn(operand, ";");
        mr_text_format(out, "%s %c: %.*s; ", kind, name, (int)length, operand);
        operand += length + (operand[length] == ';');
    }
    mr_text_format(out, "y%s%s; return y", item->call[0] == ',' ? "" : " = ", item->call);
}

/* Each example gives its result if `status` is MR_OK, and otherwise fails with that status. */
static void check_examples(const example *items, size_t count, int opset, mr_status status)
{
    for (size_t i = 0; i < count; i++) {
        mr_text text = {0};
        write_graph(&text, &items[i], opset, "const");
        if (status == MR_OK) {
            one_node run = node_run("%s", text.bytes);
            check_array(&run.out[0], items[i].expected, items[i].call, (int)i);
            node_free(&run);
        } else {
            check_status(node_status(text.bytes), status, items[i].expected, items[i].call, (int)i);
        }
        mr_text_free(&text);
    }
}

#define check_all(items, opset, status) check_examples((items), MR_COUNT(items), (opset), (status))

static void test_integers_wrap_and_keep_all_64_bits(void **state)
{
    (void)state;
    static const example items[] = {
        {"Add(a, a)", "int8[2] = [100, -128]", "int8[2] = [-56, 0]"},
        {"Add(a, [1])", "int64[2] = [9223372036854775807, 9007199254740992]",
         "int64[2] = [-9223372036854775808, 9007199254740993]"},
        {"Abs(a)", "int64[2] = [-9223372036854775808, -1]", "int64[2] = [-9223372036854775808, 1]"},
        {"Div(a, b)", "int32[2] = [-7, 7]; int32[] = [2]", "int32[2] = [-3, 3]"},
        {"Div(a, b)", "uint64[1] = [-2]; uint64[1] = [2]", "uint64[1] = [9223372036854775807]"},
        {"Less(a, b)", "uint64[1] = [1]; uint64[1] = [-1]", "bool[1] = [1]"},
        {"Mod(a, [-1, 3, -3])", "int64[3] = [-9223372036854775808, -7, 7]",
         "int64[3] = [0, 2, -2]"},
        {"Pow(a, [39, -1, -3])", "int64[3] = [3, 2, -1]",
         "int64[3] = [4052555153018976267, 0, -1]"},
        {"BitShift(a, b, direction=\"LEFT\")", "uint8[] = [3]; uint8[3] = [7, 8, 200]",
         "uint8[3] = [128, 0, 0]"},
        {"ReduceSum(a)", "int64[2] = [9007199254740992, 1]", "int64[1] = [9007199254740993]"},
        {"Range(-9223372036854775807, 9223372036854775807, 9223372036854775807)", "",
         "int64[2] = [-9223372036854775807, 0]"},
    };
    check_all(items, 18, MR_OK);
}

static void test_nans_and_infinities_pass_through(void **state)
{
    (void)state;
    static const example items[] = {
        {"Max(a, b)", "float32[2] = [nan, 1]; float32[2] = [1, nan]", "float32[2] = [nan, nan]"},
        {"Min(a, b)", "float64[2] = [nan, 1]; float64[2] = [1, nan]", "float64[2] = [nan, nan]"},
        {"ReduceMax(a, [1])", "float32[2,2] = [nan, 1, 1, nan]", "float32[2,1] = [nan, nan]"},
        {"ReduceLogSumExp(a, [1])", "float32[3,2] = [-inf, -inf, inf, 0, 1000, -inf]",
         "float32[3,1] = [-inf, inf, 1000]"},
        {"ArgMin(a)", "float32[3] = [1, nan, 0]", "int64[1] = [1]"},
        {", z = TopK(a, [3])", "float32[4] = [1, -inf, nan, inf]", "float32[3] = [nan, inf, 1]"},
        {"Cast(a, to=6)", "float32[4] = [nan, 1e30, -inf, -2.9]",
         "int32[4] = [0, 2147483647, -2147483648, -2]"},
        {"Cast(a, to=9)", "float32[3] = [nan, -0.0, 0.25]", "bool[3] = [1, 0, 1]"},
        {"GridSample(a, b)", "float32[1,1,1,1] = [5]; float32[1,1,2,2] = [nan, 0, 1e30, 0]",
         "float32[1,1,1,2] = [nan, 0]"},
    };
    check_all(items, 18, MR_OK);
}

static void test_empty_tensors_and_scalars_work(void **state)
{
    (void)state;
    static const example items[] = {
        {"Mul(a, b)", "float32[0,1]; float32[3]", "float32[0,3]"},
        {"ReduceProd(a, [0])", "float32[0,2]", "float32[1,2] = [1, 1]"},
        {"ReduceMax(a)", "int8[0]", "int8[1] = [-128]"},
        {"ReduceMean(a)", "float32[0]", "float32[1] = [nan]"},
        {"ReduceL1(a)", "int32[] = [-4]", "int32[] = [4]"},
        {"Concat(a, b, a, axis=1)", "int8[2,0]; int8[2,1] = [1, 2]", "int8[2,1] = [1, 2]"},
        {"Pad(a, [1, 1], b)", "int16[0]; int16[] = [7]", "int16[2] = [7, 7]"},
        {"Reshape(a, [0, -1])", "float32[0,3,4]", "float32[0,12]"},
        {"NonZero(a)", "int8[] = [3]", "int64[0,1]"},
        {"Unique(a)", "float32[0]", "float32[0]"},
        {"Det(a)", "float32[0,0]", "float32[] = [1]"},
        {"Einsum(a, b, equation=\"ik,kj\")", "float32[1,0]; float32[0,2]", "float32[1,2] = [0, 0]"},
        {"Transpose(a)", "float64[] = [2]", "float64[] = [2]"},
    };
    check_all(items, 18, MR_OK);
}

static void test_elements_move_as_specified(void **state)
{
    (void)state;
    static const example items[] = {
        {"Slice(a, [-1], [-9223372036854775808], [0], [-9223372036854775808])",
         "int8[3] = [1, 2, 3]", "int8[1] = [3]"},
        {"Pad(a, [-1, 4], mode=\"reflect\")", "int8[4] = [1, 2, 3, 4]",
         "int8[7] = [2, 3, 4, 3, 2, 3, 4]"},
        {"Pad(a, [-1, 2], mode=\"wrap\")", "int8[3] = [1, 2, 3]", "int8[4] = [2, 3, 2, 3]"},
        {"Pad(a, [-3, 3])", "int8[2] = [1, 2]", "int8[2] = [0, 0]"},
        {"Transpose(a)", "int4[2,3] = [1, -2, 3, -4, 5, -6]", "int4[3,2] = [1, -4, -2, 5, 3, -6]"},
        {"ConstantOfShape([3], value=uint4[1] = [9])", "", "uint4[3] = [9, 9, 9]"},
        {"Copy(a, b, shape=[2, 1])", "int8[1] = [5]; float32[2]", "int8[2,2] = [5, 5, 5, 5]"},
        {"ScatterElements(a, [0, 0], b)", "int8[2] = [1, 2]; int8[2] = [3, 4]", "int8[2] = [4, 2]"},
        {"OneHot([-1, 2], 2, [0, 1])", "", "int64[2,2] = [0, 1, 0, 0]"},
        {"Trilu(a, -9223372036854775808)", "int8[1,2] = [1, 2]", "int8[1,2] = [1, 2]"},
    };
    static const example before_11[] = {
        {"OneHot([-1, 1], 2, [0, 1])", "", "int64[2,2] = [0, 0, 0, 1]"},
        {", z = TopK(a, k=1)", "float32[3] = [1, 3, 2]", "float32[1] = [3]"},
    };
    check_all(items, 24, MR_OK);
    check_all(before_11, 9, MR_OK);
}

static void test_quantised_results_saturate(void **state)
{
    (void)state;
    static const example items[] = {
        {"QuantizeLinear(a, 1.0, b)", "float32[4] = [0.5, 1.5, 1e30, -inf]; int8[] = [1]",
         "int8[4] = [1, 3, 127, -128]"},
        {"QLinearMatMul(a, 1.0, c, b, 1.0, c, 1.0, c)",
         "int8[1,1] = [100]; int8[1,3] = [1, 2, -2]; int8[] = [0]", "int8[1,3] = [100, 127, -128]"},
        {"MatMulInteger(a, a, b)", "uint8[2,2] = [1, 2, 3, 4]; uint8[2] = [1, 3]",
         "int32[2,2] = [3, 4, 3, 4]"},
        {", s, z = DynamicQuantizeLinear(a)", "float32[2] = [0, 0]", "uint8[2] = [0, 0]"},
        {"Cast(a, to=18)", "float32[2] = [inf, 1e9]", "float8_e4m3fnuz[2] = [nan, 240]"},
    };
    check_all(items, 21, MR_OK);
}

#define ALIGNED "coordinate_transformation_mode=\"align_corners\""
#define ONE_QUERY_TWO_KEYS \
    "float32[1,1,1,1] = [0]; float32[1,1,2,1] = [1, 1]; float32[1,1,2,1] = [3, 5]"

static void test_onnx_corrections_are_followed(void **state)
{
    (void)state;
    static const example items[] = {
        {"Resize(a, _, [0.5], mode=\"linear\", " ALIGNED ")", "float32[5] = [1, 2, 3, 4, 5]",
         "float32[2] = [1, 5]"},
        {"MaxUnpool(a, b, [1, 1, 5], kernel_shape=[2], strides=[2])",
         "float32[1,1,2] = [7, 8]; int64[1,1,2] = [1, 4]", "float32[1,1,5] = [0, 7, 0, 0, 8]"},
        {"Attention(a, b, c, is_causal=1, softcap=1.0)", ONE_QUERY_TWO_KEYS,
         "float32[1,1,1,1] = [3]"},
        {"Attention(a, b, c, _, _, _, [2], is_causal=1)", ONE_QUERY_TWO_KEYS,
         "float32[1,1,1,1] = [4]"},
        {"Attention(a, b, c, _, _, _, [2], left_window_size=0)", ONE_QUERY_TWO_KEYS,
         "float32[1,1,1,1] = [5]"},
        {"Attention(a, b, c, d)", ONE_QUERY_TWO_KEYS "; bool[2] = [0, 0]",
         "float32[1,1,1,1] = [0]"},
    };
    check_all(items, 25, MR_OK);
}

static void test_the_extremes_of_opset_29(void **state)
{
    (void)state;
    static const example items[] = {
        {"ScatterElements(a, [0, 1], a, reduction=\"mean\")",
         "int64[2] = [9223372036854775807, -9223372036854775807]",
         "int64[2] = [9223372036854775807, -9223372036854775807]"},
        {"ScatterElements(a, [0], [-2], reduction=\"mean\")", "int64[2] = [-1, 9]",
         "int64[2] = [-2, 9]"},
        {"ScatterElements(a, [0], a, reduction=\"mean\")", "float64[1] = [1.5e308]",
         "float64[1] = [1.5e308]"},
        {"BitShift(a, b, direction=\"RIGHT\")", "int8[] = [-8]; int8[3] = [2, 8, -1]",
         "int8[3] = [-2, -1, -1]"},
        {"Mod(a, [2.0, -2.0])", "float32[2] = [-0.5, 0.5]", "float32[2] = [1.5, -1.5]"},
        {"Cast(a, to=27)", "float32[5] = [100, -100, 0.1, 1.0625, 3.25]",
         "float6_e2m3fn[5] = [7.5, -7.5, 0.125, 1, 3.25]"},
    };
    check_all(items, 29, MR_OK);
    static const example faults[] = {
        {"Pack(a, bits=2)", "uint8[1] = [4]", "the code 4 is not below 4"},
        {"Unpack(a, 5, radix=3, group_size=5)", "uint8[1] = [243]", "the group 243 is not below"},
        {"Unpack(a, 3, bits=4)", "uint8[1] = [0]", "must have shape [2]"},
        {"GroupedMatMul(a, b, c)", "float32[1,1] = [1]; float32[1,1,1] = [1]; int64[1,1] = [-1]",
         "no group -1"},
        {"DequantizePacked(a, format=\"gguf:q4_0\", shape=[32])", "uint8[1] = [0]",
         "must have shape [18]"},
    };
    check_all(faults, 29, MR_INVALID);
}

static void test_bad_operands_are_errors(void **state)
{
    (void)state;
    static const example items[] = {
        {"Div(a, b)", "uint8[2]; uint8[2] = [1, 0]", "division by zero"},
        {"Div(a, b)", "int32[] = [-2147483648]; int32[] = [-1]", "least value by -1"},
        {"Div(-9223372036854775808, -1)", "", "least value by -1"},
        {"Mod(1, 0)", "", "division by zero"},
        {"Pow(0, -1)", "", "division by zero"},
        {"ReduceMean(a)", "int32[0]", "division by zero"},
        {"Add(a, b)", "float32[2]; float32[3]", "do not broadcast"},
        {"Add(a, b)", "float32[2]; int32[2]", "is int32"},
        {"Gather(a, [3])", "float32[3]", "node y (Gather): index 3 is out of range"},
        {"GatherElements(a, [-4])", "float32[3]", "index -4 is out of range"},
        {"GatherElements(a, b)", "float32[1,1]; int64[1,2] = [0, 0]", "reach outside"},
        {"GatherND(a, [0, 2])", "float32[3,2]", "index 2 is out of range"},
        {"ScatterND(a, [2], 1.0)", "float32[2]", "index 2 is out of range"},
        {"ScatterElements(a, [0], a)", "float32[2]", "must have shape [1]"},
        {"Compress(a, b)", "float32[1]; bool[2] = [0, 1]", "index 1 is out of range"},
        {"TensorScatter(a, b, [2])", "float32[1,3,1]; float32[1,2,1]", "out of range"},
        {"NegativeLogLikelihoodLoss(a, [2])", "float32[1,2]", "label 2 is out of range"},
        {"ReverseSequence(a, [3])", "float32[2,1]", "out of range"},
        {"RoiAlign(a, b, [1])", "float32[1,1,2,2]; float32[1,4]", "batch index 1"},
        {", z = TopK(a, [4])", "float32[3]", "k=4 is out of range"},
        {"ArgMax(a)", "float32[0]", "axis 0 is empty"},
        {"Reshape(a, [4])", "float32[2,3]", "cannot reshape"},
        {"Reshape(a, [-1, -1])", "float32[4]", "cannot reshape"},
        {"Reshape(a, [0, -1], allowzero=1)", "float32[0]", "cannot reshape"},
        {"Squeeze(a, [0])", "float32[2]", "cannot squeeze"},
        {"Unsqueeze(a, [0, -3])", "float32[2]", "given twice"},
        {"Transpose(a, perm=[0])", "float32[2,2]", "perm has 1 axes"},
        {"Slice(a, [0], [1], [0], [0])", "float32[2]", "a step is 0"},
        {", z = Split(a, [1, 1])", "float32[3]", "add up to 2"},
        {", z = Split(a)", "float32[3]", "cannot split 3 into 2"},
        {"Concat(a, b, axis=0)", "float32[1,2]; float32[1,3]", "must have shape [?,2]"},
        {"Expand(a, [-1])", "float32[1]", "negative"},
        {"Pad(a, [-2, -1])", "float32[2]", "cannot be padded"},
        {"Pad(a, [1, 0], mode=\"edge\")", "float32[0]", "no elements to repeat"},
        {"Range(0, 1, 0)", "", "delta is 0"},
        {"Einsum(a, equation=\"ij->k\")", "float32[2,2]", "does not suit"},
        {"Einsum(a, equation=\"ii\")", "float32[2,3]", "do not broadcast"},
        {"Einsum(a, equation=\"ii\")", "float32[1,3]", "diagonal"},
        {"QuantizeLinear(a, b)", "float32[1,3]; float32[2]", "must have shape [3]"},
    };
    check_all(items, 24, MR_INVALID);
}

static void test_what_is_lacking_is_refused_by_name(void **state)
{
    (void)state;
    static const example items[] = {
        {"Pad(a, [1, 1], mode=\"mirror\")", "float32[2]", "mode 'mirror'"},
        {"ScatterND(a, [0], 1.0, reduction=\"median\")", "float32[2]", "reduction 'median'"},
        {"Cast(a, to=14)", "float32[2]", "complex64"},
        {"Cast(a, to=1000)", "float32[2]", "to=1000"},
        {"Mod(a, a)", "float32[2]", "fmod=0"},
        {"Dropout(a, 0.5, b)", "float32[2]; bool[] = [1]", "random"},
        {"RandomNormalLike(a)", "int32[2]", "int32"},
    };
    check_all(items, 24, MR_UNSUPPORTED);
}

static void test_opset_6_runs_where_its_meaning_is_todays(void **state)
{
    (void)state;
    static const example same[] = {
        {"Sub(a, b)", "float32[2] = [5, 7]; float32[2] = [1, 2]", "float32[2] = [4, 5]"},
        {"Mul(a, b, broadcast=1, axis=1)", "int32[2,2] = [1, 2, 3, 4]; int32[2] = [10, 100]",
         "int32[2,2] = [10, 200, 30, 400]"},
        {"Pow(a, 2.0, broadcast=1, axis=0)", "float32[2] = [3, 4]", "float32[2] = [9, 16]"},
        {"PRelu(a, b)", "float32[1,2,1] = [-2, 2]; float32[1] = [3]", "float32[1,2,1] = [-6, 2]"},
    };
    static const example other[] = {
        {"Add(a, b, broadcast=1, axis=0)", "float32[2,2]; float32[2]", "inner axis"},
        {"PRelu(a, b)", "float32[1,2,2]; float32[2]", "each channel"},
    };
    static const example wrong[] = {{"Div(a, b)", "float32[2,2]; float32[2]", "must have shape"}};
    check_all(same, 6, MR_OK);
    check_all(other, 6, MR_UNSUPPORTED);
    check_all(wrong, 6, MR_INVALID);
}

static void test_shapes_keep_the_symbols_that_pass_through(void **state)
{
    (void)state;
    /* The result is expected to have the shape of the operand z. */
    static const example items[] = {
        {"Reshape(a, [0, -1])", "float32[N,4,6]", "N,24"},
        {"Reshape(a, [-1])", "float32[1,N]", "N"},
        {"Flatten(a)", "float32[N,2,3]", "N,6"},
        {"Slice(a, [0, 1], [2147483647, 9])", "float32[N,4]", "N,3"},
        {"Concat(a, b, axis=1)", "float32[N,2]; float32[?,3]", "N,5"},
        {"Gather(a, b)", "float32[9,D]; int64[N,T]", "N,T,D"},
        {"Pad(a, [0, 1, 0, 1])", "float32[N,4]", "N,6"},
        {"Tile(a, [1, 2])", "float32[N,4]", "N,8"},
        {"ReduceMean(a, [1])", "float32[N,T,4]", "N,1,4"},
        {"Einsum(a, b, equation=\"...ik,kj\")", "float32[N,T,4]; float32[4,D]", "N,T,D"},
        {"Attention(a, a, a, q_num_heads=2, kv_num_heads=2)", "float32[N,T,8]", "N,T,8"},
    };
    for (size_t i = 0; i < MR_COUNT(items); i++) {
        mr_text text = {0};
        mr_text_format(&text, "input z: float32[%s]; ", items[i].expected);
        write_graph(&text, &items[i], 24, "input");
        mr_graph *graph = test_graph("%s", text.bytes);
        assert_ok(mr_graph_infer(graph, &test_error));
        if (!mr_shape_same(&graph->main->outputs[0]->value.shape,
                           &graph->main->inputs[0]->value.shape))
            fail_msg("%s", text.bytes);
        mr_graph_free(graph);
        mr_text_free(&text);
    }
}

/* Large enough for the pool, which node_run holds to the bits of one thread. */
static void test_threads_change_no_bit(void **state)
{
    (void)state;
    static const char *const calls[] = {
        "Div(a, b)",
        "Greater(b, a)",
        "Sin(a)",
        "Cast(a, to=22)",
        "Transpose(a, perm=[2, 0, 1])",
        "ReduceMean(a, [1])",
        "ReduceL2(a, [2])",
        "ReduceMin(a, [0, 2])",
        "Gather(a, [3, -1, 60], axis=1)",
        "Pad(a, [0, 2, 3, 1, 0, 2], mode=\"reflect\")",
        "QuantizeLinear(a, 0.01)",
        "Attention(a, a, a, q_num_heads=7, kv_num_heads=7, is_causal=1)",
    };
    for (size_t i = 0; i < MR_COUNT(calls); i++) {
        one_node run = node_run(
            "opset 24; const a: float32[9,61,301]; const b: float32[61,1]; y = %s; return y",
            calls[i]);
        assert_true(mr_shape_count(&run.out[0].shape) > 0);
        node_free(&run);
    }
}

static void test_a_sum_may_overwrite_its_last_operand(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("const a: float32[2] = [1, 2]; const c: float32[2] = [10, 20];"
                                 "y = Sum(a, a, c); return y");
    mr_array last = test_array("float32[2] = [10, 20]");
    mr_arena scratch = {0};
    const mr_node *node = graph->nodes[0];
    mr_call call = {
        .node = node,
        .op = mr_op_find(node),
        .in = (const mr_array *[]){&node->inputs[0]->value, &node->inputs[1]->value, &last},
        .in_count = 3,
        .out = (mr_array *[]){&last},
        .out_count = 1,
        .scratch = &scratch,
        .runtime = &(mr_runtime){0}};
    assert_ok(call.op->run(&call, &test_error));
    assert_array(&last, "float32[2] = [12, 24]");
    mr_arena_free(&scratch);
    mr_array_free(&last);
    mr_graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_integers_wrap_and_keep_all_64_bits),
        cmocka_unit_test(test_nans_and_infinities_pass_through),
        cmocka_unit_test(test_empty_tensors_and_scalars_work),
        cmocka_unit_test(test_elements_move_as_specified),
        cmocka_unit_test(test_quantised_results_saturate),
        cmocka_unit_test(test_onnx_corrections_are_followed),
        cmocka_unit_test(test_the_extremes_of_opset_29),
        cmocka_unit_test(test_bad_operands_are_errors),
        cmocka_unit_test(test_what_is_lacking_is_refused_by_name),
        cmocka_unit_test(test_opset_6_runs_where_its_meaning_is_todays),
        cmocka_unit_test(test_shapes_keep_the_symbols_that_pass_through),
        cmocka_unit_test(test_threads_change_no_bit),
        cmocka_unit_test(test_a_sum_may_overwrite_its_last_operand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
