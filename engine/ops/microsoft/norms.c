/* Layer normalisation as ONNX Runtime fuses it: without centring, after a residual sum, and after
 * the sum of embeddings. */
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/microsoft/microsoft.h"

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    GAMMA,
    BETA,
    MASK,
    POSITION_IDS,
    /* In the quantised form, from the operands WORDS to BETA to their parameters. */
    TO_SCALE = 6,
    TO_ZERO_POINT = 11
};

/* Without `beta` there is no shift. */
static const mr_array *normalised(mr_composer *c, const char *op, const mr_array *x,
                                  const mr_array *gamma, const mr_array *beta)
{
    return mr_apply(c, op, (const mr_array *[]){x, gamma, beta}, beta ? 3 : 2,
                    MR_ATTRS(MR_FLOAT_ATTR("epsilon", mr_node_float(c->node, "epsilon", 1e-12F))));
}

static const mr_array *before_its_opset(mr_composer *c)
{
    const mr_array *results[3];
    const int count = mr_ms_gives(c, 1) || mr_ms_gives(c, 2) ? 3 : 1;
    mr_apply_many(results, count, c, "LayerNormalization", c->in, c->in_count, c->node->attrs,
                  c->node->attr_count);
    for (int i = 1; i < count; i++)
        mr_compose_yield(c, i, results[i]);
    return results[0];
}

static const mr_array *simplified(mr_composer *c)
{
    if (mr_ms_gives(c, 1))
        return mr_compose_fail(c, MR_UNSUPPORTED, "the result inv_std_var");
    if (c->in[0]->dtype != c->in[1]->dtype)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a scale of another type than the input");
    return mr_apply(c, "RMSNormalization", c->in, 2, c->node->attrs, c->node->attr_count);
}

/* The last operand is a bias, and one between that and gamma is beta. */
static const mr_array *after_skip(mr_composer *c)
{
    const int bias = c->call->op->max_inputs - 1;
    if (mr_ms_gives(c, 1) || mr_ms_gives(c, 2))
        return mr_compose_fail(c, MR_UNSUPPORTED, "the results mean and inv_std_var");
    const mr_array *sum =
        mr_ms_plus(c, mr_apply2(c, "Add", c->in[0], c->in[1]), mr_ms_optional(c, bias));
    mr_compose_yield(c, 3, sum);
    return normalised(c, c->detail, sum, c->in[2], bias > 3 ? mr_ms_optional(c, 3) : NULL);
}

static bool is_quantised(const mr_composer *c)
{
    return c->call->op->max_inputs > POSITION_IDS + 1;
}

/* `x` is the operand in `slot`, or rows of it. */
static const mr_array *real(mr_composer *c, const mr_array *x, int slot)
{
    if (!is_quantised(c))
        return x;
    const mr_array *scale = mr_ms_required(c, slot + TO_SCALE);
    return mr_apply(c, "DequantizeLinear",
                    MR_OPERANDS(x, scale, mr_ms_required(c, slot + TO_ZERO_POINT)), MR_NO_ATTRS);
}

static const mr_array *embedded(mr_composer *c, int table, const mr_array *ids)
{
    const mr_array *rows = mr_ms_ranked(c, table, 2);
    return real(c, mr_apply2(c, "Gather", rows, mr_compose_not_negative(c, ids, "an id")), table);
}

/* For each example, how many of the mask's elements are 1. Without a mask, zeros. */
static const mr_array *mask_index(mr_composer *c)
{
    const bool masked = mr_ms_optional(c, MASK) != NULL;
    const mr_array *mask = mr_ms_ranked(c, masked ? MASK : WORD_IDS, 2);
    const mr_array *kept = masked ? mr_apply2(c, "Equal", mask, mr_literal(c, mask->dtype, 1))
                                  : mr_apply2(c, "Less", mask, mask);
    kept = mr_apply_cast(c, kept, MR_I32);
    return mr_apply(c, "ReduceSum", MR_OPERANDS(kept, MR_MS_INTS(c, 1)),
                    MR_ATTRS(MR_INT_ATTR("keepdims", 0)));
}

