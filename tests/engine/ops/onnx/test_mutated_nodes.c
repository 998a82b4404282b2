/* Damages the nodes of ONNX's tests and runs them: hostile attributes, indices, shapes and types
 * must end in a result or a message. This finds most under the sanitizers.
 *
 * MUTATIONS sets how many are tried on each node, and NODE_TESTS the folder of tests. */
#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/op/dispatch.h"
#include "engine/op/eval.h"
#include "import/arrays.h"
#include "import/model.h"
#include "tests/support/support.h"

enum {
    MAX_OPERANDS = 12,
    MAX_ATTRIBUTES = 16,
    MAX_INTS = 16,
    MAX_ELEMENTS = 4096
};

/* A copy of a node that may be changed. */
typedef struct mutant {
    mr_node node;
    mr_attr attrs[MAX_ATTRIBUTES];
    int64_t ints[MAX_ATTRIBUTES][MAX_INTS];
    mr_array operands[MAX_OPERANDS];
} mutant;

static unsigned seed;
static long ran;
static long rejected;

static int below(int64_t limit)
{
    return (int)(rand_r(&seed) % limit);
}

static int64_t hostile_int(void)
{
    static const int64_t far[] = {INT64_MIN, INT64_MAX,  INT32_MIN, INT32_MAX,
                                  1LL << 62, -INT64_MAX, 1LL << 32};
    return below(3) == 0 ? far[below(MR_COUNT(far))] : below(11) - 4;
}

static void damage_element(const mr_array *array)
{
    static const double reals[] = {NAN, INFINITY, -INFINITY, 0, -1, 1e30, -1e30, 1e-40};
    const int64_t count = mr_shape_count(&array->shape);
    if (count > 0 && mr_dtype_is_float(array->dtype))
        mr_set_double(array->data, array->dtype, below(count), reals[below(MR_COUNT(reals))]);
    else if (count > 0)
        mr_set_int(array->data, array->dtype, below(count), hostile_int());
}

/* Gives an operand another type or shape, and repeats its old elements to fill that. */
static void recast(mr_array *array, mr_dtype dtype, const mr_shape *shape)
{
    const int64_t had = mr_shape_count(&array->shape);
    mr_array other;
    if (!mr_dtype_in(dtype, MR_MOVABLE | MR_PACKED) ||
        !mr_within(0, mr_shape_count(shape), MAX_ELEMENTS))
        return;
    assert_ok(mr_array_new(&other, dtype, shape, &test_error));
    memset(other.data, 0, (size_t)mr_array_bytes(&other));
    for (int64_t i = 0; had > 0 && i < mr_shape_count(shape); i++)
        mr_set_double(other.data, dtype, i, mr_get_double(array->data, array->dtype, i % had));
    mr_array_free(array);
    *array = other;
}

/* Operands are changed together, so that they may still agree with each other. */
static void change_operands(mutant *victim, const mr_array *chosen)
{
    const bool retypes = below(3) == 0;
    const mr_dtype from = chosen->dtype;
    const mr_dtype to = (mr_dtype)below(MR_DTYPE_COUNT);
    const int64_t size = chosen->shape.rank > 0 ? chosen->shape.dims[below(chosen->shape.rank)] : 1;
    const int64_t new_size = below(3);
    for (int slot = 0; slot < victim->node.input_count; slot++) {
        mr_array *operand = &victim->operands[slot];
        mr_shape shape = operand->shape;
        for (int axis = 0; !retypes && axis < shape.rank; axis++)
            shape.dims[axis] =
                shape.dims[axis] == size && below(8) > 0 ? new_size : shape.dims[axis];
        if (operand->data)
            recast(operand, retypes && operand->dtype == from ? to : operand->dtype, &shape);
    }
}

