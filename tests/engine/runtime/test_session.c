/* Sessions: inputs, plans, memory, weights and the steps that the tuned program comes to. */
#include <stdio.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "tests/support/runs.h"

typedef struct fixture {
    mr_graph *graph;
    mr_session *session;
    mr_tensor_map outputs;
} fixture;

static void start(fixture *f, mr_graph *graph, mr_session_options options)
{
    *f = (fixture){.graph = graph};
    assert_ok(mr_session_new(&f->session, graph, &options, &test_error));
}

/* Takes names and arrays as text, in turn, and then NULL. */
static mr_status run(fixture *f, const char *const *texts)
{
    mr_tensor_map inputs = texts ? (mr_tensor_map){0} : seeded_inputs(f->graph);
    for (; texts && *texts; texts += 2)
        add_input(&inputs, texts[0], texts[1]);
    mr_tensor_map_free(&f->outputs);
    const mr_status status = mr_session_run(&f->outputs, f->session, &inputs, &test_error);
    mr_tensor_map_free(&inputs);
    return status;
}

#define WITH(...) ((const char *const[]){__VA_ARGS__, NULL})

static void finish(fixture *f)
{
    mr_tensor_map_free(&f->outputs);
    mr_session_free(f->session);
    mr_graph_free(f->graph);
}

static const mr_array *output(const fixture *f, int index)
{
    return &f->outputs.items[index].array;
}

static void test_inputs_are_checked_against_the_declarations(void **state)
{
    (void)state;
    fixture f;
    start(&f, inferred_graph("input x: float32[N,2]; y = Neg(x); return y"),
          (mr_session_options){0});
    assert_fails(run(&f, WITH(NULL)), MR_INVALID, "input x (float32[?,2]) is missing");
    assert_fails(run(&f, WITH("x", "float64[1,2]")), MR_INVALID, "x is float64[1,2], but");
    assert_fails(run(&f, WITH("x", "float32[1,3]")), MR_INVALID, "takes float32[?,2]");
    assert_fails(run(&f, WITH("x", "float32[2]")), MR_INVALID, "takes float32[?,2]");
    assert_fails(run(&f, WITH("z", "float32[1,2]")), MR_INVALID, "no input named z");
    finish(&f);
}

static void test_everything_lacking_is_refused_in_one_message(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input x: float32[2]; a = One(x); b = Two(x); return a, b");
    mr_tensor_map outputs;
    assert_fails(run_once(&outputs, graph, NULL, NULL), MR_UNSUPPORTED, "One; operator Two");
    mr_graph_free(graph);
}

static void test_shapes_may_change_between_runs_and_depend_on_data(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph("input x: float32[N]; n = NonZero(x); g = Gather(x, n); y = Neg(g);"
                         "s = Shape(x); return y, s"),
          (mr_session_options){0});
    assert_ok(run(&f, WITH("x", "float32[3] = [1,0,2]")));
    assert_array(output(&f, 0), "float32[1,2] = [-1,-2]");
    assert_ok(run(&f, WITH("x", "float32[3] = [0,0,7]")));
    assert_array(output(&f, 0), "float32[1,1] = [-7]");
    assert_ok(run(&f, WITH("x", "float32[0] = []")));
    assert_array(output(&f, 0), "float32[1,0] = []");
    assert_array(output(&f, 1), "int64[1] = [0]");
    finish(&f);
}

static void test_an_empty_result_may_have_other_sizes_that_depend_on_data(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph(
              "input x: int64[3,0]; input s: int64[1]; y = Slice(x, s, [3], [0]); return y"),
          (mr_session_options){0});
    assert_ok(run(&f, WITH("x", "int64[3,0] = []", "s", "int64[1] = [2]")));
    assert_array(output(&f, 0), "int64[1,0] = []");
    finish(&f);
}

static void test_a_session_runs_again_after_a_failure(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph("input i: int64[1]; n = NonZero(i); y = Gather([5, 6], i); return y, n"),
          (mr_session_options){0});
    assert_fails(run(&f, WITH("i", "int64[1] = [2]")), MR_INVALID, "node y (Gather)");
    assert_ok(run(&f, WITH("i", "int64[1] = [1]")));
    assert_array(output(&f, 0), "int64[1] = [6]");
    finish(&f);
}

