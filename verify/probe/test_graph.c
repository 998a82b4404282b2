/* Building test graphs. Their operators are spelled by the plain recipes of verify/graphs, and
 * every tensor starts as a float32 image, or as a matrix if there is a Gemm. */
#include "verify/probe/test_graph.h"

#include <string.h>

#include "engine/op/op.h"
#include "verify/graphs/operators.h"
#include "verify/trial/cure.h"

enum {
    USUAL_OPSET = 13,
    SIDE = 4,
    SEEDS = 4,
    MAX_OUTPUTS = 12
};

/* Those that need a later opset come last, since a model has only one. */
static const char *const one_slot[] = {"Reshape",
                                       "Identity",
                                       "Flatten",
                                       "Squeeze",
                                       "Unsqueeze",
                                       "Dropout",
                                       "Transpose",
                                       "Slice",
                                       "Split",
                                       "Expand",
                                       "Cast",
                                       "Concat",
                                       "Relu",
                                       "LeakyRelu",
                                       "PRelu",
                                       "Conv",
                                       "MaxPool",
                                       "AveragePool",
                                       "MatMul",
                                       "Gemm",
                                       "ConvTranspose",
                                       "Clip",
                                       "Sigmoid",
                                       "Tanh",
                                       "HardSigmoid",
                                       "Elu",
                                       "Selu",
                                       "Celu",
                                       "Softplus",
                                       "Softsign",
                                       "ThresholdedRelu",
                                       "Shrink",
                                       "Neg",
                                       "Abs",
                                       "Sign",
                                       "Floor",
                                       "Ceil",
                                       "Round",
                                       "Exp",
                                       "Erf",
                                       "Log",
                                       "Sqrt",
                                       "Reciprocal",
                                       "Sin",
                                       "Cos",
                                       "Tan",
                                       "Asin",
                                       "Acos",
                                       "Atan",
                                       "Sinh",
                                       "Cosh",
                                       "Asinh",
                                       "Acosh",
                                       "Atanh",
                                       "Softmax",
                                       "LogSoftmax",
                                       "BatchNormalization",
                                       "InstanceNormalization",
                                       "HardSwish",
                                       "LayerNormalization",
                                       "Mish",
                                       "Gelu"};
static const char *const two_slots[] = {"Add", "Mul", "Max", "Min",  "Sub",
                                        "Div", "Pow", "Sum", "Mean", "Where"};

/* An operator gets the first within which it is defined. */
static const double ranges[][2] = {{-4, 4}, {0.25, 3}, {-0.75, 0.75}, {1.25, 3}};

static const mr_shape image = {4, {1, SIDE, SIDE, SIDE}};
static const mr_shape matrix = {2, {SIDE, SIDE}};

typedef struct sketch {
    mr_builder b;
    const mr_test_graph *test;
    size_t first_neutral;
    const double *range;
    mr_shape start;
    mr_tensor *outputs[MAX_OUTPUTS]; /* the first is the witness */
    int output_count;
} sketch;

static mr_tensor *input(sketch *s, mr_shape shape)
{
    mr_tensor *tensor = mr_build_input(&s->b, MR_F32, shape);
    if (!tensor)
        return NULL;
    float *known = tensor->value.data;
    float *given = mr_tensor_map_find(&s->b.example.inputs, tensor->name)->data;
    for (int64_t i = 0; i < mr_shape_count(&shape); i++)
        known[i] = given[i] =
            (float)(s->range[0] + (s->range[1] - s->range[0]) * ((double)known[i] + 4) / 8);
    return tensor;
}

/* `other` is the second data operand, or NULL for a new input. */
static mr_tensor *apply(sketch *s, const mr_probed_op *op, mr_tensor *x, int slot, mr_tensor *other)
{
    mr_builder *b = &s->b;
    const bool concatenates = strcmp(op->name, "Concat") == 0;
    if (!x)
        return NULL;
    if (op->slot_count == 1 && !concatenates) {
        const uint64_t random = b->random;
        b->random = op->seed;
        mr_tensor *result = mr_build_op(b, op->name, x);
        b->random = random;
        return result;
    }
    mr_draft draft = {.op = op->name};
    other = other ? other : input(s, x->value.shape);
    if (op->first_slot > 0)
        mr_draft_operand(&draft, mr_build_weight(b, MR_BOOL, x->value.shape));
    while (draft.operand_count < op->first_slot + 2)
        mr_draft_operand(&draft, draft.operand_count == slot ? x : other);
    if (concatenates)
        mr_draft_attr(&draft, "axis=1");
    return mr_build_draft(b, &draft);
}

