/* Integer layers as steps, with the nodes that rescale their sums fused. */
#include <math.h>

#include "engine/graph/convert.h"
#include "engine/layers/qdq.h"
#include "engine/runtime/fusion.h"
#include "engine/runtime/quantised.h"

/* An address without a buffer stands for none. */
typedef struct integer_work {
    mr_integer_form form;
    const mr_integer_layer *layer; /* NULL if the weights are packed in each run */
    mr_bound_post_ops post_ops;
    mr_address x;
    mr_address y;
    mr_address weights;
    mr_address zero;
    mr_address scales;
    int64_t scale_stride; /* 0 or 1 */
    int64_t x_stride;
    int64_t y_stride;
} integer_work;

/* What the step is made of while it is planned. */
typedef struct integer_plan {
    integer_work *work;
    const mr_node *node;
    const mr_node *last; /* of the nodes that it stands for, without its post-ops */
    const mr_tensor *x;
    const mr_tensor *weights; /* these three may be NULL */
    const mr_tensor *zero;
    const mr_tensor *scales;
} integer_plan;

static mr_status run_integer(void *context, mr_program *program, mr_error *err)
{
    const integer_work *work = context;
    const mr_integer_form *form = &work->form;
    mr_post_ops post_ops;
    mr_integer_io io = {.y = mr_at(work->y),
                        .y_stride = work->y_stride,
                        .x = mr_at(work->x),
                        .x_stride = work->x_stride,
                        .zero = form->zero,
                        .scratch = &program->scratch,
                        .pool = program->runtime.pool};
    if (work->post_ops.op_count > 0)
        io.post_ops = mr_post_ops_for_run(&post_ops, &work->post_ops, 0);
    if (work->zero.buffer)
        io.zero = (int32_t)mr_get_int(mr_at(work->zero), form->dtype, 0);
    if (work->scales.buffer) {
        const int64_t columns = mr_integer_form_columns(form);
        const float *scales = mr_at(work->scales);
        io.scales = mr_arena_alloc(io.scratch, (size_t)columns + MR_MAX_STRIP, sizeof(float));
        if (!io.scales)
            return mr_no_memory(err);
        for (int64_t i = 0; i < columns; i++)
            io.scales[i] = scales[i * work->scale_stride];
    }
    const mr_integer_layer *layer = work->layer;
    if (!layer)
        MR_TRY(mr_integer_layer_new(&layer, form, mr_at(work->weights), io.scratch, io.pool, err));
    return layer->run(layer, &io, err);
}

bool mr_sole_reader(mr_call *out, mr_program *program, const mr_node *node)
{
    const mr_tensor_plan *plan = mr_plan_of(program, node->outputs[0]);
    if (plan->reader_count != 1 || plan->returned)
        return false;
    const mr_node *reader = plan->readers[0];
    mr_error ignored;
    return reader->block == node->block && !program->done[reader->position] &&
           reader->output_count == 1 && mr_can_be_tuned(program, reader) &&
           mr_program_call(out, program, reader, &program->scratch, &ignored) == MR_OK &&
           mr_call_supported(out, &ignored) == MR_OK &&
           mr_shape_same(&out->out[0]->shape, &mr_value(program, node->outputs[0])->shape);
}

mr_view *mr_new_codes(mr_program *program, const mr_tensor *tensor, const mr_view *like,
                      mr_memory_format format)
{
    mr_view *view = mr_new_view(program, tensor, format);
    if (view) {
        view->buffer->tensor = like->buffer->tensor;
        view->buffer->size_bytes = mr_shape_count(&mr_value(program, tensor)->shape);
    }
    return view;
}

static bool is_post_op(mr_post_op *out, const mr_call *call, mr_post_op_kind kind)
{
    const mr_lowering *lowering = mr_op_lowering(call->op);
    *out = (mr_post_op){0};
    return call->out[0]->dtype == MR_F32 && lowering->post_op && lowering->post_op(out, call) &&
           out->kind == kind;
}

/* Takes over a quantiser of the real result. Quantising never reverses an order, so a clip before
 * it only narrows the codes, unless it would have to pass a NaN on. */
