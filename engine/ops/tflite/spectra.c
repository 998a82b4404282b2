/* TFLite's Fourier transform, and the operators that make real numbers of its complex ones. */
#include <math.h>

#include "base/budget.h"
#include "engine/kernels/real_fft.h"
#include "engine/ops/tflite/tflite.h"

/* Of each row of operand 0, as [matrices, rows, bins, 2]. */
static const mr_array *transform_rows(mr_composer *c, int64_t length, mr_dtype dtype)
{
    const mr_shape *x = &c->in[0]->shape;
    const int64_t *last = x->dims + x->rank - 2;
    const mr_shape shape = {4, {mr_shape_product(x, 0, x->rank - 2), last[0], length / 2 + 1, 2}};
    const mr_array *work = mr_compose_array(c, MR_F64, &(mr_shape){2, {length, MR_REAL_FFT_WORK}});
    mr_array *y = mr_compose_array(c, dtype, &shape);
    if (y->data)
        mr_real_fft_run(
            y->data, c->in[0]->data,
            &(mr_real_fft){shape.dims[0] * last[0], last[1], length, dtype == MR_F64, work->data});
    return y;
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
    for (int i = 0; i < 2; i++)
        if (lengths.at[i] <= i || (lengths.at[i] & (lengths.at[i] - 1)) != 0)
            return mr_compose_fail(c, MR_INVALID,
                                   "its lengths must be powers of two, and the last at least 2");
    /* A transform along one axis is written as one of a single row. */
    const bool single = shape.dims[shape.rank - 2] == 1 && lengths.at[0] == 1;
    const mr_array *y = transform_rows(c, lengths.at[1], single ? MR_F32 : MR_F64);
    if (!single)
        y = mr_apply(
            c, "DFT",
            MR_OPERANDS(y, mr_literal(c, MR_I64, (double)lengths.at[0]), mr_literal(c, MR_I64, 1)),
            MR_NO_ATTRS);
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

/* In float64 the squares are exact and cannot overflow. */
static const mr_array *magnitude(mr_composer *c)
{
    const float *parts = pairs_of(c)->data;
    mr_array *y = mr_compose_array(c, MR_F32, &c->in[0]->shape);
    const int64_t count = y->data ? mr_shape_count(&y->shape) : 0;
    for (int64_t i = 0; i < count && mr_keeps_going(i); i++) {
        const double real = parts[2 * i];
        const double imaginary = parts[2 * i + 1];
        ((float *)y->data)[i] = (float)sqrt(real * real + imaginary * imaginary);
    }
    return y;
}

const mr_op mr_ops_tflite_spectra[] = {
    {MR_TFLITE_OP("RFFT2D", 2, 2, ""), MR_COMPOSED(real_fft),
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(2, 2)})},
    {MR_TFLITE_OP("REAL", 1, 1, ""), MR_COMPOSED(part)},
    {MR_TFLITE_OP("IMAG", 1, 1, ""), MR_COMPOSED_WITH(part, "imaginary")},
    {MR_TFLITE_OP("COMPLEX_ABS", 1, 1, ""), MR_COMPOSED(magnitude)},
    {0},
};