static bool is_gemm(const mr_probed_op *op)
{
    return op && strcmp(op->name, "Gemm") == 0;
}

static bool is_product(const mr_probed_op *op)
{
    return strcmp(op->name, "MatMul") == 0 || is_gemm(op);
}

/* A Conv or a product that reverses an axis, and so keeps the values within their range. `less`
 * is taken from each weight of 1, and is a Gemm's bias. */
static mr_tensor *permute(mr_builder *b, const char *op, mr_tensor *x, float less)
{
    enum {
        MOST = 2 * SIDE * SIDE * SIDE
    };
    const mr_shape *shape = &x->value.shape;
    const bool convolves = strcmp(op, "Conv") == 0;
    const int64_t size = shape->dims[convolves ? 1 : shape->rank - 1];
    float values[MOST * MOST];
    if (size > MOST || (convolves && shape->rank != 4))
        return NULL;
    for (int64_t i = 0; i < size * size; i++)
        values[i] = i / size + i % size == size - 1 ? 1 - less : 0;
    const mr_array weights = {
        .dtype = MR_F32, .shape = {convolves ? 4 : 2, {size, size, 1, 1}}, .data = values};
    mr_tensor *w = mr_build_constant(b, &weights);
    if (strcmp(op, "Gemm") == 0) {
        mr_tensor *bias = mr_build_weight_in(b, MR_F32, (mr_shape){1, {size}}, less, less);
        return mr_build_node(b, op, MR_TENSORS(x, w, bias), "transA=0 transB=0");
    }
    return mr_build_node(
        b, op, MR_TENSORS(x, w),
        convolves ? "kernel_shape=1,1 strides=1,1 pads=0,0,0,0 dilations=1,1 group=1" : "");
}

static mr_tensor *neutral(sketch *s, mr_tensor *x)
{
    const mr_neutrals *neutrals = s->test->neutrals;
    mr_tensor *result = NULL;
    for (size_t i = s->first_neutral; x && !result && neutrals && i < neutrals->count; i++) {
        const mr_probed_op *op = neutrals->ops[i];
        const bool permutes = strcmp(op->name, "Conv") == 0 || is_product(op);
        result = permutes ? permute(&s->b, op->name, x, 0) : apply(s, op, x, op->first_slot, NULL);
    }
    return result;
}

static mr_tensor *view(sketch *s, mr_tensor *x)
{
    return s->test->view ? apply(s, s->test->view, x, 0, NULL) : NULL;
}

static mr_tensor *output(sketch *s, mr_tensor *tensor)
{
    return s->outputs[s->output_count++] = tensor;
}

/* Some runtimes give a graph output its own buffer, and then never work in place. */
static mr_tensor *output_behind_neutral(sketch *s, mr_tensor *result)
{
    mr_tensor *end = neutral(s, result);
    return output(s, end ? end : result);
}

/* The products in one pack get different weights. A converter may merge equal ones, and then not
 * rewrite a product whose weight is shared. */
static mr_tensor *add_product(sketch *s, mr_tensor *x)
{
    unsigned hash = 0;
    for (const char *c = s->test->writer->name; *c; c++)
        hash = (hash * 131 + (unsigned char)*c) % 65521;
    return x ? permute(&s->b, s->test->maker->name, x, (float)hash * 1e-6F) : NULL;
}