static void test_a_default_may_be_replaced_and_comes_back(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("input x: float32[1,2]; const w: float32[2,1] = [1, 2];"
                                 "y = MatMul(x, w); return y");
    mr_graph_find_tensor(graph, "w")->replaceable = true;
    assert_ok(mr_graph_infer(graph, &test_error));
    fixture f;
    start(&f, graph, (mr_session_options){0});
    for (int round = 0; round < 2; round++) {
        assert_ok(run(&f, WITH("x", "float32[1,2] = [1,1]")));
        assert_array(output(&f, 0), "float32[1,1] = [3]");
        assert_ok(run(&f, WITH("x", "float32[1,2] = [1,1]", "w", "float32[2,1] = [5,6]")));
        assert_array(output(&f, 0), "float32[1,1] = [11]");
    }
    finish(&f);
}

static void test_any_tensor_may_be_an_output_or_watched_and_nans_are_canonical(void **state)
{
    (void)state;
    mr_graph *graph = inferred_graph("input x: float32[2]; const k: int8[] = 3; a = Neg(x);"
                                     "y = Sqrt(a); return y, x, k, y");
    const mr_tensor *watch[] = {mr_graph_find_tensor(graph, "a")};
    fixture f;
    start(&f, graph, (mr_session_options){.watch = watch, .watch_count = 1});
    assert_ok(run(&f, WITH("x", "float32[2] = [-4, 1]")));
    assert_memory_equal(output(&f, 0)->data, ((uint32_t[]){0x40000000, 0x7fc00000}), 8);
    assert_array(output(&f, 1), "float32[2] = [-4, 1]");
    assert_array(output(&f, 2), "int8[] = 3");
    assert_true(mr_array_identical(output(&f, 3), output(&f, 0)));
    assert_array(output(&f, 4), "float32[2] = [4, -1]");
    finish(&f);
}

static void test_memory_past_the_limit_is_refused_before_it_is_taken(void **state)
{
    (void)state;
    const char *const graphs[] = {
        "input x: float32[1]; big = Tile(x, [1000000000000]); y = ReduceSum(big); return y",
        "input x: float32[1]; big = Tile(x, [1000000000000]); return big",
        "input x: float32[1]; big = ConstantOfShape([1000000000000]); return big",
        "input x: float32[1]; n = Cast(x, to=7); m = Add(n, 1000000000000);"
        "big = ConstantOfShape(m); return big"};
    for (size_t i = 0; i < MR_COUNT(graphs); i++) {
        fixture f;
        start(&f, inferred_graph(graphs[i]), (mr_session_options){0});
        assert_fails(run(&f, NULL), MR_LIMIT, "memory limit");
        assert_contains(test_error.message, "node big");
        finish(&f);
    }
}

static int64_t arena_bytes(const char *text, bool own_buffers)
{
    fixture f;
    start(&f, inferred_graph(text), (mr_session_options){.own_buffers = own_buffers});
    assert_ok(run(&f, NULL));
    const int64_t bytes = mr_session_arena_bytes(f.session);
    finish(&f);
    return bytes;
}

static void test_results_overwrite_operands_that_nothing_else_needs(void **state)
{
    (void)state;
    const char *chain = "input x: int32[4,64]; a = Neg(x); r = Flatten(a, axis=0); b = Abs(r);"
                        "c = Add(b, b); y = ReduceSum(c); return y";
    assert_int_equal(arena_bytes(chain, false), 1024);
    assert_int_equal(arena_bytes(chain, true), 4 * 1024);
    assert_int_equal(arena_bytes("input x: int32[256]; a = Neg(x); r = Identity(a); b = Abs(a);"
                                 "c = Add(b, r); y = ReduceSum(c); return y",
                                 false),
                     2 * 1024);
}

typedef struct counting_stream {
    mr_stream stream;
    int64_t read_bytes;
} counting_stream;

static mr_status read_zeros(void *out, mr_stream *stream, int64_t offset, size_t size,
                            mr_error *err)
{
    (void)offset;
    (void)err;
    ((counting_stream *)stream)->read_bytes += (int64_t)size;
    memset(out, 0, size);
    return MR_OK;
}

static void test_a_weight_is_read_once_for_all_readers_and_shapes(void **state)
{
    (void)state;
    counting_stream source = {.stream = {"weights", 1 << 14, read_zeros, NULL}};
    mr_graph *graph = test_graph("input x: float32[N,64]; const w: float32[1];"
                                 "a = MatMul(x, w); y = MatMul(a, w); return y");
    assert_ok(mr_graph_set_weight(
        graph, mr_graph_find_tensor(graph, "w"), MR_F32, &(mr_shape){2, {64, 64}},
        &(mr_weight){.size_bytes = 1 << 14, .stream = &source.stream}, &test_error));
    assert_ok(mr_graph_infer(graph, &test_error));
    fixture f;
    start(&f, graph, (mr_session_options){0});
    assert_ok(run(&f, WITH("x", "float32[1,64]")));
    assert_ok(run(&f, WITH("x", "float32[5,64]")));
    assert_int_equal(source.read_bytes, 1 << 14);
    finish(&f);
}

