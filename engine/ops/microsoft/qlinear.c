/* The operators of com.microsoft that ONNX Runtime's quantiser writes, and its fusions of dynamic
 * quantisation. Most are one of ONNX's between DequantizeLinear and QuantizeLinear. */
#include <string.h>

#include "base/checked.h"
#include "engine/layers/integer.h"
#include "engine/ops/microsoft/microsoft.h"

static const mr_array *scalar(mr_composer *c, int slot)
{
    return mr_compose_reshaped(c, mr_ms_required(c, slot), &(mr_shape){0});
}

static const mr_array *zero_point(mr_composer *c, int slot, mr_dtype dtype)
{
    return mr_ms_optional(c, slot) ? scalar(c, slot) : mr_literal(c, dtype, 0);
}

/* Of the codes in a slot, by the scale and the zero point after it. */
static const mr_array *real(mr_composer *c, int slot)
{
    const mr_array *codes = mr_ms_required(c, slot);
    const mr_array *scale = scalar(c, slot + 1);
    return mr_apply(c, "DequantizeLinear",
                    MR_OPERANDS(codes, scale, zero_point(c, slot + 2, codes->dtype)), MR_NO_ATTRS);
}

static mr_dtype code_type(const mr_composer *c)
{
    return c->call->out[0]->dtype;
}

static const mr_array *quantised(mr_composer *c, const mr_array *y, int scale_slot)
{
    const mr_array *scale = scalar(c, scale_slot);
    return mr_apply(c, "QuantizeLinear",
                    MR_OPERANDS(y, scale, zero_point(c, scale_slot + 1, code_type(c))),
                    MR_NO_ATTRS);
}

static const mr_array *unary(mr_composer *c)
{
    const mr_node *node = c->node;
    return quantised(
        c, mr_apply(c, c->detail, MR_OPERANDS(real(c, 0)), node->attrs, node->attr_count), 3);
}

static const mr_array *binary(mr_composer *c)
{
    const mr_array *a = real(c, 0);
    return quantised(c, mr_apply2(c, c->detail, a, real(c, 3)), 6);
}

static const mr_array *choose(mr_composer *c)
{
    const mr_array *yes = real(c, 1);
    return quantised(c, mr_apply(c, "Where", MR_OPERANDS(c->in[0], yes, real(c, 4)), MR_NO_ATTRS),
                     7);
}

/* Before opset 13, Softmax took all axes from `axis` on as one. */
static const mr_array *softmax(mr_composer *c)
{
    const int64_t axis = mr_node_int(c->node, "axis", -1);
    const bool flattens = mr_node_int(c->node, "opset", 13) < 13;
    const mr_array *x = real(c, 0);
    if (flattens)
        x = mr_apply(c, "Flatten", MR_OPERANDS(x), MR_ATTRS(MR_INT_ATTR("axis", axis)));
    x = mr_apply(c, "Softmax", MR_OPERANDS(x), MR_ATTRS(MR_INT_ATTR("axis", flattens ? 1 : axis)));
    return quantised(c, flattens ? mr_compose_reshaped(c, x, &c->in[0]->shape) : x, 3);
}

/* Where padding counts, a window that ceil_mode lets hang over the padding counts in full, unlike
 * in AveragePool. So it is pooled again with as much more padding. `y` gives the size. */
static const mr_array *in_whole_windows(mr_composer *c, const mr_array *x, const mr_array *y)
{
    const mr_attr *kernel = mr_node_attr(c->node, "kernel_shape");
    const mr_attr *given_strides = mr_node_attr(c->node, "strides");
    const mr_attr *given_pads = mr_node_attr(c->node, "pads");
    const size_t axes = kernel ? kernel->count : 0;
    int64_t strides[MR_MAX_RANK];
    int64_t pads[2 * MR_MAX_RANK];
    if (strcmp(mr_node_string(c->node, "auto_pad", "NOTSET"), "NOTSET") != 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "auto_pad with ceil_mode and count_include_pad");
    if (!kernel || !mr_shape_known(&x->shape) || !mr_shape_known(&y->shape))
        return y;
    for (size_t i = 0; i < axes; i++) {
        strides[i] = given_strides && i < given_strides->count ? given_strides->ints[i] : 1;
        pads[i] = given_pads && i < given_pads->count ? given_pads->ints[i] : 0;
        pads[axes + i] = mr_max(0, (y->shape.dims[2 + i] - 1) * strides[i] + kernel->ints[i] -
                                       x->shape.dims[2 + i] - pads[i]);
    }
    return mr_apply(c, "AveragePool", MR_OPERANDS(x),
                    MR_ATTRS(*kernel, MR_INTS_ATTR("strides", strides, axes),
                             MR_INTS_ATTR("pads", pads, 2 * axes),
                             MR_INT_ATTR("count_include_pad", 1)));
}