static void mutate(mutant *victim)
{
    mr_array *operand = &victim->operands[below(victim->node.input_count)];
    const int kind = below(8);
    if (kind < 2 && victim->node.attr_count > 0) {
        const int k = below(victim->node.attr_count);
        mr_attr *attr = &victim->attrs[k];
        if (!attr->ints || attr->count == 0 || attr->count > MAX_INTS)
            return;
        attr->ints = memmove(victim->ints[k], attr->ints, attr->count * sizeof *attr->ints);
        victim->ints[k][below((int64_t)attr->count)] = hostile_int();
        attr->count -= attr->type == MR_ATTR_INTS && below(8) == 0;
    } else if (!operand->data) {
        return;
    } else if (kind < 5) {
        damage_element(operand);
    } else if (kind < 7) {
        change_operands(victim, operand);
    } else if (operand->shape.rank > 1 && below(2) == 0) {
        mr_shape vast_but_empty = operand->shape;
        for (int axis = 0; axis < operand->shape.rank; axis++)
            vast_but_empty.dims[axis] <<=
                below(2) && vast_but_empty.dims[axis] <= MAX_ELEMENTS ? 40 : 0;
        vast_but_empty.dims[below(operand->shape.rank)] = 0;
        recast(operand, operand->dtype, &vast_but_empty);
    } else {
        mr_shape shape = operand->shape;
        shape.dims[shape.rank] = below(3);
        shape.rank = below(shape.rank + 2);
        recast(operand, below(2) ? operand->dtype : (mr_dtype)below(MR_DTYPE_COUNT), &shape);
    }
}

/* With some dimensions and data hidden, the shape rule must accept a node that ran, and all that it
 * claims must hold for the results. */
static void check_inference(const mutant *victim, const mr_array *results)
{
    mr_arena arena = {0};
    mr_array operands[MAX_OPERANDS];
    mr_array foreseen[MAX_OPERANDS] = {0};
    mr_call call;
    assert_ok(mr_call_open(&call, &victim->node, &arena, &test_error));
    call.scratch = &arena;
    for (int slot = 0; slot < call.in_count; slot++) {
        mr_array *operand = &operands[slot];
        *operand = victim->operands[slot];
        call.in[slot] = operand->data ? operand : NULL;
        if (below(2) == 0)
            continue;
        operand->data = NULL;
        for (int axis = 0; axis < operand->shape.rank; axis++) {
            const int64_t dim = operand->shape.dims[axis];
            /* The symbol that stands for a size n is -2 - n. */
            const int64_t disguises[] = {dim, dim, MR_UNKNOWN, -2 - dim};
            operand->shape.dims[axis] = disguises[below(MR_COUNT(disguises))];
        }
    }
    for (int slot = 0; slot < call.out_count; slot++)
        call.out[slot] = victim->node.outputs[slot] ? &foreseen[slot] : NULL;
    if (mr_call_infer(&call, &test_error) != MR_OK)
        fail_msg("%s with less known: %s", victim->node.op, test_error.message);
    for (int slot = 0; slot < call.out_count; slot++) {
        if (!call.out[slot] || results[slot].kind != MR_DENSE || foreseen[slot].shape.rank < 0)
            continue;
        mr_shape claimed = foreseen[slot].shape;
        for (int axis = 0; axis < claimed.rank; axis++) {
            const int64_t dim = claimed.dims[axis];
            if (dim < 0)
                claimed.dims[axis] = dim == MR_UNKNOWN ? results[slot].shape.dims[axis] : -2 - dim;
        }
        if (!mr_shape_same(&claimed, &results[slot].shape) ||
            foreseen[slot].dtype != results[slot].dtype)
            fail_msg("%s gave %s, not %s", victim->node.op, mr_array_label(&results[slot]).text,
                     mr_shape_label(&claimed).text);
    }
    mr_arena_free(&arena);
}

