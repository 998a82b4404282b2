/* ONNX Runtime's attention: with its projection, in floats or in integers, and without one. */
#include <float.h>
#include <math.h>

#include "base/checked.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/microsoft/microsoft.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PARTS
};

static const int64_t heads_first[] = {0, 2, 1, 3};

/* From [batch, position, head * feature] to [batch, head, position, feature]. */
static const mr_array *in_heads(mr_composer *c, const mr_array *x)
{
    const int64_t heads = mr_node_int(c->node, "num_heads", 0);
    const int64_t width = x->shape.rank == 3 ? x->shape.dims[2] : MR_UNKNOWN;
    if (heads < 1 || width == 0 || (width > 0 && width % heads != 0))
        return mr_compose_fail(c, MR_INVALID, "num_heads=%lld does not suit %s", (long long)heads,
                               mr_shape_label(&x->shape).text);
    x = mr_apply2(c, "Reshape", x, MR_MS_INTS(c, 0, 0, heads, width < 0 ? -1 : width / heads));
    return mr_apply_transpose(c, x, heads_first, 4);
}

/* Which keys a mask leaves, in a shape that broadcasts to that of the scores. A list has the end of
 * each example's keys, and if it is twice as long, then the start of each. */
static const mr_array *unmasked(mr_composer *c, const mr_array *mask, const mr_array *scores)
{
    const int rank = mask->shape.rank;
    if (mask->dtype != MR_I32)
        return mr_compose_fail(c, MR_INVALID, "the mask must be int32");
    if (rank < 1 || rank > 3)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a mask of rank %d", rank);
    if (rank > 1) {
        const mr_array *kept = mr_apply2(c, "Greater", mask, mr_literal(c, MR_I32, 0));
        return mr_apply2(c, "Unsqueeze", kept, rank == 2 ? MR_MS_INTS(c, 1, 2) : MR_MS_INTS(c, 1));
    }
    const int64_t batch = c->in[0]->shape.dims[0];
    const int64_t count = mask->shape.dims[0];
    const bool has_starts = batch > 0 && count >= 0 && count != batch;
    if (has_starts && count - batch != batch)
        return mr_compose_fail(c, MR_UNSUPPORTED, "a mask of %lld numbers for a batch of %lld",
                               (long long)count, (long long)batch);
    const mr_array *keys = mr_ms_positions(c, scores, 3);
    const mr_array *bounds = mr_apply_cast(c, mask, MR_I64);
    const mr_shape column = {4, {batch, 1, 1, 1}};
    const mr_array *ends = has_starts ? mr_ms_slice(c, bounds, 0, 0, batch) : bounds;
    const mr_array *kept = mr_apply2(c, "Less", keys, mr_compose_reshaped(c, ends, &column));
    if (!has_starts)
        return kept;
    const mr_array *starts =
        mr_compose_reshaped(c, mr_ms_slice(c, bounds, 0, batch, count), &column);
    return mr_apply2(c, "And", kept, mr_apply2(c, "GreaterOrEqual", keys, starts));
}

/* The queries are the last of the keys, and each sees none after itself. */
static const mr_array *causal(mr_composer *c, const mr_array *scores, const mr_array *never)
{
    const mr_array *shape = mr_apply1(c, "Shape", scores);
    const mr_array *keys = mr_ms_slice(c, shape, 0, 3, 4);
    const mr_array *past = mr_apply2(c, "Sub", keys, mr_ms_slice(c, shape, 0, 2, 3));
    const mr_array *queries = mr_apply2(c, "Add", mr_ms_positions(c, scores, 2), past);
    queries = mr_apply2(c, "Unsqueeze", queries, MR_MS_INTS(c, 1));
    const mr_array *seen = mr_apply2(c, "LessOrEqual", mr_ms_positions(c, scores, 3), queries);
    return mr_apply(c, "Where", MR_OPERANDS(seen, scores, never), MR_NO_ATTRS);
}