/* The nodes that the steps are charged to; a copy between forms is shown with a star. */
static void assert_steps(const char *text, const char *expected)
{
    fixture f;
    start(&f, inferred_graph(text), (mr_session_options){.profile = true});
    assert_ok(run(&f, NULL));
    size_t count;
    const mr_step_profile *steps = mr_session_profile(&count, f.session);
    mr_text names = {0};
    for (size_t i = 0; i < count; i++) {
        const bool copies =
            !strcmp(steps[i].kernel, "copy") || !strcmp(steps[i].kernel, "transpose");
        mr_text_format(&names, "%s%s%s", i ? " " : "", copies ? "*" : "", steps[i].node->name);
    }
    assert_string_equal(mr_text_string(&names), expected);
    mr_text_free(&names);
    finish(&f);
}

#define IMAGE \
    "input x: float32[2,8,5,5]; const w: float32[8,8,1,1]; const k: float32[8]; a = Conv(x, w);"

static void test_what_follows_a_convolution_is_fused_into_it(void **state)
{
    (void)state;
    assert_steps(
        IMAGE "n = BatchNormalization(a, k, k, k, k); c = Copy(n); s = Sigmoid(c); m = Mul(n, s);"
              "b = Conv(m, w); r = Add(b, m); u = Relu(r); y = GlobalAveragePool(u); return y",
        "*a a b y");
}

static void test_concats_splits_and_permutations_of_images_copy_nothing(void **state)
{
    (void)state;
    assert_steps(IMAGE
                 "b = Conv(a, w); c = Concat(a, b, axis=1); d = Relu(c);"
                 "p, q = Split(d, [8, 8], axis=1); e = Conv(q, w); g = Concat(a, b, e, axis=1);"
                 "t = Transpose(g, perm=[0,2,3,1]); y = Softmax(t); return y",
                 "*a a b d e y");
}

static void test_attention_moves_no_data(void **state)
{
    (void)state;
    assert_steps(
        "input x: float32[2,5,8]; const w: float32[8,8]; p = MatMul(x, w);"
        "h = Reshape(p, [2,5,2,4]); q = Transpose(h, perm=[0,2,1,3]);"
        "k = Transpose(h, perm=[0,2,3,1]); m = Mul(k, 0.5); s = MatMul(q, m); d = Div(s, 2.0);"
        "a = Softmax(d); v = MatMul(a, q); t = Transpose(v, perm=[0,2,1,3]);"
        "y = Reshape(t, [2,5,8]); return y",
        "p m s a v");
}

static void test_layers_of_other_formats_are_fused_and_never_transposed(void **state)
{
    (void)state;
    assert_steps("input x: float32[2,5,5,8]; const w: float32[8,1,1,8]; const k: float32[8];"
                 "const v: float32[3,3,8,8]; a = tflite.CONV_2D(x, w, k, activation=\"RELU6\");"
                 "b = tflite.CONV_2D(a, w, k); r = tflite.ADD(b, a); p = tflite.PRELU(r, k);"
                 "c = sadl.Conv2D(p, v, strides=[1,1], pads=[1,1,1,1]); d = sadl.BiasAdd(c, k);"
                 "const m: float32[4,8]; l = aten.linear(d, m, operands=[\"input\",\"weight\"],"
                 "result_type=\"float32\"); y = Tanh(l); return y",
                 "a b c l");
    assert_steps(IMAGE "n, m, v = aten._native_batch_norm_legit_no_training(a, k, k, eps=2.0,"
                       "operands=[\"input\",\"running_mean\",\"running_var\"],"
                       "result_type=\"float32\"); y = GlobalAveragePool(n); return y",
                 "*a a y");
}

static void test_float16_is_fused_between_its_first_and_last_cast(void **state)
{
    (void)state;
    assert_steps("input x: float16[1,1,5,5]; const w: float16[8,1,1,1]; const v: float16[8,8,1,1];"
                 "a = Conv(x, w); r = Relu(a); b = Conv(r, v); s = Add(b, r); t = Tanh(s);"
                 "y = GlobalMaxPool(t); return y",
                 "a a b y y");
}

