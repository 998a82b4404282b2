/* Nothing about how a graph is run may change a bit: fusion, layout, sharing of memory, threads,
 * the instruction set or being watched. The reference is mr_node_eval, one node at a time. */
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/kernels/isa.h"
#include "tests/support/random_graph.h"
#include "tests/support/random_network.h"
#include "tests/support/runs.h"

/* `make test-full` asks for more through the environment. */
static int sweep_size(int usual)
{
    const char *factor = getenv("SWEEP");
    const char *sanitizers = getenv("SANITIZE");
    if (factor)
        return usual * (int)strtol(factor, NULL, 10);
    return sanitizers && *sanitizers ? usual / 5 : usual;
}

typedef struct loaded {
    const char *text;
    mr_graph *graph;
    mr_tensor_map inputs;
    mr_tensor_map expected;
} loaded;

/* Runs twice, since a step that spoils a weight or an input shows only the second time. */
static void expect_same(const loaded *s, mr_session_options options, const char *how)
{
    mr_session *session;
    assert_ok(mr_session_new(&session, s->graph, &options, &test_error));
    for (int run = 0; run < 2; run++) {
        mr_tensor_map outputs = {0};
        if (mr_session_run(&outputs, session, &s->inputs, &test_error) != MR_OK)
            fail_msg("%s, in\n%s", test_error.message, s->text);
        for (size_t i = 0; i < s->expected.count; i++) {
            if (mr_array_identical(&outputs.items[i].array, &s->expected.items[i].array))
                continue;
            fputs(s->text, stderr);
            fail_msg("%s differs %s, with %s on %d threads", outputs.items[i].name, how,
                     mr_isa_name(), options.threads);
        }
        mr_tensor_map_free(&outputs);
    }
    mr_session_free(session);
}

static void expect_same_when_watched(const loaded *s, int every)
{
    const mr_tensor **watch = calloc(s->graph->tensor_count, sizeof *watch);
    assert_non_null(watch);
    size_t count = 0;
    for (int i = 0; i < s->graph->tensor_count; i += every)
        if (s->graph->tensors[i]->block == s->graph->main)
            watch[count++] = s->graph->tensors[i];
    expect_same(s, (mr_session_options){.threads = 1, .watch = watch, .watch_count = count},
                "when watched");
    free(watch);
}

static void check_graph_every_way(mr_graph *graph, const char *text, int variant)
{
    loaded s = {.text = text, .graph = graph};
    s.inputs = seeded_inputs(s.graph);
    s.expected = run_node_by_node(s.graph, &s.inputs);
    expect_same(&s, (mr_session_options){.threads = 1}, "when tuned");
    expect_same(&s, (mr_session_options){.threads = 2, .own_buffers = true}, "in own buffers");
    expect_same_when_watched(&s, 1 + variant % 5);
    for (size_t i = 0; mr_isa_at(i); i++) {
        assert_ok(mr_isa_use(mr_isa_at(i), &test_error));
        expect_same(&s, (mr_session_options){.threads = 1 + (variant + (int)i) % 4}, "when tuned");
    }
    assert_ok(mr_isa_use(NULL, &test_error));
    mr_tensor_map_free(&s.inputs);
    mr_tensor_map_free(&s.expected);
    mr_graph_free(s.graph);
}

static void check_every_way(const char *text, int variant)
{
    check_graph_every_way(inferred_graph(text), text, variant);
}

static void test_random_networks_give_the_same_bits_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(100); seed++) {
        mr_text text = {0};
        random_network(&text, seed, 3 + seed % 14, FLOAT_ONNX);
        check_every_way(mr_text_string(&text), seed);
        mr_text_free(&text);
    }
}

static void test_operators_of_other_formats_give_the_same_bits_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(60); seed++) {
        mr_text text = {0};
        random_network(&text, seed, 3 + seed % 10, OTHER_FORMATS);
        check_every_way(mr_text_string(&text), seed);
        mr_text_free(&text);
    }
}

