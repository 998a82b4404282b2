/* Matrix products and convolutions of 8-bit codes. Codes less their zero points are at most 255 in
 * magnitude, so float32 holds a sum of 256 products exactly. The vector kernel does such sums, and
 * they are added up as int32. That serves every shape of parameter; a session gives the usual
 * ones to the integer layers. */
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/gemm.h"
#include "engine/kernels/window.h"
#include "engine/layers/integer.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/copy.h"
#include "engine/op/shape_helpers.h"

enum {
    EXACT_TERMS = 256,
    COST = 8,
    NONE = -1
};

enum {
    LEFT,
    RIGHT,
    RESULT
};

/* Where an operator has each of its operands. */
typedef struct slots {
    int codes[2];
    int zeros[3];
    int scales[3];
    int bias;
} slots;

static const slots integer_slots = {{0, 1}, {2, 3, NONE}, {NONE, NONE, NONE}, NONE};
static const slots linear_slots = {{0, 3}, {2, 5, 7}, {1, 4, 6}, 8};

/* The shapes of both factors and the result, with vectors made matrices. A vector of scales or
 * zero points has `after` axes after its own, in its factor or in the result. */
typedef struct problem {
    const slots *at;
    mr_shape shapes[3];
    int zero_after[3];
    int scale_after[3];
    mr_window window;
} problem;

static mr_shape parameter_shape(const mr_array *parameter, int after)
{
    mr_shape shape = parameter->shape;
    if (mr_shape_count(&shape) == 1)
        return (mr_shape){0};
    for (int i = 0; parameter->shape.rank == 1 && i < after; i++)
        shape.dims[shape.rank++] = 1;
    return shape;
}

static mr_status check_parameter(const mr_call *call, int slot, int after, const mr_shape *shape,
                                 mr_error *err)
{
    const mr_array *parameter = mr_call_input(call, slot);
    if (!parameter)
        return MR_OK;
    if (after == NONE)
        return mr_expect(call, slot, MR_ANY_TYPE, MR_ONE_ELEMENT, err);
    const mr_shape spread = parameter_shape(parameter, after);
    if (!mr_shape_broadcasts(&spread, shape))
        return mr_fail(err, MR_INVALID, "operand %d is %s, which does not suit %s", slot,
                       mr_array_label(parameter).text, mr_shape_label(shape).text);
    return MR_OK;
}

static mr_status check_parameters(const problem *work, const mr_call *call, mr_error *err)
{
    const slots *at = work->at;
    for (int side = LEFT; side <= RESULT; side++) {
        const mr_dtypes code =
            side == RESULT ? MR_ANY_TYPE : MR_ONLY(call->in[at->codes[side]]->dtype);
        MR_TRY(mr_expect(call, at->zeros[side], code, MR_ANY_SHAPE, err));
        MR_TRY(mr_expect(call, at->scales[side], MR_FLOATS, MR_ANY_SHAPE, err));
        MR_TRY(check_parameter(call, at->zeros[side], work->zero_after[side], &work->shapes[side],
                               err));
        MR_TRY(check_parameter(call, at->scales[side], work->scale_after[side],
                               &work->shapes[RESULT], err));
    }
    return mr_expect(call, at->bias, MR_ONLY(MR_I32), 1, err);
}

/* A scale or zero point as float32, shaped to broadcast; 0 if it is omitted. */
static mr_status read_parameter(mr_array *out, const mr_call *call, int slot, int after,
                                mr_error *err)
{
    static float zero = 0;
    *out = (mr_array){.dtype = MR_F32, .data = &zero};
    if (!mr_call_input(call, slot))
        return MR_OK;
    out->shape = parameter_shape(call->in[slot], after);
    return mr_input_as(&out->data, call, slot, MR_F32, err);
}

static float operand_at(const mr_row *row, int operand, int64_t i)
{
    return ((const float *)row->in[operand])[i * row->steps[operand]];
}

static bool subtract_row(const mr_row *row, const void *context)
{
    (void)context;
    mr_span_binary(row->out, MR_POST_SUB, row->in[0], (int)row->steps[0], row->in[1],
                   (int)row->steps[1], row->count);
    return true;
}