static void run_mutant(const mr_node *node, const mr_tensor_map *inputs)
{
    mutant victim = {.node = *node};
    const mr_array *operands[MAX_OPERANDS] = {0};
    mr_array results[MAX_OPERANDS];
    for (int i = 0; i < node->attr_count; i++)
        victim.attrs[i] = node->attrs[i];
    victim.node.attrs = victim.attrs;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        operands[slot] = &victim.operands[slot];
        assert_ok(mr_array_clone(&victim.operands[slot],
                                 mr_tensor_map_find(inputs, node->inputs[slot]->name),
                                 &test_error));
    }
    for (int left = 1 + below(3); left > 0; left--)
        mutate(&victim);

    mr_runtime runtime = {.memory_limit_bytes = 1 << 20, .deadline = mr_deadline_after(1)};
    mr_error why = {0};
    const mr_status status = mr_node_eval(results, &victim.node, operands, &runtime, &why);
    if (status != MR_OK)
        assert_contains(why.message, node->op);
    else
        check_inference(&victim, results);
    for (int slot = 0; status == MR_OK && slot < node->output_count; slot++) {
        assert_true(!node->outputs[slot] || results[slot].kind != MR_DENSE || results[slot].data);
        mr_array_free(&results[slot]);
    }
    ++*(status == MR_OK ? &ran : &rejected);
    for (int slot = 0; slot < node->input_count; slot++)
        mr_array_free(&victim.operands[slot]);
}

static bool is_suitable(const mr_graph *graph, const mr_tensor_map *inputs)
{
    const mr_node *node = graph->nodes[0];
    bool suitable = node->input_count > 0 && node->input_count <= MAX_OPERANDS &&
                    node->output_count <= MAX_OPERANDS && node->attr_count <= MAX_ATTRIBUTES;
    for (int slot = 0; suitable && slot < node->input_count; slot++) {
        const mr_array *operand =
            node->inputs[slot] ? mr_tensor_map_find(inputs, node->inputs[slot]->name) : NULL;
        suitable = !node->inputs[slot] || (operand && operand->kind == MR_DENSE &&
                                           mr_dtype_in(operand->dtype, MR_MOVABLE | MR_PACKED) &&
                                           mr_shape_count(&operand->shape) <= MAX_ELEMENTS);
    }
    return suitable;
}

static void mutate_test(const char *folder, long count)
{
    mr_arena paths = {0};
    mr_source source = {0};
    mr_graph *graph = NULL;
    mr_tensor_map inputs = {0};
    assert_ok(mr_model_read(&graph, &source, mr_arena_format(&paths, "%s/model.onnx", folder), NULL,
                            &test_error));
    if (graph->node_count == 1 && mr_graph_infer(graph, &test_error) == MR_OK &&
        mr_arrays_read(&inputs, mr_arena_format(&paths, "%s/test_data_set_0", folder), graph,
                       MR_INPUTS, NULL, &test_error) == MR_OK &&
        is_suitable(graph, &inputs)) {
        for (long i = 0; i < count; i++)
            run_mutant(graph->nodes[0], &inputs);
    }
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
    mr_source_close(&source);
    mr_arena_free(&paths);
}

static void test_damaged_nodes_give_a_result_or_a_message(void **state)
{
    (void)state;
    const char *folder = getenv("NODE_TESTS");
    const char *count = getenv("MUTATIONS");
    mr_text pattern = {0};
    glob_t tests;
    mr_text_format(&pattern, "%s/test_*",
                   folder ? folder : "/usr/share/libonnx-testdata/data/node");
    const int missing = glob(mr_text_string(&pattern), GLOB_ONLYDIR, NULL, &tests);
    mr_text_free(&pattern);
    if (missing)
        skip();
    for (size_t i = 0; i < tests.gl_pathc; i++)
        mutate_test(tests.gl_pathv[i], count ? strtol(count, NULL, 10) : 20);
    globfree(&tests);
    print_message("%ld ran and %ld were rejected\n", ran, rejected);
    assert_true(ran > rejected / 4 && rejected > ran / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_damaged_nodes_give_a_result_or_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
