/* A fused step runs where its first node stood, so a node may join only if its other operands exist
 * by then. Of a residual Add's two producers, the later therefore takes it. Each link rounds as its
 * node does, and activations spelled as several nodes need no patterns: they are several links. */
#include "engine/runtime/fusion.h"

#include <string.h>

#include "engine/graph/convert.h"
#include "engine/layers/layer.h"
#include "engine/op/loops/walk.h"

enum {
    /* BatchNormalization's. A wider node is no link, and each of its operands' producers would
     * otherwise look through all of them. */
    MAX_OPERANDS = 5
};

mr_frame mr_frame_of_rows(const mr_shape *shape, mr_memory_format form)
{
    mr_frame frame = {.shape = *shape, .first_column_axis = shape->rank > 0 ? shape->rank - 1 : 0};
    mr_form_order(frame.order, shape->rank, form);
    return frame;
}

bool mr_frame_view(mr_framed *out, const mr_frame *frame, mr_layout layout, const mr_shape *shape)
{
    const mr_shape *whole = &frame->shape;
    const int *order = frame->order;
    mr_layout_broadcast(&layout, shape, whole);
    const int rows = frame->first_row_axis;
    const int columns = frame->first_column_axis;
    return mr_single_stride(&out->batch_stride, &layout, whole, order, 0, rows, 0) &&
           mr_single_stride(&out->row_stride, &layout, whole, order, rows, columns, 0) &&
           mr_single_stride(&out->column_stride, &layout, whole, order, columns, whole->rank, 1) &&
           (out->column_stride == 0 || out->column_stride == 1) && out->row_stride >= 0;
}

mr_status mr_place_in_frame(mr_view **out, mr_program *program, const mr_node *node,
                            const mr_tensor *tensor, const mr_frame *frame, mr_error *err)
{
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    const mr_view *place = *out = mr_place_of(program, tensor);
    if (!place)
        return mr_no_memory(err);
    mr_framed view;
    if (!mr_shape_same(shape, &frame->shape) ||
        (mr_frame_view(&view, frame, place->layout, shape) && view.column_stride == 1))
        return MR_OK;
    *out = mr_new_place(program, tensor, MR_FORM_DENSE);
    if (!*out)
        return mr_no_memory(err);
    (*out)->layout = mr_ordered_layout(shape, frame->order);
    return mr_add_copy(program, node, *out, place, shape, err);
}

void mr_fusion_begin(mr_fusion *fusion, const mr_frame *frame, const mr_tensor *input)
{
    fusion->frame = *frame;
    fusion->chain.count = 0;
    fusion->values[0] = input;
    fusion->source_count = 0;
}

static bool is_readable(const mr_fusion *fusion, const mr_program *program, const mr_tensor *tensor)
{
    const mr_shape *shape = &mr_value(program, tensor)->shape;
    const mr_view *place = mr_plan_of(program, tensor)->place;
    mr_framed view;
    return mr_frame_view(&view, &fusion->frame,
                         place ? place->layout : mr_form_layout(shape, MR_FORM_DENSE), shape);
}

/* Sets an operand of the link that is being written. */
static bool connect(mr_fusion *fusion, const mr_program *program, const mr_tensor *tensor,
                    bool second)
{
    if (!tensor)
        return false;
    tensor = mr_original(program, tensor);
    mr_post_op *link = &fusion->chain.links[fusion->chain.count];
    for (int i = 0; i <= fusion->chain.count; i++) {
        if (fusion->values[i] == tensor) {
            *(second ? &link->b : &link->a) = mr_operand_value(i);
            return true;
        }
    }
    if (!mr_is_planned(program, tensor) || mr_value(program, tensor)->dtype != MR_F32)
        return false;
    const mr_tensor_plan *facts = mr_plan_of(program, tensor);
    if (!facts->place && !facts->constant && tensor->role == MR_ROLE_RESULT)
        return false;
    /* One of the full shape can always be copied into the frame's order. */
    if (!mr_shape_same(&mr_value(program, tensor)->shape, &fusion->frame.shape) &&
        !is_readable(fusion, program, tensor))
        return false;
    fusion->sources[fusion->source_count++] =
        (mr_post_op_input){.tensor = tensor, .link = fusion->chain.count, .second = second};
    return true;
}

