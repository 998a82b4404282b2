#include "verify/graphs/builder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/op/dispatch.h"
#include "engine/op/eval.h"
#include "verify/graphs/conditioning.h"

enum {
    MAX_LIST = 2 * MR_MAX_RANK
};

void mr_example_free(mr_example *example)
{
    mr_graph_free(example->graph);
    mr_tensor_map_free(&example->inputs);
    *example = (mr_example){0};
}

void mr_builder_open(mr_builder *out, int opset, uint64_t seed, mr_error *err)
{
    *out = (mr_builder){.opset = opset, .random = mr_random_bits(&seed), .err = err};
    out->status = mr_graph_new(&out->example.graph, "onnx", err);
    if (out->status == MR_OK)
        out->example.graph->main->name = "generated";
}

mr_status mr_builder_finish(mr_example *out, mr_builder *b)
{
    *out = (mr_example){0};
    mr_graph *graph = b->example.graph;
    if (b->status == MR_OK)
        b->status = mr_graph_finish(graph, b->err);
    if (b->status == MR_OK)
        b->status = mr_graph_infer(graph, b->err);
    if (b->status == MR_OK && graph->main->output_count > 0)
        *out = b->example;
    else
        mr_example_free(&b->example);
    b->example = (mr_example){0};
    return b->status;
}

int64_t mr_build_between(mr_builder *b, int64_t low, int64_t high)
{
    const uint64_t bits = mr_random_bits(&b->random);
    return high <= low ? low : low + (int64_t)(bits % (uint64_t)(high - low + 1));
}

bool mr_build_one_in(mr_builder *b, int n)
{
    return mr_build_between(b, 1, n) == 1;
}

bool mr_build_rarely(mr_builder *b, int n)
{
    return !b->plain && mr_build_one_in(b, n);
}

/* Whether all is well so far, given that an allocation `succeeded`. */
static bool allocated(mr_builder *b, bool succeeded)
{
    if (!succeeded && b->status == MR_OK)
        b->status = mr_no_memory(b->err);
    return succeeded && b->status == MR_OK;
}

static mr_tensor *add_tensor(mr_builder *b, char initial)
{
    if (b->status != MR_OK)
        return NULL;
    mr_graph *graph = b->example.graph;
    char name[16];
    snprintf(name, sizeof name, "%c%d", initial, graph->tensor_count);
    mr_tensor *tensor = mr_graph_add_tensor(graph, graph->main, name);
    return allocated(b, tensor) ? tensor : NULL;
}

/* Gives the tensor a copy of `array` that lives as long as the graph. */
static bool set_value(mr_builder *b, mr_tensor *tensor, const mr_array *array)
{
    void *data =
        mr_arena_copy(&b->example.graph->arena, array->data, (size_t)mr_array_bytes(array));
    tensor->value = (mr_array){.dtype = array->dtype, .shape = array->shape, .data = data};
    return allocated(b, data);
}

static mr_node *add_node(mr_builder *b, const char *op, int operand_count, int result_count)
{
    if (b->status != MR_OK)
        return NULL;
    mr_graph *graph = b->example.graph;
    mr_node *node = mr_graph_add_node(graph, graph->main, op, operand_count, result_count);
    if (!allocated(b, node))
        return NULL;
    node->opset = b->opset;
    node->name = mr_arena_format(&graph->arena, "%s_%d", op, graph->tensor_count);
    for (int slot = 0; slot < result_count; slot++) {
        mr_tensor *result = add_tensor(b, operand_count ? 't' : 'c');
        if (!result)
            return NULL;
        result->producer = node;
        result->slot = slot;
        node->outputs[slot] = result;
    }
    return allocated(b, node->name) ? node : NULL;
}

static bool add_array_attr(mr_builder *b, mr_node *node, const char *name, const mr_array *array)
{
    mr_graph *graph = b->example.graph;
    const mr_array type = {.dtype = array->dtype, .shape = array->shape};
    mr_weight weight = {.size_bytes = mr_array_bytes(array)};
    weight.memory = mr_arena_copy(&graph->arena, array->data, (size_t)weight.size_bytes);
    mr_attr *attr = mr_graph_add_attr(graph, node, name, MR_ATTR_ARRAY);
    if (!attr || !weight.memory)
        return allocated(b, false);
    attr->count = 1;
    attr->array = mr_arena_copy(&graph->arena, &type, sizeof type);
    attr->weight = mr_arena_copy(&graph->arena, &weight, sizeof weight);
    return allocated(b, attr->array && attr->weight);
}