static const mr_array *pool(mr_composer *c)
{
    const int rank = c->in[0]->shape.rank;
    const bool turned = mr_node_int(c->node, "channels_last", 0) != 0 && rank > 2;
    int64_t there[MR_MAX_RANK] = {0};
    int64_t back[MR_MAX_RANK] = {0};
    for (int i = 1; i < rank; i++) {
        there[i] = !turned ? i : i == 1 ? rank - 1 : i - 1;
        back[there[i]] = i;
    }
    mr_attr attrs[8];
    int count = 0;
    for (int i = 0; i < c->node->attr_count && count < (int)MR_COUNT(attrs); i++)
        if (&c->node->attrs[i] != mr_node_attr(c->node, "channels_last"))
            attrs[count++] = c->node->attrs[i];
    const mr_array *x = mr_apply_transpose(c, real(c, 0), there, rank);
    const mr_array *y = mr_apply(c, c->detail, MR_OPERANDS(x), attrs, count);
    if (mr_node_int(c->node, "ceil_mode", 0) && mr_node_int(c->node, "count_include_pad", 0))
        y = in_whole_windows(c, x, y);
    return mr_apply_transpose(c, quantised(c, y, 3), back, rank);
}

static const mr_array *join(mr_composer *c)
{
    const int count = c->in_count / 3;
    const mr_array **parts = mr_arena_alloc(c->call->scratch, (size_t)count, sizeof(mr_array *));
    if (!parts)
        return mr_compose_fail(c, MR_NO_MEMORY, "out of memory");
    if (c->in_count % 3 != 2)
        return mr_compose_fail(c, MR_INVALID, "each tensor needs its scale and its zero point");
    for (int i = 0; i < count; i++)
        parts[i] = real(c, 2 + 3 * i);
    return quantised(c, mr_apply(c, "Concat", parts, count, c->node->attrs, c->node->attr_count),
                     0);
}

static const mr_array *turned(mr_composer *c, int slot, const char *flag)
{
    if (c->in[slot]->shape.rank != 2)
        return mr_compose_fail(c, MR_INVALID, "operand %d must be a matrix", slot);
    return mr_node_int(c->node, flag, 0) ? mr_apply_transpose(c, c->in[slot], (int64_t[]){1, 0}, 2)
                                         : c->in[slot];
}

/* Without a scale for its result, that is real. */
static const mr_array *gemm(mr_composer *c)
{
    const mr_array *a = turned(c, 0, "transA");
    const mr_array *sums =
        mr_apply(c, "MatMulInteger", MR_OPERANDS(a, turned(c, 3, "transB"), c->in[2], c->in[5]),
                 MR_NO_ATTRS);
    if (mr_ms_optional(c, 6))
        sums = mr_apply2(c, "Add", sums, c->in[6]);
    const mr_array *alpha = mr_literal(c, MR_F32, mr_node_float(c->node, "alpha", 1));
    const mr_array *scale = mr_apply2(c, "Mul", mr_apply2(c, "Mul", alpha, scalar(c, 1)), c->in[4]);
    if (mr_ms_optional(c, 7))
        scale = mr_apply2(c, "Div", scale, scalar(c, 7));
    const mr_array *y = mr_apply2(c, "Mul", mr_apply_cast(c, sums, MR_F32), scale);
    if (!mr_ms_optional(c, 7))
        return y;
    const mr_array *one = mr_literal(c, MR_F32, 1);
    return mr_apply(c, "QuantizeLinear", MR_OPERANDS(y, one, scalar(c, 8)), MR_NO_ATTRS);
}

