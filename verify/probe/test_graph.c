/* Building test graphs. Every tensor is float32 with a last dimension of 4, and starts as
 * [1,1,4,4]. The builder remembers its first failure, and from then on returns NULL. */
#include "verify/probe/test_graph.h"

#include <string.h>

#include "engine/infer/infer.h"

enum {
    USUAL_OPSET = 13,
    SIDE = 4,
    MAX_ELEMENTS = 2 * SIDE * SIDE,
    MAX_OPERANDS = 5
};

static const mr_shape start_shape = {4, {1, 1, SIDE, SIDE}};

typedef struct builder {
    mr_test_batch *batch;
    const mr_test_graph *test;
    int drawn; /* arrays so far in this test graph, which has the same values in any batch */
    mr_status status;
    mr_error *err;
} builder;

static bool check_alloc(builder *b, bool succeeded)
{
    if (!succeeded && b->status == MR_OK)
        b->status = mr_no_memory(b->err);
    return b->status == MR_OK;
}

static const char *fresh_name(builder *b, const char *stem)
{
    mr_graph *graph = b->batch->graph;
    const char *name = mr_arena_format(&graph->arena, "%s_%d", stem, graph->tensor_count);
    return check_alloc(b, name != NULL) ? name : NULL;
}

static mr_tensor *constant(builder *b, mr_dtype dtype, mr_shape shape, const void *data)
{
    const mr_array array = {.dtype = dtype, .shape = shape, .data = (void *)data};
    const char *name = fresh_name(b, "constant");
    mr_graph *graph = b->batch->graph;
    mr_tensor *tensor = NULL;
    if (name)
        b->status = mr_graph_add_constant(&tensor, graph, graph->main, name, &array, b->err);
    return b->status == MR_OK ? tensor : NULL;
}

static mr_tensor *ints(builder *b, int count, const int64_t *values)
{
    return constant(b, MR_I64, (mr_shape){1, {count}}, values);
}

static mr_tensor *one_int(builder *b, int64_t value)
{
    return ints(b, 1, &value);
}

static mr_tensor *filled(builder *b, mr_shape shape, float value)
{
    float values[MAX_ELEMENTS];
    for (size_t i = 0; i < MAX_ELEMENTS; i++)
        values[i] = value;
    return constant(b, MR_F32, shape, values);
}

/* Distinct values over the writer's range, well away from where Floor and Round jump. */
static void draw(float values[MAX_ELEMENTS], builder *b)
{
    const mr_op_spec *writer = b->test->writer;
    const float low = writer->high > writer->low ? writer->low : -4;
    const float high = writer->high > writer->low ? writer->high : 4;
    const int start = 11 * b->drawn++;
    for (int i = 0; i < MAX_ELEMENTS; i++)
        values[i] = low + (high - low) * ((float)((start + 13 * i) % 32) + 0.5f) / 32;
}

static mr_tensor *input(builder *b, mr_shape shape)
{
    float values[MAX_ELEMENTS];
    draw(values, b);
    const mr_array array = {.dtype = MR_F32, .shape = shape, .data = values};
    mr_graph *graph = b->batch->graph;
    const char *name = fresh_name(b, "x");
    mr_tensor *tensor = name ? mr_graph_add_tensor(graph, graph->main, name) : NULL;
    if (!check_alloc(b, tensor && mr_graph_declare(graph, tensor, &array) &&
                            mr_graph_add_input(graph, graph->main, tensor)))
        return NULL;
    tensor->value.shape = shape;
    b->status = mr_tensor_map_add_copy(&b->batch->inputs, name, &array, b->err);
    return b->status == MR_OK ? tensor : NULL;
}

static mr_tensor *output(builder *b, mr_tensor *tensor)
{
    mr_graph *graph = b->batch->graph;
    return tensor && check_alloc(b, mr_graph_add_output(graph, graph->main, tensor)) ? tensor
                                                                                     : NULL;
}

static void set_ints(builder *b, mr_node *node, const char *name, int count, const int64_t *values)
{
    check_alloc(
        b, mr_graph_add_ints(b->batch->graph, node, name, MR_ATTR_INTS, values, (size_t)count));
}

