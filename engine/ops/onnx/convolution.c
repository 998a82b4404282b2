/* Conv and ConvTranspose. float32 goes through the layers; float64, and the case of an input
 * without elements, through a plain loop. */
#include <math.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/window.h"
#include "engine/layers/layer.h"
#include "engine/layers/qdq.h"
#include "engine/op/shape_helpers.h"

static mr_status infer_conv(mr_call *call, mr_error *err)
{
    const mr_array *bias = mr_call_input(call, 2);
    mr_window window;
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    return mr_window_convolve(&window, &call->out[0]->shape, call->node, &call->in[0]->shape,
                              &call->in[1]->shape, bias ? &bias->shape : NULL, err);
}

static mr_status infer_transposed(mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    const mr_shape *w = &call->in[1]->shape;
    const int64_t group = mr_node_int(call->node, "group", 1);
    mr_window window;
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(mr_expect(call, 1, MR_ANY_TYPE, x->rank, err));
    MR_TRY(mr_window_read_transposed(&window, call->node, x, w->dims + 2, err));
    int64_t channels = x->dims[1];
    if (group < 1 || !mr_dim_merge(&channels, w->dims[0]) ||
        (channels >= 0 && channels % group != 0))
        return mr_fail(err, MR_INVALID,
                       "the weights %s do not fit the channels of the input %s and the groups",
                       mr_shape_label(w).text, mr_shape_label(x).text);
    mr_shape *y = &call->out[0]->shape;
    *y = *x;
    for (int i = 0; i < window.rank; i++)
        y->dims[i + 2] = window.axes[i].in;
    MR_TRY(mr_dim_times(&y->dims[1], w->dims[1], group, err));
    return mr_expect_shape(call, 2, (mr_shape){1, {y->dims[1]}}, err);
}

typedef struct plain_job {
    const mr_call *call;
    mr_window window;
    bool transposed;
} plain_job;

/* Adds all that the input planes of its group give to one plane of the result. */
static void add_plane(const plain_job *job, int64_t plane)
{
    const mr_call *call = job->call;
    const mr_window *window = &job->window;
    const int64_t groups = mr_node_int(call->node, "group", 1);
    const int64_t channels = call->in[0]->shape.dims[1] / groups;
    const int64_t filters = call->out[0]->shape.dims[1] / groups;
    const int64_t filter = plane % (groups * filters);
    const int64_t x_count = job->transposed ? window->out_count : window->in_count;
    const int64_t y_count = job->transposed ? window->in_count : window->out_count;
    const double *x = (const double *)call->in[0]->data + plane / filters * channels * x_count;
    const double *w = call->in[1]->data;
    double *y = (double *)call->out[0]->data + plane * y_count;
    const int64_t first = job->transposed ? filter / filters * channels * filters + filter % filters
                                          : filter * channels;
    const int64_t step = job->transposed ? filters : 1;
    for (int64_t position = 0; position < window->out_count; position++)
        for (int64_t tap = 0; tap < window->tap_count; tap++) {
            if (tap % 64 == 0 && mr_should_stop(256 * (channels + 16)))
                return;
            const int64_t source = mr_window_source(window, position, tap);
            const int64_t from = job->transposed ? position : source;
            const int64_t to = job->transposed ? source : position;
            for (int64_t c = 0; c < channels && source >= 0; c++)
                y[to] = fma(x[c * x_count + from], w[(first + c * step) * window->tap_count + tap],
                            y[to]);
        }
}

static void run_planes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const plain_job *job = context;
    const mr_array *y = job->call->out[0];
    const mr_array *bias = mr_call_input(job->call, 2);
    const int64_t count = mr_shape_product(&y->shape, 2, y->shape.rank);
    for (int64_t plane = begin; plane < end; plane++) {
        const double start =
            bias ? mr_get_double(bias->data, bias->dtype, plane % y->shape.dims[1]) : 0;
        for (int64_t i = 0; i < count; i++)
            mr_set_double(y->data, y->dtype, plane * count + i, start);
        if (mr_shape_count(&job->call->in[0]->shape) > 0)
            add_plane(job, plane);
    }
}

static mr_status describe_group(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                mr_error *err)
{
    return mr_integer_form_convolution(form, call->node, &call->in[0]->shape, &call->in[1]->shape)
               ? mr_qdq_describe(form, call, 0, arena, err)
               : MR_OK;
}

static mr_status prepare_conv(const void **state, uint32_t *absorbed, const mr_call *call,
                              mr_arena *keep, mr_error *err)
{
    return mr_qdq_operands(call) ? MR_OK : mr_layer_prepare(state, absorbed, call, keep, err);
}

static mr_status run_conv(mr_call *call, mr_error *err)
{
    bool done = false;
    MR_TRY(mr_qdq_run(&done, call, err));
    if (!done)
        MR_TRY(mr_layer_run_nchw(&done, call, err));
    if (done)
        return MR_OK;
    plain_job job = {call, .transposed = !mr_node_is(call->node, "Conv")};
    MR_TRY((job.transposed ? mr_window_read_transposed : mr_window_read)(
        &job.window, call->node, &call->in[0]->shape, call->in[1]->shape.dims + 2, err));
    const mr_shape *y = &call->out[0]->shape;
    mr_pool_for(call->runtime->pool, y->dims[0] * y->dims[1],
                1024 * mr_shape_product(y, 2, y->rank), run_planes, &job);
    return MR_OK;
}

static const mr_integer_lowering as_group = {.weights = 1, .describe = describe_group};

#define ATTRS "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I"

const mr_op mr_ops_convolution[] = {
    {.name = "Conv",
     .since = 1,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = ATTRS,
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .infer = infer_conv,
     .prepare = prepare_conv,
     .run = run_conv,
     .lowering = &(const mr_lowering){.layer = mr_conv_layer, .integer = &as_group}},
    {.name = "ConvTranspose",
     .since = 1,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = ATTRS " output_padding:I output_shape:I",
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .infer = infer_transposed,
     .prepare = mr_layer_prepare,
     .run = run_conv,
     .lowering = &(const mr_lowering){.layer = mr_conv_transpose_layer}},
    {0},
};
