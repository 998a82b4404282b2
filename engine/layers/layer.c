/* Making the layer of a call, and running it on NCHW arrays by transposing around it. */
#include "engine/layers/internal.h"

#include "engine/kernels/transpose.h"

static bool is_fit(const mr_call *call)
{
    if (call->in[0]->dtype != MR_F32 || mr_shape_count(&call->in[0]->shape) <= 0 ||
        mr_shape_count(&call->out[0]->shape) <= 0 || mr_call_output(call, 1))
        return false;
    for (int slot = 1; slot < call->in_count; slot++)
        if (call->in[slot] && !call->in[slot]->data)
            return false;
    return true;
}

mr_status mr_layer_new(const mr_layer **out, const mr_call *call, mr_arena *arena, mr_error *err)
{
    *out = NULL;
    mr_layer_maker *make = mr_op_lowering(call->op)->layer;
    return make && is_fit(call) ? make(out, call, arena, err) : MR_OK;
}

mr_status mr_layer_prepare(const void **state, uint32_t *absorbed, const mr_call *call,
                           mr_arena *arena, mr_error *err)
{
    const mr_layer *layer = NULL;
    MR_TRY(mr_layer_new(&layer, call, arena, err));
    *state = layer;
    /* Only convolutions count operations, and only they have weights. */
    if (layer && layer->flops > 0)
        *absorbed |= 1U << 1;
    return MR_OK;
}

mr_status mr_layer_run_nchw(bool *done, mr_call *call, mr_error *err)
{
    const mr_layer *layer = call->state;
    if (!layer)
        MR_TRY(mr_layer_new(&layer, call, call->scratch, err));
    *done = layer != NULL;
    if (!layer)
        return MR_OK;
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t batch = x->shape.dims[0];
    const int64_t x_channels = x->shape.dims[1];
    const int64_t y_channels = y->shape.dims[1];
    const int64_t x_pixels = mr_shape_product(&x->shape, 2, x->shape.rank);
    const int64_t y_pixels = mr_shape_product(&y->shape, 2, y->shape.rank);
    float *from = mr_floats(call->scratch, batch * x_pixels, x_channels);
    float *to = mr_floats(call->scratch, batch * y_pixels, y_channels);
    if (!from || !to)
        return mr_no_memory(err);
    const mr_layer_io io = {
        to, y_channels, from, x_channels, NULL, call->scratch, mr_call_pool(call)};
    mr_transpose(from, x_channels, x->data, x_pixels, batch, x_channels, x_pixels, io.pool);
    MR_TRY(layer->run(layer, &io, err));
    mr_transpose(y->data, y_pixels, to, y_channels, batch, y_pixels, y_channels, io.pool);
    return MR_OK;
}