static const mr_array *after_embeddings(mr_composer *c)
{
    const int64_t mask_type = mr_node_int(c->node, "mask_index_type", 1);
    if (mask_type != 0 && mask_type != 1)
        return mr_compose_fail(c, MR_UNSUPPORTED, "mask_index_type=%lld", (long long)mask_type);
    const mr_array *ids = mr_ms_ranked(c, WORD_IDS, 2);
    const mr_array *positions = !is_quantised(c) && mr_ms_optional(c, POSITION_IDS)
                                    ? mr_ms_ranked(c, POSITION_IDS, 2)
                                    : mr_ms_positions(c, ids, 1);
    const mr_array *sum = embedded(c, WORDS, ids);
    sum = mr_apply2(c, "Add", sum, embedded(c, POSITIONS, positions));
    if (mr_ms_optional(c, SEGMENT_IDS))
        sum = mr_apply2(c, "Add", sum, embedded(c, SEGMENTS, mr_ms_ranked(c, SEGMENT_IDS, 2)));
    if (mr_ms_gives(c, 1))
        mr_compose_yield(c, 1, mask_index(c));
    mr_compose_yield(c, 2, sum);
    const mr_array *gamma = real(c, mr_ms_ranked(c, GAMMA, 1), GAMMA);
    return normalised(c, "LayerNormalization", sum, gamma, real(c, mr_ms_ranked(c, BETA, 1), BETA));
}

static void stash_types(mr_call *call)
{
    for (int i = 1; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = mr_attr_dtype(call, "stash_type", MR_F32);
}

static void embedding_types(mr_call *call)
{
    const bool quantised = call->op->max_inputs > POSITION_IDS + 1;
    const mr_array *like = mr_call_input(call, quantised ? WORDS + TO_SCALE : WORDS);
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = i == 1 ? MR_I32 : like ? like->dtype : MR_DTYPE_UNKNOWN;
}

/* ONNX Runtime writes these at any opset, though ONNX has only the first, from opset 17. */
#define IN_ONNX_DOMAIN(op, most)                                                            \
    .name = (op), .since = 1, .min_inputs = 2, .max_inputs = (most), .max_outputs = (most), \
    .attrs = "axis:i epsilon:f stash_type:i", .dtypes = MR_FLOATS, .result_types = stash_types
#define SKIP(op, most, norm)                                                                \
    MR_MS_OP(op, 3, most, "epsilon:f", MR_FLOATS), .max_outputs = 4, .flags = MR_OP_WIDENS, \
                                                   MR_COMPOSED_WITH(after_skip, norm)
#define ID_DOMAINS                                             \
    {MR_OPERAND(WORD_IDS), MR_INDICES, .of = WORDS},           \
        {MR_OPERAND(SEGMENT_IDS), MR_INDICES, .of = SEGMENTS}, \
    {                                                          \
        MR_OPERAND(MASK), MR_RANGE(1, 1)                       \
    }

const mr_op mr_ops_microsoft_norms[] = {
    {IN_ONNX_DOMAIN("LayerNormalization", 3), MR_COMPOSED(before_its_opset)},
    {IN_ONNX_DOMAIN("SimplifiedLayerNormalization", 2), MR_COMPOSED(simplified)},
    {SKIP("SkipLayerNormalization", 5, "LayerNormalization")},
    {SKIP("SkipSimplifiedLayerNormalization", 4, "RMSNormalization")},
    {MR_MS_OP("EmbedLayerNormalization", 1, 9, "epsilon:f mask_index_type:i", MR_ONLY(MR_I32)),
     .max_outputs = 3, .flags = MR_OP_WIDENS, .result_types = embedding_types,
     MR_COMPOSED(after_embeddings),
     MR_DOMAINS(ID_DOMAINS, {MR_OPERAND(POSITION_IDS), MR_INDICES, .of = POSITIONS})},
    {MR_MS_OP("QEmbedLayerNormalization", 1, 18, "epsilon:f", MR_ONLY(MR_I32)), .max_outputs = 2,
     .result_types = embedding_types, MR_COMPOSED(after_embeddings), MR_DOMAINS(ID_DOMAINS)},
    {0},
};