/* A factor's codes less their zero points, as float32. */
static mr_status centre(mr_array *out, const problem *work, int side, const mr_call *call,
                        mr_error *err)
{
    mr_array zero;
    *out = (mr_array){.dtype = MR_F32, .shape = work->shapes[side]};
    MR_TRY(mr_input_as(&out->data, call, work->at->codes[side], MR_F32, err));
    MR_TRY(read_parameter(&zero, call, work->at->zeros[side], work->zero_after[side], err));
    mr_loop_broadcast(call->runtime->pool, out, (const mr_array *[]){out, &zero}, 2, subtract_row,
                      NULL, COST);
    return MR_OK;
}

/* Adds a product to `count` sums, using its result as working memory. */
static mr_status accumulate(uint32_t *sums, int64_t count, mr_product product, mr_pool *pool,
                            mr_error *err)
{
    mr_arena scratch = {0};
    mr_status status = MR_OK;
    for (int64_t left = product.k; left > 0 && status == MR_OK; left -= product.k) {
        product.k = mr_min(left, EXACT_TERMS);
        status = mr_gemm(&product, &scratch, pool, err);
        if (status == MR_OK)
            status = mr_budget_check(err);
        for (int64_t i = 0; status == MR_OK && i < count; i++)
            sums[i] += (uint32_t)(int32_t)product.c[i];
        product.a.data += product.k;
        product.b.data += product.k * product.n;
        mr_arena_reset(&scratch);
    }
    mr_arena_free(&scratch);
    return status;
}

static bool multiplier_row(const mr_row *row, const void *context)
{
    (void)context;
    for (int64_t i = 0; i < row->count; i++)
        ((float *)row->out)[i] =
            operand_at(row, LEFT, i) * operand_at(row, RIGHT, i) / operand_at(row, RESULT, i);
    return true;
}

static bool requantise_row(const mr_row *row, const void *context)
{
    const float least = *(const mr_dtype *)context == MR_I8 ? INT8_MIN : 0;
    const int32_t *sums = row->in[0];
    for (int64_t i = 0; i < row->count; i++) {
        const float code = rintf((float)sums[i] * operand_at(row, 1, i)) + operand_at(row, 2, i);
        const float raised = code > least ? code : least;
        ((uint8_t *)row->out)[i] =
            (uint8_t)(int)(raised < least + UINT8_MAX ? raised : least + UINT8_MAX);
    }
    return true;
}

static mr_status finish(mr_call *call, const problem *work, const mr_array *sums, mr_error *err)
{
    mr_pool *pool = call->runtime->pool;
    const mr_array y = {
        .dtype = call->out[0]->dtype, .shape = sums->shape, .data = call->out[0]->data};
    if (work->at == &integer_slots) {
        mr_loop_copy_all(pool, &y, sums);
        return MR_OK;
    }
    mr_array scales[3];
    mr_array multiplier;
    mr_array zero;
    mr_shape shape = {0};
    for (int side = LEFT; side <= RESULT; side++) {
        MR_TRY(read_parameter(&scales[side], call, work->at->scales[side], work->scale_after[side],
                              err));
        MR_TRY(mr_broadcast(&shape, &scales[side].shape, err));
    }
    MR_TRY(read_parameter(&zero, call, work->at->zeros[RESULT], work->zero_after[RESULT], err));
    MR_TRY(mr_scratch_array(&multiplier, call, MR_F32, &shape, err));
    mr_loop_broadcast(pool, &multiplier,
                      (const mr_array *[]){&scales[LEFT], &scales[RIGHT], &scales[RESULT]}, 3,
                      multiplier_row, NULL, COST);
    mr_loop_broadcast(pool, &y, (const mr_array *[]){sums, &multiplier, &zero}, 3, requantise_row,
                      &y.dtype, COST);
    return MR_OK;
}

/* Centres both factors and zeroes the sums. */
static mr_status start(mr_array *arrays, const problem *work, const mr_call *call, mr_error *err)
{
    MR_TRY(centre(&arrays[LEFT], work, LEFT, call, err));
    MR_TRY(centre(&arrays[RIGHT], work, RIGHT, call, err));
    MR_TRY(mr_scratch_array(&arrays[RESULT], call, MR_I32, &work->shapes[RESULT], err));
    memset(arrays[RESULT].data, 0, (size_t)mr_array_bytes(&arrays[RESULT]));
    return MR_OK;
}