static mr_tensor *add_root(sketch *s)
{
    const mr_test_graph *test = s->test;
    if (test->pattern.root == MR_ROOT_CONSTANT)
        return mr_build_weight_in(&s->b, MR_F32, s->start, s->range[0], s->range[1]);
    mr_tensor *x = input(s, s->start);
    if (test->pattern.root == MR_ROOT_INPUT)
        return x;
    if (test->maker && is_product(test->maker))
        return add_product(s, x);
    return test->maker ? apply(s, test->maker, x, test->maker->first_slot, NULL) : neutral(s, x);
}

static mr_tensor *add_writer(sketch *s, mr_tensor *operand)
{
    const mr_test_graph *test = s->test;
    if (!test->writer) /* a control */
        return operand;
    if (!operand || test->writer->slot_count == 1)
        return apply(s, test->writer, operand, 0, NULL);
    if (test->pattern.use == MR_VICTIM_TWICE)
        return apply(s, test->writer, operand, test->slot, operand);
    mr_shape shape = operand->value.shape;
    shape.dims[0] *= test->pattern.use == MR_VICTIM_ROOM ? 2 : 1;
    mr_tensor *other = test->other == MR_OTHER_CONSTANT
                           ? mr_build_weight_in(&s->b, MR_F32, (mr_shape){1, {1}}, 1.5, 1.75)
                           : input(s, shape);
    other = test->other == MR_OTHER_BUSY ? neutral(s, other) : other;
    mr_tensor *result = other ? apply(s, test->writer, operand, test->slot, other) : NULL;
    if (test->other == MR_OTHER_BUSY)
        output(s, neutral(s, other));
    return result;
}

static mr_tensor *add_peer(sketch *s, mr_tensor *operand)
{
    const mr_probed_op *peer = s->test->peer;
    return peer ? apply(s, peer, operand, peer->first_slot, NULL) : add_writer(s, operand);
}

/* Gives the results of the writer and of its peer. */
static void add_test(mr_tensor **result, mr_tensor **peer, sketch *s)
{
    const mr_pattern *pattern = &s->test->pattern;
    mr_tensor *chain[MR_MAX_VIEW_DEPTH + 1] = {add_root(s)};
    for (int place = 1; place <= pattern->depth; place++)
        chain[place] = view(s, chain[place - 1]);
    for (int place = 0; place <= pattern->depth; place++)
        if (pattern->read_earlier >> place & 1)
            output(s, neutral(s, chain[place]));

    mr_tensor *operand = chain[pattern->depth];
    mr_tensor *victim = chain[pattern->victim];
    mr_tensor **witness = &s->outputs[0];
    victim = pattern->side == MR_BEFORE ? view(s, victim) : victim;
    *witness = pattern->use == MR_VICTIM_EARLIER ? neutral(s, victim) : NULL;
    *peer = pattern->peer == MR_BEFORE ? add_peer(s, operand) : NULL;
    *result = add_writer(s, operand);
    *peer = pattern->peer == MR_AFTER ? add_peer(s, operand) : *peer;
    if (s->test->operand_is_busy)
        output(s, neutral(s, output(s, operand)));
    victim = pattern->side == MR_AFTER ? view(s, victim) : victim;
    if (pattern->use <= MR_VICTIM_OUTPUT)
        *witness = pattern->use == MR_VICTIM_LATER ? neutral(s, victim) : victim;
    mr_tensor *end =
        pattern->result_is_output ? output(s, *result) : output_behind_neutral(s, *result);
    mr_tensor *peer_end = pattern->peer ? output_behind_neutral(s, *peer) : NULL;
    if (pattern->use >= MR_VICTIM_PEER)
        *witness = pattern->use == MR_VICTIM_PEER ? peer_end : end;
}

