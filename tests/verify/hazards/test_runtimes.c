/* The built-in targets, against what the runtimes themselves were seen or read to do. */
#include <stdio.h>
#include <string.h>

#include "tests/support/verdict.h"

#define IMAGE                                                                            \
    "input x: float32[1,4,8,8]; const w: float32[4,4,1,1]; const slope: float32[4,1,1];" \
    "t = Conv(x, w); u = Conv(x, w);"
#define THEN_CONV "z = Conv(t, w); return a, z"

static void expect(const char *target, const char *start, const char *rest, const char *want)
{
    char graph[1024];
    assert_in_range(snprintf(graph, sizeof graph, "%s%s", start, rest), 1, sizeof graph - 1);
    const char *got = test_verdict(target, graph);
    if (strcmp(got, want) != 0)
        fail_msg("under %s, '%s' gives '%s', not '%s'", target, rest, got, want);
}

/* Each of these was run in SADL v8, 41ee04c2, v10 and v14.1. */
static void test_sadl_goes_wrong_where_it_was_seen_to(void **state)
{
    (void)state;
    static const char stale[] = "stale-read a";
    static const char output[] = "output-overwritten a";
    static const struct {
        const char *graph;
        const char *before_v10;
        const char *from_v10;
    } cases[] = {
        {"a = PRelu(t, slope);" THEN_CONV, stale, ""},
        {"a = Relu(t);" THEN_CONV, stale, ""},
        {"a = LeakyRelu(t);" THEN_CONV, stale, ""},
        {"a = Identity(t);" THEN_CONV, stale, ""},
        {"input i: float32[1,4,8,8]; a = PRelu(i, slope); z = Conv(i, w); return a, z", stale, ""},
        {"a = Add(t, u);" THEN_CONV, stale, ""},
        {"a = Add(t, slope);" THEN_CONV, stale, ""},
        {"a = Mul(t, u);" THEN_CONV, stale, ""},
        {"a = Max(t, u);" THEN_CONV, stale, ""},
        {"a = Add(u, t);" THEN_CONV, "", ""},
        {"a = Mul(u, t);" THEN_CONV, "", ""},
        {"z = Conv(t, w); a = PRelu(t, slope); return a, z", "", ""},
        {"a = PRelu(t, slope); b = Conv(a, w); y = Add(t, b); return y", "", ""},
        {"a = PRelu(t, slope); b = Conv(a, w); y = Add(b, t); return y", "", ""},
        {"a = PRelu(t, slope); y = Concat(a, t, axis=1); return y", stale, ""},
        {"a = Relu(t); b = PRelu(t, slope); z = Conv(t, w); return a, b, z", stale, ""},
        {"b = Add(u, t); a = PRelu(t, slope); z = Conv(t, w); return a, b, z", "", ""},
        {"s = Slice(t, [0], [4], [1], [1]); b = Add(u, s); a = PRelu(t, slope); z = Conv(t, w);"
         "return a, b, z",
         stale, ""},
        {"a = PRelu(t, slope); return a, t", output, output},
        {"a = PRelu(t, slope); b = Relu(t); return a, b, t", output, output},
        {"z = Conv(t, w); a = PRelu(t, slope); return a, z, t", output, ""},
        {"a = Add(t, t); return a", "operand-overlap a", "operand-overlap a"},
        {"a = Mul(t, t); return a", "operand-overlap a", "operand-overlap a"},
        {"a = Max(t, t); return a", "operand-overlap a", "operand-overlap a"},
        {"input c: bool[1]; const k: float32[1,4,8,8]; a = Where(c, k, t); return a",
         "constant-overwritten a", "constant-overwritten a"},
        {"input c: bool[1]; const k: float32[1,4,8,8]; a = Where(c, t, k); return a",
         "constant-overwritten a", "constant-overwritten a"},
        {"input c: bool[1,4,8,8]; const k: float32[1,4,8,8]; a = Where(c, k, t); return a", "", ""},
        {"a = PRelu(t, slope); b = PRelu(u, slope); return a, b", "", ""},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        expect("sadl-v9", IMAGE, cases[i].graph, cases[i].before_v10);
        expect("sadl", IMAGE, cases[i].graph, cases[i].from_v10);
    }
}

