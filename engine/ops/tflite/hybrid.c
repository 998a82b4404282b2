/* Hybrid layers have float data and quantised weights. The runtime quantises each row of the data
 * on the fly and multiplies integers. Here the data is rounded alike, and floats are multiplied. */
#include "engine/ops/tflite/integer.h"

static const mr_array *with(mr_composer *c, const char *op, const mr_array *x, double number)
{
    return mr_apply2(c, op, x, mr_literal(c, x->dtype, number));
}

static const mr_array *between(mr_composer *c, const mr_array *x, double low, double high)
{
    return with(c, "Min", with(c, "Max", x, low), high);
}

/* With ties away from zero. */
static const mr_array *rounded(mr_composer *c, const mr_array *x)
{
    const mr_array *size = mr_apply1(c, "Floor", with(c, "Add", mr_apply1(c, "Abs", x), 0.5));
    return mr_apply2(c, "Mul", mr_apply1(c, "Sign", x), size);
}

/* Of each row, with 0 taken in. */
static const mr_array *extreme(mr_composer *c, const mr_array *rows, bool largest)
{
    const mr_array *axis = mr_literal_ints(c, (const int64_t[]){1}, 1);
    return with(c, largest ? "Max" : "Min",
                mr_apply2(c, largest ? "ReduceMax" : "ReduceMin", rows, axis), 0);
}

/* A row of zeros may have any scale. */
static const mr_array *unless_zero(mr_composer *c, const mr_array *x)
{
    return mr_apply(c, "Where", MR_OPERANDS(with(c, "Equal", x, 0), mr_literal(c, x->dtype, 1), x),
                    MR_NO_ATTRS);
}

static const mr_array *round_symmetrically(mr_composer *c, const mr_array *rows)
{
    const mr_array *reach = unless_zero(c, extreme(c, mr_apply1(c, "Abs", rows), true));
    const mr_array *inverse = mr_apply2(c, "Div", mr_literal(c, MR_F32, INT8_MAX), reach);
    const mr_array *steps =
        between(c, rounded(c, mr_apply2(c, "Mul", rows, inverse)), -INT8_MAX, INT8_MAX);
    return mr_apply2(c, "Mul", steps, with(c, "Div", reach, INT8_MAX));
}

/* The code of 0 is counted from the end of the row that gives the smaller error. */
static const mr_array *zero_point(mr_composer *c, const mr_array *low, const mr_array *high,
                                  const mr_array *step)
{
    const mr_array *below =
        with(c, "Mul", mr_apply2(c, "Div", mr_apply_cast(c, low, MR_F64), step), -1);
    const mr_array *above = mr_apply2(c, "Div", mr_apply_cast(c, high, MR_F64), step);
    const mr_array *from_low =
        mr_apply2(c, "Less", with(c, "Add", below, -INT8_MIN), with(c, "Add", above, INT8_MAX));
    const mr_array *zero =
        mr_apply(c, "Where",
                 MR_OPERANDS(from_low, with(c, "Add", below, INT8_MIN),
                             mr_apply2(c, "Sub", mr_literal(c, MR_F64, INT8_MAX), above)),
                 MR_NO_ATTRS);
    return mr_apply_cast(c, rounded(c, zero), MR_F32);
}

/* The range is a float32, and the zero point is added after rounding. */
static const mr_array *round_asymmetrically(mr_composer *c, const mr_array *rows)
{
    const mr_array *low = extreme(c, rows, false);
    const mr_array *high = extreme(c, rows, true);
    const mr_array *range = unless_zero(c, mr_apply2(c, "Sub", high, low));
    const mr_array *step = with(c, "Div", mr_apply_cast(c, range, MR_F64), UINT8_MAX);
    const mr_array *zero = zero_point(c, low, high, step);
    const mr_array *scale = mr_apply_cast(c, step, MR_F32);
    const mr_array *steps =
        rounded(c, mr_apply2(c, "Mul", rows, mr_apply1(c, "Reciprocal", scale)));
    const mr_array *stored = between(c, mr_apply2(c, "Add", steps, zero), INT8_MIN, INT8_MAX);
    return mr_apply2(c, "Mul", mr_apply2(c, "Sub", stored, zero), scale);
}

const mr_array *mr_tflite_round_rows(mr_composer *c, const mr_array *x, int64_t length,
                                     bool asymmetric)
{
    const int64_t count = mr_shape_count(&x->shape);
    if (count <= 0 || length <= 0)
        return x;
    const mr_array *rows = mr_compose_reshaped(c, x, &(mr_shape){2, {count / length, length}});
    rows = asymmetric ? round_asymmetrically(c, rows) : round_symmetrically(c, rows);
    return mr_compose_reshaped(c, rows, &x->shape);
}

/* The rows of operand 1 are cut into blocks, each with a float16 scale. */
static const mr_array *blockwise(mr_composer *c, const mr_attr *given)
{
    const mr_array *w = c->in[MR_TFLITE_WEIGHTS];
    const int64_t blocks = mr_shape_count(&given->array->shape);
    const int64_t size = mr_node_int(c->node, "block_size", 0);
    const int64_t count = mr_shape_count(&w->shape);
    if (given->array->dtype != MR_F16 || w->shape.rank != 2 || size < 1 ||
        w->shape.dims[1] % size != 0 || count / size != blocks)
        return mr_compose_fail(c, MR_INVALID, "the scales of its blocks do not fit its weights");
    mr_array *scales = mr_compose_table(c, MR_F16, &(mr_shape){2, {blocks, 1}});
    if (scales->data)
        c->status =
            mr_weight_read(scales->data, given->weight, 0, (size_t)mr_array_bytes(scales), c->err);
    const mr_array *steps =
        mr_compose_reshaped(c, mr_apply_cast(c, w, MR_F32), &(mr_shape){2, {blocks, size}});
    return mr_compose_reshaped(c, mr_apply2(c, "Mul", steps, mr_apply_cast(c, scales, MR_F32)),
                               &w->shape);
}

const mr_array *mr_tflite_hybrid_weights(mr_composer *c, int slot)
{
    const mr_attr *blocks = mr_node_attr(c->node, "block_scales");
    const mr_quantisation q = mr_tflite_quantisation(c, slot);
    if (blocks && slot == MR_TFLITE_WEIGHTS)
        return blockwise(c, blocks);
    if (mr_dtype_is_float(c->in[slot]->dtype))
        return c->in[slot];
    /* Old converters declared signed weights as uint8. */
    if (c->in[slot]->dtype == MR_U8 && q.count == 1 && q.zero_points[0] == 0)
        return with(c, "Mul", mr_apply_cast(c, mr_apply_cast(c, c->in[slot], MR_I8), MR_F32),
                    q.scales[0]);
    bool symmetric = q.count > 0 && mr_dtype_in(c->in[slot]->dtype, MR_TFLITE_SIGNED_WEIGHTS);
    for (int64_t i = 0; i < q.count; i++)
        symmetric &= q.zero_points[i] == 0;
    if (!symmetric)
        return mr_compose_fail(c, MR_UNSUPPORTED,
                               "float data with weights of %s, unless they are signed and have "
                               "scales and no zero points",
                               mr_dtype_name(c->in[slot]->dtype));
    return mr_tflite_real(c, slot);
}
