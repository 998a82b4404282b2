/* Operators that make a tensor from attributes, shapes or a few numbers. */
#include <inttypes.h>
#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

static const uint64_t zero = 0;

/* Whichever attribute spells a Constant's value, the importer has made it the result's weight. */
static const mr_tensor *constant_of(const mr_call *call)
{
    return call->node->outputs[0];
}

static mr_status supports_constant(const mr_call *call, mr_error *err)
{
    const mr_tensor *constant = constant_of(call);
    if (constant->role != MR_ROLE_CONSTANT)
        return mr_fail(err, MR_UNSUPPORTED, "its value is missing");
    if (constant->value.dtype == MR_STRING)
        return mr_fail(err, MR_UNSUPPORTED, "type string is not supported");
    return MR_OK;
}

static void constant_type(mr_call *call)
{
    call->out[0]->dtype = constant_of(call)->value.dtype;
}

static mr_status infer_constant(mr_call *call, mr_error *err)
{
    (void)err;
    call->out[0]->shape = constant_of(call)->value.shape;
    return MR_OK;
}

static mr_status run_constant(mr_call *call, mr_error *err)
{
    const mr_weight *weight = &constant_of(call)->weight;
    return mr_weight_read(call->out[0]->data, weight, 0, (size_t)weight->size_bytes, err);
}

static mr_status supports_fill(const mr_call *call, mr_error *err)
{
    const mr_attr *value = mr_node_attr(call->node, "value");
    if (value && (!mr_dtype_in(value->array->dtype, MR_MOVABLE | MR_PACKED) ||
                  mr_shape_count(&value->array->shape) != 1))
        return mr_fail(err, MR_UNSUPPORTED, "a value of %s is not supported",
                       mr_array_label(value->array).text);
    return MR_OK;
}

static void fill_type(mr_call *call)
{
    const mr_attr *value = mr_node_attr(call->node, "value");
    call->out[0]->dtype = value && value->array ? value->array->dtype : MR_F32;
}

static mr_status infer_fill(mr_call *call, mr_error *err)
{
    return mr_call_shape(&call->out[0]->shape, call, NULL, 0, err);
}

static mr_status run_fill(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_attr *value = mr_node_attr(call->node, "value");
    uint64_t element = 0;
    if (value)
        MR_TRY(
            mr_weight_read(&element, value->weight, 0, (size_t)mr_array_bytes(value->array), err));
    if (!mr_dtype_in(y->dtype, MR_PACKED)) {
        mr_loop_fill(call->runtime->pool, y, &element);
        return MR_OK;
    }
    ((uint8_t *)y->data)[mr_array_bytes(y) - 1] = 0;
    for (int64_t i = 0, count = mr_shape_count(&y->shape); i < count && mr_keeps_going(i); i++)
        mr_set_double(y->data, y->dtype, i, mr_get_double(&element, y->dtype, 0));
    return MR_OK;
}

static int64_t shape_bound(const mr_call *call, const char *attr, int64_t otherwise)
{
    const int rank = call->in[0]->shape.rank;
    const int64_t bound = mr_node_int(call->node, attr, otherwise);
    return bound < 0 ? mr_max(bound + rank, 0) : mr_min(bound, rank);
}

static mr_status infer_shape(mr_call *call, mr_error *err)
{
    (void)err;
    const int64_t count = shape_bound(call, "end", INT64_MAX) - shape_bound(call, "start", 0);
    call->out[0]->shape =
        (mr_shape){1, {call->in[0]->shape.rank < 0 ? MR_UNKNOWN : mr_max(count, 0)}};
    return MR_OK;
}

static mr_status run_shape(mr_call *call, mr_error *err)
{
    (void)err;
    mr_convert(call->out[0]->data, MR_I64, call->in[0]->shape.dims + shape_bound(call, "start", 0),
               MR_I64, call->out[0]->shape.dims[0]);
    return MR_OK;
}

static mr_status infer_size(mr_call *call, mr_error *err)
{
    return mr_shape_blank(&call->out[0]->shape, 0, err);
}

static mr_status run_size(mr_call *call, mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    return mr_dim_product(call->out[0]->data, shape->dims, shape->rank, err);
}

static mr_status supports_eye(const mr_call *call, mr_error *err)
{
    return mr_supports_attr_dtype(call, "dtype", MR_NUMBERS | MR_ONLY(MR_BOOL), err);
}

static void eye_type(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "dtype", call->in[0]->dtype);
}

