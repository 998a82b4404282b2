/* The step that any node can be: its operator's own kernel, on dense arrays. The shape rule runs
 * again each time, now with all data, so the same step serves shapes that were not planned. */
#include "base/checked.h"
#include "engine/runtime/program.h"

enum {
    /* Each reader prepares a copy of its own, so a weight with more than this stays as it is. */
    MAX_PREPARED_COPIES = 2
};

/* An array whose data the step sets from an address before it runs. */
typedef struct binding {
    mr_array *value;
    mr_address address;
} binding;

typedef struct result_binding {
    const mr_array *planned; /* what later steps rely on, or NULL */
    mr_address address;      /* its buffer is NULL unless it is in the arena */
} result_binding;

typedef struct plain_work {
    mr_call call;
    binding *operands;
    int operand_count;
    result_binding *results;
} plain_work;

static mr_status check_as_planned(const plain_work *work, int slot, mr_error *err)
{
    const mr_array *planned = work->results[slot].planned;
    const mr_array *result = work->call.out[slot];
    if (!planned || !result ||
        (result->kind == MR_DENSE && result->dtype == planned->dtype &&
         mr_shape_same(&result->shape, &planned->shape)))
        return MR_OK;
    return mr_fail(err, MR_INVALID, "result %d is %s, where its operands implied %s", slot,
                   mr_array_label(result).text, mr_array_label(planned).text);
}

static mr_status bind_results(const plain_work *work, const mr_program *program, mr_error *err)
{
    int64_t heap_bytes = 0;
    for (int i = 0; i < work->call.out_count; i++) {
        mr_array *result = work->call.out[i];
        if (!result)
            continue;
        if (work->results[i].address.buffer) {
            MR_TRY(check_as_planned(work, i, err));
            result->data = mr_at(work->results[i].address);
        } else if (result->kind == MR_DENSE && mr_shape_known(&result->shape)) {
            const int64_t bytes = mr_array_bytes(result);
            if (bytes < 0 || !mr_add(&heap_bytes, heap_bytes, bytes))
                heap_bytes = MR_UNKNOWN;
            MR_TRY(mr_check_memory(program, heap_bytes, mr_array_label(result).text, err));
        }
    }
    return MR_OK;
}

static mr_status run_plain(void *context, mr_program *program, mr_error *err)
{
    plain_work *work = context;
    mr_call *call = &work->call;
    for (int i = 0; i < work->operand_count; i++)
        work->operands[i].value->data = mr_at(work->operands[i].address);
    MR_TRY(mr_call_supported(call, err));
    MR_TRY(mr_call_infer(call, err));
    MR_TRY(bind_results(work, program, err));
    const mr_session_options *options = &program->options;
    MR_TRY(options->run_node ? options->run_node(options->run_node_context, call, err)
                             : mr_call_run(call, err));
    for (int i = 0; i < call->out_count; i++)
        program->heap_bytes += call->out[i] ? mr_held_bytes(call->out[i]) : 0;
    for (int i = 0; i < call->out_count; i++)
        MR_TRY(check_as_planned(work, i, err));
    return MR_OK;
}

/* The steps of the bodies reset the program's scratch arena, so their owner has another. */
static mr_status run_with_bodies(void *context, mr_program *program, mr_error *err)
{
    plain_work *work = context;
    mr_arena scratch = {0};
    work->call.scratch = &scratch;
    const mr_status status = run_plain(work, program, err);
    work->call.scratch = NULL;
    mr_arena_free(&scratch);
    return status;
}

static bool all_planned(const mr_program *program, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && !mr_is_planned(program, tensors[i]))
            return false;
    return true;
}

static bool worth_preparing(const mr_program *program, const mr_call *call)
{
    const mr_node *node = call->node;
    if (!call->op->prepare || program->options.run_node || mr_call_widens(call) ||
        !all_planned(program, node->inputs, node->input_count) ||
        !all_planned(program, node->outputs, node->output_count))
        return false;
    for (int i = 0; i < call->in_count; i++) {
        const mr_tensor_plan *plan = call->in[i] ? mr_plan_of(program, node->inputs[i]) : NULL;
        if (plan && plan->constant && plan->reader_count > MAX_PREPARED_COPIES &&
            mr_array_bytes(call->in[i]) > MR_SMALL_WEIGHT_BYTES)
            return false;
    }
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i] && mr_shape_count(&call->out[i]->shape) > 0)
            return true;
    return false;
}

