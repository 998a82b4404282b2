/* The tensor that each value stands for: constants, results, and views without an instruction.
 *
 * A reshape of fixed size has no instruction. It is a value that nothing writes, with the place of
 * its base. Values are numbered in the order of the graph, so the base is whatever was last put in
 * exactly those bytes before the view got its number. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/pte/reader.h"

enum {
    ONNX_OPSET = 21,
    KEY_BYTES = 80,
    /* A small file can ask for any amount of state without an initial value. */
    MAX_ZERO_BYTES = 1 << 30
};

typedef struct occupant {
    int index;
    int since;
    mr_tensor *tensor;
    const mr_block *block;
    struct occupant *earlier;
} occupant;

bool mr_pte_check(mr_pte_reader *r, bool done)
{
    if (!done)
        mr_flat_fail(&r->program.flat, MR_NO_MEMORY, "out of memory");
    return mr_pte_ok(r);
}

mr_node *mr_pte_node(mr_pte_reader *r, const char *domain, const char *op,
                     mr_tensor *const *operands, int count, int result_count)
{
    mr_node *node =
        mr_pte_ok(r) ? mr_graph_add_node(r->graph, r->block, op, count, result_count) : NULL;
    if (!node || !(node->domain = mr_arena_string(&r->graph->arena, domain))) {
        mr_pte_check(r, false);
        return NULL;
    }
    node->opset = *domain ? 1 : ONNX_OPSET;
    for (int i = 0; i < count; i++)
        node->inputs[i] = operands[i];
    return node;
}

mr_node *mr_pte_added_node(mr_pte_reader *r, const char *op, mr_tensor *self, mr_tensor *result)
{
    mr_node *node = mr_pte_node(r, "aten", op, &self, self != NULL, 1);
    if (!node || !result)
        return NULL;
    node->added = true;
    node->name = result->name;
    node->outputs[0] = result;
    result->producer = node;
    const bool done =
        mr_graph_add_string(r->graph, node, "result_type", mr_dtype_name(result->declared->dtype));
    mr_attr *names = mr_graph_add_attr(r->graph, node, "operands", MR_ATTR_STRINGS);
    static const mr_bytes only = {"self", sizeof "self" - 1};
    if (names) {
        names->strings = &only;
        names->count = self != NULL;
    }
    return mr_pte_check(r, done && names) ? node : NULL;
}

mr_tensor *mr_pte_tensor_named(mr_pte_reader *r, const char *name, const mr_array *type)
{
    mr_graph *graph = r->graph;
    mr_tensor *tensor = mr_pte_ok(r) && name &&
                                mr_arena_grow(&r->program.arena, &r->facts,
                                              (size_t)graph->tensor_count, sizeof *r->facts)
                            ? mr_graph_add_tensor(graph, r->block, name)
                            : NULL;
    if (!tensor || (type && !mr_graph_declare(graph, tensor, type))) {
        mr_pte_check(r, false);
        return NULL;
    }
    tensor->span = (mr_span){tensor->id, 1};
    r->facts[tensor->id] = (mr_pte_facts){.entry = -1, .storage = tensor->id};
    return tensor;
}

static mr_array type_of(const mr_pte_value *value)
{
    if (!value->tensor)
        return (mr_array){.dtype = value->tag == MR_PTE_INT    ? MR_I64
                                   : value->tag == MR_PTE_BOOL ? MR_BOOL
                                                               : MR_F64};
    mr_array type = value->tensor->type;
    for (int axis = 0; value->tensor->dynamic && axis < type.shape.rank; axis++)
        type.shape.dims[axis] = MR_UNKNOWN;
    return type;
}

static const char *next_name(mr_pte_reader *r, int index)
{
    mr_arena *arena = &r->program.arena;
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    const int definition = r->variables[index].definitions++;
    const char *name =
        mr_arena_format(arena, "%s%svalue_%d%s%s", r->entry->owner ? r->method.name : "",
                        r->entry->owner ? "." : "", index, stored && *stored->name ? "_" : "",
                        stored ? stored->name : "");
    return name && definition ? mr_arena_format(arena, "%s.%d", name, definition) : name;
}

mr_tensor *mr_pte_new(mr_pte_reader *r, int index)
{
    const mr_pte_value *value = &r->method.values[index];
    if (!value->tensor && !mr_pte_is_scalar(value))
        mr_flat_fail(&r->program.flat, MR_INVALID, "value %d is neither a tensor nor a number",
                     index);
    const mr_array type = type_of(value);
    return mr_pte_tensor_named(r, next_name(r, index), &type);
}

