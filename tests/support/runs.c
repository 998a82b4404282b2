#include "tests/support/runs.h"

#include <stdlib.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/op/eval.h"

mr_graph *inferred_graph(const char *text)
{
    mr_graph *graph = test_graph("%s", text);
    assert_ok(mr_graph_infer(graph, &test_error));
    return graph;
}

void add_input(mr_tensor_map *inputs, const char *name, const char *text)
{
    mr_array array = test_array(text);
    assert_ok(mr_tensor_map_add(inputs, name, &array, &test_error));
}

mr_tensor_map seeded_inputs(const mr_graph *graph)
{
    mr_tensor_map inputs = {0};
    for (int i = 0; i < graph->main->input_count; i++) {
        const mr_tensor *input = graph->main->inputs[i];
        add_input(&inputs, input->name, mr_array_label(&input->value).text);
    }
    return inputs;
}

mr_status run_once(mr_tensor_map *outputs, const mr_graph *graph, const mr_session_options *options,
                   const mr_tensor_map *inputs)
{
    mr_session *session;
    *outputs = (mr_tensor_map){0};
    MR_TRY(mr_session_new(&session, graph, options, &test_error));
    const mr_status status = mr_session_run(outputs, session, inputs, &test_error);
    mr_session_free(session);
    return status;
}

typedef struct interpreter {
    mr_runtime runtime;
    mr_array *values; /* by tensor id */
} interpreter;

static void interpret_node(interpreter *self, const mr_node *node)
{
    const mr_array **inputs = calloc(node->input_count + 1, sizeof *inputs);
    mr_array *outputs = calloc(node->output_count + 1, sizeof *outputs);
    assert_true(inputs && outputs);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? &self->values[node->inputs[i]->id] : NULL;
    assert_ok(mr_node_eval(outputs, node, inputs, &self->runtime, &test_error));
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]) {
            mr_array_free(&self->values[node->outputs[i]->id]);
            self->values[node->outputs[i]->id] = outputs[i];
        }
    }
    free(inputs);
    free(outputs);
}

static mr_status interpret_block(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                                 const mr_array *inputs, mr_error *err)
{
    interpreter *self = (interpreter *)runtime;
    for (int i = 0; i < block->input_count; i++) {
        mr_array_free(&self->values[block->inputs[i]->id]);
        MR_TRY(mr_array_clone(&self->values[block->inputs[i]->id], &inputs[i], err));
    }
    for (int i = 0; i < block->node_count; i++)
        if (!mr_node_is(block->nodes[i], "Constant"))
            interpret_node(self, block->nodes[i]);
    for (int i = 0; i < block->output_count; i++)
        MR_TRY(mr_array_clone(&outputs[i], &self->values[block->outputs[i]->id], err));
    return MR_OK;
}

mr_tensor_map run_node_by_node(const mr_graph *graph, const mr_tensor_map *inputs)
{
    const mr_block *block = graph->main;
    const int count = graph->tensor_count + block->input_count + block->output_count;
    mr_tensor_map variables = {0};
    interpreter self = {{.run_block = interpret_block, .variables = &variables},
                        calloc(count, sizeof(mr_array))};
    assert_non_null(self.values);
    mr_array *given = self.values + graph->tensor_count;
    mr_array *results = given + block->input_count;
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->role == MR_ROLE_CONSTANT)
            assert_ok(mr_tensor_load(&self.values[i], graph->tensors[i], &test_error));
    for (int i = 0; i < block->input_count; i++)
        assert_ok(mr_array_clone(&given[i], mr_tensor_map_find(inputs, block->inputs[i]->name),
                                 &test_error));
    assert_ok(interpret_block(results, &self.runtime, block, given, &test_error));

    mr_tensor_map outputs = {0};
    for (int i = 0; i < block->output_count; i++) {
        if (results[i].kind == MR_DENSE)
            mr_canonicalise_nans(results[i].data, results[i].dtype,
                                 mr_shape_count(&results[i].shape));
        assert_ok(
            mr_tensor_map_add_copy(&outputs, block->outputs[i]->name, &results[i], &test_error));
    }
    for (int i = 0; i < count; i++)
        mr_array_free(&self.values[i]);
    free(self.values);
    mr_tensor_map_free(&variables);
    return outputs;
}

void check_array(const mr_array *array, const char *text, const char *file, int line)
{
    mr_array expected = test_array(text);
    const bool same = mr_array_identical(array, &expected);
    mr_array_free(&expected);
    if (same)
        return;
    print_error("expected %s\n     got %s =", text, mr_array_label(array).text);
    for (int64_t i = 0; array->data && i < mr_min(mr_shape_count(&array->shape), 32); i++)
        print_error(" %g", mr_get_double(array->data, array->dtype, i));
    print_error("\n");
    _fail(file, line);
}