/* Of a, b, their scales, their zero points and a bias, of which the last three may be NULL. */
static const mr_array *real_product(mr_composer *c, const mr_array *const of[7])
{
    const mr_array *scale = mr_apply2(c, "Mul", of[2], of[3]);
    const mr_array *sums =
        mr_apply(c, "MatMulInteger", MR_OPERANDS(of[0], of[1], of[4], of[5]), MR_NO_ATTRS);
    const mr_array *y = mr_apply2(c, "Mul", mr_apply_cast(c, sums, MR_F32), scale);
    return of[6] ? mr_apply2(c, "Add", y, of[6]) : y;
}

static const mr_array *integer_product(mr_composer *c)
{
    return real_product(c, (const mr_array *[]){c->in[0], c->in[1], c->in[2], c->in[3],
                                                mr_ms_optional(c, 4), mr_ms_optional(c, 5),
                                                mr_ms_optional(c, 6)});
}

static const mr_array *dynamic_product(mr_composer *c)
{
    const mr_array *a[3];
    mr_apply_many(a, 3, c, "DynamicQuantizeLinear", MR_OPERANDS(c->in[0]), MR_NO_ATTRS);
    return real_product(c, (const mr_array *[]){a[0], c->in[1], a[1], c->in[2], a[2],
                                                mr_ms_optional(c, 3), mr_ms_optional(c, 4)});
}

static void as_operand_1(mr_call *call)
{
    call->out[0]->dtype = call->in[1]->dtype;
}

static void real_type(mr_call *call)
{
    call->out[0]->dtype = MR_F32;
}

static void gemm_type(mr_call *call)
{
    const mr_array *zero = mr_call_input(call, 8);
    call->out[0]->dtype = mr_call_input(call, 7) && zero ? zero->dtype : MR_F32;
}

#define OP(op, least, most, attributes, types) \
    MR_MS_OP(op, least, most, attributes, types), .arithmetic = MR_QUANTISED
#define UNARY(op, attributes) OP(op, 2, 5, attributes, MR_BYTE_CODES)
#define WINDOW "auto_pad:s ceil_mode:i count_include_pad:i kernel_shape:I pads:I strides:I "

const mr_op mr_ops_qlinear[] = {
    {OP("QLinearAdd", 2, 8, "", MR_BYTE_CODES), MR_COMPOSED_WITH(binary, "Add")},
    {OP("QLinearMul", 2, 8, "", MR_BYTE_CODES), MR_COMPOSED_WITH(binary, "Mul")},
    {UNARY("QLinearSigmoid", ""), MR_COMPOSED_WITH(unary, "Sigmoid")},
    {UNARY("QLinearLeakyRelu", "alpha:f"), MR_COMPOSED_WITH(unary, "LeakyRelu")},
    {UNARY("QLinearSoftmax", "axis:i opset:i"), MR_COMPOSED(softmax)},
    {UNARY("QLinearAveragePool", WINDOW "channels_last:i"), MR_COMPOSED_WITH(pool, "AveragePool")},
    {UNARY("QLinearGlobalAveragePool", "channels_last:i"),
     MR_COMPOSED_WITH(pool, "GlobalAveragePool")},
    {OP("QLinearWhere", 9, 9, "", MR_ONLY(MR_BOOL)), .result_types = as_operand_1,
     MR_COMPOSED(choose)},
    {OP("QLinearConcat", 5, MR_VARIADIC, "axis:i", MR_ONLY(MR_F32)), .result_types = as_operand_1,
     MR_COMPOSED(join)},
    {OP("QGemm", 6, 9, "alpha:f transA:i transB:i", MR_BYTE_CODES), .result_types = gemm_type,
     MR_COMPOSED(gemm)},
    {OP("MatMulIntegerToFloat", 4, 7, "", MR_BYTE_CODES), .result_types = real_type,
     MR_COMPOSED(integer_product)},
    {OP("DynamicQuantizeMatMul", 3, 5, "", MR_ONLY(MR_F32)), MR_COMPOSED(dynamic_product)},
    {0},
};