void mr_pte_append(mr_pte_reader *r, mr_pte_bindings *list, int index, mr_tensor *tensor)
{
    if (mr_flat_spend(&r->program.flat, sizeof *list->items) &&
        mr_pte_check(
            r, mr_arena_grow(&r->program.arena, &list->items, list->count, sizeof *list->items)))
        list->items[list->count++] = (mr_pte_binding){index, tensor};
}

void mr_pte_bind(mr_pte_reader *r, int index, mr_tensor *tensor)
{
    mr_pte_variable *variable = &r->variables[index];
    mr_pte_append(r, &r->undo, index, variable->tensor);
    variable->tensor = tensor;
    variable->on_demand = false;
}

void mr_pte_plan(mr_pte_reader *r, mr_tensor *tensor, const mr_pte_tensor *stored,
                 mr_plan_entry entry)
{
    if (!mr_pte_ok(r))
        return;
    mr_pte_facts *facts = &r->facts[tensor->id];
    const mr_pte_place place = stored ? stored->place : (mr_pte_place){0};
    entry.tensor = tensor->name;
    entry.of = tensor;
    entry.arena = place.arena ? r->first_arena + place.arena - 1 : -1;
    entry.offset = place.offset;
    entry.size_bytes = stored ? stored->size_bytes : 0;
    facts->entry = (int)r->plan->count;
    facts->place = place;
    facts->size_at = r->method.arenas.at + 8 * (int64_t)place.arena;
    mr_pte_check(r, mr_plan_add(r->plan, entry));
}

static void write_key(char *key, const mr_pte_tensor *tensor)
{
    snprintf(key, KEY_BYTES, "%d %" PRId64 " %" PRId64 " %d", tensor->place.arena,
             tensor->place.offset, tensor->size_bytes, (int)tensor->type.dtype);
}

void mr_pte_occupy(mr_pte_reader *r, int index, int since)
{
    mr_arena *arena = &r->program.arena;
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    if (!mr_pte_ok(r) || !stored || !stored->place.arena)
        return;
    char *key = mr_arena_alloc(arena, KEY_BYTES, 1);
    occupant *next = mr_arena_alloc(arena, 1, sizeof *next);
    if (key && next) {
        write_key(key, stored);
        *next = (occupant){index, since, r->variables[index].tensor, r->block,
                           mr_map_get(&r->occupants, key)};
    }
    mr_pte_check(r, key && next && mr_map_put(&r->occupants, arena, key, next));
}

static bool is_open(const mr_pte_reader *r, const mr_block *block)
{
    const mr_block *open = r->block;
    while (open != block && open != r->entry)
        open = open->owner->block;
    return open == block;
}

int mr_pte_base_of(mr_pte_reader *r, int index, mr_tensor **tensor)
{
    char key[KEY_BYTES];
    write_key(key, r->method.values[index].tensor);
    for (const occupant *o = mr_map_get(&r->occupants, key);
         o && mr_flat_spend(&r->program.flat, 1); o = o->earlier)
        if (o->since < index && is_open(r, o->block)) {
            *tensor = o->tensor;
            return o->index;
        }
    return -1;
}

static void add_list(mr_pte_reader *r, mr_node *node, const char *name, const mr_shape *list)
{
    mr_pte_check(r, node && mr_graph_add_ints(r->graph, node, name, MR_ATTR_INTS, list->dims,
                                              (size_t)list->rank));
}

static void set_weight(mr_pte_reader *r, mr_tensor *tensor, const mr_array *type,
                       const mr_weight *weight)
{
    mr_flat *flat = &r->program.flat;
    if (mr_pte_ok(r))
        flat->status =
            mr_graph_set_weight(r->graph, tensor, type->dtype, &type->shape, weight, flat->err);
}

static bool is_permuted(const mr_pte_tensor *stored)
{
    for (int axis = 0; axis < stored->type.shape.rank; axis++)
        if (stored->order[axis] != axis)
            return true;
    return false;
}

/* Weights are row-major, so one in another order is stored as it lies, and permuted. */
static void add_data(mr_pte_reader *r, mr_tensor *tensor, const mr_pte_tensor *stored)
{
    const mr_weight weight = {.size_bytes = stored->size_bytes,
                              .stream = r->program.flat.stream,
                              .offset = stored->data_at};
    mr_array in_memory = stored->type;
    mr_shape back = {.rank = in_memory.shape.rank};
    for (int axis = 0; axis < back.rank; axis++) {
        in_memory.shape.dims[axis] = stored->type.shape.dims[stored->order[axis]];
        back.dims[stored->order[axis]] = axis;
    }
    mr_tensor *data = tensor;
    if (is_permuted(stored)) {
        data = mr_pte_tensor_named(r, mr_arena_format(&r->program.arena, "%s.stored", tensor->name),
                                   NULL);
        add_list(r, mr_pte_added_node(r, "permute_copy", data, tensor), "dims", &back);
    }
    set_weight(r, data, &in_memory, &weight);
}

