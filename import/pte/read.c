/* The methods of a program, with their inputs, state and outputs. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/entry.h"
#include "import/pte/pte.h"
#include "import/pte/reader.h"

/* A dimension that the file gives only a bound for is a symbol such as input_0_dim_1_max_128. */
#define BOUND_MARK "_max_"

static void mention(mr_pte_reader *r, mr_pte_indices indices, int at)
{
    for (int i = 0; i < indices.count && mr_flat_spend(&r->program.flat, 1); i++)
        if (indices.items[i] >= 0) {
            r->variables[indices.items[i]].last_mention = at;
            mention(r, r->method.values[indices.items[i]].list, at);
        }
}

static void survey(mr_pte_reader *r)
{
    const mr_pte_method *method = &r->method;
    for (int at = 0; mr_pte_ok(r) && at < method->instruction_count; at++) {
        const mr_pte_instruction *instruction = &method->instructions[at];
        mention(r, instruction->arguments, at);
        if (instruction->action == MR_PTE_JUMP_IF_FALSE && instruction->destination < at)
            r->loop_ends[instruction->destination] = at;
        if (instruction->action > MR_PTE_MOVE)
            continue;
        const mr_pte_indices results = mr_pte_returned(method, instruction);
        for (int i = 0; i < results.count; i++)
            r->variables[results.items[i]].computed = true;
    }
    mention(r, method->outputs, method->instruction_count);
}

static void add_arenas(mr_pte_reader *r)
{
    mr_plan *plan = r->plan;
    r->first_arena = (int)plan->arena_count;
    for (int64_t i = 1; i < r->method.arenas.count && mr_pte_ok(r); i++) {
        const char *name =
            mr_arena_format(&plan->arena, "arena %" PRId64 "%s%s", i, r->entry->owner ? " of " : "",
                            r->entry->owner ? r->method.name : "");
        if (mr_pte_check(r, name && mr_arena_grow(&plan->arena, &plan->arenas, plan->arena_count,
                                                  sizeof *plan->arenas)))
            plan->arenas[plan->arena_count++] = (mr_plan_arena){
                name, mr_flat_signed(&r->program.flat, r->method.arenas.at + 8 * i, 8)};
    }
}

/* State is numbered before the inputs. Without any, it is before all that is computed, but for
 * what is updated in place. */
static int end_of_state(const mr_pte_reader *r)
{
    const mr_pte_method *method = &r->method;
    int end = method->inputs.count ? method->inputs.items[0] : method->value_count;
    for (int at = 0; method->inputs.count == 0 && at < method->instruction_count; at++) {
        const mr_pte_instruction *call = &method->instructions[at];
        const mr_pte_indices results = mr_pte_returned(method, call);
        if (call->action <= MR_PTE_MOVE && !mr_pte_is_in_place(call) && results.count > 0 &&
            results.items[0] < end)
            end = results.items[0];
    }
    return end;
}

static void add_state(mr_pte_reader *r, int index)
{
    const mr_tensor *tensor = mr_pte_stored(r, index);
    if (!tensor || !mr_pte_check(r, mr_arena_grow(&r->program.arena, &r->states, r->state_count,
                                                  sizeof *r->states)))
        return;
    r->states[r->state_count++] = (mr_pte_state){tensor, r->method.values[index].tensor->name};
    r->facts[tensor->id].lasting = tensor;
    r->plan->entries[r->facts[tensor->id].entry].kept = true;
    mr_pte_occupy(r, index, index);
}

/* State that the caller allocates has no place, and is told from a constant by its name. */
static bool may_be_state(const mr_pte_tensor *stored)
{
    return stored && stored->size_bytes > 0 &&
           (stored->place.arena || (*stored->name && !stored->external));
}

static void add_states(mr_pte_reader *r)
{
    const int end = end_of_state(r);
    for (int index = 0; index < end && mr_pte_ok(r); index++) {
        mr_tensor *base = NULL;
        if (may_be_state(r->method.values[index].tensor) &&
            (r->method.inputs.count > 0 || mr_pte_base_of(r, index, &base) < 0))
            add_state(r, index);
    }
}

