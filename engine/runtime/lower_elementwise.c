/* Element-wise nodes that follow no layer, as one pass over memory in whatever form it has. */
#include "engine/runtime/fusion.h"

enum {
    /* Shorter rows would leave most of each vector empty. */
    MIN_GOOD_COLUMNS = 16,
    /* The matrices of a batch run one after another, so each must be worth a call. */
    MIN_BATCH_ITEM = 256
};

typedef struct chain_work {
    mr_bound_chain chain;
    mr_address x;
    mr_address y;
    mr_framed x_view;
    mr_framed y_view;
    int64_t sizes[3]; /* batch, rows, columns */
} chain_work;

static mr_status run_chain(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const chain_work *work = context;
    for (int64_t i = 0; i < work->sizes[0]; i++) {
        mr_chain chain;
        mr_chain_run((float *)mr_at(work->y) + i * work->y_view.batch_stride,
                     work->y_view.row_stride,
                     (const float *)mr_at(work->x) + i * work->x_view.batch_stride,
                     work->x_view.row_stride, work->sizes[1], work->sizes[2],
                     mr_chain_for_run(&chain, &work->chain, i), program->runtime.pool);
    }
    return MR_OK;
}

static bool is_only_image(const mr_program *program, const mr_tensor *tensor)
{
    const mr_view *place = mr_plan_of(program, tensor)->place;
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    return place && shape->rank >= 3 && mr_is_in_form(&place->layout, shape, MR_FORM_IMAGE) &&
           !mr_is_in_form(&place->layout, shape, MR_FORM_DENSE);
}

/* The operand that decides the form: one of the result's shape, and an image if there is one. */
static const mr_tensor *choose_input(const mr_program *program, const mr_call *call)
{
    const mr_tensor *input = NULL;
    for (int i = 0; i < call->in_count && i < 2; i++) {
        const mr_tensor *operand = call->node->inputs[i];
        if (operand && !mr_plan_of(program, operand)->constant && call->in[i]->dtype == MR_F32 &&
            mr_shape_same(&call->in[i]->shape, &call->out[0]->shape) &&
            (!input || (is_only_image(program, operand) && !is_only_image(program, input))))
            input = mr_original(program, operand);
    }
    return input;
}

/* A frame that walks the input as it lies in memory. */
static mr_frame frame_like(const mr_program *program, const mr_tensor *input)
{
    const mr_view *place = mr_plan_of(program, input)->place;
    const mr_shape *shape = &mr_value(program, input)->shape;
    if (is_only_image(program, input))
        return mr_frame_of_rows(shape, MR_FORM_IMAGE);
    mr_frame frame = mr_frame_of_rows(shape, MR_FORM_DENSE);
    if (!place || mr_is_in_form(&place->layout, shape, MR_FORM_DENSE))
        return frame;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && place->layout.strides[i] <= 0)
            return frame;
    mr_layout_order(frame.order, &place->layout, shape);
    return frame;
}

/* The cuts of that frame to try, best first. Returns their number. */
static int list_frames(mr_frame *frames, const mr_program *program, const mr_tensor *input)
{
    mr_frame frame = frame_like(program, input);
    const mr_shape *shape = &frame.shape;
    const bool image = is_only_image(program, input);
    int count = 0;
    if (image || shape->rank == 0 || shape->dims[frame.order[shape->rank - 1]] >= MIN_GOOD_COLUMNS)
        frames[count++] = frame;
    for (int axis = 0; !image && axis < shape->rank; axis++) {
        frame.first_column_axis = axis;
        frames[count++] = frame;
    }
    if (shape->rank >= 3 && mr_shape_count(shape) / shape->dims[frame.order[0]] >= MIN_BATCH_ITEM) {
        frame.first_row_axis = 1;
        frame.first_column_axis = image ? shape->rank - 1 : 2;
        frames[count++] = frame;
    }
    return count;
}

static void measure(int64_t *sizes, const mr_frame *frame)
{
    sizes[0] = sizes[1] = sizes[2] = 1;
    for (int i = 0; i < frame->shape.rank; i++)
        sizes[(i >= frame->first_row_axis) + (i >= frame->first_column_axis)] *=
            frame->shape.dims[frame->order[i]];
}

