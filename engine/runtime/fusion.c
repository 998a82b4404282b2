/* A fused step runs where its first node stood, so a node may join only if its other operands exist
 * by then. Of a residual Add's two producers, the later therefore takes it. Each post-op rounds as
 * its node does, so an activation written as several nodes needs no pattern: it is several
 * post-ops. */
#include "engine/runtime/fusion.h"

#include <string.h>

#include "engine/kernels/epilogue.h"

enum {
    /* BatchNormalization's. A node with more is never fused, and each of its operands' producers
     * would otherwise look through all of them. */
    MAX_OPERANDS = 5
};

mr_iter_space mr_space_of_rows(const mr_shape *shape, mr_memory_format format)
{
    mr_iter_space space = {.shape = *shape,
                           .first_column_axis = shape->rank > 0 ? shape->rank - 1 : 0};
    mr_format_order(space.order, shape->rank, format);
    return space;
}

bool mr_strides_in_space(mr_space_strides *out, const mr_iter_space *space, mr_layout layout,
                         const mr_shape *shape)
{
    const mr_shape *whole = &space->shape;
    const int *order = space->order;
    mr_layout_broadcast(&layout, shape, whole);
    const int rows = space->first_row_axis;
    const int columns = space->first_column_axis;
    return mr_layout_stride(&out->batch_stride, &layout, whole, order, 0, rows, 0) &&
           mr_layout_stride(&out->row_stride, &layout, whole, order, rows, columns, 0) &&
           mr_layout_stride(&out->column_stride, &layout, whole, order, columns, whole->rank, 1) &&
           (out->column_stride == 0 || out->column_stride == 1) && out->row_stride >= 0;
}

mr_status mr_view_in_space(mr_view **out, mr_program *program, const mr_node *node,
                           const mr_tensor *tensor, const mr_iter_space *space, mr_error *err)
{
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    const mr_view *view = *out = mr_view_of(program, tensor);
    if (!view)
        return mr_no_memory(err);
    mr_space_strides strides;
    if (!mr_shape_same(shape, &space->shape) ||
        (mr_strides_in_space(&strides, space, view->layout, shape) && strides.column_stride == 1))
        return MR_OK;
    *out = mr_new_view(program, tensor, MR_ROW_MAJOR);
    if (!*out)
        return mr_no_memory(err);
    (*out)->layout = mr_layout_ordered(shape, space->order);
    return mr_add_copy(program, node, *out, view, shape, err);
}

void mr_fusion_begin(mr_fusion *fusion, const mr_iter_space *space, const mr_tensor *input)
{
    fusion->space = *space;
    fusion->post_ops.count = fusion->node_count = 0;
    fusion->values[0] = input;
    fusion->source_count = 0;
}

static bool is_readable(const mr_fusion *fusion, const mr_program *program, const mr_tensor *tensor)
{
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    const mr_view *view = mr_plan_of(program, tensor)->view;
    mr_space_strides strides;
    return mr_strides_in_space(&strides, &fusion->space,
                               view ? view->layout : mr_layout_dense(shape), shape);
}

/* Sets an operand of the post-op that is being written. False if the step cannot read it. */
static bool connect(mr_fusion *fusion, const mr_program *program, const mr_tensor *tensor,
                    bool second)
{
    if (!tensor)
        return false;
    tensor = mr_original(program, tensor);
    mr_post_op *post_op = &fusion->post_ops.ops[fusion->post_ops.count];
    for (int i = 0; i <= fusion->post_ops.count; i++) {
        if (fusion->values[i] == tensor) {
            *(second ? &post_op->b : &post_op->a) = mr_operand_value(i);
            return true;
        }
    }
    if (!mr_is_planned(program, tensor) || mr_value(program, tensor)->dtype != MR_F32)
        return false;
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    if (!plan->view && !plan->constant && tensor->role == MR_ROLE_RESULT)
        return false;
    /* One of the full shape can always be copied into the iteration order. */
    if (!mr_shape_same(&mr_value(program, tensor)->shape, &fusion->space.shape) &&
        !is_readable(fusion, program, tensor))
        return false;
    fusion->sources[fusion->source_count++] = (mr_post_op_input){.tensor = tensor,
                                                                 .post_op = fusion->post_ops.count,
                                                                 .second = second,
                                                                 .space = fusion->space};
    return true;
}