static void test_a_failure_in_a_step_of_a_composition_names_the_files_node(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph(
              "input i: int32[1]; const w: float32[3,2]; y = tflite.GATHER(w, i); return y"),
          (mr_session_options){0});
    assert_fails(run(&f, WITH("i", "int32[1] = [3]")), MR_INVALID, "node y (GATHER): ");
    assert_fails(run(&f, WITH("i", "int32[1] = [-1]")), MR_INVALID,
                 "node y (GATHER): an index is negative");
    assert_ok(run(&f, WITH("i", "int32[1] = [2]")));
    finish(&f);
}

static void test_a_composition_with_an_empty_result_reads_no_operand_while_planned(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph("input w: float32[5,0]; input i: int64[3]; input o: int64[2];"
                         "y = aten._embedding_bag(w, i, o, result_type=\"float32\","
                         "operands=[\"weight\",\"indices\",\"offsets\"]); return y"),
          (mr_session_options){0});
    assert_ok(run(&f, NULL));
    assert_array(output(&f, 0), "float32[2,0] = []");
    finish(&f);
}

/* The graph's `w` becomes a matrix of 4096 rows, which takes all of `source`. */
static void start_with_weight(fixture *f, const char *text, counting_stream *source,
                              int64_t limit_bytes)
{
    mr_graph *graph = test_graph("%s", text);
    mr_tensor *w = mr_graph_find_tensor(graph, "w");
    const mr_weight weight = {.size_bytes = source->stream.size_bytes, .stream = &source->stream};
    const mr_shape shape = {
        2, {4096, weight.size_bytes / 4096 / (int64_t)mr_dtype_size(w->value.dtype)}};
    assert_ok(mr_graph_set_weight(graph, w, w->value.dtype, &shape, &weight, &test_error));
    assert_ok(mr_graph_infer(graph, &test_error));
    start(f, graph, (mr_session_options){.memory_limit_bytes = limit_bytes});
}

/* Under the lower limit it is not widened. */
static void test_branches_share_a_float16_weight_under_any_limit(void **state)
{
    (void)state;
    for (int64_t times = 5; times <= 8; times += 3) {
        fixture f;
        counting_stream source = {.stream = {"weights", 1 << 23, read_zeros, NULL}};
        start_with_weight(&f,
                          "input c: bool[]; input x: float16[1,4096]; const w: float16[1];"
                          "y = If(c, then_branch={ a = MatMul(x, w); return a },"
                          "else_branch={ b = Gemm(x, w); return b });"
                          "z = If(c, then_branch={ d = MatMul(x, w); return d },"
                          "else_branch={ e = Gemm(x, w); return e }); return y, z",
                          &source, times << 23);
        assert_ok(run(&f, NULL));
        finish(&f);
    }
}

static void test_the_tied_embeddings_of_other_formats_are_held_once(void **state)
{
    (void)state;
    static const char *const texts[] = {
        ("input i: int32[1]; const w: float32[1]; "
         "e = tflite.EMBEDDING_LOOKUP(i, w, output_type=\"float32\");"
         "y = tflite.FULLY_CONNECTED(e, w); return y"),
        ("input i: int64[1]; const w: float32[1];"
         "e = aten.embedding(w, i, operands=[\"weight\",\"indices\"], result_type=\"float32\");"
         "y = aten.linear(e, w, operands=[\"input\",\"weight\"], result_type=\"float32\");"
         "return y")};
    for (size_t i = 0; i < MR_COUNT(texts); i++) {
        fixture f;
        counting_stream source = {.stream = {"weights", 1 << 24, read_zeros, NULL}};
        start_with_weight(&f, texts[i], &source, 3 << 23);
        assert_ok(run(&f, WITH("i", i == 0 ? "int32[1] = [7]" : "int64[1] = [7]")));
        finish(&f);
    }
}

static void test_a_tied_embedding_is_held_once(void **state)
{
    (void)state;
    fixture f;
    counting_stream source = {.stream = {"weights", 1 << 24, read_zeros, NULL}};
    start_with_weight(&f,
                      "input i: int64[1]; const w: float32[1]; e = Gather(w, i);"
                      "t = Transpose(w); y = MatMul(e, t); return y",
                      &source, 5 << 22);
    assert_ok(run(&f, WITH("i", "int64[1] = [-4096]")));
    assert_int_equal(source.read_bytes, 1 << 24);
    assert_fails(run(&f, WITH("i", "int64[1] = [4096]")), MR_INVALID,
                 "node e (Gather): index 4096 is out of range");
    finish(&f);
}