static void test_sadl_knows_a_real_copy_from_a_false_one(void **state)
{
    (void)state;
#define SHIELDED(copy) "k = " copy "; a = PRelu(k, slope);" THEN_CONV
    expect("sadl-v9", IMAGE, SHIELDED("Identity(t)"), "stale-read k");
    expect("sadl-v9", IMAGE, SHIELDED("Cast(t, to=1)"), "stale-read k");
    expect("sadl-v9", IMAGE, SHIELDED("Mul(t, [1.0])"), "stale-read k");
    expect("sadl-v9", IMAGE, SHIELDED("Slice(t, [0], [4], [1], [1])"), "");
    expect("sadl-v9", IMAGE, SHIELDED("MaxPool(t, kernel_shape=[1,1])"), "");
    expect("sadl-v9", IMAGE, SHIELDED("Transpose(t, perm=[0,1,2,3])"), "");
    expect("sadl-v9", IMAGE, "a = Relu(t); i = Identity(t); z = Conv(i, w); return a, z", "");
    expect("sadl", IMAGE, "a = Relu(t); i = Identity(t); return a, i", "");
    expect("sadl", IMAGE, "i = Identity(t); a = Add(i, t); return a", "");
}

static void test_sadl_foresees_its_converter(void **state)
{
    (void)state;
    expect("sadl-v9", IMAGE, "a = Mul(slope, t);" THEN_CONV, "stale-read a");
    expect("sadl-v9", IMAGE, "a = Flatten(t);" THEN_CONV, "");
    expect("sadl-v9", IMAGE, "f = Flatten(t); a = Reshape(f, [256]); z = Shape(f); return a, z",
           "stale-read a");
    expect("sadl-v9", IMAGE, "v = Unsqueeze(t, [0]); a = Relu(v);" THEN_CONV, "stale-read a");
    expect("sadl", IMAGE, "v = Unsqueeze(t, [0]); a = Relu(v);" THEN_CONV, "");
    expect("sadl-v9", IMAGE, "a = Relu(t); v = Unsqueeze(t, [0]); b = Relu(v); return a, b", "");
    expect("sadl-v9", IMAGE, "v = Transpose(t, perm=[0,2,3,1]); a = Relu(v);" THEN_CONV,
           "stale-read a");
}

static void test_tflite_counts_only_the_ends_of_a_chain(void **state)
{
    (void)state;
    static const char start[] = "input x: float32[1,4]; a = Abs(x);";
#define PRODUCT "v = Reshape(t, [2,2]); m = Mul(v, 10.0); o1 = Neg(m);"
#define BOTH "return o1, o2"
    expect("tflite", start, "t = Add(a, 1.0);" PRODUCT "o2 = Neg(t);" BOTH, "stale-read m");
    expect("tflite", start, "t = Reshape(a, [4]);" PRODUCT "o2 = Neg(t);" BOTH, "stale-read m");
    expect("tflite", start, "t = Abs(a);" PRODUCT "o2 = Neg(t);" BOTH, "");
    expect("tflite", start, "t = Add(a, 1.0); o2 = Neg(t);" PRODUCT BOTH, "race m");
    expect("tflite", start, "s = Add(a, 1.0); t = Concat(s, axis=0);" PRODUCT "o2 = Neg(s);" BOTH,
           "");
    expect("tflite", start, "s = Softmax(a); y = Neg(s); return y", "");
    expect("tflite", start,
           "t = Add(a, 1.0); v = Reshape(t, [4]); m = Sub(10.0, v); o1 = Neg(m); o2 = Neg(t);" BOTH,
           "stale-read m");
}

