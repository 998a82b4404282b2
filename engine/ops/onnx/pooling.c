/* Pooling and unpooling. Maxima and means of float32 go through the layers. Other types, norms and
 * MaxPool's indices go through a plain loop, which takes the taps in the same order. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/kernels/window.h"
#include "engine/layers/integer.h"
#include "engine/layers/layer.h"
#include "engine/op/loops/walk.h"
#include "engine/op/shape_helpers.h"

typedef enum pool_kind {
    MAXIMUM,
    MEAN,
    NORM
} pool_kind;

typedef struct pool_op {
    pool_kind kind;
    bool global;
} pool_op;

static mr_status read_window(mr_window *window, const mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    if (!((const pool_op *)call->op->detail)->global)
        return mr_window_read(window, call->node, x, NULL, err);
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    *window = (mr_window){x->rank - 2, .in_count = mr_shape_product(x, 2, x->rank), .out_count = 1};
    for (int i = 0; i < window->rank; i++)
        window->axes[i] = (mr_window_axis){x->dims[i + 2], 1, x->dims[i + 2], 1, 1, 0, 0};
    return MR_OK;
}

static void index_type(mr_call *call)
{
    if (mr_call_output(call, 1))
        call->out[1]->dtype = MR_I64;
}

static mr_status infer_pool(mr_call *call, mr_error *err)
{
    const int64_t *x = call->in[0]->shape.dims;
    mr_window window;
    MR_TRY(read_window(&window, call, err));
    if (!mr_call_output(call, 0))
        return mr_fail(err, MR_INVALID, "the first result is missing");
    if (mr_node_int(call->node, "p", 2) < 1)
        return mr_fail(err, MR_INVALID, "p must be at least 1");
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->shape = mr_window_shape(&window, x[0], x[1]);
    return MR_OK;
}

typedef struct plain_job {
    const mr_call *call;
    mr_window window;
    pool_kind kind;
    double p;
    bool count_padding;
    bool column_major;
} plain_job;

/* What one window has seen. */
typedef struct pooled {
    double value;
    int64_t index; /* of the maximum, in the order asked for; -1 if there was nothing */
    double count;
} pooled;

static void take(pooled *total, const plain_job *job, double value, int64_t index)
{
    if (job->kind == MEAN)
        total->value += value;
    else if (job->kind == NORM)
        total->value += job->p == 2 ? value * value : mr_pow(fabs(value), job->p);
    else if (total->index < 0 || value > total->value || (isnan(value) && !isnan(total->value)))
        *total = (pooled){value, index, 0};
}

static pooled pool_window(const plain_job *job, int64_t plane, const int64_t *position)
{
    const mr_window *window = &job->window;
    const mr_array *x = job->call->in[0];
    const int64_t base = plane * window->in_count;
    int64_t origin[MR_MAX_RANK] = {0};
    int64_t taps[MR_MAX_RANK] = {0};
    int64_t tap[MR_MAX_RANK] = {0};
    pooled total = {job->kind == MAXIMUM ? -INFINITY : 0, -1, 1};
    bool empty = false;
    for (int i = 0; i < window->rank; i++) {
        const mr_window_axis *axis = &window->axes[i];
        int64_t first = 0;
        mr_window_taps(&first, &taps[i], axis, position[i]);
        taps[i] -= first;
        origin[i] = position[i] * axis->stride - axis->pad_begin + first * axis->dilation;
        total.count *=
            (double)(job->count_padding ? mr_window_padded_taps(axis, position[i]) : taps[i]);
        empty = empty || taps[i] == 0;
    }
    for (bool more = !empty; more; more = mr_index_next(tap, taps, window->rank)) {
        int64_t by_rows = 0;
        int64_t by_columns = 0;
        int64_t stride = 1;
        for (int i = 0; i < window->rank; i++) {
            const int64_t at = origin[i] + tap[i] * window->axes[i].dilation;
            by_rows = by_rows * window->axes[i].in + at;
            by_columns += at * stride;
            stride *= window->axes[i].in;
        }
        take(&total, job, mr_get_double(x->data, x->dtype, base + by_rows),
             base + (job->column_major ? by_columns : by_rows));
    }
    return total;
}

static void pool_planes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const plain_job *job = context;
    const mr_array *y = job->call->out[0];
    const mr_array *indices = mr_call_output(job->call, 1);
    int64_t position[MR_MAX_RANK] = {0};
    const int64_t cost = 64 * (1 + mr_min(job->window.tap_count, job->window.in_count));
    for (int64_t at = begin * job->window.out_count;
         at < end * job->window.out_count && !mr_should_stop(cost); at++) {
        pooled total = pool_window(job, at / job->window.out_count, position);
        if (job->kind == MEAN)
            total.value /= total.count;
        else if (job->kind == NORM)
            total.value = job->p == 2 ? sqrt(total.value) : mr_pow(total.value, 1 / job->p);
        else if (total.index < 0 && !mr_dtype_is_float(y->dtype))
            total.value = y->dtype == MR_I8 ? INT8_MIN : 0;
        mr_set_double(y->data, y->dtype, at, total.value);
        if (indices)
            ((int64_t *)indices->data)[at] = total.index;
        mr_index_next(position, y->shape.dims + 2, job->window.rank);
    }
}