static void test_a_tied_float16_embedding_is_read_and_packed_once(void **state)
{
    (void)state;
    static const char *const products[] = {"t = Transpose(w); y = MatMul(e, t)",
                                           "y = Gemm(e, w, transB=1)"};
    for (size_t i = 0; i < MR_COUNT(products); i++) {
        fixture f;
        char text[200];
        counting_stream source = {.stream = {"weights", 1 << 23, read_zeros, NULL}};
        snprintf(text, sizeof text,
                 "input i: int64[N]; const w: float16[1]; e = Gather(w, i); %s; return y",
                 products[i]);
        start_with_weight(&f, text, &source, 1 << 27);
        assert_ok(run(&f, WITH("i", "int64[1] = [7]")));
        assert_int_equal(source.read_bytes, 1 << 23);
        /* Under other shapes it is still packed. */
        assert_ok(run(&f, WITH("i", "int64[2] = [7, 8]")));
        assert_int_equal(source.read_bytes, 1 << 23);
        finish(&f);
    }
}

static void test_a_branch_takes_no_memory_until_it_runs(void **state)
{
    (void)state;
    fixture f;
    start(&f,
          inferred_graph("input c: bool[]; input x: float32[]; y = If(c, then_branch={"
                         "e = Expand(x, [100000000]); n = Softmax(e); k = Expand(1.0, [100000000]);"
                         "a = Add(n, k); s = ReduceSum(a, keepdims=0); return s },"
                         "else_branch={ return x }); return y"),
          (mr_session_options){.memory_limit_bytes = 1 << 24});
    assert_ok(run(&f, WITH("c", "bool[] = 0", "x", "float32[] = 2")));
    assert_fails(run(&f, WITH("c", "bool[] = 1", "x", "float32[] = 2")), MR_LIMIT, "memory limit");
    assert_ok(run(&f, WITH("c", "bool[] = 0", "x", "float32[] = 2")));
    finish(&f);
}

static void test_a_hundred_thousand_nodes_are_planned_and_run(void **state)
{
    (void)state;
    mr_text text = {0};
    mr_text_add(&text, "input x: float32[2]; t0 = Identity(x);");
    for (int i = 1; i < 100000; i++)
        mr_text_format(&text, "t%d = Add(t%d, x);", i, i - 1);
    mr_text_add(&text, "return t99999");
    fixture f;
    start(&f, inferred_graph(mr_text_string(&text)), (mr_session_options){0});
    assert_ok(run(&f, WITH("x", "float32[2] = [1, 2]")));
    assert_array(output(&f, 0), "float32[2] = [100000, 200000]");
    finish(&f);
    mr_text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_inputs_are_checked_against_the_declarations),
        cmocka_unit_test(test_everything_lacking_is_refused_in_one_message),
        cmocka_unit_test(test_shapes_may_change_between_runs_and_depend_on_data),
        cmocka_unit_test(test_an_empty_result_may_have_other_sizes_that_depend_on_data),
        cmocka_unit_test(test_a_session_runs_again_after_a_failure),
        cmocka_unit_test(test_a_default_may_be_replaced_and_comes_back),
        cmocka_unit_test(test_any_tensor_may_be_an_output_or_watched_and_nans_are_canonical),
        cmocka_unit_test(test_memory_past_the_limit_is_refused_before_it_is_taken),
        cmocka_unit_test(test_results_overwrite_operands_that_nothing_else_needs),
        cmocka_unit_test(test_a_weight_is_read_once_for_all_readers_and_shapes),
        cmocka_unit_test(test_what_follows_a_convolution_is_fused_into_it),
        cmocka_unit_test(test_concats_splits_and_permutations_of_images_copy_nothing),
        cmocka_unit_test(test_attention_moves_no_data),
        cmocka_unit_test(test_layers_of_other_formats_are_fused_and_never_transposed),
        cmocka_unit_test(test_float16_is_fused_between_its_first_and_last_cast),
        cmocka_unit_test(test_a_failure_in_a_step_of_a_composition_names_the_files_node),
        cmocka_unit_test(test_a_composition_with_an_empty_result_reads_no_operand_while_planned),
        cmocka_unit_test(test_branches_share_a_float16_weight_under_any_limit),
        cmocka_unit_test(test_the_tied_embeddings_of_other_formats_are_held_once),
        cmocka_unit_test(test_a_tied_embedding_is_held_once),
        cmocka_unit_test(test_a_tied_float16_embedding_is_read_and_packed_once),
        cmocka_unit_test(test_a_branch_takes_no_memory_until_it_runs),
        cmocka_unit_test(test_a_hundred_thousand_nodes_are_planned_and_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
