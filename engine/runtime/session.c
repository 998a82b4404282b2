/* A session checks what the caller feeds its program, and plans again when the shapes change. */
#include "engine/runtime/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "engine/graph/state.h"
#include "engine/infer/infer.h"
#include "engine/kernels/host.h"
#include "engine/kernels/isa.h"
#include "engine/op/variables.h"
#include "engine/runtime/program.h"

struct mr_session {
    mr_program program;
    mr_feed *slots; /* the inputs, then the replaceable constants */
    size_t slot_count;
    mr_map slots_by_name;
    mr_feed *feeds; /* in this run, and in the one that was planned for */
    mr_feed *planned;
    size_t planned_count;
    mr_state_pair *updates; /* whose results are returned last, and not to the caller */
    size_t update_count;
};

static mr_status refuse_unsupported(const mr_graph *graph, mr_error *err)
{
    mr_text lines = {0};
    mr_text list = {0};
    mr_graph_unsupported(&lines, graph);
    for (const char *line = mr_text_string(&lines); *line; line += strcspn(line, "\n") + 1)
        mr_text_format(&list, "%s%.*s", list.size ? "; " : "", (int)strcspn(line, "\n"), line);
    mr_status status = MR_OK;
    if (lines.failed || list.failed)
        status = mr_no_memory(err);
    else if (list.size > 0)
        status = mr_fail(err, MR_UNSUPPORTED, "the engine does not support: %s", list.bytes);
    mr_text_free(&lines);
    mr_text_free(&list);
    return status;
}

static mr_status list_updates(mr_session *session, mr_error *err)
{
    const mr_graph *graph = session->program.graph;
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        for (int result = 0; result < node->output_count; result++) {
            const mr_state_pair pair = {node->outputs[result],
                                        mr_node_updates(graph, node, result)};
            if (!pair.input)
                continue;
            if (!mr_arena_grow(&session->program.session_arena, &session->updates,
                               session->update_count, sizeof pair))
                return mr_no_memory(err);
            session->updates[session->update_count++] = pair;
        }
    }
    return MR_OK;
}

static mr_status list_slots(mr_session *session, mr_error *err)
{
    const mr_graph *graph = session->program.graph;
    mr_arena *arena = &session->program.session_arena;
    size_t count = (size_t)graph->main->input_count + session->update_count;
    for (int i = 0; i < graph->tensor_count; i++)
        count += graph->tensors[i]->replaceable;
    session->slots = mr_arena_alloc(arena, count, 3 * sizeof *session->slots);
    if (!session->slots)
        return mr_no_memory(err);
    session->feeds = session->slots + count;
    session->planned = session->feeds + count;

    for (int i = 0; i < graph->main->input_count; i++)
        session->slots[session->slot_count++].tensor = graph->main->inputs[i];
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->replaceable && graph->tensors[i]->block == graph->main)
            session->slots[session->slot_count++].tensor = graph->tensors[i];
    for (mr_feed *slot = session->slots; slot < session->slots + session->slot_count; slot++)
        if (!mr_map_put(&session->slots_by_name, arena, slot->tensor->name, slot))
            return mr_no_memory(err);
    return MR_OK;
}

static mr_status list_returned(mr_session *session, mr_error *err)
{
    mr_program *program = &session->program;
    const mr_block *block = program->graph->main;
    const mr_session_options *options = &program->options;
    program->returned = mr_arena_alloc(
        &program->session_arena,
        (size_t)block->output_count + options->watch_count + session->update_count, sizeof(void *));
    if (!program->returned)
        return mr_no_memory(err);
    for (int i = 0; i < block->output_count; i++)
        program->returned[program->returned_count++] = block->outputs[i];
    for (size_t i = 0; i < options->watch_count; i++) {
        if (options->watch[i]->block != block)
            return mr_fail(err, MR_INVALID,
                           "tensor %s is inside the body of a node and has no single value",
                           options->watch[i]->name);
        program->returned[program->returned_count++] = options->watch[i];
    }
    for (size_t i = 0; i < session->update_count; i++)
        program->returned[program->returned_count++] = session->updates[i].output;
    return MR_OK;
}

static mr_status set_up(mr_session *session, mr_error *err)
{
    mr_program *program = &session->program;
    if (program->options.memory_limit_bytes <= 0)
        program->options.memory_limit_bytes = mr_host_memory_bytes();
    program->runtime.memory_limit_bytes = program->options.memory_limit_bytes;
    program->runtime.float_qdq = program->options.float_qdq;
    program->runtime.run_block = mr_program_run_block;
    program->weights = mr_arena_alloc(&program->session_arena, (size_t)program->graph->tensor_count,
                                      sizeof *program->weights);
    if (!program->weights)
        return mr_no_memory(err);
    MR_TRY(list_updates(session, err));
    MR_TRY(list_slots(session, err));
    MR_TRY(list_returned(session, err));
    return mr_pool_new(&program->runtime.pool, program->options.threads, err);
}