static mr_status read_matrices(problem *out, const mr_call *call, mr_error *err)
{
    const slots *at = call->op->detail;
    MR_TRY(mr_expect_min_rank(call, at->codes[LEFT], 1, err));
    MR_TRY(mr_expect_min_rank(call, at->codes[RIGHT], 1, err));
    mr_shape a = call->in[at->codes[LEFT]]->shape;
    mr_shape b = call->in[at->codes[RIGHT]]->shape;
    if (a.rank == 1)
        a = (mr_shape){2, {1, a.dims[0]}};
    if (b.rank == 1)
        b = (mr_shape){2, {b.dims[0], 1}};
    *out = (problem){at, {a, b, a}, {1, 0, 1}, {1, 0, 1}, {0}};
    if (!mr_dim_merge(&a.dims[a.rank - 1], b.dims[b.rank - 2]))
        return mr_fail(err, MR_INVALID, "cannot multiply %s by %s", mr_shape_label(&a).text,
                       mr_shape_label(&b).text);
    out->shapes[RESULT].dims[a.rank - 1] = 1;
    b.dims[b.rank - 2] = 1;
    MR_TRY(mr_broadcast(&out->shapes[RESULT], &b, err));
    return check_parameters(out, call, err);
}

static mr_status infer_matrices(mr_call *call, mr_error *err)
{
    problem work;
    MR_TRY(read_matrices(&work, call, err));
    mr_shape shape = work.shapes[RESULT];
    const int64_t columns = shape.dims[shape.rank - 1];
    shape.rank -= call->in[work.at->codes[LEFT]]->shape.rank == 1 ? 2 : 1;
    if (call->in[work.at->codes[RIGHT]]->shape.rank > 1)
        shape.dims[shape.rank++] = columns;
    call->out[0]->shape = shape;
    return MR_OK;
}

static void batch_strides(int64_t *strides, const mr_shape *shape, const mr_shape *result)
{
    mr_layout layout = mr_layout_dense(shape);
    mr_layout_broadcast(&layout, shape, result);
    memcpy(strides, layout.strides, sizeof layout.strides);
}

static mr_status run_matrices(mr_call *call, mr_error *err)
{
    problem work;
    mr_array arrays[3];
    mr_array partial;
    MR_TRY(read_matrices(&work, call, err));
    MR_TRY(start(arrays, &work, call, err));
    const mr_shape *result = &work.shapes[RESULT];
    MR_TRY(mr_scratch_array(&partial, call, MR_F32, result, err));
    const int64_t n = result->dims[result->rank - 1];
    const int64_t k = work.shapes[LEFT].dims[work.shapes[LEFT].rank - 1];
    mr_product product = {.m = result->dims[result->rank - 2],
                          .n = n,
                          .k = k,
                          .batch_rank = result->rank - 2,
                          .a = {arrays[LEFT].data, k, 1, {0}},
                          .b = {arrays[RIGHT].data, n, 1, {0}},
                          .c = partial.data,
                          .c_row_stride = n};
    memcpy(product.batch, result->dims, sizeof product.batch);
    batch_strides(product.a.batch_strides, &work.shapes[LEFT], result);
    batch_strides(product.b.batch_strides, &work.shapes[RIGHT], result);
    batch_strides(product.c_batch_strides, result, result);
    MR_TRY(
        accumulate(arrays[RESULT].data, mr_shape_count(result), product, call->runtime->pool, err));
    return finish(call, &work, &arrays[RESULT], err);
}

static mr_status read_convolution(problem *out, const mr_call *call, mr_error *err)
{
    const slots *at = call->op->detail;
    const mr_shape *x = &call->in[at->codes[LEFT]]->shape;
    const mr_shape *w = &call->in[at->codes[RIGHT]]->shape;
    const mr_array *bias = mr_call_input(call, at->bias);
    *out = (problem){at, {*x, *w}, {NONE, w->rank - 1, NONE}, {NONE, w->rank - 2, NONE}, {0}};
    MR_TRY(mr_window_convolve(&out->window, &out->shapes[RESULT], call->node, x, w,
                              bias ? &bias->shape : NULL, err));
    return check_parameters(out, call, err);
}

