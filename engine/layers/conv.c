/* Choosing the algorithm of a convolution, and the depthwise one. The algorithms round differently,
 * so the choice depends on nothing but the weights' shape, the attributes and the image's size. */
#include "engine/layers/internal.h"

#include <string.h>

mr_status mr_conv_new(mr_conv **out, const mr_call *call, bool transposed, mr_arena *arena,
                      mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    const mr_shape *w = &call->in[1]->shape;
    const mr_array *given_bias = mr_call_input(call, 2);
    const int64_t filters = call->out[0]->shape.dims[1];
    mr_conv *conv = mr_arena_alloc(arena, 1, sizeof *conv);
    float *bias =
        mr_arena_alloc(arena, (size_t)mr_round_up(filters, mr_kernels_get()->lanes), sizeof *bias);
    if (!conv || !bias)
        return mr_no_memory(err);
    if (!transposed)
        MR_TRY(mr_window_read(&conv->window, call->node, x, w->dims + 2, err));
    else
        MR_TRY(mr_window_read_transposed(&conv->window, call->node, x, w->dims + 2, err));
    if (given_bias)
        memcpy(bias, given_bias->data, (size_t)filters * sizeof *bias);
    conv->bias = bias;
    conv->batch = x->dims[0];
    conv->groups = mr_node_int(call->node, "group", 1);
    conv->channels = x->dims[1] / conv->groups;
    conv->filters = filters / conv->groups;
    conv->layer.flops =
        2 * (double)(conv->batch * conv->window.out_count) * (double)mr_shape_count(w);
    *out = conv;
    return MR_OK;
}

mr_status mr_conv_pack(mr_conv *conv, const mr_call *call, bool taps_first, mr_arena *arena,
                       mr_error *err)
{
    const int64_t depth = conv->channels * conv->window.tap_count;
    const mr_matrices weights = {call->in[1]->data, 1, depth, {depth * conv->filters}};
    conv->weights = mr_packed_layout(conv->groups, depth, conv->filters);
    return mr_packed_fill(&conv->weights, &weights, taps_first ? conv->window.tap_count : 1, arena,
                          mr_call_pool(call), err);
}

static void depthwise_line(const mr_layer *layer, const mr_line *line, int64_t padded_taps)
{
    (void)padded_taps;
    const mr_conv *conv = (const mr_conv *)layer;
    conv->weights.kernels->depthwise(line, conv->weights.data, conv->bias);
}

static mr_status run_depthwise(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const mr_conv *conv = (const mr_conv *)layer;
    return mr_for_lines(layer, &conv->window, conv->batch, conv->groups, depthwise_line, io, err);
}

mr_status mr_conv_pack_depthwise(mr_conv *conv, const mr_call *call, mr_arena *arena, mr_error *err)
{
    const mr_kernels *kernels = mr_kernels_get();
    const int64_t taps = conv->window.tap_count;
    const mr_columns all = {0, conv->groups, mr_round_up(conv->groups, kernels->lanes)};
    const mr_matrices weights = {call->in[1]->data, 1, taps, {0}};
    conv->weights = (mr_packed){.kernels = kernels, .data = mr_floats(arena, taps, all.width)};
    if (!conv->weights.data)
        return mr_no_memory(err);
    mr_pack_rows(conv->weights.data, kernels, weights.data, &weights, taps, all);
    return MR_OK;
}

mr_status mr_conv_layer(const mr_layer **out, const mr_call *call, mr_arena *arena, mr_error *err)
{
    mr_conv *conv = NULL;
    MR_TRY(mr_conv_new(&conv, call, false, arena, err));
    *out = &conv->layer;
    if (mr_winograd_suits(conv))
        return mr_winograd_init(conv, call, arena, err);
    mr_window_squeeze(&conv->window);
    if (mr_conv_is_depthwise(conv)) {
        conv->layer.kernel = "depthwise";
        conv->layer.run = run_depthwise;
        return mr_conv_pack_depthwise(conv, call, arena, err);
    }
    return mr_direct_init(conv, call, arena, err);
}