mr_tensor *mr_build_constant(mr_builder *b, const mr_array *array)
{
    mr_node *node = b->constant_nodes ? add_node(b, "Constant", 0, 1) : NULL;
    if (node)
        add_array_attr(b, node, "value", array);
    mr_tensor *tensor = node ? node->outputs[0] : add_tensor(b, 'c');
    if (!tensor || !set_value(b, tensor, array))
        return NULL;
    const mr_weight weight = {.size_bytes = mr_array_bytes(array), .memory = tensor->value.data};
    b->status =
        mr_graph_set_weight(b->example.graph, tensor, array->dtype, &array->shape, &weight, b->err);
    return b->status == MR_OK ? tensor : NULL;
}

mr_tensor *mr_build_scalar(mr_builder *b, mr_dtype dtype, double value)
{
    int64_t data = 0;
    mr_set_double(&data, dtype, 0, value);
    return mr_build_constant(b, &(mr_array){.dtype = dtype, .data = &data});
}

mr_tensor *mr_build_ints(mr_builder *b, int count, const int64_t *values)
{
    return mr_build_constant(
        b, &(mr_array){.dtype = MR_I64, .shape = {1, {count}}, .data = (void *)values});
}

typedef struct value_range {
    double low;
    double high;
    bool either_sign;
} value_range;

/* Floats are all float32 values, so that a runtime without float64 loses nothing of them. */
static bool draw_array(mr_array *out, mr_builder *b, mr_dtype dtype, const mr_shape *shape,
                       value_range range)
{
    enum {
        STEPS = 1 << 20
    };
    if (b->status != MR_OK || !mr_shape_is_small(shape))
        return false;
    b->status = mr_array_new(out, dtype, shape, b->err);
    const bool is_signed = range.either_sign && mr_dtype_in(dtype, MR_FLOATS | MR_SIGNED);
    const int64_t count = b->status == MR_OK ? mr_shape_count(shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value;
        if (dtype == MR_BOOL)
            value = mr_build_one_in(b, 2);
        else if (mr_dtype_is_float(dtype))
            value = (double)(float)(range.low + (range.high - range.low) *
                                                    (double)mr_build_between(b, 0, STEPS) / STEPS);
        else
            value = (double)mr_build_between(b, (int64_t)ceil(range.low), (int64_t)range.high);
        mr_set_double(out->data, dtype, i, is_signed && mr_build_one_in(b, 2) ? -value : value);
    }
    return b->status == MR_OK;
}

mr_tensor *mr_build_input(mr_builder *b, mr_dtype dtype, mr_shape shape)
{
    mr_array array;
    if (!draw_array(&array, b, dtype, &shape, (value_range){0.1, 4, true}))
        return NULL;
    mr_graph *graph = b->example.graph;
    mr_tensor *tensor = add_tensor(b, 'x');
    if (tensor && set_value(b, tensor, &array) &&
        allocated(b, mr_graph_declare(graph, tensor, &array) &&
                         mr_graph_add_input(graph, graph->main, tensor)))
        b->status = mr_tensor_map_add_copy(&b->example.inputs, tensor->name, &array, b->err);
    mr_array_free(&array);
    return b->status == MR_OK ? tensor : NULL;
}

static mr_tensor *draw_constant(mr_builder *b, mr_dtype dtype, const mr_shape *shape,
                                value_range range)
{
    mr_array array;
    if (!draw_array(&array, b, dtype, shape, range))
        return NULL;
    mr_tensor *tensor = mr_build_constant(b, &array);
    mr_array_free(&array);
    return tensor;
}

mr_tensor *mr_build_weight_in(mr_builder *b, mr_dtype dtype, mr_shape shape, double low,
                              double high)
{
    return draw_constant(b, dtype, &shape, (value_range){low, high, false});
}

mr_tensor *mr_build_weight(mr_builder *b, mr_dtype dtype, mr_shape shape)
{
    const mr_graph *graph = b->example.graph;
    for (int id = 0; b->status == MR_OK && b->shares_weights && id < graph->tensor_count; id++) {
        mr_tensor *earlier = graph->tensors[id];
        if (earlier->role == MR_ROLE_CONSTANT && earlier->value.dtype == dtype &&
            mr_shape_same(&earlier->value.shape, &shape))
            return earlier;
    }
    if (!mr_dtype_is_float(dtype))
        return draw_constant(b, dtype, &shape, (value_range){1, 3, true});
    /* Long sums would saturate activations and drown a bias. No batch is larger than 2. */
    const bool is_kernel = shape.rank > 1 && shape.dims[0] > 2;
    const double terms = is_kernel ? (double)mr_shape_product(&shape, 1, shape.rank) : 1;
    const double scale = fmin(1, 2 / sqrt(terms));
    return draw_constant(b, dtype, &shape, (value_range){0.25 * scale, 1.25 * scale, true});
}