static void set_int(builder *b, mr_node *node, const char *name, int64_t value)
{
    check_alloc(b, mr_graph_add_ints(b->batch->graph, node, name, MR_ATTR_INT, &value, 1));
}

static void add_operand(mr_node *node, mr_tensor *operand)
{
    node->inputs[node->input_count++] = operand;
}

/* Completes a node that computes, and whose result is shaped like its operand. */
static void complete_writer(builder *b, mr_node *node, mr_op_form form, const mr_shape *shape)
{
    static const float reversal[SIDE][SIDE] = {
        {0, 0, 0, 1}, {0, 0, 1, 0}, {0, 1, 0, 0}, {1, 0, 0, 0}};
    const int64_t channels = shape->dims[1];
    switch (form) {
    case MR_FORM_PRELU:
        add_operand(node, filled(b, (mr_shape){1, {1}}, 0.25f));
        break;
    case MR_FORM_CLIP:
        add_operand(node, filled(b, (mr_shape){0}, 0));
        add_operand(node, filled(b, (mr_shape){0}, 1));
        break;
    case MR_FORM_CHANNEL_NORM:
        for (int i = mr_node_is(node, "BatchNormalization") ? 4 : 2; i > 0; i--)
            add_operand(node, filled(b, (mr_shape){1, {channels}}, 0.75f * (float)i));
        break;
    case MR_FORM_LAYER_NORM:
        add_operand(node, filled(b, (mr_shape){1, {SIDE}}, 1.5f));
        break;
    case MR_FORM_MATMUL:
        add_operand(node, constant(b, MR_F32, (mr_shape){2, {SIDE, SIDE}}, reversal));
        break;
    case MR_FORM_CONV:
        add_operand(node, filled(b, (mr_shape){4, {channels, channels, 1, 1}}, -0.5f));
        set_ints(b, node, "kernel_shape", 2, (int64_t[]){1, 1});
        break;
    case MR_FORM_POOL:
        set_ints(b, node, "kernel_shape", 2, (int64_t[]){3, 3});
        set_ints(b, node, "pads", 4, (int64_t[]){1, 1, 1, 1});
        break;
    default:
        break;
    }
}

/* Completes a node that only moves values, and turns its operand's shape into its result's. */
static void complete_view(builder *b, mr_node *node, mr_op_form form, mr_shape *shape)
{
    const int rank = shape->rank;
    const int64_t rows = mr_shape_count(shape) / SIDE;
    const int64_t half = (shape->dims[rank - 2] + 1) / 2;
    int64_t order[MR_MAX_RANK];
    switch (form) {
    case MR_FORM_RESHAPE: {
        const int64_t channels = shape->dims[rank - 2] == rows && rows % 2 == 0 ? 2 : 1;
        *shape = (mr_shape){4, {1, channels, rows / channels, SIDE}};
        add_operand(node, ints(b, shape->rank, shape->dims));
        break;
    }
    case MR_FORM_FLATTEN:
        set_int(b, node, "axis", rank - 1);
        *shape = (mr_shape){2, {rows, SIDE}};
        break;
    case MR_FORM_SQUEEZE:
        add_operand(node, one_int(b, 0));
        memmove(shape->dims, shape->dims + 1, (size_t)--shape->rank * sizeof *shape->dims);
        break;
    case MR_FORM_UNSQUEEZE:
        add_operand(node, one_int(b, 0));
        memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = 1;
        break;
    case MR_FORM_TRANSPOSE:
        for (int axis = 0; axis < rank; axis++)
            order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        set_ints(b, node, "perm", rank, order);
        break;
    case MR_FORM_SLICE:
        add_operand(node, one_int(b, 0));
        add_operand(node, one_int(b, half));
        add_operand(node, one_int(b, rank - 2));
        add_operand(node, one_int(b, 1));
        shape->dims[rank - 2] = half;
        break;
    case MR_FORM_SPLIT:
        add_operand(node, ints(b, 2, (int64_t[]){half, shape->dims[rank - 2] - half}));
        set_int(b, node, "axis", rank - 2);
        shape->dims[rank - 2] = half;
        break;
    case MR_FORM_EXPAND:
        add_operand(node, ints(b, rank, shape->dims));
        break;
    case MR_FORM_CAST:
        set_int(b, node, "to", MR_F32);
        break;
    case MR_FORM_CONCAT:
        set_int(b, node, "axis", rank - 1);
        break;
    default:
        break;
    }
}