static mr_status read_zeros(void *out, mr_stream *stream, int64_t offset, size_t size,
                            mr_error *err)
{
    (void)stream, (void)offset, (void)err;
    memset(out, 0, size);
    return MR_OK;
}

static void add_zeros(mr_pte_reader *r, mr_tensor *tensor, const mr_pte_tensor *stored)
{
    static mr_stream zeros = {"zeros", MAX_ZERO_BYTES, read_zeros, NULL};
    r->zero_bytes += stored->size_bytes;
    set_weight(r, tensor, &stored->type,
               &(mr_weight){.size_bytes = stored->size_bytes, .stream = &zeros});
}

/* A node that cannot be run, which stands for contents that the file does not give. */
static void add_unknown(mr_pte_reader *r, const char *op, mr_tensor *tensor)
{
    mr_node *node = mr_pte_added_node(r, op, NULL, tensor);
    if (node)
        node->domain = MR_PTE_DOMAIN;
}

mr_tensor *mr_pte_stored(mr_pte_reader *r, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    mr_tensor *tensor = mr_pte_new(r, index);
    if (!tensor)
        return NULL;
    if (stored->external)
        add_unknown(r, "weight_in_a_ptd_file", tensor);
    else if (stored->data_at && stored->place.arena && is_permuted(stored))
        add_unknown(r, "permuted_state", tensor); /* only a constant is carried from run to run */
    else if (stored->data_at)
        add_data(r, tensor, stored);
    else if (stored->size_bytes > MAX_ZERO_BYTES - r->zero_bytes)
        add_unknown(r, "large_state", tensor);
    else
        add_zeros(r, tensor, stored);
    mr_pte_plan(r, tensor, stored,
                (mr_plan_entry){.placing = MR_PLACING_GIVEN, .kept = !stored->place.arena});
    mr_pte_bind(r, index, tensor);
    r->variables[index].on_demand = true;
    return mr_pte_ok(r) ? tensor : NULL;
}

static mr_tensor *literal(mr_pte_reader *r, int index)
{
    const mr_pte_value *value = &r->method.values[index];
    mr_tensor *tensor = mr_pte_new(r, index);
    /* A real's bits are read as an integer's. */
    int64_t *bits = mr_arena_alloc(&r->graph->arena, 1, sizeof *bits);
    if (!mr_pte_check(r, bits) || !bits || !tensor)
        return NULL;
    *bits = mr_pte_integer(&r->program, value);
    const mr_weight weight = {.size_bytes = mr_array_bytes(tensor->declared), .memory = bits};
    set_weight(r, tensor, tensor->declared, &weight);
    return mr_pte_ok(r) ? tensor : NULL;
}

mr_node *mr_pte_view_node(mr_pte_reader *r, mr_tensor *base, mr_tensor *view)
{
    mr_node *node = mr_pte_added_node(r, "view", base, view);
    add_list(r, node, "size", &view->declared->shape);
    r->facts[base->id].read = true;
    r->facts[view->id].storage = r->facts[base->id].storage;
    return mr_pte_ok(r) ? node : NULL;
}

static mr_tensor *view_or_unwritten(mr_pte_reader *r, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    mr_tensor *base = NULL;
    mr_pte_base_of(r, index, &base);
    mr_tensor *tensor = mr_pte_tensor_named(r, next_name(r, index), &stored->type);
    if (!tensor)
        return NULL;
    if (base)
        mr_pte_view_node(r, base, tensor);
    else
        add_unknown(r, "unwritten", tensor);
    mr_pte_plan(r, tensor, stored,
                (mr_plan_entry){.placing = base ? MR_PLACING_VIEW : MR_PLACING_UNWRITTEN,
                                .advice = "if it is a view, the file does not say of what; export "
                                          "the program again, with remove_view_copy=False if this "
                                          "recurs"});
    mr_pte_bind(r, index, tensor);
    r->variables[index].on_demand = true;
    return mr_pte_ok(r) ? tensor : NULL;
}

mr_tensor *mr_pte_use(mr_pte_reader *r, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    mr_tensor *tensor = r->variables[index].tensor;
    if (!mr_pte_ok(r))
        return NULL;
    /* A view of state has that state's initial data too, but also a place. */
    const bool is_constant =
        stored && !stored->place.arena && (stored->data_at || stored->external);
    if (!tensor && !stored)
        tensor = literal(r, index);
    else if (!tensor && (is_constant || stored->size_bytes == 0))
        tensor = mr_pte_stored(r, index);
    else if (!tensor)
        tensor = view_or_unwritten(r, index);
    if (tensor)
        r->facts[tensor->id].read = true;
    return tensor;
}
