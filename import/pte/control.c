/* Jumps and moves, as If and Loop nodes.
 *
 * A cond is a jump to its second branch, the first, a jump to the end, and the second. Each branch
 * ends in moves, which copy nothing: their targets then refer to their sources. A map or a scan is
 * a body that ends in a jump back. */
#include "base/deadline.h"
#include "import/pte/reader.h"

static bool is_jump(const mr_pte_reader *r, int at)
{
    return r->method.instructions[at].action == MR_PTE_JUMP_IF_FALSE;
}

static bool always_jumps(mr_pte_reader *r, int at)
{
    const int index = r->method.instructions[at].arguments.items[0];
    const mr_pte_value *condition = &r->method.values[index];
    return is_jump(r, at) && condition->tag == MR_PTE_BOOL && !r->variables[index].computed &&
           !mr_pte_integer(&r->program, condition);
}

static mr_node *open_owner(mr_pte_reader *r, const char *op, const char *stem,
                           mr_tensor *const *operands, int count)
{
    mr_node *node = mr_pte_node(r, "", op, operands, count, 0);
    if (!node)
        return NULL;
    node->name = mr_arena_format(&r->graph->arena, "%s@%d", stem, r->at);
    node->span = (mr_span){r->at, 1};
    return mr_pte_check(r, node->name) ? node : NULL;
}

static bool enter(mr_pte_reader *r, mr_node *owner, const char *name)
{
    if (r->depth + 2 >= MR_MAX_NESTING)
        mr_flat_fail(&r->program.flat, MR_LIMIT, "its branches and loops are nested too deeply");
    mr_block *body = mr_pte_ok(r) ? mr_graph_add_block(r->graph, owner, name) : NULL;
    if (!mr_pte_check(r, body) || !body)
        return false;
    r->block = body;
    r->depth++;
    return true;
}

static void leave(mr_pte_reader *r, size_t undo_count)
{
    while (r->undo.count > undo_count) {
        const mr_pte_binding *before = &r->undo.items[--r->undo.count];
        r->variables[before->index].tensor = before->tensor;
    }
    r->block = r->block->owner->block;
    r->depth--;
}

static void add_output(mr_pte_reader *r, mr_block *body, mr_tensor *tensor)
{
    if (mr_pte_ok(r))
        mr_pte_check(r, mr_graph_add_output(r->graph, body, tensor));
}

static mr_tensor *add_result(mr_pte_reader *r, mr_node *owner, int index, int storage,
                             const mr_pte_tensor *stored, mr_placing placing)
{
    mr_tensor *tensor = mr_pte_new(r, index);
    if (owner->output_count == 0)
        owner->outputs = NULL;
    if (!tensor || !mr_pte_check(r, mr_arena_grow(&r->graph->arena, (void *)&owner->outputs,
                                                  (size_t)owner->output_count, sizeof tensor)))
        return NULL;
    owner->outputs[owner->output_count++] = tensor;
    if (placing == MR_PLACING_REFERENCE)
        r->facts[tensor->id].storage = storage;
    if (r->method.values[index].tensor)
        mr_pte_plan(r, tensor, stored, (mr_plan_entry){.placing = placing});
    mr_pte_bind(r, index, tensor);
    mr_pte_occupy(r, index, r->newest);
    return tensor;
}

/* Lists the values that the branch defines, with their tensors at its end. */
static mr_block *read_branch(mr_pte_bindings *ends, mr_pte_reader *r, mr_node *owner,
                             const char *name, int from, int to)
{
    const size_t undo_count = r->undo.count;
    if (!enter(r, owner, name))
        return NULL;
    mr_block *body = r->block;
    mr_pte_read_instructions(r, from, to);
    for (size_t i = undo_count; i < r->undo.count; i++) {
        const int index = r->undo.items[i].index;
        if (!r->variables[index].on_demand)
            mr_pte_append(r, ends, index, r->variables[index].tensor);
    }
    leave(r, undo_count);
    return body;
}

/* A value that has a tensor after either branch becomes a result. */
static void join(mr_pte_reader *r, mr_node *owner, mr_block *const *bodies, int index)
{
    mr_pte_variable *variable = &r->variables[index];
    mr_tensor *ends[2];
    if (!variable->branch_ends[0] && !variable->branch_ends[1])
        return;
    for (int side = 0; side < 2; side++) {
        ends[side] = variable->branch_ends[side] ? variable->branch_ends[side] : variable->tensor;
        variable->branch_ends[side] = NULL;
    }
    if (!ends[0] || !ends[1])
        return;
    const int storage = r->facts[ends[0]->id].storage;
    add_output(r, bodies[0], ends[0]);
    add_output(r, bodies[1], ends[1]);
    add_result(r, owner, index, storage == r->facts[ends[1]->id].storage ? storage : -1,
               r->method.values[index].tensor, MR_PLACING_REFERENCE);
}