static mr_status infer_eye(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 2, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_eye(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *y = call->out[0];
    const int64_t width = y->shape.dims[1];
    const int64_t diagonal = mr_node_int(call->node, "k", 0);
    mr_loop_fill(call->runtime->pool, y, &zero);
    for (int64_t row = 0; row < y->shape.dims[0]; row++) {
        if (diagonal >= -row && diagonal < width - row)
            mr_set_int(y->data, y->dtype, row * width + row + diagonal, 1);
    }
    return MR_OK;
}

/* These give the number of steps, or -1 if no tensor could hold them. */
static int64_t real_steps(double start, double limit, double delta)
{
    const double steps = ceil((limit - start) / delta);
    if (steps <= 0)
        return 0;
    return steps < 0x1p62 ? (int64_t)steps : -1;
}

static int64_t integer_steps(int64_t start, int64_t limit, int64_t delta)
{
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    const uint64_t direction = delta > 0 ? 1 : UINT64_MAX;
    const uint64_t distance = ((uint64_t)limit - (uint64_t)start) * direction;
    const uint64_t steps = (distance - 1) / ((uint64_t)delta * direction) + 1;
    return steps <= INT64_MAX ? (int64_t)steps : -1;
}

/* Each element is computed on its own in float64, which a narrow running sum would not match. */
static mr_status supports_range(const mr_call *call, mr_error *err)
{
    if (!mr_dtype_in(call->in[0]->dtype, MR_HALVES))
        return MR_OK;
    return mr_supports_attr_dtype(call, "stash_type", MR_FLOATS & ~MR_HALVES, err);
}

static mr_status infer_range(mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_same_types(call, 0, 3, err));
    call->out[0]->shape = (mr_shape){1, {MR_UNKNOWN}};
    bool known = true;
    for (int slot = 0; slot < 3; slot++) {
        MR_TRY(mr_expect(call, slot, MR_FLOATS | MR_SIGNED, MR_ONE_ELEMENT, err));
        known &= mr_input_settled(call, slot);
    }
    if (!known)
        return MR_OK;
    if (mr_input_real(call, 2, 0) == 0)
        return mr_fail(err, MR_INVALID, "delta is 0");
    const int64_t steps = mr_dtype_is_float(call->in[0]->dtype)
                              ? real_steps(mr_input_real(call, 0, 0), mr_input_real(call, 1, 0),
                                           mr_input_real(call, 2, 1))
                              : integer_steps(mr_input_int(call, 0, 0), mr_input_int(call, 1, 0),
                                              mr_input_int(call, 2, 1));
    if (steps < 0)
        return mr_fail(err, MR_INVALID, "the range is too long, or not a number");
    call->out[0]->shape.dims[0] = steps;
    return MR_OK;
}

static mr_status run_range(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *y = call->out[0];
    if (mr_dtype_is_float(y->dtype)) {
        const double start = mr_input_real(call, 0, 0);
        const double delta = mr_input_real(call, 2, 0);
        for (int64_t i = 0; i < y->shape.dims[0] && mr_keeps_going(i); i++)
            mr_set_double(y->data, y->dtype, i, start + (double)i * delta);
        return MR_OK;
    }
    const uint64_t start = (uint64_t)mr_input_int(call, 0, 0);
    const uint64_t delta = (uint64_t)mr_input_int(call, 2, 0);
    for (int64_t i = 0; i < y->shape.dims[0] && mr_keeps_going(i); i++)
        mr_set_int(y->data, y->dtype, i, (int64_t)(start + (uint64_t)i * delta));
    return MR_OK;
}

static mr_status supports_one_hot(const mr_call *call, mr_error *err)
{
    return mr_supports_input_dtype(call, 2, MR_MOVABLE, err);
}

static void one_hot_type(mr_call *call)
{
    call->out[0]->dtype = call->in[2]->dtype;
}

static mr_status one_hot_axis(int *axis, const mr_call *call, mr_error *err)
{
    return mr_axis(axis, mr_node_int(call->node, "axis", -1), call->in[0]->shape.rank + 1, err);
}

static mr_status infer_one_hot(mr_call *call, mr_error *err)
{
    const mr_shape *indices = &call->in[0]->shape;
    int axis = 0;
    MR_TRY(one_hot_axis(&axis, call, err));
    MR_TRY(mr_expect(call, 1, MR_NUMBERS, MR_ONE_ELEMENT, err));
    MR_TRY(mr_expect_shape(call, 2, (mr_shape){1, {2}}, err));
    const bool known = mr_input_settled(call, 1);
    const mr_shape depth = {1, {known ? mr_input_int(call, 1, 0) : MR_UNKNOWN}};
    if (known && depth.dims[0] < 0)
        return mr_fail(err, MR_INVALID, "the depth %" PRId64 " is negative", depth.dims[0]);
    mr_shape *shape = &call->out[0]->shape;
    *shape = *indices;
    shape->rank = axis;
    MR_TRY(mr_shape_append(shape, &depth, 0, 1, err));
    return mr_shape_append(shape, indices, axis, indices->rank, err);
}