static mr_status write_channel_affine(int *operands, mr_fusion *fusion, mr_program *program,
                                      const mr_call *call, mr_error *err)
{
    const mr_shape *shape = &fusion->space.shape;
    if (shape->rank < 2)
        return MR_OK;
    mr_shape per_channel = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        per_channel.dims[i] = i == 1 ? shape->dims[1] : 1;
    mr_space_strides strides;
    if (!mr_strides_in_space(&strides, &fusion->space, mr_layout_dense(&per_channel),
                             &per_channel) ||
        strides.batch_stride != 0)
        return MR_OK;

    for (int i = 1; i < call->in_count; i++)
        MR_TRY(mr_load_constant(program, call->node->inputs[i], err));
    const float *scale;
    const float *shift;
    MR_TRY(call->op->lowering->channel_affine(&scale, &shift, call, &program->plan_arena, err));
    fusion->post_ops.ops[fusion->post_ops.count] =
        (mr_post_op){.kind = MR_POST_FMA,
                     .b = {scale, strides.row_stride, (int)strides.column_stride, 0},
                     .c = {shift, strides.row_stride, (int)strides.column_stride, 0}};
    *operands = scale != NULL;
    return MR_OK;
}

static bool has_one_result_in_space(const mr_fusion *fusion, const mr_program *program,
                                    const mr_node *node)
{
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i])
            return false;
    if (node->output_count == 0 || !node->outputs[0] || !mr_is_planned(program, node->outputs[0]))
        return false;
    const mr_array *result = mr_value(program, node->outputs[0]);
    return result->dtype == MR_F32 && mr_shape_same(&result->shape, &fusion->space.shape);
}

mr_status mr_fusion_add(bool *added, mr_fusion *fusion, mr_program *program, const mr_node *node,
                        mr_error *err)
{
    *added = false;
    if (fusion->post_ops.count == MR_MAX_POST_OPS || node->input_count > MAX_OPERANDS ||
        node->block != program->current->block || !has_one_result_in_space(fusion, program, node))
        return MR_OK;
    mr_call call;
    if (mr_program_call(&call, program, node, &program->scratch, err) != MR_OK ||
        !mr_is_fusable(call.op) || mr_call_supported(&call, err) != MR_OK ||
        !mr_call_input(&call, 0))
        return MR_OK;

    mr_post_op *post_op = &fusion->post_ops.ops[fusion->post_ops.count];
    *post_op = (mr_post_op){0};
    int operands = 0;
    if (call.op->lowering->channel_affine)
        MR_TRY(write_channel_affine(&operands, fusion, program, &call, err));
    else if (call.op->lowering->post_op(post_op, &call))
        operands = mr_post_op_arity(post_op->kind);

    const int earlier_sources = fusion->source_count;
    *added = operands > 0 && connect(fusion, program, node->inputs[0], false) &&
             (operands == 1 || connect(fusion, program, node->inputs[1], true));
    if (!*added) {
        fusion->source_count = earlier_sources;
        return MR_OK;
    }
    fusion->values[++fusion->post_ops.count] = node->outputs[0];
    fusion->nodes[fusion->node_count++] = node;
    return MR_OK;
}

static bool is_fused(const mr_fusion *fusion, const mr_node *node)
{
    for (int i = 0; i < fusion->node_count; i++)
        if (fusion->nodes[i] == node)
            return true;
    return false;
}