static void test_quantised_networks_give_the_same_bits_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(120); seed++) {
        mr_text text = {0};
        random_network(&text, seed, 2 + seed % 7, QUANTISED);
        check_every_way(mr_text_string(&text), seed);
        mr_text_free(&text);
    }
}

/* Moves the statements from `first` on into a body: each branch of an If, or that of a Loop. */
static void write_with_body(mr_text *out, const char *network, int first, bool loops)
{
    const char *inner = network;
    for (int line = 0; line <= first; line++)
        inner = strchr(inner, '\n') + 1;
    const char *returned = strstr(inner, "return ") + strlen("return ");
    mr_text results = {0};
    mr_text inputs = {0};
    int count = 0;
    for (const char *at = returned; at; at = strchr(at + 1, ','), count++) {
        mr_text_format(&results, "%sy%d", count ? "," : "", count);
        mr_text_add(&inputs, count ? ",t0" : "t0");
    }
    mr_text_append(out, network, (size_t)(inner - network));
    mr_text_format(out, "lowest = ReduceMin(t0, keepdims=0); taken = Less(lowest, 9000.0); %s = %s",
                   mr_text_string(&results),
                   loops ? "Loop(2, _, body={ input i: int64[]; input go: bool[];"
                         : "If(taken, then_branch={");
    mr_text_append(out, inner, (size_t)(returned - inner));
    if (loops)
        mr_text_format(out, "go, %s });", returned);
    else
        mr_text_format(out, "%s }, else_branch={ return %s });", returned, mr_text_string(&inputs));
    /* What the body has done to a tensor from outside shows here. */
    mr_text_format(out, "after = Softmax(t%d); return after, %s", first, mr_text_string(&results));
    mr_text_free(&results);
    mr_text_free(&inputs);
}

static void test_networks_in_bodies_give_the_same_bits_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(60); seed++) {
        mr_text network = {0};
        mr_text text = {0};
        random_network(&network, 1000 + seed, 5 + seed % 8, (network_kind)(seed % 3));
        write_with_body(&text, mr_text_string(&network), seed % 5, seed % 2);
        check_every_way(mr_text_string(&text), seed);
        mr_text_free(&network);
        mr_text_free(&text);
    }
}

static void make_float16(mr_graph *graph, mr_tensor *tensor)
{
    if (tensor->role == MR_ROLE_INPUT) {
        mr_array type = *tensor->declared;
        type.dtype = MR_F16;
        assert_true(mr_graph_declare(graph, tensor, &type));
    }
    if (tensor->role != MR_ROLE_CONSTANT || tensor->value.dtype != MR_F32)
        return;
    const mr_shape shape = tensor->value.shape;
    const int64_t count = mr_shape_count(&shape);
    void *halves = mr_arena_alloc(&graph->arena, (size_t)count, sizeof(uint16_t));
    mr_convert(halves, MR_F16, tensor->value.data, MR_F32, count);
    const mr_weight weight = {.size_bytes = 2 * count, .memory = halves};
    assert_ok(mr_graph_set_weight(graph, tensor, MR_F16, &shape, &weight, &test_error));
}

static void test_float16_networks_round_after_each_node_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(60); seed++) {
        mr_text text = {0};
        random_network(&text, 2000 + seed, 3 + seed % 12, FLOAT_ONNX);
        mr_graph *graph = test_graph("%s", mr_text_string(&text));
        make_float16(graph, graph->main->inputs[0]);
        for (int i = 0; i < graph->node_count; i++) {
            const mr_node *node = graph->nodes[i];
            for (int k = 0; k < node->input_count && !mr_node_is(node, "Resize"); k++)
                if (node->inputs[k])
                    make_float16(graph, node->inputs[k]);
        }
        assert_ok(mr_graph_infer(graph, &test_error));
        check_graph_every_way(graph, mr_text_string(&text), seed);
        mr_text_free(&text);
    }
}