static mr_status infer_convolution(mr_call *call, mr_error *err)
{
    problem work;
    MR_TRY(read_convolution(&work, call, err));
    call->out[0]->shape = work.shapes[RESULT];
    return MR_OK;
}

/* Each group of each image is a product of its filters with its patches, laid out as columns. */
static mr_status run_convolution(mr_call *call, mr_error *err)
{
    problem work;
    mr_array arrays[3];
    mr_array sources;
    mr_array patches;
    mr_array partial;
    MR_TRY(read_convolution(&work, call, err));
    MR_TRY(start(arrays, &work, call, err));
    const mr_window *window = &work.window;
    const mr_array *bias = mr_call_input(call, work.at->bias);
    const int64_t groups = mr_node_int(call->node, "group", 1);
    const int64_t channels = work.shapes[RIGHT].dims[1];
    const int64_t m = work.shapes[RIGHT].dims[0] / groups;
    const int64_t n = window->out_count;
    MR_TRY(mr_scratch_array(&sources, call, MR_I64, &(mr_shape){2, {window->tap_count, n}}, err));
    MR_TRY(mr_scratch_array(&patches, call, MR_F32,
                            &(mr_shape){3, {channels, window->tap_count, n}}, err));
    MR_TRY(mr_scratch_array(&partial, call, MR_F32, &(mr_shape){2, {m, n}}, err));
    const int64_t k = channels * window->tap_count;
    const int64_t source_count = window->tap_count * n;
    int64_t *source = sources.data;
    for (int64_t i = 0; i < source_count && !mr_should_stop(128); i++)
        source[i] = mr_window_source(window, i % n, i / n);
    MR_TRY(mr_budget_check(err));

    for (int64_t part = 0; part < work.shapes[LEFT].dims[0] * groups; part++) {
        uint32_t *sums = mr_element(&arrays[RESULT], part * m * n);
        for (int64_t channel = 0; channel < channels && !mr_should_stop(8 * source_count);
             channel++) {
            const float *image =
                mr_element(&arrays[LEFT], (part * channels + channel) * window->in_count);
            float *tile = mr_element(&patches, channel * source_count);
            for (int64_t i = 0; i < source_count; i++)
                tile[i] = source[i] < 0 ? 0 : image[source[i]];
        }
        for (int64_t filter = 0; bias && filter < m; filter++)
            mr_copy_row(sums + filter * n, 1, mr_element(bias, part % groups * m + filter), 0, n,
                        sizeof *sums);
        const mr_product product = {
            .m = m,
            .n = n,
            .k = k,
            .a = {mr_element(&arrays[RIGHT], part % groups * m * k), k, 1, {0}},
            .b = {patches.data, n, 1, {0}},
            .c = partial.data,
            .c_row_stride = n};
        MR_TRY(accumulate(sums, m * n, product, call->runtime->pool, err));
    }
    return finish(call, &work, &arrays[RESULT], err);
}

/* Whether a parameter is omitted, or known and the same for all but perhaps the `columns`. */
static bool is_uniform(const mr_call *call, int slot, int64_t columns)
{
    const mr_array *parameter = mr_call_input(call, slot);
    return !parameter || (parameter->data &&
                          (mr_shape_count(&parameter->shape) == 1 ||
                           (parameter->shape.rank == 1 && parameter->shape.dims[0] == columns)));
}

static double parameter_at(const mr_call *call, int slot, int64_t column)
{
    const mr_array *parameter = mr_call_input(call, slot);
    return parameter ? mr_get_double(parameter->data, parameter->dtype,
                                     column % mr_shape_count(&parameter->shape))
                     : 0;
}

static bool suits_a_layer(const mr_call *call, int64_t columns)
{
    const slots *at = call->op->detail;
    const mr_array *zero = mr_call_input(call, at->zeros[LEFT]);
    return (!zero || mr_shape_count(&zero->shape) == 1) && is_uniform(call, at->scales[LEFT], 1) &&
           is_uniform(call, at->zeros[RIGHT], columns) &&
           is_uniform(call, at->scales[RIGHT], columns) && is_uniform(call, at->zeros[RESULT], 1) &&
           is_uniform(call, at->scales[RESULT], 1) && is_uniform(call, at->bias, columns);
}