static mr_status fuse_quantiser(integer_plan *plan, mr_program *program, mr_error *err)
{
    mr_integer_form *form = &plan->work->form;
    mr_call reader;
    mr_post_op clip;
    if (!mr_sole_reader(&reader, program, plan->node))
        return MR_OK;
    const mr_node *clipper = is_post_op(&clip, &reader, MR_POST_CLIP) ? reader.node : NULL;
    if (clipper && (!(clip.alpha <= clip.beta) || !mr_sole_reader(&reader, program, clipper)))
        return MR_OK;
    for (int64_t i = 0; clipper && i < mr_integer_form_columns(form); i++)
        if (isnan(form->requantisation.shifts[i]))
            return MR_OK;
    mr_integer_form quantiser;
    MR_TRY(mr_integer_describe(&quantiser, &reader, &program->scratch, err));
    mr_quantiser codes = quantiser.requantisation.codes;
    if (quantiser.kind != MR_INTEGER_QUANTISE || codes.ties_away || isinf(codes.scale))
        return MR_OK;
    if (clipper) {
        uint8_t bounds[2];
        mr_integer_kernels_get()->quantise(bounds, (float[]){clip.alpha, clip.beta}, 2, &codes);
        codes.low = (int32_t)mr_get_int(bounds, reader.out[0]->dtype, 0);
        codes.high = (int32_t)mr_get_int(bounds, reader.out[0]->dtype, 1);
        program->done[clipper->position] = true;
    }
    form->requantisation.kind = MR_RESCALE_VIA_REAL;
    form->requantisation.codes = codes;
    program->done[reader.node->position] = true;
    plan->last = reader.node;
    return MR_OK;
}

/* Takes over the Cast to float32 and the Mul that follow the sums in dynamic quantisation. Adding
 * -0 changes nothing, not even the sign of a zero. */
static void fuse_scaling(integer_plan *plan, mr_program *program)
{
    mr_integer_form *form = &plan->work->form;
    const int64_t columns = mr_integer_form_columns(form);
    mr_call reader;
    if (!mr_sole_reader(&reader, program, plan->node) || reader.op->symbolic != MR_SYMBOLIC_CAST ||
        reader.out[0]->dtype != MR_F32)
        return;
    form->requantisation.kind = MR_RESCALE_TO_REAL;
    for (int64_t i = 0; i < columns; i++) {
        form->requantisation.scales[i] = 1;
        form->requantisation.shifts[i] = -0.0F;
    }
    plan->last = reader.node;
    program->done[reader.node->position] = true;

    mr_post_op product;
    if (!mr_sole_reader(&reader, program, plan->last) ||
        !is_post_op(&product, &reader, MR_POST_MUL))
        return;
    const int slot = reader.in[0] == mr_value(program, plan->last->outputs[0]);
    const mr_shape *shape = &reader.in[slot]->shape;
    const mr_tensor_plan *scales = mr_plan_of(program, reader.node->inputs[slot]);
    const bool by_column = !form->channels_first && shape->rank > 0 &&
                           shape->dims[shape->rank - 1] == columns &&
                           mr_shape_count(shape) == columns;
    if ((scales->view || scales->constant) && (by_column || mr_shape_count(shape) == 1)) {
        plan->scales = reader.node->inputs[slot];
        plan->work->scale_stride = by_column;
        plan->last = reader.node;
        program->done[reader.node->position] = true;
    }
}

static mr_status make_layer(const integer_plan *plan, mr_program *program, mr_error *err)
{
    const mr_tensor *weights = plan->weights;
    if (weights && !mr_plan_of(program, weights)->constant)
        return MR_OK;
    MR_TRY(mr_load_constant(program, weights, err));
    MR_TRY(mr_integer_layer_new(&plan->work->layer, &plan->work->form,
                                weights ? mr_value(program, weights)->data : NULL,
                                &program->plan_arena, program->runtime.pool, err));
    if (weights)
        mr_drop_if_unused(program, weights);
    return MR_OK;
}

static mr_memory_format format_of(const mr_integer_form *form)
{
    return form->channels_first ? MR_NHWC : MR_ROW_MAJOR;
}

/* Leaves *out NULL if the tensor is. */
static mr_status operand_view(mr_view **out, mr_program *program, const mr_node *node,
                              const mr_tensor *tensor, mr_memory_format format, mr_error *err)
{
    *out = NULL;
    MR_TRY(mr_fill_lookup(program, tensor, err));
    return tensor ? mr_view_in_format(out, program, node, tensor, format, err) : MR_OK;
}

