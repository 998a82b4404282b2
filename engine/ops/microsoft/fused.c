/* The products and activations that ONNX Runtime's optimiser fuses. */
#include <string.h>

#include "engine/ops/microsoft/microsoft.h"

#define PREFIX "activation"

enum {
    MAX_ATTRS = 8
};

typedef struct activation {
    const char *name;
    const char *parameters[2]; /* in the order of activation_params */
} activation;

static const activation activations[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {0}},
    {"LeakyRelu", {"alpha"}},
    {"Relu", {0}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid", {0}},
    {"Softplus", {0}},
    {"Softsign", {0}},
    {"Tanh", {0}},
    {"ThresholdedRelu", {"alpha"}},
};

/* FusedConv lists the parameters of its activation, and FusedGemm gives each an attribute. */
static int read_parameters(mr_attr out[MAX_ATTRS], mr_composer *c, const activation *kind)
{
    int count = 0;
    for (int i = 0; i < c->node->attr_count && count < MAX_ATTRS - 1; i++) {
        const mr_attr *attr = &c->node->attrs[i];
        if (strncmp(attr->name, PREFIX "_", sizeof PREFIX) != 0)
            continue;
        if (attr->type == MR_ATTR_FLOAT) {
            out[count] = *attr;
            out[count++].name += sizeof PREFIX;
            continue;
        }
        const size_t wanted = kind->parameters[1] ? 2 : kind->parameters[0] ? 1 : 0;
        if (attr->count < wanted)
            mr_compose_fail(c, MR_INVALID, "%s needs %zu parameters", kind->name, wanted);
        for (size_t k = 0; k < wanted && k < attr->count; k++)
            out[count++] = (mr_attr){.name = kind->parameters[k],
                                     .type = MR_ATTR_FLOAT,
                                     .count = 1,
                                     .floats = attr->floats + k};
    }
    return count;
}

static const mr_array *activated(mr_composer *c, const mr_array *x)
{
    const char *name = mr_node_string(c->node, PREFIX, "");
    const activation *kind = NULL;
    for (size_t i = 0; i < MR_COUNT(activations); i++)
        if (strcmp(activations[i].name, name) == 0)
            kind = &activations[i];
    if (!kind)
        return name[0] ? mr_compose_fail(c, MR_UNSUPPORTED, "activation '%s'", name) : x;
    mr_attr attrs[MAX_ATTRS];
    const int count = read_parameters(attrs, c, kind);
    if (strcmp(name, "Clip") != 0)
        return mr_apply(c, name, MR_OPERANDS(x), attrs, count);
    if (!mr_node_attr(c->node, "activation_params") || count != 2)
        return mr_compose_fail(c, MR_UNSUPPORTED, "Clip without activation_params");
    return mr_apply(c, name,
                    MR_OPERANDS(x, mr_literal(c, x->dtype, attrs[0].floats[0]),
                                mr_literal(c, x->dtype, attrs[1].floats[0])),
                    MR_NO_ATTRS);
}

/* Conv or Gemm. A fourth operand is added before the activation. */
static const mr_array *layer(mr_composer *c)
{
    mr_attr attrs[MAX_ATTRS];
    int count = 0;
    for (int i = 0; i < c->node->attr_count && count < MAX_ATTRS; i++)
        if (strncmp(c->node->attrs[i].name, PREFIX, strlen(PREFIX)) != 0)
            attrs[count++] = c->node->attrs[i];
    const mr_array *y = mr_apply(c, c->detail, c->in, mr_ms_optional(c, 2) ? 3 : 2, attrs, count);
    return activated(c, mr_ms_plus(c, y, mr_ms_optional(c, 3)));
}