/* The form has its geometry. */
static mr_status describe_sums(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                               mr_error *err)
{
    const slots *at = call->op->detail;
    const int64_t columns = mr_integer_form_columns(form);
    const bool rescales = at == &linear_slots;
    if (!suits_a_layer(call, columns))
        return MR_OK;
    MR_TRY(mr_integer_form_sums(form, call->in[at->codes[LEFT]]->dtype,
                                call->in[at->codes[RIGHT]]->dtype,
                                rescales ? MR_RESCALE_FLOAT32 : MR_RESCALE_NONE, arena, err));
    if (mr_input_settled(call, at->zeros[LEFT]))
        form->zero = (int32_t)parameter_at(call, at->zeros[LEFT], 0);
    else
        form->zero_slot = at->zeros[LEFT];
    form->requantisation.codes =
        mr_quantiser_to(call->out[0]->dtype, 1, (int32_t)parameter_at(call, at->zeros[RESULT], 0));
    for (int64_t i = 0; i < columns; i++) {
        form->weight_zeros[i] = (int32_t)parameter_at(call, at->zeros[RIGHT], i);
        form->bias[i] = (int32_t)parameter_at(call, at->bias, i);
        if (rescales)
            form->requantisation.scales[i] = (float)parameter_at(call, at->scales[LEFT], 0) *
                                             (float)parameter_at(call, at->scales[RIGHT], i) /
                                             (float)parameter_at(call, at->scales[RESULT], 0);
    }
    return MR_OK;
}

static mr_status describe_matrices(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                   mr_error *err)
{
    const slots *at = call->op->detail;
    return mr_integer_form_product(form, &call->in[at->codes[LEFT]]->shape,
                                   &call->in[at->codes[RIGHT]]->shape, false)
               ? describe_sums(form, call, arena, err)
               : MR_OK;
}

static mr_status describe_convolution(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                                      mr_error *err)
{
    const slots *at = call->op->detail;
    return mr_integer_form_convolution(form, call->node, &call->in[at->codes[LEFT]]->shape,
                                       &call->in[at->codes[RIGHT]]->shape)
               ? describe_sums(form, call, arena, err)
               : MR_OK;
}

static mr_status supports_bytes(const mr_call *call, mr_error *err)
{
    const slots *at = call->op->detail;
    MR_TRY(mr_supports_input_dtype(call, at->codes[RIGHT], MR_BYTE_CODES, err));
    return mr_supports_input_dtype(call, at->zeros[RESULT], MR_BYTE_CODES, err);
}

static void product_type(mr_call *call)
{
    const mr_array *zero = mr_call_input(call, ((const slots *)call->op->detail)->zeros[RESULT]);
    call->out[0]->dtype = zero ? zero->dtype : MR_I32;
}

#define PRODUCT(op, least, most, where)                                      \
    .name = (op), .since = 10, .min_inputs = (least), .max_inputs = (most),  \
    .dtypes = MR_BYTE_CODES, .detail = &(where), .supports = supports_bytes, \
    .result_types = product_type, .arithmetic = MR_QUANTISED

static const char window_attrs[] = "auto_pad:s dilations:I group:i kernel_shape:I pads:I strides:I";

#define MATRICES(slot)                            \
    .infer = infer_matrices, .run = run_matrices, \
    MR_INTEGER_LOWERING(.weights = (slot), .describe = describe_matrices)
#define CONVOLUTION(slot)                                                      \
    .attrs = window_attrs, .infer = infer_convolution, .run = run_convolution, \
    MR_INTEGER_LOWERING(.weights = (slot), .wants_nhwc = true, .describe = describe_convolution)

const mr_op mr_ops_quantised_product[] = {
    {PRODUCT("MatMulInteger", 2, 4, integer_slots), MATRICES(1)},
    {PRODUCT("QLinearMatMul", 8, 8, linear_slots), MATRICES(3)},
    {PRODUCT("ConvInteger", 2, 4, integer_slots), CONVOLUTION(1)},
    {PRODUCT("QLinearConv", 8, 9, linear_slots), CONVOLUTION(3)},
    {0},
};
