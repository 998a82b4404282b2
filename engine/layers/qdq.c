#include "engine/layers/qdq.h"

#include <string.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"
#include "engine/op/loops/copy.h"

enum {
    /* So many products of two codes less their zero points cannot overflow an int32. */
    MAX_TERMS = 1 << 15
};

/* The scales and zero points of a DequantizeLinear: one of each, or one for each position on an
 * axis. */
typedef struct parameters {
    mr_dtype dtype;
    int64_t count;
    int64_t axis;
    float *scales;
    uint8_t *zeros;
} parameters;

static bool is_constant(const mr_tensor *tensor, mr_dtype dtype)
{
    return tensor && tensor->role == MR_ROLE_CONSTANT && tensor->value.dtype == dtype;
}

static bool is_copy(const mr_node *node)
{
    return node->input_count == 1 &&
           (mr_node_is(node, "Identity") || (mr_node_is_copy(node) && !mr_copy_broadcasts(node)));
}

/* Copies change no bit, so a repaired graph must have the same groups as the one it came from. */
static const mr_tensor *before_copies(const mr_tensor *tensor)
{
    while (tensor && tensor->producer && is_copy(tensor->producer))
        tensor = tensor->producer->inputs[0];
    return tensor;
}

static const mr_tensor *parameter(const mr_node *dequantiser, int slot)
{
    return slot < dequantiser->input_count ? before_copies(dequantiser->inputs[slot]) : NULL;
}

static const mr_node *dequantiser_of(const mr_call *call, int slot)
{
    const mr_tensor *tensor = before_copies(mr_file_node(call->node)->inputs[slot]);
    const mr_node *node = tensor ? tensor->producer : NULL;
    if (!node || !mr_node_is(node, "DequantizeLinear") || tensor->value.dtype != MR_F32 ||
        !parameter(node, 0) || mr_node_int(node, "block_size", 0) != 0)
        return NULL;
    const mr_dtype dtype = node->inputs[0]->value.dtype;
    return mr_dtype_in(dtype, MR_BYTE_CODES) && is_constant(parameter(node, 1), MR_F32) &&
                   (!parameter(node, 2) || is_constant(parameter(node, 2), dtype))
               ? node
               : NULL;
}

bool mr_qdq_operands(const mr_call *call)
{
    const mr_node *file_node = mr_file_node(call->node);
    return !call->runtime->float_qdq && mr_node_is(file_node, call->node->op) &&
           file_node->input_count >= 2 && dequantiser_of(call, 0) && dequantiser_of(call, 1);
}

static int32_t zero_at(const parameters *p, int64_t index)
{
    return (int32_t)mr_get_int(p->zeros, p->dtype, index);
}

/* Gives a count of 0 if the scales are so far from 1 that their products might not be normal. */
static mr_status read_parameters(parameters *out, const mr_node *dequantiser, int rank,
                                 mr_arena *arena, mr_error *err)
{
    const mr_tensor *scale = parameter(dequantiser, 1);
    const mr_tensor *zero = parameter(dequantiser, 2);
    const size_t count = (size_t)mr_shape_count(&scale->value.shape);
    const int64_t axis = mr_node_int(dequantiser, "axis", 1);
    *out = (parameters){.dtype = dequantiser->inputs[0]->value.dtype,
                        .axis = axis < 0 ? axis + rank : axis,
                        .scales = mr_arena_alloc(arena, count, sizeof(float)),
                        .zeros = mr_arena_alloc(arena, count, 1)};
    if (!out->scales || !out->zeros)
        return mr_no_memory(err);
    if (zero && zero->weight.size_bytes != (int64_t)count)
        return MR_OK;
    MR_TRY(mr_weight_read(out->scales, &scale->weight, 0, count * sizeof(float), err));
    if (zero)
        MR_TRY(mr_weight_read(out->zeros, &zero->weight, 0, count, err));
    for (size_t i = 0; i < count; i++)
        if (!(out->scales[i] >= 0x1p-60F && out->scales[i] <= 0x1p40F))
            return MR_OK;
    out->count = (int64_t)count;
    return MR_OK;
}

static mr_status read_both(parameters both[2], const mr_call *call, mr_error *err)
{
    for (int i = 0; i < 2; i++)
        MR_TRY(read_parameters(&both[i], dequantiser_of(call, i), call->in[i]->shape.rank,
                               call->scratch, err));
    return MR_OK;
}

