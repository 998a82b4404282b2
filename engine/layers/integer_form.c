/* Helpers for describing a call as an mr_integer_form. */
#include <math.h>

#include "engine/layers/integer.h"

enum {
    RANGE_BLOCK = 1 << 14
};

mr_status mr_integer_describe(mr_integer_form *out, const mr_call *call, mr_arena *arena,
                              mr_error *err)
{
    const mr_integer_lowering *lowering = mr_op_lowering(call->op)->integer;
    *out = (mr_integer_form){0};
    return lowering ? lowering->describe(out, call, arena, err) : MR_OK;
}

static mr_window_axis pointwise(int64_t size)
{
    return (mr_window_axis){.in = size, .out = size, .kernel = 1, .stride = 1, .dilation = 1};
}

bool mr_integer_form_window(mr_integer_form *form, const mr_window *window, int64_t batch,
                            int64_t channels)
{
    if (window->rank < 1 || window->rank > 2 || window->in_count <= 0)
        return false;
    form->batch = batch;
    form->axes[0] = window->rank == 2 ? window->axes[0] : pointwise(1);
    form->axes[1] = window->axes[window->rank - 1];
    form->groups = 1;
    form->channels = form->filters = channels;
    return batch > 0 && channels > 0 && form->axes[0].pad_begin >= 0 &&
           form->axes[1].pad_begin >= 0;
}

bool mr_integer_form_pooling(mr_integer_form *form, const mr_window *window, int64_t batch,
                             int64_t channels)
{
    for (int i = 0; i < window->rank; i++) {
        const mr_window_axis *axis = &window->axes[i];
        if (axis->pad_begin >= axis->kernel || (axis->dilation > 1 && axis->pad_begin > 0) ||
            (axis->out - 1) * axis->stride - axis->pad_begin >= axis->in)
            return false;
    }
    return mr_integer_form_window(form, window, batch, channels);
}

bool mr_integer_form_convolution(mr_integer_form *form, const mr_node *node, const mr_shape *x,
                                 const mr_shape *w)
{
    mr_window window;
    mr_error ignored;
    if (mr_window_read(&window, node, x, w->dims + 2, &ignored) != MR_OK ||
        !mr_integer_form_window(form, &window, x->dims[0], w->dims[1]))
        return false;
    form->channels_first = true;
    form->groups = mr_node_int(node, "group", 1);
    form->filters = w->dims[0] / form->groups;
    form->tap_stride = 1;
    form->channel_stride = window.tap_count;
    form->filter_stride = form->channels * window.tap_count;
    form->group_stride = form->filters * form->filter_stride;
    return form->filters > 0;
}

bool mr_integer_form_product(mr_integer_form *form, const mr_shape *a, const mr_shape *b,
                             bool transposed)
{
    if (a->rank < 1 || b->rank < 2 || mr_shape_count(a) <= 0 || mr_shape_count(b) <= 0)
        return false;
    form->groups = mr_shape_product(b, 0, b->rank - 2);
    form->stacked = form->groups > 1;
    for (int i = 0; form->stacked && i < b->rank - 2; i++)
        if (a->rank != b->rank || a->dims[i] != b->dims[i])
            return false;
    form->channels = b->dims[b->rank - 2 + transposed];
    form->filters = b->dims[b->rank - 1 - transposed];
    form->batch = 1;
    form->axes[0] = pointwise(1);
    form->axes[1] = pointwise(mr_shape_count(a) / form->channels / form->groups);
    form->group_stride = form->channels * form->filters;
    form->filter_stride = transposed ? form->channels : 1;
    form->channel_stride = transposed ? 1 : form->filters;
    return true;
}