/* The first reader of a value that is not fused, looking on from `*cursor`; or NULL. */
static const mr_node *outside_reader(const mr_fusion *fusion, const mr_program *program, int value,
                                     int *cursor)
{
    const mr_tensor_plan *plan = mr_plan_of(program, fusion->values[value]);
    while (*cursor < plan->reader_count && is_fused(fusion, plan->readers[*cursor]))
        ++*cursor;
    return *cursor < plan->reader_count ? plan->readers[*cursor] : NULL;
}

mr_status mr_fusion_extend(mr_fusion *fusion, mr_program *program, bool input_stays, mr_error *err)
{
    int cursors[MR_MAX_POST_OPS + 1] = {0};
    if (input_stays && fusion->values[0]) {
        const mr_tensor_plan *input = mr_plan_of(program, fusion->values[0]);
        cursors[0] = input->reader_count - input->readers_left;
    }
    int ops = fusion->post_ops.count;
    int sources = fusion->source_count;
    for (bool looks_at_input = fusion->values[0] != NULL;;) {
        const mr_node *next = NULL;
        int read = 0;
        bool closed = true;
        for (int i = !looks_at_input; i <= fusion->post_ops.count; i++) {
            const mr_node *reader = outside_reader(fusion, program, i, &cursors[i]);
            if (reader && (!next || reader->position <= next->position)) {
                next = reader;
                read = i;
            }
            if (i < fusion->post_ops.count && (i > 0 || !input_stays) &&
                (reader || mr_plan_of(program, fusion->values[i])->returned))
                closed = false;
        }
        if (closed) {
            ops = fusion->post_ops.count;
            sources = fusion->source_count;
        }
        bool added = false;
        if (next && !program->done[next->position])
            MR_TRY(mr_fusion_add(&added, fusion, program, next, err));
        if (!added && (!next || read > 0 || !input_stays))
            break;
        looks_at_input = looks_at_input && added;
    }
    fusion->node_count -= fusion->post_ops.count - ops;
    fusion->post_ops.count = ops;
    fusion->source_count = sources;
    return MR_OK;
}

mr_status mr_fusion_commit(mr_bound_post_ops *out, mr_fusion *fusion, mr_program *program,
                           const mr_node *node, mr_error *err)
{
    program->done[node->position] = true;
    for (int i = 0; i < fusion->node_count; i++)
        program->done[fusion->nodes[i]->position] = true;
    mr_post_op_input *const end = fusion->sources + fusion->source_count;
    for (mr_post_op_input *source = fusion->sources; source < end; source++)
        MR_TRY(mr_view_in_space(&source->view, program, node, source->tensor, &source->space, err));
    for (mr_post_op_input *source = fusion->sources; source < end; source++) {
        mr_space_strides strides;
        mr_strides_in_space(&strides, &source->space, source->view->layout,
                            &mr_value(program, source->tensor)->shape);
        mr_post_op *post_op = &fusion->post_ops.ops[source->post_op];
        *(source->second ? &post_op->b : &post_op->a) = (mr_operand){
            .row_stride = strides.row_stride, .column_stride = (int)strides.column_stride};
        source->batch_stride = strides.batch_stride;
        source->address = mr_use_view(program, source->view);
    }
    out->op_count = fusion->post_ops.count;
    out->ops = mr_arena_copy(&program->plan_arena, fusion->post_ops.ops,
                             (size_t)out->op_count * sizeof(mr_post_op));
    out->source_count = fusion->source_count;
    out->sources = mr_arena_copy(&program->plan_arena, fusion->sources,
                                 (size_t)out->source_count * sizeof(mr_post_op_input));
    return out->ops && out->sources ? MR_OK : mr_no_memory(err);
}

/* The layout of a node's result, if that is all of its operand's elements in the same memory. */
static bool rearranges(mr_layout *layout, mr_program *program, const mr_node *node)
{
    mr_call call;
    mr_error ignored;
    if (node->output_count != 1 || !node->outputs[0] || !mr_is_planned(program, node->outputs[0]) ||
        mr_program_call(&call, program, node, &program->scratch, &ignored) != MR_OK ||
        mr_call_supported(&call, &ignored) != MR_OK)
        return false;
    if (mr_op_lowering(call.op)->permutation)
        return call.op->view(layout, &call, 0);
    return mr_only_reshapes(&call) &&
           mr_layout_reshape(layout, &call.in[0]->shape, &call.out[0]->shape);
}

