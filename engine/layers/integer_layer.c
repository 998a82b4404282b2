/* Choosing an integer layer's algorithm, and what the layers of sums share. */
#include "engine/layers/integer_internal.h"

mr_status mr_integer_layer_new(const mr_integer_layer **out, const mr_integer_form *form,
                               const void *weights, mr_arena *arena, mr_pool *pool, mr_error *err)
{
    if (form->kind == MR_INTEGER_RESAMPLE)
        return mr_integer_resampling_new(out, form, arena, err);
    if (form->kind != MR_INTEGER_SUMS)
        return mr_integer_pooling_new(out, form, arena, err);
    if (form->transposed)
        return mr_integer_transposed_new(out, form, weights, arena, pool, err);
    if (mr_integer_depthwise_suits(form))
        return mr_integer_depthwise_new(out, form, weights, arena, err);
    return mr_integer_gemm_new(out, form, weights, arena, pool, err);
}

mr_status mr_summing_layer_init(mr_summing_layer *layer, const mr_integer_form *form,
                                mr_arena *arena, mr_error *err)
{
    const int64_t filters = form->groups * form->filters;
    layer->layer = (mr_integer_layer){.form = form, .kernels = mr_integer_kernels_get()};
    layer->weight_sums = mr_arena_alloc(arena, (size_t)filters, sizeof *layer->weight_sums);
    return layer->weight_sums ? MR_OK : mr_no_memory(err);
}

mr_status mr_summing_run_begin(mr_summing_run *run, const mr_summing_layer *layer,
                               const mr_integer_io *io, mr_error *err)
{
    const mr_integer_form *form = layer->layer.form;
    const int64_t pixels =
        form->batch * form->axes[0].in * form->axes[1].in * (form->stacked ? form->groups : 1);
    const int64_t channels = form->channels * (form->stacked ? 1 : form->groups);
    const uint8_t flip = mr_code_flip(form->dtype);
    run->x = (mr_code_images){.data = io->x,
                              .end = io->x + (pixels - 1) * io->x_stride + channels,
                              .pixel_stride = io->x_stride,
                              .channels = form->channels,
                              .axes = form->axes,
                              .flip = flip,
                              .padding = (uint8_t)(io->zero + flip)};
    run->requantisation = form->requantisation;
    if (io->scales)
        run->requantisation.scales = io->scales;
    run->y = (mr_integer_destination){io->y, io->y_stride, &run->requantisation,
                                      mr_epilogue_plan(&run->epilogue, io->post_ops, true)};

    const int64_t filters = form->groups * form->filters;
    const int64_t columns = mr_integer_form_columns(form);
    run->start = mr_arena_alloc(io->scratch, (size_t)filters + MR_MAX_STRIP, sizeof *run->start);
    if (!run->start)
        return mr_no_memory(err);
    const uint32_t zero = run->x.padding;
    for (int64_t first = 0; first < filters; first += columns)
        for (int64_t i = 0; i < columns; i++)
            run->start[first + i] = (uint32_t)form->bias[i] - zero * layer->weight_sums[first + i];
    return MR_OK;
}

void mr_summing_run_finish(const mr_summing_run *run, int64_t row, int64_t column, int64_t rows,
                           int64_t columns)
{
    if (!run->y.epilogue || run->y.epilogue->rest.count == 0)
        return;
    const mr_destination whole = {run->y.data, run->y.stride, run->y.epilogue, 0, 0};
    const mr_destination block = mr_destination_at(&whole, row, column);
    mr_kernels_get()->post_ops(&block, block.data, block.stride, rows, columns);
}
