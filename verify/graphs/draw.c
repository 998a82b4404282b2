#include "verify/graphs/draw.h"

#include "engine/op/op.h"
#include "verify/graphs/operators.h"
#include "verify/graphs/patterns.h"

enum {
    PLAIN_OPSET = 13,
    ATTEMPTS = 24 /* for each step */
};

/* Half of all steps take one of these, as models do. They also have the most attributes. */
static const char *const common_ops[] = {
    "Add",    "Add",       "AveragePool",   "BatchNormalization",
    "Cast",   "Clip",      "Concat",        "Conv",
    "Conv",   "Conv",      "ConvTranspose", "Div",
    "Expand", "Flatten",   "Gather",        "Gemm",
    "MatMul", "MatMul",    "MaxPool",       "Mul",
    "Mul",    "Pad",       "Pad",           "ReduceMean",
    "Relu",   "Reshape",   "Resize",        "Sigmoid",
    "Slice",  "Softmax",   "Split",         "Squeeze",
    "Sub",    "Transpose", "Unsqueeze",     "LayerNormalization"};

static int draw_opset(const mr_draw_options *options, uint64_t seed)
{
    static const int opsets[] = {11, 13, 13, 17, 17, 17, 18, 18, 20, 21};
    if (!options->plain)
        return opsets[seed % MR_COUNT(opsets)];
    int opset = PLAIN_OPSET;
    for (size_t i = 0; i < options->ops.count; i++) {
        const char *op = options->ops.items[i];
        while (mr_standard_op(op, MR_NEWEST_OPSET) && !mr_standard_op(op, opset))
            opset++;
    }
    return opset;
}

static mr_tensor *draw_input(mr_builder *b)
{
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 3, 3, 3, 5};
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 4, 5, 6, 8};
    static const mr_dtype odd_types[] = {MR_I32, MR_I64, MR_I64, MR_F64, MR_BOOL};
    mr_shape shape = {.rank = mr_build_rarely(b, 2) ? MR_PICK(b, ranks) : 4};
    const bool equal = !mr_build_rarely(b, 2);
    const int64_t side = mr_build_rarely(b, 2) ? MR_PICK(b, sizes) : 4;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = equal ? side : MR_PICK(b, sizes);
    if (shape.rank > 2 || (shape.rank == 2 && mr_build_one_in(b, 2)))
        shape.dims[0] = mr_build_rarely(b, 3) ? 2 : 1;
    if (shape.rank > 1 && mr_build_rarely(b, 8))
        shape.dims[1] = 16;
    return mr_build_input(b, mr_build_rarely(b, 8) ? MR_PICK(b, odd_types) : MR_F32, shape);
}

/* Mostly the newest result, so that graphs grow deep. */
static mr_tensor *draw_operand(mr_builder *b)
{
    const mr_graph *graph = b->example.graph;
    const bool newest = !mr_build_one_in(b, b->plain ? 2 : 4);
    mr_tensor *chosen = NULL;
    int seen = 0;
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        if (tensor->role != MR_ROLE_CONSTANT && (newest || mr_build_one_in(b, ++seen)))
            chosen = tensor;
    }
    return chosen;
}

static const char *draw_op(mr_builder *b, const mr_draw_options *options)
{
    const mr_strings ops = options->ops.count > 0 ? options->ops : mr_drawable_ops();
    if (options->ops.count == 0 && mr_build_one_in(b, 2))
        return MR_PICK(b, common_ops);
    return ops.items[mr_build_between(b, 0, (int64_t)ops.count - 1)];
}

static mr_tensor *draw_step(mr_builder *b, const mr_draw_options *options)
{
    mr_tensor *x = draw_operand(b);
    if (!x)
        return NULL;
    if (x->producer && mr_build_rarely(b, 8)) {
        mr_tensor *twin = mr_build_twin(b, x->producer);
        return twin && mr_build_one_in(b, 2) ? mr_build_twin(b, x->producer) : twin;
    }
    if (options->ops.count == 0 && options->max_steps > 1 && mr_build_rarely(b, 4))
        return mr_build_pattern(b, x);
    return mr_build_op(b, draw_op(b, options), x);
}

/* Whatever nothing reads, and some inner tensors, in any order. */
static void draw_outputs(mr_builder *b)
{
    const mr_graph *graph = b->example.graph;
    const bool inner_too = mr_build_one_in(b, 2);
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        if (tensor->role == MR_ROLE_RESULT &&
            (mr_tensor_reader_count(tensor) == 0 || (inner_too && mr_build_one_in(b, 4))))
            mr_build_output(b, tensor);
    }
    mr_tensor **outputs = graph->main->outputs;
    for (int i = b->plain ? 0 : graph->main->output_count - 1; i > 0; i--) {
        const int64_t other = mr_build_between(b, 0, i);
        mr_tensor *moved = outputs[i];
        outputs[i] = outputs[other];
        outputs[other] = moved;
    }
}

mr_status mr_example_draw(mr_example *out, uint64_t seed, const mr_draw_options *options,
                          mr_error *err)
{
    mr_builder b;
    mr_builder_open(&b, draw_opset(options, seed), seed, err);
    b.plain = options->plain;
    b.allows = options->allows;
    b.context = options->context;
    b.shares_weights = mr_build_rarely(&b, 4);
    b.constant_nodes = mr_build_rarely(&b, 8);
    if (draw_input(&b)) {
        const int64_t steps =
            mr_build_between(&b, (options->max_steps + 1) / 2, options->max_steps);
        for (int64_t step = 0; step < steps; step++)
            for (int attempt = 0; attempt < ATTEMPTS && !draw_step(&b, options); attempt++)
                continue;
        draw_outputs(&b);
    }
    return mr_builder_finish(out, &b);
}