mr_status mr_integer_form_sums(mr_integer_form *form, mr_dtype dtype, mr_dtype weight_dtype,
                               mr_rescaling rescaling, mr_arena *arena, mr_error *err)
{
    const size_t count = (size_t)mr_integer_form_columns(form) + MR_MAX_STRIP;
    mr_requantisation *how = &form->requantisation;
    form->kind = MR_INTEGER_SUMS;
    form->dtype = dtype;
    form->weight_dtype = weight_dtype;
    form->weight_zeros = mr_arena_alloc(arena, count, sizeof(int32_t));
    form->bias = mr_arena_alloc(arena, count, sizeof(int32_t));
    bool allocated = form->weight_zeros && form->bias;
    how->kind = rescaling;
    if (rescaling == MR_RESCALE_FIXED_POINT) {
        how->fractions = mr_arena_alloc(arena, count, sizeof(int32_t));
        how->exponents = mr_arena_alloc(arena, count, sizeof(int32_t));
        allocated = allocated && how->fractions && how->exponents;
    } else if (rescaling == MR_RESCALE_FLOAT64) {
        how->factors = mr_arena_alloc(arena, count, sizeof(double));
        allocated = allocated && how->factors;
    } else {
        how->scales = mr_arena_alloc(arena, count, sizeof(float));
        how->shifts = mr_arena_alloc(arena, count, sizeof(float));
        allocated = allocated && how->scales && how->shifts;
    }
    return allocated ? MR_OK : mr_no_memory(err);
}

double mr_integer_form_operations(const mr_integer_form *form)
{
    const mr_window_axis *axes = form->axes;
    if (form->kind != MR_INTEGER_SUMS)
        return 0;
    const int64_t pixels = form->transposed ? axes[0].in * axes[1].in : axes[0].out * axes[1].out;
    return 2 * (double)(form->batch * pixels * form->groups * form->filters) *
           (double)(form->channels * axes[0].kernel * axes[1].kernel);
}

mr_quantiser mr_quantiser_to(mr_dtype dtype, float scale, int32_t zero)
{
    const int32_t low = -mr_code_flip(dtype);
    return (mr_quantiser){.scale = scale, .zero = zero, .low = low, .high = low + UINT8_MAX};
}

bool mr_quantiser_from(mr_quantiser *out, const mr_call *call, int scale_slot, mr_dtype dtype)
{
    for (int slot = scale_slot; slot <= scale_slot + 1; slot++) {
        const mr_array *operand = mr_call_input(call, slot);
        if (operand && (!operand->data || mr_shape_count(&operand->shape) != 1))
            return false;
    }
    *out = mr_quantiser_to(dtype, (float)mr_input_real(call, scale_slot, 0),
                           (int32_t)mr_input_int(call, scale_slot + 1, 0));
    return out->scale > 0 && call->in[scale_slot]->dtype == MR_F32 && mr_is_code(dtype, out->zero);
}

typedef struct range_job {
    const float *x;
    int64_t count;
    float (*ranges)[2]; /* for each thread */
} range_job;

static void extend_ranges(void *context, int64_t begin, int64_t end, int worker)
{
    const range_job *job = context;
    const int64_t first = begin * RANGE_BLOCK;
    mr_integer_kernels_get()->extend_range(job->ranges[worker], job->x + first,
                                           mr_min(end * RANGE_BLOCK, job->count) - first);
}

mr_status mr_quantiser_for(mr_quantiser *out, const float *x, int64_t count, mr_arena *scratch,
                           mr_pool *pool, mr_error *err)
{
    const int threads = mr_pool_threads(pool);
    range_job job = {x, count, mr_arena_alloc(scratch, (size_t)threads, sizeof *job.ranges)};
    if (!job.ranges)
        return mr_no_memory(err);
    mr_pool_for(pool, mr_ceil_div(count, RANGE_BLOCK), 4 * (int64_t)RANGE_BLOCK, extend_ranges,
                &job);
    float range[2] = {0};
    mr_integer_kernels_get()->extend_range(range, job.ranges[0], 2 * (int64_t)threads);
    const float scale = range[1] == range[0] ? 1 : (range[1] - range[0]) / UINT8_MAX;
    *out = mr_quantiser_to(MR_U8, scale, (int32_t)rintf(fminf(-range[0] / scale, UINT8_MAX)));
    return MR_OK;
}