/* ONNX defines an index out of range, and before opset 11 a negative one, as no class at all. */
static mr_status run_one_hot(mr_call *call, mr_error *err)
{
    const mr_array *indices = call->in[0];
    const mr_array *y = call->out[0];
    int axis = 0;
    MR_TRY(one_hot_axis(&axis, call, err));
    const mr_around at = mr_shape_around(&y->shape, axis);
    const bool wraps = call->node->opset >= 11 && indices->dtype != MR_U64;
    mr_loop_fill(call->runtime->pool, y, call->in[2]->data);
    for (int64_t i = 0; i < at.outer * at.inner && mr_keeps_going(i); i++) {
        int64_t index = mr_get_int(indices->data, indices->dtype, i);
        if (index < 0 && wraps)
            index += at.length;
        if (index >= 0 && index < at.length)
            mr_copy_row(mr_element(y, (i / at.inner * at.length + index) * at.inner + i % at.inner),
                        1, mr_element(call->in[2], 1), 1, 1, mr_dtype_size(y->dtype));
    }
    return MR_OK;
}

const mr_op mr_ops_generate[] = {
    {.name = "Constant",
     .since = 1,
     .attrs = "value:a value_int:i value_ints:I value_float:f value_floats:F value_string:s "
              "value_strings:S",
     .dtypes = MR_MOVABLE | MR_PACKED,
     .flags = MR_OP_CHEAP,
     .supports = supports_constant,
     .result_types = constant_type,
     .infer = infer_constant,
     .run = run_constant},
    {.name = "ConstantOfShape",
     .since = 9,
     .symbolic = MR_SYMBOLIC_CONSTANT_OF_SHAPE,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "value:a",
     .dtypes = MR_ONLY(MR_I64),
     .flags = MR_OP_CHEAP,
     .supports = supports_fill,
     .result_types = fill_type,
     .infer = infer_fill,
     .run = run_fill,
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(1, 3)})},
    {.name = "Shape",
     .since = 1,
     .symbolic = MR_SYMBOLIC_SHAPE,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "start:i end:i",
     .dtypes = MR_MOVABLE | MR_PACKED,
     .flags = MR_OP_CHEAP | MR_OP_ANY_RANK,
     .shape_only = MR_OPERAND(0),
     .result_types = mr_result_int64,
     .infer = infer_shape,
     .run = run_shape},
    {.name = "Size",
     .since = 1,
     .min_inputs = 1,
     .max_inputs = 1,
     .dtypes = MR_MOVABLE | MR_PACKED,
     .flags = MR_OP_CHEAP | MR_OP_ANY_RANK,
     .shape_only = MR_OPERAND(0),
     .result_types = mr_result_int64,
     .infer = infer_size,
     .run = run_size},
    {.name = "EyeLike",
     .since = 9,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "dtype:i k:i",
     .dtypes = MR_NUMBERS | MR_ONLY(MR_BOOL),
     .flags = MR_OP_CHEAP,
     .shape_only = MR_OPERAND(0),
     .supports = supports_eye,
     .result_types = eye_type,
     .infer = infer_eye,
     .run = run_eye},
    {.name = "Range",
     .since = 11,
     .symbolic = MR_SYMBOLIC_RANGE,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = "stash_type:i",
     .dtypes = MR_FLOATS | MR_SIGNED,
     .flags = MR_OP_CHEAP,
     .supports = supports_range,
     .infer = infer_range,
     .run = run_range,
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 1)}, {MR_OPERAND(1), MR_RANGE(2, 8)},
                {MR_OPERAND(2), MR_RANGE(1, 1)})},
    {.name = "OneHot",
     .since = 9,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = "axis:i",
     .dtypes = MR_NUMBERS,
     .flags = MR_OP_CHEAP,
     .supports = supports_one_hot,
     .result_types = one_hot_type,
     .infer = infer_one_hot,
     .run = run_one_hot,
     MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_classes, .of = 1},
                {MR_OPERAND(1), MR_RANGE(2, 4)})},
    {0},
};