/* The parts are in heads, with their past. The mask and the bias may be NULL. */
static const mr_array *attend(mr_composer *c, const mr_array *const parts[PARTS],
                              const mr_array *mask, const mr_array *bias)
{
    if (parts[QUERY]->shape.rank != 4 || parts[VALUE]->shape.rank != 4)
        return mr_compose_unknown();
    const mr_dtype type = parts[QUERY]->dtype;
    double scale = mr_node_float(c->node, "scale", 0);
    if (scale == 0)
        scale = 1 / sqrt((double)mr_max(parts[QUERY]->shape.dims[3], 1));
    const mr_array *keys = mr_apply_transpose(c, parts[KEY], (int64_t[]){0, 1, 3, 2}, 4);
    const mr_array *scores = mr_apply2(c, "MatMul", parts[QUERY], keys);
    scores = mr_ms_plus(c, mr_apply2(c, "Mul", scores, mr_literal(c, type, scale)), bias);
    /* One flag for all keys changes nothing, and ONNX Runtime drops it. */
    if (mask && !(mask->shape.rank == 2 && mask->shape.dims[1] == 1)) {
        const double filter = mr_node_float(c->node, "mask_filter_value", -10000);
        const mr_array *kept = unmasked(c, mask, scores);
        const mr_array *term = mr_apply(
            c, "Where", MR_OPERANDS(kept, mr_literal(c, type, 0), mr_literal(c, type, filter)),
            MR_NO_ATTRS);
        scores = mr_apply2(c, "Add", scores, term);
    }
    /* It is finite, so a query whose keys are all masked by as much attends to later ones too. */
    if (mr_node_int(c->node, "unidirectional", 0) == 1)
        scores = causal(c, scores, mr_literal(c, type, -FLT_MAX));
    const mr_array *y = mr_apply2(c, "MatMul", mr_apply1(c, "Softmax", scores), parts[VALUE]);
    int64_t width = -1;
    if (c->status == MR_OK)
        c->status =
            mr_dim_times(&width, parts[QUERY]->shape.dims[1], parts[VALUE]->shape.dims[3], c->err);
    y = mr_apply_transpose(c, y, heads_first, 4);
    return mr_apply2(c, "Reshape", y, MR_MS_INTS(c, 0, 0, mr_max(width, -1)));
}

static const mr_array *joined(mr_composer *c, const mr_array *a, const mr_array *b, int axis)
{
    return mr_apply(c, "Concat", MR_OPERANDS(a, b), MR_ATTRS(MR_INT_ATTR("axis", axis)));
}

static void refuse_options(mr_composer *c)
{
    static const char *const lacking[] = {"do_rotary", "rotary_embedding_dim",
                                          "past_present_share_buffer"};
    for (size_t i = 0; i < MR_COUNT(lacking); i++)
        if (mr_node_int(c->node, lacking[i], 0) != 0)
            mr_compose_fail(c, MR_UNSUPPORTED, "attribute %s", lacking[i]);
}

/* `all` has the queries, keys and values side by side. `past` stacks keys and values, or is NULL.
 */
static const mr_array *attend_to_self(mr_composer *c, const mr_array *all, const mr_array *mask,
                                      const mr_array *past, const mr_array *bias)
{
    const mr_attr *sizes = mr_node_attr(c->node, "qkv_hidden_sizes");
    int64_t left = all->shape.rank == 3 ? all->shape.dims[2] : MR_UNKNOWN;
    const int64_t width = left;
    const mr_array *parts[PARTS];
    if (width < 0)
        return mr_compose_unknown();
    for (int i = 0; i < PARTS; i++) {
        const int64_t size = !sizes ? width / PARTS : sizes->count == PARTS ? sizes->ints[i] : 0;
        if (size < 1 || size > left || (i == VALUE && size != left))
            return mr_compose_fail(c, MR_INVALID,
                                   "%lld columns do not divide into queries, keys and values",
                                   (long long)width);
        parts[i] = in_heads(c, mr_ms_slice(c, all, 2, width - left, width - left + size));
        left -= size;
    }
    for (int i = KEY; past && i <= VALUE; i++)
        parts[i] =
            joined(c, mr_apply2(c, "Gather", past, mr_literal(c, MR_I64, i - KEY)), parts[i], 2);
    if (mr_ms_gives(c, 1)) {
        const mr_array *keys = mr_apply2(c, "Unsqueeze", parts[KEY], MR_MS_INTS(c, 0));
        mr_compose_yield(
            c, 1, joined(c, keys, mr_apply2(c, "Unsqueeze", parts[VALUE], MR_MS_INTS(c, 0)), 0));
    }
    return attend(c, parts, mask, bias);
}

static const mr_array *projecting(mr_composer *c)
{
    refuse_options(c);
    if (mr_ms_optional(c, 6))
        return mr_compose_fail(c, MR_UNSUPPORTED, "the operand past_sequence_length");
    const mr_array *x = mr_ms_ranked(c, 0, 3);
    const mr_array *all = mr_apply2(c, "MatMul", x, mr_ms_ranked(c, 1, 2));
    return attend_to_self(c, mr_ms_plus(c, all, mr_ms_optional(c, 2)), mr_ms_optional(c, 3),
                          mr_ms_optional(c, 4), mr_ms_optional(c, 5));
}