mr_status mr_session_new(mr_session **out, const mr_graph *graph, const mr_session_options *options,
                         mr_error *err)
{
    MR_TRY(mr_isa_check(err));
    MR_TRY(refuse_unsupported(graph, err));
    mr_session *session = calloc(1, sizeof *session);
    if (!session)
        return mr_no_memory(err);
    session->program.graph = session->program.source = graph;
    if (options)
        session->program.options = *options;
    const mr_status status = set_up(session, err);
    if (status == MR_OK)
        *out = session;
    else
        mr_session_free(session);
    return status;
}

void mr_session_free(mr_session *session)
{
    if (!session)
        return;
    mr_program *program = &session->program;
    mr_program_forget_plan(program);
    for (int i = 0; program->weights && i < program->graph->tensor_count; i++)
        mr_array_free(&program->weights[i].loaded);
    mr_pool_free(program->runtime.pool);
    mr_arena_free(&program->scratch);
    mr_arena_free(&program->packed);
    mr_arena_free(&program->session_arena);
    free(session);
}

static bool is_whole(const mr_array *array)
{
    return array->kind == MR_DENSE && array->data && mr_shape_known(&array->shape) &&
           mr_dtype_in(array->dtype, MR_MOVABLE | MR_PACKED) && mr_array_bytes(array) >= 0;
}

static bool has_type(const mr_array *array, const mr_array *type)
{
    if (!is_whole(array) || (type->dtype != MR_DTYPE_UNKNOWN && array->dtype != type->dtype))
        return false;
    if (type->shape.rank >= 0 && array->shape.rank != type->shape.rank)
        return false;
    for (int i = 0; i < type->shape.rank; i++)
        if (type->shape.dims[i] >= 0 && array->shape.dims[i] != type->shape.dims[i])
            return false;
    return true;
}

static bool fits(const mr_array *array, mr_array type)
{
    if (array->kind == MR_NOTHING)
        return type.optional;
    if (array->kind != MR_SEQUENCE || type.kind != MR_SEQUENCE)
        return type.kind == MR_DENSE && has_type(array, &type);
    /* ONNX's own tests give sequences whose items are not of the declared shape. */
    type.shape.rank = MR_UNKNOWN;
    for (int64_t i = 0; i < array->item_count; i++)
        if (!has_type(&array->items[i], &type) || array->items[i].dtype != array->items[0].dtype)
            return false;
    return true;
}

static mr_status accept(mr_feed *slot, const mr_array *array, mr_error *err)
{
    const mr_tensor *tensor = slot->tensor;
    const mr_array *type =
        tensor->replaceable && tensor->declared ? tensor->declared : &tensor->value;
    if (!fits(array, *type))
        return mr_fail(err, MR_INVALID, "input %s is %s, but the model takes %s", tensor->name,
                       mr_array_label(array).text, mr_array_label(type).text);
    slot->array = *array;
    slot->array.owned = false;
    slot->array.optional = false;
    if (array->kind != MR_DENSE) {
        slot->array.dtype = array->item_count > 0 ? array->items[0].dtype : type->dtype;
        slot->array.shape.rank = MR_UNKNOWN;
    }
    return MR_OK;
}

static bool is_empty_slot(const mr_feed *slot)
{
    return slot->array.kind == MR_OPAQUE;
}

/* Lists what the caller gave in `session->feeds`, in the order of the slots. */
static mr_status gather_inputs(size_t *count, mr_session *session, const mr_tensor_map *inputs,
                               mr_error *err)
{
    for (size_t i = 0; i < session->slot_count; i++)
        session->slots[i].array.kind = MR_OPAQUE;
    for (size_t i = 0; inputs && i < inputs->count; i++) {
        mr_feed *slot = mr_map_get(&session->slots_by_name, inputs->items[i].name);
        if (!slot)
            return mr_fail(err, MR_INVALID, "the model has no input named %s",
                           inputs->items[i].name);
        if (!is_empty_slot(slot))
            return mr_fail(err, MR_INVALID, "input %s is given twice", slot->tensor->name);
        MR_TRY(accept(slot, &inputs->items[i].array, err));
    }
    *count = 0;
    for (mr_feed *slot = session->slots; slot < session->slots + session->slot_count; slot++) {
        if (is_empty_slot(slot) && slot->tensor->value.optional)
            MR_TRY(accept(slot, &(mr_array){.kind = MR_NOTHING}, err));
        if (!is_empty_slot(slot))
            session->feeds[(*count)++] = *slot;
        else if (!slot->tensor->replaceable)
            return mr_fail(err, MR_INVALID, "input %s (%s) is missing", slot->tensor->name,
                           mr_array_label(&slot->tensor->value).text);
    }
    return MR_OK;
}