/* The number of operands that the link reads from the node, or 0 if the node is no link. */
static int choose_link(mr_post_op *link, const mr_call *call)
{
    static const struct {
        const char *name;
        mr_link_op op;
        int operands;
    } arithmetic[] = {{"Add", MR_LINK_ADD, 2},  {"Sum", MR_LINK_ADD, 2},
                      {"Sub", MR_LINK_SUB, 2},  {"Mul", MR_LINK_MUL, 2},
                      {"Div", MR_LINK_DIV, 2},  {"Max", MR_LINK_MAX, 2},
                      {"Min", MR_LINK_MIN, 2},  {"Neg", MR_LINK_NEG, 1},
                      {"Abs", MR_LINK_ABS, 1},  {"Reciprocal", MR_LINK_RECIPROCAL, 1},
                      {"Sqrt", MR_LINK_SQRT, 1}};
    const mr_node *node = call->node;
    for (size_t i = 0; i < MR_COUNT(arithmetic); i++) {
        if (mr_node_is(node, arithmetic[i].name)) {
            link->op = arithmetic[i].op;
            /* Attributes would be those of the broadcasting before opset 7. */
            return node->attr_count == 0 && call->in_count == arithmetic[i].operands
                       ? call->in_count
                       : 0;
        }
    }
    if (mr_node_is(node, "Pow")) {
        const mr_array *exponent = call->in[1];
        if (!exponent->data || mr_shape_count(&exponent->shape) != 1)
            return 0;
        const double power = mr_get_double(exponent->data, exponent->dtype, 0);
        link->op = power == 2 ? MR_LINK_SQUARE : MR_LINK_CUBE;
        return power == 2 || power == 3;
    }
    if (!mr_activation_link(link, call))
        return 0;
    if (link->op == MR_LINK_PRELU)
        return node->opset >= 7 ? 2 : 0;
    return 1;
}

static mr_status link_batch_norm(int *operands, mr_fusion *fusion, mr_program *program,
                                 const mr_call *call, mr_error *err)
{
    const mr_shape *shape = &fusion->frame.shape;
    if (shape->rank < 2)
        return MR_OK;
    mr_shape per_channel = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        per_channel.dims[i] = i == 1 ? shape->dims[1] : 1;
    mr_framed view;
    if (!mr_frame_view(&view, &fusion->frame, mr_form_layout(&per_channel, MR_FORM_DENSE),
                       &per_channel) ||
        view.batch_stride != 0)
        return MR_OK;

    for (int i = 1; i < call->in_count; i++)
        MR_TRY(mr_load_constant(program, call->node->inputs[i], err));
    const float *scale;
    const float *shift;
    MR_TRY(mr_batch_norm_factors(&scale, &shift, call, &program->keep, err));
    fusion->chain.links[fusion->chain.count] =
        (mr_post_op){.op = MR_LINK_FMA,
                     .b = {scale, view.row_stride, (int)view.column_stride, 0},
                     .c = {shift, view.row_stride, (int)view.column_stride, 0}};
    *operands = scale != NULL;
    return MR_OK;
}

static bool has_one_result_in_frame(const mr_fusion *fusion, const mr_program *program,
                                    const mr_node *node)
{
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i])
            return false;
    if (node->output_count == 0 || !node->outputs[0] || !mr_is_planned(program, node->outputs[0]))
        return false;
    const mr_array *result = mr_value(program, node->outputs[0]);
    return result->dtype == MR_F32 && mr_shape_same(&result->shape, &fusion->frame.shape);
}

mr_status mr_fusion_add(bool *added, mr_fusion *fusion, mr_program *program, const mr_node *node,
                        mr_error *err)
{
    *added = false;
    if (fusion->chain.count == MR_MAX_LINKS || node->input_count > MAX_OPERANDS ||
        !has_one_result_in_frame(fusion, program, node))
        return MR_OK;
    mr_call call;
    if (mr_program_call(&call, program, node, &program->scratch, err) != MR_OK ||
        mr_call_supported(&call, err) != MR_OK || !mr_call_input(&call, 0))
        return MR_OK;

    mr_post_op *link = &fusion->chain.links[fusion->chain.count];
    *link = (mr_post_op){0};
    int operands = 0;
    if (mr_node_is(node, "BatchNormalization"))
        MR_TRY(link_batch_norm(&operands, fusion, program, &call, err));
    else
        operands = choose_link(link, &call);

    const int earlier_sources = fusion->source_count;
    *added = operands > 0 && connect(fusion, program, node->inputs[0], false) &&
             (operands == 1 || connect(fusion, program, node->inputs[1], true));
    if (*added)
        fusion->values[++fusion->chain.count] = node->outputs[0];
    else
        fusion->source_count = earlier_sources;
    return MR_OK;
}