static mr_node *add_node(builder *b, const char *op, int output_count)
{
    mr_graph *graph = b->batch->graph;
    mr_node *node = mr_graph_add_node(graph, graph->main, op, MAX_OPERANDS, output_count);
    check_alloc(b, node != NULL);
    for (int slot = 0; node && slot < output_count; slot++) {
        const char *name = fresh_name(b, op);
        node->outputs[slot] = name ? mr_graph_add_tensor(graph, graph->main, name) : NULL;
        check_alloc(b, node->outputs[slot] != NULL);
    }
    if (b->status != MR_OK || !node || !node->outputs[0])
        return NULL;
    node->name = node->outputs[0]->name;
    node->opset = mr_test_graph_opset(b->test);
    node->input_count = 0;
    node->outputs[0]->producer = node;
    return node;
}

/* `other` is the second data operand, for operators that have one. */
static mr_tensor *apply(builder *b, const mr_op_spec *spec, mr_tensor *operand, int slot,
                        mr_tensor *other)
{
    static const bool alternate[SIDE] = {true, false, true, false};
    mr_node *node = operand ? add_node(b, spec->op, spec->form == MR_FORM_SPLIT ? 2 : 1) : NULL;
    if (!node)
        return NULL;
    mr_shape shape = other ? other->value.shape : operand->value.shape;
    if (spec->form == MR_FORM_WHERE)
        add_operand(node, constant(b, MR_BOOL, (mr_shape){1, {SIDE}}, alternate));
    while (node->input_count < mr_op_spec_end_slot(spec))
        add_operand(node, node->input_count == slot ? operand : other);
    if (spec->form < MR_FORM_SAME)
        complete_writer(b, node, spec->form, &shape);
    else
        complete_view(b, node, spec->form, &shape);
    node->outputs[0]->value.shape = shape;
    return b->status == MR_OK ? node->outputs[0] : NULL;
}

static mr_tensor *view(builder *b, mr_tensor *operand)
{
    return apply(b, b->test->view, operand, 0, NULL);
}

static mr_tensor *neutral(builder *b, mr_tensor *operand)
{
    return apply(b, b->test->neutral, operand, 0, NULL);
}

static mr_tensor *copy(builder *b, mr_tensor *operand)
{
    mr_tensor *result = apply(b, &(mr_op_spec){.op = "Copy"}, operand, 0, NULL);
    if (result) {
        result->producer->domain = MR_DOMAIN;
        result->producer->opset = 1;
    }
    return result;
}

static mr_tensor *add_root(builder *b)
{
    const mr_root root = b->test->pattern.root;
    if (root == MR_ROOT_CONSTANT) {
        float values[MAX_ELEMENTS];
        draw(values, b);
        return constant(b, MR_F32, start_shape, values);
    }
    return root == MR_ROOT_INPUT ? input(b, start_shape) : neutral(b, input(b, start_shape));
}

static mr_tensor *add_writer(builder *b, mr_tensor *operand)
{
    const mr_test_graph *test = b->test;
    const bool has_other = mr_op_spec_end_slot(test->writer) > 1;
    mr_tensor *other = has_other ? operand : NULL;
    if (operand && has_other && test->pattern.use != MR_VICTIM_TWICE) {
        mr_shape shape = operand->value.shape;
        shape.dims[0] *= test->pattern.use == MR_VICTIM_ROOM ? 2 : 1;
        other = test->other_is_busy ? neutral(b, input(b, shape)) : input(b, shape);
    }
    mr_tensor *result =
        apply(b, test->writer, test->copied ? copy(b, operand) : operand, test->slot, other);
    if (test->operand_is_busy)
        output(b, neutral(b, output(b, operand)));
    if (test->other_is_busy && other && other != operand)
        output(b, neutral(b, other));
    return result;
}