/* A constant that is updated is fed, so that nothing is folded from its first value. */
static mr_status feed_updated(size_t *count, mr_session *session, mr_tensor_map *variables,
                              mr_error *err)
{
    for (size_t i = 0; i < session->update_count; i++) {
        const mr_tensor *constant = session->updates[i].input;
        size_t place = 0;
        MR_TRY(mr_variable_find(&place, variables, constant->name, err));
        mr_array *variable = &variables->items[place].array;
        if (variable->kind == MR_NOTHING)
            MR_TRY(mr_tensor_load(variable, constant, err));
        mr_feed *feed = &session->feeds[(*count)++];
        feed->tensor = constant;
        MR_TRY(accept(feed, variable, err));
    }
    return MR_OK;
}

static mr_status keep_updated(mr_tensor_map *outputs, const mr_session *session,
                              mr_tensor_map *variables, mr_error *err)
{
    const size_t first = outputs->count - session->update_count;
    for (size_t i = 0; i < session->update_count; i++) {
        size_t place = 0;
        MR_TRY(mr_variable_find(&place, variables, session->updates[i].input->name, err));
        const mr_array old = variables->items[place].array;
        variables->items[place].array = outputs->items[first + i].array;
        outputs->items[first + i].array = old;
    }
    mr_tensor_map_truncate(outputs, first);
    return MR_OK;
}

static bool is_planned_for(const mr_session *session, size_t count)
{
    if (!session->program.values || count != session->planned_count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const mr_feed *now = &session->feeds[i];
        const mr_feed *then = &session->planned[i];
        if (now->tensor != then->tensor || now->array.kind != then->array.kind ||
            now->array.dtype != then->array.dtype ||
            (now->array.kind == MR_DENSE && !mr_shape_same(&now->array.shape, &then->array.shape)))
            return false;
    }
    return true;
}

mr_status mr_session_run(mr_tensor_map *outputs, mr_session *session, const mr_tensor_map *inputs,
                         mr_error *err)
{
    mr_tensor_map variables = {0};
    const mr_status status = mr_session_step(outputs, session, inputs, &variables, err);
    mr_tensor_map_free(&variables);
    return status;
}

mr_status mr_session_step(mr_tensor_map *outputs, mr_session *session, const mr_tensor_map *inputs,
                          mr_tensor_map *variables, mr_error *err)
{
    mr_program *program = &session->program;
    size_t count;
    MR_TRY(gather_inputs(&count, session, inputs, err));
    MR_TRY(feed_updated(&count, session, variables, err));
    program->runtime.variables = variables;
    program->runtime.deadline = mr_deadline_after(program->options.timeout_seconds);
    mr_budget budget = {program->runtime.deadline, program->options.memory_limit_bytes,
                        .used_bytes = mr_program_held_bytes(program)};
    mr_budget_use(&budget);
    const size_t earlier = outputs->count;
    const fenv_t mode = mr_standard_float_mode();
    mr_status status = MR_OK;
    if (!is_planned_for(session, count)) {
        memcpy(session->planned, session->feeds, count * sizeof *session->feeds);
        session->planned_count = count;
        status = mr_program_plan(program, session->feeds, count, err);
    }
    if (status == MR_OK)
        status = mr_program_run(outputs, program, session->feeds, count, err);
    if (status == MR_OK)
        status = keep_updated(outputs, session, variables, err);
    (void)fesetenv(&mode);
    status = mr_budget_end(status, err);
    if (status != MR_OK)
        mr_tensor_map_truncate(outputs, earlier);
    return status;
}

const mr_step_profile *mr_session_profile(size_t *count, const mr_session *session)
{
    const mr_program *program = &session->program;
    *count = 0;
    while (program->profile && *count < (size_t)program->current->count &&
           program->profile[*count].node)
        ++*count;
    return program->profile;
}

int64_t mr_session_arena_bytes(const mr_session *session)
{
    return session->program.current ? session->program.current->arena_bytes : 0;
}

bool mr_session_placement(mr_placement *out, const mr_session *session, const mr_tensor *tensor)
{
    const mr_program *program = &session->program;
    const mr_view *view = program->values ? mr_plan_of(program, tensor)->view : NULL;
    if (!view)
        return false;
    const mr_buffer *buffer = mr_buffer_root(view->buffer);
    if (buffer->kind != MR_BUFFER_ARENA || buffer->block_plan != program->current)
        return false;
    const int owner = buffer->tensor->id;
    *out = (mr_placement){
        .owner = owner < program->source->tensor_count ? program->source->tensors[owner] : tensor,
        .offset = buffer->offset_bytes,
        .size_bytes = buffer->size_bytes,
        .first_step = buffer->first,
        .last_step = buffer->last};
    return true;
}