static mr_status run_pool(mr_call *call, mr_error *err)
{
    bool done = false;
    MR_TRY(mr_layer_run_nchw(&done, call, err));
    if (done)
        return MR_OK;
    plain_job job = {call, .kind = ((const pool_op *)call->op->detail)->kind,
                     .p = (double)mr_node_int(call->node, "p", 2),
                     .count_padding = mr_node_int(call->node, "count_include_pad", 0) != 0,
                     .column_major = mr_node_int(call->node, "storage_order", 0) != 0};
    MR_TRY(read_window(&job.window, call, err));
    mr_pool_for(call->runtime->pool, mr_shape_product(&call->out[0]->shape, 0, 2),
                512 * job.window.in_count, pool_planes, &job);
    return MR_OK;
}

/* A maximum of floats has this form too, as they may be dequantised codes. */
static mr_status describe_maximum(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                  mr_error *err)
{
    (void)arena;
    const mr_array *x = call->in[0];
    mr_window window;
    MR_TRY(read_window(&window, call, err));
    if (mr_call_output(call, 1) || !mr_dtype_in(x->dtype, MR_BYTE_CODES | MR_ONLY(MR_F32)) ||
        !mr_integer_form_pooling(form, &window, x->shape.dims[0], x->shape.dims[1]))
        return MR_OK;
    form->kind = MR_INTEGER_MAX;
    form->channels_first = true;
    form->dtype = x->dtype;
    form->requantisation.codes = mr_quantiser_to(x->dtype, 1, 0);
    return MR_OK;
}

static const mr_integer_lowering of_codes = {.describe = describe_maximum};

/* Without output_shape, the result has the least shape that pooling would turn into operand 0. */
static mr_status infer_unpool(mr_call *call, mr_error *err)
{
    mr_shape *y = &call->out[0]->shape;
    mr_window window;
    *y = call->in[0]->shape;
    MR_TRY(mr_expect(call, 1, MR_ONLY(MR_I64), MR_ANY_SHAPE, err));
    MR_TRY(mr_expect_shape(call, 1, *y, err));
    if (mr_call_input(call, 2)) {
        MR_TRY(mr_expect_shape(call, 2, (mr_shape){1, {y->rank}}, err));
        return mr_call_shape(y, call, NULL, 2, err);
    }
    MR_TRY(mr_window_read_transposed(&window, call->node, y, NULL, err));
    for (int i = 0; i < window.rank; i++)
        y->dims[i + 2] = window.axes[i].in;
    return MR_OK;
}

static mr_status run_unpool(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t limit = mr_shape_count(&y->shape);
    const int64_t count = mr_shape_count(&x->shape);
    memset(y->data, 0, (size_t)mr_array_bytes(y));
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = ((const int64_t *)call->in[1]->data)[i];
        if (index < 0 || index >= limit)
            return mr_fail(err, MR_INVALID, "the index %" PRId64 " is outside %s", index,
                           mr_shape_label(&y->shape).text);
        memcpy(mr_element(y, index), mr_element(x, i), mr_dtype_size(x->dtype));
    }
    return MR_OK;
}

#define WINDOW "auto_pad:s ceil_mode:i dilations:I kernel_shape:I pads:I strides:I"
#define POOL(op, opset, kind, global, attributes, types, results, maker)                           \
    {                                                                                              \
        .name = (op), .since = (opset), .min_inputs = 1, .max_inputs = 1,                          \
        .max_outputs = (results), .attrs = (attributes), .dtypes = (types), .flags = MR_OP_WIDENS, \
        .arithmetic = (kind) == MAXIMUM ? MR_SELECTS : MR_ROUNDS,                                  \
        .detail = &(const pool_op){kind, global}, .result_types = index_type, .infer = infer_pool, \
        .prepare = mr_layer_prepare, .run = run_pool, .lowering = &(const mr_lowering)             \
        {                                                                                          \
            .layer = (maker), .integer = (kind) == MAXIMUM ? &of_codes : NULL                      \
        }                                                                                          \
    }

const mr_op mr_ops_pooling[] = {
    POOL("MaxPool", 1, MAXIMUM, false, WINDOW " storage_order:i",
         MR_FLOATS | MR_ONLY(MR_I8) | MR_ONLY(MR_U8), 2, mr_max_pool_layer),
    POOL("AveragePool", 1, MEAN, false, WINDOW " count_include_pad:i", MR_FLOATS, 1,
         mr_average_pool_layer),
    POOL("LpPool", 2, NORM, false, WINDOW " p:i", MR_FLOATS, 1, NULL),
    POOL("GlobalMaxPool", 1, MAXIMUM, true, "", MR_FLOATS, 1, mr_global_max_layer),
    POOL("GlobalAveragePool", 1, MEAN, true, "", MR_FLOATS, 1, mr_global_mean_layer),
    POOL("GlobalLpPool", 2, NORM, true, "p:i", MR_FLOATS, 1, NULL),
    {.name = "MaxUnpool",
     .since = 9,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = "kernel_shape:I pads:I strides:I",
     .dtypes = MR_FLOATS,
     .corrected_in = 2,
     .corrected_for = "output_shape",
     .infer = infer_unpool,
     .run = run_unpool},
    {0},
};
