/* Element-wise nodes that follow no layer, as one pass over memory in whatever format it has. */
#include "engine/runtime/fusion.h"

enum {
    /* Shorter rows would leave most of each vector empty. */
    MIN_GOOD_COLUMNS = 16,
    /* The matrices of a batch run one after another, so each must be worth a call. */
    MIN_BATCH_ITEM = 256
};

typedef struct elementwise_work {
    mr_bound_post_ops post_ops;
    mr_address x; /* the same as y if there is no input */
    mr_address y;
    mr_space_strides x_strides;
    mr_space_strides y_strides;
    int64_t sizes[3]; /* batch, rows, columns */
} elementwise_work;

static mr_status run_elementwise(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const elementwise_work *work = context;
    for (int64_t i = 0; i < work->sizes[0]; i++) {
        mr_post_ops post_ops;
        mr_post_ops_run((float *)mr_at(work->y) + i * work->y_strides.batch_stride,
                        work->y_strides.row_stride,
                        (const float *)mr_at(work->x) + i * work->x_strides.batch_stride,
                        work->x_strides.row_stride, work->sizes[1], work->sizes[2],
                        mr_post_ops_for_run(&post_ops, &work->post_ops, i), program->runtime.pool);
    }
    return MR_OK;
}

/* The operand that decides the format: one of the result's shape, in NHWC if there is one. NULL if
 * each is broadcast or constant. */
static const mr_tensor *choose_input(const mr_program *program, const mr_call *call)
{
    const mr_tensor *input = NULL;
    for (int i = 0; i < call->in_count && i < 2; i++) {
        const mr_tensor *operand = call->node->inputs[i];
        if (operand && !mr_plan_of(program, operand)->constant && call->in[i]->dtype == MR_F32 &&
            mr_shape_same(&call->in[i]->shape, &call->out[0]->shape) &&
            (!input || (mr_is_only_nhwc(program, operand) && !mr_is_only_nhwc(program, input))))
            input = mr_original(program, operand);
    }
    return input;
}

/* An iteration space that walks the input as it lies in memory. */
static mr_iter_space space_like(const mr_program *program, const mr_tensor *input)
{
    const mr_view *view = mr_plan_of(program, input)->view;
    const mr_shape *shape = &mr_value(program, input)->shape;
    if (mr_is_only_nhwc(program, input))
        return mr_space_of_rows(shape, MR_NHWC);
    mr_iter_space space = mr_space_of_rows(shape, MR_ROW_MAJOR);
    if (!view || mr_layout_is_dense(&view->layout, shape))
        return space;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && view->layout.strides[i] <= 0)
            return space;
    mr_layout_order(space.order, &view->layout, shape);
    return space;
}

/* The ways to split a space into batch, rows and columns, best first. Returns their number. */
static int list_spaces(mr_iter_space *spaces, mr_iter_space space, bool nhwc)
{
    const mr_shape *shape = &space.shape;
    int count = 0;
    if (nhwc || shape->rank == 0 || shape->dims[space.order[shape->rank - 1]] >= MIN_GOOD_COLUMNS)
        spaces[count++] = space;
    for (int axis = 0; !nhwc && axis < shape->rank; axis++) {
        space.first_column_axis = axis;
        spaces[count++] = space;
    }
    if (shape->rank >= 3 && mr_shape_count(shape) / shape->dims[space.order[0]] >= MIN_BATCH_ITEM) {
        space.first_row_axis = 1;
        space.first_column_axis = nhwc ? shape->rank - 1 : 2;
        spaces[count++] = space;
    }
    return count;
}

static void measure(int64_t *sizes, const mr_iter_space *space)
{
    sizes[0] = sizes[1] = sizes[2] = 1;
    for (int i = 0; i < space->shape.rank; i++)
        sizes[(i >= space->first_row_axis) + (i >= space->first_column_axis)] *=
            space->shape.dims[space->order[i]];
}