static bool is_linked(const mr_fusion *fusion, const mr_node *node)
{
    for (int i = 1; i <= fusion->chain.count; i++)
        if (fusion->values[i]->producer == node)
            return true;
    return false;
}

/* The first reader of a value that is not in the chain, looking on from `*cursor`; or NULL. */
static const mr_node *outside_reader(const mr_fusion *fusion, const mr_program *program, int value,
                                     int *cursor)
{
    const mr_tensor_plan *facts = mr_plan_of(program, fusion->values[value]);
    while (*cursor < facts->reader_count && is_linked(fusion, facts->readers[*cursor]))
        ++*cursor;
    return *cursor < facts->reader_count ? facts->readers[*cursor] : NULL;
}

mr_status mr_fusion_extend(mr_fusion *fusion, mr_program *program, bool input_stays, mr_error *err)
{
    int cursors[MR_MAX_LINKS + 1] = {0};
    if (input_stays) {
        const mr_tensor_plan *input = mr_plan_of(program, fusion->values[0]);
        cursors[0] = input->reader_count - input->readers_left;
    }
    int links = fusion->chain.count;
    int sources = fusion->source_count;
    for (bool looks_at_input = true;;) {
        const mr_node *next = NULL;
        int read = 0;
        bool closed = true;
        for (int i = !looks_at_input; i <= fusion->chain.count; i++) {
            const mr_node *reader = outside_reader(fusion, program, i, &cursors[i]);
            if (reader && (!next || reader->position <= next->position)) {
                next = reader;
                read = i;
            }
            if (i < fusion->chain.count && (i > 0 || !input_stays) &&
                (reader || mr_plan_of(program, fusion->values[i])->returned))
                closed = false;
        }
        if (closed) {
            links = fusion->chain.count;
            sources = fusion->source_count;
        }
        bool added = false;
        if (next && !program->done[next->position])
            MR_TRY(mr_fusion_add(&added, fusion, program, next, err));
        if (!added && (!next || read > 0 || !input_stays))
            break;
        looks_at_input = looks_at_input && added;
    }
    fusion->chain.count = links;
    fusion->source_count = sources;
    return MR_OK;
}

mr_status mr_fusion_commit(mr_bound_chain *out, mr_fusion *fusion, mr_program *program,
                           const mr_node *node, mr_error *err)
{
    program->done[node->position] = true;
    for (int i = 1; i <= fusion->chain.count; i++)
        program->done[fusion->values[i]->producer->position] = true;
    mr_post_op_input *const end = fusion->sources + fusion->source_count;
    for (mr_post_op_input *source = fusion->sources; source < end; source++)
        MR_TRY(
            mr_place_in_frame(&source->place, program, node, source->tensor, &fusion->frame, err));
    for (mr_post_op_input *source = fusion->sources; source < end; source++) {
        mr_framed view;
        mr_frame_view(&view, &fusion->frame, source->place->layout,
                      &mr_value(program, source->tensor)->shape);
        mr_post_op *link = &fusion->chain.links[source->link];
        *(source->second ? &link->b : &link->a) =
            (mr_operand){.row_stride = view.row_stride, .column_stride = (int)view.column_stride};
        source->batch_stride = view.batch_stride;
        source->address = mr_touch(program, source->place);
    }
    out->link_count = fusion->chain.count;
    out->links = mr_arena_copy(&program->keep, fusion->chain.links,
                               (size_t)out->link_count * sizeof(mr_post_op));
    out->source_count = fusion->source_count;
    out->sources = mr_arena_copy(&program->keep, fusion->sources,
                                 (size_t)out->source_count * sizeof(mr_post_op_input));
    return out->links && out->sources ? MR_OK : mr_no_memory(err);
}

const mr_chain *mr_chain_for_run(mr_chain *chain, const mr_bound_chain *bound, int64_t batch)
{
    chain->count = bound->link_count;
    memcpy(chain->links, bound->links, (size_t)bound->link_count * sizeof(mr_post_op));
    for (int i = 0; i < bound->source_count; i++) {
        const mr_post_op_input *source = &bound->sources[i];
        mr_post_op *link = &chain->links[source->link];
        (source->second ? &link->b : &link->a)->data =
            (const float *)mr_at(source->address) + batch * source->batch_stride;
    }
    return chain->count > 0 ? chain : NULL;
}
