#include "engine/ops/tflite/tflite.h"

#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/shape_helpers.h"

#define QUANTISED_TYPES (MR_ONLY(MR_I4) | MR_ONLY(MR_I8) | MR_ONLY(MR_U8) | MR_ONLY(MR_I16))

void mr_tflite_types(mr_call *call)
{
    const char *name = mr_node_string(call->node, "output_type", NULL);
    for (int i = 0; name && i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = mr_dtype_from_name(name);
}

mr_dtype mr_tflite_result_type(const mr_composer *c)
{
    const char *name = mr_node_string(c->node, "output_type", NULL);
    return name ? mr_dtype_from_name(name) : c->in[0]->dtype;
}

bool mr_tflite_ints(mr_tflite_list *out, mr_composer *c, int slot, int count)
{
    const mr_array *operand = c->in[slot];
    const int64_t given = mr_shape_count(&operand->shape);
    if (!mr_dtype_in(operand->dtype, MR_INDEX_TYPES) || given > (int64_t)MR_COUNT(out->at))
        mr_compose_fail(c, MR_INVALID, "operand %d must be a short list of integers, but is %s",
                        slot, mr_array_label(operand).text);
    if (given >= 0 && count >= 0 && given != count)
        mr_compose_fail(c, MR_INVALID, "operand %d must hold %d integers, but is %s", slot, count,
                        mr_array_label(operand).text);
    if (c->status != MR_OK || given < 0 || (given > 0 && !operand->data))
        return false;
    *out = (mr_tflite_list){.count = (int)given};
    /* The runtime's sizes are int32, and within that range no sum or product here overflows. */
    for (int i = 0; i < out->count; i++)
        out->at[i] =
            mr_max(INT32_MIN, mr_min(mr_get_int(operand->data, operand->dtype, i), INT32_MAX));
    return true;
}

bool mr_tflite_axis(int *out, mr_composer *c, int64_t axis, int rank)
{
    if (c->status == MR_OK)
        c->status = mr_axis(out, axis, rank, c->err);
    return c->status == MR_OK;
}

const mr_array *mr_tflite_axes(mr_composer *c, const int64_t *axes, size_t count)
{
    bool named[MR_MAX_RANK] = {0};
    int axis = 0;
    for (size_t i = 0; i < count && mr_tflite_axis(&axis, c, axes[i], c->in[0]->shape.rank); i++)
        named[axis] = true;
    int64_t distinct[MR_MAX_RANK];
    int kept = 0;
    for (axis = 0; axis < MR_MAX_RANK; axis++)
        if (named[axis])
            distinct[kept++] = axis;
    return mr_literal_ints(c, distinct, kept);
}

bool mr_tflite_has_rank(mr_composer *c, int slot, int rank)
{
    if (c->in[slot]->shape.rank != rank)
        mr_compose_fail(c, MR_INVALID, "operand %d must have rank %d, but is %s", slot, rank,
                        mr_array_label(c->in[slot]).text);
    return c->status == MR_OK;
}

const mr_array *mr_tflite_nchw(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, (const int64_t[]){0, 3, 1, 2}, 4);
}

const mr_array *mr_tflite_nhwc(mr_composer *c, const mr_array *x)
{
    return mr_apply_transpose(c, x, (const int64_t[]){0, 2, 3, 1}, 4);
}

mr_quantisation mr_tflite_quantisation(mr_composer *c, int slot)
{
    static const float one = 1;
    static const int64_t zero = 0;
    const mr_quantisation none = {0, &one, &zero, 0};
    const mr_attr *counts = mr_node_attr(c->node, "scale_counts");
    const mr_attr *scales = mr_node_attr(c->node, "scales");
    const mr_attr *zeros = mr_node_attr(c->node, "zero_points");
    const mr_attr *dimensions = mr_node_attr(c->node, "quantized_dimensions");
    const size_t index = (size_t)(slot == MR_TFLITE_RESULT ? c->node->input_count : slot);
    const mr_dtype dtype = slot == MR_TFLITE_RESULT ? mr_tflite_result_type(c) : c->in[slot]->dtype;
    if (!counts || !mr_dtype_in(dtype, QUANTISED_TYPES))
        return none;
    bool sound = scales && zeros && dimensions && zeros->count == scales->count &&
                 index < counts->count && index < dimensions->count;
    int64_t first = 0;
    for (size_t i = 0; sound && i <= index; i++) {
        first += i > 0 ? counts->ints[i - 1] : 0;
        sound = mr_within(first, counts->ints[i], (int64_t)scales->count);
    }
    if (!sound)
        mr_compose_fail(c, MR_INVALID, "its quantisation does not cover its tensors");
    if (!sound || counts->ints[index] == 0)
        return none;
    return (mr_quantisation){counts->ints[index], scales->floats + first, zeros->ints + first,
                             dimensions->ints[index]};
}