static int read_cond(mr_pte_reader *r, int at, int limit)
{
    const mr_pte_instruction *jump = &r->method.instructions[at];
    const int second = jump->destination;
    if (second <= at || second > limit) {
        mr_flat_fail(&r->program.flat, MR_UNSUPPORTED, "the jump is neither a cond nor a loop");
        return limit;
    }
    const int beyond = r->method.instructions[second - 1].destination;
    const bool has_second =
        second - 1 > at && always_jumps(r, second - 1) && beyond >= second && beyond <= limit;
    const int end = has_second ? beyond : second;
    mr_tensor *condition = mr_pte_use(r, jump->arguments.items[0]);
    mr_node *node = open_owner(r, "If", "cond", &condition, 1);
    mr_pte_bindings ends[2] = {0};
    mr_block *bodies[2];
    bodies[0] = read_branch(&ends[0], r, node, "then_branch", at + 1, second - has_second);
    bodies[1] = read_branch(&ends[1], r, node, "else_branch", second, end);
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < ends[side].count; i++)
            r->variables[ends[side].items[i].index].branch_ends[side] = ends[side].items[i].tensor;
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; mr_pte_ok(r) && i < ends[side].count; i++)
            join(r, node, bodies, ends[side].items[i].index);
    return end;
}

/* A loop carries the numbers that it changes, and the tensors from before it that it writes to. */
static void carry(mr_pte_bindings *carried, mr_pte_reader *r, int index, bool moved)
{
    const mr_pte_value *value = &r->method.values[index];
    if (!mr_pte_is_scalar(value) && !r->variables[index].tensor)
        return;
    if (moved && value->tensor)
        mr_flat_fail(&r->program.flat, MR_UNSUPPORTED, "a loop carries a tensor by moves");
    for (size_t i = 0; i < carried->count && mr_flat_spend(&r->program.flat, 1); i++)
        if (carried->items[i].index == index)
            return;
    mr_pte_append(r, carried, index, mr_pte_use(r, index));
}

static mr_pte_bindings find_carried(mr_pte_reader *r, int from, int to)
{
    mr_pte_bindings carried = {0};
    for (int at = from; at < to && mr_flat_spend(&r->program.flat, 1); at++) {
        const mr_pte_instruction *instruction = &r->method.instructions[at];
        if (instruction->action == MR_PTE_MOVE)
            carry(&carried, r, instruction->arguments.items[1], true);
        if (instruction->action != MR_PTE_KERNEL)
            continue;
        const mr_pte_indices results = mr_pte_returned(&r->method, instruction);
        for (int i = 0; i < results.count && mr_flat_spend(&r->program.flat, 1); i++)
            carry(&carried, r, results.items[i], false);
    }
    return carried;
}

static mr_tensor *loop_scalar(mr_pte_reader *r, const char *role, mr_dtype dtype)
{
    const char *name = mr_arena_format(&r->program.arena, "loop@%d.%s", r->at, role);
    return mr_pte_tensor_named(r, name, &(mr_array){.dtype = dtype});
}

static void add_input(mr_pte_reader *r, mr_tensor *tensor)
{
    if (mr_pte_ok(r))
        mr_pte_check(r, mr_graph_add_input(r->graph, r->block, tensor));
}

static mr_node *open_loop(mr_pte_reader *r, mr_pte_bindings carried)
{
    static const bool yes = true;
    mr_flat *flat = &r->program.flat;
    const int count = 2 + (int)carried.count;
    mr_tensor **operands =
        (mr_tensor **)mr_flat_allocate(flat, &r->program.arena, count, sizeof(mr_tensor *));
    mr_tensor *begins = loop_scalar(r, "begins", MR_BOOL);
    if (!operands || !begins)
        return NULL;
    flat->status = mr_graph_set_weight(r->graph, begins, MR_BOOL, &(mr_shape){0},
                                       &(mr_weight){.size_bytes = 1, .memory = &yes}, flat->err);
    operands[1] = begins;
    for (size_t i = 0; i < carried.count; i++)
        operands[2 + i] = carried.items[i].tensor;
    return open_owner(r, "Loop", "loop", operands, count);
}