static void test_acl_guards_only_the_first_operand(void **state)
{
    (void)state;
    expect("acl", IMAGE, "a = Relu(t);" THEN_CONV, "");
    expect("acl", IMAGE, "a = Relu(t); return a, t", "");
    expect("acl", IMAGE, "a = Add(u, t);" THEN_CONV, "");
    expect("acl", IMAGE, "a = Add(slope, t);" THEN_CONV, "stale-read a");
    expect("acl", IMAGE, "p, q = Split(t, [2,2], axis=1); a = Relu(p);" THEN_CONV, "stale-read a");
    expect("acl", IMAGE, "const k: float32[4]; y = BatchNormalization(t, k, k, k, k); return y",
           "");
    expect("acl", IMAGE, "j = Concat(t, u, axis=1); a = Relu(j);" THEN_CONV, "stale-read a");
    expect("acl", IMAGE, "j = Concat(t, u, axis=-1); a = Relu(j);" THEN_CONV, "");
}

/* Each was run in the runtime, which goes wrong just where there is a finding. */
static void test_mnn_forgets_outputs_in_front_of_activations(void **state)
{
    (void)state;
    static const char lost[] = "fused-away a";
#define NORM(x) "BatchNormalization(" x ", k, k, k, k)"
    expect("mnn", IMAGE, "s = Max(t, u); a = Relu(s); return a, s", lost);
    expect("mnn", IMAGE, "s = Add(t, u); a = Sigmoid(s); return a, s", "");
    expect("mnn", IMAGE, "s = Add(t, u); a = Relu(s); b = Sin(s); return a, b", "");
    expect("mnn", IMAGE, "s = Add(t, u); a = Flatten(s); b = Relu(a); return b, s", lost);
    expect("mnn", IMAGE, "s = Add(t, u); a = Identity(s); b = Relu(a); return b, s", lost);
    expect("mnn", IMAGE, "f = Flatten(t); a = Erf(f); return a, f", lost);
    expect("mnn", IMAGE, "f = Flatten(t); a = Elu(f); return a, f", "");
    expect("mnn", IMAGE, "f = Flatten(t); r = Tanh(f); a = Sigmoid(r); return a, r", lost);
    expect("mnn", IMAGE, "f = Flatten(t); a = Sigmoid(f); b = Mul(f, a); return b, f",
           "fused-away a, fused-away b");
    expect("mnn", IMAGE, "const m: float32[8,8]; p = MatMul(t, m); a = Exp(p); return a, p", lost);
    expect("mnn", IMAGE "const m: float32[8,8];",
           "v = Transpose(m); p = MatMul(t, v); a = Exp(p); return a, p", lost);
    expect("mnn", IMAGE, "p = MatMul(t, u); a = Exp(p); return a, p", "");
    expect("mnn", IMAGE, "a = Relu(t); return a, t", "");
    expect("mnn", IMAGE, "r = Relu(t); a = Relu(r); return a, r", lost);
    expect("mnn", IMAGE "const k: float32[4];", "n = " NORM("t") "; a = " NORM("n") "; return a, n",
           lost);
    expect("mnn", IMAGE "const k: float32[4];", "n = " NORM("t") "; a = Relu(n); return a, n", "");
}

static void test_opencv_forgets_outputs_inside_patterns(void **state)
{
    (void)state;
#define MISH "s = Softplus(t); h = Tanh(s); a = Mul(h, t);"
    expect("opencv", IMAGE, MISH "return a, s", "fused-away h");
    expect("opencv", IMAGE, MISH "return a, t", "");
    expect("opencv", IMAGE, MISH "b = Sin(h); return a, b", "");
    expect("opencv", IMAGE, "s = Sigmoid(t); a = Mul(u, s); return a, s", "");
    expect("opencv", IMAGE, "const m: float32[8,8]; p = MatMul(t, m); a = Add(p, 0.7); return a, p",
           "fused-away a");
    expect("opencv", IMAGE, "a = Mul(t, slope); b = PRelu(u, slope); return a, b",
           "shared-constant a");
    expect("opencv", IMAGE, "b = PRelu(u, slope); a = Mul(t, slope); return a, b", "");
    expect("opencv", IMAGE, "a = Mul(t, slope); b = Sub(u, slope); return a, b", "");
}