/* If the one reader of a single matrix only rearranges it, goes on with the same rows and columns
 * in that reader's shape. */
static bool pass_view(mr_fusion *fusion, mr_program *program)
{
    const mr_tensor *last = mr_fusion_result(fusion);
    const mr_tensor_plan *plan = mr_plan_of(program, last);
    if (plan->reader_count != 1 || plan->returned ||
        fusion->node_count - fusion->post_ops.count == MR_MAX_FUSED_VIEWS)
        return false;
    const mr_node *node = plan->readers[0];
    const mr_iter_space *old = &fusion->space;
    mr_layout layout = mr_layout_ordered(&old->shape, old->order);
    if (node->block != program->current->block || !node->inputs[0] ||
        mr_original(program, node->inputs[0]) != last || !rearranges(&layout, program, node))
        return false;
    int64_t columns = 1;
    for (int i = old->first_column_axis; i < old->shape.rank; i++)
        columns *= old->shape.dims[old->order[i]];
    mr_iter_space space = {.shape = mr_value(program, node->outputs[0])->shape};
    mr_layout_order(space.order, &layout, &space.shape);
    int64_t found = 1;
    for (space.first_column_axis = space.shape.rank; found < columns;)
        found *= space.shape.dims[space.order[--space.first_column_axis]];
    if (found != columns)
        return false;
    fusion->space = space;
    fusion->values[fusion->post_ops.count] = node->outputs[0];
    fusion->nodes[fusion->node_count++] = node;
    return true;
}

mr_status mr_fuse_epilogue(mr_view **result, mr_bound_post_ops *out, mr_program *program,
                           const mr_node *node, mr_memory_format format, mr_error *err)
{
    const mr_shape *shape = &mr_value(program, node->outputs[0])->shape;
    const mr_iter_space space = mr_space_of_rows(shape, format);
    mr_fusion fusion;
    mr_fusion_begin(&fusion, &space, node->outputs[0]);
    MR_TRY(mr_fusion_extend(&fusion, program, false, err));
    for (mr_fusion further = fusion; pass_view(&further, program);) {
        MR_TRY(mr_fusion_extend(&further, program, false, err));
        if (further.post_ops.count > fusion.post_ops.count)
            fusion = further;
    }
    MR_TRY(mr_fusion_commit(out, &fusion, program, node, err));
    const bool rearranged = fusion.node_count > fusion.post_ops.count;
    mr_view *view =
        mr_result_view(program, mr_fusion_result(&fusion), rearranged ? MR_ROW_MAJOR : format);
    *result = view && rearranged ? mr_arena_copy(&program->plan_arena, view, sizeof *view) : view;
    if (!*result)
        return mr_no_memory(err);
    if (rearranged) {
        view->layout = mr_layout_ordered(&fusion.space.shape, fusion.space.order);
        (*result)->layout = mr_format_layout(shape, format);
    }
    return MR_OK;
}

const mr_post_ops *mr_post_ops_for_run(mr_post_ops *post_ops, const mr_bound_post_ops *bound,
                                       int64_t batch)
{
    post_ops->count = bound->op_count;
    memcpy(post_ops->ops, bound->ops, (size_t)bound->op_count * sizeof(mr_post_op));
    for (int i = 0; i < bound->source_count; i++) {
        const mr_post_op_input *source = &bound->sources[i];
        mr_post_op *post_op = &post_ops->ops[source->post_op];
        (source->second ? &post_op->b : &post_op->a)->data =
            (const float *)mr_at(source->address) + batch * source->batch_stride;
    }
    return post_ops->count > 0 ? post_ops : NULL;
}
