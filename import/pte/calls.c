/* What each call reads and writes. The file has no schemas, but a kernel's arguments end with what
 * it returns, and the form of those tells. */
#include <string.h>

#include "import/pte/reader.h"

static bool ends_with(const char *text, const char *end)
{
    const size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

bool mr_pte_is_in_place(const mr_pte_instruction *call)
{
    return call->action == MR_PTE_KERNEL && ends_with(call->name, "_") &&
           !ends_with(call->name, "__");
}

bool mr_pte_is_kernel(const mr_pte_instruction *call, const char *name)
{
    return call->action == MR_PTE_KERNEL && strcmp(call->name, name) == 0;
}

mr_pte_indices mr_pte_returned(const mr_pte_method *method, const mr_pte_instruction *call)
{
    int *last = &call->arguments.items[call->arguments.count - 1];
    const mr_pte_value *value = &method->values[*last];
    if (value->tag == MR_PTE_TENSORS)
        return value->list;
    return (mr_pte_indices){last, (value->tensor || mr_pte_is_scalar(value)) &&
                                      !mr_pte_is_kernel(call, "executorch_prim::et_copy_index")};
}

static bool are_equal(const int *a, const int *b, int count)
{
    return count == 0 || memcmp(a, b, (size_t)count * sizeof *a) == 0;
}

/* The arguments before those that take the results. */
static int count_operands(const mr_pte_method *method, const mr_pte_instruction *call,
                          mr_pte_indices results)
{
    const int count = call->arguments.count - 1;
    const int *arguments = call->arguments.items;
    if (count == 0 || mr_pte_is_in_place(call) ||
        mr_pte_is_scalar(&method->values[arguments[count]]))
        return count;
    const mr_pte_value *before = &method->values[arguments[count - 1]];
    if (before->tag == MR_PTE_TENSORS && before->list.count == results.count &&
        are_equal(before->list.items, results.items, results.count))
        return count - 1;
    return results.count <= count &&
                   are_equal(arguments + count - results.count, results.items, results.count)
               ? count - results.count
               : count;
}

static void note_newest(mr_pte_reader *r, const mr_pte_instruction *call)
{
    for (int i = 0; i < call->arguments.count; i++)
        if (call->arguments.items[i] > r->newest)
            r->newest = call->arguments.items[i];
}

static mr_tensor *add_result(mr_pte_reader *r, mr_node *node, int slot, int index)
{
    mr_tensor *tensor = mr_pte_new(r, index);
    if (!node || !tensor)
        return NULL;
    node->outputs[slot] = tensor;
    tensor->producer = node;
    tensor->slot = slot;
    mr_pte_bind(r, index, tensor);
    const char *type = mr_dtype_name(tensor->declared->dtype);
    return mr_pte_check(r, slot > 0 || mr_graph_add_string(r->graph, node, "result_type", type))
               ? tensor
               : NULL;
}

static void add_written(mr_pte_reader *r, mr_node *node, int slot, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    mr_tensor *tensor = add_result(r, node, slot, index);
    if (stored)
        mr_pte_plan(r, tensor, stored, (mr_plan_entry){.placing = MR_PLACING_WRITTEN});
    mr_pte_occupy(r, index, index);
}

/* A result that lies in operand `entry.slot`. `stored` is its own place, which the runtime ignores.
 */
static void add_sharing(mr_pte_reader *r, mr_node *node, int index, const mr_pte_tensor *stored,
                        mr_plan_entry entry)
{
    const mr_tensor *tensor = add_result(r, node, 0, index);
    if (!tensor)
        return;
    const mr_tensor *base = entry.slot >= 0 ? node->inputs[entry.slot] : NULL;
    r->facts[tensor->id].storage = base ? r->facts[base->id].storage : -1;
    mr_pte_plan(r, node->outputs[0], stored, entry);
}

/* State, and an input in the caller's memory, last beyond the run in their newest version. */
static void hand_on(mr_pte_reader *r, const mr_tensor *written)
{
    const int storage = r->facts[written->id].storage;
    const mr_tensor **newest = storage >= 0 ? &r->facts[storage].lasting : NULL;
    if (!newest || !*newest || r->block != r->entry)
        return;
    r->plan->entries[r->facts[(*newest)->id].entry].kept = false;
    r->plan->entries[r->facts[written->id].entry].kept = true;
    *newest = written;
}

static void add_overwrite(mr_pte_reader *r, mr_node *node, int index, const mr_pte_tensor *stored,
                          mr_plan_entry entry)
{
    if (!node)
        return;
    add_sharing(r, node, index, stored, entry);
    mr_pte_occupy(r, index, r->newest);
    if (mr_pte_ok(r))
        hand_on(r, node->outputs[0]);
}

/* Older exporters return the written tensor as a value of its own, and newer ones as itself. */
static void read_in_place(mr_pte_reader *r, const mr_pte_instruction *call, int count, int index)
{
    const int self = call->arguments.items[0];
    const bool copies = count == 3 && mr_pte_is_kernel(call, "aten::copy_") &&
                        r->method.values[call->arguments.items[1]].tensor;
    /* A scan begins with a copy into a tensor that has no contents yet. */
    const bool is_first = copies && index == self && !r->variables[self].tensor &&
                          !r->method.values[self].tensor->data_at;
    if (is_first)
        mr_pte_bind(r, self, mr_pte_use(r, call->arguments.items[1]));
    mr_node *node = mr_pte_call_node(r, call, count, NULL, 1);
    if (!node || is_first) {
        add_written(r, node, 0, self);
        return;
    }
    mr_plan_entry entry = {
        .placing = MR_PLACING_IN_PLACE,
        .ignores_base = copies,
        .advice = copies ? "only a copy can keep the old contents: clone() them in the Python, or "
                           "export with remove_view_copy=False"
                         : "only a copy can keep the old contents: export with "
                           "run_reinplace_pass=False"};
    const int storage = r->facts[node->inputs[0]->id].storage;
    if (copies && storage >= 0 && storage == r->facts[node->inputs[1]->id].storage)
        entry = (mr_plan_entry){.placing = MR_PLACING_REFERENCE, .slot = 1}; /* onto itself */
    add_overwrite(r, node, index, index == self ? NULL : r->method.values[index].tensor, entry);
}

/* A loop's result is filled with one row in each round, which the graph's loop stacks. */
static void read_row(mr_pte_reader *r, const mr_pte_instruction *call)
{
    const int *arguments = call->arguments.items;
    const mr_tensor *counter =
        call->arguments.count == 3 ? r->variables[arguments[2]].tensor : NULL;
    if (!counter || counter->block != r->block || counter->role != MR_ROLE_INPUT ||
        r->block == r->entry || !r->method.values[arguments[0]].tensor ||
        !r->method.values[arguments[1]].tensor) {
        mr_flat_fail(&r->program.flat, MR_UNSUPPORTED, "it does not fill a loop's result in order");
        return;
    }
    mr_pte_instruction copy = *call;
    copy.arguments.items++;
    mr_node *node = mr_pte_call_node(r, &copy, 1, NULL, 1);
    mr_tensor *row = node ? mr_pte_tensor_named(r, node->name, NULL) : NULL;
    const mr_dtype dtype = r->method.values[arguments[0]].tensor->type.dtype;
    if (!row)
        return;
    node->outputs[0] = row;
    mr_pte_check(r, mr_graph_add_string(r->graph, node, "result_type", mr_dtype_name(dtype)));
    mr_pte_append(r, &r->rows, arguments[0], row);
}

static void add_results(mr_pte_reader *r, mr_node *node, mr_pte_indices results)
{
    for (int i = 0; i < results.count; i++)
        add_written(r, node, i, results.items[i]);
}

static void note_reordering(mr_pte_reader *r, mr_node *node, const mr_pte_tensor *operand,
                            const mr_pte_tensor *result)
{
    if (node && strcmp(node->domain, "dim_order_ops") == 0 &&
        memcmp(operand->order, result->order, sizeof result->order) != 0)
        mr_pte_check(r,
                     mr_graph_add_ints(r->graph, node, "reorders", MR_ATTR_INT, &(int64_t){1}, 1));
}

void mr_pte_read_kernel(mr_pte_reader *r, const mr_pte_instruction *call)
{
    const mr_pte_indices results = mr_pte_returned(&r->method, call);
    const int count = count_operands(&r->method, call, results);
    const int first = results.count == 1 ? results.items[0] : -1;
    const mr_pte_tensor *stored = first >= 0 ? r->method.values[first].tensor : NULL;
    const bool shares = stored && count > 0;
    const bool has_self = shares && r->method.values[call->arguments.items[0]].tensor;
    note_newest(r, call);
    if (mr_pte_is_kernel(call, "executorch_prim::et_copy_index")) {
        read_row(r, call);
    } else if (has_self && mr_pte_is_in_place(call)) {
        read_in_place(r, call, count, first);
    } else if (has_self && mr_pte_is_kernel(call, "executorch_prim::et_view")) {
        add_sharing(r, mr_pte_call_node(r, call, count, NULL, 1), first, stored,
                    (mr_plan_entry){.placing = MR_PLACING_REFERENCE});
    } else if (shares && ends_with(call->name, "_nop")) {
        r->has_copy_free_kernels = true;
        add_sharing(r, mr_pte_call_node(r, call, count, NULL, 1), first, stored,
                    (mr_plan_entry){.placing = MR_PLACING_REFERENCE, .slot = -1});
    } else if (stored && r->variables[first].tensor) {
        mr_node *node = mr_pte_call_node(r, call, count, r->variables[first].tensor, 1);
        add_overwrite(r, node, first, NULL,
                      (mr_plan_entry){.placing = MR_PLACING_IN_PLACE,
                                      .slot = node ? node->input_count - 1 : 0,
                                      .ignores_base = true,
                                      .advice = "only a copy can keep the old contents"});
    } else {
        mr_node *node = mr_pte_call_node(r, call, count, NULL, results.count);
        add_results(r, node, results);
        if (has_self)
            note_reordering(r, node, r->method.values[call->arguments.items[0]].tensor, stored);
    }
}

static bool has_same_place(const mr_pte_tensor *a, const mr_pte_tensor *b)
{
    return a && a->place.arena == b->place.arena && a->place.offset == b->place.offset &&
           a->size_bytes == b->size_bytes;
}

static bool may_be_viewed(mr_pte_reader *r, int index)
{
    const mr_pte_value *values = r->method.values;
    for (int i = index + 1; i < r->method.value_count && mr_flat_spend(&r->program.flat, 1); i++)
        if (has_same_place(values[i].tensor, values[index].tensor))
            return !r->variables[i].computed;
    return false;
}

/* An argument that nothing has defined is a result, unless it is a view. In the bytes of an earlier
 * tensor it could be either, and what the rest of the method uses decides. */
static bool is_delegate_result(mr_pte_reader *r, int index)
{
    const mr_pte_tensor *stored = r->method.values[index].tensor;
    if (!stored || stored->data_at || stored->external || r->variables[index].tensor)
        return false;
    mr_tensor *tensor = NULL;
    const int base = mr_pte_base_of(r, index, &tensor);
    return base < 0 || (r->facts[tensor->id].read && r->variables[base].last_mention < r->at &&
                        (r->variables[index].last_mention > r->at || may_be_viewed(r, index)));
}

/* Its arguments are its operands and then its results, which are numbered without a gap. The file
 * counts neither. */
void mr_pte_read_delegate(mr_pte_reader *r, const mr_pte_instruction *call)
{
    int *arguments = call->arguments.items;
    int count = call->arguments.count - 1;
    while (count > 0 && arguments[count - 1] == arguments[count] - 1 &&
           is_delegate_result(r, arguments[count - 1]))
        count--;
    const mr_pte_indices results = {arguments + count, call->arguments.count - count};
    note_newest(r, call);
    r->has_xnnpack |= strcmp(call->name, "XnnpackBackend") == 0;
    mr_node *node = mr_pte_call_node(r, call, count, NULL, results.count + call->space_count);
    add_results(r, node, results);
    for (int i = 0; mr_pte_ok(r) && i < call->space_count; i++) {
        const char *name = mr_arena_format(&r->program.arena, "%s.scratch_%d", node->name, i);
        mr_tensor *scratch = mr_pte_tensor_named(r, name, &call->spaces[i].type);
        node->outputs[results.count + i] = scratch;
        mr_pte_plan(r, scratch, &call->spaces[i], (mr_plan_entry){.placing = MR_PLACING_WRITTEN});
    }
}