static mr_status add_step(const integer_plan *plan, mr_program *program, const mr_view *x,
                          const mr_view *y, mr_error *err)
{
    integer_work *work = plan->work;
    const mr_integer_form *form = &work->form;
    work->x = mr_use_view(program, x);
    work->y = mr_use_view(program, y);
    work->x_stride = form->channels * (form->stacked ? 1 : form->groups);
    work->y_stride = mr_integer_form_columns(form);
    if (form->channels_first) {
        work->x_stride = mr_pixel_stride(&x->layout, &mr_value(program, plan->x)->shape);
        work->y_stride =
            mr_pixel_stride(&y->layout, &mr_value(program, plan->node->outputs[0])->shape);
    }
    program->done[plan->node->position] = true;
    const mr_step step = {.node = plan->node,
                          .kernel = work->layer ? work->layer->kernel : "integer product",
                          .flops = mr_integer_form_operations(form),
                          .run = run_integer,
                          .work = work};
    return mr_add_step(program, &step, err);
}

static mr_status lower_layer(const integer_plan *plan, mr_program *program, mr_error *err)
{
    integer_work *work = plan->work;
    const mr_memory_format format = format_of(&work->form);
    MR_TRY(make_layer(plan, program, err));
    const mr_tensor *others[] = {work->layer ? NULL : plan->weights, plan->zero, plan->scales};
    mr_address *addresses[] = {&work->weights, &work->zero, &work->scales};
    mr_view *views[MR_COUNT(others)];
    mr_view *x;
    mr_view *y;
    MR_TRY(operand_view(&x, program, plan->node, plan->x, format, err));
    for (size_t i = 0; i < MR_COUNT(others); i++)
        MR_TRY(operand_view(&views[i], program, plan->node, others[i], MR_ROW_MAJOR, err));
    if (work->form.requantisation.kind == MR_RESCALE_TO_REAL)
        MR_TRY(mr_fuse_epilogue(&y, &work->post_ops, program, plan->last, format, err));
    else
        y = mr_result_view(program, plan->last->outputs[0], format);
    if (!y)
        return mr_no_memory(err);
    for (size_t i = 0; i < MR_COUNT(others); i++)
        if (views[i])
            *addresses[i] = mr_use_view(program, views[i]);
    return add_step(plan, program, x, y, err);
}

/* Dequantising keeps the order of codes, so their maximum can come first. */
static mr_status lower_maximum_of_lookup(const integer_plan *plan, mr_program *program,
                                         mr_error *err)
{
    const mr_lookup *operand = mr_plan_of(program, plan->x)->lookup;
    const mr_shape *shape = &mr_value(program, plan->x)->shape;
    mr_integer_form *form = &plan->work->form;
    if (!operand || operand->linear.scale == 0 || !isfinite(operand->linear.scale) ||
        !form->channels_first || mr_pixel_stride(&operand->codes.layout, shape) == 0)
        return MR_OK;
    form->dtype = operand->code_dtype;
    form->requantisation.codes = mr_quantiser_to(form->dtype, 1, 0);
    MR_TRY(make_layer(plan, program, err));
    const mr_tensor *result = plan->node->outputs[0];
    const mr_view *y = mr_new_codes(program, result, &operand->codes, MR_NHWC);
    if (!y)
        return mr_no_memory(err);
    MR_TRY(add_step(plan, program, &operand->codes, y, err));
    mr_lookup lookup = *operand;
    lookup.codes = *y;
    return mr_set_lookup(program, result, &lookup, err);
}

/* The codes of a QDQ group's operand. NULL if a step cannot rely on them and on the parameters in
 * the file, which the caller may have replaced. */
static const mr_tensor *codes_of(const mr_program *program, const mr_node *node,
                                 const mr_node *dequantiser)
{
    for (int i = 1; i < dequantiser->input_count; i++)
        if (dequantiser->inputs[i] && !mr_plan_of(program, dequantiser->inputs[i])->constant)
            return NULL;
    const mr_tensor *codes = program->graph->tensors[dequantiser->inputs[0]->id];
    return dequantiser->block == mr_file_node(node)->block || mr_plan_of(program, codes)->constant
               ? codes
               : NULL;
}