static mr_array input_type(mr_pte_reader *r, const char *name, const mr_pte_tensor *stored)
{
    mr_array type = stored->type;
    for (int axis = 0; stored->dynamic && axis < type.shape.rank; axis++) {
        int64_t *size = &type.shape.dims[axis];
        const char *symbol = mr_arena_format(&r->program.arena, "%s_dim_%d" BOUND_MARK "%" PRId64,
                                             name, axis, *size);
        if (*size > 1)
            mr_pte_check(r, symbol && (*size = mr_graph_symbol(r->graph, symbol)) != MR_UNKNOWN);
    }
    return type;
}

static int64_t bound_of(const char *symbol)
{
    const char *mark = strstr(symbol, BOUND_MARK);
    return mark ? strtoll(mark + strlen(BOUND_MARK), NULL, 10) : 1;
}

/* Any other input than a tensor was frozen by the export, and must have its stored value. */
static void add_input(mr_pte_reader *r, int slot, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    const char *name = mr_arena_format(&r->program.arena, "input_%d", slot);
    if (!stored || !mr_pte_check(r, name))
        return;
    const mr_array type = input_type(r, name, stored);
    mr_tensor *tensor = mr_pte_tensor_named(r, name, &type);
    if (!tensor || !mr_pte_check(r, mr_graph_add_input(r->graph, r->entry, tensor)))
        return;
    const bool callers = !stored->place.arena;
    r->facts[tensor->id].lasting = callers ? tensor : NULL;
    mr_pte_plan(r, tensor, stored, (mr_plan_entry){.placing = MR_PLACING_GIVEN, .kept = callers});
    mr_pte_bind(r, index, tensor);
    mr_pte_occupy(r, index, index);
}

static void add_output(mr_pte_reader *r, int slot, int index)
{
    const mr_pte_value *value = &r->method.values[index];
    if (!value->tensor && !mr_pte_is_scalar(value))
        return;
    mr_tensor *tensor = mr_pte_use(r, index);
    const char *name = mr_arena_format(&r->graph->arena, "output_%d", slot);
    if (!mr_pte_check(r, name) || !tensor)
        return;
    if (tensor->role == MR_ROLE_RESULT && !r->facts[tensor->id].lasting &&
        strncmp(tensor->name, "output_", strlen("output_")) != 0) {
        tensor->name = name;
    } else {
        mr_tensor *base = tensor;
        tensor = mr_pte_tensor_named(r, name, base->declared);
        mr_pte_added_node(r, "alias", base, tensor);
        mr_pte_plan(r, tensor, NULL, (mr_plan_entry){.placing = MR_PLACING_REFERENCE});
    }
    if (mr_pte_ok(r))
        mr_pte_check(r, mr_graph_add_output(r->graph, r->entry, tensor));
}

/* The last node to write some state tells the engine that its result is the next run's. */
static void note_update(mr_pte_reader *r, const mr_tensor *initial)
{
    const mr_tensor *newest = r->facts[initial->id].lasting;
    mr_node *node = newest->producer;
    if (newest == initial || !mr_pte_ok(r))
        return;
    const mr_bytes name = {initial->name, strlen(initial->name)};
    mr_attr *updates = mr_graph_add_attr(r->graph, node, "updates", MR_ATTR_STRINGS);
    if (updates) {
        updates->strings = mr_arena_copy(&r->graph->arena, &name, sizeof name);
        updates->count = 1;
    }
    mr_pte_check(r, updates && updates->strings);
}