/* Whether every read of a buffer is at the very element of `y` that is being written. */
static bool may_overwrite(const mr_buffer *buffer, const mr_program *program,
                          const mr_fusion *fusion, const mr_view *x, const mr_view *y)
{
    const mr_shape *shape = &fusion->space.shape;
    for (int i = 0; i < fusion->source_count; i++) {
        const mr_post_op_input *source = &fusion->sources[i];
        if (source->view->buffer == buffer &&
            (!mr_shape_same(&mr_value(program, source->tensor)->shape, shape) ||
             !mr_layout_equal(&source->view->layout, &y->layout, shape)))
            return false;
    }
    return x->buffer != buffer || mr_layout_equal(&x->layout, &y->layout, shape);
}

static void offer_operands(mr_step *step, const mr_program *program, const mr_fusion *fusion,
                           const mr_view *x, const mr_view *y)
{
    if (y->buffer->size_bytes != mr_shape_count(&fusion->space.shape) * (int64_t)sizeof(float))
        return;
    size_t count = 0;
    if (x != y && may_overwrite(x->buffer, program, fusion, x, y))
        step->reusable[count++] = x->buffer;
    for (int i = 0; i < fusion->source_count && count < MR_COUNT(step->reusable); i++) {
        mr_buffer *buffer = fusion->sources[i].view->buffer;
        if (may_overwrite(buffer, program, fusion, x, y))
            step->reusable[count++] = buffer;
    }
    step->result = y->buffer;
}

static mr_status add_elementwise_step(mr_program *program, const mr_node *node, mr_fusion *fusion,
                                      mr_error *err)
{
    const mr_iter_space *space = &fusion->space;
    const mr_tensor *result = mr_fusion_result(fusion);
    elementwise_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    const mr_tensor *input = fusion->values[0];
    const bool nhwc = input && mr_is_only_nhwc(program, input);
    mr_view *x = NULL;
    if (input)
        MR_TRY(mr_view_in_space(&x, program, node, input, space, err));
    MR_TRY(mr_fusion_commit(&work->post_ops, fusion, program, node, err));
    mr_view *y = mr_result_view(program, result, nhwc ? MR_NHWC : MR_ROW_MAJOR);
    if (!y)
        return mr_no_memory(err);
    if (!nhwc)
        y->layout = mr_layout_ordered(&space->shape, space->order);
    if (!x)
        x = y;
    mr_strides_in_space(&work->x_strides, space, x->layout, &space->shape);
    mr_strides_in_space(&work->y_strides, space, y->layout, &space->shape);
    work->x = mr_use_view(program, x);
    work->y = mr_use_view(program, y);
    measure(work->sizes, space);
    mr_step step = {.node = node,
                    .kernel = "element-wise",
                    .flops = (double)mr_shape_count(&space->shape) * fusion->post_ops.count,
                    .run = run_elementwise,
                    .work = work};
    offer_operands(&step, program, fusion, x, y);
    return mr_add_step(program, &step, err);
}

mr_status mr_lower_elementwise(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!mr_is_fusable(call->op) || call->out[0]->dtype != MR_F32)
        return MR_OK;
    const mr_tensor *input = choose_input(program, call);
    mr_iter_space spaces[MR_MAX_RANK + 2];
    const int space_count =
        input ? list_spaces(spaces, space_like(program, input), mr_is_only_nhwc(program, input))
              : list_spaces(spaces, mr_space_of_rows(&call->out[0]->shape, MR_ROW_MAJOR), false);
    const mr_view *x = input ? mr_view_of(program, input) : NULL;
    if (input && !x)
        return mr_no_memory(err);
    /* A space that needs a copy of the input is the second choice. */
    for (int i = 0; i < 2 * space_count; i++) {
        const mr_iter_space *space = &spaces[i % space_count];
        mr_space_strides strides;
        if (x && i < space_count && !mr_strides_in_space(&strides, space, x->layout, &space->shape))
            continue;
        mr_fusion fusion;
        bool added;
        mr_fusion_begin(&fusion, space, input);
        MR_TRY(mr_fusion_add(&added, &fusion, program, node, err));
        if (added) {
            MR_TRY(mr_fusion_extend(&fusion, program, true, err));
            return add_elementwise_step(program, node, &fusion, err);
        }
    }
    return MR_OK;
}