void mr_draft_operand(mr_draft *draft, mr_tensor *operand)
{
    if (draft->operand_count < MR_DRAFT_OPERANDS)
        draft->operands[draft->operand_count++] = operand;
}

void mr_draft_omit(mr_draft *draft)
{
    draft->omitted |= 1U << draft->operand_count;
    mr_draft_operand(draft, NULL);
}

void mr_draft_attr(mr_draft *draft, const char *format, ...)
{
    size_t length = strlen(draft->attrs);
    if (length + 1 < sizeof draft->attrs)
        draft->attrs[length++] = ' ';
    va_list args;
    va_start(args, format);
    vsnprintf(draft->attrs + length, sizeof draft->attrs - length, format, args);
    va_end(args);
}

void mr_draft_list(mr_draft *draft, const char *name, int count, const int64_t *values)
{
    mr_draft_attr(draft, "%s=", name);
    for (int i = 0; i < count; i++) {
        const size_t length = strlen(draft->attrs);
        snprintf(draft->attrs + length, sizeof draft->attrs - length, "%s%" PRId64, i ? "," : "",
                 values[i]);
    }
}

/* False if the descriptor does not have the attribute, and on failure. */
static bool add_attr(mr_builder *b, mr_node *node, const mr_op *op, const char *name,
                     const char *text)
{
    mr_graph *graph = b->example.graph;
    int64_t ints[MAX_LIST] = {0};
    size_t count = 0;
    for (const char *at = text; *at && count < MAX_LIST; at += *at == ',') {
        ints[count++] = strtoll(at, NULL, 10);
        at += strcspn(at, ",");
    }
    const float real = strtof(text, NULL);
    switch (mr_op_attr_type(op, name)) {
    case 'i':
        return allocated(b, mr_graph_add_ints(graph, node, name, MR_ATTR_INT, ints, 1));
    case 'I':
        return allocated(b, mr_graph_add_ints(graph, node, name, MR_ATTR_INTS, ints, count));
    case 'f':
        return allocated(b, mr_graph_add_floats(graph, node, name, MR_ATTR_FLOAT, &real, 1));
    case 's':
        return allocated(b, mr_graph_add_string(graph, node, name, text));
    case 'a':
        return add_array_attr(b, node, name,
                              &(mr_array){.dtype = MR_I64, .shape = {1, {1}}, .data = ints});
    default:
        return false;
    }
}

static bool add_attrs(mr_builder *b, mr_node *node, mr_draft draft)
{
    const mr_op *op = mr_op_find(node);
    char *rest = NULL;
    for (char *word = strtok_r(draft.attrs, " ", &rest); op && word;
         word = strtok_r(NULL, " ", &rest)) {
        char *equals = strchr(word, '=');
        if (!equals)
            return false;
        *equals = '\0';
        if (!add_attr(b, node, op, word, equals + 1))
            return false;
    }
    return op != NULL;
}

/* Gives the node's results their values, or refuses it. */
static bool compute(mr_builder *b, const mr_node *node)
{
    const mr_array *operands[MR_DRAFT_OPERANDS] = {0};
    for (int slot = 0; slot < node->input_count; slot++)
        operands[slot] = node->inputs[slot] ? &node->inputs[slot]->value : NULL;
    mr_array results[MR_DRAFT_RESULTS];
    mr_error refusal;
    const mr_status status = mr_node_eval(results, node, operands, NULL, &refusal);
    if (!allocated(b, status != MR_NO_MEMORY) || status != MR_OK)
        return false;
    bool kept = true;
    for (int slot = 0; slot < node->output_count; slot++) {
        kept = kept && mr_array_is_moderate(&results[slot]) &&
               set_value(b, node->outputs[slot], &results[slot]);
        mr_array_free(&results[slot]);
    }
    return kept && !mr_node_is_ill_conditioned(node) && (!b->allows || b->allows(b->context, node));
}