mr_status mr_qdq_describe(mr_integer_form *form, const mr_call *call, int filter_axis,
                          mr_arena *arena, mr_error *err)
{
    if (!mr_qdq_operands(call) ||
        form->channels * form->axes[0].kernel * form->axes[1].kernel > MAX_TERMS)
        return MR_OK;
    parameters both[2];
    MR_TRY(read_both(both, call, err));
    const parameters *x = &both[0];
    const parameters *w = &both[1];
    const int64_t columns = mr_integer_form_columns(form);
    if (x->count != 1 || (w->count != 1 && (w->count != columns || w->axis != filter_axis)))
        return MR_OK;
    MR_TRY(mr_integer_form_sums(form, x->dtype, w->dtype, MR_RESCALE_TO_REAL, arena, err));
    form->zero = zero_at(x, 0);
    for (int64_t i = 0; i < columns; i++) {
        form->weight_zeros[i] = zero_at(w, i % w->count);
        form->requantisation.scales[i] = x->scales[0] * w->scales[i % w->count];
    }
    for (int i = 0; i < 2; i++)
        form->dequantisers[i] = dequantiser_of(call, i);
    return MR_OK;
}

void mr_qdq_set_bias(mr_integer_form *form, const mr_call *call)
{
    if (mr_call_input(call, 2))
        memcpy(form->requantisation.shifts, call->in[2]->data,
               (size_t)mr_integer_form_columns(form) * sizeof(float));
}

/* Whether every element is what some code gives. Adding 1.5 * 2^23 rounds to a whole number. */
static bool recover(uint8_t *codes, const mr_array *reals, const parameters *p)
{
    const mr_around at = p->count == 1 ? (mr_around){1, 1, mr_shape_count(&reals->shape)}
                                       : mr_shape_around(&reals->shape, (int)p->axis);
    const float *x = reals->data;
    const int32_t least = -mr_code_flip(p->dtype);
    for (int64_t outer = 0; outer < at.outer && !mr_should_stop(at.length * at.inner); outer++) {
        for (int64_t along = 0; along < at.length; along++) {
            const float scale = p->scales[along];
            const float zero =
                (float)(p->dtype == MR_I8 ? (int8_t)p->zeros[along] : p->zeros[along]);
            for (int64_t i = 0; i < at.inner; i++, x++) {
                const float steps = *x / scale + 0x1.8p23F - 0x1.8p23F;
                const float code = steps + zero;
                if (steps * scale != *x || code < (float)least || code > (float)(least + UINT8_MAX))
                    return false;
                *codes++ = (uint8_t)(int32_t)code;
            }
        }
    }
    return true;
}

static mr_layout channels_last(const mr_shape *shape)
{
    int order[MR_MAX_RANK] = {0};
    for (int i = 1; i < shape->rank; i++)
        order[i] = i == shape->rank - 1 ? 1 : i + 1;
    return mr_layout_ordered(shape, order);
}

static mr_status run_layer(mr_call *call, const mr_integer_form *form, const mr_array codes[2],
                           mr_error *err)
{
    mr_pool *pool = call->runtime->pool;
    const mr_array *y = call->out[0];
    const mr_integer_layer *layer;
    MR_TRY(mr_integer_layer_new(&layer, form, codes[1].data, call->scratch, pool, err));
    mr_integer_io io = {.y = y->data,
                        .y_stride = mr_integer_form_columns(form),
                        .x = codes[0].data,
                        .x_stride = form->channels,
                        .zero = form->zero,
                        .scratch = call->scratch,
                        .pool = pool};
    if (!form->channels_first)
        return layer->run(layer, &io, err);

    mr_array from;
    mr_array to;
    MR_TRY(mr_scratch_array(&from, call, MR_U8, &codes[0].shape, err));
    MR_TRY(mr_scratch_array(&to, call, MR_F32, &y->shape, err));
    const mr_layout layouts[] = {channels_last(&from.shape), channels_last(&to.shape)};
    mr_loop_copy(pool, from.data, &layouts[0], codes[0].data, NULL, &from.shape, 1);
    io.x = from.data;
    io.x_stride = from.shape.dims[1];
    io.y = to.data;
    MR_TRY(layer->run(layer, &io, err));
    mr_loop_copy(pool, y->data, NULL, to.data, &layouts[1], &to.shape, sizeof(float));
    return MR_OK;
}

mr_status mr_qdq_run(bool *done, mr_call *call, mr_error *err)
{
    *done = false;
    if (!mr_qdq_operands(call))
        return MR_OK;
    mr_integer_form form;
    MR_TRY(mr_integer_describe(&form, call, call->scratch, err));
    if (form.kind != MR_INTEGER_SUMS)
        return MR_OK;
    mr_qdq_set_bias(&form, call);
    parameters both[2];
    mr_array codes[2];
    MR_TRY(read_both(both, call, err));
    for (int i = 0; i < 2; i++) {
        MR_TRY(mr_scratch_array(&codes[i], call, both[i].dtype, &call->in[i]->shape, err));
        if (!recover(codes[i].data, call->in[i], &both[i]))
            return MR_OK;
    }
    *done = true;
    return run_layer(call, &form, codes, err);
}