static void test_a_float16_dropout_rounds_what_it_has_scaled(void **state)
{
    (void)state;
    check_every_way("input x: float16[99]; const t: bool[] = [1]; const r: float16[] = [0.3];"
                    "a = Tanh(x); d = Dropout(a, r, t); y = Mul(d, d); return y",
                    0);
}

/* Nothing that changes from round to round may be fixed when the body is planned. */
static void test_the_parameters_of_fused_nodes_may_change_in_a_loop(void **state)
{
    (void)state;
    for (int half = 0; half < 2; half++) {
        mr_text text = {0};
        const int bits = half ? 16 : 32;
        mr_text_format(
            &text,
            "input x: float%d[1,9,3,4]; const w: float%d[9,9,1,1];"
            "y = Loop(4, _, x, body={ input i: int64[]; input c: bool[];"
            "input v: float%d; f = CastLike(i, x); m = ReduceMax(v, [0,2,3], keepdims=0);"
            "s = Abs(m); a = Conv(v, w); n = BatchNormalization(a, m, m, m, s);"
            "b = Clip(n, _, f); t = Tanh(b); p = Pow(t, f); g = Gather(x, i, axis=1);"
            "r = Add(p, g); return c, r }); z = Conv(y, w); return z",
            bits, bits, bits);
        check_every_way(mr_text_string(&text), half);
        mr_text_free(&text);
    }
}

/* Every tie between two float16 numbers, and its neighbours, against the portable conversion. */
static void test_rounding_to_float16_is_the_same_on_every_set(void **state)
{
    (void)state;
    loaded s = {.text =
                    "input x: float32[3,65536]; h = Cast(x, to=10); y = Cast(h, to=1); return y"};
    s.graph = inferred_graph(s.text);
    s.inputs = seeded_inputs(s.graph);
    float *x = s.inputs.items[0].array.data;
    for (int code = 0; code <= UINT16_MAX; code++, x += 3) {
        const double low = mr_get_double(&(uint16_t){(uint16_t)code}, MR_F16, 0);
        const double high = mr_get_double(&(uint16_t){(uint16_t)(code + 1)}, MR_F16, 0);
        x[0] = (float)((low + (isinf(high) ? copysign(65536, low) : high)) / 2);
        x[1] = nextafterf(x[0], INFINITY);
        x[2] = nextafterf(x[0], -INFINITY);
    }
    s.expected = run_node_by_node(s.graph, &s.inputs);
    for (size_t i = 0; mr_isa_at(i); i++) {
        assert_ok(mr_isa_use(mr_isa_at(i), &test_error));
        expect_same(&s, (mr_session_options){.threads = 1}, "when tuned");
    }
    assert_ok(mr_isa_use(NULL, &test_error));
    mr_tensor_map_free(&s.inputs);
    mr_tensor_map_free(&s.expected);
    mr_graph_free(s.graph);
}

static void test_random_views_and_bodies_give_the_same_bits_every_way(void **state)
{
    (void)state;
    for (int seed = 0; seed < sweep_size(300); seed++) {
        mr_text text = {0};
        random_graph(&text, seed, (random_graph_options){12, .bodies = true, .copies = true});
        check_every_way(mr_text_string(&text), seed);
        mr_text_free(&text);
    }
}

static void test_concats_that_share_operands_give_the_same_bits(void **state)
{
    (void)state;
    check_every_way("input x: float32[2,5,6,7]; const w: float32[4,5,1,1];"
                    "const v: float32[3,4,3,3]; const u: float32[2,7,1,1];"
                    "a = Conv(x, w); c1 = Concat(a, axis=1); r1 = Relu(c1);"
                    "b = Conv(r1, v, pads=[1,1,1,1]); c2 = Concat(a, b, axis=1); r2 = Relu(c2);"
                    "s = Conv(r2, u); d = Softmax(s); c3 = Concat(a, b, d, axis=1);"
                    "c4 = Concat(b, a, x, c2, axis=1); y = Neg(c3); z = GlobalMaxPool(c4);"
                    "return y, z, c2",
                    0);
}

