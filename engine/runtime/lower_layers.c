/* Convolution, pooling and resizing as steps from image to image, with what follows them fused. */
#include "engine/layers/layer.h"
#include "engine/runtime/fusion.h"

typedef struct layer_work {
    const mr_layer *layer;
    mr_bound_chain chain;
    mr_address x;
    mr_address y;
    int64_t x_stride;
    int64_t y_stride;
} layer_work;

static mr_status run_layer(void *context, mr_program *program, mr_error *err)
{
    const layer_work *work = context;
    mr_chain chain;
    const mr_layer_io io = {.y = mr_at(work->y),
                            .y_stride = work->y_stride,
                            .x = mr_at(work->x),
                            .x_stride = work->x_stride,
                            .chain = mr_chain_for_run(&chain, &work->chain, 0),
                            .scratch = &program->scratch,
                            .pool = program->runtime.pool};
    return work->layer->run(work->layer, &io, err);
}

bool mr_reads_image(const mr_node *node)
{
    static const char *const names[] = {"Conv",          "ConvTranspose",     "MaxPool",
                                        "AveragePool",   "GlobalAveragePool", "Resize",
                                        "GlobalMaxPool", "Upsample"};
    for (size_t i = 0; i < MR_COUNT(names); i++)
        if (mr_node_is(node, names[i]))
            return true;
    return false;
}

/* A ReduceMean over all the pixels of what is an image already. */
static bool averages_pixels(const mr_program *program, const mr_call *call)
{
    const mr_shape *shape = &call->in[0]->shape;
    const mr_view *place = mr_plan_of(program, call->node->inputs[0])->place;
    mr_ints axes;
    mr_error ignored;
    if (!mr_node_is(call->node, "ReduceMean") || !place ||
        !mr_is_in_form(&place->layout, shape, MR_FORM_IMAGE) ||
        mr_call_ints(&axes, call, "axes", 1, &ignored) != MR_OK || !axes.known)
        return false;
    unsigned reduced = 0;
    for (int64_t i = 0; i < axes.count; i++)
        reduced |= 1U << (axes.values[i] < 0 ? axes.values[i] + shape->rank : axes.values[i]);
    return reduced == (1U << shape->rank) - 4;
}

static mr_status make_layer(const mr_layer **out, mr_program *program, const mr_call *call,
                            mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    *out = NULL;
    if (call->in[0]->dtype != MR_F32 || shape->rank < 3)
        return MR_OK;
    if (averages_pixels(program, call)) {
        *out = mr_layer_mean(shape->dims[0], mr_shape_product(shape, 2, shape->rank),
                             shape->dims[1], &program->keep);
        return *out ? MR_OK : mr_no_memory(err);
    }
    if (!mr_reads_image(call->node))
        return MR_OK;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !mr_plan_of(program, call->node->inputs[i])->constant)
            return MR_OK;
    MR_TRY(mr_load_operands(program, call->node, err));
    return mr_layer_new(out, call, &program->keep, err);
}

mr_status mr_lower_layer(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_layer *layer;
    MR_TRY(make_layer(&layer, program, call, err));
    if (!layer)
        return MR_OK;
    layer_work *work = mr_arena_alloc(&program->keep, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    mr_view *x;
    MR_TRY(mr_place_in_form(&x, program, node, node->inputs[0], MR_FORM_IMAGE, err));

    const mr_frame frame = mr_frame_of_rows(&call->out[0]->shape, MR_FORM_IMAGE);
    mr_fusion fusion;
    mr_fusion_begin(&fusion, &frame, node->outputs[0]);
    MR_TRY(mr_fusion_extend(&fusion, program, false, err));
    MR_TRY(mr_fusion_commit(&work->chain, &fusion, program, node, err));
    const mr_view *y = mr_place_result(program, mr_fusion_result(&fusion), MR_FORM_IMAGE);
    if (!y)
        return mr_no_memory(err);

    work->layer = layer;
    work->x = mr_touch(program, x);
    work->y = mr_touch(program, y);
    work->x_stride = mr_pixel_stride(&x->layout, &call->in[0]->shape);
    work->y_stride = mr_pixel_stride(&y->layout, &frame.shape);
    const mr_step step = {.node = node,
                          .kernel = layer->kernel,
                          .flops = layer->flops,
                          .run = run_layer,
                          .work = work};
    return mr_add_step(program, &step, err);
}