static void add_body_inputs(mr_pte_reader *r, mr_pte_bindings carried)
{
    add_input(r, loop_scalar(r, "round", MR_I64));
    add_input(r, loop_scalar(r, "runs", MR_BOOL));
    for (size_t i = 0; i < carried.count; i++) {
        const int index = carried.items[i].index;
        mr_tensor *input = mr_pte_new(r, index);
        if (!input)
            return;
        add_input(r, input);
        r->facts[input->id].storage = r->facts[carried.items[i].tensor->id].storage;
        if (r->method.values[index].tensor)
            mr_pte_plan(r, input, NULL,
                        (mr_plan_entry){.placing = MR_PLACING_IN_PLACE,
                                        .slot = 2 + (int)i,
                                        .advice = "only a copy can keep the old contents"});
        mr_pte_bind(r, index, input);
        mr_pte_occupy(r, index, r->newest);
    }
}

static void add_body_outputs(mr_pte_reader *r, mr_pte_bindings carried, int jump)
{
    mr_tensor *done = mr_pte_use(r, r->method.instructions[jump].arguments.items[0]);
    mr_tensor *repeats = loop_scalar(r, "repeats", MR_BOOL);
    mr_node *test = mr_pte_node(r, "", "Not", &done, 1, 1);
    if (!test || !repeats)
        return;
    test->added = true;
    test->name = repeats->name;
    test->outputs[0] = repeats;
    add_output(r, r->block, repeats);
    for (size_t i = 0; i < carried.count; i++)
        add_output(r, r->block, r->variables[carried.items[i].index].tensor);
    for (size_t i = 0; i < r->rows.count; i++)
        add_output(r, r->block, r->rows.items[i].tensor);
}

static int read_loop(mr_pte_reader *r, int at, int jump)
{
    r->loop_ends[at] = 0;
    const mr_pte_bindings carried = find_carried(r, at, jump);
    const mr_pte_bindings outer_rows = r->rows;
    mr_node *node = open_loop(r, carried);
    const size_t undo_count = r->undo.count;
    if (!enter(r, node, "body"))
        return jump + 1;
    r->rows = (mr_pte_bindings){0};
    add_body_inputs(r, carried);
    mr_pte_read_instructions(r, at, jump);
    if (mr_pte_ok(r))
        r->at = at;
    add_body_outputs(r, carried, jump);
    leave(r, undo_count);
    for (size_t i = 0; mr_pte_ok(r) && i < carried.count; i++)
        add_result(r, node, carried.items[i].index, r->facts[carried.items[i].tensor->id].storage,
                   NULL, MR_PLACING_REFERENCE);
    for (size_t i = 0; i < r->rows.count; i++) {
        const int index = r->rows.items[i].index;
        add_result(r, node, index, -1, r->method.values[index].tensor, MR_PLACING_WRITTEN);
    }
    r->rows = outer_rows;
    return jump + 1;
}

static void read_move(mr_pte_reader *r, int from, int to)
{
    const mr_pte_value *values = r->method.values;
    if (values[from].tag != values[to].tag)
        mr_flat_fail(&r->program.flat, MR_INVALID, "it moves a value to one of another kind");
    if (values[from].tag == MR_PTE_NONE)
        return;
    mr_pte_bind(r, to, mr_pte_use(r, from));
    mr_pte_occupy(r, to, r->newest);
}

void mr_pte_read_instructions(mr_pte_reader *r, int from, int to)
{
    mr_flat *flat = &r->program.flat;
    for (int at = from; at < to && mr_pte_ok(r);) {
        const mr_pte_instruction *instruction = &r->method.instructions[at];
        r->at = at;
        flat->status = mr_deadline_check(&(mr_deadline){0}, "the import", flat->err);
        if (r->loop_ends[at] && r->loop_ends[at] < to) {
            at = read_loop(r, at, r->loop_ends[at]);
            continue;
        }
        if (instruction->action == MR_PTE_KERNEL)
            mr_pte_read_kernel(r, instruction);
        else if (instruction->action == MR_PTE_DELEGATE)
            mr_pte_read_delegate(r, instruction);
        else if (instruction->action == MR_PTE_MOVE)
            read_move(r, instruction->arguments.items[0], instruction->arguments.items[1]);
        at = is_jump(r, at) ? read_cond(r, at, to) : at + 1;
    }
}