static void test_images_of_width_one_give_the_same_bits(void **state)
{
    (void)state;
    check_every_way("input x: float32[2,19,45,1]; const d: float32[19,1,3,1];"
                    "const e: float32[19,1,31,1]; const w: float32[7,19,5,1];"
                    "const t: float32[7,1,64,1]; const u: float32[19,1,4,1];"
                    "a = Conv(x, d, group=19, pads=[1,0,1,0]); s = Add(a, x);"
                    "b = Conv(s, e, group=19, pads=[15,0,15,0]); g = Tanh(b);"
                    "c = Conv(g, w, pads=[4,0,0,0]); f = ConvTranspose(c, t, strides=[16,1]);"
                    "y = Relu(f); z = ConvTranspose(g, u, group=19, strides=[2,1]); return y, z",
                    0);
}

static void test_nodes_whose_operands_are_all_broadcast_give_the_same_bits(void **state)
{
    (void)state;
    const char *shapes[][2] = {{"1,1", "2"},         {"1,37,1", "1,1,2"}, {"3,1,41", "3,17,1"},
                               {"2,1,5,1", "7,1,3"}, {"", "2,19,3,3"},    {"2,300,1", "1,1,20"},
                               {"1,9,1,1", "9,4,5"}, {"4,1,1", "1,33,18"}};
    for (size_t i = 0; i < MR_COUNT(shapes); i++) {
        mr_text text = {0};
        mr_text_format(&text,
                       "input x: float32[%s]; input z: float32[%s]; const k: float32[%s];"
                       "t = Tanh(x); a = Sub(t, k); b = Abs(a); c = Min(b, 0.5); d = Sub(1.0, c);"
                       "n = Neg(z); e = Mul(t, n); f = Add(e, d); g = Div(k, t); y = Max(f, g);"
                       "return y, e",
                       shapes[i][0], shapes[i][1], shapes[i][1]);
        check_every_way(mr_text_string(&text), (int)i);
        mr_text_free(&text);
    }
}

/* The step has no input to overwrite, but may overwrite an operand of a later node. */
static void test_broadcast_operands_meet_images_bodies_and_float16(void **state)
{
    (void)state;
    for (int bits = 16; bits <= 32; bits += 16) {
        mr_text text = {0};
        mr_text_format(
            &text,
            "input x: float%d[2,19,5,5]; const w: float%d[19,19,1,1]; const k: float%d[2,19,5,5];"
            "c = Conv(x, w); g = GlobalAveragePool(c); m = ReduceMax(x, [1]); s = Softmax(x);"
            "t = Transpose(s, perm=[0,1,3,2]); a = Mul(g, m); b = Add(a, s); d = Sub(b, t);"
            "e = Sub(m, g); f = Mul(e, c); u = Softmax(d); h = Max(k, g); j = Sub(h, u);"
            "y = Loop(3, _, j, body={ input i: int64[]; input go: bool[]; input v: float%d;"
            "r = ReduceMin(v, [1]); p = Add(r, g); q = Sub(p, f); n = Tanh(q); return go, n });"
            "z = Concat(f, y, axis=1); return z",
            bits, bits, bits, bits);
        check_every_way(mr_text_string(&text), bits);
        mr_text_free(&text);
    }
}

static void test_a_float16_weight_is_widened_for_whatever_reads_it(void **state)
{
    (void)state;
    const char *uses[] = {
        "y = Identity(f)",
        "n = Neg(f); y = Add(x, n)",
        "t = Transpose(f); a = MatMul(x, t); y = MatMul(a, f)",
        "t = Transpose(w); g = Cast(t, to=1); a = MatMul(x, g); y = Sub(a, g)",
        "e = Gather(w, i); a = Gemm(x, f, transB=1); b = Add(a, f); y = CastLike(b, e)",
        "a = Gemm(x, f, transB=1); e = Gather(w, i); b = Cast(e, to=1); y = Add(a, b)",
        "y = If(l, then_branch={ a = Add(x, f); return a }, else_branch={ return f })",
        "y = If(l, then_branch={ return f }, else_branch={ return x })",
        "y = If(l, then_branch={ g = Cast(w, to=1); return g }, else_branch={ return x })",
        ("y = Loop(2, _, f, body={ input j: int64[]; input go: bool[]; input v: float32;"
         "g = Cast(w, to=1); a = MatMul(v, g); b = Add(a, f); return go, b })")};
    for (size_t i = 0; i < MR_COUNT(uses); i++) {
        mr_text text = {0};
        mr_text_format(&text,
                       "input x: float32[37,37]; const w: float16[37,37]; f = Cast(w, to=1);"
                       "s = ReduceSum(x, keepdims=0); l = Less(s, 9000.0); i = Where(l, 36, 0);"
                       "%s; return y",
                       uses[i]);
        check_every_way(mr_text_string(&text), (int)i);
        mr_text_free(&text);
    }
}