/* The flag `batch` moves the first axis to before the last, and `swap` then exchanges those two. */
static const mr_array *factor(mr_composer *c, int slot, const char *batch, const char *swap)
{
    const int rank = c->in[slot]->shape.rank;
    const bool moves = mr_node_int(c->node, batch, 0) != 0;
    if (moves && (rank < 3 || c->in[0]->shape.rank != c->in[1]->shape.rank))
        return mr_compose_fail(c, MR_INVALID, "%s needs operands of one rank, at least 3", batch);
    if (rank < 2)
        return c->in[slot];
    int64_t order[MR_MAX_RANK];
    for (int i = 0; i < rank - 2; i++)
        order[i] = i + moves;
    const bool swaps = mr_node_int(c->node, swap, 0) != 0;
    order[rank - 2 + swaps] = moves ? 0 : rank - 2;
    order[rank - 1 - swaps] = rank - 1;
    return mr_apply_transpose(c, c->in[slot], order, rank);
}

static const mr_array *matmul(mr_composer *c)
{
    const float alpha = mr_node_float(c->node, "alpha", 1);
    const mr_array *a = factor(c, 0, "transBatchA", "transA");
    const mr_array *y = mr_apply2(c, "MatMul", a, factor(c, 1, "transBatchB", "transB"));
    return alpha == 1 ? y : mr_apply2(c, "Mul", y, mr_literal(c, c->in[0]->dtype, alpha));
}

static const mr_array *gelu(mr_composer *c)
{
    const mr_array *x = c->in[0];
    if (mr_ms_optional(c, 1) && x->shape.rank == 0)
        return mr_compose_fail(c, MR_INVALID, "a scalar takes no bias");
    if (mr_ms_optional(c, 1)) {
        const mr_shape row = {1, {x->shape.dims[x->shape.rank - 1]}};
        x = mr_apply2(c, "Add", x, mr_compose_reshaped(c, mr_ms_ranked(c, 1, 1), &row));
    }
    return mr_apply(c, "Gelu", MR_OPERANDS(x),
                    MR_ATTRS(MR_STRING_ATTR("approximate", (const char *)c->detail)));
}

static const mr_array *quick_gelu(mr_composer *c)
{
    const float alpha = mr_node_float(c->node, "alpha", 1.702F);
    const mr_array *x = c->in[0];
    const mr_array *gate = alpha == 1 ? x : mr_apply2(c, "Mul", x, mr_literal(c, x->dtype, alpha));
    return mr_apply2(c, "Mul", x, mr_apply1(c, "Sigmoid", gate));
}

#define OP(op, least, most, attributes) MR_MS_OP(op, least, most, attributes, MR_FLOATS)

const mr_op mr_ops_microsoft_fused[] = {
    {OP("FusedConv", 2, 4,
        "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I activation:s "
        "activation_params:F"),
     MR_COMPOSED_WITH(layer, "Conv")},
    {OP("FusedGemm", 2, 3,
        "alpha:f beta:f transA:i transB:i activation:s activation_alpha:f activation_beta:f "
        "activation_gamma:f"),
     MR_COMPOSED_WITH(layer, "Gemm")},
    {OP("FusedMatMul", 2, 2, "alpha:f transA:i transB:i transBatchA:i transBatchB:i"),
     .flags = MR_OP_WIDENS, MR_COMPOSED(matmul)},
    {OP("TransposeMatMul", 2, 2, "alpha:f transA:i transB:i"), .flags = MR_OP_WIDENS,
     MR_COMPOSED(matmul)},
    {OP("Gelu", 1, 1, ""), .flags = MR_OP_ELEMENTWISE, MR_COMPOSED_WITH(gelu, "none")},
    {OP("BiasGelu", 2, 2, ""), .flags = MR_OP_IN_PLACE, MR_COMPOSED_WITH(gelu, "none")},
    {OP("FastGelu", 1, 2, ""), .flags = MR_OP_IN_PLACE, MR_COMPOSED_WITH(gelu, "tanh")},
    {OP("QuickGelu", 1, 1, "alpha:f"), .flags = MR_OP_ELEMENTWISE, MR_COMPOSED(quick_gelu)},
    {0},
};