/* `out` is zeroed if some node was refused. */
static mr_status build(mr_example *out, mr_test_marks *marks, const mr_test_graph *test,
                       size_t first_neutral, mr_error *err)
{
    const mr_probed_op *ops[] = {test->writer, test->maker, test->peer};
    sketch s = {.test = test, .first_neutral = first_neutral, .output_count = 1};
    int opset = USUAL_OPSET;
    int range = 0;
    s.start = test->neutrals && is_gemm(test->neutrals->ops[first_neutral]) ? matrix : image;
    for (size_t i = 0; i < MR_COUNT(ops); i++) {
        s.start = is_gemm(ops[i]) ? matrix : s.start;
        opset = ops[i] && ops[i]->opset > opset ? ops[i]->opset : opset;
        range = ops[i] && !range ? ops[i]->range : range;
    }
    s.range = ranges[range];
    mr_builder_open(&s.b, opset, 0, err);
    s.b.plain = true;
    mr_tensor *result = NULL;
    mr_tensor *peer = NULL;
    add_test(&result, &peer, &s);
    bool whole = true;
    for (int i = 0; i < s.output_count; i++)
        whole &= s.outputs[i] != NULL;
    for (int i = 0; whole && i < s.output_count; i++)
        mr_build_output(&s.b, s.outputs[i]);
    MR_TRY(mr_builder_finish(out, &s.b));
    if (out->graph && result)
        *marks = (mr_test_marks){result->producer->position, peer ? peer->producer->position : -1};
    return MR_OK;
}

mr_status mr_test_graph_build(mr_trial **out, mr_test_marks *marks, const mr_test_graph *test,
                              mr_error *err)
{
    *out = NULL;
    if ((test->pattern.use >= MR_VICTIM_TWICE &&
         (test->writer->slot_count == 1 || test->other == MR_OTHER_CONSTANT)) ||
        (!mr_pattern_is_direct(&test->pattern) && test->view == test->writer))
        return MR_OK;
    /* A writer that jumps, as Floor does, is refused behind a neutral that rounds. */
    mr_example example = {0};
    size_t first = 0;
    do
        MR_TRY(build(&example, marks, test, first, err));
    while (!example.graph && test->neutrals && ++first < test->neutrals->count);
    if (!example.graph)
        return MR_OK;
    MR_TRY(mr_trial_of_example(out, &example, err));
    (*out)->judged = 1;
    return MR_OK;
}

bool mr_probed_op_may_be_view(const mr_probed_op *op)
{
    return strcmp(op->name, "Cast") == 0 ||
           mr_may_be_view(&(mr_node){.op = op->name, .domain = "", .opset = op->opset});
}

/* An overwrite shows only if the operator changes something. */
static mr_status suits(bool *out, const mr_probed_op *op, mr_error *err)
{
    const mr_test_graph test = {
        {.root = MR_ROOT_INPUT, .use = MR_VICTIM_NOTHING}, op, .slot = op->first_slot};
    mr_trial *trial = NULL;
    mr_test_marks marks;
    MR_TRY(mr_test_graph_build(&trial, &marks, &test, err));
    *out = trial &&
           (mr_probed_op_may_be_view(op) ||
            !mr_array_identical(&trial->inputs.items[0].array, &trial->expected.items[0].array));
    mr_trial_free(trial);
    return MR_OK;
}

static mr_status add_op(mr_probed_op *ops, size_t *count, const char *name, int slot_count,
                        mr_error *err)
{
    mr_node node = {.op = name, .domain = "", .opset = USUAL_OPSET};
    while (!mr_standard_op(name, node.opset))
        node.opset++;
    bool found = false;
    for (int i = 0; !found && i < (int)MR_COUNT(ranges) * SEEDS; i++) {
        ops[*count] = (mr_probed_op){name,      strcmp(name, "Where") == 0, slot_count, node.opset,
                                     i / SEEDS, (uint64_t)i % SEEDS};
        MR_TRY(suits(&found, &ops[*count], err));
    }
    *count += found;
    return MR_OK;
}

mr_status mr_probed_ops(mr_probed_op out[MR_MAX_PROBED_OPS], size_t *count, mr_error *err)
{
    _Static_assert(MR_COUNT(one_slot) + MR_COUNT(two_slots) <= MR_MAX_PROBED_OPS, "room");
    *count = 0;
    for (size_t i = 0; i < MR_COUNT(two_slots); i++)
        MR_TRY(add_op(out, count, two_slots[i], 2, err));
    for (size_t i = 0; i < MR_COUNT(one_slot); i++)
        MR_TRY(add_op(out, count, one_slot[i], 1, err));
    return MR_OK;
}