static mr_status read_body(mr_pte_reader *r)
{
    mr_flat *flat = &r->program.flat;
    const mr_pte_method *method = &r->method;
    r->variables =
        mr_flat_allocate(flat, &r->program.arena, method->value_count, sizeof *r->variables);
    r->loop_ends =
        mr_flat_allocate(flat, &r->program.arena, method->instruction_count, sizeof *r->loop_ends);
    MR_TRY(flat->status);
    r->undo = (mr_pte_bindings){0};
    r->occupants = (mr_map){0};
    r->newest = 0;
    survey(r);
    add_arenas(r);
    const size_t first_entry = r->plan->count;
    const size_t first_state = r->state_count;
    add_states(r);
    for (int i = 0; i < method->inputs.count; i++)
        add_input(r, i, method->inputs.items[i]);
    MR_TRY(flat->status);
    mr_pte_read_instructions(r, 0, method->instruction_count);
    if (flat->status != MR_OK)
        return mr_fail_in(flat->err, flat->status, "instruction %d", r->at);
    for (size_t i = first_state; i < r->state_count; i++)
        note_update(r, r->states[i].initial);
    for (int i = 0; i < method->outputs.count; i++)
        add_output(r, i, method->outputs.items[i]);
    mr_pte_explain_unread(r, first_entry);
    return flat->status;
}

static mr_status read_method(mr_pte_reader *r, int64_t index, bool is_main)
{
    mr_graph *graph = r->graph;
    mr_status status = mr_pte_read_method(&r->method, &r->program, index);
    if (status == MR_OK) {
        r->block = r->entry = is_main ? graph->main : mr_graph_add_entry(graph, r->method.name);
        const bool named =
            r->entry && (r->entry->name = mr_arena_string(&graph->arena, r->method.name)) != NULL;
        status = named ? read_body(r) : mr_no_memory(r->program.flat.err);
    }
    return status == MR_OK
               ? MR_OK
               : mr_fail_in(r->program.flat.err, status, "method '%.100s'", r->method.name);
}

mr_status mr_pte_read(mr_pte_reader *r, mr_graph *graph, mr_plan *plan, mr_stream *stream,
                      mr_error *err)
{
    *r = (mr_pte_reader){.graph = graph, .plan = plan};
    MR_TRY(mr_pte_open(&r->program, stream, err));
    const int64_t count = r->program.methods.count;
    int64_t main = 0;
    for (int64_t i = 0; i < count && mr_pte_ok(r); i++)
        if (strcmp(mr_pte_method_name(&r->program, i), "forward") == 0)
            main = i;
    MR_TRY(read_method(r, main, true));
    for (int64_t i = 0; i < count; i++)
        if (i != main)
            MR_TRY(read_method(r, i, false));
    return MR_OK;
}

bool mr_pte_is_unwritten(const mr_pte_reader *r, const mr_pte_state *state)
{
    for (const mr_pte_state *other = r->states; other && other < r->states + r->state_count;
         other++)
        if (r->facts[other->initial->id].lasting != other->initial &&
            (other == state || (*state->name && strcmp(other->name, state->name) == 0)))
            return false;
    return true;
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    mr_pte_reader r;
    mr_plan plan = {0};
    const mr_status status = mr_pte_read(&r, graph, &plan, source->files[0].stream, err);
    for (size_t i = 0; status == MR_OK && observer && i < r.state_count; i++)
        if (mr_pte_is_unwritten(&r, &r.states[i]))
            mr_notice(observer,
                      "%s: nothing is seen to write the state %s; if the model updates that "
                      "buffer, the exporter may have left out the copy back",
                      path, r.states[i].initial->name);
    mr_arena_free(&r.program.arena);
    mr_plan_free(&plan);
    return status;
}

static bool recognise(const mr_sniff *sniff)
{
    const uint8_t *version = sniff->head + MR_PTE_IDENTIFIER_AT + 2;
    return mr_sniff_has(sniff, MR_PTE_IDENTIFIER_AT, "ET") && version[0] >= '0' &&
           version[0] <= '9' && version[1] >= '0' && version[1] <= '9';
}

const mr_format mr_pte_format = {
    .name = "pte",
    .extension = ".pte",
    .target = "executorch",
    .domain = MR_PTE_DOMAIN,
    .recognise = recognise,
    .read = read_file,
    .write = mr_pte_write,
    .embedded_plan = mr_pte_embedded_plan,
    .gaps = mr_pte_gaps,
    .default_size = bound_of,
};