static mr_tensor *keep_or_undo(mr_builder *b, const mr_node *node, mr_build_mark before)
{
    if (node && compute(b, node))
        return node->outputs[0];
    mr_build_undo(b, before);
    return NULL;
}

mr_tensor *mr_build_draft(mr_builder *b, const mr_draft *draft)
{
    for (int slot = 0; slot < draft->operand_count; slot++)
        if (!draft->operands[slot] && !(draft->omitted >> slot & 1))
            return NULL;
    if (draft->result_count > MR_DRAFT_RESULTS)
        return NULL;
    const mr_build_mark before = mr_build_here(b);
    mr_node *node =
        add_node(b, draft->op, draft->operand_count, draft->result_count ? draft->result_count : 1);
    for (int slot = 0; node && slot < draft->operand_count; slot++)
        node->inputs[slot] = draft->operands[slot];
    return keep_or_undo(b, node && add_attrs(b, node, *draft) ? node : NULL, before);
}

mr_tensor *mr_build_node(mr_builder *b, const char *op, mr_tensor *const *operands, int count,
                         const char *attrs)
{
    mr_draft draft = {.op = op};
    for (int slot = 0; slot < count; slot++)
        mr_draft_operand(&draft, operands[slot]);
    mr_draft_attr(&draft, "%s", attrs);
    return mr_build_draft(b, &draft);
}

mr_tensor *mr_build_twin(mr_builder *b, const mr_node *node)
{
    if (mr_node_is_constant(node))
        return NULL;
    const mr_build_mark before = mr_build_here(b);
    mr_node *twin = add_node(b, node->op, node->input_count, node->output_count);
    for (int slot = 0; twin && slot < node->input_count; slot++)
        twin->inputs[slot] = node->inputs[slot];
    for (int i = 0; twin && i < node->attr_count; i++) {
        const mr_attr *attr = &node->attrs[i];
        mr_attr *copy = mr_graph_add_attr(b->example.graph, twin, attr->name, attr->type);
        if (!allocated(b, copy))
            return NULL;
        *copy = *attr;
    }
    return keep_or_undo(b, twin, before);
}

mr_tensor *mr_build_output(mr_builder *b, mr_tensor *tensor)
{
    if (!tensor || mr_tensor_is_output(tensor))
        return tensor;
    return allocated(b, mr_graph_add_output(b->example.graph, tensor->block, tensor)) ? tensor
                                                                                      : NULL;
}

mr_build_mark mr_build_here(const mr_builder *b)
{
    const mr_graph *graph = b->example.graph;
    if (!graph)
        return (mr_build_mark){0};
    return (mr_build_mark){graph->tensor_count, graph->main->node_count, graph->main->input_count};
}

void mr_build_undo(mr_builder *b, mr_build_mark mark)
{
    mr_graph *graph = b->example.graph;
    if (b->status != MR_OK)
        return;
    mr_block *main = graph->main;
    graph->tensor_count = mark.tensors;
    main->node_count = mark.nodes;
    main->input_count = mark.inputs;
    mr_tensor_map_truncate(&b->example.inputs, (size_t)mark.inputs);
    int kept = 0;
    for (int i = 0; i < main->output_count; i++)
        if (main->outputs[i]->id < mark.tensors)
            main->outputs[kept++] = main->outputs[i];
    main->output_count = kept;
}

int mr_tensor_reader_count(const mr_tensor *tensor)
{
    int count = 0;
    for (int i = 0; i < tensor->block->node_count; i++) {
        const mr_node *node = tensor->block->nodes[i];
        for (int slot = 0; slot < node->input_count; slot++)
            count += node->inputs[slot] == tensor;
    }
    return count;
}

bool mr_tensor_is_output(const mr_tensor *tensor)
{
    for (int i = 0; i < tensor->block->output_count; i++)
        if (tensor->block->outputs[i] == tensor)
            return true;
    return false;
}

static bool are_twins(const mr_node *a, const mr_node *b)
{
    bool same = a->input_count > 0 && a->input_count == b->input_count && strcmp(a->op, b->op) == 0;
    for (int slot = 0; same && slot < a->input_count; slot++)
        same = a->inputs[slot] == b->inputs[slot];
    return same;
}

int mr_most_twins(const mr_graph *graph)
{
    int most = 1;
    for (int i = 0; i < graph->node_count; i++) {
        int count = 1;
        for (int k = 0; k < i; k++)
            count += are_twins(graph->nodes[k], graph->nodes[i]);
        most = count > most ? count : most;
    }
    return most;
}