static mr_test_marks add_test(builder *b)
{
    const mr_pattern *pattern = &b->test->pattern;
    mr_tensor *chain[MR_MAX_VIEW_DEPTH + 1] = {add_root(b)};
    for (int place = 1; place <= pattern->depth; place++)
        chain[place] = view(b, chain[place - 1]);
    for (int place = 0; place <= pattern->depth; place++)
        if (pattern->read_earlier >> place & 1)
            output(b, neutral(b, chain[place]));

    mr_tensor *victim = chain[pattern->victim];
    if (pattern->side == MR_SIDE_BEFORE)
        victim = view(b, victim);
    mr_tensor *witness = pattern->use == MR_VICTIM_EARLIER ? output(b, neutral(b, victim)) : NULL;
    mr_tensor *result = add_writer(b, chain[pattern->depth]);
    if (pattern->side == MR_SIDE_AFTER)
        victim = view(b, victim);
    if (pattern->use == MR_VICTIM_LATER || pattern->use == MR_VICTIM_OUTPUT)
        witness = output(b, pattern->use == MR_VICTIM_LATER ? neutral(b, victim) : victim);
    /* Some runtimes give a graph output its own buffer, and then never work in place. */
    const mr_tensor *end = output(b, pattern->result_is_output ? result : neutral(b, result));
    return (mr_test_marks){result ? result->producer : NULL, witness ? witness : end};
}

bool mr_pattern_outputs_root(const mr_pattern *pattern)
{
    return pattern->use == MR_VICTIM_OUTPUT && pattern->victim == 0 &&
           pattern->side == MR_SIDE_NONE;
}

bool mr_test_graph_possible(const mr_test_graph *test)
{
    const mr_pattern *pattern = &test->pattern;
    const mr_op_form writer = test->writer->form;
    if (pattern->use >= MR_VICTIM_TWICE && mr_op_spec_end_slot(test->writer) == 1)
        return false;
    if (pattern->depth == 0 && pattern->side == MR_SIDE_NONE)
        return true;
    if (!test->view || test->view == test->writer)
        return false;

    /* Squeezing uses up leading ones, and slicing rows; the start shape has two steps of each. */
    const mr_op_form view = test->view->form;
    const int steps =
        pattern->side && pattern->victim == pattern->depth ? pattern->depth + 1 : pattern->depth;
    const bool shrinks = view == MR_FORM_SQUEEZE || view == MR_FORM_SLICE || view == MR_FORM_SPLIT;
    if (shrinks && (steps > 2 || (pattern->depth > 0 && writer > MR_FORM_FLATTEN)))
        return false;
    const bool keeps_rank =
        view != MR_FORM_FLATTEN && view != MR_FORM_SQUEEZE && view != MR_FORM_UNSQUEEZE;
    const bool needs_image = writer == MR_FORM_CONV || writer == MR_FORM_POOL ||
                             writer == MR_FORM_CHANNEL_NORM || writer == MR_FORM_SQUEEZE;
    const bool needs_square = writer == MR_FORM_TRANSPOSE && view == MR_FORM_RESHAPE;
    return pattern->depth == 0 ||
           ((keeps_rank || !needs_image) && !(needs_square && pattern->depth % 2));
}

int mr_test_graph_opset(const mr_test_graph *test)
{
    return test->writer->opset ? test->writer->opset : USUAL_OPSET;
}

mr_status mr_test_batch_build(mr_test_batch *out, mr_test_marks *marks, const mr_test_graph *tests,
                              size_t count, mr_error *err)
{
    *out = (mr_test_batch){0};
    MR_TRY(mr_graph_new(&out->graph, "onnx", err));
    out->graph->main->name = "probe";
    for (size_t i = 0; i < count; i++) {
        builder b = {.batch = out, .test = &tests[i], .err = err};
        marks[i] = add_test(&b);
        MR_TRY(b.status);
    }
    MR_TRY(mr_graph_finish(out->graph, err));
    return mr_graph_infer(out->graph, err);
}

void mr_test_batch_free(mr_test_batch *batch)
{
    mr_graph_free(batch->graph);
    mr_tensor_map_free(&batch->inputs);
    batch->graph = NULL;
}