static bool same_elements(const mr_view *a, const mr_view *b, const mr_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && a->layout.strides[i] != b->layout.strides[i])
            return false;
    return a->layout.offset == b->layout.offset;
}

/* A region may be overwritten if every read of it is at the very element that is being written. */
static void offer_operands(mr_step *step, const mr_program *program, const mr_fusion *fusion,
                           const mr_view *x, const mr_view *y)
{
    const mr_shape *shape = &fusion->frame.shape;
    if (y->region->size_bytes != mr_shape_count(shape) * (int64_t)sizeof(float))
        return;
    const mr_buffer *spoilt[MR_COUNT(fusion->sources) + 1];
    int spoilt_count = 0;
    if (!same_elements(x, y, shape))
        spoilt[spoilt_count++] = x->region;
    for (int i = 0; i < fusion->source_count; i++) {
        const mr_post_op_input *source = &fusion->sources[i];
        if (!mr_shape_same(&mr_value(program, source->tensor)->shape, shape) ||
            !same_elements(source->place, y, shape))
            spoilt[spoilt_count++] = source->place->region;
    }
    size_t count = 0;
    for (int i = -1; i < fusion->source_count && count < MR_COUNT(step->reusable); i++) {
        mr_buffer *region = i < 0 ? x->region : fusion->sources[i].place->region;
        int k = 0;
        while (k < spoilt_count && spoilt[k] != region)
            k++;
        if (k == spoilt_count)
            step->reusable[count++] = region;
    }
    step->result = y->region;
}

static mr_status add_chain_step(mr_program *program, const mr_node *node, mr_fusion *fusion,
                                mr_error *err)
{
    const mr_frame *frame = &fusion->frame;
    const mr_tensor *result = mr_fusion_result(fusion);
    chain_work *work = mr_arena_alloc(&program->keep, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    const bool image = is_only_image(program, fusion->values[0]);
    mr_view *x;
    MR_TRY(mr_place_in_frame(&x, program, node, fusion->values[0], frame, err));
    MR_TRY(mr_fusion_commit(&work->chain, fusion, program, node, err));
    mr_view *y = mr_place_result(program, result, image ? MR_FORM_IMAGE : MR_FORM_DENSE);
    if (!y)
        return mr_no_memory(err);
    if (!image)
        y->layout = mr_ordered_layout(&frame->shape, frame->order);
    mr_frame_view(&work->x_view, frame, x->layout, &frame->shape);
    mr_frame_view(&work->y_view, frame, y->layout, &frame->shape);
    work->x = mr_touch(program, x);
    work->y = mr_touch(program, y);
    measure(work->sizes, frame);
    mr_step step = {.node = node,
                    .kernel = "element-wise",
                    .flops = (double)mr_shape_count(&frame->shape) * fusion->chain.count,
                    .run = run_chain,
                    .work = work};
    offer_operands(&step, program, fusion, x, y);
    return mr_add_step(program, &step, err);
}

mr_status mr_lower_chain(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_tensor *input = choose_input(program, call);
    if (!input || !(call->op->flags & MR_OP_ELEMENTWISE || mr_node_is(node, "BatchNormalization")))
        return MR_OK;
    mr_frame frames[MR_MAX_RANK + 2];
    const int frame_count = list_frames(frames, program, input);
    const mr_view *x = mr_place_of(program, input);
    if (!x)
        return mr_no_memory(err);
    /* A frame that needs a copy of the input is the second choice. */
    for (int i = 0; i < 2 * frame_count; i++) {
        const mr_frame *frame = &frames[i % frame_count];
        mr_framed view;
        if (i < frame_count && !mr_frame_view(&view, frame, x->layout, &frame->shape))
            continue;
        mr_fusion fusion;
        bool added;
        mr_fusion_begin(&fusion, frame, input);
        MR_TRY(mr_fusion_add(&added, &fusion, program, node, err));
        if (added) {
            MR_TRY(mr_fusion_extend(&fusion, program, true, err));
            return add_chain_step(program, node, &fusion, err);
        }
    }
    return MR_OK;
}
