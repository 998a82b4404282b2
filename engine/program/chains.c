/* Element-wise nodes that follow no layer, as one pass over memory in whatever form it has. */
#include "engine/program/fusion.h"

enum {
    /* Shorter rows would leave most of each vector empty. */
    LEAST_GOOD_COLUMNS = 16,
    /* The matrices of a batch run one after another, so each must be worth a call. */
    LEAST_BATCH_ITEM = 256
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
    const mr_place *place = mr_facts_of(program, tensor)->place;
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
        if (operand && !mr_facts_of(program, operand)->constant && call->in[i]->dtype == MR_F32 &&
            mr_shape_same(&call->in[i]->shape, &call->out[0]->shape) &&
            (!input || (is_only_image(program, operand) && !is_only_image(program, input))))
            input = operand;
    }
    return input;
}

/* The frames to try, best first. Returns their number. */
static int list_frames(mr_frame *frames, const mr_shape *shape, mr_form form)
{
    int count = 0;
    const mr_frame rows = mr_frame_of_rows(shape, form);
    if (form == MR_FORM_IMAGE || shape->rank == 0 ||
        shape->dims[shape->rank - 1] >= LEAST_GOOD_COLUMNS)
        frames[count++] = rows;
    for (int axis = 0; form == MR_FORM_DENSE && axis < shape->rank; axis++)
        frames[count++] = (mr_frame){*shape, form, 0, axis};
    if (shape->rank < 3 || mr_shape_product(shape, 1, shape->rank) < LEAST_BATCH_ITEM)
        return count;
    frames[count++] = (mr_frame){*shape, form, 1, form == MR_FORM_IMAGE ? shape->rank - 1 : 2};
    return count;
}

static void measure(int64_t *sizes, const mr_frame *frame)
{
    int order[MR_MAX_RANK];
    mr_form_order(order, frame->shape.rank, frame->form);
    sizes[0] = sizes[1] = sizes[2] = 1;
    for (int i = 0; i < frame->shape.rank; i++)
        sizes[(i >= frame->first_row_axis) + (i >= frame->first_column_axis)] *=
            frame->shape.dims[order[i]];
}

static bool same_elements(const mr_place *a, const mr_place *b, const mr_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && a->layout.strides[i] != b->layout.strides[i])
            return false;
    return a->layout.offset == b->layout.offset;
}

/* A region may be overwritten if every read of it is at the very element that is being written. */
static void offer_operands(mr_step *step, const mr_program *program, const mr_fusion *fusion,
                           const mr_place *x, const mr_place *y)
{
    const mr_shape *shape = &fusion->frame.shape;
    if (y->region->size_bytes != mr_shape_count(shape) * (int64_t)sizeof(float))
        return;
    const mr_region *spoilt[MR_COUNT(fusion->sources) + 1];
    int spoilt_count = 0;
    if (!same_elements(x, y, shape))
        spoilt[spoilt_count++] = x->region;
    for (int i = 0; i < fusion->source_count; i++) {
        const mr_source *source = &fusion->sources[i];
        if (!mr_shape_same(&mr_value(program, source->tensor)->shape, shape) ||
            !same_elements(source->place, y, shape))
            spoilt[spoilt_count++] = source->place->region;
    }
    size_t count = 0;
    for (int i = -1; i < fusion->source_count && count < MR_COUNT(step->reusable); i++) {
        mr_region *region = i < 0 ? x->region : fusion->sources[i].place->region;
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
    mr_place *x = mr_place_of(program, fusion->values[0]);
    if (!work || !x)
        return mr_no_memory(err);
    if (!mr_frame_view(&work->x_view, frame, x->layout, &frame->shape) ||
        work->x_view.column_stride != 1) {
        MR_TRY(mr_place_in_form(&x, program, node, fusion->values[0], frame->form, err));
        mr_frame_view(&work->x_view, frame, x->layout, &frame->shape);
    }
    MR_TRY(mr_fusion_commit(&work->chain, fusion, program, node, err));
    const mr_place *y = mr_place_result(program, result, frame->form);
    if (!y)
        return mr_no_memory(err);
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
    const int frame_count =
        list_frames(frames, &call->out[0]->shape,
                    is_only_image(program, input) ? MR_FORM_IMAGE : MR_FORM_DENSE);
    for (int i = 0; i < frame_count; i++) {
        mr_fusion fusion;
        bool added;
        mr_fusion_begin(&fusion, &frames[i], input);
        MR_TRY(mr_fusion_add(&added, &fusion, program, node, err));
        if (added) {
            MR_TRY(mr_fusion_extend(&fusion, program, true, err));
            return add_chain_step(program, node, &fusion, err);
        }
    }
    return MR_OK;
}
