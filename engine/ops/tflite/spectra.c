/* TFLite's Fourier transform, and the operators that make real numbers of its complex ones. */
#include "engine/ops/tflite/tflite.h"

/* The last axis of x holds real and imaginary parts, or only real ones. */
static const mr_array *transform(mr_composer *c, const mr_array *x, int axis, int64_t length,
                                 bool one_sided)
{
    return mr_apply(
        c, "DFT",
        MR_OPERANDS(x, mr_literal(c, MR_I64, (double)length), mr_literal(c, MR_I64, axis)),
        MR_ATTRS(MR_INT_ATTR("onesided", one_sided)));
}

/* In float64, as in the runtime. */
static const mr_array *real_fft(mr_composer *c)
{
    mr_shape shape = c->in[0]->shape;
    mr_tflite_list lengths;
    if (shape.rank < 2 || c->in[0]->dtype != MR_F32)
        return mr_compose_fail(c, MR_INVALID, "operand 0 must be float32, with at least two axes");
    if (!mr_tflite_ints(&lengths, c, 1, 2) || !mr_shape_known(&shape))
        return mr_compose_unknown();
    const int64_t *last = shape.dims + shape.rank - 2;
    const mr_shape signals = {4,
                              {mr_shape_product(&shape, 0, shape.rank - 2), last[0], last[1], 1}};
    const mr_array *y = mr_compose_reshaped(c, mr_apply_cast(c, c->in[0], MR_F64), &signals);
    y = transform(c, y, 2, lengths.at[1], true);
    /* A transform along one axis is written as one of a single row. */
    if (last[0] != 1 || lengths.at[0] != 1)
        y = transform(c, y, 1, lengths.at[0], false);
    shape.dims[shape.rank - 2] = lengths.at[0];
    shape.dims[shape.rank - 1] = lengths.at[1] / 2 + 1;
    return mr_tflite_same_bytes(c, mr_apply_cast(c, y, MR_F32), MR_COMPLEX64, &shape);
}

/* The parts of each number side by side. */
static const mr_array *pairs_of(mr_composer *c)
{
    if (c->in[0]->dtype != MR_COMPLEX64)
        return mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(c->in[0]->dtype));
    const mr_shape shape = {2, {mr_shape_count(&c->in[0]->shape), 2}};
    return mr_tflite_same_bytes(c, c->in[0], MR_F32, &shape);
}

/* With a detail, the imaginary one. */
static const mr_array *part(mr_composer *c)
{
    const mr_array *which = mr_literal(c, MR_I64, c->detail != NULL);
    const mr_array *y =
        mr_apply(c, "Gather", MR_OPERANDS(pairs_of(c), which), MR_ATTRS(MR_INT_ATTR("axis", 1)));
    return mr_compose_reshaped(c, y, &c->in[0]->shape);
}

static const mr_array *magnitude(mr_composer *c)
{
    const mr_array *y = mr_apply2(c, "ReduceL2", mr_apply_cast(c, pairs_of(c), MR_F64),
                                  mr_literal_ints(c, (const int64_t[]){1}, 1));
    return mr_compose_reshaped(c, mr_apply_cast(c, y, MR_F32), &c->in[0]->shape);
}

const mr_op mr_ops_tflite_spectra[] = {
    {MR_TFLITE_OP("RFFT2D", 2, 2, ""), MR_COMPOSED(real_fft),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(2, 2)})},
    {MR_TFLITE_OP("REAL", 1, 1, ""), MR_COMPOSED(part)},
    {MR_TFLITE_OP("IMAG", 1, 1, ""), MR_COMPOSED_WITH(part, "imaginary")},
    {MR_TFLITE_OP("COMPLEX_ABS", 1, 1, ""), MR_COMPOSED(magnitude)},
    {0},
};
