#include "engine/layers/integer_dynamic.h"

#include "engine/graph/convert.h"

struct mr_dynamic_product {
    mr_integer_form form; /* its scales are the weights' alone */
    const mr_integer_layer *layer;
};

static double parameter_at(const mr_array *parameters, int64_t index, int64_t column)
{
    const mr_shape *shape = &parameters->shape;
    return mr_get_double(parameters->data, parameters->dtype,
                         shape->rank == 2 ? index * shape->dims[1] + column : index);
}

mr_status mr_dynamic_product_new(const mr_dynamic_product **out, int64_t rows,
                                 const mr_array *weights, const mr_array *scales,
                                 const mr_array *zeros, int64_t index, mr_arena *arena,
                                 mr_pool *pool, mr_error *err)
{
    const int64_t depth = weights->shape.dims[1];
    const int64_t columns = weights->shape.dims[2];
    mr_dynamic_product *product = mr_arena_alloc(arena, 1, sizeof *product);
    if (!product)
        return mr_no_memory(err);
    mr_integer_form *form = &product->form;
    if (!mr_integer_form_product(form, &(mr_shape){2, {rows, depth}},
                                 &(mr_shape){2, {depth, columns}}, false))
        return mr_fail(err, MR_UNSUPPORTED, "an empty product of quantised weights");
    MR_TRY(mr_integer_form_sums(form, MR_U8, weights->dtype, MR_RESCALE_TO_REAL, arena, err));
    for (int64_t i = 0; i < columns; i++) {
        form->weight_zeros[i] = (int32_t)parameter_at(zeros, index, i);
        form->requantisation.scales[i] = (float)parameter_at(scales, index, i);
    }
    *out = product;
    return mr_integer_layer_new(&product->layer, form,
                                (const uint8_t *)weights->data + index * depth * columns, arena,
                                pool, err);
}

static mr_status multiply(const mr_dynamic_product *product, mr_integer_io io, const float *x,
                          mr_error *err)
{
    const mr_integer_form *form = &product->form;
    const int64_t count = form->axes[1].in * form->channels;
    mr_quantiser quantiser;
    MR_TRY(mr_quantiser_for(&quantiser, x, count, io.scratch, io.pool, err));
    uint8_t *codes = mr_arena_buffer(io.scratch, (size_t)count, 1);
    io.scales = mr_arena_alloc(io.scratch, (size_t)form->filters + MR_MAX_STRIP, sizeof(float));
    if (!codes || !io.scales)
        return mr_no_memory(err);
    product->layer->kernels->quantise(codes, x, count, &quantiser);
    for (int64_t i = 0; i < form->filters; i++)
        io.scales[i] = quantiser.scale * form->requantisation.scales[i];
    io.x = codes;
    io.zero = quantiser.zero;
    return product->layer->run(product->layer, &io, err);
}

mr_status mr_dynamic_product_run(float *y, const mr_dynamic_product *product, const float *x,
                                 mr_pool *pool, mr_error *err)
{
    mr_arena scratch = {0};
    mr_integer_io io = {.y_stride = product->form.filters,
                        .x_stride = product->form.channels,
                        .scratch = &scratch,
                        .pool = pool};
    io.y = y;
    const mr_status status = multiply(product, io, x, err);
    mr_arena_free(&scratch);
    return status;
}
