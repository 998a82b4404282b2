#include "engine/ops/tflite/quantisation.h"

#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"

#define QUANTISED_TYPES (MR_TFLITE_NARROW | MR_ONLY(MR_I4) | MR_ONLY(MR_U4) | MR_ONLY(MR_I2))

static const mr_quantisation none = {0, (const float[]){1}, (const int64_t[]){0}, 0};

static mr_dtype dtype_of(const mr_composer *c, int slot)
{
    return slot == MR_TFLITE_RESULT ? mr_tflite_result_type(c) : c->in[slot]->dtype;
}

mr_quantisation mr_tflite_stated_quantisation(mr_composer *c, int slot)
{
    const mr_attr *counts = mr_node_attr(c->node, "scale_counts");
    if (!counts)
        return none;
    const mr_attr *scales = mr_node_attr(c->node, "scales");
    const mr_attr *zeros = mr_node_attr(c->node, "zero_points");
    const mr_attr *dimensions = mr_node_attr(c->node, "quantized_dimensions");
    const size_t index = (size_t)(slot == MR_TFLITE_RESULT ? c->node->input_count : slot);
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

mr_quantisation mr_tflite_quantisation(mr_composer *c, int slot)
{
    return mr_dtype_in(dtype_of(c, slot), QUANTISED_TYPES) ? mr_tflite_stated_quantisation(c, slot)
                                                           : none;
}

bool mr_tflite_is_quantised(mr_composer *c, int slot)
{
    return mr_tflite_quantisation(c, slot).count > 0;
}

static int32_t lowest(mr_dtype dtype)
{
    return dtype == MR_U8 ? 0 : dtype == MR_I8 ? INT8_MIN : dtype == MR_I32 ? INT32_MIN : INT16_MIN;
}

static int32_t highest(mr_dtype dtype)
{
    return dtype == MR_U8 ? UINT8_MAX : -(lowest(dtype) + 1);
}

/* But for QUANTIZE, the runtime's int16 kernels refuse or ignore a zero point, and all overflow on
 * a huge one. */
static mr_quantisation per_tensor(mr_composer *c, int slot)
{
    const mr_quantisation q = mr_tflite_stated_quantisation(c, slot);
    const int64_t most = strcmp(c->node->op, "QUANTIZE") == 0 ? -INT16_MIN
                         : dtype_of(c, slot) == MR_I16        ? 0
                                                              : UINT8_MAX;
    if (q.count != 1)
        mr_compose_fail(c, MR_UNSUPPORTED, "%s where a quantised one with one scale is needed",
                        q.count ? "a tensor with several scales" : "a tensor without a scale");
    else if (!(q.scales[0] >= 0 && isfinite(q.scales[0])))
        mr_compose_fail(c, MR_UNSUPPORTED, "a scale that is negative or not finite");
    else if (q.zero_points[0] < -most || q.zero_points[0] > most)
        mr_compose_fail(c, MR_UNSUPPORTED, "such a zero point for %s",
                        mr_dtype_name(dtype_of(c, slot)));
    return c->status == MR_OK ? q : none;
}

float mr_tflite_scale(mr_composer *c, int slot)
{
    return per_tensor(c, slot).scales[0];
}

int32_t mr_tflite_zero(mr_composer *c, int slot)
{
    return (int32_t)per_tensor(c, slot).zero_points[0];
}

bool mr_tflite_has_types(mr_composer *c, int count, mr_dtypes types)
{
    const mr_dtype dtype = c->in[0]->dtype;
    if (!mr_dtype_in(dtype, types))
        mr_compose_fail(c, MR_UNSUPPORTED, "quantised %s", mr_dtype_name(dtype));
    for (int slot = MR_TFLITE_RESULT; slot < count; slot++)
        if (dtype_of(c, slot) != dtype)
            mr_compose_fail(c, MR_UNSUPPORTED, "quantised %s together with %s",
                            mr_dtype_name(dtype), mr_dtype_name(dtype_of(c, slot)));
    return c->status == MR_OK;
}

bool mr_tflite_is_power_of_two(int *exponent, float scale)
{
    const double power = scale > 0 ? mr_log(scale) / M_LN2 : 0.5;
    *exponent = (int)round(power);
    return fabs(power - *exponent) < 1e-3;
}

mr_tflite_limits mr_tflite_limits_of(mr_composer *c, const char *activation)
{
    const mr_dtype dtype = mr_tflite_result_type(c);
    if (!mr_dtype_in(dtype, MR_TFLITE_NARROW | MR_ONLY(MR_I32)))
        mr_compose_fail(c, MR_UNSUPPORTED, "a quantised result of %s", mr_dtype_name(dtype));
    const mr_tflite_range range = mr_tflite_range_of(c, activation);
    const float scale = mr_tflite_scale(c, MR_TFLITE_RESULT);
    const int32_t zero = mr_tflite_zero(c, MR_TFLITE_RESULT);
    const double low = fmax(lowest(dtype), zero + (double)roundf(range.low / scale));
    const double high = fmin(highest(dtype), zero + (double)roundf(range.high / scale));
    return (mr_tflite_limits){zero, (int32_t)low, (int32_t)high};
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
static const mr_array *spread(mr_composer *c, const mr_quantisation *q, const mr_array *x,
                              bool scales)
{
    mr_shape shape = {.rank = q->count > 1 ? x->shape.rank : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == q->dimension ? q->count : 1;
    mr_array *all = mr_compose_table(c, x->dtype, &shape);
    for (int64_t i = all->data ? mr_shape_count(&shape) : 0; i-- > 0;)
        mr_set_double(all->data, all->dtype, i, scales ? q->scales[i] : (double)q->zero_points[i]);
    return all;
}

static const mr_array *centred_in(mr_composer *c, int slot, const mr_quantisation *q,
                                  mr_dtype dtype)
{
    const mr_array *x = mr_apply_cast(c, c->in[slot], dtype);
    for (int64_t i = 0; i < q->count; i++)
        if (q->zero_points[i] != 0)
            return mr_apply2(c, "Sub", x, spread(c, q, x, false));
    return x;
}

const mr_array *mr_tflite_centred(mr_composer *c, int slot)
{
    const mr_quantisation q = mr_tflite_quantisation(c, slot);
    return q.count == 0 ? c->in[slot] : centred_in(c, slot, &q, MR_F64);
}

const mr_array *mr_tflite_real(mr_composer *c, int slot)
{
    const mr_quantisation q = mr_tflite_quantisation(c, slot);
    if (q.count == 0)
        return c->in[slot];
    const mr_array *steps = centred_in(c, slot, &q, MR_F32);
    return mr_apply2(c, "Mul", steps, spread(c, &q, steps, true));
}

const mr_array *mr_tflite_steps(mr_composer *c, int slot)
{
    const int32_t zero = mr_tflite_zero(c, slot);
    const mr_array *x = mr_apply_cast(c, c->in[slot], MR_I32);
    return zero == 0 ? x : mr_apply2(c, "Sub", x, mr_literal(c, MR_I32, zero));
}

const mr_array *mr_tflite_from_steps(mr_composer *c, const mr_array *steps, mr_tflite_limits limits)
{
    steps = mr_apply_cast(c, steps, MR_F64);
    mr_array *y = mr_compose_array(c, MR_I32, &steps->shape);
    for (int64_t i = y->data ? mr_shape_count(&y->shape) : 0; i-- > 0 && mr_keeps_going(i);) {
        const double stored = round(((const double *)steps->data)[i]) + limits.zero;
        ((int32_t *)y->data)[i] = (int32_t)fmin(fmax(stored, limits.low), limits.high);
    }
    return mr_apply_cast(c, y, mr_tflite_result_type(c));
}
