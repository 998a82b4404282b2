/* A constant of its own, written to each format and read back. */
#include "engine/infer/infer.h"
#include "import/model.h"
#include "tests/support/support.h"
#include "tests/support/trial.h"
#include "verify/arrays/inputs.h"
#include "verify/rewrite/candidate.h"

static mr_graph *read_model(mr_source *source, const char *path)
{
    mr_graph *graph = NULL;
    assert_ok(mr_model_read(&graph, source, path, NULL, &test_error));
    assert_ok(mr_graph_infer(graph, &test_error));
    return graph;
}

static void assert_same_outputs(const mr_graph *original, const mr_graph *other)
{
    mr_tensor_map inputs = {0};
    mr_tensor_map want = {0};
    mr_tensor_map got = {0};
    assert_ok(mr_inputs_generate(&inputs, original, 1, NULL, &test_error));
    assert_ok(session_outputs(&want, original, &inputs, &test_error));
    assert_ok(session_outputs(&got, other, &inputs, &test_error));
    assert_true(maps_identical(&want, &got));
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&want);
    mr_tensor_map_free(&got);
}

static void check_operand(const mr_graph *graph, const mr_source *source, int position, int slot)
{
    const char *path = test_path("own%s", mr_format_named(graph->format)->extension);
    const mr_copy_site site = {.position = position, .slot = slot};
    mr_candidate original;
    mr_candidate changed;
    mr_source written = {0};
    assert_ok(mr_candidate_open(&original, graph, NULL, &test_error));
    assert_ok(mr_candidate_insert_constants(&changed, &original, &site, 1, &test_error));
    assert_ok(mr_model_write(path, changed.graph, source, &test_error));
    mr_graph *back = read_model(&written, path);
    assert_int_equal(back->node_count, graph->node_count);
    assert_contains(back->nodes[position]->inputs[slot]->name, "_copy");
    assert_same_outputs(graph, back);
    mr_graph_free(back);
    mr_store_close(original.scratch);
    mr_candidate_free(&changed);
    mr_candidate_free(&original);
    mr_source_close(&written);
}

static void check_every_constant(const char *path)
{
    mr_source source = {0};
    mr_graph *graph = read_model(&source, path);
    int count = 0;
    for (int position = 0; position < graph->node_count; position++)
        for (int slot = 0; slot < graph->nodes[position]->input_count; slot++) {
            const mr_tensor *operand = graph->nodes[position]->inputs[slot];
            if (operand && mr_is_private_weight(operand)) {
                check_operand(graph, &source, position, slot);
                count++;
            }
        }
    assert_true(count > 0);
    mr_graph_free(graph);
    mr_source_close(&source);
}

static void test_sadl_keeps_values_and_quantizers(void **state)
{
    (void)state;
    check_every_constant("tests/data/sadl/mixed_ops.sadl");
    check_every_constant("tests/data/sadl/mixed_ops_int16.sadl");
}

static void test_tflite_keeps_sparse_forms_bodies_and_plans(void **state)
{
    (void)state;
    check_every_constant("tests/data/tflite/sparse.tflite");
    check_every_constant("tests/data/tflite/control.recipe");
    check_every_constant("tests/data/tflite/planned.tflite");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sadl_keeps_values_and_quantizers),
        cmocka_unit_test(test_tflite_keeps_sparse_forms_bodies_and_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