static mr_status fill_operands(mr_program *program, const mr_node *node, mr_error *err)
{
    for (int i = 0; i < node->input_count; i++)
        MR_TRY(mr_fill_lookup(program, node->inputs[i], err));
    return MR_OK;
}

/* A group that has no step of its own must not become a float layer, whose bits are other ones. */
static mr_status lower_group(integer_plan *plan, mr_program *program, const mr_call *call,
                             mr_error *err)
{
    const mr_node *node = call->node;
    mr_integer_form *form = &plan->work->form;
    plan->x = codes_of(program, node, form->dequantisers[0]);
    plan->weights = codes_of(program, node, form->dequantisers[1]);
    if (!plan->x || !plan->weights || (mr_call_input(call, 2) && !call->in[2]->data)) {
        program->done[node->position] = true;
        MR_TRY(fill_operands(program, node, err));
        return mr_lower_plain(program, node, err);
    }
    mr_qdq_set_bias(form, call);
    MR_TRY(fuse_quantiser(plan, program, err));
    return lower_layer(plan, program, err);
}

static mr_status lower_form(mr_program *program, const mr_call *call, const mr_integer_form *form,
                            mr_error *err)
{
    const mr_node *node = call->node;
    const mr_integer_lowering *lowering = call->op->lowering->integer;
    integer_plan plan = {.work = mr_arena_alloc(&program->plan_arena, 1, sizeof(integer_work)),
                         .node = node,
                         .last = node,
                         .x = node->inputs[lowering->data]};
    if (!plan.work)
        return mr_no_memory(err);
    plan.work->form = *form;
    if (form->dequantisers[0])
        return lower_group(&plan, program, call, err);
    if (form->kind == MR_INTEGER_MAX && form->dtype == MR_F32)
        return lower_maximum_of_lookup(&plan, program, err);
    if (form->kind == MR_INTEGER_SUMS) {
        plan.weights = node->inputs[lowering->weights];
        plan.zero = form->zero_slot ? node->inputs[form->zero_slot] : NULL;
        if (form->requantisation.kind == MR_RESCALE_NONE)
            fuse_scaling(&plan, program);
    }
    return lower_layer(&plan, program, err);
}

static bool has_codes(const mr_program *program, const mr_call *call)
{
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i] && (mr_dtype_in(call->in[i]->dtype, MR_BYTE_CODES) ||
                            mr_plan_of(program, call->node->inputs[i])->lookup))
            return true;
    return mr_dtype_in(call->out[0]->dtype, MR_BYTE_CODES) || mr_qdq_operands(call);
}

static mr_status describe(mr_integer_form *form, mr_program *program, const mr_call *call,
                          mr_error *err)
{
    const mr_integer_lowering *lowering = mr_op_lowering(call->op)->integer;
    for (int i = 0; lowering && i < call->in_count; i++)
        if (i != lowering->data && i != lowering->weights)
            MR_TRY(mr_load_constant(program, call->node->inputs[i], err));
    return mr_integer_describe(form, call, &program->plan_arena, err);
}

static mr_status lower_codes(mr_program *program, const mr_call *call, mr_error *err)
{
    const bool *done = &program->done[call->node->position];
    mr_integer_form form;
    MR_TRY(describe(&form, program, call, err));
    if (mr_integer_is_layer(&form))
        return lower_form(program, call, &form, err);
    MR_TRY(mr_lower_lookup(program, call, &form, err));
    if (!*done)
        MR_TRY(mr_lower_lookup_concat(program, call, &form, err));
    if (!*done && (form.kind == MR_INTEGER_QUANTISE || form.kind == MR_INTEGER_QUANTISE_DYNAMIC))
        MR_TRY(mr_lower_quantise(program, call, &form, err));
    return MR_OK;
}

mr_status mr_lower_integer(mr_program *program, const mr_node *node, mr_error *err)
{
    mr_call call;
    mr_error ignored;
    if (mr_can_be_tuned(program, node) &&
        mr_program_call(&call, program, node, &program->scratch, &ignored) == MR_OK &&
        has_codes(program, &call) && mr_call_supported(&call, &ignored) == MR_OK)
        MR_TRY(lower_codes(program, &call, err));
    return program->done[node->position] ? MR_OK : fill_operands(program, node, err);
}
