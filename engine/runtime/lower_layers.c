/* Convolution, pooling and resizing as NHWC steps, with what follows them fused. */
#include "engine/layers/layer.h"
#include "engine/runtime/fusion.h"

typedef struct layer_work {
    const mr_layer *layer;
    mr_bound_post_ops post_ops;
    mr_address x;
    mr_address y;
    int64_t x_stride;
    int64_t y_stride;
} layer_work;

static mr_status run_layer(void *context, mr_program *program, mr_error *err)
{
    const layer_work *work = context;
    mr_post_ops post_ops;
    const mr_layer_io io = {.y = mr_at(work->y),
                            .y_stride = work->y_stride,
                            .x = mr_at(work->x),
                            .x_stride = work->x_stride,
                            .post_ops = mr_post_ops_for_run(&post_ops, &work->post_ops, 0),
                            .scratch = &program->scratch,
                            .pool = program->runtime.pool};
    return work->layer->run(work->layer, &io, err);
}

static mr_status make_layer(const mr_layer **out, mr_program *program, const mr_call *call,
                            mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    *out = NULL;
    const mr_lowering *lowering = mr_op_lowering(call->op);
    if (!lowering->layer || call->in[0]->dtype != MR_F32 || shape->rank < 3)
        return MR_OK;
    const mr_view *view = mr_plan_of(program, call->node->inputs[0])->view;
    if (lowering->layer_only_if_nhwc && !(view && mr_pixel_stride(&view->layout, shape) > 0))
        return MR_OK;
    for (int i = 1; i < call->in_count; i++)
        if (call->in[i] && !mr_plan_of(program, call->node->inputs[i])->constant)
            return MR_OK;
    MR_TRY(mr_load_operands(program, call->node, err));
    return mr_layer_new(out, call, &program->plan_arena, err);
}

mr_status mr_lower_layer(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_layer *layer;
    MR_TRY(make_layer(&layer, program, call, err));
    if (!layer)
        return MR_OK;
    layer_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    mr_view *x;
    MR_TRY(mr_view_in_format(&x, program, node, node->inputs[0], MR_NHWC, err));

    mr_view *y;
    MR_TRY(mr_fuse_epilogue(&y, &work->post_ops, program, node, MR_NHWC, err));

    work->layer = layer;
    work->x = mr_use_view(program, x);
    work->y = mr_use_view(program, y);
    work->x_stride = mr_pixel_stride(&x->layout, &call->in[0]->shape);
    work->y_stride = mr_pixel_stride(&y->layout, &call->out[0]->shape);
    const mr_step step = {.node = node,
                          .kernel = layer->kernel,
                          .flops = layer->flops,
                          .run = run_layer,
                          .work = work};
    return mr_add_step(program, &step, err);
}