static void test_a_tied_embedding_gives_the_same_bits(void **state)
{
    (void)state;
    check_every_way("input x: float32[1,5]; const w: float32[203,5]; n = Range(-203, 203, 1);"
                    "s = ReduceSum(x, keepdims=0); l = Less(s, 9000.0); i = Where(l, n, 0);"
                    "e = Gather(w, i); t = Transpose(w); y = MatMul(e, t);"
                    "z = Gemm(x, w, transB=1); return e, y, z",
                    0);
    check_every_way("input x: float16[1,37]; const w: float16[203,37]; n = Range(-203, 203, 1);"
                    "f = Cast(x, to=1); s = ReduceSum(f, keepdims=0); l = Less(s, 9000.0);"
                    "i = Where(l, n, 0); e = Gather(w, i); t = Transpose(w); y = MatMul(e, t);"
                    "z = Gemm(x, w, transB=1); m = Mul(w, x); return e, y, z, m",
                    0);
}

static void test_the_callers_rounding_mode_is_neither_used_nor_lost(void **state)
{
    (void)state;
    loaded s = {.text = "input x: float32[64,512]; const w: float32[512,64];"
                        "k = Div(1.0, 3.0); m = MatMul(x, w); y = Mul(m, k); return y"};
    s.graph = inferred_graph(s.text);
    s.inputs = seeded_inputs(s.graph);
    s.expected = run_node_by_node(s.graph, &s.inputs);
    fesetround(FE_DOWNWARD);
    expect_same(&s, (mr_session_options){.threads = 3}, "when rounding down");
    assert_int_equal(fegetround(), FE_DOWNWARD);
    fesetround(FE_TONEAREST);
    mr_tensor_map_free(&s.inputs);
    mr_tensor_map_free(&s.expected);
    mr_graph_free(s.graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_networks_give_the_same_bits_every_way),
        cmocka_unit_test(test_operators_of_other_formats_give_the_same_bits_every_way),
        cmocka_unit_test(test_quantised_networks_give_the_same_bits_every_way),
        cmocka_unit_test(test_networks_in_bodies_give_the_same_bits_every_way),
        cmocka_unit_test(test_float16_networks_round_after_each_node_every_way),
        cmocka_unit_test(test_a_float16_dropout_rounds_what_it_has_scaled),
        cmocka_unit_test(test_the_parameters_of_fused_nodes_may_change_in_a_loop),
        cmocka_unit_test(test_rounding_to_float16_is_the_same_on_every_set),
        cmocka_unit_test(test_random_views_and_bodies_give_the_same_bits_every_way),
        cmocka_unit_test(test_concats_that_share_operands_give_the_same_bits),
        cmocka_unit_test(test_images_of_width_one_give_the_same_bits),
        cmocka_unit_test(test_nodes_whose_operands_are_all_broadcast_give_the_same_bits),
        cmocka_unit_test(test_broadcast_operands_meet_images_bodies_and_float16),
        cmocka_unit_test(test_a_float16_weight_is_widened_for_whatever_reads_it),
        cmocka_unit_test(test_a_tied_embedding_gives_the_same_bits),
        cmocka_unit_test(test_the_callers_rounding_mode_is_neither_used_nor_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