static void test_openvino_confuses_the_two_sides_of_a_square_weight(void **state)
{
    (void)state;
    static const char square[] = "input x: float32[2,4]; const w: float32[4,4]; t = MatMul(x, w);";
    static const char oblong[] = "input x: float32[2,4]; const w: float32[4,8]; t = MatMul(x, w);";
    static const char both[] = "shared-constant t, shared-constant a";
    expect("openvino", square, "a = Gemm(t, w, transB=1); return a", both);
    expect("openvino", oblong, "a = Gemm(t, w, transB=1); return a", "");
    expect("openvino", square, "a = Transpose(w); y = MatMul(t, a); return y", both);
    expect("openvino", square, "a = Gemm(t, w); return a", "");
    expect("openvino", IMAGE, "return t, u", "");
}

static void test_openvino_folds_a_weight_before_it_packs_it(void **state)
{
    (void)state;
    static const char tied[] = "t = MatMul(x, v); a = Gemm(t, v, transB=1); return a";
    static const char both[] = "shared-constant t, shared-constant a";
#define X "input x: float32[2,4];"
    expect("openvino", X "const w: float16[16]; u = Cast(w, to=1); v = Reshape(u, [4,4]);", tied,
           both);
    expect("openvino", X "const w: int8[4,4]; v = DequantizeLinear(w, 0.5);", tied, both);
    expect("openvino", X "const w: float32[4,4]; v = Transpose(w);", tied, both);
    expect("openvino", X "const w: float32[4,4]; input s: float32[]; v = Mul(w, s);", tied, "");
#undef X
}

static void test_torch_says_where_an_in_place_form_may_stand(void **state)
{
    (void)state;
    expect("torch", IMAGE, "b = Conv(t, w); a = Add(b, t); y = Relu(a); return y", "");
    expect("torch", IMAGE, "a = Add(t, u);" THEN_CONV, "stale-read a");
    expect("torch", IMAGE, "e = Expand(t, [2,4,8,8]); y = Add(e, u); return y", "self-overlap y");
    expect("torch", IMAGE, "g = Gather(t, 0, axis=1); a = Relu(g);" THEN_CONV, "stale-read a");
    expect("torch", IMAGE, "g = Gather(t, [0], axis=1); a = Relu(g);" THEN_CONV, "");
}

static void test_inplace_spares_integers_constants_and_small_operands(void **state)
{
    (void)state;
    expect("inplace", IMAGE, "a = Relu(t);" THEN_CONV, "stale-read a");
    expect("none", IMAGE, "a = Relu(t);" THEN_CONV, "");
    expect("inplace", IMAGE, "s = Shape(t); a = Neg(s); return a, s", "");
    expect("inplace", IMAGE, "a = Neg(w); return a", "");
    expect("inplace", IMAGE, "v = Flatten(w); a = Neg(v); return a", "constant-overwritten a");
    expect("inplace", IMAGE, "m = ReduceMean(t); a = Add(m, t); return a, m", "");
    expect("inplace", IMAGE, "d, mask = Dropout(t); a = Neg(d); return a, mask", "");
}