bool mr_tflite_is_quantised(mr_composer *c, int slot)
{
    return mr_tflite_quantisation(c, slot).count > 0;
}

mr_values mr_tflite_domain_real(const mr_domain_query *q)
{
    /* A composer that shows only the types of the operand and of operand 0. */
    const mr_array *in[3] = {0};
    if (q->slot >= (int)MR_COUNT(in) || !q->node->inputs[0])
        return q->result;
    in[0] = &q->node->inputs[0]->value;
    in[q->slot] = &q->node->inputs[q->slot]->value;
    mr_error ignored;
    mr_composer c = {.node = q->node, .in = in, .err = &ignored};
    const mr_quantisation from = mr_tflite_quantisation(&c, q->slot);
    const mr_quantisation to = mr_tflite_quantisation(&c, MR_TFLITE_RESULT);
    mr_values real = q->domain->values;
    if (real.kind == MR_VALUES_ANY)
        real = to.count ? mr_values_dequantised(q->result, to.scales[0], (double)to.zero_points[0])
                        : q->result;
    return from.count ? mr_values_quantised(real, from.scales[0], (double)from.zero_points[0])
                      : real;
}

/* The scales or the zero points, shaped to broadcast against their tensor. */
static const mr_array *spread(mr_composer *c, const mr_quantisation *q, int rank, bool scales)
{
    mr_shape shape = {.rank = q->count > 1 ? rank : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == q->dimension ? q->count : 1;
    mr_array *all = mr_compose_array(c, MR_F64, &shape);
    for (int64_t i = all->data ? mr_shape_count(&shape) : 0; i-- > 0;)
        ((double *)all->data)[i] = scales ? q->scales[i] : (double)q->zero_points[i];
    return all;
}

const mr_array *mr_tflite_centred(mr_composer *c, int slot)
{
    const mr_quantisation q = mr_tflite_quantisation(c, slot);
    const mr_array *x = c->in[slot];
    if (q.count == 0)
        return x;
    return mr_apply2(c, "Sub", mr_apply_cast(c, x, MR_F64), spread(c, &q, x->shape.rank, false));
}

const mr_array *mr_tflite_real(mr_composer *c, int slot)
{
    const mr_quantisation q = mr_tflite_quantisation(c, slot);
    if (q.count == 0)
        return c->in[slot];
    const mr_array *scales = spread(c, &q, c->in[slot]->shape.rank, true);
    return mr_apply_cast(c, mr_apply2(c, "Mul", mr_tflite_centred(c, slot), scales), MR_F32);
}

/* The runtime writes a factor as a 31-bit fraction and a power of two, and rounds after each. */
static double fixed_point_product(double steps, double factor)
{
    int exponent = 0;
    const double fraction = round(0x1p31 * frexp(factor, &exponent));
    const double shifted = exponent > 0 ? ldexp(steps, exponent) : steps;
    /* Past this its registers would overflow, or for int16 are wider and round once. */
    if (!(fabs(shifted) < 0x1p31 && fabs(fraction) <= 0x1p31))
        return round(steps * factor);
    const int64_t high = ((int64_t)shifted * (int64_t)fraction + (1 << 30)) >> 31;
    return exponent < 0 ? round(ldexp((double)high, exponent)) : (double)high;
}

const mr_array *mr_tflite_rescale(mr_composer *c, const mr_array *steps, double factor,
                                  const mr_quantisation *channels)
{
    steps = mr_apply_cast(c, steps, MR_F64);
    const int64_t period = channels ? mr_max(channels->count, 1) : 1;
    mr_array *y = mr_compose_array(c, MR_F64, &steps->shape);
    for (int64_t i = y->data ? mr_shape_count(&y->shape) : 0; i-- > 0 && mr_keeps_going(i);)
        ((double *)y->data)[i] =
            fixed_point_product(((const double *)steps->data)[i],
                                channels ? factor * channels->scales[i % period] : factor);
    return y;
}

typedef struct range {
    const char *name;
    float low;
    float high;
} range;

static range range_of(mr_composer *c, const char *activation)
{
    static const range ranges[] = {{"NONE", -INFINITY, INFINITY},
                                   {"RELU", 0, INFINITY},
                                   {"RELU6", 0, 6},
                                   {"RELU_N1_TO_1", -1, 1},
                                   {"RELU_0_TO_1", 0, 1}};
    for (size_t i = 0; i < MR_COUNT(ranges); i++)
        if (strcmp(ranges[i].name, activation) == 0)
            return ranges[i];
    mr_compose_fail(c, MR_UNSUPPORTED, "the fused activation %s", activation);
    return ranges[0];
}

const mr_array *mr_tflite_activate(mr_composer *c, const mr_array *x, const char *activation)
{
    const range bounds = range_of(c, activation);
    if (isinf(bounds.low))
        return x;
    const mr_array *high = isinf(bounds.high) ? NULL : mr_literal(c, x->dtype, bounds.high);
    return mr_apply(c, "Clip", MR_OPERANDS(x, mr_literal(c, x->dtype, bounds.low), high),
                    MR_NO_ATTRS);
}

/* Rounds half away from zero, and saturates to the activation's range and the type's. */
static const mr_array *saturate(mr_composer *c, const mr_array *x, bool adds_zero_point)
{
    const mr_quantisation q = mr_tflite_quantisation(c, MR_TFLITE_RESULT);
    const mr_dtype dtype = mr_tflite_result_type(c);
    if (q.count != 1 || dtype == MR_I4)
        return mr_compose_fail(c, MR_UNSUPPORTED, "quantised operands with such a result as %s",
                               q.count > 1 ? "has several scales" : mr_dtype_name(dtype));
    const range bounds = range_of(c, mr_node_string(c->node, "activation", "NONE"));
    const double zero = (double)q.zero_points[0];
    const double most = dtype == MR_I16 ? INT16_MAX : dtype == MR_I8 ? INT8_MAX : UINT8_MAX;
    const double low = fmax(dtype == MR_U8 ? 0 : -most - 1, zero + roundf(bounds.low / *q.scales));
    const double high = fmin(most, zero + roundf(bounds.high / *q.scales));
    x = mr_apply_cast(c, x, MR_F64);
    mr_array *y = mr_compose_array(c, MR_F64, &x->shape);
    for (int64_t i = y->data ? mr_shape_count(&y->shape) : 0; i-- > 0 && mr_keeps_going(i);) {
        const double value = round(((const double *)x->data)[i]) + (adds_zero_point ? zero : 0);
        ((double *)y->data)[i] = fmin(fmax(value, low), high);
    }
    return mr_apply_cast(c, y, dtype);
}

const mr_array *mr_tflite_from_steps(mr_composer *c, const mr_array *steps)
{
    return saturate(c, steps, true);
}

const mr_array *mr_tflite_from_raw(mr_composer *c, const mr_array *raw)
{
    return mr_tflite_is_quantised(c, MR_TFLITE_RESULT) ? saturate(c, raw, false)
                                                       : mr_tflite_from_real(c, raw);
}

const mr_array *mr_tflite_from_real(mr_composer *c, const mr_array *real)
{
    const mr_quantisation q = mr_tflite_quantisation(c, MR_TFLITE_RESULT);
    if (q.count == 0)
        return mr_tflite_activate(c, real, mr_node_string(c->node, "activation", "NONE"));
    const mr_array *scale = mr_literal(c, MR_F32, q.scales[0]);
    return saturate(c, mr_apply2(c, "Div", mr_apply_cast(c, real, MR_F32), scale), true);
}