static mr_status prepare(uint32_t *absorbed, mr_program *program, mr_call *call, mr_error *err)
{
    *absorbed = 0;
    if (!worth_preparing(program, call))
        return MR_OK;
    MR_TRY(mr_call_supported(call, err));
    MR_TRY(mr_load_operands(program, call->node, err));
    return call->op->prepare(&call->state, absorbed, call, &program->plan_arena, err);
}

static bool needs_view(const mr_program *program, const mr_node *node, int slot, uint32_t absorbed)
{
    const mr_tensor *tensor = node->inputs[slot];
    return tensor &&
           (!mr_plan_of(program, tensor)->constant || slot >= 32 || !(absorbed >> slot & 1));
}

static mr_status bind_operands(plain_work *work, mr_program *program, uint32_t absorbed,
                               mr_error *err)
{
    const mr_node *node = work->call.node;
    /* Copies are steps of their own, so they are all added before this step's uses are noted. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < node->input_count; i++) {
            if (!needs_view(program, node, i, absorbed))
                continue;
            const mr_tensor *tensor = node->inputs[i];
            mr_view *view;
            MR_TRY(mr_view_in_format(&view, program, node, tensor, MR_ROW_MAJOR, err));
            if (pass == 0)
                continue;
            const binding operand = {mr_value(program, tensor), mr_use_view(program, view)};
            if (view->buffer->holder != operand.value)
                work->operands[work->operand_count++] = operand;
        }
    }
    return MR_OK;
}

static mr_status make_result_views(plain_work *work, mr_program *program, mr_error *err)
{
    const mr_node *node = work->call.node;
    const bool in_arena = !program->folding && !mr_node_has_bodies(node) &&
                          all_planned(program, node->inputs, node->input_count);
    for (int i = 0; i < work->call.out_count; i++) {
        const mr_tensor *result = node->outputs[i];
        if (!result)
            continue;
        const bool planned = mr_is_planned(program, result);
        mr_view *view = planned && in_arena ? mr_new_view(program, result, MR_ROW_MAJOR)
                                            : mr_held_view(program, result, MR_BUFFER_HEAP);
        if (planned)
            work->results[i].planned =
                mr_arena_copy(&program->plan_arena, mr_value(program, result), sizeof(mr_array));
        if (!view || (planned && !work->results[i].planned))
            return mr_no_memory(err);
        mr_plan_of(program, result)->view = view;
        const mr_address address = mr_use_view(program, view);
        if (planned && in_arena)
            work->results[i].address = address;
    }
    return MR_OK;
}

/* An operand of the result's own size may be overwritten unless another operand is a different view
 * of its buffer. Only the first two are read before anything is written. */
static void offer_operands(mr_step *step, const plain_work *work)
{
    const mr_call *call = &work->call;
    if (!(call->op->flags & MR_OP_ELEMENTWISE) || !work->results[0].address.buffer ||
        call->out_count > 1 || call->in_count > 2)
        return;
    step->result = work->results[0].address.buffer;
    const binding *operands = work->operands;
    if (work->operand_count == 2 && operands[0].address.buffer == operands[1].address.buffer &&
        operands[0].value != operands[1].value)
        return;
    int count = 0;
    for (int i = 0; i < work->operand_count; i++)
        if (operands[i].value->dtype == call->out[0]->dtype &&
            mr_shape_count(&operands[i].value->shape) == mr_shape_count(&call->out[0]->shape))
            step->reusable[count++] = operands[i].address.buffer;
}

mr_status mr_lower_plain(mr_program *program, const mr_node *node, mr_error *err)
{
    mr_arena *arena = &program->plan_arena;
    plain_work *work = mr_arena_alloc(arena, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    work->operands = mr_arena_alloc(arena, (size_t)node->input_count, sizeof(binding));
    work->results = mr_arena_alloc(arena, (size_t)node->output_count, sizeof(result_binding));
    if (!work->operands || !work->results)
        return mr_no_memory(err);
    MR_TRY(mr_program_call(&work->call, program, node, arena, err));

    uint32_t absorbed;
    MR_TRY(prepare(&absorbed, program, &work->call, err));
    MR_TRY(bind_operands(work, program, absorbed, err));
    MR_TRY(mr_lower_bodies(program, node, err));
    MR_TRY(make_result_views(work, program, err));
    mr_step step = {.node = node,
                    .kernel = work->call.op->name,
                    .run = mr_node_has_bodies(node) ? run_with_bodies : run_plain,
                    .work = work};
    if (!program->options.run_node)
        offer_operands(&step, work);
    return mr_add_step(program, &step, err);
}