/* Public bug reports, each as the smallest graph and the policy that the runtime had. */
static void test_reported_bugs_are_found(void **state)
{
    (void)state;
#define RULES                                                                          \
    "`rules`: [{`ops`: [`Reshape`, `Expand`], `effect`: `view`},"                      \
    "{`ops`: [`Concat`], `effect`: `place`},"                                          \
    "{`ops`: [`Where`], `effect`: `overwrite`, `input`: 1},"                           \
    "{`ops`: [`Gemm`], `effect`: `overwrite`, `input`: 2, `vouch`: true},"             \
    "{`ops`: [`MeanVarianceNormalization`], `effect`: `overwrite`, `vouch`: true},"    \
    "{`ops`: [`Relu`, `Tanh`, `Add`, `Sub`, `Mul`, `BatchNormalization`, `ScatterND`," \
    "`ScatterElements`, `MaxPool`], `effect`: `overwrite`}]}"
    static const char stored[] = "{" RULES;
    static const char parallel[] = "{`order`: `any`, " RULES;
    static const struct {
        const char *report;
        const char *target;
        const char *graph;
        const char *verdict;
    } bugs[] = {
        {"microsoft/nnfusion#200", stored, "a = Relu(t);" THEN_CONV, "stale-read a"},
        {"openvinotoolkit/openvino#35720", stored,
         "const m: float32[8,8]; p = MatMul(u, m); a = Add(t, p); y = Add(a, t); return y",
         "stale-read a"},
        {"openvinotoolkit/openvino#21952", stored,
         "p = Reshape(t, [1,2,16,8]); q = Reshape(t, [256]); a = MeanVarianceNormalization(p);"
         "return a, q",
         "output-overwritten a"},
        {"microsoft/onnxruntime#7633", parallel,
         "s = Shape(t); b = Neg(s); a = Mul(s, s); return a, b", "race a"},
        {"NVIDIA/Fuser#2839", parallel, "b = Add(u, t); a = Relu(t); return a, b", "race a"},
        {"opencv/opencv#17944", stored,
         "const k: float32[4]; b = BatchNormalization(t, k, k, k, k); a = Relu(b); return a, b",
         "output-overwritten a"},
        {"iree-org/iree#16168", stored,
         "input m: float32[4,4]; sum = Neg(m); a = Gemm(m, m, sum); return a, sum",
         "output-overwritten a"},
        {"jolibrain/deepdetect#325", stored,
         "const k: float32[4]; a = BatchNormalization(t, k, k, k, k); b = Mul(a, slope);"
         "y = Relu(b); return y, t",
         "output-overwritten a"},
        {"Tencent/ncnn#6845", stored, "a = Relu(x); return a", "input-overwritten a"},
        {"NervanaSystems/ngraph#2349", stored, "v = Reshape(x, [4,8,8]); a = Add(v, t); return a",
         "input-overwritten a"},
        {"pytorch/pytorch#185450", stored,
         "input i: int64[1,1]; v = Reshape(t, [1,4,8,8]); a = ScatterND(t, i, v); return a",
         "operand-overlap a"},
        {"tracel-ai/burn#5767", stored,
         "input mask: bool[2,4,8,8]; a = Where(mask, t, 0.0); return a", "does-not-fit a"},
        {"NVIDIA/caffe#230", stored, "b = Tanh(t); a = MaxPool(b, kernel_shape=[2,2]); return a",
         "operand-overlap a"},
        {"pytorch/pytorch#188084", stored,
         "input i: int64[1,1]; e = Expand(t, [2,4,8,8]); a = ScatterND(e, i, u); return a",
         "self-overlap a"},
        {"apache/tvm#15428", stored,
         "v = Conv(x, w); b = Concat(t, u, axis=1); a = Concat(t, v, axis=1); return a, b",
         "placement-conflict a"},
        {"openvinotoolkit/openvino#7060", stored,
         "const k: float32[1,4,8,8]; a = Concat(k, t, axis=1); return a", "placement-conflict a"},
        {"llvm/llvm-project#90019", stored,
         "input n: int64[]; y = Loop(n, _, u, body={ input i: int64[]; input go: bool[];"
         "input s: float32[1,4,8,8]; a = Sub(t, s); return go, a }); return y",
         "stale-read a"},
    };
    for (size_t i = 0; i < MR_COUNT(bugs); i++)
        expect(bugs[i].target, IMAGE, bugs[i].graph, bugs[i].verdict);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sadl_goes_wrong_where_it_was_seen_to),
        cmocka_unit_test(test_sadl_knows_a_real_copy_from_a_false_one),
        cmocka_unit_test(test_sadl_foresees_its_converter),
        cmocka_unit_test(test_tflite_counts_only_the_ends_of_a_chain),
        cmocka_unit_test(test_acl_guards_only_the_first_operand),
        cmocka_unit_test(test_mnn_forgets_outputs_in_front_of_activations),
        cmocka_unit_test(test_opencv_forgets_outputs_inside_patterns),
        cmocka_unit_test(test_openvino_confuses_the_two_sides_of_a_square_weight),
        cmocka_unit_test(test_openvino_folds_a_weight_before_it_packs_it),
        cmocka_unit_test(test_torch_says_where_an_in_place_form_may_stand),
        cmocka_unit_test(test_inplace_spares_integers_constants_and_small_operands),
        cmocka_unit_test(test_reported_bugs_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
