/* ONNX Runtime's conversions to and from codes, which bring later types to earlier opsets, and its
 * operators on weights that are quantised in blocks. */
#include "base/checked.h"
#include "engine/op/operand_domain.h"
#include "engine/ops/microsoft/microsoft.h"

#define NIBBLES (MR_ONLY(MR_I4) | MR_ONLY(MR_U4))

static const mr_array *as_in_onnx(mr_composer *c)
{
    return mr_apply(c, c->node->op, c->in, c->in_count, c->node->attrs, c->node->attr_count);
}

/* The first `count` codes of each row of bytes, whose low bits come first, as float32. */
static const mr_array *unpacked(mr_composer *c, const mr_array *bytes, int64_t rows, int64_t count)
{
    const int64_t bits = mr_node_int(c->node, "bits", 4);
    const int64_t per_byte = 8 / bits;
    const int64_t row_bytes = mr_ceil_div(count, per_byte);
    if (bytes->dtype != MR_U8)
        return mr_compose_fail(c, MR_UNSUPPORTED, "codes in %s", mr_dtype_name(bytes->dtype));
    const mr_array *shifts = mr_apply_cast(
        c, mr_literal_ints(c, (int64_t[]){0, bits, 2 * bits, 3 * bits}, per_byte), MR_U8);
    const mr_array *codes = mr_compose_reshaped(c, bytes, &(mr_shape){3, {rows, row_bytes, 1}});
    codes = mr_apply(c, "BitShift", MR_OPERANDS(codes, shifts),
                     MR_ATTRS(MR_STRING_ATTR("direction", "RIGHT")));
    codes = mr_apply2(c, "BitwiseAnd", codes, mr_literal(c, MR_U8, (1 << bits) - 1));
    codes = mr_compose_reshaped(c, codes, &(mr_shape){2, {rows, row_bytes * per_byte}});
    return mr_apply_cast(c, mr_ms_slice(c, codes, 1, 0, count), MR_F32);
}

/* accuracy_level only allows less than float32, so it changes nothing here. */
static const mr_array *block_product(mr_composer *c)
{
    const int64_t bits = mr_node_int(c->node, "bits", 4);
    const int64_t depth = mr_node_int(c->node, "K", 0);
    const int64_t rows = mr_node_int(c->node, "N", 0);
    const int64_t block = mr_node_int(c->node, "block_size", 0);
    if (bits != 2 && bits != 4 && bits != 8)
        return mr_compose_fail(c, MR_UNSUPPORTED, "bits=%lld", (long long)bits);
    if (mr_ms_optional(c, 4))
        return mr_compose_fail(c, MR_UNSUPPORTED, "the operand g_idx");
    if (mr_node_int(c->node, "weight_prepacked", 0) != 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "attribute weight_prepacked");
    if (mr_shape_count(&c->in[1]->shape) == 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "empty weights");
    if (depth < 1 || rows < 1 || block < 8 || block % 8 != 0 ||
        mr_max(mr_max(depth, rows), block) > INT32_MAX)
        return mr_compose_fail(c, MR_INVALID, "K, N or block_size is out of range");

    const int64_t blocks = mr_ceil_div(depth, block);
    const mr_shape for_each_block = {3, {rows, blocks, 1}};
    const mr_array *zeros = mr_ms_optional(c, 3);
    if (!zeros) {
        zeros = mr_literal(c, MR_F32, 1 << (bits - 1));
    } else {
        zeros = mr_dtype_is_float(zeros->dtype) ? mr_apply_cast(c, zeros, MR_F32)
                                                : unpacked(c, zeros, rows, blocks);
        zeros = mr_compose_reshaped(c, zeros, &for_each_block);
    }
    const mr_array *scales =
        mr_compose_reshaped(c, mr_apply_cast(c, c->in[2], MR_F32), &for_each_block);
    const mr_array *weights = mr_compose_reshaped(c, unpacked(c, c->in[1], rows, blocks * block),
                                                  &(mr_shape){3, {rows, blocks, block}});
    weights = mr_apply2(c, "Mul", mr_apply2(c, "Sub", weights, zeros), scales);
    weights = mr_compose_reshaped(c, weights, &(mr_shape){2, {rows, blocks * block}});
    weights = mr_apply_transpose(c, mr_ms_slice(c, weights, 1, 0, depth), (int64_t[]){1, 0}, 2);
    const mr_array *y = mr_apply2(c, "MatMul", mr_apply_cast(c, c->in[0], MR_F32), weights);
    if (mr_ms_optional(c, 5))
        y = mr_apply2(c, "Add", y, mr_apply_cast(c, c->in[5], MR_F32));
    return mr_apply_cast(c, y, c->in[0]->dtype);
}

static const mr_array *block_gather(mr_composer *c)
{
    if (mr_node_int(c->node, "bits", 4) != 4)
        return mr_compose_fail(c, MR_INVALID, "bits must be 4 for this type");
    const mr_array *table =
        mr_apply(c, "DequantizeLinear", MR_OPERANDS(c->in[0], c->in[2], mr_ms_optional(c, 3)),
                 MR_ATTRS(MR_INT_ATTR("axis", mr_node_int(c->node, "quantize_axis", 1)),
                          MR_INT_ATTR("block_size", mr_node_int(c->node, "block_size", 128))));
    return mr_apply(c, "Gather", MR_OPERANDS(table, c->in[1]),
                    MR_ATTRS(MR_INT_ATTR("axis", mr_node_int(c->node, "gather_axis", 0))));
}

static void as_operand_1(mr_call *call)
{
    call->out[0]->dtype = call->in[1]->dtype;
}

static void as_operand_2(mr_call *call)
{
    call->out[0]->dtype = mr_call_input(call, 2) ? call->in[2]->dtype : MR_U8;
}

#define LINEAR(op, types)                                                                     \
    MR_MS_OP(op, 2, 3, "axis:i", types), .flags = MR_OP_IN_PLACE, .arithmetic = MR_QUANTISED, \
                                         MR_COMPOSED(as_in_onnx)

const mr_op mr_ops_microsoft_codes[] = {
    {LINEAR("QuantizeLinear", MR_FLOATS), .result_types = as_operand_2},
    {LINEAR("DequantizeLinear", MR_INTEGERS | NIBBLES), .result_types = as_operand_1},
    {MR_MS_OP("MatMulNBits", 3, 6,
              "K:i N:i bits:i block_size:i accuracy_level:i weight_prepacked:i",
              MR_ONLY(MR_F32) | MR_HALVES),
     MR_COMPOSED(block_product)},
    {MR_MS_OP("GatherBlockQuantized", 3, 4, "bits:i block_size:i gather_axis:i quantize_axis:i",
              NIBBLES),
     .result_types = as_operand_2, MR_COMPOSED(block_gather),
     MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .attr = "gather_axis"})},
    {0},
};