static const mr_array *projecting_integers(mr_composer *c)
{
    refuse_options(c);
    const mr_array *x = mr_ms_ranked(c, 0, 3);
    const mr_array *scale = mr_apply2(c, "Mul", c->in[3], c->in[4]);
    const mr_array *sums =
        mr_apply(c, "MatMulInteger",
                 MR_OPERANDS(x, mr_ms_ranked(c, 1, 2), mr_ms_optional(c, 6), mr_ms_optional(c, 7)),
                 MR_NO_ATTRS);
    const mr_array *all = mr_apply2(c, "Mul", mr_apply_cast(c, sums, c->in[2]->dtype), scale);
    return attend_to_self(c, mr_apply2(c, "Add", all, c->in[2]), mr_ms_optional(c, 5),
                          mr_ms_optional(c, 8), NULL);
}

/* Keys and values may come in heads already, and then their bias has been added. */
static const mr_array *multi_head(mr_composer *c)
{
    const mr_array *bias = mr_ms_optional(c, 3);
    const mr_array *parts[PARTS];
    if (mr_ms_optional(c, 8) || mr_ms_optional(c, 9) || mr_ms_gives(c, 3))
        return mr_compose_fail(c, MR_UNSUPPORTED, "past_sequence_length, cache_indirection or qk");
    if (!mr_ms_optional(c, KEY) || !mr_ms_optional(c, VALUE) || c->in[QUERY]->shape.rank != 3)
        return mr_compose_fail(c, MR_UNSUPPORTED, "packed queries, keys or values");
    int64_t begin = 0;
    for (int i = 0; i < PARTS; i++) {
        if (c->in[i]->shape.rank == 4) {
            parts[i] = c->in[i];
            continue;
        }
        const mr_array *x = mr_ms_ranked(c, i, 3);
        const int64_t width = x->shape.dims[2];
        if (c->status != MR_OK || width < 0 || width > INT32_MAX)
            return mr_compose_unknown();
        if (bias)
            x = mr_apply2(c, "Add", x, mr_ms_slice(c, bias, 0, begin, begin + width));
        parts[i] = in_heads(c, x);
        begin += width;
    }
    const int64_t queries = c->in[QUERY]->shape.dims[1];
    const int64_t keys = parts[KEY]->shape.rank == 4 ? parts[KEY]->shape.dims[2] : MR_UNKNOWN;
    if (mr_node_int(c->node, "unidirectional", 0) == 1 && queries > 1 && keys >= 0 &&
        keys != queries)
        return mr_compose_fail(c, MR_UNSUPPORTED, "unidirectional cross-attention");
    for (int i = KEY; i <= VALUE; i++) {
        if (mr_ms_optional(c, 6) || mr_ms_optional(c, 7))
            parts[i] = joined(c, mr_ms_required(c, 6 + i - KEY), parts[i], 2);
        mr_compose_yield(c, i, parts[i]);
    }
    return attend(c, parts, mr_ms_optional(c, 4), mr_ms_optional(c, 5));
}

static void as_bias(mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = call->in[2]->dtype;
}

/* A list counts keys, and any other mask has a flag for each. */
static mr_values mask_values(const mr_domain_query *q)
{
    const bool counts = q->node->inputs[q->slot]->value.shape.rank == 1;
    return mr_values_between(1, counts ? mr_operand_extent(q->node, 0, 1) : 1);
}

#define COMMON "num_heads:i scale:f mask_filter_value:f unidirectional:i"
#define PROJECTING COMMON " do_rotary:i past_present_share_buffer:i"
#define MASK_IN(slot) MR_DOMAINS({MR_OPERAND(slot), .rule = mask_values})

const mr_op mr_ops_microsoft_attention[] = {
    {MR_MS_OP("Attention", 2, 7, PROJECTING " qkv_hidden_sizes:I rotary_embedding_dim:i",
              MR_FLOATS),
     .max_outputs = 2, .flags = MR_OP_WIDENS, MR_COMPOSED(projecting), MASK_IN(3)},
    {MR_MS_OP("QAttention", 5, 9, PROJECTING, MR_ONLY(MR_U8) | MR_ONLY(MR_I8)), .max_outputs = 2,
     .result_types = as_bias, MR_COMPOSED(projecting_integers), MASK_IN(5)},
    {MR_MS_OP("MultiHeadAttention", 1, 10, COMMON, MR_FLOATS), .max_outputs = 4,
     .flags = MR_OP_WIDENS, MR_COMPOSED(multi_head), MASK_IN(4)},
    {0},
};
